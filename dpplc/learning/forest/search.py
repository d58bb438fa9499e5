"""Grows each kind of parse while its held-out rows gain, and lets those choose the mixture."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles, Singles
from dpplc.learning.forest.additive import FoldedTerms, fit_terms
from dpplc.learning.forest.all_rows import AllRows
from dpplc.learning.forest.columns import Columns, choose_columns
from dpplc.learning.forest.folds import FoldedRows
from dpplc.learning.forest.holdout import HeldOut, HoldoutScore, HoldoutScorer
from dpplc.learning.forest.journal import Journal, step_name
from dpplc.learning.forest.mixture import choose_mixture
from dpplc.learning.forest.parses import GrownTree, ParseFactory, TreeSnapshot
from dpplc.learning.forest.settings import GrowthSettings, SearchSettings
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
        columns = choose_columns(rows, fitted, settings.columns)
        how = self.max_groups, self.sigma, self.seed, settings, self.each, self.journal
        factory = ParseFactory(rows, fitted, columns, *how)
        grown: list[_Grown] = []
        for kind in settings.kinds:
            least = min((own.best.score.loss for own in grown), default=math.inf)
            has_gained = not grown or least < (1 - settings.geometric_gain) * alone.loss
            if self._can_grow(kind, columns) and (has_gained or kind != "geometric"):
                grown.append(self._grown(factory, scorer, sums, kind, least))
        votes, sizes = [own.best.votes for own in grown], [own.n_leaves for own in grown]
        gain = settings.parse_gain * max(self.n_rows * len(rows.signs) / settings.costly_rows, 1)
        on_terms = [getattr(settings, own.kind).on_terms for own in grown]
        counts, score = choose_mixture(
            votes, sizes, on_terms, self.n_parses, gain, settings, scorer, sums
        )
        is_far_ahead = score.loss < (1 - settings.large_gain) * alone.loss
        if not score.beats(alone, settings.margin / (1 + is_far_ahead)):
            return found(fitted.terms[-1], self._stumps(), alone)
        trees = [
            parse
            for own, count in zip(grown, counts, strict=True)
            for parse in own.kept(factory, count)
        ]
        return found(factory.terms, trees, score)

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

    def _grown(
        self,
        factory: ParseFactory,
        scorer: HoldoutScorer,
        sums: Singles,
        kind: str,
        least_loss: float,
    ) -> "_Grown":
        """Grow the judged parses of one kind until they stall.

        They also stop if, at this rate, they would end far behind another kind's ``least_loss``.
        """
        settings, n_folds = self.settings, len(self.rows.folds)
        # A model of few parses is near enough to one judge.
        n_judges = 1 if self.n_parses[-1] <= settings.n_judges else settings.n_judges
        parses = factory.judged(kind, range(n_judges * n_folds))

        on_terms = getattr(settings, kind).on_terms
        least_stage = parses.first_stage_with(settings.least_weights * len(self.rows.X) ** 0.5)

        def judged(number: int, ahead: int, start: Calibration | None) -> _Stage:
            factory.grow(parses, number, ahead)
            best, is_small = None, parses.sizes[number] < settings.lucky_leaves
            # The loss has one valley over the softnesses, so a rise ends the search.
            for softness, votes in enumerate(parses.votes(number)[: None if number else 1]):
                n_parses = 1 if is_small else self.n_parses[-1]
                score = scorer.of_parses(votes, sums, n_parses, on_terms, start)
                if best is not None and score.loss >= best.score.loss:
                    break
                best = _Stage(number, softness, votes, score)
            assert best is not None
            return best

        def stage(number: int, ahead: int, start: Calibration | None) -> _Stage:
            name, judge = step_name("stage", kind, number), partial(judged, number, ahead, start)
            return self.journal.remembered(name, judge, _RECORDS)

        best = stage(0, least_stage, None)
        loss = best.score.loss
        for number in range(1, parses.last + 1):
            # Stages that are sure to come are grown at once, while a tree's rows are in the cache.
            is_sure = best.score.loss < least_loss
            patience = (
                1 if parses.sizes[best.number] >= settings.steady_leaves else settings.patience
            )
            found = stage(number, is_sure * (best.number + patience), best.score.calibration)
            before, loss, n_since = loss, found.score.loss, number - best.number
            if loss < (1 - settings.least_gain) ** n_since * best.score.loss:
                best, n_since = found, 0
            hoped = min(best.score.loss, loss - (before - loss) * (parses.last - number))
            is_over = n_since >= patience or hoped > (1 + settings.clear_lead) * least_loss
            if is_over and number >= least_stage:
                break
        factory.grow(parses, best.number)
        may_be_lucky = 1 < parses.sizes[best.number] < settings.lucky_leaves
        return _Grown(
            kind, best, parses.at(best.number), min(best.number + may_be_lucky, parses.last)
        )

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


@dataclass(frozen=True, eq=False)
class _Stage:
    """One kind of parse at one size, under the softness that suits it best."""

    number: int
    softness: int
    votes: Singles  # by (turn of the folds, class, held-out row)
    score: HoldoutScore


_RECORDS = {"stage": _Stage, "score": HoldoutScore}


@dataclass(frozen=True, eq=False)
class _Grown:
    """The judged parses of one kind, at their best size."""

    kind: str
    best: _Stage
    parses: list[list[GrownTree]]
    last_stage: int  # of any further parses

    @property
    def n_leaves(self) -> float:
        return float(np.mean([tree.n_leaves for parse in self.parses for tree in parse]))

    def kept(self, factory: ParseFactory, count: int) -> list[list[TreeSnapshot]]:
        """Return that many parses. Any that are lacking are grown on every row."""
        lacking = range(len(self.parses), count)
        added = factory.unjudged(self.kind, lacking, self.last_stage)
        softness = self.best.softness
        return [[tree.snapshot(softness) for tree in own] for own in self.parses[:count] + added]
