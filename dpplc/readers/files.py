"""Tables in files: recognising the format, reading it whole or in batches, and `read_table`."""

import copy
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import numpy as np

from dpplc.errors import Error, needing_memory, tell
from dpplc.features.cells import convert, for_each, interpret
from dpplc.features.gaps import with_gaps
from dpplc.features.notation import USUAL_MISSING, Notation
from dpplc.features.table import (
    NESTED,
    Column,
    Kind,
    Table,
    blank,
    concatenate,
    counted,
    find_column,
    listed,
    match_names,
    quoted,
)
from dpplc.options import PathLike
from dpplc.pickling import pickled_by_name
from dpplc.readers.byte_source import ByteSource
from dpplc.readers.delimited import read_delimited
from dpplc.readers.excel import read_sheet
from dpplc.readers.layout import Hints
from dpplc.readers.parquet import read_parquet
from dpplc.readers.read_options import Columns, ReadOptions
from dpplc.readers.svmlight import SUFFIXES, looks_like_svmlight, read_svmlight
from dpplc.threads import cached_property

if TYPE_CHECKING:
    from dpplc.features.encoding import Encoding

BATCH_BYTES = 2**21

_SIGNATURES = {b"PAR1\x15": "parquet", b"PK\x03\x04": "excel", b"\xd0\xcf\x11\xe0": "excel"}
# What was stated of the training file holds for a later one, if that can be read so.
_LAYOUT_OPTIONS = {"delimiter", "quote", "escape", "comment", "sheet"}
_HEADER_OPTIONS = {"header", "header_rows", "skip_rows"}
_OTHER_FORMATS = {
    "JSON": rb'\s*(\[?\{"|[{[][\r\n])',
    "HTML or XML": rb"(?i)\s*<(!doctype|html|\?xml|table)",
    "a Stata file": rb"<stata_dta>|[f-s][\x01\x02]\x01",
    "an SPSS file": rb"\$FL[23]|(?s:.{0,200})SPSS PORT FILE",
    "a SAS file": rb"\0{12}\xc2\xea\x81|HEADER RECORD\*{7}LIB",
}

# From the names of the columns, and whether a header gave them: some of their positions.
Choice: TypeAlias = Callable[[tuple[str, ...], bool], Iterable[int]]


class TableFile:
    """A file and how to read it. It can be read many times, even if it is a pipe.

    Text that is not plainly a number is left as it was typed, to be interpreted when it is known
    what the column is for. So a column may be numbers in one batch and text in another.
    """

    def __init__(self, source: Any, options: ReadOptions | None = None) -> None:
        self.options = options or ReadOptions()
        self._stream = ByteSource(source)
        self._hints = Hints()
        self._as_typed: tuple[Choice, ...] = ()
        self._told: set[str] = set()  # shared with copies, which read the same file

    @property
    def name(self) -> str:
        return self._stream.name

    @property
    def size(self) -> int:
        """The bytes on disk."""
        path = self._stream.path
        return sum(part.stat().st_size for part in (path.rglob("*") if path.is_dir() else [path]))

    @cached_property
    def format(self) -> str:
        if self.options.format or self._stream.path.is_dir():
            return self.options.format or "parquet"
        with self._stream.open() as file:
            head = file.read(2**12)
        for signature, name in _SIGNATURES.items():
            if head.startswith(signature):
                return name
        for name, start in _OTHER_FORMATS.items():
            if re.match(start, head):
                raise Error(f"{self.name} looks like {name}, which is not read. Save it as CSV.")
        suffixes = set(map(str.lower, self._stream.path.suffixes))
        if ".arff" in suffixes or re.search(rb"(?im)^@(relation|attribute)\s", head):
            raise Error(
                f"{self.name} is ARFF, which is not read. Save it as CSV, or read its rows with "
                """--format csv --no-header --quote "'" and --skip-rows up to its @data line."""
            )
        if suffixes & SUFFIXES or (not self.options.delimiter and looks_like_svmlight(head)):
            return "svmlight"
        return "parquet" if head.startswith(b"PAR1") and ".parquet" in suffixes else "csv"

    def expecting(self, names: tuple[str, ...], **hints: Any) -> "TableFile":
        """This file, with `Hints` on its header and the like."""
        file = copy.copy(self)
        file._hints = Hints(names, **hints)
        return file

    def as_typed(self, choice: Choice) -> "TableFile":
        """This file, with some columns of labels, ids or categories left as text throughout."""
        file = copy.copy(self)
        file._as_typed += (choice,)
        return file

    def with_options(self, **changes: Any) -> "TableFile":
        """This file, to be read in another way."""
        file = copy.copy(self)
        file.options = replace(self.options, **changes)
        return file

    def like_training(self, encoding: "Encoding") -> "TableFile":
        """This file, to be read with what was learned or stated about the training file."""
        words = USUAL_MISSING if encoding.missing_words is None else set(encoding.missing_words)
        names = tuple(source.name for source in encoding.sources)
        stated: dict[str, Any] = dict(encoding.stated)
        hints = {name: stated.get(name) for name in ("decimal", "encoding")}
        hints["numbers"] = {source.name for source in encoding.used if source.kind == "number"}
        if any(source.notation.decimal == "," for source in encoding.used):
            hints["decimal"] = ","
        file = self.expecting(names if encoding.named else (), n_columns=len(names), **hints)
        file = file.as_typed(encoding.identity_positions).with_options(
            missing=(*self.options.missing, *stated.get("missing", words - USUAL_MISSING)),
            not_missing=(*self.options.not_missing, *USUAL_MISSING - words),
            keep_case=self.options.keep_case or "keep_case" in stated,
        )
        # Only a header that is found shows that the lines above it were rightly skipped.
        wanted = _LAYOUT_OPTIONS | (_HEADER_OPTIONS if encoding.named else set())
        if layout := {
            k: stated[k] for k in wanted & set(stated) if getattr(file.options, k) is None
        }:
            with suppress(Error):
                head = (alike := file.with_options(**layout)).head()
                needed = [source.name for source in encoding.used]
                is_found = None not in match_names(head.names, needed)
                if is_found if encoding.named else len(head.names) >= len(needed):
                    return alike
        return file

    def head(self) -> Table:
        """The first rows."""
        return self._with_kinds(next(self._parts(BATCH_BYTES)))

    def batches(self, max_bytes: int = BATCH_BYTES) -> Iterator[Table]:
        """At least one table, each from about that much of the unpacked file."""
        yield from map(self._telling, map(self._with_kinds, self._parts(max_bytes)))

    def read(self) -> Table:
        """All the rows."""
        parts = list(self._parts(BATCH_BYTES, is_held=True))
        if parts[0].origin.is_text_file and (mixed := _mixed_columns(parts)):
            # Read again, since numbers have lost their spelling.
            parts.clear()
            parts += self.as_typed(lambda *_: mixed)._parts(BATCH_BYTES, is_held=True)
        return self._telling(self._with_kinds(concatenate(parts)))

    def _telling(self, table: Table) -> Table:
        self._told.update(tell(note for note in table.notes if note not in self._told))
        return table

    def _parts(self, max_bytes: int, *, is_held: bool = False) -> Iterator[Table]:
        options, hints, kinds = self.options, self._hints, self._kinds
        origin = options.origin(self.name, unit="line")
        text = partial(self._stream.text, max_bytes, options.encoding, hints.encoding)
        if self.format == "parquet":
            origin = replace(origin, unit="row", is_typed=True)
            yield from read_parquet(self._stream, origin, kinds, hints, max_bytes)
        elif self.format == "svmlight":
            yield from read_svmlight(text, origin, max_bytes, is_held)
        elif self.format == "csv":
            yield from read_delimited(text(), origin, options, hints, kinds, is_held=is_held)
        else:
            chunks, options, notes = read_sheet(self._stream, options, hints)
            for table in read_delimited(chunks, replace(origin, unit="row"), options, hints, kinds):
                yield replace(table, notes=notes + table.notes)

    def _kinds(self, names: tuple[str, ...], named: bool) -> dict[int, Kind]:
        chosen = (index for choice in self._as_typed for index in choice(names, named))
        return self.options.kinds(names) | dict.fromkeys(chosen, "text")

    def _with_kinds(self, table: Table) -> Table:
        kinds = {table.names[k]: kind for k, kind in self.options.kinds(table.names).items()}

        def read(column: Column) -> Column:
            if (kind := kinds.get(column.name)) is None:
                return column
            typed = column.text or column
            if kind == "drop":
                return replace(blank(typed.name, kind, len(table)), text=typed)
            column = convert(typed, kind, table.origin, Notation())
            # Floats are never taken for codes.
            return replace(column, values=column.values * 1.0) if kind == "number" else column

        columns = tuple(for_each(read, table.data))
        return replace(table, data=columns, notes=table.notes + self._stream.notes)


def _mixed_columns(parts: list[Table]) -> frozenset[int]:
    """The columns of a text file that are numbers in one part, and words in another."""
    words = parts[0].origin.missing_words
    return frozenset(
        index
        for index, columns in enumerate(zip(*(part.data for part in parts), strict=True))
        if any(c.kind == "number" for c in columns)
        and any(text.lower() not in words for c in columns for text in c.levels)
    )


@pickled_by_name
class DataTable:
    """A file's columns, read as numbers, booleans, dates and categories.

    ``len(table)`` is the number of rows, ``table["age"]`` one column as an array, and
    ``table[rows]`` a table of the rows that a slice, a mask or an array of indices picks.
    """

    def __init__(self, table: Table) -> None:
        self._table = table

    @property
    def names(self) -> tuple[str, ...]:
        """The columns' names."""
        return self._table.names

    @property
    def notes(self) -> tuple[str, ...]:
        """What was skipped or assumed in reading the file."""
        return self._table.notes

    def __len__(self) -> int:
        return len(self._table)

    def __repr__(self) -> str:
        return f"<table of {counted(len(self), 'row')}: {listed(self.names)}>"

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            column = self._table.column_at(find_column(self.names, key))
            return (column.text if column.text and column.kind == "drop" else column).to_numpy()
        rows = key if isinstance(key, slice) else np.asarray(key)
        if not isinstance(rows, slice) and (rows.ndim != 1 or rows.dtype.kind not in "biu"):
            raise Error(
                f"Index with a column's name, a slice, a mask or indices, not {quoted(key)}."
            )
        return DataTable(self._table.take(rows))


@needing_memory("Reading ran out of memory. Give fit the path and a memory_limit instead.")
def read_table(
    path: PathLike | IO[Any],
    *,
    format: str | None = None,
    delimiter: str | None = None,
    quote: str | None = None,
    escape: str | None = None,
    comment: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    header_rows: int | None = None,
    skip_rows: int | None = None,
    skip_footer: int | None = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    first_year: int | None = None,
    missing: str | Sequence[str] = (),
    not_missing: str | Sequence[str] = (),
    keep_case: bool = False,
    number: Columns = (),
    category: Columns = (),
    date: Columns = (),
    drop: Columns = (),
) -> DataTable:
    """Read a CSV, TSV, Parquet, Excel or svmlight file, which may be compressed.

    Whatever is left as None is worked out from the file. ``fit`` and ``predict`` take a path
    too; this function is for overruling how it is read, or for looking at the result.

    Parameters
    ----------
    path : str, path or open file
        The file. ``"-"`` is standard input.
    format : {"csv", "parquet", "excel", "svmlight"}, optional
        The file's format. ``"csv"`` is text with any delimiter.
    delimiter : str, optional
        The character between cells.
    quote, escape, comment : str, optional
        The characters that enclose a cell, escape the next, and begin a line to skip; or "none".
    encoding : str, optional
        The text's encoding. UTF-8, UTF-16, UTF-32 and Windows-1252 are recognised without it.
    header : bool, optional
        Whether the first row names the columns. If not, they are ``col1``, ``col2``, and so on.
    header_rows : int, optional
        The rows of a header that has several. The first gives the names.
    skip_rows, skip_footer : int, optional
        The numbers of lines above and below the table.
    sheet : str or int, optional
        A workbook's sheet, by name or by number from 1. By default, the first with a table.
    decimal : {".", ","}, optional
        The decimal mark.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of a date such as 01/02/03.
    first_year : int, optional
        The year from which two-digit years run, such as 1930. By default it is 1969.
    missing, not_missing : str or sequence of str
        Words to add to those that mean a missing value, such as "-999", and words to take from
        them, such as "NA".
    keep_case : bool, default False
        Keep apart values that differ only in letter case or spacing.
    number, category, date : column or sequence of columns
        Columns to read as that kind, by name or by number from 1.
    drop : column or sequence of columns
        Columns that a model is not to use. They keep their place, and hold no values.

    Returns
    -------
    table
        Input for ``fit`` and ``predict``. ``len(table)`` is the number of rows, ``table.names``
        the columns, ``table["age"]`` a column as an array and ``table[:100]`` a table of some
        rows. ``table.notes`` says what was skipped or assumed.

    Raises
    ------
    Error
        If the file cannot be read, or could be read in more than one way.
    """
    options = ReadOptions(**{name: value for name, value in locals().items() if name != "path"})
    table = TableFile(path, options).read()

    def read(column: Column) -> Column:
        if column.note.endswith(NESTED):
            raise Error(f"{column.note}.")
        if column.is_coded and table.origin.is_typed:
            return replace(with_gaps(column, table.origin), text=column)
        return interpret(column, table.origin)

    return DataTable(replace(table, data=tuple(for_each(read, table.data))))
