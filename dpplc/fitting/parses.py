"""Makes the parses of a fit, by either parser, from a sample of the rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import TypeVar

import numpy as np

from dpplc.fitting.choice import Candidate, choose
from dpplc.fitting.plans import decided_codes
from dpplc.fitting.training import Training
from dpplc.fitting.trials import Stage, Trial, draw_folds, softened
from dpplc.model.ensemble import Calibration
from dpplc.options import FitOptions
from dpplc.parsing.columns import base_columns
from dpplc.parsing.gates import NearestGate, TreeGate
from dpplc.parsing.selection import telling_columns
from dpplc.parsing.separable import parse_separable
from dpplc.parsing.warp import Warp
from dpplc.sampling.plan import Prior, Scale
from dpplc.seeds import child_seed

Result = TypeVar("Result")

TREE_ROWS = 60_000
TREE_CELLS = 1 << 23
SEPARABLE_ROWS = 10_000
MAX_GROUPS = 256
GROUPS_PER_ROOT_ROW = 1.5
ROWS_PER_SEPARABLE_GROUP = 10
# A tree's groups were cut apart because they differ, and held-out rows agreed. So the prior mean
# of λ is far above their number, and they share a piece only on strong evidence.
CONCENTRATION_PER_GROUP = 300.0
SCALE_SPREAD = 0.15
_SEPARABLE_PRIOR = Prior(concentration_shape=1.0, slopes=Scale(1.0, 1.0), intercept=Scale(2.0, 1.0))


@dataclass(frozen=True)
class Parse:
    """All that a chain needs, for one class, besides the rows."""

    warp: Warp
    gate: TreeGate | NearestGate
    prior: Prior


Parses = tuple[list[list[Parse]], Calibration | None]  # by parse, then by class


def tree_parses(training: Training, options: FitOptions, seed: np.random.SeedSequence) -> Parses:
    """Grow trees, and cut them all back to the size that held-out rows choose."""
    sample = training.sample(min(TREE_ROWS, TREE_CELLS // training.n_features + 1000))
    folds = draw_folds(sample.codes, np.random.default_rng(seed))
    bases = base_columns(sample.X)
    sigma = None if options.sigma == "auto" else options.sigma
    max_groups = _max_groups(training, options, GROUPS_PER_ROOT_ROW * len(sample.X) ** 0.5)

    def grow(parse: int, code: int, rng: np.random.Generator) -> list[Stage]:
        turn, fold = divmod(parse, len(folds))
        X, codes = (np.delete(part, folds[fold], axis=0) for part in (sample.X, sample.codes))
        trial = Trial(X, codes == code, sample.X[folds[fold]], sigma, rng)
        # Each fold is held out from both kinds of column.
        return [trial.linear(bases[0]), *trial.tree(bases[(turn + fold) % 2], max_groups)]

    grown = _each(training, max(options.n_parses, len(folds)), grow, seed)
    candidates = [Candidate(folds[p % len(folds)], stages) for p, stages in enumerate(grown)]
    choice = choose(candidates, sample.codes, training.class_counts, options.n_parses)
    parses = [
        [_finish(stage, choice.softness) for stage in candidate.at(choice.size)]
        for candidate in candidates[: options.n_parses]
    ]
    return parses, choice.calibration


def _finish(stage: Stage, softness: float) -> Parse:
    """Fold each column's own scale into the warp, which leaves the paper's one σ for the slopes."""
    slopes, intercept = stage.scales[:-1], float(stage.scales[-1])
    common = float(np.exp(np.log(slopes).mean())) if len(slopes) else intercept
    gains = (slopes / common).astype(np.float32)
    gate = replace(stage.gate, directions=stage.gate.directions / gains)
    prior = Prior(
        concentration=CONCENTRATION_PER_GROUP * gate.n_groups,
        concentration_shape=2 + gate.n_groups / 2,
        slopes=Scale(common, SCALE_SPREAD),
        intercept=Scale(intercept, SCALE_SPREAD),
    )
    return Parse(stage.warp.times(gains), softened(gate, softness), prior)


def separable_parses(
    training: Training, options: FitOptions, seed: np.random.SeedSequence
) -> Parses:
    """Gather separable groups, and count the rows of the whole table that they leave over."""
    sample = training.sample(SEPARABLE_ROWS)
    straight, _ = base_columns(sample.X)
    max_groups = _max_groups(training, options, len(sample.X) / ROWS_PER_SEPARABLE_GROUP)

    def gather(_: int, code: int, rng: np.random.Generator) -> Parse:
        positive = sample.codes == code
        warp = telling_columns(straight, sample.X, positive, rng)
        parse = parse_separable(warp.transform(sample.X), positive, max_groups, rng)
        counts = training.count(lambda X: parse.cells(warp.transform(X)), 2 * len(parse.planes))
        below, above = counts[0::2].sum(axis=0), counts[1::2].sum(axis=0)
        n_leftovers = int(below[code] + above.sum() - above[code])
        return Parse(warp, replace(parse.gate, n_leftovers=n_leftovers), _SEPARABLE_PRIOR)

    return _each(training, options.n_parses, gather, seed), None


def _max_groups(training: Training, options: FitOptions, suited: float) -> int:
    most = min(int(suited), MAX_GROUPS) if options.max_groups == "auto" else options.max_groups
    return max(min(most, training.max_groups), 1)


def _each(
    training: Training,
    n_parses: int,
    job: Callable[[int, int, np.random.Generator], Result],
    seed: np.random.SeedSequence,
) -> list[list[Result]]:
    """Run a job, with a generator of its own, for each parse and each class."""
    codes = decided_codes(training)
    results = training.map(
        lambda path: job(*path, np.random.default_rng(child_seed(seed, *path))),
        product(range(n_parses), codes),
    )
    return [results[start : start + len(codes)] for start in range(0, len(results), len(codes))]
