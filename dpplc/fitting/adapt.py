"""Adds groups to a fitted model from their own rows alone."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from dpplc.errors import Error
from dpplc.features.cells import identities
from dpplc.features.group_ids import encode_groups, look_up
from dpplc.features.labels import label_codes, warn_unlabelled
from dpplc.features.notation import typed_values
from dpplc.features.table import Table, as_text, listed
from dpplc.features.weights import ALL_ZERO
from dpplc.model.compact import compact_state
from dpplc.model.ensemble import Ensemble, Member
from dpplc.model.given import given_member
from dpplc.model.state import ModelState
from dpplc.options import RandomState, check_random_state
from dpplc.readers.inputs import as_aligned_table, is_single_id
from dpplc.readers.pairing import paired
from dpplc.rowstore.batches import Batch, ColumnRoles
from dpplc.sampling.probit import SignedRows
from dpplc.sampling.seating import seat_groups
from dpplc.seeds import root_seed


def adapt(
    state: ModelState,
    X: Any,
    y: Any,
    group_ids: Any,
    random_state: RandomState,
    sample_weight: Any = None,
) -> ModelState:
    """Return the state of a model that also knows the groups of these rows."""
    if state.group_ids is None:
        raise Error("adapt needs a model that was fitted with group_ids or group_column.")
    rng = np.random.default_rng(root_seed(check_random_state("random_state", random_state)))
    y, group_ids, sample_weight = paired(X, y=y, group_ids=group_ids, sample_weight=sample_weight)
    table = as_aligned_table(X, state.encoding)
    if isinstance(y, str):
        y = identities(table.column(y), table.origin)
    if isinstance(sample_weight, str):
        sample_weight = table.column(sample_weight)
    ids = _ids_of(state, table, group_ids)
    batch = Batch.of(table, y, ids, ColumnRoles(None, None), sample_weight)
    table, weights = batch.table, batch.weights
    codes = label_codes(state.classes, batch.y, len(table), "y")
    new_ids, groups = _new_groups(state, batch)
    labelled = np.flatnonzero(codes >= 0)
    if not labelled.size:
        unlabelled = "No row has a label, so there is nothing to adapt to."
        raise Error(ALL_ZERO if batch.n_weightless else unlabelled)
    warn_unlabelled(len(codes) - len(labelled))

    order = labelled[np.argsort(groups[labelled], kind="stable")]
    rows = state.scaled(table)[order]
    starts = np.searchsorted(groups[order], np.arange(len(new_ids) + 1))
    weights = None if weights is None else weights[order]
    everyone = [*state.group_ids, *new_ids]
    all_ids, places = encode_groups(everyone, len(everyone))

    def adapted(member: Member, code: int) -> Member:
        signed = SignedRows.of(member.columns(rows), codes[order] == code, weights)
        by_group = [signed[start:stop] for start, stop in pairwise(starts)]
        posterior = seat_groups(member.posterior, by_group, np.argsort(places), rng)
        return given_member(posterior, member.warp)

    members = tuple(
        tuple(adapted(member, code) for member in state.members_of(code))
        for code in state.decided_codes
    )
    ensemble = Ensemble(state.n_features, members)
    full = replace(state, group_ids=all_ids, ensemble=ensemble, is_compact=False)
    return compact_state(full) if state.is_compact else full


def _ids_of(state: ModelState, table: Table, group_ids: Any) -> Any:
    if group_ids is None:
        group_ids = state.encoding.group_ids(table)
    if group_ids is None:
        raise Error("adapt needs each row's group: pass group_ids.")
    return [group_ids] * len(table) if is_single_id(group_ids) else group_ids


def _new_groups(state: ModelState, batch: Batch) -> tuple[tuple[Any, ...], np.ndarray]:
    assert batch.group_ids is not None
    ids, groups = encode_groups(batch.group_ids, len(batch.table), batch.table.origin)
    origin = batch.table.origin
    if origin.is_text_file and not any(isinstance(known, str) for known in state.group_ids or ()):
        # The file's ids take the type of the model's, where they can.
        values = (
            typed_values(list(map(as_text, ids))) if ids and isinstance(ids[0], str) else list(ids)
        )
        ids, places = encode_groups(values, len(values))
        groups = places[groups]
    known = np.flatnonzero(look_up(state.group_ids or (), list(ids), loose=origin.is_loose) >= 0)
    if known.size:
        raise Error(
            f"The model already knows these groups: {listed(ids[i] for i in known)}. It keeps no "
            "rows, so it cannot add to theirs. Fit again, or adapt the model from before they "
            "were added, with all their rows."
        )
    return ids, groups
