"""From what a user passes to a fitted model, to scaled rows and their probabilities."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dpplc.array_types import Doubles, Singles
from dpplc.chunks import cut_rows, stack_chunks
from dpplc.errors import Error, warn
from dpplc.features.group_ids import group_codes
from dpplc.features.matching import UnseenWarning
from dpplc.features.sparse import NARROW_FEATURES, SparseRows
from dpplc.features.table import Table, quoted
from dpplc.model.state import ModelState
from dpplc.predictor.predictor import Codes
from dpplc.readers.inputs import as_aligned_table, as_ids, is_single_id
from dpplc.readers.pairing import check_order
from dpplc.threads import count_threads, map_ahead

_CHUNK_VALUES = 1 << 21
NEW_GROUP_ADVICE = 'To ask about a new group, give it any new id, as in group_ids="new".'


def map_probabilities(
    state: ModelState,
    X: Any,
    group_ids: Any,
    n_jobs: int | None,
    then: Callable[[Doubles], np.ndarray] = np.asarray,
) -> np.ndarray:
    """Stack a function of the probabilities, which are worked out as suits the rows' form."""
    if type(X) is dict and group_ids is None and (one := state.row_scorer.score(X)) is not None:
        return then(one)
    table, groups = read_rows(state, X, group_ids)
    is_wide = table.is_sparse_matrix and state.n_features > NARROW_FEATURES and len(table) > 1
    is_wide &= state.terms is None or bool(np.all(state.terms.sources[:, 1] < 0))
    if not (is_wide and state.group_ids is None and state.encoding.is_plain(table)):
        return map_chunks(
            state, table, groups, lambda x, own: then(state.predict_proba(x, own, n_jobs))
        )
    scorer = state.sparse_scorer

    def run(rows: slice) -> np.ndarray:
        return then(scorer.predict_proba(SparseRows.scaled([table.take(rows).data], state.scaling)))

    runs = cut_rows(len(table), _CHUNK_VALUES // (len(scorer.read) + 3 * len(state.classes)))
    return np.concatenate(list(map_ahead(run, runs, min(count_threads(n_jobs), len(runs)))))


def read_rows(
    state: ModelState, X: Any, group_ids: Any, *, needs_ids: bool = True
) -> tuple[Table, Codes]:
    """Return the rows, and each one's given group: -1 if unseen, or None if no row has one."""
    table = as_aligned_table(X, state.encoding)
    if state.group_ids is None:
        if group_ids is not None:
            raise Error("group_ids were passed, but the model was fitted without groups.")
        return table, None
    if group_ids is None:
        group_ids = state.encoding.group_ids(table)
    if group_ids is not None:
        check_order(X=X, group_ids=group_ids)
        ids, n_ids = ([group_ids], 1) if is_single_id(group_ids) else (group_ids, len(table))
        how = {"loose": table.origin.is_loose}
        codes = group_codes(state.group_ids, as_ids(ids), n_ids, **how)
        codes = codes if n_ids == len(table) else codes.repeat(len(table))
        if n_unseen := int(np.count_nonzero(codes < 0)):
            warn(UnseenWarning({}, n_unseen))
        return table, codes
    if not needs_ids:
        return table, None
    if (column := state.encoding.group_column) is None:
        fault = "The model has given groups, and needs each row's: pass group_ids (--group)."
    else:
        fault = f"The table lacks the group column, {quoted(column)}. Add it, or pass group_ids."
    raise Error(f"{fault} {NEW_GROUP_ADVICE}")


def map_chunks(
    state: ModelState,
    table: Table,
    groups: Codes,
    function: Callable[[Singles, Codes], np.ndarray],
    values_a_row: int = 0,
) -> np.ndarray:
    """Stack a function's results over chunks of an aligned table, scaled, and their groups.

    ``values_a_row`` is the function's own working memory, which shortens the chunks.
    """

    def run(rows: slice) -> np.ndarray:
        part = table if rows.stop - rows.start >= len(table) else table.take(rows)
        scaled = state.encoding.transform_aligned(part, state.scaling)
        return function(scaled, None if groups is None else groups[rows])

    most_rows = _CHUNK_VALUES // (state.n_features + 3 * len(state.classes) + values_a_row)
    table = state.encoding.with_codes(table) if len(table) > most_rows else table
    return stack_chunks(run, len(table), most_rows)
