"""Chooses the parses' size and softness, and their calibration, by the held-out rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dpplc.fitting.calibration import fit_calibration
from dpplc.fitting.trials import SOFTNESS, Stage
from dpplc.model.ensemble import Calibration

# The standard errors by which a piecewise model must beat the linear one.
LINEAR_MARGIN = 1.0
BOOST = 1.0
UP = 0
REACH = 1.0


@dataclass(frozen=True)
class Candidate:
    """One parse: the rows it held out, and each class's stages, of which the first is linear."""

    held_out: NDArray[np.intp]
    stages: list[list[Stage]]

    def at(self, size: int) -> list[Stage]:
        """Return each class's stage of this size, or its last if it stopped growing."""
        return [stages[min(size, len(stages) - 1)] for stages in self.stages]


@dataclass(frozen=True)
class Choice:
    """The stage and the softness that every parse is to have."""

    size: int
    softness: float
    calibration: Calibration


class _Verdict(NamedTuple):
    losses: NDArray[np.float64]  # of each judged row
    calibration: Calibration


def choose(
    candidates: list[Candidate],
    codes: NDArray[np.int32],
    class_counts: NDArray[np.int64],
    n_parses: int,
) -> Choice:
    """Return the choice with the least log loss that is expected of ``n_parses`` parses."""
    panel = _Panel(candidates, codes, class_counts, n_parses)
    n_sizes = max(len(stages) for candidate in candidates for stages in candidate.stages)
    verdicts = {
        (size, k): panel.judge(size, k)
        for size in range(n_sizes)
        for k in range(len(SOFTNESS) if size > 1 else 1)
    }
    size, k = min(verdicts, key=lambda key: verdicts[key].losses.sum())
    gains = verdicts[0, 0].losses - verdicts[size, k].losses
    if gains.sum() <= LINEAR_MARGIN * np.linalg.norm(gains):
        size, k = 0, 0
    return Choice(size + UP * (size > 1), SOFTNESS[k], verdicts[size, k].calibration)


class _Panel:
    """Judges each row by the parses that held it out.

    Those are fewer than the model will average, so they favour small trees and a blunt
    calibration. The excess loss of averaging only k parses falls as 1/k, so the step from one
    parse to the k at hand tells what the rest will add.
    """

    def __init__(
        self,
        candidates: list[Candidate],
        codes: NDArray[np.int32],
        class_counts: NDArray[np.int64],
        n_parses: int,
    ) -> None:
        n_folds = len({id(candidate.held_out) for candidate in candidates})
        n_votes = len(candidates) // n_folds
        self._turns = [candidates[t * n_folds : (t + 1) * n_folds] for t in range(n_votes)]
        self._codes = codes[np.concatenate([c.held_out for c in self._turns[0]])]
        self._class_counts = class_counts
        self._reach = REACH * (1 - n_votes / n_parses) / (n_votes - 1) if n_votes > 1 else 0.0

    def judge(self, size: int, softness: int) -> _Verdict:
        votes = np.array(
            [
                np.hstack([[stage.held_out[softness] for stage in c.at(size)] for c in turn])
                for turn in self._turns
            ]
        )
        together, losses = fit_calibration(votes.mean(axis=0), self._codes, self._class_counts)
        if self._reach <= 0:
            return _Verdict(losses, together)
        codes = np.tile(self._codes, len(votes))
        alone, lone_losses = fit_calibration(
            np.hstack(votes), codes, self._class_counts, len(votes)
        )
        losses += self._reach * (losses - lone_losses.reshape(len(votes), -1).mean(axis=0))
        sharpness = together.sharpness * (together.sharpness / alone.sharpness) ** self._reach
        offsets = together.offsets + self._reach * (together.offsets - alone.offsets)
        return _Verdict(losses, Calibration(sharpness * BOOST, offsets * BOOST))
