"""Writes a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dpplc.errors import Error

FilePath = str | os.PathLike[str]


def as_path(path: object) -> Path:
    """Check that a user's argument names a file, and expand ``~``."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise Error(f"path must be a file name or a Path; found {type(path).__name__}.")
    name = os.fsdecode(path)
    if not name or "\0" in name:
        raise Error(f"path must be a file name; found {name!r}.")
    # Unlike Path.expanduser, this leaves alone a name such as "~draft" that is nobody's home.
    return Path(os.path.expanduser(name))  # noqa: PTH111


def check_writable(path: FilePath) -> None:
    """Refuse a path that cannot be written, so that long work need not be done first."""
    target = as_path(path)
    with _naming(target):
        if target.is_dir():
            raise Error(f"Cannot write {target}: it is a folder. Give the name of a file.")
        if not target.parent.is_dir():
            raise Error(
                f"Cannot write {target}: there is no folder {target.parent}. Make it first."
            )
        if not os.access(target if target.exists() else target.parent, os.W_OK):
            raise Error(f"Cannot write {target}: permission denied.")


@contextmanager
def write_atomically(path: FilePath) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces ``path`` once the block has ended without an exception.

    A symbolic link is followed, and a replaced file keeps its permissions. A device or a pipe
    has no contents to protect and must not be replaced, so it is written directly.
    """
    check_writable(path)
    target = as_path(path)
    with _naming(target):
        is_stream = target.exists() and not target.is_file()
        with target.open("wb") if is_stream else _replacing(target) as file:
            yield file


@contextmanager
def _replacing(link: Path) -> Iterator[BinaryIO]:
    target = Path(os.path.realpath(link))
    # The same folder, since a rename is atomic only within one file system.
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.part")
    try:
        with draft.open("xb") as file:
            with suppress(OSError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _naming(target: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as cause:
        raise Error(f"Cannot write {target}: {cause.strerror or cause}.") from cause
