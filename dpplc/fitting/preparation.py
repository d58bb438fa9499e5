"""Turns the user's rows into blocks: labels and groups coded, features encoded and scaled."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpplc.fitting.batches import Batch, Roles, Tally
from dpplc.fitting.blocks import CHUNK_CELLS, Block, cut_rows
from dpplc.fitting.checkpoint import Checkpoint
from dpplc.fitting.subset import choose_rows
from dpplc.tables.encoding import Encoding
from dpplc.tables.groups import group_codes
from dpplc.tables.labels import label_codes
from dpplc.tables.learning import learn_encoding
from dpplc.tables.scaling import Scaling, learn_scaling
from dpplc.tables.table import Table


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
        if self.group_ids is not None:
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

    roles: Roles
    max_cells: int
    checkpoint: Checkpoint | None = None

    def learn(self, tally: Tally, table: Table) -> Preparation:
        """Learn from the tally of all rows, and from a table of all or some labelled ones."""
        encoding = learn_encoding(
            table, target=self.roles.target, group_column=self.roles.group_column
        )
        n_kept = max(1, self.max_cells // len(encoding.features))
        if len(table) > n_kept:
            table = table.take(choose_rows([len(table)], n_kept)[0])
        encoding, scaling = self._as_before(encoding, learn_scaling(encoding.transform(table)))
        return Preparation(tally.classes, tally.class_counts, tally.ids, encoding, scaling)

    def _as_before(self, encoding: Encoding, scaling: Scaling) -> tuple[Encoding, Scaling]:
        """Return those of the checkpoint, to which its draws belong, if there is one."""
        if self.checkpoint is None:
            return encoding, scaling
        self.checkpoint.keep("features", (encoding, scaling))
        before = self.checkpoint.recall("features")
        if _columns(before[0]) != _columns(encoding):
            raise self.checkpoint.refusal("from other data, with other columns")
        return before


def _columns(encoding: Encoding) -> tuple[object, ...]:
    columns = [(source.name, source.kind) for source in encoding.sources]
    return columns, encoding.target, encoding.group_column
