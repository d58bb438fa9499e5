"""Group ids of any usual type as integer codes.

An id is kept as a plain value: a str, an int, a float, a bool, a date, a datetime without a
zone, or a tuple of them.
"""

import datetime
import numbers
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from dpplc.errors import Error
from dpplc.features.notation import setting, typed_values
from dpplc.features.spellings import KnownTexts, fold_strays
from dpplc.features.table import (
    DATE,
    Column,
    Origin,
    as_text,
    check_length,
    counted,
    factorise,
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
    ids = sort_ids(found)
    index = {value: code for code, value in enumerate(ids)}
    return ids, np.array([index[value] for value in found], np.int32)[codes]


def group_codes(ids: tuple[Any, ...], group_ids: Ids, n_rows: int, **how: Any) -> np.ndarray:
    """Each row's int32 index into known ids, as `look_up` finds it."""
    codes = look_up(ids, group_ids, **how)
    check_length("group_ids", len(codes), n_rows)
    return codes


def look_up(known: tuple[Any, ...], cells: Ids, *, loose: bool = True) -> np.ndarray:
    """Each cell's index into plain values, or -1 if it is unseen or missing.

    A file does not keep types, so a cell with no equal is matched by its text: "7" finds 7.
    """
    found, codes = _distinct(cells)
    index = {value: code for code, value in enumerate(known)}
    places = np.array([*(index.get(value, -1) for value in found), -1], np.int32)
    if absent := np.flatnonzero(places[:-1] < 0).tolist():
        spelled = {as_text(value): code for code, value in enumerate(known)}
        match = KnownTexts(spelled).match
        places[absent] = [spelled.get(match(as_text(found[k]), loose), -1) for k in absent]
    return places[codes]


def settle(texts: Sequence[str], counts: np.ndarray, origin: Origin, what: str) -> list[Any]:
    """The label or id that each of a text file's spellings stands for, given its rows."""
    values = typed_values(texts)
    is_settled = origin.keeps_case or values != list(texts)
    return values if is_settled else fold_strays(texts, counts, what)


def sort_ids(ids: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(sorted(set(ids), key=_order))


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
    if cells.text and not cells.is_coded:
        texts, places = _distinct(cells.text)
        return typed_values(texts), places
    values, inverse = factorise(cells)
    if cells.is_coded:
        return [cells.levels[code] for code in values], inverse
    return [plain(v) for v in (values.astype(bool) if cells.kind == "boolean" else values)], inverse


def _order(value: Any) -> tuple[int, Any]:
    if isinstance(value, tuple):
        return 3, tuple(map(_order, value))
    if isinstance(value, datetime.date):
        return 1, value.isoformat()
    return (2 if isinstance(value, str) else 0), value
