"""Grows the readable tree, best cut first, while the evidence pays for each."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr

from dpplc.parsing.readable.cuts import place, price, propose, short_forms
from dpplc.parsing.readable.planes import Floats, Plane, fit_plane
from dpplc.parsing.readable.tree import Branch, Cut, Node, leaves, route, substitute

_N_PROPOSALS = 2
_N_ADJUSTMENTS = 2
_MIN_LEAF_ROWS = 20


@dataclass(frozen=True)
class _Split:
    cut: Cut
    goes_right: NDArray[np.bool_]
    left: Plane
    right: Plane
    gain: float


def grow(
    X: Floats, signed: Floats, tree: Node, start: Plane, max_leaves: int, min_gain: float
) -> tuple[Node, list[Plane]]:
    """Grow a tree whose leaves count from 0; return it, and the plane that each leaf names."""
    reached = route(tree, X)
    members = [np.flatnonzero(reached == leaf) for leaf in leaves(tree)]
    planes = [fit_plane(signed[rows], start) for rows in members]
    splits: dict[int, _Split | None] = {}
    while len(planes) < max_leaves:
        for leaf, rows in enumerate(members):
            if leaf not in splits:
                splits[leaf] = _best_split(X[rows], signed[rows], planes[leaf], min_gain)
        worthwhile = [(split.gain, leaf, split) for leaf, split in splits.items() if split]
        if not worthwhile:
            break
        _, leaf, split = max(worthwhile)
        del splits[leaf]
        tree = _graft(tree, leaf, Branch(split.cut, leaf, len(planes)))
        planes[leaf] = split.left
        planes.append(split.right)
        members.append(members[leaf][split.goes_right])
        members[leaf] = members[leaf][~split.goes_right]
    return tree, planes


def _graft(tree: Node, leaf: int, branch: Branch) -> Node:
    return substitute(tree, lambda found: branch if found == leaf else found)


def _best_split(X: Floats, signed: Floats, plane: Plane, min_gain: float) -> _Split | None:
    """Try the proposed cuts, then move the best to where its two planes want it."""
    if plane.loss <= min_gain or len(X) < 2 * _MIN_LEAF_ROWS:
        return None

    def attempt(cut: Cut, left: Plane, right: Plane) -> _Split | None:
        goes_right = cut.goes_right(X)
        if not _MIN_LEAF_ROWS <= goes_right.sum() <= len(X) - _MIN_LEAF_ROWS:
            return None
        left, right = fit_plane(signed[~goes_right], left), fit_plane(signed[goes_right], right)
        gain = plane.cost - left.cost - right.cost - price(cut, len(X))
        return _Split(cut, goes_right, left, right, gain)

    tried = [attempt(cut, plane, plane) for cut in propose(X, signed, plane, _N_PROPOSALS)]
    best = max(filter(None, tried), key=lambda split: split.gain, default=None)
    if best is None:
        return None
    for _ in range(_N_ADJUSTMENTS):
        left, right = best.left.weights, best.right.weights
        saving = log_ndtr(signed @ right) - log_ndtr(signed @ left)
        placed = place(X, [best.cut.direction, *short_forms((right - left)[:-1])], saving)
        moved = placed and attempt(placed[0], best.left, best.right)
        if not moved or moved.gain < best.gain + 1:
            break
        best = moved
    return best if best.gain > min_gain else None
