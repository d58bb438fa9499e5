"""CSV, TSV and their like as tables."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, pairwise

import numpy as np

from dpplc.errors import Error
from dpplc.features.notation import Notation
from dpplc.features.table import Column, Kind, Origin, Table, blank, fold, quoted
from dpplc.readers.dialect import declared_delimiter, find_dialect, guess_decimal, is_point_doubtful
from dpplc.readers.layout import Hints, Layout, find_layout
from dpplc.readers.other_lines import data_rows, without_last_lines
from dpplc.readers.read_options import ReadOptions
from dpplc.readers.text_blocks import FRACTIONAL, NOT_A_NUMBER, WHOLE, TextBlock, split_blocks
from dpplc.threads import read_ahead

_HEAD_LINES = 4
_HEAD_BYTES = 2**20
_MAX_REMEMBERED_SPELLINGS = 100_000
_LINE_END = re.compile(rb"\r\n?|\n")


def read_delimited(
    chunks: Iterator[bytes],
    origin: Origin,
    options: ReadOptions,
    hints: Hints,
    text_columns: frozenset[int],
    *,
    is_held: bool = False,
) -> Iterator[Table]:
    """A table for each chunk, and at least one. Columns that are not plain numbers stay text.

    If the whole table ``is_held``, there is room to split one chunk while another is converted.
    """
    chunks = without_last_lines(chunks, options.skip_footer) if options.skip_footer else chunks
    head = _head(chunks)
    declared = declared_delimiter(head)
    n_skipped = max(options.skip_rows or 0, declared is not None)
    head = _head(chain([_skip_lines(head, chunks, n_skipped)], chunks))
    following = next(chunks, b"")
    options = replace(options, delimiter=options.delimiter or declared)
    dialect, notes = find_dialect(head, not following, options)
    origin = replace(origin, positions=range(1 + n_skipped, sys.maxsize))
    # The line ends complete the last row of a short file, so that the first block holds them all.
    pieces = chain([head, following], chunks) if following else iter([head + b"\n\n"])
    blocks = filter(len, split_blocks(pieces, dialect, origin))
    if (first := next(blocks, None)) is None:
        raise Error(f"{origin.file} is empty: it has no rows.")
    layout = find_layout(first, options, hints)
    layout = replace(layout, notes=(*notes, *layout.notes))
    notation = Notation(options.decimal or guess_decimal(layout.sample), options.date_order)
    origin = replace(origin, notation=notation, missing_words=options.missing_words(vague=True))
    kinds: dict[int, Kind] = dict.fromkeys(text_columns, "text")
    if layout.has_index:
        kinds[0] = "drop"
    reader = _Reader(
        layout, origin, options, dialect.delimiter, kinds | options.kinds(layout.names)
    )
    rows = chain([first.take(first.lines >= layout.first_line)], blocks)
    for block, after in pairwise(chain(read_ahead(rows) if is_held else rows, [None])):
        assert block is not None
        if len(block) or after is None:
            yield reader.table(block, after)


@dataclass
class _Reader:
    """Turns one file's blocks into tables, with one spelling for each value across them."""

    layout: Layout
    origin: Origin
    options: ReadOptions
    delimiter: str
    kinds: dict[int, Kind]
    spellings: dict[int, dict[str, str]] = field(default_factory=dict)

    def table(self, block: TextBlock, following: TextBlock | None) -> Table:
        block, notes = data_rows(block, following, self.layout, self.origin, self.options)
        names = self.layout.names
        forms = np.zeros(len(names), np.uint32)
        forms[[index for index, kind in self.kinds.items() if kind != "number"]] = NOT_A_NUMBER
        numbers = block.numbers(forms, self._decimal_mark, self.origin.missing_words)
        markers = [float(w) for w in self.options.missing if _is_plain_number(w)]
        if markers:
            numbers[np.isin(numbers, markers)] = np.nan
        columns = tuple(
            self._column(block, index, forms[index], numbers[index]) for index in range(len(names))
        )
        origin = replace(self.origin, positions=block.lines.copy())
        return Table(names, columns, bool(self.layout.header), origin, (*self.layout.notes, *notes))

    @cached_property
    def _decimal_mark(self) -> str:
        """The compiled reader's mark. With NUL it leaves all but integers as text."""
        if self.origin.notation.decimal:
            return self.origin.notation.decimal
        return "\0" if is_point_doubtful(self.layout.sample, self.delimiter) else "."

    def _column(self, block: TextBlock, index: int, form: int, numbers: np.ndarray) -> Column:
        name, kind = self.layout.names[index], self.kinds.get(index)
        if kind == "drop":
            is_index = index == 0 and self.layout.has_index
            return blank(name, "drop", len(block), "no name: row labels" if is_index else "")
        if form == WHOLE and not np.isnan(numbers).any():
            return Column(name, "number", numbers.astype(np.int64))
        if form & (WHOLE | FRACTIONAL) and not form & NOT_A_NUMBER:
            return Column(name, "number", numbers)
        return self._text_column(block, index)

    def _text_column(self, block: TextBlock, index: int) -> Column:
        texts, codes = block.codes(index)
        counts = np.bincount(codes + 1, minlength=len(texts) + 1)[1:]
        missing = self.options.missing_words(vague=False)
        spellings = self.spellings.setdefault(index, {})
        if len(spellings) > _MAX_REMEMBERED_SPELLINGS:
            spellings.clear()
        # The commonest spelling comes first, and stands for the others.
        order = np.argsort(-counts, kind="stable").tolist()
        present = [code for code in order if texts[code] and texts[code].lower() not in missing]
        given = chosen = [texts[code] for code in present]
        if not self.options.keep_case:
            chosen = list(map(spellings.setdefault, map(fold, given), given))
        levels: dict[str, int] = {}
        new_codes = np.full(len(texts) + 1, -1, np.int32)
        new_codes[present] = [levels.setdefault(text, len(levels)) for text in chosen]
        merged = (pair for pair in zip(given, chosen, strict=True) if pair[0] != pair[1])
        note = next((f"{quoted(text)} read as {quoted(level)}" for text, level in merged), "")
        return Column(self.layout.names[index], "text", new_codes[codes], tuple(levels), note)


def _head(chunks: Iterator[bytes]) -> bytes:
    """The next chunks, up to the one that completes a few lines."""
    head = b""
    for chunk in chunks:
        head += chunk
        if max(head.count(b"\n"), head.count(b"\r")) >= _HEAD_LINES or len(head) > _HEAD_BYTES:
            break
    return head


def _skip_lines(text: bytes, chunks: Iterator[bytes], n_lines: int) -> bytes:
    """What is left of the chunk in which that many lines have ended."""
    start = 0
    while n_lines:
        end = _LINE_END.search(text, start)
        # A return at the very end may be half of a line ending.
        if end is None or (end[0] == b"\r" and end.end() == len(text)):
            if (chunk := next(chunks, None)) is None:
                return b""
            text, start = (end[0] if end else b"") + chunk, 0
        else:
            start, n_lines = end.end(), n_lines - 1
    return text[start:]


def _is_plain_number(word: str) -> bool:
    return re.fullmatch(r"[-+]?\d+(\.\d*)?", word.strip()) is not None
