"""Training rows on the workers of a cluster. Only requests and sums travel.

Blocks are ordinary Dask data. A chain's shards are held by actors, since it makes its requests one
after another, and a call of an actor takes a fraction of the time of a task.
"""

import pickle
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
from distributed import Actor, Client, Future
from numpy.typing import NDArray

from dpplc.distributed import worker
from dpplc.distributed.relay import Relay
from dpplc.distributed.waiting import POLL_SECONDS, attempts, results, worker_threads
from dpplc.distributed.worker import aligned, seal
from dpplc.rowstore.blocks import Block, Grouping, Result, Transform, in_chunks
from dpplc.sampling.shards import Census, Request, join

# Sends the blocks with these numbers to the cluster again.
Resend: TypeAlias = Callable[[Collection[int]], Mapping[int, Future]]

# A worker needs all of an actor's blocks in memory at once, so more rows than this get several.
_ACTOR_ROWS = 1 << 22
_MOST_CHAINS_ABREAST = 8


class RemoteBlocks:
    """Futures of blocks. Dask computes a lost one again; a scattered one needs ``resend``."""

    def __init__(self, client: Client, futures: Sequence[Future], resend: Resend | None) -> None:
        self.client = client
        self._futures = list(futures)
        self._resend = resend
        self._fingerprints = self.gather(
            lambda: client.map(worker.fingerprint, self._futures, pure=False)
        )
        self.sizes = [fingerprint[0] for fingerprint in self._fingerprints]

    def visit(self, tasks: Sequence[Callable[[Block], Result]]) -> list[Result]:
        """Run each block's task on it, and fetch the results."""
        sealed = list(map(cache(seal), tasks))  # often one task for every block
        found = self.gather(
            lambda: self.client.map(
                worker.run_checked, sealed, self._futures, self._fingerprints, pure=False
            )
        )
        return list(map(aligned, found))

    def start_servers(self, pack: bytes) -> list[Future]:
        """Share the blocks out among actors that pack them."""
        threads, numbers_at = worker_threads(self.client), defaultdict(list)
        for number, address in enumerate(place_blocks(self.sizes, self._holders(), threads)):
            numbers_at[address].append(number)
        servers = []
        for address, numbers in numbers_at.items():
            count = 1 + sum(self.sizes[number] for number in numbers) // _ACTOR_ROWS
            for first in range(min(count, len(numbers))):
                expected = {number: self._fingerprints[number] for number in numbers[first::count]}
                servers.append(
                    self.client.submit(
                        worker.ShardServer,
                        pack,
                        expected,
                        threads[address],
                        *(self._futures[number] for number in expected),
                        actor=True,
                        workers=[address],
                        allow_other_workers=True,
                        pure=False,
                    )
                )
        return servers

    def gather(
        self, start: Callable[[], list[Future]], cancelled: threading.Event | None = None
    ) -> list[Any]:
        """Start tasks and return their results; again, if lost blocks had to be sent again."""
        while True:
            try:
                return results(self.client, start(), cancelled)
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


class ClusterRows:
    """Shards on the workers, which are all packed again if a worker goes.

    A shard's part of an answer does not depend on where the shard is, and parts are joined in
    shard order. So neither the number of workers nor the loss of one changes the draws.
    """

    def __init__(self, blocks: RemoteBlocks, pack: bytes, n_groups: int) -> None:
        self._blocks, self._pack = blocks, pack
        self._servers: list[Future] = []
        self._actors: list[Actor] = []
        self._workers: set[str] = set()
        self._cancelled = threading.Event()
        self._relay = Relay(self._answer)
        self.census = Census(n_groups, self._ask(None))

    def sums(self, request: Request) -> NDArray[np.float64]:
        return self._relay.ask(request)

    def cancel(self) -> None:
        self._cancelled.set()

    def release(self) -> None:
        """Free the shards on the workers, even if a traceback still refers to an actor."""
        servers, self._servers, self._actors = self._servers, [], []
        if self._blocks.client.status == "running":
            self._blocks.client.cancel(servers)

    def _answer(self, requests: list[Request]) -> list[NDArray[np.float64]]:
        by_request = zip(requests, zip(*self._ask(requests), strict=True), strict=True)
        return [join(request, self.census.n_columns, parts) for request, parts in by_request]

    def _ask(self, requests: list[Request] | None) -> list[Any]:
        """Make one round trip, and return each shard's reply, in order."""
        question = pickle.dumps(requests, protocol=5)
        for _ in attempts("its workers have not answered", self._cancelled):
            if not self._actors:
                self._actors = self._blocks.gather(self._start, self._cancelled)
                self._workers = set(self._blocks.client.nthreads())
            if replies := self._call(question):
                break
            self.release()
        answers = dict(answer for reply in replies for answer in pickle.loads(reply))
        return [answers[number] for number in range(len(answers))]

    def _start(self) -> list[Future]:
        self._servers = self._blocks.start_servers(self._pack)
        return self._servers

    def _call(self, question: bytes) -> list[bytes]:
        """Return every actor's reply, or none if one is lost."""
        # Dask raises the first for an actor that it knows to be lost, and the second on finding so.
        with suppress(RuntimeError, OSError):
            calls = [actor.answer(question) for actor in self._actors]
            while not self._cancelled.is_set():
                with suppress(TimeoutError):
                    return [call.result(POLL_SECONDS) for call in calls]
                # A host that has vanished closes no connection; only the scheduler can tell.
                if not self._workers <= self._blocks.client.nthreads().keys():
                    break
        return []


@dataclass(frozen=True)
class ClusterStore:
    """Blocks on the workers, and the shards of the running chains beside them."""

    blocks: RemoteBlocks
    transform: Transform | None = None

    @property
    def block_sizes(self) -> Sequence[int]:
        return self.blocks.sizes

    def abreast(self, n_jobs: int, n_threads: int, n_features: int) -> int:
        return 1

    def chain_threads(self, n_chains: int, n_threads: int) -> int:
        """Chains mostly wait, and share round trips if they run together."""
        return max(n_threads, min(n_chains, _MOST_CHAINS_ABREAST))

    def visit(self, tasks: Sequence[Callable[[Block], Result]]) -> list[Result]:
        return self.blocks.visit(tasks)

    def take(self, places: Sequence[np.ndarray]) -> list[Block]:
        return self.visit([partial(Block.take, rows=rows) for rows in places])

    def extended(self, transform: Transform, n_threads: int) -> "ClusterStore":
        return replace(self, transform=transform)

    @contextmanager
    def packed(
        self, grouping: Grouping, positive_class: int, n_threads: int
    ) -> Iterator[ClusterRows]:
        pack = seal(partial(_pack, self.transform, grouping, positive_class))
        rows = ClusterRows(self.blocks, pack, grouping.n_groups)
        try:
            yield rows
        finally:
            rows.release()


def _pack(
    transform: Transform | None, grouping: Grouping, positive_class: int, block: Block
) -> Any:
    if transform is not None:
        block = replace(block, X=in_chunks(transform, block.X))
    return grouping.pack(positive_class, block)
