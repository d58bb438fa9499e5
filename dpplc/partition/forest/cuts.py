"""Finds where a leaf's hyperplane fails most: the cut with the best score test."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpplc._core.trees.cuts import best_cut
from dpplc.partition.forest.leaves import Leaf

MIN_ROWS = 3  # on each side
MIN_SHARE = 0.25  # of the curvature, on each side
MIN_MINORITY = 2
N_EDGES = 8
MAX_AXES = 32
AXIS_SHARE = 0.5
N_OBLIQUE = 2
# An oblique direction is itself fitted to the labels, so it needs this many rows a column.
OBLIQUE_ROWS = 8
SEARCH_ROWS = 1200
_TINY = 1e-20

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class ScoredCut:
    """A row goes right if ``direction @ x > threshold``."""

    score: float
    direction: Floats
    threshold: float
    spread: float  # the standard deviation of the leaf's rows along the direction
    goes_right: NDArray[np.bool_]


def find_cut(leaf: Leaf, rng: np.random.Generator) -> ScoredCut | None:
    """Return the best of some random cuts, or None for a leaf too small or of one class."""
    n, width = leaf.rows.shape
    if n < 2 * MIN_ROWS or width == 1 or abs(leaf.signs.sum()) > n - 2 * MIN_MINORITY:
        return None
    rows, curvatures, slopes = _telling_rows(leaf, rng)
    weights = curvatures / curvatures.sum()
    whitened = rows @ leaf.root.T
    gradients = whitened * slopes[:, None] - weights[:, None] * (slopes @ whitened)

    directions = _random_axes(width - 1, rng)
    if width > 2 and n >= OBLIQUE_ROWS * width:
        bends = _bends(whitened - weights @ whitened, slopes, rng) @ leaf.root[:, :-1]
        bends /= np.linalg.norm(bends, axis=1, keepdims=True) + _TINY
        directions = np.vstack([directions, bends])
    positions = directions @ rows[:, :-1].T
    picks = weights[:-1].cumsum().searchsorted(rng.random((len(directions), N_EDGES), np.float32))
    edges = positions[np.arange(len(directions))[:, None], picks]
    score, best, threshold = best_cut(positions, edges, gradients, weights, MIN_ROWS, MIN_SHARE)
    return None if best < 0 else _apply(leaf, score, directions[best].copy(), threshold)


def _apply(leaf: Leaf, score: float, direction: Floats, threshold: float) -> ScoredCut | None:
    positions = leaf.rows[:, :-1] @ direction * leaf.signs
    right = positions > threshold
    if not 0 < np.count_nonzero(right) < len(right):
        return None  # the two sides differed only by rounding
    positions -= positions.sum() / len(right)
    return ScoredCut(
        score, direction, threshold, math.sqrt(positions @ positions / len(right)), right
    )


def _telling_rows(leaf: Leaf, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """Return unsigned rows, their curvatures and their slopes.

    A large leaf is sampled, rows near the boundary or on its wrong side most often, and each
    sampled row is weighted up to stand for those left out.
    """
    rows, curvatures, slopes = leaf.rows, leaf.curvatures + 1e-9, leaf.slopes
    if len(rows) > SEARCH_ROWS:
        interest = curvatures / curvatures.sum() + slopes / slopes.sum()
        chances = np.minimum(SEARCH_ROWS * interest + 4 * MIN_ROWS / len(rows), 1)
        kept = np.flatnonzero(rng.random(len(rows), np.float32) < chances)
        rows, chances = rows[kept], chances[kept]
        curvatures, slopes = curvatures[kept] / chances, slopes[kept] / chances
    return rows * rows[:, -1:], curvatures, slopes * rows[:, -1]


def _random_axes(m: int, rng: np.random.Generator) -> Floats:
    axes = rng.permutation(m)[: min(math.ceil(AXIS_SHARE * m), MAX_AXES)]
    return (axes[:, None] == np.arange(m)).astype(np.float32)


def _bends(whitened: Floats, slopes: Floats, rng: np.random.Generator) -> Floats:
    """Return directions along which the residuals curve.

    A few power iterations, from random starts, lean towards the leading eigenvectors of the
    residual-weighted second moment, and leave the parses different from one another.
    """
    moment = (whitened * slopes[:, None]).T @ whitened
    moment /= np.abs(moment).max() + _TINY
    return rng.standard_normal((N_OBLIQUE, len(moment)), np.float32) @ moment @ moment @ moment
