"""Lazy prediction, a partition at a time."""

from typing import Any

import dask.array
import numpy as np
from dask.delayed import delayed

from dpplc.distributed.partitions import (
    Carried,
    carry,
    count_rows,
    cut_to_match,
    known_sizes,
    partitions,
    unpack,
)
from dpplc.model.model import Model
from dpplc.readers.inputs import is_single_id
from dpplc.readers.pairing import is_dask


def predict_lazily(model: Model, method: str, X: Any, group_ids: Any, **options: Any) -> Any:
    """Return what a method of the model returns, as Dask arrays with X's partitions."""
    rows, beside = carry(X, group_ids=group_ids)
    parts, sizes = partitions(rows, "X"), known_sizes(X)
    # Predicting no rows finds a missing column now, and shows the form of the result.
    no_ids: list[Any] | None = None if group_ids is None else []
    empty = _predict(model, method, _no_rows(X), no_ids, options)
    shared = delayed(model, traverse=False)
    results = [
        delayed(_predict)(shared, method, part, ids, options)
        for part, ids in zip(parts, _ids(beside["group_ids"], parts, sizes), strict=True)
    ]
    if not isinstance(empty, tuple):
        return _stack(results, sizes, empty)
    return tuple(_stack([ends[k] for ends in results], sizes, like) for k, like in enumerate(empty))


def _no_rows(X: Any) -> Any:
    return np.empty((0, *X.shape[1:]), X.dtype) if isinstance(X, dask.array.Array) else X._meta


def _ids(group_ids: Any, parts: list[Any], sizes: list[int] | None) -> list[Any]:
    if group_ids is None or isinstance(group_ids, Carried) or is_single_id(group_ids):
        return [group_ids] * len(parts)
    if is_dask(group_ids) and None in (sizes, known_sizes(group_ids)):
        # Counting rows would not be lazy. If the partitions differ, computing them will say so.
        ids = partitions(group_ids, "group_ids")
        if len(ids) == len(parts):
            return ids
    return cut_to_match(group_ids, "group_ids", sizes or count_rows(parts))


def _predict(model: Model, method: str, X: Any, group_ids: Any, options: dict[str, Any]) -> Any:
    X, group_ids = unpack(X, group_ids)
    # Dask runs a task on each of its threads already.
    return getattr(model, method)(X, group_ids=group_ids, n_jobs=1, **options)


def _stack(results: list[Any], sizes: list[int] | None, like: np.ndarray) -> dask.array.Array:
    lengths: list[Any] = sizes or [np.nan] * len(results)
    chunks = [
        dask.array.from_delayed(result, (length, *like.shape[1:]), meta=like)
        for result, length in zip(results, lengths, strict=True)
    ]
    return dask.array.concatenate(chunks)
