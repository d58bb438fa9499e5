"""Recognises Dask collections without importing Dask."""

from typing import Any


def is_dask(data: Any) -> bool:
    """Whether ``data`` is a Dask array, data frame or series."""
    return type(data).__module__.partition(".")[0] in ("dask", "dask_expr")
