"""How many threads a call uses, how BLAS is kept from adding its own, and what a fork inherits."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, Generic, Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 1024


class Mapper(Protocol):
    """Runs a job on each item, perhaps side by side, and returns the results in order."""

    def __call__(self, job: Callable[[Item], Result], items: Iterable[Item], /) -> list[Result]: ...


def with_spare_thread(
    each: Mapper, needed: Callable[[], Result], optional: Callable[[], Item]
) -> tuple[Result, Item | None]:
    """Return one job's result, and another's if a thread was free to start it meanwhile."""
    ended = threading.Event()

    def run(is_needed: bool) -> Any:
        if not is_needed:
            return None if ended.is_set() else optional()
        result = needed()
        ended.set()
        return result

    first, second = each(run, [True, False])
    return first, second


class cached_property(Generic[Result]):
    """As that of ``functools``, but with no lock. Threads that race each compute the value.

    On Python 3.11 that one has a lock for the whole class, which a forked child may inherit held.
    """

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Result:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


def _thread_limit() -> int:
    """``OMP_NUM_THREADS``, which joblib sets in its workers. It may list each level of nesting."""
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return int(limit) if limit.isdecimal() and int(limit) else MOST_THREADS


def available_cores(*, spare_memory: bool = False) -> int:
    """Return the cores that this process may use, within its container's quota and the limit.

    Importing joblib takes about 8 MB, so ``spare_memory`` goes without it and the quota.
    """
    if spare_memory:
        affinity = getattr(os, "sched_getaffinity", None)
        return min(len(affinity(0)) if affinity else os.cpu_count() or 1, _thread_limit())
    from joblib import cpu_count

    return min(cpu_count(), _thread_limit())


def count_threads(n_jobs: int | None, *, spare_memory: bool = False) -> int:
    """Return the threads for a checked ``n_jobs``: None is every core, -k all but k - 1."""
    if n_jobs is not None and n_jobs > 0:
        return min(n_jobs, MOST_THREADS)
    return max(available_cores(spare_memory=spare_memory) + 1 + (n_jobs or -1), 1)


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> Iterator[Result]:
    """As ``map``, on threads, with no more items in hand than one for each and one waiting."""
    if n_threads <= 1:
        yield from map(function, items)
        return
    running: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(n_threads, "dpplc-blocks") as pool:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > n_threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Yield items that are never None, while a second thread, if one is allowed, makes the next."""
    # Importing joblib to count the cores would take longer than reading most files.
    if _thread_limit() == 1:
        yield from items
        return
    with ThreadPoolExecutor(1, "dpplc-read") as pool:
        item = next(items, None)
        while item is not None:
            following = pool.submit(next, items, None)
            yield item
            item = following.result()


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _release_control() -> None:
    """Let other threads set OpenBLAS's limit again.

    From version 3.8, threadpoolctl heeds only the thread that set it, until that thread leaves a
    ``with`` block. A fit may end on another thread than the one that set the limit.
    """
    with _controller().limit(limits=None):
        pass


class _BlasLimit:
    """The limit is the whole process's, so the first caller sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limiter: Any = None

    def renew_lock(self) -> None:
        """A forked child may have inherited the lock held, by a thread that it does not have."""
        self._lock = threading.Lock()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limiter = _controller().limit(limits=1, user_api="blas")
                _release_control()
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limiter.restore_original_limits()
                    _release_control()


single_blas_thread = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=single_blas_thread.renew_lock)
