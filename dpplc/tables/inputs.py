"""The one entrance for whatever a user passes as a table or as a column."""

import io
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from dpplc.errors import Error
from dpplc.tables import arrays, frames
from dpplc.tables.files import TableFile
from dpplc.tables.reading import DataTable
from dpplc.tables.table import Column, Table, quoted


def as_table(X: Any) -> Table:
    """A table of an array, lists, a mapping, a data frame, a sparse matrix or a file's path."""
    if isinstance(X, Table):
        return X
    if isinstance(X, DataTable):
        return X._table
    if isinstance(X, np.ndarray):
        return arrays.table_from_array(X)
    if file := as_file(X):
        return file.read()
    if isinstance(X, Mapping) and not arrays.is_sparse(X):
        return arrays.table_from_mapping(X)
    if isinstance(X, list | tuple):
        if X and all(isinstance(row, Mapping) for row in X):
            names = dict.fromkeys(name for row in X for name in row)
            return arrays.table_from_mapping({name: [row.get(name) for row in X] for name in names})
        return arrays.table_from_array(X)
    if arrays.is_sparse(X):
        return arrays.table_from_sparse(X)
    table = frames.table_from_frame(X)
    return arrays.table_from_array(X) if table is None else table


def as_file(X: Any) -> TableFile | None:
    """The file that X names or is, if it does."""
    if isinstance(X, str | os.PathLike | io.IOBase):
        return TableFile(X)
    return X if isinstance(X, TableFile) else None


def as_column(cells: Any, name: str) -> Column:
    """A column of a sequence, a series, or a table with one column."""
    if isinstance(cells, Column):
        return cells
    if isinstance(cells, Iterator):
        cells = list(cells)
    if not isinstance(cells, np.ndarray | list | tuple):
        column = frames.column_from_series(name, cells)
        if column is not None:
            return column
    array = arrays.as_array(cells)
    if array.ndim == 0:
        raise Error(f"{name} should be a 1d array with one value a row, not {quoted(cells)}.")
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise Error(
            f"{name} should be a 1d array with one value a row; its shape is {array.shape}."
        )
    return arrays.column_from_array(name, array)


def check_length(name: str, length: int, n_rows: int) -> None:
    """Refuse a column that does not have one value for each row of the table."""
    if length != n_rows:
        raise Error(
            f"X has {n_rows:,} rows but {name} has {length:,} values. Their lengths must match."
        )
