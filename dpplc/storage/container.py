"""The versioned, checksummed container of plain values and arrays.

    preamble | index (JSON) | a block for each array | SHA-256 of all that

The preamble is the same in every version, so any release can tell a newer file from a bad one.
"""

import hashlib
import json
import re
import stat
import struct
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from dpplc.errors import Error
from dpplc.options import PathLike, check_path
from dpplc.storage import values
from dpplc.storage.atomic import write_atomically
from dpplc.storage.migrations import FORMAT_VERSION, migrated

MAX_UNPACKED_BYTES = 8 << 30
MAX_INDEX_BYTES = 256 << 20

# As in PNG, the high bit and the line ending show up a transfer in text mode.
_NAME = b"\x89DPPLC"
MAGIC = _NAME + b"\r\n"
# Magic, format version, bytes in the index, bytes in the file.
PREAMBLE = struct.Struct("<8sIIQ")
CHECKSUM_BYTES = 32

# What Python and NumPy raise on a value of the wrong type, size or depth.
_MALFORMED = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
    zlib.error,
)


def write_container(path: PathLike, kind: str, content: Mapping[str, Any]) -> None:
    """Write ``content`` atomically. ``kind``, such as "model", says what the file is for."""
    check_replaceable(path, kind)
    parts = _parts(kind, content)
    with write_atomically(path) as file:
        file.writelines(parts)


def check_replaceable(path: PathLike, kind: str) -> None:
    """Refuse a path that holds anything but a container of this kind, or nothing."""
    target = check_path("path", path)
    if target.is_file() and target.stat().st_size and stored_kind(target) not in (kind, ""):
        raise Error(
            f"Cannot write {target}: it holds something other than a dpplc {kind}. "
            "Name another file, or remove this one first."
        )


def stored_kind(path: PathLike) -> str | None:
    """Return the kind of a container file; "" if it is too damaged to say; None if it is none."""
    target = check_path("path", path)
    with suppress(OSError):
        if target.is_file():  # reading a pipe would block
            with target.open("rb") as file:
                head = file.read(PREAMBLE.size + 64)
            if head.startswith(_NAME):
                return kind[1].decode() if (kind := re.search(rb'"kind":"(\w+)"', head)) else ""
    return None


def holds_finished_model(path: PathLike) -> bool:
    """Return whether the file is a model whose fit ran to its end."""
    with suppress(Error):
        is_model = stored_kind(path) == "model"
        return is_model and not read_container(path, "model")["model"]["interrupted"]
    return False


def read_container(path: PathLike, kind: str) -> dict[str, Any]:
    """Read what `write_container` wrote, brought up to date. Lists come back as tuples."""
    source = check_path("path", path)
    try:
        with source.open("rb") as file:
            preamble = file.read(PREAMBLE.size)
            *_, size = _read_preamble(preamble, kind, str(source))
            status = source.stat()
            if stat.S_ISREG(status.st_mode):
                _check_length(status.st_size, size, str(source))
            data = bytearray(size)
            data[: PREAMBLE.size] = preamble
            found = PREAMBLE.size + file.readinto(memoryview(data)[PREAMBLE.size :])
    except OSError as cause:
        raise Error(f"Cannot read {source}: {cause.strerror or cause}.") from cause
    except MemoryError as cause:
        raise Error(f"Cannot read {source}: it does not fit in memory.") from cause
    return from_bytes(memoryview(data)[:found], kind, str(source))


def to_bytes(kind: str, content: Mapping[str, Any]) -> bytes:
    """Return the bytes that `write_container` would write."""
    return b"".join(_parts(kind, content))


def from_bytes(data: bytes | memoryview, kind: str, name: str) -> dict[str, Any]:
    """Undo `to_bytes`. Errors call the data ``name``."""
    view = memoryview(data)
    version, index_size, size = _read_preamble(bytes(view[: PREAMBLE.size]), kind, name)
    _check_length(len(view), size, name)
    if hashlib.sha256(view[:-CHECKSUM_BYTES]).digest() != view[-CHECKSUM_BYTES:]:
        raise Error(f"{name} is corrupt: its checksum does not match. Restore it from a copy.")
    body = view[PREAMBLE.size : -CHECKSUM_BYTES]
    with reading(name, kind):
        index = json.loads(bytes(body[:index_size]))
        if index["kind"] != kind:
            raise Error(f"It holds a {index['kind']}.")
        arrays = _unpack_arrays(index["arrays"], body[index_size:])
        content = {key: values.decode(item, arrays) for key, item in index["content"].items()}
        return migrated(kind, version, content)


@contextmanager
def reading(name: str, kind: str) -> Iterator[None]:
    """Turn whatever malformed content raises into an Error that names the file."""
    try:
        yield
    except _MALFORMED as cause:
        detail = cause if isinstance(cause, Error) else f"{type(cause).__name__}: {cause}"
        raise Error(f"{name} is not a valid dpplc {kind}. {str(detail)[:300]}") from cause
    except MemoryError as cause:
        raise Error(f"Cannot read {name}: it does not fit in memory.") from cause


def _parts(kind: str, content: Mapping[str, Any]) -> list[Any]:
    arrays: list[np.ndarray] = []
    encoded = {key: values.encode(item, arrays) for key, item in content.items()}
    check_unpacked_size(sum(array.nbytes for array in arrays))
    packed = [values.pack(array) for array in arrays]
    index = json.dumps(
        {"kind": kind, "content": encoded, "arrays": [vars(block) for block, _ in packed]},
        separators=(",", ":"),
    ).encode("ascii")
    size = PREAMBLE.size + len(index) + sum(block.size for block, _ in packed) + CHECKSUM_BYTES
    _check_stored_size(len(index), size, f"This {kind}")
    parts = [PREAMBLE.pack(MAGIC, FORMAT_VERSION, len(index), size), index]
    parts += [stored for _, stored in packed]
    checksum = hashlib.sha256()
    for part in parts:
        checksum.update(part)
    return [*parts, checksum.digest()]


def _read_preamble(preamble: bytes, kind: str, name: str) -> tuple[int, int, int]:
    """Return the format version, and the sizes of the index and of the file."""
    if not preamble:
        raise Error(f"{name} is empty, not a dpplc {kind}.")
    if not MAGIC.startswith(preamble[: len(MAGIC)]):
        if _NAME[1:] in preamble[: len(MAGIC) + 1]:
            raise Error(
                f"{name} is a dpplc {kind} that was copied as text, which changed its line endings "
                "or its encoding. Copy the original again, in binary mode."
            )
        raise Error(f"{name} is not a dpplc {kind} file: it starts with {preamble[:12]!r}.")
    if len(preamble) < PREAMBLE.size:
        raise Error(f"{name} is cut short: it has only {len(preamble)} bytes. Copy it again.")
    _, version, index_size, size = PREAMBLE.unpack(preamble)
    if version > FORMAT_VERSION:
        raise Error(
            f"{name} has format version {version}, newer than the {FORMAT_VERSION} that this "
            "release reads. Upgrade dpplc."
        )
    if version == 0 or size < PREAMBLE.size + index_size + CHECKSUM_BYTES:
        raise Error(f"{name} is corrupt: its first bytes make no sense. Restore it from a copy.")
    _check_stored_size(index_size, size, name)
    return version, index_size, size


def _check_length(found: int, size: int, name: str) -> None:
    if found != size:
        fault = "cut short" if found < size else "corrupt"
        raise Error(f"{name} is {fault}: it has {found:,} bytes, not {size:,}. Copy it again.")


def _check_stored_size(index_size: int, size: int, name: str) -> None:
    if index_size > MAX_INDEX_BYTES or size > MAX_UNPACKED_BYTES:
        raise Error(
            f"{name} takes {size:,} bytes, {index_size:,} of them for names and labels; "
            f"the limits are {MAX_UNPACKED_BYTES:,} and {MAX_INDEX_BYTES:,}."
        )


def check_unpacked_size(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise Error(
            f"The arrays take {size:,} bytes unpacked; the limit is {MAX_UNPACKED_BYTES:,}. "
            "Fit with fewer draws or parses, or save the compact() model."
        )


def _unpack_arrays(entries: list[dict[str, Any]], data: memoryview) -> list[np.ndarray]:
    layout = [values.ArraySpec(**{**entry, "shape": tuple(entry["shape"])}) for entry in entries]
    check_unpacked_size(sum(block.unpacked_size for block in layout))
    if sum(block.size for block in layout) != len(data):
        raise Error("Its arrays do not fill it.")
    arrays, start = [], 0
    for block in layout:
        arrays.append(values.unpack(block, data[start : start + block.size]))
        start += block.size
    return arrays
