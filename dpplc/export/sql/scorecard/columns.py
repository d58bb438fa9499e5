"""Conditions on one of the user's columns, in the user's own units.

A model rounds each scaled number to float32. Where it jumps, at a cut or a spike, the doubles on
either side are found by bisection on the model's own arithmetic, and are written in full.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpplc.export.description import Description, ScaledFeature
from dpplc.export.expressions import literal
from dpplc.export.sql.cells import spellings, unscaled
from dpplc.export.sql.scorecard.cases import Doubles, case, results
from dpplc.export.sql.syntax import among, double
from dpplc.features.encoding import Source
from dpplc.features.feature import Feature
from dpplc.features.scaling import Scaling
from dpplc.threads import cached_property

UNSEEN = -1.0

_LARGEST = sys.float_info.max
_NUMBER_FIELDS = "kind", "is_float32", "knots", "heights"


@dataclass(frozen=True, eq=False)
class InputColumn:
    """One of the user's columns, which the query calls ``name``.

    Here a cell is a float: NaN for a gap, and for a category its level's position or ``UNSEEN``.
    """

    model: Description
    source: Source
    name: str
    features: dict[int, ScaledFeature]  # by their positions in a scaled row

    @property
    def is_text(self) -> bool:
        return self.source.kind == "category"

    @cached_property
    def every_case(self) -> Doubles:
        """Each level, any other cell, and a gap."""
        return np.append(np.arange(len(self.source.levels)), [UNSEEN, np.nan])

    def rows(self, cells: Doubles) -> NDArray[np.float32]:
        """Return scaled rows with these cells, and zeros for the other columns' features."""
        rows = np.zeros((len(cells), len(self.model.features)), np.float32)
        for k, feature in self.features.items():
            values = np.where(np.isnan(cells), feature.fill, cells)
            if feature.is_numeric:
                own = Feature("", **{name: getattr(feature, name) for name in _NUMBER_FIELDS})
                values = own.of_numbers(values)
            elif feature.kind == "missing":
                values = np.isnan(cells)
            elif feature.kind == "level":
                is_level = cells == self.source.levels.index(feature.level)
                values = np.select([cells >= 0, cells < 0], [is_level, feature.other], feature.fill)
            scaling = Scaling(np.array([feature.center]), np.array([feature.scale]))
            rows[:, k] = scaling.transform(values[:, None])[:, 0]
        return rows

    def by_case(self, texts: Sequence[str], depth: int = 0) -> str:
        """The expression that has these results, as text, for `every_case`."""
        *known, other, gap = texts
        branches = [(f"{self.name} IS NULL", gap)] * (gap != other)
        for result in dict.fromkeys(result for result in known if result != other):
            branches.append((self._among([found == result for found in known]), result))
        return case(branches, other, depth)

    def with_values(self, values: Doubles) -> str:
        """The same for numbers. Left as decimals, their products could overflow in DuckDB."""
        return double(self.by_case(results(values)))

    def where(self, holds: Callable[[Doubles], NDArray[np.bool_]], keys: Doubles) -> str:
        """A condition that is true for just the cells for which ``holds`` is.

        For a number, that changes at most once between two neighbours among the scaled ``keys``.
        """
        if self.is_text:
            *known, other, gap = holds(self.every_case).tolist()
            differs = [found != other for found in known]
            listed = self._among(differs) if any(differs) else f"{self.name} <> {self.name}"
            parts = [f"NOT {listed}"] if other else [listed] * any(differs)
        else:
            parts, gap = self._ranges(holds, keys), holds(np.array([np.nan]))[0]
        return " OR ".join(parts + [f"{self.name} IS NULL"] * bool(gap)) or "1 = 0"

    def at_keys(self, feature: int, keys: Doubles) -> list[str]:
        """For each key, the condition that a number's scaled feature equals it."""
        least, most = np.full(len(keys), -_LARGEST), np.full(len(keys), _LARGEST)
        _, firsts = _bisect(lambda x: self.rows(x)[:, feature] >= keys, least, most)
        lasts, _ = _bisect(lambda x: self.rows(x)[:, feature] > keys, least, most)
        ends = zip(map(literal, firsts), map(literal, lasts), strict=True)
        return [f"{self.name} BETWEEN {first} AND {last}" for first, last in ends]

    @cached_property
    def _spellings(self) -> list[tuple[str, int]]:
        return list(spellings(self.model.lookups[self.model.texts.index(self.source)]).items())

    def _among(self, is_chosen: Sequence[bool]) -> str:
        return among(self.name, (t for t, code in self._spellings if is_chosen[code]))

    def _ranges(self, holds: Callable[[Doubles], NDArray[np.bool_]], keys: Doubles) -> list[str]:
        numbers = [feature for feature in self.features.values() if feature.kind == "number"]
        inner = [unscaled(f, key) for f in numbers for key in keys.tolist()]
        probes = np.unique([-_LARGEST, *inner, _LARGEST])
        found = holds(probes)
        (changes,) = np.nonzero(found[1:] != found[:-1])
        lasts, _ = _bisect(
            lambda x: holds(x) != found[changes], probes[changes], probes[changes + 1]
        )
        above = ["", *(f"{self.name} > {literal(last)}" for last in lasts)]
        below = [*(f"{self.name} <= {literal(last)}" for last in lasts), ""]
        ranges = list(zip(above, below, strict=True))[0 if found[0] else 1 :: 2]
        return [" AND ".join(filter(None, ends)) or f"{self.name} IS NOT NULL" for ends in ranges]


def _bisect(
    is_past: Callable[[Doubles], NDArray[np.bool_]], low: Doubles, high: Doubles
) -> tuple[Doubles, Doubles]:
    """Narrow each range to the last double before a change, and the first after it."""

    def mirrored(bits: NDArray[np.int64]) -> NDArray[np.int64]:
        """Between a double's bits, and integers in the doubles' order."""
        return np.where(bits < 0, bits ^ np.int64(2**63 - 1), bits)

    before, after = mirrored(low.view(np.int64)), mirrored(high.view(np.int64))
    for _ in range(64):
        middle = (before & after) + ((before ^ after) >> 1)
        past = is_past(mirrored(middle).view(np.float64))
        before, after = np.where(past, before, middle), np.where(past, middle, after)
    return mirrored(before).view(np.float64), mirrored(after).view(np.float64)
