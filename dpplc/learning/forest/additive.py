"""Fits the shared terms: on all of a sample for the model, and without each fold to judge by."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc._core.trees.backfitting import Component, TermKind
from dpplc.array_types import Doubles, Floats, Indices, Singles
from dpplc.chunks import cut_rows
from dpplc.features.feature import RARE
from dpplc.features.sparse import ScaledRows, stack_rows
from dpplc.learning.forest.all_rows import AllRows, with_every_level
from dpplc.learning.forest.binning import (
    BinnedRows,
    BinnedTerm,
    as_levels,
    bin_feature,
    bin_pairs,
    bin_units,
)
from dpplc.learning.forest.folds import FoldedRows
from dpplc.learning.forest.holdout import HoldoutScore, HoldoutScorer
from dpplc.learning.forest.journal import Journal
from dpplc.learning.forest.settings import TermSettings
from dpplc.learning.forest.term_fits import AdditiveFit, Fits, TermFitter
from dpplc.learning.unknowns import pool_trust, with_unknowns
from dpplc.predictor.terms import BY_CLASS, Terms
from dpplc.threads import Mapper, with_spare_thread

NONE_EXPOSED = np.empty((0, 2), np.int32)
_ROWS_A_JOB = 2048


@dataclass(frozen=True, eq=False)
class FoldedTerms:
    """The terms without each fold in turn, and last with every row."""

    terms: list[Terms]
    kinds: NDArray[np.int32]  # by term
    shares: Doubles  # of the rows, by key

    def held_out_sums(self, rows: FoldedRows, each: Mapper) -> Singles:
        """Return the sums, by (class, held-out row), of terms that have not seen the row."""
        jobs = [
            (terms, fold[run])
            for terms, fold in zip(self.terms, rows.folds, strict=False)
            for run in cut_rows(len(fold), _ROWS_A_JOB)
        ]
        sums = each(lambda job: job[0].extend(rows.X[job[1]])[:, rows.X.shape[1] :], jobs)
        return np.ascontiguousarray(np.vstack(sums).T)

    def sums(self, X: ScaledRows, each: Mapper) -> Singles:
        """Return the sums, by (class, row), of the terms that have seen every row."""
        runs = cut_rows(len(X), _ROWS_A_JOB)
        return np.vstack(each(lambda run: self.terms[-1].extend(X[run])[:, X.shape[1] :], runs)).T

    def mean_of(self, values: Floats) -> Doubles:
        """Return each term's mean over the rows, of columns that have a value for each key."""
        return np.add.reduceat(values * self.shares[:, None], self.terms[-1].starts[:-1])

    def strengths(self, fold: int = -1) -> Doubles:
        """Return the standard deviation over the rows of each (term, class), without a fold."""
        values = self.terms[fold].values
        return np.sqrt(np.maximum(self.mean_of(values**2) - self.mean_of(values) ** 2, 0))

    def completed(
        self, is_code: NDArray[np.bool_], rows: FoldedRows, table: AllRows | None
    ) -> "FoldedTerms":
        """Return the terms with effects for a whole table's levels, and for new levels and gaps.

        All folds go at once.
        """
        width, shares = self.terms[-1].n_classes, self.shares
        stacked: dict[str, Any] = {
            name: np.hstack([getattr(terms, name) for terms in self.terms]) for name in BY_CLASS
        }
        whole, n_rows = replace(self.terms[-1], **stacked), len(rows.X)
        if table is not None:
            whole, shares = with_every_level(whole, shares, is_code, rows, table)
        is_rare = whole.keys == RARE
        whole, shares = with_unknowns(whole, shares, is_code, is_rare, n_rows, rows.gap_codes)
        terms = [
            replace(whole, **{n: getattr(whole, n)[..., k : k + width].copy() for n in BY_CLASS})
            for k in range(0, whole.n_classes, width)
        ]
        return FoldedTerms(terms, self.kinds, shares)

    def pool_trusts(self, n_rows: int) -> dict[int, float]:
        """Return, by category, how far its rare levels speak for a new one."""
        terms, (chosen,) = self.terms[-1], np.nonzero(self.kinds == TermKind.LEVELS)
        shares = self.shares[terms.starts[chosen] + 1]  # the rare ones' key is the second
        pairs = zip(terms.sources[chosen, 0].tolist(), shares.tolist(), strict=True)
        return {source: pool_trust(n_rows * share) for source, share in pairs}


def extended_rows(terms: Terms, X: ScaledRows, some: Indices, each: Mapper) -> ScaledRows:
    """Return some of the rows, as the terms extend them."""
    runs = cut_rows(len(some), _ROWS_A_JOB)
    return stack_rows(each(lambda run: terms.extend(X[some[run]]), runs))


def fit_terms(
    rows: FoldedRows,
    is_code: NDArray[np.bool_],
    scorer: HoldoutScorer,
    settings: TermSettings,
    each: Mapper,
    journal: Journal | None = None,
    table: AllRows | None = None,
) -> FoldedTerms:
    """Fit a term for each feature, and for pairs of categories if held-out rows find them useful.

    Pairs overlap so much that MacKay's update, which weighs each term alone, would shrink them to
    nothing. So they share one total, which rises while the held-out rows clearly gain.

    ``table`` has all the rows, if these are only a sample.
    """
    sources = np.unique(rows.term_sources).tolist()
    by_feature = each(partial(bin_feature, rows.X, is_code, settings), sources)
    singles = [
        term
        for terms, source in zip(by_feature, sources, strict=True)
        for term in (terms[:1] if rows.monotone[:, source].any() else terms)  # spikes have no order
    ]
    singles.sort(key=lambda term: term.kind)
    fitter = TermFitter(rows, settings, each, journal)
    # The units' own effects are fitted too, and left out afterwards. Or else what tells the units
    # apart would take those up, and be trusted as if each row were a unit.
    units = [] if rows.units is None else [bin_units(rows.units)]
    binned = BinnedRows(singles + units, len(rows.X))
    fits, folded = fitter.of_folds(binned), partial(_folded, has_units=bool(units))
    best = folded(binned, fits)

    strongest = np.argsort(-best.strengths().max(axis=1), kind="stable")
    categories = (_to_pair(singles[t], rows, settings) for t in strongest)
    most_keys = settings.most_pair_values // len(rows.signs)
    some = list(islice(filter(None, categories), settings.most_paired))
    pairs = bin_pairs(some, most_keys, settings, each)
    paired, chosen, ready = BinnedRows(singles + pairs + units, len(rows.X)), 0.0, None
    score: HoldoutScore | None = None  # of the last trial that won

    def trial(total: float) -> tuple[list[Fits], FoldedTerms, HoldoutScore] | None:
        before = score or scorer.of_terms(best.held_out_sums(rows, each))
        own = fitter.with_pairs(paired, fits, total)
        tried = folded(paired, own)
        found = scorer.of_terms(tried.held_out_sums(rows, each))
        is_enough = chosen or found.loss < (1 - settings.least_pair_gain) * before.loss
        wins = is_enough and found.beats(before, settings.pair_margin)
        return (own, tried, found) if wins else None

    def with_every_row() -> FoldedTerms:
        return folded(binned, [fitter.of_every_row(binned, fits[0], chosen)])

    for total in settings.pair_variances if pairs else ():
        if len(fits) * len(rows.signs) > 1:
            better = trial(total)
        else:  # one job leaves a thread spare, which prepares for the trial to fail
            better, ready = with_spare_thread(each, partial(trial, total), with_every_row)
        if better is None:
            break
        binned, chosen, ready, (fits, best, score) = paired, total, None, better
    whole = ready or with_every_row()
    return replace(best, terms=best.terms + whole.terms).completed(is_code, rows, table)


def _to_pair(term: BinnedTerm, rows: FoldedRows, settings: TermSettings) -> BinnedTerm | None:
    """Return a category's term, or that of a number which takes few values and is free to bend.

    Pieces serve a number of two values better.
    """
    if term.kind != TermKind.CURVE:
        return term if term.kind == TermKind.LEVELS else None
    is_free = settings.number_cells and not rows.monotone[:, term.sources[0]].any()
    is_free = is_free and len(rows.signs) < settings.softmax_classes  # whose trials cost far more
    if not is_free or rows.scaling is None or not isinstance(rows.X, np.ndarray):
        return None
    return as_levels(term, rows.X, rows.scaling) if len(term.keys) > 2 else None


def _means(binned: BinnedRows, values: Doubles) -> Doubles:
    return np.add.reduceat(values * binned.shares, binned.starts[:-1])


def _folded(
    binned: BinnedRows, fits: Sequence[Sequence[AdditiveFit]], has_units: bool
) -> FoldedTerms:
    def by_class(arrays: Sequence[Doubles | float]) -> Singles:
        return np.ascontiguousarray(np.array(arrays).T, np.float32)

    has_levels = (binned.kinds == TermKind.LEVELS) | (binned.kinds == TermKind.PAIR)
    terms = [
        Terms(
            n_curves=int(np.count_nonzero(binned.kinds == TermKind.CURVE)),
            sources=binned.sources,
            starts=binned.starts,
            keys=binned.keys,
            values=by_class([fit.values for fit in row]),
            intercepts=by_class([fit.intercept for fit in row]),
            exposed=NONE_EXPOSED,
            means=by_class([_means(binned, fit.values) for fit in row]),
            variances=by_class([fit.spreads for fit in row]),
            gain_variances=by_class([fit.gain_variance for fit in row]),
            unseen_variances=by_class(
                [has_levels * fit.start.variances[:, Component.ROUGH] for fit in row]
            ),
        )
        for row in fits
    ]
    if not has_units:
        return FoldedTerms(terms, binned.kinds, binned.shares)
    shares = binned.shares[: binned.starts[-2]]
    return FoldedTerms(list(map(_for_new_units, terms)), binned.kinds[:-1], shares)


def _for_new_units(terms: Terms) -> Terms:
    """Average over the last term, as over a normal one: that leaves a probit of smaller margins."""
    others = terms.only(np.arange(len(terms.sources)) < len(terms.sources) - 1)
    shifted = replace(others, intercepts=terms.intercepts + terms.means[-1])
    return shifted.times(1 / np.sqrt(1 + terms.unseen_variances[-1]))
