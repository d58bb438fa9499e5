"""Waiting for a cluster, and keeping it from closing while it waits for the client."""

import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client, Future, KilledWorker, secede, wait
from distributed.comm.core import CommClosedError

from dpplc.errors import Error

# How long to wait for a cluster that has no workers.
PATIENCE_SECONDS = 120.0
POLL_SECONDS = 0.2

_LEASE_SECONDS = 60.0
_ROLL_CALL_SECONDS = 1.0
# On a worker: for each use of the cluster, whether it has ended.
_ended: dict[str, threading.Event] = {}


def attempts(trouble: str, cancelled: threading.Event) -> Iterator[None]:
    """Yield at once and then at short intervals, until patience runs out."""
    deadline = None
    while not cancelled.is_set():
        yield
        deadline = deadline or time.monotonic() + PATIENCE_SECONDS
        if time.monotonic() > deadline:
            raise _stuck(trouble)
        cancelled.wait(POLL_SECONDS)
    raise KeyboardInterrupt


def _stuck(trouble: str) -> Error:
    return Error(
        f"The cluster cannot go on: {trouble} for {PATIENCE_SECONDS:g} seconds. "
        "Check that its workers run, as with `dask worker`, and can be reached."
    )


def results(client: Client, futures: Sequence[Future]) -> list[Any]:
    """Gather the results, and free them on the workers.

    Dropping the futures would not do: after a wait that timed out, Dask holds them in a cycle.
    """
    try:
        return gathered(client, futures)
    finally:
        for future in futures:
            future.release()


def gathered(
    client: Client, futures: Sequence[Future], cancelled: threading.Event | None = None
) -> list[Any]:
    """As ``client.gather``, but it does not wait for ever for workers, nor once cancelled."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (cancelled and cancelled.is_set()):
        with suppress(TimeoutError):
            wait(futures, timeout=POLL_SECONDS)
            return client.gather(futures)
        if client.nthreads():
            deadline = time.monotonic() + PATIENCE_SECONDS
        elif time.monotonic() > deadline:
            raise _stuck("it has had no workers")
    raise KeyboardInterrupt


def worker_threads(client: Client) -> dict[str, int]:
    """Return each worker's threads. With no workers, a task has an adaptive cluster start one."""
    while not (threads := client.nthreads()):
        results(client, [client.submit(int, pure=False)])
    return threads


@contextmanager
def in_use(client: Client) -> Iterator[None]:
    """Keep the cluster's workers, and explain any loss of work that Dask cannot make good.

    While the client reads a file or grows parses, the scheduler would see an idle cluster, and
    might retire workers or close. So each worker always has a long-running task. These are
    leases, which run out if the client is killed.
    """
    done = threading.Event()
    keeper = threading.Thread(target=_renew_leases, args=(client, done), name="dpplc-leases")
    keeper.start()
    try:
        yield
    except KilledWorker as cause:
        raise Error(
            "Workers kept dying on one partition, most likely for want of memory. "
            "Use smaller partitions, or give the workers more memory."
        ) from cause
    except Exception as cause:
        # What a closed client raises depends on the release of Dask.
        if client.status == "running" and not isinstance(cause, CancelledError | CommClosedError):
            raise
        raise Error(
            "The cluster lost rows that it cannot compute again: it was closed, or scattered data "
            "went with a worker. With checkpoint (--checkpoint), a new fit resumes the old one."
        ) from cause
    finally:
        done.set()
        keeper.join()


def _renew_leases(client: Client, done: threading.Event) -> None:
    use = uuid.uuid4().hex
    leases: dict[tuple[str | None, int], Future] = {}
    # A closed cluster is reported by the work that needs it.
    with suppress(Exception):
        while not done.is_set():
            term = int(2 * time.monotonic() / _LEASE_SECONDS)  # so that leases overlap
            # With no workers, a lease that cannot run asks for one.
            for address in client.nthreads() or [None]:
                if (address, term) not in leases:
                    place = {"workers": [address], "allow_other_workers": True} if address else {}
                    leases[address, term] = client.submit(_lease, use, pure=False, **place)
            leases = {key: lease for key, lease in leases.items() if key[1] >= term - 1}
            done.wait(_ROLL_CALL_SECONDS)
        client.run(_end_leases, use, on_error="ignore")


def _lease(use: str) -> None:
    secede()  # which gives the worker's thread back
    _ended.setdefault(use, threading.Event()).wait(_LEASE_SECONDS)


def _end_leases(use: str) -> None:
    _ended.setdefault(use, threading.Event()).set()
