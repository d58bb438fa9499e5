"""Read: the user's rows with labels, group ids and weights, whole or streamed, and counted."""

import mmap
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles, Singles
from dpplc.chunks import cut_rows
from dpplc.errors import Error
from dpplc.features import labels
from dpplc.features.gaps import identities
from dpplc.features.group_ids import Ids, _distinct, encode_groups, plain, settle, sort_ids
from dpplc.features.labels import MAX_CLASSES
from dpplc.features.learning import ColumnRoles, tells_rows_apart
from dpplc.features.table import (
    Column,
    Origin,
    Table,
    as_text,
    check_length,
    concatenate,
)
from dpplc.features.weights import ALL_ZERO, WeightKind, WeightSums, check_weights, infer_kind
from dpplc.readers.files import TableFile
from dpplc.readers.inputs import as_column, as_ids

# A cell of text may be a string of its own, which takes about as much as this many numbers.
_TEXT_WEIGHT = 8
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # odd, with its bits well spread

Result = TypeVar("Result")

# What is given beside X, by the name of its argument, in the order in which `Batch.of` takes it.
Beside: TypeAlias = dict[str, Any]


def find_roles(
    y: Any, group_ids: Any, group_column: Any, sample_weight: Any, by: Any, latest: Any
) -> tuple[ColumnRoles, Beside]:
    """Sort the arguments into those that name columns of X, and those that hold values."""
    if y is None:
        raise Error("y is None. Give the labels, or the name of the column that holds them.")
    if group_column is not None and group_ids is not None:
        raise Error("Give group_ids or group_column, not both.")
    if by is not None and latest is not None:
        raise Error("Give hold_out_by or hold_out_latest, not both.")
    advice = {"group_column": " Pass the ids themselves as group_ids.", "hold_out_latest": ""}
    for name, key in zip(advice, (group_column, latest), strict=True):
        if key is not None and not _names_column(key):
            raise Error(
                f"{name} must be a column's name or position; found a "
                f"{type(key).__name__}.{advice[name]}"
            )
    target, weights, units = (c if _names_column(c) else None for c in (y, sample_weight, by))
    y, sample_weight, by = (None if _names_column(c) else c for c in (y, sample_weight, by))
    beside = {"y": y, "group_ids": group_ids, "sample_weight": sample_weight, "hold_out_by": by}
    return ColumnRoles(target, group_column, weights, units, latest), beside


def _names_column(value: Any) -> bool:
    return isinstance(value, str | int | np.integer) and not isinstance(value, bool)


@dataclass(frozen=True, eq=False)
class LabelCounts:
    """The classes and the groups of some rows. Rows with no label or no weight add to neither."""

    classes: np.ndarray
    sums: WeightSums
    n_unlabelled: int
    group_rows: Counter[Any]
    origin: Origin
    are_text: tuple[bool, bool]  # whether the labels, and the ids, are cells of a text file
    n_weightless: int = 0
    order: tuple[str, ...] = ()  # of the labels, if they are an ordered category
    ends: tuple[Any, ...] = ()  # the labels of the first row and of the last

    @property
    def class_counts(self) -> NDArray[np.int64]:
        return self.sums.rows.astype(np.int64)

    @property
    def ids(self) -> tuple[Any, ...] | None:
        return sort_ids(self.group_rows) or None

    def settled(self) -> "LabelCounts":
        """All rows' counts, checked. Only now can a file's spellings be given their meaning."""
        counted, origin, rows = self, self.origin, self.group_rows
        if self.are_text[0] and self.classes.dtype.kind == "U":
            values = settle(self.classes.tolist(), self.class_counts, origin, "The target")
            classes, places = np.unique(values, return_inverse=True)
            sums = WeightSums.joined([(self.sums, places)], len(classes))
            counted = replace(counted, classes=classes, sums=sums)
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
        stood_for = self.sums.total if self.sums.may_be_counts else self.sums.rows
        if self.are_text[0]:
            labels.check_ends(self.classes, stood_for, self.ends, self.origin)
        labels.check_classes(self.classes, stood_for.astype(np.int64))
        labels.warn_unlabelled(self.n_unlabelled)


def merge_counts(part_counts: Iterable[LabelCounts]) -> LabelCounts:
    """Return the counts of all the rows, from those of each part."""
    sums = WeightSums.joined([], 0)
    merged = LabelCounts(np.empty(0), sums, 0, Counter(), Origin(), (False, False))
    for counted in part_counts:
        classes = labels.merge_classes([merged.classes, counted.classes])
        parts = [
            (p.sums, labels.label_codes(classes, as_column(p.classes, "y"), len(p.classes)))
            for p in (merged, counted)
        ]
        merged.group_rows.update(counted.group_rows)
        merged = replace(
            counted,
            classes=classes,
            sums=WeightSums.joined(parts, len(classes)),
            n_unlabelled=merged.n_unlabelled + counted.n_unlabelled,
            group_rows=merged.group_rows,
            n_weightless=merged.n_weightless + counted.n_weightless,
            ends=(*(merged.ends or counted.ends)[:1], *(counted.ends or merged.ends)[1:]),
        )
        if len(classes) > MAX_CLASSES:  # refused now, before a continuous target fills the memory
            labels.check_classes(classes, merged.class_counts)
    return merged


@dataclass(frozen=True, eq=False)
class SurveyedRows:
    """Labelled rows and any weights: what the encoding and the scaling are learned from.

    Weighted rows have ``tags``: a hash of each one's label, and of its group.
    """

    table: Table
    weights: Singles | None
    tags: NDArray[np.uint32] | None

    def take(self, rows: slice | np.ndarray) -> "SurveyedRows":
        others = (None if part is None else part[rows] for part in (self.weights, self.tags))
        return SurveyedRows(self.table.take(rows), *others)  # type: ignore[arg-type]

    def weight_kind(self, sums: WeightSums, roles: ColumnRoles) -> WeightKind:
        """Tell what the weights mean, given the sums of all of them."""
        if self.tags is None or not sums.may_be_counts:
            return "relative"
        table, patterns = self.table, self.tags[:, 1].astype(np.uint64)
        others = set(roles.names(table).values())
        for column in (table.column_at(k) for k, n in enumerate(table.names) if n not in others):
            if column.kind != "drop" and not tells_rows_apart(column):
                values = column.values
                values = values if column.kind == "date" else np.add(values, 0, dtype=np.float64)
                patterns = (patterns ^ values.view(np.uint64)) * _MIXER
                patterns ^= patterns >> np.uint64(32)
        return infer_kind(sums, patterns, self.tags[:, 0])


def join_surveyed(parts: Sequence[SurveyedRows]) -> SurveyedRows:
    """Stack parts of one table."""
    table = concatenate([part.table for part in parts])
    if parts[0].weights is None:
        return SurveyedRows(table, None, None)
    weights, tags = zip(*((part.weights, part.tags) for part in parts), strict=True)
    return SurveyedRows(table, np.concatenate(weights), np.concatenate(tags))


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows as the user gave them, less the ``n_weightless`` whose weight is 0."""

    table: Table
    y: Column
    group_ids: Ids | None
    weights: Singles | None = None
    units: Ids | None = None  # the ids to hold out by
    n_weightless: int = 0
    are_text: tuple[bool, bool] = (False, False)

    @classmethod
    def of(
        cls,
        table: Table,
        roles: ColumnRoles,
        y: Any,
        group_ids: Any = None,
        weights: Any = None,
        units: Any = None,
    ) -> "Batch":
        """Take each of these from the table's own column where ``roles`` names one."""
        origin, names = table.origin, roles.names(table)

        def ids(role: str, cells: Any, name: str) -> Ids | None:
            if role in names:
                return identities(table.column(names[role]), origin)
            if cells is not None:
                cells = as_ids(cells)
                check_length(name, len(getattr(cells, "values", cells)), len(table))
            return cells

        if "target" in names:
            y = identities(table.column(names["target"]), origin)
        check_length("y", len((y := as_column(y, "y")).values), len(table))
        batch = cls(
            table,
            y,
            ids("group_column", group_ids, "group_ids"),
            units=ids("hold_out_column", units, "hold_out_by"),
            are_text=(
                origin.is_text_file and "target" in names,
                origin.is_text_file and "group_column" in names,
            ),
        )
        if "weight_column" in names:
            weights = table.column(names["weight_column"])
        return batch if weights is None else batch._weighted(as_column(weights, "sample_weight"))

    def _weighted(self, column: Column) -> "Batch":
        weights = check_weights(column, len(self.table), self.table.origin)
        kept = np.flatnonzero(weights)
        if len(kept) == len(weights):
            return replace(self, weights=weights)
        group_ids, units = (
            [ids[row] for row in kept.tolist()] if isinstance(ids, list) else ids and ids.take(kept)
            for ids in (self.group_ids, self.units)
        )
        parts = self.table.take(kept), self.y.take(kept), group_ids, weights[kept], units
        return Batch(*parts, len(weights) - len(kept), self.are_text)

    def surveyed(self) -> SurveyedRows:
        """The rows that have a label, without it."""
        tags = None
        if self.weights is not None:
            groups = np.zeros(len(self.table)) if self.group_ids is None else hashed(self.group_ids)
            tags = np.nan_to_num(np.column_stack([hashed(self.y), groups])).astype(np.uint32)
        return SurveyedRows(self.table, self.weights, tags).take(self.labelled())

    def run(self, task: Callable[[Table], Result]) -> Result:
        """Run a task on the rows that have a label."""
        return task(self.table.take(self.labelled()))

    def labelled(self) -> slice | np.ndarray:
        """The rows that have a label."""
        missing = self.y.missing()
        return np.flatnonzero(~missing) if missing.any() else slice(None)

    def count_labels(self) -> LabelCounts:
        classes, codes = labels.distinct_labels(self.y)
        sums, ids = WeightSums.of(codes, self.weights, len(classes)), Counter[Any]()
        if self.group_ids is not None:
            found, places = encode_groups(self.group_ids, len(self.table), self.table.origin)
            used = np.bincount(places[self.labelled()], minlength=len(found))
            ids.update({found[k]: int(used[k]) for k in np.flatnonzero(used).tolist()})
        n_unlabelled, typed = len(codes) - int(sums.rows.sum()), self.y.text or self.y
        order = typed.levels if typed.is_ordered else ()
        ends = tuple(self.y.take(np.array([0, -1])).to_numpy()) if len(codes) else ()
        details = self.table.origin, self.are_text, self.n_weightless, order, ends
        return LabelCounts(classes, sums, n_unlabelled, ids, *details)


def hashed(ids: Ids) -> Doubles:
    """Return a 32-bit number for each id, the same in every batch and process; NaN for none."""
    found, codes = _distinct(ids)
    texts = (as_text(value).encode(errors="backslashreplace") for value in found)
    return np.array([*map(zlib.crc32, texts), np.nan])[codes]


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
    beside: Beside
    roles: ColumnRoles
    batch_bytes: int

    def __iter__(self) -> Iterator[Batch]:
        beside = self.beside
        lengths = {name: len(cells) for name, cells in beside.items() if cells is not None}
        start = 0
        for table in self._tables():
            rows = slice(start, start := start + len(table))
            if start <= min(lengths.values(), default=start):
                yield Batch.of(table, self.roles, *(rows_of(c, rows) for c in beside.values()))
            for cells in (table.data, *beside.values()):
                _release_pages(cells)
        if arrow := sys.modules.get("pyarrow"):  # its allocator would hold on to what it read
            arrow.default_memory_pool().release_unused()
        for name, length in lengths.items():
            check_length(name, length, start)

    def visit(self, task: Callable[[Table], Result]) -> Iterator[Result]:
        """Run a task on each batch's labelled rows."""
        return (batch.run(task) for batch in self)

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
