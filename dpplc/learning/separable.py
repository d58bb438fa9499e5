"""The paper's own assumption: small groups of neighbours, each two-class and linearly separable.

Each group is seeded by two close rows of opposite classes, and has a hyperplane between them. Any
other row joins the nearest group whose hyperplane it is on the right side of. So the hyperplanes
prove the groups separable, and the seeds that they hold both classes.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpplc._core.trees.gating import nearest_points
from dpplc._core.trees.planes import ProbitRows
from dpplc.array_types import Doubles, Indices, Singles
from dpplc.predictor.gates import NearestGate
from dpplc.sampling.probit import row_products

# A row that none of this many nearest groups can take is a leftover, and joins the nearest.
N_NEAR_GROUPS = 8


@dataclass(frozen=True)
class SeparableParse:
    """The gate, and a hyperplane that separates each group, leftovers aside."""

    gate: NearestGate
    planes: Doubles  # (groups, m + 1), the intercept last

    def cells(self, X: Singles) -> NDArray[np.int32]:
        """Return twice each row's group, plus 1 if it is on the positive side of that plane."""
        groups = self.gate.route(X)
        planes = self.planes[groups]
        return 2 * groups + (row_products(X, planes[:, :-1]) + planes[:, -1] > 0)


def parse_separable(
    X: Singles,
    positive: NDArray[np.bool_],
    max_groups: int,
    rng: np.random.Generator,
    weights: Singles | None = None,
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
    X: Singles, positive: NDArray[np.bool_], weights: Singles | None
) -> tuple[Singles, NDArray[np.bool_]]:
    """Return the distinct rows, each with the label that has most of its copies' weight."""
    points, copies = np.unique(X, axis=0, return_inverse=True)
    signs = np.where(positive, 1, -1)
    votes = np.bincount(copies.ravel(), signs if weights is None else signs * weights)
    return np.ascontiguousarray(points), votes > 0


def _seed_pairs(
    points: Singles, positive: NDArray[np.bool_], most: int, rng: np.random.Generator
) -> Indices:
    """Return disjoint (negative, positive) pairs, found by stepping to the nearest opposite row."""

    def nearest(side: NDArray[np.bool_], rows: Indices) -> Indices:
        return np.flatnonzero(side)[nearest_points(points[side], points[rows])]

    positives = nearest(positive, rng.permutation(len(points))[: 4 * most])
    negatives = nearest(~positive, positives)
    pairs = np.column_stack([negatives, nearest(positive, negatives)])
    for side in (0, 1):
        pairs = pairs[np.sort(np.unique(pairs[:, side], return_index=True)[1])]
    return pairs[:most]


def _plane(
    points: Doubles,
    positive: NDArray[np.bool_],
    pair: Indices,
    neighbours: Indices,
) -> Doubles:
    """Return a plane between a pair that is sloped to fit its neighbours, or else its bisector."""
    middle, across = points[pair].mean(axis=0), points[pair[1]] - points[pair[0]]
    rows = np.union1d(pair, neighbours)
    offsets = points[rows] - middle
    slopes = ProbitRows(offsets / offsets.std(), positive[rows]).fit().weights[:-1]
    if slopes @ across <= 1e-3 * np.linalg.norm(slopes) * np.linalg.norm(across):
        slopes = across
    return np.append(slopes, -slopes @ middle)
