"""Searches for a scorecard's terms and segments, from each of the two in turn.

Terms that come first take up part of what belongs to the segments, and no refit frees it again.
So where there are segments, they are also sought first, and the shorter description wins.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr

from dpplc._core.trees.backfitting import TermKind
from dpplc.features.encoding import Encoding
from dpplc.features.sparse import ScaledRows
from dpplc.partition.forest.additive import FoldedTerms, fit_terms
from dpplc.partition.forest.columns import interaction_strengths
from dpplc.partition.forest.folds import FoldedRows
from dpplc.partition.forest.holdout import HoldoutScorer
from dpplc.partition.forest.settings import SearchSettings
from dpplc.partition.readable import readable_tree
from dpplc.partition.readable.columns import linear_warp
from dpplc.partition.readable.tree import Branch, Node, cuts, leaves, narrowed, numbered, route
from dpplc.partition.scorecard.points import as_points, held_out_gains
from dpplc.partition.scorecard.settings import ScorecardSettings
from dpplc.partition.terms import Terms
from dpplc.partition.warp import Warp
from dpplc.sampling.probit import Plane, SignedRows, fit_plane, inverse_mills
from dpplc.threads import Mapper

Floats = NDArray[np.floating]
Segments = tuple[Warp, Node]  # one class's columns, and a tree on them


def search_scorecard(
    rows: FoldedRows,
    encoding: Encoding,
    max_leaves: int,
    rng: np.random.Generator,
    settings: ScorecardSettings,
    each: Mapper,
) -> tuple[Terms, list[Segments], Floats]:
    """Return the terms, each class's segments, and the terms' sums by (class, held-out row)."""
    scorer = HoldoutScorer(rows, 1, SearchSettings())
    fitted = fit_terms(rows, encoding.is_code, scorer, settings.terms, each)
    sums = fitted.held_out_sums(rows, each)
    gains = held_out_gains(sums, rows, settings)
    terms = as_points(fitted, gains, settings)
    some = rng.permutation(len(rows.X))[: settings.sample_rows]
    units = None if rows.units is None else rows.units[some]
    sample = _Sample(
        rows.X[some], rows.signs[:, some], rows.weights[some], units, max_leaves, settings
    )
    warps = sample.columns(terms, *_candidates(fitted, encoding, sample.X, settings), rows.monotone)
    classes = range(len(warps))
    first = terms, each(partial(sample.segments, warps, sample.sums(terms)), classes)
    if not any(isinstance(tree, Branch) for _, tree in first[1]):
        return *first, gains[:, None] * sums

    parses = each(partial(sample.segments, warps, np.zeros_like(sample.signs)), classes)
    offsets = np.array([sample.differences(k, parses[k], rows.X) for k in classes], np.float32)
    under, singles = replace(rows, offsets=offsets), replace(settings.terms, most_paired=0)
    refitted = fit_terms(under, encoding.is_code, scorer, singles, each)
    second = as_points(refitted, gains, settings), parses
    if sample.cost(*first) <= sample.cost(*second):
        return *first, gains[:, None] * sums
    return *second, gains[:, None] * refitted.held_out_sums(rows, each)


@dataclass(frozen=True, eq=False)
class _Sample:
    """The rows on which segments are sought."""

    X: ScaledRows
    signs: NDArray[np.float32]
    weights: NDArray[np.float32]
    units: NDArray[np.int32] | None
    max_leaves: int
    settings: ScorecardSettings

    def sums(self, terms: Terms) -> Floats:
        return terms.extend(self.X)[:, self.X.shape[1] :].T

    def columns(
        self, terms: Terms, candidates: Warp, effects: Floats, monotone: NDArray[np.int8]
    ) -> list[Warp]:
        """Return each class's best candidates, by their own effects and their interactions."""
        table, warps = candidates.transform(self.X), []
        for signs, sums, directions in zip(self.signs, self.sums(terms), monotone, strict=True):
            products = interaction_strengths(table, signs, sums, self.weights)
            ranked = np.argsort(-(effects**2) - self.settings.interaction * products, kind="stable")
            ranked = ranked[directions[candidates.sources[ranked]] == 0]
            warps.append(candidates.take(np.sort(ranked[: self.settings.n_columns])))
        return warps

    def segments(self, warps: list[Warp], sums: Floats, k: int) -> Segments:
        """Parse one class, and keep the columns that are cut or have a clear slope somewhere."""
        columns, positive = warps[k].transform(self.X), self.signs[k] > 0
        found = readable_tree(
            columns,
            positive,
            self.max_leaves,
            self.weights,
            offsets=sums[k],
            units=self.units,
            may_mix=False,
        )
        is_kept = np.zeros(warps[k].n_columns, bool)
        if isinstance(found.tree, Branch):
            planes = [found.planes[piece] for piece in set(leaves(found.tree))]
            z = np.max([np.abs(p.weights) / p.covariance.diagonal() ** 0.5 for p in planes], 0)[:-1]
            best = np.argsort(-z)[: self.settings.most_slopes]
            is_kept[best] = z[best] > self.settings.least_z
            is_kept |= np.any([cut.direction for cut in cuts(found.tree)], axis=0)
        kept = np.flatnonzero(is_kept)
        return warps[k].take(kept), numbered(narrowed(found.tree, kept))

    def differences(self, k: int, segments: Segments, X: ScaledRows) -> Floats:
        """Return what segments with no terms add to the slopes that they have on average."""
        planes, _ = self._fit(k, segments, np.zeros(len(self.X)))
        weights, columns = np.array([plane.weights for plane in planes]), segments[0].transform(X)
        weights -= np.average(weights, axis=0, weights=[plane.loss + 1e-9 for plane in planes])
        own = weights[route(segments[1], columns)]
        return np.einsum("ia,ia->i", columns, own[:, :-1]) + own[:, -1]

    def cost(self, terms: Terms, parses: list[Segments]) -> float:
        """Return the planes' description length, plus the terms' optimism (by Takeuchi)."""
        total, variances = 0.0, terms.variance(self.X).T
        for k, sums in enumerate(self.sums(terms)):
            planes, margins = self._fit(k, parses[k], sums)
            optimism = self.weights * inverse_mills(margins, log_ndtr(margins)) ** 2 @ variances[k]
            total += sum(plane.cost for plane in planes) + optimism
        return total

    def _fit(self, k: int, segments: Segments, sums: Floats) -> tuple[list[Plane], Floats]:
        """Return a plane for each leaf, and the rows' signed margins."""
        columns, tree = segments[0].transform(self.X), segments[1]
        signed = SignedRows.of(columns, self.signs[k] > 0, self.weights)
        signed, reached = replace(signed, offsets=self.signs[k] * sums), route(tree, columns)
        planes = [fit_plane(signed[reached == leaf]) for leaf in leaves(tree)]
        return planes, np.choose(reached, [signed.margins(plane.weights) for plane in planes])


def _candidates(
    fitted: FoldedTerms, encoding: Encoding, X: ScaledRows, settings: ScorecardSettings
) -> tuple[Warp, Floats]:
    """Return the columns that pieces may read, and how far each one's own term moves the rows."""
    terms, (sources, codes) = fitted.terms[-1], encoding.one_hot_sources
    effects, is_single = np.zeros(X.shape[1]), fitted.kinds <= TermKind.LEVELS
    effects[terms.sources[is_single, 0]] = fitted.strengths()[is_single].max(axis=1) + 1e-6
    effects = effects[encoding.term_sources]
    worths = effects[sources]
    for level in np.flatnonzero(~np.isnan(codes)):
        worths[level] *= np.mean(X[:, sources[level]] == codes[level])
    best = np.argsort(-worths, kind="stable")[
        : min(settings.most_screened, np.count_nonzero(worths))
    ]
    warp = linear_warp(encoding, X, np.sort(best), np.zeros(X.shape[1], np.int8), 0)
    return warp, effects[warp.sources] * warp.transform(X).std(axis=0).clip(0, 1)
