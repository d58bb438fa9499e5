"""A file's bytes: from a path or a pipe, unpacked, and in an encoding that extends ASCII."""

import codecs
import io
import os
import shutil
import stat
import sys
import weakref
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

from dpplc.errors import Error, import_extra
from dpplc.features.notation import setting
from dpplc.features.table import listed
from dpplc.options import check_path

MAX_LINE_BYTES = 16 * 2**20


HEAD_BYTES = 2**16

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_CONTROL_BYTES = bytes([*range(1, 9), *range(14, 26)])


class ByteSource:
    """A file that can be read many times. What can be read only once is copied to disk first."""

    def __init__(self, source: Any) -> None:
        if isinstance(source, io.IOBase):
            self.name = str(getattr(source, "name", "the open file"))
            self.path = self._copy(source)
        elif isinstance(source, str) and source == "-":
            self.name = "standard input"
            if sys.stdin is None or sys.stdin.isatty():
                raise Error("Nothing is piped to standard input. Name a file, or pipe one in.")
            self.path = self._copy(getattr(sys.stdin, "buffer", sys.stdin))
        else:
            self.path = Path(os.path.expanduser(check_path("path", source)))  # noqa: PTH111
            self.name = os.fspath(source)
            with naming(self.name):
                if stat.S_ISFIFO(self.path.stat().st_mode):
                    with self.path.open("rb") as pipe:
                        self.path = self._copy(pipe)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The unpacked bytes. A fault in reading them becomes an Error that names the file."""
        with naming(self.name), ExitStack() as stack:
            file = stack.enter_context(self.path.open("rb"))
            start = file.peek(10)
            unpacked = _unpacked(file, start, self.name)
            yield file if unpacked is None else stack.enter_context(unpacked)

    def chunks(self, size: int) -> Iterator[bytes]:
        """The unpacked bytes in pieces. The first is enough to tell what the file is."""
        with self.open() as file:
            yield file.read(HEAD_BYTES)
            yield from iter(lambda: file.read(size), b"")

    def _copy(self, source: Any) -> Path:
        import tempfile

        with naming(self.name):
            descriptor, name = tempfile.mkstemp(prefix="dpplc-")
            weakref.finalize(self, _remove, Path(name), os.getpid())
            text: Any = {"mode": "w", "encoding": "utf-8", "newline": ""}
            mode = text if isinstance(source, io.TextIOBase) else {"mode": "wb"}
            with os.fdopen(descriptor, **mode) as copy:
                shutil.copyfileobj(source, copy)
        return Path(name)


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Turn the faults of reading and unpacking into an Error that names the file."""
    import lzma
    import zipfile

    try:
        yield
    except Error:
        raise
    except FileNotFoundError as cause:
        advice = "Download it first." if "://" in name else "Check the path."
        raise Error(f"Cannot read {name}: there is no such file. {advice}") from cause
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as cause:
        raise Error(f"Cannot read {name}: it is cut short or corrupt ({cause}).") from cause
    except (OSError, ValueError, RuntimeError) as cause:
        raise Error(f"Cannot read {name}: {getattr(cause, 'strerror', '') or cause}.") from cause


def ascii_compatible(chunks: Iterator[bytes], name: str, encoding: str | None) -> Iterator[bytes]:
    """Text without its byte-order mark, made UTF-8 if its encoding is given or is a wide one."""
    head = next(chunks, b"")
    encoding = encoding or _wide_encoding(head)
    if encoding is not None:
        chunks = _transcoded(chain([head], chunks), name, encoding)
        head = next(chunks)
    if len(head) - len(head.translate(None, _CONTROL_BYTES)) > max(2, len(head) // 50):
        raise Error(
            f"{name} is not a table in a known format (CSV, TSV, Parquet, Excel or svmlight). "
            f"If it is text, give its {setting('encoding')}."
        )
    yield head.removeprefix(codecs.BOM_UTF8)
    yield from chunks


def gather(chunks: Iterator[bytes], at_least: int) -> bytes | None:
    """The next chunks, up to that many bytes or the end. None if there are no more.

    A reader that carries over an unfinished line asks for as much again, so that the time for a
    long line stays in proportion to its length.
    """
    pieces, size = [], 0
    for chunk in chunks:
        pieces.append(chunk)
        size += len(chunk)
        if size >= at_least:
            break
    return b"".join(pieces) if pieces else None


def decode(cell: bytes) -> str:
    """Text in UTF-8 or, failing that, in Windows-1252."""
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return cell.decode("cp1252", errors="backslashreplace")


def long_line(name: str, line: int) -> Error:
    return Error(
        f"At {name}, line {line}: the line is longer than the limit of "
        f"{MAX_LINE_BYTES // 2**20} MiB. Check that the file is a table."
    )


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:
        path.unlink(missing_ok=True)


def _unpacked(file: IO[bytes], start: bytes, name: str) -> Any:
    import bz2
    import gzip
    import lzma

    if start.startswith(b"\x1f\x8b"):
        return gzip.open(file)
    if start.startswith(b"BZh") and start[4:10] in (b"1AY&SY", b"\x17rE8P\x90"):
        return bz2.open(file)
    if start.startswith(b"\xfd7zXZ"):
        return lzma.open(file)
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        return import_extra("pyarrow", "files", "Reading zstd").CompressedInputStream(file, "zstd")
    return _zip_member(file, name) if start.startswith(b"PK\x03\x04") else None


def _zip_member(file: IO[bytes], name: str) -> IO[bytes] | None:
    """The one file in a zip archive. A workbook, which is an archive too, is left whole."""
    import zipfile

    archive = zipfile.ZipFile(file)
    if _WORKBOOK_MEMBERS.intersection(archive.namelist()):
        file.seek(0)
        return None
    members = [m for m in archive.namelist() if not m.endswith("/") and Path(m).name[:1] != "."]
    if len(members) != 1:
        raise Error(
            f"{name} holds {len(members)} files ({listed(members)}). Unpack the one to read."
        )
    return archive.open(members[0])


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero half of each digit and delimiter.
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) // 8 + 4 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _transcoded(chunks: Iterable[bytes], name: str, encoding: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for chunk in chunks:
            yield decoder.decode(chunk).encode()
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError as cause:
        raise Error(
            f"{name} is not text in {encoding} ({cause}). Give its {setting('encoding')}."
        ) from cause
