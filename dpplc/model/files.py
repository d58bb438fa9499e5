"""Model files: a `ModelState` as records in a container.

The record names below and the fields of their classes are the file format. Classes may move or
be renamed freely. A change to their fields, or to what one means, needs a step in `migrations`,
which raises the format version, and new fixtures.

A file leaves out the moments that follow from the draws, and narrows draws if nothing is lost.
"""

from typing import Any

import numpy as np

from dpplc._core.trees.draws import deviations
from dpplc.errors import Error
from dpplc.features.weights import Weighing
from dpplc.learning.odds import OddsShift
from dpplc.model.holdout import Holdout
from dpplc.model.state import Assessment, Compact, ModelState, Study
from dpplc.options import PathLike
from dpplc.predictor.members import Member, Moments
from dpplc.sampling.posterior import Posterior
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
        state = from_records(_filled_in(content[_KIND]), RECORDS)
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
    record = to_records(state, {kind: name for name, kind in RECORDS.items()})
    for own in zip(
        state.members, state.posteriors, record["members"], record["posteriors"], strict=True
    ):
        for member, posterior, of_member, of_posterior in zip(*own, strict=True):
            if _follows(member, posterior):
                of_member["moments"] = None
            with np.errstate(over="ignore", under="ignore"):
                halves = posterior.piece_weights.astype(np.float16)
            if np.array_equal(halves.astype(np.float32), posterior.piece_weights):
                of_posterior["piece_weights"] = halves
    return {_KIND: record}


def _follows(member: Member, posterior: Posterior) -> bool:
    """Whether a member's moments are just the deviations of its draws."""
    means, factors = member.moments.means, member.moments.factors
    if factors.shape[:2] != (len(posterior.group_sizes), posterior.n_pieces.size):
        return False
    return all(map(np.array_equal, (means, factors), deviations(posterior, means.shape[1])))


def _filled_in(record: Any) -> Any:
    """Undo what `_content` saves room by."""
    if record["record"] != _KIND:
        return record
    posteriors, n_bytes = tuple(tuple(map(_widened, own)) for own in record["posteriors"]), 0
    for own in zip(record["members"], posteriors, strict=True):
        for member, posterior in zip(*own, strict=True):
            if member["moments"] is None:
                width = len(member["warp"]["sources"]) + 1
                container.check_unpacked_size(
                    n_bytes := n_bytes + posterior.assignments.nbytes * width
                )
                member["moments"] = Moments(*deviations(posterior, width))
    return record | {"posteriors": posteriors}


def _widened(record: Any) -> Any:
    if record["piece_weights"].dtype == np.float16:
        record["piece_weights"] = record["piece_weights"].astype(np.float32)
    return from_records(record, RECORDS)
