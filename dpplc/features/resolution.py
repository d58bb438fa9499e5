"""Keeps what scaling and float32 would lose of a column of numbers.

Where far values set a column's scale, the others crowd together or round to one number. Shared
terms and trees then read the column's ranks, which are found on its float64 values.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from dpplc.array_types import Doubles, Singles
from dpplc.chunks import CHUNK_CELLS, cut_rows
from dpplc.features.encoding import Encoding
from dpplc.features.feature import FLOAT32_LIMIT, Feature
from dpplc.features.scaling import SCALED_LIMIT, Scaling, learn_scaling

_REPEATS = 5  # rows, of a value that may get an effect of its own
_FEWEST_REPEATED = 32  # a curve has a knot for each of so few, and needs no exact match
_MOST_PROBES = 500
# Values crowd if, in two twentieths of the rows, they are this much closer than a normal column's.
_CROWDED = 0.02
_FLOAT32_STEP = 2.0**-22
_FLOAT64_NOISE = 1e-13
_KEPT_SHARE = 0.99  # of the distinct values, that rounding must leave distinct
_KNOTS = 48


def resolved(
    encoding: Encoding, scaling: Scaling, X: Doubles, weights: Singles | None
) -> tuple[Encoding, Scaling]:
    """Add the ranks and the rounding that the features ``X`` of some rows call for."""
    kinds = {source.name: source.kind for source in encoding.used}
    features, ranks = list(encoding.features), {}
    numbers = np.flatnonzero([f.is_numeric and kinds[f.column] != "boolean" for f in features])
    for run in cut_rows(len(numbers), CHUNK_CELLS // len(X)) if len(numbers) else ():
        some = numbers[run]
        ordered = np.sort(np.ascontiguousarray(X.T[some]))
        is_lost = _loses_order(ordered, Scaling(scaling.center[some], scaling.scale[some]))
        for k, values, has_rank in zip(some.tolist(), ordered, is_lost, strict=True):
            feature = features[k]
            if kinds[feature.column] == "number" and _needs_rounding(values):
                features[k] = replace(feature, is_float32=True)
            if has_rank:
                ranks[k] = _rank_of(features[k], values)
    if not ranks:
        return replace(encoding, features=tuple(features)), scaling
    added = learn_scaling(
        np.column_stack([f.of_numbers(X[:, k]) for k, f in ranks.items()]), weights
    )
    return (
        replace(encoding, features=(*features, *ranks.values())),
        Scaling(np.append(scaling.center, added.center), np.append(scaling.scale, added.scale)),
    )


def _loses_order(ordered: Doubles, scaling: Scaling) -> NDArray[np.bool_]:
    """Whether each sorted column, once scaled, has values that merge or that crowd together."""
    probes = ordered[:, _REPEATS // 2 :: max(_REPEATS, ordered.shape[1] // _MOST_PROBES)] / 2
    with np.errstate(over="ignore"):
        scaled = (probes - scaling.center[:, None] / 2) / (scaling.scale[:, None] / 2)
    scaled = scaled.clip(-SCALED_LIMIT, SCALED_LIMIT)
    merge = _differ(probes) & (np.diff(scaled) <= _FLOAT32_STEP * np.abs(scaled[:, 1:]))
    step = max(probes.shape[1] // 20, 1)
    gaps = np.diff(scaled[:, ::step])
    normal = np.diff(ndtri((np.arange(probes.shape[1])[::step] + 0.5) / probes.shape[1]))
    crowd = _differ(probes[:, ::step]) & (gaps < _CROWDED * normal)
    return merge.any(axis=1) | (np.count_nonzero(crowd, axis=1) >= 2)


def _differ(ordered: Doubles) -> NDArray[np.bool_]:
    return np.diff(ordered) > _FLOAT64_NOISE * np.abs(ordered[:, 1:])


def _needs_rounding(ordered: Doubles) -> bool:
    """Whether many values repeat that have another float32 form, and that form keeps them apart."""
    repeated = ordered[_REPEATS - 1 :][ordered[_REPEATS - 1 :] == ordered[: 1 - _REPEATS]]
    if np.count_nonzero(repeated[1:] != repeated[:-1]) < _FEWEST_REPEATED:
        return False
    if np.abs(ordered[[0, -1]]).max() > FLOAT32_LIMIT:
        return False
    if np.all(repeated == np.rint(repeated.clip(-(2**24), 2**24))):
        return False
    rounded = ordered.astype(np.float32)
    n_kept, n_all = (np.count_nonzero(values[1:] != values[:-1]) for values in (rounded, ordered))
    return bool(n_kept >= _KEPT_SHARE * n_all)


def _rank_of(number: Feature, ordered: Doubles) -> Feature:
    """Return the map of a number to its normal scores.

    Knots are spread evenly over the rows and the distinct values alike. A gap that takes up most of
    the way from one knot to the next gets a knot on each side, so that no values crowd beside it.
    """
    distinct, counts = np.unique(number.of_numbers(ordered), return_counts=True)
    shares = (np.cumsum(counts) - counts / 2) / len(ordered)
    spread = (shares + np.linspace(0, 1, len(distinct))) / 2
    steps = np.append(np.linspace(0, 1, _KNOTS), [0.002, 0.007, 0.993, 0.998])
    places = np.union1d(spread[:-1].searchsorted(steps), [0, len(distinct) - 1])
    gaps = np.diff(distinct / 2)
    widths = np.repeat(np.diff(distinct[places] / 2), np.diff(places))
    wide = np.flatnonzero(gaps > widths / 2)
    places = np.unique(np.concatenate([places, wide, wide + 1]))
    knots, heights = tuple(distinct[places].tolist()), tuple(ndtri(shares[places]).tolist())
    return replace(number, kind="rank", knots=knots, heights=heights)
