"""Grows the parses side by side, for as long as their held-out rows gain."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
from numpy.typing import NDArray

from dpplc._core.trees.growth import TreeGrower
from dpplc.partition.calibration import Calibration
from dpplc.partition.forest.additive import FoldedTerms, fit_terms
from dpplc.partition.forest.columns import Columns, choose_columns
from dpplc.partition.forest.folds import FoldedRows
from dpplc.partition.forest.holdout import HoldoutScore, HoldoutScorer
from dpplc.partition.forest.settings import SearchSettings
from dpplc.partition.gates import TreeGate
from dpplc.partition.terms import Terms
from dpplc.partition.warp import Warp
from dpplc.seeds import child_seed, stream_key
from dpplc.threads import Mapper

Floats = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class TreeSnapshot:
    """One parse for one class, at the size that was chosen."""

    warp: Warp
    gate: TreeGate
    scales: NDArray[np.float64]  # of the base measure, by column; the intercept's is last


@dataclass(frozen=True, eq=False)
class Forest:
    """What a search found. With no terms, the warps read the features alone."""

    terms: Terms | None
    trees: list[list[TreeSnapshot]]  # by parse, then by class
    calibration: Calibration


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
    n_abreast: int = 1  # the jobs that it runs at once, on which no result depends

    def run(self) -> Forest:
        """Fit the terms, and return them with the trees that add most to them."""
        settings = self.settings
        scorer = HoldoutScorer(self.rows, self.n_parses, settings)
        fitted = fit_terms(
            self.rows, self.is_code, scorer, settings.terms, self.each, self.n_abreast
        )
        sums = fitted.held_out_sums(self.rows)
        alone = scorer.of_terms(sums)
        if not settings.recipes:
            return self._terms_alone(fitted, alone)
        columns = choose_columns(self.rows, fitted, settings.columns)
        starts = [
            partial(_Parses, self, fitted, columns, scorer, sums if name == "on_terms" else None)
            for name in (("on_terms",) if self.rows.monotone.any() else settings.recipes)
        ]
        winner = self._race(
            max(settings.geometric_gain * alone.loss, settings.geometric_noise * scorer.base_loss),
            *starts,
        )
        if "on_terms" in settings.recipes and not winner.best.score.beats(alone, settings.margin):
            return self._terms_alone(fitted, alone)
        return winner.forest()

    def _race(
        self,
        geometric_loss: float,
        start: Callable[[], "_Parses"],
        start_rival: Callable[[], "_Parses"] | None = None,
    ) -> "_Parses":
        """Grow trees until they stall, and return them.

        A table whose first cuts bring the loss below ``geometric_loss`` has sharp boundaries, and
        trees may draw those better with no terms under them. Such rivals then grow too, until
        they have clearly won or cannot.
        """
        settings, leader, rival = self.settings, start(), None
        sizes = stage_sizes(self.max_groups, settings.growth_rate)
        for stage, size in enumerate(sizes):
            if not leader.has_stalled():
                leader.grow([size])
            if rival is not None:
                rival.grow([size])
            elif start_rival and (stage == settings.rival_stage or leader.has_stalled()):
                if leader.best.score.loss < geometric_loss:
                    rival = start_rival()
                    rival.grow(sizes[: stage + 1])
                start_rival = None
            if rival is None:
                if leader.has_stalled():
                    break
            elif rival.best.score.beats(leader.best.score, settings.rival_margin):
                leader, rival = rival, None
            elif not rival.can_pass(leader, len(sizes) - 1 - stage):
                rival = None
        return leader

    def _terms_alone(self, fitted: FoldedTerms, score: HoldoutScore) -> Forest:
        """Return parses of one group and no columns, whose intercept is all that is drawn."""
        scales = np.array([self.settings.on_terms.intercept_scale])
        stump = TreeSnapshot(Warp.of_curves([], []), TreeGate.single(0), scales)
        trees = [[stump] * len(self.rows.signs)] * self.n_parses
        return Forest(fitted.terms[-1], trees, score.calibration)


def stage_sizes(max_groups: int, rate: float) -> list[int]:
    """Return the numbers of leaves to aim for, from 1 up and evenly spaced in logs."""
    n_stages = max(round(math.log(max_groups, rate)), 1)
    return sorted({round(max_groups ** (k / n_stages)) for k in range(n_stages + 1)})


@dataclass(frozen=True, eq=False)
class _Stage:
    """All the trees at one size, under the softness that suits them best."""

    n_leaves: list[int]
    scales: list[NDArray[np.float64]]
    softness: float
    score: HoldoutScore


class _Parses:
    """A tree for each parse and class, on the terms or, if their ``sums`` are None, without.

    Parses hold out the folds in rotation, and there is at least one for each fold.
    """

    def __init__(
        self,
        search: TreeSearch,
        fitted: FoldedTerms,
        columns: Columns,
        scorer: HoldoutScorer,
        sums: Floats | None,
    ) -> None:
        self._search, self._scorer, self._sums, self._warp = search, scorer, sums, columns.warp
        on_terms, rows = sums is not None, search.rows
        self._growth = search.settings.on_terms if on_terms else search.settings.geometric
        terms = [replace(each, taps=columns.taps) if on_terms else None for each in fitted.terms]
        self._terms = terms[-1]
        self._stages: list[_Stage] = []
        n_folds = len(rows.folds)
        self._jobs = list(product(range(max(search.n_parses, n_folds)), range(len(rows.signs))))
        rng = np.random.default_rng(child_seed(search.seed, 0))
        # Each fold judges both kinds of column.
        self._picks = [
            columns.picks(
                k,
                self._growth,
                rng,
                on_terms=on_terms,
                normalised=sum(divmod(parse, n_folds)) % 2 == 1,
            )
            for parse, k in self._jobs
        ]
        used = np.unique(np.concatenate(self._picks))
        tables = search.each(lambda fold: self._table(terms[fold], used), range(n_folds))
        self._growers = [
            self._grower(*job, used.searchsorted(picks), *tables[job[0] % n_folds])
            for job, picks in zip(self._jobs, self._picks, strict=True)
        ]

    @property
    def best(self) -> _Stage:
        return min(self._stages, key=lambda stage: stage.score.loss)

    def grow(self, sizes: list[int]) -> None:
        """Grow each tree through these sizes in one call, and judge the last three."""
        targets = np.array(sizes, np.int64)
        grown = self._search.each(lambda grower: grower.grow(targets), self._growers)
        for stage in range(len(sizes))[-3:]:
            n_leaves, scales, votes = (
                [part[stage] for part in parts] for parts in zip(*grown, strict=True)
            )
            self._stages.append(_Stage(n_leaves, scales, *self._judge(votes, max(n_leaves) > 1)))

    def has_stalled(self) -> bool:
        """Whether the last stages together have gained too little to go on."""
        settings, losses = self._search.settings, [stage.score.loss for stage in self._stages]
        before, after = losses[: -settings.patience], losses[-settings.patience :]
        return bool(before) and min(after) >= (1 - settings.least_gain) * min(before)

    def can_pass(self, leader: "_Parses", n_stages: int) -> bool:
        """Whether these trees would clearly beat the leader's in so many stages, at this rate."""
        own, other = self._stages[-1].score, leader.best.score
        closing = (self._recent_gain() - leader._recent_gain()) * n_stages
        needed = self._search.settings.rival_margin * np.linalg.norm(own.losses - other.losses)
        return not self.has_stalled() and closing > own.loss - other.loss + needed

    def _recent_gain(self) -> float:
        """Return the fall in loss a stage, over the last two."""
        return max(self._stages[-3:][0].score.loss - self._stages[-1].score.loss, 0) / 2

    def forest(self) -> Forest:
        """Return the best stage."""
        stage, width = self.best, len(self._search.rows.signs)
        parts = zip(self._growers, self._picks, stage.n_leaves, stage.scales, strict=True)
        trees = [
            TreeSnapshot(self._warp.take(picks), _gate(grower, n_leaves, stage.softness), scales)
            for grower, picks, n_leaves, scales in parts
        ]
        by_parse = [trees[width * k : width * (k + 1)] for k in range(self._search.n_parses)]
        return Forest(self._terms, by_parse, stage.score.calibration)

    def _table(self, terms: Terms | None, used: NDArray[np.intp]) -> tuple[Floats, Floats]:
        """Return one fold's columns for every row, and each class's offsets."""
        X, n_scored = self._search.rows.X, len(self._search.rows.signs)
        if terms is None:
            return self._warp.take(used).transform(X), np.zeros((n_scored, len(X)), np.float32)
        extended = terms.extend(X)
        sums = extended[:, X.shape[1] : X.shape[1] + n_scored]
        return self._warp.take(used).transform(extended), np.ascontiguousarray(sums.T)

    def _grower(
        self, parse: int, k: int, picks: NDArray[np.intp], table: Floats, offsets: Floats
    ) -> TreeGrower:
        search, rows = self._search, self._search.rows
        seed, fold = child_seed(search.seed, parse, k), parse % len(rows.folds)
        learned = np.flatnonzero(rows.weights_without(fold))
        if len(learned) > self._growth.most_rows:
            kept = np.random.default_rng(seed).random(len(learned))
            learned = learned[kept < self._growth.most_rows / len(learned)]
        return TreeGrower(
            table,
            picks.astype(np.int32),
            rows.signs[k],
            offsets[k],
            rows.weights,
            learned.astype(np.int32),
            rows.folds[fold],
            search.max_groups,
            search.sigma,
            self._growth,
            stream_key(seed),
        )

    def _judge(self, votes: list[Floats], has_cuts: bool) -> tuple[float, HoldoutScore]:
        """Return the best softness and its score, from each tree's votes by (softness, row)."""
        n_folds, width = len(self._search.rows.folds), len(self._search.rows.signs)
        n_turns = len(votes) // (n_folds * width)
        turns = np.empty((n_turns, width, len(self._search.rows.held_out)), np.float32)
        start = self._stages[-1].score.calibration if self._stages else None
        scores = []
        for k, softness in enumerate(self._growth.softnesses[: None if has_cuts else 1]):
            for turn, scored in np.ndindex(n_turns, width):
                by_fold = votes[turn * n_folds * width + scored :: width][:n_folds]
                np.concatenate([each[k] for each in by_fold], out=turns[turn, scored])
            scores.append((softness, self._scorer.of_parses(turns, self._sums, start)))
            # The loss has one valley over the softnesses, so a rise ends the search.
            if k and scores[k][1].loss > scores[k - 1][1].loss:
                break
        return min(scores, key=lambda pair: pair[1].loss)


def _gate(grower: TreeGrower, n_leaves: int, softness: float) -> TreeGate:
    """Return a tree as it was with so many leaves. Cuts come in the order of their making."""
    directions, thresholds, widths, children = grower.cuts()
    n_cuts = n_leaves - 1
    children = children[:n_cuts]
    is_leaf = (children < 0) | (children >= n_cuts)
    children[is_leaf] = ~np.arange(np.count_nonzero(is_leaf))
    widths = widths[:n_cuts] * np.float32(softness)
    return TreeGate(directions[:n_cuts], thresholds[:n_cuts], widths, children)
