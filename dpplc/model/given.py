"""What predicts for given groups: each one's own weights, and a mixture for a group not yet seen.

A new group joins a piece of m groups with probability m / (J + λ), or else draws its weights
from the base measure: the Chinese restaurant process, averaged over the draws. With random
effects it then deviates from that piece.
"""

import numpy as np
from numpy.typing import NDArray

from dpplc.model.consensus import Indices, ThinnedDraws, consensus, evenly
from dpplc.model.ensemble import Member
from dpplc.partition.gates import GivenGate
from dpplc.partition.warp import Warp
from dpplc.sampling.moments import Moments, centered_draws
from dpplc.sampling.posterior import Posterior

_MAX_COMPONENTS = 16  # smaller consensus pieces share the last one

Floats = NDArray[np.float64]


def given_member(posterior: Posterior, warp: Warp | None) -> Member:
    """Return the member that predicts from a posterior over given groups."""
    shares, means, covariances = _unseen_mixture(posterior)
    n_known, d = len(posterior.group_sizes), means.shape[1]
    all_means = np.empty((n_known + len(shares), d), np.float32)
    factors = np.empty((n_known + len(shares), d, d), np.float32)

    def store(start: int, block: Moments) -> None:
        all_means[start : start + len(block.means)] = block.means
        factors[start : start + len(block.means)] = block.factors

    for groups, centers, deviations in centered_draws(posterior):
        spreads = deviations.swapaxes(1, 2) @ deviations / posterior.n_pieces.size
        store(groups.start, Moments.gaussian(centers, spreads))
    store(n_known, Moments.gaussian(means, covariances))
    gate = GivenGate(n_known, shares.astype(np.float32))
    return Member(gate, Moments(all_means, factors), posterior, warp)


def join_shares(posterior: Posterior) -> Floats:
    """Return each draw's probability that a new group joins a piece that exists."""
    n_groups = len(posterior.group_sizes)
    return n_groups / (n_groups + posterior.concentration.ravel())


def unseen_weights(posterior: Posterior, count: int) -> Floats:
    """Draw the weights of ``count`` new groups, the same ones on every call."""
    rng = np.random.default_rng(0)
    draws = evenly(posterior.n_pieces.size, count)
    chain, draw = np.unravel_index(draws, posterior.n_pieces.shape)
    peers = rng.integers(len(posterior.group_sizes), size=count)
    joined = posterior._first_piece[chain, draw] + posterior.assignments[chain, draw, peers]
    fresh = rng.normal(posterior.base_mean[chain, draw], posterior.base_scale[chain, draw])
    joins = rng.random(count) < join_shares(posterior)[draws]
    pieces = np.where(joins[:, None], posterior.piece_weights[joined], fresh)
    scales = posterior.deviation_scale
    return pieces if scales is None else rng.normal(pieces, scales[chain, draw])


def base_moments(posterior: Posterior) -> tuple[Floats, Floats]:
    """Return the mean and the variances of the base measure, averaged over the draws."""
    means = posterior.base_mean.astype(np.float64)
    variances = np.square(posterior.base_scale, dtype=np.float64).mean(axis=(0, 1))
    return means.mean(axis=(0, 1)), variances + means.var(axis=(0, 1))


def _unseen_mixture(posterior: Posterior) -> tuple[Floats, Floats, Floats]:
    """Return shares, means and covariances: a Gaussian for each consensus piece, then the base."""
    draws, joins = ThinnedDraws.of(posterior), join_shares(posterior)
    each = np.broadcast_to(joins[draws.kept, None] / draws.pieces.size, draws.pieces.shape)
    masses = np.bincount(draws.pieces.ravel(), each.ravel())
    components: Indices = np.minimum(draws.matches(consensus(posterior)), _MAX_COMPONENTS - 1)
    parts = []
    for component in np.unique(components[masses > 0]):
        own = np.flatnonzero(components == component)
        weights, mass = posterior.piece_weights[own].astype(np.float64), masses[own]
        mean = mass @ weights / mass.sum()
        parts.append((mass.sum(), mean, (weights - mean).T * mass @ (weights - mean) / mass.sum()))
    mean, variances = base_moments(posterior)
    parts.append((1 - joins[draws.kept].mean(), mean, np.diag(variances)))
    shares, means, covariances = map(np.array, zip(*parts, strict=True))
    if posterior.deviation_scale is not None:
        covariances += np.diag(np.square(posterior.deviation_scale, dtype=float).mean(axis=(0, 1)))
    return shares, means, covariances
