"""SQL that reads a cell as the model does, whichever type the database gave it."""

import re
import sys
from collections.abc import Iterable

from dpplc.export.expressions import literal

_DIGITS = "0123456789"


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
