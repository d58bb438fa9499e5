"""Simplifies a grown tree: shares planes between leaves, moves cuts, and drops what does not pay.

A greedy cut is placed before the planes below it are known. Moving it afterwards frees the
leaves that only patched its error, and so the count of pieces comes down.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from dpplc._core.trees.planes import Plane
from dpplc.array_types import Doubles, Indices
from dpplc.learning.readable.growth import SEARCH, CutRows, description_length, place
from dpplc.learning.readable.tree import (
    Branch,
    Node,
    Rows,
    cuts,
    join,
    leaves,
    route,
    rows_of,
    substitute,
)


@dataclass(frozen=True)
class PrunedTree:
    """A tree, the planes that its leaves name, and its description length."""

    tree: Node
    planes: list[Plane]
    cost: float


class Pruner:
    """A tree's planes, and each row's loss under each of them."""

    def __init__(self, table: CutRows, planes: list[Plane], min_gain: float) -> None:
        self._table, self._rows, self._X = table, table.rows, table.rows.X
        self._planes, self._min_gain = list(planes), min_gain
        self._losses = np.array([table.rows.losses(plane) for plane in planes])
        self._uses: Counter[int] = Counter()

    def prune_and_merge(self, tree: Node) -> PrunedTree:
        """Return the tree after rounds of merging and recutting."""
        cost = np.inf
        for _ in range(SEARCH.max_rounds):
            tree = self._merge(tree)
            self._uses = Counter(leaves(tree))
            tree = self._recut(tree, np.arange(len(self._X), dtype=np.int32))
            self._refit(tree)
            before, cost = cost, self._cost(tree)
            if cost > before - self._min_gain:
                break
        tree = self._merge(tree)
        return PrunedTree(tree, self._planes, self._cost(tree))

    def _set(self, piece: int, plane: Plane) -> None:
        self._planes[piece] = plane
        self._losses[piece] = self._rows.losses(plane)

    def _refit(self, tree: Node) -> None:
        pieces = route(tree, self._X)
        for piece in set(leaves(tree)):
            self._set(piece, self._rows.fit(rows_of(pieces == piece), self._planes[piece]))

    def _cost(self, tree: Node) -> float:
        planes = sum(self._planes[piece].cost + self._min_gain for piece in set(leaves(tree)))
        return planes + self._cuts_length(tree, len(self._X))

    def _cuts_length(self, node: Node, n_rows: int) -> float:
        return sum(description_length(cut, n_rows) for cut in cuts(node))

    def _merge(self, tree: Node) -> Node:
        """Give two pieces one plane wherever the evidence does not tell them apart."""
        pieces = route(tree, self._X)
        under = np.array([np.bincount(pieces, loss, len(self._planes)) for loss in self._losses])
        pairs = combinations(sorted(set(leaves(tree))), 2)
        ranked = sorted((self._rough_loss(a, b, under), a, b) for a, b in pairs)
        merged_into = np.arange(len(self._planes))
        for rough_loss, *pair in ranked:
            if rough_loss > SEARCH.merge_screen:
                break
            a, b = sorted(merged_into[pair], key=lambda piece: -self._planes[piece].loss)
            if a == b:
                continue
            rows = ((merged_into == a) | (merged_into == b))[pieces]
            both = self._rows.fit(rows_of(rows), self._planes[a])
            if both.cost < self._planes[a].cost + self._planes[b].cost + self._min_gain:
                merged_into[merged_into == b] = a
                self._set(a, both)
        return substitute(tree, lambda piece: int(merged_into[piece]))

    def _rough_loss(self, a: int, b: int, under: np.ndarray) -> float:
        """Estimate what merging two pieces loses, as a multiple of what it saves."""
        first, second = self._planes[a], self._planes[b]
        apart = first.weights - second.weights
        halfway = 0.5 * apart @ np.linalg.solve(first.covariance + second.covariance, apart)
        loss = min(halfway, under[a, b] - under[b, b], under[b, a] - under[a, a])
        return float(loss) / (min(first.complexity, second.complexity) + self._min_gain)

    def _recut(self, node: Node, rows: Rows) -> Node:
        """Move each cut from the top down, with the planes held, or drop one side of it."""
        if not isinstance(node, Branch):
            return self._reassign(node, rows)
        X = self._X
        sides = route(node.left, X, rows), route(node.right, X, rows)
        saving = self._losses[sides[0], rows] - self._losses[sides[1], rows]
        placed = place(X, rows, [node.cut.direction, *self._intersections(sides, rows)], saving)
        only_left = self._upkeep(node.right, len(rows))
        only_right = self._upkeep(node.left, len(rows)) + saving.sum()
        if placed is None or placed[1] < max(only_left, only_right):
            kept, dropped = (
                (node.left, node.right) if only_left >= only_right else (node.right, node.left)
            )
            self._uses -= Counter(leaves(dropped))
            return self._recut(kept, rows)
        goes_right = placed[0].goes_right(X, rows)
        left = self._recut(node.left, rows[~goes_right])
        return join(placed[0], left, self._recut(node.right, rows[goes_right]))

    def _intersections(self, sides: Iterable[Indices], rows: Rows) -> list[Doubles]:
        """Return the directions across which the busiest planes of the two sides meet."""
        busiest = [np.argsort(-np.bincount(side, self._rows.counts[rows]))[:2] for side in sides]
        apart = (self._planes[a].weights - self._planes[b].weights for a, b in product(*busiest))
        return [form for weights in apart for form in self._table.short_forms(weights[:-1])]

    def _upkeep(self, node: Node, n_rows: int) -> float:
        """Return the cost of a subtree's cuts, and of the planes that only it uses."""
        own = [
            piece for piece, count in Counter(leaves(node)).items() if count >= self._uses[piece]
        ]
        complexity = sum(self._planes[piece].complexity + self._min_gain for piece in own)
        return complexity + self._cuts_length(node, n_rows)

    def _reassign(self, piece: int, rows: Rows) -> int:
        """Return the plane in use that suits a leaf's rows best."""
        costs = {other: self._losses[other, rows].sum() for other in +self._uses}
        costs[piece] += self._upkeep(piece, len(rows))
        best = min(costs, key=costs.__getitem__)
        self._uses[piece] -= 1
        self._uses[best] += 1
        return best
