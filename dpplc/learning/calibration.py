"""Fits a `Calibration` on held-out rows: temperature scaling, with a weight for the terms."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpplc._core.trees.scoring import ODDS_FLOOR, SUM_LIMIT
from dpplc.array_types import Floats
from dpplc.predictor.link import LOGITS_A_PROBIT, Calibration

# Pieces that held-out rows find useless keep this much weight, so that none is reversed.
_LEAST_SHARPNESS = 0.02
_MAX_STEPS = 15
_MAX_STEP = 0.5
_TOLERANCE = 0.02


@dataclass(frozen=True)
class CalibrationPrior:
    """The precisions that hold a calibration to the pooled probabilities, and its one bound."""

    scale: float = 4.0  # of the scores as a whole
    # What is added to that for scales above 1. A few rows that all happen to be right ask for one.
    sharpening: float = 11.0
    terms: float = 2.0  # of the share of them that is handed from the parses to the terms alone
    offsets: float = 30.0
    # The parses' odds hold the terms too, so a negative weight on those can bring out what the
    # pieces add. It may take back this share of them, and so never turns them round.
    taken_back: float = 0.5


def extrapolated(start: Calibration, end: Calibration, share: float) -> Calibration:
    """Return the calibration that goes on past ``end``, by a share of the way from ``start``."""
    if end.sharpness < start.sharpness:  # stop short of reversing the pieces
        share = min(share, 0.5 * end.sharpness / (start.sharpness - end.sharpness))
    sharpness = end.sharpness + share * (end.sharpness - start.sharpness)
    term_weight = end.term_weight + share * (end.term_weight - start.term_weight)
    least = -LOGITS_A_PROBIT * CalibrationPrior.taken_back * sharpness
    offsets = end.offsets + share * (end.offsets - start.offsets)
    return Calibration(sharpness, offsets, max(term_weight, least))


def fit_calibration(
    pooled: Floats,
    sums: Floats | None,
    truth: NDArray[np.bool_],
    weights: Floats,
    prior: CalibrationPrior,
    start: Calibration | None = None,
) -> tuple[Calibration, Floats]:
    """Return the likeliest calibration, and each row's log loss under it.

    ``pooled``, the terms' ``sums`` and ``truth`` have a row for each class that has members, and
    a column for each held-out row. Scaling pivots on the rows in doubt, which keeps each class's
    expected count. A ``start`` near the answer saves steps.
    """
    rest = 1 - pooled
    odds = np.log((pooled + ODDS_FLOOR) / (np.maximum(rest, 0) + ODDS_FLOOR))
    inputs = odds[None]
    if sums is not None:
        inputs = np.array([odds, LOGITS_A_PROBIT * sums.clip(-SUM_LIMIT, SUM_LIMIT) - odds])
    spreads = weights * pooled * rest
    pivots = (inputs * spreads).sum(axis=2) / (spreads.sum(axis=1) + ODDS_FLOOR)
    inputs -= pivots[:, :, None]
    k = len(inputs)

    def as_vector(sharpness: float, term_weight: float, offsets: Floats | float) -> Floats:
        share = term_weight / LOGITS_A_PROBIT
        gains = np.array([sharpness + share, share][:k])
        return np.concatenate([gains, offsets + gains @ pivots])

    centre = as_vector(1, 0, 0)
    first = (
        centre if start is None else as_vector(start.sharpness, start.term_weight, start.offsets)
    )
    precision = np.diag([prior.scale, prior.terms][:k] + [prior.offsets] * len(pooled))
    found, losses = _maximise(inputs, truth, weights, centre, precision, prior.sharpening, first)
    # Each row of these reads off the sharpness, or the terms' weight, which must not fall too far.
    bounds = np.array([[1.0, -1.0], [prior.taken_back, 1 - prior.taken_back]])
    bounds = np.pad(bounds[:k, :k], ((0, 0), (0, len(pooled))))
    least, is_held = np.array([_LEAST_SHARPNESS, 0.0])[:k], np.zeros(k, bool)
    while (is_past := (bounds @ found < least) & ~is_held).any():
        is_held |= is_past
        held, slides = bounds[is_held], bounds[is_held] / precision.diagonal()
        nearest = centre + np.linalg.solve(held @ slides.T, least[is_held] - held @ centre) @ slides
        stiff = precision + 1e9 * held.T @ held
        found, losses = _maximise(inputs, truth, weights, nearest, stiff, prior.sharpening, nearest)
    sharpness = float(bounds[0] @ found)
    share = max(float(found[1]), -prior.taken_back * sharpness) if k == 2 else 0.0
    term_weight = LOGITS_A_PROBIT * share
    return Calibration(sharpness, found[k:] - found[:k] @ pivots, term_weight), losses


def _maximise(
    inputs: Floats,
    truth: NDArray[np.bool_],
    weights: Floats,
    centre: Floats,
    precision: Floats,
    sharpening: float,
    start: Floats,
) -> tuple[Floats, Floats]:
    """Fit each input's gain, then each class's shift, by Newton's method. Return the losses too."""
    k, n_scored, n_rows = inputs.shape
    flat, found = inputs.reshape(k, -1), start.copy()
    wanted = truth * weights
    observed = np.append(flat @ wanted.ravel(), wanted.sum(axis=1))
    for remaining in reversed(range(_MAX_STEPS)):
        rounded = found.astype(inputs.dtype)
        shares = _softmax((rounded[:k] @ flat).reshape(n_scored, n_rows) + rounded[k:, None])
        expected = shares * weights
        parts = inputs * expected
        # The information is the covariance, over the classes, of the scores' derivatives.
        means = np.concatenate([(inputs * shares).sum(axis=1), shares])
        information = precision - (means * weights) @ means.T
        by_class, totals = parts.sum(axis=2), expected.sum(axis=1)
        information[:k, :k] += parts.reshape(k, -1) @ flat.T
        information[:k, k:] += by_class
        information[k:, :k] += by_class.T
        information[k:, k:] += np.diag(totals)
        gradient = observed - np.append(by_class.sum(axis=1), totals)
        if found[0] > 1:
            information[0, 0] += sharpening
            gradient[0] -= sharpening * (found[0] - 1)
        step = np.linalg.solve(information, gradient - precision @ (found - centre))
        if (longest := np.abs(step).max()) < _TOLERANCE or not remaining:
            break
        found += step * min(1, _MAX_STEP / longest)
    given = np.abs(shares[0] - ~truth[0]) if n_scored == 1 else (shares * truth).sum(axis=0)
    return found, -np.log(given + ODDS_FLOOR)


def _softmax(scores: Floats) -> Floats:
    """A lone row of scores stands against a row of zeros."""
    if len(scores) == 1:
        return 0.5 + 0.5 * np.tanh(scores / 2)
    odds = np.exp(np.maximum(scores - scores.max(axis=0), -40))
    return odds / odds.sum(axis=0)
