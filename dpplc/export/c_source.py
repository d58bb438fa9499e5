"""One C99 file: the description as tables, inside the fixed scorer of ``scorer.c.in``."""

import re
from collections.abc import Iterable, Iterator
from importlib import resources
from string import Template
from typing import Any

import numpy as np

from dpplc.export.description import Description, Voter, arrays_of, without_nul
from dpplc.export.expressions import Formula, literal, parameters_and_body, spell
from dpplc.partition.gates import NearestGate, TreeGate

MAX_NUMBERS = 20_000_000

_NUMBERS_A_LINE = 6
# Nine digits identify a float32.
_ELEMENTS = {"int32": ("int", "{}"), "float32": ("float", "{:.8e}f"), "float64": ("double", "{!r}")}
# No quote or backslash, no "?" (trigraphs), and nothing that looks like the edge of a comment.
_ESCAPED = re.compile(rb"[^ A-Za-z0-9_.,:;=<>()+-]")


def render(model: Description) -> bytes:
    model.check_size(MAX_NUMBERS, "C")
    sizes = {
        "CLASSES": len(model.classes),
        "SCORES": model.n_scores,
        "FEATURES": len(model.features),
        "COLUMNS": max(model.n_columns, 1),
        "VOTERS": len(model.voters),
        "GROUPS": len(model.groups),
    }
    offsets = _array("offsets", np.array(model.offsets))
    scorer = resources.files("dpplc.export").joinpath("scorer.c.in").read_text("utf-8")
    source = Template(scorer).substitute(
        sizes=", ".join(f"N_{name} = {size}" for name, size in sizes.items()),
        tables="\n".join(
            (*_names(model), _features(model), *_warps(model), *_voters(model), offsets)
        ),
        formulas="\n\n".join(map(_function, model.all_formulas)),
    )
    return source.encode("ascii")


def _function(formula: Formula) -> str:
    parameters, body = parameters_and_body(formula)
    declared = ", ".join(f"double {name}" for name in parameters)
    value = spell(body, {"abs": "fabs({})"})
    return f"static double {formula.__name__}({declared}) {{\n    return {value};\n}}"


def _names(model: Description) -> Iterator[str]:
    for count, name, items in (
        ("n_classes", "classes", model.labels),
        ("n_numbers", "number_names", model.number_names),
        ("n_texts", "text_names", model.text_names),
    ):
        yield f"const int DPPLC({count}) = {len(items)};"
        yield _table(f"const char *const DPPLC({name})", [*map(_string, items), "NULL"])
    yield _table("static const char *const group_ids", [*map(_string, model.groups), "NULL"])


def _features(model: Description) -> str:
    rows = []
    for feature in model.features:
        missing = "MISSING_TEXT" if feature.reads_text else "MISSING_NUMBER"
        kind = missing if feature.kind == "missing" else feature.kind.upper()
        numbers = ", ".join(map(literal, (feature.fill, feature.center, feature.scale)))
        rows.append(f"{{{kind}, {feature.place}, {_string(feature.level)}, {numbers}}}")
    return _table("static const struct feature features", rows)


def _warps(model: Description) -> Iterator[str]:
    for index, warp in enumerate(model.warps):
        tables, pointers = _arrays(f"warp{index}", arrays_of(warp))
        yield from tables
        fields = _initializer({"n_ramps": warp.slopes.shape[1], **pointers})
        yield f"static const struct warp warp{index} = {fields};"


def _voters(model: Description) -> Iterator[str]:
    rows = []
    for index, voter in enumerate(model.voters):
        tables, pointers = _arrays(f"voter{index}", arrays_of(voter) | arrays_of(voter.gate))
        yield from tables
        rows.append(_initializer(_voter_fields(voter) | pointers))
    yield _table("static const struct voter voters", rows)


def _voter_fields(voter: Voter) -> dict[str, Any]:
    if isinstance(voter.gate, TreeGate):
        gate, size = "TREE", len(voter.gate.children)
    elif isinstance(voter.gate, NearestGate):
        gate, size = "NEAREST", len(voter.gate.points)
    else:
        gate, size = "GIVEN", len(voter.gate.unseen)
    return {
        "score": voter.score,
        "weight": literal(voter.weight),
        "warp": "NULL" if voter.warp is None else f"&warp{voter.warp}",
        "n_columns": voter.means.shape[1] - 1,
        "rank": voter.factors.shape[1],
        "gate": gate,
        "gate_size": size,
    }


def _arrays(owner: str, arrays: dict[str, np.ndarray]) -> tuple[list[str], dict[str, str]]:
    """Return the arrays' definitions and names. C has no empty array, so those stay NULL."""
    names = {field: f"{owner}_{field}" for field, array in arrays.items() if array.size}
    return [_array(name, arrays[field]) for field, name in names.items()], names


def _array(name: str, array: np.ndarray) -> str:
    kind, pattern = _ELEMENTS[array.dtype.name]
    items = [pattern.format(item) for item in array.ravel().tolist()]
    starts = range(0, len(items), _NUMBERS_A_LINE)
    lines = (", ".join(items[start : start + _NUMBERS_A_LINE]) for start in starts)
    return _table(f"static const {kind} {name}", lines)


def _table(declaration: str, rows: Iterable[str]) -> str:
    return f"{declaration}[] = {{\n" + "".join(f"    {row},\n" for row in rows) + "};"


def _initializer(fields: dict[str, Any]) -> str:
    return "{" + ", ".join(f".{name} = {value}" for name, value in fields.items()) + "}"


def _string(text: str) -> str:
    escaped = _ESCAPED.sub(lambda byte: b"\\%03o" % byte[0][0], without_nul(text, "C").encode())
    return f'"{escaped.decode()}"'
