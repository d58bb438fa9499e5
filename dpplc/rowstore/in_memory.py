"""Training rows in memory."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from dpplc.rowstore.batches import Batch
from dpplc.rowstore.blocks import Block, Grouping, Result
from dpplc.rowstore.budget import MAX_BLOCK_CELLS, check_rows_fit, packed_bytes
from dpplc.rowstore.preparation import Preparation, Preparer
from dpplc.sampling.shards import MemoryRows

# Each thread that packs holds a block of its own, so more of them would add to the peak memory.
_MAX_PACKING_THREADS = 3
# Given groups can be very many, and joining shards costs time for each, so their blocks are larger.
_GIVEN_GROUPS_FACTOR = 6
# Rows of codes are narrower than their one-hot width, which only the compact model spreads out.
_CODES_FACTOR = 4


@dataclass(frozen=True)
class MemoryStore:
    """Blocks that are made when they are needed, so that the packed rows are the only copy."""

    makers: Sequence[Callable[[], Block]]
    block_sizes: Sequence[int]
    can_share: ClassVar[bool] = True

    @classmethod
    def holding(cls, block: Block) -> "MemoryStore":
        """Return the store of one block that already exists."""
        return cls([lambda: block], [len(block)])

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
    counted = batch.count_labels().settled()
    preparation = preparer.learn(counted, batch.surveyed())
    check_rows_fit(packed_bytes(preparation.n_rows, preparation.width), "these rows")
    is_grouped = preparation.group_ids is not None
    narrowing = min(preparation.width // preparation.n_features, _CODES_FACTOR)
    sizes = preparation.block_sizes(
        MAX_BLOCK_CELLS * (_GIVEN_GROUPS_FACTOR if is_grouped else narrowing)
    )
    # A shard pads each of its groups, so a group should lie in as few shards as it can.
    makers = preparation.block_makers(batch, max(sizes), by_group=is_grouped)
    if len(makers) == 1:  # small enough to keep
        return preparation, MemoryStore.holding(makers[0]())
    return preparation, MemoryStore(makers, sizes)
