"""Chooses a parse's columns from the labels: the telling features of a wide table, and hinges.

A hinge is the part of a column beyond a knot, or between two. It lets one hyperplane bend along a
feature, where a tree would need a cut in every branch.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from dpplc.partition.forest.leaves import Leaves
from dpplc.partition.warp import Warp

# A parse keeps a feature for every so many rows, within these bounds. Time grows as their square.
FEWEST_KEPT, MOST_KEPT = 64, 128
ROWS_PER_FEATURE = 50
MAX_HINGES = 24
HINGES_PER_FEATURE = 1.2
KNOTS_PER_FEATURE = 5
MIN_EVIDENCE = 3.0  # twice the log Bayes factor that a hinge needs
N_ROUNDS = 2
HINGE_SIZE = 0.8
_LEAST_SIZE = 1e-3
MAX_ROWS_A_SIDE = 3000
_MAX_CELLS_A_SIDE = 1 << 21


def select_features(
    base: Warp, X: NDArray[np.float32], positive: NDArray[np.bool_], rng: np.random.Generator
) -> Warp:
    """Return the base columns, or the best of them if they are too many for the rows."""
    limit = min(max(len(X) // ROWS_PER_FEATURE, FEWEST_KEPT), MOST_KEPT)
    if base.n_columns <= limit:
        return base
    X, positive = _some_rows(X, positive, rng)
    candidates = base.transform(X)
    return base.take(_select(candidates[:, :0], candidates, positive, limit, -np.inf))


def with_hinges(
    base: Warp, X: NDArray[np.float32], positive: NDArray[np.bool_], rng: np.random.Generator
) -> Warp:
    """Return the base columns and those of some random hinges that earn a place."""
    X, positive = _some_rows(X, positive, rng)
    hinges = _random_hinges(base, X, rng)
    if hinges.n_columns == 0:
        return base
    limit = min(max(int(HINGES_PER_FEATURE * base.n_columns), 4), MAX_HINGES)
    chosen = _select(base.transform(X), hinges.transform(X), positive, limit, MIN_EVIDENCE)
    return base.join(hinges.take(chosen))


def _some_rows(
    X: NDArray[np.float32], positive: NDArray[np.bool_], rng: np.random.Generator
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Sample each class apart, which keeps a rare one whole and moves little but the intercept."""
    sides = (rng.permutation(np.flatnonzero(side)) for side in (positive, ~positive))
    most = min(MAX_ROWS_A_SIDE, _MAX_CELLS_A_SIDE // X.shape[1] + 100)
    rows = np.concatenate([side[:most] for side in sides])
    return X[rows], positive[rows]


def _random_hinges(base: Warp, X: NDArray[np.float32], rng: np.random.Generator) -> Warp:
    """Return parts of the base columns, each scaled by the rows that reach it."""
    spans = [_random_spans(X[:, source], rng) for source in base.sources]
    ends = np.concatenate([np.empty((0, 2), np.float32), *spans])
    whole = base.take(np.repeat(np.arange(len(spans)), list(map(len, spans))))
    knots = np.clip(whole.knots, ends[:, :1], ends[:, 1:])
    parts = replace(whole, knots=knots, slopes=whole.slopes * (np.diff(knots) > 0))
    columns = parts.transform(X)
    gaps = columns - parts.transform(np.median(X, axis=0)[None])
    n_reached = np.maximum(np.count_nonzero(gaps, axis=0), 1)
    sizes = np.sqrt(np.einsum("ia,ia->a", gaps, gaps) / n_reached)
    kept = np.flatnonzero(sizes > _LEAST_SIZE)
    centered = replace(parts, offsets=parts.offsets - columns.mean(axis=0))
    return centered.take(kept).times((HINGE_SIZE / sizes[kept]).astype(np.float32))


def _random_spans(feature: NDArray[np.float32], rng: np.random.Generator) -> NDArray[np.float32]:
    """Return spans of a feature: from random knots outwards, and from each knot to the next.

    Knots are at quantiles of the rows and of the distinct values. The latter find the thin tail
    of a feature that is mostly one value.
    """
    ordered = np.sort(feature)
    distinct = ordered[np.append(True, ordered[1:] > ordered[:-1])]
    if len(distinct) < 3:
        return np.empty((0, 2), np.float32)
    strata = (np.arange(KNOTS_PER_FEATURE) + rng.random((2, KNOTS_PER_FEATURE))) / KNOTS_PER_FEATURE
    shares = 0.03 + 0.94 * strata
    picks = [v[(q * len(v)).astype(int)] for v, q in zip((ordered, distinct), shares, strict=True)]
    knots = np.unique(picks)
    inner = knots[(knots > ordered[0]) & (knots < ordered[-1])]
    outwards = np.where(
        inner >= ordered[len(ordered) // 2], np.float32(np.inf), np.float32(-np.inf)
    )
    hinges = np.sort(np.column_stack([inner, outwards]))
    return np.vstack([hinges, np.column_stack([knots[:-1], knots[1:]])])


def _select(
    columns: NDArray[np.float32],
    candidates: NDArray[np.float32],
    positive: NDArray[np.bool_],
    limit: int,
    min_evidence: float,
) -> NDArray[np.intp]:
    """Return the candidates that most improve one hyperplane, refitting it between rounds."""
    chosen: list[int] = []
    for round_ in range(1, N_ROUNDS + 1):
        fit = Leaves(np.hstack([columns, candidates[:, chosen]]), positive, None)
        more = _forward(fit, candidates, chosen, limit * round_ // N_ROUNDS, min_evidence)
        if not more:
            break
        chosen += more
    return np.array(chosen, np.intp)


def _forward(
    fit: Leaves, candidates: NDArray[np.float32], taken: list[int], limit: int, min_evidence: float
) -> list[int]:
    """Add candidates one at a time under the fit's Gaussian likelihood, each with a unit prior."""
    leaf = fit[0]
    signed = candidates * leaf.signs[:, None]
    weighted = signed * leaf.curvatures[:, None]
    rows = leaf.rows.astype(np.float64)
    precision = (rows.T * leaf.curvatures) @ rows + np.diag(1 / fit.variances)
    # The part of each candidate that the columns so far explain.
    explained = solve_triangular(np.linalg.cholesky(precision), leaf.rows.T @ weighted, lower=True)
    gradients = leaf.slopes @ signed
    precisions = 1 + np.einsum("ia,ia->a", signed, weighted) - np.square(explained).sum(axis=0)
    chosen: list[int] = []
    while len(taken) + len(chosen) < limit:
        precisions = np.maximum(precisions, 1)
        evidence = gradients**2 / precisions - np.log(precisions)
        evidence[taken + chosen] = -np.inf
        best = int(evidence.argmax())
        if evidence[best] <= min_evidence:
            break
        root = np.sqrt(precisions[best])
        overlap = (weighted[:, best] @ signed - explained[:, best] @ explained) / root
        gradients = gradients - overlap * gradients[best] / root
        precisions = precisions - overlap**2
        explained = np.vstack([explained, overlap])
        chosen.append(best)
    return chosen
