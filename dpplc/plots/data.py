"""The user's rows, as the pictures need them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc.errors import Error
from dpplc.features.labels import label_codes
from dpplc.features.table import Table
from dpplc.model.rows import read_rows
from dpplc.model.state import ModelState
from dpplc.predictor.predictor import Codes
from dpplc.readers.inputs import as_column


@dataclass(frozen=True)
class Data:
    """Rows, with each one's class code (-1 if it has no label) and given group."""

    table: Table
    codes: NDArray[np.int32]
    groups: Codes


def read_data(
    state: ModelState, X: Any, y: Any, group_ids: Any, *, needs_ids: bool = False
) -> Data:
    """Read rows. ``y`` may name a column, and is the model's target column by default."""
    table, groups = read_rows(state, X, group_ids, needs_ids=needs_ids)
    if not len(table):
        raise Error("X has no rows, so there is nothing to draw.")
    if y is None and state.encoding.target in table.names:
        y = state.encoding.target
    if y is None:
        return Data(table, np.full(len(table), -1, np.int32), groups)
    labels = table.column(y) if isinstance(y, str) else y
    return Data(table, label_codes(state.classes, as_column(labels, "y"), len(table)), groups)
