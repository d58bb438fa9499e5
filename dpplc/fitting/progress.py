"""The progress bar of a fit."""

import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

_LAYOUT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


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
