"""Brings the content of an older file up to date, whether it is a model or a checkpoint."""

from collections.abc import Callable
from typing import Any, TypeAlias

Content: TypeAlias = dict[str, Any]

# Step k takes a file's kind and its content in version k + 1, and returns the next version's.
# Records are still plain maps then, so a step may add, rename or convert their fields.
STEPS: tuple[Callable[[str, Content], Content], ...] = ()
FORMAT_VERSION = len(STEPS) + 1


def migrated(kind: str, version: int, content: Content) -> Content:
    """Return the content as this release would have written it."""
    for step in STEPS[version - 1 :]:
        content = step(kind, content)
    return content
