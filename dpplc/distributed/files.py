"""Files on the cluster at an address: what the command line's ``--scheduler`` does."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from operator import call
from typing import Any, TypeVar

from distributed import Client, Future

from dpplc.distributed.waiting import in_use, results, worker_threads
from dpplc.errors import Error
from dpplc.fitting.fit import fit
from dpplc.model.model import Model
from dpplc.readers.files import TableFile
from dpplc.rowstore.loading import ForCluster

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECT_SECONDS = 5


def fit_file(
    address: str, file: TableFile, target: str, group_column: str | None, **options: Any
) -> Model:
    """Read a file here, and fit it with its rows on the workers."""
    with _connect(address):
        return fit(ForCluster(file), target, group_column=group_column, **options)


def map_batches(
    address: str, function: Callable[[Item], Result], batches: Iterable[Item]
) -> Iterator[Result]:
    """As ``map``, but on the workers, with only a few batches for each on their way at once."""
    with _connect(address) as client, in_use(client):
        # As a task's result, the function and its model travel to each worker only once.
        shared = client.submit(_identity, function, pure=False)
        most = 2 * sum(worker_threads(client).values())
        running: deque[Future] = deque()
        for batch in batches:
            running.append(client.submit(call, shared, batch, pure=False))
            if len(running) >= most:
                yield from results(client, [running.popleft()])
        while running:
            yield from results(client, [running.popleft()])


def _identity(item: Item) -> Item:
    return item


def _connect(address: str) -> Client:
    try:
        return Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError, RuntimeError) as cause:
        raise Error(
            f"Cannot reach a Dask scheduler at {address!r}: {cause}. "
            "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
        ) from cause
