"""An ONNX model in float64, of standard operators only."""

import json
from collections.abc import Sequence

import numpy as np

from dpplc.export import formulas
from dpplc.export.description import Description, ScaledFeature
from dpplc.export.expressions import Expression, Term, call
from dpplc.export.onnx_graph import Graph, Port
from dpplc.export.onnx_voters import votes
from dpplc.partition.warp import Warp

# A protocol buffer holds less than 2 GiB.
MAX_NUMBERS = 400_000_000

_OPSETS = {"": 17, "ai.onnx.ml": 2}
_IR_VERSION = 8
_ROWS = "rows"


def render(model: Description) -> bytes:
    model.check_size(MAX_NUMBERS, "ONNX")
    graph, ports = Graph(), _ports(model)
    features = _features(graph, model)
    codes = _codes(graph, Expression("group"), model.groups) if model.groups else None
    warped = [_warped(graph, warp, features) for warp in model.warps]
    averages: list[Term] = [0.0] * model.n_scores
    for voter in model.voters:
        x = features if voter.warp is None else warped[voter.warp]
        weighted = voter.weight * votes(graph, voter, x, codes)
        averages[voter.score] = graph.node("Add", averages[voter.score], weighted)
    proto = graph.finish(ports, _outputs(graph, model, averages))
    helper = graph.onnx.helper
    domains = {node.domain for node in proto.node}
    opsets = [helper.make_opsetid(*opset) for opset in _OPSETS.items() if opset[0] in domains]
    whole = helper.make_model(
        proto, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="dpplc"
    )
    names = {
        "classes": model.labels,
        "number_names": model.number_names,
        "text_names": model.text_names,
        "missing_text": _missing_text(model),
    }
    helper.set_model_props(whole, {key: json.dumps(value) for key, value in names.items()})
    return whole.SerializeToString()


def _ports(model: Description) -> list[Port]:
    ports: list[Port] = []
    if model.number_names:
        ports.append(("X", np.float64, (_ROWS, len(model.number_names))))
    if model.text_names:
        ports.append(("texts", object, (_ROWS, len(model.text_names))))
    if model.groups:
        ports.append(("group", object, (_ROWS,)))
    return ports


def _missing_text(model: Description) -> str:
    """A tensor of strings has no null, so a string that is no category stands for one."""
    levels = {level for source in model.texts for level in source.levels}
    text = ""
    while text in levels:
        text += "?"
    return text


def _features(graph: Graph, model: Description) -> Expression:
    """Return the scaled features, worked out in a block for each kind and then put in order."""
    blocks, order = [], []
    for is_text, kind in sorted({(f.reads_text, f.kind) for f in model.features}):
        chosen = [
            i for i, f in enumerate(model.features) if (f.reads_text, f.kind) == (is_text, kind)
        ]
        block = _text_block if is_text else _number_block
        blocks.append(block(graph, model, [model.features[i] for i in chosen]))
        order += chosen
    values = graph.node("Gather", graph.node("Concat", *blocks, axis=1), np.argsort(order), axis=1)
    centers, scales = np.array([(f.center, f.scale) for f in model.features]).T
    scaled = formulas.scaled(values, graph.doubles(centers), graph.doubles(scales))
    return Expression(graph.name_of(scaled))


def _number_block(graph: Graph, model: Description, features: list[ScaledFeature]) -> Expression:
    cells = graph.node("Gather", Expression("X"), [f.place for f in features], axis=1)
    is_missing = graph.node("Not", graph.node("Equal", cells, cells))
    if features[0].kind == "missing":
        return graph.cast(is_missing, np.float64)
    return graph.node("Where", is_missing, np.array([f.fill for f in features]), cells)


def _text_block(graph: Graph, model: Description, features: list[ScaledFeature]) -> Expression:
    missing = _missing_text(model)
    wanted = [missing if f.kind == "missing" else f.level for f in features]
    known = {text: code for code, text in enumerate(dict.fromkeys(wanted))}
    codes = _codes(graph, Expression("texts"), list(known))
    cells = graph.node("Gather", codes, [f.place for f in features], axis=1)
    return graph.cast(graph.node("Equal", cells, [known[text] for text in wanted]), np.float64)


def _codes(graph: Graph, texts: Expression, known: Sequence[str]) -> Expression:
    return graph.node(
        "LabelEncoder",
        texts,
        domain="ai.onnx.ml",
        keys_strings=known,
        values_int64s=range(len(known)),
        default_int64=-1,
    )


def _warped(graph: Graph, warp: Warp, features: Expression) -> Expression:
    x = graph.node("Gather", features, warp.sources.astype(np.int64), axis=1)
    knots = [graph.doubles(column) for column in warp.knots.T]
    total = graph.node("Expand", graph.doubles(warp.offsets), graph.node("Shape", x))
    for i, slopes in enumerate(warp.slopes.T):
        ramp = formulas.ramp(x, knots[i], knots[i + 1], graph.doubles(slopes))
        total = graph.node("Add", total, ramp)
    return Expression(graph.name_of(call("float32", total)))


def _outputs(
    graph: Graph, model: Description, averages: list[Term]
) -> list[tuple[Expression, Port]]:
    columns = [graph.node("Unsqueeze", average, [1]) for average in averages]
    offsets = graph.doubles(np.array(model.offsets))
    scores = model.score(graph.node("Concat", *columns, axis=1), offsets)
    if model.n_scores == 1:
        scores = graph.node("Pad", scores, [0, 1, 0, 0])
    probabilities = graph.node("Softmax", scores, axis=1)
    labels = model.classes if model.has_numeric_labels else np.array(model.labels, object)
    best = graph.node("Gather", labels, graph.node("ArgMax", scores, axis=1, keepdims=0))
    return [
        (best, ("label", labels.dtype.type, (_ROWS,))),
        (probabilities, ("probabilities", np.float64, (_ROWS, len(labels)))),
    ]
