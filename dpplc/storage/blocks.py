"""One array to a block of bytes and back."""

import math
import re
import sys
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpplc.errors import Error

_DTYPE = re.compile(
    r"\|(b1|[iu]1|S[1-9]\d*)|<([iu][248]|f[248]|U[1-9]\d*|[Mm]8(\[\d*[A-Za-z]{1,2}\])?)"
)


@dataclass(frozen=True)
class Block:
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


def pack(array: np.ndarray) -> tuple[Block, Any]:
    """Return the array's description and its bytes. Floats do not repay deflating."""
    little = np.asarray(array, dtype=array.dtype.newbyteorder("<"), order="C")
    content: Any = little.reshape(-1).view(np.uint8).data
    deflated = array.dtype.kind != "f"
    if deflated:
        content = zlib.compress(content, level=1)
    return Block(little.dtype.str, array.shape, deflated, len(content)), content


def unpack(block: Block, content: Any) -> np.ndarray:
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
