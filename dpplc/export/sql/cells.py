"""How a SQL query reads the user's table: its categories, and the scaling of every cell."""

import sys

from dpplc.errors import Error
from dpplc.export import formulas
from dpplc.export.expressions import Expression, float32, literal, rewrite
from dpplc.export.inputs import Inputs
from dpplc.export.lookup import Lookup
from dpplc.export.sql import syntax as sql
from dpplc.export.sql import typed
from dpplc.export.sql.syntax import among
from dpplc.features.encoding import Source
from dpplc.features.feature import CYCLES, Feature
from dpplc.features.scaling import SCALED_LIMIT, Scaling
from dpplc.features.table import quoted
from dpplc.predictor.predictor import Predictor

_LARGEST = sys.float_info.max


def check_names(inputs: Inputs) -> None:
    names = [source.name for source in inputs.numbers + inputs.texts if source.kind != "drop"]
    seen: dict[bytes, str] = {}
    names += [inputs.group_column or "group_id"] * bool(inputs.groups)
    for name in ("dpplc_row", *typed.CONSTANTS, *names):
        if (key := name.encode().lower()) in seen:
            raise Error(
                f"SQL cannot tell the column {quoted(name)} from {quoted(seen[key])}. "
                "Rename one, and fit again."
            )
        seen[key] = name


def read(inputs: Inputs, source: Source) -> str:
    """A column as a double or as a text for `spellings`, and NULL for a gap."""
    if source.kind != "category":
        return typed.read(inputs, source)
    return spelled(inputs.lookups[source.name], source.name, inputs.missing_words)


def spelled(lookup: Lookup, name: str, gaps: tuple[str, ...] = ()) -> str:
    """A cell's key, or its own text where that key is shared."""
    text, cases = sql.text(typed.cell(name)), {}
    key = _key(lookup, text)
    if kept := _without_keys(lookup):
        cases[among(text, kept)] = text
        # Some of these keys are texts that are kept. This is neither a key nor such a text.
        cases[among(key, sorted(lookup.shared))] = f"' ' || {key} || ' ?'"
    if gaps:
        word = key if lookup.folds else typed.word(text)
        alike = [k for k in spellings(lookup) if k.strip().lower() in ("", "nan", *gaps)]
        cases[typed.is_gap(word) + (f" AND NOT {among(key, alike)}" if alike else "")] = "NULL"
    whens = "".join(f"WHEN {condition} THEN {result} " for condition, result in cases.items())
    return f"CASE {whens}ELSE {key} END" if cases else key


def spellings(lookup: Lookup) -> dict[str, int]:
    """The code of each text that `spelled` may give for a level."""
    keys = {key: code for key, code in lookup.keys.items() if code < lookup.n_levels}
    return keys | _without_keys(lookup)


def _without_keys(lookup: Lookup) -> dict[str, int]:
    """The texts whose key may be a shared one, whichever letters a database can lower."""
    return {
        text: code
        for text, code in (lookup.texts.items() if lookup.shared else ())
        if code < lookup.n_levels and {lookup.key(text), lookup.key(text.lower())} & lookup.shared
    }


def _key(lookup: Lookup, text: str) -> str:
    """`Lookup.key`, but for runs of over four spaces."""
    if lookup.folds:
        text = f"lower(trim({text}, dpplc_blanks))"
        if any(" " in key for key in (*lookup.keys, *lookup.shared)):
            # Levels have few kinds of blank inside them, but any is a space in a key.
            inner = set("\t\r\n").intersection("".join(lookup.texts)) | {"\u00a0"}
            for blank in (*sorted(inner), "  ", "  "):
                text = f"replace({text}, {sql.string(blank)}, ' ')"
    if not lookup.trims:
        return text
    point = f"rtrim(ltrim({text}, '-{typed.DIGITS}'), '{typed.DIGITS}') = '.'"
    whens = f"WHEN {point} THEN rtrim(rtrim({text}, '0'), '.') "
    if lookup.unpads:
        is_padded = f"substr({text}, 1, 1) = '0' AND ltrim({text}, '{typed.DIGITS}') = ''"
        whens += f"WHEN {is_padded} THEN coalesce(nullif(ltrim({text}, '0'), ''), '0') "
    return f"CASE {whens}ELSE {text} END"


def scaled(model: Predictor, k: int, value: str, code: str) -> str:
    """`formulas.scaled` before its rounding, from a cell that has been read and its level's code.

    It clips before it divides, which could overflow.
    """
    feature, scaling = model.encoding.features[k], model.scaling
    fill = sql.exact(feature.fill).name
    if feature.is_numeric:
        value = _of_number(feature, f"coalesce({value}, {fill})")
    elif cycle := CYCLES.get(feature.kind):
        step = sql.expression(formulas.cycle_step(Expression(value), *cycle))
        value = sql.double(f"coalesce({step}, {fill})")
    elif feature.kind == "code":
        value = sql.double(f"CASE WHEN {value} IS NULL THEN {fill} ELSE {code} END")
    else:
        value = sql.double(f"CASE WHEN {value} IS NULL THEN 1 ELSE 0 END")
    ratio = (Expression(value) - sql.exact(scaling.center[k])) / sql.exact(scaling.scale[k])
    if feature.kind != "number":
        return sql.expression(ratio)
    low, high = (literal(unscaled(scaling, k, limit)) for limit in (-SCALED_LIMIT, SCALED_LIMIT))
    limit = literal(SCALED_LIMIT)
    ends = f"WHEN {value} < {low} THEN -{limit} WHEN {value} > {high} THEN {limit}"
    return f"CASE {ends} ELSE {sql.expression(ratio)} END"


def _of_number(feature: Feature, value: str) -> str:
    """`Feature.of_numbers`. A rank's line is found by halving."""
    if feature.is_float32:
        rounded = rewrite(formulas.rounded(Expression(value)), {"float32": float32})
        value = f"({sql.expression(rounded)})"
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


def unscaled(scaling: Scaling, k: int, value: float) -> float:
    """A scaled value in the user's units, or the nearest that a double holds."""
    return min(max(float(scaling.center[k]) + float(scaling.scale[k]) * value, -_LARGEST), _LARGEST)
