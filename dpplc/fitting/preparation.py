"""Turns the user's rows into blocks: labels and groups coded, features encoded and scaled."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpplc.fitting.batches import Batch, Roles, Tally
from dpplc.fitting.blocks import CHUNK_CELLS, Block, cut_rows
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
        """Return a hash of what the blocks leave out: labels, ids, names and units."""
        names = (self.classes.tolist(), self.group_ids, self.encoding.feature_names)
        units = self.scaling.center.tobytes() + self.scaling.scale.tobytes()
        return hashlib.sha256(ascii(names).encode() + units).digest()


def learn_preparation(tally: Tally, table: Table, roles: Roles, max_cells: int) -> Preparation:
    """Learn from the tally of all rows, and from a table of all or some of the labelled ones.

    The scaling sees at most ``max_cells`` values.
    """
    encoding = learn_encoding(table, target=roles.target, group_column=roles.group_column)
    n_kept = max(1, max_cells // len(encoding.features))
    if len(table) > n_kept:
        table = table.take(choose_rows([len(table)], n_kept)[0])
    scaling = learn_scaling(encoding.transform(table))
    return Preparation(tally.classes, tally.class_counts, tally.ids, encoding, scaling)
