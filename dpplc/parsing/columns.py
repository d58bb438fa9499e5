"""The two ways in which a parse may see each feature. Neither looks at the labels."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from dpplc.parsing.warp import Warp
from dpplc.tables.scaling import bulk_range, has_two_values

QUANTILES = np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98])
# How far past the bulk of a feature, in scaled units, a straight column goes on.
_MARGIN = 1.0
# An indicator has a range of 1 and so a smaller spread than the other columns.
INDICATOR_GAIN = 1.5
_MIN_GAP = 1e-6

Curve = tuple[NDArray[np.float64], NDArray[np.float64]]  # knots, and the heights there


def base_columns(X: NDArray[np.float32]) -> tuple[Warp, Warp]:
    """Return a straight and an evened column for each feature that varies.

    A straight column is the feature with its outliers clipped. An evened one lies halfway between
    that and the feature's normal scores, which spreads out a skewed feature's crowded end.
    """
    sources, straight, evened = [], [], []
    for source, feature in enumerate(X.T):
        values = np.sort(feature).astype(np.float64)
        if values[-1] - values[0] > _MIN_GAP:
            sources.append(source)
            curves = _curves(values)
            straight.append(curves[0])
            evened.append(curves[1])
    return _as_warp(sources, straight).centered(X), _as_warp(sources, evened).centered(X)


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
