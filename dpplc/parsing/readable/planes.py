"""Probit fits with Laplace's evidence, by which the readable parse counts its pieces."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr

_MAX_STEPS = 25
_TOLERANCE = 0.1  # nats that a Newton step must promise
_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)

Floats = NDArray[np.floating]


@dataclass(frozen=True)
class Plane:
    """A Gaussian around the best weights. Minus its log evidence is ``loss + complexity``."""

    weights: Floats
    covariance: Floats
    ridge: float
    loss: float
    complexity: float

    @property
    def cost(self) -> float:
        return self.loss + self.complexity


def inverse_mills(margins: Floats, log_cdf: Floats) -> Floats:
    """Return φ/Φ, the slope of a row's log likelihood in its margin."""
    return np.exp(-0.5 * margins**2 - _LOG_ROOT_TWO_PI - log_cdf)


def fit_plane(signed: Floats, start: Plane | None = None) -> Plane:
    """Fit rows that carry their label's sign, by Newton's method.

    The ridge follows MacKay's update, pulled gently to 1, so that a sharp boundary is not
    charged as if it were several blunt ones.
    """
    width = signed.shape[1]
    weights, ridge = (np.zeros(width), 1.0) if start is None else (start.weights, start.ridge)
    margins = signed @ weights
    log_cdf = log_ndtr(margins)
    for _ in range(_MAX_STEPS):
        slopes = inverse_mills(margins, log_cdf)
        rooted = signed * np.sqrt(np.clip(slopes * (slopes + margins), 0, 1))[:, None]
        precision = rooted.T @ rooted
        precision.flat[:: width + 1] += ridge
        covariance = np.linalg.inv(precision)
        fitted_ridge = ridge
        ridge = (width - ridge * covariance.trace() + 1) / (weights @ weights + 1)
        gradient = slopes @ signed - ridge * weights
        step = covariance @ gradient
        if gradient @ step < 2 * _TOLERANCE:
            break
        weights, margins, log_cdf = _climb(signed, weights, step, ridge, log_cdf.sum())
    volume = np.linalg.slogdet(precision)[1] - width * np.log(fitted_ridge)
    complexity = 0.5 * (fitted_ridge * weights @ weights + volume)
    return Plane(weights, covariance, ridge, -log_cdf.sum(), complexity)


def _climb(
    signed: Floats, weights: Floats, step: Floats, ridge: float, log_likelihood: float
) -> tuple[Floats, Floats, Floats]:
    """Halve a step until it gains; return the new weights, margins and log likelihoods."""
    before = log_likelihood - 0.5 * ridge * weights @ weights
    for halvings in range(_MAX_STEPS):
        moved = weights + step / 2**halvings
        margins = signed @ moved
        log_cdf = log_ndtr(margins)
        if log_cdf.sum() - 0.5 * ridge * moved @ moved >= before:
            break
    return moved, margins, log_cdf
