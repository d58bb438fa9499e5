"""Model files: a `ModelState` as records in a container.

The record names below and the fields of their classes are the file format. Classes may move or
be renamed freely. A change to their fields, or to what one means, needs a step in `migrations`,
which raises the format version, and new fixtures.
"""

from collections.abc import Callable
from typing import Any

from dpplc.errors import Error
from dpplc.features.encoding import Encoding, Source
from dpplc.features.feature import Feature
from dpplc.features.notation import Notation
from dpplc.features.scaling import Scaling
from dpplc.features.weights import Weighing
from dpplc.model.ensemble import Ensemble, Member
from dpplc.model.holdout import Holdout
from dpplc.model.model import Model
from dpplc.model.state import Assessment, ModelState
from dpplc.options import PathLike, check_path
from dpplc.partition.calibration import Calibration
from dpplc.partition.gates import GivenGate, NearestGate, TreeGate
from dpplc.partition.odds import OddsShift
from dpplc.partition.terms import Terms
from dpplc.partition.warp import Warp
from dpplc.sampling.moments import Moments
from dpplc.sampling.posterior import Posterior
from dpplc.storage import container
from dpplc.storage.records import from_records, to_records

RECORDS: dict[str, type] = {
    "model": ModelState,
    "assessment": Assessment,
    "holdout": Holdout,
    "weighing": Weighing,
    "odds shift": OddsShift,
    "encoding": Encoding,
    "source": Source,
    "notation": Notation,
    "feature": Feature,
    "scaling": Scaling,
    "ensemble": Ensemble,
    "calibration": Calibration,
    "member": Member,
    "terms": Terms,
    "warp": Warp,
    "tree gate": TreeGate,
    "nearest gate": NearestGate,
    "given gate": GivenGate,
    "moments": Moments,
    "posterior": Posterior,
}

_KIND = "model"


def load(path: PathLike) -> Model:
    """Read a model that `Model.save` wrote, in this release or any earlier one.

    The file holds data only: nothing in it is run.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    Model
        It predicts bit for bit as the saved model did.

    Raises
    ------
    dpplc.Error
        If the file is missing, cut short, corrupt, not a model, or from a newer format.
    """
    return _restore(container.read_container(path, _KIND), str(check_path("path", path)))


def save_model(model: Model, path: PathLike) -> None:
    if model.interrupted and container.holds_finished_model(path):
        raise Error(
            f"{path} holds a finished model, and this fit was interrupted. Name another file, or "
            "remove this one first."
        )
    container.write_container(path, _KIND, _content(model))


def reduce_model(model: Model) -> tuple[Callable[[bytes], Model], tuple[bytes]]:
    """Make a pickle hold the bytes of a model file, so that it lasts as long as one."""
    return unpickle_model, (container.to_bytes(_KIND, _content(model)),)


def unpickle_model(data: bytes) -> Model:
    """Pickles refer to this function by its module and name, so neither may change."""
    name = "The pickled data"
    return _restore(container.from_bytes(data, _KIND, name), name)


def _content(model: Model) -> dict[str, Any]:
    return {
        _KIND: to_records(model._finished_state(), {kind: name for name, kind in RECORDS.items()})
    }


def _restore(content: dict[str, Any], name: str) -> Model:
    with container.reading(name, _KIND):
        state = from_records(content[_KIND], RECORDS)
        if not isinstance(state, ModelState):
            raise Error("Its outermost record is not a model.")
        return Model(state)
