"""Finding a table in its file: the titles above it, its header and its width."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, zip_longest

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


@dataclass(frozen=True)
class Hints:
    """What is known of a file before it is read.

    ``names`` are some that its header would hold; if there are none, it should have no header.
    Up to ``n_columns``, an empty column on the right is a column all the same. ``decimal`` and
    ``encoding`` serve where the file leaves them open.
    """

    names: tuple[str, ...] | None = None
    n_columns: int = 0
    decimal: DecimalMark | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Layout:
    """Where the table is. A row has at least ``min_cells`` cells, and none filled past the names.

    ``sample`` has the values in the first rows, by column, and ``header`` its cells as typed.
    """

    names: tuple[str, ...]
    header: list[str]
    has_index: bool
    first_line: int
    min_cells: int
    sample: list[list[str]]
    notes: tuple[str, ...]


def find_layout(block: TextBlock, options: ReadOptions, hints: Hints) -> Layout:
    """The layout of a file that begins with this block."""
    n_rows = max(_MIN_SAMPLE_ROWS, min(_SAMPLE_ROWS, _SAMPLE_CELLS // block.n_filled.max()))
    rows = [block.cells(row) for row in range(min(len(block), n_rows))]
    judge = _HeaderTest(rows, options.origin("").missing_words, hints.names)
    start = 0 if options.skip_rows is not None else _first_full_row(judge, block)
    named = judge.is_header(start) if options.header is None else options.header
    if not named:
        start = next((row for row in range(start) if not _is_title(block, row, start)), start)
    header, first = rows[start] if named else [], start + named
    notes = list(_notes(rows[:start], header, options, hints))
    while header and options.header is None and first <= start + 2 and judge.is_subheader(first):
        notes.append(
            f"Skipped line {block.lines[first]}, {listed(rows[first], 3)}, as a second header. "
            f"{setting('header')} keeps it, and {setting('skip_rows')} can make it the header."
        )
        first += 1
    sample = judge.columns(first)
    if header and _has_row_names(
        block.take(slice(first, None)), block.typed(start), header, sample
    ):
        has_index, names = len(set(sample[0])) == len(sample[0]), ["", *header]
        notes.append("The header is one name short, so the first column was taken for row names.")
    else:
        has_index, names = (
            named and header[0] in ("", "Unnamed: 0") and _are_row_labels(sample),
            header,
        )
    width = _width(block, first if len(names) > len(header) else start, names, hints)
    return Layout(
        names=_names(names, width),
        header=header,
        has_index=has_index,
        first_line=int(block.lines[first - 1]) + 1 if named else int(block.lines[start]),
        min_cells=len(names) if named else width,
        sample=sample,
        notes=tuple(notes),
    )


def _notes(
    titles: list[list[str]], header: list[str], options: ReadOptions, hints: Hints
) -> Iterator[str]:
    flags = f"--no-header or {setting('header')} settles that."
    if options.header is None and not header and hints.names != ():
        yield f"No header was found, so the first row is data; {flags}"
    elif options.header is None and _counts_from_zero(header) and hints.names is None:
        yield f"The first row counts from 0, and was taken for a header; {flags}"
    if titles:
        yield (
            f"Skipped {counted(len(titles), 'line')} above the table: "
            f"{quoted(next(filter(None, titles[0]), ''))}. {setting('skip_rows')} settles that."
        )


def _has_row_names(
    rows: TextBlock, typed: bytes, header: list[str], sample: list[list[str]]
) -> bool:
    """Whether every row begins with a cell that the header does not name, as R writes them."""
    is_wider = rows.n_cells[:_SAMPLE_ROWS] == len(header) + 1
    if not (is_wider.all() and (rows.n_filled > len(header)).any() and sample and sample[0]):
        return False
    # Otherwise a surplus cell is more likely to come from a decimal comma.
    counts_up = sample[0] == [str(row + 1) for row in range(len(sample[0]))]
    return (
        (counts_up and len(sample[0]) > 2)
        or typed.startswith(b'"')
        or not any(map(is_number, sample[0]))
    )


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
        if self.has_expected_names(row) or _counts_from_zero(cells):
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
    """The number of columns, without those on the right that have no name and no values."""
    counts = Counter(block.n_cells[start : start + _SAMPLE_ROWS].tolist())
    n_cells = block.n_cells[start] if header else counts.most_common(1)[0][0]
    # In a row with more cells than that, the surplus is a fault and not a column.
    regular = block.n_cells[start:] <= n_cells
    filled = int(block.n_filled[start:][regular].max())
    return filled if header else max(filled, min(n_cells, hints.n_columns))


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
