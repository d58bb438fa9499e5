"""Blocks that the workers hold, and tasks on them that outlast the death of a worker."""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import CancelledError
from functools import cache, partial
from typing import TypeAlias

from distributed import Client, Future

from dpplc.distributed import worker
from dpplc.distributed.transit import aligned, seal
from dpplc.fitting.blocks import Block, Result

# Sends the blocks with these numbers to the cluster again.
Resend: TypeAlias = Callable[[Collection[int]], Mapping[int, Future]]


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
