"""An ONNX model in float64, of standard operators only.

A gate gives a matrix of shares, or a list of (row, group) pairs at once. Only the pairs with a
share are scored, as in the compiled scorer.
"""

import json
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from dpplc.export import formulas
from dpplc.export.arrays import check_size, distinct_warps
from dpplc.export.expressions import Expression, Term, call
from dpplc.export.inputs import Inputs
from dpplc.export.onnx_graph import Graph, Port
from dpplc.export.onnx_lookup import TEXT_OPERATORS, codes_of
from dpplc.features.feature import CYCLES, Feature
from dpplc.predictor.gates import GivenGate, NearestGate, TreeGate
from dpplc.predictor.members import Member
from dpplc.predictor.predictor import Predictor
from dpplc.predictor.terms import Terms
from dpplc.predictor.warp import Warp

# A protocol buffer holds less than 2 GiB.
MAX_NUMBERS = 400_000_000

# The operator sets and the IR version: as old as will do, and those that can take text apart.
_VERSIONS = {"": 17, "ai.onnx.ml": 2}, 8
_TEXT_VERSIONS = {"": 20, "ai.onnx.ml": 4}, 9
_ROWS = "rows"


def render(model: Predictor, inputs: Inputs) -> bytes:
    check_size(model, MAX_NUMBERS, "ONNX")
    graph, ports = Graph(), _ports(inputs)
    features = _features(graph, model, inputs)
    offsets = graph.doubles(model.offsets)
    sums: list[Term] = [0.0] * model.n_scored
    if model.terms is not None:
        features, totals = _extended(graph, model.terms, features)
        offsets = offsets + formulas.weighted_sum(totals, model.term_weight)
        sums = [graph.node("Gather", totals, np.int64(k), axis=1) for k in range(model.n_scored)]
    codes = codes_of(graph, Expression("group"), inputs.group_lookup) if inputs.groups else None
    warps, places = distinct_warps(model)
    warped = [_warped(graph, warp, features) for warp in warps]
    averages: list[Term] = [0.0] * model.n_scored
    for (k, member), place in zip(model.each_member, places, strict=True):
        own = votes(graph, member, warped[place], codes, sums[k] if member.on_terms else 0.0)
        averages[k] = graph.node("Add", averages[k], 1 / len(model.members[k]) * own)
    proto = graph.finish(ports, _outputs(graph, model, averages, offsets))
    helper = graph.onnx.helper
    domains = {node.domain for node in proto.node}
    is_new = not TEXT_OPERATORS.isdisjoint(node.op_type for node in proto.node)
    versions, ir_version = _TEXT_VERSIONS if is_new else _VERSIONS
    opsets = [helper.make_opsetid(*opset) for opset in versions.items() if opset[0] in domains]
    whole = helper.make_model(
        proto, opset_imports=opsets, ir_version=ir_version, producer_name="dpplc"
    )
    names = {
        "classes": model.labels,
        "number_names": inputs.number_names,
        "text_names": inputs.text_names,
        "missing_text": _missing_text(inputs),
    }
    helper.set_model_props(whole, {key: json.dumps(value) for key, value in names.items()})
    return whole.SerializeToString()


def _ports(inputs: Inputs) -> list[Port]:
    ports: list[Port] = []
    if inputs.number_names:
        ports.append(("X", np.float64, (_ROWS, len(inputs.number_names))))
    if inputs.text_names:
        ports.append(("texts", object, (_ROWS, len(inputs.text_names))))
    if inputs.groups:
        ports.append(("group", object, (_ROWS,)))
    return ports


def _missing_text(inputs: Inputs) -> str:
    """A tensor of strings has no null, so a string that is no category stands for one."""
    levels = {level for source in inputs.texts for level in source.levels}
    text = ""
    while text in levels:
        text += "?"
    return text


def _features(graph: Graph, model: Predictor, inputs: Inputs) -> Expression:
    """Return the scaled features, worked out in a block for each kind and then put in order."""
    blocks, features = [], model.encoding.features
    order = sorted(range(len(features)), key=lambda k: features[k].kind)
    for kind, own in groupby((features[k] for k in order), lambda feature: feature.kind):
        blocks.append((_codes if kind == "code" else _numbers)(graph, inputs, list(own)))
    values = graph.node("Gather", graph.node("Concat", *blocks, axis=1), np.argsort(order), axis=1)
    centers, scales = map(graph.doubles, (model.scaling.center, model.scaling.scale))
    return Expression(graph.name_of(formulas.scaled(values, centers, scales)))


def _numbers(graph: Graph, inputs: Inputs, features: list[Feature]) -> Expression:
    places = [inputs.places[feature.column] for feature in features]
    cells = graph.node("Gather", Expression("X"), places, axis=1)
    is_missing = graph.node("Not", graph.node("Equal", cells, cells))
    is_number = np.array([inputs.numbers[place].kind == "number" for place in places])
    for marker in inputs.markers:
        is_marker = graph.node("Equal", cells, np.where(is_number, marker, np.nan))
        is_missing = graph.node("Or", is_missing, is_marker)
    if features[0].kind == "missing":
        return graph.cast(is_missing, np.float64)
    if cycle := CYCLES.get(features[0].kind):
        cells = formulas.cycle_step(cells, *cycle)
    values = graph.node("Where", is_missing, np.array([f.fill for f in features]), cells)
    if (is_rounded := np.array([f.is_float32 for f in features])).any():
        values = graph.node("Where", is_rounded, formulas.rounded(values), values)
    if features[0].kind != "rank":
        return values
    sizes = np.array([len(f.knots) for f in features])
    knots = Expression(graph.name_of(np.concatenate([f.knots for f in features])))
    heights = Expression(graph.name_of(np.concatenate([f.heights for f in features])))
    before = _search(graph, knots, np.cumsum(sizes) - sizes, sizes - 1, values)
    ends = before, graph.node("Add", before, [1])
    points = (graph.node("Gather", table, end) for table in (knots, heights) for end in ends)
    return formulas.interpolated(values, *points)


def _codes(graph: Graph, inputs: Inputs, features: list[Feature]) -> Expression:
    missing, columns = _missing_text(inputs), []
    for feature in features:
        lookup, place = inputs.lookups[feature.column], np.int64(inputs.places[feature.column])
        cells = graph.node("Gather", Expression("texts"), place, axis=1)
        codes = codes_of(
            graph, cells, replace(lookup, texts=lookup.texts | {missing: lookup.n_levels})
        )
        is_missing = graph.node("Equal", codes, [lookup.n_levels])
        values = graph.node("Where", is_missing, feature.fill, graph.cast(codes, np.float64))
        columns.append(graph.node("Unsqueeze", values, [1]))
    return graph.node("Concat", *columns, axis=1)


def _extended(graph: Graph, terms: Terms, features: Expression) -> tuple[Expression, Expression]:
    """Return the extended rows, and the part of them that is the sums."""
    n_terms, n_scores = len(terms.sources), len(terms.intercepts)
    shape = graph.node("Concat", graph.node("Shape", features, end=1), [1, n_scores], axis=0)
    # The intercepts are one more term, in front; each block is (rows, terms, scores).
    blocks = [graph.node("Expand", graph.doubles(terms.intercepts), shape)]
    table = graph.doubles(terms.values)
    for block, chosen in (
        (_curves, range(terms.n_curves)),
        (_lookups, range(terms.n_curves, n_terms)),
    ):
        if chosen:
            blocks.append(block(graph, terms, np.array(chosen), features, table))
    values = graph.node("Concat", *blocks, axis=1)
    sums = call("float32", graph.node("ReduceSum", values, [1], keepdims=0))
    places = (terms.exposed[:, 0].astype(np.int64) + 1) * n_scores + terms.exposed[:, 1]
    exposed = graph.node("Gather", graph.node("Flatten", values), places, axis=1)
    return graph.node("Concat", features, sums, call("float32", exposed), axis=1), sums


def _curves(
    graph: Graph, terms: Terms, chosen: np.ndarray, features: Expression, table: Expression
) -> Expression:
    x = graph.node("Gather", features, terms.sources[chosen, 0].astype(np.int64), axis=1)
    starts = terms.starts[chosen]
    keys = Expression(graph.name_of(terms.keys[: terms.starts[terms.n_curves]]))
    # A curve's last key begins no segment.
    before = _search(graph, keys, starts, terms.starts[chosen + 1] - starts - 1, x)
    ends = before, graph.node("Add", before, [1])
    knots = [graph.node("Gather", keys, end) for end in ends]
    x, low, high = (graph.node("Unsqueeze", part, [2]) for part in (x, *knots))
    start, end = (graph.node("Gather", table, end) for end in ends)
    return formulas.interpolated(x, low, high, start, end)


def _lookups(
    graph: Graph, terms: Terms, chosen: np.ndarray, features: Expression, table: Expression
) -> Expression:
    first, second = terms.sources[chosen].T.astype(np.int64)
    seconds = graph.node("Where", second >= 0, graph.node("Gather", features, second, axis=1), 0.0)
    x = formulas.pair_key(graph.node("Gather", features, first, axis=1), seconds)
    starts, keys = terms.starts[chosen], Expression(graph.name_of(terms.keys))
    places = _search(graph, keys, starts, terms.starts[chosen + 1] - starts, x)
    is_found = graph.cast(graph.node("Equal", graph.node("Gather", keys, places), x), np.float64)
    return graph.node("Unsqueeze", is_found, [2]) * graph.node("Gather", table, places)


def _search(
    graph: Graph, keys: Expression, starts: np.ndarray, counts: np.ndarray, x: Expression
) -> Expression:
    """Return the place of the last key that is at most x, or else the first, in each column's run.

    It is a binary search of all terms at once: this opset's maps take no float64 keys.
    """
    places = graph.node("Expand", starts, graph.node("Shape", x))
    while (halves := counts // 2).any():
        middles = graph.node("Add", places, halves)
        is_before = graph.node("Less", x, graph.node("Gather", keys, middles))
        places, counts = graph.node("Where", is_before, places, middles), counts - halves
    return places


def _warped(graph: Graph, warp: Warp, features: Expression) -> Expression:
    x = graph.node("Gather", features, warp.sources.astype(np.int64), axis=1)
    knots = [graph.doubles(column) for column in warp.knots.T]
    total = graph.node("Expand", graph.doubles(warp.offsets), graph.node("Shape", x))
    for i, slopes in enumerate(warp.slopes.T):
        ramp = formulas.ramp(x, knots[i], knots[i + 1], graph.doubles(slopes))
        total = graph.node("Add", total, ramp)
    return Expression(graph.name_of(call("float32", total)))


def _outputs(
    graph: Graph, model: Predictor, averages: list[Term], offsets: Expression
) -> list[tuple[Expression, Port]]:
    columns = [graph.node("Unsqueeze", average, [1]) for average in averages]
    pooled = graph.node("Concat", *columns, axis=1)
    scores = formulas.link(model)(pooled, offsets)
    if model.anchor is not None:
        is_anchor = np.arange(model.n_scored) == model.anchor
        rivals = graph.node(
            "ReduceSum", graph.node("Where", is_anchor, 0.0, call("exp", scores)), [1]
        )
        own = formulas.own_odds(pooled, offsets) + call("log", rivals)
        scores = graph.node("Where", is_anchor, own, scores)
    if model.n_scored == 1:
        scores = graph.node("Pad", scores, [0, 1, 0, 0])
    probabilities = graph.node("Softmax", scores, axis=1)
    labels = model.classes if model.classes.dtype.kind in "biuf" else np.array(model.labels, object)
    best = graph.node("Gather", labels, graph.node("ArgMax", scores, axis=1, keepdims=0))
    return [
        (best, ("label", labels.dtype.type, (_ROWS,))),
        (probabilities, ("probabilities", np.float64, (_ROWS, len(labels)))),
    ]


class Pairs(NamedTuple):
    """Three vectors of one length: a row, a group that it reaches, and with what share."""

    rows: Expression
    groups: Expression
    shares: Term


def votes(
    graph: Graph, member: Member, x: Expression, codes: Expression | None, sums: Term
) -> Expression:
    """Return a vector. ``x`` is (rows, columns); ``codes`` has each row's given group, or -1.

    ``sums`` are added to each row's margins.
    """
    n_rows = graph.node("Shape", x, end=1)
    if isinstance(member.gate, TreeGate):
        pairs = _tree(graph, member.gate, x, n_rows)
    elif isinstance(member.gate, NearestGate):
        pairs = _nearest(graph, member.gate, x, n_rows)
    else:
        assert codes is not None
        pairs = _given(graph, member.gate, codes)
    ones = graph.filled(graph.node("Concat", n_rows, [1], axis=0), 1.0)
    design = graph.node("Gather", graph.node("Concat", x, ones, axis=1), pairs.rows)
    means = graph.node("Gather", graph.doubles(member.moments.means), pairs.groups)
    margins = graph.node("ReduceSum", design * means, [1], keepdims=0)
    margins += graph.node("Gather", graph.node("Expand", sums, n_rows), pairs.rows)
    variances = _variances(graph, member.moments.factors, design, pairs.groups)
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


def _given(graph: Graph, gate: GivenGate, codes: Expression) -> Pairs:
    """Column 0 of the shares stands for the row's own group; the others are the mixture's."""
    is_unseen = graph.node("Unsqueeze", graph.node("Less", codes, [0]), [1])
    own = np.append(1.0, np.zeros(len(gate.unseen)))
    shares = graph.node("Where", is_unseen, np.append(0.0, gate.mixture), own)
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
