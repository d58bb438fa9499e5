"""Sample weights: each row's, as the number of rows that it counts as."""

import numpy as np
from numpy.typing import NDArray

from dpplc.errors import Error, warn
from dpplc.features.cells import convert
from dpplc.features.notation import is_number
from dpplc.features.table import Column, Origin, check_length, quoted

# Weighted terms are summed in float32, which this must not overflow.
LARGEST_WEIGHT = 1e9
ALL_ZERO = "The weight is zero in every row that has a label. At least one must be above zero."


def check_weights(column: Column, n_rows: int, origin: Origin | None = None) -> NDArray[np.float32]:
    """Return a column as weights. Refuses any cell that is not a number from 0 to the limit."""
    origin = origin or Origin()
    check_length("sample_weight", len(column.values), n_rows)
    if column.is_coded:
        is_numeric = np.array([*map(is_number, column.levels), False])
        _refuse_unless(is_numeric[column.values], column, origin)
        column = convert(column, "number", origin)
    if column.kind == "date":
        _refuse_unless(np.zeros(n_rows, np.bool_), column, origin)
    weights = np.asarray(column.values, np.float64)
    _refuse_unless((weights >= 0) & (weights <= LARGEST_WEIGHT), column, origin)
    return weights.astype(np.float32)


def whole_rows(totals: NDArray[np.floating]) -> NDArray[np.int64]:
    """Return sums of weights as numbers of rows: rounded, and 0 only where there is no row."""
    return np.maximum(np.rint(totals), totals > 0).astype(np.int64)


def warn_of_shares(total: float, n_rows: int) -> None:
    """Report weights that look like shares of a whole, which leave nothing but the prior."""
    if total < 1.5 and n_rows > 1:
        warn(
            f"The weights add up to {total:.3g}, so all {n_rows:,} rows together count as that "
            "much of one. If the weights are shares, multiply them by the number of rows."
        )


def _refuse_unless(is_valid: NDArray[np.bool_], column: Column, origin: Origin) -> None:
    if not is_valid.all():
        row = int(is_valid.argmin())
        found = "missing" if column.missing()[row] else quoted(column.to_numpy()[row])
        name = column.name if column.name == "sample_weight" else f"Column {quoted(column.name)}"
        raise Error(
            f"{name} is {found} at {origin.locate(row)}. A weight must be a number from 0 to "
            f"{LARGEST_WEIGHT:g}. Correct it, or give 0 to leave the row out."
        )
