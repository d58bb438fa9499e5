"""The user's rows as a stream of batches that can be read more than once."""

import mmap
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpplc.errors import Error
from dpplc.fitting.batches import Batch, Roles, Tally, merge_tallies, rows_of
from dpplc.fitting.blocks import Block, cut_rows
from dpplc.fitting.preparation import Preparation
from dpplc.fitting.reblocking import recut
from dpplc.tables.files import TableFile
from dpplc.tables.inputs import check_length
from dpplc.tables.table import Table, concatenate

# A cell of text may be a string of its own, which takes about as much as this many numbers.
_TEXT_WEIGHT = 8


@dataclass(frozen=True, eq=False)
class Stream:
    """A file or a table, with any labels and ids that were given beside it."""

    source: TableFile | Table
    y: Any
    group_ids: Any
    roles: Roles
    batch_bytes: int

    def __iter__(self) -> Iterator[Batch]:
        beside = {"y": self.y, "group_ids": self.group_ids}
        lengths = {name: len(cells) for name, cells in beside.items() if cells is not None}
        start = 0
        for table in self._tables():
            rows = slice(start, start := start + len(table))
            if start <= min(lengths.values(), default=start):
                yield Batch.of(
                    table, rows_of(self.y, rows), rows_of(self.group_ids, rows), self.roles
                )
            for cells in (table.data, self.y, self.group_ids):
                _release_pages(cells)
        if arrow := sys.modules.get("pyarrow"):  # its allocator would hold on to what it read
            arrow.default_memory_pool().release_unused()
        for name, length in lengths.items():
            check_length(name, length, start)

    def _tables(self) -> Iterator[Table]:
        if isinstance(self.source, TableFile):
            return self.source.batches(self.batch_bytes)
        n_rows = self.batch_bytes // (8 * len(self.source.names))
        return map(self.source.take, cut_rows(len(self.source), n_rows))


def _release_pages(cells: Any) -> None:
    """Hand back the pages of a memory-mapped array, which would count as the process's memory."""
    mode = None
    while isinstance(cells, np.ndarray):
        mode, cells = getattr(cells, "mode", mode), cells.base
    # Only the pages of a shared map can be read again; a private one may hold changes.
    if isinstance(cells, mmap.mmap) and mode in ("r", "r+", "w+") and hasattr(cells, "madvise"):
        cells.madvise(mmap.MADV_DONTNEED)


class _Reservoir:
    """A uniform sample of any number of rows: those that draw the smallest random keys."""

    def __init__(self, max_cells: int) -> None:
        self.tables: list[Table] = []
        self._keys = np.empty(0)
        self._max_cells = max_cells
        self._is_full = False
        self._generator = np.random.default_rng(0)

    def add(self, table: Table) -> None:
        n_kept = max(1, self._max_cells // _row_weight(table))
        keys = self._generator.random(len(table))
        entering = np.flatnonzero(keys < (self._keys.max() if self._is_full else 1))
        self._keys = np.concatenate([self._keys, keys[entering]])
        self.tables = [concatenate([*self.tables, table.take(entering)])]
        if len(self._keys) > n_kept:
            self._is_full = True
            kept = np.sort(np.argpartition(self._keys, n_kept)[:n_kept])
            self.tables, self._keys = [self.tables[0].take(kept)], self._keys[kept]


def _row_weight(table: Table) -> int:
    """The memory of a sampled row, in numeric cells. It has a key and a position, too."""
    columns = () if isinstance(table.data, np.ndarray) else table.data
    return 2 + len(table.names) + _TEXT_WEIGHT * sum(column.is_coded for column in columns)


def survey(stream: Stream, max_cells: int) -> tuple[Tally, Table]:
    """Read a stream once. Return its checked tally and a uniform sample of its labelled rows."""
    reservoir = _Reservoir(max_cells)

    def read(batch: Batch) -> Tally:
        reservoir.add(batch.table.take(batch.labelled()))
        return batch.tally()

    tally = merge_tallies(map(read, stream))
    tally.check()
    return tally, reservoir.tables[0]


def block_sizes(n_rows: int, n_features: int, max_cells: int) -> list[int]:
    """Return the sizes of equal blocks of at most ``max_cells`` values."""
    return [run.stop - run.start for run in cut_rows(n_rows, max_cells // n_features)]


def prepare_blocks(stream: Stream, preparation: Preparation, sizes: list[int]) -> Iterator[Block]:
    """Read a stream again, as blocks of the given sizes."""
    return recut(_prepare(stream, preparation, max(sizes)), sizes)


def _prepare(stream: Stream, preparation: Preparation, most_rows: int) -> Iterator[Block]:
    changed = Error("The input changed while it was being read. Fit on a copy that stays the same.")
    unread = preparation.class_counts.copy()
    for batch in stream:
        rows = preparation.code(batch)
        unread -= np.bincount(rows.codes, minlength=len(unread))
        if np.any(unread < 0) or (rows.groups is not None and np.any(rows.groups < 0)):
            raise changed
        for run in cut_rows(len(rows), most_rows):
            yield preparation.block(rows.take(run))
    if unread.any():
        raise changed
