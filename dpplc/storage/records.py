"""Frozen dataclasses to named records and back.

A record is a map of a dataclass's fields, with the key "record" for its name. Only classes
in the caller's table are built, and only from values of their fields' annotated types, so each
``__post_init__`` is left with shapes and ranges to check.
"""

import dataclasses
import functools
import numbers
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from dpplc.errors import Error
from dpplc.features.encoding import Encoding, Source
from dpplc.features.feature import Feature
from dpplc.features.notation import Notation
from dpplc.features.scaling import Scaling
from dpplc.predictor.card import Card, Rules
from dpplc.predictor.gates import GivenGate, NearestGate, TreeGate
from dpplc.predictor.link import Calibration
from dpplc.predictor.members import Member, Moments
from dpplc.predictor.one_hot import LinearColumns
from dpplc.predictor.terms import Terms
from dpplc.predictor.warp import Warp
from dpplc.sampling.posterior import Posterior

# The records that models and checkpoints are both made of.
PARTS: dict[str, type] = {
    "encoding": Encoding,
    "source": Source,
    "notation": Notation,
    "feature": Feature,
    "scaling": Scaling,
    "calibration": Calibration,
    "terms": Terms,
    "member": Member,
    "warp": Warp,
    "tree gate": TreeGate,
    "nearest gate": NearestGate,
    "given gate": GivenGate,
    "moments": Moments,
    "card": Card,
    "linear columns": LinearColumns,
    "rules": Rules,
    "posterior": Posterior,
}

_NAME = "record"
_SCALARS: dict[type, Any] = {bool: bool | np.bool_, int: numbers.Integral, float: numbers.Real}


def to_records(value: Any, names: Mapping[type, str]) -> Any:
    """Return ``value`` with a record in place of each dataclass that is in ``names``."""
    if isinstance(value, tuple):
        return tuple(to_records(item, names) for item in value)
    kind: type = type(value)
    if kind not in names:
        return value
    fields = {field: to_records(getattr(value, field), names) for field in stored_fields(kind)}
    return {_NAME: names[kind], **fields}


def from_records(value: Any, classes: Mapping[str, type]) -> Any:
    """Undo `to_records`."""
    if isinstance(value, tuple):
        return tuple(from_records(item, classes) for item in value)
    if not isinstance(value, dict):
        return value
    name = value[_NAME]
    if name not in classes:
        raise Error(f"It holds a record {name!r}, which this release does not know.")
    expected = stored_fields(classes[name])
    if odd := (value.keys() - {_NAME}) ^ expected.keys():
        raise Error(f"The record {name!r} lacks or should not have {sorted(odd)}.")
    fields = {field: from_records(value[field], classes) for field in expected}
    for field, annotation in expected.items():
        if not _conforms(fields[field], annotation):
            raise Error(f"The field {field!r} of the record {name!r} has the wrong type.")
    return classes[name](**fields)


@functools.cache
def stored_fields(kind: type) -> dict[str, Any]:
    """Return the annotation of each field that the constructor takes."""
    hints = typing.get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind) if field.init}


def _conforms(value: Any, annotation: Any) -> bool:
    # NumPy's NDArray is a lazy alias on recent Pythons.
    if hasattr(annotation, "__value__"):
        return _conforms(value, annotation.__value__[typing.get_args(annotation)])
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is Any:
        return True
    if origin in (types.UnionType, typing.Union):
        return any(_conforms(value, choice) for choice in arguments)
    if origin is Literal:
        return any(type(value) is type(choice) and value == choice for choice in arguments)
    if origin is tuple:
        return isinstance(value, tuple) and _items_conform(value, arguments)
    if origin is np.ndarray:
        (scalar,) = typing.get_args(arguments[1])
        return isinstance(value, np.ndarray) and (
            scalar is Any or np.issubdtype(value.dtype, typing.get_origin(scalar) or scalar)
        )
    return isinstance(value, _SCALARS.get(annotation, annotation))


def _items_conform(items: tuple[Any, ...], annotations: tuple[Any, ...]) -> bool:
    if annotations[-1] is ...:
        annotations = annotations[:1] * len(items)
    return len(items) == len(annotations) and all(map(_conforms, items, annotations))
