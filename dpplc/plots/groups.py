"""One coefficient in each given group: a forest plot."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dpplc.errors import Error
from dpplc.features.table import find_column
from dpplc.model.compact import feature_spreads
from dpplc.model.contrasts import INTERCEPT
from dpplc.model.model import Model
from dpplc.plots import style
from dpplc.sampling.consensus import evenly

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_GROUPS = 60
_INCHES_A_GROUP = 0.15
_OTHERS = "0.6"  # the colour of pieces past the palette


def forest(
    model: Model,
    feature: str | int | None = None,
    *,
    label: Any = None,
    level: float = 0.9,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw one coefficient of each given group with its interval, over the population's.

    ``feature`` is one of ``model.feature_names``, or "(intercept)". By default it is the slope that
    moves the rows most. Groups are in order of their coefficient, and coloured by piece. Of more
    than 60, an even sample of that order is shown, from the first to the last.
    """
    return draw_forest(model, feature, label, level, _MAX_GROUPS, ax)


def draw_forest(
    model: Model,
    feature: str | int | None,
    label: Any,
    level: float,
    most_groups: int,
    ax: "Axes | None",
) -> "Axes":
    state = style.state_of(model)
    code = state.class_code(label)
    overall = model.effects(level, label=state.classes[code])
    own = model.group_effects(level, label=state.classes[code])
    names = [*overall.feature_names, INTERCEPT]
    if feature is None:
        sizes = np.hypot(overall.mean, overall.spread) * feature_spreads(state, code)
        feature = names[np.append(np.nan_to_num(sizes), 0).argmax()]
    try:
        column = find_column(names, feature)
    except Error as unknown:
        raise Error(f"feature must be one of the model's features. {unknown}") from None
    table, average = own.to_dict(), overall.to_dict()
    mean, lower, upper = (table[end][column :: len(names)] for end in ("mean", "lower", "upper"))
    shown = np.argsort(mean, kind="stable")
    if len(shown) > most_groups:
        shown = np.append(shown[evenly(len(shown) - 1, most_groups - 1)], shown[-1])

    if ax is None:
        inches = 6.4, max(3, 1.2 + _INCHES_A_GROUP * len(shown))
        _, ax = style.pyplot().subplots(figsize=inches, layout="constrained")
    band = ax.axvspan(average["lower"][column], average["upper"][column], color="#BFDCEC", lw=0)
    ax.axvline(average["mean"][column], color=style.CLASS_COLOURS[0], linewidth=1)
    ax.axvline(0, **style.GUIDE | {"zorder": 1.5})
    entries: list[tuple[Any, str]] = [(band, "population")]
    colours, heights = (*style.PIECE_COLOURS, _OTHERS), np.arange(len(shown))
    pieces = np.minimum(own.piece[shown], len(colours) - 1)
    for piece in np.unique(pieces):
        at, groups, colour = heights[pieces == piece], shown[pieces == piece], colours[piece]
        ax.hlines(at, lower[groups], upper[groups], colors=colour, linewidth=1.2)
        (dots,) = ax.plot(mean[groups], at, "s", color=colour, markersize=4)
        entries.append((dots, "other pieces" if colour == _OTHERS else f"piece {piece}"))
    font = {"fontsize": "x-small" if len(shown) > 20 else "medium", **style.PLAIN}
    ax.set_yticks(heights, [style.short(own.group_ids[j]) for j in shown], **font)
    ax.set_ylim(len(shown) - 0.5, -0.5)
    style.legend(ax, entries, loc="upper left", bbox_to_anchor=(1.01, 1), borderaxespad=0)
    some = f" ({len(shown)} of {len(mean):,})" if len(shown) < len(mean) else ""
    title = f"{style.short(names[column])} by group, {100 * level:g}% intervals"
    xlabel = f"probit units, towards {style.short(state.classes[code])}"
    noun = style.short(state.encoding.group_column or "group")
    return style.titled(ax, title, xlabel, noun + some)
