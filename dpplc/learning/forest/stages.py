"""Grows each kind of parse in stages, for as long as its held-out rows gain.

A kind stops early if it falls far behind those before it. Kinds still grow side by side: one that
runs ahead keeps each place where it might have stopped, so the threads do not change the result.
"""

import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from dpplc.array_types import Singles
from dpplc.learning.forest.holdout import HoldoutScore, HoldoutScorer
from dpplc.learning.forest.journal import step_name
from dpplc.learning.forest.parses import GrowingParses, GrownTree, ParseFactory, TreeSnapshot
from dpplc.predictor.link import Calibration

# With more rows times classes, memory matters more: kinds grow in turn, and one stage at a time.
_AHEAD_CELLS = 1 << 21


@dataclass(frozen=True, eq=False)
class Stage:
    """One kind of parse at one size, under the softness that suits it best."""

    number: int
    softness: int
    votes: Singles  # by (turn of the folds, class, held-out row)
    score: HoldoutScore


_RECORDS = {"stage": Stage, "score": HoldoutScore}


@dataclass(frozen=True, eq=False)
class Grown:
    """The judged parses of one kind, at their best size."""

    kind: str
    best: Stage
    parses: list[list[GrownTree]]
    last_stage: int  # of any further parses

    @property
    def n_leaves(self) -> float:
        return float(np.mean([tree.n_leaves for parse in self.parses for tree in parse]))

    def kept(self, factory: ParseFactory, count: int) -> list[list[TreeSnapshot]]:
        """Return that many parses. Any that are lacking are grown on every row."""
        lacking = range(len(self.parses), count)
        judged = [
            [tree.snapshot(self.best.softness) for tree in own] for own in self.parses[:count]
        ]
        return judged + factory.unjudged(self.kind, lacking, self.last_stage, self.best.softness)


def _least_loss(grown: list[Grown]) -> float:
    return min((own.best.score.loss for own in grown), default=math.inf)


@dataclass(frozen=True, eq=False)
class KindsGrower:
    """Grows these kinds, for a model of at most ``n_parses``."""

    kinds: list[str]
    factory: ParseFactory
    scorer: HoldoutScorer
    sums: Singles  # of the terms, by (class, held-out row)
    terms_loss: float
    n_parses: int
    # By kind that has finished: its ends in order, each for a rival's loss below some figure.
    _ends: dict[str, list[tuple[float, Grown]]] = field(default_factory=dict)

    def run(self) -> list[Grown]:
        """Return the kinds that were worth growing."""
        if self._may_run_ahead:
            self.factory.each(self._grow_if_promising, self.kinds)
        grown, lacking = self._settled()
        while lacking is not None:
            self._grow(lacking)
            grown, lacking = self._settled()
        return grown

    @property
    def _may_run_ahead(self) -> bool:
        return self.factory.rows.signs.size <= _AHEAD_CELLS

    def _is_worth(self, kind: str, rivals: list[Grown]) -> bool:
        enough = (1 - self.factory.settings.geometric_gain) * self.terms_loss
        return kind != "geometric" or kind == self.kinds[0] or _least_loss(rivals) < enough

    def _settled(self) -> tuple[list[Grown], str | None]:
        """Return the first kinds, whose ends are known, and the next one that is needed."""
        grown: list[Grown] = []
        for kind in self.kinds:
            if self._is_worth(kind, grown):
                if kind not in self._ends:
                    return grown, kind
                least, (*early, (_, last)) = _least_loss(grown), self._ends[kind]
                grown.append(next((end for below, end in early if least < below), last))
        return grown, None

    def _grow_if_promising(self, kind: str) -> None:
        if self._is_worth(kind, [ends[-1][1] for ends in self._ends.copy().values()]):
            self._grow(kind)

    def _grow(self, kind: str) -> None:
        """Grow the judged parses until they stall, or at this rate would end far behind."""
        factory, settings = self.factory, self.factory.settings
        # A model of few parses is near enough to one judge.
        n_judges = 1 if self.n_parses <= settings.n_judges else settings.n_judges
        parses = factory.judged(kind, range(n_judges * len(factory.rows.folds)))
        least_stage = parses.first_stage_with(settings.least_weights * factory.rows_a_tree**0.5)

        def stage(number: int, ahead: int, start: Calibration | None) -> Stage:
            judge = partial(self._judged, parses, number, ahead, start)
            return factory.journal.remembered(step_name("stage", kind, number), judge, _RECORDS)

        best = stage(0, least_stage, None)
        loss = best.score.loss
        ends: list[tuple[float, Stage]] = []
        for number in range(1, parses.last + 1):
            # Stages that are sure to come are grown at once, while a tree's rows are in the cache.
            is_sure = best.score.loss < _least_loss(self._settled()[0])
            is_steady = parses.sizes[best.number] >= settings.steady_leaves
            patience = 1 if is_steady else settings.patience
            found = stage(number, is_sure * (best.number + patience), best.score.calibration)
            before, loss, n_since = loss, found.score.loss, number - best.number
            if loss < (1 - settings.least_gain) ** n_since * best.score.loss:
                best, n_since = found, 0
            if number < least_stage:
                continue
            hoped = min(best.score.loss, loss - (before - loss) * (parses.last - number))
            below, (rivals, lacking) = hoped / (1 + settings.clear_lead), self._settled()
            if n_since >= patience or _least_loss(rivals) < below:
                break
            if lacking != kind and all(below > earlier for earlier, _ in ends):
                ends.append((below, best))
        factory.grow(parses, best.number)
        ends.append((math.inf, best))
        grown = {end: self._ended(kind, parses, end) for end in {end for _, end in ends}}
        self._ends[kind] = [(below, grown[end]) for below, end in ends]

    def _judged(
        self, parses: GrowingParses, number: int, ahead: int, start: Calibration | None
    ) -> Stage:
        self.factory.grow(parses, number, ahead * self._may_run_ahead)
        is_small = parses.sizes[number] < self.factory.settings.lucky_leaves
        best, n_parses = None, 1 if is_small else self.n_parses
        # The loss has one valley over the softnesses, so a rise ends the search.
        for softness in range(len(parses.growth.softnesses) if number else 1):
            votes = parses.votes(number, softness)
            score = self.scorer.of_parses(votes, self.sums, n_parses, parses.growth.on_terms, start)
            if best is not None and score.loss >= best.score.loss:
                break
            best = Stage(number, softness, votes, score)
        assert best is not None
        return best

    def _ended(self, kind: str, parses: GrowingParses, best: Stage) -> Grown:
        may_be_lucky = 1 < parses.sizes[best.number] < self.factory.settings.lucky_leaves
        last_stage = min(best.number + may_be_lucky, parses.last)
        return Grown(kind, best, parses.at(best.number), last_stage)
