"""Deciding what a column of text spells, and changing a column's kind."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from dpplc.errors import Error
from dpplc.features.dates import DATE_ORDERS, is_date, parse_date
from dpplc.features.notation import (
    DECIMAL_MARKS,
    TRUTHS,
    DateOrder,
    DecimalMark,
    Notation,
    evident_mark,
    guess_decimal,
    is_number,
    markers,
    parse_number,
    setting,
)
from dpplc.features.spellings import PADDED, fold_strays
from dpplc.features.table import (
    DATE,
    Column,
    Kind,
    Origin,
    Table,
    as_category,
    blank,
    fold,
    listed,
    quoted,
)

FEW_LEVELS = 20

_SAMPLE_ROWS = 2_000
_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_FRACTION = re.compile(r"^\d+[.,]\d*[1-9]0*$", re.MULTILINE)
_UNITS = re.compile("[%$€£¥₹₩₽]")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")


def interpret(column: Column, origin: Origin) -> Column:
    """A column of any source as a feature: numbers, booleans, dates or categories, with gaps."""
    if not column.is_coded:
        return without_markers(column, origin.missing_words)
    kind, guesses = spelled_kind(column, origin) if column.kind == "text" else (column.kind, ())
    read = _read_categories(column, origin) if kind == "category" else convert(column, kind, origin)
    return replace(read, text=column.text or column, guesses=guesses + read.guesses)


def identities(column: Column, origin: Origin) -> Column:
    """A table's column as labels or group ids: as typed, but for a file's words for a gap."""
    if origin.is_text_file and column.text:
        column = replace(column, text=None) if column.kind == "date" else column.text
    if not (origin.file and column.is_coded):
        return without_markers(column, origin.missing_words) if origin.file else column
    others = without_words(column, origin.missing_words)
    if len(others.levels) < len(column.levels) and not all(map(is_number, others.levels or [""])):
        return without_words(column, origin.missing_words - origin.vague_words)
    return others


def with_decimal_mark(table: Table) -> Table:
    """The table with the decimal comma that its text shows, if no reader has looked for one."""
    origin = table.origin
    if origin.is_text_file or origin.notation.decimal or table.is_matrix:
        return table
    texts = [column.levels[:FEW_LEVELS] for column in table.data if column.kind == "text"]
    if not any("," in "".join(levels) for levels in texts) or guess_decimal(texts) != ",":
        return table
    return replace(table, origin=replace(origin, notation=replace(origin.notation, decimal=",")))


def spelled_kind(column: Column, origin: Origin) -> tuple[Kind, tuple[str, ...]]:
    """The kind that a column of text is meant to be, stray words aside, and any doubt of it."""
    column = without_words(column, origin.missing_words)
    codes = column.values[column.values >= 0]
    used, counts = np.unique(codes[:: len(codes) // _SAMPLE_ROWS + 1], return_counts=True)
    texts = [column.levels[code] for code in used]
    if texts and all(fold(text) in TRUTHS for text in texts):
        return "boolean", ()
    if not any(map(str.isdigit, "".join(texts))):
        return "category", ()
    is_few, name = len(texts) <= FEW_LEVELS, quoted(column.name)
    words = [not is_number(text) for text in texts]
    if not _are_mistakes(words, counts):
        strays = [text for text, is_word in zip(texts, words, strict=True) if is_word]
        if len(strays) <= 3 and (not is_few or any(map(_SPREADSHEET_ERROR.fullmatch, strays))):
            doubt = (
                f"Column {name} is numbers but for {listed(strays)}, and was read as categories."
            )
            return "category", (f"{doubt} Give {setting('missing')} or {setting('category')}.",)
        return "date" if _are_mistakes([not is_date(t) for t in texts], counts) else "category", ()
    # In a data frame, a few whole numbers are text because someone chose so.
    is_chosen = origin.is_typed and is_few and all(text.lstrip("-+").isdigit() for text in texts)
    if is_chosen or PADDED.search(typed := "\n".join(column.levels)):
        return "category", ()
    fractions = _FRACTION.findall(typed)
    if len({text.rstrip("0") for text in fractions}) == len(fractions):
        return "number", ()
    kind: Kind = "number" if origin.unit == "line" and not is_few else "category"
    doubt = (
        f"Column {name} spells a number in two ways, like 1.1 and 1.10, and was read as a {kind}."
    )
    return kind, () if is_few else (f"{doubt} Give {setting('number')} or {setting('category')}.",)


def convert(column: Column, kind: Kind, origin: Origin, usual: Notation | None = None) -> Column:
    """The column as the given kind. ``usual`` settles what the file and the column leave open."""
    if kind == "category":
        return as_category(column)
    if column.is_coded:
        column = without_words(column.text or column, origin.missing_words)
        read = _read_dates if kind == "date" else _read_numbers
        column = read(replace(column, kind=kind), origin, usual or Notation())
    if (kind == "date") == (column.kind == "date"):
        return without_markers(column, origin.missing_words)
    present = ~column.missing()
    if present.any():
        row = int(present.argmax())
        raise Error(
            f"Column {quoted(column.name)} should hold {kind}s, but {origin.locate(row)} has "
            f"the {column.kind} {column.values[row]}."
        )
    return blank(column.name, kind, len(present))


def without_words(column: Column, words: frozenset[str]) -> Column:
    """A coded column with these words, blanks, and levels that no row has, made missing."""
    pairs = zip(column.levels, column.level_counts().tolist(), strict=True)
    return column.respelled(
        [t if n and (word := t.strip().lower()) and word not in words else None for t, n in pairs]
    )


def without_markers(column: Column, words: frozenset[str]) -> Column:
    """A column with the numbers among these words made missing."""
    if column.kind != "number" or not (numbers := markers(words)):
        return column
    is_gap = np.isin(column.values, numbers)
    return (
        replace(column, values=np.where(is_gap, np.nan, column.values)) if is_gap.any() else column
    )


def _read_categories(column: Column, origin: Origin) -> Column:
    # Where gaps are marked in another way, a word such as "none" is an answer.
    read = without_words(column, origin.missing_words - origin.vague_words)
    if not read.missing().any():
        read = without_words(read, origin.missing_words)
    if origin.keeps_case or not (column.kind == "text" or origin.is_text_file):
        return replace(read, kind="category")
    texts, guesses = fold_strays(read.levels, read.level_counts(), f"Column {quoted(column.name)}")
    return replace(read.respelled(texts), kind="category", guesses=guesses)


def _are_mistakes(is_odd: list[bool], counts: np.ndarray) -> bool:
    """Whether the odd texts, with these numbers of rows, are few enough to be mistakes."""
    others = counts[is_odd]
    share = others.sum() / counts.sum()
    # Beside a few numbers, a word that keeps coming back is a category, as in 0, 1, 2, "3+".
    if len(others) and len(counts) <= FEW_LEVELS and others.max() >= 3 and share >= 0.03:
        return False
    return bool(share <= 0.1 or (share <= 0.5 and len(others) <= 3))


def _read_numbers(column: Column, origin: Origin, usual: Notation) -> Column:
    texts = column.levels
    is_open = origin.is_text_file or usual.decimal == ","
    stated = origin.notation.decimal or (None if is_open else ".")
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
    typed, name, guesses = "".join(texts), quoted(column.name), []
    shown = mark if "," in typed else None
    if shown and not (origin.notation.decimal or usual.decimal or evident_mark(texts)):
        guesses.append(f"Column {name}: a comma was taken to mark thousands, as in 1,234.")
    if _UNITS.search(typed):
        units = {
            "".join(_UNITS.findall(t)) for t, value in zip(texts, values, strict=True) if value
        }
        if len(units - {""}) > 1 or units == {"", "%"}:
            guesses.append(
                f"Column {name} mixes the units {listed(sorted(units))}. 10% was read as 0.1, and "
                f"no currency was converted. Correct the cells, or give {setting('category')}."
            )
    cells = np.array([*values, None], np.float64)[column.values]
    return Column(column.name, column.kind, cells, notation=Notation(shown), guesses=tuple(guesses))


def _numbers(texts: Sequence[str], mark: DecimalMark) -> list[float | None]:
    numbers = ((text, parse_number(text, mark)) for text in texts)
    return [TRUTHS.get(fold(text)) if number is None else number for text, number in numbers]


def _read_dates(column: Column, origin: Origin, usual: Notation) -> Column:
    order, name, guesses = origin.notation.date_order, quoted(column.name), []
    if order is None and not all(text[:4].isdigit() for text in column.levels):
        order, values, is_guess = _settle_order(column, origin, usual)
        guesses += [
            f"Column {name} was read day first; {setting('date_order')} settles that."
        ] * is_guess
    else:
        values = [parse_date(text, order or "ymd") for text in column.levels]
    _refuse_strays(column, values, origin)
    if not all(re.search(r"\d{4}", text) for text in column.levels):
        guesses.append(
            f"Column {name} has years of two digits, which were read as 1969 to 2068. "
            "Write all four if any lies outside those."
        )
    cells = np.array([*values, None], DATE)[column.values]
    note = _ORDER_NAMES[order] if order else ""
    return Column(
        column.name,
        "date",
        cells,
        note=note,
        notation=Notation(None, order),
        guesses=tuple(guesses),
    )


def _settle_order(
    column: Column, origin: Origin, usual: Notation
) -> tuple[DateOrder | None, list[Any], bool]:
    """The order in which most cells are dates, if it matters; the dates; whether it is a guess."""
    readings = _best_readings(column.levels)
    if usual.date_order in readings:
        return usual.date_order, readings[usual.date_order], False
    # A two-digit year is seldom first, and those who write 01.02.2024 put the day first.
    orders: list[DateOrder] = [order for order in readings if order != "ymd"] or ["ymd"]
    code = _first_difference(readings[orders[0]], readings[orders[-1]])
    if len(orders) == 1 or all(text.count(".") >= 2 and "/" not in text for text in column.levels):
        return orders[0], readings[orders[0]], code is not None
    if code is None:
        return None, readings["dmy"], False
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
        if column.levels[column.values[row]].startswith("#"):
            advice += f" If the line is a comment, give {setting('comment')}."
        elif row and strays[row:].all():
            advice += f" If it begins a footer, give {setting('skip_footer')}."
        elif row == 0 and n_strays == 1:
            advice += f" If that is the header, give {setting('skip_rows')} or --header."
    place = _cell(column, column.values[row], origin)
    raise Error(f"{place} is not a {column.kind}{others}. {advice}")


def _cell(column: Column, code: int, origin: Origin) -> str:
    """The first cell at a level, for a message."""
    place = origin.locate(int((column.values == code).argmax()))
    return f"At {place}, column {quoted(column.name)}: {quoted(column.levels[code])}"
