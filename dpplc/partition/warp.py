"""The columns that a parse and its hyperplanes see, as piecewise linear maps of the features."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from dpplc._core.trees.gating import apply_warp
from dpplc.features.scaling import bulk_range, has_two_values
from dpplc.invariants import check_array, require

QUANTILES = np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98])
# How far past the bulk of a feature, in scaled units, a clipped column goes on.
_MARGIN = 1.0
# An indicator has a range of 1 and so a smaller spread than the other columns.
INDICATOR_GAIN = 1.5
_MIN_GAP = 1e-6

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

    @property
    def n_columns(self) -> int:
        return len(self.sources)

    def transform(self, X: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the columns, of shape (rows, m), for scaled rows."""
        require(np.all(self.sources < X.shape[1]), "rows must have each feature that a warp reads")
        return apply_warp(self, np.ascontiguousarray(X, np.float32))

    def take(self, columns: NDArray[np.integer]) -> "Warp":
        """Return the warp of some of the columns."""
        return Warp(*(array[columns] for array in self._arrays()))

    def join(self, other: "Warp") -> "Warp":
        """Return these columns followed by another warp's, which has as many ramps."""
        return Warp(*map(np.concatenate, zip(self._arrays(), other._arrays(), strict=True)))

    def times(self, gains: NDArray[np.float32]) -> "Warp":
        """Return the warp with each column multiplied by its gain."""
        return Warp(self.sources, self.offsets * gains, self.knots, self.slopes * gains[:, None])

    def centered(self, X: NDArray[np.float32]) -> "Warp":
        """Return the warp with each column shifted to a mean of zero on these rows."""
        means = self.transform(X).mean(axis=0, dtype=np.float64)
        return replace(self, offsets=self.offsets - means.astype(np.float32))

    def _arrays(self) -> tuple[NDArray[Any], ...]:
        return self.sources, self.offsets, self.knots, self.slopes


def base_columns(X: NDArray[np.float32]) -> tuple[Warp, Warp]:
    """Return a clipped and a quantile-normalised column for each feature that varies.

    A clipped column is the feature with its outliers clipped. A normalised one lies halfway between
    that and the feature's normal scores, which spreads out a skewed feature's crowded end.
    """
    sources, clipped, normalised = [], [], []
    for source, feature in enumerate(X.T):
        values = np.sort(feature).astype(np.float64)
        if values[-1] - values[0] > _MIN_GAP:
            sources.append(source)
            curves = _curves(values)
            clipped.append(curves[0])
            normalised.append(curves[1])
    return _as_warp(sources, clipped).centered(X), _as_warp(sources, normalised).centered(X)


def _curves(values: NDArray[np.float64]) -> tuple[Curve, Curve]:
    ends, n = values[[0, -1]], len(values)
    if has_two_values(values):
        return (ends, INDICATOR_GAIN * ends), (ends, INDICATOR_GAIN * ends)
    if np.ptp(bulk := bulk_range(values)) > _MIN_GAP:
        ends = bulk
    knots = np.unique(np.append(ends, np.clip(values[(QUANTILES * n).astype(int)], *ends)))
    knots = knots[np.diff(knots, prepend=-np.inf) > _MIN_GAP / 16]
    ranks = (np.searchsorted(values, knots) + np.searchsorted(values, knots, "right")) / (2 * n)
    heights = knots + ndtri(ranks)
    reach = ends + np.array([-_MARGIN, _MARGIN])
    return (reach, reach), (knots, heights / np.interp(values, knots, heights).std())


def _as_warp(sources: list[int], curves: list[Curve]) -> Warp:
    n_ramps = max((len(knots) - 1 for knots, _ in curves), default=1)
    all_knots = np.empty((len(curves), n_ramps + 1), np.float32)
    slopes = np.zeros((len(curves), n_ramps), np.float32)
    for k, (knots, heights) in enumerate(curves):
        all_knots[k] = knots[-1]
        all_knots[k, : len(knots)] = knots
        slopes[k, : len(knots) - 1] = np.diff(heights) / np.diff(knots)
    return Warp(np.array(sources, np.int32), np.zeros(len(curves), np.float32), all_knots, slopes)
