"""The parse for people to read: a few hard cuts, each on one column or on up to three numbers.

It minimises a description length: minus the log evidence of each piece, plus the nats that name
each cut. The same rows always give the same parse.
"""

import numpy as np
from numpy.typing import NDArray

from dpplc._core.trees.planes import Plane, ProbitRows
from dpplc.array_types import Floats
from dpplc.learning.readable.growth import SEARCH, CutRows, grow
from dpplc.learning.readable.hinges import hinged_trees
from dpplc.learning.readable.pruning import PrunedTree, Pruner
from dpplc.sampling.probit import derivatives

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
    rows = ProbitRows(X, positive, weights, offsets)
    root = rows.fit()
    if units is not None:
        rows, root = _beside_units(rows, 0 if offsets is None else offsets, root, units)
    may_cut = np.broadcast_to(may_cut, X.shape[1])
    table = CutRows(rows, may_cut, may_cut & may_mix)
    min_gain = max(SEARCH.min_gain, SEARCH.min_gain_share * root.loss)
    tree, planes = grow(table, root, max_leaves if X.shape[1] else 1, min_gain)
    if len(planes) == 1:
        return PrunedTree(tree, planes, root.cost + min_gain)
    grown = Pruner(table, planes, min_gain).prune_and_merge(tree)
    hinged = hinged_trees(table, grown, max_leaves, min_gain)
    return min([grown, *hinged], key=lambda parse: parse.cost)


def _beside_units(
    rows: ProbitRows, offsets: Floats | float, plane: Plane, units: NDArray[np.int32]
) -> tuple[ProbitRows, Plane]:
    """Return the rows with each unit's random intercept in their offsets, and their plane then."""
    effects, variance = np.zeros(units.max() + 1), 1.0
    for _ in range(_UNIT_ROUNDS):
        margins = rows.X @ plane.weights[:-1] + plane.weights[-1] + offsets + effects[units]
        slopes, by_row = derivatives(rows.signs * margins)
        curvatures = np.bincount(units, rows.counts * by_row)
        pulls = np.bincount(units, rows.counts * rows.signs * slopes) - effects / variance
        effects += pulls / (curvatures + 1 / variance)
        determined = np.sum(curvatures / (curvatures + 1 / variance))
        variance = float((effects @ effects + 0.01) / (determined + 1))  # MacKay's update
        rows = ProbitRows(rows.X, rows.signs > 0, rows.counts, offsets + effects[units])
        plane = rows.fit(None, plane)
    return rows, plane
