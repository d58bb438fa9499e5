"""The columns that a parse and its hyperplanes see, as piecewise linear maps of the features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from dpplc._core.trees.gating import apply_warp
from dpplc.features.feature import RARE, UNKNOWN
from dpplc.features.scaling import SCALED_LIMIT, bulk_range, has_two_values, ordinary
from dpplc.features.sparse import ScaledRows, SparseRows
from dpplc.invariants import check_array, require

QUANTILES = np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98])
# How far past the bulk of a feature, in scaled units, a clipped column goes on.
_MARGIN = 1.0
# An indicator has a range of 1 and so a smaller spread than the other columns.
INDICATOR_GAIN = 1.5
_MIN_GAP = 1e-6
_TURN = np.array([0.5, 0.75])  # where a curve turns back, on the way to the sentinels

Curve = tuple[NDArray[np.float64], NDArray[np.float64]]  # knots, and the heights there


@dataclass(frozen=True, eq=False)
class Warp:
    """Columns that are each a sum of ramps in one feature.

    Column ``k`` reads the feature ``x = X[:, sources[k]]`` and is::

        offsets[k] + sum(slopes[k, i] * (clip(x, knots[k, i], knots[k, i + 1]) - knots[k, i]))

    It is summed in float64 and rounded once to float32. Unused ramps have a slope of zero.
    """

    sources: NDArray[np.int32]  # (m,)
    offsets: NDArray[np.float32]  # (m,)
    knots: NDArray[np.float32]  # (m, ramps + 1)
    slopes: NDArray[np.float32]  # (m, ramps)

    def __post_init__(self) -> None:
        (m,) = check_array("warp sources", self.sources, np.int32, (None,))
        check_array("warp offsets", self.offsets, np.float32, (m,))
        _, n_ramps = check_array("warp slopes", self.slopes, np.float32, (m, None))
        check_array("warp knots", self.knots, np.float32, (m, n_ramps + 1))
        require(np.all(self.sources >= 0), "warp sources must not be negative")
        require(np.all(np.diff(self.knots) >= 0), "warp knots must be in order")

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

    @property
    def n_columns(self) -> int:
        return len(self.sources)

    def transform(self, X: ScaledRows) -> NDArray[np.float32]:
        """Return the columns, of shape (rows, m), for scaled rows."""
        require(np.all(self.sources < X.shape[1]), "rows must have each feature that a warp reads")
        if isinstance(X, SparseRows):
            in_order = replace(self, sources=np.arange(self.n_columns, dtype=np.int32))
            return apply_warp(in_order, X[:, self.sources])
        return apply_warp(self, np.ascontiguousarray(X, np.float32))

    def take(self, columns: NDArray[np.integer]) -> "Warp":
        """Return the warp of some of the columns."""
        return Warp(*(array[columns] for array in self._arrays()))

    def with_copy_of(self, source: int) -> "Warp":
        """Return these columns, and then one feature as it is."""
        knots = np.full(self.knots.shape[1], SCALED_LIMIT, np.float32)
        slopes = np.zeros(self.slopes.shape[1], np.float32)
        knots[0], slopes[0] = -SCALED_LIMIT, 1
        added = np.int32(source), knots[0], knots, slopes
        return Warp(*(np.concatenate([a, [b]]) for a, b in zip(self._arrays(), added, strict=True)))

    def times(self, gains: NDArray[np.float32]) -> "Warp":
        """Return the warp with each column multiplied by its gain."""
        return Warp(self.sources, self.offsets * gains, self.knots, self.slopes * gains[:, None])

    def centered(self, X: ScaledRows) -> "Warp":
        """Return the warp with each column shifted to a mean of zero on these rows."""
        means = self.transform(X).mean(axis=0, dtype=np.float64)
        return replace(self, offsets=self.offsets - means.astype(np.float32))

    def with_unknowns(self, trusts: Mapping[int, float]) -> "Warp":
        """Return a centered warp whose columns of codes are at their mean, 0, for a new gap.

        ``trusts`` say, by code feature, how much of its own value a new level keeps.
        """
        (chosen,) = np.nonzero(np.isin(self.sources, list(trusts)))
        curves = []
        for k in chosen.tolist():
            old = self.knots[k].astype(np.float64)
            heights = np.cumsum(np.append(self.offsets[k], self.slopes[k] * np.diff(old)))
            knots = np.union1d(old[old >= 0], [UNKNOWN, RARE, 0])
            heights = np.interp(knots, old, heights)
            heights[:2] *= 0, trusts[int(self.sources[k])]
            curves.append((knots, heights))
        if not curves:
            return self
        parts = self, Warp.of_curves(self.sources[chosen].tolist(), curves)
        n_ramps = max(part.slopes.shape[1] for part in parts)
        pads = [((0, 0), (0, n_ramps - part.slopes.shape[1])) for part in parts]
        knots, new_knots = (
            np.pad(p.knots, pad, "edge") for p, pad in zip(parts, pads, strict=True)
        )
        slopes, new_slopes = (np.pad(p.slopes, pad) for p, pad in zip(parts, pads, strict=True))
        offsets = self.offsets.copy()
        offsets[chosen], knots[chosen], slopes[chosen] = 0, new_knots, new_slopes
        return Warp(self.sources, offsets, knots, slopes)

    def _arrays(self) -> tuple[NDArray[Any], ...]:
        return self.sources, self.offsets, self.knots, self.slopes


def base_columns(X: NDArray[np.float32]) -> tuple[Warp, Warp]:
    """Return a clipped and a quantile-normalised column for each feature that varies."""
    curves = {source: both for source, x in enumerate(X.T) if (both := feature_curves(x))}
    clipped, normalised = (
        Warp.of_curves(list(curves), [both[k] for both in curves.values()]).centered(X)
        for k in (0, 1)
    )
    return clipped, normalised


def feature_curves(feature: NDArray[np.float32]) -> tuple[Curve, Curve] | None:
    """Return a feature's clipped and quantile-normalised forms, or None if it does not vary.

    A clipped column is the feature with its outliers clipped. A normalised one lies halfway between
    that and the feature's normal scores, which spreads out a skewed feature's crowded end.
    """
    ordered = np.sort(feature).astype(np.float64)
    values = ordered[ordinary(ordered)]
    ends, n = values[[0, -1]], len(values)
    if ends[1] - ends[0] <= _MIN_GAP:
        return None
    if has_two_values(values):
        line = past_sentinels((ends, INDICATOR_GAIN * ends), ordered, values)
        return line, line
    if np.ptp(bulk := bulk_range(values)) > _MIN_GAP:
        ends = bulk
    knots = np.unique(np.append(ends, np.clip(values[(QUANTILES * n).astype(int)], *ends)))
    knots = knots[np.diff(knots, prepend=-np.inf) > _MIN_GAP / 16]
    ranks = (np.searchsorted(values, knots) + np.searchsorted(values, knots, "right")) / (2 * n)
    heights = knots + ndtri(ranks)
    reach = ends + np.array([-_MARGIN, _MARGIN])
    normalised = knots, heights / np.interp(values, knots, heights).std()
    return past_sentinels((reach, reach), ordered, values), past_sentinels(
        normalised, ordered, values
    )


def past_sentinels(
    curve: Curve, ordered: NDArray[np.float64], values: NDArray[np.float64]
) -> Curve:
    """Return a curve that is back at its mean height, over the ordinary values, for the others."""
    knots, heights = curve
    if len(values) == len(ordered):
        return curve
    mean = np.interp(values, knots, heights).mean()
    if (n_below := int(ordered.searchsorted(values[0]))) and ordered[n_below - 1] < knots[0]:
        turn = knots[0] + (ordered[n_below - 1] - knots[0]) * _TURN[::-1]
        knots, heights = np.append(turn, knots), np.append([mean, heights[0]], heights)
    if (above := n_below + len(values)) < len(ordered) and ordered[above] > knots[-1]:
        turn = knots[-1] + (ordered[above] - knots[-1]) * _TURN
        knots, heights = np.append(knots, turn), np.append(heights, [heights[-1], mean])
    return knots, heights


def indicator_curve(code: float, gain: float) -> Curve:
    """Return the curve that is ``gain`` at one code of a category, and 0 at the others."""
    return code + np.array([-1.0, 0.0, 1.0]), np.array([0.0, gain, 0.0])
