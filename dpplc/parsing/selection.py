"""Chooses a parse's columns from the labels: the telling features of a wide table, and hinges.

A hinge is the part of a column beyond a knot. It lets one hyperplane bend along a feature, where
a tree would need a cut in every branch.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from dpplc.parsing.leaves import Leaves
from dpplc.parsing.warp import Warp

MAX_FEATURES = 64
MAX_HINGES = 24
HINGES_PER_FEATURE = 1.2
KNOTS_PER_FEATURE = 5
MIN_EVIDENCE = 2.0  # twice the log Bayes factor that a hinge needs
N_ROUNDS = 2
MAX_ROWS_A_SIDE = 3000
_MAX_CELLS_A_SIDE = 1 << 21


def telling_columns(
    base: Warp, X: NDArray[np.float32], positive: NDArray[np.bool_], rng: np.random.Generator
) -> Warp:
    """Return the base columns, or the best ``MAX_FEATURES`` of them."""
    if base.n_columns <= MAX_FEATURES:
        return base
    X, positive = _some_rows(X, positive, rng)
    candidates = base.transform(X)
    return base.take(_select(candidates[:, :0], candidates, positive, MAX_FEATURES, -np.inf))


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
    """Return hinges at random quantiles, each pointing away from its feature's median."""
    ordered = np.sort(X[:, base.sources], axis=0)
    strata = np.arange(KNOTS_PER_FEATURE)[:, None] + rng.random((KNOTS_PER_FEATURE, base.n_columns))
    ranks = ((0.03 + 0.94 * strata / KNOTS_PER_FEATURE) * len(X)).astype(int)
    bends = np.take_along_axis(ordered, ranks, axis=0)
    is_inner = (bends > ordered[0]) & (bends < ordered[-1])
    columns, bends = np.nonzero(is_inner)[1], bends[is_inner][:, None]
    whole = base.take(columns)
    points_up = bends > ordered[len(X) // 2, columns, None]
    knots = np.where(points_up, np.maximum(whole.knots, bends), np.minimum(whole.knots, bends))
    return replace(whole, knots=knots, slopes=whole.slopes * (np.diff(knots) > 0)).centered(X)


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
