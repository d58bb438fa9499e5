"""Fits the model for people to read: one conservative parse, and one hyperplane a piece."""

from itertools import count

import numpy as np

from dpplc.fitting.defaults import READABLE
from dpplc.fitting.training import Training
from dpplc.model.compact import consensus_planes
from dpplc.model.ensemble import Ensemble, Member
from dpplc.options import FitOptions
from dpplc.partition.readable import readable_tree
from dpplc.partition.readable.tree import Branch, Cut, Node, as_gate, leaves, substitute
from dpplc.sampling.moments import Moments
from dpplc.sampling.posterior import Posterior
from dpplc.seeds import child_seed


def fit_compact(training: Training, options: FitOptions, seed: np.random.SeedSequence) -> Ensemble:
    """Parse a sample of the rows for each class, and draw that parse's posterior from them all."""
    sample = training.sample(READABLE.sample_rows)
    sample = sample.take(np.random.default_rng(seed).permutation(len(sample)))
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
            as_gate(tree, training.n_features).route,
            len(leaves(tree)),
            code,
            plan,
            child_seed(seed, code),
            f"compact, class {code + 1}",
        )
        return (_member(tree, posterior),)

    return Ensemble(training.n_features, tuple(training.map(fit_class, training.decided_codes)))


def _member(tree: Node, posterior: Posterior) -> Member:
    """Send the leaves of each consensus piece to its first group, which joins neighbours."""
    partition, planes = consensus_planes(posterior)
    _, first_group = np.unique(partition, return_index=True)
    joined = substitute(tree, lambda group: int(first_group[partition[group]]))
    return Member(as_gate(joined, planes.shape[1] - 1), Moments.exact(planes[partition]), posterior)
