"""Follows a fit's chains, for Ctrl-C, the progress bar and the checkpoint."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from dpplc.fitting.checkpoint import Checkpoint
from dpplc.fitting.progress import ProgressBar
from dpplc.posterior import Posterior
from dpplc.sampling.chain import Snapshot

Value = TypeVar("Value")


class Monitor:
    """What all the chains of one fit report to. Once one is stopped, all are."""

    def __init__(
        self, bar: ProgressBar | None = None, checkpoint: Checkpoint | None = None
    ) -> None:
        self.bar = bar
        self.checkpoint = checkpoint
        self._stop = threading.Event()

    @property
    def stopped(self) -> bool:
        return self._stop.is_set()

    def stop(self) -> None:
        self._stop.set()

    def check(self) -> None:
        """Carry Ctrl-C into the calling thread, since only the main one receives it."""
        if self.stopped:
            raise KeyboardInterrupt

    @contextmanager
    def absorbing_interrupt(self) -> Iterator[None]:
        """On Ctrl-C, leave the block and stop the fit, but let the caller keep what it has."""
        try:
            yield
        except KeyboardInterrupt:
            self.stop()

    def expect(self, n_posteriors: int) -> None:
        """Hear that the fit will draw this many more posteriors."""
        if self.bar is not None:
            self.bar.expect(n_posteriors)

    def remembered(
        self, name: str, compute: Callable[[], Value], records: Mapping[str, type] | None = None
    ) -> Value:
        """Return what the checkpoint holds under a name; if nothing, compute it and keep it."""
        if self.checkpoint is None:
            return compute()
        if (value := self.checkpoint.recall(name, records)) is None:
            self.checkpoint.keep(name, value := compute(), records)
        return value


class PosteriorWatcher:
    """The chain driver's `Watcher` for one posterior."""

    def __init__(self, monitor: Monitor, name: str, n_sweeps: int, n_chains: int) -> None:
        self._monitor = monitor
        self._checkpoint = monitor.checkpoint
        self._name = name
        self._n_sweeps = n_sweeps
        self._n_chains = n_chains
        self._cut_short = False

    def finished_earlier(self) -> Posterior | None:
        """Return the posterior, if the checkpoint holds all of it."""
        return None if self._checkpoint is None else self._checkpoint.recall(self._name)

    def resume(self, chain: int) -> Snapshot | None:
        return None if self._checkpoint is None else self._checkpoint.snapshot(self._name, chain)

    def advance(self, chain: int, n_sweeps: int, snapshot: Callable[[], Snapshot]) -> None:
        self._show(chain, n_sweeps)
        if self._checkpoint is not None:
            last = n_sweeps == self._n_sweeps or self._monitor.stopped
            self._checkpoint.offer_snapshot(self._name, chain, snapshot, last=last)
        self._monitor.check()

    def interrupted(self) -> None:
        self._cut_short = True
        self._monitor.stop()

    def finish(self, posterior: Posterior) -> None:
        """Hear what the chains returned."""
        if self._cut_short:
            return
        for chain in range(self._n_chains):
            self._show(chain, self._n_sweeps)
        if self._checkpoint is not None:
            self._checkpoint.keep(self._name, posterior)

    def _show(self, chain: int, n_sweeps: int) -> None:
        if self._monitor.bar is not None:
            share = n_sweeps / (self._n_sweeps * self._n_chains)
            self._monitor.bar.show((self._name, chain), share)
