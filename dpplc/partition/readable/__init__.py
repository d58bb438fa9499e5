"""The parse for people to read: a few hard cuts, each on at most three columns.

It minimises a description length: minus the log evidence of each piece, plus the nats that name
each cut. Nothing in it is random.
"""

import numpy as np
from numpy.typing import NDArray

from dpplc.partition.readable.growth import SEARCH, grow, place, short_forms
from dpplc.partition.readable.pruning import PrunedTree, Pruner
from dpplc.partition.readable.tree import Branch, Cut, Node, leaves, widened
from dpplc.sampling.probit import Floats, SignedRows, fit_plane


def readable_tree(
    X: NDArray[np.floating],
    positive: NDArray[np.bool_],
    max_leaves: int,
    weights: Floats | None = None,
) -> Node:
    """Parse scaled rows, given in random order. Leaves that one plane suits share a number."""
    X, columns = np.clip(X, -SEARCH.reach, SEARCH.reach), np.arange(X.shape[1])
    if weights is not None:
        weights = weights * min(1, SEARCH.most_weight / weights.sum(dtype=np.float64))
    if len(columns) > SEARCH.max_columns:
        residuals = positive - np.average(positive, weights=weights)
        relevance = np.abs((residuals * (1 if weights is None else weights)).astype(X.dtype) @ X)
        columns = np.sort(np.argsort(-relevance)[: SEARCH.max_columns])
    rows = X.take(columns, axis=1).astype(np.float64)
    tree = _search(rows, SignedRows.of(rows, positive, weights), max_leaves)
    return widened(tree, columns, X.shape[1])


def _search(rows: Floats, signed: SignedRows, max_leaves: int) -> Node:
    root = fit_plane(signed)
    min_gain = max(SEARCH.min_gain, SEARCH.min_gain_share * root.loss)

    def from_root(start: Node, most: int) -> PrunedTree:
        tree, planes = grow(rows, signed, start, root, most, min_gain)
        return Pruner(rows, signed, planes, min_gain).prune_and_merge(tree)

    first = from_root(0, max_leaves)
    intersection = _main_intersection(first, rows, signed.counts)
    if intersection is None:
        return first.tree
    second = from_root(Branch(intersection, 0, 1), min(len(leaves(first.tree)) + 1, max_leaves))
    return min(first, second, key=lambda parse: parse.cost).tree


def _main_intersection(parse: PrunedTree, rows: Floats, counts: Floats) -> Cut | None:
    """Return the cut along which the two most used planes meet, if it is worth a second search.

    The first cut of a search is chosen blind, and pruning can move it but not turn the tree
    about it. Where three or more planes enclose a region, their intersection is the better root.
    """
    used = sorted(set(leaves(parse.tree)), key=lambda piece: -parse.planes[piece].loss)
    if len(used) < 3:
        return None
    apart = parse.planes[used[0]].weights - parse.planes[used[1]].weights
    sizes = np.sort(apart[:-1] ** 2)
    if sizes[-SEARCH.max_terms :].sum() < SEARCH.min_intersection_share * sizes.sum():
        return None
    placed = place(rows, short_forms(apart[:-1])[-1:], counts * (rows @ apart[:-1] + apart[-1]))
    return placed[0] if placed else None
