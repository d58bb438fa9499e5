"""From a posterior to the member that predicts: a Gaussian for each group's draws.

Given groups also get a mixture for a group not yet seen. That joins a piece of m groups with
probability m / (J + λ), or else draws its weights from the base measure: the Chinese restaurant
process, averaged over the draws. With random effects it then deviates from that piece.
"""

import numpy as np

from dpplc._core.trees.draws import deviations
from dpplc.array_types import Doubles
from dpplc.learning.components import components_of
from dpplc.predictor.gates import Gate, GivenGate
from dpplc.predictor.members import Member, Moments
from dpplc.predictor.warp import Warp
from dpplc.sampling.consensus import ThinnedDraws, evenly
from dpplc.sampling.posterior import Posterior, by_runs

_MAX_COMPONENTS = 16
_FEW_DRAWS = 8  # whose deviations serve as they are, though a smaller root exists


def member_of(posterior: Posterior, warp: Warp, gate: Gate | None, on_terms: bool = True) -> Member:
    """Return the member of a parse or, with no gate, of given groups.

    Its moments have no higher a rank than the draws have.
    """
    n_groups, d = len(posterior.group_sizes), posterior.piece_weights.shape[1]
    n_draws, unseen = posterior.n_pieces.size, None
    if gate is not None and n_draws <= max(d, _FEW_DRAWS):
        return Member(warp, gate, Moments(*deviations(posterior, warp.n_columns + 1)), on_terms)
    if gate is None:
        shares, *mixture = _unseen_mixture(posterior)
        gate, unseen = GivenGate(n_groups, shares.astype(np.float32)), Moments.gaussian(*mixture)
    rank, n_all = (min(n_draws, d), n_groups) if unseen is None else (d, gate.n_groups)
    means, factors = np.empty((n_all, d), np.float32), np.zeros((n_all, rank, d), np.float32)
    for groups, by_chain in by_runs(posterior):
        draws = by_chain.reshape(n_draws, -1, d)
        means[groups] = centers = draws.mean(axis=0)
        draws -= centers
        draws /= np.sqrt(max(n_draws - (unseen is None), 1))
        spreads = draws.swapaxes(0, 1)
        if n_draws <= d:
            factors[groups, :n_draws] = spreads
            continue
        covariances = spreads.swapaxes(1, 2) @ spreads
        # A chain that has hardly moved leaves them singular.
        jitter = 1e-10 * np.trace(covariances, axis1=1, axis2=2) + 1e-30
        roots = np.linalg.cholesky(covariances + jitter[:, None, None] * np.eye(d))
        factors[groups] = roots.swapaxes(1, 2)
    if unseen is not None:
        means[n_groups:], factors[n_groups:] = unseen.means, unseen.factors
    unread = [d - 1] * (warp.n_columns + 1 - d)  # columns that only cuts read
    moments = Moments(*(np.insert(part, unread, 0, axis=-1) for part in (means, factors)))
    return Member(warp, gate, moments, on_terms)


def join_shares(posterior: Posterior) -> Doubles:
    """Return each draw's probability that a new group joins a piece that exists."""
    n_groups = len(posterior.group_sizes)
    return n_groups / (n_groups + posterior.concentration.ravel())


def unseen_weights(posterior: Posterior, count: int) -> Doubles:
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


def base_moments(posterior: Posterior) -> tuple[Doubles, Doubles]:
    """Return the mean and the variances of the base measure, averaged over the draws."""
    means = posterior.base_mean.astype(np.float64)
    variances = np.square(posterior.base_scale, dtype=np.float64).mean(axis=(0, 1))
    return means.mean(axis=(0, 1)), variances + means.var(axis=(0, 1))


def _unseen_mixture(posterior: Posterior) -> tuple[Doubles, Doubles, Doubles]:
    """Return shares, means and covariances: a Gaussian for each cluster of pieces, and the base."""
    draws, joins = ThinnedDraws.of(posterior), join_shares(posterior)
    each = np.broadcast_to(joins[draws.kept, None] / draws.pieces.size, draws.pieces.shape)
    masses = np.bincount(draws.pieces.ravel(), each.ravel())
    components = components_of(posterior.piece_weights[: len(masses)], masses, _MAX_COMPONENTS)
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
