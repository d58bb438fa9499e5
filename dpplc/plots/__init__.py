"""Pictures of a model, drawn with matplotlib (the ``plot`` extra).

Each function but :func:`overview` draws on ``ax``, or on a new figure, and returns the axes.
``label`` picks the class that is set against the rest; by default, the last. Names and labels
are shown as they are spelled, never read as mathematics or TeX.
"""

from dpplc.plots.draws import coclustering, n_pieces, traces
from dpplc.plots.fit import calibration, coefficients
from dpplc.plots.maps import boundary, uncertainty
from dpplc.plots.sheet import overview

__all__ = [
    "boundary",
    "calibration",
    "coclustering",
    "coefficients",
    "n_pieces",
    "overview",
    "traces",
    "uncertainty",
]
