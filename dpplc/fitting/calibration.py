"""Fits the map from pooled probabilities to the classes', on held-out rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpplc._core.scoring import ODDS_FLOOR
from dpplc.model.ensemble import Calibration

_MAX_STEPS = 12
_MAX_STEP = 0.5
_TOLERANCE = 0.01


@dataclass(frozen=True)
class Doubt:
    """A prior on a calibration: the likeliest sharpness, and precisions about it and about 0.

    The log sharpness has one precision above and one below. Blunting is the safer mistake, and is
    what labels that are mostly noise need.
    """

    sharpness: float = 1.0
    above: float = 4.0
    below: float = 0.5
    offsets: float = 30.0

    def times(self, copies: int) -> "Doubt":
        """Return the prior that holds as firmly against rows that are each given several times."""
        return Doubt(
            self.sharpness, copies * self.above, copies * self.below, copies * self.offsets
        )


def fit_calibration(
    pooled: NDArray[np.floating],
    codes: NDArray[np.integer],
    doubt: Doubt,
) -> tuple[Calibration, NDArray[np.float64]]:
    """Return the likeliest calibration, and each row's log loss under it.

    ``pooled`` has a row for each class that has members, and a column for each held-out row.
    Sharpening pivots on the log odds of the rows in doubt, which keeps each class's expected count.
    """
    n_classes, rows = max(2, len(pooled)), np.arange(len(codes))
    scored = slice(n_classes - len(pooled), None)
    pivots, gains = np.zeros(n_classes), np.zeros((n_classes, len(codes)))
    odds, variances = _log_odds(pooled.astype(np.float64)), pooled * (1 - pooled)
    pivots[scored] = (variances * odds).sum(axis=1) / (variances.sum(axis=1) + ODDS_FLOOR)
    gains[scored] = odds - pivots[scored, None]

    terms = np.zeros(1 + n_classes)  # log(sharpness / the prior's), then each class's shift
    for _ in range(_MAX_STEPS):
        sharpened = doubt.sharpness * np.exp(terms[0]) * gains
        probabilities = _softmax(sharpened + (pivots + terms[1:])[:, None])
        step = _newton_step(terms, sharpened, probabilities, codes, doubt)
        if np.abs(step).max() < _TOLERANCE:
            break
        terms += step * min(1, _MAX_STEP / np.abs(step).max())

    sharpness = doubt.sharpness * float(np.exp(terms[0]))
    offsets = terms[1:] + (1 - sharpness) * pivots
    if n_classes == 2:
        offsets = offsets[1:] - offsets[0]
    return Calibration(sharpness, offsets), -np.log(probabilities[codes, rows] + ODDS_FLOOR)


def _newton_step(
    terms: NDArray[np.float64],
    sharpened: NDArray[np.float64],
    probabilities: NDArray[np.float64],
    codes: NDArray[np.integer],
    doubt: Doubt,
) -> NDArray[np.float64]:
    """One step of Fisher scoring on the softmax's log posterior."""
    centered = sharpened - (probabilities * sharpened).sum(axis=0)
    weighted, totals = probabilities * centered, probabilities.sum(axis=1)
    stiffness = doubt.above if terms[0] >= 0 else doubt.below
    prior = np.append(stiffness, np.full(len(totals), doubt.offsets))
    gradient = np.append(
        centered[codes, np.arange(len(codes))].sum(),
        np.bincount(codes, minlength=len(totals)) - totals,
    )
    information = np.diag(prior + np.append(np.vdot(weighted, centered), totals))
    information[0, 1:] = information[1:, 0] = weighted.sum(axis=1)
    information[1:, 1:] -= probabilities @ probabilities.T
    return np.linalg.solve(information, gradient - prior * terms)


def _log_odds(p: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.log((p + ODDS_FLOOR) / (1 - p + ODDS_FLOOR))


def _softmax(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    odds = np.exp(scores - scores.max(axis=0))
    return odds / odds.sum(axis=0)
