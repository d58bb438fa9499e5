"""Spells out a tree's regions as rules on the user's columns, in the user's units."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpplc.features.encoding import Encoding
from dpplc.features.feature import Feature
from dpplc.features.scaling import Scaling
from dpplc.partition.gates import TreeGate
from dpplc.partition.readable.columns import LinearColumns

EVERYWHERE = "all rows"
_DIGITS = 3  # a threshold is given to a thousandth of its column's spread
_SECONDS_A_DAY = 86_400

# Columns with their multipliers, of which the first is 1.
Terms = tuple[tuple[int, float], ...]


@dataclass(frozen=True)
class _Range:
    """The values above ``low``, up to and with ``high``."""

    low: float = -math.inf
    high: float = math.inf


def regions(
    gate: TreeGate, encoding: Encoding, columns: LinearColumns
) -> Iterator[tuple[int, str]]:
    """Yield each leaf's group and its rule."""
    features = [columns.features[place] for place in columns.places]
    kinds = {source.name: source.kind for source in encoding.used}
    for group, ranges in _leaves(gate, columns.scaling, 0 if len(gate.children) else ~0, {}):
        conditions: dict[Terms | str, str] = {}
        levels: dict[str, dict[str, bool]] = {}  # by category: whether a row has each level
        for terms, values in ranges.items():
            feature = features[terms[0][0]]
            if len(terms) == 1 and feature.kind == "level":
                levels.setdefault(feature.column, {})[feature.level] = values.high >= 1
                conditions[feature.column] = _membership(feature.column, levels[feature.column])
            else:
                kind = kinds[feature.column]
                conditions[terms] = _condition(terms, values, features, kind, columns.scaling)
        yield group, " and ".join(conditions.values()) or EVERYWHERE


def identified_pieces(
    weights: NDArray[np.floating],
    gate: TreeGate,
    partition: NDArray[np.intp],
    encoding: Encoding,
    columns: LinearColumns,
) -> NDArray[np.float64]:
    """Apply `LinearColumns.centered` to (..., pieces, weights), given what their rules fix."""
    names = np.array([columns.features[place].column for place in columns.places], object)
    is_number = columns.is_number(encoding)
    by_piece: list[list[NDArray[np.float64]]] = [[] for _ in range(weights.shape[-2])]
    for group, ranges in _leaves(gate, columns.scaling, 0 if len(gate.children) else ~0, {}):
        fixed = np.full(len(names), np.nan)
        for ((index, _), *others), values in ranges.items():
            if not (others or is_number[index]):
                if values.high >= 1 and columns.features[columns.places[index]].kind == "level":
                    fixed[names == names[index]] = 0
                fixed[index] = values.high >= 1
        by_piece[partition[group]].append(fixed)
    result = np.array(weights, np.float64)
    for piece, leaves in enumerate(by_piece):
        if leaves:
            fixed = np.where(np.ptp(leaves, axis=0) == 0, leaves[0], np.nan)
            result[..., piece, :] = columns.centered(result[..., piece, :], fixed)
    return result


def _membership(column: str, levels: dict[str, bool]) -> str:
    if present := [level for level, is_present in levels.items() if is_present]:
        return f"{column} = {present[0]}"
    absent = ", ".join(levels)
    return f"{column} != {absent}" if len(levels) == 1 else f"{column} not in ({absent})"


def _leaves(
    gate: TreeGate, scaling: Scaling, node: int, ranges: dict[Terms, _Range]
) -> Iterator[tuple[int, dict[Terms, _Range]]]:
    if node < 0:
        yield ~node, ranges
        return
    terms, threshold, flipped = _unscaled(gate.directions[node], gate.thresholds[node], scaling)
    known = ranges.get(terms, _Range())
    sides = (
        _Range(known.low, min(known.high, threshold)),
        _Range(max(known.low, threshold), known.high),
    )
    children = gate.children[node].tolist()
    for child, side in zip(children[::-1] if flipped else children, sides, strict=True):
        if side.low < side.high:
            yield from _leaves(gate, scaling, child, ranges | {terms: side})


def _unscaled(
    direction: NDArray[np.float32], threshold: float, scaling: Scaling
) -> tuple[Terms, float, bool]:
    """Return a cut in the user's units, and whether its sides changed places."""
    used = np.flatnonzero(direction)
    multipliers = direction[used] / scaling.scale[used]
    first = multipliers[0]
    terms = tuple(zip(used.tolist(), (multipliers / first).tolist(), strict=True))
    return terms, float(threshold / first + multipliers / first @ scaling.center[used]), first < 0


def _condition(
    terms: Terms, values: _Range, features: list[Feature], kind: str, scaling: Scaling
) -> str:
    index = terms[0][0]
    feature = features[index]
    if len(terms) == 1 and (feature.kind != "number" or kind == "boolean"):
        absent, present = {
            "missing": ("is not missing", "is missing"),
            "number": ("is false", "is true"),
        }[feature.kind]
        return f"{feature.column} {absent if values.high < 1 else present}"

    spread = scaling.scale[index]
    spell = _date if len(terms) == 1 and kind == "date" else _number
    total = _sum(terms, features, scaling)
    if values.high == math.inf:
        return f"{total} > {spell(values.low, spread)}"
    floor = "" if values.low == -math.inf else f"{spell(values.low, spread)} < "
    return f"{floor}{total} <= {spell(values.high, spread)}"


def _sum(terms: Terms, features: list[Feature], scaling: Scaling) -> str:
    def name(index: int) -> str:
        feature = features[index]
        return feature.name if feature.kind == "number" else f"[{feature.name}]"

    (first, _), *others = terms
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
