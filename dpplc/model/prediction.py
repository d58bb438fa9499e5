"""Runs a user's rows through a model a chunk at a time, so that memory does not grow with them."""

import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dpplc.chunks import stack_chunks
from dpplc.errors import DataWarning, Error
from dpplc.features.group_ids import group_codes, look_up
from dpplc.features.table import Table, quoted
from dpplc.model.state import ModelState
from dpplc.readers.inputs import as_aligned_table, as_ids, is_single_id

_CHUNK_VALUES = 1 << 21

Codes: TypeAlias = NDArray[np.int32] | None


def read_rows(state: ModelState, X: Any, group_ids: Any) -> tuple[Table, Codes]:
    """Return the rows, and each one's given group: -1 if unseen, or None if no row has one."""
    table = as_aligned_table(X, state.encoding)
    if state.group_ids is None:
        if group_ids is not None:
            raise Error("group_ids were passed, but the model was fitted without groups.")
        return table, None
    if group_ids is None:
        group_ids = state.encoding.group_ids(table)
    if is_single_id(group_ids):
        return table, np.repeat(look_up(state.group_ids, [group_ids]), len(table))
    if group_ids is not None:
        return table, group_codes(state.group_ids, as_ids(group_ids), len(table))
    if state.encoding.group_column is not None:
        warnings.warn(
            f"The table lacks the group column, {quoted(state.encoding.group_column)}, so every "
            "row counts as one of an unseen group. Add the column, or pass group_ids.",
            DataWarning,
            stacklevel=3,
        )
    return table, None


def map_chunks(
    state: ModelState,
    table: Table,
    groups: Codes,
    function: Callable[[NDArray[np.float32], Codes], np.ndarray],
    values_a_row: int = 0,
) -> np.ndarray:
    """Stack a function's results over chunks of scaled rows and their groups.

    ``values_a_row`` is the function's own working memory, which shortens the chunks.
    """

    def run(rows: slice) -> np.ndarray:
        return function(state.scaled(table.take(rows)), None if groups is None else groups[rows])

    width = state.n_features + 3 * len(state.classes) + values_a_row
    return stack_chunks(run, len(table), _CHUNK_VALUES // width)
