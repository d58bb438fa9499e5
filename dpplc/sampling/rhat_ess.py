"""Rank-normalised R-hat and effective sample sizes of one trace, shaped (chain, draw).

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner, "Rank-normalization,
folding, and localization", 2021. Chains are split in half, so a single chain can be judged too.
A trace with fewer than four draws a chain gives NaN.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from dpplc.array_types import Doubles

_MIN_DRAWS = 4
_TAIL_PROBABILITIES = (0.05, 0.95)

Trace = Doubles


def rhat(trace: ArrayLike) -> float:
    """Return the larger of the R-hats of location and of spread.

    A constant trace gives 1. Chains that each stay at a value of their own give infinity.
    """
    trace = np.asarray(trace, dtype=np.float64)
    if trace.shape[1] < _MIN_DRAWS:
        return math.nan
    halves = _split(trace)
    folded = np.abs(halves - np.median(halves))
    return max(_variance_ratio(_normal_scores(halves)), _variance_ratio(_normal_scores(folded)))


def ess_bulk(trace: ArrayLike) -> float:
    """Return the effective number of draws for the centre of the distribution."""
    trace = np.asarray(trace, dtype=np.float64)
    if trace.shape[1] < _MIN_DRAWS:
        return math.nan
    return _effective_size(_normal_scores(_split(trace)))


def ess_tail(trace: ArrayLike) -> float:
    """Return the effective number of draws for the 5% or the 95% quantile, whichever is less."""
    trace = np.asarray(trace, dtype=np.float64)
    if trace.shape[1] < _MIN_DRAWS:
        return math.nan
    return min(
        _effective_size(_split((trace <= quantile).astype(np.float64)))
        for quantile in np.quantile(trace, _TAIL_PROBABILITIES)
    )


def relative_gap(trace: ArrayLike) -> float:
    """Return the range of the half-chains' means, as a share of 1 plus the largest."""
    trace = np.asarray(trace, dtype=np.float64)
    if trace.shape[1] < _MIN_DRAWS:
        return math.nan
    means = _split(trace).mean(axis=1)
    return float(np.ptp(means) / (1 + np.abs(means).max()))


def _split(trace: Trace) -> Trace:
    half = trace.shape[1] // 2
    return np.concatenate([trace[:, :half], trace[:, -half:]])


def _normal_scores(trace: Trace) -> Trace:
    """Replace values by the normal quantiles of their ranks; ties share their mean rank."""
    _, position, counts = np.unique(trace.ravel(), return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - (counts - 1) / 2
    return ndtri((ranks - 3 / 8) / (trace.size + 1 / 4))[position].reshape(trace.shape)


def _variance_ratio(trace: Trace) -> float:
    if not np.ptp(trace, axis=1).any():
        return math.inf if np.ptp(trace) else 1.0
    n_draws = trace.shape[1]
    within = trace.var(axis=1, ddof=1).mean()
    between = trace.mean(axis=1).var(ddof=1)
    return math.sqrt((n_draws - 1) / n_draws + between / within)


def _autocorrelation(trace: Trace) -> Trace:
    """Return the correlation at each lag, counting disagreement between chains as correlation."""
    n_draws = trace.shape[1]
    means = trace.mean(axis=1, keepdims=True)
    power = np.abs(np.fft.rfft(trace - means, n=2 * n_draws)) ** 2
    covariance = np.fft.irfft(power.mean(axis=0))[:n_draws] / n_draws
    within = covariance[0] * n_draws / (n_draws - 1)
    correlation = 1 - (within - covariance) / (covariance[0] + means.var(ddof=1))
    correlation[0] = 1
    return correlation


def _effective_size(trace: Trace) -> float:
    """Sum the autocorrelation by Geyer's initial monotone sequence."""
    if not np.ptp(trace):
        return float(trace.size)
    correlation = _autocorrelation(trace)
    n_pairs = max((len(correlation) - 1) // 2, 1)
    pairs = correlation[: 2 * n_pairs].reshape(n_pairs, 2).sum(axis=1)
    ended = np.flatnonzero(pairs <= 0)
    last = ended[0] if ended.size else n_pairs - 1
    # The even lag of the last pair lowers the variance of the estimate for antithetic chains.
    remainder = correlation[2 * last] if pairs[last] >= 0 else max(correlation[2 * last], 0)
    time = 2 * np.minimum.accumulate(pairs[:last]).sum() - 1 + remainder
    return float(trace.size / max(time, 1 / math.log10(trace.size)))
