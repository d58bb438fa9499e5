"""The columns that given groups' hyperplanes see: lines that no stray value can flatten."""

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles, Singles
from dpplc.errors import warn
from dpplc.features.encoding import Encoding
from dpplc.features.scaling import SCALED_LIMIT, SENTINEL_GAP, Scaling, learn_scaling, ordinary
from dpplc.features.sparse import ScaledRows
from dpplc.features.table import listed
from dpplc.learning.warps import past_sentinels
from dpplc.predictor.one_hot import LinearColumns
from dpplc.predictor.terms import Terms
from dpplc.predictor.warp import Warp

# Wild values are at most this share of the rows, beyond a gap of so many times the others' range.
# A line goes on as far as that past its column's last value, and is then flat.
_WILD_SHARE, _WILD_GAP = 0.02, 2.0
_INNER_SHARE = 0.9
# Groups may differ in so many curves, each by so many hats, if its standard deviation is this much.
_MOST_BENT, _HATS, _LEAST_BEND = 2, 5, 0.15


def given_columns(
    encoding: Encoding,
    scaling: Scaling,
    X: ScaledRows,
    weights: Singles | None,
    has_line: NDArray[np.bool_],
) -> LinearColumns:
    """Return a column for each one-hot feature that is to have a line, and varies in scaled rows.

    Sentinels and wild values count as the mean, and their column is scaled without them.
    """
    whole = LinearColumns.whole(encoding, scaling)
    center, scale, limits = whole.scaling.center.copy(), whole.scaling.scale.copy(), whole.limits
    curves, varies, with_far = {}, np.ones(len(center), bool), []
    for k, feature in enumerate(encoding.one_hot):
        if feature.code is not None:
            continue
        column = np.asarray(X[:, feature.source], np.float64)
        ordered = np.sort(column)
        values = _without_wild(ordered[ordinary(ordered)])
        varies[k], ends = has_line[feature.source] and values[0] < values[-1], values[[0, -1]]
        if not varies[k]:
            continue
        has_far = np.array([ordered[0] < ends[0], ordered[-1] > ends[1]])
        reach = np.ptp(ends) * np.where(has_far, 0.5, _WILD_GAP)
        knots = (ends + reach * [-1, 1]).clip(-SCALED_LIMIT, SCALED_LIMIT)
        curves[k], limits[:, k] = (knots, knots), center[k] + scale[k] * knots
        if has_far.any():
            is_kept = (ends[0] <= column) & (column <= ends[1])
            own = learn_scaling(
                column[is_kept, None], None if weights is None else weights[is_kept]
            )
            curves[k] = knots, (knots - own.center) / own.scale
            center[k], scale[k] = center[k] + scale[k] * own.center[0], scale[k] * own.scale[0]
            curves[k] = past_sentinels(curves[k], ordered, values)
            with_far.append(feature.column)
    if with_far:
        warn(
            f"Some values of {listed(with_far)} lie far from all the others, as codes and slips "
            "do, so the effects leave them out. If they are real, take the column's logarithm."
        )
    columns = LinearColumns(
        whole.warp.with_curves(curves), whole.places, Scaling(center, scale), limits
    )
    return columns.take(np.flatnonzero(varies))


def chained(inner: Warp, outer: Warp) -> Warp:
    """Return one warp for two in turn. It is exact along the first's line, and at its knots."""
    curves = {}
    for k, source in enumerate(outer.sources.tolist()):
        (knots, heights), (bends, values) = inner.curve(source), outer.curve(k)
        line = np.diff(heights).argmax() + np.arange(2)
        points = np.union1d(knots, np.interp(bends, heights[line], knots[line]).astype(np.float32))
        curves[k] = points, np.interp(np.interp(points, knots, heights), bends, values)
    return Warp.copies(inner.sources[outer.sources]).with_curves(curves)


def bend_columns(
    terms: Terms, columns: LinearColumns, X: Singles, may_vary: NDArray[np.bool_]
) -> Warp:
    """Return a few standardised hats along the strongest curves, in which groups may then differ.

    ``X`` has scaled rows, and ``may_vary`` marks the columns in which groups may differ at all.
    """
    strengths = np.zeros(terms.n_curves)
    for t, own in enumerate(map(slice, terms.starts[: terms.n_curves], terms.starts[1:])):
        column = X[:, terms.sources[t, 0]]
        strengths[t] = max(np.interp(column, terms.keys[own], v).std() for v in terms.values[own].T)
    strengths *= np.isin(terms.sources[: terms.n_curves, 0], columns.warp.sources[may_vary])
    sources, curves = [], []
    for t in np.argsort(-strengths)[: np.sum(strengths >= _LEAST_BEND)][:_MOST_BENT].tolist():
        column, shares = X[:, terms.sources[t, 0]], np.linspace(0, 1, _HATS + 2)
        knots = np.unique(np.quantile(column, shares, method="lower")).astype(np.float64)
        for hat in np.eye(len(knots))[1:-1]:
            sources.append(int(terms.sources[t, 0]))
            curves.append((knots, hat / np.interp(column, knots, hat).std()))
    return Warp.of_curves(sources, curves).centered(X)


def _without_wild(ordered: Doubles) -> Doubles:
    ordered = ordered[: len(ordered) - _count_wild(ordered)]
    return ordered[_count_wild(-ordered[::-1]) :]


def _count_wild(ordered: Doubles) -> int:
    """Return how many of the greatest values are wild. A heavy tail needs a wider gap."""
    n = len(ordered)
    most = min(max(int(_WILD_SHARE * n), 1), n // 10)
    top, least = ordered[n - 1 - most :], ordered[most]
    ranges = top[:-1] - least
    inner = np.ptp(ordered[[int((1 - _INNER_SHARE) / 2 * n), int((1 + _INNER_SHARE) / 2 * n)]])
    gaps = np.clip(ranges / (inner + 1e-300), _WILD_GAP, SENTINEL_GAP) * ranges
    (first,) = np.nonzero((np.diff(top) > gaps) & (ranges > 0))
    return int(most - first[0]) if len(first) else 0
