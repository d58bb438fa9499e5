"""Finds where a leaf's hyperplane fails most: the cut with the best score test."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpplc._core.cuts import best_cut
from dpplc.parsing.leaves import Leaf

MIN_ROWS = 5  # on each side
MIN_SHARE = 0.08  # of the curvature, on each side
N_EDGES = 8
MAX_AXES = 32
AXIS_SHARE = 0.5
N_OBLIQUE = 2
# An oblique direction is itself fitted to the labels, so it is tried only on enough rows.
OBLIQUE_ROWS_PER_COLUMN = 5
SEARCH_ROWS = 600
_TINY = 1e-30


@dataclass(frozen=True)
class Cut:
    """A row goes right if ``direction @ x > threshold``."""

    score: float
    direction: NDArray[np.float32]
    threshold: np.float32
    spread: float  # the standard deviation of the leaf's rows along the direction
    goes_right: NDArray[np.bool_]


def find_cut(leaf: Leaf, rng: np.random.Generator) -> Cut | None:
    """Return the best of some random cuts, or None for a leaf too small or of one class."""
    n, width = leaf.rows.shape
    if n < 2 * MIN_ROWS or width == 1 or abs(leaf.signs.sum()) == n:
        return None
    rows, curvatures, slopes = _telling_rows(leaf, rng)
    weights = curvatures / curvatures.sum()
    whitened = rows @ leaf.root.T
    gradients = whitened * slopes[:, None]
    gradients -= np.outer(weights, gradients.sum(axis=0))

    directions = _random_axes(width - 1, rng)
    if width > 2 and curvatures.sum() >= OBLIQUE_ROWS_PER_COLUMN * 0.3 * width:
        bends = _bends(whitened - weights @ whitened, slopes, rng) @ leaf.root[:, :-1]
        bends /= np.linalg.norm(bends, axis=1, keepdims=True) + _TINY
        directions = np.vstack([directions, bends])
    positions = (directions @ rows[:, :-1].T).astype(np.float32)
    picks = np.searchsorted(weights.cumsum()[:-1], rng.random((len(directions), N_EDGES)))
    edges = positions[np.arange(len(directions))[:, None], picks]
    score, best, threshold = best_cut(
        positions,
        edges,
        gradients.astype(np.float32),
        weights.astype(np.float32),
        MIN_ROWS,
        MIN_SHARE,
    )
    return None if best < 0 else _apply(leaf, score, directions[best], threshold)


def _apply(
    leaf: Leaf, score: float, direction: NDArray[np.float64], threshold: float
) -> Cut | None:
    rounded, level = direction.astype(np.float32), np.float32(threshold)
    positions = leaf.rows @ np.append(rounded, 0.0) * leaf.signs
    right = positions > level
    if not 0 < np.count_nonzero(right) < len(right):
        return None  # the two sides differed only by rounding
    return Cut(score, rounded, level, positions.std(), right)


def _telling_rows(leaf: Leaf, rng: np.random.Generator) -> tuple[NDArray[np.float64], ...]:
    """Return unsigned rows, their curvatures and their slopes.

    A large leaf is sampled, rows near the boundary or on its wrong side most often, and each
    sampled row is weighted up to stand for those left out.
    """
    rows, curvatures, slopes = leaf.rows, leaf.curvatures + 1e-9, leaf.slopes
    if len(rows) > SEARCH_ROWS:
        interest = curvatures / curvatures.sum() + slopes / (slopes.sum() + _TINY)
        chances = np.minimum(SEARCH_ROWS * interest + 4 * MIN_ROWS / len(rows), 1)
        kept = np.flatnonzero(rng.random(len(rows)) < chances)
        rows, chances = rows[kept], chances[kept]
        curvatures, slopes = curvatures[kept] / chances, slopes[kept] / chances
    return rows * rows[:, -1:], curvatures, slopes * rows[:, -1]


def _random_axes(m: int, rng: np.random.Generator) -> NDArray[np.float64]:
    axes = rng.permutation(m)[: min(int(np.ceil(AXIS_SHARE * m)), MAX_AXES)]
    return (axes[:, None] == np.arange(m)).astype(np.float64)


def _bends(
    whitened: NDArray[np.float64], slopes: NDArray[np.float64], rng: np.random.Generator
) -> NDArray[np.float64]:
    """Return directions along which the residuals curve.

    A few power iterations, from random starts, lean towards the leading eigenvectors of the
    residual-weighted second moment, and leave the parses different from one another.
    """
    moment = (whitened * slopes[:, None]).T @ whitened
    moment /= np.abs(moment).max() + _TINY
    return rng.standard_normal((N_OBLIQUE, len(moment))) @ moment @ moment @ moment
