"""What a command writes: whole files, CSV that a spreadsheet does not run, and one-line notes."""

import gzip
import os
import re
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from dpplc.errors import ConvergenceWarning, DataWarning, Error
from dpplc.features.learning import IdentifierWarning
from dpplc.features.matching import Unseen, UnseenWarning
from dpplc.features.table import as_text
from dpplc.options import check_path
from dpplc.storage.atomic import check_writable, write_atomically
from dpplc.storage.container import check_replaceable, stored_kind

_HELD_BYTES = 2**22
_FORMULA = re.compile(r"\s*[-+=@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
# Where a spreadsheet splits at semicolons or tabs, an unquoted one would start a new cell.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^ | $')


_PYTHON_SPELLING = re.compile(r" \(\w+= in read_table\)")


def check_output(path: str | None, *inputs: str | None, is_model: bool = False) -> None:
    """Refuse, before any work is done, a path that cannot be written or must not be replaced."""
    if path in (None, "-"):
        return
    target = check_path("path", path)
    check_writable(target)
    if any(_is_read_from(target, name) for name in inputs if name):
        raise Error(f"The output, {path}, is also an input. Name another file.")
    if is_model:
        check_replaceable(target, "model")
    elif (kind := stored_kind(target)) is not None:
        raise Error(
            f"Cannot write {path}: it holds a dpplc {kind or 'file'}. Name another file, or remove "
            "this one first."
        )


def _is_read_from(target: Path, name: str) -> bool:
    """Whether the target is this input, or one of the files of a Parquet folder."""
    with suppress(OSError, ValueError, AttributeError):  # no such file, or no standard input
        if name == "-":
            return target.is_file() and os.path.samestat(
                target.stat(), os.fstat(sys.stdin.fileno())
            )
        source = check_path("path", name)
        if source.is_dir():
            return (
                target.is_file()
                and source.resolve() in target.resolve().parents
                and not stored_kind(target)
            )
        return target.is_file() and target.samefile(source)
    return False


@contextmanager
def open_output(path: str | None) -> Iterator[IO[bytes]]:
    """A file, gzipped if its name ends in .gz, or else standard output.

    Nothing is written until the block has ended without an exception.
    """
    if path is None or path == "-":
        with tempfile.SpooledTemporaryFile(_HELD_BYTES) as held:
            yield held
            held.seek(0)
            shutil.copyfileobj(held, sys.stdout.buffer)
    elif Path(path).suffix.lower() == ".gz":
        with write_atomically(path) as file, gzip.GzipFile("", "wb", 6, file, 0) as packed:
            yield packed  # type: ignore[misc]
    else:
        with write_atomically(path) as file:
            yield file


def spelled(label: Any) -> str:
    """A label as Python and pandas write it."""
    return repr(label) if isinstance(label, bool | float) else as_text(label)


def csv_cell(value: Any) -> str:
    """A value as a cell. Text that a spreadsheet would run gets an apostrophe before it."""
    if value is None:
        return ""
    text = spelled(value)
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def csv_lines(rows: Iterable[Iterable[str]]) -> bytes:
    """Rows of cells as UTF-8 lines."""
    return "\n".join([*map(",".join, rows), ""]).encode(errors="backslashreplace")


def say(message: str) -> None:
    """Write one line to standard error."""
    line = " ".join(_PYTHON_SPELLING.sub("", message).splitlines())
    print(f"dpplc: {line}", file=sys.stderr)


@contextmanager
def reporting_warnings() -> Iterator[None]:
    """Report each warning once, when the block has succeeded, so that an error stands alone."""
    texts: dict[str, None] = {}
    unseen: dict[str, Unseen] = {}
    in_new_groups = []

    def note(message: Any, *_: Any, **__: Any) -> None:
        if isinstance(message, UnseenWarning):
            in_new_groups.append(message.n_in_new_groups)
            for name, rows in message.by_column.items():
                unseen[name] = unseen.get(name, Unseen()) + rows
        else:
            texts[str(message)] = None

    with warnings.catch_warnings():
        warnings.showwarning = note
        warnings.simplefilter("always", DataWarning)
        warnings.simplefilter("always", ConvergenceWarning)
        # The report on the columns says this already.
        warnings.simplefilter("ignore", IdentifierWarning)
        yield
    totals = UnseenWarning(unseen), UnseenWarning({}, sum(in_new_groups))
    for text in [*texts, *(total for total in totals if any(total.args))]:
        say(f"warning: {text}")
