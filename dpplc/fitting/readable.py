"""Fits the model for people to read: one conservative parse, and one hyperplane a piece."""

from itertools import count

import numpy as np

from dpplc.fitting.defaults import decided_codes, overruled
from dpplc.fitting.training import Training
from dpplc.model.compact import consensus_planes
from dpplc.model.ensemble import Ensemble, Member
from dpplc.options import FitOptions
from dpplc.partition.readable import readable_tree
from dpplc.partition.readable.tree import Branch, Cut, Node, as_gate, leaves, substitute
from dpplc.sampling.moments import Moments
from dpplc.sampling.plan import ChainPlan, Prior, Scale
from dpplc.sampling.posterior import Posterior
from dpplc.seeds import child_seed

_MAX_LEAVES = 12
_PARSED_ROWS = 5000
# Every fit pays for this chain, so it is long only where rows are few.
_N_WARMUP, _FEWEST_DRAWS, _MOST_DRAWS = 15, 30, 200
_ROW_SWEEPS = 400_000
_PRIOR = Prior(
    concentration_shape=1.0, slopes=Scale(1.0, 1.0), feature_spread=1.0, intercept=Scale(2.0, 1.0)
)


def fit_compact(training: Training, options: FitOptions, seed: np.random.SeedSequence) -> Ensemble:
    """Parse a sample of the rows for each class, and draw that parse's posterior from them all."""
    sample = training.sample(_PARSED_ROWS)
    order = np.random.default_rng(seed).permutation(len(sample.X))
    X, codes = sample.X[order], sample.codes[order]
    most = _MAX_LEAVES if options.max_groups == "auto" else min(options.max_groups, _MAX_LEAVES)
    plan = _plan(training, options)

    def parse(code: int) -> Node:
        groups = count()
        return substitute(readable_tree(X, codes == code, most), lambda _: next(groups))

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

    return Ensemble(training.n_features, tuple(training.map(fit_class, decided_codes(training))))


def _plan(training: Training, options: FitOptions) -> ChainPlan:
    n_draws = min(max(_ROW_SWEEPS // training.n_rows, _FEWEST_DRAWS), _MOST_DRAWS)
    return overruled(ChainPlan(n_warmup=_N_WARMUP, n_draws=n_draws, prior=_PRIOR), options)


def _member(tree: Node, posterior: Posterior) -> Member:
    """Send the leaves of each consensus piece to its first group, which joins neighbours."""
    partition, planes = consensus_planes(posterior)
    _, first_group = np.unique(partition, return_index=True)
    joined = substitute(tree, lambda group: int(first_group[partition[group]]))
    return Member(as_gate(joined, planes.shape[1] - 1), Moments.exact(planes[partition]), posterior)
