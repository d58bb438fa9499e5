"""Quick Gaussian fits of the leaves of a growing tree.

They stand in for the posterior while a parse is chosen: every leaf is a piece of its own, and the
base measure's scales are those that best explain the leaves.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpplc._core.trees.leaves import PADDING, partition, refit_leaves

# The prior guess at the slopes' scale, and how many weights' evidence the guess is worth. A leaf
# is expected to be steeper than a whole table, and averaging parses favours a broad prior.
ROOT_GUESS = (0.5, 4.0)
LEAF_GUESS = (3.0, 4.0)
# How many weights' evidence draws each column's scale to the scale common to all.
POOLING = 2.0
MAX_VARIANCE = 400.0
ROOT_INTERCEPT_VARIANCE = 4.0
ROOT_PASSES = 10
LEAF_PASSES = 4


@dataclass(frozen=True)
class Leaf:
    """The rows of one leaf, and its fit."""

    rows: NDArray[np.float32]  # (n, m + 1): the columns and a 1, times the label's sign
    curvatures: NDArray[np.float32]  # (n,): each row's weight in the precision
    slopes: NDArray[np.float32]  # (n,): the slope of each row's log likelihood in its margin
    root: NDArray[np.float32]  # (m + 1, m + 1): the covariance is root.T @ root

    @property
    def signs(self) -> NDArray[np.float32]:
        return self.rows[:, -1]


class Leaves:
    """Rows in leaf order, with a fit of each leaf. They start as one leaf.

    ``sigma`` fixes the prior's scale; None learns one for each column.
    """

    def __init__(
        self, columns: NDArray[np.float32], positive: NDArray[np.bool_], sigma: float | None
    ) -> None:
        n, m = columns.shape
        self._rows = np.zeros((n, (m // PADDING + 1) * PADDING), np.float32)
        self._rows[:, m] = np.where(positive, 1, -1)
        np.multiply(columns, self._rows[:, m, None].copy(), out=self._rows[:, :m])
        self._bounds = np.array([0, n], np.int64)
        # τ, ν and the likelihood's slope, started near those of a row on the boundary.
        self._sites = np.repeat(np.array([[0.3], [0.6], [0]], np.float32), n, axis=1)
        self._learns = sigma is None
        self.variances = np.append(np.full(m, ROOT_GUESS[0] ** 2), ROOT_INTERCEPT_VARIANCE)
        if sigma is not None:
            self.variances[:] = min(sigma**2, MAX_VARIANCE)
        # The rarer a class, the farther into the tail the intercept has to go, in small steps.
        n_rarer = min(np.count_nonzero(positive), np.count_nonzero(~positive))
        self._fit(max(ROOT_PASSES, round(4 * math.log(n / max(n_rarer, 1)))))

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, j: int) -> Leaf:
        span = slice(self._bounds[j], self._bounds[j + 1])
        rows = self._rows[span, : len(self.variances)]
        return Leaf(rows, self._sites[0, span], self._sites[2, span], self.roots[j])

    def split(self, goes_right: dict[int, NDArray[np.bool_]]) -> None:
        """Replace some leaves, in place, by their left and right parts, and refit every leaf."""
        middles = []
        for j, right in goes_right.items():
            start, stop = self._bounds[j : j + 2]
            partition(self._rows, self._sites, start, right)
            middles.append(stop - np.count_nonzero(right))
        self._bounds = np.sort(np.append(self._bounds, middles))
        self._fit(LEAF_PASSES)

    def _fit(self, n_passes: int) -> None:
        width = len(self.variances)
        self.means = np.empty((len(self), width), np.float32)
        self.roots = np.zeros((len(self), width, width), np.float32)
        for done in range(1, n_passes + 1):
            refit_leaves(
                self._rows, self._bounds, self._sites, self.variances, self.means, self.roots
            )
            if self._learns and 1 < done < n_passes:
                self.variances = self._learn_variances()

    def _learn_variances(self) -> NDArray[np.float64]:
        """MacKay's update: the squared means, over the number of weights that the rows fix."""
        roots = self.roots.reshape(-1, self.roots.shape[2])
        n_fixed = np.maximum(len(self) - np.einsum("ia,ia->a", roots, roots) / self.variances, 0)
        squares = np.square(self.means).sum(axis=0)
        scale, worth = ROOT_GUESS if len(self) == 1 else LEAF_GUESS
        common = (squares[:-1].sum() + worth * scale**2) / (n_fixed[:-1].sum() + worth)
        guesses = np.full(len(squares), common)
        if len(self) == 1:
            guesses[-1] = ROOT_INTERCEPT_VARIANCE
        return np.minimum((squares + POOLING * guesses) / (n_fixed + POOLING), MAX_VARIANCE)
