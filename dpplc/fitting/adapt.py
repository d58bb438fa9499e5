"""Adds groups to a fitted model from their own rows alone."""

from dataclasses import replace
from typing import Any

import numpy as np

from dpplc.errors import Error
from dpplc.features.group_ids import encode_groups, look_up
from dpplc.features.labels import label_codes, warn_unlabelled
from dpplc.features.table import Table, listed
from dpplc.model.compact import compact_given
from dpplc.model.ensemble import Ensemble, Member
from dpplc.model.given import given_member
from dpplc.model.state import ModelState
from dpplc.options import RandomState, check_random_state
from dpplc.readers.inputs import as_aligned_table, as_column, as_ids, is_single_id
from dpplc.sampling.seating import seat_groups
from dpplc.seeds import root_seed


def adapt(
    state: ModelState, X: Any, y: Any, group_ids: Any, random_state: RandomState
) -> ModelState:
    """Return the state of a model that also knows the groups of these rows."""
    if state.group_ids is None:
        raise Error("adapt needs a model that was fitted with group_ids or group_column.")
    rng = np.random.default_rng(root_seed(check_random_state("random_state", random_state)))
    table = as_aligned_table(X, state.encoding)
    labels = table.column(y) if isinstance(y, str) else as_column(y, "y")
    codes = label_codes(state.classes, labels, len(table))
    new_ids, groups = _new_groups(state, table, group_ids)
    labelled = np.flatnonzero(codes >= 0)
    if not labelled.size:
        raise Error("No row has a label, so there is nothing to adapt to.")
    warn_unlabelled(len(codes) - len(labelled))

    order = labelled[np.argsort(groups[labelled], kind="stable")]
    rows = state.scaled(table)[order]
    starts = np.searchsorted(groups[order], np.arange(1, len(new_ids)))
    everyone = [*state.group_ids, *new_ids]
    ids, places = encode_groups(everyone, len(everyone))

    def adapted(member: Member, code: int) -> Member:
        design = np.column_stack([member.columns(rows), np.ones(len(rows))])
        signed = design * np.where(codes[order] == code, 1, -1)[:, None]
        posterior = seat_groups(member.posterior, np.split(signed, starts), np.argsort(places), rng)
        return given_member(posterior, member.warp)

    members = tuple(
        tuple(adapted(member, code) for member in state.members_of(code))
        for code in state.decided_codes
    )
    ensemble = Ensemble(state.n_features, members)
    ensemble = compact_given(ensemble) if state.is_compact else ensemble
    return replace(state, group_ids=ids, ensemble=ensemble)


def _new_groups(
    state: ModelState, table: Table, group_ids: Any
) -> tuple[tuple[Any, ...], np.ndarray]:
    if group_ids is None:
        group_ids = state.encoding.group_ids(table)
    if group_ids is None:
        raise Error("adapt needs each row's group: pass group_ids.")
    if is_single_id(group_ids):
        group_ids = [group_ids] * len(table)
    ids, groups = encode_groups(as_ids(group_ids), len(table))
    known = np.flatnonzero(look_up(state.group_ids or (), list(ids)) >= 0)
    if known.size:
        raise Error(
            f"The model already knows these groups: {listed(ids[i] for i in known)}. It keeps no "
            "rows, so it cannot add to theirs. Fit again, or adapt the model from before they "
            "were added, with all their rows."
        )
    return ids, groups
