"""Training rows on the workers of a cluster. Only requests and sums travel."""

import pickle
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import cache, partial
from typing import TypeAlias

import numpy as np
from distributed import Client, Future, KilledWorker, wait
from distributed.client import ClosedClientError
from distributed.comm.core import CommClosedError
from numpy.typing import NDArray

from dpplc.distributed import worker
from dpplc.distributed.link import Link
from dpplc.distributed.worker import aligned, seal
from dpplc.errors import Error
from dpplc.rowstore.blocks import Block, Grouping, Result
from dpplc.sampling.shards import Census, Part, Request, join

# Sends the blocks with these numbers to the cluster again.
Resend: TypeAlias = Callable[[Collection[int]], Mapping[int, Future]]


# How long a fit waits for a cluster that has no workers, or whose workers do not answer.
PATIENCE_SECONDS = 120.0
_POLL_SECONDS = 0.2


class RemoteBlocks:
    """Futures of blocks. Dask computes a lost one again; a scattered one needs ``resend``."""

    def __init__(self, client: Client, futures: Sequence[Future], resend: Resend | None) -> None:
        self.client = client
        self._futures = list(futures)
        self._resend = resend
        self._fingerprints = self._gather(
            lambda: client.map(worker.fingerprint, self._futures, pure=False)
        )
        self.sizes = [fingerprint[0] for fingerprint in self._fingerprints]

    def holders(self) -> list[Collection[str]]:
        """Return the workers that hold each block."""
        # Client.who_has refuses futures that are lost, and those are the ones of interest.
        keys = [future.key for future in self._futures]
        found = self.client.sync(self.client.scheduler.who_has, keys=keys)
        return [found.get(key, ()) for key in keys]

    def submit(self, task: Callable[[Block], object], number: int, address: str) -> Future:
        """Start a task on one block, on one worker."""
        checked = partial(worker.run_checked, seal(task), expected=self._fingerprints[number])
        return self.client.submit(checked, self._futures[number], workers=[address], pure=False)

    def visit(self, tasks: Sequence[Callable[[Block], Result]]) -> list[Result]:
        """Run each block's task on it, and fetch the results."""
        sealed = list(map(cache(seal), tasks))  # often one task for every block
        results = self._gather(
            lambda: self.client.map(
                worker.run_checked, sealed, self._futures, self._fingerprints, pure=False
            )
        )
        return list(map(aligned, results))

    def restore(self) -> None:
        """Send again any blocks that Dask has given up on. Raise if nothing can be done."""
        if self._resend is None:
            raise CancelledError
        if lost := {number for number, holders in enumerate(self.holders()) if not holders}:
            for number, future in self._resend(lost).items():
                self._futures[number] = future

    def close(self) -> None:
        """Free the blocks on the workers, even if a traceback still refers to this object."""
        for future in self._futures:
            future.release()

    def _gather(self, start: Callable[[], list[Future]]) -> list:
        while True:
            try:
                return self.client.gather(start())
            except CancelledError:
                self.restore()


def place_blocks(
    sizes: Sequence[int], holders: Sequence[Collection[str]], threads: Mapping[str, int]
) -> list[str]:
    """Return a worker for each block: one that holds it, unless that has its share of rows."""
    fair_load = sum(sizes) / sum(threads.values())
    rows = dict.fromkeys(sorted(threads), 0)
    largest_first = sorted(range(len(sizes)), key=lambda index: -sizes[index])
    homes: dict[int, str] = {}

    def settle(index: int, candidates: list[str]) -> None:
        homes[index] = min(candidates, key=lambda w: (rows[w] + sizes[index]) / threads[w])
        rows[homes[index]] += sizes[index]

    for index in largest_first:
        live = [worker for worker in holders[index] if worker in rows]
        if roomy := [w for w in live if (rows[w] + sizes[index] / 2) / threads[w] <= fair_load]:
            settle(index, roomy)
    for index in largest_first:
        if index not in homes:
            settle(index, list(rows))
    return [homes[index] for index in range(len(sizes))]


class ClusterRows:
    """Shards, each pinned to a worker, and packed again elsewhere if that worker goes.

    A shard's part of an answer does not depend on where the shard is, and parts are joined in
    shard order. So neither the number of workers nor the loss of one changes the draws.
    """

    def __init__(
        self, blocks: RemoteBlocks, link: Link, grouping: Grouping, positive_class: int
    ) -> None:
        self._blocks = blocks
        self._link = link
        self._pack = partial(worker.pack_and_serve, grouping, positive_class)
        self._shards: dict[int, tuple[str, Future]] = {}
        self._lock = threading.Lock()
        self._cancelled = threading.Event()
        self._keys = self._settle()
        self.census = Census(grouping.n_groups, self._ask(None))

    def sums(self, request: Request) -> NDArray[np.float64]:
        parts: list[Part] = self._ask(request)
        return join(request, self.census.n_columns, parts)

    def cancel(self) -> None:
        self._cancelled.set()

    def release(self) -> None:
        """Free the shards on the workers."""
        for _, future in self._shards.values():
            future.release()

    def _ask(self, request: Request | None) -> list:
        """Return each shard's answer, in order. With no request, that is its outline."""
        for _ in self._attempts("its workers have not answered"):
            questions = {
                address: pickle.dumps((request, keys), protocol=5)
                for address, keys in self._keys.items()
            }
            replies = map(pickle.loads, self._link.ask(questions, self._cancelled))
            answers = dict(answer for reply in replies for answer in reply)
            if len(answers) == len(self._shards):
                break
            self._keys = self._settle()
        return [answers[number] for number in range(len(answers))]

    def _settle(self) -> dict[str, worker.ShardKeys]:
        """Wait until every shard is on a live worker. Return each worker's shards and keys."""
        with self._lock:
            while not self._all_packed():
                pass
            keys = defaultdict(list)
            for number, (address, future) in self._shards.items():
                keys[address].append((number, future.key))
            return keys

    def _start_missing(self) -> list[Future]:
        for _ in self._attempts("it has had no workers"):
            if threads := self._blocks.client.nthreads():
                break
        usable = {
            number: [address]
            for number, (address, future) in self._shards.items()
            if address in threads and not future.cancelled()
        }
        if len(usable) < len(self._blocks.sizes):
            holders = [usable.get(k, found) for k, found in enumerate(self._blocks.holders())]
            for number, address in enumerate(place_blocks(self._blocks.sizes, holders, threads)):
                if number not in usable:
                    self._shards[number] = address, self._blocks.submit(self._pack, number, address)
        return [future for _, future in self._shards.values()]

    def _all_packed(self) -> bool:
        try:
            futures = self._start_missing()
            wait(futures, timeout=_POLL_SECONDS)
        except TimeoutError:
            return False
        except CancelledError:
            self._blocks.restore()
            return False
        for future in futures:
            if future.status == "error":
                future.result()
        return all(future.status == "finished" for future in futures)

    def _attempts(self, trouble: str) -> Iterator[None]:
        """Yield at once and then at short intervals, until patience runs out."""
        deadline = None
        while not self._cancelled.is_set():
            yield
            deadline = deadline or time.monotonic() + PATIENCE_SECONDS
            if time.monotonic() > deadline:
                raise Error(
                    f"The cluster cannot go on: {trouble} for {PATIENCE_SECONDS:g} seconds. "
                    "Check that its workers run and can be reached."
                )
            self._cancelled.wait(_POLL_SECONDS)
        raise KeyboardInterrupt


@contextmanager
def explaining_losses() -> Iterator[None]:
    """Turn Dask's reports of work that it has given up on into errors with advice."""
    try:
        yield
    except KilledWorker as cause:
        raise Error(
            "Workers kept dying on one partition, most likely for want of memory. "
            "Use smaller partitions, or give the workers more memory."
        ) from cause
    except (CancelledError, ClosedClientError, CommClosedError) as cause:
        raise Error(
            "The cluster lost rows that it cannot compute again: it was closed, or scattered data "
            "went with a worker. With checkpoint (--checkpoint), a new fit resumes the old one."
        ) from cause


class ClusterStore:
    """Blocks on the workers, and the shards of the running chain beside them."""

    can_share = False

    def __init__(self, blocks: RemoteBlocks) -> None:
        self.block_sizes = blocks.sizes
        self._blocks = blocks
        self._link = Link(blocks.client)

    def visit(self, tasks: Sequence[Callable[[Block], Result]]) -> list[Result]:
        return self._blocks.visit(tasks)

    @contextmanager
    def packed(
        self, grouping: Grouping, positive_class: int, n_threads: int
    ) -> Iterator[ClusterRows]:
        rows = ClusterRows(self._blocks, self._link, grouping, positive_class)
        try:
            yield rows
        finally:
            rows.release()
