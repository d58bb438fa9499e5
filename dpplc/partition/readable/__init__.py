"""The parse for people to read: a few hard cuts, each on one column or on up to three numbers.

It minimises a description length: minus the log evidence of each piece, plus the nats that name
each cut. Nothing in it is random.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dpplc.partition.readable.growth import SEARCH, CutRows, grow
from dpplc.partition.readable.hinges import hinged_trees
from dpplc.partition.readable.pruning import PrunedTree, Pruner
from dpplc.sampling.probit import Floats, SignedRows, fit_plane


def readable_tree(
    X: NDArray[np.floating],
    positive: NDArray[np.bool_],
    max_leaves: int,
    weights: Floats | None = None,
    *,
    offsets: Floats | None = None,
    may_cut: NDArray[np.bool_] | bool = True,
    may_mix: NDArray[np.bool_] | bool = True,
) -> PrunedTree:
    """Parse columns of modest size. Leaves that one plane suits share a number.

    By column, ``may_cut`` says which a cut may read, and ``may_mix`` which it may add together.
    """
    if weights is not None:
        weights = weights * min(1, SEARCH.most_weight / weights.sum(dtype=np.float64))
    signed = SignedRows.of(X, positive, weights)
    if offsets is not None:
        signed = replace(signed, offsets=np.where(positive, offsets, -offsets))
    mixed = np.broadcast_to(np.logical_and(may_cut, may_mix), X.shape[1])
    rows = CutRows(X.astype(np.float64) * may_cut, mixed)
    root = fit_plane(signed)
    min_gain = max(SEARCH.min_gain, SEARCH.min_gain_share * root.loss)
    tree, planes = grow(rows, signed, root, max_leaves if X.shape[1] else 1, min_gain)
    grown = Pruner(rows, signed, planes, min_gain).prune_and_merge(tree)
    hinged = hinged_trees(rows, signed, grown, max_leaves, min_gain)
    return min([grown, *hinged], key=lambda parse: parse.cost)
