"""CSV, TSV and their like as tables."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from dpplc.errors import Error
from dpplc.features.notation import guess_decimal
from dpplc.features.table import Column, Kind, Origin, Table, blank
from dpplc.readers.dialect import declared_delimiter, find_dialect, is_point_doubtful
from dpplc.readers.layout import Hints, Layout, find_layout
from dpplc.readers.other_lines import data_rows, without_last_lines
from dpplc.readers.read_options import Kinds, ReadOptions
from dpplc.readers.text_blocks import NOT_A_NUMBER, WHOLE, TextBlock, may_merge, split_blocks
from dpplc.threads import read_ahead

_HEAD_LINES = 4
_HEAD_BYTES = 2**20
_TAIL_BYTES = 2**13
_LINE_END = re.compile(rb"\r\n?|\n")


def read_delimited(
    chunks: Iterator[bytes],
    origin: Origin,
    options: ReadOptions,
    hints: Hints,
    kinds: Kinds,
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
    blocks = split_blocks(chain([head, following], chunks), dialect, origin, _TAIL_BYTES)
    if (first := next(filter(len, blocks), None)) is None:
        raise Error(f"{origin.file} is empty: it has no rows.")
    layout = find_layout(first, options, hints)
    layout = replace(layout, notes=(*notes, *layout.notes))
    usual = None if dialect.delimiter == hints.decimal else hints.decimal
    mark = options.decimal or guess_decimal(layout.sample) or usual
    origin = replace(origin, notation=replace(origin.notation, decimal=mark))
    # With NUL for a mark, the compiled reader leaves all but integers as text.
    compiled_mark = mark or ("\0" if is_point_doubtful(layout.sample, dialect.delimiter) else ".")
    reader = _Reader(
        layout, origin, options, compiled_mark, kinds(layout.names, bool(layout.header))
    )
    rows = chain([first.take(first.lines >= layout.first_line)], blocks)
    rows_or_end = (block for block in rows if len(block) or block.is_last)
    yield from map(reader.table, read_ahead(rows_or_end) if is_held else rows_or_end)


@dataclass
class _Reader:
    """Turns one file's blocks into tables. ``seen`` has the forms of each column so far."""

    layout: Layout
    origin: Origin
    options: ReadOptions
    mark: str
    kinds: dict[int, Kind]
    seen: np.ndarray | int = 0

    def table(self, block: TextBlock) -> Table:
        names, n_lines, (forms, numbers) = self.layout.names, len(block), self._numbers(block)
        has_text = bool((forms & NOT_A_NUMBER).any())
        block, notes = data_rows(block, has_text, self.layout, self.origin, self.options)
        if len(block) < n_lines:
            forms, numbers = self._numbers(block)
        self.seen = self.seen | forms
        forms[may_merge(self.seen)] = NOT_A_NUMBER
        columns = [
            self._column(block, k, form, numbers[k]) for k, form in enumerate(forms.tolist())
        ]
        if self.layout.has_index:
            labels = blank(names[0], "drop", len(block), "no name: row labels")
            columns[0] = replace(labels, text=columns[0])
        origin = replace(self.origin, positions=block.lines.copy())
        named = bool(self.layout.header)
        return Table(names, tuple(columns), named, origin, (*self.layout.notes, *notes))

    def _numbers(self, block: TextBlock) -> tuple[np.ndarray, np.ndarray]:
        forms = np.zeros(len(self.layout.names), np.uint32)
        forms[[index for index, kind in self.kinds.items() if kind != "number"]] = NOT_A_NUMBER
        return forms, block.numbers(forms, self.mark, self.origin.missing_words)

    def _column(self, block: TextBlock, index: int, form: int, numbers: np.ndarray) -> Column:
        name = self.layout.names[index]
        if self.kinds.get(index) == "drop":
            return blank(name, "drop", len(block))
        if form == WHOLE and not np.isnan(numbers).any():
            return Column(name, "number", numbers.astype(np.int64))
        if form and not form & NOT_A_NUMBER:
            return Column(name, "number", numbers)
        texts, codes = block.codes(index)
        column = Column(name, "text", codes, ("",) * len(texts))
        return column.respelled([text or None for text in texts])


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
