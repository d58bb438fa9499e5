"""Searches for a scorecard: shared terms cut down to be read, and one readable parse on them."""
# ruff: noqa: RUF009  (the settings are frozen, so they can be defaults)

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr

from dpplc._core.trees.backfitting import TermKind
from dpplc.features.encoding import Encoding
from dpplc.partition.forest.additive import FoldedTerms, fit_terms
from dpplc.partition.forest.columns import interaction_strengths
from dpplc.partition.forest.folds import FoldedRows
from dpplc.partition.forest.holdout import HoldoutScorer
from dpplc.partition.forest.settings import FoldSettings, SearchSettings, TermSettings
from dpplc.partition.readable import readable_tree
from dpplc.partition.readable.columns import linear_warp
from dpplc.partition.readable.tree import Node, cuts, leaves, narrowed, numbered
from dpplc.partition.terms import Terms
from dpplc.partition.warp import Warp
from dpplc.threads import Mapper

Floats = NDArray[np.floating]


@dataclass(frozen=True, kw_only=True)
class ScorecardSettings:
    """Tuned values. Effects are in probit units."""

    # Held-out rows settle only the pairs and one gain, so fewer are needed than trees need.
    folds: FoldSettings = FoldSettings(n_folds=((3000, 1), (0, 2)))
    # A table of pairs is hard to read, so it must pay clearly.
    terms: TermSettings = TermSettings(pair_margin=3.0)
    gain_precision: float = 30.0  # of the prior that holds the terms' gain to 1
    least_effect: float = 0.02  # a term with a smaller standard deviation over the rows is left out
    # A knot, a spike or a pair's value stays if it matters by this many of its standard deviations.
    doubt: float = 0.5
    decimals: int = 3
    max_leaves: int = 8
    sample_rows: int = 5000
    most_screened: int = 64
    n_columns: int = 10  # that the search sees
    interaction: float = 8.0  # the weight of a column's interactions, beside its own effect
    most_slopes: int = 6  # that the pieces keep, besides those of the columns that are cut
    least_z: float = 3.0  # of a slope that is kept


def search_scorecard(
    rows: FoldedRows,
    encoding: Encoding,
    max_leaves: int,
    rng: np.random.Generator,
    settings: ScorecardSettings,
    each: Mapper,
) -> tuple[Terms, list[tuple[Warp, Node]]]:
    """Return the terms, and for each class its pieces' columns and a tree on those."""
    scorer = HoldoutScorer(rows, 1, SearchSettings())
    fitted = fit_terms(rows, encoding.is_code, scorer, settings.terms, each)
    gains = [
        _gain(sums, signs, rows.weights[rows.held_out], settings)
        for sums, signs in zip(
            fitted.held_out_sums(rows), rows.signs[:, rows.held_out], strict=True
        )
    ]
    terms = _shortened(fitted, np.array(gains), settings)
    some = rng.permutation(len(rows.X))[: settings.sample_rows]
    X, weights = rows.X[some], rows.weights[some]
    sums = terms.extend(X)[:, X.shape[1] :].astype(np.float64)
    effects = (
        _feature_effects(fitted, encoding, X) * (rows.monotone == 0)[encoding.one_hot_sources[0]]
    )
    features = np.sort(
        np.argsort(-effects)[: min(settings.most_screened, np.count_nonzero(effects))]
    )
    candidates = linear_warp(encoding, X, features, rows.monotone, 0)
    strengths = np.zeros(len(encoding.features))
    np.maximum.at(strengths, encoding.one_hot_sources[0], effects)

    def parse(k: int) -> tuple[Warp, Node]:
        signs = rows.signs[k, some]
        worths = strengths[candidates.sources] ** 2 + settings.interaction * interaction_strengths(
            candidates.transform(X), signs, sums[:, k], weights
        )
        warp = candidates.take(np.sort(np.argsort(-worths, kind="stable")[: settings.n_columns]))
        found = readable_tree(
            warp.transform(X), signs > 0, max_leaves, weights, offsets=sums[:, k], may_mix=False
        )
        is_kept = np.zeros(warp.n_columns, bool)
        if len(pieces := set(leaves(found.tree))) > 1:
            planes = [found.planes[piece] for piece in pieces]
            z = np.max([np.abs(p.weights) / p.covariance.diagonal() ** 0.5 for p in planes], 0)[:-1]
            best = np.argsort(-z)[: settings.most_slopes]
            is_kept[best] = z[best] > settings.least_z
            is_kept |= np.any([cut.direction for cut in cuts(found.tree)], axis=0)
        kept = np.flatnonzero(is_kept)
        return warp.take(kept), numbered(narrowed(found.tree, kept))

    return terms, each(parse, range(len(rows.signs)))


def _gain(sums: Floats, signs: Floats, weights: Floats, settings: ScorecardSettings) -> float:
    """Return the multiple of the terms that held-out rows like best (temperature scaling)."""
    gains = np.linspace(0.4, 1.2, 17)
    doubts = weights * np.exp(-np.minimum(sums**2, 100) / 2) + 1e-30
    pivot = doubts @ sums / doubts.sum()  # so that the classes' counts hold
    losses = -log_ndtr(signs * (pivot + gains[:, None] * (sums - pivot))) @ weights
    return float(gains[np.argmin(losses + settings.gain_precision * (gains - 1) ** 2 / 2)])


def _feature_effects(fitted: FoldedTerms, encoding: Encoding, X: NDArray[np.float32]) -> Floats:
    """Return how far each one-hot feature's own term moves the rows, for any class."""
    terms, (sources, codes) = fitted.terms[-1], encoding.one_hot_sources
    effects, strengths = np.zeros(len(sources)), fitted.strengths().max(axis=1)
    for t in np.flatnonzero(fitted.kinds <= TermKind.LEVELS).tolist():
        own = np.flatnonzero(sources == terms.sources[t, 0])
        shares = 1 if t < terms.n_curves else np.mean(X[:, sources[own]] == codes[own], axis=0)
        effects[own] = (strengths[t] + 1e-6) * shares
    return effects


def _shortened(fitted: FoldedTerms, gains: Floats, settings: ScorecardSettings) -> Terms:
    """Return the terms times their gains, centered and rounded, without what hardly matters."""
    terms = fitted.terms[-1]
    intercepts = terms.intercepts.astype(np.float64) + terms.means.sum(axis=0)
    kept, places, values, means = [], [], [], []
    for t in np.flatnonzero(fitted.strengths().max(axis=1) >= settings.least_effect).tolist():
        own = np.arange(*terms.starts[t : t + 2])
        doubts = settings.doubt * np.sqrt(terms.variances[own])
        if fitted.kinds[t] == TermKind.CURVE:
            own = own[_main_knots(terms.keys[own], terms.values[own], doubts)]
        elif fitted.kinds[t] == TermKind.SPIKES:
            own = own[np.any(np.abs(terms.values[own]) > 2 * doubts, axis=1)]
        if len(own):
            # A key that a spike or a pair lacks has no effect, so their zero must stay.
            is_centered = fitted.kinds[t] <= TermKind.LEVELS
            mean = terms.means[t] if is_centered else fitted.shares[own] @ terms.values[own]
            kept.append(t)
            places.append(own)
            values.append(terms.values[own] - is_centered * mean)
            means.append((not is_centered) * mean)

    def scaled(parts: list[Floats]) -> NDArray[np.float32]:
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


def _main_knots(knots: Floats, values: Floats, doubts: Floats) -> list[int]:
    """Return few knots whose curve is within the doubt at every other (Douglas and Peucker)."""
    kept = [0, len(knots) - 1]
    while True:
        curves = np.transpose([np.interp(knots, knots[kept], column[kept]) for column in values.T])
        errors = np.max(np.abs(curves - values) / (doubts + 0.005), axis=1)
        if errors.max() <= 1:
            return kept
        kept = sorted([*kept, int(errors.argmax())])
