"""pandas, polars and Arrow data as tables, through narwhals.

Narwhals takes longer over a short column than a prediction does, and cannot factorise. So plain
numbers and text take each library's own way.
"""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from dpplc.errors import Error
from dpplc.features.table import (
    EXACT_INTEGERS,
    Column,
    Origin,
    Table,
    as_category,
    as_text,
    check_width,
    join_columns,
    quoted,
)
from dpplc.readers.arrays import (
    CellTypeError,
    column_from_array,
    column_from_objects,
    nested_column,
    table_of,
)

_SLICE_ROWS = 2**16
# A frame up to this size may be copied whole. In a larger one, the columns' overhead is nothing.
_MATRIX_CELLS = 2**19
# Fewer rows are quicker as Python strings than through several of polars' queries.
_MIN_POLARS_ROWS = 4096


def table_from_frame(X: Any) -> Table | None:
    """A table of a data frame, or None if X is not one."""
    import narwhals.stable.v2 as nw
    from narwhals.exceptions import DuplicateError

    if type(X).__name__ == "RecordBatch":
        X = nw.dependencies.get_pyarrow().Table.from_batches([X])
    try:
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.LazyFrame):
            frame = frame.collect()
    except DuplicateError as cause:
        raise Error(f"Two columns have the same name: {' '.join(str(cause).split())}.") from cause
    if not isinstance(frame, nw.DataFrame):
        return None
    check_width(len(frame.columns))
    names, native = tuple(map(str, frame.columns)), frame.to_native()
    is_small = 0 < len(frame) * len(names) <= _MATRIX_CELLS
    if is_small and len(set(names)) == len(names) and (matrix := _matrix(frame)) is not None:
        return Table(names, matrix, origin=Origin(is_typed=True))
    if not frame.implementation.is_pandas():
        return table_of([_column(str(name), frame.get_column(name)) for name in frame.columns])
    return table_of(
        [
            _pandas_column(str(key), series) or _column(str(key), frame.get_column(key))
            for key, series in native.items()
        ]
    )


def _matrix(frame: Any) -> np.ndarray | None:
    """A frame of one type of number as a matrix of that type, or None if it is any other frame."""
    if frame.implementation.is_pandas():
        native = frame.to_native()
        first, *others = types = native.dtypes.tolist()
        is_plain = all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in types)
        return native.to_numpy() if is_plain and set(others) <= {first} else None
    first, *others = frame.schema.dtypes()
    # A gap in one column of integers would make floats of them all.
    return frame.to_numpy() if first.is_float() and all(t == first for t in others) else None


def _pandas_column(name: str, series: Any) -> Column | None:
    """A column of plain numbers or of text, or None if it is anything else."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return column_from_array(name, series.values) if dtype.kind in "biuf" else None
    if (
        dtype.name == "category"
        and not dtype.ordered
        and dtype.categories.inferred_type == "string"
    ):
        given, texts = series.array.codes, np.asarray(dtype.categories)
        used = sys.modules["pandas"].unique(given)
        used = used[used >= 0]
        places = np.full(len(texts) + 1, -1, np.int32)
        places[used] = np.arange(len(used))
        return as_category(_from_codes(name, places[given], list(map(str, texts[used]))))
    # Text that is not in Arrow is objects already.
    if dtype.name in ("str", "string") and dtype.storage != "python":
        return _from_codes(name, *_arrow_codes(series.array.__arrow_array__()))
    return None


def _factorised(series: Any) -> tuple[np.ndarray, list[str]] | None:
    """A polars or Arrow column's codes, with -1 for a gap, and its texts as they first come."""
    native = series.to_native()
    if series.implementation.is_polars() and len(native) >= _MIN_POLARS_ROWS:
        polars = sys.modules["polars"]
        texts = native.cast(polars.String)
        values = texts.drop_nulls().unique(maintain_order=True)
        codes = texts.cast(polars.Enum(values)).to_physical().cast(polars.Int32).fill_null(-1)
        return codes.to_numpy(), values.to_list()
    if series.implementation.is_pyarrow():
        arrow = sys.modules["pyarrow"]
        if getattr(native.type, "value_type", native.type) in (
            arrow.string(),
            arrow.large_string(),
        ):
            return _arrow_codes(native.cast(arrow.large_string()))
    return None


def _arrow_codes(texts: Any) -> tuple[np.ndarray, list[str]]:
    if not len(texts):  # whose chunks Arrow 20 cannot combine
        return np.empty(0, np.int32), []
    coded = texts.dictionary_encode().combine_chunks()
    codes = coded.indices.fill_null(-1) if coded.null_count else coded.indices
    return codes.to_numpy(), coded.dictionary.to_pylist()


def _from_codes(name: str, codes: np.ndarray, texts: list[str]) -> Column:
    if not texts:
        return column_from_objects(name, [None] * len(codes))
    return Column(name, "text", codes.astype(np.int32, copy=False), tuple(texts))


def column_from_series(name: str, cells: Any) -> Column | None:
    """A column of a series, or None if it is not one. Categories keep their values' type."""
    import narwhals.stable.v2 as nw

    arrow = nw.dependencies.get_pyarrow()
    if arrow is not None and isinstance(cells, arrow.Array):
        cells = arrow.chunked_array([cells])
    series = nw.from_native(cells, series_only=True, pass_through=True)
    return _column(name, series, categorical=False) if isinstance(series, nw.Series) else None


def column_from_arrow(name: str, cells: Any) -> Column:
    """A column of an Arrow array."""
    import narwhals.stable.v2 as nw

    chunked = nw.dependencies.get_pyarrow().chunked_array([cells])
    return _column(name, nw.from_native(chunked, series_only=True))


def _column(name: str, series: Any, *, categorical: bool = True) -> Column:
    try:
        return _converted(name, series, categorical)
    except CellTypeError as fault:
        if not categorical:  # a series, which was passed to be used
            raise
        return nested_column(name, len(series), str(fault).partition(" Each cell")[0])
    except (Error, MemoryError):
        raise
    # Each library has exceptions of its own for a value that Python cannot hold.
    except Exception as cause:
        raise Error(
            f"Column {quoted(name)}, of type {series.dtype}, cannot be read ({cause}). "
            "Convert it or drop it."
        ) from cause


def _converted(name: str, series: Any, categorical: bool) -> Column:
    import narwhals.stable.v2 as nw

    dtype = series.dtype
    if getattr(getattr(series.to_native(), "type", None), "extension_name", "") == "pandas.period":
        return column_from_objects(name, series.to_native().to_pandas().tolist())
    if dtype.is_nested():
        raise CellTypeError(f"Column {quoted(name)} holds nested values ({dtype}).")
    if dtype == nw.Datetime and dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if (
        dtype.is_integer()
        and series.null_count()
        and max(series.max() or 0, -int(series.min() or 0)) >= EXACT_INTEGERS
    ):
        return column_from_objects(name, series.to_list())
    if dtype.is_integer() or dtype.is_float() or dtype in (nw.Boolean, nw.Datetime, nw.Duration):
        return column_from_array(name, series.to_numpy())
    is_text = dtype == nw.String or (dtype in (nw.Categorical, nw.Enum) and categorical)
    if is_text and (factorised := _factorised(series)) is not None:
        column = _from_codes(name, *factorised)
    elif is_text:
        # In slices, since a Python string for each row would take far more than the column.
        starts = range(0, max(len(series), 1), _SLICE_ROWS)
        parts = [column_from_objects(name, series[k : k + _SLICE_ROWS].to_list()) for k in starts]
        column = join_columns(parts)
    else:
        column = column_from_objects(name, series.to_list())
    if order := _declared_order(series):
        coded = as_category(column)
        levels = tuple(dict.fromkeys([*map(as_text, order), *coded.levels]))
        places = {level: code for code, level in enumerate(levels)}
        codes = np.array([*map(places.get, coded.levels), -1], np.int32)[coded.values]
        coded = Column(name, "category", codes, levels, is_ordered=True)
        if categorical or column.is_coded:
            return coded
        return column if column.kind == "date" else replace(column, text=coded)
    return as_category(column) if categorical and dtype in (nw.Categorical, nw.Enum) else column


def _declared_order(series: Any) -> list[Any]:
    """The values of an ordered categorical, from the least; none for any other series."""
    if getattr(getattr(series.to_native(), "type", None), "ordered", False):  # Arrow's
        return [
            value for part in series.to_native().chunks for value in part.dictionary.to_pylist()
        ]
    return list(getattr(series.dtype, "categories", ()))
