"""A workbook's sheet as delimited text, since people lay out both in the same ways."""

import csv
import datetime
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any

from dpplc.errors import Error, import_extra
from dpplc.features.table import as_text, fold, listed, quoted
from dpplc.readers.arrays import check_dense_size
from dpplc.readers.byte_source import ByteSource
from dpplc.readers.layout import Hints
from dpplc.readers.read_options import find_file_column

MAX_WORKBOOK_BYTES = 2 * 2**30


_CHUNK_ROWS = 2_000
_HEADER_ROWS = 20
_FILLED_CELL = re.compile(
    rb'<(?:\w+:)?c\s[^<>]{0,200}?\br="([A-Za-z]{1,9})(\d{1,18})"[^<>/]{0,200}>'
)
# The workbook reader holds a sheet as a full grid, with about this many floats' room a cell.
_CELL_WORDS = 4


def read_sheet(
    stream: ByteSource, wanted: str | None, hints: Hints
) -> tuple[Iterator[bytes], tuple[str, ...]]:
    """The sheet's rows as comma-separated UTF-8, and a note if there were others to choose."""
    calamine = import_extra("python_calamine", "files", "Reading a workbook")
    with stream.open() as file, _reading(stream.name):
        _check_size(file, stream.name)
        file.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        if wanted is not None:
            chosen = _find_sheet(names, wanted, stream.name)
        elif len(names) > 1:
            chosen = max(names, key=lambda name: _promise(book.get_sheet_by_name(name), hints))
        else:
            chosen = names[0]
        rows = book.get_sheet_by_name(chosen).to_python(skip_empty_area=False)
    note = f"Read the sheet {quoted(chosen)}, of {listed(names)}; --sheet picks another."
    return _as_text(iter(rows)), (note,) if wanted is None and len(names) > 1 else ()


def _promise(sheet: Any, hints: Hints) -> tuple[bool, bool, bool]:
    """How likely a sheet is to be the table, and not a cover or a page of notes."""
    top = {fold(str(cell)) for row in sheet.to_python(nrows=_HEADER_ROWS) for cell in row}
    has_names = not top.isdisjoint(map(fold, hints.names or ()))
    is_grid = min(sheet.height, sheet.width) > 1
    return is_grid, has_names, sheet.height > 0


def _find_sheet(names: list[str], wanted: str, file: str) -> str:
    try:
        return names[find_file_column(names, wanted)]
    except Error:
        raise Error(f"{file} has no sheet {quoted(wanted)}. It has {listed(names)}.") from None


def _as_text(rows: Iterator[list[Any]]) -> Iterator[bytes]:
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        text = io.StringIO()
        csv.writer(text).writerows([_cell_text(cell) for cell in row] for row in chunk)
        yield text.getvalue().encode()


def _cell_text(cell: Any) -> str:
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(datetime.date.min, cell) - datetime.datetime.min
    return as_text(cell.total_seconds() if isinstance(cell, datetime.timedelta) else cell)


def _check_size(file: IO[bytes], name: str) -> None:
    """Refuse a workbook that would exhaust the memory, which the reader does not survive."""
    import zipfile

    if not zipfile.is_zipfile(file):
        return
    archive = zipfile.ZipFile(file)
    if (size := sum(member.file_size for member in archive.infolist())) > MAX_WORKBOOK_BYTES:
        raise Error(
            f"{name} unpacks to {size / 2**30:,.1f} GiB, and the limit for a workbook is "
            f"{MAX_WORKBOOK_BYTES // 2**30} GiB. Save the sheet as CSV."
        )
    for member in archive.namelist():
        if member.startswith("xl/worksheets/") and member.endswith(".xml"):
            n_rows, n_columns = _extent(archive.read(member))
            what = f"A sheet of {name}, up to its furthest cell,"
            check_dense_size(n_rows, n_columns, what, _CELL_WORDS)


def _extent(sheet: bytes) -> tuple[int, int]:
    n_rows, letters = 0, set()
    for cell in _FILLED_CELL.finditer(sheet):
        letters.add(cell[1].upper())
        n_rows = max(n_rows, int(cell[2]))
    last = max(letters, key=lambda column: (len(column), column), default=b"")
    return n_rows, sum((letter - 64) * 26**place for place, letter in enumerate(last[::-1]))


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (Error, KeyboardInterrupt, SystemExit):
        raise
    # The reader is written in Rust, and its panics are not Exceptions.
    except BaseException as cause:
        raise Error(f"Cannot read {name} as a workbook: {cause}.") from cause
