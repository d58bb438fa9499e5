"""Seats new groups in the draws of a posterior, one group after another.

In each draw a group joins piece c with weight ``m_c L(w_c)``, L being its rows' likelihood, or
starts a piece with weight ``λ ∫ L dG₀``. The integral is an importance sample, one of whose
points becomes the new piece. The old pieces are not updated, since their rows are gone.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr

from dpplc.features.weights import whole_rows
from dpplc.sampling.posterior import Posterior
from dpplc.sampling.probit import SignedRows, expectation_propagation

_N_PROPOSALS = 16
_BLOCK_VALUES = 1 << 20

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


def seat_groups(
    posterior: Posterior, groups: list[SignedRows], order: Indices, rng: np.random.Generator
) -> Posterior:
    """Return the posterior with more groups, each given as rows times their labels' signs.

    ``order`` lists the old groups and then the new, by position, as the result should have them.
    """
    room = _Restaurant(posterior)
    seats = np.stack([room.seat(signed, rng) for signed in groups], axis=-1)
    seats = seats.reshape(*posterior.n_pieces.shape, -1).astype(np.int32)
    sizes = np.append(
        posterior.group_sizes, whole_rows(np.array([signed.counts.sum() for signed in groups]))
    )
    return replace(
        posterior,
        assignments=np.concatenate([posterior.assignments, seats], axis=2).take(order, axis=2),
        piece_weights=room.weights[room.counts > 0],
        group_sizes=sizes[order],
    )


class _Restaurant:
    """The pieces of every draw, padded to one width with pieces of no groups."""

    def __init__(self, posterior: Posterior) -> None:
        n_draws, d = posterior.n_pieces.size, posterior.piece_weights.shape[1]
        width = posterior.n_pieces.max()
        assignments = posterior.assignments.reshape(n_draws, -1)
        self.counts = np.array([np.bincount(draw, minlength=width) for draw in assignments])
        self.weights = np.zeros((n_draws, width, d), np.float32)
        self._n_pieces = posterior.n_pieces.flatten()
        self.weights[np.arange(width) < self._n_pieces[:, None]] = posterior.piece_weights
        self._log_concentration = np.log(posterior.concentration.ravel())
        self._base_mean = posterior.base_mean.reshape(n_draws, d).astype(np.float64)
        self._base_scale = posterior.base_scale.reshape(n_draws, d).astype(np.float64)

    def seat(self, signed: SignedRows, rng: np.random.Generator) -> Indices:
        """Add a group to every draw, and return its pieces."""
        proposals, log_ratios = self._propose(signed, rng)
        used = self.counts > 0
        joining = np.full(used.shape, -np.inf)
        joining[used] = np.log(self.counts[used]) + _log_likelihood(signed, self.weights[used])
        founding = self._log_concentration[:, None] - np.log(_N_PROPOSALS) + log_ratios
        founding += _log_likelihood(signed, np.concatenate(proposals)).reshape(founding.shape)
        scores = np.hstack([joining, founding])
        choices = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)

        width = used.shape[1]
        founded = np.flatnonzero(choices >= width)
        pieces = np.where(choices >= width, self._n_pieces, choices)
        if pieces.max() == width:
            self.counts = np.pad(self.counts, ((0, 0), (0, 1)))
            self.weights = np.pad(self.weights, ((0, 0), (0, 1), (0, 0)))
        self.weights[founded, pieces[founded]] = proposals[founded, choices[founded] - width]
        self.counts[np.arange(len(pieces)), pieces] += 1
        self._n_pieces[founded] += 1
        return pieces

    def _propose(self, signed: SignedRows, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return proposals, shaped (draws, proposals, d), and their log base over proposal density.

        A draw's proposal is its own base measure times one Gaussian stand-in for the likelihood.
        """
        n_draws, d = self._base_mean.shape
        typical = self._base_mean.mean(axis=0), np.median(self._base_scale, axis=0)
        precision, shift = expectation_propagation(signed, *typical)
        noise = rng.standard_normal((n_draws, d, _N_PROPOSALS))
        proposals, log_ratios = np.empty_like(noise), np.empty((n_draws, _N_PROPOSALS))
        step = max(1, _BLOCK_VALUES // d**2)
        for start in range(0, n_draws, step):
            some = slice(start, start + step)
            mean, scale = self._base_mean[some, :, None], self._base_scale[some, :, None]
            # In units of the base measure, whose density is then the standard normal.
            factor = np.linalg.cholesky(np.eye(d) + scale * precision * scale.swapaxes(1, 2))
            whitened = np.linalg.solve(factor, scale * (shift[:, None] - precision @ mean))
            units = np.linalg.solve(factor.swapaxes(1, 2), whitened + noise[some])
            proposals[some] = mean + scale * units
            log_volume = np.log(factor.diagonal(axis1=1, axis2=2)).sum(axis=1, keepdims=True)
            log_ratios[some] = 0.5 * (noise[some] ** 2 - units**2).sum(axis=1) - log_volume
        return proposals.swapaxes(1, 2), log_ratios


def _log_likelihood(signed: SignedRows, weights: NDArray[np.floating]) -> Floats:
    total, step = np.zeros(len(weights)), max(1, _BLOCK_VALUES // len(weights))
    for start in range(0, len(signed.rows), step):
        some = signed[start : start + step]
        total += (some.counts[:, None] * log_ndtr(some.rows @ weights.T)).sum(axis=0)
    return total
