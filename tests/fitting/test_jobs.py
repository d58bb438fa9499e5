"""The pool shares jobs among threads, and no order in which they run changes a fit."""

import threading

import numpy as np
import pandas as pd
import pytest

import dpplc
from dpplc.fitting.jobs import JobPool
from dpplc.fitting.progress import Monitor
from dpplc.learning.forest import stages
from dpplc.threads import with_spare_thread
from tests.support.large import assert_same_fit


def pool_of(size):
    return JobPool(size, Monitor())


@pytest.mark.parametrize("busy", [0, 1])
def test_a_thread_with_no_job_left_helps_with_the_jobs_inside_another(busy):
    pool, together = pool_of(2), threading.Barrier(2, timeout=30)

    def job(item):
        together.wait()
        return sorted(pool.run(lambda _: together.wait(), [0, 1], 2)) if item == busy else None

    assert pool.run(job, [0, 1], 2)[busy] == [0, 1]


def test_nested_jobs_use_no_more_threads_than_the_pool_has():
    pool, seen = pool_of(3), set()

    def inner(item):
        seen.add(threading.get_ident())
        return np.sort(np.arange(20_000)[::-1])[item]

    found = pool.run(lambda k: sum(pool.run(inner, list(range(k)), 3)), list(range(30)), 3)
    assert found == [k * (k - 1) // 2 for k in range(30)]
    assert len(seen) <= 3


def test_jobs_that_wait_may_outnumber_the_threads():
    together = threading.Barrier(4, timeout=30)
    assert sorted(pool_of(1).run(lambda _: together.wait(), [None] * 4, 4)) == [0, 1, 2, 3]


def test_helpers_last_while_the_pool_is_open_and_no_longer():
    pool, together, before = pool_of(2), threading.Barrier(2, timeout=30), threading.enumerate()

    def thread(_):
        together.wait()
        return threading.current_thread()

    with pool.open():
        assert set(pool.run(thread, [0, 1], 2)) == set(pool.run(thread, [0, 1], 2))
    assert set(threading.enumerate()) <= set(before)


def test_a_failure_inside_a_job_reaches_the_outermost_caller():
    pool = pool_of(2)
    with pytest.raises(ZeroDivisionError):
        pool.run(lambda k: pool.run(lambda j: 1 / j, [1, k], 2), [2, 1, 0], 2)


def test_an_optional_job_runs_only_on_a_spare_thread():
    def on(size):
        return lambda job, items: pool_of(size).run(job, items, size)

    begun = threading.Event()
    assert with_spare_thread(on(1), lambda: "needed", begun.set) == ("needed", None)
    assert not begun.is_set()
    assert with_spare_thread(on(2), lambda: begun.wait(30), lambda: begun.set() or 7) == (True, 7)


def with_later_jobs_first(monkeypatch):
    """As if every job ran ahead of all those that it might depend on."""
    run = JobPool.run
    monkeypatch.setattr(
        JobPool, "run", lambda pool, job, items, _: run(pool, job, items[::-1], 1)[::-1]
    )


def test_a_kind_that_ran_ahead_ends_where_it_would_have_in_its_turn(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 8))
    y = X.sum(axis=1) * X[:, :4].sum(axis=1) + 0.3 * rng.normal(size=3000) > 2
    run, runs = stages.KindsGrower.run, []

    def watched(grower):
        grown = run(grower)
        furthest = [grower._ends[own.kind][-1][1].best.number for own in grown]
        runs.append(([(own.kind, own.best.number) for own in grown], furthest))
        return grown

    monkeypatch.setattr(stages.KindsGrower, "run", watched)
    in_turn = dpplc.fit(X, y, n_jobs=1, random_state=0)
    with_later_jobs_first(monkeypatch)
    assert_same_fit(dpplc.fit(X, y, n_jobs=1, random_state=0), in_turn)
    (ends, furthest), (same_ends, further) = runs
    assert ends == same_ends and sum(further) > sum(furthest)


def test_terms_that_were_fitted_beside_a_trial_of_pairs_are_the_same(monkeypatch):
    rng = np.random.default_rng(0)
    a, b = rng.integers(12, size=(2, 6000))
    y = 0.6 * rng.normal(size=(12, 12))[a, b] + rng.normal(size=6000) > 0
    X = pd.DataFrame({"a": [f"a{k}" for k in a], "b": [f"b{k}" for k in b]})
    in_turn = dpplc.fit(X, y, n_jobs=1, random_state=0)
    assert (in_turn._state.terms.sources[:, 1] >= 0).any()
    with_later_jobs_first(monkeypatch)
    ahead = dpplc.fit(X, y, n_jobs=1, random_state=0)
    np.testing.assert_array_equal(ahead.predict_proba(X), in_turn.predict_proba(X))
