"""The parses of a search: a growing tree for each class, and its votes on the rows held out."""

from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

from dpplc._core.trees.growth import TreeGrower
from dpplc.array_types import Doubles, Indices, Singles
from dpplc.chunks import cut_rows
from dpplc.learning.forest.additive import FoldedTerms
from dpplc.learning.forest.columns import Columns
from dpplc.learning.forest.folds import FoldedRows
from dpplc.learning.forest.journal import Journal, step_name
from dpplc.learning.forest.settings import GrowthSettings, SearchSettings
from dpplc.predictor.gates import TreeGate
from dpplc.predictor.terms import Terms
from dpplc.predictor.warp import Warp
from dpplc.seeds import child_seed, stream_key
from dpplc.threads import Mapper

KEPT_STAGES = 3  # whose votes a tree keeps, so that a new ensemble can tell how fast it gains
_ROWS_A_JOB = 8192


@dataclass(frozen=True, eq=False)
class TreeSnapshot:
    """One parse for one class, at the size that was chosen."""

    warp: Warp
    gate: TreeGate
    scales: Doubles  # of the base measure, by column; the intercept's is last
    on_terms: bool


@dataclass(eq=False)
class _Tree:
    """A grower, and by stage what it reached."""

    warp: Warp
    grower: TreeGrower
    name: str
    n_leaves: list[int] = field(default_factory=list)
    scales: list[Doubles] = field(default_factory=list)
    votes: dict[int, Singles] = field(default_factory=dict)  # each by (softness, held-out row)

    def grow(self, sizes: list[int]) -> None:
        """Grow through those of the sizes that are still to come, in one call."""
        n_done = len(self.n_leaves)
        n_leaves, scales, votes = self.grower.grow(np.array(sizes[n_done:], np.int64))
        self.n_leaves += n_leaves.tolist()
        self.scales += list(scales)
        stages = {**self.votes, **dict(enumerate(votes, n_done))}
        self.votes = {stage: stages[stage].copy() for stage in list(stages)[-KEPT_STAGES:]}

    def state(self) -> tuple[Any, ...]:
        return self.grower.state(), self.n_leaves, self.scales, list(self.votes.values())

    def resume(self, state: tuple[Any, ...] | None) -> None:
        """Take up a saved state, if there is one that the grower can use."""
        if state is not None and self.grower.restore(state[0]):
            self.n_leaves, self.scales, votes = map(list, state[1:])
            self.votes = dict(enumerate(votes, len(self.n_leaves) - len(votes)))

    def gate(self, stage: int, softness: float) -> TreeGate:
        """Return the tree as it was at a stage. Cuts come in the order of their making."""
        directions, thresholds, widths, children = self.grower.cuts()
        n_cuts = self.n_leaves[stage] - 1
        children = children[:n_cuts]
        is_leaf = (children < 0) | (children >= n_cuts)
        children[is_leaf] = ~np.arange(np.count_nonzero(is_leaf))
        widths = widths[:n_cuts] * np.float32(softness)
        return TreeGate(directions[:n_cuts], thresholds[:n_cuts], widths, children)


@dataclass(frozen=True, eq=False)
class GrowingParse:
    """A tree for each class, all of which hold out one fold."""

    on_terms: bool
    trees: list[_Tree]
    softnesses: tuple[float, ...]

    def votes(self, stage: int, softness: int) -> Singles:
        """Return a recent stage's probabilities, by (class, held-out row)."""
        return np.array([tree.votes[stage][softness] for tree in self.trees])

    def snapshots(self, stage: int, softness: int) -> list[TreeSnapshot]:
        width = self.softnesses[softness]
        return [
            TreeSnapshot(tree.warp, tree.gate(stage, width), tree.scales[stage], self.on_terms)
            for tree in self.trees
        ]


@dataclass(eq=False)
class ParseFactory:
    """Makes the parses of each recipe when they are first wanted, and grows them."""

    rows: FoldedRows
    fitted: FoldedTerms
    columns: Columns
    sizes: list[int]  # the leaves to aim for, by stage
    sigma: float | None
    seed: np.random.SeedSequence
    settings: SearchSettings
    each: Mapper
    journal: Journal
    _made: dict[str, list[GrowingParse]] = field(default_factory=dict)

    @property
    def terms(self) -> Terms:
        """The terms of all the rows, exposing those that the parses read."""
        return replace(self.fitted.terms[-1], exposed=self.columns.exposed)

    def parses(self, recipe: str, count: int) -> list[GrowingParse]:
        """Return a recipe's first parses. They hold out the folds in rotation."""
        made = self._made.setdefault(recipe, [])
        if len(made) < count:
            made += self._make(recipe == "on_terms", range(len(made), count))
        return made[:count]

    def grow(self, parses: list[GrowingParse], stage: int) -> None:
        """Bring each tree up to a stage."""
        behind = [tree for parse in parses for tree in parse.trees if len(tree.n_leaves) <= stage]

        def grow(tree: _Tree) -> None:
            tree.grow(self.sizes[: stage + 1])
            self.journal.offer(tree.name, tree.state)

        self.each(grow, behind)

    def _make(self, on_terms: bool, numbers: range) -> list[GrowingParse]:
        growth = self.settings.on_terms if on_terms else self.settings.geometric
        n_folds, classes = len(self.rows.folds), range(len(self.rows.signs))
        rng = np.random.default_rng(child_seed(self.seed, numbers.start))
        # Each fold judges both kinds of column.
        picks = {
            (number, k): self.columns.picks(
                number % n_folds,
                k,
                growth.most_columns(len(self.rows.X)),
                growth.column_noise,
                rng,
                on_terms=on_terms,
                normalised=sum(divmod(number, n_folds)) % 2 == 1,
            )
            for number, k in product(numbers, classes)
        }
        used = np.unique(np.concatenate(list(picks.values())))
        warp = self.columns.warp.take(used)
        tables = self._tables(warp, on_terms)

        def tree(job: tuple[int, int]) -> _Tree:
            own = used.searchsorted(picks[job])
            grower = self._grower(*job, own, *tables[job[0] % n_folds], growth)
            made = _Tree(warp.take(own), grower, step_name("tree", on_terms, *job))
            made.resume(self.journal.resumed(made.name))
            return made

        trees = dict(zip(picks, self.each(tree, picks), strict=True))
        return [
            GrowingParse(on_terms, [trees[number, k] for k in classes], growth.softnesses)
            for number in numbers
        ]

    def _tables(self, warp: Warp, on_terms: bool) -> list[tuple[Singles, Singles]]:
        """Return, by fold, every row's columns under its terms, and each class's offsets."""
        X, n_folds = self.rows.X, len(self.rows.folds)
        n_tables, n_classes = n_folds if on_terms else 1, len(self.rows.signs)
        columns = np.empty((n_tables, len(X), warp.n_columns), np.float32)
        offsets = np.zeros((n_tables, n_classes, len(X)), np.float32)
        terms = [
            replace(each, exposed=self.columns.exposed) for each in self.fitted.terms[:n_tables]
        ]

        def fill(job: tuple[int, slice]) -> None:
            fold, rows = job
            wide = terms[fold].extend(X[rows]) if on_terms else X[rows]
            columns[fold, rows] = warp.transform(wide)
            if on_terms:
                offsets[fold, :, rows] = wide[:, X.shape[1] : X.shape[1] + n_classes].T

        self.each(fill, product(range(n_tables), cut_rows(len(X), _ROWS_A_JOB)))
        return list(zip(columns, offsets, strict=True)) * (n_folds // n_tables)

    def _grower(
        self,
        number: int,
        k: int,
        picks: Indices,
        table: Singles,
        offsets: Singles,
        growth: GrowthSettings,
    ) -> TreeGrower:
        rows, seed, fold = (
            self.rows,
            child_seed(self.seed, number, k),
            number % len(self.rows.folds),
        )
        learned = np.flatnonzero(rows.weights_without(fold))
        if len(learned) > growth.most_rows:
            kept = np.random.default_rng(seed).random(len(learned))
            learned = learned[kept < growth.most_rows / len(learned)]
        return TreeGrower(
            table,
            picks.astype(np.int32),
            rows.signs[k],
            offsets[k],
            rows.weights,
            learned.astype(np.int32),
            rows.folds[fold],
            self.sizes[-1],
            self.sigma,
            growth,
            stream_key(seed),
        )
