"""How well probabilities do on labelled rows: the held-out score, and the measures in it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy

from dpplc.array_types import Doubles
from dpplc.pickling import pickled_by_name

LEAST_PROBABILITY = 1e-15


@pickled_by_name
@dataclass(frozen=True, kw_only=True)
class Holdout:
    """A model's score on training rows that were held out from the part of it that scored them.

    Each row counts by its sample weight.

    Attributes
    ----------
    log_loss : float
    baseline_log_loss : float
        That of giving every row the classes' shares.
    error : float
        The share of rows whose most probable class is not their own.
    auc, average_precision : float or None
        Of the positive class. They are None with more than two classes.
    n_rows : int
        The rows that were scored.
    """

    log_loss: float
    baseline_log_loss: float
    error: float
    auc: float | None
    average_precision: float | None
    n_rows: int

    @classmethod
    def of(
        cls, probabilities: Doubles, codes: np.ndarray, weights: Doubles, positive: int
    ) -> "Holdout":
        """Score probabilities by (row, class)."""
        shares, auc, precision = weights / weights.sum(), None, None
        given = np.maximum(probabilities[np.arange(len(codes)), codes], LEAST_PROBABILITY)
        rates = np.bincount(codes, shares)
        if probabilities.shape[1] == 2 and np.count_nonzero(rates) == 2:
            auc, precision = ranking(probabilities[:, positive], codes == positive, shares)
        return cls(
            log_loss=float(-np.log(given) @ shares),
            baseline_log_loss=float(0 - xlogy(rates, rates).sum()),
            error=float((probabilities.argmax(axis=1) != codes) @ shares),
            auc=auc,
            average_precision=precision,
            n_rows=len(codes),
        )

    def __str__(self) -> str:
        text = (
            f"Log loss on {self.n_rows:,} held-out rows: {self.log_loss:.4f}, against "
            f"{self.baseline_log_loss:.4f} for the classes' shares\nError {self.error:.2%}"
        )
        if self.auc is None:
            return text
        return f"{text}, AUC {self.auc:.3f}, average precision {self.average_precision:.3f}"


def ranking(
    scores: Doubles, is_positive: NDArray[np.bool_], weights: Doubles
) -> tuple[float, float]:
    """Return the AUC and the average precision of rows of both classes. Ties count together."""
    _, ranks = np.unique(-scores, return_inverse=True)
    hits, misses = (np.bincount(ranks, weights * side) for side in (is_positive, ~is_positive))
    found, flagged = np.cumsum(hits), np.cumsum(hits + misses)
    auc = misses @ (found - hits / 2) / (found[-1] * misses.sum())
    return float(auc), float(hits @ (found / flagged) / found[-1])
