"""Searches for a scorecard's terms and segments, from each of the two in turn.

Terms that come first take up part of what belongs to the segments, and no refit frees it again.
So where there are segments, they are also sought first, and the shorter description wins.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dpplc._core.trees.backfitting import TermKind
from dpplc._core.trees.planes import Plane, ProbitRows
from dpplc.array_types import Floats, Singles
from dpplc.features.encoding import Encoding
from dpplc.features.scaling import Scaling
from dpplc.features.sparse import ScaledRows
from dpplc.learning.forest.additive import FoldedTerms, fit_terms
from dpplc.learning.forest.folds import FoldedRows
from dpplc.learning.forest.holdout import HoldoutScorer
from dpplc.learning.forest.settings import SearchSettings
from dpplc.learning.readable import readable_tree
from dpplc.learning.readable.tree import (
    Branch,
    ReadableParse,
    cuts,
    leaves,
    narrowed,
    numbered,
    route,
    rows_of,
)
from dpplc.learning.scorecard.points import as_points, held_out_gains
from dpplc.learning.scorecard.settings import ScorecardSettings
from dpplc.learning.screening import worths
from dpplc.learning.warps import linear_columns
from dpplc.predictor.one_hot import LinearColumns
from dpplc.predictor.terms import Terms
from dpplc.sampling.probit import derivatives, row_products
from dpplc.threads import Mapper


def search_scorecard(
    rows: FoldedRows,
    encoding: Encoding,
    scaling: Scaling,
    max_leaves: int,
    rng: np.random.Generator,
    settings: ScorecardSettings,
    each: Mapper,
) -> tuple[Terms, list[ReadableParse], Floats]:
    """Return the terms, each class's segments, and the terms' sums by (class, held-out row)."""
    scorer = HoldoutScorer(rows, SearchSettings())
    fitted = fit_terms(rows, encoding.is_code, scorer, settings.terms, each)
    sums = fitted.held_out_sums(rows, each)
    gains = held_out_gains(sums, rows, settings)
    terms = as_points(fitted, gains, settings)
    some = rng.permutation(len(rows.X))[: settings.sample_rows]
    units = None if rows.units is None else rows.units[some]
    sample = _Sample(
        rows.X[some], rows.signs[:, some], rows.weights[some], units, max_leaves, settings
    )
    candidates = _candidates(fitted, encoding, scaling, sample.X, settings)
    chosen, classes = sample.columns(terms, *candidates, rows.monotone), range(len(rows.signs))
    first = terms, each(partial(sample.segments, chosen, sample.sums(terms)), classes)
    if not any(isinstance(parse.tree, Branch) for parse in first[1]):
        return *first, gains[:, None] * sums

    parses = each(partial(sample.segments, chosen, np.zeros_like(sample.signs)), classes)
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
    signs: Singles
    weights: Singles
    units: NDArray[np.int32] | None
    max_leaves: int
    settings: ScorecardSettings

    def sums(self, terms: Terms) -> Floats:
        return terms.extend(self.X)[:, self.X.shape[1] :].T

    def columns(
        self, terms: Terms, candidates: LinearColumns, effects: Floats, monotone: NDArray[np.int8]
    ) -> list[LinearColumns]:
        """Return each class's best candidates, by their own effects and their interactions."""
        table, chosen = candidates.warp.transform(self.X), []
        for signs, sums, directions in zip(self.signs, self.sums(terms), monotone, strict=True):
            ranked = np.argsort(-worths(effects, table, signs, sums, self.weights), kind="stable")
            ranked = ranked[directions[candidates.warp.sources[ranked]] == 0]
            chosen.append(candidates.take(np.sort(ranked[: self.settings.n_columns])))
        return chosen

    def segments(self, chosen: list[LinearColumns], sums: Floats, k: int) -> ReadableParse:
        """Parse one class, and keep the columns that are cut or have a clear slope somewhere."""
        columns, positive = chosen[k].warp.transform(self.X), self.signs[k] > 0
        found = readable_tree(
            columns,
            positive,
            self.max_leaves,
            self.weights,
            offsets=sums[k],
            units=self.units,
            may_mix=False,
        )
        is_kept = np.zeros(columns.shape[1], bool)
        if isinstance(found.tree, Branch):
            planes = [found.planes[piece] for piece in set(leaves(found.tree))]
            z = np.max([np.abs(p.weights) / p.covariance.diagonal() ** 0.5 for p in planes], 0)[:-1]
            best = np.argsort(-z)[: self.settings.most_slopes]
            is_kept[best] = z[best] > self.settings.least_z
            is_kept |= np.any([cut.direction for cut in cuts(found.tree)], axis=0)
        kept = np.flatnonzero(is_kept)
        return ReadableParse(chosen[k].take(kept), narrowed(found.tree, kept), names_pieces=True)

    def differences(self, k: int, segments: ReadableParse, X: ScaledRows) -> Floats:
        """Return what segments with no terms add to the slopes that they have on average."""
        planes, _ = self._fit(k, segments, np.zeros(len(self.X)))
        weights, columns = np.array([p.weights for p in planes]), segments.columns.warp.transform(X)
        weights -= np.average(weights, axis=0, weights=[plane.loss + 1e-9 for plane in planes])
        own = weights[route(numbered(segments.tree), columns)]
        return row_products(columns, own[:, :-1]) + own[:, -1]

    def cost(self, terms: Terms, parses: list[ReadableParse]) -> float:
        """Return the planes' description length, plus the terms' optimism (by Takeuchi)."""
        total, variances = 0.0, terms.variance(self.X).T
        for k, sums in enumerate(self.sums(terms)):
            planes, margins = self._fit(k, parses[k], sums)
            optimism = self.weights * derivatives(margins)[0] ** 2 @ variances[k]
            total += sum(plane.cost for plane in planes) + optimism
        return total

    def _fit(self, k: int, segments: ReadableParse, sums: Floats) -> tuple[list[Plane], Floats]:
        """Return a plane for each leaf, and the rows' signed margins."""
        columns, tree = segments.columns.warp.transform(self.X), numbered(segments.tree)
        rows = ProbitRows(columns, self.signs[k] > 0, self.weights, sums)
        reached = route(tree, columns)
        planes = [rows.fit(rows_of(reached == leaf)) for leaf in leaves(tree)]
        own = np.array([plane.weights for plane in planes])[reached]
        return planes, rows.signs * (row_products(columns, own[:, :-1]) + own[:, -1] + sums)


def _candidates(
    fitted: FoldedTerms,
    encoding: Encoding,
    scaling: Scaling,
    X: ScaledRows,
    settings: ScorecardSettings,
) -> tuple[LinearColumns, Floats]:
    """Return the columns that pieces may read, and how far each one's own term moves the rows."""
    terms, (sources, codes) = fitted.terms[-1], encoding.one_hot_sources
    effects, is_single = np.zeros(X.shape[1]), fitted.kinds <= TermKind.LEVELS
    effects[terms.sources[is_single, 0]] = fitted.strengths()[is_single].max(axis=1) + 1e-6
    effects = effects[encoding.term_sources]
    sizes = effects[sources]
    for level in np.flatnonzero(~np.isnan(codes)):
        sizes[level] *= np.mean(X[:, sources[level]] == codes[level])
    best = np.argsort(-sizes, kind="stable")[: min(settings.most_screened, np.count_nonzero(sizes))]
    columns = linear_columns(encoding, scaling, X, np.sort(best), np.zeros(X.shape[1], np.int8), 0)
    return columns, effects[columns.warp.sources] * columns.warp.transform(X).std(axis=0).clip(0, 1)
