"""Adds groups to a fitted model from their own rows alone."""

from dataclasses import replace
from typing import Any

import numpy as np

from dpplc.errors import Error
from dpplc.model.compact import compact_given
from dpplc.model.ensemble import Ensemble
from dpplc.model.given import given_member
from dpplc.model.state import ModelState
from dpplc.options import RandomState, check_random_state
from dpplc.sampling.seating import seat_groups
from dpplc.seeds import child_seed, root_seed
from dpplc.tables.groups import encode_groups, is_single_id, look_up
from dpplc.tables.labels import label_codes, warn_unlabelled
from dpplc.tables.table import Table, listed


def adapt(
    state: ModelState, X: Any, y: Any, group_ids: Any, random_state: RandomState
) -> ModelState:
    """Return the state of a model that also knows the groups of these rows."""
    if state.group_ids is None:
        raise Error("adapt needs a model that was fitted with group_ids or group_column.")
    seed = root_seed(check_random_state("random_state", random_state))
    table = state.encoding.read(X)
    codes = label_codes(state.classes, table.column(y) if isinstance(y, str) else y, len(table))
    new_ids, groups = _new_groups(state, table, group_ids)
    labelled = np.flatnonzero(codes >= 0)
    if not labelled.size:
        raise Error("No row has a label, so there is nothing to adapt to.")
    warn_unlabelled(len(codes) - len(labelled))

    order = labelled[np.argsort(groups[labelled], kind="stable")]
    design = np.column_stack([state.scaled(table)[order], np.ones(len(order))])
    starts = np.searchsorted(groups[order], np.arange(1, len(new_ids)))
    everyone = [*state.group_ids, *new_ids]
    ids, places = encode_groups(everyone, len(everyone))
    members = []
    for code in state.decided_codes:
        signed = design * np.where(codes[order] == code, 1, -1)[:, None]
        rng = np.random.default_rng(child_seed(seed, code))
        (member,) = state.members_of(code)
        posterior = seat_groups(member.posterior, np.split(signed, starts), np.argsort(places), rng)
        members.append((given_member(posterior),))
    ensemble = Ensemble(state.n_features, tuple(members))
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
    ids, groups = encode_groups(group_ids, len(table))
    known = np.flatnonzero(look_up(state.group_ids or (), list(ids)) >= 0)
    if known.size:
        raise Error(
            f"The model already knows these groups: {listed(ids[i] for i in known)}. It keeps no "
            "rows, so it cannot add to theirs. Fit again, or adapt the model from before they "
            "were added, with all their rows."
        )
    return ids, groups
