"""A workbook's sheet as delimited text, since people lay out both in the same ways."""

import csv
import datetime
import io
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice, pairwise, zip_longest
from typing import IO, Any

from dpplc.errors import Error, import_extra
from dpplc.features.notation import guess_decimal, setting
from dpplc.features.table import as_text, check_dense_size, counted, fold, listed, quoted
from dpplc.readers.byte_source import ByteSource
from dpplc.readers.layout import Hints
from dpplc.readers.read_options import ReadOptions, find_file_column

MAX_WORKBOOK_BYTES = 2 * 2**30

_CHUNK_ROWS = 2_000
_HEADER_ROWS = 20
_ODF = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_FILLED_CELL = re.compile(
    rb'<(?:\w+:)?c\s[^<>]{0,200}?\br="([A-Za-z]{1,9})(\d{1,18})"[^<>/]{0,200}>'
)
# The workbook reader holds a sheet as a full grid, with about this many floats' room a cell.
_CELL_WORDS = 4
# So a few cells past this many empty rows or columns are cut off before it sees them.
_FAR_ROWS, _FAR_COLUMNS, _FEW_CELLS = 10_000, 200, 20


def read_sheet(
    stream: ByteSource, options: ReadOptions, hints: Hints
) -> tuple[Iterator[bytes], ReadOptions, tuple[str, ...]]:
    """The sheet's rows as comma-separated UTF-8, the options that read them, and notes."""
    calamine = import_extra("python_calamine", "files", "Reading a workbook")
    notes: list[str] = []
    with stream.open() as file, _reading(stream.name):
        file, content = _bounded(file, stream.name, notes)
        book = calamine.CalamineWorkbook.from_filelike(file)
        if options.sheet is None:
            chosen = _choose_sheet(book, calamine.SheetVisibleEnum.Visible, hints, stream.name)
            if len(book.sheet_names) > 1:
                notes.append(f"Read the sheet {quoted(chosen)}; {setting('sheet')} picks another.")
        else:
            chosen = _find_sheet(book.sheet_names, options.sheet, stream.name)
        sheet = book.get_sheet_by_name(chosen, load_merged_cells=content is None)
        rows = sheet.to_python(skip_empty_area=False)
        merged = sheet.merged_cell_ranges if content is None else _spans(content, chosen)
        _fill_merged(rows, merged, notes)
    # Only cells that were stored as text have a decimal mark. The others are written to match.
    top = zip_longest(*rows[: 10 * _HEADER_ROWS])
    mark = options.decimal or guess_decimal([[c for c in cs if c and type(c) is str] for cs in top])
    options = replace(options, delimiter=",", quote='"', escape="none", decimal=mark)
    return _as_text(iter(rows), mark or "."), options, tuple(notes)


def _choose_sheet(book: Any, visible: Any, hints: Hints, file: str) -> str:
    """The sheet that is the table, and not a cover or notes. Refuses if two could be."""
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    wanted, ranks, headers = set(map(fold, hints.names or ())), {}, {}
    for about in book.sheets_metadata:
        sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
        top = [{fold(str(c)) for c in row} - {""} for row in sheet.to_python(nrows=_HEADER_ROWS)]
        least = 0.75 * max(map(len, top), default=0)
        headers[about.name] = header = next((row for row in top if len(row) >= least), set())
        has_names = bool(wanted & header), any(wanted & row for row in top)
        is_table = min(sheet.height, sheet.width) > 1
        ranks[about.name] = is_table, has_names, about.visible == visible, sheet.height > 0
    best = max(ranks, key=ranks.__getitem__)
    alike = [name for name in ranks if 2 * len(headers[name] & headers[best]) > len(headers[best])]
    if len(rivals := [name for name in alike if ranks[name] == ranks[best]]) > 1:
        raise Error(
            f"{file} has the same columns in {listed(rivals)}. Give one as {setting('sheet')}."
        )
    return best


def _spans(content: bytes, name: str) -> Iterator[Any]:
    """The corners of an OpenDocument sheet's tall cells, which the workbook reader lacks."""
    from xml.etree import ElementTree

    if not re.search(rb"number-rows-spanned=.(?!1\D)", content):
        return
    tables, top = ElementTree.fromstring(content).iter(f"{_ODF}table"), 0
    for row in next(t for t in tables if t.get(f"{_ODF}name") == name).iter(f"{_ODF}table-row"):
        left = 0
        for cell in row:
            yield (top, left), (top + int(cell.get(f"{_ODF}number-rows-spanned", 1)) - 1, left)
            left += int(cell.get(f"{_ODF}number-columns-repeated", 1))
        top += int(row.get(f"{_ODF}number-rows-repeated", 1))


def _fill_merged(rows: list[list[Any]], merged: Iterable[Any], notes: list[str]) -> None:
    """Give each row the value of a cell that is merged down over it."""
    tall = [(top, left, end) for (top, left), (end, _) in merged if top < min(end, len(rows))]
    for top, left, end in tall:
        for row in rows[top + 1 : end + 1]:
            if any(cell != "" for cell in row):
                row[left : left + 1] = rows[top][left : left + 1]
    if tall:
        notes.append(f"Repeated {counted(len(tall), 'merged cell')} in each row that is covered.")


def _find_sheet(names: list[str], wanted: str, file: str) -> str:
    try:
        return names[find_file_column(names, wanted)]
    except Error:
        raise Error(f"{file} has no sheet {quoted(wanted)}. It has {listed(names)}.") from None


def _as_text(rows: Iterator[list[Any]], mark: str) -> Iterator[bytes]:
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        text = io.StringIO()
        csv.writer(text).writerows([_cell_text(cell, mark) for cell in row] for row in chunk)
        yield text.getvalue().encode()


def _cell_text(cell: Any, mark: str) -> str:
    cell = cell.total_seconds() if isinstance(cell, datetime.timedelta) else cell
    return as_text(cell).replace(".", mark) if isinstance(cell, float) else as_text(cell)


def _bounded(file: IO[bytes], name: str, notes: list[str]) -> tuple[IO[bytes], bytes | None]:
    """The workbook without far, stray cells, and any OpenDocument XML. Refuses a vast one."""
    import zipfile

    content = None
    if zipfile.is_zipfile(file):
        archive, cut = zipfile.ZipFile(file), {}
        if (size := sum(member.file_size for member in archive.infolist())) > MAX_WORKBOOK_BYTES:
            raise Error(
                f"{name} unpacks to {size / 2**30:,.1f} GiB, and the limit for a workbook is "
                f"{MAX_WORKBOOK_BYTES // 2**30} GiB. Save the sheet as CSV."
            )
        for member in archive.namelist():
            is_sheet = member.startswith("xl/worksheets/") and member.endswith(".xml")
            if is_sheet and (sheet := _without_strays(archive.read(member), name, notes)):
                cut[member] = sheet
        content = archive.read("content.xml") if "content.xml" in archive.namelist() else None
        if cut:
            with zipfile.ZipFile(file := io.BytesIO(), "w") as copy:
                for member in archive.namelist():
                    copy.writestr(member, cut.get(member) or archive.read(member))
    file.seek(0)
    return file, content


def _without_strays(sheet: bytes, name: str, notes: list[str]) -> bytes | None:
    """A sheet's XML without its stray cells, if it has any."""
    rows, letters = set(), set()
    for cell in _FILLED_CELL.finditer(sheet):
        letters.add(cell[1])
        rows.add(int(cell[2]))
    columns = {ls: sum((c - 64) * 26**k for k, c in enumerate(ls.upper()[::-1])) for ls in letters}
    size = max(rows, default=0), max(columns.values(), default=0)
    near = _before_gap(rows, _FAR_ROWS), _before_gap(set(columns.values()), _FAR_COLUMNS)
    cells = _FILLED_CELL.finditer(sheet if near != size else b"")
    far = (cell for cell in cells if int(cell[2]) > near[0] or columns[cell[1]] > near[1])
    strays = list(islice(far, _FEW_CELLS + 1))
    if not 0 < len(strays) <= _FEW_CELLS or near == (1, 1):
        check_dense_size(*size, f"A sheet of {name}, up to its furthest cell,", _CELL_WORDS)
        return None
    check_dense_size(*near, f"A sheet of {name}", _CELL_WORDS)
    places = listed((cell[1] + cell[2]).decode() for cell in strays)
    notes.append(f"Left out {places}, far from all other cells. Clear or move what is there.")
    for cell in strays:
        sheet = re.sub(re.escape(cell[0]) + rb"(?s:.*?)</(?:\w+:)?c>", b"", sheet, count=1)
    return sheet


def _before_gap(places: set[int], gap: int) -> int:
    pairs = pairwise([*sorted(places), math.inf])
    return next((int(place) for place, after in pairs if after - place > gap), 0)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (Error, KeyboardInterrupt, SystemExit):
        raise
    # The reader is written in Rust, and its panics are not Exceptions.
    except BaseException as cause:
        raise Error(f"Cannot read {name} as a workbook: {cause}.") from cause
