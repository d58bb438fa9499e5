"""The one entrance for whatever a user passes as a table or as a column."""

import datetime
import io
import numbers
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from dpplc.errors import Error
from dpplc.features.encoding import Encoding
from dpplc.features.gaps import without_errors
from dpplc.features.group_ids import Ids
from dpplc.features.table import Column, Table, quoted
from dpplc.readers import arrays, frames
from dpplc.readers.files import DataTable, TableFile
from dpplc.readers.pairing import check_order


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
        check_order(**{f"X[{key!r}]": cells for key, cells in X.items()})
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


def as_aligned_table(X: Any, encoding: Encoding) -> Table:
    """X with the training columns' names and kinds. Warns of unseen values."""
    file, X = as_file(X), _listed_if_one_row(X, encoding)
    table = encoding.align(as_table(X) if file is None else file.like_training(encoding).read())
    encoding.warn_of_doubts(table)
    return table


def _listed_if_one_row(X: Any, encoding: Encoding) -> Any:
    """A list of one mapping, if X is a mapping of single values or a series of a row's cells."""
    if hasattr(X, "iloc") and X.ndim == 1:
        names = {source.name for source in encoding.used}
        if not names.isdisjoint(map(str, X.index)) or len(X) >= len(names) > 1:
            X = X.to_dict()
    if not isinstance(X, Mapping) or arrays.is_sparse(X):
        return X
    is_row = all(isinstance(cell, str | bytes) or not np.iterable(cell) for cell in X.values())
    return [X] if X and is_row else X


def as_file(X: Any) -> TableFile | None:
    """The file that X names or is, if it does."""
    if isinstance(X, str | os.PathLike | io.IOBase):
        return TableFile(X)
    return X if isinstance(X, TableFile) else None


def as_column(cells: Any, name: str) -> Column:
    """Labels, ids or weights from a sequence, a series, or a table with one column."""
    if isinstance(cells, Column):
        return cells
    if isinstance(cells, Iterator):
        cells = list(cells)
    if not isinstance(cells, np.ndarray | list | tuple):
        column = frames.column_from_series(name, cells)
        if column is not None:
            return without_errors(column)
    array = arrays.as_array(cells)
    if array.ndim == 0:
        raise Error(f"{name} should be a 1d array with one value a row, not {quoted(cells)}.")
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise Error(
            f"{name} should be a 1d array with one value a row; its shape is {array.shape}."
        )
    return without_errors(arrays.column_from_array(name, array))


def is_single_id(group_ids: Any) -> bool:
    """Whether the argument is one id for all rows, and not one for each."""
    return isinstance(group_ids, str | bytes | numbers.Real | datetime.date | np.generic)


def as_ids(cells: Any) -> Ids:
    """Group ids as a column, or one by one if they may be of mixed types or tuples."""
    if isinstance(cells, list | tuple | Iterator):
        return list(cells)
    if len(getattr(cells, "shape", ())) == 2 and cells.shape[1] > 1:
        if isinstance(cells, np.ndarray):
            return np.asarray(cells).tolist()
        table = as_table(cells)
        return list(zip(*(table.column(name).to_numpy() for name in table.names), strict=True))
    dtype = getattr(cells, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "OV":
        return np.asarray(cells).ravel().tolist()
    return as_column(cells, "group_ids")
