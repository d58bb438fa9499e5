"""Gaussian approximations of one probit posterior in NumPy, on rows times their labels' signs.

Laplace's method gives the evidence by which the readable parse counts its pieces. Expectation
propagation is closer on few rows, and shapes the proposals for a new group.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr

from dpplc.array_types import Floats

_TOTAL_VARIANCE = 3.0  # of the weights together, before the rows say otherwise
_NEWTON_STEPS = 25
_NEWTON_TOLERANCE = 0.1  # nats that a Newton step must promise
_FAR_MARGIN = -1e4  # below this, φ/Φ is minus the margin, and its log is lost to rounding
_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)


_EP_ROUNDS = 60
_EP_DAMPING = 0.5
_LEAST_PRECISION = 1e-9  # a flatter prior is lost to rounding beside the rows
_EP_TOLERANCE = 0.01  # the whitened move of the mean at which expectation propagation stops


@dataclass(frozen=True, eq=False)
class SignedRows:
    """Rows times their labels' signs, and each one's sample weight and any signed offset."""

    rows: Floats
    counts: Floats
    offsets: Floats | None = None

    @classmethod
    def of(cls, X: Floats, positive: NDArray[np.bool_], weights: Floats | None) -> "SignedRows":
        """Append an intercept to the rows, and sign them. No weights count each row once."""
        rows = np.column_stack([X, np.ones(len(X))]) * np.where(positive, 1, -1)[:, None]
        return cls(rows, np.ones(len(X)) if weights is None else weights.astype(np.float64))

    def __getitem__(self, which: slice | np.ndarray) -> "SignedRows":
        offsets = None if self.offsets is None else self.offsets[which]
        return SignedRows(self.rows[which], self.counts[which], offsets)

    def margins(self, weights: Floats) -> Floats:
        """Return each row's signed margin under one hyperplane."""
        return self.rows @ weights + (0 if self.offsets is None else self.offsets)

    def losses(self, weights: Floats) -> Floats:
        """Return minus each row's weighted log likelihood under one hyperplane."""
        return -self.counts * log_ndtr(self.margins(weights))


@dataclass(frozen=True)
class Plane:
    """A Gaussian around the best weights. Minus its log evidence is ``loss + complexity``."""

    weights: Floats
    covariance: Floats
    ridge: Floats
    loss: float
    complexity: float

    @property
    def cost(self) -> float:
        return self.loss + self.complexity


def derivatives(margins: Floats, log_cdf: Floats | None = None) -> tuple[Floats, Floats]:
    """Return the slope of log Φ at each margin, which is φ/Φ, and minus its second derivative."""
    logs = (
        -0.5 * margins**2 - _LOG_ROOT_TWO_PI - (log_ndtr(margins) if log_cdf is None else log_cdf)
    )
    slopes = np.exp(logs, out=-margins, where=margins > _FAR_MARGIN)
    return slopes, np.clip(slopes * (slopes + margins), 0, 1)


def fit_plane(signed: SignedRows, start: Plane | None = None) -> Plane:
    """Fit rows that carry their label's sign, by Newton's method.

    Each weight has its own ridge, by MacKay's update under a weak Gamma prior. So a sharp
    boundary is not charged as if it were several blunt ones, and idle columns cost little.
    """
    rows, counts = signed.rows, signed.counts
    width = rows.shape[1]
    typical = _TOTAL_VARIANCE / width
    weights: Floats = np.zeros(width) if start is None else start.weights
    ridge = np.ones(width) if start is None else start.ridge
    margins = signed.margins(weights)
    log_cdf = log_ndtr(margins)
    for _ in range(_NEWTON_STEPS):
        slopes, curvatures = derivatives(margins, log_cdf)
        rooted = rows * np.sqrt(counts * curvatures)[:, None]
        precision = rooted.T @ rooted
        precision.flat[:: width + 1] += ridge
        covariance = np.linalg.inv(precision)
        fitted_ridge = ridge
        determined = 1 - ridge * covariance.diagonal()
        ridge = (determined + 1) / (weights**2 + typical)
        gradient = counts * slopes @ rows - ridge * weights
        step = covariance @ gradient
        if gradient @ step < 2 * _NEWTON_TOLERANCE:
            break
        weights, margins, log_cdf = _climb(signed, weights, step, ridge, (counts * log_cdf).sum())
    volume = np.linalg.slogdet(precision)[1] - np.log(fitted_ridge).sum()
    complexity = 0.5 * (fitted_ridge * weights @ weights + volume)
    complexity += 0.5 * (typical * fitted_ridge - 1 - np.log(typical * fitted_ridge)).sum()
    return Plane(weights, covariance, ridge, -(counts * log_cdf).sum(), complexity)


def _climb(
    signed: SignedRows, weights: Floats, step: Floats, ridge: Floats, log_likelihood: float
) -> tuple[Floats, Floats, Floats]:
    """Halve a step until it gains, or stay. Return the weights, margins and log likelihoods."""
    before = log_likelihood - 0.5 * ridge * weights @ weights
    for halvings in range(_NEWTON_STEPS):
        moved = weights + step / 2**halvings
        margins = signed.margins(moved)
        log_cdf = log_ndtr(margins)
        if (signed.counts * log_cdf).sum() - 0.5 * ridge * moved @ moved >= before:
            return moved, margins, log_cdf
    margins = signed.margins(weights)
    return weights, margins, log_ndtr(margins)


def expectation_propagation(
    signed: SignedRows, mean: Floats, scale: Floats
) -> tuple[Floats, Floats]:
    """Return the precision and shift that stand for the rows, by expectation propagation.

    A site stands for one copy of a row. Less than a copy sees that share of the variance. The
    rows must have no offsets.
    """
    rows, counts = signed.rows, signed.counts
    tau, nu = np.zeros((2, len(rows)))
    centre = mean
    for iteration in range(_EP_ROUNDS):
        precision = (
            np.diag(np.maximum(scale**-2.0, _LEAST_PRECISION)) + rows.T * (counts * tau) @ rows
        )
        covariance = np.linalg.inv(precision)
        before, centre = centre, covariance @ (mean / scale**2 + counts * nu @ rows)
        if iteration and (centre - before) @ precision @ (centre - before) < _EP_TOLERANCE**2:
            break
        variance = np.einsum("ij,ij->i", rows @ covariance, rows) * np.minimum(counts, 1)
        remaining = np.maximum(1 - tau * variance, 1e-9)
        m, v = (rows @ centre - nu * variance) / remaining, variance / remaining
        r, curvatures = derivatives(m / np.sqrt(1 + v))
        beta = curvatures / (1 + v)
        tau += _EP_DAMPING * (beta / (1 - beta * v) - tau)
        nu += _EP_DAMPING * ((r / np.sqrt(1 + v) + beta * m) / (1 - beta * v) - nu)
    return rows.T * (counts * tau) @ rows, counts * nu @ rows
