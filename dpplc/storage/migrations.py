"""Brings the content of an older file up to date, whether it is a model or a checkpoint."""

from collections.abc import Callable
from typing import Any, TypeAlias

Content: TypeAlias = dict[str, Any]

# The fields that version 2 added, with the values that say the same as version 1 did.
_ADDED_IN_2: dict[str, Content] = {
    "model": {"assessment": None, "compact_assessment": None},
    "encoding": {"one_hot": (), "stated": ()},
    "source": {"spellings": ()},
    "ensemble": {"terms": None},
    "calibration": {"term_weight": 0.0},
}


def _with_fields(value: Any, added: dict[str, Content]) -> Any:
    if isinstance(value, tuple):
        return tuple(_with_fields(item, added) for item in value)
    if not isinstance(value, dict):
        return value
    fields = {name: _with_fields(item, added) for name, item in value.items()}
    return fields | added.get(value.get("record", ""), {})


def _to_version_2(kind: str, content: Content) -> Content:
    content = _with_fields(content, _ADDED_IN_2)
    values = content["values"] if kind == "checkpoint" else {}
    for name, value in values.items():
        if name == "parses":
            values[name] = *value, None  # the terms that they share
        elif name.startswith("compact tree"):
            values[name] = None, value  # the warp that gives its columns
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
