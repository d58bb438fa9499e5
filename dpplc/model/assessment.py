"""Measures a model on some rows: which columns matter, and what a readable model leaves out."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from dpplc.array_types import Doubles, Indices, Singles
from dpplc.chunks import CHUNK_CELLS, choose_rows, cut_rows
from dpplc.features.scaling import bulk_range, ordinary
from dpplc.model.explanation import Explainer
from dpplc.model.intervals import Intervals
from dpplc.model.state import Assessment, ModelState
from dpplc.predictor.gates import GivenGate
from dpplc.predictor.link import probit_score
from dpplc.predictor.predictor import Codes, Predictor
from dpplc.sampling.consensus import evenly
from dpplc.threads import Mapper

_LOSS_FLOOR = 1e-6
SHUFFLED_ROWS = 400
_CERTAIN = 3.0  # probit scores past this are as good as equal
_CHANCE_NATS = 15  # that a full model gains on its training rows where there is no more to find
_MISFIT_ROWS, _MISFIT_DRAWS, _MISFIT_LEVEL = 300, 48, 0.9
# A measure takes about so many votes, which are rows times members, and at least so many rows. Only
# a loss needs all the parses.
_SCORED, _EXPLAINED, _SHUFFLED = (24_000, 600), (8000, 400), (24_000, 100)
_PARSES = 4


@dataclass(frozen=True, eq=False)
class AssessedRows:
    """Scaled training rows, and their weights."""

    X: Singles
    groups: Codes
    codes: NDArray[np.int32]
    weights: Doubles

    def __getitem__(self, rows: slice | Indices) -> "AssessedRows":
        groups = None if self.groups is None else self.groups[rows]
        return AssessedRows(self.X[rows], groups, self.codes[rows], self.weights[rows])

    def some(self, count: int) -> "AssessedRows":
        return self[choose_rows([len(self.X)], count)[0]]

    def loss(self, state: ModelState) -> float:
        given = state.predict_proba(self.X, self.groups)[np.arange(len(self.X)), self.codes]
        return -float(np.average(np.log(np.maximum(given, _LOSS_FLOOR)), weights=self.weights))


def assess(
    simple: ModelState, full: ModelState, sample: AssessedRows, each: Mapper, *, both: bool
) -> list[Assessment]:
    """Measure a readable model against the full one that it simplifies, and then perhaps that."""
    scored, models = sample.some(_n_rows(*_SCORED, len(full.each_member))), (simple, _thinned(full))
    loss, full_loss = each(scored.loss, (simple, full))
    own, *others = each(partial(_importances, sample), models[: 1 + both])
    bulk, is_worse = _bulk(sample.X), (loss - full_loss) * len(sample.X) > _CHANCE_NATS
    misfits = _misfits(simple, full, models[1], sample.some(_MISFIT_ROWS)) if is_worse else None
    first = Assessment(own, *bulk, loss, full_loss, misfits)
    return [first, *(Assessment(importances, *bulk, full_loss) for importances in others)]


def _n_rows(n_votes: int, fewest: int, votes_a_row: int) -> int:
    return max(n_votes // votes_a_row, fewest)


def _thinned(state: ModelState) -> ModelState:
    """Return the model of a few of the parses, with each kind in its share."""
    if (n_parses := len(state.members[0])) <= _PARSES or state.group_ids:
        return state
    kept = evenly(n_parses, _PARSES)
    members, posteriors = (
        tuple(tuple(own[parse] for parse in kept) for own in by_class)
        for by_class in (state.members, state.posteriors)
    )
    parts: dict[str, Any] = {"members": members, "posteriors": posteriors, "compact": None}
    return replace(state, **parts)


def _bulk(X: Singles) -> tuple[Doubles, Doubles]:
    """Return the ends of the bulk of each feature, and its standard deviation there."""
    ranges, spreads = np.empty((2, X.shape[1])), np.empty(X.shape[1])
    for k, feature in enumerate(X.T):
        values = np.sort(feature).astype(np.float64)
        values = values[ordinary(values)]
        low, high = bulk_range(values)
        ranges[:, k] = (low, high) if low < high else values[[0, -1]]
        spreads[k] = values.clip(*ranges[:, k]).std()
    return ranges, spreads


def _importances(sample: AssessedRows, state: ModelState) -> Doubles:
    n_members, explainer = len(state.each_member), Explainer(state)
    explained = sample.some(_n_rows(*_EXPLAINED, n_members + 1))
    sizes = np.zeros(len(state.encoding.used))
    for rows in cut_rows(len(explained.X), CHUNK_CELLS // (4 * sample.X.shape[1])):
        some = explained[rows]
        sizes += some.weights @ np.abs(explainer.explain(some.X, some.groups, None)[:, 3:])
    shuffled = sample.some(min(_n_rows(*_SHUFFLED, n_members * len(sizes)), SHUFFLED_ROWS)).X
    return np.maximum(sizes / explained.weights.sum(), shuffled_importances(state, shuffled))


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


def _misfits(
    state: ModelState, full: ModelState, thinned: ModelState, rows: AssessedRows
) -> Doubles:
    """Return the least variance, by class, with which intervals hold the truth as often as stated.

    There is none if they hold the full model that often. Otherwise the truth is drawn from the full
    model's own intervals, since it has found only a part of what is there.
    """
    X, groups, z = rows.X, rows.groups, ndtri((1 + _MISFIT_LEVEL) / 2)
    own, wanted = (_scores(model.predict_proba(X, groups)) for model in (state, full))
    ends, full_ends = (
        _scores(Intervals(model, _MISFIT_LEVEL, 1, _MISFIT_DRAWS).ends(X, groups))
        for model in (state, thinned)
    )

    def needed(truth: Doubles) -> Doubles:
        reach = np.where(truth < own, ends[:, 0], ends[:, 1]) - own
        return np.quantile((truth - own) ** 2 - reach**2, _MISFIT_LEVEL, axis=0).clip(0) / z**2

    normals = np.random.default_rng(0).standard_normal((len(X), 1))
    drawn = wanted + normals * (full_ends[:, 1] - full_ends[:, 0]) / (2 * z)
    return np.where(needed(wanted) > 0, needed(drawn), 0)


def _scores(probabilities: Doubles) -> Doubles:
    return probit_score(probabilities).clip(-_CERTAIN, _CERTAIN)
