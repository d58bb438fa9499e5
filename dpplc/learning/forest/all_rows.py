"""Brings the effects of a category's levels from a sample to all the rows, wherever they are.

A curve is settled long before the rows run out, but a level of a few rows is not. Each pass asks
every block for its levels' gradients and curvatures, and takes a Newton step on one term.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles, Indices, Singles
from dpplc.chunks import CHUNK_CELLS, stack_chunks
from dpplc.features.feature import RARE
from dpplc.features.labels import decided_codes
from dpplc.features.sparse import ScaledRows
from dpplc.learning.forest.folds import FoldedRows, FoldKeys
from dpplc.predictor.terms import Terms
from dpplc.sampling.probit import derivatives

# The levels that some rows have, counted from `RARE`, and by level: those rows, and then for each
# of the terms' classes the gradient, and then the curvature.
LevelSums = tuple[Indices, Singles]
Task = Callable[[ScaledRows, NDArray[np.int32], Singles | None, Doubles | None], LevelSums]
# Runs a task on each block's features, classes, weights and keys to hold out by.
AllRows = Callable[[Task], Iterable[LevelSums]]

_SETTLED_ROWS = 500  # for each level, from which more would save a thousandth in log loss
_N_ROUNDS = 2
_VARIANCE_STEPS = 8
_LEAST_VARIANCE = 1e-6


def with_every_level(
    terms: Terms, shares: Doubles, is_code: NDArray[np.bool_], rows: FoldedRows, table: AllRows
) -> tuple[Terms, Doubles]:
    """Refit the terms of categories with many levels. Return them, and their keys' shares.

    The terms have each class without each fold in turn, and last with every row.
    """
    is_single = is_code[terms.sources[:, 0]] & (terms.sources[:, 1] < 0)
    (chosen,) = np.nonzero(is_single & (np.diff(terms.starts) * _SETTLED_ROWS > len(rows.X)))
    keys = rows.keys
    held = [replace(keys, values=np.unique(keys.values[f])) for f in rows.folds] if keys else []
    for t in np.tile(chosen, _N_ROUNDS).tolist():
        task = partial(_level_sums, terms, int(terms.sources[t, 0]), len(rows.signs), held)
        sums = _added(table(task))
        sums[:, 1:] *= rows.discount
        counts, (pulls, holds) = sums[:, 0], np.split(sums[:, 1:], 2, axis=1)
        for k, fold in enumerate(rows.folds):
            own = slice(k * len(rows.signs), (k + 1) * len(rows.signs))
            levels, left = task(
                rows.X[fold],
                rows.codes[fold],
                rows.weights[fold],
                None if keys is None else keys.values[fold],
            )
            for total, part in zip((pulls, holds), np.split(left[:, 1:], 2, axis=1), strict=True):
                total[levels, own] -= part[:, own]
        (seen,) = np.nonzero(counts)
        stepped = _stepped(terms, t, seen + RARE, counts[seen], pulls[seen], holds[seen].clip(0))
        span = slice(*terms.starts[t : t + 2])
        shares = np.concatenate(
            [shares[: span.start], counts[seen] / counts.sum(), shares[span.stop :]]
        )
        terms = stepped
    return terms, shares


def _level_sums(
    terms: Terms,
    source: int,
    n_scored: int,
    held: list[FoldKeys],
    X: ScaledRows,
    codes: NDArray[np.int32],
    weights: Singles | None,
    keys: Doubles | None,
) -> LevelSums:
    """Leave out of each fold's terms any rows that share the keys that it has ``held``."""
    scored = np.tile(decided_codes(max(n_scored, 2)), terms.n_classes // n_scored)

    def by_row(rows: slice) -> Singles:
        signs = np.where(codes[rows, None] == scored, np.float32(1), np.float32(-1))
        slopes, curvatures = derivatives(
            (signs * terms.extend(X[rows])[:, X.shape[1] :]).clip(-8, 8)
        )
        for k, fold in enumerate(held):
            assert keys is not None
            for part in (slopes, curvatures):
                part[fold.cover(keys[rows]), k * n_scored : (k + 1) * n_scored] = 0
        both = np.hstack([signs * slopes, curvatures], dtype=np.float32)
        return both if weights is None else both * weights[rows, None]

    values = stack_chunks(by_row, len(X), CHUNK_CELLS // (X.shape[1] + terms.n_classes))
    levels = X[:, source].astype(np.intp) - RARE
    counts = np.bincount(levels)
    (seen,) = np.nonzero(counts)
    sums = [counts[seen], *(np.bincount(levels, column)[seen] for column in values.T)]
    return seen, np.array(sums, np.float32).T


def _added(parts: Iterable[LevelSums]) -> Doubles:
    total = np.zeros((0, 0))
    for levels, sums in parts:
        missing = np.maximum([levels[-1] + 1, sums.shape[1]], total.shape) - total.shape
        total = np.pad(total, [(0, more) for more in missing]) if missing.any() else total
        total[levels] += sums
    return total


def _stepped(
    terms: Terms, t: int, keys: Indices, counts: Doubles, pulls: Doubles, holds: Doubles
) -> Terms:
    """Return the terms after a Newton step on one's levels, and MacKay's update of their variance.

    Their prior's mean is a line in the log of their counts, as in the fit on the sample.
    """
    span = slice(*terms.starts[t : t + 2])
    old = np.zeros(pulls.shape)  # which a key that the terms lacked had
    old[keys.searchsorted(terms.keys[span])] = terms.values[span]
    shifts, variance = pulls + holds * old, terms.unseen_variances[t].clip(_LEAST_VARIANCE)
    line = np.log(np.where(keys == RARE, 1, counts))[:, None]
    for _ in range(_VARIANCE_STEPS):
        left = 1 / (1 + variance * holds)
        weights = holds * left
        steps = line - (weights * line).sum(axis=0) / weights.sum(axis=0)
        means = (shifts * left).sum(axis=0) / weights.sum(axis=0)
        means = means + steps * (shifts * left * steps).sum(0) / ((weights * steps**2).sum(0) + 100)
        effects = variance * left * (shifts - holds * means)
        variance = ((effects**2).sum(axis=0) / (1 - left).sum(axis=0)).clip(_LEAST_VARIANCE)
    values = means + effects

    def spliced(array: np.ndarray, own: np.ndarray, rows: slice = span) -> np.ndarray:
        return np.concatenate([array[: rows.start], own, array[rows.stop :]], dtype=array.dtype)

    return replace(
        terms,
        starts=terms.starts
        + (np.arange(len(terms.starts)) > t) * (len(keys) - len(terms.keys[span])),
        keys=spliced(terms.keys, keys),
        values=spliced(terms.values, values),
        variances=spliced(terms.variances, variance * left),
        means=spliced(terms.means, (counts @ values)[None] / counts.sum(), slice(t, t + 1)),
        unseen_variances=spliced(terms.unseen_variances, variance[None], slice(t, t + 1)),
    )
