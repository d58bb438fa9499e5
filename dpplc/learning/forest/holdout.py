"""Judges a model by the rows that it held out, and calibrates it on them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from dpplc.array_types import Floats, Singles
from dpplc.learning.calibration import extrapolated, fit_calibration
from dpplc.learning.forest.folds import FoldedRows
from dpplc.learning.forest.settings import SearchSettings
from dpplc.predictor.link import Calibration


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Some rows, and what a model that had not seen them makes of them before its calibration."""

    pooled: Floats  # (rows, classes that have members)
    sums: Floats | None  # of the terms, likewise
    codes: NDArray[np.int32]
    weights: Singles

    @classmethod
    def of(cls, rows: FoldedRows, pooled: Singles, sums: Singles | None) -> "HeldOut":
        """Take the folds' rows, given arrays by (class, held-out row)."""
        by_row = (None if part is None else np.ascontiguousarray(part.T) for part in (pooled, sums))
        return cls(*by_row, rows.codes[rows.held_out], rows.weights[rows.held_out])  # type: ignore


@dataclass(frozen=True, eq=False)
class HoldoutScore:
    """How one model fares: each held-out unit's weighted log loss, under its calibration."""

    losses: Floats
    calibration: Calibration
    pooled: Singles  # its probabilities before the calibration, by (class, held-out row)

    @property
    def loss(self) -> float:
        return float(self.losses.sum(dtype=float))

    def beats(self, simpler: "HoldoutScore", margin: float) -> bool:
        """Whether the loss is below a simpler model's by so many standard errors."""
        gains = simpler.losses - self.losses
        return bool(gains.sum() > margin * np.linalg.norm(gains))


class HoldoutScorer:
    """Judges each row by the k parses that held it out.

    They are fewer than the model will average, so they favour small trees and a blunt calibration.
    The loss of all the parses is extrapolated from theirs, since the excess loss of an average of
    k falls as 1/k.
    """

    def __init__(self, rows: FoldedRows, settings: SearchSettings) -> None:
        truth = rows.signs[:, rows.held_out] > 0
        self._codes = np.where(truth.any(axis=0), truth.argmax(axis=0), -1).astype(np.float32)
        self._weights = rows.weights[rows.held_out]
        self._units = None if rows.units is None else rows.units[rows.held_out]
        self._settings = settings
        # A weight of their own could be negative, and turn a monotone term about.
        self._weighs_terms = not rows.monotone.any()

    def of_terms(self, sums: Singles) -> HoldoutScore:
        """Judge shared terms alone, by their sums for each (class, held-out row)."""
        pooled, prior = ndtr(sums), replace(self._settings.calibration, taken_back=0)
        weighed = sums if self._weighs_terms else None
        found, losses = fit_calibration(pooled[None], weighed, self._codes, self._weights, prior)
        return HoldoutScore(self._by_unit(losses), found, pooled)

    def of_parses(
        self,
        votes: Singles,
        sums: Singles,
        n_parses: int,
        on_terms: float,
        start: Calibration | None = None,
    ) -> HoldoutScore:
        """Return what is expected of so many, from votes by (turn of the folds, class, row).

        ``on_terms`` is the share of them that hold the terms, which alone can be taken back.
        """
        k, prior = len(votes), self._settings.calibration
        prior = replace(prior, taken_back=on_terms * prior.taken_back)
        rows = sums if self._weighs_terms else None, self._codes, self._weights
        pooled = votes.sum(axis=0) / k
        joint, losses = fit_calibration(pooled[None], *rows, prior, start)
        if k == 1 or k >= n_parses:
            return HoldoutScore(self._by_unit(losses), joint, pooled)
        lone, lone_losses = fit_calibration(votes, *rows, prior, joint)
        onwards = self._settings.trust * (1 - k / n_parses) / (k - 1)
        losses += onwards * (losses - lone_losses)
        calibration = extrapolated(lone, joint, onwards, prior.taken_back)
        return HoldoutScore(self._by_unit(losses), calibration, pooled)

    def anchored(self, score: HoldoutScore, anchor: int) -> Calibration:
        """Return the calibration under which one class keeps its own odds; see `Predictor`."""
        prior, is_anchor = self._settings.calibration, self._codes == anchor
        alone = score.pooled[None, anchor : anchor + 1], None, is_anchor - np.float32(1)
        own, _ = fit_calibration(*alone, self._weights, replace(prior, scale=1e9))
        others = np.delete(score.pooled, anchor, axis=0)[None], None
        codes = self._codes - (self._codes > anchor)
        rivals, _ = fit_calibration(*others, codes, self._weights * ~is_anchor, prior)
        return replace(rivals, offsets=np.insert(rivals.offsets, anchor, own.offsets))

    def _by_unit(self, losses: Floats) -> Floats:
        """The rows of a unit gain or lose together, which a standard error must allow for."""
        weighted = self._weights * losses
        return weighted if self._units is None else np.bincount(self._units, weighted) + 0.0
