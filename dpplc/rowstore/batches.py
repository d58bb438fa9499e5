"""Read: the user's rows with labels, group ids and weights, whole or streamed, and counted."""

import mmap
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc.chunks import cut_rows
from dpplc.errors import Error
from dpplc.features import labels
from dpplc.features.cells import identities
from dpplc.features.group_ids import Ids, encode_groups, plain, settle, sort_ids
from dpplc.features.labels import MAX_CLASSES
from dpplc.features.table import (
    Column,
    Origin,
    Table,
    check_length,
    concatenate,
    find_column,
    quoted,
)
from dpplc.features.weights import ALL_ZERO, check_weights, warn_of_shares
from dpplc.readers.files import TableFile
from dpplc.readers.inputs import as_column, as_ids

# A cell of text may be a string of its own, which takes about as much as this many numbers.
_TEXT_WEIGHT = 8


@dataclass(frozen=True)
class ColumnRoles:
    """The columns of X that hold the labels, the group ids and the weights, if any do."""

    target: str | int | None
    group_column: str | int | None
    weight_column: str | int | None = None


def find_roles(y: Any, group_ids: Any, group_column: Any, sample_weight: Any) -> ColumnRoles:
    """Check the arguments that give the labels, the groups and the weights."""
    if y is None:
        raise Error("y is None. Give the labels, or the name of the column that holds them.")
    if group_column is not None and group_ids is not None:
        raise Error("Give group_ids or group_column, not both.")
    if group_column is not None and not _names_column(group_column):
        raise Error(
            "group_column must be a column's name or position; found a "
            f"{type(group_column).__name__}. Pass the ids themselves as group_ids."
        )
    return ColumnRoles(
        y if _names_column(y) else None,
        group_column,
        sample_weight if _names_column(sample_weight) else None,
    )


def _names_column(value: Any) -> bool:
    return isinstance(value, str | int | np.integer) and not isinstance(value, bool)


@dataclass(frozen=True, eq=False)
class LabelCounts:
    """The classes and the groups of some rows. Rows with no label or no weight add to neither."""

    classes: np.ndarray
    class_counts: np.ndarray
    n_unlabelled: int
    group_rows: Counter[Any]
    origin: Origin
    are_text: tuple[bool, bool]  # whether the labels, and the ids, are cells of a text file
    n_weightless: int = 0
    total_weight: float = 0.0
    is_weighted: bool = False  # whether any row that counts has a weight other than 1

    @property
    def ids(self) -> tuple[Any, ...] | None:
        return sort_ids(self.group_rows) or None

    def settled(self) -> "LabelCounts":
        """All rows' counts, checked. Only now can a file's spellings be given their meaning."""
        counted, origin, rows = self, self.origin, self.group_rows
        if self.are_text[0] and self.classes.dtype.kind == "U":
            values = settle(self.classes.tolist(), self.class_counts, origin, "The target")
            classes, places = np.unique(values, return_inverse=True)
            totals = np.bincount(places, self.class_counts).astype(np.int64)
            counted = replace(counted, classes=classes, class_counts=totals)
        if self.are_text[1] and all(isinstance(text, str) for text in rows):
            ids = settle(list(rows), np.array(list(rows.values())), origin, "The group column")
            counted = replace(counted, group_rows=Counter(map(plain, ids)))
        counted._check()
        return counted

    def _check(self) -> None:
        """Refuse labels that cannot be learned, and report the rows that have none."""
        n_rows = int(self.class_counts.sum())
        if n_rows == 0 and self.n_weightless:
            raise Error(ALL_ZERO)
        if n_rows + self.n_unlabelled == 0:
            raise Error("The table is empty: it has no rows.")
        labels.check_classes(self.classes, self.class_counts)
        labels.warn_unlabelled(self.n_unlabelled)
        warn_of_shares(self.total_weight, n_rows)


def merge_counts(part_counts: Iterable[LabelCounts]) -> LabelCounts:
    """Return the counts of all the rows, from those of each part."""
    classes, counts, n_unlabelled, ids = np.empty(0), np.empty(0, np.int64), 0, Counter[Any]()
    origin, are_text = Origin(), (False, False)
    n_weightless, total_weight, is_weighted = 0, 0.0, False
    for counted in part_counts:
        parts = [(classes, counts), (counted.classes, counted.class_counts)]
        classes = labels.merge_classes([found for found, _ in parts])
        counts = np.zeros(len(classes), np.int64)
        for found, n_rows in parts:
            np.add.at(
                counts, labels.label_codes(classes, as_column(found, "y"), len(found)), n_rows
            )
        if len(classes) > MAX_CLASSES:  # refused now, before a continuous target fills the memory
            labels.check_classes(classes, counts)
        n_unlabelled += counted.n_unlabelled
        ids.update(counted.group_rows)
        origin, are_text = counted.origin, counted.are_text
        n_weightless += counted.n_weightless
        total_weight += counted.total_weight
        is_weighted |= counted.is_weighted
    return LabelCounts(
        classes,
        counts,
        n_unlabelled,
        ids,
        origin,
        are_text,
        n_weightless,
        total_weight,
        is_weighted,
    )


@dataclass(frozen=True, eq=False)
class SurveyedRows:
    """Labelled rows and any weights: what the encoding and the scaling are learned from."""

    table: Table
    weights: NDArray[np.float32] | None

    def take(self, rows: slice | np.ndarray) -> "SurveyedRows":
        weights = None if self.weights is None else self.weights[rows]
        return SurveyedRows(self.table.take(rows), weights)


def join_surveyed(parts: Sequence[SurveyedRows]) -> SurveyedRows:
    """Stack parts of one table."""
    weights = [part.weights for part in parts if part.weights is not None]
    table = concatenate([part.table for part in parts])
    return SurveyedRows(table, np.concatenate(weights) if weights else None)


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows as the user gave them, less the ``n_weightless`` whose weight is 0."""

    table: Table
    y: Column
    group_ids: Ids | None
    weights: NDArray[np.float32] | None = None
    n_weightless: int = 0
    are_text: tuple[bool, bool] = (False, False)

    @classmethod
    def of(
        cls, table: Table, y: Any, group_ids: Any, roles: ColumnRoles, weights: Any = None
    ) -> "Batch":
        """Take labels, ids and weights from the table's own columns where ``roles`` names them."""
        origin, keys = table.origin, (roles.target, roles.group_column)
        y = as_column(y, "y") if keys[0] is None else identities(table.column(keys[0]), origin)
        check_length("y", len(y.values), len(table))
        if keys[1] is not None:
            group_ids = identities(table.column(keys[1]), origin)
        are_text = (
            origin.is_text_file and keys[0] is not None,
            origin.is_text_file and keys[1] is not None,
        )
        batch = cls(table, y, None if group_ids is None else as_ids(group_ids), are_text=are_text)
        if roles.weight_column is not None:
            _check_one_role(table, roles.weight_column, (roles.target, roles.group_column))
            return batch._weighted(table.column(roles.weight_column))
        return batch if weights is None else batch._weighted(as_column(weights, "sample_weight"))

    def _weighted(self, column: Column) -> "Batch":
        n_rows, ids = len(self.table), self.group_ids
        weights = check_weights(column, n_rows, self.table.origin)
        kept = np.flatnonzero(weights)
        if len(kept) == n_rows:
            return replace(self, weights=weights)
        if isinstance(ids, Column):
            check_length("group_ids", len(ids.values), n_rows)
            ids = ids.take(kept)
        elif ids is not None:
            check_length("group_ids", len(ids), n_rows)
            ids = [ids[row] for row in kept.tolist()]
        y, n_weightless = self.y.take(kept), n_rows - len(kept)
        return Batch(self.table.take(kept), y, ids, weights[kept], n_weightless, self.are_text)

    def surveyed(self) -> SurveyedRows:
        """The rows that have a label, without it."""
        return SurveyedRows(self.table, self.weights).take(self.labelled())

    def labelled(self) -> slice | np.ndarray:
        """The rows that have a label."""
        missing = self.y.missing()
        return np.flatnonzero(~missing) if missing.any() else slice(None)

    def count_labels(self) -> LabelCounts:
        classes, codes = labels.distinct_labels(self.y)
        counts = np.bincount(codes + 1, minlength=len(classes) + 1)
        ids = Counter[Any]()
        if self.group_ids is not None:
            found, places = encode_groups(self.group_ids, len(self.table), self.table.origin)
            used = np.bincount(places[self.labelled()], minlength=len(found))
            ids.update({found[k]: int(used[k]) for k in np.flatnonzero(used).tolist()})
        total, is_weighted = counts[1:].sum(), False
        if self.weights is not None:
            weights = self.weights[self.labelled()]
            total, is_weighted = weights.sum(dtype=np.float64), bool((weights != 1).any())
        classes_and_groups = classes, counts[1:], int(counts[0]), ids
        weighing = self.n_weightless, float(total), is_weighted
        return LabelCounts(*classes_and_groups, self.table.origin, self.are_text, *weighing)


def _check_one_role(table: Table, key: str | int, others: Iterable[str | int | None]) -> None:
    index = find_column(table.names, key)
    if any(other is not None and find_column(table.names, other) == index for other in others):
        raise Error(
            f"Column {quoted(table.names[index])} cannot hold both the weights and the labels "
            "or the groups."
        )


def rows_of(cells: Any, rows: slice) -> Any:
    """A run of the labels, ids or weights that were given beside X; None if none were."""
    return None if cells is None else getattr(cells, "iloc", cells)[rows]


def sliceable(cells: Any, name: str) -> Any:
    """Labels, ids or weights that were given beside X, in a form that `rows_of` can cut."""
    if cells is None or isinstance(cells, list | tuple) or len(getattr(cells, "shape", ())):
        return cells
    return list(cells) if isinstance(cells, Iterator) else as_column(cells, name).to_numpy()


@dataclass(frozen=True, eq=False)
class BatchStream:
    """A file or a table, with any labels, ids and weights that were given beside it."""

    source: TableFile | Table
    y: Any
    group_ids: Any
    weights: Any
    roles: ColumnRoles
    batch_bytes: int

    def __iter__(self) -> Iterator[Batch]:
        beside = {"y": self.y, "group_ids": self.group_ids, "sample_weight": self.weights}
        lengths = {name: len(cells) for name, cells in beside.items() if cells is not None}
        start = 0
        for table in self._tables():
            rows = slice(start, start := start + len(table))
            if start <= min(lengths.values(), default=start):
                y, group_ids, weights = (rows_of(cells, rows) for cells in beside.values())
                yield Batch.of(table, y, group_ids, self.roles, weights)
            for cells in (table.data, *beside.values()):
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
        self.parts: list[SurveyedRows] = []
        self._keys = np.empty(0)
        self._max_cells = max_cells
        self._is_full = False
        self._generator = np.random.default_rng(0)

    def add(self, rows: SurveyedRows) -> None:
        table = rows.table
        n_kept = max(1, self._max_cells // _row_weight(table))
        keys = self._generator.random(len(table))
        entering = np.flatnonzero(keys < (self._keys.max() if self._is_full else 1))
        self._keys = np.concatenate([self._keys, keys[entering]])
        self.parts = [join_surveyed([*self.parts, rows.take(entering)])]
        if len(self._keys) > n_kept:
            self._is_full = True
            kept = np.sort(np.argpartition(self._keys, n_kept)[:n_kept])
            self.parts, self._keys = [self.parts[0].take(kept)], self._keys[kept]


def _row_weight(table: Table) -> int:
    """The memory of a sampled row, in numeric cells. It has a key and a position, too."""
    columns = () if table.is_matrix else table.data
    return 2 + len(table.names) + _TEXT_WEIGHT * sum(column.is_coded for column in columns)


def survey(stream: BatchStream, max_cells: int) -> tuple[LabelCounts, SurveyedRows]:
    """Read a stream once. Return its checked counts and a uniform sample of its labelled rows."""
    reservoir = _Reservoir(max_cells)

    def read(batch: Batch) -> LabelCounts:
        reservoir.add(batch.surveyed())
        return batch.count_labels()

    return merge_counts(map(read, stream)).settled(), reservoir.parts[0]
