"""Lines in and below a table that are not its rows: totals, footers, comments, repeated headers."""

import math
import re
from collections.abc import Iterator
from itertools import pairwise, zip_longest

import numpy as np

from dpplc.errors import Error
from dpplc.features.notation import is_number, parse_number, setting
from dpplc.features.table import Origin, counted, quoted
from dpplc.readers.layout import Layout
from dpplc.readers.read_options import ReadOptions
from dpplc.readers.text_blocks import TextBlock

_TOTAL = re.compile(
    r"(?i)(grand |sub[- ]?)?(tota(ls?|le|al)|sum(me)?|gesamt|合計|合计)(:| \(.*\))?"
)
_SUBTOTALS = ["subtotal", "sub-total", "sub total"]
_CHECKED_SUBTOTALS = 10
_MAX_FOOTER_ROWS = 200


def without_last_lines(chunks: Iterator[bytes], n_lines: int) -> Iterator[bytes]:
    """The text without that many lines before its end, and without any empty ones after them."""
    held = b""
    for chunk in chunks:
        held += chunk
        lines = held.rstrip(b" \t\r\n,;\x1a").splitlines(keepends=True)
        if size := sum(map(len, lines[:-n_lines])):
            yield held[:size]
            held = held[size:]


def data_rows(
    block: TextBlock, has_text: bool, layout: Layout, origin: Origin, options: ReadOptions
) -> tuple[TextBlock, list[str]]:
    """The block without the lines that are not data, and a note of each kind. Refuses bad rows."""
    skipped = {"a repeated header": _repeated_headers(block, layout) if has_text else []}
    if options.skip_footer is None and (has_text or block.is_last):
        end = _footer_start(block, len(layout.names)) if block.is_last else len(block)
        skipped["a footer"] = list(range(end, len(block)))
        skipped["totals"] = _totals(block.take(slice(end)), origin)
    notes = [
        f"Skipped {counted(len(rows), origin.unit)} as {what}, from {origin.unit} "
        f"{block.lines[rows[0]]}: {quoted(next(filter(None, block.cells(rows[0])), ''))}."
        + f" {setting('skip_footer')} settles that."
        * ("header" not in what)
        for what, rows in skipped.items()
        if rows
    ]
    if notes:
        block = block.take(np.delete(np.arange(len(block)), np.r_[*skipped.values()].astype(int)))
    _refuse_ragged(block, layout, origin)
    if options.quote is None:
        _refuse_swallowed(block, origin)
    if len(remarks := np.flatnonzero(block.n_filled > len(layout.names))):
        notes.append(
            f"Left out {counted(len(remarks), 'remark')} beside the table, from {origin.unit} "
            f"{block.lines[remarks[0]]}: {quoted(block.cells(remarks[0])[-1])}. Name the column to "
            "keep them."
        )
    return block, notes


def _repeated_headers(block: TextBlock, layout: Layout) -> list[int]:
    """Joined files each bring their own."""
    rows = block.matching(len(layout.header) - 1, layout.header[-1:]) if layout.header[1:] else []
    return [row for row in rows if block.cells(row) == layout.header]


def _footer_start(block: TextBlock, width: int) -> int:
    """The first of the last rows, if they are one remark each and an empty line sets them off."""
    start = len(block)
    for row in range(len(block) - 1, max(len(block) - _MAX_FOOTER_ROWS, 0), -1):
        is_remark = block.n_cells[row] < width or re.match(r"\D+[ :]", block.cells(row)[0])
        if width < 2 or block.n_filled[row] > 1 or not is_remark:
            break
        n_breaks = len(block.typed(row - 1).splitlines())
        start = row if block.lines[row] > block.lines[row - 1] + n_breaks else start
    return start


def _totals(block: TextBlock, origin: Origin) -> list[int]:
    """Last rows named as totals, unless other rows are too, and such rows that sum those above."""
    end = len(block)
    while block.is_last and end > 2:
        column, name = next(((k, c) for k, c in enumerate(block.cells(end - 1)) if c), (0, ""))
        is_total = _TOTAL.fullmatch(name) and any(map(is_number, block.cells(end - 1)))
        if not (is_total and block.matching(column, [name]) == [end - 1]):
            break
        end -= 1
    body, last = block.take(slice(end)), list(range(end, len(block)))
    rows = body.matching(0, ["total", *_SUBTOTALS])
    spans = list(pairwise([-1, *rows[:_CHECKED_SUBTOTALS]]))
    # The rows of the first may have begun in the block before.
    if 2 * sum(_is_sum(body, before + 1, row, origin) for before, row in spans) >= len(spans):
        return rows + last
    if doubtful := body.matching(0, _SUBTOTALS):
        raise Error(
            f"At {origin.file}, {origin.unit} {body.lines[doubtful[0]]}: the row is named a "
            "subtotal, but does not sum those above it. Remove such rows or, if they are data, "
            f"give 0 as {setting('skip_footer')}."
        )
    return last


def _is_sum(block: TextBlock, start: int, row: int, origin: Origin) -> bool:
    """Whether a row is the sum of those from ``start``, in most columns of amounts."""
    mark, agree = origin.notation.decimal or ".", []
    for cells in zip_longest(*map(block.cells, range(start, row + 1)), fillvalue=""):
        *parts, total = (parse_number(cell, mark) or 0 for cell in cells)
        if abs(total) > 1:  # a 0 or a 1 would agree by chance
            agree.append(math.isclose(sum(parts), total, rel_tol=1e-4))
    return row > start + 1 and any(agree) and 2 * sum(agree) >= len(agree)


def _refuse_ragged(block: TextBlock, layout: Layout, origin: Origin) -> None:
    width = len(layout.names)
    ragged = (block.n_cells < layout.min_cells) | (
        (block.n_filled > width) & (block.n_cells > layout.max_cells)
    )
    if not ragged.any():
        return
    row, delimiter = int(ragged.argmax()), block.dialect.delimiter
    if block.n_filled[row] > width:
        count = int(block.n_filled[row])
        fault = f"{quoted(block.cells(row)[-1])} is in column {count}, past the last"
    else:
        count = int(block.n_cells[row])
        fault = f"column {quoted(layout.names[count])} is absent"
    advice = f"if {delimiter!r} is not what separates cells, give {setting('delimiter')}"
    if (typed := block.typed(row)).startswith((b"#", b"%", b"//", b"!")):
        advice = f"if it is a comment, give {chr(typed[0])} as {setting('comment')}"
    elif b"\\" in typed and not block.dialect.escape:
        advice = f"if a backslash escapes what follows it, give it as {setting('escape')}"
    elif row and ragged[row:].mean() > 0.5 and len(block) - row <= _MAX_FOOTER_ROWS:
        n_lines = block.lines[-1] - block.lines[row] + 1
        advice = f"if it begins a footer, give {n_lines} as {setting('skip_footer')}"
    elif typed.count(b'"') and count < width:
        advice += f"; if quotes are plain text, give none as {setting('quote')}"
    raise Error(
        f"At {origin.file}, {origin.unit} {block.lines[row]}: the row has "
        f"{counted(count, 'cell')} where the table has {width:,}, so {fault}. Correct it, or "
        f"{advice}."
    )


def _refuse_swallowed(block: TextBlock, origin: Origin) -> None:
    """Refuse a quoted cell whose every line would be a row like the others, were quotes text."""
    for row in np.flatnonzero(np.diff(block.lines, append=-1) != 1).tolist():
        lines = block.typed(row).decode().splitlines()
        rows = [line.split(block.dialect.delimiter) for line in lines]
        if len(rows) < 2 or not all(1 < len(cells) == block.n_cells[row] for cells in rows):
            continue
        numbers = [k for k, cell in enumerate(block.cells(row)) if is_number(cell)]
        if all(is_number(cells[k].strip('" ') or "0") for cells in rows for k in numbers):
            raise Error(
                f"At {origin.file}, line {block.lines[row]}: a quoted cell joins {len(lines):,} "
                f'lines that look like rows. Give none or " as {setting("quote")}.'
            )
