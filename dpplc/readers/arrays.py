"""Arrays, lists and sparse matrices as tables."""

import datetime
import itertools
import numbers
import sys
from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import replace
from typing import Any

import numpy as np

from dpplc.errors import Error
from dpplc.features.table import (
    _NUMBERS,
    DATE,
    EXACT_INTEGERS,
    IN_SECONDS,
    NESTED,
    Column,
    Origin,
    Table,
    as_text,
    blank,
    check_width,
    from_columns,
    in_utc,
    is_missing,
    quoted,
)

_DATES = (datetime.date, np.datetime64)
_CONTAINERS = (Mapping, Set, list, tuple, bytearray, np.ndarray, complex)
_FIRST_CELLS = 100


class CellTypeError(Error, TypeError):
    """A cell holds something that no column can, such as a list."""


def table_from_array(X: Any) -> Table:
    """A table of an array or nested lists. A numeric array is not copied."""
    array = as_array(X)
    if array.dtype.names and array.ndim == 1:
        return table_from_mapping({name: array[name] for name in array.dtype.names})
    _check_shape(array)
    names = _positional_names(array.shape[1])
    if array.dtype.kind in "biuf":
        return Table(names, array, named=False)
    columns = [column_from_array(name, array[:, index]) for index, name in enumerate(names)]
    return from_columns(columns, named=False)


def table_from_sparse(X: Any) -> Table:
    """A table of a SciPy sparse matrix, which stays sparse."""
    from scipy.sparse import csr_array

    if X.ndim != 2 or 0 in X.shape or X.dtype.kind not in "biuf":
        return table_from_array(X.toarray())  # which says what is wrong
    check_width(X.shape[1])
    matrix = csr_array(X, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return Table(_positional_names(X.shape[1]), matrix, named=False)


def _positional_names(n_columns: int) -> tuple[str, ...]:
    return tuple(f"x{index}" for index in range(n_columns))


def table_from_mapping(X: Mapping[Any, Any]) -> Table:
    """A table of a mapping from names to columns."""
    check_width(len(X))
    return table_of([_listed_column(str(name), cells) for name, cells in X.items()])


def _listed_column(name: str, cells: Any) -> Column:
    if isinstance(cells, list) and any(
        isinstance(cell, list | dict) for cell in cells[:_FIRST_CELLS]
    ):
        return nested_column(name, len(cells), f"Column {quoted(name)} holds nested values.")
    return column_from_array(name, as_array(cells))


def nested_column(name: str, n_rows: int, fault: str) -> Column:
    """Keeps the place of a column of lists or the like, which is no fault until it is needed."""
    return blank(name, "drop", n_rows, f"{fault} {NESTED}")


def table_of(columns: list[Column]) -> Table:
    """A table of columns that a user gave, once their names and lengths are checked."""
    if not columns:
        raise Error("The table is empty: it has no columns.")
    first, seen = columns[0], set()
    for column in columns:
        if column.name in seen:
            raise Error(f"Two columns are named {quoted(column.name)}. Rename one.")
        if len(column.values) != len(first.values):
            raise Error(
                f"Column {quoted(column.name)} has {len(column.values):,} rows, but column "
                f"{quoted(first.name)} has {len(first.values):,}."
            )
        seen.add(column.name)
    return from_columns(columns, origin=Origin(is_typed=True))


def as_array(cells: Any) -> np.ndarray:
    """An array in which numbers beside text stay numbers, and masked cells are missing."""
    if isinstance(cells, np.ma.MaskedArray):
        filled = np.asarray(cells, np.float64 if cells.dtype.kind in "biuf" else object)
        return np.where(np.ma.getmaskarray(cells), np.nan, filled)
    try:
        array = np.asarray(cells)
    except ValueError as cause:
        raise Error(f"The rows differ in length{_first_uneven_row(cells)}.") from cause
    if isinstance(cells, list | tuple) and (array.dtype.kind in "US" or _has_long_numbers(array)):
        return np.array(cells, dtype=object)
    return array


def _has_long_numbers(array: np.ndarray) -> bool:
    """Whether floats are so large that they may be whole numbers that have lost digits."""
    if array.dtype != np.float64:
        return False
    return bool((np.abs(array) >= EXACT_INTEGERS).any(where=np.isfinite(array)))


def column_from_array(name: str, cells: np.ndarray) -> Column:
    """A column of the kind that the array's type, or its objects' types, call for."""
    if cells.ndim != 1:
        raise Error(f"Column {quoted(name)} has shape {cells.shape}; give one value a row.")
    match cells.dtype.kind:
        case "b":
            return Column(name, "boolean", cells)
        case "i" | "u" | "f":
            return Column(name, "number", cells)
        case "M":
            return Column(name, "date", _dates(name, cells))
        case "m":
            seconds = cells.astype("timedelta64[us]") / np.timedelta64(1, "s")
            return Column(name, "number", seconds, note=IN_SECONDS)
        case "c":
            raise Error(f"Complex data not supported: column {quoted(name)} is complex.")
    return column_from_objects(name, cells.tolist())


def column_from_objects(name: str, cells: list[Any]) -> Column:
    """A column of Python objects: numbers, booleans or dates if all are, and otherwise text."""
    if any(isinstance(cell, str) for cell in cells[:_FIRST_CELLS]):
        return _text_column(name, cells)
    types = set(map(type, cells))
    if not types <= {float, int, bool, type(None)} or {float, bool} <= types:
        cells = [None if is_missing(cell) else cell for cell in cells]
        types = set(map(type, cells))
    complete = type(None) not in types
    types.discard(type(None))

    def all_are(*wanted: type) -> bool:
        return all(issubclass(found, wanted) for found in types)

    if types and all_are(bool, np.bool_):
        return Column(name, "boolean", np.array(cells, bool if complete else np.float64))
    if types and all_are(datetime.timedelta, np.timedelta64):
        return column_from_array(name, np.array(cells, "timedelta64[us]"))
    if all_are(*_NUMBERS):
        values = _numbers(name, cells, complete and all_are(numbers.Integral))
        is_lossy = _has_long_numbers(values) and not all_are(float, np.floating)
        return Column(name, "number", values, text=_text_column(name, cells) if is_lossy else None)
    if all_are(*_DATES):
        return Column(name, "date", np.array([in_utc(cell) for cell in cells], DATE))
    text = _text_column(name, cells)
    if all_are(datetime.time):
        clocks = (
            c and (c.hour * 60 + c.minute) * 60 + c.second + c.microsecond / 1e6 for c in cells
        )
        return Column(name, "number", np.array(list(clocks), float), note=IN_SECONDS, text=text)
    if {found.__name__ for found in types} == {"Period"}:
        return replace(column_from_objects(name, [c and c.start_time for c in cells]), text=text)
    return text


def is_sparse(X: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(X)


def _dates(name: str, cells: np.ndarray) -> np.ndarray:
    days = cells.astype("datetime64[D]")
    if (
        outside := (days < np.datetime64("0001-01-01")) | (days > np.datetime64("9999-12-31"))
    ).any():
        row = int(outside.argmax())
        raise Error(f"Row {row}, column {quoted(name)}: {days[row]} is not in the years 1 to 9999.")
    return cells.astype(DATE, copy=False)


def _numbers(name: str, cells: list[Any], whole: bool) -> np.ndarray:
    if whole and all(-(2**63) <= cell < 2**63 for cell in cells):
        return np.array(cells, np.int64)
    try:
        return np.array(cells, np.float64)
    except OverflowError as cause:
        raise Error(f"Column {quoted(name)} holds a number too large for a float.") from cause


def _text_column(name: str, cells: list[Any]) -> Column:
    if any(issubclass(found, _CONTAINERS) for found in set(map(type, cells))):
        row = next(row for row, cell in enumerate(cells) if isinstance(cell, _CONTAINERS))
        # scikit-learn's checks look for the second sentence's wording.
        raise CellTypeError(
            f"Row {row}, column {quoted(name)} holds a {type(cells[row]).__name__}, "
            f"{quoted(cells[row])}. Each cell of the argument must be a string, a number, a "
            "boolean or a date."
        )
    places: dict[Any, int] = defaultdict(itertools.count().__next__)
    codes = np.fromiter(map(places.__getitem__, cells), np.int32, len(cells))
    levels: dict[str, int] = {}
    merged = [-1 if is_missing(c) else levels.setdefault(as_text(c), len(levels)) for c in places]
    return Column(name, "text", np.array(merged, np.int32)[codes], tuple(levels))


def _check_shape(array: np.ndarray) -> None:
    if array.ndim == 0:
        raise Error(
            f"X must be a table (an array, a data frame or a file's path), not {quoted(array[()])}."
        )
    if array.shape == (0,):
        raise Error("The table is empty: it has no rows.")
    if array.ndim != 2:
        raise Error(
            f"X must have two dimensions, rows and columns, but its shape is {array.shape}. "
            "Reshape your data: X.reshape(-1, 1) makes one column, X.reshape(1, -1) one row."
        )
    if array.shape[1] == 0:
        raise Error(
            f"The table is empty: it has 0 feature(s) (shape={array.shape}) "
            "while a minimum of 1 is required."
        )
    check_width(array.shape[1])


def _first_uneven_row(rows: Any) -> str:
    lengths = [len(row) if isinstance(row, list | tuple | np.ndarray) else 1 for row in rows]
    for row, length in enumerate(lengths):
        if length != lengths[0]:
            return f": row 0 has {lengths[0]} values and row {row} has {length}"
    return ", or a cell holds a list"
