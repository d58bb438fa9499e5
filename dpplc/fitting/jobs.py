"""Shares a fit's jobs among its threads. A job may hand out jobs of its own."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from dpplc.fitting.progress import Monitor

_HEARING_SECONDS = 0.1  # a wait with no timeout does not hear Ctrl-C on every system


@dataclass(eq=False)
class _Batch:
    """The jobs of one call."""

    job: Callable[[Any], Any]
    waiting: deque[tuple[int, Any]]
    width: int  # how many may run at once
    n_threads: int  # that each may use
    depth: int  # the jobs that it is inside
    monitor: Monitor
    takers: set[object] = field(default_factory=set)  # one for each job that is running
    results: dict[int, Any] = field(default_factory=dict)
    error: BaseException | None = None

    @property
    def has_more(self) -> bool:
        return bool(self.waiting) and not self.monitor.stopped


class JobPool:
    """So many threads, of which the caller's is one. Helpers last while anyone has it `open`.

    A thread that waits for its own jobs helps with others as deep as those, which end as soon.
    """

    def __init__(self, n_threads: int) -> None:
        self.size = n_threads
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._batches: list[_Batch] = []
        self._helpers: ThreadPoolExecutor | None = None
        self._n_helpers = 0
        self._inside = threading.local()

    @property
    def n_threads(self) -> int:
        """The threads that the caller may start for itself: fewer inside a job."""
        batch = getattr(self._inside, "batch", None)
        return self.size if batch is None else batch.n_threads

    @contextmanager
    def open(self) -> Iterator[None]:
        if self._helpers is not None or self.size == 1:
            yield
            return
        with ThreadPoolExecutor(self.size - 1, "dpplc-job") as helpers:
            try:
                self._helpers, self._n_helpers = helpers, 0
                yield
            finally:
                with self._lock:
                    self._helpers = None
                    self._changed.notify_all()

    def run(
        self, job: Callable[[Any], Any], items: list[Any], width: int, monitor: Monitor
    ) -> list[Any]:
        """Return, in order, the results of the jobs that finish before the monitor is stopped."""
        outer = getattr(self._inside, "batch", None)
        share, depth = max(self.n_threads // width, 1), 0 if outer is None else outer.depth + 1
        batch = _Batch(job, deque(enumerate(items)), width, share, depth, monitor)
        taker = object()
        with self.open():
            try:
                with monitor.absorbing_interrupt():
                    self._offer(batch)
                    self._work(taker, batch)
            finally:
                if monitor.stopped:  # which starts no job, but others may still be running
                    self._work(taker, batch)
        if batch.error is not None:
            raise batch.error
        return [batch.results[number] for number in sorted(batch.results)]

    def _offer(self, batch: _Batch) -> None:
        with self._lock:
            wanted = batch.width - 1 + sum(each.width - 1 for each in self._batches)
            while self._helpers is not None and self._n_helpers < min(wanted, self.size - 1):
                self._helpers.submit(self._work, object(), None)
                self._n_helpers += 1
            self._batches.append(batch)
            if batch.width > 1:
                self._changed.notify_all()

    def _work(self, taker: object, own: _Batch | None) -> None:
        """Do jobs until one's own batch has ended or, with none, until the pool is closed."""
        outer = getattr(self._inside, "batch", None)
        while taken := self._take(taker, own):
            batch, number, item = taken
            try:
                self._inside.batch = batch
                batch.results[number] = batch.job(item)
            except BaseException as error:
                if not isinstance(error, KeyboardInterrupt):
                    batch.error = batch.error or error
                batch.monitor.stop()
            finally:
                self._inside.batch = outer
            del taken, batch, item  # which may be large, while this thread waits

    def _take(self, taker: object, own: _Batch | None) -> tuple[_Batch, int, Any] | None:
        """End the taker's last job, and wait for its next."""
        with self._lock:
            for batch in self._batches:
                if taker in batch.takers:
                    batch.takers.remove(taker)
                    if not batch.has_more:
                        self._changed.notify_all()
            while self._helpers is not None if own is None else own.has_more or own.takers:
                if (chosen := self._choose(own)) is not None:
                    chosen.takers.add(taker)
                    return chosen, *chosen.waiting.popleft()
                self._changed.wait(_HEARING_SECONDS)
            if own in self._batches:
                self._batches.remove(own)
        return None

    def _choose(self, own: _Batch | None) -> _Batch | None:
        """Prefer one's own jobs, and then the oldest. A batch of width 1 stays with its caller."""
        least_depth = 0 if own is None else own.depth
        others = [each for each in self._batches if each.width > 1 and each.depth >= least_depth]
        for batch in others if own is None else [own, *others]:
            if batch.has_more and len(batch.takers) < batch.width:
                return batch
        return None
