"""Delimited text cut into blocks of whole rows."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from dpplc.errors import Error
from dpplc.features.notation import setting
from dpplc.features.table import MAX_COLUMNS, Origin
from dpplc.readers import splitter
from dpplc.readers.byte_source import MAX_LINE_BYTES, gather, long_line
from dpplc.readers.splitter import Fault

WHOLE, FRACTIONAL, NOT_A_NUMBER = 1, 2, 4

_FAULTS = {
    Fault.OPEN_QUOTE: "a cell opens a quote that it does not close. Close it, and write a quote "
    f"inside a quoted cell twice. If quotes are plain text, give none as {setting('quote')}; if "
    f"a backslash escapes them, give it as {setting('escape')}.",
    Fault.WIDE_ROW: f"the row has more than the limit of {MAX_COLUMNS:,} columns. Select fewer.",
}
_PADDING = " \t\r\n\0\x1a\u00a0\u200b\u202f\u3000\ufeff"


class Dialect(NamedTuple):
    """The characters that give text its structure. All but the first may be "", for none."""

    delimiter: str
    quote: str = '"'
    escape: str = ""
    comment: str = ""

    def codes(self) -> list[int]:
        return [ord(character) if character else -1 for character in self]


@dataclass(frozen=True)
class TextBlock:
    """Rows of text, with the offsets that the compiled reader found. Empty rows are left out."""

    text: bytes
    ends: np.ndarray
    rows: np.ndarray
    dialect: Dialect
    is_last: bool

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def n_cells(self) -> np.ndarray:
        return self.rows[:, 1]

    @property
    def n_filled(self) -> np.ndarray:
        """Each row's number of cells, without the empty ones at its end."""
        return self.rows[:, 2]

    @property
    def lines(self) -> np.ndarray:
        return self.rows[:, 3]

    def take(self, rows: np.ndarray | slice) -> "TextBlock":
        return replace(self, rows=self.rows[rows])

    def typed(self, row: int) -> bytes:
        """A row as it stands in the text."""
        first, n_cells = self.rows[row, :2].tolist()
        return self.text[self.ends[first - 1] + 1 : self.ends[first + n_cells - 1]]

    def cells(self, row: int, most: int = MAX_COLUMNS) -> list[str]:
        """A row's first cells, without the empty ones at its end."""
        first, _, n_filled, _ = self.rows[row]
        return self._texts(np.arange(first, first + min(n_filled, most)))

    def numbers(self, forms: np.ndarray, mark: str, missing: Iterable[str]) -> np.ndarray:
        """A (columns, rows) array. Adds to ``forms`` the bits of what each column holds."""
        out = np.empty((len(forms), len(self)))
        quote, words = self.dialect.codes()[1], _joined(missing)
        splitter.read_numbers(self.text, self.ends, self.rows, quote, ord(mark), words, forms, out)
        return out

    def codes(self, column: int) -> tuple[list[str], np.ndarray]:
        """A column's texts, which may repeat, and each row's index into them, or -1."""
        slots = np.full(2 << len(self).bit_length(), -1, np.int32)
        examples, codes = np.empty(len(self), np.int64), np.empty(len(self), np.int32)
        count = splitter.read_codes(self.text, self.ends, self.rows, column, slots, examples, codes)
        return self._texts(examples[:count]), codes

    def matching(self, column: int, words: Iterable[str]) -> list[int]:
        """The rows whose cell in a column is one of the words, but for ASCII letter case."""
        found, quote = np.zeros(len(self), np.uint8), self.dialect.codes()[1]
        splitter.find_words(self.text, self.ends, self.rows, quote, column, _joined(words), found)
        return np.flatnonzero(found).tolist()

    def _texts(self, cells: np.ndarray) -> list[str]:
        bounds = zip(self.ends[cells - 1].tolist(), self.ends[cells].tolist(), strict=True)
        return [_tidy(self.text[start + 1 : stop], self.dialect) for start, stop in bounds]


class SplitText(NamedTuple):
    """The complete rows of some text, its bytes and lines that they take, and why they end."""

    block: TextBlock
    n_bytes: int
    n_lines: int
    fault: Fault


def may_merge(forms: np.ndarray) -> np.ndarray:
    """Whether a column has a number that ends in 0 and one with fewer places, as 1.10 and 1.1."""
    places, padded = forms >> 8 & 0xFF, forms >> 16
    fewest = places & (~places + 1)  # the lowest bit
    return padded >= np.maximum(2 * fewest, 1)


def split_blocks(
    chunks: Iterable[bytes], dialect: Dialect, origin: Origin, tail_bytes: int = 1
) -> Iterator[TextBlock]:
    """A block of the rows that each chunk completes. Lines count from ``origin.positions[0]``.

    The last block has at least the last ``tail_bytes``, so that a footer is seen in one piece.
    """
    chunks, rest, line, final = iter(chunks), b"", int(origin.positions[0]), False
    ahead = next(chunks, b"")
    while not final:
        size = min(len(rest), MAX_LINE_BYTES + 1 - len(rest))
        chunk, ahead = (
            gather(chain([ahead], chunks), size) or b"",
            gather(chunks, tail_bytes) or b"",
        )
        final = len(ahead) < tail_bytes
        chunk += ahead if final else b""
        block, n_bytes, n_lines, fault = split(
            chunk, dialect, final=final, rest=rest, by_line=origin.unit == "line"
        )
        block.lines[:] += line
        rest, line = block.text[n_bytes:], line + n_lines
        yield block
        if fault == Fault.LONG_ROW:
            raise long_line(origin.file, line)
        if fault != Fault.NONE:
            raise Error(f"At {origin.file}, {origin.unit} {line}: {_FAULTS[fault]}")


def split(
    chunk: bytes, dialect: Dialect, *, final: bool, rest: bytes = b"", by_line: bool = True
) -> SplitText:
    """Split the chunk, after the ``rest`` that the last call left, which is at most one row.

    Unless ``by_line`` is set, a line break inside a cell does not count as one.
    """
    data = np.frombuffer(chunk, np.uint8)
    most_rows = 2 + sum(np.count_nonzero(data == end) for end in b"\r\n" if end in chunk)
    most_cells = np.count_nonzero(data == ord(dialect.delimiter)) + 2 * most_rows + MAX_COLUMNS
    text = rest + chunk
    ends, rows = np.empty(most_cells + 1, np.int64), np.empty((most_rows, 4), np.int64)
    delimiter, quote, escape, comment = dialect.codes()
    n_rows, n_bytes, n_lines, fault = splitter.split(
        text,
        delimiter,
        quote,
        escape,
        comment,
        final,
        by_line,
        MAX_LINE_BYTES,
        MAX_COLUMNS,
        ends,
        rows,
    )
    return SplitText(TextBlock(text, ends, rows[:n_rows], dialect, final), n_bytes, n_lines, fault)


def _joined(words: Iterable[str]) -> bytes:
    return b"".join(word.encode().lower() + b"\n" for word in words if word.isprintable())


def _tidy(cell: bytes, dialect: Dialect) -> str:
    text = cell.decode("utf-8", "ignore").strip(_PADDING)  # a sample may end inside a character
    delimiter, quote, escape, _ = dialect
    if len(text) >= 2 and text[0] == text[-1] == quote:
        text = text[1:-1] if escape and escape in text else text[1:-1].replace(2 * quote, quote)
        text = text.strip(_PADDING).replace("\r\n", "\n").replace("\r", "\n")
    if escape and escape in text:
        # Before anything else it stays, as in MySQL's \N for a missing value.
        text = re.sub(
            f"{re.escape(escape)}([{re.escape(delimiter + quote + escape)}\n])", r"\1", text
        )
    return text if text.isascii() else unicodedata.normalize("NFC", text)
