"""One probit posterior in NumPy, on rows times their labels' signs.

Its Gaussian approximation, by expectation propagation, shapes the proposals for a new group.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr

from dpplc.array_types import Floats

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


def row_products(X: Floats, slopes: Floats) -> Floats:
    """Return each row's product with its own slopes.

    With no columns, einsum multiplies zero by memory that it does not own, which may hold a NaN.
    """
    if not X.shape[1]:
        return np.zeros(len(X), np.result_type(X, slopes))
    return np.einsum("ia,ia->i", X, slopes)


def derivatives(margins: Floats) -> tuple[Floats, Floats]:
    """Return the slope of log Φ at each margin, which is φ/Φ, and minus its second derivative."""
    logs = -0.5 * margins**2 - _LOG_ROOT_TWO_PI - log_ndtr(margins)
    slopes = np.exp(logs, out=-margins, where=margins > _FAR_MARGIN)
    return slopes, np.clip(slopes * (slopes + margins), 0, 1)


def expectation_propagation(
    signed: SignedRows, mean: Floats, scale: Floats
) -> tuple[Floats, Floats]:
    """Return the precision and shift that stand for the rows, by expectation propagation.

    A site stands for one copy of a row. Less than a copy sees that share of the variance.
    """
    rows, counts = signed.rows, signed.counts
    offsets = 0 if signed.offsets is None else signed.offsets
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
        r, curvatures = derivatives((m + offsets) / np.sqrt(1 + v))
        beta = curvatures / (1 + v)
        tau += _EP_DAMPING * (beta / (1 - beta * v) - tau)
        nu += _EP_DAMPING * ((r / np.sqrt(1 + v) + beta * m) / (1 - beta * v) - nu)
    return rows.T * (counts * tau) @ rows, counts * nu @ rows
