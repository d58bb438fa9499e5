"""The draws of one or more chains, read-only."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc.arrays import check_array, require

_CHUNK = 1 << 22  # elements in a temporary array


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior:
    """Draws from the posterior of the partition and the weights.

    Make one with `dpplc.sample_posterior`, or find a model's in ``model.posteriors``.

    Attributes
    ----------
    assignments : ndarray of shape (chain, draw, J)
        Each group's piece. Groups are in sorted id order. Each draw numbers its own pieces from
        0, so a number means nothing from one draw to the next.
    n_pieces : ndarray of shape (chain, draw)
        K, the number of pieces.
    piece_weights : ndarray of shape (n_pieces.sum(), d)
        The pieces of every draw, one draw after another and one chain after another.
    concentration : ndarray of shape (chain, draw)
        λ, which is constant unless it was learned.
    base_mean, base_scale : ndarray of shape (chain, draw, d)
        The mean and standard deviations of the base measure.
    log_likelihood : ndarray of shape (chain, draw), or None
        Σ log Φ(±wᵀx) over all rows. Only the ``"auto"`` sampler computes it.
    group_sizes : ndarray of shape (J,)
        The number of rows in each group.
    """

    assignments: NDArray[np.int32]
    piece_weights: NDArray[np.float32]
    concentration: NDArray[np.float64]
    base_mean: NDArray[np.float32]
    base_scale: NDArray[np.float32]
    log_likelihood: NDArray[np.float64] | None
    group_sizes: NDArray[np.int64]

    def __post_init__(self) -> None:
        check_array("assignments", self.assignments, np.int32, (None, None, None))
        require(self.assignments.size > 0, "a posterior has at least one draw and one group")
        require(self.assignments.min() >= 0, "pieces are numbered from 0")
        n_chains, n_draws, n_groups = self.assignments.shape
        require(self.n_pieces.max() <= n_groups, "a draw has no more pieces than groups")
        total = int(self.n_pieces.sum())
        check_array("piece_weights", self.piece_weights, np.float32, (total, None))
        d = self.piece_weights.shape[1]
        check_array("concentration", self.concentration, np.float64, (n_chains, n_draws))
        check_array("base_mean", self.base_mean, np.float32, (n_chains, n_draws, d))
        check_array("base_scale", self.base_scale, np.float32, (n_chains, n_draws, d))
        check_array("group_sizes", self.group_sizes, np.int64, (n_groups,))
        if self.log_likelihood is not None:
            check_array("log_likelihood", self.log_likelihood, np.float64, (n_chains, n_draws))
        require(self.concentration.min() > 0, "the concentration is above 0")
        require(d > 0 and self.base_scale.min() > 0, "the base measure's scales are above 0")
        require(self.group_sizes.min() >= 0, "group sizes are not negative")
        for field in fields(self):
            if (array := getattr(self, field.name)) is not None:
                array.flags.writeable = False

    def __repr__(self) -> str:
        n_chains, n_draws, n_groups = self.assignments.shape
        return (
            f"Posterior(chains={n_chains}, draws={n_draws}, groups={n_groups}, "
            f"columns={self.piece_weights.shape[1]}, mean pieces={self.n_pieces.mean():.2f})"
        )

    @cached_property
    def n_pieces(self) -> NDArray[np.int64]:
        counts = self.assignments.max(axis=2).astype(np.int64) + 1
        counts.flags.writeable = False
        return counts

    @cached_property
    def _first_piece(self) -> NDArray[np.int64]:
        """The row of ``piece_weights`` at which each (chain, draw) starts."""
        return np.cumsum(self.n_pieces).reshape(self.n_pieces.shape) - self.n_pieces

    def coclustering(self) -> NDArray[np.float64]:
        """Return the probability that two groups share a piece, shape (J, J)."""
        n_groups = self.assignments.shape[2]
        by_group = np.ascontiguousarray(self.assignments.reshape(-1, n_groups).T)
        shared = np.empty((n_groups, n_groups))
        for j, pieces in enumerate(by_group):
            shared[j, j:] = shared[j:, j] = np.count_nonzero(by_group[j:] == pieces, axis=1)
        return shared / by_group.shape[1]

    def group_weights(self) -> NDArray[np.float64]:
        """Return each group's weights in each draw, shape (chain, draw, J, d)."""
        return self._weights_of(slice(None))

    def to_arviz(self) -> Any:
        """Return the draws that do not depend on piece numbers, for ArviZ (the ``arviz`` extra)."""
        from dpplc.diagnostics import to_arviz

        return to_arviz(self)

    def _weights_of(self, groups: slice | NDArray[np.integer]) -> NDArray[np.float64]:
        """Return ``group_weights()`` for some of the groups."""
        rows = self._first_piece[:, :, None] + self.assignments[:, :, groups]
        return self.piece_weights[rows].astype(np.float64)

    def _moments(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the mean (J, d) and covariance (J, d, d) of each group's weights."""
        n_groups, d, n_draws = (
            len(self.group_sizes),
            self.piece_weights.shape[1],
            self.n_pieces.size,
        )
        means, covariances = np.empty((n_groups, d)), np.empty((n_groups, d, d))
        step = max(_CHUNK // (n_draws * d), 1)
        for start in range(0, n_groups, step):
            some = slice(start, start + step)
            weights = self._weights_of(some).reshape(n_draws, -1, d).swapaxes(0, 1)
            means[some] = weights.mean(axis=1)
            weights -= means[some, None]
            covariances[some] = weights.swapaxes(1, 2) @ weights / max(n_draws - 1, 1)
        return means, covariances
