"""Writes a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dpplc.errors import Error
from dpplc.options import PathLike, check_path


def check_writable(path: PathLike) -> None:
    """Refuse a path that cannot be written, so that long work need not be done first."""
    target = check_path("path", path)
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
def write_atomically(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces ``path`` once the block has ended without an exception.

    A symbolic link is followed, and a replaced file keeps its permissions. A device or a pipe
    has no contents to protect and must not be replaced, so it is written directly.
    """
    check_writable(path)
    target = check_path("path", path)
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
