"""Plain values to strict JSON, arrays to bytes, and both back.

None, booleans, text, finite floats and integers are themselves, and a tuple is a JSON array.
Every other value is a JSON object with one key, which names its type.
"""

import datetime as dt
import math
import re
import sys
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpplc.errors import Error

# Tag: (type, to text, from text). A datetime is also a date, so it comes first.
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
}


_FEWEST_DEFLATED = 256  # bytes
_DTYPE = re.compile(
    r"\|(b1|[iu]1|S[1-9]\d*)|<([iu][248]|f[248]|U[1-9]\d*|[Mm]8(\[\d*[A-Za-z]{1,2}\])?)"
)


def encode(value: object, arrays: list[np.ndarray]) -> Any:
    """Return ``value`` as JSON data, appending its arrays to ``arrays``."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, np.generic):
        return {"scalar": encode(np.asarray(value), arrays)}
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
    _, _, from_text = _AS_TEXT[tag]
    return from_text(content)


@dataclass(frozen=True)
class ArraySpec:
    """How an array is stored: ``size`` bytes, in C order and little-endian, deflated or not."""

    dtype: str
    shape: tuple[int, ...]
    deflated: bool
    size: int

    def __post_init__(self) -> None:
        if not _DTYPE.fullmatch(self.dtype):
            raise Error(f"An array of type {self.dtype} cannot be stored.")
        if not all(type(count) is int and count >= 0 for count in (*self.shape, self.size)):
            raise Error(f"An array has shape {self.shape} and {self.size} bytes.")

    @property
    def unpacked_size(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


def pack(array: np.ndarray) -> tuple[ArraySpec, Any]:
    """Return the array's description and its bytes. Floats deflate only if most are round."""
    little = np.asarray(array, dtype=array.dtype.newbyteorder("<"), order="C")
    content: Any = little.reshape(-1).view(np.uint8).data
    deflated = len(content) > _FEWEST_DEFLATED and (
        array.dtype.kind != "f"
        or 2 * int(np.count_nonzero(np.asarray(content)[:: little.itemsize])) < array.size
    )
    if deflated:
        content = zlib.compress(content, level=1)
    return ArraySpec(little.dtype.str, array.shape, deflated, len(content)), content


def unpack(block: ArraySpec, content: Any) -> np.ndarray:
    """Return a new array, having inflated no more bytes than the block declares."""
    if block.deflated:
        content = zlib.decompressobj().decompress(content, block.unpacked_size + 1)
    if len(content) != block.unpacked_size:
        raise Error(f"An array of shape {block.shape} does not have {block.unpacked_size} bytes.")
    stored = np.frombuffer(content, block.dtype).reshape(block.shape)
    _check_values(stored.dtype.kind, content)
    return stored.astype(stored.dtype.newbyteorder("="))


def _check_values(kind: str, content: Any) -> None:
    """NumPy trusts these two types to hold only their legal bit patterns."""
    if kind == "b" and np.frombuffer(content, np.uint8).max(initial=0) > 1:
        raise Error("An array of booleans holds another value.")
    if kind == "U" and np.frombuffer(content, "<u4").max(initial=0) > sys.maxunicode:
        raise Error("An array of text holds something that is not a character.")
