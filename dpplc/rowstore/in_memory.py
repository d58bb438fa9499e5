"""Training rows in memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from dpplc.chunks import cut_rows
from dpplc.features.sparse import NARROW_FEATURES, is_mostly_zeros, with_columns
from dpplc.rowstore.batches import Batch
from dpplc.rowstore.blocks import Block, Grouping, Result, Transform, in_chunks
from dpplc.rowstore.budget import MAX_BLOCK_CELLS, check_rows_fit, packed_bytes
from dpplc.rowstore.preparation import Preparation, Preparer, Reader
from dpplc.sampling.shards import MemoryRows
from dpplc.threads import map_ahead

# So few rows stay in the cache from their encoding to their packing. A shard has more only so that
# each group has enough of them to pay for its padding and its sums.
_SHARD_ROWS = 1 << 16
_SHARD_GROUP_ROWS = 512
# Each thread that packs holds a shard's rows, so only a few may if those are a whole block.
_THREADS_ON_BLOCKS = 3
# Given groups can be very many, and joining shards costs time for each, so their blocks are larger.
_GIVEN_GROUPS_FACTOR = 6
# Rows of codes are narrower than their one-hot width, which only the compact model spreads out.
_CODES_FACTOR = 4
# The chains of so many classes read the same extended rows. Of more, each adds only what it needs,
# so their blocks need not shrink to make room for all the classes' terms.
MOST_SHARING = 32
# The most values that are kept so as not to look them up again for each parse.
_ADDED_CELLS = 1 << 24
# Jobs run side by side, each with its own packed rows, only while those add up to this little.
_SIDE_BY_SIDE_CELLS = 1 << 23


@dataclass(frozen=True)
class MemoryStore:
    """Rows that are ``held`` if they are few or sparse.

    Others are encoded when they are read, so that the packed rows are the only copy.
    """

    read: Reader
    block_sizes: Sequence[int]
    held: Block | None = None

    @classmethod
    def holding(cls, block: Block, sizes: Sequence[int] | None = None) -> "MemoryStore":
        return cls(block.take, sizes or [len(block)], block)

    def concurrent_jobs(self, n_jobs: int, n_threads: int, n_features: int) -> int:
        width = min(n_jobs, n_threads)
        return width if width * sum(self.block_sizes) * n_features <= _SIDE_BY_SIDE_CELLS else 1

    def chain_threads(self, n_chains: int, n_threads: int) -> int:
        return n_threads

    def visit(
        self, tasks: Sequence[Callable[[Block], Result]], n_threads: int = 1
    ) -> Iterator[Result]:
        jobs = zip(tasks, self._runs(max(self.block_sizes)), strict=True)
        n_threads = min(n_threads, len(tasks), _THREADS_ON_BLOCKS)
        return map_ahead(lambda job: job[0](self.read(job[1])), jobs, n_threads)

    def take(self, places: Sequence[np.ndarray]) -> list[Block]:
        starts = accumulate(self.block_sizes, initial=0)
        return [self.read(rows + start) for rows, start in zip(places, starts, strict=False)]

    def extended(self, transform: Transform, n_threads: int) -> "MemoryStore":
        """Keep the columns that are added to the first rows, and work out the others' when read."""
        probe = self.read(slice(0, 1)).X
        n_features, n_added = probe.shape[1], transform(probe).shape[1] - probe.shape[1]
        held = self.held if isinstance(probe, np.ndarray) else None
        if held is not None and len(held) * (n_features + n_added) <= _ADDED_CELLS:
            runs = cut_rows(len(held), _SHARD_ROWS // 8)
            parts = map_ahead(transform, (held.X[rows] for rows in runs), min(n_threads, len(runs)))
            return replace(self, read=replace(held, X=np.vstack(list(parts))).take)
        n_kept = min(sum(self.block_sizes), _ADDED_CELLS // max(n_added, 1))
        added = np.empty((n_kept, n_added), np.float32)

        def keep(rows: slice) -> None:
            added[rows] = in_chunks(lambda X: transform(X)[:, n_features:], self.read(rows).X)

        def read(rows: slice | np.ndarray) -> Block:
            block = self.read(rows)
            if isinstance(rows, slice) and rows.stop <= n_kept:
                return replace(block, X=with_columns(block.X, added[rows]))
            return replace(block, X=in_chunks(transform, block.X))

        runs = cut_rows(n_kept, min(_SHARD_ROWS // 8, *self.block_sizes[:1]))
        list(map_ahead(keep, runs, min(n_threads, len(runs))))
        return replace(self, read=read)

    @contextmanager
    def packed(
        self, grouping: Grouping, positive_class: int, n_threads: int
    ) -> Iterator[MemoryRows]:
        most = max(_SHARD_ROWS, _SHARD_GROUP_ROWS * grouping.n_groups)
        runs = self._runs(most)
        n_threads = min(n_threads, len(runs), _THREADS_ON_BLOCKS * -(-self.block_sizes[0] // most))
        shards = map_ahead(
            lambda rows: grouping.pack(positive_class, self.read(rows)), runs, n_threads
        )
        yield MemoryRows(list(shards), grouping.n_groups)

    def _runs(self, most: int) -> list[slice]:
        """Cut each block into runs of at most so many rows."""
        return [
            slice(start + run.start, start + run.stop)
            for start, stop in pairwise(accumulate(self.block_sizes, initial=0))
            for run in cut_rows(stop - start, most)
        ]


def load_in_memory(batch: Batch, preparer: Preparer) -> tuple[Preparation, MemoryStore]:
    """Prepare rows that are all at hand."""
    if not batch.table.is_sparse_matrix:
        check_rows_fit(packed_bytes(len(batch.table), len(batch.table.names)), "these rows")
    preparation = preparer.learn(batch.count_labels().settled(), surveyed := batch.surveyed())
    is_sparse = preparer.has_terms and is_mostly_zeros(preparation.encoding, surveyed.table)
    del surveyed
    width = NARROW_FEATURES if is_sparse else preparation.width
    check_rows_fit(packed_bytes(preparation.n_rows, width), "these rows")
    is_grouped = preparation.group_ids is not None
    narrowing = min(preparation.width // preparation.n_features, _CODES_FACTOR)
    if (n_classes := len(preparation.classes)) > MOST_SHARING:
        narrowing = max(narrowing, n_classes // MOST_SHARING)
    narrowing = preparer.settled("block factor", lambda: narrowing if preparer.has_terms else 1)
    sizes = preparation.block_sizes(
        MAX_BLOCK_CELLS * (_GIVEN_GROUPS_FACTOR if is_grouped else narrowing)
    )
    # A shard pads each of its groups, so a group should lie in as few shards as it can.
    by_group = is_grouped and len(sizes) > 1
    read, n_rows = preparation.reader(batch, by_group=by_group, sparsely=is_sparse)
    if is_sparse or len(sizes) == 1:
        return preparation, MemoryStore.holding(read(slice(0, n_rows)), sizes)
    return preparation, MemoryStore(read, sizes)
