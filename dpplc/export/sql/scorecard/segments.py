"""One class's card: each row's segment, and what that adds to its score."""

import numpy as np

from dpplc.export.expressions import literal
from dpplc.export.sql import syntax as sql
from dpplc.export.sql.scorecard.cases import case, new_line, short, spelled
from dpplc.export.sql.scorecard.sheet import Sheet, UnreadableError
from dpplc.predictor.gates import TreeGate

_ROUNDING = 3e-8  # the share by which float32 moves a number, and so each product in a plane
# Planes are spelled in the user's units, unrounded. With larger weights than these the model's
# rounding would show, or a double's, in taking the columns' centers out of the intercept.
_MAX_WEIGHT = 100
_MAX_SHIFT = 1e9


class Segments:
    def __init__(self, sheet: Sheet, score: int) -> None:
        (member,), self.card = sheet.model.members[score], sheet.model.cards[score]
        assert isinstance(member.gate, TreeGate)
        self.sheet, self.score, self.gate, self.warp = sheet, score, member.gate, member.warp
        self.features = self.card.columns.features(sheet.model.encoding)
        gains, scaling = np.abs(self.warp.slopes).max(axis=1), sheet.model.scaling
        for k, source in enumerate(self.warp.sources):
            if sheet.model.encoding.features[source].is_float32:  # rounded before it is centered
                gains[k] *= 1 + abs(scaling.center[source]) / scaling.scale[source]
        if np.any(np.abs(member.moments.means) @ np.append(gains, 1) > _MAX_WEIGHT):
            raise UnreadableError

    def planes(self) -> str:
        """Define the segments and their inputs. Return the value of each row's own plane."""
        planes = self.card.planes
        inputs = {k: self._input(k) for k in np.flatnonzero(planes[:, :-1].any(axis=0)).tolist()}
        if len(planes) == 1:
            return self._plane(planes[0], inputs, depth=1)
        tree = self._segment(0 if len(self.gate.children) else ~0, depth=0)
        segment = self.sheet.define("segments", "segment", tree, self.score)
        whens = (f"WHEN {c} THEN {self._plane(w, inputs, 2)}" for c, w in enumerate(planes, 1))
        return new_line(1).join([f"CASE {segment}", *whens]) + new_line(0) + "END"

    def _plane(self, plane: np.ndarray, inputs: dict[int, str], depth: int) -> str:
        """The intercept allows for the slopes as they are written."""
        intercept, products = float(plane[-1]), []
        for k, name in inputs.items():
            slope, center = float(plane[k]), float(self.card.columns.scaling.center[k])
            if not abs(slope * center) < _MAX_SHIFT:
                raise UnreadableError
            written = short(slope, _ROUNDING * abs(slope))
            intercept += (slope - written) * center
            products += [f"{spelled(written)} * {name}"] * bool(written)
        return sql.total([spelled(short(intercept)), *products], new_line(depth))

    def _input(self, k: int) -> str:
        """The name of what slope ``k`` multiplies: the one-hot feature, within its limits."""
        feature, scaling = self.features[k], self.card.columns.scaling
        column, unit = self.sheet.column_of[feature.source], float(scaling.scale[k])
        knots, heights = self.warp.curve(k)
        values = scaling.center[k] + unit * heights
        at_cases = np.interp(column.rows(column.every_case)[:, feature.source], knots, values)
        if feature.kind in ("level", "missing"):
            return self.sheet.define("inputs", feature.name, column.with_values(at_cases))
        gap = f"{column.name} IS NULL", spelled(short(float(at_cases[-1]), _ROUNDING * unit))
        if len(knots) == 2:
            low, high = map(spelled, self.sheet.in_units(feature.source, knots))
            branches = [(f"{column.name} < {low}", low), (f"{column.name} > {high}", high)]
            last = column.name
        else:  # it turns back on the way to its sentinels
            branches, last = self.sheet.curve(feature.source, knots, values, unit)
        return self.sheet.define("inputs", f"{feature.name} input", case([gap, *branches], last))

    def _segment(self, node: int, depth: int) -> str:
        """The cuts down a node's left edge are the branches of one CASE."""
        branches = []
        while node >= 0:
            left, right = self.gate.children[node].tolist()
            branches.append((self._goes_right(node), self._segment(right, depth + 1)))
            node = left
        return case(branches, str(self.card.pieces[~node] + 1), depth)

    def _goes_right(self, cut: int) -> str:
        """A cut to its last bit. The condition may be NULL, not false, for a row that goes left."""
        direction, threshold = self.gate.directions[cut], float(self.gate.thresholds[cut])
        first, *others = used = np.flatnonzero(direction).tolist()
        if others:
            products = [f"{literal(direction[k])} * {self._exactly(k)}" for k in used]
            return f"{sql.total(products)} > {literal(threshold)}"
        column, sign = self.sheet.column_of[self.features[first].source], direction.astype(float)
        return column.where(
            lambda cells: self.warp.transform(column.rows(cells)) @ sign > threshold,
            self.sheet.in_units(self.features[first].source, self.warp.curve(first)[0]),
        )

    def _exactly(self, k: int) -> str:
        """The name of column ``k`` as the model rounds it."""
        name, title = self.sheet.rounded(self.features[k].source), self.features[k].name
        warped = self.sheet.define("warped", f"{title} warped", sql.warped(self.warp, k, name))
        return self.sheet.define("rounded_again", f"{title} as cut", sql.rounded(warped))
