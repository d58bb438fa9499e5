"""The public reader of files."""

from collections.abc import Sequence
from dataclasses import replace
from typing import IO, Any

import numpy as np

from dpplc.errors import Error
from dpplc.options import PathLike
from dpplc.tables.cells import interpret
from dpplc.tables.files import TableFile
from dpplc.tables.files.options import Columns, ReadOptions
from dpplc.tables.table import Table, counted, listed, quoted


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
            return self._table.column(key).to_numpy()
        rows = key if isinstance(key, slice) else np.asarray(key)
        if not isinstance(rows, slice) and (rows.ndim != 1 or rows.dtype.kind not in "biu"):
            raise Error(
                f"Index with a column's name, a slice, a mask or indices, not {quoted(key)}."
            )
        return DataTable(self._table.take(rows))


def read_table(
    path: PathLike | IO[Any],
    *,
    format: str | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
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
    encoding : str, optional
        The text's encoding. UTF-8, UTF-16, UTF-32 and Windows-1252 are recognised without it.
    header : bool, optional
        Whether the first row names the columns. If not, they are ``col1``, ``col2``, and so on.
    skip_rows : int, optional
        The number of lines above the table.
    sheet : str or int, optional
        A workbook's sheet, by name or by number from 1. By default, the first with a table.
    decimal : {".", ","}, optional
        The decimal mark.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of a date such as 01/02/03.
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
    if table.origin.is_text_file:
        table = replace(table, data=tuple(interpret(column, table.origin) for column in table.data))
    return DataTable(table)
