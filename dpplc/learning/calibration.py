"""Fits a `Calibration` on held-out rows: temperature scaling, with a weight for the terms."""

from dataclasses import dataclass

import numpy as np

from dpplc._core.trees.calibration import Calibrator
from dpplc.array_types import Singles
from dpplc.predictor.link import LOGITS_A_PROBIT, Calibration


@dataclass(frozen=True)
class CalibrationPrior:
    """The precisions that hold a calibration to the pooled probabilities, and its bounds."""

    scale: float = 4.0  # of the scores as a whole
    # What is added to that for scales above 1. A few rows that all happen to be right ask for one.
    sharpening: float = 11.0
    terms: float = 2.0  # of the share of them that is handed from the parses to the terms alone
    offsets: float = 30.0
    # The parses' odds hold the terms too, so a negative weight on those can bring out what the
    # pieces add. It may take back this share of them, and so never turns them round.
    taken_back: float = 0.5
    # Pieces that held-out rows find useless keep this much weight, so that none is reversed.
    least_sharpness: float = 0.02


def extrapolated(
    start: Calibration,
    end: Calibration,
    share: float,
    taken_back: float,
) -> Calibration:
    """Return the calibration that goes on past ``end``, by a share of the way from ``start``."""
    if end.sharpness < start.sharpness:  # stop short of reversing the pieces
        share = min(share, 0.5 * end.sharpness / (start.sharpness - end.sharpness))
    sharpness = end.sharpness + share * (end.sharpness - start.sharpness)
    term_weight = end.term_weight + share * (end.term_weight - start.term_weight)
    least = -LOGITS_A_PROBIT * taken_back * sharpness
    offsets = end.offsets + share * (end.offsets - start.offsets)
    return Calibration(sharpness, offsets, max(term_weight, least))


def fit_calibration(
    votes: Singles,
    sums: Singles | None,
    codes: Singles,
    weights: Singles,
    prior: CalibrationPrior,
    start: Calibration | None = None,
) -> tuple[Calibration, Singles]:
    """Return the likeliest calibration, and each row's log loss under it.

    ``votes`` go by (turn, class that has members, held-out row), and the terms' ``sums`` by the
    last two. Each turn counts as a part of every row. ``codes`` are the rows' places among those
    classes, or -1. A ``start`` near the answer saves steps.
    """
    first = (1.0, 0.0, np.zeros(votes.shape[1]))
    if start is not None:
        first = start.sharpness, start.term_weight / LOGITS_A_PROBIT, start.offsets
    calibrator = Calibrator(votes, sums, LOGITS_A_PROBIT, codes, weights, prior)
    sharpness, share, offsets, losses = calibrator.fit(*first)
    share = 0.0 if sums is None else max(share, -prior.taken_back * sharpness)
    return Calibration(sharpness, offsets, LOGITS_A_PROBIT * share), losses
