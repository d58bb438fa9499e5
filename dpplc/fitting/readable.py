"""Fits the models for people to read: one conservative parse, and one hyperplane a piece.

The compact model is that alone. A scorecard has it on top of shared terms.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtr

from dpplc.array_types import Doubles, Singles
from dpplc.features.encoding import Encoding
from dpplc.fitting.defaults import READABLE, SCORECARD, overruled
from dpplc.fitting.laplace import laplace_posterior
from dpplc.fitting.members import Chains, draw_members
from dpplc.fitting.recipe import Fitted, anchor_of, class_directions, folded_sample, new_state
from dpplc.fitting.training import Training
from dpplc.learning.cards import card_of, identified
from dpplc.learning.forest.folds import unit_codes
from dpplc.learning.forest.holdout import HeldOut
from dpplc.learning.readable import readable_tree
from dpplc.learning.readable.tree import Branch, Cut, ReadableParse, as_gate, numbered, substitute
from dpplc.learning.scorecard.search import search_scorecard
from dpplc.learning.screening import strongest_features
from dpplc.learning.unknowns import neutral_values
from dpplc.learning.warps import linear_columns
from dpplc.model.state import ModelState, Posteriors
from dpplc.options import FitOptions
from dpplc.predictor.card import Card, Rules
from dpplc.predictor.gates import TreeGate
from dpplc.predictor.members import Member, Moments
from dpplc.predictor.one_hot import LinearColumns
from dpplc.predictor.terms import Terms
from dpplc.rowstore.preparation import Preparation
from dpplc.sampling.consensus import consensus, piece_draws
from dpplc.sampling.plan import ChainPlan
from dpplc.sampling.posterior import Posterior
from dpplc.sampling.probit import row_products
from dpplc.seeds import child_seed

_RECORDS = {"readable parse": ReadableParse, "branch": Branch, "cut": Cut, "held out": HeldOut}
_SHRINKAGES = np.linspace(1, 0.2, 41)
_SHRUNK_ON_ROWS = 500


def fit_compact(
    training: Training,
    preparation: Preparation,
    anchor: int | None,
    options: FitOptions,
    seed: np.random.SeedSequence,
) -> ModelState:
    """Parse a sample of the rows for each class, and find that parse's posterior from them all."""
    sample, is_whole = training.sample(READABLE.sample_rows), training.was_sample_whole
    sample = sample.take(np.random.default_rng(seed).permutation(len(sample)))
    encoding, codes = preparation.encoding, training.decided_codes
    directions = class_directions(preparation, options, anchor)
    keys = sample.fold_keys if preparation.time_column is None else None
    units = None if keys is None else unit_codes(keys)

    @lru_cache(2)  # classes mostly have the same
    def columns_at(places: tuple[int, ...], monotone: tuple[int, ...]) -> LinearColumns:
        how = np.array(places, np.intp), np.array(monotone, np.int8), READABLE.least_reach
        return linear_columns(encoding, preparation.scaling, sample.X, *how)

    def parse(k: int) -> ReadableParse:
        X, positive = sample.X, sample.codes == codes[k]
        places = strongest_features(encoding, X, positive, sample.weights, READABLE.max_columns)
        columns = columns_at(tuple(places.tolist()), tuple(directions[k].tolist()))
        found = readable_tree(
            columns.warp.transform(X),
            positive,
            _most_leaves(READABLE.max_leaves, options),
            sample.weights,
            units=units,
            may_cut=directions[k, columns.warp.sources] == 0,
            may_mix=np.array([feature.is_number for feature in columns.features(encoding)], bool),
        )
        return ReadableParse(columns, found.tree, names_pieces=True)

    def remembered(k: int) -> ReadableParse:
        return training.remembered(
            f"compact tree, class {codes[k] + 1}", partial(parse, k), _RECORDS
        )

    parses = training.map(remembered, range(len(codes)), packs_rows=False)
    is_sampled = _is_sampled(parses, options)

    def carded(k: int, posterior: Posterior | None) -> tuple[tuple[Member], Card, tuple[Posterior]]:
        own = parses[k]
        if posterior is None:
            find = partial(laplace_posterior, training, sample, is_whole, own, codes[k])
            posterior = training.remembered(f"compact planes, class {codes[k] + 1}", find)
        shrunk_on = own.columns.warp.transform(sample.X), directions[k]
        member, card = _with_card(own, posterior, encoding, shrunk_on)
        return member, replace(card, is_sampled=is_sampled), (posterior,)

    drawn: Sequence[Posterior | None] = [None] * len(codes)
    if is_sampled:
        training.expect(len(codes))
        plans = (READABLE.plan(training.n_rows, p.columns.warp.n_columns, options) for p in parses)
        chains = [
            _chains("compact, ", own, plan, child_seed(seed, code))
            for own, plan, code in zip(parses, plans, codes, strict=True)
        ]
        drawn = [posterior for (posterior,) in draw_members(training, [chains])[1]]
    found = training.map(lambda job: carded(*job), enumerate(drawn))
    members, cards, posteriors = zip(*found, strict=True)
    return new_state(preparation, members, posteriors, cards=cards, anchor=anchor)


def fit_scorecard(
    training: Training, preparation: Preparation, options: FitOptions, seed: np.random.SeedSequence
) -> Fitted:
    """Find terms and segments in a sample, and draw the segments' posterior from all the rows."""
    settings, encoding = SCORECARD.search, preparation.encoding
    settings = replace(
        settings, terms=replace(settings.terms, min_level_count=options.min_level_count)
    )

    def search() -> tuple[Terms, Sequence[ReadableParse], int | None, HeldOut | None, list[Any]]:
        """Return the parts, and the held-out rows: their terms' sums, and each class's columns."""
        rng = np.random.default_rng(child_seed(seed, 0))
        rows = folded_sample(training, preparation, options, rng, settings.folds)
        how = _most_leaves(settings.max_leaves, options), rng, settings
        each = partial(training.map, packs_rows=False)
        terms, parses, sums = search_scorecard(rows, encoding, preparation.scaling, *how, each)
        columns = [parse.columns.warp.transform(rows.X[rows.held_out]) for parse in parses]
        held_out = HeldOut.of(rows, ndtr(sums), sums)
        return terms, parses, anchor_of(preparation, options), held_out, columns

    terms, parses, anchor, held_out, columns = training.remembered("scorecard", search, _RECORDS)
    is_sampled = _is_sampled(parses, options) or options.n_chains != "auto"
    if is_sampled:
        posteriors = _scorecard_chains(training, parses, terms, options, seed)
    else:
        posteriors = _scorecard_planes(training, parses, terms)
    found = [_with_card(own, p, encoding) for own, (p,) in zip(parses, posteriors, strict=True)]
    members = tuple(member for member, _ in found)
    cards = tuple(replace(card, is_sampled=is_sampled) for _, card in found)
    if held_out is not None and held_out.sums is not None:
        # The few hyperplanes have seen these rows, but the terms have not.
        added = []
        for (member,), X in zip(members, columns, strict=True):
            assert isinstance(member.gate, TreeGate)
            planes = member.moments.means[member.gate.route(X)]
            added.append(row_products(X, planes[:, :-1]) + planes[:, -1])
        held_out = replace(held_out, pooled=ndtr(held_out.sums + np.transpose(added)), sums=None)
    neutral, fields = neutral_values(terms, training.n_features), {"terms": terms, "anchor": anchor}
    return new_state(preparation, members, posteriors, neutral, cards=cards, **fields), held_out


def _is_sampled(parses: Sequence[ReadableParse], options: FitOptions) -> bool:
    """Chains draw the pieces only if an option speaks of them, or a checkpoint had begun one."""
    asked = options.sampler, options.sigma, options.concentration, options.n_draws, options.n_warmup
    return set(asked) != {"auto"} or not all(own.names_pieces for own in parses)


def _scorecard_chains(
    training: Training,
    parses: Sequence[ReadableParse],
    terms: Terms,
    options: FitOptions,
    seed: np.random.SeedSequence,
) -> Posteriors:
    plan = overruled(SCORECARD.plan, options)
    count = SCORECARD.n_chains if options.n_chains == "auto" else options.n_chains
    chains = [
        _chains("scorecard, ", parse, plan, child_seed(seed, 1, code), count)
        for parse, code in zip(parses, training.decided_codes, strict=True)
    ]
    return draw_members(training, [chains], terms)[1]


def _scorecard_planes(
    training: Training, parses: Sequence[ReadableParse], terms: Terms
) -> Posteriors:
    sample, codes = training.sample(SCORECARD.search.sample_rows), training.decided_codes
    find = partial(laplace_posterior, training, sample, training.was_sample_whole)
    n_draws = SCORECARD.n_chains * SCORECARD.plan.n_draws

    def planes(k: int) -> tuple[Posterior]:
        own = partial(find, parses[k], codes[k], terms.for_places(np.array([k]))[0], n_draws)
        return (training.remembered(f"scorecard planes, class {codes[k] + 1}", own),)

    return tuple(training.map(planes, range(len(codes))))


def _chains(
    name: str, parse: ReadableParse, plan: ChainPlan, seed: np.random.SeedSequence, count: int = 1
) -> Chains:
    warp = parse.columns.warp
    return Chains(name, warp, as_gate(numbered(parse.tree), warp.n_columns), plan, seed, count)


def _most_leaves(most: int, options: FitOptions) -> int:
    return most if options.max_groups == "auto" else min(options.max_groups, most)


def _shrinkage(draws: Doubles, X: Singles) -> float:
    """Return the multiple of the mean draw that predicts most nearly as all the draws do.

    Where the rows are nearly separable, the mean by itself is far surer than the posterior is.
    """
    drawn = X[:_SHRUNK_ON_ROWS] @ draws[:, :-1].T + draws[:, -1]
    margins = drawn.mean(axis=1)
    wanted = ndtr(margins / np.sqrt(1 + drawn.var(axis=1)))

    def fit(place: int) -> float:
        tried = _SHRINKAGES[place] * margins
        return float(log_ndtr(tried) @ wanted + log_ndtr(-tried) @ (1 - wanted))

    # The fit is concave, and its peak is mostly at one of the first multiples.
    best, last = 0, fit(0)
    while best + 1 < len(_SHRINKAGES) and last < (last := fit(best + 1)):
        best += 1
    return float(_SHRINKAGES[best])


def _with_card(
    parse: ReadableParse,
    posterior: Posterior,
    encoding: Encoding,
    shrunk_on: tuple[Singles, NDArray[np.int8]] | None = None,
) -> tuple[tuple[Member], Card]:
    """Return the member that has one plane for each consensus piece, and its card.

    Given some rows' columns and the features' directions, the planes are shrunk and kept to those.
    """
    columns, pieces = parse.columns, consensus(posterior)
    draws, first_group = piece_draws(posterior, pieces), np.unique(pieces, return_index=True)[1]
    # The leaves of each piece go to its first group, which joins neighbours.
    joined = substitute(numbered(parse.tree), lambda group: int(first_group[pieces[group]]))
    gate, planes = as_gate(joined, columns.warp.n_columns), draws.mean(axis=0)
    if not parse.is_raw:
        if shrunk_on is not None:
            X, reached = shrunk_on[0], pieces[gate.route(shrunk_on[0])]
            planes *= [[_shrinkage(draws[:, c], X[reached == c])] for c in range(len(planes))]
            planes[:, :-1] *= planes[:, :-1] * shrunk_on[1][columns.warp.sources] >= 0
        how = encoding, columns, Rules.of(gate, columns), pieces
        planes, draws = identified(planes, *how), identified(draws, *how)
    member = Member(columns.warp, gate, Moments.exact(planes[pieces]))
    return (member,), card_of(columns, member, pieces, posterior.group_sizes, draws)
