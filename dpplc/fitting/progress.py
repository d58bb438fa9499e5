"""Follows a fit's chains, for Ctrl-C, the progress bar and the checkpoint."""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, TypeVar

from dpplc.fitting.checkpoint import Checkpoint
from dpplc.sampling.chain import Snapshot
from dpplc.sampling.posterior import Posterior

_LAYOUT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


Value = TypeVar("Value")


@contextmanager
def progress_bar(wanted: bool) -> Iterator["ProgressBar | None"]:
    """Show a bar if someone is there to see it: on a terminal or in a notebook."""
    if not (wanted and (_in_notebook() or (sys.stderr is not None and sys.stderr.isatty()))):
        yield None
        return
    with closing(ProgressBar()) as bar:
        yield bar


def _in_notebook() -> bool:
    ipython: Any = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class ProgressBar:
    """Shows the finished share of some posteriors, which threads may be drawing side by side."""

    def __init__(self) -> None:
        # The plain bar also works in notebooks, where the widget would need ipywidgets.
        from tqdm import tqdm

        class UnmonitoredBar(tqdm):
            monitor_interval = 0  # tqdm's monitor thread would outlive the fit

        self._bar = UnmonitoredBar(
            total=1, desc="Reading", bar_format=_LAYOUT, miniters=0, smoothing=0
        )
        self._shares: dict[object, float] = {}
        self._expected = 0
        self._lock = threading.Lock()

    def expect(self, n_posteriors: int) -> None:
        """Add to the work. The first call, made once the rows are read, starts the clock."""
        if self._expected == 0:
            self._bar.set_description_str("Fitting", refresh=False)
            self._bar.reset(total=n_posteriors)
        self._expected += n_posteriors
        self._bar.total = self._expected

    def show(self, part: object, share: float) -> None:
        """Record that a part of the work has got as far as ``share`` of one posterior."""
        with self._lock:
            step = share - self._shares.get(part, 0.0)
            self._shares[part] = share
            self._bar.update(min(step, self._bar.total - self._bar.n))

    def fill(self) -> None:
        """Show the work as done, even if it took fewer posteriors than expected."""
        self._bar.n = self._bar.total

    def close(self) -> None:
        self._bar.close()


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
