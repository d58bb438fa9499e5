"""Chooses the parses' size and softness, and their calibration, by the held-out rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpplc.fitting.calibration import fit_calibration
from dpplc.fitting.trials import SOFTNESS, Stage
from dpplc.model.ensemble import Calibration

# The standard errors by which a piecewise model must beat the linear one.
LINEAR_MARGIN = 1.0
BOOST = 1.1
UP = 1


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


def choose(
    candidates: list[Candidate], codes: NDArray[np.int32], class_counts: NDArray[np.int64]
) -> Choice:
    """Return the choice with the least log loss, each row judged by the parses that held it out."""
    votes = np.bincount(np.concatenate([c.held_out for c in candidates]), minlength=len(codes))
    judged = np.flatnonzero(votes)
    places = [np.searchsorted(judged, candidate.held_out) for candidate in candidates]
    n_sizes = max(len(stages) for candidate in candidates for stages in candidate.stages)
    results = {}
    for size in range(n_sizes):
        sums = np.zeros((len(candidates[0].stages), len(SOFTNESS), len(judged)))
        for candidate, place in zip(candidates, places, strict=True):
            sums[:, :, place] += [stage.held_out for stage in candidate.at(size)]
        for k in range(len(SOFTNESS) if size > 1 else 1):
            pooled = sums[:, k] / votes[judged]
            results[size, k] = fit_calibration(pooled, codes[judged], class_counts)
    size, k = min(results, key=lambda key: results[key][1].sum())
    gains = results[0, 0][1] - results[size, k][1]
    if gains.sum() <= LINEAR_MARGIN * np.linalg.norm(gains):
        size, k = 0, 0
    cal = results[size, k][0]
    if size > 1:
        size += UP
        p = class_counts / class_counts.sum()
        piv = np.log(p / (1 - p))[-len(cal.offsets) :]
        cal = Calibration(cal.sharpness * BOOST, cal.offsets * BOOST + (1 - BOOST) * piv * PIVOT)
    return Choice(size, SOFTNESS[k], cal)


PIVOT = 0
