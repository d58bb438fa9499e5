"""Puts every column on a common scale, so that one prior suits them all."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles, Floats, Singles
from dpplc.invariants import check_array, require
from dpplc.threads import map_ahead

# Scaled values stop here, so that no sum of squares overflows float32.
SCALED_LIMIT = 1e6
_TAIL = 0.002
# Sentinels are at most this share of the rows, and lie this many ranges away from the rest.
_SENTINEL_SHARE, SENTINEL_GAP = 0.25, 5
_FEWEST_SENTINELS = 3
_BLOCK_VALUES = 1 << 16


@dataclass(frozen=True, eq=False)
class Scaling:
    """The affine map ``(x - center) / scale`` of each column."""

    center: Doubles
    scale: Doubles

    def __post_init__(self) -> None:
        check_array("scaling centers", self.center, np.float64, (None,))
        check_array("scaling scales", self.scale, np.float64, self.center.shape)
        require(np.all(self.scale > 0), "scaling scales must be positive")

    def transform(self, X: NDArray[np.number]) -> Singles:
        """Scale rows in float64, stop them at ``SCALED_LIMIT`` and round them to float32."""
        scaled = np.empty(X.shape, np.float32)
        step = max(1, _BLOCK_VALUES // max(1, X.shape[1]))
        with np.errstate(over="ignore"):
            for start in range(0, len(X), step):
                block = np.subtract(X[start : start + step], self.center, dtype=np.float64)
                block /= self.scale
                np.clip(block, -SCALED_LIMIT, SCALED_LIMIT, out=scaled[start : start + step])
        return scaled


def learn_scaling(
    X: NDArray[np.number],
    weights: Floats | None = None,
    is_code: NDArray[np.bool_] | None = None,
    n_threads: int = 1,
) -> Scaling:
    """Learn a center and a scale for each column of finite rows, each counted by its weight.

    The codes of categories stay as they are.
    """
    # However light the rows are, the tails that are clipped should be the same share of them.
    counts = None if weights is None else weights / min(weights.mean(dtype=np.float64), 1.0)
    center, scale = np.zeros(X.shape[1]), np.ones(X.shape[1])
    learned = np.arange(X.shape[1]) if is_code is None else np.flatnonzero(~is_code)
    step = max(1, _BLOCK_VALUES // len(X))

    def learn(start: int) -> None:
        some = learned[start : start + step]
        columns = np.ascontiguousarray(X.T[some], np.float64)
        center[some], scale[some] = _centers_and_scales(columns, counts)

    starts = range(0, len(learned), step)
    list(map_ahead(learn, starts, min(n_threads, len(starts))))
    return Scaling(center, scale)


def _centers_and_scales(columns: Doubles, counts: Floats | None) -> tuple[Doubles, Doubles]:
    """Return the mean and the standard deviation of each of ``columns``, with the tails clipped.

    A column of two values keeps a unit range instead: dividing a rare indicator by its small
    standard deviation would give it a far wider prior than the other columns. Sentinels are
    overwritten with the median.
    """
    values = np.sort(columns)
    for k in np.flatnonzero(_may_have_sentinels(values.T)):
        low, high = values[k, ordinary(values[k])][[0, -1]]
        columns[k, (columns[k] < low) | (columns[k] > high)] = values[k, values.shape[1] // 2]
        values[k] = np.sort(columns[k])
    least, greatest = values[:, 0].copy(), values[:, -1].copy()
    if counts is None:
        low, high = bulk_range(values.T)
    else:
        counts = counts[np.argsort(columns)].astype(np.float64)
        low, high = np.transpose(list(map(bulk_range, values, counts)))
    is_end = (values == least[:, None]) | (values == greatest[:, None])
    keeps_range = (low == high) | is_end.all(axis=1)
    low, high = np.where(keeps_range, [least, greatest], [low, high])
    # A power of two changes no digit, and keeps the squares of any finite values in range.
    unit = np.ldexp(1.0, np.frexp(np.maximum(-low, high))[1] - 1)
    np.clip(values, low[:, None], high[:, None], out=values)
    values /= unit[:, None]
    center = np.average(values, axis=1, weights=counts)
    values -= center[:, None]
    deviation = np.sqrt(np.average(np.square(values, out=values), axis=1, weights=counts))
    limits = np.finfo(np.float64)
    with np.errstate(over="ignore", under="ignore"):
        spread = np.where(keeps_range, high / unit - low / unit, deviation) * unit
    varies = least < greatest
    scale = np.where(varies, spread.clip(limits.tiny, limits.max), 1.0)
    return np.where(varies, center * unit, least), scale


def bulk_range(ordered: Doubles, counts: Floats | None = None) -> Doubles:
    """Return the least and the greatest of sorted values, once the extremes are set aside."""
    cut = _tail_rows(len(ordered) if counts is None else round(float(counts.sum())))
    if counts is None:
        return ordered[[cut, -1 - cut]]
    low, high = (np.cumsum(side).searchsorted(cut, "right") for side in (counts, counts[::-1]))
    return ordered[[low, -1 - high]]


def ordinary(ordered: Doubles) -> slice:
    """Return the sorted values that are not sentinels.

    Sentinels, such as 999999 for "not known", are a tight clump far from all other values, with
    too many rows for `bulk_range` to set aside.
    """
    if not _may_have_sentinels(ordered):
        return slice(None)
    return slice(_count_sentinels(-ordered[::-1]), len(ordered) - _count_sentinels(ordered))


def _may_have_sentinels(ordered: Doubles) -> NDArray[np.bool_]:
    inner = int(_SENTINEL_SHARE * len(ordered))
    (low, high), (first, last) = bulk_range(ordered) / 8, ordered[[inner, -1 - inner]] / 8
    return np.maximum(high - last, first - low) / SENTINEL_GAP > last - first


def _count_sentinels(ordered: Doubles) -> int:
    """Return how many of the greatest values are sentinels."""
    inner = int(_SENTINEL_SHARE * len(ordered))
    top = ordered[-1 - inner : len(ordered) - _tail_rows(len(ordered))] / 8  # which cannot overflow
    if len(top) < 2:
        return 0
    last = int(np.diff(top).argmax())
    rest, clump = top[last] - ordered[inner] / 8, top[-1] - top[last + 1]
    is_apart = rest > 0 and (top[last + 1] - top[last]) / SENTINEL_GAP > rest + clump
    return inner - last if is_apart and inner - last >= _FEWEST_SENTINELS else 0


def _tail_rows(n_rows: int) -> int:
    return min(math.ceil(_TAIL * n_rows), (n_rows - 1) // 2)


def has_two_values(ordered: Doubles) -> bool:
    """Whether each of the sorted values is the first or the last."""
    return bool(np.all((ordered == ordered[0]) | (ordered == ordered[-1])))
