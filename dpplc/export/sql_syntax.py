"""Pieces of SQL that SQLite and DuckDB read alike: literals, arithmetic, and a cell of any type."""

import re
import sys
from collections.abc import Iterable, Sequence

from dpplc.errors import Error
from dpplc.export.description import without_nul
from dpplc.export.expressions import Expression, Term, float32, literal, normal_cdf, rewrite, spell

_MISSING_FUNCTIONS = {"float32": float32, "normal_cdf": normal_cdf}
_SPELLINGS = {
    "clip": "CASE WHEN {0} < {1} THEN {1} WHEN {0} > {2} THEN {2} ELSE {0} END",
    "log": "ln({0})",
    "if_positive": "CASE WHEN {0} > 0 THEN {1} ELSE {2} END",
}
_TERMS_A_BRACKET = 50
_LARGEST_POWER = 2**53
_DIGITS = "0123456789"


def expression(term: Term) -> str:
    return spell(rewrite(term, _MISSING_FUNCTIONS), _SPELLINGS)


def string(text: str) -> str:
    return "'" + without_nul(text, "SQL").replace("'", "''") + "'"


def identifier(name: str) -> str:
    if not name:
        raise Error("SQL cannot name a column that has an empty name. Rename it, and fit again.")
    return '"' + without_nul(name, "SQL").replace('"', '""') + '"'


def total(terms: Sequence[str]) -> str:
    """A sum, bracketed in parts, since both databases limit the depth of an expression."""
    if len(terms) <= _TERMS_A_BRACKET:
        return " + ".join(terms) or "0e0"
    starts = range(0, len(terms), _TERMS_A_BRACKET)
    return total([f"({total(terms[start : start + _TERMS_A_BRACKET])})" for start in starts])


def select(columns: Iterable[str], rest: str) -> str:
    return "SELECT\n    " + ",\n    ".join(columns) + f"\n  {rest}"


def stage(name: str, columns: Iterable[str], *queries: str) -> str:
    """A named result. Materialized, or SQLite would repeat its arithmetic at each use."""
    body = "\n  UNION ALL\n  ".join(queries)
    return f"{name}({', '.join(columns)}) AS MATERIALIZED (\n  {body}\n)"


def choice(index: str, options: Sequence[str], first: int = 0) -> str:
    """The option at a position, found by halving."""
    if len(set(options)) == 1:
        return options[0]
    half = len(options) // 2
    sides = choice(index, options[:half], first), choice(index, options[half:], first + half)
    return f"CASE WHEN {index} < {first + half} THEN {sides[0]} ELSE {sides[1]} END"


def exact(number: float) -> Expression:
    """A float64 as a whole number and a power of two, since SQLite may misread a last digit."""
    whole, divisor = number.as_integer_ratio()
    if abs(whole) >= _LARGEST_POWER:
        return Expression(f"({exact(number / _LARGEST_POWER).name} * {_LARGEST_POWER})")
    text = f"{whole}e0"
    while divisor > 1:
        step = min(divisor, _LARGEST_POWER)
        text, divisor = f"{text} / {step}", divisor // step
    return Expression(text if number.is_integer() else f"({text})")


def values(name: str, columns: Iterable[str], rows: Iterable[Iterable[Term | str]]) -> str:
    """A named table of constants."""
    lines = ("(" + ",".join(map(_constant, row)) + ")" for row in rows)
    return stage(name, columns, "VALUES\n  " + ",\n  ".join(lines))


def _constant(value: Term | str) -> str:
    if isinstance(value, str):
        return string(value)
    if isinstance(value, Expression):
        return expression(value)
    return literal(value) if isinstance(value, float) and value else str(int(value))


def number(cell: str) -> str:
    """NULL for NaN, which DuckDB sorts above all, and for the '' of a CSV imported to SQLite."""
    value = f"CAST({cell} AS DOUBLE)"
    is_finite = f"abs({value}) <= {literal(sys.float_info.max)}"
    return f"CASE WHEN {text(cell)} <> '' AND {is_finite} THEN {value} END"


def text(cell: str) -> str:
    return f"CAST({cell} AS TEXT)"


def days(cell: str) -> str:
    """Days since 1970 in UTC, from ISO 8601 text: the databases share no date function."""
    stamp = f"nullif({text(cell)}, '')"
    year, month, day = (_field(stamp, *place) for place in ((1, 4), (6, 2), (9, 2)))
    # In years that begin on 1 March the leap day comes last, and months average 30.6 days.
    years = f"({year} - CASE WHEN {month} < 3 THEN 1 ELSE 0 END)"
    months = f"({month} + CASE WHEN {month} < 3 THEN 9 ELSE -3 END)"
    leap_days = f"floor({years} / 4) - floor({years} / 100) + floor({years} / 400)"
    date = f"365 * {years} + {leap_days} + floor((153 * {months} + 2) / 5) + {day} - 719469"
    return f"{date} + ({_seconds(stamp)}) / 86400"


def spellings(known: Iterable[str]) -> dict[str, str]:
    """Map each known text, and a database's other spelling of the same value, to that text."""
    known = list(known)
    return {_other_spelling(value): value for value in known} | {value: value for value in known}


def _other_spelling(value: str) -> str:
    if re.fullmatch(r"0|-?[1-9][0-9]*", value):
        return f"{value}.0"
    if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", value):
        return f"{value} 00:00:00"
    return {"true": "1", "false": "0"}.get(value, value)


def _seconds(stamp: str) -> str:
    zone = f"ltrim(substr({stamp}, 11), ' T:.{_DIGITS}')"
    clock = f"substr({stamp}, 1, length({stamp}) - length({zone}))"
    sign = f"CASE WHEN {zone} LIKE '-%' THEN -60 ELSE 60 END"
    offset = f"{sign} * (60 * {_field(zone, 2, 2)} + {_field(zone, 5, 2)})"
    hours, minutes, seconds = (_field(clock, *place) for place in ((12, 2), (15, 2), (18, 12)))
    return f"3600 * {hours} + 60 * {minutes} + {seconds} - {offset}"


def _field(stamp: str, start: int, length: int) -> str:
    """The number at this place in the text: 0 past its end."""
    return f"CAST('0' || substr({stamp}, {start}, {length}) AS DOUBLE)"
