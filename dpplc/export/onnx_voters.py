"""The part of the ONNX graph that turns a voter's columns into its vote for each row.

A gate gives a matrix of shares, or a list of (row, group) pairs at once. Only the pairs with a
share are scored, as in the compiled scorer.
"""

from typing import NamedTuple

import numpy as np

from dpplc.export import formulas
from dpplc.export.description import GivenMixture, Voter
from dpplc.export.expressions import Expression, Term
from dpplc.export.onnx_graph import Graph
from dpplc.partition.gates import NearestGate, TreeGate


class Pairs(NamedTuple):
    """Three vectors of one length: a row, a group that it reaches, and with what share."""

    rows: Expression
    groups: Expression
    shares: Term


def votes(graph: Graph, voter: Voter, x: Expression, codes: Expression | None) -> Expression:
    """Return a vector. ``x`` is (rows, columns); ``codes`` has each row's given group, or -1."""
    n_rows = graph.node("Shape", x, end=1)
    if isinstance(voter.gate, TreeGate):
        pairs = _tree(graph, voter.gate, x, n_rows)
    elif isinstance(voter.gate, NearestGate):
        pairs = _nearest(graph, voter.gate, x, n_rows)
    else:
        assert codes is not None
        pairs = _given(graph, voter.gate, codes)
    ones = graph.filled(graph.node("Concat", n_rows, [1], axis=0), 1.0)
    design = graph.node("Gather", graph.node("Concat", x, ones, axis=1), pairs.rows)
    means = graph.node("Gather", graph.doubles(voter.means), pairs.groups)
    margins = graph.node("ReduceSum", design * means, [1], keepdims=0)
    variances = _variances(graph, voter.factors, design, pairs.groups)
    weighted = pairs.shares * formulas.vote(margins, variances)
    zeros = graph.filled(n_rows, 0.0)
    return graph.node("ScatterElements", zeros, pairs.rows, weighted, reduction="add")


def _variances(graph: Graph, factors: np.ndarray, x: Expression, groups: Expression) -> Expression:
    """Loop over the groups reached: a copy of the factors for each pair would not fit in memory."""
    zeros = graph.filled(graph.node("Shape", groups), 0.0)
    if factors.size == 0:
        return zeros
    reached, by_group = graph.node("Unique", groups), graph.doubles(factors.swapaxes(1, 2))
    body = Graph(graph)
    step, going, before, still_going, after = (body.new_tensor() for _ in range(5))
    group = body.node("Gather", reached, step)
    places = body.node("Squeeze", body.node("NonZero", body.node("Equal", groups, group)), [0])
    spread = body.node(
        "MatMul", body.node("Gather", x, places), body.node("Gather", by_group, group)
    )
    squares = body.node("ReduceSum", spread * spread, [1], keepdims=0)
    proto = body.finish(
        [(step.name, np.int64, ()), (going.name, bool, ()), (before.name, np.float64, [None])],
        [
            (going, (still_going.name, bool, ())),
            (
                body.node("ScatterElements", before, places, squares),
                (after.name, np.float64, [None]),
            ),
        ],
    )
    return graph.node("Loop", graph.node("Size", reached), np.True_, zeros, body=proto)


def _tree(graph: Graph, gate: TreeGate, x: Expression, n_rows: Expression) -> Pairs:
    if not len(gate.children):
        return _one_group_each(graph, graph.node("Expand", [0], n_rows), n_rows)
    past = graph.node("MatMul", x, graph.doubles(gate.directions.T)) - graph.doubles(
        gate.thresholds
    )
    right = formulas.right_share(past, graph.doubles(gate.widths))
    sides = graph.node("Concat", 1 - right, right, axis=1)
    # Level by level, ``reach`` has each row's share at each of the level's cuts.
    cuts, reach, leaves, groups = np.zeros(1, np.int64), None, [], []
    while len(cuts):
        children = gate.children[cuts].T.ravel().astype(np.int64)
        shares = graph.node("Gather", sides, np.append(cuts, cuts + len(gate.children)), axis=1)
        if reach is not None:
            shares = shares * graph.node("Concat", reach, reach, axis=1)
        if (children < 0).any():
            leaves.append(graph.node("Gather", shares, np.flatnonzero(children < 0), axis=1))
            groups.append(~children[children < 0])
        if len(cuts := children[children >= 0]):
            reach = graph.node("Gather", shares, np.flatnonzero(children >= 0), axis=1)
    return _with_a_share(graph, graph.node("Concat", *leaves, axis=1), np.concatenate(groups))


def _nearest(graph: Graph, gate: NearestGate, x: Expression, n_rows: Expression) -> Pairs:
    # Column by column, so that equal distances come out equal and the first point wins.
    distances: Term = 0.0
    for k, coordinates in enumerate(gate.points.T):
        gaps = graph.node("Gather", x, [k], axis=1) - graph.doubles(coordinates)
        distances = graph.node("Add", distances, gaps * gaps)
    nearest = graph.node("ArgMin", distances, axis=1, keepdims=0)
    groups = graph.node("Gather", gate.groups.astype(np.int64), nearest)
    return _one_group_each(graph, groups, n_rows)


def _given(graph: Graph, gate: GivenMixture, codes: Expression) -> Pairs:
    """Column 0 of the shares stands for the row's own group; the others are the mixture's."""
    is_unseen = graph.node("Unsqueeze", graph.node("Less", codes, [0]), [1])
    own = np.append(1.0, np.zeros(len(gate.unseen)))
    shares = graph.node("Where", is_unseen, np.append(0.0, gate.unseen), own)
    rows, groups, kept = _with_a_share(graph, shares, np.arange(len(own)) + gate.n_known - 1)
    is_own = graph.node("Less", groups, [gate.n_known])
    return Pairs(rows, graph.node("Where", is_own, graph.node("Gather", codes, rows), groups), kept)


def _one_group_each(graph: Graph, groups: Expression, n_rows: Expression) -> Pairs:
    rows = graph.node("Range", np.int64(0), graph.node("Squeeze", n_rows), np.int64(1))
    return Pairs(rows, groups, 1.0)


def _with_a_share(graph: Graph, shares: Expression, groups: np.ndarray) -> Pairs:
    """``shares`` has a column for each of ``groups``."""
    places = graph.node("NonZero", graph.node("Greater", shares, 0.0))
    rows, columns = (graph.node("Gather", places, np.int64(axis)) for axis in (0, 1))
    kept = graph.node("GatherND", shares, graph.node("Transpose", places))
    return Pairs(rows, graph.node("Gather", groups.astype(np.int64), columns), kept)
