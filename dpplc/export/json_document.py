"""The predictor as JSON, for a scorer in any other language."""

import json
from typing import Any

from dpplc.export import formulas
from dpplc.export.arrays import arrays_of, distinct_warps, term_arrays
from dpplc.export.expressions import parameters_and_body, shortest, spell
from dpplc.export.inputs import Inputs
from dpplc.export.lookup import Lookup
from dpplc.features.feature import CYCLES
from dpplc.predictor.gates import GivenGate, NearestGate, TreeGate
from dpplc.predictor.members import Member
from dpplc.predictor.predictor import Predictor

VERSION = 3

_TIGHT = (",", ":")
_GATE_KINDS = {TreeGate: "tree", NearestGate: "nearest", GivenGate: "given"}


def render(model: Predictor, inputs: Inputs) -> bytes:
    warps, places = distinct_warps(model)
    document = {
        "format": "dpplc",
        "version": VERSION,
        "classes": model.classes.tolist() if model.classes.dtype.kind in "biuf" else model.labels,
        "number_names": inputs.number_names,
        "text_names": inputs.text_names,
        "group_column": inputs.group_column,
        "groups": inputs.groups,
        "offsets": model.offsets.tolist(),
        "anchor": model.anchor,
        "formulas": _formulas(model),
        "features": [_feature(model, inputs, k) for k in range(model.n_features)],
        "levels": [source.levels for source in inputs.texts],
        "spellings": inputs.spellings,
        "keys": list(map(_keys, inputs.lookups.values())),
        "group_keys": _keys(inputs.group_lookup),
        "missing_numbers": inputs.markers,
        "terms": _terms(model),
        "warps": [_lists(warp) for warp in warps],
        "voters": [
            _member(model, *own, warp) for own, warp in zip(model.each_member, places, strict=True)
        ],
    }
    entries = (
        f"{json.dumps(key)}: {json.dumps(value, separators=_TIGHT)}"
        for key, value in document.items()
    )
    return ("{\n" + ",\n".join(entries) + "\n}\n").encode()


def _feature(model: Predictor, inputs: Inputs, k: int) -> dict[str, Any]:
    feature, scaling = model.encoding.features[k], model.scaling
    place = {"reads_text": feature.kind == "code", "place": inputs.places[feature.column]}
    own = {
        name: getattr(feature, name) for name in ("kind", "fill", "is_float32", "knots", "heights")
    }
    own["cycle"] = CYCLES.get(feature.kind, ())
    return place | own | {"center": scaling.center[k], "scale": scaling.scale[k]}


def _keys(lookup: Lookup) -> dict[str, Any]:
    return {
        "folds": lookup.folds,
        "trims": lookup.trims,
        "unpads": lookup.unpads,
        "codes": lookup.keys,
    }


def _terms(model: Predictor) -> dict[str, Any] | None:
    if model.terms is None:
        return None
    arrays = term_arrays(model) | {"values": shortest(model.terms.values)}
    lists = {name: array.tolist() for name, array in arrays.items()}
    lists["taps"] = lists.pop("exposed")
    return {"n_curves": model.terms.n_curves, "weight": model.term_weight, **lists}


def _formulas(model: Predictor) -> dict[str, Any]:
    found = {}
    for formula in formulas.all_of(model):
        parameters, body = parameters_and_body(formula)
        found[formula.__name__] = {"parameters": parameters, "value": spell(body, {})}
    return found


def _member(model: Predictor, k: int, member: Member, warp: int) -> dict[str, Any]:
    gate = {"kind": _GATE_KINDS[type(member.gate)], **_lists(member.gate)}
    place = {"score": k, "weight": 1 / len(model.members[k]), "warp": warp}
    # Unlike a gate's numbers, these decide no tie, so digits past a float32's are not needed.
    moments = {name: shortest(array).tolist() for name, array in arrays_of(member.moments).items()}
    return {**place, "on_terms": member.on_terms and bool(model.terms), "gate": gate, **moments}


def _lists(record: Any) -> dict[str, Any]:
    return {name: array.tolist() for name, array in arrays_of(record).items()}
