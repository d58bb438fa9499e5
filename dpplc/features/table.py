"""Named, typed columns: the one form that every kind of input takes."""

import datetime
import decimal
import difflib
import numbers
import sys
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from dpplc.errors import Error
from dpplc.features.notation import USUAL_MISSING, Notation
from dpplc.memory import available_memory, describe_size
from dpplc.pickling import pickled_by_name
from dpplc.threads import cached_property

Kind = Literal["number", "boolean", "date", "category", "text", "drop"]
Rows = slice | np.ndarray

DATE = np.dtype("datetime64[us]")
EXACT_INTEGERS = 2**53

# East Asian keyboards have a full-width copy of printable ASCII.
_HALF_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
MAX_COLUMNS = 20_000
_SURELY_FREE_BYTES = 1 << 24
# Ends the note of a column that is left out because its cells hold several values each.
NESTED = "Flatten it or drop it"
IN_SECONDS = "in seconds"  # the note of a column of times or durations
_NUMBERS = (numbers.Real, decimal.Decimal, np.bool_)


@pickled_by_name
@dataclass(frozen=True, eq=False)
class Column:
    """One column of a table.

    ========  =====================================================================
    kind      values
    ========  =====================================================================
    number    integers, or floats with NaN for missing
    boolean   bools, or floats 0 and 1 with NaN for missing
    date      ``datetime64[us]`` in UTC, with NaT for missing
    category  int32 indices into ``levels``, with -1 for missing
    text      as category, but not yet examined: it may spell numbers or dates
    drop      meaningless; the column only keeps its place
    ========  =====================================================================

    ``text`` is the column as it was typed, if its values may have lost what tells two cells apart.
    ``is_ordered`` says that ``levels`` are in an ordered categorical's own order.
    """

    name: str
    kind: Kind
    values: np.ndarray
    levels: tuple[str, ...] = ()
    note: str = ""
    notation: Notation = field(default_factory=Notation)
    text: "Column | None" = None
    is_ordered: bool = False

    def take(self, rows: Rows) -> "Column":
        return replace(self, values=self.values[rows], text=self.text and self.text.take(rows))

    def respelled(self, texts: Sequence[str | None]) -> "Column":
        """A coded column with these texts for its levels. They may repeat, and None is a gap."""
        if self.levels == tuple(texts):
            return self
        index: dict[str, int] = {}
        codes = [-1 if text is None else index.setdefault(text, len(index)) for text in texts]
        values = np.array([*codes, -1], np.int32)[self.values]
        return replace(self, values=values, levels=tuple(index))

    @property
    def is_coded(self) -> bool:
        return self.kind in ("category", "text")

    def missing(self) -> np.ndarray:
        """Whether each cell is missing."""
        return self.values < 0 if self.is_coded else np.isnan(self.values)

    def level_counts(self) -> np.ndarray:
        """The number of rows at each level."""
        return np.bincount(self.values + 1, minlength=len(self.levels) + 1)[1:]

    def to_numpy(self) -> np.ndarray:
        """The cells, with text as objects and None for missing text."""
        if self.is_coded:
            return np.array([*self.levels, None], dtype=object)[self.values]
        return self.values


@pickled_by_name
@dataclass(frozen=True, eq=False)
class Origin:
    """Where a table's rows came from, and how their text is to be read.

    ``is_typed`` says that the source gives each column a type, as a frame does and a CSV file
    does not. ``is_sparse`` says that columns of zeros may have been left out. ``stated`` are the
    reading options that were given.
    """

    file: str = ""
    unit: str = "row"
    positions: range | np.ndarray = range(sys.maxsize)
    notation: Notation = field(default_factory=Notation)
    missing_words: frozenset[str] = USUAL_MISSING
    is_typed: bool = False
    is_sparse: bool = False
    stated: tuple[tuple[str, Any], ...] = ()

    @property
    def stated_words(self) -> frozenset[str]:
        """The words that the user gave for a gap."""
        return frozenset(word.strip().lower() for word in dict(self.stated).get("missing", ()))

    @property
    def keeps_case(self) -> bool:
        return ("keep_case", True) in self.stated

    @property
    def is_text_file(self) -> bool:
        """Whether all cells were text, or were read as if they were."""
        return bool(self.file) and not self.is_typed

    @property
    def is_loose(self) -> bool:
        """Whether an id may differ from a known one in letter case, since people typed it."""
        return self.is_text_file and not self.keeps_case

    def locate(self, row: int) -> str:
        place = f"{self.unit} {self.positions[row]}"
        return f"{self.file}, {place}" if self.file else place

    def take(self, rows: Rows, n_rows: int) -> "Origin":
        positions = self.positions[:n_rows]
        if isinstance(rows, slice):
            return replace(self, positions=positions[rows])
        if isinstance(positions, range):
            positions = np.arange(positions.start, positions.stop, positions.step)
        return replace(self, positions=positions[rows])


@pickled_by_name
@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of one length. ``named`` is false if the names were made up."""

    names: tuple[str, ...]
    # A tuple of columns, or a numeric matrix, which is kept whole so that it can reach the model
    # without a copy: an array, or a sparse one in SciPy's CSR form.
    data: Any
    named: bool = True
    origin: Origin = field(default_factory=Origin)
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return self.data.shape[0] if self.is_matrix else len(self.data[0].values)

    @property
    def is_matrix(self) -> bool:
        return not isinstance(self.data, tuple)

    @property
    def is_sparse_matrix(self) -> bool:
        return not isinstance(self.data, tuple | np.ndarray)

    def is_finite_matrix(self) -> bool:
        """One pass over a matrix spares two over each column, which read all of its memory each."""
        with np.errstate(all="ignore"):
            return self.is_matrix and bool(np.isfinite(self.data.sum(dtype=np.float64)))

    def dense(self) -> "Table":
        """The table, with an array in place of any sparse matrix."""
        if not self.is_sparse_matrix:
            return self
        check_dense_size(len(self), len(self.names), "The sparse matrix")
        return replace(self, data=self.data.toarray())

    def take(self, rows: Rows) -> "Table":
        """The rows that a slice (without a copy), a mask or an array of indices picks."""
        origin = self.origin.take(rows, len(self))
        if self.is_matrix:
            return replace(self, data=self.data[rows], origin=origin)
        columns = tuple(column.take(rows) for column in self.data)
        return replace(self, data=columns, origin=origin)

    def without(self, names: Collection[str | None]) -> "Table":
        """The other columns."""
        kept = [self.column_at(k) for k, name in enumerate(self.names) if name not in names]
        if not kept:
            raise Error(f"The table has no columns besides {listed(self.names)}.")
        return replace(self, names=tuple(column.name for column in kept), data=tuple(kept))

    def column(self, key: str | int) -> Column:
        """The column with this name or, for an integer, at this position."""
        column = self.column_at(find_column(self.names, key))
        if column.kind == "drop":
            raise Error(
                f"{column.note}."
                if column.note.endswith(NESTED)
                else f"Column {quoted(column.name)} is needed, so it cannot be dropped."
            )
        return column

    def column_at(self, index: int) -> Column:
        if not self.is_matrix:
            return self.data[index]
        kind: Kind = "boolean" if self.data.dtype == bool else "number"
        if not self.is_sparse_matrix:
            return Column(self.names[index], kind, self.data[:, index])
        csc, values = self._csc, np.zeros(len(self), self.data.dtype)
        own = slice(*csc.indptr[index : index + 2])
        values[csc.indices[own]] = csc.data[own]
        return Column(self.names[index], kind, values)

    @cached_property
    def _csc(self) -> Any:
        return self.data.tocsc()


def from_columns(columns: Sequence[Column], **details: Any) -> Table:
    """A table of these columns."""
    return Table(tuple(column.name for column in columns), tuple(columns), **details)


def blank(name: str, kind: Kind, n_rows: int, note: str = "") -> Column:
    """A column of missing values, which takes no memory."""
    coded = kind in ("category", "text")
    gap = np.int32(-1) if coded else np.array("NaT", DATE) if kind == "date" else np.nan
    return Column(name, kind, np.broadcast_to(gap, n_rows), note=note)


def as_category(column: Column, decimal: str = ".") -> Column:
    """Any column as categories, spelled as they were typed."""
    if column.text is not None:
        return replace(as_category(column.text, decimal), name=column.name)
    if column.is_coded:
        return replace(column, kind="category")
    values, codes = factorise(column)
    if column.kind == "number":
        levels = tuple(as_text(value).replace(".", decimal) for value in values)
    else:
        plain = values.astype(bool) if column.kind == "boolean" else values
        levels = tuple(map(as_text, plain.tolist()))
    return replace(column, kind="category", values=codes, levels=levels)


def factorise(column: Column) -> tuple[np.ndarray, np.ndarray]:
    """A column's sorted values, and each row's int32 index into them: -1 for a gap."""
    values = column.values
    if values.dtype.kind in "biu" and len(values) and not column.is_coded:
        low, high = int(values.min()), int(values.max())
        if low >= 0 and high < len(values):  # counting is several times as fast as sorting
            places = values.astype(np.intp, copy=False)
            is_used = np.bincount(places) > 0
            codes = (np.cumsum(is_used, dtype=np.int32) - 1)[places]
            return np.flatnonzero(is_used).astype(values.dtype), codes
    present = ~column.missing()
    codes = np.full(len(values), -1, np.int32)
    distinct, codes[present] = np.unique(values[present], return_inverse=True)
    return distinct, codes


def concatenate(tables: Sequence[Table]) -> Table:
    """Stack parts of one table."""
    first = tables[0]
    if len(tables) == 1:
        return first
    positions = np.concatenate([np.asarray(t.origin.positions[: len(t)]) for t in tables])
    origin = replace(first.origin, positions=positions)
    notes = tuple(dict.fromkeys(note for table in tables for note in table.notes))
    if all(table.is_matrix for table in tables):
        return replace(first, data=np.concatenate([t.dense().data for t in tables]), origin=origin)
    columns = (
        join_columns(
            [table.column_at(index) for table in tables],
            origin.notation.decimal or ".",
            origin.missing_words,
        )
        for index in range(len(first.names))
    )
    return replace(first, data=tuple(columns), origin=origin, notes=notes)


def join_columns(parts: list[Column], decimal: str = ".", words: Collection[str] = ()) -> Column:
    """Stack the parts of a column. Parts of different kinds become text."""
    kinds = {part.kind for part in parts}
    if len(kinds) > 1:
        # A part of nothing but gaps, such as a run of NA, takes the kind of the others.
        if all(t.lower() in words for part in parts for t in part.levels):
            parts = [part.respelled([None] * len(part.levels)) for part in parts]
        kinds = {part.kind for part in parts if not part.missing().all()} or {parts[0].kind}
        kind = kinds.pop() if len(kinds) == 1 else "text"
        parts = [blank(p.name, kind, len(p.values)) if p.missing().all() else p for p in parts]
        if kind == "text":
            parts = [replace(as_category(part, decimal), kind=kind) for part in parts]
    first = replace(parts[0], note=next((part.note for part in parts if part.note), ""))
    if any(part.text for part in parts):
        first = replace(first, text=join_columns([as_category(part, decimal) for part in parts]))
    if not first.is_coded:
        return replace(first, values=np.concatenate([part.values for part in parts]))
    index: dict[str, int] = {}
    codes = []
    for part in parts:
        # A slice keeps all its parent's levels; only those in use, or in an order, are carried on.
        new = np.full(len(part.levels) + 1, -1, np.int32)
        used = np.flatnonzero(part.level_counts() + part.is_ordered)
        new[used] = [index.setdefault(part.levels[k], len(index)) for k in used]
        codes.append(new[part.values])
    return replace(first, values=np.concatenate(codes), levels=tuple(index))


def find_column(names: Sequence[str], key: str | int) -> int:
    """The position of a column, given its name or its position."""
    (index,) = match_names(names, [str(key)])
    if index is not None:
        return index
    if isinstance(key, int | np.integer) and -len(names) <= key < len(names):
        return int(key) % len(names)
    close = difflib.get_close_matches(str(key), names, n=1)
    advice = f"Did you mean {close[0]!r}?" if close else f"The columns are {listed(names)}."
    raise Error(f"There is no column {key!r}. {advice}")


def match_names(names: Sequence[str], wanted: Sequence[str]) -> list[int | None]:
    """The position of each wanted name: as spelled, or else but for letter case and spaces."""
    exact = {name: index for index, name in enumerate(names)}
    if all(name in exact for name in wanted):
        return [exact[name] for name in wanted]
    claimed = set(wanted)
    loose: dict[str, int | None] = {}
    for name, index in exact.items():
        if name not in claimed:
            loose[fold(name)] = None if fold(name) in loose else index
    return [exact[name] if name in exact else loose.pop(fold(name), None) for name in wanted]


def are_whole(values: np.ndarray) -> bool:
    """Whether all these numbers are integers that a float holds exactly."""
    return bool(((np.abs(values) <= EXACT_INTEGERS) & (np.floor(values) == values)).all())


def fold(text: str) -> str:
    """Text without differences of letter case, letter width and spacing."""
    text = text if text.isascii() else text.translate(_HALF_WIDTH)
    return " ".join(text.casefold().split())


def as_text(value: Any) -> str:
    """The one spelling of a value that is used as a category: 7.0 is "7", True is "true"."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):
        whole = abs(float(value)) <= EXACT_INTEGERS and value == int(value)
        return str(int(value)) if whole else str(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, datetime.datetime):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    return str(value)


def quoted(value: Any, width: int = 60) -> str:
    """A value for a message: quoted, on one line, and not too long."""
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= width else f"{text[: width - 3]}..."


def listed(values: Iterable[Any], most: int = 12) -> str:
    """The first few values, for a message."""
    values = list(values)
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(quoted(value) for value in values[:most]) + more


def counted(count: int, noun: str) -> str:
    """A count with its noun, for a message."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def check_width(n_columns: int, what: str = "The table") -> None:
    """Refuse a table with too many columns."""
    if n_columns > MAX_COLUMNS:
        raise Error(
            f"{what} has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Select fewer columns."
        )


def check_dense_size(n_rows: int, n_columns: int, what: str, words_a_cell: int = 1) -> None:
    """Refuse sparse data whose dense form the free memory has no room for."""
    needed = 8 * words_a_cell * n_rows * n_columns
    if needed > _SURELY_FREE_BYTES and needed > (available := available_memory()):
        raise Error(
            f"{what} has {n_rows:,} rows and {n_columns:,} columns, and would need "
            f"{describe_size(needed)} as a dense matrix; {describe_size(available)} are available. "
            "Select fewer columns or rows."
        )


def check_length(name: str, length: int, n_rows: int) -> None:
    """Refuse a column that does not have one value for each row of the table."""
    if length != n_rows:
        raise Error(
            f"X has {n_rows:,} rows but {name} has {length:,} values. Their lengths must match."
        )


def is_missing(cell: Any) -> bool:
    """Whether an object is None, NaN, NaT or pandas' NA."""
    if isinstance(cell, str):
        return False
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(cell, (*_NUMBERS, np.datetime64)) and bool(cell != cell)


def in_utc(moment: Any) -> Any:
    """A time with a zone as the same time in UTC, without one. Anything else as it is."""
    if isinstance(moment, datetime.datetime) and moment.tzinfo is not None:
        return moment.astimezone(datetime.UTC).replace(tzinfo=None)
    return moment
