"""The columns that a parse and its hyperplanes see, as piecewise linear maps of the features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc._core.trees.gating import apply_warp
from dpplc.array_types import Doubles, Singles
from dpplc.features.feature import RARE, UNKNOWN
from dpplc.features.scaling import SCALED_LIMIT
from dpplc.features.sparse import ScaledRows, SparseRows
from dpplc.invariants import check_array, require

Curve = tuple[Doubles, Doubles]  # knots, and the heights there


@dataclass(frozen=True, eq=False)
class Warp:
    """Columns that are each a sum of ramps in one feature.

    Column ``k`` reads the feature ``x = X[:, sources[k]]`` and is::

        offsets[k] + sum(slopes[k, i] * (clip(x, knots[k, i], knots[k, i + 1]) - knots[k, i]))

    It is summed in float64 and rounded once to float32. Unused ramps have a slope of zero.
    """

    sources: NDArray[np.int32]  # (m,)
    offsets: Singles  # (m,)
    knots: Singles  # (m, ramps + 1)
    slopes: Singles  # (m, ramps)

    def __post_init__(self) -> None:
        (m,) = check_array("warp sources", self.sources, np.int32, (None,))
        check_array("warp offsets", self.offsets, np.float32, (m,))
        _, n_ramps = check_array("warp slopes", self.slopes, np.float32, (m, None))
        check_array("warp knots", self.knots, np.float32, (m, n_ramps + 1))
        require(self.sources.min(initial=0) >= 0, "warp sources must not be negative")
        require((self.knots[:, 1:] >= self.knots[:, :-1]).all(), "warp knots must be in order")

    @classmethod
    def of_curves(cls, sources: Sequence[int], curves: Sequence[Curve]) -> "Warp":
        """Return columns that follow these curves, each shifted to start from zero."""
        n_ramps = max((len(knots) - 1 for knots, _ in curves), default=1)
        all_knots = np.empty((len(curves), n_ramps + 1), np.float32)
        slopes = np.zeros((len(curves), n_ramps), np.float32)
        for k, (knots, heights) in enumerate(curves):
            all_knots[k] = knots[-1]
            all_knots[k, : len(knots)] = knots
            slopes[k, : len(knots) - 1] = (heights[1:] - heights[:-1]) / (knots[1:] - knots[:-1])
        return cls(
            np.array(sources, np.int32), np.zeros(len(curves), np.float32), all_knots, slopes
        )

    @classmethod
    def copies(cls, sources: Sequence[int] | NDArray[np.integer]) -> "Warp":
        """Return columns that are these features as they are."""
        ones = np.ones((len(sources), 1), np.float32)
        knots = ones * np.array([-SCALED_LIMIT, SCALED_LIMIT], np.float32)
        return cls(np.array(sources, np.int32), knots[:, 0].copy(), knots, ones)

    @property
    def arrays(self) -> tuple[NDArray[Any], ...]:
        return self.sources, self.offsets, self.knots, self.slopes

    @property
    def n_columns(self) -> int:
        return len(self.sources)

    def transform(self, X: ScaledRows) -> Singles:
        """Return the columns, of shape (rows, m), for scaled rows."""
        require(np.all(self.sources < X.shape[1]), "rows must have each feature that a warp reads")
        if isinstance(X, SparseRows):
            in_order = replace(self, sources=np.arange(self.n_columns, dtype=np.int32))
            return apply_warp(in_order, X[:, self.sources])
        return apply_warp(self, np.ascontiguousarray(X, np.float32))

    def take(self, columns: NDArray[np.integer], gains: Singles | None = None) -> "Warp":
        """Return the warp of some of the columns, each multiplied by any gain."""
        sources, offsets, knots, slopes = (array[columns] for array in self.arrays)
        if gains is None:
            return Warp(sources, offsets, knots, slopes)
        return Warp(sources, offsets * gains, knots, slopes * gains[:, None])

    def with_copy_of(self, source: int) -> "Warp":
        """Return these columns, and then one feature as it is."""
        return self.joined(Warp.copies([source]))

    def joined(self, other: "Warp") -> "Warp":
        """Return these columns, and then another warp's."""
        n_ramps = max(self.slopes.shape[1], other.slopes.shape[1])
        both = ((*warp.arrays[:2], *warp._padded(n_ramps)) for warp in (self, other))
        return Warp(*map(np.concatenate, zip(*both, strict=True)))

    def centered(self, X: ScaledRows) -> "Warp":
        """Return the warp with each column shifted to a mean of zero on these rows."""
        means = self.transform(X).mean(axis=0, dtype=np.float64)
        return replace(self, offsets=self.offsets - means.astype(np.float32))

    def curve(self, k: int) -> Curve:
        """Return the distinct knots of a column, and its values there."""
        knots = self.knots[k].astype(np.float64)
        heights, is_new = np.empty_like(knots), np.ones(len(knots), bool)
        heights[0], heights[1:] = self.offsets[k], self.slopes[k] * (knots[1:] - knots[:-1])
        is_new[1:] = knots[1:] > knots[:-1]
        return knots[is_new], heights.cumsum()[is_new]

    def with_unknowns(self, trusts: Mapping[int, float]) -> "Warp":
        """Return a centered warp whose columns of codes are at their mean, 0, for a new gap.

        ``trusts`` say, by code feature, how much of its own value a new level keeps.
        """
        curves = {}
        for k in np.flatnonzero(np.isin(self.sources, list(trusts))).tolist():
            old, heights = self.curve(k)
            knots = np.union1d(old[old >= 0], [UNKNOWN, RARE, 0])
            heights = np.interp(knots, old, heights)
            heights[:2] *= 0, trusts[int(self.sources[k])]
            curves[k] = knots, heights
        return self.with_curves(curves)

    def with_curves(self, curves: Mapping[int, Curve]) -> "Warp":
        """Return the warp with other curves for some of its columns."""
        if not curves:
            return self
        chosen, offsets = list(curves), self.offsets.copy()
        new = Warp.of_curves(chosen, list(curves.values()))
        n_ramps = max(self.slopes.shape[1], new.slopes.shape[1])
        knots, slopes = self._padded(n_ramps)
        knots[chosen], slopes[chosen] = new._padded(n_ramps)
        offsets[chosen] = [heights[0] for _, heights in curves.values()]
        return Warp(self.sources, offsets, knots, slopes)

    def _padded(self, n_ramps: int) -> tuple[Singles, Singles]:
        n_own, slopes = self.slopes.shape[1], np.zeros((self.n_columns, n_ramps), np.float32)
        slopes[:, :n_own] = self.slopes
        return self.knots.take(np.arange(n_ramps + 1), axis=1, mode="clip"), slopes
