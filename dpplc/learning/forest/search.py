"""Fits the terms, grows each kind of parse, and lets the held-out rows choose the mixture."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles
from dpplc.learning.forest.additive import FoldedTerms, fit_terms
from dpplc.learning.forest.all_rows import AllRows
from dpplc.learning.forest.columns import Columns, choose_columns
from dpplc.learning.forest.folds import FoldedRows
from dpplc.learning.forest.holdout import HeldOut, HoldoutScore, HoldoutScorer
from dpplc.learning.forest.journal import Journal, step_name
from dpplc.learning.forest.mixture import choose_mixture
from dpplc.learning.forest.parses import ParseFactory, TreeSnapshot
from dpplc.learning.forest.settings import GrowthSettings, SearchSettings
from dpplc.learning.forest.stages import KindsGrower
from dpplc.learning.unknowns import neutral_values
from dpplc.predictor.gates import TreeGate
from dpplc.predictor.link import Calibration
from dpplc.predictor.terms import Terms
from dpplc.predictor.warp import Warp
from dpplc.threads import Mapper


@dataclass(frozen=True, eq=False)
class Forest:
    """What a search found. With no terms, the warps read the features alone."""

    terms: Terms | None
    trees: list[list[TreeSnapshot]]  # by parse, then by class
    calibration: Calibration
    held_out: HeldOut
    neutral: Doubles  # by feature: the value at which its terms are average


@dataclass(frozen=True, eq=False)
class TreeSearch:
    """The rows and the limits that all parses and classes share. ``each`` runs jobs."""

    rows: FoldedRows
    n_rows: int  # of the whole table, which each parse's chain will read
    is_code: NDArray[np.bool_]  # by feature
    n_parses: tuple[int, ...]  # to choose among, ascending
    max_groups: int
    sigma: float | None
    seed: np.random.SeedSequence
    settings: SearchSettings
    each: Mapper
    journal: Journal
    anchor: int | None = None  # as a `Predictor` has it
    table: AllRows | None = None  # if the rows are only a sample

    def run(self) -> Forest:
        """Fit the terms, and return them with the trees that add most to them."""
        settings, rows = self.settings, self.rows
        scorer = HoldoutScorer(rows, settings)
        fitted = self._terms(scorer)
        sums = fitted.held_out_sums(rows, self.each)
        alone = scorer.of_terms(sums)

        def found(
            terms: Terms | None, trees: list[list[TreeSnapshot]], score: HoldoutScore
        ) -> Forest:
            calibration = score.calibration
            if self.anchor is not None:
                calibration = scorer.anchored(score, self.anchor)
            held_out = HeldOut.of(rows, score.pooled, None if terms is None else sums)
            neutral = neutral_values(fitted.terms[-1], rows.X.shape[1])
            return Forest(terms, trees, calibration, held_out, neutral)

        if not settings.kinds:
            return found(fitted.terms[-1], self._stumps(), alone)
        columns = choose_columns(rows, fitted, settings.columns, self.each)
        how = self.max_groups, self.sigma, self.seed, settings, self.each, self.journal
        factory = ParseFactory(rows, fitted, columns, *how)
        kinds = [kind for kind in settings.kinds if self._can_grow(kind, columns)]
        grown = KindsGrower(kinds, factory, scorer, sums, alone.loss, self.n_parses[-1]).run()
        votes, sizes = [own.best.votes for own in grown], [own.n_leaves for own in grown]
        gain = settings.parse_gain * max(self.n_rows * len(rows.signs) / settings.costly_rows, 1)
        on_terms = [getattr(settings, own.kind).on_terms for own in grown]
        counts, score = choose_mixture(
            votes, sizes, on_terms, self.n_parses, gain, settings, scorer, sums
        )
        is_far_ahead = score.loss < (1 - settings.large_gain) * alone.loss
        if not score.beats(alone, settings.margin / (1 + is_far_ahead)):
            return found(fitted.terms[-1], self._stumps(), alone)
        # The last kinds take longest, so they start first and leave no thread waiting at the end.
        by_kind = self.each(lambda k: grown[k].kept(factory, counts[k]), range(len(grown))[::-1])
        return found(factory.terms, [parse for own in by_kind[::-1] for parse in own], score)

    def _can_grow(self, kind: str, columns: Columns) -> bool:
        growth: GrowthSettings = getattr(self.settings, kind)
        has_room = self.max_groups > self.settings.columns.fewest_levels
        if growth.by_level and not (has_room and columns.grouping is not None):
            return False
        # Only trees on the terms can be kept from moving with a monotone column.
        return growth.on_terms or not self.rows.monotone.any()

    def _terms(self, scorer: HoldoutScorer) -> FoldedTerms:
        def fit() -> tuple[Any, ...]:
            how = self.settings.terms, self.each, self.journal, self.table
            fitted = fit_terms(self.rows, self.is_code, scorer, *how)
            return tuple(vars(fitted).values())

        terms, *others = self.journal.remembered(step_name("terms"), fit)
        return FoldedTerms(list(terms), *others)

    def _stumps(self) -> list[list[TreeSnapshot]]:
        """Return parses of one group and no columns, whose intercept is all that is drawn.

        They are all alike, so there is one unless a number was asked for.
        """
        growth = self.settings.on_terms
        scales = growth.intercept_scale, growth.intercept_scale
        stump = TreeSnapshot(
            Warp.of_curves([], []), TreeGate.single(0), np.zeros(1), *scales, growth
        )
        return [[stump] * len(self.rows.signs)] * (
            1 if len(self.n_parses) > 1 else self.n_parses[0]
        )
