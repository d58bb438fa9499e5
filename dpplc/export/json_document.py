"""The description as JSON, for a scorer in any other language."""

import json
from dataclasses import asdict
from typing import Any

from dpplc.export.description import Description, GivenMixture, Voter, arrays_of
from dpplc.export.expressions import parameters_and_body, shortest, spell
from dpplc.export.lookup import Lookup
from dpplc.partition.gates import NearestGate, TreeGate

VERSION = 3

_TIGHT = (",", ":")
_GATE_KINDS = {TreeGate: "tree", NearestGate: "nearest", GivenMixture: "given"}


def render(model: Description) -> bytes:
    document = {
        "format": "dpplc",
        "version": VERSION,
        "classes": model.classes.tolist() if model.has_numeric_labels else model.labels,
        "number_names": model.number_names,
        "text_names": model.text_names,
        "group_column": model.group_column,
        "groups": model.groups,
        "offsets": model.offsets,
        "anchor": model.anchor,
        "formulas": _formulas(model),
        "features": [asdict(feature) for feature in model.features],
        "levels": [source.levels for source in model.texts],
        "spellings": model.spellings,
        "keys": list(map(_keys, model.lookups)),
        "group_keys": _keys(model.group_lookup),
        "missing_numbers": model.markers,
        "terms": _terms(model),
        "warps": [_lists(warp) for warp in model.warps],
        "voters": [_voter(voter) for voter in model.voters],
    }
    entries = (
        f"{json.dumps(key)}: {json.dumps(value, separators=_TIGHT)}"
        for key, value in document.items()
    )
    return ("{\n" + ",\n".join(entries) + "\n}\n").encode()


def _keys(lookup: Lookup) -> dict[str, Any]:
    return {
        "folds": lookup.folds,
        "trims": lookup.trims,
        "unpads": lookup.unpads,
        "codes": lookup.keys,
    }


def _terms(model: Description) -> dict[str, Any] | None:
    if model.terms is None:
        return None
    arrays = model.term_arrays | {"values": shortest(model.terms.values)}
    lists = {name: array.tolist() for name, array in arrays.items()}
    return {"n_curves": model.terms.n_curves, "weight": model.term_weight, **lists}


def _formulas(model: Description) -> dict[str, Any]:
    found = {}
    for formula in model.all_formulas:
        parameters, body = parameters_and_body(formula)
        found[formula.__name__] = {"parameters": parameters, "value": spell(body, {})}
    return found


def _voter(voter: Voter) -> dict[str, Any]:
    gate = {"kind": _GATE_KINDS[type(voter.gate)], **_lists(voter.gate)}
    place = {"score": voter.score, "weight": voter.weight, "warp": voter.warp}
    # Unlike a gate's numbers, these decide no tie, so digits past a float32's are not needed.
    moments = {name: shortest(array).tolist() for name, array in arrays_of(voter).items()}
    return {**place, "on_terms": voter.on_terms, "gate": gate, **moments}


def _lists(record: Any) -> dict[str, Any]:
    return {name: array.tolist() for name, array in arrays_of(record).items()}
