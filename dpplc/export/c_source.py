"""One C99 file: the predictor as tables, inside the fixed scorer of ``scorer.c.in``."""

import re
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from string import Template
from typing import Any

import numpy as np

from dpplc.export import formulas
from dpplc.export.arrays import arrays_of, check_size, distinct_warps, term_arrays
from dpplc.export.expressions import Formula, literal, parameters_and_body, shortest, spell
from dpplc.export.inputs import Inputs, without_nul
from dpplc.export.lookup import Lookup
from dpplc.features.feature import CYCLES
from dpplc.predictor.gates import GivenGate, NearestGate, TreeGate
from dpplc.predictor.predictor import Predictor
from dpplc.predictor.warp import Warp

MAX_NUMBERS = 20_000_000

_ITEMS_A_LINE = 12
# Each gate's kind, and the array whose length is its size.
_GATES = {
    TreeGate: ("TREE", "children"),
    NearestGate: ("NEAREST", "points"),
    GivenGate: ("GIVEN", "unseen"),
}
_KEY_SLACK = 64  # for the zeros that a key drops
# No quote or backslash, no "?" (trigraphs), and nothing that looks like the edge of a comment.
_ESCAPED = re.compile(rb"[^ A-Za-z0-9_.,:;=<>()+-]")


def render(model: Predictor, inputs: Inputs) -> bytes:
    check_size(model, MAX_NUMBERS, "C")
    keys = (
        key for lookup in (*inputs.lookups.values(), inputs.group_lookup) for key in lookup.keys
    )
    sizes = {
        "CLASSES": len(model.classes),
        "SCORES": model.n_scored,
        "FEATURES": model.n_features,
        "EXTENDED": model.n_extended,
        "COLUMNS": model.n_columns,
        "MEMBERS": len(model.each_member),
        "GROUPS": len(inputs.groups),
        "KEY_BYTES": _KEY_SLACK + max(len(key.encode()) for key in ["", *keys]),
    }
    offsets = _array("offsets", model.offsets)
    anchor = f"static const int anchor = {-1 if model.anchor is None else model.anchor};"
    tables = *_names(model, inputs), *_features(model, inputs), *_terms(model), *_members(model)
    source = Template(_resource("scorer.c.in")).substitute(
        header=_resource("scorer.h"),
        sizes=", ".join(f"N_{name} = {size}" for name, size in sizes.items()),
        tables="\n".join([*tables, offsets, anchor]),
        formulas="\n\n".join(map(_function, formulas.all_of(model))),
    )
    return source.encode("ascii")


def render_header(*_: object) -> bytes:
    """The declarations that the C file opens with. They depend on no model, so never go stale."""
    return _resource("scorer.h").encode("ascii")


def _resource(name: str) -> str:
    return resources.files("dpplc.export").joinpath(name).read_text("utf-8")


def _function(formula: Formula) -> str:
    parameters, body = parameters_and_body(formula)
    declared = ", ".join(f"double {name}" for name in parameters)
    value = spell(body, {"abs": "fabs({})"})
    return f"static double {formula.__name__}({declared}) {{\n    return {value};\n}}"


def _names(model: Predictor, inputs: Inputs) -> Iterator[str]:
    for count, name, items in (
        ("n_classes", "classes", model.labels),
        ("n_numbers", "number_names", inputs.number_names),
        ("n_texts", "text_names", inputs.text_names),
    ):
        yield f"const int DPPLC({count}) = {len(items)};"
        yield _table(f"const char *const DPPLC({name})", [*map(_string, items), "NULL"])
    yield from _lookup("group_ids", inputs.group_lookup)


def _lookup(name: str, lookup: Lookup) -> Iterator[str]:
    """A ``struct lookup``. A key that is a text too is found among those."""
    keys = {key: code for key, code in lookup.keys.items() if lookup.texts.get(key) != code}
    keys |= dict.fromkeys(lookup.shared & lookup.texts.keys(), -1)
    yield _dictionary(f"{name}_texts", lookup.texts)
    yield _dictionary(f"{name}_keys", keys)
    steps = f"{lookup.folds:d}, {lookup.trims:d}, {lookup.unpads:d}"
    fields = f"{name}_texts, {name}_keys, {len(lookup.texts)}, {len(keys)}, {steps}"
    yield f"static const struct lookup {name} = {{{fields}}};"


def _dictionary(name: str, codes: dict[str, int]) -> str:
    """Texts with their codes, in the order of ``strcmp``. C has no empty array."""
    entries = [f"{{{_string(text)},{codes[text]}}}" for text in sorted(codes, key=str.encode)]
    return _table(f"static const struct entry {name}", _lines(entries or ["{NULL,-1}"]))


def _features(model: Predictor, inputs: Inputs) -> Iterator[str]:
    rows = []
    yield _table("static const double markers", [*map(literal, inputs.markers), "0"])
    for k, feature in enumerate(model.encoding.features):
        place = inputs.places[feature.column]
        if feature.kind == "code":
            yield from _lookup(f"column{place}", lookup := inputs.lookups[feature.column])
            known = f"&column{place}, 0, {lookup.n_levels}"
        else:
            known = f"NULL, {len(inputs.markers) * (inputs.numbers[place].kind == 'number')}, 0"
        if feature.knots:
            points = map(literal, feature.knots + feature.heights)
            yield _table(f"static const double rank{k}", points)
        flags = f"{feature.kind == 'missing':d}, {feature.is_float32:d}"
        cycle = ", ".join(map(literal, CYCLES.get(feature.kind, (0, 0, 0))))
        rank = f"{len(feature.knots)}, {f'rank{k}' if feature.knots else 'NULL'}"
        numbers = map(literal, (feature.fill, model.scaling.center[k], model.scaling.scale[k]))
        rows.append(f"{{{place}, {known}, {flags}, {rank}, {cycle}, {', '.join(numbers)}}}")
    yield _table("static const struct feature features", rows)


def _terms(model: Predictor) -> Iterator[str]:
    fields: dict[str, Any] = {"n_terms": 0}
    if (terms := model.terms) is not None:
        tables, pointers = _arrays("terms", term_arrays(model))
        yield from tables
        sizes = {
            "n_terms": len(terms.sources),
            "n_curves": terms.n_curves,
            "n_exposed": len(terms.exposed),
        }
        fields = {**sizes, "weight": literal(model.term_weight), **pointers}
    yield f"static const struct terms terms = {_initializer(fields)};"


def _warps(warps: list[Warp]) -> Iterator[str]:
    for index, warp in enumerate(warps):
        _, stops = _spans(warp.slopes)
        kept = np.arange(warp.knots.shape[1]) <= stops[:, None]
        arrays = {
            "sources": warp.sources,
            "starts": np.append(0, np.cumsum(stops)),
            "offsets": warp.offsets,
            "knots": warp.knots[kept],
            "slopes": warp.slopes[kept[:, 1:]],
        }
        tables, pointers = _arrays(f"warp{index}", arrays)
        yield from tables
        yield f"static const struct warp warp{index} = {_initializer(pointers)};"


def _members(model: Predictor) -> Iterator[str]:
    (warps, places), rows = distinct_warps(model), []
    yield from _warps(warps)
    for index, (k, member) in enumerate(model.each_member):
        arrays = arrays_of(member.moments) | arrays_of(member.gate)
        gate, counted = _GATES[type(member.gate)]
        fields = {
            "score": k,
            "on_terms": int(member.on_terms),
            "weight": literal(1 / len(model.members[k])),
            "warp": f"&warp{places[index]}",
            "n_columns": member.warp.n_columns,
            "rank": member.moments.factors.shape[1],
            "gate": gate,
            "gate_size": len(arrays[counted]),
        }
        for name in arrays.keys() & {"factors", "directions"}:
            arrays |= _trimmed(name, arrays.pop(name))
        tables, pointers = _arrays(f"member{index}", dict(sorted(arrays.items())))
        yield from tables
        rows.append(_initializer(fields | pointers))
    yield _table("static const struct member members", rows)


def _trimmed(name: str, array: np.ndarray) -> dict[str, np.ndarray]:
    """Return a ``struct rows``. Factors may be triangular, and many cuts read one column."""
    rows = array.reshape(np.prod(array.shape[:-1]), array.shape[-1])
    firsts, stops = _spans(rows)
    places = np.arange(rows.shape[1])
    return {
        f"{name}.firsts": firsts,
        f"{name}.starts": np.append(0, np.cumsum(stops - firsts)),
        f"{name}.values": rows[(firsts[:, None] <= places) & (places < stops[:, None])],
    }


def _spans(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each row's nonzero numbers begin and end; both are 0 if it has none."""
    places, is_used = np.broadcast_to(np.arange(rows.shape[1]), rows.shape), rows != 0
    stops = (places + 1).max(axis=1, where=is_used, initial=0)
    return np.minimum(places.min(axis=1, where=is_used, initial=rows.shape[1]), stops), stops


def _arrays(owner: str, arrays: dict[str, np.ndarray]) -> tuple[list[str], dict[str, str]]:
    """Return the arrays' definitions and names. C has no empty array, so those stay NULL."""
    kept = (field for field, array in arrays.items() if array.size)
    names = {field: f"{owner}_{field.replace('.', '_')}" for field in kept}
    return [_array(name, arrays[field]) for field, name in names.items()], names


def _array(name: str, array: np.ndarray) -> str:
    """Each number has the fewest digits that identify it."""
    if array.dtype == np.float32:
        kind, items = "float", [f"{x!r}f" if x else "0" for x in shortest(array).ravel().tolist()]
    else:
        kind = "double" if array.dtype == np.float64 else "int"
        items = [repr(x).removesuffix(".0") for x in array.ravel().tolist()]
    return _table(f"static const {kind} {name}", _lines(items))


def _lines(items: Sequence[str]) -> Iterator[str]:
    starts = range(0, len(items), _ITEMS_A_LINE)
    return (",".join(items[start : start + _ITEMS_A_LINE]) for start in starts)


def _table(declaration: str, rows: Iterable[str]) -> str:
    return f"{declaration}[] = {{\n" + "".join(f"  {row},\n" for row in rows) + "};"


def _initializer(fields: dict[str, Any]) -> str:
    return "{" + ", ".join(f".{name} = {value}" for name, value in fields.items()) + "}"


def _string(text: str) -> str:
    escaped = _ESCAPED.sub(lambda byte: b"\\%03o" % byte[0][0], without_nul(text, "C").encode())
    return f'"{escaped.decode()}"'
