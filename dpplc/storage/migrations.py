"""Brings the content of an older file up to date, whether it is a model or a checkpoint."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from dpplc.features.encoding import Encoding, Source
from dpplc.features.feature import UNKNOWN, Feature
from dpplc.features.notation import Notation
from dpplc.features.scaling import Scaling
from dpplc.partition.terms import Terms
from dpplc.partition.unknowns import neutral_values, pool_trust, with_neutral_fills, with_unknowns
from dpplc.partition.warp import Warp
from dpplc.storage.records import from_records, to_records

Content: TypeAlias = dict[str, Any]

_UNIT_SCALE = {"record": "scale", "median": 1.0, "spread": 0.0}
# The fields that version 2 added, with the values that say the same as version 1 did.
_ADDED_IN_2: dict[str, Content] = {
    "model": {"assessment": None, "compact_assessment": None},
    "encoding": {"one_hot": (), "stated": ()},
    "source": {"spellings": ()},
    "ensemble": {"terms": None},
    "calibration": {"term_weight": 0.0},
    "member": {"on_terms": True},
    "parse": {"on_terms": True},
    "posterior": {
        "move_counts": (),
        "deviations": None,
        "deviation_scale": None,
        "row_covariance": None,
    },
    "prior": {
        "mean_spread": 0.0,
        "indicators": (),
        "shared": (),
        "random": (),
        "deviation_slopes": _UNIT_SCALE,
        "deviation_spread": 0.0,
        "deviation_intercept": _UNIT_SCALE,
    },
}
_ADDED_IN_3: dict[str, Content] = {
    "model": {"positive": -1, "holdout": None, "weighing": None, "odds_shift": None},
    "assessment": {"misfits": None},
    "encoding": {"hold_out_column": None},
    "notation": {"first_year": 1969, "unit": None, "largest": 0.0},
    "feature": {"is_float32": False, "knots": (), "heights": ()},
    "ensemble": {"anchor": None},
}
# The records that the step to version 3 works on as objects.
_PARTS: dict[str, type] = {
    "encoding": Encoding,
    "source": Source,
    "notation": Notation,
    "feature": Feature,
    "scaling": Scaling,
    "terms": Terms,
    "warp": Warp,
}
_WEIGHTS_NOTE = "the rows that each counts as"  # marked the column of weights in version 2


def _each_record(value: Any, change: Callable[[Content], Content]) -> Any:
    """Return content with each of its maps changed, the innermost first."""
    if isinstance(value, tuple):
        return tuple(_each_record(item, change) for item in value)
    if not isinstance(value, dict):
        return value
    return change({name: _each_record(item, change) for name, item in value.items()})


def _with_fields_of_2(fields: Content) -> Content:
    if fields.get("record") == "prior":  # a learned mean had the scale of the intercept itself
        fields["mean_intercept"] = (fields["intercept"] or _UNIT_SCALE)["median"]
    return fields | _ADDED_IN_2.get(fields.get("record", ""), {})


def _with_fields_of_3(fields: Content) -> Content:
    if fields.get("record") == "feature":
        fields["other"] = fields["fill"] if fields["kind"] == "level" else 0.0
    if fields.get("record") == "encoding":
        del fields["notes"]  # which quoted the lines that were skipped
        weights = (s["name"] for s in fields["sources"] if s["note"] == _WEIGHTS_NOTE)
        fields["weight_column"] = next(weights, None)
    return fields | _ADDED_IN_3.get(fields.get("record", ""), {})


def _to_version_2(kind: str, content: Content) -> Content:
    content = _each_record(content, _with_fields_of_2)
    if kind != "checkpoint":
        return content
    values = content["values"]
    for name, value in values.items():
        if name == "parses":
            values[name] = *value, None  # the terms that they share
        elif name.startswith("compact tree"):
            values[name] = None, value  # the warp that gives its columns
    for name, chains in content["chains"].items():
        prior = values[f"plan of {name}"][0]["prior"]
        for snapshot in chains.values():
            if prior["mean"] is not None and "state.log_scales" in snapshot:
                # A learned mean had one scale for all slopes, kept after the base measure's own.
                logs = np.full(
                    len(snapshot["state.log_scales"]) - 1, snapshot["state.log_scales"][-1]
                )
                logs[-2] = math.log(prior["mean_intercept"])
                snapshot["state.log_mean_scales"] = logs
    return content


def _to_version_3(kind: str, content: Content) -> Content:
    content = _each_record(content, _with_fields_of_3)
    if kind != "checkpoint":
        return content | {"model": _with_unknowns(content["model"])}
    # The steps of an unfinished search are of use only to the release that took them.
    values = {name: v for name, v in content["values"].items() if not name.startswith("parses/")}
    if "parses" in values:
        parts = zip(("parses", "calibration", "terms"), values["parses"], strict=True)
        later = dict.fromkeys(["anchor", "held_out", "neutral"])
        values["parses"] = {"record": "parsing", **dict(parts), **later}
    if "scorecard" in values:
        values["scorecard"] = *values["scorecard"], None, None, ()  # its anchor and held-out rows
    # The rows were learned from with the products of their sample weights and class weights.
    return content | {"values": values | {"weight kind": "products", "positive class": -1}}


def _with_unknowns(model: Content) -> Content:
    """Give a model's new levels and new gaps what a fit gives them today, in place of a zero."""
    encoding, scaling = (from_records(model[name], _PARTS) for name in ("encoding", "scaling"))
    ensemble, trusts = model["ensemble"], dict.fromkeys(np.flatnonzero(encoding.is_code), 0.0)
    n_rows = int(ensemble["members"][0][0]["posterior"]["group_sizes"].sum())
    if (terms := from_records(ensemble["terms"], _PARTS)) is not None:
        shares, is_rare = _key_shares(terms)
        for (source, second), start, stop in zip(
            terms.sources, terms.starts, terms.starts[1:], strict=False
        ):
            if source in trusts and second < 0:
                trusts[source] = pool_trust(n_rows * shares[start:stop] @ is_rare[start:stop])
        terms, _ = with_unknowns(terms, shares, encoding.is_code, is_rare, n_rows)
    n_levels = Counter(feature.column for feature in encoding.features if feature.kind == "level")
    pooled = {name for name, levels in encoding.positions.items() if n_levels[name] < len(levels)}
    features = tuple(
        _with_fills(feature, center, encoding, feature.column in pooled)
        for feature, center in zip(encoding.features, scaling.center.tolist(), strict=True)
    )
    encoding = replace(encoding, features=features)
    encoding = with_neutral_fills(encoding, scaling, neutral_values(terms, len(features)))
    names = {kind: name for name, kind in _PARTS.items()}

    def member(fields: Content) -> Content:
        if fields["warp"] is None or model["is_compact"]:
            return fields
        warp = from_records(fields["warp"], _PARTS).with_unknowns(trusts)
        return fields | {"warp": to_records(warp, names)}

    members = tuple(tuple(map(member, own)) for own in ensemble["members"])
    ensemble = ensemble | {"terms": to_records(terms, names), "members": members}
    return model | {"encoding": to_records(encoding, names), "ensemble": ensemble}


def _key_shares(terms: Terms) -> tuple[np.ndarray, np.ndarray]:
    """Return each key's share of its term's evidence, and whether that is at most one row's.

    No counts were stored, but a level's rows are what took its variance below that of a new one.
    """
    sizes = np.diff(terms.starts)
    prior = np.repeat(terms.unseen_variances, sizes, axis=0).astype(np.float64)
    evidence = np.maximum(1 / (terms.variances + 1e-30) - 1 / (prior + 1e-30), 1e-9).mean(axis=1)
    totals = np.add.reduceat(evidence, terms.starts[:-1]) if len(sizes) else sizes
    return evidence / np.repeat(totals, sizes), (evidence <= 1)


def _with_fills(feature: Feature, center: float, encoding: Encoding, is_pooled: bool) -> Feature:
    """An indicator's center is its level's share of the rows."""
    if feature.kind == "code" and feature.fill < 0:
        return replace(feature, fill=float(UNKNOWN))
    if feature.kind != "level" or feature.fill:
        return feature
    has_gaps = feature.column in encoding.with_gaps
    return replace(feature, fill=center * (not has_gaps), other=center * (not is_pooled))


# Step k takes a file's kind and its content in version k + 1, and returns the next version's.
# Records are still plain maps then, so a step may add, rename or convert their fields.
STEPS: tuple[Callable[[str, Content], Content], ...] = (_to_version_2, _to_version_3)
FORMAT_VERSION = len(STEPS) + 1


def migrated(kind: str, version: int, content: Content) -> Content:
    """Return the content as this release would have written it."""
    for step in STEPS[version - 1 :]:
        content = step(kind, content)
    return content
