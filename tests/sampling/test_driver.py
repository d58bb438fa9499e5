"""The same seed gives the same draws, however the work is spread, paced or resumed."""

import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dpplc
from dpplc.sampling import driver
from dpplc.sampling.driver import draw_posterior
from dpplc.sampling.plan import ChainPlan
from tests.support.chains import LEARNED, assert_same_draws, memory_rows, planted
from tests.support.training import ThroughPython

SAMPLERS = ["auto", "paper", "collapsed"]
SEED = np.random.SeedSequence(3)
LARGE = planted(n_groups=7, group_size=5000, d=4, n_pieces=2)[:3]
SMALL = planted(n_groups=9, group_size=12, d=3, n_pieces=2)[:3]


def sample(random_state=0, **options):
    return dpplc.sample_posterior(
        *LARGE, n_warmup=12, n_draws=8, random_state=random_state, **options
    )


class Recorder:
    def __init__(self, start=None, stop_at=None):
        self.start, self.stop_at, self.snapshots, self.was_interrupted = start, stop_at, {}, False

    def resume(self, chain):
        return self.start

    def advance(self, chain, n_sweeps, snapshot):
        self.snapshots[n_sweeps] = snapshot()
        if n_sweeps == self.stop_at:
            raise KeyboardInterrupt

    def interrupted(self):
        self.was_interrupted = True


@pytest.fixture
def one_sweep_a_slice(monkeypatch):
    monkeypatch.setattr(driver, "_SLICE_SECONDS", 1e-9)


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("n_chains", [1, 2])
def test_threads_do_not_change_the_draws(sampler, n_chains, vector_path):
    first, *others = (sample(sampler=sampler, n_chains=n_chains, n_jobs=n) for n in (1, 2, 5))
    for other in others:
        assert_same_draws(first, other)


def test_seeds_and_chains_differ():
    both = sample(n_chains=2).group_weights()
    assert not np.array_equal(both[0], both[1])
    assert not np.array_equal(both[0], sample(random_state=1).group_weights()[0])
    np.testing.assert_array_equal(both[0], sample().group_weights()[0])


def test_two_python_threads_at_once():
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda _: sample(n_jobs=2), range(2)))
    for result in results:
        assert_same_draws(result, sample(n_jobs=1))


FORK = """
import multiprocessing
from tests.sampling.test_driver import assert_same_draws, sample

before = sample(n_jobs=2)
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert_same_draws(before, pool.apply_async(sample, kwds={"n_jobs": 2}).get(60))
"""


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_samples_too(pytestconfig):
    """In a new process, since QEMU can abort a child that was forked beside other threads."""
    subprocess.run([sys.executable, "-Wignore", "-c", FORK], cwd=pytestconfig.rootpath, check=True)


def test_a_python_provider_gives_the_compiled_providers_draws():
    rows, plan = memory_rows(*LARGE, n_shards=3), ChainPlan(n_warmup=12, n_draws=5, prior=LEARNED)
    through_python = ThroughPython(rows)
    assert_same_draws(draw_posterior(rows, plan, SEED), draw_posterior(through_python, plan, SEED))


def test_one_shard_with_offsets_and_weights_speaks_for_all():
    X, y, groups = SMALL
    first = np.arange(len(X)) < 5
    rows = memory_rows(X, y, groups, 3, offsets=1.0 * first, weights=1.0 + first)
    assert [shard.outline.extras for shard in rows.shards] == [3, 0, 0]
    assert rows.census.extras == 3
    assert rows.census.weighted_sizes.tolist() == np.bincount(groups, 1 + first).tolist()


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_pacing_and_resuming_do_not_change_the_draws(sampler, request):
    rows = memory_rows(*SMALL)
    plan = ChainPlan(n_warmup=110, n_draws=6, thin=3, prior=LEARNED, sampler=sampler)
    unbroken, recorder = draw_posterior(rows, plan, SEED), Recorder()
    request.getfixturevalue("one_sweep_a_slice")
    assert_same_draws(unbroken, draw_posterior(rows, plan, SEED, watcher=recorder))
    for n_sweeps in (0, 4, 5, 30, 110, 114, 116, 128):
        resumed = Recorder(start=recorder.snapshots[n_sweeps])
        assert_same_draws(unbroken, draw_posterior(rows, plan, SEED, watcher=resumed))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("state.piece_of", lambda array: array + 100),
        ("state.weights", lambda array: array * np.nan),
        ("state.sites", lambda array: array[:-1]),
        ("state.base_precision", lambda array: -array),
        ("state.stream", lambda array: array * 0),
        ("n_sweeps", lambda array: array + 50),
    ],
)
def test_a_damaged_snapshot_is_refused(name, damage, one_sweep_a_slice):
    rows, plan, recorder = memory_rows(*SMALL), ChainPlan(n_warmup=3, n_draws=3), Recorder()
    draw_posterior(rows, plan, SEED, watcher=recorder)
    snapshot = {**recorder.snapshots[4], name: damage(recorder.snapshots[4][name])}
    with pytest.raises(dpplc.Error, match="saved chain"):
        draw_posterior(rows, plan, SEED, watcher=Recorder(start=snapshot))


def test_an_interrupt_keeps_what_was_drawn(one_sweep_a_slice):
    rows, plan, recorder = (
        memory_rows(*SMALL),
        ChainPlan(n_warmup=5, n_draws=20),
        Recorder(None, 12),
    )
    cut = draw_posterior(rows, plan, SEED, watcher=recorder)
    assert recorder.was_interrupted
    whole = draw_posterior(rows, plan, SEED)
    np.testing.assert_array_equal(cut.group_weights(), whole.group_weights()[:, :7])
    with pytest.raises(KeyboardInterrupt):
        draw_posterior(rows, plan, SEED, watcher=Recorder(stop_at=3))


@pytest.mark.parametrize("backend", ["compiled", "numpy"])
def test_ctrl_c_returns_the_draws_so_far(backend):
    threading.Timer(1.0, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.warns(UserWarning, match="interrupted"):
        post = dpplc.sample_posterior(*SMALL, n_warmup=0, n_draws=10**6, thin=10, backend=backend)
    assert 0 < post.n_pieces.size < 10**6


def test_a_providers_failure_reaches_the_caller():
    class Failing(ThroughPython):
        def sums(self, request):
            raise OSError("the disk is gone")

    rows = memory_rows(*SMALL, n_shards=2)
    with pytest.raises(OSError, match="the disk is gone"):
        draw_posterior(Failing(rows), ChainPlan(n_warmup=1, n_draws=1), SEED)
