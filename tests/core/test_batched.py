"""Batches of independence proposals keep the posterior, and spare most reads of large pieces."""

from dataclasses import replace

import numpy as np
import pytest

from dpplc._core.kernels.rowpass import Kind
from dpplc._core.kernels.worker_pool import WorkerPool
from dpplc._core.mcmc import provider
from dpplc.sampling import driver, moves
from dpplc.sampling.chain import Chain
from dpplc.sampling.driver import draw_posterior
from dpplc.sampling.plan import ChainPlan, Prior, Scale
from dpplc.sampling.posterior import DrawBuffer
from dpplc.sampling.rhat_ess import ess_bulk
from dpplc.sampling.shards import MemoryRows
from tests.sampling.test_driver import Recorder
from tests.sampling.test_geweke import D, Labels, from_the_prior, statistics
from tests.support.chains import LEARNED, assert_same_draws, memory_rows, planted
from tests.support.exact import LARGER_GROUPS, PROBLEMS, WITH_WEIGHTS, assert_exact, batch_errors
from tests.support.training import ThroughPython

SEED = np.random.SeedSequence(0)
ONE_GROUP = replace(PROBLEMS["narrow_prior"], groups=np.zeros(39, int), sigma=1.5)
# Its posterior is so skewed that a Gaussian is far from it.
SKEWED = replace(
    PROBLEMS["separable"], groups=np.zeros(18, int), y=PROBLEMS["separable"].X[:, 0] > 0
)


@pytest.fixture
def tiny_groups_are_large(monkeypatch):
    """Batches go on however poor their Gaussian, so that the ratio has all the work to do."""
    monkeypatch.setattr(provider, "LARGE_ROWS_A_COLUMN", 4)
    monkeypatch.setattr(moves, "LEAST_BATCH_SHARE", 0)
    monkeypatch.setattr(moves, "TRUST_TOLERANCE", np.inf)


def sample(problem, names, n_draws, wrap=lambda rows: rows):
    prior = Prior(slopes=Scale(problem.sigma), concentration=problem.concentration)
    plan = ChainPlan(n_warmup=100, n_draws=n_draws, thin=2, prior=prior, moves=names)
    rows = memory_rows(
        problem.X, problem.y, problem.groups, offsets=problem.offsets, weights=problem.weights
    )
    return draw_posterior(wrap(rows), plan, SEED)


@pytest.mark.usefixtures("tiny_groups_are_large")
class TestExact:
    @pytest.mark.parametrize(("problem", "n_draws"), [(ONE_GROUP, 6000), (SKEWED, 40_000)])
    def test_the_move_alone(self, problem, n_draws, vector_path):
        assert_exact(sample(problem, ("batched",), n_draws), problem)

    @pytest.mark.parametrize(
        ("problem", "names"),
        [
            (LARGER_GROUPS, ("reassign", "batched")),
            (LARGER_GROUPS, ("split_merge", "batched")),
            (WITH_WEIGHTS["narrow_prior, both"], None),  # only two of its groups are large
        ],
    )
    def test_among_moves_that_change_its_pieces(self, problem, names):
        assert_exact(sample(problem, names, 12_000), problem)

    @pytest.mark.parametrize(
        "fault", [lambda changes: 0.9 * changes, lambda changes: np.roll(changes, 1, axis=1)]
    )
    def test_a_wrong_ratio_is_caught(self, fault):
        class Wrong(ThroughPython):
            def sums(self, request):
                sums = super().sums(request)
                if request.kind == Kind.BATCH:
                    sums[:, 1:] = fault(sums[:, 1:])
                return sums

        with pytest.raises(AssertionError, match="wrong posterior"):
            assert_exact(sample(ONE_GROUP, ("batched",), 6000, Wrong), ONE_GROUP)


@pytest.mark.usefixtures("tiny_groups_are_large")
@pytest.mark.parametrize(("names", "n_following"), [(("reassign", "batched"), 0), (None, 1)])
def test_geweke_with_a_base_measure_that_changes_within_a_batch(monkeypatch, names, n_following):
    monkeypatch.setattr(provider, "LARGE_ROWS_A_COLUMN", 0.5)
    n_groups, thin = 3, 4
    plan = ChainPlan(n_warmup=200, n_draws=8000, thin=thin, prior=LEARNED, moves=names)
    data = Labels(n_groups, True, np.random.default_rng(1))
    draws = DrawBuffer(1, plan.n_draws, data.shard.outline.sizes, D)
    chain = Chain(MemoryRows([data.shard], n_groups).compiled(WorkerPool(1)), plan, 0, draws, 0)
    chain.start()
    state = chain._lasting()
    state["state.batch_follows"][:n_following] = 1
    while not chain.finished:
        data.redraw(state["state.weights"].reshape(-1, D)[state["state.piece_of"]])
        state["state.batches"][:] = 0  # they were weighed on the old labels
        chain.advance(thin)
    assert (state["state.trusted"] == 2).all()
    post = draws.posterior()
    by_draw = (post.n_pieces, post.concentration, post.base_mean, post.base_scale, post.assignments)
    found = statistics(*(array[0] for array in by_draw), post.group_weights()[0, :, 0])
    expected = from_the_prior(LEARNED, n_groups, 50_000)
    errors = np.hypot(batch_errors(found, 30), batch_errors(expected)) + 1e-6
    assert (np.abs(found.mean(0) - expected.mean(0)) / errors).max() < 4.5
    assert (errors < 0.08 * expected.std(0) + 1e-5).all()


def test_large_pieces_give_many_effective_draws_from_each_read():
    X, y, groups, piece_of = planted(n_groups=4, group_size=8000, d=4, n_pieces=2)
    rows = ThroughPython(memory_rows(X, y, groups))
    prior = Prior(slopes=Scale(1.0, 1.0), concentration_shape=1.0)
    post = draw_posterior(rows, ChainPlan(n_warmup=10, n_draws=500, prior=prior), SEED)
    assert np.abs(post.coclustering() - (piece_of[:, None] == piece_of)).max() < 0.01
    assert ess_bulk(post.group_weights()[:, :, 0, 0]) > 350
    assert len(rows.kinds) < 120


def test_a_piece_follows_a_base_measure_that_matters_with_one_read_a_sweep():
    X, y, groups, _ = planted(n_groups=1, group_size=20_000, d=2, n_pieces=1)
    idle = np.random.default_rng(1).normal(size=(len(X), 12))
    rows = ThroughPython(memory_rows(np.c_[X, idle], y, groups))
    prior = Prior(slopes=Scale(1.0, 1.0), feature_spread=1.0)
    post = draw_posterior(rows, ChainPlan(n_warmup=40, n_draws=200, prior=prior), SEED)
    assert rows.kinds[-200:].count(Kind.BATCH) > 190
    assert ess_bulk(post.group_weights()[:, :, 0, 0]) > 120


def test_warm_up_gives_up_a_large_piece_that_its_gaussian_does_not_suit():
    X = np.random.default_rng(0).normal(size=(1200, 10))
    rows = ThroughPython(memory_rows(X, X[:, 0] > 0, np.zeros(len(X), int)))
    plan = ChainPlan(n_warmup=40, n_draws=100, prior=Prior(slopes=Scale(50.0)))
    draw_posterior(rows, plan, SEED)
    assert Kind.BATCH in rows.kinds
    assert Kind.BATCH not in rows.kinds[-100:]


def test_a_chain_resumes_in_mid_batch_to_the_same_draws(monkeypatch):
    monkeypatch.setattr(driver, "_SLICE_SECONDS", 1e-9)
    rows = memory_rows(*planted(n_groups=5, group_size=1500, d=3, n_pieces=2)[:3], n_shards=2)
    plan, recorder = ChainPlan(n_warmup=16, n_draws=25, prior=LEARNED), Recorder()
    unbroken = draw_posterior(rows, plan, SEED, watcher=recorder)
    assert recorder.snapshots[20]["state.batches"].any()
    for n_sweeps in (3, 9, 17, 20):
        resumed = Recorder(start=recorder.snapshots[n_sweeps])
        assert_same_draws(unbroken, draw_posterior(rows, plan, SEED, watcher=resumed))
