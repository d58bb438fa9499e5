"""A model of given groups, as ArviZ reads it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr

from dpplc.array_types import Doubles, Singles
from dpplc.errors import Error
from dpplc.features.labels import label_codes
from dpplc.features.table import Table, as_text, counted
from dpplc.model.effects import (
    INTERCEPT,
    coefficient_draws,
    linear_posterior,
    population_draws,
)
from dpplc.model.state import ModelState
from dpplc.predictor.predictor import Codes
from dpplc.readers.inputs import as_column
from dpplc.sampling.posterior import arviz_traces, by_runs, inference_data

_DIMS = {
    "effect": ["feature"],
    "spread": ["feature"],
    "group_effect": ["group", "feature"],
    "y": ["row"],
}


def to_arviz(state: ModelState, code: int, rows: tuple[Table, Codes] | None, y: Any) -> Any:
    """Return one class's draws in the user's units and, given rows, their log likelihoods."""
    posterior = linear_posterior(state, code)
    effect, spread = population_draws(state, code)
    by_group = np.concatenate([draws for _, draws in coefficient_draws(state, code)], axis=2)
    draws = {"effect": effect, "spread": spread, "group_effect": by_group}
    groups = {"posterior": draws | arviz_traces(posterior)}
    ids = state.group_ids or ()
    are_plain = {type(group_id) for group_id in ids} in ({int}, {float}, {str})
    coords = {
        "feature": [*state.encoding.feature_names, INTERCEPT],
        "group": list(ids if are_plain else map(as_text, ids)),
    }
    if rows is not None:
        table, own = rows
        codes = _labels(state, table, y)
        (labelled,) = np.nonzero(codes >= 0)
        if own is None or (own[labelled] < 0).any():
            n_unseen = counted(len(labelled) if own is None else (own[labelled] < 0).sum(), "row")
            raise Error(f"A log likelihood needs each row's group; {n_unseen} had no known one.")
        is_label = codes[labelled] == code
        X = state.one_hot.warp.transform(state.scaled(table)[labelled])
        signs = np.where(is_label, 1, -1) * state.sign_of(code)
        groups["log_likelihood"] = {"y": _log_likelihoods(state, code, X, own[labelled], signs)}
        groups["observed_data"] = {"y": is_label.astype(np.int8)}
        coords["row"] = labelled.tolist()
    elif y is not None:
        raise Error("y was passed without X. Pass both, for the log likelihood of each row.")
    return inference_data(groups, _DIMS, coords)


def _labels(state: ModelState, table: Table, y: Any) -> NDArray[np.integer]:
    if y is None and state.encoding.target in table.names:
        y = state.encoding.target
    if y is None:
        raise Error("A log likelihood needs each row's label: pass y.")
    labels = table.column(y) if isinstance(y, str) else y
    return label_codes(state.classes, as_column(labels, "y"), len(table))


def _log_likelihoods(
    state: ModelState, code: int, X: Singles, groups: np.ndarray, signs: np.ndarray
) -> Doubles:
    """Return log Φ(±wᵀx), shaped (chain, draw, row)."""
    posterior = linear_posterior(state, code)
    signed = np.column_stack([X, np.ones(len(X))]) * signs[:, None]
    order = np.argsort(groups, kind="stable")
    starts = np.searchsorted(groups[order], np.arange(len(posterior.group_sizes) + 1))
    margins = np.empty((*posterior.n_pieces.shape, len(X)))
    for run, weights in by_runs(posterior):
        for place, group in enumerate(range(run.start, run.stop)):
            own = order[starts[group] : starts[group + 1]]
            margins[:, :, own] = weights[:, :, place] @ signed[own].T
    return log_ndtr(margins, out=margins)
