"""Tables in files: recognising the format, and reading it whole or in batches."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from dpplc.errors import Error
from dpplc.tables.cells import convert
from dpplc.tables.files.delimited import read_delimited
from dpplc.tables.files.excel import read_sheet
from dpplc.tables.files.layout import Hints
from dpplc.tables.files.options import ReadOptions
from dpplc.tables.files.parquet import read_parquet
from dpplc.tables.files.streams import Stream, ascii_compatible
from dpplc.tables.files.svmlight import SUFFIXES, looks_like_svmlight, read_svmlight
from dpplc.tables.table import Origin, Table, blank, concatenate

BATCH_BYTES = 2**21

_SIGNATURES = {b"PAR1\x15": "parquet", b"PK\x03\x04": "excel", b"\xd0\xcf\x11\xe0": "excel"}
_OTHER_FORMATS = {
    "JSON": (b'{"', b'[{"', b"{\n", b"[\n", b"{\r", b"[\r"),
    "HTML or XML": (b"<!doctype", b"<html", b"<?xml", b"<table"),
}


class TableFile:
    """A file and how to read it. It can be read many times, even if it is a pipe.

    Text that is not plainly a number is left as text, to be interpreted when it is known what the
    column is for. So a column may be numbers in one batch and text in another.
    """

    def __init__(self, source: Any, options: ReadOptions | None = None) -> None:
        self.options = options or ReadOptions()
        self._stream = Stream(source)
        self._hints = Hints()

    @property
    def name(self) -> str:
        return self._stream.name

    @property
    def size(self) -> int:
        """The bytes on disk."""
        path = self._stream.path
        return sum(part.stat().st_size for part in (path.iterdir() if path.is_dir() else [path]))

    @cached_property
    def format(self) -> str:
        if self.options.format or self._stream.path.is_dir():
            return self.options.format or "parquet"
        with self._stream.open() as file:
            head = file.read(2**12)
        for signature, name in _SIGNATURES.items():
            if head.startswith(signature):
                return name
        for name, starts in _OTHER_FORMATS.items():
            if head.lstrip().lower().startswith(starts):
                raise Error(f"{self.name} looks like {name}, which is not read. Save it as CSV.")
        suffixes = set(map(str.lower, self._stream.path.suffixes))
        if suffixes & SUFFIXES or (not self.options.delimiter and looks_like_svmlight(head)):
            return "svmlight"
        return "parquet" if head.startswith(b"PAR1") and ".parquet" in suffixes else "csv"

    def expecting(self, names: tuple[str, ...], n_columns: int = 0) -> "TableFile":
        """This file, with hints on its header and its width."""
        file = copy.copy(self)
        file._hints = Hints(names, n_columns)
        return file

    def with_options(self, **changes: Any) -> "TableFile":
        """This file, to be read in another way."""
        file = copy.copy(self)
        file.options = replace(self.options, **changes)
        return file

    def head(self) -> Table:
        """The first rows."""
        return next(self.batches())

    def batches(self, max_bytes: int = BATCH_BYTES) -> Iterator[Table]:
        """At least one table, each from about that much of the unpacked file."""
        yield from map(self._with_kinds, self._parts(max_bytes))

    def read(self) -> Table:
        """All the rows."""
        parts = list(self._parts(BATCH_BYTES, is_held=True))
        if mixed := _mixed_columns(parts):
            # Read again, since numbers have lost their spelling.
            parts.clear()
            parts += self._parts(BATCH_BYTES, is_held=True, text_columns=mixed)
        return self._with_kinds(concatenate(parts))

    def _parts(
        self, max_bytes: int, *, is_held: bool = False, text_columns: frozenset[int] = frozenset()
    ) -> Iterator[Table]:
        options, hints = self.options, self._hints
        if self.format == "parquet":
            yield from read_parquet(self._stream, options, max_bytes)
        elif self.format == "svmlight":
            yield from read_svmlight(lambda: self._text(max_bytes), self.name, max_bytes, is_held)
        elif self.format == "csv":
            origin = Origin(self.name, "line")
            chunks = self._text(max_bytes)
            yield from read_delimited(chunks, origin, options, hints, text_columns, is_held=is_held)
        else:
            chunks, notes = read_sheet(self._stream, options.sheet, hints)
            options = replace(options, delimiter=",", decimal=options.decimal or ".")
            for table in read_delimited(chunks, Origin(self.name), options, hints, text_columns):
                yield replace(table, notes=notes + table.notes)

    def _text(self, max_bytes: int) -> Iterator[bytes]:
        return ascii_compatible(self._stream.chunks(max_bytes), self.name, self.options.encoding)

    def _with_kinds(self, table: Table) -> Table:
        columns = list(table.data)
        for index, kind in self.options.kinds(table.names).items():
            if kind == "drop":
                columns[index] = blank(table.names[index], kind, len(table))
            else:
                columns[index] = convert(columns[index], kind, table.origin)
        return replace(table, data=tuple(columns))


def _mixed_columns(parts: list[Table]) -> frozenset[int]:
    """The columns of a text file that are numbers in one part and text in another."""
    if not parts[0].origin.is_text_file:
        return frozenset()
    return frozenset(
        index
        for index, columns in enumerate(zip(*(part.data for part in parts), strict=True))
        if any(c.kind == "number" for c in columns) and any(c.levels for c in columns)
    )
