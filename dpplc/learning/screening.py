"""Which of many columns the pieces get to see.

A column is worth its own effect and its interactions. Shared terms tell the first. With none, its
covariance with the labels does.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from dpplc.array_types import Floats, Indices, Singles
from dpplc.features.encoding import Encoding
from dpplc.features.sparse import ScaledRows
from dpplc.sampling.probit import derivatives

_INTERACTION = 8.0  # the weight of interactions, since terms have the main effects already
_REACH = 4.0  # in scaled units
# With fewer rows than this, the best of many columns of noise would fit them by chance. The screen
# then lets through only about so many of those.
_ROWS_A_FEATURE, _FALSE_PICKS = 20, 8


def strongest_features(
    encoding: Encoding,
    X: ScaledRows,
    positive: NDArray[np.bool_],
    weights: Floats | None,
    most: int,
) -> Indices:
    """Return all the one-hot features or, of too many, those that vary most with the labels."""
    sources, codes = encoding.one_hot_sources
    if len(sources) <= most:
        return np.arange(len(sources))
    residuals = (positive - np.average(positive, weights=weights)).astype(np.float32)
    residuals *= 1 if weights is None else weights
    scores = np.zeros(len(sources))
    for some in np.array_split(np.arange(len(sources)), len(sources) // most):
        values = X[:, sources[some]]
        values = np.where(
            np.isnan(codes[some]), values.clip(-_REACH, _REACH), values == codes[some]
        )
        scores[some] = np.abs(residuals @ values) / (values.std(axis=0) + 1e-6)
    best = np.argsort(-scores, kind="stable")[:most]
    if len(X) >= _ROWS_A_FEATURE * len(sources):
        return np.sort(best)
    least = -ndtri(_FALSE_PICKS / 2 / len(sources)) * np.linalg.norm(residuals)
    return np.sort(best[: max(np.count_nonzero(scores[best] > least), 1)])


def worths(
    effects: Floats, columns: Singles, signs: Floats, sums: Floats, weights: Floats
) -> Floats:
    """Return how far each column would move the margin, by its effect and by its interactions.

    Each product of two has a score test on the terms' residuals, and counts by what it has above
    chance.
    """
    slopes, curvatures = derivatives(np.clip(signs * sums, -8, 8))
    slopes, curvatures = np.array([slopes, weights * curvatures + 1e-9], np.float32)
    columns = columns - curvatures @ columns / curvatures.sum()
    noise = _gram(columns**2, (weights * slopes**2 + curvatures) / 2, weights > 0)
    ups, downs = (_gram(columns, weights * slopes, side * weights * signs > 0) for side in (1, -1))
    tests = (ups - downs) ** 2 / (noise + 1e-3)
    np.fill_diagonal(tests, 0)
    products = np.maximum(tests - 2 * np.log(len(tests) + 1), 0).sum(axis=1) / curvatures.sum()
    return np.sqrt(effects**2 + _INTERACTION * products)


def _gram(columns: Singles, weights: Floats, is_kept: NDArray[np.bool_]) -> Singles:
    """Return the weighted products of the columns, over some rows. BLAS computes only one half."""
    rooted = columns[is_kept]
    rooted *= np.sqrt(weights[is_kept, None])
    return rooted.T @ rooted
