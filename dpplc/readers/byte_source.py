"""A file's bytes: from a path or a pipe, unpacked, and in UTF-8."""

import codecs
import io
import math
import os
import re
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

_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
_UNKNOWN = (
    "is not a table in a known format (CSV, TSV, Parquet, Excel or svmlight) and encoding. "
    f"If it is text, give its {setting('encoding')}."
)
# Words that do not look Latin: several bytes with none in ASCII, or pairs as in Shift-JIS.
_FOREIGN_WORD = re.compile(
    rb"[\x80-\xff](?<![\w\x80-\xff].)(?:[\x80-\xff]+|[@-\xff](?:[\x80-\xff][@-\xff])+)"
    rb"(?![\w\x80-\xff])"
)
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_CONTROL_BYTES = bytes([*range(1, 9), *range(14, 26)])


class ByteSource:
    """A file that can be read many times. What can be read only once is copied to disk first."""

    def __init__(self, source: Any) -> None:
        self.notes: tuple[str, ...] = ()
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

    def text(self, size: int, encoding: str | None, usual: str | None = None) -> Iterator[bytes]:
        """The chunks as UTF-8, with no byte-order mark. ``usual`` stands in for Windows-1252."""
        chunks = self.chunks(size)
        chunks = (
            _transcoded(chunks, self.name, encoding)
            if encoding
            else self._recognised(chunks, usual)
        )
        head = next(chunks)
        if len(head) - len(head.translate(None, _CONTROL_BYTES)) > max(2, len(head) // 50):
            raise Error(f"{self.name} {_UNKNOWN}")
        yield head.removeprefix(codecs.BOM_UTF8)
        yield from filter(None, chunks)

    def _recognised(self, chunks: Iterator[bytes], usual: str | None) -> Iterator[bytes]:
        """Pass ASCII on. The first chunk that is anything else settles the encoding of the rest."""
        chunk = next(chunks).removeprefix(codecs.BOM_UTF8)
        may_be_wide = b"\0" in chunk.rstrip(b"\0")
        while chunk.isascii() and not may_be_wide:
            yield chunk
            if not (chunk := next(chunks, b"")):
                return
        # The chunk may stop inside a character, which three more bytes would complete.
        following, encoding = gather(chunks, 3) or b"", "utf_8"
        try:
            codecs.utf_8_decode(chunk + following[:3], "strict", len(following) < 3)
        except UnicodeDecodeError:
            encoding = usual if usual and "a".encode(usual) == b"a" else "cp1252"
        encoding = _wide_encoding(chunk, self.name) if may_be_wide else encoding
        chunks = chain([chunk, following], chunks)
        if encoding == "cp1252" != usual:
            guess = f"{Path(self.name).name} is not UTF-8, and was read as Windows-1252"
            self.notes = (f"{guess}; {setting('encoding')} overrules that.",)
            chunks = (_western(chunk, self.name) for chunk in chunks)
        yield from _transcoded(chunks, self.name, encoding)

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


def _western(chunk: bytes, name: str) -> bytes:
    """The chunk, unless charset-normalizer finds it unlike Windows-1252."""
    from charset_normalizer import from_bytes

    if found := _FOREIGN_WORD.search(spaced := chunk.replace(b"\xa0", b" ")):
        # It judges by shares, so a table's ASCII would outweigh these words, and a few be too few.
        near = spaced[max(0, found.start() - HEAD_BYTES) : found.end() + HEAD_BYTES]
        words = [word for word in re.findall(rb"[A-Za-z\x80-\xff]+", near) if not word.isascii()]
        if not from_bytes(b" ".join(words * 8), cp_isolation=["cp1252"]):
            raise Error(
                f"{name} is neither UTF-8 nor Windows-1252. Give its {setting('encoding')}."
            )
    return chunk


def _wide_encoding(chunk: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    # The sample must end on a whole character, as it does at such a place in each candidate.
    ends = (end for end in range(HEAD_BYTES, 0, -4) if chunk[end - 2 : end].isascii())
    sample = chunk[: next(ends, HEAD_BYTES)]
    # Digits and signs count as mess, for which the usual threshold refuses many a sound table.
    for match in from_bytes(sample, cp_isolation=["utf_8", *_WIDE_ENCODINGS], threshold=math.inf):
        # Text padded with NULs can pass for a wide encoding, but keeps NULs or loses its line ends.
        found, line_ends = set(str(match)), {"\r", "\n"} & set(sample.decode("latin-1"))
        is_sound = "\0" not in found and bool(found & line_ends or not line_ends)
        if is_sound or match.bom or match.encoding not in _WIDE_ENCODINGS:
            return match.encoding
    raise Error(f"{name} {_UNKNOWN}")


def _transcoded(chunks: Iterable[bytes], name: str, encoding: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for chunk in chunks:
            text = decoder.decode(chunk)
            yield chunk if encoding == "utf_8" else text.encode()
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError as cause:
        raise Error(
            f"{name} is not text in {codecs.lookup(encoding).name} ({cause}). "
            f"Give its {setting('encoding')}."
        ) from cause
