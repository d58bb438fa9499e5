"""Blocks of arrays kept in a scratch file and mapped into memory one at a time."""

import mmap
import pickle
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Self, TypeVar

from dpplc.errors import Error
from dpplc.memory import describe_size

Item = TypeVar("Item")

_ARRAY_ALIGNMENT = 64  # the widest vector load


@dataclass(frozen=True)
class _Entry:
    """Where an item's arrays lie in the file. The rest of the item stays in memory."""

    skeleton: bytes
    offset: int
    length: int
    spans: tuple[slice, ...]


def _folder(scratch_dir: Path | None) -> Path:
    return scratch_dir or Path(tempfile.gettempdir())


def _failure(folder: Path, cause: str) -> Error:
    return Error(
        f"Cannot keep the rows in the scratch folder {folder}: {cause}. "
        "Set scratch_dir (--scratch-dir) to a folder with enough free space."
    )


def check_room(scratch_dir: Path | None, n_bytes: float) -> None:
    """Refuse a scratch folder that is missing or has fewer than ``n_bytes`` free."""
    folder = _folder(scratch_dir)
    try:
        free = shutil.disk_usage(folder).free
    except OSError as cause:
        raise _failure(folder, cause.strerror or str(cause)) from cause
    if free < n_bytes:
        sizes = f"{describe_size(n_bytes)} are needed and {describe_size(free)} are free"
        raise _failure(folder, f"no space, as {sizes}")


class ScratchList(Generic[Item]):
    """A list of objects that hold arrays, with the arrays on disk.

    The file has no name, so the system frees it however the process ends. An item that is read
    is a read-only view of the file, and takes memory only while it is referred to.
    """

    def __init__(self, scratch_dir: Path | None) -> None:
        self._folder = _folder(scratch_dir)
        self._entries: list[_Entry] = []
        try:
            self._file = tempfile.TemporaryFile(prefix="dpplc-", dir=self._folder, buffering=0)  # noqa: SIM115
        except OSError as cause:
            raise _failure(self._folder, cause.strerror or str(cause)) from cause

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def __iter__(self) -> Iterator[Item]:
        return map(self._read, self._entries)

    def clear(self) -> None:
        """Start writing from the file's beginning again. No item that was read may be in use."""
        self._entries.clear()
        self._file.seek(0)

    def extend(self, items: Iterable[Item]) -> None:
        for item in items:
            self.append(item)

    def append(self, item: Item) -> None:
        """Write an item's arrays to the end of the file."""
        buffers: list[pickle.PickleBuffer] = []
        skeleton = pickle.dumps(item, protocol=5, buffer_callback=buffers.append)
        offset = self._file.tell()
        spans = []
        for buffer in buffers:
            start = self._file.tell() - offset
            spans.append(slice(start, start + buffer.raw().nbytes))
            self._write(buffer.raw())
            self._pad(_ARRAY_ALIGNMENT)
        self._write(memoryview(b"\0"))  # an empty range cannot be mapped
        self._pad(mmap.ALLOCATIONGRANULARITY)
        self._entries.append(_Entry(skeleton, offset, self._file.tell() - offset, tuple(spans)))

    def _read(self, entry: _Entry) -> Item:
        pages = memoryview(
            mmap.mmap(
                self._file.fileno(), entry.length, access=mmap.ACCESS_READ, offset=entry.offset
            )
        )
        return pickle.loads(entry.skeleton, buffers=[pages[span] for span in entry.spans])

    def _pad(self, multiple: int) -> None:
        self._write(memoryview(bytes(-self._file.tell() % multiple)))

    def _write(self, data: memoryview) -> None:
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as cause:
            raise _failure(self._folder, cause.strerror or str(cause)) from cause
