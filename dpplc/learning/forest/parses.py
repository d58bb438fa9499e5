"""The parses of a search: a growing tree for each class, and its votes on the rows held out."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from dpplc._core.trees.growth import TreeGrower
from dpplc.array_types import Doubles, Singles
from dpplc.chunks import cut_rows
from dpplc.learning.forest.additive import FoldedTerms
from dpplc.learning.forest.columns import Columns
from dpplc.learning.forest.folds import FoldedRows
from dpplc.learning.forest.journal import Journal, step_name
from dpplc.learning.forest.levels import LevelParse
from dpplc.learning.forest.settings import GrowthSettings, SearchSettings
from dpplc.predictor.gates import TreeGate
from dpplc.predictor.terms import Terms
from dpplc.predictor.warp import Warp
from dpplc.seeds import child_seed, stream_key
from dpplc.threads import Mapper, cached_property

_ROWS_A_JOB = 8192
_RUNS_A_FIT = 16

_Made = TypeVar("_Made")


@dataclass(frozen=True, eq=False)
class TreeSnapshot:
    """One parse for one class, at the size that was chosen.

    The pieces see the warp's first columns, which have a center. Only cuts read the others.
    """

    warp: Warp
    gate: TreeGate
    # Of the base measure. The intercept's mean is last.
    center: Doubles
    slope_scale: float
    intercept_scale: float
    growth: GrowthSettings


@dataclass(frozen=True, eq=False)
class GrownTree:
    """A tree at one stage, as its grower has it: cuts come in the order of their making."""

    warp: Warp  # of more columns than these picks
    picks: NDArray[np.int32]
    cuts: tuple[Singles, Singles, Singles, NDArray[np.int32]]
    prior: Doubles  # the center, and then the scales
    growth: GrowthSettings

    @property
    def n_leaves(self) -> int:
        return len(self.cuts[1]) + 1

    def snapshot(self, softness: int) -> TreeSnapshot:
        """Leave out the columns that nothing reads, and fold each one's own scale into the warp."""
        (directions, thresholds, widths, children), (center, scales) = self.cuts, self.prior
        is_leaf = (children < 0) | (children >= len(children))
        children = np.where(is_leaf, -is_leaf.cumsum(dtype=np.int32).reshape(-1, 2), children)
        n_seen = len(scales) - 1
        is_read = directions.any(axis=0) | (np.arange(len(self.picks)) < n_seen)
        common = float(np.exp(np.log(scales[:-1]).sum() / n_seen) if n_seen else scales[-1])
        gains = np.ones(np.count_nonzero(is_read), np.float32)
        gains[:n_seen] = scales[:-1] / common
        soft, least = widths.T
        widths = np.maximum(soft * np.float32(self.growth.softnesses[softness]), least)
        gate = TreeGate(directions.compress(is_read, axis=1) / gains, thresholds, widths, children)
        warp = self.warp.take(self.picks[is_read], gains)
        center = center / np.append(gains[:n_seen], 1)
        return TreeSnapshot(warp, gate, center, common, float(scales[-1]), self.growth)


@dataclass(eq=False)
class _Tree:
    """A grower, by stage what it reached, and the votes of its last call's stages."""

    warp: Warp
    picks: NDArray[np.int32]
    n_seen: int  # the first picks, which the pieces see
    grower: TreeGrower
    name: str
    n_leaves: list[int] = field(default_factory=list)
    priors: list[Doubles] = field(default_factory=list)
    votes: Singles = field(default_factory=lambda: np.empty((0, 0, 0), np.float32))

    def grow(self, sizes: list[int]) -> None:
        """Grow through those of the sizes that are still to come, in one call."""
        coming = np.array(sizes[len(self.n_leaves) :], np.int64)
        n_leaves, priors, self.votes = self.grower.grow(coming)
        self.n_leaves += n_leaves.tolist()
        self.priors += list(priors)

    def state(self) -> tuple[Any, ...]:
        return self.grower.state(), self.n_leaves, self.priors, self.votes

    def resume(self, state: tuple[Any, ...] | None) -> None:
        """Take up a saved state, if there is one that the grower can use."""
        if state is not None and self.grower.restore(state[0]):
            self.n_leaves, self.priors, self.votes = list(state[1]), list(state[2]), state[3]

    def at(self, stage: int, growth: GrowthSettings) -> GrownTree:
        cuts = self.grower.cuts(self.n_leaves[stage] - 1)
        return GrownTree(self.warp, self.picks, cuts, self.priors[stage], growth)


@dataclass(frozen=True, eq=False)
class GrowingParses:
    """Parses of one kind, which hold out the folds in rotation. Each has a tree for each class."""

    growth: GrowthSettings
    sizes: list[int]  # the leaves to aim for, by stage
    trees: list[list[_Tree]]  # by parse, and then by class
    n_folds: int

    def first_stage_with(self, n_weights: float) -> int:
        """Return the first stage at whose aim a tree has so many weights, or else the last."""
        return min(bisect_left(self.sizes, n_weights / (self.trees[0][0].n_seen + 1)), self.last)

    @property
    def last(self) -> int:
        return len(self.sizes) - 1

    def votes(self, stage: int, softness: int) -> Singles:
        """Return a new stage's probabilities by (turn of the folds, class, row)."""
        turns = range(0, len(self.trees), self.n_folds)
        by_row = [
            parse[k].votes[stage - len(parse[k].n_leaves), softness]
            for first, k in product(turns, range(len(self.trees[0])))
            for parse in self.trees[first : first + self.n_folds]
        ]
        return np.concatenate(by_row).reshape(len(turns), len(self.trees[0]), -1)

    def at(self, stage: int) -> list[list[GrownTree]]:
        return [[tree.at(stage, self.growth) for tree in parse] for parse in self.trees]


def stage_sizes(first: int, last: int, rate: float) -> list[int]:
    """Return the numbers of leaves to aim for, evenly spaced in logs."""
    n_stages = max(round(math.log(last / first, rate)), 1)
    return sorted({round(first * (last / first) ** (k / n_stages)) for k in range(n_stages + 1)})


@dataclass(frozen=True, eq=False)
class ParseFactory:
    """Makes parses of each kind, and grows them."""

    rows: FoldedRows
    fitted: FoldedTerms
    columns: Columns
    max_groups: int
    sigma: float | None
    seed: np.random.SeedSequence
    settings: SearchSettings
    each: Mapper
    journal: Journal

    @property
    def terms(self) -> Terms:
        """The terms of all the rows, exposing those that the parses read."""
        return replace(self.fitted.terms[-1], exposed=self.columns.exposed)

    @property
    def rows_a_tree(self) -> float:
        """The most rows that the tree of a class of average size learns from."""
        n_classes, n_rows = self.rows.signs.shape
        return n_rows * min((1 + self.settings.hard_rows + self.settings.easy_rows) / n_classes, 1)

    def grow(self, parses: GrowingParses, stage: int, ahead: int = 0) -> None:
        """Bring each tree up to a stage. One that must grow for that goes on to any later one."""
        by_fold = (parses.trees[fold :: parses.n_folds] for fold in range(parses.n_folds))
        trees = [t for own in by_fold for parse in own for t in parse if len(t.n_leaves) <= stage]
        if trees:
            self.each(partial(self._grow, parses.sizes[: max(stage, ahead) + 1]), trees)

    def judged(self, kind: str, numbers: range) -> GrowingParses:
        growth, sizes, tree = self._maker(kind, numbers, are_judged=True)
        return GrowingParses(growth, sizes, self._by_parse(tree, numbers), len(self.rows.folds))

    def unjudged(
        self, kind: str, numbers: range, stage: int, softness: int
    ) -> list[list[TreeSnapshot]]:
        """Return parses that are grown on every row, up to a stage."""
        if not numbers:
            return []
        growth, sizes, tree = self._maker(kind, numbers, are_judged=False)

        def grown(job: tuple[int, int]) -> TreeSnapshot:
            self._grow(sizes[: stage + 1], made := tree(job))
            return made.at(stage, growth).snapshot(softness)

        return self._by_parse(grown, numbers)

    def _grow(self, sizes: list[int], tree: _Tree) -> None:
        if len(tree.n_leaves) < len(sizes):
            tree.grow(sizes)
            self.journal.offer(tree.name, tree.state)

    def _by_parse(
        self, job: Callable[[tuple[int, int]], _Made], numbers: range
    ) -> list[list[_Made]]:
        width = len(self.rows.signs)
        made = self.each(job, product(numbers, range(width)))
        return [made[start : start + width] for start in range(0, len(made), width)]

    def _maker(
        self, kind: str, numbers: range, *, are_judged: bool
    ) -> tuple[GrowthSettings, list[int], Callable[[tuple[int, int]], _Tree]]:
        """Return a kind's settings, its stages' sizes, and what makes a (parse, class)'s tree."""
        growth: GrowthSettings = getattr(self.settings, kind)
        n_folds, classes = len(self.rows.folds), range(len(self.rows.signs))
        seed = child_seed(self.seed, self.settings.kinds.index(kind))
        rng = np.random.default_rng(child_seed(seed, numbers.start))
        n_seen = growth.most_columns(len(self.rows.X))
        # Each fold judges both kinds of column.
        picks = {
            (number, k): self.columns.picks(
                number % n_folds,
                k,
                max(n_seen, growth.cut_columns),
                growth.column_noise,
                rng,
                on_terms=growth.on_terms,
                normalised=sum(divmod(number, n_folds)) % 2 == 1,
            )
            for number, k in product(numbers, classes)
        }
        used = np.unique(np.concatenate(list(picks.values())))
        warp, edges, last = self.columns.warp.take(used), None, np.empty(0, np.intp)
        if growth.by_level:
            levels = self._levels()
            warp, edges, last = warp.joined(levels.warp), levels.edges, np.array([len(used)])
        first = 1 if edges is None else len(edges) + 1
        sizes = stage_sizes(first, self.max_groups, self.settings.growth_rate)
        thinned = self._chances
        all_terms = self.fitted.terms[:n_folds] if are_judged else self.fitted.terms[-1:]
        tables = self._tables(warp, all_terms if growth.on_terms else [])

        def tree(job: tuple[int, int]) -> _Tree:
            (number, k), own = job, np.append(used.searchsorted(picks[job]), last).astype(np.int32)
            table, offsets = tables[number % len(tables)]
            fold, own_seed = number % n_folds if are_judged else None, child_seed(seed, *job)
            chances, most_fitted = None if thinned is None else thinned[k], growth.fitted_rows
            if chances is None:
                most_fitted = int(most_fitted / self.rows.telling_share(k))
            learned = self._learned(fold, chances, most_fitted, own_seed)
            # Room is kept for each leaf. A thinned class needs no more than it has rows.
            n_useful = len(learned) // (1 if chances is None else 1 + int(self.settings.easy_rows))
            grower = TreeGrower(
                table,
                own,
                min(n_seen, len(picks[job])),
                self.rows.signs[k],
                offsets[k],
                self.rows.weights if chances is None else self.rows.weights / chances,
                learned,
                self.rows.folds[0][:0] if fold is None else self.rows.folds[fold],
                most_fitted,
                min(sizes[-1], first + n_useful),
                self.sigma,
                growth,
                stream_key(own_seed),
                edges,
            )
            name = step_name("tree", kind, *job)
            made = _Tree(warp, own, min(n_seen, len(picks[job])), grower, name)
            made.resume(self.journal.resumed(made.name))
            return made

        return growth, sizes, tree

    def _levels(self) -> LevelParse:
        source = self.columns.grouping
        assert source is not None
        fewest_rows = self.settings.columns.level_rows
        return LevelParse.of(source, self.rows.X[:, source], self.max_groups, fewest_rows)

    def _tables(self, warp: Warp, all_terms: list[Terms]) -> list[tuple[Singles, Singles]]:
        """Return every row's columns and each class's offsets, under each of the terms or none."""
        X, n_tables, n_classes = self.rows.X, max(len(all_terms), 1), len(self.rows.signs)
        columns = np.empty((n_tables, len(X), warp.n_columns), np.float32)
        offsets = np.zeros((n_tables, n_classes, len(X)), np.float32)
        terms = [replace(each, exposed=self.columns.exposed) for each in all_terms]

        def fill(job: tuple[int, slice]) -> None:
            fold, rows = job
            wide = terms[fold].extend(X[rows]) if terms else X[rows]
            columns[fold, rows] = warp.transform(wide)
            if terms:
                offsets[fold, :, rows] = wide[:, X.shape[1] : X.shape[1] + n_classes].T

        self.each(fill, product(range(n_tables), cut_rows(len(X), _ROWS_A_JOB)))
        return list(zip(columns, offsets, strict=True))

    @cached_property
    def _chances(self) -> Singles | None:
        """Of many classes, the chance by (class, row) that a tree learns from the row.

        Most rows tell little of any one class. Those that the terms are in doubt about are kept
        most often: local case-control sampling (Fithian and Hastie, 2014).
        """
        rows, settings = self.rows, self.settings
        if len(rows.signs) < settings.thinned_classes:
            return None
        shares = np.bincount(rows.codes, rows.weights, len(rows.signs)) / rows.weights.sum()
        chances = settings.hard_rows * ndtr(self.fitted.sums(rows.X, self.each), order="C")
        chances += settings.easy_rows * shares[:, None] + 1e-6
        chances *= np.maximum(rows.weights / rows.weights.mean(), 1)
        chances[rows.signs > 0] = 1
        return chances.clip(max=1, out=chances)

    def _learned(
        self,
        fold: int | None,
        chances: Singles | None,
        most_fitted: int,
        seed: np.random.SeedSequence,
    ) -> NDArray[np.int32]:
        """Return rows outside a fold, in an order whose start is a fair sample of any leaf.

        They are dealt into many runs, and not shuffled, so that each run reads the table in order.
        """
        is_learned = self.rows.weights_without(fold) > 0
        if chances is None and len(is_learned) <= most_fitted:
            return np.flatnonzero(is_learned).astype(np.int32)
        rng = np.random.default_rng(seed)
        if chances is not None:
            is_learned &= rng.random(len(chances), np.float32) < chances
        learned = np.flatnonzero(is_learned).astype(np.int32)
        if len(learned) <= most_fitted:
            return learned
        n_runs = min(_RUNS_A_FIT * len(learned) // most_fitted, 1 << 15)
        runs = rng.integers(n_runs, size=len(learned), dtype=np.int16)
        return learned[np.argsort(runs, kind="stable")]
