"""Training rows in memory."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from dpplc.chunks import cut_rows
from dpplc.rowstore.batches import Batch
from dpplc.rowstore.blocks import Block, Grouping, Result
from dpplc.rowstore.budget import MAX_BLOCK_CELLS, check_rows_fit, packed_bytes
from dpplc.rowstore.preparation import CodedRows, Preparation, Preparer
from dpplc.sampling.shards import MemoryRows

# Each thread that packs holds a block of its own, so more of them would add to the peak memory.
_MAX_PACKING_THREADS = 3
# Given groups can be very many, and joining shards costs time for each, so their blocks are larger.
_GIVEN_GROUPS_FACTOR = 6


@dataclass(frozen=True)
class MemoryStore:
    """Blocks that are made when they are needed, so that the packed rows are the only copy."""

    makers: Sequence[Callable[[], Block]]
    block_sizes: Sequence[int]
    can_share: ClassVar[bool] = True

    @classmethod
    def holding(cls, blocks: Sequence[Block]) -> "MemoryStore":
        """A store of blocks that already exist."""
        return cls([partial(block.take, slice(None)) for block in blocks], list(map(len, blocks)))

    def visit(self, tasks: Sequence[Callable[[Block], Result]]) -> Iterator[Result]:
        return (task(make()) for task, make in zip(tasks, self.makers, strict=True))

    @contextmanager
    def packed(
        self, grouping: Grouping, positive_class: int, n_threads: int
    ) -> Iterator[MemoryRows]:
        n_threads = min(n_threads, len(self.makers), _MAX_PACKING_THREADS)
        with ThreadPoolExecutor(n_threads, "dpplc-pack") as pool:
            each = pool.map if n_threads > 1 else map
            shards = list(each(lambda make: grouping.pack(positive_class, make()), self.makers))
        yield MemoryRows(shards, grouping.n_groups)


def load_in_memory(batch: Batch, preparer: Preparer) -> tuple[Preparation, MemoryStore]:
    """Prepare rows that are all at hand."""
    check_rows_fit(packed_bytes(len(batch.table), len(batch.table.names)), "these rows")
    counted = batch.count_labels()
    counted.check()
    preparation = preparer.learn(counted, batch.table.take(batch.labelled()))
    rows = preparation.code(batch)
    check_rows_fit(packed_bytes(len(rows), preparation.n_features), "these rows")
    most_cells = MAX_BLOCK_CELLS * (1 if rows.groups is None else _GIVEN_GROUPS_FACTOR)
    runs = cut_rows(len(rows), most_cells // preparation.n_features)
    if len(runs) == 1:
        return preparation, MemoryStore.holding([preparation.block(rows)])
    # A shard pads each of its groups, so a group should lie in as few shards as it can.
    order = None if rows.groups is None else np.argsort(rows.groups, kind="stable")
    makers = [
        partial(_block, preparation, rows, run if order is None else order[run]) for run in runs
    ]
    return preparation, MemoryStore(makers, [run.stop - run.start for run in runs])


def _block(preparation: Preparation, rows: CodedRows, which: slice | np.ndarray) -> Block:
    return preparation.block(rows.take(which))
