"""Crossed groupings in the chain: against an exact posterior, and in Geweke's joint test."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest

from dpplc._core.kernels.worker_pool import WorkerPool
from dpplc.fitting.grouped_plan import GROUPED
from dpplc.sampling.chain import Chain
from dpplc.sampling.driver import draw_posterior
from dpplc.sampling.plan import ChainPlan, Scale
from dpplc.sampling.posterior import DrawBuffer
from dpplc.sampling.shards import MemoryRows, pack_rows
from tests.support.chains import LEARNED, assert_same_draws, memory_rows
from tests.support.exact import STUDIES, batch_errors, exact_posterior

ROWS = np.r_[0:5, 6:12, 31:35]
LEVELS = np.array([1, 2, 0, 1, 2, 2, 1, 1, 2, 0, 1, 2, 1, 2, 2])
OMEGA = 0.45


@cache
def problem_of(name):
    study = STUDIES[name]
    X, names = study.X[ROWS], ("y", "groups", "offsets", "weights")
    X[:, 0] = 0.2 * X[:, 0] + np.array([0, 1, -0.5])[LEVELS]  # nearly constant within levels
    by_row = {n: getattr(study, n)[ROWS] for n in names if getattr(study, n) is not None}
    return replace(study, X=X, **by_row)


def exact_moments(problem, omega):
    """Integrate the two levels' effects by quadrature, with the rest exact at each node."""
    nodes, masses = np.polynomial.hermite_e.hermegauss(6)
    totals, values = [], []
    for pair in product(range(len(nodes)), repeat=2):
        effects = omega * nodes[list(pair)]
        offsets = np.append(0, effects)[LEVELS] + (
            0 if problem.offsets is None else problem.offsets
        )
        exact = exact_posterior(replace(problem, offsets=offsets))
        totals.append(masses[list(pair)].prod() * exact.evidence)
        products = np.outer(exact.means[1], effects).ravel()
        values.append([*effects, *effects**2, *exact.means[1], *products, *exact.n_pieces])
    return np.average(values, axis=0, weights=totals)


@pytest.mark.parametrize(
    ("name", "sampler"), [("weights", "auto"), ("all three", "collapsed")], ids=str
)
def test_the_exact_posterior(name, sampler):
    problem = problem_of(name)
    prior = replace(problem.prior, crossed=(2,), crossed_scale=Scale(OMEGA))
    moves = GROUPED.moves if sampler == "auto" else None
    plan = ChainPlan(n_warmup=200, n_draws=30_000, prior=prior, sampler=sampler, moves=moves)
    X = np.column_stack([LEVELS, problem.X])
    extras = {"offsets": problem.offsets, "weights": problem.weights}
    rows = memory_rows(X, problem.y, problem.groups, **extras)
    posterior = draw_posterior(rows, plan, np.random.SeedSequence(0))
    (effects,), weights = posterior.crossed_effects, posterior.group_weights()[0, :, 1]
    products = (weights[:, :, None] * effects[:, None]).reshape(-1, 4)
    counts = posterior.n_pieces.reshape(-1, 1) == [1, 2, 3]
    found = np.hstack([effects, effects**2, weights, products, counts])
    errors = batch_errors(found)
    assert errors.max() < 0.01
    assert np.all(np.abs(found.mean(axis=0) - exact_moments(problem, OMEGA)) < 4.5 * errors)


def test_the_draws_keep_the_prior_if_sweeps_alternate_with_fresh_labels():
    rng, n_groups, size, n_draws = np.random.default_rng(0), 4, 3, 30_000
    prior = replace(LEARNED, random=(1,), crossed=(3, 2), crossed_scale=Scale(0.7, 0.4))
    levels = np.column_stack([rng.integers(0, 4, 12), rng.integers(4, 6, 12)])
    X = np.column_stack([np.array([0, 1, -1, 0.5])[levels[:, 0]], 1 + 0.2 * rng.normal(size=12)])
    groups = np.repeat(np.arange(n_groups), size)
    shard = pack_rows(np.hstack([levels, X]), np.ones(12, bool), groups, n_groups, intercept=False)
    signed, plan = shard.strips[:, :, :size], ChainPlan(n_warmup=300, n_draws=n_draws, prior=prior)
    unsigned, draws = signed.copy(), DrawBuffer(1, n_draws, shard.outline.sizes, 2, prior)
    rows = MemoryRows([shard], n_groups).compiled(WorkerPool(1), prior.crossed)
    chain = Chain(rows, replace(plan, moves=GROUPED.moves), 0, draws, 0)
    chain.start()
    while chain.n_sweeps < plan.n_warmup:
        chain.advance(plan.n_warmup)
    drawn, pieces = {n: a[0] for n, a in draws.by_draw.items()}, np.empty((n_groups, 2), "f4")
    for draw in range(n_draws):
        chain._sweeper.record(1, 1, pieces, **{n: a[draw : draw + 1] for n, a in drawn.items()})
        weights = pieces[drawn["assignments"][draw]]
        weights[:, 1:] += drawn["deviations"][draw]
        margins = np.append(0, drawn["crossed_effects"][draw])[levels].sum(axis=1)
        margins += (X * weights[groups]).sum(axis=1) + rng.standard_normal(12)
        np.multiply(unsigned, np.sign(margins).reshape(n_groups, 1, size), out=signed)
    scales, means = drawn["crossed_scale"], drawn["base_mean"]
    normals = np.column_stack(
        [
            drawn["crossed_effects"] / scales.repeat(prior.crossed, axis=1),
            np.log(scales / 0.7) / 0.4,
            means[:, 1] / prior.mean_intercept,
        ]
    )
    found = np.column_stack([normals, normals**2 - 1, normals[:, :5] * np.sign(means[:, :1])])
    errors = batch_errors(found)
    assert errors.max() < 0.05
    assert np.all(np.abs(found.mean(axis=0)) < 4.5 * errors)


def test_shards_that_are_asked_through_python_give_the_same_draws():
    class Asked:
        def __init__(self, rows):
            self.census, self.sums, self.cancel = rows.census, rows.sums, rows.cancel

    problem = problem_of("weights")
    X = np.column_stack([LEVELS, problem.X])
    rows = memory_rows(X, problem.y, problem.groups, n_shards=2, weights=problem.weights)
    prior = replace(problem.prior, crossed=(2,), crossed_scale=Scale(OMEGA, 0.5))
    plan = ChainPlan(n_warmup=10, n_draws=10, prior=prior, moves=GROUPED.moves)
    near, far = (draw_posterior(r, plan, np.random.SeedSequence(0)) for r in (rows, Asked(rows)))
    assert_same_draws(near, far)
