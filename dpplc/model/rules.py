"""Spells out a card's rules, on the user's columns."""

import math
from collections.abc import Iterator

import numpy as np

from dpplc.features.encoding import Encoding
from dpplc.features.feature import OneHot
from dpplc.features.scaling import Scaling
from dpplc.predictor.card import Card, Sum

EVERYWHERE = "all rows"
_DIGITS = 3  # a threshold is given to a thousandth of its column's spread
_SECONDS_A_DAY = 86_400
_STATES = {"missing": ("is not missing", "is missing"), "boolean": ("is false", "is true")}


def regions(card: Card, encoding: Encoding) -> Iterator[tuple[int, str]]:
    """Yield each leaf's group and its rule."""
    features, scaling = card.columns.features(encoding), card.columns.scaling
    for group, ranges in card.rules.leaves():
        conditions: dict[Sum | str, str] = {}
        levels: dict[str, dict[str, bool]] = {}  # by category: whether a row has each level
        for total, (low, high) in ranges.items():
            name, column, kind, *_ = features[total[0][0]]
            if len(total) == 1 and kind == "level":
                levels.setdefault(column, {})[name.removeprefix(f"{column}=")] = high >= 1
                conditions[column] = _membership(column, levels[column])
            elif len(total) == 1 and kind in _STATES:
                conditions[total] = f"{column} {_STATES[kind][high >= 1]}"
            else:
                spell = _date if len(total) == 1 and kind == "date" else _number
                text, spread = _sum(total, features, scaling), scaling.scale[total[0][0]]
                if high == math.inf:
                    conditions[total] = f"{text} > {spell(low, spread)}"
                else:
                    floor = "" if low == -math.inf else f"{spell(low, spread)} < "
                    conditions[total] = f"{floor}{text} <= {spell(high, spread)}"
        yield group, " and ".join(conditions.values()) or EVERYWHERE


def _membership(column: str, levels: dict[str, bool]) -> str:
    if present := [level for level, is_present in levels.items() if is_present]:
        return f"{column} = {present[0]}"
    absent = ", ".join(levels)
    return f"{column} != {absent}" if len(levels) == 1 else f"{column} not in ({absent})"


def _sum(total: Sum, features: list[OneHot], scaling: Scaling) -> str:
    def name(index: int) -> str:
        feature = features[index]
        return f"[{feature.name}]" if feature.kind in ("level", "missing") else feature.name

    (first, _), *others = total
    text = name(first)
    for index, multiplier in others:
        # A column far from zero needs more digits, or their rounding would move the cut.
        reach = abs(scaling.center[index]) + scaling.scale[index]
        factor = _number(abs(multiplier), scaling.scale[first] / reach)
        text += f" {'-' if multiplier < 0 else '+'} {factor} * {name(index)}"
    return text


def _number(value: float, spread: float) -> str:
    digits = math.floor(math.log10(max(abs(value), spread))) - math.floor(math.log10(spread))
    rounded = float(f"{value:.{digits + _DIGITS + 1}g}")
    return repr(rounded).removesuffix(".0")


def _date(days: float, spread: float) -> str:
    moment = np.datetime64(math.floor(days * _SECONDS_A_DAY), "s")
    return str(moment.astype("datetime64[D]") if spread > 10**_DIGITS else moment).replace("T", " ")
