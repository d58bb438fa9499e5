"""Working out a file's dialect from its first rows."""

import re
from collections import Counter

import numpy as np

from dpplc.features.notation import is_number, setting
from dpplc.readers.read_options import ReadOptions
from dpplc.readers.splitter import Fault
from dpplc.readers.text_blocks import Dialect, TextBlock, split

# The rarer a character is in ordinary text, the earlier: the first wins a tie.
_DELIMITERS = "\t;|,"
_DECLARATION = re.compile(rb'"?sep=([\t !#-~])"?[,; \t]*(?=[\r\n]|$)', re.IGNORECASE)
_GROUPED = re.compile(r"-?[1-9]\d?\d?\.\d\d\d")
# A backslash and a quote, in a quoted cell that they do not end.
_ESCAPED_QUOTE = re.compile(rb'(?:^|[,;| \t])"[^"\\\r\n]*\\"[^",;|\t\r\n]', re.MULTILINE)
_SCORED_ROWS = 100
_SCORED_CELLS = 500


def declared_delimiter(head: bytes) -> str | None:
    """The delimiter that a first line such as ``sep=;`` tells a spreadsheet to use."""
    declared = _DECLARATION.match(head)
    return declared[1].decode() if declared else None


def find_dialect(head: bytes, is_whole: bool, options: ReadOptions) -> tuple[Dialect, list[str]]:
    """What the options state and the text shows, and a note of anything doubtful."""
    quote, escape, comment = (
        usual if given is None else given.replace("none", "")
        for given, usual in ((options.quote, '"'), (options.escape, ""), (options.comment, ""))
    )
    notes = []
    if options.escape is None and quote == '"' and b"\\" in head and _ESCAPED_QUOTE.search(head):
        escape = "\\"
        notes.append(f"A backslash was taken to escape a quote; {setting('escape')} settles that.")
    dialect = Dialect(options.delimiter or "", quote, escape, comment)
    delimiter = options.delimiter or _guess_delimiter(head, is_whole, dialect)
    return dialect._replace(delimiter=delimiter), notes


def _guess_delimiter(head: bytes, is_whole: bool, dialect: Dialect) -> str:
    """The delimiter that gives the rows one width, and makes the most cells numbers."""
    final = is_whole or not re.search(rb"[\r\n].", head, re.DOTALL)
    splits = {d: split(head, dialect._replace(delimiter=d), final=final) for d in _DELIMITERS + " "}
    blocks = {delimiter: found.block for delimiter, found in splits.items()}
    for delimiter in _DELIMITERS:
        # Too many cells, or none but empty ones, are faults that only this delimiter shows.
        block, n_bytes, _, fault = splits[delimiter]
        if fault == Fault.WIDE_ROW or (n_bytes == len(head) and len(block) == 0):
            return delimiter
    if _is_one_column(blocks[";"]):
        return ";"
    scores = {delimiter: _score(blocks[delimiter]) for delimiter in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    if scores[best] > 0:
        return best
    if _is_aligned(blocks[" "]):
        return " "
    # With a header wider than the rows, the fault to report is a short row.
    return max(_DELIMITERS, key=lambda d: blocks[d].n_cells[:1].sum())


def is_point_doubtful(columns: list[list[str]], delimiter: str) -> bool:
    """Whether 1.234 could well be a thousand, when no number shows the decimal mark."""
    if delimiter in ",;":
        return delimiter == ";"
    # Counts such as 987 and 1.234 come together, while measurements mostly keep their places.
    return any(
        any(cell.isdecimal() for cell in cells) and any(_GROUPED.fullmatch(c) for c in cells)
        for cells in columns
    )


def _score(block: TextBlock) -> float:
    widths = block.n_cells[:_SCORED_ROWS]
    # Titles may outnumber the rows of a short table, so rows of one cell are not counted first.
    counts = Counter(widths[widths > 1].tolist())
    if not counts or (widths[-1] == 1 and 2 * counts.total() < len(widths)):
        return 0.0
    width, count = counts.most_common(1)[0]
    rows = np.flatnonzero(widths == width)[-max(1, _SCORED_CELLS // width) :]
    cells = [cell for row in rows for cell in block.cells(row, _SCORED_CELLS) if cell]
    numbers = sum(map(is_number, cells))
    # A wrong delimiter leaves the right one, and stray quotes, inside the cells.
    leftovers = sum(bool(re.search(r'[\t;|"]', cell)) for cell in cells)
    return 1 + 2 * count / len(widths) + (numbers - leftovers / 2) / max(len(cells), 1)


def _is_one_column(block: TextBlock) -> bool:
    """Whether the text is a name above numbers, whose commas are then not delimiters."""
    if len(block) < 2 or block.n_cells.max() > 1:
        return False
    name, *cells = (block.cells(row)[0] for row in range(min(len(block), _SCORED_ROWS)))
    return not set(name) & set(_DELIMITERS) and not is_number(name) and all(map(is_number, cells))


def _is_aligned(block: TextBlock) -> bool:
    """Whether spaces cut the text into rows of one width, with a column of numbers."""
    widths = block.n_filled[1:] if len(block) > 1 else block.n_filled
    if len(widths) == 0 or not 1 < block.n_filled[0] <= np.median(widths):
        return False
    return any(map(is_number, block.cells(-1)))
