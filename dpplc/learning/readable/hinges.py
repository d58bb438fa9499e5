"""Hinging hyperplanes (Breiman, 1993): each row takes the lowest of a few planes, or the highest.

A greedy tree cuts before it knows its planes, so around a convex region its pieces miss one another
at the corners. Here every cut lies where two planes meet, and needs no nats to place it.
"""

from collections.abc import Iterator

import numpy as np

from dpplc._core.trees.planes import Plane
from dpplc.array_types import Floats
from dpplc.learning.readable.growth import SEARCH, CutRows, description_length
from dpplc.learning.readable.pruning import PrunedTree
from dpplc.learning.readable.tree import Branch, Cut, Node, cuts, leaves, route, rows_of


def hinged_trees(
    table: CutRows, start: PrunedTree, max_leaves: int, min_gain: float
) -> Iterator[PrunedTree]:
    """Refit a tree's busiest planes as hinges: two of them, then three, while the leaves allow."""
    used = sorted((start.planes[piece] for piece in set(leaves(start.tree))), key=lambda p: -p.loss)
    for count in range(2, min(len(used), max_leaves.bit_length()) + 1):
        planes = used[:count]
        losses = np.array([table.rows.losses(plane) for plane in planes])
        margins = np.array([_margins(plane, table) for plane in planes])
        loss, sign = min(
            (np.take_along_axis(losses, (sign * margins).argmax(axis=0)[None], 0).sum(), sign)
            for sign in (1, -1)
        )
        if loss < SEARCH.hinge_screen * start.cost and (tree := _settle(planes, sign, table)):
            naming = sum(description_length(cut, 1) for cut in cuts(tree))
            yield PrunedTree(tree, planes, sum(plane.cost + min_gain for plane in planes) + naming)


def _settle(planes: list[Plane], sign: int, table: CutRows) -> Node | None:
    """Move the cuts to the planes and refit the planes, in place, a few times over."""
    for _ in range(SEARCH.hinge_rounds):
        if (tree := _tournament(planes, 0, 1, sign, table)) is None:
            return None
        pieces = route(tree, table.rows.X)
        if np.bincount(pieces, table.rows.counts, len(planes)).min() < SEARCH.min_leaf_rows:
            return None
        planes[:] = (table.rows.fit(rows_of(pieces == k), plane) for k, plane in enumerate(planes))
    return tree


def _tournament(
    planes: list[Plane], leader: int, rival: int, sign: int, table: CutRows
) -> Node | None:
    """Return the tree that finds which plane, times the sign, is highest, from this rival on."""
    if rival == len(planes):
        return leader
    low, high = (planes[k] for k in (leader, rival)[::sign])
    cut = _intersection(low, high, table)
    left, right = (_tournament(planes, each, rival + 1, sign, table) for each in (leader, rival))
    return None if cut is None or left is None or right is None else Branch(cut, left, right)


def _intersection(low: Plane, high: Plane, table: CutRows) -> Cut | None:
    """Return the cut past which one plane is above another, if a short one is near it.

    It goes through the corner: the rows on which both planes are most in doubt.
    """
    apart = high.weights - low.weights
    doubts = np.sqrt((high.covariance + low.covariance).diagonal())
    slopes = (apart * (np.abs(apart) > SEARCH.hinge_z * doubts))[:-1]
    forms = [slopes * (form != 0) for form in table.short_forms(slopes)]
    kept = max(forms, key=np.linalg.norm, default=None)
    if kept is None or kept @ kept < SEARCH.min_intersection_share * (slopes @ slopes):
        return None
    distances = _margins(low, table) ** 2 + _margins(high, table) ** 2
    corner = np.average(table.rows.X, axis=0, weights=np.exp(distances.min() - distances))
    unit = np.abs(kept).max()
    return Cut(kept / unit, float((kept - apart[:-1]) @ corner - apart[-1]) / unit)


def _margins(plane: Plane, table: CutRows) -> Floats:
    return table.rows.X @ plane.weights[:-1].astype(np.float32) + plane.weights[-1]
