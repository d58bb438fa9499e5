"""The one-hot features that people read, as a warp of the codes and the numbers."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles, Floats
from dpplc.features.encoding import Encoding
from dpplc.features.feature import RARE, UNKNOWN, OneHot
from dpplc.features.scaling import Scaling
from dpplc.invariants import check_array, require
from dpplc.predictor.warp import Curve, Warp

_WHOLE_SHARE = 0.9  # a category's indicators stand for all of it if they cover this many rows


@dataclass(frozen=True, eq=False)
class LinearColumns:
    """A warp whose columns are lines in the user's units.

    Column ``k`` is the one-hot feature at ``places[k]``, held between ``limits[:, k]``, under
    ``scaling``.
    """

    warp: Warp
    places: NDArray[np.int64]
    scaling: Scaling
    limits: Doubles

    def __post_init__(self) -> None:
        shape = check_array("places", self.places, np.int64, (self.warp.n_columns,))
        fits = self.scaling.scale.shape == shape and self.limits.shape == (2, *shape)
        require(fits and np.all(self.places >= 0), "each column must have its units and limits")

    @classmethod
    def whole(cls, encoding: Encoding, scaling: Scaling) -> "LinearColumns":
        """Return every one-hot feature: numbers as they are scaled, and indicators centered."""
        curves, sources = {}, encoding.one_hot_sources[0]
        centers = scaling.center[sources]
        for k, feature in enumerate(encoding.one_hot):
            if feature.code is not None:
                knots, heights = indicator(encoding, feature)
                centers[k], curves[k] = heights[0], (knots, heights - heights[0])
        warp = Warp.copies(sources).with_curves(curves)
        limits = np.outer([-np.inf, np.inf], np.ones(len(sources)))
        return cls(warp, np.arange(len(sources)), Scaling(centers, scaling.scale[sources]), limits)

    @classmethod
    def between(
        cls,
        encoding: Encoding,
        scaling: Scaling,
        warp: Warp,
        places: list[int],
        ends: list[Doubles],
    ) -> "LinearColumns":
        """Return columns that rise straight between two ends: scaled numbers, or codes."""
        xs = np.array(ends, np.float32).astype(np.float64).reshape(-1, 2)
        heights = np.reshape([np.interp(x, *warp.curve(k)) for k, x in enumerate(xs)], (-1, 2))
        xs[encoding.is_code[warp.sources]] = 0, 1
        runs = np.diff(xs)[:, 0] / np.maximum(np.diff(heights)[:, 0], 1e-30)
        center, scale = scaling.center[warp.sources], scaling.scale[warp.sources]
        own = Scaling(center + scale * (xs[:, 0] - heights[:, 0] * runs), scale * runs)
        return cls(warp, np.array(places, np.int64), own, center + scale * xs.T)

    def take(self, columns: NDArray[np.integer]) -> "LinearColumns":
        own = Scaling(self.scaling.center[columns], self.scaling.scale[columns])
        limits = self.limits[:, columns]
        return LinearColumns(self.warp.take(columns), self.places[columns], own, limits)

    def features(self, encoding: Encoding) -> list[OneHot]:
        return [encoding.one_hot[place] for place in self.places]

    def unscaled(self, weights: Floats) -> Doubles:
        """Return weights, on the last axis, as slopes and an intercept in the user's units."""
        slopes = weights[..., :-1] / self.scaling.scale
        intercepts = weights[..., -1] - slopes @ self.scaling.center
        return np.concatenate([slopes, intercepts[..., None]], axis=-1)

    def centered(
        self, encoding: Encoding, weights: Floats, fixed: Doubles | None = None
    ) -> Doubles:
        """Return one piece's weights without what its rows cannot tell from the intercept.

        A column that has a ``fixed`` value there, and not NaN, gets no slope. Each category's other
        levels average zero over the rows, and a level with no column gets that average. Only such
        effects have intervals that mean something.
        """
        result, own = np.array(weights, np.float64), self.features(encoding)
        is_free = np.ones(len(own), bool) if fixed is None else np.isnan(fixed)
        if fixed is not None:
            values = np.nan_to_num((fixed - self.scaling.center) / self.scaling.scale)
            result[..., -1] += result[..., :-1] @ values
            result[..., :-1] *= is_free
        for _, run in groupby(range(len(own)), lambda k: own[k].source):
            every = list(run)
            is_whole = len(every) > 1 and self.scaling.center[every].sum() > _WHOLE_SHARE
            if is_whole and (levels := [k for k in every if is_free[k]]):
                shares, units = self.scaling.center[levels], self.scaling.scale[levels]
                average = result[..., levels] @ (shares / units) / (shares.sum() + 1e-30)
                result[..., levels] -= average[..., None] * units
                result[..., -1] += average * (1 - shares.sum())
        return result

    def composed(self, encoding: Encoding, outer: Warp) -> Warp:
        """Return a warp of the `whole` columns as one of the features, to the last bit."""
        curves = {}
        for k, place in enumerate(outer.sources.tolist()):
            if encoding.one_hot[place].code is not None:
                knots, heights = indicator(encoding, encoding.one_hot[place])
                values = (heights - self.scaling.center[place]).astype(np.float32)
                own = Warp(np.zeros(1, np.int32), *outer.take(np.array([k])).arrays[1:])
                curves[k] = _exactly(knots, own.transform(values[:, None])[:, 0].astype(float))
        return Warp(self.warp.sources[outer.sources], *outer.arrays[1:]).with_curves(curves)


def indicator(encoding: Encoding, feature: OneHot) -> Curve:
    """Return an indicator as a curve in its category's code.

    A new gap counts as the average of the levels. So does a new level, unless some are pooled.
    """
    category, code = encoding.features[feature.source], feature.code or 0
    share = category.shares[category.indicated.index(code)]
    knots = np.array(sorted({UNKNOWN, RARE, 0, code - 1, code, code + 1}), np.float64)
    heights = (knots == code).astype(np.float64)
    heights[:2] = share, share * (not category.is_pooled)
    return knots, heights


def _exactly(knots: Doubles, heights: Doubles) -> Curve:
    """Split each rise in two, so that float32 slopes sum to it. A nearest row may hang on a bit."""
    middles = knots[:-1] + 0.5, heights[:-1] + np.diff(heights).astype(np.float32)
    places = np.arange(1, len(knots))
    return np.insert(knots, places, middles[0]), np.insert(heights, places, middles[1])
