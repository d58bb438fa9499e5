"""The paper's own assumption: small groups of neighbours, each two-class and linearly separable.

Each group is seeded by two close rows of opposite classes, and has a hyperplane between them. Any
other row joins the nearest group whose hyperplane it is on the right side of. So the hyperplanes
prove the groups separable, and the seeds that they hold both classes.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr

from dpplc._core.trees.gating import nearest_points
from dpplc.partition.gates import NearestGate
from dpplc.partition.warp import Warp
from dpplc.sampling.probit import SignedRows, fit_plane, inverse_mills

# A row that none of this many nearest groups can take is a leftover, and joins the nearest.
N_NEAR_GROUPS = 8
# A parse keeps a feature for every so many rows, within these bounds. Time grows as their square.
FEWEST_KEPT, MOST_KEPT = 64, 128
_ROWS_PER_FEATURE = 50
# Features are chosen on at most this many rows, and about this many values, of each class.
_MAX_ROWS_A_SIDE, _MAX_CELLS_A_SIDE = 3000, 1 << 21


@dataclass(frozen=True)
class SeparableParse:
    """The gate, and a hyperplane that separates each group, leftovers aside."""

    gate: NearestGate
    planes: NDArray[np.float64]  # (groups, m + 1), the intercept last

    def cells(self, X: NDArray[np.float32]) -> NDArray[np.int32]:
        """Return twice each row's group, plus 1 if it is on the positive side of that plane."""
        groups = self.gate.route(X)
        planes = self.planes[groups]
        return 2 * groups + (np.einsum("ia,ia->i", X, planes[:, :-1]) + planes[:, -1] > 0)


def parse_separable(
    X: NDArray[np.float32],
    positive: NDArray[np.bool_],
    max_groups: int,
    rng: np.random.Generator,
    weights: NDArray[np.float32] | None = None,
) -> SeparableParse:
    """Split rows into at most ``max_groups`` groups."""
    points, positive = _distinct(X, positive, weights)
    if positive.all() or not positive.any():
        plane = np.append(np.zeros(X.shape[1]), 1 if positive[0] else -1)
        return SeparableParse(NearestGate(points, np.zeros(len(points), np.int32)), plane[None])
    seeds = _seed_pairs(points, positive, max_groups, rng)
    exact = points.astype(np.float64)
    middles = exact[seeds].mean(axis=1)
    near = np.argsort(np.square(middles).sum(axis=1) - 2 * exact @ middles.T)[:, :N_NEAR_GROUPS]
    planes = np.array(
        [
            _plane(exact, positive, pair, np.flatnonzero(near[:, 0] == j))
            for j, pair in enumerate(seeds)
        ]
    )
    margins = np.take_along_axis(exact @ planes[:, :-1].T + planes[:, -1], near, axis=1)
    first_fit = ((margins > 0) == positive[:, None]).argmax(axis=1)
    groups = near[np.arange(len(points)), first_fit].astype(np.int32)
    groups[seeds] = np.arange(len(seeds))[:, None]
    return SeparableParse(NearestGate(points, groups), planes)


def _distinct(
    X: NDArray[np.float32], positive: NDArray[np.bool_], weights: NDArray[np.float32] | None
) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Return the distinct rows, each with the label that has most of its copies' weight."""
    points, copies = np.unique(X, axis=0, return_inverse=True)
    signs = np.where(positive, 1, -1)
    votes = np.bincount(copies.ravel(), signs if weights is None else signs * weights)
    return np.ascontiguousarray(points), votes > 0


def _seed_pairs(
    points: NDArray[np.float32], positive: NDArray[np.bool_], most: int, rng: np.random.Generator
) -> NDArray[np.intp]:
    """Return disjoint (negative, positive) pairs, found by stepping to the nearest opposite row."""

    def nearest(side: NDArray[np.bool_], rows: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.flatnonzero(side)[nearest_points(points[side], points[rows])]

    positives = nearest(positive, rng.permutation(len(points))[: 4 * most])
    negatives = nearest(~positive, positives)
    pairs = np.column_stack([negatives, nearest(positive, negatives)])
    for side in (0, 1):
        pairs = pairs[np.sort(np.unique(pairs[:, side], return_index=True)[1])]
    return pairs[:most]


def _plane(
    points: NDArray[np.float64],
    positive: NDArray[np.bool_],
    pair: NDArray[np.intp],
    neighbours: NDArray[np.intp],
) -> NDArray[np.float64]:
    """Return a plane between a pair that is sloped to fit its neighbours, or else its bisector."""
    middle, across = points[pair].mean(axis=0), points[pair[1]] - points[pair[0]]
    rows = np.union1d(pair, neighbours)
    offsets = points[rows] - middle
    slopes = fit_plane(SignedRows.of(offsets / offsets.std(), positive[rows], None)).weights[:-1]
    if slopes @ across <= 1e-3 * np.linalg.norm(slopes) * np.linalg.norm(across):
        slopes = across
    return np.append(slopes, -slopes @ middle)


def select_features(
    base: Warp, X: NDArray[np.float32], positive: NDArray[np.bool_], rng: np.random.Generator
) -> Warp:
    """Return the base columns or, if they are too many, those that most improve one hyperplane."""
    limit = min(max(len(X) // _ROWS_PER_FEATURE, FEWEST_KEPT), MOST_KEPT)
    if base.n_columns <= limit:
        return base
    # Sampling each class apart keeps a rare one whole, and moves little but the intercept.
    most = min(_MAX_ROWS_A_SIDE, _MAX_CELLS_A_SIDE // X.shape[1] + 100)
    sides = (rng.permutation(np.flatnonzero(side)) for side in (positive, ~positive))
    rows = np.concatenate([side[:most] for side in sides])
    candidates = base.transform(X[rows])
    chosen: list[int] = []
    for count in (limit // 2, limit):
        chosen = _forward(candidates, positive[rows], chosen, count)
    return base.take(np.array(chosen, np.intp))


def _forward(
    candidates: NDArray[np.float32], positive: NDArray[np.bool_], taken: list[int], count: int
) -> list[int]:
    """Fit the columns taken, and add others one at a time under that fit's Gaussian likelihood.

    Each candidate has a unit prior, and the one with the largest Bayes factor goes next.
    """
    fitted = SignedRows.of(candidates[:, taken], positive, None)
    plane = fit_plane(fitted)
    margins = fitted.rows @ plane.weights
    slopes = inverse_mills(margins, log_ndtr(margins))
    signed = candidates * fitted.rows[:, -1:].astype(np.float32)
    weighted = signed * np.clip(slopes * (slopes + margins), 0, 1).astype(np.float32)[:, None]
    # The part of each candidate that the columns so far explain.
    explained = np.linalg.cholesky(plane.covariance).T @ (fitted.rows.T @ weighted)
    gradients = slopes @ signed
    precisions = 1 + np.einsum("ia,ia->a", signed, weighted) - np.square(explained).sum(axis=0)
    chosen = list(taken)
    while len(chosen) < count:
        precisions = np.maximum(precisions, 1)
        evidence = gradients**2 / precisions - np.log(precisions)
        evidence[chosen] = -np.inf
        best = int(evidence.argmax())
        root = np.sqrt(precisions[best])
        overlap = (weighted[:, best] @ signed - explained[:, best] @ explained) / root
        gradients = gradients - overlap * gradients[best] / root
        precisions = precisions - overlap**2
        explained = np.vstack([explained, overlap])
        chosen.append(best)
    return chosen
