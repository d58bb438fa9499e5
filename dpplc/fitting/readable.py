"""Fits the model for people to read: one conservative parse, and one hyperplane a piece."""

from dataclasses import replace
from itertools import count

import numpy as np
from numpy.typing import NDArray

from dpplc.features.encoding import Encoding
from dpplc.features.scaling import SCALED_LIMIT, Scaling
from dpplc.fitting.defaults import READABLE
from dpplc.fitting.training import Training
from dpplc.model.compact import consensus_planes
from dpplc.model.ensemble import Ensemble, Member
from dpplc.model.state import ModelState
from dpplc.options import FitOptions
from dpplc.partition.readable import readable_tree
from dpplc.partition.readable.tree import Branch, Cut, Node, as_gate, leaves, substitute
from dpplc.partition.warp import Warp
from dpplc.rowstore.blocks import Block, Transform
from dpplc.sampling.moments import Moments
from dpplc.sampling.posterior import Posterior
from dpplc.seeds import child_seed


def with_compact(
    state: ModelState, training: Training, options: FitOptions, seed: np.random.SeedSequence
) -> ModelState:
    """Return the state of a parsed model with its compact model added."""
    sample = training.sample(READABLE.sample_rows)
    if not state.encoding.one_hot:
        return replace(state, compact=_fit_compact(training, sample, None, options, seed))
    warp, scaling = _one_hot(state.encoding, state.scaling, sample.X)
    sample = replace(sample, X=warp.transform(sample.X))
    compact = _fit_compact(training, sample, warp.transform, options, seed)
    return replace(state, compact=compact, compact_scaling=scaling)


def _one_hot(encoding: Encoding, scaling: Scaling, X: NDArray[np.float32]) -> tuple[Warp, Scaling]:
    """Return the warp from scaled rows with codes to scaled one-hot rows, and their scaling."""
    sources, codes = encoding.one_hot_sources
    is_indicator = ~np.isnan(codes)
    line, peak = np.array([-SCALED_LIMIT, SCALED_LIMIT]), np.array([0.0, 1.0, 0.0])
    curves = [(line, line) if np.isnan(code) else (code + np.arange(-1, 2), peak) for code in codes]
    warp = Warp.of_curves(sources.tolist(), curves)
    shares = np.where(is_indicator, warp.transform(X).mean(axis=0), 0)
    warp = replace(warp, offsets=-np.where(is_indicator, shares, np.float32(SCALED_LIMIT)))
    return warp, Scaling(scaling.center[sources] + shares, scaling.scale[sources])


def _fit_compact(
    training: Training,
    sample: Block,
    warp: Transform | None,
    options: FitOptions,
    seed: np.random.SeedSequence,
) -> Ensemble:
    """Parse a sample of the rows for each class, and draw that parse's posterior from them all."""
    sample = sample.take(np.random.default_rng(seed).permutation(len(sample)))
    n_features = sample.X.shape[1]
    most = READABLE.max_leaves
    most = most if options.max_groups == "auto" else min(options.max_groups, most)
    plan = READABLE.plan(training.n_rows, options)

    def parse(code: int) -> Node:
        groups = count()
        tree = readable_tree(sample.X, sample.codes == code, most, sample.weights)
        return substitute(tree, lambda _: next(groups))

    def fit_class(code: int) -> tuple[Member]:
        tree = training.remembered(
            f"compact tree, class {code + 1}", lambda: parse(code), {"branch": Branch, "cut": Cut}
        )
        posterior = training.posterior(
            as_gate(tree, n_features).route,
            len(leaves(tree)),
            code,
            plan,
            child_seed(seed, code),
            f"compact, class {code + 1}",
            warp=warp,
        )
        return (_member(tree, posterior),)

    return Ensemble(n_features, tuple(training.map(fit_class, training.decided_codes)))


def _member(tree: Node, posterior: Posterior) -> Member:
    """Send the leaves of each consensus piece to its first group, which joins neighbours."""
    partition, planes = consensus_planes(posterior)
    _, first_group = np.unique(partition, return_index=True)
    joined = substitute(tree, lambda group: int(first_group[partition[group]]))
    return Member(as_gate(joined, planes.shape[1] - 1), Moments.exact(planes[partition]), posterior)
