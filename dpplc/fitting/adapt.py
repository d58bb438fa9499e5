"""Adds groups to a fitted model from their own rows alone."""

from dataclasses import replace
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from dpplc.errors import Error
from dpplc.features.gaps import identities
from dpplc.features.group_ids import encode_groups, look_up
from dpplc.features.labels import label_codes, warn_unlabelled
from dpplc.features.learning import ColumnRoles
from dpplc.features.notation import typed_values
from dpplc.features.table import Table, as_text, listed
from dpplc.features.weights import ALL_ZERO
from dpplc.learning.members import member_of
from dpplc.model.state import ModelState
from dpplc.options import FitOptions, RandomState, check_random_state
from dpplc.predictor.members import Member
from dpplc.readers.inputs import as_aligned_table, is_single_id
from dpplc.readers.pairing import paired
from dpplc.rowstore.batches import Batch
from dpplc.sampling.posterior import Posterior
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
    weight_kind: str = "auto",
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
    batch = Batch.of(table, ColumnRoles(), y, ids, sample_weight)
    table = batch.table
    codes = label_codes(state.classes, batch.y, len(table))
    new_ids, groups = _new_groups(state, batch)
    labelled = np.flatnonzero(codes >= 0)
    if not labelled.size:
        unlabelled = "No row has a label, so there is nothing to adapt to."
        raise Error(ALL_ZERO if batch.n_weightless else unlabelled)
    warn_unlabelled(len(codes) - len(labelled))

    order = labelled[np.argsort(groups[labelled], kind="stable")]
    rows = state.scaled(table)[order]
    starts = np.searchsorted(groups[order], np.arange(len(new_ids) + 1))
    weights = _evidence(state, batch, codes, FitOptions(weight_kind=weight_kind).weight_kind)[order]
    everyone = [*state.group_ids, *new_ids]
    all_ids, places = encode_groups(everyone, len(everyone))

    def adapted(member: Member, posterior: Posterior, code: int) -> tuple[Member, Posterior]:
        signed = SignedRows.of(member.warp.transform(rows), codes[order] == code, weights)
        signed = replace(signed, offsets=signed.rows[:, -1] * sums[:, state.scored(code)])
        by_group = [signed[start:stop] for start, stop in pairwise(starts)]
        posterior = seat_groups(posterior, by_group, np.argsort(places), rng)
        return member_of(posterior, member.warp, None), posterior

    # The new rows are seated among the pieces as those were learned, before any shift of the odds.
    shift = state.odds_shift
    learned = state if shift is None else state.shifted(shift.inverse)
    sums = learned.extended(rows)[1]
    by_class = zip(learned.members, learned.posteriors, state.decided_codes, strict=True)
    found = [zip(*map(adapted, *own, repeat(code)), strict=True) for *own, code in by_class]
    members, posteriors = zip(*found, strict=True)
    changed = {"members": members, "posteriors": posteriors, "cards": (), "holdout": None}
    full = replace(state, group_ids=all_ids, **changed)
    full = full if shift is None else full.shifted(shift)
    return full.as_compact() if state.cards else full


def _evidence(state: ModelState, batch: Batch, codes: np.ndarray, kind: str) -> np.ndarray:
    """Return what each row is worth, with the classes balanced as when the model learned."""
    weighing, weights = state.weighing, np.ones(len(codes))
    if weighing is not None:
        weights = (weighing.factors / weighing.factors.max())[codes]
    if batch.weights is None:
        return weights
    if kind == "auto":
        sums = batch.count_labels().sums
        kind = (weighing and weighing.kind) or batch.surveyed().weight_kind(sums, ColumnRoles())
    weights = weights * batch.weights * (codes >= 0)
    return weights if kind == "counts" else weights * weights.sum() / (weights @ weights)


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
