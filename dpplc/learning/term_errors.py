"""What the effects of given groups owe to the shared curves, which a chain takes as known.

Curves are shrunk, and were fitted with one slope for all groups. Where one of them confounds a
line, that leaves the line a bias and too narrow a posterior. Both are measured here, by two probit
fits on top of the chain's own margins: one of the lines alone, and one with the curves set free.
Better curves leave less noise, which lengthens every weight. So in both fits, the groups'
departures from their mean may grow as well.
"""

import numpy as np

from dpplc.array_types import Doubles, Floats, Singles
from dpplc.chunks import cut_rows
from dpplc.predictor.one_hot import LinearColumns
from dpplc.predictor.terms import Terms
from dpplc.sampling.probit import derivatives

MOST_ROWS = 30_000
_KNOTS, _MOST_CURVES = 13, 16
# A knot's prior, in standard deviations of its curve. A narrow one would shrink the curve again.
_FREEDOM = 8.0
_NEWTON_STEPS = 2
_CHUNK_VALUES = 1 << 18


def term_errors(
    X: Singles,
    signs: Floats,
    weights: Floats,
    margins: tuple[Doubles, Doubles],
    departures: Doubles,
    terms: Terms,
    k: int,
    columns: LinearColumns,
) -> tuple[Doubles, Doubles]:
    """Return what to add to class k's weights, and a root of what to add to their covariance.

    The scaled rows have two ``margins``: with the terms that the chain saw, and with the model's.
    ``departures`` is the part of those that a row's group has beyond the groups' mean weights.
    """
    lines = np.column_stack([columns.warp.transform(X), np.ones(len(X))])
    d, parts = lines.shape[1], [lines, departures[:, None]]
    alone, _ = _refit(parts, signs, weights, margins[0])
    roots = np.sqrt(weights * derivatives(signs * margins[1])[1])[:, None]
    spans = list(map(slice, terms.starts[: terms.n_curves], terms.starts[1:]))
    left = np.zeros(d)  # the lines that are still in the curves, as these rows weigh them
    for t in np.argsort([-terms.values[span, k].std() for span in spans])[:_MOST_CURVES]:
        source, keys, values = terms.sources[t, 0], terms.keys[spans[t]], terms.values[spans[t], k]
        knots = keys[np.unique(np.linspace(0, len(keys) - 1, _KNOTS).round().astype(int))]
        hats = np.column_stack([np.interp(X[:, source], knots, row) for row in np.eye(len(knots))])
        is_own, curve = (
            np.append(columns.warp.sources == source, True),
            np.interp(X[:, source], keys, values),
        )
        wanted = np.column_stack([curve, hats]) * roots
        fits = np.linalg.lstsq(lines[:, is_own] * roots, wanted, rcond=None)[0]
        left[is_own] += fits[:, 0]
        hats -= lines[:, is_own] @ fits[:, 1:]
        parts.append((_FREEDOM * curve.std() * hats).astype(np.float32))
    freed, wide = _refit(parts, signs, weights, margins[1])
    added = np.linalg.inv(wide)[:d, :d] - np.linalg.inv(wide[: d + 1, : d + 1])[:d, :d]
    variances, axes = np.linalg.eigh(added)
    return left + freed[:d] - alone[:d], np.sqrt(variances.clip(0))[:, None] * axes.T


def _refit(
    parts: list[Floats], signs: Floats, weights: Floats, margins: Doubles
) -> tuple[Doubles, Doubles]:
    """Return the likeliest change of weights, under a standard normal prior, and its precision."""
    change = np.zeros(sum(part.shape[1] for part in parts))
    for _ in range(_NEWTON_STEPS):
        precision, gradient = np.eye(len(change)), -change
        for rows in cut_rows(len(signs), _CHUNK_VALUES // len(change)):
            signed = np.hstack([part[rows] for part in parts]) * signs[rows, None]
            slopes, curvatures = derivatives(signs[rows] * margins[rows] + signed @ change)
            precision += signed.T * (weights[rows] * curvatures) @ signed
            gradient += weights[rows] * slopes @ signed
        change += np.linalg.solve(precision, gradient)
    return change, precision
