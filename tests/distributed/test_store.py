import gc
import threading
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest

from dpplc.distributed import worker
from dpplc.distributed.store import ClusterStore, RemoteBlocks
from dpplc.distributed.waiting import gathered, in_use, results
from dpplc.distributed.worker import seal
from dpplc.errors import Error
from dpplc.rowstore.blocks import Block
from dpplc.rowstore.budget import packed_bytes
from tests.support.clusters import kill_a_worker, wait_until
from tests.support.large import (
    acting_at,
    assert_same_draws,
    draw_from,
    draw_in_memory,
    grouped_blocks,
    with_offset,
    with_weights,
)

BLOCKS = grouped_blocks([900, 2, 0, 3000, 1500])


@contextmanager
def store_on(client, futures=None):
    futures = futures or [client.submit(b.take, slice(None), pure=False) for b in BLOCKS]
    with in_use(client), closing(ClusterStore(RemoteBlocks(client, futures, None))) as store:
        yield store


def test_the_cluster_gives_the_draws_of_memory_and_frees_its_workers(client):
    with store_on(client) as store:
        drawn = draw_from(store, n_chains=2, n_threads=2)
    assert_same_draws(drawn, draw_in_memory(BLOCKS, n_chains=2))
    wait_until(lambda: not any(client.has_what().values()))


def test_the_result_of_a_slow_task_is_freed_without_the_garbage_collector(client):
    gc.disable()
    try:
        assert results(client, [client.submit(time.sleep, 0.7)]) == [None]
        wait_until(lambda: not any(client.has_what().values()))
    finally:
        gc.enable()


def test_as_many_jobs_run_together_as_the_workers_have_room_for(client, monkeypatch):
    with store_on(client) as store:
        assert store.concurrent_jobs(5, 1, 4) == 5
        one_packing = packed_bytes(sum(store.block_sizes), 4)
        monkeypatch.setattr("dpplc.distributed.store.available_memory", lambda: 11 * one_packing)
        assert (store.concurrent_jobs(5, 1, 4), store.concurrent_jobs(5, 1, 400)) == (2, 1)


def test_offsets_and_weights_give_the_draws_of_memory(client):
    blocks, columns = with_weights(BLOCKS), {"warp": with_offset, "has_offset": True}
    with store_on(client, client.scatter(blocks, hash=False)) as store:
        assert_same_draws(draw_from(store, **columns), draw_in_memory(blocks, **columns))


def test_the_draws_do_not_depend_on_the_number_of_workers(client, monkeypatch):
    one_worker = dict([client.nthreads().popitem()])
    monkeypatch.setattr(client, "nthreads", lambda: one_worker)
    with store_on(client) as store:
        assert_same_draws(draw_from(store), draw_in_memory(BLOCKS))


def test_a_worker_killed_in_mid_chain_changes_no_draw(client):
    with store_on(client) as store, acting_at(lambda _: kill_a_worker(client), sweep=6):
        drawn = draw_from(store, n_chains=2, n_threads=2)
    assert_same_draws(drawn, draw_in_memory(BLOCKS, n_chains=2))


def test_scattered_rows_that_are_lost_give_an_error_not_a_wait(client):
    futures = client.scatter(BLOCKS, hash=False)
    with (
        pytest.raises(Error, match="lost rows that it cannot compute again"),
        store_on(client, futures) as store,
        acting_at(lambda _: kill_a_worker(client), sweep=2),
    ):
        draw_from(store)


def test_a_client_that_is_closed_in_mid_chain_gives_an_error(client):
    with (
        pytest.raises(Error, match="it was closed"),
        store_on(client) as store,
        acting_at(lambda _: client.close(), sweep=2),
    ):
        draw_from(store)


def test_a_wait_for_workers_ends_on_ctrl_c_or_in_an_error(client, monkeypatch):
    stuck, cancelled = client.submit(int, resources={"unknown": 1}), threading.Event()
    threading.Timer(0.05, cancelled.set).start()
    with pytest.raises(KeyboardInterrupt):
        gathered(client, [stuck], cancelled)
    monkeypatch.setattr(client, "nthreads", dict)
    monkeypatch.setattr("dpplc.distributed.waiting.PATIENCE_SECONDS", 0.01)
    with pytest.raises(Error, match="has had no workers"):
        results(client, [stuck])


def test_a_block_may_come_back_in_another_order_but_not_with_other_rows():
    block = BLOCKS[0]
    expected = worker.fingerprint(block)
    assert worker.run_checked(seal(len), block.take(np.arange(900)[::-1]), expected) == 900
    with pytest.raises(Error, match="had other rows when it was computed again"):
        worker.run_checked(seal(len), Block(block.X + 1, block.codes, block.groups), expected)
