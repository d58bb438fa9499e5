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
from dpplc.partition.readable.pruning import PrunedTree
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
    terms: TermSettings = TermSettings(least_pair_gain=0.015)
    gain_precision: float = 30.0  # of the prior that holds the terms' gain to 1
    least_effect: float = 0.02  # a term with a smaller standard deviation over the rows is left out
    # A knot, a spike or a pair's value stays if it matters by this many of its standard deviations.
    doubt: float = 0.5
    decimals: int = 3
    max_leaves: int = 8
    sample_rows: int = 12_000
    most_screened: int = 64
    n_columns: int = 14  # that the search sees
    interaction: float = 8.0  # the weight of a column's interactions, beside its own effect
    most_slopes: int = 8  # that the pieces keep, besides those of the columns that are cut
    least_z: float = 2.5  # of a slope that is kept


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
    held_out = rows.signs[:, rows.held_out], rows.weights[rows.held_out]
    gains = _gains(fitted.held_out_sums(rows), *held_out, settings)
    terms = _shortened(fitted, gains, settings)
    some = rng.permutation(len(rows.X))[: settings.sample_rows]
    X, signs, weights = rows.X[some], rows.signs[:, some], rows.weights[some]
    candidates, effects = _candidates(fitted, encoding, X, rows.monotone, settings)
    columns, sums = candidates.transform(X), terms.extend(X)[:, X.shape[1] :].T

    def parse(k: int) -> tuple[Warp, Node]:
        products = interaction_strengths(columns, signs[k], sums[k], weights)
        ranked = np.argsort(-(effects**2) - settings.interaction * products, kind="stable")
        best = np.sort(ranked[: settings.n_columns])
        found = readable_tree(
            columns[:, best], signs[k] > 0, max_leaves, weights, offsets=sums[k], may_mix=False
        )
        return _trimmed(found, candidates.take(best), settings)

    return terms, each(parse, range(len(signs)))


def _trimmed(parse: PrunedTree, warp: Warp, settings: ScorecardSettings) -> tuple[Warp, Node]:
    """Keep the columns that are cut, and those on which some piece clearly has a slope."""
    is_kept = np.zeros(warp.n_columns, bool)
    if any(cuts(parse.tree)):
        planes = [parse.planes[piece] for piece in set(leaves(parse.tree))]
        z = np.max([np.abs(p.weights) / p.covariance.diagonal() ** 0.5 for p in planes], 0)[:-1]
        best = np.argsort(-z)[: settings.most_slopes]
        is_kept[best] = z[best] > settings.least_z
        is_kept |= np.any([cut.direction for cut in cuts(parse.tree)], axis=0)
    kept = np.flatnonzero(is_kept)
    return warp.take(kept), numbered(narrowed(parse.tree, kept))


def _gains(sums: Floats, signs: Floats, weights: Floats, settings: ScorecardSettings) -> Floats:
    """Return the multiple of each class's terms that held-out rows like (temperature scaling)."""
    gains = np.linspace(0.4, 1.2, 17)
    doubts = weights * np.exp(-np.minimum(sums**2, 100) / 2)
    pivots = np.sum(doubts * sums, 1, keepdims=True) / (doubts.sum(1, keepdims=True) + 1e-30)
    losses = [-log_ndtr(signs * (pivots + gain * (sums - pivots))) @ weights for gain in gains]
    return gains[
        np.argmin(losses + settings.gain_precision * (gains[:, None] - 1) ** 2 / 2, axis=0)
    ]


def _candidates(
    fitted: FoldedTerms,
    encoding: Encoding,
    X: NDArray[np.float32],
    monotone: NDArray[np.int8],
    settings: ScorecardSettings,
) -> tuple[Warp, Floats]:
    """Return the columns that pieces may read, and how far each one's own term moves the rows."""
    terms, (sources, codes) = fitted.terms[-1], encoding.one_hot_sources
    effects, is_single = np.zeros(X.shape[1]), fitted.kinds <= TermKind.LEVELS
    effects[terms.sources[is_single, 0]] = fitted.strengths()[is_single].max(axis=1) + 1e-6
    worths = np.where(monotone == 0, effects, 0)[sources]
    for level in np.flatnonzero(~np.isnan(codes)):
        worths[level] *= np.mean(X[:, sources[level]] == codes[level])
    best = np.argsort(-worths, kind="stable")[
        : min(settings.most_screened, np.count_nonzero(worths))
    ]
    warp = linear_warp(encoding, X, np.sort(best), monotone, 0)
    return warp, effects[warp.sources] * warp.transform(X).std(axis=0).clip(0, 1)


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
