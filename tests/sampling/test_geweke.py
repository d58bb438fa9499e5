"""Geweke's (2004) joint test: if sweeps alternate with fresh labels, the draws follow the prior.

It reaches what enumeration cannot: learned hyperparameters, and many groups and pieces.
"""

import dataclasses

import numpy as np
import pytest

from dpplc._core.kernels.worker_pool import WorkerPool
from dpplc._core.mcmc.strips import ROWS_PER_STRIP, StripRows
from dpplc.sampling.chain import Chain
from dpplc.sampling.plan import ChainPlan, Prior, Scale
from dpplc.sampling.posterior import DrawBuffer
from dpplc.sampling.shards import pack_rows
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


def from_the_chain(plan, n_groups):
    rng = np.random.default_rng(1)
    groups = np.repeat(np.arange(n_groups), GROUP_SIZE)
    X = 0.6 * rng.normal(size=(len(groups), D))
    shard = pack_rows(X, np.ones(len(X), bool), groups, n_groups, intercept=False)
    unsigned = shard.strips.copy()
    draws = DrawBuffer(1, plan.n_draws, shard.sizes, D)
    chain = Chain(StripRows(shard.strips, shard.sizes, 0, WorkerPool(1)), plan, 0, draws, 0)
    chain.start()
    state = chain._lasting()
    pieces, piece_of = state["state.weights"].reshape(-1, D), state["state.piece_of"]
    while not chain.finished:
        # New labels only flip rows' signs, which leaves the Gram matrices as they were.
        z = (pieces[piece_of][:, None] @ unsigned) + rng.normal(size=(n_groups, 1, ROWS_PER_STRIP))
        np.multiply(unsigned, np.sign(z), out=shard.strips)
        chain.advance(1)
    post = draws.posterior()
    by_draw = (post.n_pieces, post.concentration, post.base_mean, post.base_scale, post.assignments)
    return statistics(*(array[0] for array in by_draw), post.group_weights()[0, :, 0])


def assert_keeps_the_prior(prior, n_groups, **options):
    found = from_the_chain(
        ChainPlan(n_warmup=300, n_draws=N_DRAWS, prior=prior, **options), n_groups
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


def test_split_merge_as_the_only_assignment_move():
    assert_keeps_the_prior(LEARNED, n_groups=5, moves=("split_merge", "split_merge", "redraw"))


@pytest.mark.parametrize("concentration", [1.0, 12.0])
def test_reassigning_with_so_many_groups_that_options_are_sampled(concentration):
    prior = Prior(slopes=Scale(0.7), concentration=concentration)
    assert_keeps_the_prior(prior, n_groups=60, moves=("reassign", "redraw"))
