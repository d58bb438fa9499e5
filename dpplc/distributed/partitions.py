"""Dask collections as lists of row partitions, with labels and ids cut to match."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import dask.array
import numpy as np
from dask.base import compute
from dask.delayed import Delayed, delayed

from dpplc.errors import Error
from dpplc.features.table import check_length
from dpplc.readers.inputs import is_dask
from dpplc.rowstore.batches import rows_of, sliceable


def partitions(collection: Any, name: str) -> list[Delayed]:
    """Return the runs of whole rows of an array, a data frame or a series."""
    if isinstance(collection, Delayed) or getattr(collection, "ndim", 0) not in (1, 2):
        raise Error(f"{name} must be a Dask array or data frame of rows; found {collection!r}.")
    if not isinstance(collection, dask.array.Array):
        return list(collection.to_delayed())
    whole_rows = collection.rechunk({1: -1}) if collection.numblocks[1:] > (1,) else collection
    # Dask 2025.1 optimises a persisted array into its keys.
    return list(whole_rows.to_delayed(optimize_graph=False).ravel())


def known_sizes(collection: Any) -> list[int] | None:
    """Return the rows in each partition, if that is known without computing them."""
    is_known = isinstance(collection, dask.array.Array) and not np.isnan(collection.shape[0])
    return list(collection.chunks[0]) if is_known else None


def count_rows(parts: Sequence[Any]) -> list[int]:
    """Compute the rows in each partition."""
    return list(compute(*(delayed(n_rows_of)(part) for part in parts)))


def cut_to_match(cells: Any, name: str, sizes: Sequence[int]) -> list[Any]:
    """Return labels or ids, held locally or by Dask, as partitions of the given sizes."""
    wanted = [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]).tolist())]
    if not is_dask(cells):
        cells = sliceable(cells, name)
        check_length(name, len(cells), sum(sizes))
        return [delayed(rows_of(cells, rows), traverse=False) for rows in wanted]
    parts = partitions(cells, name)
    found = known_sizes(cells) or count_rows(parts)
    check_length(name, sum(found), sum(sizes))
    if found == list(sizes):
        return parts
    starts = np.cumsum([0, *found[:-1]])
    return [_run(parts, starts, rows) for rows in wanted]


def _run(parts: list[Delayed], starts: np.ndarray, rows: slice) -> Delayed:
    first, last = starts.searchsorted([rows.start, max(rows.start, rows.stop - 1)], "right") - 1
    offset = int(starts[first])
    return delayed(_join)(parts[first : last + 1], rows.start - offset, rows.stop - offset)


def _join(parts: list[Any], start: int, stop: int) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)[start:stop]
    import pandas as pd

    return pd.concat(parts).iloc[start:stop]


def n_rows_of(part: Any) -> int:
    """Return the rows in a computed partition, which may be sparse and have no length."""
    return part.shape[0]
