"""What was fitted, and how well: coefficients and calibration."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dpplc.errors import Error
from dpplc.model.compact import feature_spreads
from dpplc.model.model import Model, map_chunks
from dpplc.plots import style
from dpplc.plots.data import read_data
from dpplc.threads import available_cores

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_FEATURES = 12
_N_BINS = 10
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
    title = f"Slopes towards {style.short(state.classes[code])}, {100 * level:g}% intervals"
    return style.titled(ax, title, "probit units per standard deviation", "")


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
    axes follow the predictions, so a rare class fills the picture too.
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
    title = f"Calibration on {counts.sum():,} rows"
    xlabel = f"predicted probability of {style.short(state.classes[code])}"
    return style.titled(ax, title, xlabel, "observed share")
