"""One class of a compact model or of a scorecard, in the user's units."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles
from dpplc.invariants import check_array, require
from dpplc.predictor.gates import Gate, TreeGate
from dpplc.predictor.members import shifted_planes
from dpplc.predictor.one_hot import LinearColumns

# Columns with their multipliers, of which the first is 1; and the values above one end, up to and
# with the other.
Sum: TypeAlias = tuple[tuple[int, float], ...]
Ranges: TypeAlias = dict[Sum, tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Rules:
    """A tree of cuts ``multipliers[i] @ x <= thresholds[i]``, with a `TreeGate`'s ``children``."""

    multipliers: Doubles
    thresholds: Doubles
    children: NDArray[np.int32]

    def __post_init__(self) -> None:
        n, _ = check_array("multipliers", self.multipliers, np.float64, (None, None))
        check_array("thresholds", self.thresholds, np.float64, (n,))
        require(self.multipliers.any(axis=1).all(), "each rule must read a column")
        ones = np.ones(n, np.float32)
        TreeGate(ones[:, None], ones, ones, self.children)

    @classmethod
    def of(cls, gate: Gate, columns: LinearColumns) -> "Rules":
        """Return a hard tree's cuts in the user's units. Given groups have none."""
        gate = gate if isinstance(gate, TreeGate) else TreeGate.single(len(columns.places))
        places, scales = [row.nonzero()[0][0] for row in gate.directions], columns.scaling.scale
        firsts = gate.directions[range(len(places)), places].astype(np.float64)
        with np.errstate(all="ignore"):  # columns may be in any units
            multipliers = gate.directions / firsts[:, None] * (scales[places, None] / scales)
            multipliers = np.nan_to_num(multipliers)
            cuts = gate.thresholds / firsts * scales[places] + multipliers @ columns.scaling.center
        children = np.where(firsts[:, None] < 0, gate.children[:, ::-1], gate.children)
        return cls(multipliers, np.nan_to_num(cuts), children)

    def leaves(self) -> Iterator[tuple[int, Ranges]]:
        """Yield each leaf that a row can reach: its group, and the range of each sum there."""
        return self._leaves(0 if len(self.children) else ~0, {})

    def _leaves(self, node: int, ranges: Ranges) -> Iterator[tuple[int, Ranges]]:
        if node < 0:
            yield ~node, ranges
            return
        total = tuple((k, m) for k, m in enumerate(self.multipliers[node].tolist()) if m)
        (low, high), cut = ranges.get(total, (-math.inf, math.inf)), float(self.thresholds[node])
        sides = (low, min(high, cut)), (max(low, cut), high)
        for child, side in zip(self.children[node].tolist(), sides, strict=True):
            if side[0] < side[1]:
                yield from self._leaves(child, ranges | {total: side})


@dataclass(frozen=True, eq=False)
class Card:
    """What the member of a readable model says. Its pieces with most rows come first."""

    columns: LinearColumns
    rules: Rules
    pieces: NDArray[np.int64]  # by group
    n_rows: NDArray[np.int64]  # by piece
    planes: Doubles  # by piece: a slope for each column, and then the intercept
    errors: Doubles  # their posterior standard deviations
    is_sampled: bool = True  # whether those come from a chain, and not from Laplace's method

    def __post_init__(self) -> None:
        (n_groups,), m = (
            check_array("pieces", self.pieces, np.int64, (None,)),
            len(self.columns.places),
        )
        (n_pieces,) = check_array("rows of pieces", self.n_rows, np.int64, (None,))
        check_array("planes", self.planes, np.float64, (n_pieces, m + 1))
        check_array("errors", self.errors, np.float64, (n_pieces, m + 1))
        are_used = np.array_equal(np.unique(self.pieces), np.arange(n_pieces))
        require(are_used and self.n_rows.min() >= 0 < self.n_rows.sum(), "pieces must have rows")
        fits = self.rules.multipliers.shape[1] == m and np.all(~self.rules.children < n_groups)
        require(fits, "rules must read the card's columns, and lead to its groups")

    def shifted(self, gain: float, intercept: float) -> "Card":
        """As `Member.shifted`."""
        planes = shifted_planes(self.planes, gain, intercept)
        return replace(self, planes=planes, errors=self.errors * gain)
