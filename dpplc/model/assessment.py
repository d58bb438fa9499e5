"""Measures a model on some rows: which columns matter, and what a readable model leaves out."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from dpplc.array_types import Doubles, Singles
from dpplc.chunks import CHUNK_CELLS, choose_rows, cut_rows
from dpplc.features.scaling import bulk_range, ordinary
from dpplc.model.explanation import Explainer
from dpplc.model.intervals import Intervals
from dpplc.model.state import Assessment, ModelState
from dpplc.predictor.gates import GivenGate
from dpplc.predictor.link import probit_score
from dpplc.predictor.predictor import Codes, Predictor

_LOSS_FLOOR = 1e-6
SHUFFLED_ROWS = 400
_CERTAIN = 3.0  # probit scores past this are as good as equal
_CHANCE_NATS = 15  # that a full model gains on its training rows where there is no more to find
_MISFIT_ROWS, _MISFIT_DRAWS, _MISFIT_LEVEL = 1000, 100, 0.9


def assess(
    state: ModelState,
    X: Singles,
    groups: Codes,
    codes: NDArray[np.int32],
    weights: Doubles,
    full: ModelState | None = None,
) -> Assessment:
    """Measure a model on scaled training rows, and against any ``full`` one that it simplifies."""
    explainer, sizes, losses = Explainer(state), np.zeros(len(state.encoding.used)), np.zeros(2)
    for rows in cut_rows(len(X), CHUNK_CELLS // (4 * X.shape[1])):
        own = None if groups is None else groups[rows]
        sizes += weights[rows] @ np.abs(explainer.explain(X[rows], own, None)[:, 3:])
        for k, model in enumerate(filter(None, (state, full))):
            given = model.predict_proba(X[rows], own)[np.arange(len(X[rows])), codes[rows]]
            losses[k] -= weights[rows] @ np.log(np.maximum(given, _LOSS_FLOOR))
    ranges, spreads = np.empty((2, X.shape[1])), np.empty(X.shape[1])
    for k, feature in enumerate(X.T):
        values = np.sort(feature).astype(np.float64)
        values = values[ordinary(values)]
        low, high = bulk_range(values)
        ranges[:, k] = (low, high) if low < high else values[[0, -1]]
        spreads[k] = values.clip(*ranges[:, k]).std()
    (some,), (loss, full_loss) = choose_rows([len(X)], SHUFFLED_ROWS), losses / weights.sum()
    importances = np.maximum(sizes / weights.sum(), shuffled_importances(state, X[some]))
    found = Assessment(importances, ranges, spreads, float(loss))
    if full is None:
        return found
    is_worse = (loss - full_loss) * len(X) > _CHANCE_NATS
    misfits = _misfits(state, full, X, groups) if is_worse else None
    return replace(found, full_log_loss=float(full_loss), misfits=misfits)


def shuffled_importances(state: Predictor, X: Singles) -> Doubles:
    """Return how far rows' scores move when a column that the gates read is shuffled.

    A column that only decides which piece applies contributes nothing on the way from the average
    row, though the model needs it. The move is the difference of two draws, so it is divided by √2.
    """
    features = state.encoding.features
    columns = np.array([feature.column for feature in features])
    gated = {features[k].column for k in _gated_features(state)}
    probabilities, donors = state.predict_proba(X), np.random.default_rng(0).permutation(len(X))
    own = np.arange(len(X)), probabilities.argmax(axis=1)
    scores, moves = _scores(probabilities[own]), np.zeros(len(state.encoding.used))
    for k, source in enumerate(state.encoding.used):
        if source.name in gated:
            shuffled = np.where(columns == source.name, X[donors], X)
            moves[k] = np.abs(_scores(state.predict_proba(shuffled)[own]) - scores).mean()
    return moves / np.sqrt(2)


def _gated_features(state: Predictor) -> set[int]:
    """The features that any gate reads, directly or through a term of their own."""
    behind = np.arange(state.n_features)
    if (terms := state.terms) is not None:
        behind = np.concatenate(
            [behind, [-1] * terms.n_classes, terms.sources[terms.exposed[:, 0], 0]]
        )
    found: set[int] = set()
    for _, member in state.each_member:
        if not isinstance(gate := member.gate, GivenGate):
            read = behind[member.warp.sources]
            found.update(read[getattr(gate, "directions", np.ones((1, len(read)))).any(axis=0)])
    return found - {-1}


def _misfits(state: ModelState, full: ModelState, X: Singles, groups: Codes) -> Doubles:
    """Return the least variance, by class, with which intervals hold the truth as often as stated.

    There is none if they hold the full model that often. Otherwise the truth is drawn from the full
    model's own intervals, since it has found only a part of what is there.
    """
    (some,) = choose_rows([len(X)], _MISFIT_ROWS)
    X, groups, z = X[some], None if groups is None else groups[some], ndtri((1 + _MISFIT_LEVEL) / 2)

    def scores(model: ModelState) -> tuple[Doubles, Doubles]:
        ends = Intervals(model, _MISFIT_LEVEL, 1, _MISFIT_DRAWS).ends(X, groups)
        return _scores(model.predict_proba(X, groups)), _scores(ends)

    (own, ends), (wanted, full_ends) = scores(state), scores(full)

    def needed(truth: Doubles) -> Doubles:
        reach = np.where(truth < own, ends[:, 0], ends[:, 1]) - own
        return np.quantile((truth - own) ** 2 - reach**2, _MISFIT_LEVEL, axis=0).clip(0) / z**2

    normals = np.random.default_rng(0).standard_normal((len(X), 1))
    drawn = wanted + normals * (full_ends[:, 1] - full_ends[:, 0]) / (2 * z)
    return np.where(needed(wanted) > 0, needed(drawn), 0)


def _scores(probabilities: Doubles) -> Doubles:
    return probit_score(probabilities).clip(-_CERTAIN, _CERTAIN)
