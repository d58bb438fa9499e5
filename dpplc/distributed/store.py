"""Training rows on the workers of a cluster. Only requests and sums travel.

Blocks are ordinary Dask data. An actor on each worker packs and reads them, since a chain makes its
requests one after another, and a call of an actor takes a fraction of the time of a task.
"""

import copy
import pickle
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from distributed import Actor, Client, Future

from dpplc.array_types import Doubles
from dpplc.distributed import worker
from dpplc.distributed.relay import Relay
from dpplc.distributed.waiting import POLL_SECONDS, attempts, gathered, results, worker_threads
from dpplc.distributed.worker import aligned, seal
from dpplc.memory import available_memory
from dpplc.rowstore.blocks import Block, Grouping, Result, Transform, in_chunks
from dpplc.rowstore.budget import packed_bytes
from dpplc.sampling.shards import Census, Request, Shard, join

# Sends the blocks with these numbers to the cluster again.
Resend: TypeAlias = Callable[[Collection[int]], Mapping[int, Future]]

# Chains mostly wait, and share their round trips if they run together.
_MOST_ABREAST = 8
# Of the workers' memory, for the packings of jobs that run together.
_PACKED_SHARE = 0.2


class RemoteBlocks:
    """Futures of blocks. Dask computes a lost one again; a scattered one needs ``resend``."""

    def __init__(self, client: Client, futures: Sequence[Future], resend: Resend | None) -> None:
        self.client = client
        self._futures = list(futures)
        self._resend = resend
        self._fingerprints = self._map(worker.fingerprint, self._futures)
        self.sizes = [fingerprint[0] for fingerprint in self._fingerprints]

    def visit(self, tasks: Sequence[Callable[[Block], Result]]) -> list[Result]:
        """Run each block's task on it, and fetch the results."""
        sealed = list(map(cache(seal), tasks))  # often one task for every block
        found = self._map(worker.run_checked, sealed, self._futures, self._fingerprints)
        return list(map(aligned, found))

    def start_servers(self) -> list[Future]:
        """Share the blocks out among an actor on each worker."""
        threads, numbers_at = worker_threads(self.client), defaultdict(list)
        for number, address in enumerate(place_blocks(self.sizes, self._holders(), threads)):
            numbers_at[address].append(number)
        return [
            self.client.submit(
                worker.ShardServer,
                {number: self._fingerprints[number] for number in numbers},
                threads[address],
                *(self._futures[number] for number in numbers),
                actor=True,
                workers=[address],
                allow_other_workers=True,
                pure=False,
            )
            for address, numbers in numbers_at.items()
        ]

    def retrying(self, run: Callable[[], Result]) -> Result:
        """Run tasks that read the blocks; again, if lost blocks had to be sent again."""
        while True:
            try:
                return run()
            except CancelledError:
                if self._resend is None:
                    raise
            if lost := {number for number, holders in enumerate(self._holders()) if not holders}:
                for number, future in self._resend(lost).items():
                    self._futures[number] = future

    def close(self) -> None:
        """Free the blocks on the workers, even if a traceback still refers to this object."""
        for future in self._futures:
            future.release()

    def _map(self, function: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
        client = self.client
        return self.retrying(lambda: results(client, client.map(function, *arguments, pure=False)))

    def _holders(self) -> list[Collection[str]]:
        # Client.who_has refuses futures that are lost, and those are the ones of interest.
        holders = defaultdict(list)
        for address, keys in self.client.has_what().items():
            for key in keys:
                holders[key].append(address)
        return [holders[future.key] for future in self._futures]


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


class Packings:
    """The shards of every running chain, on actors that start afresh when the workers change.

    A shard's part of an answer does not depend on where the shard is, and parts are joined in
    shard order. So neither the number of workers nor the loss of one changes the draws.
    """

    def __init__(self, blocks: RemoteBlocks) -> None:
        self.tasks: dict[int, bytes] = {}  # that make the packings in use
        self.keys = count()
        self.relay = Relay(self._ask)
        self.cancelled = threading.Event()
        self._blocks = blocks
        self._servers: list[Future] = []
        self._actors: list[Actor] = []
        self._workers: set[str] = set()
        self._made: set[int] = set()

    def close(self) -> None:
        """Free the actors, even if a traceback still refers to one."""
        servers, self._servers, self._actors, self._made = self._servers, [], [], set()
        if self._blocks.client.status == "running":
            self._blocks.client.cancel(servers)

    def _ask(self, requests: list[tuple[int, Request | None]]) -> list[tuple[Any, ...]]:
        """Make one round trip. Return, for each request, the shards' replies in order."""
        client, keys = self._blocks.client, {key for key, _ in requests}
        if not keys <= self._made and self._workers != client.nthreads().keys():
            self.close()  # a new packing is the time to give new workers their share
        for _ in attempts("its workers have not answered", self.cancelled):
            if not self._actors:
                self._actors = self._blocks.retrying(self._start)
                self._workers = set(client.nthreads())
            new = {key: self.tasks[key] for key in keys - self._made}
            if replies := self._call(seal(worker.Question(new, list(self.tasks), requests))):
                break
            self.close()
        self._made |= keys
        answers = dict(answer for reply in replies for answer in pickle.loads(reply))
        return list(zip(*(answers[number] for number in range(len(answers))), strict=True))

    def _start(self) -> list[Actor]:
        self._servers = self._blocks.start_servers()
        return gathered(self._blocks.client, self._servers, self.cancelled)

    def _call(self, question: bytes) -> list[bytes]:
        """Return every actor's reply, or none if one is lost."""
        # Dask raises the first for an actor that it knows to be lost, and the second on finding so.
        with suppress(RuntimeError, OSError):
            calls = [actor.answer(question) for actor in self._actors]
            while not self.cancelled.is_set():
                with suppress(TimeoutError):
                    return [call.result(POLL_SECONDS) for call in calls]
                # A host that has vanished closes no connection; only the scheduler can tell.
                if not self._workers <= self._blocks.client.nthreads().keys():
                    break
        return []


class ClusterRows:
    """The provider of one packing."""

    def __init__(self, packings: Packings, key: int, n_groups: int) -> None:
        self._packings, self._key = packings, key
        self.census = Census(n_groups, packings.relay.ask((key, None)))

    def sums(self, request: Request) -> Doubles:
        return join(request, self.census.n_columns, self._packings.relay.ask((self._key, request)))

    def cancel(self) -> None:
        """Stop every packing's chains, as whatever stops one stops the fit."""
        self._packings.cancelled.set()


class ClusterStore:
    """Blocks on the workers, and the shards of the running chains beside them."""

    def __init__(self, blocks: RemoteBlocks) -> None:
        self.block_sizes = blocks.sizes
        self._blocks, self._packings = blocks, Packings(blocks)
        self._transform: Transform | None = None

    def close(self) -> None:
        self._packings.close()
        self._blocks.close()

    def concurrent_jobs(self, n_jobs: int, n_threads: int, n_features: int) -> int:
        client = self._blocks.client
        limits = [w["memory_limit"] or 0 for w in client.scheduler_info()["workers"].values()]
        # Workers with no limit are taken to share a machine like this one.
        memory = min(limits, default=0) * len(client.nthreads()) or available_memory()
        n_packings = _PACKED_SHARE * memory // packed_bytes(sum(self.block_sizes), n_features)
        return max(min(n_jobs, _MOST_ABREAST, int(n_packings)), 1)

    def chain_threads(self, n_chains: int, n_threads: int) -> int:
        return max(n_threads, min(n_chains, _MOST_ABREAST))

    def visit(self, tasks: Sequence[Callable[[Block], Result]], n_threads: int = 1) -> list[Result]:
        return self._blocks.visit(tasks)

    def take(self, places: Sequence[np.ndarray]) -> list[Block]:
        return self.visit([partial(Block.take, rows=rows) for rows in places])

    def extended(self, transform: Transform, n_threads: int) -> "ClusterStore":
        wider = copy.copy(self)
        wider._transform = transform
        return wider

    @contextmanager
    def packed(
        self, grouping: Grouping, positive_class: int, n_threads: int
    ) -> Iterator[ClusterRows]:
        tasks, key = self._packings.tasks, next(self._packings.keys)
        tasks[key] = seal(partial(_pack, self._transform, grouping, positive_class))
        try:
            yield ClusterRows(self._packings, key, grouping.n_groups)
        finally:
            del tasks[key]


def _pack(
    transform: Transform | None, grouping: Grouping, positive_class: int, block: Block
) -> Shard:
    if transform is not None:
        block = replace(block, X=in_chunks(transform, block.X))
    return grouping.pack(positive_class, block)
