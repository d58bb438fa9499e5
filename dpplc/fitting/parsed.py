"""Fits the default model: several parses, and under each the posterior of each class."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import TypeAlias, TypeVar

import numpy as np

from dpplc.fitting.defaults import PARSED, SEPARABLE
from dpplc.fitting.training import Training
from dpplc.model.ensemble import Ensemble, Member
from dpplc.options import FitOptions
from dpplc.partition.calibration import Calibration
from dpplc.partition.forest.folds import N_FOLDS, FoldFit, TreeSnapshot, draw_folds, softened
from dpplc.partition.forest.holdout import (
    Choice,
    Grown,
    HoldoutScorer,
    choose,
    clearly_below,
    stages_at,
)
from dpplc.partition.forest.selection import select_features
from dpplc.partition.gates import NearestGate, TreeGate
from dpplc.partition.separable import SeparableParse, parse_separable
from dpplc.partition.warp import Warp, base_columns
from dpplc.sampling.moments import Moments
from dpplc.sampling.plan import Prior, Scale
from dpplc.seeds import child_seed

Result = TypeVar("Result")


SAMPLE_ROWS = 60_000
_SAMPLE_CELLS = 1 << 23
GROUPS_PER_ROOT_ROW = 2.0
FEW_FEATURES = 3
# A tree's groups were cut apart because they differ, and held-out rows agreed. So the prior mean
# of λ is far above their number, and they share a piece only on strong evidence.
CONCENTRATION_PER_GROUP = 300.0
# In logs, for one group. The held-out rows judged the scales that the leaves had, so chains should
# stay near those; and each nearly separable group would pull them up.
SCALE_SPREAD = 0.15
MEAN_SPREAD = 0.5
# The base measure's mean is learned from this many groups, if the rarer class has this many rows
# for each. Groups with fewer are separable, and the mean would drift off with their weights.
MEAN_GROUPS, MEAN_ROWS = 50, 20


@dataclass(frozen=True)
class Parse:
    """All that one class's chain needs besides the rows."""

    warp: Warp
    gate: TreeGate | NearestGate
    prior: Prior


# By parse and then by class; and the calibration of their average.
Parses: TypeAlias = tuple[Sequence[Sequence[Parse]], Calibration | None]


def group_limit(training: Training, options: FitOptions, suited: float) -> int:
    """Return the most groups that a parse may have, given the number that suits its rows."""
    most = (
        min(int(suited), PARSED.max_groups) if options.max_groups == "auto" else options.max_groups
    )
    return max(min(most, training.max_groups), 1)


def for_each(
    training: Training,
    parses: range,
    job: Callable[[int, int, np.random.Generator], Result],
    seed: np.random.SeedSequence,
) -> list[list[Result]]:
    """Run a job on the sample, with a generator of its own, for each parse and each class."""
    codes = training.decided_codes
    results = training.map(
        lambda path: job(*path, np.random.default_rng(child_seed(seed, *path))),
        product(parses, codes),
        packs_rows=False,
    )
    return [results[start : start + len(codes)] for start in range(0, len(results), len(codes))]


def fit_parsed(training: Training, options: FitOptions, seed: np.random.SeedSequence) -> Ensemble:
    """Parse a sample of the rows, and draw each parse's posteriors from all of them."""
    parses, calibration = training.remembered(
        "parses",
        lambda: PARSERS[options.parser](training, options, child_seed(seed, 0)),
        {"parse": Parse},
    )

    def fit_member(number: int, code: int, parse: Parse) -> Member:
        posterior = training.posterior(
            parse.gate.route,
            parse.gate.n_groups,
            code,
            PARSED.plan(parse.prior, training.n_rows, options),
            child_seed(seed, 1, number, code),
            f"parse {number + 1}, class {code + 1}",
            1 if options.n_chains == "auto" else options.n_chains,
            warp=parse.warp.transform,
        )
        return Member(parse.gate, Moments.of_draws(posterior), posterior, parse.warp)

    def fit_parse(number: int) -> list[Member]:
        pairs = zip(training.decided_codes, parses[number], strict=True)
        return [fit_member(number, code, parse) for code, parse in pairs]

    by_parse = training.map(fit_parse, range(len(parses)), partial=True)
    return Ensemble(training.n_features, tuple(zip(*by_parse, strict=True)), calibration)


def tree_parses(training: Training, options: FitOptions, seed: np.random.SeedSequence) -> Parses:
    """Grow trees on a sample, with the size and softness that its held-out rows choose."""
    search = TreeSearch(training, options, seed)
    grown = search.grow_all()
    choice = search.judge(grown)
    counts = training.class_counts[training.decided_codes]
    rarer = np.minimum(counts, training.n_rows - counts)
    parses = [
        list(map(partial(_finish, choice.softness), stages_at(parse, choice.size), rarer))
        for parse in grown[: options.n_parses]
    ]
    return parses, choice.calibration


class TreeSearch:
    """The sample, its folds and its columns, which all parses and classes share."""

    def __init__(
        self, training: Training, options: FitOptions, seed: np.random.SeedSequence
    ) -> None:
        self._training, self._options, self._seed = training, options, seed
        self._sample = training.sample(
            min(SAMPLE_ROWS, _SAMPLE_CELLS // training.n_features + 1000)
        )
        self._folds = draw_folds(self._sample.codes, np.random.default_rng(seed))
        self._bases = base_columns(self._sample.X)
        n_rows = len(self._sample.X)
        self._max_groups = min(
            group_limit(training, options, GROUPS_PER_ROOT_ROW * n_rows**0.5), n_rows
        )

    def grow_all(self) -> list[Grown]:
        """Grow each parse, and at least one for each fold.

        Where a tree can bend as well by itself, hinges only add variance and time. That takes
        many rows or few features, and then the first parses are grown both ways to see.
        """
        first = range(len(self._folds))
        hinged, grown = True, self._grow(first, hinged=True)
        if len(self._folds) < N_FOLDS or self._bases[0].n_columns <= FEW_FEATURES:
            plain = self._grow(first, hinged=False)
            if not clearly_below(self.judge(grown).losses, self.judge(plain).losses):
                hinged, grown = False, plain
        return grown + self._grow(range(first.stop, self._options.n_parses), hinged=hinged)

    def judge(self, grown: list[Grown]) -> Choice:
        """Return the best size and softness for these parses."""
        folds = [self._sample.codes[fold] for fold in self._folds]
        scorer = HoldoutScorer(grown, folds, self._options.n_parses)
        scores = self._training.map(scorer.judge, scorer.cases, packs_rows=False)
        return choose(dict(zip(scorer.cases, scores, strict=True)))

    def _grow(self, parses: range, *, hinged: bool) -> list[Grown]:
        return for_each(self._training, parses, partial(self._stages, hinged), self._seed)

    def _stages(
        self, hinged: bool, parse: int, code: int, rng: np.random.Generator
    ) -> list[TreeSnapshot]:
        turn, fold = divmod(parse, len(self._folds))
        sample, held_out = self._sample, self._folds[fold]
        fold_fit = FoldFit(
            np.delete(sample.X, held_out, axis=0),
            np.delete(sample.codes, held_out) == code,
            sample.X[held_out],
            None if self._options.sigma == "auto" else self._options.sigma,
            rng,
            self._training.check,
        )
        base = self._bases[(turn + fold) % 2]  # so that each fold judges both kinds of column
        return [
            fold_fit.linear(self._bases[0]),
            *fold_fit.tree(base, self._max_groups, hinged=hinged),
        ]


def _finish(softness: float, stage: TreeSnapshot, n_rarer: int) -> Parse:
    """Fold each column's own scale into the warp, which leaves the paper's one σ for the slopes."""
    slopes, intercept = stage.scales[:-1], float(stage.scales[-1])
    common = float(np.exp(np.log(slopes).mean())) if len(slopes) else intercept
    gains = (slopes / common).astype(np.float32)
    gate = replace(stage.gate, directions=stage.gate.directions / gains)
    spread = SCALE_SPREAD / gate.n_groups**0.5
    learns_mean = MEAN_GROUPS <= gate.n_groups <= n_rarer / MEAN_ROWS
    prior = Prior(
        concentration=CONCENTRATION_PER_GROUP * gate.n_groups,
        concentration_shape=2 + gate.n_groups / 2,
        slopes=Scale(common, spread),
        intercept=Scale(intercept, spread),
        mean=Scale(common, MEAN_SPREAD) if learns_mean else None,
    )
    return Parse(stage.warp.times(gains), softened(gate, softness), prior)


def separable_parses(
    training: Training, options: FitOptions, seed: np.random.SeedSequence
) -> Parses:
    """Gather separable groups in a sample, and count the rows of the whole table left over."""
    sample = training.sample(SEPARABLE.sample_rows)
    clipped, _ = base_columns(sample.X)
    max_groups = group_limit(training, options, len(sample.X) / SEPARABLE.rows_per_group)

    def gather(_: int, code: int, rng: np.random.Generator) -> tuple[Warp, SeparableParse]:
        positive = sample.codes == code
        warp = select_features(clipped, sample.X, positive, rng)
        return warp, parse_separable(warp.transform(sample.X), positive, max_groups, rng)

    codes = training.decided_codes
    parses = [
        [
            _count_leftovers(training, code, *gathered)
            for code, gathered in zip(codes, parse, strict=True)
        ]
        for parse in for_each(training, range(options.n_parses), gather, seed)
    ]
    return parses, None


def _count_leftovers(training: Training, code: int, warp: Warp, parse: SeparableParse) -> Parse:
    training.check()
    counts = training.count(lambda X: parse.cells(warp.transform(X)), 2 * len(parse.planes))
    below, above = counts[0::2].sum(axis=0), counts[1::2].sum(axis=0)
    n_leftovers = int(below[code] + above.sum() - above[code])
    return Parse(warp, replace(parse.gate, n_leftovers=n_leftovers), SEPARABLE.prior)


PARSERS = {"tree": tree_parses, "separable": separable_parses}
