"""Training rows on disk, for a fit under a memory limit."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np

from dpplc._core.kernels.worker_pool import WorkerPool
from dpplc.array_types import Doubles
from dpplc.rowstore.batches import BatchStream, survey
from dpplc.rowstore.blocks import (
    Block,
    Grouping,
    Result,
    Transform,
    in_chunks,
    join_blocks,
)
from dpplc.rowstore.budget import Budget, packed_bytes
from dpplc.rowstore.preparation import Preparation, Preparer, prepare_blocks
from dpplc.rowstore.scratch import ScratchList, check_room
from dpplc.sampling.shards import Census, Part, Request, Shard, join, worker_pool

# With fewer rows than this to a group in a block, padding would take most of its shard.
_MIN_GROUP_ROWS = 32


class DiskRows:
    """The provider of shards in a scratch file, for one chain at a time.

    The first shards stay in memory, as far as ``resident_bytes`` allows.
    """

    def __init__(
        self, spilled: ScratchList[Shard], resident_bytes: int, n_groups: int, workers: WorkerPool
    ) -> None:
        self.census = Census(n_groups)
        self._resident: list[Shard] = []
        self._spilled = spilled
        self._room = resident_bytes
        self._workers = workers
        self._cancelled = False

    def add(self, shard: Shard) -> None:
        self.census.add(shard.outline)
        self._room -= shard.strips.nbytes
        (self._resident if self._room >= 0 else self._spilled).append(shard)

    def sums(self, request: Request) -> Doubles:
        return join(request, self.census.n_columns, self._parts(request))

    def cancel(self) -> None:
        self._cancelled = True

    def _parts(self, request: Request) -> Iterator[Part]:
        for number, shard in enumerate(chain(self._resident, self._spilled)):
            if self._cancelled:
                raise KeyboardInterrupt
            yield shard.sums(request, number, self._workers)


class DiskStore:
    """Blocks in one scratch file, and the shards of the running chain in another.

    ``files`` closes them. Each chain's shards overwrite the last one's, which costs the system far
    less than a new file does.

    The allocator keeps what a thread frees for that thread, or for one that starts later, and a
    limit has no room for that. So only the caller works on blocks, and all chains share one pool.
    """

    def __init__(
        self,
        blocks: Iterable[Block],
        resident_bytes: int,
        scratch_dir: Path | None,
        files: ExitStack,
    ) -> None:
        self._resident_bytes, self._scratch_dir, self._files = resident_bytes, scratch_dir, files
        self._blocks = files.enter_context(ScratchList[Block](scratch_dir))
        self._spilled = files.enter_context(ScratchList[Shard](scratch_dir))
        self._blocks.extend(blocks)
        self.block_sizes = list(map(len, self._blocks))
        most_rows = max(self.block_sizes)
        self._workers = cache(lambda count: files.enter_context(worker_pool(count, most_rows)))

    def concurrent_jobs(self, n_jobs: int, n_threads: int, n_features: int) -> int:
        return 1

    def chain_threads(self, n_chains: int, n_threads: int) -> int:
        """A provider serves one chain at a time, and has threads of its own."""
        return 1

    def visit(
        self, tasks: Sequence[Callable[[Block], Result]], n_threads: int = 1
    ) -> Iterator[Result]:
        return (task(block) for task, block in zip(tasks, self._blocks, strict=True))

    def take(self, places: Sequence[np.ndarray]) -> Iterator[Block]:
        return map(Block.take, self._blocks, places)

    def extended(self, transform: Transform, n_threads: int) -> "DiskStore":
        def extend(block: Block) -> Block:
            return replace(block, X=in_chunks(transform, block.X))

        wider = copy.copy(self)
        wider._blocks = self._files.enter_context(ScratchList[Block](self._scratch_dir))
        wider._blocks.extend(map(extend, self._blocks))
        return wider

    @contextmanager
    def packed(self, grouping: Grouping, positive_class: int, n_threads: int) -> Iterator[DiskRows]:
        self._spilled.clear()
        workers = self._workers(n_threads)
        rows = DiskRows(self._spilled, self._resident_bytes, grouping.n_groups, workers)
        for block in self._blocks:
            rows.add(grouping.pack(positive_class, block))
        yield rows


@contextmanager
def load_on_disk(
    stream: BatchStream, preparer: Preparer, budget: Budget, scratch_dir: Path | None
) -> Iterator[tuple[Preparation, DiskStore]]:
    """Read a stream twice: to learn how to prepare its rows, and to write them to disk."""
    check_room(scratch_dir, 0)
    preparation = preparer.learn(*survey(stream, preparer.max_cells), stream.visit)
    n_rows, n_groups = preparation.n_rows, preparation.n_given_groups
    budget.check(preparation.width, n_groups)
    # As they are, packed, and with any terms.
    check_room(scratch_dir, (2 + preparer.has_terms) * packed_bytes(n_rows, preparation.width))
    sizes = preparation.block_sizes(budget.block_cells)
    blocks = prepare_blocks(stream, preparation, sizes)
    if len(sizes) > 1 and n_groups * _MIN_GROUP_ROWS > sizes[-1]:
        blocks = sort_by_group(blocks, n_groups, scratch_dir)
    with ExitStack() as files:
        yield preparation, DiskStore(blocks, budget.resident_bytes, scratch_dir, files)


def sort_by_group(
    blocks: Iterable[Block], n_groups: int, scratch_dir: Path | None
) -> Iterator[Block]:
    """Yield blocks of the same sizes, each with the rows of a range of the given groups.

    This is an external counting sort. Each block is sorted and written out; each new block then
    takes the next run of rows from every one of them.
    """
    with ScratchList[Block](scratch_dir) as runs, ScratchList[np.ndarray](scratch_dir) as places:
        group_sizes = np.zeros(n_groups, np.int64)
        for block in blocks:
            runs.append(block.take(np.argsort(_groups(block), kind="stable")))
            np.add.at(group_sizes, _groups(block), 1)
        next_place = np.cumsum(group_sizes) - group_sizes
        for run in runs:
            groups = _groups(run)
            places.append(next_place[groups] + np.arange(len(run)) - groups.searchsorted(groups))
            np.add.at(next_place, groups, 1)
        stop = 0
        for size in [len(run) for run in runs]:
            start, stop = stop, stop + size
            rows = (np.arange(*place.searchsorted([start, stop])) for place in places)
            yield join_blocks([run.take(taken) for run, taken in zip(runs, rows, strict=True)])


def _groups(block: Block) -> np.ndarray:
    assert block.groups is not None
    return block.groups
