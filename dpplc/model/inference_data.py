"""A model of given groups, as ArviZ reads it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr

from dpplc.array_types import Doubles, Singles
from dpplc.errors import Error
from dpplc.features.labels import label_codes
from dpplc.features.table import Table, as_text, counted
from dpplc.features.weights import check_weights
from dpplc.model.contrasts import INTERCEPT
from dpplc.model.effects import average_draws, coefficient_draws, contrasts_of, linear_posterior
from dpplc.model.state import ModelState
from dpplc.predictor.predictor import Codes
from dpplc.readers.inputs import as_column
from dpplc.sampling.posterior import arviz_traces, by_runs, inference_data

_AVERAGES = {"population": ("effect", "spread"), "groups": ("average_effect", "average_spread")}
_DIMS = {
    **{name: ["feature"] for names in _AVERAGES.values() for name in names},
    "group_effect": ["group", "feature"],
    "crossed_spread": ["grouping"],
    "y": ["row"],
    "weight": ["row"],
}


def to_arviz(
    state: ModelState, code: int, rows: tuple[Table, Codes] | None, y: Any, sample_weight: Any
) -> Any:
    """Return one class's draws in the user's units and, given rows, their log likelihoods."""
    contrasts = contrasts_of(state, code)
    draws = {"group_effect": np.concatenate([d for _, d in coefficient_draws(state, code)], axis=2)}
    for over, names in _AVERAGES.items():
        draws.update(
            zip(names, average_draws(state.as_reported, code, over, contrasts), strict=True)
        )
    groups = {"posterior": draws | arviz_traces(linear_posterior(state, code))}
    ids = state.group_ids or ()
    are_plain = {type(group_id) for group_id in ids} in ({int}, {float}, {str})
    coords = {
        "feature": [*contrasts.names, INTERCEPT],
        "group": list(ids if are_plain else map(as_text, ids)),
    }
    if (scales := linear_posterior(state, code).crossed_scale) is not None:
        groups["posterior"]["crossed_spread"], coords["grouping"] = (
            scales,
            list(state.crossing.names),
        )
    if rows is not None and (own := rows[1]) is not None:
        table = rows[0]
        codes = _labels(state, table, y)
        weights = _weights(state, table, sample_weight) * (codes >= 0)
        if state.weighing is not None:
            weights *= state.weighing.factors[codes]
        (kept,) = np.nonzero(weights)
        if n_unseen := np.count_nonzero(own[kept] < 0):
            rows_of = counted(int(n_unseen), "row")
            raise Error(f"A log likelihood needs each row's group; {rows_of} had no known one.")
        is_label, X = codes[kept] == code, state.scaled(table)[kept]
        signs = np.where(is_label, 1, -1) * state.sign_of(code)
        # The rows' likelihood is that of the model as it was learned.
        learned = state if state.odds_shift is None else state.shifted(state.odds_shift.inverse)
        by_row = _log_likelihoods(learned, code, X, own[kept], signs)
        by_row *= weights[kept]
        groups["log_likelihood"] = {"y": by_row}
        groups["observed_data"] = {"y": is_label.astype(np.int8)}
        groups["constant_data"] = {"weight": weights[kept]}
        coords["row"] = kept.tolist()
    elif y is not None or sample_weight is not None:
        name = "sample_weight" if y is None else "y"
        raise Error(f"{name} was passed without X. Pass both, for the log likelihood of each row.")
    return inference_data(groups, _DIMS, coords)


def _weights(state: ModelState, table: Table, given: Any) -> Doubles:
    if given is None and state.encoding.weight_column in table.names:
        given = state.encoding.weight_column
    if given is None:
        if state.weighing is not None and state.weighing.kind is not None:
            raise Error(
                "The model was fitted with weights, so a log likelihood needs each row's: pass "
                "sample_weight."
            )
        return np.ones(len(table))
    column = table.column(given) if isinstance(given, str) else as_column(given, "sample_weight")
    return check_weights(column, len(table), table.origin).astype(np.float64)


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
    """Return log Φ(±(f + wᵀx)) of scaled rows, shaped (chain, draw, row)."""
    posterior, columns = linear_posterior(state, code), state.linear_columns.warp.transform(X)
    signed = np.column_stack([columns, np.ones(len(X))]) * signs[:, None]
    order = np.argsort(groups, kind="stable")
    starts = np.searchsorted(groups[order], np.arange(len(posterior.group_sizes) + 1))
    margins = np.empty((*posterior.n_pieces.shape, len(X)))
    for run, weights in by_runs(posterior):
        for place, group in enumerate(range(run.start, run.stop)):
            own = order[starts[group] : starts[group + 1]]
            margins[:, :, own] = weights[:, :, place] @ signed[own].T
    margins += signs * state.extended(X)[1][:, state.scored(code)]
    if state.terms is not None and state.crossing.sizes:
        departures = state.crossing.departures(posterior, state.terms, state.scored(code))
        for levels in state.crossing.levels(X).T:
            margins += signs * departures[levels].T.reshape(margins.shape)
    return log_ndtr(margins, out=margins)
