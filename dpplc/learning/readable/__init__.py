"""The parse for people to read: a few hard cuts, each on one column or on up to three numbers.

It minimises a description length: minus the log evidence of each piece, plus the nats that name
each cut. Nothing in it is random.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Floats
from dpplc.learning.readable.growth import SEARCH, CutRows, grow
from dpplc.learning.readable.hinges import hinged_trees
from dpplc.learning.readable.pruning import PrunedTree, Pruner
from dpplc.sampling.probit import Plane, SignedRows, derivatives, fit_plane

_UNIT_ROUNDS = 12


def readable_tree(
    X: Floats,
    positive: NDArray[np.bool_],
    max_leaves: int,
    weights: Floats | None = None,
    *,
    offsets: Floats | None = None,
    units: NDArray[np.int32] | None = None,
    may_cut: NDArray[np.bool_] | bool = True,
    may_mix: NDArray[np.bool_] | bool = True,
) -> PrunedTree:
    """Parse columns of modest size. Leaves that one plane suits share a number.

    By column, ``may_cut`` says which a cut may read, and ``may_mix`` which it may add together.
    Rows of one of the ``units`` share an effect, so that no cut is made just to tell units apart.
    """
    if weights is not None:
        weights = weights * min(1, SEARCH.most_weight / weights.sum(dtype=np.float64))
    signed = SignedRows.of(X, positive, weights)
    if offsets is not None:
        signed = replace(signed, offsets=np.where(positive, offsets, -offsets))
    mixed = np.broadcast_to(np.logical_and(may_cut, may_mix), X.shape[1])
    rows = CutRows(X.astype(np.float64) * may_cut, mixed)
    root = fit_plane(signed)
    if units is not None:
        signed, root = _beside_units(signed, root, units)
    min_gain = max(SEARCH.min_gain, SEARCH.min_gain_share * root.loss)
    tree, planes = grow(rows, signed, root, max_leaves if X.shape[1] else 1, min_gain)
    grown = Pruner(rows, signed, planes, min_gain).prune_and_merge(tree)
    hinged = hinged_trees(rows, signed, grown, max_leaves, min_gain)
    return min([grown, *hinged], key=lambda parse: parse.cost)


def _beside_units(
    signed: SignedRows, plane: Plane, units: NDArray[np.int32]
) -> tuple[SignedRows, Plane]:
    """Return the rows with each unit's random intercept in their offsets, and their plane then."""
    signs, given = signed.rows[:, -1], 0 if signed.offsets is None else signed.offsets
    effects, variance = np.zeros(units.max() + 1), 1.0
    for _ in range(_UNIT_ROUNDS):
        slopes, by_row = derivatives(signed.margins(plane.weights))
        curvatures = np.bincount(units, signed.counts * by_row)
        pulls = np.bincount(units, signed.counts * signs * slopes) - effects / variance
        effects += pulls / (curvatures + 1 / variance)
        determined = np.sum(curvatures / (curvatures + 1 / variance))
        variance = float((effects @ effects + 0.01) / (determined + 1))  # MacKay's update
        signed = replace(signed, offsets=given + signs * effects[units])
        plane = fit_plane(signed, plane)
    return signed, plane
