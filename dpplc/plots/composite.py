"""The overview: one figure of what a user asks of a model first."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from dpplc.errors import DataWarning
from dpplc.model.model import Model
from dpplc.plots import style
from dpplc.plots.data import read_data
from dpplc.plots.explanations import curve, draw_importances
from dpplc.plots.fit import calibration, coefficients, draw_rules
from dpplc.plots.groups import draw_forest
from dpplc.plots.maps import boundary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Panel: TypeAlias = Callable[..., Any]  # draws on the axes that it is given as ``ax``

_WIDTH_INCHES, _ROW_INCHES = 15.0, 4.6
_MAX_CURVES = 4
_MAX_GROUPS = 25
_MAPPED_COLUMNS = 2  # of more, a map shows only a slice, and the rules say more


def overview(
    model: Model, X: Any = None, y: Any = None, group_ids: Any = None, *, label: Any = None
) -> "Figure":
    """Return a figure of a model's importances, main curves, calibration and pieces.

    The title has the held-out score. A model keeps no rows, so calibration is drawn only for
    labelled rows in ``X``: give it some that the fit has not seen. The parameters are those of
    :func:`boundary`.
    """
    state = style.state_of(model)
    label = state.classes[state.class_code(label)]
    rows, has_labels = {}, False
    if X is not None:
        data = read_data(state, X, y, group_ids)
        rows = {"X": data.table, "y": y, "group_ids": group_ids}
        has_labels = bool((data.codes >= 0).any())
    # Each panel reads the rows again, and their warnings have been given.
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return _figure(model, rows, has_labels, label)


def _figure(model: Model, rows: dict[str, Any], has_labels: bool, label: Any) -> "Figure":
    state = model._finished_state()
    lower: list[Panel] = [partial(calibration, model, **rows, label=label)] * has_labels
    lower += _piece_panels(model, rows, label)

    ranked = None
    if state.assessment is not None:
        ranked = model.importances()
    elif rows and (has_labels or state.group_ids is None):  # an old file, or a fit cut short
        ranked = model.importances(rows["X"], rows["group_ids"])
    columns = list(ranked or [source.name for source in state.encoding.used])[:_MAX_CURVES]

    inches = _WIDTH_INCHES, _ROW_INCHES * (1 + bool(lower))
    figure = style.pyplot().figure(figsize=inches, layout="constrained")
    title = "\n".join(_title_lines(model, has_labels, label))
    figure.suptitle(title, x=0.01, ha="left", fontsize="large", **style.PLAIN)
    top, *bottom = figure.subfigures(1 + bool(lower), 1, squeeze=False, hspace=0.04).flat
    if ranked:
        left, top = top.subfigures(1, 2, width_ratios=[1, 2])
        draw_importances(ranked, left.subplots())
    across = min(len(columns), 2)
    for place, column in enumerate(columns, 1):
        ax = top.add_subplot(-(-len(columns) // across), across, place)
        curve(model, column, label=label, ax=ax)
    for place, draw in enumerate(lower, 1):
        draw(ax=bottom[0].add_subplot(1, len(lower), place))
    return figure


def _piece_panels(model: Model, rows: dict[str, Any], label: Any) -> Iterator[Panel]:
    """Yield the pieces' slopes, and a picture of where each piece applies."""
    state = model._finished_state()
    if not state.has_compact:
        return
    pieces = model.pieces(label)
    if any(piece.coef.any() for piece in pieces):  # a scorecard may have points alone
        yield partial(coefficients, model, label=label)
    if state.group_ids is not None:
        yield partial(draw_forest, model, None, label, 0.9, _MAX_GROUPS)
    elif rows and 0 < len(state.encoding.used) <= _MAPPED_COLUMNS:
        yield partial(boundary, model, **rows, label=label)
    elif len(pieces) > 1:
        yield partial(draw_rules, model, label)


def _title_lines(model: Model, has_calibration: bool, label: Any) -> Iterator[str]:
    score = model.holdout()
    yield "This model has no held-out score." if score is None else f"{score}.".replace("\n", ". ")
    if (n_classes := len(model.classes)) > 2:
        yield (
            f"That and the importances are for all {n_classes:,} classes. The rest shows class "
            f"{style.short(label)}; for another, give its label (--label)."
        )
    if not has_calibration:
        yield "To see calibration too, give labelled rows."
