"""Pictures of a model, drawn with matplotlib (the ``plot`` extra).

Each function but `overview` and `curves` draws on ``ax``, or on a new figure, and returns the axes.
``label`` picks the class that is set against the rest; by default, the positive one. Names and
labels are shown as they are spelled, never read as mathematics or TeX.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from dpplc.model.model import Model
from dpplc.plots import style
from dpplc.plots.data import read_data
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


if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PANEL_INCHES = 5.2, 4.2


def overview(
    model: Model, X: Any = None, y: Any = None, group_ids: Any = None, *, label: Any = None
) -> "Figure":
    """Return a figure of the pictures that suit a model and, if they are given, some rows."""
    state = style.state_of(model)
    state.class_code(label)
    panels: list[Callable[..., Any]] = [coefficients, n_pieces, coclustering, traces]
    if X is not None:
        data = read_data(state, X, y, group_ids)
        over_rows: list[Callable[..., Any]] = [boundary, uncertainty]
        if (data.codes >= 0).any():
            over_rows.append(calibration)
            panels.remove(traces if state.group_ids else coclustering)
        panels[:0] = [partial(draw, X=data.table, y=y, group_ids=group_ids) for draw in over_rows]
    n_columns, (width, height) = len(panels) // 2, _PANEL_INCHES
    figure, axes = style.pyplot().subplots(
        2, n_columns, figsize=(n_columns * width, 2 * height), layout="constrained"
    )
    for draw, ax in zip(panels, axes.flat, strict=True):
        draw(model, label=label, ax=ax)
    return figure
