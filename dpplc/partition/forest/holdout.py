"""Chooses the parses' size and softness, and their calibration, by the held-out rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpplc.partition.calibration import Calibration, CalibrationPrior, fit_calibration
from dpplc.partition.forest.folds import SOFTNESS, TreeSnapshot

# Size 0 is the linear model, size 1 is one group with hinges, and the rest are trees.
_LINEAR, _ONE_GROUP = 0, 1
# A size is scored by this many sizes up to it. That evens out chance, and leans to larger trees,
# as it should: the chains will have the held-out rows too.
_WINDOW = 3
# The standard errors by which a model must beat a simpler one.
MARGIN = 1.5
# How much of the 1/k law to trust, since parses that hold out the same rows are more alike.
TRUST = 0.7
# One hyperplane has no averaging to undo, and if it ever errs, its Gaussian tails are too thin for
# the odd row far on the wrong side. A small table cannot show that, so the prior must.
_LINEAR_PRIOR = CalibrationPrior(sharpness=0.8, above=200.0)

# One parse: by class, then by size. A class that could grow no further has fewer sizes.
Grown = list[list[TreeSnapshot]]


@dataclass(frozen=True)
class Choice:
    """The size and the softness that every parse is to have."""

    size: int
    softness: float
    calibration: Calibration
    losses: NDArray[np.float64]  # of each held-out row


class HoldoutScore(NamedTuple):
    """How one size and softness fares."""

    losses: NDArray[np.float64]  # of each held-out row
    calibration: Calibration


def stages_at(parse: Grown, size: int) -> list[TreeSnapshot]:
    """Return each class's stage of this size, or its last."""
    return [stages[min(size, len(stages) - 1)] for stages in parse]


@dataclass(frozen=True)
class HoldoutScorer:
    """Judges each row by the k parses that held it out.

    They are fewer than the model will average, so they favour small trees and a blunt calibration.
    But the excess loss of averaging only k parses falls as 1/k, so the step from one parse to k
    tells what the rest will add.
    """

    parses: list[Grown]  # these hold out the folds in rotation
    folds: list[NDArray[np.int32]]  # the class codes of each fold's rows
    n_averaged: int

    @property
    def cases(self) -> list[tuple[int, float]]:
        """Each size and softness that there is to judge."""
        n_sizes = max(len(stages) for parse in self.parses for stages in parse)
        return [
            (size, softness)
            for size in range(n_sizes)
            for softness in (SOFTNESS if size > _ONE_GROUP else SOFTNESS[:1])
        ]

    def judge(self, case: tuple[int, float]) -> HoldoutScore:
        """Return what is expected of the average of ``n_averaged`` parses."""
        votes, codes = self._votes(*case), np.concatenate(self.folds)
        k, pooled = len(votes), np.mean(votes, axis=0)
        joint, losses = fit_calibration(pooled, codes, CalibrationPrior())
        if case[0] == _LINEAR and losses.max(initial=0) > np.log(2):
            return HoldoutScore(losses, fit_calibration(pooled, codes, _LINEAR_PRIOR)[0])
        if k == 1 or k >= self.n_averaged:
            return HoldoutScore(losses, joint)
        lone, lone_losses = fit_calibration(
            np.hstack(votes), np.tile(codes, k), CalibrationPrior().times(k)
        )
        onwards = TRUST * (1 - k / self.n_averaged) / (k - 1)
        return HoldoutScore(
            losses + onwards * (losses - lone_losses.reshape(k, -1).mean(axis=0)),
            Calibration(
                joint.sharpness * (joint.sharpness / lone.sharpness) ** onwards,
                joint.offsets + onwards * (joint.offsets - lone.offsets),
            ),
        )

    def _votes(self, size: int, softness: float) -> list[NDArray[np.float32]]:
        """Return the (class, held-out row) probabilities from each whole turn of the folds."""
        which, n_folds = SOFTNESS.index(softness), len(self.folds)
        by_parse = [[s.held_out[which] for s in stages_at(parse, size)] for parse in self.parses]
        stops = range(n_folds, len(by_parse) + 1, n_folds)
        return [np.hstack(by_parse[stop - n_folds : stop]) for stop in stops]


def clearly_below(losses: NDArray[np.float64], simpler: NDArray[np.float64]) -> bool:
    """Whether a model's losses beat a simpler model's, on the same rows, by more than chance."""
    gains = simpler - losses
    return bool(gains.sum() > MARGIN * np.linalg.norm(gains))


def choose(scores: dict[tuple[int, float], HoldoutScore]) -> Choice:
    """Return the case with the least log loss, or the linear model if that is about as good."""

    def losses(case: tuple[int, float]) -> NDArray[np.float64]:
        size, softness = case
        window = [
            (smaller, softness) if smaller > _ONE_GROUP else (_ONE_GROUP, SOFTNESS[0])
            for smaller in range(size, size - _WINDOW, -1)
        ]
        return np.mean([scores[each].losses for each in window], axis=0)

    linear = _LINEAR, SOFTNESS[0]
    best = min((case for case in scores if case != linear), key=lambda case: losses(case).sum())
    if not clearly_below(losses(best), scores[linear].losses):
        best = linear
    return Choice(*best, scores[best].calibration, scores[best].losses)
