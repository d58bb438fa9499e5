"""A card's pieces, as users see them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtri

from dpplc.array_types import Doubles
from dpplc.features.table import as_text
from dpplc.model.rules import regions
from dpplc.model.state import ModelState
from dpplc.pickling import pickled_by_name
from dpplc.predictor.predictor import Predictor


@pickled_by_name
@dataclass(frozen=True, eq=False, kw_only=True)
class Piece:
    """One hyperplane of a compact model, and where it applies.

    There, the probability of ``label`` against the other classes is ``Φ(coef @ x + intercept)``.
    A scorecard adds its columns' points inside the brackets.

    Attributes
    ----------
    label : object
        The class whose probability rises along ``coef``.
    feature_names : tuple of str
        What each coefficient multiplies: a column, ``column=level`` or ``column is missing``.
    coef : ndarray of shape (d,)
        Slopes, per unit of each column. A date's unit is a day. A category's levels are set
        against its average, or against the one level that has no feature.
    intercept : float
    coef_interval : ndarray of shape (2, d)
        The lower and the upper ends of the slopes' credible intervals.
    intercept_interval : tuple of two floats
    limits : ndarray of shape (2, d)
        A value beyond these counts as the nearer one, and a sentinel as its column's mean.
    n_rows : int
        The training rows that the piece covers.
    regions : tuple of str
        Rules, one of which holds for each row that the piece covers.
    group_ids : tuple
        The given groups that share the piece; empty if the rows were parsed.
    """

    label: Any
    feature_names: tuple[str, ...] = field(repr=False)
    coef: Doubles
    intercept: float
    coef_interval: Doubles = field(repr=False)
    intercept_interval: tuple[float, float] = field(repr=False)
    n_rows: int
    regions: tuple[str, ...]
    group_ids: tuple[Any, ...] = field(repr=False)
    limits: Doubles | None = field(default=None, repr=False)


def class_pieces(model: Predictor, code: int, level: float) -> list[Piece]:
    """Return the pieces of one class of a compact model, those with most rows first."""
    k, names = model.scored(code), model.encoding.feature_names
    card, places = model.cards[k], np.append(model.cards[k].columns.places, -1)
    means, reach = np.zeros((2, len(card.planes), len(names) + 1))
    means[:, places], reach[:, places] = card.planes, ndtri((1 + level) / 2) * card.errors
    if (terms := model.terms) is not None:  # each column's points average zero
        means[:, -1] += terms.intercepts[k] + terms.means[terms.sources[:, 1] < 0, k].sum()
    limits = np.outer([-np.inf, np.inf], np.ones(len(names)))
    limits[:, places[:-1]] = card.columns.limits
    rules: list[list[str]] = [[] for _ in means]
    ids: list[list[Any]] = [[] for _ in means]
    for group, rule in () if model.group_ids else regions(card, model.encoding):
        rules[card.pieces[group]].append(rule)
    for piece, group_id in zip(card.pieces.tolist(), model.group_ids or (), strict=False):
        rules[piece].append(f"{model.encoding.group_column or 'group'} = {as_text(group_id)}")
        ids[piece].append(group_id)
    return [
        Piece(
            label=model.classes.tolist()[code],
            feature_names=names,
            coef=mean[:-1],
            intercept=float(mean[-1]),
            coef_interval=np.array([mean - half, mean + half])[:, :-1],
            intercept_interval=(float(mean[-1] - half[-1]), float(mean[-1] + half[-1])),
            limits=limits,
            n_rows=int(card.n_rows[piece]),
            regions=tuple(rules[piece]),
            group_ids=tuple(ids[piece]),
        )
        for piece, (mean, half) in enumerate(zip(model.sign_of(code) * means, reach, strict=True))
    ]


def feature_spreads(state: ModelState, code: int) -> Doubles:
    """Return the standard deviation of each one-hot feature that a class's pieces read, or 0."""
    columns = state.cards[state.scored(code)].columns if state.cards else state.linear_columns
    sources, means = columns.warp.sources, columns.scaling.center
    spreads, is_indicator = state.scaling.scale[sources], state.encoding.is_code[sources]
    if state.assessment is None:  # only a column of two values keeps a scale of exactly 1
        is_indicator |= (spreads == 1) & (means > 0) & (means < 1)
    else:
        spreads = spreads * state.assessment.spreads[sources]
    shares = np.where(is_indicator, means, 0).clip(0, 1)
    result = np.zeros(len(state.encoding.one_hot))
    result[columns.places] = np.where(is_indicator, np.sqrt(shares * (1 - shares)), spreads)
    return result
