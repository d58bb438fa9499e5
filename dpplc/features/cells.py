"""Deciding what a column of text spells, and changing a column's kind."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from dpplc.errors import Error
from dpplc.features.dates import DATE_ORDERS, is_date, parse_date
from dpplc.features.notation import (
    DECIMAL_MARKS,
    DateOrder,
    DecimalMark,
    Notation,
    evident_mark,
    is_number,
    parse_number,
    setting,
)
from dpplc.features.table import DATE, Column, Kind, Origin, as_category, blank, fold, quoted

FEW_LEVELS = 20

_TRUTHS = {"true": 1.0, "false": 0.0}
_SAMPLE_ROWS = 2_000
_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


def interpret(column: Column, origin: Origin) -> Column:
    """Text as the numbers, booleans or dates that it spells, and otherwise as categories."""
    if column.kind != "text":
        return column
    return convert(column, spelled_kind(column, origin), origin)


def spelled_kind(column: Column, origin: Origin) -> Kind:
    """The kind that a column of text is meant to be, stray words aside."""
    column = without_words(column, origin.missing_words)
    codes = column.values[column.values >= 0]
    used, counts = np.unique(codes[:: len(codes) // _SAMPLE_ROWS + 1], return_counts=True)
    texts = [column.levels[code] for code in used]
    if not texts:
        return "category"
    if all(fold(text) in _TRUTHS for text in texts):
        return "boolean"
    # In a data frame, a few whole numbers are text because someone chose so.
    chosen = origin.is_typed and len(texts) <= FEW_LEVELS and not any("." in t for t in texts)
    if not chosen and _mostly(is_number, texts, counts):
        return "number"
    return "date" if _mostly(is_date, texts, counts) else "category"


def convert(column: Column, kind: Kind, origin: Origin, usual: Notation | None = None) -> Column:
    """The column as the given kind. ``usual`` settles what the file and the column leave open."""
    if kind == "category":
        return as_category(column)
    if column.is_coded:
        column = without_words(column, origin.missing_words)
        read = _read_dates if kind == "date" else _read_numbers
        return read(replace(column, kind=kind), origin, usual or Notation())
    if (kind == "date") == (column.kind == "date"):
        return column
    present = ~column.missing()
    if present.any():
        row = int(present.argmax())
        raise Error(
            f"Column {quoted(column.name)} should hold {kind}s, but {origin.locate(row)} has "
            f"the {column.kind} {column.values[row]}."
        )
    return blank(column.name, kind, len(present))


def without_words(column: Column, words: frozenset[str]) -> Column:
    """A coded column with these words, and levels that no row has, made missing."""
    counts = column.level_counts()
    kept = [
        code
        for code, text in enumerate(column.levels)
        if counts[code] and (word := text.strip().lower()) and word not in words
    ]
    codes = np.full(len(column.levels) + 1, -1, np.int32)
    codes[kept] = np.arange(len(kept))
    levels = tuple(column.levels[code] for code in kept)
    return replace(column, values=codes[column.values], levels=levels)


def _mostly(test: Callable[[str], bool], texts: list[str], counts: np.ndarray) -> bool:
    """Whether the texts pass the test, apart from what look like mistakes."""
    others = counts[[not test(text) for text in texts]]
    share = others.sum() / counts.sum()
    # Beside a few numbers, a word that keeps coming back is a category, as in 0, 1, 2, "3+".
    if len(others) and len(texts) <= FEW_LEVELS and others.max() >= 3 and share >= 0.03:
        return False
    return bool(share <= 0.1 or (share <= 0.5 and len(others) <= 3))


def _read_numbers(column: Column, origin: Origin, usual: Notation) -> Column:
    texts = column.levels
    stated = origin.notation.decimal
    mark: DecimalMark | None = stated
    values = _numbers(texts, stated or ".")
    if stated is None or None in values:
        mark = evident_mark(texts) or stated or usual.decimal
        if mark == "," or stated == ",":
            values = _numbers(texts, mark or ".")
    _refuse_strays(column, values, origin)
    if mark is None and (code := _first_difference(values, _numbers(texts, ","))) is not None:
        readings = " or ".join(f"{parse_number(texts[code], m):.12g}" for m in DECIMAL_MARKS)
        raise Error(
            f"{_cell(column, code, origin)} could be {readings}. "
            f'Give the decimal mark, "." or ",", with {setting("decimal")}.'
        )
    shown = mark if any("," in text for text in texts) else None
    padded = any(len(text) > 1 and text[0] == "0" and text.isdigit() for text in texts)
    note = "has leading zeros; make it a category if they are codes" if padded else ""
    cells = np.array([*values, None], np.float64)[column.values]
    return Column(column.name, column.kind, cells, note=note, notation=Notation(decimal=shown))


def _numbers(texts: Sequence[str], mark: DecimalMark) -> list[float | None]:
    numbers = ((text, parse_number(text, mark)) for text in texts)
    return [_TRUTHS.get(fold(text)) if number is None else number for text, number in numbers]


def _read_dates(column: Column, origin: Origin, usual: Notation) -> Column:
    order = origin.notation.date_order
    if order is None and not all(text[:4].isdigit() for text in column.levels):
        order, values = _settle_order(column, origin, usual)
    else:
        values = [parse_date(text, order or "ymd") for text in column.levels]
    _refuse_strays(column, values, origin)
    cells = np.array([*values, None], DATE)[column.values]
    note = _ORDER_NAMES[order] if order else ""
    return Column(column.name, "date", cells, note=note, notation=Notation(date_order=order))


def _settle_order(
    column: Column, origin: Origin, usual: Notation
) -> tuple[DateOrder | None, list[Any]]:
    """The order in which most cells are dates, if it matters, and the dates in that order."""
    readings = _best_readings(column.levels)
    if usual.date_order in readings:
        return usual.date_order, readings[usual.date_order]
    # A two-digit year is seldom first, and those who write 01.02.2024 put the day first.
    orders: list[DateOrder] = [order for order in readings if order != "ymd"] or ["ymd"]
    if len(orders) == 1 or all(text.count(".") >= 2 and "/" not in text for text in column.levels):
        return orders[0], readings[orders[0]]
    code = _first_difference(readings["dmy"], readings["mdy"])
    if code is None:
        return None, readings["dmy"]
    raise Error(
        f"{_cell(column, code, origin)} could have the day or the month first. "
        f"Give dmy or mdy with {setting('date_order')}."
    )


def _best_readings(texts: Sequence[str]) -> dict[DateOrder, list[Any]]:
    """The texts as dates, in each of the orders that fails on fewest of them."""
    # A wrong order nearly always fails early, so first each is followed only until it does.
    starts = {o: list(takewhile(bool, (parse_date(t, o) for t in texts))) for o in DATE_ORDERS}
    if complete := {order: dates for order, dates in starts.items() if len(dates) == len(texts)}:
        return complete
    readings = {order: [parse_date(text, order) for text in texts] for order in DATE_ORDERS}
    fewest = min(dates.count(None) for dates in readings.values())
    return {order: dates for order, dates in readings.items() if dates.count(None) == fewest}


def _first_difference(first: list[Any], second: list[Any]) -> int | None:
    pairs = enumerate(zip(first, second, strict=True))
    return next((k for k, (a, b) in pairs if a != b and None not in (a, b)), None)


def _refuse_strays(column: Column, values: list[Any], origin: Origin) -> None:
    strays = np.array([value is None for value in values] + [False])[column.values]
    if not strays.any():
        return
    row, n_strays = int(strays.argmax()), int(strays.sum())
    others = f" ({n_strays:,} cells are not)" if n_strays > 1 else ""
    advice = "Correct it, make it missing, or give the column a categorical type."
    if origin.is_text_file:
        advice = (
            f"Correct it, list it in {setting('missing')}, or name the column in "
            f"{setting('category')}."
        )
        if row == 0 and n_strays == 1:
            advice += f" If that is the header, give {setting('skip_rows')} or --header."
    place = _cell(column, column.values[row], origin)
    raise Error(f"{place} is not a {column.kind}{others}. {advice}")


def _cell(column: Column, code: int, origin: Origin) -> str:
    """The first cell at a level, for a message."""
    place = origin.locate(int((column.values == code).argmax()))
    return f"At {place}, column {quoted(column.name)}: {quoted(column.levels[code])}"
