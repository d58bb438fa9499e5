"""Finding a table in its file: the titles above it, its header and its width."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise, zip_longest

import numpy as np

from dpplc.errors import Error
from dpplc.features.dates import is_date
from dpplc.features.notation import DecimalMark, is_number, setting
from dpplc.features.table import counted, fold, listed, quoted
from dpplc.readers.read_options import ReadOptions
from dpplc.readers.text_blocks import TextBlock

_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 3_000
_MIN_SAMPLE_ROWS = 4
_JUDGED_COLUMNS = 500
_SHAPE_ROWS = 20
_MAX_PREAMBLE_ROWS = 10
# A column with no name, on the right, holds remarks unless a larger share of its cells is filled.
_REMARK_SHARE = 0.1
_HEADER_FLAGS = f"--no-header or {setting('header')} settles that."


@dataclass(frozen=True)
class Hints:
    """What is known of a file before it is read.

    ``names`` are some that its header would hold; if there are none, it should have no header.
    Up to ``n_columns``, an empty column on the right is a column all the same. ``decimal`` and
    ``encoding`` serve where the file leaves them open. A model reads the ``numbers`` as such.
    """

    names: tuple[str, ...] | None = None
    n_columns: int = 0
    decimal: DecimalMark | None = None
    encoding: str | None = None
    numbers: Collection[str] = ()


@dataclass(frozen=True)
class Layout:
    """Where the table is. A row has at least ``min_cells`` cells.

    Past the names, it may have remarks only as far as the header's line has cells: ``max_cells``.
    ``sample`` has the values in the first rows, by column, and ``header`` its cells as typed.
    """

    names: tuple[str, ...]
    header: list[str]
    has_index: bool
    first_line: int
    min_cells: int
    max_cells: int
    sample: list[list[str]]
    notes: tuple[str, ...]


def find_layout(block: TextBlock, options: ReadOptions, hints: Hints) -> Layout:
    """The layout of a file that begins with this block."""
    n_rows = max(_MIN_SAMPLE_ROWS, min(_SAMPLE_ROWS, _SAMPLE_CELLS // block.n_filled.max()))
    rows = [block.cells(row) for row in range(min(len(block), n_rows))]
    judge = _HeaderTest(rows, options.origin("").missing_words, hints.names)
    start, first, notes = _find_header(block, judge, options)
    header, sample = _joined(rows[start:first]), judge.columns(first)
    if header and _has_row_names(block, start, first, sample):
        has_index, names, widest = True, ["", *header], first
        notes.append("The header is one name short, so the first column was taken for row names.")
    else:
        has_index = header[:1] in ([""], ["Unnamed: 0"]) and _are_row_labels(sample)
        names, widest = header, start
    width = _width(block, widest, names, hints)
    return Layout(
        names=_names(names, width),
        header=rows[start] if header else [],
        has_index=has_index,
        first_line=int(block.lines[first - 1]) + 1 if header else int(block.lines[start]),
        min_cells=len(names) if header else width,
        max_cells=max(width, int(block.n_cells[widest])) if header else width,
        sample=sample,
        notes=tuple(notes),
    )


def _find_header(
    block: TextBlock, judge: "_HeaderTest", options: ReadOptions
) -> tuple[int, int, list[str]]:
    """The row at which the header begins, that at which the data do, and what was assumed."""
    rows, notes = judge.rows, []
    n_header = (
        options.header_rows if options.header is None else options.header_rows or options.header
    )
    start = 0 if options.skip_rows is not None else _first_full_row(judge, block)
    if n_header is None:
        n_header = judge.is_header(start)
        if not n_header and judge.expected != ():
            notes.append(f"No header was found, so the first row is data; {_HEADER_FLAGS}")
        while 0 < n_header < 3 and judge.is_subheader(row := start + n_header):
            notes.append(
                f"Skipped line {block.lines[row]}, {listed(rows[row], 3)}, as a second header; "
                f"{setting('header_rows')} settles that."
            )
            n_header += 1
    # A header's upper rows may be as sparse as titles are. Then a row of data would be counted in.
    while start and n_header > 1:
        words, values, repeats = judge.compare(min(start + n_header, len(rows)) - 1)
        if words or not (values or repeats):
            break
        start -= 1
    if not n_header:
        start = next((row for row in range(start) if not _is_title(block, row, start)), start)
    if start:
        notes.append(
            f"Skipped {counted(start, 'line')} above the table: "
            f"{quoted(next(filter(None, rows[0]), ''))}. {setting('skip_rows')} settles that."
        )
    stop = min(start + n_header, len(block))
    return start, stop, notes


def _joined(header: list[list[str]]) -> list[str]:
    """The names in a header's rows: for each column, the uppermost."""
    return [next(filter(None, cells), "") for cells in zip_longest(*header, fillvalue="")]


def _has_row_names(block: TextBlock, start: int, first: int, sample: list[list[str]]) -> bool:
    """Whether every row begins with a cell that the header does not name, as R writes them."""
    rows, width = block.take(slice(first, first + _SAMPLE_ROWS)), block.n_cells[start]
    labels = sample[0] if sample else []
    if not (len(set(labels)) == len(labels) > 0 and (rows.n_cells == width + 1).all()):
        return False
    if block.n_filled[start] < width or (rows.n_filled > width).mean() <= 0.5:
        return False
    # R quotes them, or else separates by tabs or spaces. A surplus comma may be a decimal mark.
    counts_up = len(labels) > 2 and labels == [str(row + 1) for row in range(len(labels))]
    is_bare = block.dialect.delimiter != "," and (counts_up or not any(map(is_number, labels)))
    return is_bare or rows.typed(0).startswith(b'"')


@dataclass(frozen=True)
class _HeaderTest:
    """Tells a header from data, by comparing a row with those below it."""

    rows: list[list[str]]
    missing: frozenset[str]
    expected: tuple[str, ...] | None

    def columns(self, start: int) -> list[list[str]]:
        rows = (row[:_JUDGED_COLUMNS] for row in self.rows[start:])
        return [list(filter(self._is_present, cells)) for cells in zip_longest(*rows, fillvalue="")]

    def is_header(self, row: int) -> bool:
        cells = self.rows[row]
        if self.has_expected_names(row):
            return True
        if _counts_from_zero(cells):
            if all(
                cell in below
                for cell, below in zip(cells, self.columns(row + 1) or [[]], strict=False)
            ):
                raise Error(
                    f"The first row counts from 0, as a header or data may; {_HEADER_FLAGS}"
                )
            return True
        words, values, repeats = self.compare(row)
        if words:
            return words >= repeats + sum(not value.isdecimal() for value in values)
        return not values and 2 * repeats < len(cells) and self.expected != ()

    def is_subheader(self, row: int) -> bool:
        """Whether a row has only units or remarks, above columns of values."""
        if row + _MIN_SAMPLE_ROWS >= len(self.rows) or any(map(_shape, self.rows[row])):
            return False
        words, _, _ = self.compare(row)
        pairs = zip(self.rows[row], self.columns(row + 1), strict=False)
        has_digits = any(map(str.isdigit, "".join(self.rows[row])))
        return words > has_digits and not any(cell in below for cell, below in pairs)

    def is_sparse_header(self, row: int) -> bool:
        if self.rows[row][:1] == [""] and self.rows[row + 1][0].isdecimal() and self.is_header(row):
            return True  # above row labels
        return self.has_expected_names(row) and not self.has_expected_names(row + 1)

    def has_expected_names(self, row: int) -> bool:
        found = set(map(fold, self.rows[row])).intersection(map(fold, self.expected or ()))
        return any(not is_number(name) for name in found) or len(found) > 1

    def compare(self, row: int) -> tuple[int, list[str], int]:
        """Of the row's cells: how many head values of another shape, the values, how many recur."""
        words, values, repeats = 0, [], 0
        for cell, below in zip_longest(self.rows[row][:_JUDGED_COLUMNS], self.columns(row + 1)):
            if cell is None or not self._is_present(cell):
                continue
            shape, shapes = _shape(cell), Counter(map(_shape, (below or [])[:_SHAPE_ROWS]))
            if 2 * (shapes.total() - shapes[shape] - shapes[None]) >= max(shapes.total(), 1):
                words += 1
            elif shape is not None:
                values.append(cell)
            elif below and cell in below:
                repeats += 1
        return words, values, repeats

    def _is_present(self, cell: str) -> bool:
        return bool(cell) and cell.lower() not in self.missing


def _first_full_row(judge: _HeaderTest, block: TextBlock) -> int:
    """The first row that is as wide as the table, unless it is set off above a header."""
    filled = [sum(map(bool, row)) for row in judge.rows]
    usual = sorted(filled)[len(filled) // 2]
    least = max(0.75 * usual - (usual > 2), min(2, max(filled)))
    full = [row for row, count in enumerate(filled) if count >= least]
    # A header may name only a few of its columns.
    follows_its_like = full[0] > 0 and block.n_cells[full[0] - 1] == block.n_cells[full[0]]
    if follows_its_like and judge.is_sparse_header(full[0] - 1):
        return full[0] - 1
    for row, after in pairwise(full[:_MAX_PREAMBLE_ROWS]):
        words, values, repeats = judge.compare(after)
        set_off = block.lines[after] > block.lines[row] + 1 or judge.rows[row][0].startswith("#")
        heads_values = words and not values and not repeats
        is_above_header = heads_values and (set_off or judge.has_expected_names(after))
        if judge.has_expected_names(row) or not is_above_header:
            return row
    return full[0]


def _is_title(block: TextBlock, row: int, full_row: int) -> bool:
    """Whether a row above a table without a header cannot be one of its rows."""
    cells = block.cells(row)
    return len(cells) == 1 and block.n_cells[row] < block.n_cells[full_row] and not _shape(*cells)


def _width(block: TextBlock, start: int, header: list[str], hints: Hints) -> int:
    """The number of columns, without those on the right that have no name and few values."""
    counts = Counter(block.n_cells[start : start + _SAMPLE_ROWS].tolist())
    n_cells = block.n_cells[start] if header else counts.most_common(1)[0][0]
    # In a row with more cells than that, the surplus is a fault and not a column.
    regular = block.n_cells[start:] <= n_cells
    filled = block.n_filled[start:][regular]
    if header:
        expected = (k for k in range(len(header), n_cells + 1) if f"col{k}" in (hints.names or ()))
        usual = int(np.quantile(filled, 1 - _REMARK_SHARE, method="higher"))
        return max(len(header), usual, *expected)
    return max(int(filled.max()), min(n_cells, hints.n_columns))


def _names(header: list[str], width: int) -> tuple[str, ...]:
    """Distinct names: a repeated one gets a number, and an absent one is its column's."""
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    taken = set(header)
    for index, given in enumerate(header + [""] * (width - len(header))):
        # NumPy's savetxt writes a header as a comment.
        base = name = (given.removeprefix("# ") if index == 0 else given) or f"col{index + 1}"
        while name in names or (name != given and name in taken):
            repeats[base] += 1
            name = f"{base}.{repeats[base]}"
        names[name] = None
    return tuple(names)


def _are_row_labels(columns: list[list[str]]) -> bool:
    """Whether the first column is the index that pandas and R write: distinct whole numbers."""
    cells = columns[0] if columns else []
    return len(set(cells)) == len(cells) > 1 and all(map(str.isdecimal, cells))


def _shape(cell: str) -> str | None:
    """What a cell spells, if it is not just text."""
    if is_number(cell):
        return "number"
    return "boolean" if cell.lower() in ("true", "false") else "date" if is_date(cell) else None


def _counts_from_zero(cells: list[str]) -> bool:
    """Whether the row is the header that pandas gives to columns without names."""
    numbers = cells[1:] if cells[:1] == [""] else cells
    return len(numbers) > 2 and numbers == [str(index) for index in range(len(numbers))]
