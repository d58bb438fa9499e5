"""Checks the rows that are given straight to the sampler."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc.errors import Error
from dpplc.tables.arrays import is_sparse
from dpplc.tables.groups import encode_groups
from dpplc.tables.inputs import check_length

MOST_COLUMNS = 10_000  # a group's precision matrix then takes 400 MB
# Margins are squared and summed in float32, which these must not overflow.
LARGEST_VALUE = 1e12


def check_rows(
    X: Any, y: Any, group_ids: Any
) -> tuple[NDArray[np.floating], NDArray[np.bool_], NDArray[np.int32]]:
    """Return X as floats, not copied if it already is, whether y is 1, and the groups' numbers."""
    X = _numbers("X", X)
    if X.ndim != 2:
        raise Error(f"X must have two dimensions, rows and columns; its shape is {X.shape}.")
    if X.size == 0:
        raise Error(f"X is empty: it has {X.shape[0]} rows and {X.shape[1]} columns.")
    if X.shape[1] > MOST_COLUMNS:
        raise Error(f"X has {X.shape[1]:,} columns, and the limit is {MOST_COLUMNS:,}.")
    if not max(-X.min(), X.max()) <= LARGEST_VALUE:
        _refuse_value(X)
    positive = _labels(y, len(X))
    if group_ids is None:
        raise Error("group_ids is None. Give each row's group, or zeros for a single group.")
    return X, positive, encode_groups(group_ids, len(X))[1]


def _numbers(name: str, values: Any) -> NDArray[np.floating]:
    if is_sparse(values) or np.ma.is_masked(values):
        raise Error(f"{name} must be a dense array with no masked values.")
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its type is {array.dtype}")
        if array.dtype in (np.float32, np.float64):
            return np.require(array, requirements="A")
        return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as cause:
        raise Error(f"{name} must be an array of real numbers: {cause}.") from None


def _refuse_value(X: NDArray[np.floating]) -> None:
    row, column = np.unravel_index(np.argmin(np.abs(X) <= LARGEST_VALUE), X.shape)
    value, place = X[row, column], f"in row {row}, column {column} (counting from 0)"
    if np.isnan(value):
        raise Error(f"X has a missing value (NaN) {place}. Fill it in, or use dpplc.fit.")
    if np.isinf(value):
        raise Error(f"X has an infinite value {place}. Every value must be finite.")
    raise Error(f"X has {value:g} {place}, and the limit is ±{LARGEST_VALUE:g}. Scale the columns.")


def _labels(y: Any, n_rows: int) -> NDArray[np.bool_]:
    labels = _numbers("y", y)
    if labels.ndim != 1 and labels.shape[1:] != (1,):
        raise Error(f"y must have one label a row; its shape is {labels.shape}.")
    labels = labels.ravel()
    check_length("y", len(labels), n_rows)
    (others,) = np.nonzero((labels != 0) & (labels != 1))
    if len(others):
        raise Error(
            f"y must be 0 or 1, but is {labels[others[0]]:g} in row {others[0]} (counting from 0). "
            "dpplc.fit takes any labels."
        )
    return labels == 1
