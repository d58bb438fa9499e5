"""Seats new groups in the draws of a posterior, one group after another.

In each draw a group joins piece c with weight ``m_c L(w_c)``, L being its rows' likelihood, or
starts a piece with weight ``λ ∫ L dG₀``. The integral is an importance sample, one of whose
points becomes the new piece. The old pieces are not updated, since their rows are gone.

With random effects the group deviates from whichever piece it has, so joining is an integral too.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import log_ndtr

from dpplc.array_types import Doubles, Floats, Indices
from dpplc.features.weights import whole_rows
from dpplc.sampling.posterior import Posterior
from dpplc.sampling.probit import SignedRows, expectation_propagation

_N_PROPOSALS = 16  # for a new piece
_N_DEVIATIONS = 4  # from each old piece
_LEAST_SCALE = 1e-3  # stands for a shared column's zero, where only a proposal depends on it
_BLOCK_VALUES = 1 << 20

Site = tuple[Floats, Floats]  # a Gaussian stand-in: precision and shift


def seat_groups(
    posterior: Posterior, groups: list[SignedRows], order: Indices, rng: np.random.Generator
) -> Posterior:
    """Return the posterior with more groups, each given as rows times their labels' signs.

    ``order`` lists the old groups and then the new, by position, as the result should have them.
    """
    room = _Restaurant(posterior)
    seats, offsets = zip(*(room.seat(signed, rng) for signed in groups), strict=True)

    def merged(old: np.ndarray, new: Sequence[np.ndarray]) -> np.ndarray:
        added = np.stack(new, axis=1).reshape(*old.shape[:2], len(new), *old.shape[3:])
        return np.concatenate([old, added.astype(old.dtype)], axis=2).take(order, axis=2)

    sizes = np.append(
        posterior.group_sizes, whole_rows(np.array([signed.counts.sum() for signed in groups]))
    )
    deviations = posterior.deviations
    if deviations is not None:
        deviations = merged(deviations, [each[:, posterior._random] for each in offsets])
    return replace(
        posterior,
        assignments=merged(posterior.assignments, seats),
        piece_weights=room.weights[room.counts > 0],
        group_sizes=sizes[order],
        deviations=deviations,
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
        self._deviation_scale = np.zeros((n_draws, d))
        if posterior.deviation_scale is not None:
            self._deviation_scale[:] = posterior.deviation_scale.reshape(n_draws, d)
        self._lone_scale = np.hypot(self._base_scale, self._deviation_scale)

    def seat(self, signed: SignedRows, rng: np.random.Generator) -> tuple[Indices, Doubles]:
        """Add a group to every draw. Return its pieces, and its deviations from them."""
        typical_scale = np.maximum(np.median(self._lone_scale, axis=0), _LEAST_SCALE)
        site = expectation_propagation(signed, self._base_mean.mean(axis=0), typical_scale)
        draws, width = np.arange(len(self.counts)), self.counts.shape[1]
        joiners, joining = self._joining(signed, site, rng)
        founders, founding = self._founding(signed, site, rng)
        scores = np.hstack([joining, founding])
        choices = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
        weights = np.hstack([joiners, founders])[draws, choices]

        founds = choices >= joining.shape[1]
        pieces = np.where(founds, self._n_pieces, choices * width // joining.shape[1])
        if pieces.max() == width:
            self.counts = np.pad(self.counts, ((0, 0), (0, 1)))
            self.weights = np.pad(self.weights, ((0, 0), (0, 1), (0, 0)))
        self.weights[founds, pieces[founds]] = self._piece_given(weights, rng)[founds]
        self.counts[draws, pieces] += 1
        self._n_pieces[founds] += 1
        return pieces, weights - self.weights[draws, pieces]

    def _joining(
        self, signed: SignedRows, site: Site, rng: np.random.Generator
    ) -> tuple[Doubles, Doubles]:
        """Return the group's weights if it joins a piece, and their log scores, piece by piece."""
        each = _N_DEVIATIONS if self._deviation_scale.any() else 1
        weights = self.weights.repeat(each, axis=1).astype(np.float64)
        shares, scores = self.counts.repeat(each, axis=1) / each, np.zeros(weights.shape[:2])
        if each > 1:
            weights, scores = _propose(site, weights, self._deviation_scale, rng)
        used = shares > 0
        scores[used] += np.log(shares[used]) + _log_likelihood(signed, weights[used])
        return weights, np.where(used, scores, -np.inf)

    def _founding(
        self, signed: SignedRows, site: Site, rng: np.random.Generator
    ) -> tuple[Doubles, Doubles]:
        """Return the same if it starts a piece."""
        means = self._base_mean[:, None].repeat(_N_PROPOSALS, axis=1)
        weights, scores = _propose(site, means, self._lone_scale, rng)
        scores += _log_likelihood(signed, np.concatenate(weights)).reshape(scores.shape)
        return weights, scores + self._log_concentration[:, None] - np.log(_N_PROPOSALS)

    def _piece_given(self, weights: Doubles, rng: np.random.Generator) -> Doubles:
        """Draw a new piece's weights, given those of its one group."""
        if not self._deviation_scale.any():
            return weights
        share = (self._base_scale / np.where(self._lone_scale > 0, self._lone_scale, 1)) ** 2
        means = self._base_mean + share * (weights - self._base_mean)
        return rng.normal(means, np.sqrt(share) * self._deviation_scale)


def _propose(
    site: Site, means: Doubles, scales: Doubles, rng: np.random.Generator
) -> tuple[Doubles, Doubles]:
    """Return a proposal for each of ``means`` (draws, n, d), and its log prior over its density.

    Its prior is normal, with that mean and its draw's scales. It comes from that times the site.
    """
    (precision, shift), (n_draws, count, d) = site, means.shape
    noise = rng.standard_normal((n_draws, d, count))
    proposals, log_ratios = np.empty_like(noise), np.empty((n_draws, count))
    step = max(1, _BLOCK_VALUES // d**2)
    for start in range(0, n_draws, step):
        some = slice(start, start + step)
        mean, scale = means[some].swapaxes(1, 2), scales[some, :, None]
        # In units of the prior, whose density is then the standard normal.
        factor = np.linalg.cholesky(np.eye(d) + scale * precision * scale.swapaxes(1, 2))
        whitened = np.linalg.solve(factor, scale * (shift[:, None] - precision @ mean))
        units = np.linalg.solve(factor.swapaxes(1, 2), whitened + noise[some])
        proposals[some] = mean + scale * units
        log_volume = np.log(factor.diagonal(axis1=1, axis2=2)).sum(axis=1, keepdims=True)
        log_ratios[some] = 0.5 * (noise[some] ** 2 - units**2).sum(axis=1) - log_volume
    return proposals.swapaxes(1, 2), log_ratios


def _log_likelihood(signed: SignedRows, weights: Floats) -> Doubles:
    total, step = np.zeros(len(weights)), max(1, _BLOCK_VALUES // len(weights))
    for start in range(0, len(signed.rows), step):
        some = signed[start : start + step]
        margins = some.rows @ weights.T + (0 if some.offsets is None else some.offsets[:, None])
        total += (some.counts[:, None] * log_ndtr(margins)).sum(axis=0)
    return total
