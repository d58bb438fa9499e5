"""Model files: a `ModelState` as records in a container.

The record names below and the fields of their classes are the file format. Classes may move or
be renamed freely. A change to their fields, or to what one means, needs a step in `migrations`,
which raises the format version, and new fixtures.
"""

from typing import Any

from dpplc.errors import Error
from dpplc.features.weights import Weighing
from dpplc.learning.odds import OddsShift
from dpplc.model.holdout import Holdout
from dpplc.model.state import Assessment, Compact, ModelState, Study
from dpplc.options import PathLike
from dpplc.storage import container
from dpplc.storage.records import PARTS, from_records, to_records

RECORDS: dict[str, type] = PARTS | {
    "model": ModelState,
    "compact": Compact,
    "study": Study,
    "assessment": Assessment,
    "holdout": Holdout,
    "weighing": Weighing,
    "odds shift": OddsShift,
}
_KIND = "model"


def read_state(source: PathLike | bytes) -> ModelState:
    """Read a model file, or its bytes in a pickle."""
    if isinstance(source, bytes):
        content = container.from_bytes(source, _KIND, name := "The pickled data")
    else:
        content, name = container.read_container(source, _KIND), str(source)
    with container.reading(name, _KIND):
        state = from_records(content[_KIND], RECORDS)
        if not isinstance(state, ModelState):
            raise Error("Its outermost record is not a model.")
        return state


def write_state(state: ModelState, path: PathLike) -> None:
    if state.interrupted and container.holds_finished_model(path):
        raise Error(
            f"{path} holds a finished model, and this fit was interrupted. Name another file, or "
            "remove this one first."
        )
    container.write_container(path, _KIND, _content(state))


def state_bytes(state: ModelState) -> bytes:
    return container.to_bytes(_KIND, _content(state))


def _content(state: ModelState) -> dict[str, Any]:
    return {_KIND: to_records(state, {kind: name for name, kind in RECORDS.items()})}
