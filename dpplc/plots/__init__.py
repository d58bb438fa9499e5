"""Pictures of a model, drawn with matplotlib (the ``plot`` extra).

Each function but `overview` and `curves` draws on ``ax``, or on a new figure, and returns the axes.
``label`` picks the class that is set against the rest; by default, the positive one. Names and
labels are shown as they are spelled, never read as mathematics or TeX.
"""

from dpplc.plots.composite import overview
from dpplc.plots.draws import coclustering, n_pieces, traces
from dpplc.plots.explanations import curve, curves, importances, reasons
from dpplc.plots.fit import calibration, coefficients
from dpplc.plots.groups import forest
from dpplc.plots.maps import boundary, uncertainty

__all__ = [
    "boundary",
    "calibration",
    "coclustering",
    "coefficients",
    "curve",
    "curves",
    "forest",
    "importances",
    "n_pieces",
    "overview",
    "reasons",
    "traces",
    "uncertainty",
]
