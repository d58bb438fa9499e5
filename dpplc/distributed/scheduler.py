"""The command line's connection to a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from distributed import Client

from dpplc.errors import Error

_CONNECT_SECONDS = 10


@contextmanager
def connected_to(address: str) -> Iterator[Client]:
    """Make the scheduler at ``address`` the current one."""
    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError, RuntimeError) as cause:
        raise Error(
            f"Cannot reach a Dask scheduler at {address!r}: {cause}. "
            "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
        ) from cause
    with client:
        yield client
