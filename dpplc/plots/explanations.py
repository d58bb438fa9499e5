"""Why a model predicts as it does: columns' curves and importances, and one row's reasons."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr

from dpplc.errors import Error
from dpplc.features.table import Column, counted
from dpplc.model.model import Model
from dpplc.model.rows import read_rows
from dpplc.model.tabular import spelled
from dpplc.options import check_count
from dpplc.plots import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FEWEST_BARS, _MAX_BARS = 6, 15
_INCHES_A_ROW = 0.17
_MAX_CURVES = 9
_PANEL_INCHES = 3.8, 2.8
_FOR, _AGAINST = style.CLASS_COLOURS[1], style.CLASS_COLOURS[0]


def curve(
    model: Model,
    column: str | int,
    *,
    label: Any = None,
    level: float = 0.9,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw ``model.curve(column)`` with its band. Of many levels, the surest are shown."""
    state = style.state_of(model)
    found = model.curve(column, level=level, label=state.classes[state.class_code(label)])
    ax, colour, name = style.axes(ax), style.CLASS_COLOURS[0], style.short(found.column)
    units = f"effect on class {style.short(found.label)}"
    gap = f"; a gap has {found.special[None]:+.2f}" if None in found.special else ""
    if found.x.dtype.kind in "Ob":
        sureness = np.abs(found.effect) / (found.upper - found.lower + 1e-9)
        shown = np.argsort(-sureness, kind="stable")[: _room_for_rows(ax)]
        shown, heights = shown[np.argsort(-found.effect[shown])], np.arange(len(shown))
        ax.hlines(heights, found.lower[shown], found.upper[shown], colors=colour, linewidth=1.2)
        ax.plot(found.effect[shown], heights, "o", color=colour, markersize=4)
        _name_rows(ax, [style.short(value) for value in found.x[shown].tolist()])
        some = f", {len(shown)} of {len(found.x):,} levels" if len(shown) < len(found.x) else ""
        return style.titled(ax, name + some + gap, units, "")
    ax.axhline(0, **style.GUIDE)
    ax.fill_between(found.x, found.lower, found.upper, color=colour, alpha=0.2, linewidth=0)
    ax.plot(found.x, found.effect, color=colour)
    first, last = found.x[[0, -1]].tolist()
    spikes = [(x, y) for x, y in found.special.items() if x is not None and first <= x <= last]
    if spikes and found.x.dtype.kind == "f":  # only those that the band does not hold
        places, heights = np.transpose(spikes)
        lower, upper = (np.interp(places, found.x, end) for end in (found.lower, found.upper))
        is_off = (heights < lower) | (heights > upper)
        ax.plot(places[is_off], heights[is_off], ".", color=_FOR, markersize=3)
        name += "; dots are exact values" * bool(is_off.any())
    ax.tick_params("x", labelrotation=30 if found.x.dtype.kind == "M" else 0)
    return style.titled(ax, name + gap, "", units)


def curves(model: Model, columns: Any = None, *, label: Any = None, level: float = 0.9) -> "Figure":
    """Return a figure of several columns' curves; by default, of the nine that matter most."""
    style.state_of(model)
    if columns is None:
        columns = list(model.importances())[:_MAX_CURVES]
    columns = [columns] if isinstance(columns, str | int) else list(columns)
    if not columns:
        raise Error("columns must name at least one column.")
    across = min(len(columns), 3)
    down, (width, height) = -(-len(columns) // across), _PANEL_INCHES
    figure = style.pyplot().figure(figsize=(across * width, down * height), layout="constrained")
    for place, column in enumerate(columns, 1):
        curve(model, column, label=label, level=level, ax=figure.add_subplot(down, across, place))
    return figure


def importances(model: Model, *, ax: "Axes | None" = None) -> "Axes":
    """Draw ``model.importances()``, for the 15 columns that matter most."""
    style.state_of(model)
    return draw_importances(model.importances(), style.axes(ax))


def draw_importances(ranked: dict[str, float], ax: "Axes") -> "Axes":
    names = list(ranked)[:_MAX_BARS]
    ax.barh(range(len(names)), [ranked[name] for name in names], 0.7, color=_AGAINST)
    _name_rows(ax, list(map(style.short, names)))
    some = f", top {len(names)} of {len(ranked):,}" if len(names) < len(ranked) else ""
    return style.titled(ax, f"Importances{some}", "mean move of a row's score", "")


def reasons(
    model: Model,
    X: Any,
    row: int = 0,
    *,
    group_ids: Any = None,
    label: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw what each column contributes to the score of one row of X, counted from 0."""
    state = style.state_of(model)
    table, groups = read_rows(state, X, group_ids)
    table = table.take(np.array([check_count("row", row, 0, len(table) - 1)]))
    found = model._explained(table, None if groups is None else groups[[row]], label)
    parts = found.contributions[0]
    order = np.argsort(-np.abs(parts), kind="stable")
    shown, rest = order[: _MAX_BARS - 1], order[_MAX_BARS - 1 :]
    cells = (table.column(found.columns[k]) for k in shown)
    names = [f"{style.short(cell.name)} {_value(cell)}" for cell in cells]
    values = parts[shown]
    if len(rest):
        names, values = [*names, counted(len(rest), "other column")], [*values, parts[rest].sum()]
    ax = style.axes(ax)
    ax.barh(range(len(names)), values, 0.7, color=[_FOR if v > 0 else _AGAINST for v in values])
    _name_rows(ax, names)
    title = (
        f"P({style.short(found.labels[0])}) = {ndtr(found.score[0]):.3g}, against "
        f"{ndtr(found.base[0]):.3g} for the average row"
    )
    return style.titled(ax, title, "contribution to the score, probit units", "")


def _value(cell: Column) -> str:
    if cell.missing()[0]:
        return "is missing"
    return "= " + style.short(spelled(cell.to_numpy().tolist()[0]))


def _room_for_rows(ax: "Axes") -> int:
    inches = ax.get_window_extent().height / ax.figure.dpi
    return int(np.clip(inches / _INCHES_A_ROW, _FEWEST_BARS, _MAX_BARS))


def _name_rows(ax: "Axes", names: list[str]) -> None:
    ax.axvline(0, **style.GUIDE)
    ax.set_yticks(range(len(names)), names, **style.PLAIN)
    ax.set_ylim(len(names) - 0.5, -0.5)
