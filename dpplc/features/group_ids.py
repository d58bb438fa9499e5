"""Group ids of any usual type as integer codes.

An id is kept as a plain value: a str, an int, a float, a bool, a date, a datetime without a
zone, or a tuple of them.
"""

import datetime
import numbers
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from dpplc.errors import Error
from dpplc.features.notation import setting
from dpplc.features.table import (
    DATE,
    Column,
    Origin,
    as_text,
    check_length,
    counted,
    fold,
    in_utc,
    is_missing,
    quoted,
)

# Each row's id: a column, or values that may be of mixed types or tuples.
Ids: TypeAlias = Column | list[Any]


def encode_groups(
    group_ids: Ids, n_rows: int, origin: Origin | None = None
) -> tuple[tuple[Any, ...], np.ndarray]:
    """The sorted ids, and each row's int32 index into them. Refuses missing ids."""
    found, codes = _distinct(group_ids)
    check_length("group_ids", len(codes), n_rows)
    absent = np.flatnonzero(codes < 0)
    if len(absent):
        origin = origin or Origin()
        advice = f", or list a word such as NA in {setting('not_missing')}" * origin.is_text_file
        raise Error(
            f"The group id is missing in {counted(len(absent), 'row')}, first at "
            f"{origin.locate(absent[0])}. Give every row a group{advice}."
        )
    ids = tuple(sorted(set(found), key=_order))
    index = {value: code for code, value in enumerate(ids)}
    return ids, np.array([index[value] for value in found], np.int32)[codes]


def group_codes(ids: tuple[Any, ...], group_ids: Ids, n_rows: int) -> np.ndarray:
    """Each row's int32 index into known ids: -1 if it is unseen or missing."""
    codes = look_up(ids, group_ids)
    check_length("group_ids", len(codes), n_rows)
    return codes


def look_up(known: tuple[Any, ...], cells: Ids) -> np.ndarray:
    """Each cell's index into plain values, or -1.

    A file does not keep types, so a cell with no equal is matched by its text: "7" finds 7.
    """
    found, codes = _distinct(cells)
    index = {value: code for code, value in enumerate(known)}
    places = [index.get(value, -1) for value in found]
    if -1 in places:
        spelled: dict[str, int] = {}
        for code, value in enumerate(known):
            text = fold(as_text(value))
            spelled[text] = -1 if text in spelled else code
        places = [
            spelled.get(fold(as_text(value)), -1) if place < 0 else place
            for value, place in zip(found, places, strict=True)
        ]
    return np.array([*places, -1], np.int32)[codes]


def merge_ids(ids: Iterable[Any]) -> tuple[Any, ...]:
    """The sorted ids of all the rows, from those of each part.

    A file's ids can be numbers in one part and text in another; then all are text.
    """
    merged = set(ids)
    if any(isinstance(value, str) for value in merged):
        merged = {as_text(v) if isinstance(v, int | float) else v for v in merged}
    return tuple(sorted(merged, key=_order))


def plain(value: Any) -> Any:
    """An id as a plain value, such that equal ids are equal; None if it is missing."""
    if isinstance(value, np.generic):
        value = (value.astype(DATE) if isinstance(value, np.datetime64) else value).item()
    if type(value) in (str, int, bool):
        return value
    if is_missing(value):
        return None
    if isinstance(value, tuple | list | np.ndarray):
        parts = tuple(map(plain, value))
        return None if None in parts else parts
    if isinstance(value, numbers.Real):
        number = float(value)
        return int(number) if number.is_integer() else number
    if isinstance(value, datetime.datetime):
        moment = in_utc(value)
        day, time = moment.date(), moment.time()
        return day if time == datetime.time() else datetime.datetime.combine(day, time)
    if isinstance(value, dict | set):
        raise Error(f"A group id must be text, a number, a date or a tuple, not {quoted(value)}.")
    return value if isinstance(value, datetime.date) else as_text(value)


def _distinct(cells: Ids) -> tuple[list[Any], np.ndarray]:
    """The plain values that occur, and each row's index into them: -1 for missing."""
    if isinstance(cells, list):
        index: dict[Any, int] = {None: -1}
        codes = [index.setdefault(plain(cell), len(index) - 1) for cell in cells]
        return list(index)[1:], np.array(codes, np.int32)
    present = ~cells.missing()
    inverse = np.full(len(present), -1, np.int32)
    values, inverse[present] = np.unique(cells.values[present], return_inverse=True)
    if cells.is_coded:
        return [cells.levels[code] for code in values], inverse
    return [plain(v) for v in (values.astype(bool) if cells.kind == "boolean" else values)], inverse


def _order(value: Any) -> tuple[int, Any]:
    if isinstance(value, tuple):
        return 3, tuple(map(_order, value))
    if isinstance(value, datetime.date):
        return 1, value.isoformat()
    return (2 if isinstance(value, str) else 0), value
