"""Predictions and their uncertainty over the data."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dpplc.model.intervals import Intervals, check_level
from dpplc.model.model import Model
from dpplc.plots import style
from dpplc.plots.data import read_data
from dpplc.plots.slices import Slice, slice_of
from dpplc.threads import available_cores

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TINT = 0.3  # how much of a class's colour the background has where the class is certain
_MAX_LEGEND = 10
_RARE_SHARE = 0.1
_N_CONTOURS, _LEAST_CHANGE = 5, 1e-4


def boundary(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    group_ids: Any = None,
    features: Any = None,
    label: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the rows over the predicted classes, with the compact model's pieces and cuts.

    If one class is predicted everywhere, contours show the probability of ``label``.

    Parameters
    ----------
    model : Model
    X : table
        The rows to show, of which at most 3,000 are drawn.
    y : array-like or column name, optional
        Their labels; by default, the target column if ``X`` has it.
    group_ids : optional
        As for ``predict``. The shading is for the rows' group if they have just one, and else
        for a new group.
    features : one or two of ``model.feature_names``, optional
        By default, the two that matter most. Other numbers are held at their medians, and other
        categories at their commonest levels.
    label : optional
        The class whose pieces are drawn.
    ax : Axes, optional
    """
    state = style.state_of(model)
    code = state.class_code(label)
    view = slice_of(state, read_data(state, X, y, group_ids), features, n_steps=240)
    probabilities = state.predict_proba(view.grid, view.grid_groups, available_cores())
    ax = style.axes(ax)
    if len(view.features) == 1:
        return _curve(ax, view, code, probabilities[:, code], "Predicted probability")
    colours = _class_colours(len(state.classes))
    first, second = np.sort(probabilities, axis=1)[:, :-3:-1].T
    _shade(ax, view, 1 - _TINT * (first - second)[:, None] * (1 - colours[probabilities.argmax(1)]))
    if np.ptp(probabilities.argmax(axis=1)) == 0:
        _draw_contours(ax, view, code, probabilities[:, code])
    entries = _scatter(ax, view, view.points[1]) + _draw_pieces(ax, view, model, code)
    if entries:
        style.legend(ax, entries, loc="upper left", bbox_to_anchor=(1.01, 1), borderaxespad=0)
    return style.titled(ax, f"Pieces{style.for_class(state, code)}{view.remarks}", *view.names)


def uncertainty(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    group_ids: Any = None,
    features: Any = None,
    label: Any = None,
    level: float = 0.9,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the width of ``predict_interval`` under the rows.

    The parameters are those of :func:`boundary`, and the intervals' ``level``.
    """
    state, level = style.state_of(model), check_level(level)
    code = state.class_code(label)
    view = slice_of(state, read_data(state, X, y, group_ids), features, n_steps=120)
    ends = Intervals(state, level, available_cores()).ends(view.grid, view.grid_groups)[:, :, code]
    interval = f"{100 * level:g}% interval"
    ax = style.axes(ax)
    if len(view.features) == 1:
        ax.fill_between(view.axes[0], ends[:, 0], ends[:, 1], color="0.8", linewidth=0)
        mean = state.predict_proba(view.grid, view.grid_groups)[:, code]
        return _curve(ax, view, code, mean, f"Probability and its {interval}")
    image = _shade(ax, view, ends[:, 1] - ends[:, 0], cmap="Purples", vmin=0, alpha=0.7)
    ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0, 0.04, 1)))
    _scatter(ax, view, view.points[1], faint=True)
    title = f"Width of the {interval}{style.for_class(state, code)}{view.remarks}"
    return style.titled(ax, title, *view.names)


def _class_colours(n_classes: int) -> np.ndarray:
    from matplotlib.colors import to_rgba_array

    if n_classes <= len(style.CLASS_COLOURS):
        return to_rgba_array(style.CLASS_COLOURS[:n_classes])[:, :3]
    if n_classes <= _MAX_LEGEND:  # the two ends of the map below are both nearly black
        return style.pyplot().get_cmap("tab10")(np.arange(n_classes))[:, :3]
    return style.pyplot().get_cmap("turbo")(np.linspace(0, 1, n_classes))[:, :3]


def _shade(ax: "Axes", view: Slice, values: np.ndarray, **options: Any) -> Any:
    x, y = view.axes
    ax.set(xlim=x[[0, -1]], ylim=y[[0, -1]])
    return ax.imshow(
        view.image(np.clip(values, 0, 1)),
        extent=(x[0], x[-1], y[0], y[-1]),
        origin="lower",
        aspect="auto",
        interpolation="bilinear",
        **options,
    )


def _draw_contours(ax: "Axes", view: Slice, code: int, probability: np.ndarray) -> None:
    """Where one class is always predicted, as beside a rare one, the shading says nothing."""
    if np.ptp(probability) > _LEAST_CHANGE:
        image, name = view.image(probability), style.short(view.state.classes[code])
        lines = ax.contour(*view.axes, image, _N_CONTOURS, colors="0.35", linewidths=0.6)
        for text in ax.clabel(lines, fmt=lambda level: f"{100 * level:g}%", fontsize="small"):
            text.set(text=f"{name}: {text.get_text()}", **style.PLAIN)


def _scatter(ax: "Axes", view: Slice, y: np.ndarray, faint: bool = False) -> list[tuple[Any, str]]:
    """Draw the rows, grey if they have no label, and return the classes' legend entries."""
    x, classes = view.points[0], view.state.classes
    colours = np.vstack([_class_colours(len(classes)), [0.4, 0.4, 0.4]])
    size = np.clip(12_000 / len(x), 4, 20) / (2 if faint else 1)
    # A rare class goes on top, where the others cannot hide it.
    is_rare = np.bincount(view.codes + 1)[view.codes + 1] < _RARE_SHARE * len(x)
    order, alpha = np.argsort(is_rare, kind="stable"), 0.6 if faint else 0.85
    ax.scatter(x[order], y[order], s=size, c=colours[view.codes[order]], linewidths=0, alpha=alpha)
    return [
        (ax.plot([], [], "o", color=colour, markersize=4)[0], style.short(name))
        for name, colour in zip(classes, colours, strict=False)
        if len(classes) <= _MAX_LEGEND
    ]


def _curve(ax: "Axes", view: Slice, code: int, probability: np.ndarray, title: str) -> "Axes":
    ax.plot(*view.axes, probability, color=style.PIECE_COLOURS[0])
    heights = np.where(view.codes < 0, 0.5, view.codes == code)
    _scatter(ax, view, heights, faint=True)
    ax.set_xlim(*view.axes[0][[0, -1]])
    ylabel = f"P({style.short(view.state.classes[code])})"
    return style.titled(ax, title + view.remarks, view.names[0], ylabel)


def _draw_pieces(ax: "Axes", view: Slice, model: Model, code: int) -> list[tuple[Any, str]]:
    """Draw each piece's line where the piece applies, and return their legend entries."""
    compact = model.compact()._state
    k = compact.scored(code)
    (member,), firsts = compact.members[k], np.unique(compact.cards[k].pieces, return_index=True)[1]
    columns, offsets = member.warp.transform(view.grid), compact.extended(view.grid)[1][:, k]
    planes = member.moments.means[firsts[:_MAX_LEGEND]]
    located = view.image(compact.locate(code, view.grid, view.grid_groups))
    entries = []
    for number, plane in enumerate(planes):
        covered = (located == number) | (located < 0)
        if covered.any() and not covered.all():
            ax.contour(*view.axes, covered, [0.5], colors="0.55", linewidths=0.5)
        margins = view.image(columns @ plane[:-1] + plane[-1] + offsets)
        if (margins[covered] > 0).any() and (margins[covered] < 0).any():
            turn, place = divmod(number, len(style.PIECE_COLOURS))
            colour, dashes = style.PIECE_COLOURS[place], "--" if turn else "-"
            line = np.ma.masked_where(~covered, margins)
            ax.contour(*view.axes, line, [0], colors=colour, linewidths=2.2, linestyles=dashes)
            handle = ax.plot([], [], dashes, color=colour, linewidth=2.2)[0]
            entries.append((handle, f"piece {number}"))
    return entries
