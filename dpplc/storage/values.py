"""Plain values to strict JSON and back, with arrays set aside.

None, booleans, text, finite floats and integers are themselves, and a tuple is a JSON array.
Every other value is a JSON object with one key, which names its type.
"""

import datetime as dt
import math
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from dpplc.errors import Error

# Tag: (type, to text, from text). A datetime is also a date, so it comes first.
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "microseconds": (
        dt.timedelta,
        lambda span: str(span // dt.timedelta.resolution),
        lambda text: int(text) * dt.timedelta.resolution,
    ),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
}


def encode(value: object, arrays: list[np.ndarray]) -> Any:
    """Return ``value`` as JSON data, appending its arrays to ``arrays``."""
    if isinstance(value, np.ndarray):
        return _encode_array(value, arrays)
    if isinstance(value, np.generic):
        return {"scalar": _encode_array(np.asarray(value), arrays)}
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, tuple | list):
        return [encode(item, arrays) for item in value]
    if isinstance(value, Mapping):
        return {"map": {name: encode(item, arrays) for name, item in value.items()}}
    for tag, (kind, to_text, _) in _AS_TEXT.items():
        if isinstance(value, kind):
            return {tag: to_text(value)}
    raise Error(
        f"Cannot save {value!r}, a {type(value).__name__}. "
        "Use text, numbers, dates or tuples of them as labels, categories and group ids."
    )


def _encode_array(array: np.ndarray, arrays: list[np.ndarray]) -> Any:
    if array.dtype.kind in "OT":
        return {"objects": [list(array.shape), encode(array.ravel().tolist(), arrays)]}
    arrays.append(array)
    return {"array": len(arrays) - 1}


def decode(data: Any, arrays: Sequence[np.ndarray]) -> Any:
    """Undo `encode`. Malformed data raises one of Python's own exceptions."""
    if isinstance(data, list):
        return tuple(decode(item, arrays) for item in data)
    if not isinstance(data, dict):
        return data
    ((tag, content),) = data.items()
    if tag == "map":
        return {name: decode(item, arrays) for name, item in content.items()}
    if tag == "array":
        return arrays[content]
    if tag == "scalar":
        return decode(content, arrays).reshape(())[()]
    if tag == "objects":
        shape, items = decode(content, arrays)
        return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)
    _, _, from_text = _AS_TEXT[tag]
    return from_text(content)
