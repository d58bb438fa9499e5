"""Gaussian summaries of the weights' draws, which are what a model predicts with."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpplc.invariants import check_array, require
from dpplc.sampling.posterior import Posterior, by_runs


@dataclass(frozen=True, eq=False)
class Moments:
    """A Gaussian for each group's weights, the intercept last.

    With a 1 appended to the row, a group's probability is ``Φ(t)``, where::

        t = means[j] @ x / sqrt(1 + sum((factors[j] @ x) ** 2))

    At rank 0 that is a plain hyperplane.
    """

    means: NDArray[np.float32]  # (groups, m + 1)
    factors: NDArray[np.float32]  # (groups, rank, m + 1)

    def __post_init__(self) -> None:
        n_groups, width = check_array("weight means", self.means, np.float32, (None, None))
        check_array("weight factors", self.factors, np.float32, (n_groups, None, width))
        require(width > 0, "weights must have an intercept")

    @classmethod
    def exact(cls, weights: NDArray[np.floating]) -> "Moments":
        """Return the moments of weights, of shape (groups, m + 1), that have no variance."""
        factors = np.empty((len(weights), 0, weights.shape[1]), np.float32)
        return cls(np.ascontiguousarray(weights, np.float32), factors)

    @classmethod
    def gaussian(cls, means: NDArray[np.floating], covariances: NDArray[np.floating]) -> "Moments":
        """Return the moments of these means and covariances, which may be singular."""
        variances, axes = np.linalg.eigh(covariances)
        factors = np.sqrt(np.maximum(variances, 0))[:, :, None] * axes.swapaxes(1, 2)
        return cls(*(np.ascontiguousarray(part, np.float32) for part in (means, factors)))

    @classmethod
    def of_draws(cls, posterior: Posterior) -> "Moments":
        """Return the moments of each group's draws, at no higher a rank than they have."""
        n_draws, width = posterior.n_pieces.size, posterior.piece_weights.shape[1]
        n_groups = len(posterior.group_sizes)
        means = np.empty((n_groups, width), np.float32)
        factors = np.empty((n_groups, min(n_draws, width), width), np.float32)
        for groups, centers, deviations in centered_draws(posterior):
            means[groups] = centers
            if n_draws <= width:
                factors[groups] = deviations / np.sqrt(max(n_draws - 1, 1))
                continue
            covariances = deviations.swapaxes(1, 2) @ deviations / (n_draws - 1)
            # A chain that has hardly moved leaves them singular.
            jitter = 1e-10 * np.trace(covariances, axis1=1, axis2=2) + 1e-30
            roots = np.linalg.cholesky(covariances + jitter[:, None, None] * np.eye(width))
            factors[groups] = roots.swapaxes(1, 2)
        return cls(means, factors)


def centered_draws(
    posterior: Posterior,
) -> Iterator[tuple[slice, NDArray[np.float64], NDArray[np.float64]]]:
    """Yield runs of groups, their mean weights (groups, d), and deviations (groups, draws, d)."""
    for groups, by_chain in by_runs(posterior):
        weights = by_chain.reshape(-1, *by_chain.shape[2:])
        means = weights.mean(axis=0)
        yield groups, means, (weights - means).swapaxes(0, 1)
