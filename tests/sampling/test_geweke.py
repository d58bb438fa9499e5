"""Geweke's (2004) joint test: if sweeps alternate with fresh labels, the draws follow the prior.

It reaches what enumeration cannot: learned hyperparameters, and many groups and pieces.
"""

import dataclasses

import numpy as np
import pytest
from scipy.special import ndtr

from dpplc._core.kernels.worker_pool import WorkerPool
from dpplc.fitting.grouped_plan import GROUPED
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
# The first slope is shared and random, the second is only random, and so is the intercept.
STUDY = dataclasses.replace(
    LEARNED,
    mean_spread=0.4,
    indicators=(1,),
    shared=(0,),
    random=(0, 1, 2),
    deviation_slopes=Scale(0.7, 0.3),
    deviation_spread=0.4,
    deviation_intercept=Scale(0.9, 0.5),
)


def statistics(n_pieces, concentration, mean, scale, pair, weights, deviation=None, tau=None):
    """Of draws of the hyperparameters, two groups' pieces, and the first's θ and any u and τ."""
    scale = np.where(scale < 1e-3, 1, scale)  # a shared column
    columns = [n_pieces, n_pieces**2, np.log(concentration), pair[:, 0] == pair[:, 1]]
    columns += [np.log(scale), np.log(scale) ** 2, np.log(scale[:, 0] / scale[:, 1]) ** 2]
    columns += [mean, np.abs(mean), weights, np.abs(weights), ((weights - mean) / scale) ** 2]
    if tau is not None:
        columns += [np.log(tau), np.log(tau) ** 2, np.log(tau[:, 0] / tau[:, 1]) ** 2]
        columns += [deviation, (deviation / tau) ** 2, np.tanh(deviation * weights)]
    return np.column_stack(columns).astype(float)


def from_the_prior(prior, n_groups, n=100_000):
    rng = np.random.default_rng(0)

    def scales(slopes, spread, intercept):
        logs = np.log(slopes.median) + slopes.spread * rng.normal(size=(n, 1))
        logs = logs + spread * rng.normal(size=(n, D))
        if prior.intercept:
            logs[:, -1] = rng.normal(np.log(intercept.median), intercept.spread, n)
        return np.exp(logs)

    concentration = np.full(n, prior.concentration)
    if shape := prior.concentration_shape:
        concentration *= rng.gamma(shape, 1 / shape, n)
    opens = rng.random((n, n_groups)) * (concentration[:, None] + np.arange(n_groups))
    opens = opens < concentration[:, None]
    scale = scales(prior.slopes, prior.feature_spread, prior.intercept)
    scale[:, list(prior.shared)] = 0
    mean, random = np.zeros((n, D)), ()
    if prior.mean:
        mean = rng.normal(0, scales(prior.mean, prior.mean_spread, Scale(prior.mean_intercept)))
        mean[:, list(prior.indicators)] *= 2
    if prior.random:
        tau = scales(prior.deviation_slopes, prior.deviation_spread, prior.deviation_intercept)
        random = rng.normal(0, tau), tau
    pair, weights = opens[:, :2].cumsum(1), rng.normal(mean, scale)
    return statistics(opens.sum(1), concentration, mean, scale, pair, weights, *random)


class Labels:
    """Rows with one label each. New labels only flip signs, which keeps the Gram matrices."""

    def __init__(self, n_groups, with_offsets, rng):
        groups = np.repeat(np.arange(n_groups), GROUP_SIZE)
        X = 0.6 * rng.normal(size=(len(groups), D))
        offsets = 1 + rng.normal(size=len(X)) if with_offsets else None
        self.shard = pack_rows(
            X, np.ones(len(X), bool), groups, n_groups, intercept=False, offsets=offsets
        )
        self.signed = self.shard.strips[:, :, :GROUP_SIZE]
        self.unsigned, self.rng = self.signed.copy(), rng
        self.X, self.offsets = self.unsigned[:, :D], self.unsigned[:, D:].sum(1, keepdims=True)

    def redraw(self, weights):
        z = weights[:, None] @ self.X + self.offsets + self.rng.standard_normal(self.offsets.shape)
        np.multiply(self.unsigned, np.sign(z), out=self.signed)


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
    draws = DrawBuffer(1, plan.n_draws, outline.sizes, D, plan.prior)
    rows = MemoryRows([data.shard], n_groups).compiled(WorkerPool(1))
    chain = Chain(rows, plan, 0, draws, 0)
    chain.start()
    state = chain._lasting()
    pieces, piece_of = state["state.weights"].reshape(-1, D), state["state.piece_of"]
    while chain.n_sweeps < plan.n_warmup:
        state["state.trusted"][:n_trusted] = 1
        data.redraw(pieces[piece_of])
        chain.advance(1)
    state["state.trusted"][:n_trusted] = 1
    # The kernel is called directly, since the driver's work on a draw is more than a sweep's.
    drawn = {name: array[0] for name, array in draws.by_draw.items()}
    firsts, kept = np.empty((plan.n_draws, D)), np.empty((n_groups, D), np.float32)
    deviations = drawn.get("deviations")
    for draw, room in enumerate(zip(*(array[:, None] for array in drawn.values()), strict=True)):
        assert chain._sweeper.record(1, 1, kept, *room)[0] == 0
        weights = pieces.take(piece_of, axis=0)
        firsts[draw] = weights[0]
        data.redraw(weights if deviations is None else weights + deviations[draw])
    hyper = (drawn[name] for name in ("concentration", "base_mean", "base_scale", "assignments"))
    random = () if deviations is None else (deviations[:, 0], drawn["deviation_scale"])
    return statistics(drawn["assignments"].max(axis=1) + 1, *hyper, firsts, *random)


def assert_follows(found, prior, n_groups):
    expected = from_the_prior(prior, n_groups)
    errors = np.hypot(batch_errors(found, 30), batch_errors(expected)) + 1e-6
    excess = (np.abs(found.mean(0) - expected.mean(0)) / errors).max()
    assert excess < 4.5, f"wrong prior: {excess:.1f} Monte Carlo errors off"
    assert (errors < 0.08 * expected.std(0) + 1e-5).all()


def assert_keeps_the_prior(
    prior, n_groups, with_offsets=False, shares=None, n_trusted=0, n_draws=N_DRAWS, **options
):
    plan = ChainPlan(n_warmup=300, n_draws=n_draws, prior=prior, **options)
    found = from_the_chain(plan, n_groups, with_offsets, shares, n_trusted)
    assert_follows(found, prior, n_groups)
    return found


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


@pytest.mark.parametrize(
    ("n_groups", "concentration"),
    [(50, 2.0), (70, 50.0), (90, 110.0)],
    ids=["large pieces", "one long hand", "one hand or several"],
)
def test_allocating_many_groups(n_groups, concentration):
    prior = Prior(slopes=Scale(1.5), concentration=concentration)
    assert_keeps_the_prior(prior, n_groups, n_draws=12_000, moves=("allocate", "redraw"))


@pytest.mark.parametrize("prior", [LEARNED, STUDY], ids=["no deviations", "deviations"])
def test_pieces_whose_factors_are_side_by_side(prior):
    prior = dataclasses.replace(prior, concentration=6.0)
    assert_keeps_the_prior(prior, n_groups=16, n_draws=15_000, moves=GROUPED.moves)


def test_means_that_are_large_enough_to_be_multiplied():
    prior = dataclasses.replace(LEARNED, mean=Scale(2.0, 0.3), mean_spread=0.5, mean_intercept=3.0)
    assert_keeps_the_prior(prior, n_groups=2, moves=("allocate", "shift", "shift"))


@pytest.mark.parametrize("prior", [LEARNED, STUDY], ids=["no deviations", "deviations"])
def test_allocating_with_offsets(prior):
    moves = ("allocate",)  # which also gives the pieces new weights
    assert_keeps_the_prior(prior, n_groups=4, with_offsets=True, n_draws=20_000, moves=moves)


@pytest.mark.parametrize("shared", [(), (0,)])
def test_the_moves_for_given_groups(shared):
    prior = dataclasses.replace(STUDY, shared=shared, random=())
    assert_keeps_the_prior(prior, n_groups=5, n_draws=15_000, moves=GROUPED.moves)


@pytest.mark.parametrize(
    "options",
    [
        {"moves": GROUPED.moves},
        {"moves": GROUPED.moves, "shares": [0.15, 0.85], "with_offsets": True},
        {"sampler": "paper"},
        {"sampler": "collapsed", "with_offsets": True},
    ],
    ids=["auto", "weights", "paper", "collapsed"],
)
def test_random_effects_and_that_a_wrong_prior_of_them_is_caught(options):
    found = assert_keeps_the_prior(STUDY, n_groups=4, n_draws=15_000, **options)
    with pytest.raises(AssertionError, match="wrong prior"):
        assert_follows(found, dataclasses.replace(STUDY, deviation_slopes=Scale(0.77, 0.3)), 4)
