"""Writes a file whole or not at all."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from dpplc.errors import Error
from dpplc.options import PathLike, check_path

# Windows cannot replace a file that another program, such as a virus scanner, holds open.
_HELD = (5, 32, 33)  # its errors for access denied, a sharing violation and a lock violation
_WAITS = tuple(0.005 * 2**k for k in range(11))  # seconds between tries: ten in all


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
        _replace_when_free(draft, target)
    finally:
        with suppress(OSError):  # it has been renamed, or else the first failure is the one to tell
            draft.unlink()


def _replace_when_free(draft: Path, target: Path) -> None:
    for wait in (*_WAITS, None):
        try:
            draft.replace(target)
            return
        except OSError as cause:
            if getattr(cause, "winerror", None) not in _HELD:
                raise
            if wait is None:
                raise Error(
                    f"Cannot write {target}: another program holds it open, or access is denied. "
                    "Close that program, or choose another name."
                ) from cause
            time.sleep(wait)


@contextmanager
def _naming(target: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as cause:
        raise Error(f"Cannot write {target}: {cause.strerror or cause}.") from cause
