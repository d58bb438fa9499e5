"""Where a search notes its steps, so that a fit that was stopped need not take them again."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeVar

from dpplc import __version__
from dpplc.memory import FREE_THREADING_BYTES

Value = TypeVar("Value")


class Journal(Protocol):
    """A fit's checkpoint, or nothing. ``records`` names any dataclasses in a value."""

    def remembered(
        self, name: str, compute: Callable[[], Value], records: Mapping[str, type] | None = None
    ) -> Value:
        """Return what is kept under a name; if nothing, compute it and keep it."""

    def offer(self, name: str, describe: Callable[[], Any]) -> None:
        """Perhaps keep the state of unfinished work, in place of its last."""

    def resumed(self, name: str) -> Any:
        """Return the state that was last kept under a name, or None."""


def step_name(*parts: object) -> str:
    """Name a step. Steps go once the parses are kept, and no other release reads them.

    Nor does the other kind of Python, to whose search a memory limit gives other rows.
    """
    build = __version__ + ("t" if FREE_THREADING_BYTES else "")
    return " ".join(map(str, (f"parses/{build}", *parts)))
