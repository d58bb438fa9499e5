"""pandas, polars and Arrow data as tables, through narwhals."""

from typing import Any

from dpplc.errors import Error
from dpplc.features.table import Column, Table, as_category, check_width, join_columns, quoted
from dpplc.readers.arrays import column_from_array, column_from_objects, table_of

_SLICE_ROWS = 2**16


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
    return table_of([_column(str(name), frame.get_column(name)) for name in frame.columns])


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
    if dtype.is_nested():
        raise Error(f"Column {quoted(name)} holds nested values ({dtype}). Flatten it or drop it.")
    if dtype == nw.Datetime and dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype.is_integer() or dtype.is_float() or dtype in (nw.Boolean, nw.Datetime, nw.Duration):
        return column_from_array(name, series.to_numpy())
    if dtype == nw.String or (dtype in (nw.Categorical, nw.Enum) and categorical):
        # In slices, since a Python string for each row would take far more than the column.
        starts = range(0, max(len(series), 1), _SLICE_ROWS)
        parts = [column_from_objects(name, series[k : k + _SLICE_ROWS].to_list()) for k in starts]
        column = join_columns(parts)
    else:
        column = column_from_objects(name, series.to_list())
    return as_category(column) if categorical and dtype in (nw.Categorical, nw.Enum) else column
