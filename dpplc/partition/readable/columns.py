"""The columns of hyperplanes that people read: each is a line in one of the one-hot features."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from dpplc.features.encoding import Encoding
from dpplc.features.feature import RARE, UNKNOWN, Feature
from dpplc.features.scaling import Scaling, bulk_range, ordinary
from dpplc.features.sparse import ScaledRows
from dpplc.partition.warp import Curve, Warp, past_sentinels

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

# A number is followed no further than training took it, nor than this many times its bulk.
_BULKS = 3.0
# Its column is shrunk until that is within this much of zero, so that a rare, wild column's slope
# has a prior to suit its largest values.
_LARGEST = 6.0
_SCREENED_REACH = 4.0  # in scaled units
# With fewer rows than this, the best of many columns of noise would fit them by chance. The screen
# then lets through only about so many of those.
_ROWS_A_FEATURE, _FALSE_PICKS = 20, 8
_WHOLE_SHARE = 0.9  # a category's indicators stand for all of it if they cover this many rows


def screen_features(
    encoding: Encoding, X: ScaledRows, residuals: NDArray[np.floating], most: int
) -> Indices:
    """Return all the one-hot features or, of too many, those that vary most with residuals."""
    sources, codes = encoding.one_hot_sources
    if len(sources) <= most:
        return np.arange(len(sources))
    residuals = (residuals - residuals.mean()).astype(np.float32)
    scores = np.zeros(len(sources))
    for some in np.array_split(np.arange(len(sources)), len(sources) // most):
        values = X[:, sources[some]]
        clipped = values.clip(-_SCREENED_REACH, _SCREENED_REACH)
        values = np.where(np.isnan(codes[some]), clipped, values == codes[some])
        scores[some] = np.abs(residuals @ values) / (values.std(axis=0) + 1e-6)
    best = np.argsort(-scores, kind="stable")[:most]
    if len(X) >= _ROWS_A_FEATURE * len(sources):
        return np.sort(best)
    least = -ndtri(_FALSE_PICKS / 2 / len(sources)) * np.linalg.norm(residuals)
    return np.sort(best[: max(np.count_nonzero(scores[best] > least), 1)])


def linear_warp(
    encoding: Encoding,
    X: ScaledRows,
    features: Indices,
    monotone: NDArray[np.int8],
    least_reach: float,
) -> Warp:
    """Return a centered column for each of these one-hot features that varies in scaled rows.

    A number is followed for at least ``least_reach`` standard deviations, and is flat beyond.
    """
    sources, codes = (part[features].tolist() for part in encoding.one_hot_sources)
    kept, curves = [], []
    for feature, source, code in zip(features, sources, codes, strict=True):
        if np.isnan(code):
            curve = _line(np.sort(X[:, source]).astype(float), least_reach, bool(monotone[source]))
        else:
            curve = _indicator(encoding.as_one_hot.features[feature], code)
        if curve is not None:
            kept.append(source)
            curves.append(curve)
    return Warp.of_curves(kept, curves).centered(X)


def _indicator(feature: Feature, code: float) -> Curve:
    """Return a one-hot feature as a curve in its category's code."""
    knots = np.union1d([UNKNOWN, RARE, 0], code + np.arange(-1.0, 2.0))
    heights = (knots == code).astype(np.float64)
    heights[:2] = feature.fill, feature.other
    return knots, heights


def _line(ordered: Floats, least_reach: float, is_monotone: bool) -> Curve | None:
    values = ordered[ordinary(ordered)]
    ends, bulk = values[[0, -1]], bulk_range(values)
    if ends[0] == ends[1]:
        return None
    if bulk[0] < bulk[1]:
        ends = ends.clip(*(bulk + (_BULKS - 1) * (bulk - values.clip(*bulk).mean())))
    gain = min(1, _LARGEST / np.abs(ends).max())
    reach = least_reach * values.clip(*bulk).std()
    ends = np.array([min(ends[0], -reach), max(ends[1], reach)])
    line = ends, gain * ends
    return line if is_monotone else past_sentinels(line, ordered, values)


@dataclass(frozen=True, eq=False)
class LinearColumns:
    """What a compact member's columns are in the user's units.

    Column ``k`` is the one-hot feature at ``places[k]``, held between ``limits[:, k]``, under
    ``scaling``.
    """

    features: tuple[Feature, ...]  # all the one-hot ones
    places: Indices
    scaling: Scaling
    limits: Floats

    @classmethod
    def of(cls, encoding: Encoding, scaling: Scaling, warp: Warp | None) -> "LinearColumns":
        """Read the columns off a warp from `linear_warp`. With none, they are the features."""
        features = encoding.as_one_hot.features
        if warp is None:
            limits = np.outer([-np.inf, np.inf], np.ones(len(features)))
            return cls(features, np.arange(len(features)), scaling, limits)
        sources, codes = encoding.one_hot_sources
        knots, each = warp.knots.astype(float), np.arange(warp.n_columns)
        rises = np.column_stack([warp.offsets, warp.slopes * np.diff(knots)])
        heights, ramp = np.cumsum(rises, axis=1), warp.slopes.argmax(axis=1)
        is_code, peaks = encoding.is_code[warp.sources], knots[each, heights.argmax(axis=1)]
        places = [
            np.argmax((sources == source) & (np.isnan(codes) | (codes == peak)))
            for source, peak in zip(warp.sources, peaks, strict=True)
        ]
        center, scale = scaling.center[warp.sources], scaling.scale[warp.sources]
        ends = np.where(is_code, [[0], [1]], center + scale * knots[each, [ramp, ramp + 1]])
        slopes = np.where(is_code, np.ptp(heights, axis=1), warp.slopes[each, ramp])
        units = scale / np.maximum(slopes, 1e-30)
        lowest = np.where(is_code, heights.min(axis=1), heights[each, ramp])
        return cls(
            features, np.array(places, np.intp), Scaling(ends[0] - lowest * units, units), ends
        )

    def is_number(self, encoding: Encoding) -> NDArray[np.bool_]:
        """Whether each column is a number or a date, and not an indicator."""
        kinds = {source.name: source.kind for source in encoding.used}
        own = (self.features[place] for place in self.places)
        return np.array([f.kind == "number" and kinds[f.column] != "boolean" for f in own], bool)

    def unscaled(self, weights: NDArray[np.floating]) -> Floats:
        """Return weights, on the last axis, as a slope for each feature and then an intercept."""
        slopes = weights[..., :-1] / self.scaling.scale
        result = np.zeros((*weights.shape[:-1], len(self.features) + 1))
        result[..., self.places] = slopes
        result[..., -1] = weights[..., -1] - slopes @ self.scaling.center
        return result

    def centered(self, weights: NDArray[np.floating], fixed: Floats | None = None) -> Floats:
        """Return one piece's weights without what its rows cannot tell from the intercept.

        A column that has a ``fixed`` value there, and not NaN, gets no slope. Each category's other
        levels average zero over the rows, and a level with no column gets that average. Only such
        effects have intervals that mean something.
        """
        result = np.array(weights, np.float64)
        is_free = np.ones(len(self.places), bool) if fixed is None else np.isnan(fixed)
        if fixed is not None:
            values = np.nan_to_num((fixed - self.scaling.center) / self.scaling.scale)
            result[..., -1] += result[..., :-1] @ values
            result[..., :-1] *= is_free
        own = [self.features[place] for place in self.places]
        for _, run in groupby(range(len(own)), lambda k: own[k].column):
            every = list(run)
            is_whole = (
                own[every[0]].kind == "level" and self.scaling.center[every].sum() > _WHOLE_SHARE
            )
            if len(every) > 1 and is_whole and (levels := [k for k in every if is_free[k]]):
                shares, units = self.scaling.center[levels], self.scaling.scale[levels]
                average = result[..., levels] @ (shares / units) / (shares.sum() + 1e-30)
                result[..., levels] -= average[..., None] * units
                result[..., -1] += average * (1 - shares.sum())
        return result
