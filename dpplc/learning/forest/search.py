"""Grows the parses side by side, for as long as their held-out rows gain."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles, Singles
from dpplc.learning.forest.additive import FoldedTerms, fit_terms
from dpplc.learning.forest.columns import choose_columns
from dpplc.learning.forest.folds import FoldedRows
from dpplc.learning.forest.holdout import HeldOut, HoldoutScore, HoldoutScorer
from dpplc.learning.forest.journal import Journal, step_name
from dpplc.learning.forest.parses import KEPT_STAGES, GrowingParse, ParseFactory, TreeSnapshot
from dpplc.learning.forest.settings import SearchSettings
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
    is_code: NDArray[np.bool_]  # by feature
    n_parses: int
    max_groups: int
    sigma: float | None
    seed: np.random.SeedSequence
    settings: SearchSettings
    each: Mapper
    journal: Journal
    n_concurrent: int = 1  # the jobs that it runs at once, on which no result depends
    anchor: int | None = None  # as a `Predictor` has it

    def run(self) -> Forest:
        """Fit the terms, and return them with the trees that add most to them."""
        settings, rows = self.settings, self.rows
        scorer = HoldoutScorer(rows, self.n_parses, settings)
        fitted = self._terms(scorer)
        sums = fitted.held_out_sums(rows, self.each)
        alone = scorer.of_terms(sums)
        recipes = ("on_terms",) if rows.monotone.any() else settings.recipes

        def found(
            terms: Terms | None, trees: list[list[TreeSnapshot]], score: HoldoutScore
        ) -> Forest:
            calibration = score.calibration
            if self.anchor is not None:
                calibration = scorer.anchored(score, self.anchor)
            held_out = HeldOut.of(rows, score.pooled, None if terms is None else sums)
            neutral = neutral_values(fitted.terms[-1], rows.X.shape[1])
            return Forest(terms, trees, calibration, held_out, neutral)

        if not recipes:
            return found(fitted.terms[-1], self._stumps(), alone)
        sizes = stage_sizes(self.max_groups, settings.growth_rate)
        columns = choose_columns(rows, fitted, settings.columns)
        factory = ParseFactory(
            rows, fitted, columns, sizes, self.sigma, self.seed, settings, self.each, self.journal
        )
        sharp = max(
            settings.geometric_gain * alone.loss, settings.geometric_noise * scorer.base_loss
        )
        winner = self._grow(_Evaluator(self, factory, scorer, sums), recipes, sharp)
        if "on_terms" in recipes and not winner.best.score.beats(alone, settings.margin):
            return found(fitted.terms[-1], self._stumps(), alone)
        stage, parses = winner.best, winner.kept(self.n_parses)
        return found(
            factory.terms if any(parse.on_terms for parse in parses) else None,
            [parse.snapshots(stage.number, stage.softness) for parse in parses],
            stage.score,
        )

    def _terms(self, scorer: HoldoutScorer) -> FoldedTerms:
        def fit() -> tuple[Any, ...]:
            how = self.settings.terms, self.each, self.n_concurrent, self.journal
            fitted = fit_terms(self.rows, self.is_code, scorer, *how)
            return tuple(vars(fitted).values())

        terms, *others = self.journal.remembered(step_name("terms"), fit)
        return FoldedTerms(list(terms), *others)

    def _grow(
        self, evaluator: "_Evaluator", recipes: Sequence[str], sharp_loss: float
    ) -> "_Ensemble":
        """Grow trees until they stall, and return them.

        A table whose first cuts bring the loss below ``sharp_loss`` has sharp boundaries, which
        trees with no terms under them draw differently, and may draw better. Half of the parses
        are then of that kind, for as long as the two kinds are close.
        """
        settings, n_folds = self.settings, len(self.rows.folds)
        n_all, last = max(self.n_parses, n_folds), len(evaluator.factory.sizes) - 1
        n_half = max(n_all // n_folds // 2, 1) * n_folds
        ensemble = first = evaluator.ensemble({recipes[0]: n_all})
        may_mix = len(recipes) > 1
        for stage in range(last + 1):
            ensemble.grow(stage)
            is_due = stage >= min(settings.rival_stage, last) or ensemble.has_stalled()
            if may_mix and is_due and ensemble.best.score.loss < sharp_loss:
                counts = {recipes[0]: n_half, recipes[1]: max(n_all - n_half, n_half)}
                ensemble, may_mix = evaluator.ensemble(counts), False
                ensemble.grow(stage)
                if stage < last and ensemble.has_stalled():
                    continue  # It takes several cuts to mend one that just missed a boundary.
            if ensemble.is_mixed:
                n_left = 0 if ensemble.has_stalled() else last - stage
                if (ahead := ensemble.leader(n_left)) is not None:
                    ensemble = first if ahead == recipes[0] else evaluator.ensemble({ahead: n_all})
                    ensemble.grow(stage)
            if ensemble.has_stalled():
                break
        return ensemble

    def _stumps(self) -> list[list[TreeSnapshot]]:
        """Return parses of one group and no columns, whose intercept is all that is drawn."""
        scales = np.array([self.settings.on_terms.intercept_scale])
        stump = TreeSnapshot(Warp.of_curves([], []), TreeGate.single(0), scales, True)
        return [[stump] * len(self.rows.signs)] * self.n_parses


def stage_sizes(max_groups: int, rate: float) -> list[int]:
    """Return the numbers of leaves to aim for, from 1 up and evenly spaced in logs."""
    n_stages = max(round(math.log(max_groups, rate)), 1)
    return sorted({round(max_groups ** (k / n_stages)) for k in range(n_stages + 1)})


@dataclass(frozen=True, eq=False)
class _Evaluator:
    """Scores any set of parses on the held-out rows."""

    search: TreeSearch
    factory: ParseFactory
    scorer: HoldoutScorer
    sums: Singles  # of the terms, by (class, held-out row)

    def ensemble(self, counts: dict[str, int]) -> "_Ensemble":
        """Return the first so many parses of each recipe, as far as each has grown."""
        return _Ensemble(self, {name: self.factory.parses(name, n) for name, n in counts.items()})

    def score(
        self,
        kinds: Sequence[list[GrowingParse]],
        stage: int,
        softness: int,
        start: Calibration | None,
    ) -> HoldoutScore:
        """Parses hold out the folds in rotation, so each turn of them votes on every row."""
        n_folds = len(self.search.rows.folds)
        turns = [
            np.hstack([parse.votes(stage, softness) for parse in parses[first : first + n_folds]])
            for parses in kinds
            for first in range(0, len(parses) - n_folds + 1, n_folds)
        ]
        sums = self.sums if any(parses[0].on_terms for parses in kinds) else None
        return self.scorer.of_parses(np.array(turns), sums, start)


@dataclass(frozen=True, eq=False)
class _Stage:
    """An ensemble at one size, under the softness that suits it best."""

    number: int
    softness: int
    score: HoldoutScore
    by_kind: tuple[float, ...]  # the loss of each recipe's parses by themselves, if there are two


_RECORDS = {"stage": _Stage, "score": HoldoutScore}


@dataclass(eq=False)
class _Ensemble:
    """Parses that are judged by their average."""

    evaluator: _Evaluator
    kinds: dict[str, list[GrowingParse]]
    stages: list[_Stage] = field(default_factory=list)

    @property
    def is_mixed(self) -> bool:
        return len(self.kinds) > 1

    @property
    def best(self) -> _Stage:
        return min(self.stages, key=lambda stage: stage.score.loss)

    def grow(self, stage: int) -> None:
        """Bring each parse up to a stage, and judge those of the last few that are new."""
        self.evaluator.factory.grow([parse for own in self.kinds.values() for parse in own], stage)
        first = self.stages[-1].number + 1 if self.stages else 0
        for number in range(max(first, stage + 1 - KEPT_STAGES), stage + 1):
            name = step_name("stage", number, *(f"{k} {len(own)}" for k, own in self.kinds.items()))
            evaluate = partial(self._evaluated, number)
            self.stages.append(self.evaluator.search.journal.remembered(name, evaluate, _RECORDS))

    def has_stalled(self) -> bool:
        """Whether the last stages together have gained too little to go on."""
        settings, losses = (
            self.evaluator.search.settings,
            [stage.score.loss for stage in self.stages],
        )
        before, after = losses[: -settings.patience], losses[-settings.patience :]
        is_large = self.evaluator.factory.sizes[self.stages[-1].number] >= settings.large_tree
        least_gain = settings.least_large_gain if is_large else settings.least_gain
        return bool(before) and min(after) >= (1 - least_gain) * min(before)

    def leader(self, n_stages: int) -> str | None:
        """Return a recipe that is clearly ahead, and at this rate will be in so many stages.

        Trees with no terms start behind, and gain more from being averaged. So the other kind must
        also beat the mixture.
        """
        recent, (first, second) = self.stages[-KEPT_STAGES:], self.kinds
        gaps = [math.log(stage.by_kind[1] / stage.by_kind[0]) for stage in recent]
        later = gaps[-1] + n_stages * (gaps[-1] - gaps[0]) / max(len(gaps) - 1, 1)
        search = self.evaluator.search
        if search.n_parses == 1 and not n_stages:
            return second if later < 0 else first
        if max(gaps[-1], later) < -search.settings.clear_lead:
            return second
        beats_mixture = recent[-1].by_kind[0] < recent[-1].score.loss
        return first if later > search.settings.clear_lead and beats_mixture else None

    def kept(self, count: int) -> list[GrowingParse]:
        """Return that many parses, of each recipe in turn."""
        ranked = [pair for own in self.kinds.values() for pair in enumerate(own)]
        return [parse for _, parse in sorted(ranked, key=lambda pair: pair[0])[:count]]

    def _evaluated(self, number: int) -> _Stage:
        kinds, start = (
            list(self.kinds.values()),
            self.stages[-1].score.calibration if self.stages else None,
        )
        best, softness = self.evaluator.score(kinds, number, 0, start), 0
        # The loss has one valley over the softnesses, so a rise ends the search.
        for softer in range(
            1, len(self.evaluator.search.settings.on_terms.softnesses) if number else 1
        ):
            if (score := self.evaluator.score(kinds, number, softer, start)).loss >= best.loss:
                break
            best, softness = score, softer
        apart = [[own] for own in kinds if self.is_mixed]
        by_kind = [self.evaluator.score(own, number, softness, None).loss + 1e-9 for own in apart]
        return _Stage(number, softness, best, tuple(by_kind))
