"""Geweke's (2004) joint test: if sweeps alternate with fresh labels, the draws follow the prior.

It reaches what enumeration cannot: learned hyperparameters, and many groups and pieces.
"""

import dataclasses

import numpy as np
import pytest
from scipy.special import ndtr

from dpplc._core.kernels.worker_pool import WorkerPool
from dpplc._core.mcmc.strips import ROWS_PER_STRIP
from dpplc.sampling.chain import Chain
from dpplc.sampling.plan import ChainPlan, Prior, Scale
from dpplc.sampling.posterior import DrawBuffer
from dpplc.sampling.shards import MemoryRows, pack_rows
from tests.support.chains import LEARNED
from tests.support.exact import batch_errors

D, GROUP_SIZE, N_DRAWS = 3, 2, 30_000
PRIORS = {
    "fixed": Prior(slopes=Scale(0.7), concentration=1.5),
    "sigma_and_lambda": Prior(slopes=Scale(0.8, 0.5), concentration=1.5, concentration_shape=2.0),
    "everything": LEARNED,
    "fixed_mean_scale": dataclasses.replace(LEARNED, intercept=Scale(0.7), mean=Scale(0.5)),
}


def statistics(n_pieces, concentration, mean, scale, pair, weights):
    columns = [n_pieces, n_pieces**2, np.log(concentration), pair[:, 0] == pair[:, 1]]
    columns += [np.log(scale), np.log(scale) ** 2, np.log(scale[:, 0] / scale[:, 1]) ** 2]
    columns += [mean, np.abs(mean), weights, np.abs(weights), ((weights - mean) / scale) ** 2]
    return np.column_stack(columns).astype(float)


def from_the_prior(prior, n_groups, n=200_000):
    rng = np.random.default_rng(0)

    def log_normal(scale):
        return scale.median * np.exp(scale.spread * rng.normal(size=(n, 1)))

    concentration = np.full(n, prior.concentration)
    if shape := prior.concentration_shape:
        concentration *= rng.gamma(shape, 1 / shape, n)
    opens = rng.random((n, n_groups)) * (concentration[:, None] + np.arange(n_groups))
    opens = opens < concentration[:, None]
    scale = log_normal(prior.slopes) * np.exp(prior.feature_spread * rng.normal(size=(n, D)))
    mean_scale = np.ones(D) * log_normal(prior.mean or Scale(0))
    if prior.intercept:
        scale[:, -1:], mean_scale[:, -1] = log_normal(prior.intercept), prior.intercept.median
    mean = mean_scale * rng.normal(size=(n, D))
    weights = mean + scale * rng.normal(size=(n, D))
    return statistics(opens.sum(1), concentration, mean, scale, opens[:, :2].cumsum(1), weights)


class Labels:
    """Rows with one label each. New labels only flip signs, which keeps the Gram matrices."""

    def __init__(self, n_groups, with_offsets, rng):
        groups = np.repeat(np.arange(n_groups), GROUP_SIZE)
        X = 0.6 * rng.normal(size=(len(groups), D))
        offsets = 1 + rng.normal(size=len(X)) if with_offsets else None
        self.shard = pack_rows(
            X, np.ones(len(X), bool), groups, n_groups, intercept=False, offsets=offsets
        )
        self.unsigned, self.rng = self.shard.strips.copy(), rng

    def redraw(self, weights):
        z = weights[:, None] @ self.unsigned[:, :D] + self.unsigned[:, D:].sum(1, keepdims=True)
        z += self.rng.normal(size=(len(weights), 1, ROWS_PER_STRIP))
        np.multiply(self.unsigned, np.sign(z), out=self.shard.strips)


class Counts:
    """Points with three labels each. A label's count is shared out as the weights of its rows."""

    def __init__(self, n_groups, with_offsets, rng, shares):
        self.X = 0.4 * rng.normal(size=(n_groups, GROUP_SIZE, D))
        self.offsets = with_offsets * (1 + rng.normal(size=(n_groups, GROUP_SIZE)))
        self.shares, self.rng = shares, rng
        copies = 2 * len(shares)
        X, offsets = self.X.reshape(-1, D).repeat(copies, axis=0), self.offsets.repeat(copies)
        positive = np.arange(len(X)) % copies < len(shares)
        groups = np.repeat(np.arange(n_groups), GROUP_SIZE * copies)
        weights = np.full(len(X), 0.5)
        self.shard = pack_rows(
            X, positive, groups, n_groups, intercept=False, offsets=offsets, weights=weights
        )

    def redraw(self, weights):
        ones = self.rng.binomial(3, ndtr(self.offsets + (self.X * weights[:, None]).sum(axis=2)))
        counts = (np.dstack([ones, 3 - ones])[..., None] * self.shares).reshape(len(weights), -1)
        self.shard.strips[:, -1, : counts.shape[1]] = counts


def from_the_chain(plan, n_groups, with_offsets, shares, n_trusted):
    rng = np.random.default_rng(1)
    data = (
        Counts(n_groups, with_offsets, rng, shares)
        if shares
        else Labels(n_groups, with_offsets, rng)
    )
    outline = data.shard.outline
    draws = DrawBuffer(1, plan.n_draws, outline.sizes, D)
    rows = MemoryRows([data.shard], n_groups).compiled(WorkerPool(1))
    chain = Chain(rows, plan, 0, draws, 0)
    chain.start()
    state = chain._lasting()
    pieces, piece_of = state["state.weights"].reshape(-1, D), state["state.piece_of"]
    while not chain.finished:
        state["state.trusted"][:n_trusted] = 1
        data.redraw(pieces[piece_of])
        chain.advance(1)
    post = draws.posterior()
    by_draw = (post.n_pieces, post.concentration, post.base_mean, post.base_scale, post.assignments)
    return statistics(*(array[0] for array in by_draw), post.group_weights()[0, :, 0])


def assert_keeps_the_prior(
    prior, n_groups, with_offsets=False, shares=None, n_trusted=0, **options
):
    found = from_the_chain(
        ChainPlan(n_warmup=300, n_draws=N_DRAWS, prior=prior, **options),
        n_groups,
        with_offsets,
        shares,
        n_trusted,
    )
    expected = from_the_prior(prior, n_groups)
    errors = np.hypot(batch_errors(found, 30), batch_errors(expected)) + 1e-6
    assert (np.abs(found.mean(0) - expected.mean(0)) / errors).max() < 4.5
    assert (errors < 0.08 * expected.std(0) + 1e-5).all()


@pytest.mark.parametrize("prior", PRIORS)
def test_auto(prior):
    assert_keeps_the_prior(PRIORS[prior], n_groups=6)


@pytest.mark.parametrize("sampler", ["paper", "collapsed"])
@pytest.mark.parametrize("prior", ["sigma_and_lambda", "everything"])
def test_slow_samplers(sampler, prior):
    assert_keeps_the_prior(PRIORS[prior], n_groups=4, sampler=sampler)


@pytest.mark.parametrize("sampler", ["auto", "paper", "collapsed"])
def test_offsets(sampler):
    assert_keeps_the_prior(LEARNED, n_groups=4, with_offsets=True, sampler=sampler)


@pytest.mark.parametrize(
    ("shares", "with_offsets"), [([1], False), ([0.15, 0.85], False), ([0.15, 0.85], True)]
)
def test_weights(shares, with_offsets):
    assert_keeps_the_prior(LEARNED, n_groups=4, with_offsets=with_offsets, shares=shares)


@pytest.mark.parametrize(
    ("n_trusted", "moves"), [(3, None), (6, ("reassign", "independence"))], ids=["some", "all"]
)
def test_trusted_groups(n_trusted, moves):
    assert_keeps_the_prior(LEARNED, n_groups=6, n_trusted=n_trusted, moves=moves)


def test_split_merge_as_the_only_assignment_move():
    assert_keeps_the_prior(LEARNED, n_groups=5, moves=("split_merge", "split_merge", "redraw"))


@pytest.mark.parametrize("concentration", [1.0, 12.0])
def test_reassigning_with_so_many_groups_that_options_are_sampled(concentration):
    prior = Prior(slopes=Scale(0.7), concentration=concentration)
    assert_keeps_the_prior(prior, n_groups=60, moves=("reassign", "redraw"))
