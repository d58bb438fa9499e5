import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest

from dpplc.rowstore import in_memory
from dpplc.rowstore.on_disk import DiskStore
from dpplc.sampling.driver import draw_posterior
from dpplc.sampling.plan import ChainPlan
from tests.support.chains import memory_rows
from tests.support.large import (
    assert_same_draws,
    draw_from,
    draw_in_memory,
    grouped_blocks,
    wedge,
    with_offset,
    with_weights,
)
from tests.support.training import store_of, training_of

PLAN = ChainPlan(n_warmup=2, n_draws=3)
SEED = np.random.SeedSequence(0)


def side(X):
    return (X[:, 0] > 0).astype(np.int32)


def test_rows_are_counted_by_group_and_class():
    X, y = wedge(500)
    expected = [[np.sum((side(X) == group) & (y == code)) for code in (0, 1)] for group in range(3)]
    assert training_of(X, y).count(side, 3).tolist() == expected
    assert training_of(X, y, side(X)).count(None, 3).tolist() == expected


def test_threads_visit_the_blocks_in_their_order():
    blocks = grouped_blocks([300, 2, 500, 40])
    found = store_of(blocks).visit([lambda block: block.X.sum()] * 4, n_threads=3)
    assert list(found) == [block.X.sum() for block in blocks]


def test_a_warp_comes_before_the_route_in_chunks_of_any_size(monkeypatch):
    X, y = wedge(500)

    def warp(rows):
        return np.hstack([rows[:, 1:], np.abs(rows)])

    expected = training_of(warp(X), y).posterior(side, 2, 1, PLAN, SEED, "a")
    monkeypatch.setattr("dpplc.rowstore.blocks.CHUNK_CELLS", 300)
    assert_same_draws(training_of(X, y).posterior(side, 2, 1, PLAN, SEED, "a", warp=warp), expected)


def test_an_offset_is_hidden_from_the_route_and_the_hyperplanes():
    X, y = wedge(500)

    def route(rows):
        assert rows.shape[1] == X.shape[1]
        return side(rows)

    found = training_of(X, y).posterior(
        route, 2, 1, PLAN, SEED, "a", warp=with_offset, has_offset=True
    )
    rows = memory_rows(np.c_[X, np.ones(500)], y, side(X), offsets=np.abs(X[:, 0]))
    assert_same_draws(found, draw_posterior(rows, PLAN, SEED))


def test_offsets_and_weights_on_disk_give_the_draws_of_memory():
    blocks = with_weights(grouped_blocks([300, 2, 500]))
    columns = {"warp": with_offset, "has_offset": True}
    with ExitStack() as files:
        store = DiskStore(blocks, 0, None, files)
        draw_from(store)  # whose shards the next overwrite
        found = draw_from(store, **columns)
    assert_same_draws(found, draw_in_memory(blocks, **columns))
    assert found.group_sizes.sum() == pytest.approx(sum(b.weights.sum() for b in blocks), abs=3)


def test_threads_do_not_change_the_draws_from_several_blocks():
    rows = grouped_blocks([9000, 10, 9000])
    assert_same_draws(draw_in_memory(rows, n_threads=3), draw_in_memory(rows))


def test_jobs_share_the_threads_and_return_in_order():
    training = training_of(*wedge(50), n_threads=4)
    together = threading.Barrier(2, timeout=30)

    def job(item):
        together.wait()
        return training.n_threads, training.map(lambda k: (item, k, training.n_threads), [0, 1])

    assert training.map(job, "ab") == [(2, [(item, 0, 1), (item, 1, 1)]) for item in "ab"]
    assert training.n_threads == 4


@pytest.mark.parametrize("n_threads", [1, 2])
def test_a_job_that_fails_is_not_taken_for_an_interrupt(n_threads):
    training = training_of(*wedge(50), n_threads=n_threads)
    with pytest.raises(ZeroDivisionError):
        training.map(lambda item: 1 / item, [1, 0, 2, 3], partial=True)


@pytest.mark.parametrize("n_threads", [1, 2])
def test_an_interrupt_keeps_finished_jobs_only_if_asked(n_threads):
    def interrupted_at(stop, **keywords):
        first_done = threading.Event()

        def job(item):
            if item < stop:
                first_done.set()
                return item
            assert stop == 0 or first_done.wait(30)
            raise KeyboardInterrupt

        return training_of(*wedge(50), n_threads=n_threads).map(job, range(4), **keywords)

    assert interrupted_at(1, partial=True) == [0]
    with pytest.raises(KeyboardInterrupt):
        interrupted_at(1)
    with pytest.raises(KeyboardInterrupt):
        interrupted_at(0, partial=True)


@pytest.mark.parametrize("n_threads", [1, 3])
def test_added_columns_are_the_same_kept_worked_out_or_on_disk(monkeypatch, n_threads):
    monkeypatch.setattr(in_memory, "_SHARD_ROWS", 200)
    monkeypatch.setattr(in_memory, "_SHARD_GROUP_ROWS", 1)
    monkeypatch.setattr(in_memory, "_ADDED_CELLS", 250)
    blocks = grouped_blocks([200, 200, 150])
    expected = draw_in_memory([replace(block, X=with_offset(block.X)) for block in blocks])
    with ExitStack() as files:
        for store in store_of(blocks), DiskStore(blocks, 0, None, files):
            extended = store.extended(with_offset, n_threads)
            assert_same_draws(draw_from(extended, n_threads=n_threads), expected)
    # One long block is cut into the same shards as its thirds.
    whole = grouped_blocks([600])
    assert_same_draws(draw_in_memory(whole), draw_in_memory(grouped_blocks([200] * 3)))


def test_an_interrupt_while_jobs_are_handed_out_comes_before_any_has_begun(monkeypatch):
    submit, begun = ThreadPoolExecutor.submit, []

    def interrupted(*call):
        wait([submit(*call)], timeout=0.05)
        raise KeyboardInterrupt

    monkeypatch.setattr(ThreadPoolExecutor, "submit", interrupted)
    with pytest.raises(KeyboardInterrupt):
        training_of(*wedge(50), n_threads=2).map(begun.append, range(4), partial=True)
    assert begun == []
