"""Fits the models for people to read: one conservative parse, and one hyperplane a piece.

The compact model is that alone. A scorecard has it on top of shared terms.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, ndtr

from dpplc.fitting.defaults import READABLE, SCORECARD, TREES, overruled
from dpplc.fitting.training import Training
from dpplc.model.consensus import consensus, piece_draws
from dpplc.model.ensemble import Ensemble, Member
from dpplc.model.rules import identified_pieces
from dpplc.model.state import ModelState
from dpplc.options import FitOptions
from dpplc.partition.forest.folds import fold_rows
from dpplc.partition.readable import readable_tree
from dpplc.partition.readable.columns import LinearColumns, linear_warp, screen_features
from dpplc.partition.readable.tree import Branch, Cut, Node, as_gate, leaves, numbered, substitute
from dpplc.partition.scorecard.search import search_scorecard
from dpplc.partition.terms import Terms
from dpplc.partition.warp import Warp
from dpplc.rowstore.preparation import Preparation
from dpplc.sampling.moments import Moments
from dpplc.sampling.posterior import Posterior
from dpplc.seeds import child_seed

Floats = NDArray[np.float64]

_RECORDS = {"branch": Branch, "cut": Cut}
_SHRINKAGES = np.linspace(1, 0.2, 41)
_SHRUNK_ON_ROWS = 500


def fit_compact(
    training: Training, state: ModelState, options: FitOptions, seed: np.random.SeedSequence
) -> Ensemble:
    """Parse a sample of the rows for each class, and draw that parse's posterior from them all."""
    sample = training.sample(READABLE.sample_rows)
    sample = sample.take(np.random.default_rng(seed).permutation(len(sample)))
    encoding = state.encoding
    monotone = encoding.directions(options.monotone)

    def parse(code: int) -> tuple[Warp | None, Node]:
        positive = sample.codes == code
        residuals = positive - np.average(positive, weights=sample.weights)
        residuals *= 1 if sample.weights is None else sample.weights
        features = screen_features(encoding, sample.X, residuals, READABLE.max_columns)
        warp = linear_warp(encoding, sample.X, features, monotone, READABLE.least_reach)
        found = readable_tree(
            warp.transform(sample.X),
            positive,
            _most_leaves(READABLE.max_leaves, options),
            sample.weights,
            may_cut=monotone[warp.sources] == 0,
            may_mix=LinearColumns.of(encoding, state.scaling, warp).is_number(encoding),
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
            signs = monotone[warp.sources] * (1 if code == training.decided_codes[-1] else -1)
            planes[:, :-1] *= planes[:, :-1] * signs >= 0
            columns = LinearColumns.of(encoding, state.scaling, warp)
            planes = identified_pieces(planes, gate, partition, encoding, columns)
        return (_member(warp, tree, posterior, partition, planes),)

    return Ensemble(training.n_features, tuple(training.map(fit_class, training.decided_codes)))


def fit_scorecard(
    training: Training,
    preparation: Preparation,
    monotone: NDArray[np.int8],
    options: FitOptions,
    seed: np.random.SeedSequence,
) -> Ensemble:
    """Find terms and segments in a sample, and draw the segments' posterior from all the rows."""
    settings, encoding = SCORECARD.search, preparation.encoding

    def search() -> tuple[Terms, list[tuple[Warp, Node]]]:
        sample = training.sample(TREES.sample_size(training.values_a_row))
        rng = np.random.default_rng(child_seed(seed, 0))
        rows = fold_rows(sample.X, sample.codes, sample.weights, rng, settings.folds, monotone)
        most, each = _most_leaves(settings.max_leaves, options), training.map
        return search_scorecard(
            rows, encoding, most, rng, settings, partial(each, packs_rows=False)
        )

    terms, parses = training.remembered("scorecard", search, _RECORDS)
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
        columns = LinearColumns.of(encoding, preparation.scaling, warp)
        planes = identified_pieces(planes, gate, partition, encoding, columns)
        return (_member(warp, tree, posterior, partition, planes),)

    members = rows.map(fit_class, range(len(parses)))
    return Ensemble(training.n_features, tuple(members), None, terms)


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
