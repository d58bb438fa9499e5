"""Shares a fit's jobs among its threads. A job may hand out jobs of its own."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from dpplc.fitting.progress import Monitor
from dpplc.threads import MOST_THREADS

_HEARING_SECONDS = 0.1  # a wait with no timeout does not hear Ctrl-C on every system


@dataclass(eq=False)
class _Jobs:
    """The jobs of one call."""

    job: Callable[[Any], Any]
    waiting: deque[tuple[int, Any]]
    width: int  # how many may run at once
    n_threads: int  # that each may start
    depth: int  # the jobs that these are inside
    takers: set[object] = field(default_factory=set)  # one for each that is running
    results: dict[int, Any] = field(default_factory=dict)
    error: BaseException | None = None


class JobPool:
    """So many threads, of which the caller's is one. Helpers last while it is `open`.

    A thread that waits for its own jobs helps with others that are as deep, and so about as short.
    A job that fails stops the monitor, and then no job starts.
    """

    def __init__(self, size: int, monitor: Monitor) -> None:
        self.size, self._monitor = size, monitor
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._calls: list[_Jobs] = []  # oldest first
        self._helpers: ThreadPoolExecutor | None = None
        self._n_helpers = 0
        self._inside = threading.local()

    @property
    def n_threads(self) -> int:
        """The threads that the caller may start for itself: fewer inside a job."""
        return self.size if self._outer is None else self._outer.n_threads

    @property
    def _outer(self) -> _Jobs | None:
        return getattr(self._inside, "jobs", None)

    @contextmanager
    def open(self) -> Iterator[None]:
        """Keep any helpers that start, which spares each call the cost of new ones."""
        if self._helpers is not None:
            yield
            return
        with ThreadPoolExecutor(MOST_THREADS, "dpplc-job") as helpers:
            try:
                self._helpers, self._n_helpers = helpers, 0
                yield
            finally:
                with self._lock:
                    self._helpers = None
                    self._changed.notify_all()

    def run(self, job: Callable[[Any], Any], items: list[Any], width: int) -> list[Any]:
        """Return, in order, the results of the jobs that finish.

        ``width`` may pass the pool's size, for jobs that mostly wait.
        """
        depth, taker = 0 if self._outer is None else self._outer.depth + 1, object()
        jobs = _Jobs(job, deque(enumerate(items)), width, max(self.n_threads // width, 1), depth)
        with self.open():
            with self._monitor.absorbing_interrupt():
                self._offer(jobs)
                self._work(taker, jobs)
            if self._monitor.stopped:  # others may still be running
                self._work(taker, jobs)
        if jobs.error is not None:
            raise jobs.error
        return [jobs.results[number] for number in sorted(jobs.results)]

    def _offer(self, jobs: _Jobs) -> None:
        with self._lock:
            wanted = sum(each.width - 1 for each in (*self._calls, jobs))
            while self._helpers and self._n_helpers < min(wanted, max(self.size, jobs.width) - 1):
                self._helpers.submit(self._work, object(), None)
                self._n_helpers += 1
            self._calls.append(jobs)
            if jobs.width > 1:
                self._changed.notify_all()

    def _work(self, taker: object, own: _Jobs | None) -> None:
        """Do jobs until one's own have ended or, with none, until the pool closes."""
        outer = self._outer
        while taken := self._take(taker, own):
            jobs, number, item = taken
            try:
                self._inside.jobs = jobs
                jobs.results[number] = jobs.job(item)
            except BaseException as error:
                if not isinstance(error, KeyboardInterrupt):
                    jobs.error = jobs.error or error
                self._monitor.stop()
            finally:
                self._inside.jobs = outer
            del taken, jobs, item  # which would hold their memory while this thread waits

    def _take(self, taker: object, own: _Jobs | None) -> tuple[_Jobs, int, Any] | None:
        """End the taker's last job, and wait for its next."""
        with self._lock:
            self._release(taker)
            while self._helpers if own is None else own.takers or self._has_more(own):
                if chosen := self._choose(own):
                    chosen.takers.add(taker)
                    return chosen, *chosen.waiting.popleft()
                self._changed.wait(_HEARING_SECONDS)
            if own in self._calls:
                self._calls.remove(own)
        return None

    def _release(self, taker: object) -> None:
        for jobs in self._calls:
            if taker in jobs.takers:
                jobs.takers.remove(taker)
                if jobs.width > 1 and (self._has_more(jobs) or not jobs.takers):
                    self._changed.notify_all()

    def _has_more(self, jobs: _Jobs) -> bool:
        return bool(jobs.waiting) and not self._monitor.stopped

    def _choose(self, own: _Jobs | None) -> _Jobs | None:
        """Prefer one's own jobs, and then the oldest. Those of width 1 stay with their caller."""
        least_depth = 0 if own is None else own.depth
        others = [jobs for jobs in self._calls if jobs.width > 1 and jobs.depth >= least_depth]
        for jobs in others if own is None else [own, *others]:
            if self._has_more(jobs) and len(jobs.takers) < jobs.width:
                return jobs
        return None
