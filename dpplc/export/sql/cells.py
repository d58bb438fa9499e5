"""How a SQL query reads the user's table: cells of any type, their gaps, and their scaling."""

import re
import sys
from collections.abc import Iterable

from dpplc.errors import Error
from dpplc.export import formulas
from dpplc.export.description import Description, ScaledFeature
from dpplc.export.expressions import Expression, literal
from dpplc.export.sql import syntax as sql
from dpplc.features.encoding import Source
from dpplc.features.scaling import SCALED_LIMIT
from dpplc.features.table import quoted

NUMBERED = "numbered AS MATERIALIZED (SELECT row_number() OVER () AS dpplc_row, * FROM dpplc_input)"

_DIGITS = "0123456789"
_LARGEST = sys.float_info.max


def cell(name: str) -> str:
    """A column of ``numbered i``. Unqualified, one that SQLite cannot find would be a string."""
    return f"i.{sql.identifier(name)}"


def check_names(model: Description) -> None:
    names = [source.name for source in model.numbers + model.texts if source.kind != "drop"]
    seen: dict[bytes, str] = {}
    for name in ("dpplc_row", *names, *[model.group_column or "group_id"] * bool(model.groups)):
        if (key := name.encode().lower()) in seen:
            raise Error(
                f"SQL cannot tell the column {quoted(name)} from {quoted(seen[key])}. "
                "Rename one, and fit again."
            )
        seen[key] = name


def read(model: Description, source: Source) -> str:
    """A column as a double or as a level's text, and NULL for a gap."""
    typed, cases = cell(source.name), {}
    if source.kind == "category":
        value, meanings = sql.text(typed), model.spellings[model.texts.index(source)]
        for level in dict.fromkeys(meanings.values()):
            texts = spellings(text for text in meanings if meanings[text] == level)
            cases[among(value, texts)] = "NULL" if level is None else sql.string(level)
    else:
        value = {"date": days, "boolean": _boolean}.get(source.kind, _number)(typed)
        if model.missing_words:  # SQLite allows text among numbers
            cases[among(f"lower(trim({sql.text(typed)}))", model.missing_words)] = "NULL"
        if model.markers and source.kind == "number":
            numbers = (sql.exact(number).name for number in model.markers)
            cases[f"({value}) IN ({', '.join(numbers)})"] = "NULL"
    whens = "".join(f"WHEN {condition} THEN {result} " for condition, result in cases.items())
    return f"CASE {whens}ELSE {value} END" if cases else value


def among(value: str, texts: Iterable[str]) -> str:
    first, *others = map(sql.string, texts)
    return f"{value} IN ({', '.join([first, *others])})" if others else f"{value} = {first}"


def scaled(model: Description, feature: ScaledFeature, value: str, code: str) -> str:
    """`formulas.scaled` before its rounding, from a cell that has been read and its level's code.

    It clips before it divides, which could overflow.
    """
    fill = sql.exact(feature.fill).name
    if feature.is_numeric:
        value = _of_number(feature, f"coalesce({value}, {fill})")
    elif feature.kind == "code":
        value = sql.double(f"CASE WHEN {value} IS NULL THEN {fill} ELSE {code} END")
    elif feature.kind == "missing":
        value = sql.double(f"CASE WHEN {value} IS NULL THEN 1 ELSE 0 END")
    else:
        known = spellings(model.texts[feature.place].levels)
        same = among(value, (text for text, level in known.items() if level == feature.level))
        rest = f"WHEN {value} IS NULL THEN {fill} " if feature.fill != feature.other else ""
        rest += f"WHEN {among(value, known)} THEN 0 " if feature.other else ""
        other = sql.exact(feature.other).name
        value = sql.double(f"CASE WHEN {same} THEN 1 {rest}ELSE {other} END")
    ratio = (Expression(value) - sql.exact(feature.center)) / sql.exact(feature.scale)
    if feature.kind != "number":
        return sql.expression(ratio)
    low, high = (literal(unscaled(feature, limit)) for limit in (-SCALED_LIMIT, SCALED_LIMIT))
    limit = literal(SCALED_LIMIT)
    ends = f"WHEN {value} < {low} THEN -{limit} WHEN {value} > {high} THEN {limit}"
    return f"CASE {ends} ELSE {sql.expression(ratio)} END"


def _of_number(feature: ScaledFeature, value: str) -> str:
    """`Feature.of_numbers`. A rank's line is found by halving."""
    if feature.is_float32:
        value = f"({sql.expression(formulas.rounded(Expression(value)))})"
    if not feature.knots:
        return value
    knots, heights = ([*map(sql.exact, part)] for part in (feature.knots, feature.heights))

    def after(first: int, last: int) -> str:
        """For a value that is past at least the first so many knots, and at most the last."""
        if first < last:
            middle = (first + last) // 2
            sides = after(first, middle), after(middle + 1, last)
            return f"CASE WHEN {value} < {knots[middle].name} THEN {sides[0]} ELSE {sides[1]} END"
        if first in (0, len(knots)):
            return sql.double(heights[min(first, len(knots) - 1)].name)
        (low, high), (start, end) = knots[first - 1 : first + 1], heights[first - 1 : first + 1]
        return sql.expression(start + (Expression(value) - low) / (high - low) * (end - start))

    return f"({after(0, len(knots))})"


def unscaled(feature: ScaledFeature, value: float) -> float:
    """A scaled value in the user's units, or the nearest that a double holds."""
    return min(max(feature.center + feature.scale * value, -_LARGEST), _LARGEST)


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


def _number(cell: str) -> str:
    """NULL for NaN, which sorts above all numbers, and for the '' of a CSV imported to SQLite."""
    value = sql.double(cell)
    is_finite = f"abs({value}) <= {literal(_LARGEST)}"
    return f"CASE WHEN {sql.text(cell)} <> '' AND {is_finite} THEN {value} END"


def _boolean(cell: str) -> str:
    """PostgreSQL casts a boolean to text, but not to a double."""
    word = sql.text(cell)
    return f"CASE lower({word}) WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE {_number(word)} END"


def days(cell: str) -> str:
    """Days since 1970 in UTC, from ISO 8601 text: the databases share no date function."""
    stamp = f"nullif({sql.text(cell)}, '')"
    year, month, day = (_field(stamp, *place) for place in ((1, 4), (6, 2), (9, 2)))
    # In years that begin on 1 March the leap day comes last, and months average 30.6 days.
    years = f"({year} - CASE WHEN {month} < 3 THEN 1 ELSE 0 END)"
    months = f"({month} + CASE WHEN {month} < 3 THEN 9 ELSE -3 END)"
    leap_days = f"floor({years} / 4) - floor({years} / 100) + floor({years} / 400)"
    date = f"365 * {years} + {leap_days} + floor((153 * {months} + 2) / 5) + {day} - 719469"
    return f"{date} + ({_seconds(stamp)}) / 86400"


def _seconds(stamp: str) -> str:
    zone = f"ltrim(substr({stamp}, 11), ' T:.{_DIGITS}')"
    clock = f"substr({stamp}, 1, length({stamp}) - length({zone}))"
    sign = f"CASE WHEN {zone} LIKE '-%' THEN -60 ELSE 60 END"
    offset = f"{sign} * (60 * {_field(zone, 2, 2)} + {_field(zone, 5, 2)})"
    hours, minutes, seconds = (_field(clock, *place) for place in ((12, 2), (15, 2), (18, 12)))
    return f"3600 * {hours} + 60 * {minutes} + {seconds} - {offset}"


def _field(stamp: str, start: int, length: int) -> str:
    """The number at this place in the text: 0 past its end."""
    return sql.double(f"'0' || substr({stamp}, {start}, {length})")
