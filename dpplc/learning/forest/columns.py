"""Chooses the few columns that each class's pieces see.

The candidates are numbers, indicators of common levels, the values of terms that are far from
straight, and the sum of the terms. They are ranked by their own effect, and by how far the
residuals of the terms depend on their products with other candidates. Each fold has a ranking of
its own, from the other rows: one that had seen the fold would flatter the pieces on a wide table.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from dpplc._core.trees.backfitting import TermKind
from dpplc.array_types import Floats, Indices, Singles
from dpplc.chunks import choose_rows, cut_rows
from dpplc.features.sparse import ScaledRows
from dpplc.learning.forest.additive import FoldedTerms, extended_rows
from dpplc.learning.forest.folds import FoldedRows
from dpplc.learning.forest.levels import slope_spreads
from dpplc.learning.forest.settings import ColumnSettings
from dpplc.learning.screening import worths
from dpplc.learning.warps import INDICATOR_GAIN, feature_curves, indicator_curve
from dpplc.predictor.terms import Terms
from dpplc.predictor.warp import Curve, Warp
from dpplc.threads import Mapper


@dataclass(frozen=True, eq=False)
class Columns:
    """A warp of extended rows into candidates, and what each is worth to each class."""

    exposed: NDArray[np.int32]
    warp: Warp
    worths: Floats  # (folds, classes, candidates): a standard deviation of the margin, or 0
    reads_terms: NDArray[np.bool_]  # by candidate
    normalised: Indices  # by candidate: its quantile-normalised form, or itself
    grouping: int | None  # the feature of a category whose levels differ in their slopes

    def picks(
        self,
        fold: int,
        k: int,
        most: int,
        noise: float,
        rng: np.random.Generator,
        *,
        on_terms: bool,
        normalised: bool,
    ) -> Indices:
        """Return one tree's columns, for the class at this place among those with members.

        The ranking has some noise, so that the parses differ and more columns get a turn.
        """
        scores = self.worths[fold, k] * np.exp(noise * rng.normal(size=len(self.normalised)))
        scores[self.reads_terms] *= on_terms
        best = np.argsort(-scores, kind="stable")[: min(most, np.count_nonzero(scores))]
        return self.normalised[best] if normalised else best


@dataclass(frozen=True)
class _Candidate:
    source: int  # in the extended row
    curve: Curve
    effects: Floats  # by fold and class


def choose_columns(
    rows: FoldedRows, fitted: FoldedTerms, settings: ColumnSettings, each: Mapper
) -> Columns:
    """Rank the candidates, on some of the rows. None moves with a class's monotone features."""
    (some,) = choose_rows([len(rows.X)], settings.screened_rows)
    n_features, n_scored, folds = rows.X.shape[1], len(rows.signs), range(len(rows.folds))
    classes = np.arange(n_scored)
    strengths = np.array([fitted.strengths(fold) for fold in folds])
    bends = np.array([_bends(fitted, fold, strengths[fold]) for fold in folds])
    ranks = np.argsort(np.argsort(-bends.mean(axis=0), axis=0, kind="stable"), axis=0)
    most_exposed = min(settings.most_exposed, settings.all_exposed // n_scored)
    is_exposed = (ranks < most_exposed) & (bends.mean(axis=0) > settings.least_bend)
    exposed = np.argwhere(is_exposed).astype(np.int32, order="C")
    terms = replace(fitted.terms[-1], exposed=exposed)
    extended = extended_rows(terms, rows.X, some, each)

    numbers, twins = _numbers(fitted, strengths, extended, settings)
    candidates = numbers + _indicators(fitted, len(folds), settings)
    sums = extended[:, n_features : n_features + n_scored]
    is_rival = _rivals(sums, rows.signs[:, some], settings.most_rivals)
    is_own = np.ones((n_scored, len(candidates)), bool), is_rival, exposed[:, 1] == classes[:, None]
    for k in range(n_scored):
        # A class's own sum comes first, since through it a piece can rescale all the terms. Other
        # classes' sums tell a piece which rival it is up against.
        effects = np.tile(np.where(classes == k, 1e3, settings.rival_effect), (len(folds), 1))
        candidates.append(_Candidate(n_features + k, _standardised(sums[:, k]), effects))
    for source, t in enumerate(exposed[:, 0].tolist(), n_features + n_scored):
        candidates.append(_Candidate(source, _standardised(extended[:, source]), bends[:, t]))

    everything = candidates + twins
    warp = Warp.of_curves([c.source for c in everything], [c.curve for c in everything])
    table = warp.transform(extended)
    normalised = np.arange(len(candidates))
    normalised[: len(twins)] += len(candidates)
    effects = np.stack([c.effects for c in candidates], axis=2)
    found = np.zeros(effects.shape)

    def test(job: tuple[slice, int]) -> None:
        run, k = job
        own = np.flatnonzero(np.concatenate([part[k] for part in is_own]))
        weights = rows.weights_without(run.start)[some]
        how = rows.signs[k, some], extended[:, n_features + k], weights
        found[run, k, own] = 1e-6 + worths(effects[run, k, own], table[:, normalised[own]], *how)

    # The folds of a large table have too few of these rows to need tests of their own.
    tested = cut_rows(len(folds), 1 if len(some) == len(rows.X) else len(folds))
    each(test, product(tested, range(n_scored)))
    sources = warp.sources[: len(candidates)]
    for k, directions in enumerate(rows.monotone):
        found[:, k, _moves_with(directions != 0, terms)[sources]] = 0
    centered = replace(warp, offsets=-table.mean(axis=0, dtype=np.float64).astype(np.float32))
    centered = centered.with_unknowns(fitted.pool_trusts(len(rows.X)))
    grouping = _grouping(rows, fitted, terms, warp, found.mean(axis=0), settings, each)
    return Columns(exposed, centered, found, sources >= n_features, normalised, grouping)


def _rivals(sums: Singles, signs: Singles, most: int) -> NDArray[np.bool_]:
    """Mark, for each class, itself and the others whose sums are highest in its rows."""
    if len(signs) <= most + 1:
        return np.ones((len(signs), len(signs)), bool)
    confusions = np.zeros((len(signs), len(signs)))
    np.add.at(confusions, signs.argmax(axis=0), ndtr(sums))
    np.fill_diagonal(confusions, np.inf)
    return np.argsort(np.argsort(-confusions, kind="stable")) <= most


def _grouping(
    rows: FoldedRows,
    fitted: FoldedTerms,
    terms: Terms,
    warp: Warp,
    worths: Floats,
    settings: ColumnSettings,
    each: Mapper,
) -> int | None:
    """Return the category whose levels differ most in their slopes on the best columns, if any."""
    has_many = (fitted.kinds == TermKind.LEVELS) & (np.diff(terms.starts) > settings.fewest_levels)
    if not len(sources := terms.sources[has_many, 0]):
        return None
    (some,) = choose_rows([len(rows.X)], settings.grouped_rows // len(rows.signs))
    extended, spreads = extended_rows(terms, rows.X, some, each), np.zeros(len(sources))
    for k, own in enumerate(worths):
        best = np.argsort(-own, kind="stable")[
            : min(settings.sloped_columns, np.count_nonzero(own))
        ]
        how = rows.signs[k, some], extended[:, rows.X.shape[1] + k], rows.weights[some]
        columns = warp.take(best).transform(extended)
        spreads += slope_spreads(extended[:, sources], columns, *how, settings)
    return int(sources[spreads.argmax()]) if spreads.max() > settings.least_spread else None


def _moves_with(features: NDArray[np.bool_], terms: Terms) -> NDArray[np.bool_]:
    """Return whether each place of an extended row depends on any of these features."""
    exposed = features[terms.sources[terms.exposed[:, 0], 0]]
    return np.concatenate([features, np.full(terms.n_classes, features.any()), exposed])


def _numbers(
    fitted: FoldedTerms, strengths: Floats, X: ScaledRows, settings: ColumnSettings
) -> tuple[list[_Candidate], list[_Candidate]]:
    """Return the strongest numbers that vary in these rows, clipped and quantile-normalised.

    Dense ones are ranked among themselves, so that thousands of rare ones cannot crowd them out.
    """
    terms = fitted.terms[-1]
    own = strengths[:, : terms.n_curves].max(axis=2)
    is_dense = np.maximum.reduceat(fitted.shares, terms.starts[:-1])[: terms.n_curves] < 0.9
    ranks = np.argsort(np.argsort(-own, kind="stable"))
    ranks[:, is_dense] = np.argsort(np.argsort(-own[:, is_dense], kind="stable"))
    strongest = np.argsort(ranks.min(axis=0), kind="stable")  # each fold's best in turn
    clipped, normalised = [], []
    for t in strongest[: settings.most_screened].tolist():
        source = int(terms.sources[t, 0])
        if curves := feature_curves(X[:, source]):
            clipped.append(_Candidate(source, curves[0], strengths[:, t]))
            normalised.append(_Candidate(source, curves[1], strengths[:, t]))
    return clipped, normalised


def _indicators(fitted: FoldedTerms, n_folds: int, settings: ColumnSettings) -> list[_Candidate]:
    """Return the common levels of each category, less one of them if that is all there are."""
    terms, found = fitted.terms[-1], []
    for t in np.flatnonzero(fitted.kinds == TermKind.LEVELS).tolist():
        start, stop = terms.starts[t : t + 2]
        commonest = start + np.argsort(-fitted.shares[start:stop], kind="stable")
        commonest = commonest[: np.count_nonzero(fitted.shares[start:stop]) - 1]
        for key in commonest[fitted.shares[commonest] > settings.level_share].tolist():
            curve = indicator_curve(terms.keys[key], INDICATOR_GAIN)
            effects = (
                np.abs([own.values[key] - own.means[t] for own in fitted.terms[:n_folds]])
                * fitted.shares[key] ** 0.5
            )
            found.append(
                _Candidate(int(terms.sources[t, 0]), curve, settings.level_discount * effects)
            )
    return sorted(found, key=lambda level: -level.effects.max())[: settings.most_screened]


def _bends(fitted: FoldedTerms, fold: int, strengths: Floats) -> Floats:
    """Return how far each (term, class) is from anything that a number could stand for."""
    terms = fitted.terms[fold]
    sizes = np.diff(terms.starts)
    line = np.where(np.repeat(fitted.kinds == TermKind.CURVE, sizes), terms.keys, 0)[:, None]
    line -= np.repeat(fitted.mean_of(line), sizes, axis=0)
    straight = fitted.mean_of(line * terms.values) ** 2 / (fitted.mean_of(line**2) + 1e-12)
    bends = np.sqrt(np.maximum(strengths**2 - straight, 0))
    n_seen = np.add.reduceat(fitted.shares > 0, terms.starts[:-1], dtype=np.intp)
    is_straight = np.where(fitted.kinds == TermKind.CURVE, sizes, n_seen) <= 2
    bends[is_straight | (fitted.kinds > TermKind.LEVELS)] = 0
    return bends


def _standardised(values: Singles) -> Curve:
    """Return a line of unit spread, which goes on for a while past these values."""
    spread = float(values.std()) + 0.02
    ends = np.array([values.min() - 2 * spread, values.max() + 2 * spread])
    return ends, ends / spread
