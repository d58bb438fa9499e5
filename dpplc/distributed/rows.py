"""The provider of shards on workers. Only requests and sums travel."""

import pickle
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import CancelledError
from functools import partial

import numpy as np
from distributed import Future, wait
from numpy.typing import NDArray

from dpplc.distributed import worker
from dpplc.distributed.blocks import RemoteBlocks
from dpplc.distributed.link import Link
from dpplc.distributed.placement import place_blocks
from dpplc.errors import Error
from dpplc.fitting.blocks import Grouping
from dpplc.sampling.rows import Part, Request, join

# How long a fit waits for a cluster that has no workers, or whose workers do not answer.
PATIENCE_SECONDS = 120.0
_POLL_SECONDS = 0.2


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
        self.group_sizes = np.zeros(grouping.n_groups, np.int64)
        for groups, sizes, n_columns in self._ask(None):
            self.group_sizes[groups] += sizes
            self.n_columns: int = n_columns

    def sums(self, request: Request) -> NDArray[np.float64]:
        parts: list[Part] = self._ask(request)
        return join(request, self.n_columns, parts)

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
