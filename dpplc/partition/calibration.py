"""Temperature scaling: the map from the parses' pooled probabilities to the classes'."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpplc._core.trees.scoring import ODDS_FLOOR
from dpplc.invariants import check_array, require

_LARGEST_TERM = 1e6


_MAX_STEPS = 12
_MAX_STEP = 0.5
_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class Calibration:
    """Undoes the caution that averaging adds, by a map fitted on held-out rows.

    The probabilities are the softmax of these scores, the first of two classes scoring 0::

        sharpness * log((pooled + ODDS_FLOOR) / (1 - pooled + ODDS_FLOOR)) + offsets
    """

    sharpness: float
    offsets: NDArray[np.float64]  # one for each tuple of members

    def __post_init__(self) -> None:
        check_array("calibration offsets", self.offsets, np.float64, (None,))
        require(0 < self.sharpness < _LARGEST_TERM, "a calibration's sharpness must be in range")


@dataclass(frozen=True)
class CalibrationPrior:
    """A prior on a calibration: the likeliest sharpness, and precisions about it and about 0.

    The log sharpness has one precision above and one below. Blunting is the safer mistake, and is
    what labels that are mostly noise need.
    """

    sharpness: float = 1.0
    above: float = 4.0
    below: float = 0.5
    offsets: float = 30.0

    def times(self, copies: int) -> "CalibrationPrior":
        """Return the prior that holds as firmly against rows that are each given several times."""
        return CalibrationPrior(
            self.sharpness, copies * self.above, copies * self.below, copies * self.offsets
        )


def fit_calibration(
    pooled: NDArray[np.floating],
    codes: NDArray[np.integer],
    prior: CalibrationPrior,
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
        sharpened = prior.sharpness * np.exp(terms[0]) * gains
        probabilities = _softmax(sharpened + (pivots + terms[1:])[:, None])
        step = _newton_step(terms, sharpened, probabilities, codes, prior)
        if np.abs(step).max() < _TOLERANCE:
            break
        terms += step * min(1, _MAX_STEP / np.abs(step).max())

    sharpness = prior.sharpness * float(np.exp(terms[0]))
    offsets = terms[1:] + (1 - sharpness) * pivots
    if n_classes == 2:
        offsets = offsets[1:] - offsets[0]
    return Calibration(sharpness, offsets), -np.log(probabilities[codes, rows] + ODDS_FLOOR)


def _newton_step(
    terms: NDArray[np.float64],
    sharpened: NDArray[np.float64],
    probabilities: NDArray[np.float64],
    codes: NDArray[np.integer],
    prior: CalibrationPrior,
) -> NDArray[np.float64]:
    """One step of Fisher scoring on the softmax's log posterior."""
    centered = sharpened - (probabilities * sharpened).sum(axis=0)
    weighted, totals = probabilities * centered, probabilities.sum(axis=1)
    stiffness = prior.above if terms[0] >= 0 else prior.below
    precisions = np.append(stiffness, np.full(len(totals), prior.offsets))
    gradient = np.append(
        centered[codes, np.arange(len(codes))].sum(),
        np.bincount(codes, minlength=len(totals)) - totals,
    )
    information = np.diag(precisions + np.append(np.vdot(weighted, centered), totals))
    information[0, 1:] = information[1:, 0] = weighted.sum(axis=1)
    information[1:, 1:] -= probabilities @ probabilities.T
    return np.linalg.solve(information, gradient - precisions * terms)


def _log_odds(p: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.log((p + ODDS_FLOOR) / (1 - p + ODDS_FLOOR))


def _softmax(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    odds = np.exp(scores - scores.max(axis=0))
    return odds / odds.sum(axis=0)
