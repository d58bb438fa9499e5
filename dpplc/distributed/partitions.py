"""Dask collections as lists of row partitions, with labels and ids cut to match."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import dask.array
import numpy as np
from dask.base import compute
from dask.delayed import Delayed, delayed

from dpplc.errors import Error
from dpplc.features.table import check_length
from dpplc.readers.pairing import check_order, is_dask
from dpplc.rowstore.batches import rows_of, sliceable


@dataclass(frozen=True)
class Carried:
    """Stands for labels, ids or weights that travel in X's partitions, as this extra column."""

    column: str


def carry(X: Any, **beside: Any) -> tuple[Any, dict[str, Any]]:
    """Return X with the series that come from the same frame, and `Carried` in place of each.

    Dask optimises each collection apart, so after a merge a frame and one of its own series come
    in different orders. Only one graph keeps them together. What cannot join it is checked.
    """
    _check_collection(X, "X")
    own = {name: cells for name, cells in beside.items() if _is_series_of(X, cells)}
    check_order(X=X, **{name: cells for name, cells in beside.items() if name not in own})
    marks = {name: Carried(f"__dpplc_{name}__") for name in own}
    return X.assign(**{marks[name].column: own[name] for name in own}) if own else X, beside | marks


def unpack(part: Any, *beside: Any) -> tuple[Any, ...]:
    """Undo `carry` on a computed partition, and on what stands beside it."""
    columns = [cells.column for cells in beside if isinstance(cells, Carried)]
    taken = (part[cells.column] if isinstance(cells, Carried) else cells for cells in beside)
    return part.drop(columns=columns) if columns else part, *taken


def _is_series_of(X: Any, cells: Any) -> bool:
    if not (is_dask(cells) and hasattr(X, "assign") and hasattr(cells, "to_frame")):
        return False
    from dask.dataframe.dask_expr._expr import are_co_aligned

    return bool(are_co_aligned(X.expr, cells.expr))


def _check_collection(collection: Any, name: str) -> None:
    if isinstance(collection, Delayed) or getattr(collection, "ndim", 0) not in (1, 2):
        raise Error(f"{name} must be a Dask array or data frame of rows; found {collection!r}.")


def partitions(collection: Any, name: str) -> list[Delayed]:
    """Return the runs of whole rows of an array, a data frame or a series."""
    _check_collection(collection, name)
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
    if is_dask(cells):
        parts = partitions(cells, name)
        return recut(parts, known_sizes(cells) or count_rows(parts), name, sizes)
    cells = sliceable(cells, name)
    check_length(name, len(cells), sum(sizes))
    return [delayed(rows_of(cells, rows), traverse=False) for rows in _slices(sizes)]


def recut(parts: list[Any], found: list[int], name: str, sizes: Sequence[int]) -> list[Any]:
    """Return partitions, which have the ``found`` numbers of rows, as ones of the given sizes."""
    check_length(name, sum(found), sum(sizes))
    if found == list(sizes):
        return parts
    starts = np.cumsum([0, *found[:-1]])
    return [_run(parts, starts, rows) for rows in _slices(sizes)]


def compare_indexes(part: Any, cells: Any) -> tuple[bool, int]:
    """Return whether two computed partitions' indexes differ, and the difference of their hashes.

    Over all partitions the differences sum to 0, modulo 2⁶⁴, if one index is the other reordered.
    """
    if not (hasattr(part, "iloc") and hasattr(cells, "iloc")) or part.index.equals(cells.index):
        return False, 0
    from pandas.util import hash_pandas_object

    ours, theirs = (int(hash_pandas_object(c.index).to_numpy().sum()) for c in (part, cells))
    return True, ours - theirs


def _slices(sizes: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]).tolist())]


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
