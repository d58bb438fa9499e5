"""Fits the models for people to read: one conservative parse, and one hyperplane a piece.

The compact model is that alone. A scorecard has it on top of shared terms.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtr

from dpplc.fitting.defaults import READABLE, SCORECARD, overruled
from dpplc.fitting.recipe import Fitted, anchor_of, class_directions, folded_sample
from dpplc.fitting.training import Training
from dpplc.model.consensus import consensus, piece_draws
from dpplc.model.ensemble import Ensemble, Member
from dpplc.model.rules import identified_pieces
from dpplc.options import FitOptions
from dpplc.partition.forest.folds import unit_codes
from dpplc.partition.forest.holdout import HeldOut
from dpplc.partition.gates import TreeGate
from dpplc.partition.readable import readable_tree
from dpplc.partition.readable.columns import LinearColumns, linear_warp, screen_features
from dpplc.partition.readable.tree import Branch, Cut, Node, as_gate, leaves, numbered, substitute
from dpplc.partition.scorecard.search import search_scorecard
from dpplc.partition.terms import Terms
from dpplc.partition.unknowns import neutral_values
from dpplc.partition.warp import Warp
from dpplc.rowstore.preparation import Preparation
from dpplc.sampling.moments import Moments
from dpplc.sampling.posterior import Posterior
from dpplc.seeds import child_seed

Floats = NDArray[np.float64]

_RECORDS = {"branch": Branch, "cut": Cut, "held out": HeldOut}
_SHRINKAGES = np.linspace(1, 0.2, 41)
_SHRUNK_ON_ROWS = 500


def fit_compact(
    training: Training,
    preparation: Preparation,
    anchor: int | None,
    options: FitOptions,
    seed: np.random.SeedSequence,
) -> Fitted:
    """Parse a sample of the rows for each class, and draw that parse's posterior from them all."""
    sample = training.sample(READABLE.sample_rows)
    sample = sample.take(np.random.default_rng(seed).permutation(len(sample)))
    encoding, scaling = preparation.encoding, preparation.scaling
    directions = class_directions(preparation, options, anchor)
    keys = sample.fold_keys if preparation.time_column is None else None
    units = None if keys is None else unit_codes(keys)
    by_class = dict(zip(training.decided_codes, directions, strict=True))

    def parse(code: int) -> tuple[Warp | None, Node]:
        positive, monotone = sample.codes == code, by_class[code]
        residuals = positive - np.average(positive, weights=sample.weights)
        residuals *= 1 if sample.weights is None else sample.weights
        features = screen_features(encoding, sample.X, residuals, READABLE.max_columns)
        warp = linear_warp(encoding, sample.X, features, monotone, READABLE.least_reach)
        found = readable_tree(
            warp.transform(sample.X),
            positive,
            _most_leaves(READABLE.max_leaves, options),
            sample.weights,
            units=units,
            may_cut=monotone[warp.sources] == 0,
            may_mix=LinearColumns.of(encoding, scaling, warp).is_number(encoding),
        )
        return warp, numbered(found.tree)

    def fit_class(code: int) -> tuple[Member]:
        # A checkpoint of format 1 has no warp, and keeps the plain mean planes that it had.
        warp, tree = training.remembered(
            f"compact tree, class {code + 1}", partial(parse, code), _RECORDS
        )
        X = np.asarray(sample.X) if warp is None else warp.transform(sample.X)
        gate = as_gate(tree, X.shape[1])
        posterior = training.posterior(
            gate.route,
            len(leaves(tree)),
            code,
            READABLE.plan(training.n_rows, X.shape[1], options),
            child_seed(seed, code),
            f"compact, class {code + 1}",
            warp=None if warp is None else warp.transform,
        )
        partition = consensus(posterior)
        draws = piece_draws(posterior, partition)
        planes, pieces = draws.mean(axis=0), partition[gate.route(X)]
        if warp is not None:
            planes *= [[_shrinkage(draws[:, c], X[pieces == c])] for c in range(len(planes))]
            planes[:, :-1] *= planes[:, :-1] * by_class[code][warp.sources] >= 0
            columns = LinearColumns.of(encoding, scaling, warp)
            planes = identified_pieces(planes, gate, partition, encoding, columns)
        return (_member(warp, tree, posterior, partition, planes),)

    members = tuple(training.map(fit_class, training.decided_codes))
    return Fitted(Ensemble(training.n_features, members, anchor=anchor))


def fit_scorecard(
    training: Training, preparation: Preparation, options: FitOptions, seed: np.random.SeedSequence
) -> Fitted:
    """Find terms and segments in a sample, and draw the segments' posterior from all the rows."""
    settings, encoding = SCORECARD.search, preparation.encoding

    settings = replace(
        settings, terms=replace(settings.terms, min_level_count=options.min_level_count)
    )

    def search() -> tuple[Terms, list[tuple[Warp, Node]], int | None, HeldOut | None, list[Any]]:
        """Return the card, and the held-out rows: their terms' sums, and each class's columns."""
        rng = np.random.default_rng(child_seed(seed, 0))
        rows = folded_sample(training, preparation, options, rng, settings.folds)
        most = _most_leaves(settings.max_leaves, options)
        each = partial(training.map, packs_rows=False)
        terms, parses, sums = search_scorecard(rows, encoding, most, rng, settings, each)
        columns = [warp.transform(rows.X[rows.held_out]) for warp, _ in parses]
        held_out = HeldOut.of(rows, ndtr(sums), sums)
        return terms, parses, anchor_of(preparation, options), held_out, columns

    terms, parses, anchor, held_out, columns = training.remembered("scorecard", search, _RECORDS)
    rows = training.extended(terms.extend)

    def fit_class(k: int) -> tuple[Member]:
        code, (warp, tree) = training.decided_codes[k], parses[k]
        gate = as_gate(tree, warp.n_columns)
        posterior = rows.posterior(
            gate.route,
            len(leaves(tree)),
            code,
            overruled(SCORECARD.plan, options),
            child_seed(seed, 1, code),
            f"scorecard, class {code + 1}",
            SCORECARD.n_chains if options.n_chains == "auto" else options.n_chains,
            warp=warp.with_copy_of(training.n_features + k).transform,
            has_offset=True,
        )
        partition = consensus(posterior)
        planes = piece_draws(posterior, partition).mean(axis=0)
        linear = LinearColumns.of(encoding, preparation.scaling, warp)
        planes = identified_pieces(planes, gate, partition, encoding, linear)
        return (_member(warp, tree, posterior, partition, planes),)

    members = rows.map(fit_class, range(len(parses)))
    if held_out is not None and held_out.sums is not None:
        # the few hyperplanes have seen these rows, but the terms have not
        added = [_margins(member, X) for (member,), X in zip(members, columns, strict=True)]
        held_out = replace(held_out, pooled=ndtr(held_out.sums + np.transpose(added)), sums=None)
    ensemble = Ensemble(training.n_features, tuple(members), None, terms, anchor)
    return Fitted(ensemble, held_out, neutral_values(terms, training.n_features))


def _margins(member: Member, columns: NDArray[np.float32]) -> Floats:
    assert isinstance(member.gate, TreeGate)
    planes = member.moments.means[member.gate.route(columns)]
    return np.einsum("ia,ia->i", columns, planes[:, :-1]) + planes[:, -1]


def _most_leaves(most: int, options: FitOptions) -> int:
    return most if options.max_groups == "auto" else min(options.max_groups, most)


def _shrinkage(draws: Floats, X: NDArray[np.float32]) -> float:
    """Return the multiple of the mean draw that predicts most nearly as all the draws do.

    Where the rows are nearly separable, the mean by itself is far surer than the posterior is.
    """
    drawn = X[:_SHRUNK_ON_ROWS] @ draws[:, :-1].T + draws[:, -1]
    margins = drawn.mean(axis=1)
    wanted = ndtr(margins / np.sqrt(1 + drawn.var(axis=1)))
    tried = np.outer(_SHRINKAGES, margins)
    return _SHRINKAGES[np.argmax(log_ndtr(tried) @ wanted + log_ndtr(-tried) @ (1 - wanted))]


def _member(
    warp: Warp | None, tree: Node, posterior: Posterior, partition: NDArray[np.intp], planes: Floats
) -> Member:
    """Send the leaves of each consensus piece to its first group, which joins neighbours."""
    _, first_group = np.unique(partition, return_index=True)
    joined = substitute(tree, lambda group: int(first_group[partition[group]]))
    gate = as_gate(joined, planes.shape[1] - 1)
    return Member(gate, Moments.exact(planes[partition]), posterior, warp)
