"""Why a model gives a row its probability, and which columns matter most."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from dpplc._core.trees.attribution import Attributor
from dpplc.array_types import Doubles, Indices, Singles
from dpplc.model.tabular import Tabular
from dpplc.pickling import pickled_by_name
from dpplc.predictor.gates import GivenGate
from dpplc.predictor.link import LOGITS_A_PROBIT, SURE, probit_score
from dpplc.predictor.members import Member
from dpplc.predictor.predictor import Codes, Predictor


@pickled_by_name
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(Tabular):
    """Each row's score, as a base plus a contribution from each column.

    Attributes
    ----------
    labels : ndarray of shape (n,)
        The class that each row's score is for.
    score : ndarray of shape (n,)
        Φ⁻¹ of that class's probability.
    base : ndarray of shape (n,)
        The score of the average training row; with given groups, in the row's own group.
    contributions : ndarray of shape (n, columns)
        What each column adds to the base. Positive values speak for the class.
    columns : tuple of str
    """

    labels: np.ndarray
    score: Doubles
    base: Doubles
    contributions: Doubles
    columns: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        own = {"(label)": self.labels, "(score)": self.score, "(base)": self.base}
        return own | dict(zip(self.columns, self.contributions.T, strict=True))


@pickled_by_name
class Importances(Tabular, dict[str, float]):
    """A dict from each column to how far it moves the scores on average, largest first."""

    @classmethod
    def of(cls, model: Predictor, means: Doubles) -> "Importances":
        used, order = model.encoding.used, np.argsort(-means, kind="stable")
        return cls((used[k].name, float(means[k])) for k in order)

    def to_dict(self) -> dict[str, Any]:
        return {"column": list(self), "importance": list(self.values())}


class Explainer:
    """Explains scaled rows under one model."""

    def __init__(self, model: Predictor) -> None:
        self._model = model
        terms, calibration, n_scored = model.terms, model.calibration, len(model.members)
        means, offsets = np.empty((0, n_scored), np.float32), np.zeros(n_scored)
        if terms is not None:
            means, offsets = terms.means, terms.intercepts + terms.means.sum(0, dtype=np.float64)
        gains = 1.0, 0.0
        if calibration is not None:
            gains = calibration.sharpness, calibration.term_weight / LOGITS_A_PROBIT
        places = {source.name: k for k, source in enumerate(model.encoding.used)}
        columns = np.array([places[f.column] for f in model.encoding.features], np.int32)
        self._attributor = Attributor(model.scorer, columns, means, offsets, gains)
        pooled = np.transpose(
            [
                np.mean([_at_average_row(member, offset) for member in members], axis=0)
                for members, offset in zip(model.members, offsets, strict=True)
            ]
        )
        sums = None if terms is None else np.broadcast_to(offsets, pooled.shape)
        self._averages = model.combine(pooled, sums)  # by given group, and last for any other

    def explain(self, X: Singles, groups: Codes, code: int | None) -> Doubles:
        """Return each row's class, score, base and contributions, side by side.

        With no code, the class is the positive one of two, or the most probable of more.
        """
        probabilities, each = self._model.predict_proba(X, groups), np.arange(len(X))
        groups = np.full(len(X), -1, np.int32) if groups is None else groups.astype(np.int32)
        if code is None and len(self._model.classes) > 2:
            codes = probabilities.argmax(axis=1)
        else:
            codes = np.full(len(X), self._model.positive if code is None else code)
        if len(self._model.classes) == 2:
            weights = 2.0 * codes[:, None] - 1
        else:  # a class gains what its rivals lose, each as far as it is the one to beat
            weights = (
                -_rivals(probabilities, codes) / 2 - _rivals(self._averages[groups], codes) / 2
            )
            weights[each, codes] = 1
        scores, bases = (
            probit_score(probabilities[each, codes]),
            probit_score(self._averages)[groups, codes],
        )
        parts = self._attributor.attribute(X, groups, weights, scores - bases)
        return np.column_stack([codes, scores, np.where(parts.any(axis=1), bases, scores), parts])


def _at_average_row(member: Member, offset: float) -> Doubles:
    """Return a member's probability where all its columns are zero, for each given group."""
    means, factors, gate = member.moments.means, member.moments.factors, member.gate
    spreads = np.sqrt(1 + np.square(factors[:, :, -1], dtype=np.float64).sum(axis=1))
    by_group = ndtr((means[:, -1] + member.on_terms * offset) / spreads)
    if isinstance(gate, GivenGate):
        return np.append(by_group[: gate.n_known], by_group[gate.n_known :] @ gate.unseen)
    _, groups, shares = gate.shares(np.zeros((1, gate.n_columns), np.float32))
    return by_group[None, groups] @ shares


def _rivals(probabilities: Doubles, codes: Indices) -> Doubles:
    others = probabilities + SURE
    others[np.arange(len(codes)), codes] = 0
    return others / others.sum(axis=1, keepdims=True)
