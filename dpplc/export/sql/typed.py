"""How a SQL query reads numbers, times and dates from cells of any type, and which it cannot.

Each cell is judged by its text, since the databases share no way to ask for a type and no pattern
matching. The query has no percent sign of its own, which some drivers take for a placeholder.
"""

from collections.abc import Iterator

from dpplc.export.expressions import literal
from dpplc.export.inputs import Inputs
from dpplc.export.lookup import BLANKS
from dpplc.export.sql import syntax as sql
from dpplc.features.encoding import Source
from dpplc.features.notation import USUAL_MISSING
from dpplc.features.table import IN_SECONDS

DIGITS = "0123456789"
# The columns that the stage ``readable`` adds to the user's.
CONSTANTS = "dpplc_gaps", "dpplc_blanks"

# Seconds past this many times training's most are milliseconds or less, as pandas may write them.
_LONGEST_DURATION = 100


def cell(name: str) -> str:
    """A column of the rows ``i``. Unqualified, one that SQLite cannot find would be a string."""
    return f"i.{sql.identifier(name)}"


def word(value: str) -> str:
    return f"lower(trim({sql.text(value)}))"


def is_gap(lowered: str) -> str:
    return f"replace(dpplc_gaps, '|' || {lowered} || '|', '') <> dpplc_gaps"


def stages(inputs: Inputs) -> Iterator[str]:
    """Number the rows, and keep as ``readable`` those that can be scored as the model would."""
    yield "numbered AS MATERIALIZED (SELECT row_number() OVER () AS dpplc_row, * FROM dpplc_input)"
    gaps = "|".join(["", "", *sorted({"nan", *(inputs.missing_words or USUAL_MISSING)}), ""])
    constants = sql.select(map(sql.string, (gaps, BLANKS)), "").rstrip()
    yield sql.stage("constants", CONSTANTS, constants)
    whens = "".join(
        f"\n    WHEN {fault} THEN 1 = 0"
        for source in inputs.numbers
        if source.kind != "drop"
        for fault in _faults(inputs, source)
    )
    where = f"\n  WHERE CASE{whens}\n    ELSE 1 = 1\n  END" if whens else ""
    yield (
        "\n-- Rows with a cell that this query cannot read, such as $5, get no prediction.\n"
        f"readable AS MATERIALIZED (\n  SELECT * FROM numbered i CROSS JOIN constants{where}\n)"
    )


def read(inputs: Inputs, source: Source) -> str:
    """A readable cell of a number, a boolean or a date as a double, and NULL for a gap."""
    typed = cell(source.name)
    cases = {is_gap(word(typed)): "NULL"}
    if source.kind == "date":
        value = days(typed)
    elif _is_time(source):
        cases[f"NOT {_is_number(word(typed))}"] = _seconds(word(typed))
        value = sql.double(word(typed))
    else:
        truth = word(typed)
        cases[sql.among(truth, ["true", "false"])] = f"CASE {truth} WHEN 'true' THEN 1 ELSE 0 END"
        # PostgreSQL casts a boolean to text, but not to a double. SQLite's text has fewer digits.
        value = sql.double(truth if source.kind == "boolean" else typed)
    if inputs.markers and source.kind == "number":
        numbers = (sql.exact(number).name for number in inputs.markers)
        cases[f"{value} IN ({', '.join(numbers)})"] = "NULL"
    whens = "".join(f"WHEN {condition} THEN {result} " for condition, result in cases.items())
    return f"CASE {whens}ELSE {value} END"


def _faults(inputs: Inputs, source: Source) -> Iterator[str]:
    """The conditions, to be tried in turn, under which a cell cannot be read."""
    typed, notation = cell(source.name), source.notation
    lowered = word(typed)
    if source.kind == "date":
        forms = [_is_date(f"trim({sql.text(typed)})")]
    else:
        other = _is_clock(lowered) if _is_time(source) else sql.among(lowered, ["true", "false"])
        forms = [_is_number(lowered), other]
    yield f"NOT ({' OR '.join([*forms, is_gap(lowered)])})"
    if notation.decimal == ",":  # so that in text a point may mark thousands
        has_point = f"substr({lowered}, length({lowered}) - 3, 1) = '.'"
        yield f"{has_point} AND {_is_number(lowered)} AND NOT ({_has_numeric_type(typed)})"
    if notation.largest:
        limit = notation.largest * _LONGEST_DURATION if _is_time(source) else notation.bare_limit
        yield f"{_is_number(lowered)} AND abs({read(inputs, source)}) > {literal(limit)}"


def _is_time(source: Source) -> bool:
    return source.notation.unit == ":" or IN_SECONDS in source.note


def _is_number(lowered: str) -> str:
    """Whether only a point, or an exponent too, is left once the outer digits have gone."""
    inner = f"rtrim(ltrim(ltrim({lowered}, '+-'), '{DIGITS}'), '{DIGITS}')"
    return f"({inner} IN ('', '.') OR ltrim({inner}, '.{DIGITS}') IN ('e', 'e+', 'e-'))"


def _has_numeric_type(typed: str) -> str:
    """SQLite sorts numbers before any text. The others give a literal the type that it meets."""
    met = sql.text(f"CASE WHEN {typed} IS NULL THEN {typed} ELSE '01' END")
    return f"coalesce({typed}, {typed}) < ' +0' OR {met} <> '01'"


def _after_number(lowered: str) -> str:
    return f"ltrim({lowered}, '+-{DIGITS}')"


def _leading_number(lowered: str) -> str:
    return f"substr({lowered}, 1, length({lowered}) - length({_after_number(lowered)}))"


def _days_and_clock(lowered: str) -> tuple[str, str]:
    """The parts of a time or an interval, as in ``17:30:00`` or ``2 days -01:00:00``."""
    rest = _after_number(lowered)
    has_days = f"substr({rest}, 1, 4) = ' day'"
    return (
        f"CASE WHEN {has_days} THEN {_leading_number(lowered)} ELSE '0' END",
        f"CASE WHEN {has_days} THEN ltrim({rest} || ' ', ' days') ELSE {lowered} END",
    )


def _is_clock(lowered: str) -> str:
    rest = f"rtrim({_after_number(_days_and_clock(lowered)[1])})"
    marks = f"substr({rest}, 1, 1) || substr({rest}, 4, 1) || ltrim({rest}, ':.{DIGITS}')"
    return f"{marks} IN ('', ':', '::')"


def _seconds(lowered: str) -> str:
    n_days, clock = _days_and_clock(lowered)
    hours = sql.double(f"'0' || ltrim({_leading_number(clock)}, '+-')")
    minutes, seconds = (_field(_after_number(clock), *place) for place in ((2, 2), (5, 12)))
    sign = f"CASE WHEN substr({clock}, 1, 1) = '-' THEN -1 ELSE 1 END"
    return f"86400 * {sql.double(n_days)} + {sign} * (3600 * {hours} + 60 * {minutes} + {seconds})"


def _is_date(stamp: str) -> str:
    """Whether text is in ISO 8601, with its marks where `days` expects them."""
    marks = " || ".join(f"substr({stamp}, {place}, 1)" for place in (5, 8, 14))
    zone = _zone(stamp)
    tests = (
        f"{marks} || ltrim(substr({stamp}, 1, 10), '-{DIGITS}') IN ('--', '--:')",
        f"(length({stamp}) = 10 OR length({stamp}) >= 16)",
        f"substr({stamp}, 6, 2) BETWEEN '01' AND '12'",
        f"ltrim(substr({zone}, 1, 1), '+-Z') || ltrim(substr({zone}, 4, 1), ':') = ''",
        f"ltrim(substr({zone}, 2), '{DIGITS}:') = ''",
    )
    return f"({' AND '.join(tests)})"


def days(typed: str) -> str:
    """Days since 1970 in UTC, from ISO 8601 text: the databases share no date function."""
    stamp = f"nullif(trim({sql.text(typed)}), '')"
    year, month, day = (_field(stamp, *place) for place in ((1, 4), (6, 2), (9, 2)))
    # In years that begin on 1 March the leap day comes last, and months average 30.6 days.
    years = f"({year} - CASE WHEN {month} < 3 THEN 1 ELSE 0 END)"
    months = f"({month} + CASE WHEN {month} < 3 THEN 9 ELSE -3 END)"
    leap_days = f"floor({years} / 4) - floor({years} / 100) + floor({years} / 400)"
    date = f"365 * {years} + {leap_days} + floor((153 * {months} + 2) / 5) + {day} - 719469"
    return f"{date} + ({_time_of_day(stamp)}) / 86400"


def _zone(stamp: str) -> str:
    return f"ltrim(substr({stamp}, 11), ' T:.{DIGITS}')"


def _time_of_day(stamp: str) -> str:
    zone = _zone(stamp)
    clock = f"substr({stamp}, 1, length({stamp}) - length({zone}))"
    sign = f"CASE WHEN substr({zone}, 1, 1) = '-' THEN -60 ELSE 60 END"
    offset = f"{sign} * (60 * {_field(zone, 2, 2)} + {_field(zone, 5, 2)})"
    hours, minutes, seconds = (_field(clock, *place) for place in ((12, 2), (15, 2), (18, 12)))
    return f"3600 * {hours} + 60 * {minutes} + {seconds} - {offset}"


def _field(stamp: str, start: int, length: int) -> str:
    """The number at this place in the text: 0 past its end."""
    return sql.double(f"'0' || substr({stamp}, {start}, {length})")
