"""Turns fitted terms into a scorecard's points: calibrated, centered, few and round."""

from dataclasses import replace

import numpy as np
from scipy.special import log_ndtr

from dpplc._core.trees.backfitting import TermKind
from dpplc.array_types import Floats, Singles
from dpplc.learning.forest.additive import FoldedTerms
from dpplc.learning.forest.folds import FoldedRows
from dpplc.learning.scorecard.settings import ScorecardSettings
from dpplc.predictor.terms import Terms


def held_out_gains(sums: Floats, rows: FoldedRows, settings: ScorecardSettings) -> Floats:
    """Return the multiple of each class's terms that held-out rows like (temperature scaling)."""
    signs, weights = rows.signs[:, rows.held_out], rows.weights[rows.held_out]
    gains = np.linspace(0.4, 1.2, 17)
    nearness = weights * np.exp(-np.minimum(sums**2, 100) / 2)  # to the boundary
    pivots = np.sum(nearness * sums, 1, keepdims=True) / (nearness.sum(1, keepdims=True) + 1e-30)
    losses = [-log_ndtr(signs * (pivots + gain * (sums - pivots))) @ weights for gain in gains]
    return gains[
        np.argmin(losses + settings.gain_precision * (gains[:, None] - 1) ** 2 / 2, axis=0)
    ]


def as_points(fitted: FoldedTerms, gains: Floats, settings: ScorecardSettings) -> Terms:
    """Return the terms times their gains, centered and rounded, without what hardly matters."""
    terms = fitted.terms[-1]
    intercepts = terms.intercepts.astype(np.float64) + terms.means.sum(axis=0)
    kept, places, values, means = [], [], [], []
    for t in np.flatnonzero(fitted.strengths().max(axis=1) >= settings.least_effect).tolist():
        own = np.arange(*terms.starts[t : t + 2])
        tolerances = settings.tolerance_in_sd * np.sqrt(terms.variances[own])
        if fitted.kinds[t] == TermKind.CURVE:
            own = own[_main_knots(terms.keys[own], terms.values[own], tolerances)]
        elif fitted.kinds[t] == TermKind.SPIKES:
            own = own[np.any(np.abs(terms.values[own]) > 2 * tolerances, axis=1)]
        if len(own):
            # A key that a spike or a pair lacks has no effect, so their zero must stay.
            is_centered = fitted.kinds[t] <= TermKind.LEVELS
            mean = terms.means[t] if is_centered else fitted.shares[own] @ terms.values[own]
            kept.append(t)
            places.append(own)
            values.append(terms.values[own] - is_centered * mean)
            means.append((not is_centered) * mean)

    def scaled(parts: list[Floats]) -> Singles:
        joined = np.vstack([np.empty((0, len(gains))), *parts])
        return np.round(gains * joined, settings.decimals).astype(np.float32)

    keys = np.concatenate([np.empty(0, np.intp), *places])
    return replace(
        terms,
        n_curves=sum(t < terms.n_curves for t in kept),
        sources=terms.sources[kept],
        starts=np.cumsum([0, *map(len, places)], dtype=np.int64),
        keys=terms.keys[keys],
        values=scaled(values),
        means=scaled(means),
        intercepts=scaled([intercepts - np.sum(means, axis=0)])[0],
        variances=(gains**2 * terms.variances[keys]).astype(np.float32),
        unseen_variances=(gains**2 * terms.unseen_variances[kept]).astype(np.float32),
    )


def _main_knots(knots: Floats, values: Floats, tolerances: Floats) -> list[int]:
    """Return few knots whose curve is within the tolerance at every other (Douglas and Peucker)."""
    kept = [0, len(knots) - 1]
    while True:
        curves = np.transpose([np.interp(knots, knots[kept], column[kept]) for column in values.T])
        errors = np.max(np.abs(curves - values) / (tolerances + 0.005), axis=1)
        if errors.max() <= 1:
            return kept
        kept = sorted([*kept, int(errors.argmax())])
