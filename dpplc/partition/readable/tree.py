"""A tree of cuts whose leaves name pieces, in a form that is easy to rewrite."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from dpplc.partition.gates import TreeGate


@dataclass(frozen=True)
class Cut:
    """Sends a row right if ``direction @ x > threshold``."""

    direction: NDArray[np.floating]
    threshold: float

    def goes_right(self, X: NDArray[np.floating]) -> NDArray[np.bool_]:
        return X @ self.direction > self.threshold


@dataclass(frozen=True)
class Branch:
    cut: Cut
    left: "Node"
    right: "Node"


Node: TypeAlias = Branch | int


def leaves(node: Node) -> list[int]:
    """Return the leaves from left to right."""
    return leaves(node.left) + leaves(node.right) if isinstance(node, Branch) else [node]


def cuts(node: Node) -> Iterator[Cut]:
    if isinstance(node, Branch):
        yield node.cut
        yield from cuts(node.left)
        yield from cuts(node.right)


def route(node: Node, X: NDArray[np.floating]) -> NDArray[np.intp]:
    """Return the leaf that each row reaches."""
    if not isinstance(node, Branch):
        return np.full(len(X), node)
    return np.where(node.cut.goes_right(X), route(node.right, X), route(node.left, X))


def substitute(node: Node, replacement: Callable[[int], Node]) -> Node:
    """Replace each leaf, from left to right, and join sibling leaves that come out equal."""
    if not isinstance(node, Branch):
        return replacement(node)
    return join(node.cut, substitute(node.left, replacement), substitute(node.right, replacement))


def join(cut: Cut, left: Node, right: Node) -> Node:
    """Return a branch, or the one leaf that both its sides are."""
    return left if isinstance(left, int) and left == right else Branch(cut, left, right)


def widened(node: Node, columns: NDArray[np.intp], n_columns: int) -> Node:
    """Return a tree on some of the columns as one on them all."""
    if not isinstance(node, Branch):
        return node
    direction = np.zeros(n_columns)
    direction[columns] = node.cut.direction
    left, right = (widened(side, columns, n_columns) for side in (node.left, node.right))
    return Branch(Cut(direction, node.cut.threshold), left, right)


def as_gate(root: Node, n_columns: int) -> TreeGate:
    """Return the hard gate whose groups are the tree's leaves."""
    children: list[list[int]] = []

    def number(node: Node) -> int:
        if not isinstance(node, Branch):
            return ~node
        index = len(children)
        children.append([])
        children[index] = [number(node.left), number(node.right)]
        return index

    number(root)
    return TreeGate(
        np.array([cut.direction for cut in cuts(root)], np.float32).reshape(-1, n_columns),
        np.array([cut.threshold for cut in cuts(root)], np.float32),
        np.zeros(len(children), np.float32),
        np.array(children, np.int32).reshape(-1, 2),
    )
