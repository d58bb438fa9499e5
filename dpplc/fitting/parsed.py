"""Fits the default model: several parses, and under each the posterior of each class."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from dpplc.array_types import Doubles, Singles
from dpplc.fitting.defaults import SEPARABLE, TREES, ParsedDefaults
from dpplc.fitting.members import Chains, draw_members
from dpplc.fitting.recipe import Fitted, anchor_of, folded_sample, new_state
from dpplc.fitting.training import Training
from dpplc.learning.forest.holdout import HeldOut
from dpplc.learning.forest.parses import TreeSnapshot
from dpplc.learning.forest.search import TreeSearch
from dpplc.learning.imputation import quantiles_of, with_imputation
from dpplc.learning.screening import strongest_features
from dpplc.learning.separable import SeparableParse, parse_separable
from dpplc.learning.warps import base_columns
from dpplc.options import FitOptions
from dpplc.predictor.gates import NearestGate, TreeGate
from dpplc.predictor.link import Calibration
from dpplc.predictor.one_hot import LinearColumns
from dpplc.predictor.terms import Terms
from dpplc.predictor.warp import Warp
from dpplc.rowstore.preparation import Preparation
from dpplc.sampling.plan import Prior
from dpplc.seeds import child_seed


@dataclass(frozen=True)
class Parse:
    """All that one class's chain needs besides the rows."""

    warp: Warp
    gate: TreeGate | NearestGate
    prior: Prior
    on_terms: bool = True  # whether any terms are an offset to its hyperplanes
    # The base measure's mean, if it has one. The pieces then see only the columns that it covers.
    center: Doubles | None = None
    by_level: bool = False  # whether its groups are a category's levels


@dataclass(frozen=True, eq=False)
class Parsing:
    """What a parser finds.

    A new gap gets each scaled feature's ``neutral`` value or, by parse, one of its ``quantiles``.
    """

    parses: tuple[tuple[Parse, ...], ...]  # by parse, and then by class
    calibration: Calibration | None = None
    terms: Terms | None = None
    anchor: int | None = None
    held_out: HeldOut | None = None
    neutral: Doubles | None = None
    quantiles: Singles | None = None


_RECORDS = {"parsing": Parsing, "parse": Parse, "held out": HeldOut}


def _chains(options: FitOptions) -> ParsedDefaults:
    return (TREES if options.parser == "tree" else SEPARABLE).chains


def group_limit(training: Training, options: FitOptions, suited: float, n_trees: int = 0) -> int:
    """Return the most groups that a parse may have, given the number that suits its rows."""
    most = (
        min(int(suited), _chains(options).max_groups)
        if options.max_groups == "auto"
        else options.max_groups
    )
    return max(min(most, training.max_groups(n_trees)), 1)


def fit_parsed(
    training: Training, preparation: Preparation, options: FitOptions, seed: np.random.SeedSequence
) -> Fitted:
    """Parse a sample of the rows, and draw each parse's posteriors from all of them."""

    def make_parses() -> Parsing:
        if options.parser == "tree":
            return tree_parses(training, preparation, options, child_seed(seed, 0))
        return separable_parses(training, preparation, options, child_seed(seed, 0))

    found = training.remembered("parses", make_parses, _RECORDS)
    training.expect((len(found.parses) - 1) * len(training.decided_codes))

    def chains(number: int, code: int, parse: Parse) -> Chains:
        width = parse.warp.n_columns + 1 if parse.center is None else len(parse.center)
        n_weights = parse.gate.n_groups * width
        plan = _chains(options).plan(
            parse.prior, training.n_rows / n_weights, len(found.parses), options, parse.by_level
        )
        own = (
            child_seed(seed, 1, number, code),
            1 if options.n_chains == "auto" else options.n_chains,
        )
        name = f"parse {number + 1}, "
        return Chains(name, parse.warp, parse.gate, plan, *own, parse.on_terms, parse.center)

    by_parse = [
        [chains(number, *pair) for pair in zip(training.decided_codes, parses, strict=True)]
        for number, parses in enumerate(found.parses)
    ]
    drawn = draw_members(training, by_parse, found.terms)
    link: dict[str, Any] = {
        "terms": found.terms,
        "calibration": found.calibration,
        "anchor": found.anchor,
    }
    state = new_state(preparation, *drawn, found.neutral, **link)
    if found.quantiles is not None:
        state = with_imputation(state, found.quantiles)
    return state, found.held_out


def tree_parses(
    training: Training, preparation: Preparation, options: FitOptions, seed: np.random.SeedSequence
) -> Parsing:
    """Fit terms and grow trees on a sample, to the size that its held-out rows choose."""
    rng, settings = np.random.default_rng(seed), TREES.search
    most_folds = max(count for _, count in settings.folds.n_folds)
    n_trees = settings.n_judges * most_folds * len(training.decided_codes)
    rows = folded_sample(training, preparation, options, rng, settings.folds, n_trees)
    suited, anchor = TREES.groups_per_root_row * len(rows.X) ** 0.5, anchor_of(preparation, options)
    forest = TreeSearch(
        rows,
        training.n_rows,
        preparation.encoding.is_code,
        settings.n_parses if options.n_parses == "auto" else (options.n_parses,),
        min(group_limit(training, options, suited, n_trees), len(rows.X)),
        None if options.sigma == "auto" else options.sigma,
        seed,
        replace(settings, terms=replace(settings.terms, min_level_count=options.min_level_count)),
        partial(training.map, packs_rows=False),
        training,
        anchor,
        None if training.was_sample_whole else training.visit,
    ).run()
    parses = tuple(
        tuple(_as_parse(tree, rows.discount) for tree in trees) for trees in forest.trees
    )
    gaps = forest.neutral, quantiles_of(rows.X)
    return Parsing(parses, forest.calibration, forest.terms, anchor, forest.held_out, *gaps)


def _as_parse(tree: TreeSnapshot, discount: float) -> Parse:
    """The chain counts each copy of a row in full, so a prior must narrow to hold as firmly."""
    scales = tree.slope_scale * discount**0.5, tree.intercept_scale * discount**0.5
    prior = TREES.prior(*scales, tree.gate.n_groups, tree.growth.by_level)
    return Parse(
        tree.warp, tree.gate, prior, tree.growth.on_terms, tree.center, tree.growth.by_level
    )


def separable_parses(
    training: Training, preparation: Preparation, options: FitOptions, seed: np.random.SeedSequence
) -> Parsing:
    """Gather separable groups in a sample, and count the rows of the whole table left over."""
    sample, encoding = training.sample(SEPARABLE.sample_rows), preparation.encoding
    one_hot = LinearColumns.whole(encoding, preparation.scaling)
    clipped, _ = base_columns(one_hot.warp.transform(sample.X))
    max_groups = group_limit(training, options, len(sample) / SEPARABLE.rows_per_group)
    most = int(np.clip(len(sample) // SEPARABLE.rows_per_column, *SEPARABLE.n_columns))

    def gather(job: tuple[int, int]) -> tuple[Warp, SeparableParse]:
        positive, rng = sample.codes == job[1], np.random.default_rng(child_seed(seed, *job))
        kept = strongest_features(encoding, sample.X, positive, sample.weights, most)
        warp = one_hot.composed(
            encoding, clipped.take(np.flatnonzero(np.isin(clipped.sources, kept)))
        )
        columns = warp.transform(sample.X)
        return warp, parse_separable(columns, positive, max_groups, rng, sample.weights)

    width = len(training.decided_codes)
    n_parses = SEPARABLE.n_parses if options.n_parses == "auto" else options.n_parses
    jobs = list(product(range(n_parses), training.decided_codes))
    gathered = zip(jobs, training.map(gather, jobs, packs_rows=False), strict=True)
    parses = [_count_leftovers(training, code, *found) for (_, code), found in gathered]
    return Parsing(tuple(tuple(parses[k : k + width]) for k in range(0, len(parses), width)))


def _count_leftovers(training: Training, code: int, warp: Warp, parse: SeparableParse) -> Parse:
    training.check()
    counts = training.count(lambda X: parse.cells(warp.transform(X)), 2 * len(parse.planes))
    below, above = counts[0::2].sum(axis=0), counts[1::2].sum(axis=0)
    n_leftovers = int(below[code] + above.sum() - above[code])
    return Parse(warp, replace(parse.gate, n_leftovers=n_leftovers), SEPARABLE.prior)
