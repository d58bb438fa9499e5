"""The compact model: one hyperplane for each consensus piece, and those in the user's units."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from dpplc.features.table import as_text
from dpplc.model.consensus import Indices, piece_draws
from dpplc.model.distil import compact_given
from dpplc.model.ensemble import Codes, Member
from dpplc.model.rules import identified_pieces, regions
from dpplc.model.state import ModelState
from dpplc.partition.gates import GivenGate, TreeGate
from dpplc.partition.readable.columns import LinearColumns
from dpplc.partition.warp import Warp
from dpplc.sampling.moments import Moments


def compact_state(state: ModelState) -> ModelState:
    """Return the state of a model's compact form, which given groups derive from their draws."""
    if state.compact is not None:
        return state.as_compact(state.compact)
    ensemble, center = compact_given(state.ensemble), _columns(state, None).centered
    members = tuple(
        (replace(member, moments=Moments.exact(center(member.moments.means))),)
        for (member,) in ensemble.members
    )
    return state.as_compact(replace(ensemble, members=members))


def member_partition(member: Member) -> tuple[Indices, NDArray[np.float32]]:
    """Return each group's piece in a compact member, and the pieces, those with most rows first.

    They are read off the weights that predict, so the two cannot disagree.
    """
    sizes = member.posterior.group_sizes
    planes, partition = np.unique(member.moments.means[: len(sizes)], axis=0, return_inverse=True)
    by_size = np.argsort(-np.bincount(partition.ravel(), sizes), kind="stable")
    return np.argsort(by_size)[partition.ravel()], planes[by_size]


def compact_draws(
    state: ModelState, member: Member
) -> tuple[Indices, NDArray[np.float32], NDArray[np.float64]]:
    """Return `member_partition`, and draws of the pieces, identified as their planes are."""
    partition, planes = member_partition(member)
    draws, columns = piece_draws(member.posterior, partition), _columns(state, member.warp)
    if member.warp is not None and isinstance(member.gate, TreeGate):
        draws = identified_pieces(draws, member.gate, partition, state.encoding, columns)
    elif np.allclose(columns.centered(planes), planes, atol=1e-4):  # not so in format 1
        draws = columns.centered(draws)
    return partition, planes, draws


def locate(member: Member) -> Callable[[NDArray[np.float32], Codes], Indices]:
    """Return the function from scaled rows and their groups to pieces; -1 for an unseen group."""
    pieces, gate = np.append(member_partition(member)[0], -1), member.gate

    def located(X: NDArray[np.float32], groups: Codes) -> Indices:
        if isinstance(gate, GivenGate):
            return np.full(len(X), -1) if groups is None else pieces[groups]
        return pieces[gate.route(member.columns(X))]

    return located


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
    coef: NDArray[np.float64]
    intercept: float
    coef_interval: NDArray[np.float64] = field(repr=False)
    intercept_interval: tuple[float, float] = field(repr=False)
    n_rows: int
    regions: tuple[str, ...]
    group_ids: tuple[Any, ...] = field(repr=False)
    limits: NDArray[np.float64] | None = field(default=None, repr=False)  # None in an old pickle


def class_pieces(state: ModelState, code: int, level: float) -> list[Piece]:
    """Return the pieces of one class of a compact model, those with most rows first."""
    (member,) = state.members_of(code)
    partition, planes, draws = compact_draws(state, member)
    sign = -1 if len(state.classes) == 2 and code == 0 else 1
    columns = _columns(state, member.warp)
    means, draws = columns.unscaled(planes), columns.unscaled(draws)
    if (terms := state.ensemble.terms) is not None:  # each column's points average zero
        k = code if len(state.classes) > 2 else 0
        means[:, -1] += terms.intercepts[k] + terms.means[terms.sources[:, 1] < 0, k].sum()
    limits = np.outer([-np.inf, np.inf], np.ones(len(columns.features)))
    limits[:, columns.places] = columns.limits
    # Unlike a sum of squares, hypot holds slopes in any units.
    deviation = np.hypot.reduce(draws - draws.mean(axis=0)) / np.sqrt(max(len(draws) - 1, 1))
    reach = ndtri((1 + level) / 2) * deviation
    n_rows = np.bincount(partition, member.posterior.group_sizes)
    rules, ids = _places(state, member, partition)
    return [
        Piece(
            label=state.classes.tolist()[code],
            feature_names=state.encoding.as_one_hot.feature_names,
            coef=mean[:-1],
            intercept=float(mean[-1]),
            coef_interval=np.array([mean - half, mean + half])[:, :-1],
            intercept_interval=(float(mean[-1] - half[-1]), float(mean[-1] + half[-1])),
            limits=limits,
            n_rows=int(n_rows[piece]),
            regions=tuple(rules[piece]),
            group_ids=tuple(ids[piece]),
        )
        for piece, (mean, half) in enumerate(zip(sign * means, reach, strict=True))
    ]


def feature_spreads(state: ModelState, code: int) -> NDArray[np.float64]:
    """Return the standard deviation of each one-hot feature that a class's pieces read, or 0."""
    columns = _columns(state, state.members_of(code)[0].warp)
    sources, codes = (part[columns.places] for part in state.encoding.one_hot_sources)
    means, spreads = columns.scaling.center, state.scaling.scale[sources]
    is_indicator = ~np.isnan(codes)
    if state.assessment is None:  # only a column of two values keeps a scale of exactly 1
        is_indicator |= (spreads == 1) & (means > 0) & (means < 1)
    else:
        spreads = spreads * state.assessment.spreads[sources]
    shares = np.where(is_indicator, means, 0).clip(0, 1)
    result = np.zeros(len(columns.features))
    result[columns.places] = np.where(is_indicator, np.sqrt(shares * (1 - shares)), spreads)
    return result


def _columns(state: ModelState, warp: Warp | None) -> LinearColumns:
    return LinearColumns.of(state.encoding, state.scaling, warp)


def _places(
    state: ModelState, member: Member, partition: NDArray[np.intp]
) -> tuple[list[list[str]], list[list[Any]]]:
    """Return each piece's rules and its given groups."""
    rules: list[list[str]] = [[] for _ in range(partition.max() + 1)]
    ids: list[list[Any]] = [[] for _ in rules]
    if isinstance(member.gate, TreeGate):
        for group, rule in regions(member.gate, state.encoding, _columns(state, member.warp)):
            rules[partition[group]].append(rule)
    column = state.encoding.group_column or "group"
    for piece, group_id in zip(partition.tolist(), state.group_ids or (), strict=False):
        rules[piece].append(f"{column} = {as_text(group_id)}")
        ids[piece].append(group_id)
    return rules, ids
