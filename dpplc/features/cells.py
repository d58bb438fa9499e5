"""Deciding what a column of text spells, and changing a column's kind."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any, TypeVar

import numpy as np

from dpplc.errors import Error
from dpplc.features.dates import DATE_ORDERS, FIRST_YEAR, is_date, parse_date
from dpplc.features.gaps import with_gaps, without_markers, without_words
from dpplc.features.notation import (
    DECIMAL_MARKS,
    TRUTHS,
    DateOrder,
    DecimalMark,
    Notation,
    evident_mark,
    guess_decimal,
    is_number,
    parse_number,
    setting,
)
from dpplc.features.spellings import PADDED, fold_strays
from dpplc.features.table import (
    DATE,
    EXACT_INTEGERS,
    IN_SECONDS,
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
_MAX_FAULTS = 5
_ORDER_NAMES = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_FRACTION = re.compile(r"^\d+[.,]\d*[1-9]0*$", re.MULTILINE)
_MEASURED = re.compile(r"^-\d|\d[.,]0", re.MULTILINE)
_LONG = re.compile(r"^[-+]?\d{16,}$", re.MULTILINE)
_UNITS = re.compile("[%:$€£¥₹₩₽]")

Result = TypeVar("Result")


def for_each(read: Callable[[Column], Result], columns: Iterable[Column]) -> list[Result]:
    """Read each column. One error tells of all that fail, so that one more run can succeed."""
    results, faults = [], {}
    for column in columns:
        try:
            results.append(read(column))
        except Error as fault:
            faults[column.name] = fault
    if len(faults) == 1:
        raise faults.popitem()[1]
    if faults:
        told = " ".join(map(str, list(faults.values())[:_MAX_FAULTS]))
        raise Error(f"The columns {listed(faults, 100)} cannot be read. {told}")
    return results


def interpret(column: Column, origin: Origin) -> Column:
    """A column of any source as a feature: numbers, booleans, dates or categories, with gaps."""
    if column.kind in ("number", "text") and _are_long_codes(column.text or column):
        column = as_category(column)
    if not column.is_coded:
        return without_markers(column, origin.missing_words)
    kind = kind_of(column, origin) if column.kind == "text" else column.kind
    if kind == "number" and _has_twins(column) and not _MEASURED.search("\n".join(column.levels)):
        raise Error(
            f"Column {quoted(column.name)} spells a number in two ways, like 1.1 and 1.10, which "
            f"may be two codes. Name it in {setting('number')} or {setting('category')}."
        )
    read = _read_categories(column, origin) if kind == "category" else convert(column, kind, origin)
    return replace(read, text=column.text or column)


def learned_notation(column: Column, sample: np.ndarray, origin: Origin) -> Notation:
    """What later tables are held to, from a column that has been read and some of its numbers."""
    notation = column.notation
    if column.kind == "date":
        first, last = (1970 + sample.min() // 365.2425, 1970 + sample.max() // 365.2425)
        is_earlier = 1000 < first < FIRST_YEAR and last < first + 99
        return replace(
            notation, first_year=notation.first_year or (int(first) if is_earlier else None)
        )
    if column.kind == "number" and origin.notation.decimal == ",":
        notation = replace(notation, decimal=notation.decimal or ",")
    if column.note == IN_SECONDS or notation.unit == ":":
        return replace(
            notation, unit=":", largest=float(np.abs(column.values[~column.missing()]).max())
        )
    is_bare = notation.unit is None and max(sample.max(), -float(sample.min())) > 1
    return replace(notation, unit="") if is_bare else notation


def with_decimal_mark(table: Table) -> Table:
    """The table with the decimal comma that its text shows, if no reader has looked for one."""
    origin = table.origin
    if origin.is_text_file or origin.notation.decimal or table.is_matrix:
        return table
    texts = [column.levels[:FEW_LEVELS] for column in table.data if column.kind == "text"]
    if not any("," in "".join(levels) for levels in texts) or guess_decimal(texts) != ",":
        return table
    return replace(table, origin=replace(origin, notation=replace(origin.notation, decimal=",")))


def kind_of(column: Column, origin: Origin) -> Kind:
    """The kind that a column of text is meant to be, stray words aside."""
    column = without_words(column, origin.missing_words)
    codes = column.values[column.values >= 0]
    used, counts = np.unique(codes[:: len(codes) // _SAMPLE_ROWS + 1], return_counts=True)
    texts = [column.levels[code] for code in used]
    if texts and all(fold(text) in TRUTHS for text in texts):
        return "boolean"
    if not any(map(str.isdigit, "".join(texts))):
        return "category"
    if not _are_mostly(is_number, texts, counts):
        return "date" if _are_mostly(is_date, texts, counts) else "category"
    # In a data frame, a few whole numbers are text because someone chose so.
    is_chosen = origin.is_typed and all(text.lstrip("-+").isdigit() for text in texts)
    is_code = len(texts) <= FEW_LEVELS and (is_chosen or _has_twins(column))
    return "category" if is_code or PADDED.search("\n".join(column.levels)) else "number"


def convert(column: Column, kind: Kind, origin: Origin, usual: Notation | None = None) -> Column:
    """The column as the given kind. ``usual`` settles what the file and the column leave open.

    If it names no unit, the column may mix several.
    """
    if kind == "category":
        return as_category(column)
    may_mix, usual = usual is not None and usual.unit is None, usual or Notation()
    if column.is_coded:
        column = replace(without_words(column.text or column, origin.missing_words), kind=kind)
        read = _read_dates if kind == "date" else partial(_read_numbers, may_mix=may_mix)
        column = read(column, origin, usual)
    if (kind == "date") == (column.kind == "date"):
        return _in_unit(without_markers(column, origin.missing_words), origin, usual)
    present = ~column.missing()
    if present.any():
        row = int(present.argmax())
        raise Error(
            f"Column {quoted(column.name)} should hold {kind}s, but {origin.locate(row)} has "
            f"the {column.kind} {column.values[row]}."
        )
    return blank(column.name, kind, len(present))


def _in_unit(column: Column, origin: Origin, usual: Notation) -> Column:
    """Refuse numbers in another unit than training's. A bare fraction may stand for a percent."""
    unit, known, name = column.notation.unit, usual.unit, quoted(column.name)
    if unit and known is not None and unit != known and (known or unit == "%"):
        raise Error(
            f"Column {name} is in {unit!r}, but in training it was "
            f"{f'in {known!r}' if known else 'bare numbers'}. Write it as training did."
        )
    if known == "%" and not unit and (large := np.abs(column.values) > usual.bare_limit).any():
        row = int(large.argmax())
        raise Error(
            f"At {origin.locate(row)}, column {name}: {column.values[row]:g} has no percent sign, "
            "and the column had one in training. Write 5% or 0.05 for five percent."
        )
    return column


def _read_categories(column: Column, origin: Origin) -> Column:
    read = replace(with_gaps(column, origin), kind="category")
    if origin.keeps_case or not (column.kind == "text" or origin.is_text_file):
        return read
    read = read.respelled([text.strip() for text in read.levels])  # as a file's reader does
    return read.respelled(fold_strays(read.levels, read.level_counts()))


def _are_long_codes(column: Column) -> bool:
    """Whether a float would make one of two whole numbers in the column."""
    values = column.values
    if column.is_coded:
        long = set(map(int, (text[:300] for text in _LONG.findall("\n".join(column.levels)))))
    elif values.dtype.kind in "iu" and values.itemsize == 8:
        is_short = max(int(values.max(initial=0)), -int(values.min(initial=0))) <= EXACT_INTEGERS
        long = set() if is_short else set(np.unique(values).tolist())
    else:
        return False
    return len(set(map(float, long))) < len(long)


def _has_twins(column: Column) -> bool:
    """Whether a fraction is spelled in two ways, as 1.1 and 1.10."""
    fractions = _FRACTION.findall("\n".join(column.levels))
    return len({text.rstrip("0") for text in fractions}) < len(fractions)


def _are_mostly(fits: Callable[[str], bool], texts: list[str], counts: np.ndarray) -> bool:
    """Whether texts, with these numbers of rows, are of one kind but for mistakes and markers."""
    is_odd = [not fits(text) for text in texts]
    others = counts[is_odd]
    share = others.sum() / counts.sum()
    # Beside a few numbers, a word that keeps coming back is a category, as in 0, 1, 2, "3+".
    if len(others) and len(counts) <= FEW_LEVELS and others.max() >= 3 and share >= 0.03:
        return False
    # Beside many, a few words mark gaps or limits in any share of the rows. Codes come in many.
    n_words = sum(odd and text[0] not in "<>≤≥" for odd, text in zip(is_odd, texts, strict=True))
    are_markers = n_words <= FEW_LEVELS < len(texts) - len(others)
    return bool(are_markers or share <= 0.1 or (share <= 0.5 and len(others) <= 3))


def _read_numbers(column: Column, origin: Origin, usual: Notation, may_mix: bool) -> Column:
    texts, typed = column.levels, "".join(column.levels)
    is_open = origin.is_text_file or usual.decimal == "," or "," in typed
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
        advice = f'Give the decimal mark, "." or ",", with {setting("decimal")}'
        raise Error(
            f"{_cell(column, code, origin)} could be {readings}. "
            f"{advice if origin.file else 'Convert the column to numbers'}."
        )
    cells = np.array([*values, None], np.float64)[column.values]
    notation = Notation(mark if "," in typed else None)
    if sign := _UNITS.search(typed):
        units = {"".join(_UNITS.findall(t)[:1]) for t, v in zip(texts, values, strict=True) if v}
        # An amount with no sign is in the currency of the others.
        if len(units - {""}) <= 1 and units not in ({"", "%"}, {"", ":"}):
            largest = float(np.nanmax(np.abs(cells))) if sign[0] == "%" else 0.0
            notation = replace(notation, unit=sign[0], largest=largest)
        elif not may_mix:
            raise Error(
                f"Column {quoted(column.name)} mixes the units {listed(sorted(units))}. Write all "
                f"its cells in one, or name it in {setting('category')}. With --number, 10% is 0.1 "
                "and no currency is converted."
            )
    return Column(column.name, column.kind, cells, notation=notation)


def _numbers(texts: Sequence[str], mark: DecimalMark) -> list[float | None]:
    numbers = ((text, parse_number(text, mark)) for text in texts)
    return [TRUTHS.get(fold(text)) if number is None else number for text, number in numbers]


def _read_dates(column: Column, origin: Origin, usual: Notation) -> Column:
    order, first = origin.notation.date_order, origin.notation.first_year or usual.first_year
    if order is None and not all(text[:4].isdigit() for text in column.levels):
        order, values = _settle_order(column, origin, usual.date_order, first or FIRST_YEAR)
    else:
        values = [parse_date(text, order or "ymd", first or FIRST_YEAR) for text in column.levels]
    _refuse_strays(column, values, origin)
    if first is None and (years := _short_years(column.levels, values)):
        # The century should turn where the years leave their widest gap.
        if np.diff(years).max(initial=0) >= 100 - (years[-1] - years[0]):
            raise Error(
                f"Column {quoted(column.name)} has years of two digits, which would run from "
                f"{years[0]} to {years[-1]}. Give the earliest year in {setting('first_year')}."
            )
        first = FIRST_YEAR
    cells, note = np.array([*values, None], DATE)[column.values], _ORDER_NAMES.get(order or "", "")
    return Column(column.name, "date", cells, note=note, notation=Notation(None, order, first))


def _short_years(texts: Sequence[str], dates: list[Any]) -> list[int]:
    """The sorted years of the dates that spell only two of their digits."""
    pairs = zip(texts, dates, strict=True)
    return sorted({date.year for text, date in pairs if date and not re.search(r"\d{4}", text)})


def _settle_order(
    column: Column, origin: Origin, usual: DateOrder | None, first_year: int
) -> tuple[DateOrder | None, list[Any]]:
    """The order in which most cells are dates, if it matters, and the dates."""
    texts, readings = column.levels, _best_readings(column.levels, first_year)
    if usual in readings:
        return usual, readings[usual]
    # Those who write 01.02.2024 put no month first. Years that run from 01 to 31 are days.
    is_dotted = all(text.count(".") >= 2 and "/" not in text for text in texts)
    likely: dict[DateOrder, list[Any]] = {}
    for order, dates in readings.items():
        years = [year % 100 for year in _short_years(texts, dates)] or [0]
        if not ((is_dotted and order == "mdy") or 1 <= min(years) <= 5 < 28 <= max(years) <= 31):
            likely[order] = dates
    (order, dates), *others = (likely or readings).items()
    for other, rival in others:
        if (code := _first_difference(dates, rival)) is not None:
            raise Error(
                f"{_cell(column, code, origin)} could be {_ORDER_NAMES[order]} or "
                f"{_ORDER_NAMES[other]}. Give {order} or {other} with {setting('date_order')}."
            )
    return None if others else order, dates


def _best_readings(texts: Sequence[str], first_year: int) -> dict[DateOrder, list[Any]]:
    """The texts as dates, in each of the orders that fails on fewest of them."""
    # A wrong order nearly always fails early, so first each is followed only until it does.
    starts = {
        order: list(takewhile(bool, (parse_date(text, order, first_year) for text in texts)))
        for order in DATE_ORDERS
    }
    if complete := {order: dates for order, dates in starts.items() if len(dates) == len(texts)}:
        return complete
    readings = {o: [parse_date(text, o, first_year) for text in texts] for o in DATE_ORDERS}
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
    words = [text for text, value in zip(column.levels, values, strict=True) if value is None]
    others = f" ({n_strays:,} cells are not: {listed(words, 6)})" if n_strays > 1 else ""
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
            advice += f" If that is the header, give {setting('skip_rows')} or --header-rows."
    place = _cell(column, column.values[row], origin)
    raise Error(f"{place} is not a {column.kind}{others}. {advice}")


def _cell(column: Column, code: int, origin: Origin) -> str:
    """The first cell at a level, for a message."""
    place = origin.locate(int((column.values == code).argmax()))
    return f"At {place}, column {quoted(column.name)}: {quoted(column.levels[code])}"
