"""One class's hard cuts and planes: each row's segment, and what that adds to its score."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpplc.export.description import Voter
from dpplc.export.expressions import literal
from dpplc.export.sql import syntax as sql
from dpplc.export.sql.scorecard.cases import (
    Branch,
    Doubles,
    case,
    in_units,
    line,
    new_line,
    short,
    spelled,
)
from dpplc.export.sql.scorecard.columns import InputColumn
from dpplc.export.sql.scorecard.effects import Effects
from dpplc.export.sql.scorecard.sheet import Sheet, UnreadableError
from dpplc.features.scaling import SCALED_LIMIT
from dpplc.partition.gates import TreeGate

_ROUNDING = 3e-8  # the share by which float32 moves a number, and so each product in a plane
# Planes are spelled in the user's units, unrounded. With larger weights than these the model's
# rounding would show, or a double's, in taking the columns' centers out of the intercept.
_MAX_WEIGHT = 100
_MAX_SHIFT = 1e9


@dataclass(frozen=True)
class PlaneInput:
    """A column of the voter, which is ``height + slope * (name - origin)``."""

    name: str
    slope: float = 1.0
    origin: float = 0.0
    height: float = 0.0


class Segments:
    def __init__(self, sheet: Sheet, effects: Effects | None, voter: Voter) -> None:
        assert isinstance(voter.gate, TreeGate)
        self.sheet, self.effects, self.voter, self.gate = sheet, effects, voter, voter.gate
        self.model, self.n_features = sheet.model, len(sheet.model.features)
        self.warp = None if voter.warp is None else self.model.warps[voter.warp]
        self.sources = self.warp.sources.tolist() if self.warp else list(range(self.n_features))

    def planes(self) -> str:
        """Define the segments and their inputs. Return the value of each row's own plane."""
        voter = self.voter
        gains = np.abs(self.warp.slopes).max(axis=1) if self.warp else np.ones(self.n_features)
        for k, source in enumerate(self.sources):  # such a cell is rounded before it is centered
            if source < self.n_features and (feature := self.model.features[source]).is_float32:
                gains[k] *= 1 + abs(feature.center) / feature.scale
        if np.any(np.abs(voter.means) @ np.append(gains, 1) > _MAX_WEIGHT):
            raise UnreadableError
        used = np.flatnonzero(voter.means[:, :-1].any(axis=0)).tolist()
        inputs = {k: self._input(k) for k in used}
        means = dict(sorted(zip(voter.pieces, voter.means.tolist(), strict=True)))
        if len(means) == 1:
            return _plane(means[0], inputs, depth=1)
        tree = self._segment(0 if len(self.gate.children) else ~0, depth=0)
        segment = self.sheet.define("segments", "segment", tree, voter.score)
        whens = (
            f"WHEN {piece + 1} THEN {_plane(mean, inputs, depth=2)}"
            for piece, mean in means.items()
        )
        return new_line(1).join([f"CASE {segment}", *whens]) + new_line(0) + "END"

    def _input(self, k: int) -> PlaneInput:
        source, (knots, heights) = self.sources[k], self._curve(k)
        if len(knots) == 1:
            raise UnreadableError
        if source >= self.n_features:
            return self._added_input(source - self.n_features, knots, heights)
        column, feature = self.sheet.column_of[source], self.model.features[source]
        if feature.kind != "number":
            values = np.interp(column.rows(column.every_case)[:, source], knots, heights)
            return self._indicator(column, values)
        gap, title = f"{column.name} IS NULL", column.source.name
        if len(knots) != 2:
            # It is the number itself along its steepest ramp, and bends elsewhere, as at sentinels.
            main = np.argmax(np.diff(heights) / np.diff(knots)) + np.arange(2)
            slope, height = _straight(knots[main], heights[main])
            unit = feature.scale / (slope or 1)
            values = feature.center + (heights - height) * unit
            fill = float(np.interp((feature.fill - feature.center) / feature.scale, knots, values))
            ramps, last = self.sheet.curve(source, knots, values, abs(unit))
            bent = case([(gap, spelled(short(fill, _ROUNDING * abs(unit)))), *ramps], last)
            return PlaneInput(self._define(title, bent), 1 / unit, feature.center, height)
        low, high = in_units(feature, knots)
        fill = short(min(max(feature.fill, low), high), _ROUNDING * feature.scale)
        clipped = case([(gap, spelled(fill)), *_limits(column.name, low, high)], column.name)
        slope, height = _straight(knots, heights)
        return PlaneInput(
            self._define(title, clipped), slope / feature.scale, feature.center, height
        )

    def _indicator(self, column: InputColumn, values: Doubles) -> PlaneInput:
        """A column that has these values for `every_case`, spelled from 0 to 1."""
        height, slope = float(values.min()), float(np.ptp(values)) or 1.0
        shares = (values - height) / slope
        suffixes = [*(f"={level}" for level in column.source.levels), " is other", " is missing"]
        (peaks,) = np.nonzero(shares == 1)
        title = column.source.name + (suffixes[peaks[0]] if len(peaks) == 1 else " input")
        name = self.sheet.define("inputs", title, column.with_values(shares))
        return PlaneInput(name, slope, 0, height)

    def _added_input(self, added: int, knots: Doubles, heights: Doubles) -> PlaneInput:
        """A column that reads a sum of effects, or one term."""
        assert self.effects is not None
        if added < self.model.n_scores:
            name, title = self.effects.totals[added], "sum"
        else:
            term, score = self.effects.terms.taps[added - self.model.n_scores].tolist()
            name = self.effects.define([term], score, "term")
            title = f"{self.effects.columns_of(term)[0].source.name} term"
        if len(knots) != 2:
            return PlaneInput(self._define(title, case(*line(name, knots.tolist(), heights))))
        if np.abs(knots).min() < SCALED_LIMIT:
            name = self._define(title, case(_limits(name, *map(short, knots.tolist())), name))
        slope, height = _straight(knots, heights)
        return PlaneInput(name, slope, 0, height)

    def _define(self, title: str, value: str) -> str:
        return self.sheet.define("inputs", f"{title} input", value)

    def _curve(self, k: int) -> tuple[Doubles, Doubles]:
        """The distinct knots of column ``k``, and its values there."""
        if self.warp is None:
            return (ends := np.array([-SCALED_LIMIT, SCALED_LIMIT])), ends
        knots, offset = self.warp.knots[k].astype(np.float64), float(self.warp.offsets[k])
        heights = np.cumsum(np.append(offset, self.warp.slopes[k] * np.diff(knots)))
        knots, distinct = np.unique(knots, return_index=True)
        return knots, heights[distinct]

    def _segment(self, node: int, depth: int) -> str:
        """The cuts down a node's left edge are the branches of one CASE."""
        branches = []
        while node >= 0:
            left, right = self.gate.children[node].tolist()
            branches.append((self._goes_right(node), self._segment(right, depth + 1)))
            node = left
        return case(branches, str(self.voter.pieces[~node] + 1), depth)

    def _goes_right(self, cut: int) -> str:
        """The condition may be NULL, not false, for a row that goes left."""
        direction, threshold = self.gate.directions[cut], float(self.gate.thresholds[cut])
        used = np.flatnonzero(direction).tolist()
        read = {self._column_behind(self.sources[k]) for k in used}
        if len(read) == 1 and (column := read.pop()) is not None:
            source, (knots, heights) = self.sources[used[0]], self._curve(used[0])
            is_monotone = np.all(np.diff(heights) >= 0) or np.all(np.diff(heights) <= 0)
            if column.is_text or (len(used) == 1 and (source < self.n_features or is_monotone)):
                return column.where(
                    lambda cells: self._seen(column, cells) @ direction.astype(float) > threshold,
                    knots if source < self.n_features else self._turns(source),
                )
        products = [f"{literal(direction[k])} * {self._exactly(k)}" for k in used]
        return f"{sql.total(products)} > {literal(threshold)}"

    def _tapped(self, source: int) -> list[int]:
        """The term that an entry of the extended row is, if it is one."""
        tap = source - self.n_features - self.model.n_scores
        return [int(self.effects.terms.taps[tap, 0])] if self.effects and tap >= 0 else []

    def _column_behind(self, source: int) -> InputColumn | None:
        """The one column that an entry of the extended row depends on, if there is just one."""
        if self.effects is not None and (tapped := self._tapped(source)):
            first, *others = self.effects.columns_of(tapped[0])
            return None if others else first
        return self.sheet.column_of.get(source)

    def _turns(self, source: int) -> Doubles:
        """Scaled numbers between which a tapped term only rises or only falls."""
        assert self.effects is not None
        keys = self.effects.keys(self._tapped(source))
        return np.append(keys, (keys[1:] + keys[:-1]) / 2)

    def _seen(self, column: InputColumn, cells: Doubles) -> NDArray[np.float32]:
        """The voter's columns for these cells, by the model's own code."""
        rows = column.rows(cells)
        rows = self.effects.terms.extend(rows) if self.effects else rows
        return self.warp.transform(rows) if self.warp else rows

    def _exactly(self, k: int) -> str:
        """The name of column ``k`` to its last bit, which effects of a few digits cannot give."""
        if (source := self.sources[k]) >= self.n_features:
            raise UnreadableError
        name, title = self.sheet.rounded(source), self.sheet.title(source)
        if self.warp is None:
            return name
        warped = self.sheet.define("warped", f"{title} warped", sql.warped(self.warp, k, name))
        return self.sheet.define("rounded_again", f"{title} as cut", sql.rounded(warped))


def _limits(name: str, low: float, high: float) -> list[Branch]:
    return [
        (f"{name} < {spelled(low)}", spelled(low)),
        (f"{name} > {spelled(high)}", spelled(high)),
    ]


def _straight(knots: Doubles, heights: Doubles) -> tuple[float, float]:
    """The slope of a line through two points, and its height at zero."""
    slope = float(np.diff(heights)[0] / np.diff(knots)[0])
    return slope, float(heights[0] - slope * knots[0])


def _plane(mean: list[float], inputs: dict[int, PlaneInput], depth: int) -> str:
    """The intercept allows for the slopes as they are written."""
    intercept, products = mean[-1], []
    for k, column in inputs.items():
        slope = mean[k] * column.slope
        if not abs(slope * column.origin) < _MAX_SHIFT:
            raise UnreadableError
        slope = short(slope, _ROUNDING * abs(slope))
        intercept += mean[k] * column.height - slope * column.origin
        if slope:
            products.append(f"{spelled(slope)} * {column.name}")
    return sql.total([spelled(short(intercept)), *products], new_line(depth))
