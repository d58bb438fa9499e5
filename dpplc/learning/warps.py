"""Learns the columns that pieces see: clipped, quantile-normalised, or straight for reading."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from dpplc.array_types import Doubles, Indices, Singles
from dpplc.features.encoding import Encoding
from dpplc.features.scaling import Scaling, bulk_range, has_two_values, ordinary
from dpplc.features.sparse import ScaledRows
from dpplc.predictor.one_hot import LinearColumns, indicator
from dpplc.predictor.warp import Curve, Warp

QUANTILES = np.array([0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98])
# How far past the bulk of a feature, in scaled units, a clipped column goes on.
_MARGIN = 1.0
# An indicator has a range of 1 and so a smaller spread than the other columns.
INDICATOR_GAIN = 1.5
_MIN_GAP = 1e-6
_TURN = np.array([0.5, 0.75])  # where a curve turns back, on the way to the sentinels
# A straight column follows a number no further than training took it, nor than this many times its
# bulk. It is shrunk until that is within so much of zero, so that a rare, wild column's slope has a
# prior to suit its largest values.
_BULKS, _LARGEST = 3.0, 6.0


def base_columns(X: Singles) -> tuple[Warp, Warp]:
    """Return a clipped and a quantile-normalised column for each feature that varies."""
    curves = {source: both for source, x in enumerate(X.T) if (both := feature_curves(x))}
    clipped, normalised = (
        Warp.of_curves(list(curves), [both[k] for both in curves.values()]).centered(X)
        for k in (0, 1)
    )
    return clipped, normalised


def feature_curves(feature: Singles) -> tuple[Curve, Curve] | None:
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


def past_sentinels(curve: Curve, ordered: Doubles, values: Doubles) -> Curve:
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


def linear_columns(
    encoding: Encoding,
    scaling: Scaling,
    X: ScaledRows,
    places: Indices,
    monotone: NDArray[np.int8],
    least_reach: float,
) -> LinearColumns:
    """Return a centered column for each of these one-hot features that varies in scaled rows.

    A number is followed for at least ``least_reach`` standard deviations, and is flat beyond.
    """
    kept, curves, ends = [], [], []
    for place in places.tolist():
        feature = encoding.one_hot[place]
        if feature.code is not None:
            curves.append(indicator(encoding, feature))
            ends.append(feature.code + np.array([1.0, 0.0]))
        else:
            ordered = np.sort(X[:, feature.source]).astype(float)
            values = ordered[ordinary(ordered)]
            if values[0] == values[-1]:
                continue
            line = _line(values, least_reach)
            curves.append(
                line if monotone[feature.source] else past_sentinels(line, ordered, values)
            )
            ends.append(line[0])
        kept.append(place)
    warp = Warp.of_curves(encoding.one_hot_sources[0][kept].tolist(), curves).centered(X)
    return LinearColumns.between(encoding, scaling, warp, kept, ends)


def _line(values: Doubles, least_reach: float) -> Curve:
    ends, bulk = values[[0, -1]], bulk_range(values)
    if bulk[0] < bulk[1]:
        ends = ends.clip(*(bulk + (_BULKS - 1) * (bulk - values.clip(*bulk).mean())))
    gain = min(1, _LARGEST / np.abs(ends).max())
    reach = least_reach * values.clip(*bulk).std()
    ends = np.array([min(ends[0], -reach), max(ends[1], reach)])
    return ends, gain * ends
