"""Brings the content of an older file up to date, whether it is a model or a checkpoint."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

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


def _with_fields_of_2(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_with_fields_of_2, value))
    if not isinstance(value, dict):
        return value
    fields = {name: _with_fields_of_2(item) for name, item in value.items()}
    if value.get("record") == "prior":  # a learned mean had the scale of the intercept itself
        fields["mean_intercept"] = (value["intercept"] or _UNIT_SCALE)["median"]
    return fields | _ADDED_IN_2.get(value.get("record", ""), {})


def _to_version_2(kind: str, content: Content) -> Content:
    content = _with_fields_of_2(content)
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


# Step k takes a file's kind and its content in version k + 1, and returns the next version's.
# Records are still plain maps then, so a step may add, rename or convert their fields.
STEPS: tuple[Callable[[str, Content], Content], ...] = (_to_version_2,)
FORMAT_VERSION = len(STEPS) + 1


def migrated(kind: str, version: int, content: Content) -> Content:
    """Return the content as this release would have written it."""
    for step in STEPS[version - 1 :]:
        content = step(kind, content)
    return content
