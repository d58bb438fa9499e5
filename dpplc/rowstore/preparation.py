"""Encode: turns batches into blocks, with labels and groups coded and features scaled."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpplc.chunks import CHUNK_CELLS, choose_rows, cut_rows
from dpplc.errors import Error
from dpplc.features.encoding import Encoding, learn_encoding
from dpplc.features.group_ids import group_codes
from dpplc.features.labels import label_codes
from dpplc.features.scaling import Scaling, learn_scaling
from dpplc.features.table import Table
from dpplc.rowstore.batches import Batch, BatchStream, ColumnRoles, LabelCounts
from dpplc.rowstore.blocks import Block, recut


@dataclass(frozen=True, eq=False)
class CodedRows:
    """Labelled rows whose features are not yet encoded."""

    table: Table
    codes: NDArray[np.int32]
    groups: NDArray[np.int32] | None

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: slice | np.ndarray) -> "CodedRows":
        groups = None if self.groups is None else self.groups[rows]
        return CodedRows(self.table.take(rows), self.codes[rows], groups)


@dataclass(frozen=True, eq=False)
class Preparation:
    """All that is learned from the rows before any is sampled."""

    classes: np.ndarray
    class_counts: NDArray[np.int64]
    group_ids: tuple | None
    encoding: Encoding
    scaling: Scaling

    @property
    def n_features(self) -> int:
        return len(self.encoding.features)

    @property
    def n_given_groups(self) -> int:
        return len(self.group_ids or ())

    def code(self, batch: Batch) -> CodedRows:
        """Code a batch's labels and groups, and leave out its rows with no label."""
        n_rows = len(batch.table)
        codes = label_codes(self.classes, batch.y, n_rows)
        groups = None
        if self.group_ids is not None and batch.group_ids is not None:
            groups = group_codes(self.group_ids, batch.group_ids, n_rows)
        return CodedRows(batch.table, codes, groups).take(batch.labelled())

    def block(self, rows: CodedRows) -> Block:
        """Encode and scale, a chunk at a time so that float64 features are never held in full."""
        X = np.empty((len(rows), self.n_features), np.float32)
        table = self.encoding.align(rows.table)
        # A wide table pays for each column of each chunk, so its chunks cannot be tiny.
        for chunk in cut_rows(len(rows), max(CHUNK_CELLS // self.n_features, 512)):
            X[chunk] = self.scaling.transform(self.encoding.transform(table.take(chunk)))
        return Block(X, rows.codes, rows.groups)

    def digest(self) -> bytes:
        """Return a hash of what the blocks leave out: the labels and the ids."""
        return hashlib.sha256(ascii((self.classes.tolist(), self.group_ids)).encode()).digest()


@dataclass(frozen=True)
class Preparer:
    """Learns a fit's `Preparation`. Its scaling sees at most ``max_cells`` values."""

    roles: ColumnRoles
    max_cells: int
    # Hears what was learned, and returns what to use: a resumed fit keeps its earlier features.
    remember: Callable[[Encoding, Scaling], tuple[Encoding, Scaling]] | None = None

    def learn(self, counted: LabelCounts, table: Table) -> Preparation:
        """Learn from the counts of all rows, and from a table of all or some labelled ones."""
        encoding = learn_encoding(
            table, target=self.roles.target, group_column=self.roles.group_column
        )
        n_kept = max(1, self.max_cells // len(encoding.features))
        if len(table) > n_kept:
            table = table.take(choose_rows([len(table)], n_kept)[0])
        scaling = learn_scaling(encoding.transform(table))
        if self.remember is not None:
            encoding, scaling = self.remember(encoding, scaling)
        return Preparation(counted.classes, counted.class_counts, counted.ids, encoding, scaling)


def block_sizes(n_rows: int, n_features: int, max_cells: int) -> list[int]:
    """Return the sizes of equal blocks of at most ``max_cells`` values."""
    return [run.stop - run.start for run in cut_rows(n_rows, max_cells // n_features)]


def prepare_blocks(
    stream: BatchStream, preparation: Preparation, sizes: list[int]
) -> Iterator[Block]:
    """Read a stream again, as blocks of the given sizes."""
    return recut(_prepare(stream, preparation, max(sizes)), sizes)


def _prepare(stream: BatchStream, preparation: Preparation, most_rows: int) -> Iterator[Block]:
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
