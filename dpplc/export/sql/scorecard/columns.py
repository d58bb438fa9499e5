"""Conditions on one of the user's columns, in the user's own units.

A model rounds each scaled number to float32. Where it jumps, at a cut or a spike, the doubles on
either side are found by bisection on the model's own arithmetic, and are written in full.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles, Singles
from dpplc.export.expressions import literal
from dpplc.export.sql.scorecard.cases import case, results
from dpplc.export.sql.syntax import among, double
from dpplc.features.encoding import Source
from dpplc.predictor.predictor import Predictor
from dpplc.threads import cached_property

UNSEEN = -1.0

_LARGEST = sys.float_info.max


@dataclass(frozen=True, eq=False)
class InputColumn:
    """One of the user's columns, which the query calls ``name``.

    Here a cell is a float: NaN for a gap, and for a category its level's position or ``UNSEEN``.
    """

    model: Predictor
    source: Source
    name: str
    codes: dict[str, int]  # of a category's spellings

    @property
    def is_text(self) -> bool:
        return self.source.kind == "category"

    @cached_property
    def every_case(self) -> Doubles:
        """Each level, any other cell, and a gap."""
        return np.append(np.arange(len(self.source.levels)), [UNSEEN, np.nan])

    def rows(self, cells: Doubles) -> Singles:
        """Return scaled rows with these cells, and zeros for the other columns' features."""
        return self.model.scaled_cells(self.source.name, cells)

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

    def where(self, holds: Callable[[Doubles], NDArray[np.bool_]], keys: list[float]) -> str:
        """A condition that is true for just the cells for which ``holds`` is.

        For a number, that changes at most once between two neighbours among the ``keys``.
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

    def _among(self, is_chosen: Sequence[bool]) -> str:
        return among(self.name, (t for t, code in self.codes.items() if is_chosen[code]))

    def _ranges(
        self, holds: Callable[[Doubles], NDArray[np.bool_]], keys: list[float]
    ) -> list[str]:
        probes = np.unique([-_LARGEST, *keys, _LARGEST])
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
