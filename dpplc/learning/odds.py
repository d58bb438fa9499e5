"""Moves the classes' odds after learning: for class weights, and to undo Kish's scaling.

One gain and one intercept are fitted under the user's weights, and again under those that were
learned with. Only their difference is applied, so rows that a model has seen may serve too.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, ndtr, ndtri

from dpplc.array_types import Doubles, Floats
from dpplc.features.labels import decided_codes
from dpplc.invariants import check_array, require
from dpplc.predictor.members import shifted_planes
from dpplc.sampling.posterior import Posterior
from dpplc.sampling.probit import derivatives

_BINS = 400
_SURE = 1e-9
# The model's own probabilities count as labels, as much as so many rows of the rarest class do.
_PRIOR_ROWS = 30
_GAIN_PRECISION = 2.0
_GAINS = 0.25, 4.0
_MARGINS = (  # the arrays of a posterior that are in the margins' units
    *("piece_weights", "base_mean", "base_scale", "deviations", "deviation_scale"),
    *("crossed_effects", "crossed_scale"),
)
_MAX_STEPS, _TOLERANCE = 100, 1e-6


@dataclass(frozen=True, eq=False)
class OddsShift:
    """Each scored class's margin becomes ``gains * margin + intercepts``."""

    gains: Doubles
    intercepts: Doubles

    def __post_init__(self) -> None:
        shape = check_array("gains", self.gains, np.float64, (None,))
        check_array("intercepts", self.intercepts, np.float64, shape)
        require(np.all(self.gains > 0), "a gain must be above 0")

    @property
    def inverse(self) -> "OddsShift":
        return OddsShift(1 / self.gains, -self.intercepts / self.gains)

    def of_pooled(self, pooled: Floats) -> Doubles:
        """Return what becomes of probabilities, by row and scored class."""
        return ndtr(
            self.gains * ndtri(pooled.astype(float).clip(_SURE, 1 - _SURE)) + self.intercepts
        )


def shifted_posterior(posterior: Posterior, gain: float, intercept: float) -> Posterior:
    """As `Member.shifted`."""
    moved: dict[str, Any] = {
        name: shifted_planes(array, gain, intercept * (name in ("piece_weights", "base_mean")))
        for name in _MARGINS
        if (array := getattr(posterior, name)) is not None
    }
    return replace(posterior, **moved)


def fit_odds_shift(
    probabilities: Doubles,
    codes: NDArray[np.int32],
    weights: Floats,
    odds: Doubles,
    *,
    is_probit: bool,
) -> OddsShift:
    """Return the shift of probit margins, or of log odds, that weighs the classes by ``odds``."""
    n_classes = probabilities.shape[1]
    own = _PRIOR_ROWS / (_PRIOR_ROWS + np.bincount(codes, weights, n_classes).min())
    masses = weights[:, None] * (own * probabilities + (1 - own) * np.eye(n_classes)[codes])
    wanted = masses * odds
    wanted *= masses.sum() / wanted.sum()
    gains, intercepts = [], []
    for code in decided_codes(n_classes):
        scores = (ndtri if is_probit else logit)(probabilities[:, code].clip(_SURE, 1 - _SURE))
        pivot = np.average(scores, weights=weights)
        (gain, before), (new_gain, after) = (
            _fit_line(scores - pivot, part[:, code], part.sum(axis=1) - part[:, code], is_probit)
            for part in (masses, wanted)
        )
        gains.append(np.clip(new_gain / max(gain, _GAINS[0]), *_GAINS))
        intercepts.append(after - gains[-1] * before)
    return OddsShift(np.array(gains), np.array(intercepts))


def _fit_line(scores: Doubles, positive: Doubles, negative: Doubles, is_probit: bool) -> Doubles:
    """Return the likeliest gain and intercept of binned scores, by Newton's method."""
    bins = np.rint((scores - scores.min()) * (_BINS / (np.ptp(scores) + _SURE))).astype(np.intp)
    centers = np.bincount(bins, scores) / np.maximum(np.bincount(bins), 1)
    masses = np.concatenate([np.bincount(bins, positive), np.bincount(bins, negative)])
    rows = np.column_stack([centers, np.ones(len(centers))])
    rows, line, ridge = np.vstack([rows, -rows]), np.array([1.0, 0]), np.diag([_GAIN_PRECISION, 0])
    for _ in range(_MAX_STEPS):
        margins = rows @ line
        slopes, curvatures = derivatives(margins) if is_probit else expit([-margins, margins])
        curvatures *= 1 if is_probit else slopes
        step = np.linalg.solve(
            rows.T * (masses * curvatures) @ rows + ridge + 1e-12 * np.eye(2),
            masses * slopes @ rows - ridge @ (line - [1, 0]),
        )
        line += step / max(1, np.abs(step).max())
        if np.abs(step).max() < _TOLERANCE:
            break
    return line
