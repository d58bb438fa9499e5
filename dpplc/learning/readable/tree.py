"""A tree of cuts whose leaves name pieces, in a form that is easy to rewrite."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from dpplc._core.trees.short_cuts import positions
from dpplc.array_types import Doubles, Indices, Singles
from dpplc.predictor.gates import TreeGate
from dpplc.predictor.one_hot import LinearColumns

Rows: TypeAlias = NDArray[np.int32]  # places in a table


@dataclass(frozen=True)
class Cut:
    """Sends a row right if ``direction @ x > threshold``."""

    direction: Doubles
    threshold: float

    def goes_right(self, X: Singles, rows: Rows | None = None) -> NDArray[np.bool_]:
        return positions(X, self.direction, rows) > self.threshold


@dataclass(frozen=True)
class Branch:
    cut: Cut
    left: "Node"
    right: "Node"


Node: TypeAlias = Branch | int


@dataclass(frozen=True, eq=False)
class ReadableParse:
    """One class's columns, and a tree on them. ``is_raw`` planes are their draws' plain means."""

    columns: LinearColumns
    tree: Node
    is_raw: bool = False
    names_pieces: bool = False  # whether its leaves do, or are groups for a chain to join


def leaves(node: Node) -> list[int]:
    """Return the leaves from left to right."""
    return leaves(node.left) + leaves(node.right) if isinstance(node, Branch) else [node]


def cuts(node: Node) -> Iterator[Cut]:
    if isinstance(node, Branch):
        yield node.cut
        yield from cuts(node.left)
        yield from cuts(node.right)


def route(node: Node, X: Singles, rows: Rows | None = None) -> Indices:
    """Return the leaf that each of some rows, or of all, reaches."""
    if not isinstance(node, Branch):
        return np.full(len(X if rows is None else rows), node)
    sides = (route(side, X, rows) for side in (node.right, node.left))
    return np.where(node.cut.goes_right(X, rows), *sides)


def rows_of(is_chosen: NDArray[np.bool_]) -> Rows:
    return np.flatnonzero(is_chosen).astype(np.int32)


def substitute(node: Node, replacement: Callable[[int], Node]) -> Node:
    """Replace each leaf, from left to right, and join sibling leaves that come out equal."""
    if not isinstance(node, Branch):
        return replacement(node)
    return join(node.cut, substitute(node.left, replacement), substitute(node.right, replacement))


def join(cut: Cut, left: Node, right: Node) -> Node:
    """Return a branch, or the one leaf that both its sides are."""
    return left if isinstance(left, int) and left == right else Branch(cut, left, right)


def narrowed(node: Node, columns: Indices) -> Node:
    """Return a tree on only some of its columns, which must be all that its cuts read."""
    if not isinstance(node, Branch):
        return node
    cut = Cut(node.cut.direction[columns], node.cut.threshold)
    return Branch(cut, narrowed(node.left, columns), narrowed(node.right, columns))


def numbered(node: Node) -> Node:
    """Return the tree with a number of its own for each leaf."""
    numbers = count()
    return substitute(node, lambda _: next(numbers))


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
        np.array([cut.direction for cut in cuts(root)], np.float32).reshape(
            len(children), n_columns
        ),
        np.array([cut.threshold for cut in cuts(root)], np.float32),
        np.zeros(len(children), np.float32),
        np.array(children, np.int32).reshape(-1, 2),
    )
