"""Training rows on the workers of a cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager

from distributed import KilledWorker
from distributed.client import ClosedClientError
from distributed.comm.core import CommClosedError

from dpplc.distributed.blocks import RemoteBlocks
from dpplc.distributed.link import Link
from dpplc.distributed.rows import ClusterRows
from dpplc.errors import Error
from dpplc.fitting.blocks import Block, Grouping, Result


@contextmanager
def explaining_losses() -> Iterator[None]:
    """Turn Dask's reports of work that it has given up on into errors with advice."""
    try:
        yield
    except KilledWorker as cause:
        raise Error(
            "Workers kept dying on one partition, most likely for want of memory. "
            "Use smaller partitions, or give the workers more memory."
        ) from cause
    except (CancelledError, ClosedClientError, CommClosedError) as cause:
        raise Error(
            "The cluster lost rows that it cannot compute again: it was closed, or scattered data "
            "went with a worker. With checkpoint (--checkpoint), a new fit resumes the old one."
        ) from cause


class ClusterStore:
    """Blocks on the workers, and the shards of the running chain beside them."""

    can_share = False

    def __init__(self, blocks: RemoteBlocks) -> None:
        self.block_sizes = blocks.sizes
        self._blocks = blocks
        self._link = Link(blocks.client)

    def visit(self, tasks: Sequence[Callable[[Block], Result]]) -> list[Result]:
        return self._blocks.visit(tasks)

    @contextmanager
    def packed(
        self, grouping: Grouping, positive_class: int, n_threads: int
    ) -> Iterator[ClusterRows]:
        rows = ClusterRows(self._blocks, self._link, grouping, positive_class)
        try:
            yield rows
        finally:
            rows.release()
