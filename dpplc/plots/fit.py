"""What was fitted, and how well: the pieces' slopes and rules, and calibration."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from dpplc.errors import Error
from dpplc.model.compact import feature_spreads
from dpplc.model.model import Model
from dpplc.model.rows import map_chunks
from dpplc.model.tabular import printable
from dpplc.plots import style
from dpplc.plots.data import read_data
from dpplc.threads import available_cores

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_FEATURES = 12
_CHARACTERS_AN_INCH, _RULE_LINES = 12, 18
_N_BINS = 10
_RARE_SHARE = 0.1  # below this, most bins would crowd into a corner of even axes
_TICKS = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7)
_N_TICK_STEPS = 14  # ticks are at least the axis over this apart
_LEAST_DOUBT = 0.01
_Z = 1.645  # of the 90% interval around a bin's share


def coefficients(
    model: Model, *, label: Any = None, level: float = 0.9, ax: "Axes | None" = None
) -> "Axes":
    """Draw the pieces' slopes with their intervals, for the six largest pieces.

    So that columns in different units can share an axis, a slope is shown per standard deviation
    of its feature, even if that is 0 or 1. The twelve features that weigh most are shown.
    """
    state = style.state_of(model)
    code = state.class_code(label)
    scale = feature_spreads(model.compact()._finished_state(), code)
    every_piece = model.pieces(state.classes[code], level=level)
    pieces = every_piece[: len(style.PIECE_COLOURS)]
    weight = sum(piece.n_rows * np.abs(piece.coef * scale) for piece in pieces)
    shown = np.argsort(-weight, kind="stable")[: min(_MAX_FEATURES, np.count_nonzero(scale))]
    ax, entries = style.axes(ax), []
    for number, (piece, colour) in enumerate(zip(pieces, style.PIECE_COLOURS, strict=False)):
        heights = np.arange(len(shown)) + 0.7 * ((number + 0.5) / len(pieces) - 0.5)
        lower, upper = (piece.coef_interval * scale)[:, shown]
        ax.hlines(heights, lower, upper, colors=colour, linewidth=1.2)
        (dots,) = ax.plot((piece.coef * scale)[shown], heights, "o", color=colour, markersize=3.5)
        entries.append((dots, f"piece {number}"))
    ax.axvline(0, **style.GUIDE)
    for height in range(1, len(shown), 2):
        ax.axhspan(height - 0.5, height + 0.5, color="0.95", zorder=-1)
    names = [style.short(model.feature_names[index]) for index in shown]
    ax.set_yticks(range(len(shown)), names, **style.PLAIN)
    ax.set_ylim(max(len(shown), 1) - 0.5, -0.5)
    some = f"{len(pieces)} of {len(every_piece)}" if len(pieces) < len(every_piece) else None
    style.legend(
        ax, entries, title=some, loc="upper left", bbox_to_anchor=(1.01, 1), borderaxespad=0
    )
    whose = "Pieces" if state.cards else "Compact model"
    title = f"{whose}: slopes towards {style.short(state.classes[code])}"
    return style.titled(ax, title, f"score per standard deviation, {100 * level:g}% intervals", "")


def draw_rules(model: Model, label: Any, ax: "Axes") -> "Axes":
    """Write where each of the largest pieces applies, in the colours of :func:`coefficients`."""
    pieces, colours = model.pieces(label), style.PIECE_COLOURS
    total, shown = sum(piece.n_rows for piece in pieces), pieces[: len(colours)]
    ax.set_axis_off()
    width = max(int(_CHARACTERS_AN_INCH * ax.get_window_extent().width / ax.figure.dpi), 20)
    n_written, most = 0.0, _RULE_LINES // len(shown)
    for number, (piece, colour) in enumerate(zip(shown, colours, strict=False)):
        rule = "; or ".join(map(printable, piece.regions))
        text = f"Piece {number} ({piece.n_rows / total:.0%} of rows): {rule}"
        lines = textwrap.wrap(text, width, max_lines=most, placeholder=" …")
        height = 0.97 - n_written / (_RULE_LINES + len(colours) / 2)
        ax.text(0, height, "\n".join(lines), color=colour, va="top", **style.PLAIN)
        n_written += len(lines) + 0.5
    return style.titled(ax, "Where each piece applies", "", "")


def calibration(
    model: Model,
    X: Any,
    y: Any = None,
    *,
    group_ids: Any = None,
    label: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw how often a class occurs against its predicted probability. Use held-out rows.

    The parameters are those of :func:`boundary`. The bars are 90% Wilson intervals. Bins and
    axes follow the predictions. If a class is rare, the axes stretch the probabilities near 0 or 1.
    """
    state = style.state_of(model)
    code, data = state.class_code(label), read_data(state, X, y, group_ids, needs_ids=True)
    labelled = data.codes >= 0
    if not labelled.any():
        raise Error("The calibration plot needs labels: pass y.")
    predicted = map_chunks(
        state,
        data.table,
        data.groups,
        lambda rows, groups: state.predict_proba(rows, groups, available_cores())[:, code],
    )[labelled]
    # Bins hold equal sums of the rows' standard deviations, so they are finest where rows are many.
    ordered = np.sort(predicted)
    spreads = np.cumsum(np.sqrt(ordered * (1 - ordered)) + _LEAST_DOUBT)
    edges = ordered[spreads.searchsorted(spreads[-1] * np.arange(1, _N_BINS) / _N_BINS)]
    _, bins, counts = np.unique(
        edges.searchsorted(predicted), return_inverse=True, return_counts=True
    )
    means = np.bincount(bins, predicted) / counts
    shares = np.bincount(bins, data.codes[labelled] == code) / counts
    centres = (shares * counts + _Z**2 / 2) / (counts + _Z**2)
    reach = _Z * np.sqrt(counts * shares * (1 - shares) + _Z**2 / 4) / (counts + _Z**2)
    ax = style.axes(ax)
    ends = min(means.min(), (centres - reach).min()), max(means.max(), (centres + reach).max())
    ax.plot(ends, ends, **style.GUIDE)
    ax.vlines(means, centres - reach, centres + reach, colors=style.CLASS_COLOURS[0], linewidth=1)
    ax.plot(means, shares, "o", color=style.CLASS_COLOURS[0], markersize=4)
    if not _RARE_SHARE < predicted.mean() < 1 - _RARE_SHARE:
        _stretch_ends(ax, *ends)
    title = f"Calibration on the {counts.sum():,} rows given"
    xlabel = f"predicted probability of {style.short(state.classes[code])}"
    return style.titled(ax, title, xlabel, "observed share")


def _stretch_ends(ax: "Axes", low: float, high: float) -> None:
    """Use the arcsine scale, on which a share's error is the same everywhere, and 0 has a place."""

    def angle(share: Any) -> Any:
        return np.arcsin(np.sqrt(np.clip(share, 0, 1)))

    def share(angle: Any) -> Any:
        return np.sin(np.clip(angle, 0, np.pi / 2)) ** 2

    step = (angle(high) - angle(low)) / _N_TICK_STEPS
    limits = share(angle(low) - step / 3), share(angle(high) + step / 3)
    ticks: list[float] = []
    for tick in sorted({0, 1, *_TICKS, *(round(1 - tick, 3) for tick in _TICKS)}):
        if limits[0] <= tick <= limits[1] and (not ticks or angle(tick) - angle(ticks[-1]) > step):
            ticks.append(tick)
    ax.set_xscale("function", functions=(angle, share))
    ax.set_yscale("function", functions=(angle, share))
    for axis in (ax.xaxis, ax.yaxis) if len(ticks) > 2 else ():
        axis.set_ticks(ticks, [f"{100 * tick:g}%" for tick in ticks])
    ax.set(xlim=limits, ylim=limits)
