"""What a study of given groups reports: the population's effects, and each group's own."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles, Indices
from dpplc.errors import Error
from dpplc.features.table import counted
from dpplc.model.compact import feature_spreads
from dpplc.model.contrasts import INTERCEPT, Contrasts
from dpplc.model.state import ModelState
from dpplc.model.tabular import Tabular, printable, spelled, table_lines
from dpplc.pickling import pickled_by_name
from dpplc.sampling.averages import over_groups, over_population
from dpplc.sampling.consensus import membership
from dpplc.sampling.diagnostics import are_quotable
from dpplc.sampling.posterior import Posterior, by_runs

AVERAGES = {"population": over_population, "groups": over_groups}
_MAX_FEATURES = 15  # in a summary
_NOT_CONVERGED = (
    "The chains ended before these had converged. Raise n_draws to quote them; see diagnostics()."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Quotable(Tabular):
    """A table of effects, which says so if the chains behind it are too short."""

    converged: bool | None = None

    def __repr__(self) -> str:
        return "\n".join([super().__repr__(), *self._remarks()])

    def _remarks(self) -> Iterator[str]:
        if self.converged is False:
            yield _NOT_CONVERGED


@pickled_by_name
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PopulationEffects(Quotable):
    """The groups' mean coefficients, on the probit scale and in the units of `Piece.coef`.

    Attributes
    ----------
    label : object
        The class whose probability rises along the coefficients.
    over : {"population", "groups"}
        Whether the mean is over all groups that there could be, or over the known ones.
    feature_names : tuple of str
    mean, lower, upper : ndarray of shape (d,)
        Each mean slope's posterior mean, and the ends of its credible interval.
    spread : ndarray of shape (d,)
        The standard deviation of that slope between the groups.
    spread_interval : ndarray of shape (2, d)
    intercept, intercept_spread : float
    intercept_interval, intercept_spread_interval : tuple of two floats
    crossed_spread : dict
        For each crossed grouping, the standard deviation of its levels' effects: its posterior
        mean, and the ends of its interval.
    converged : bool
        Whether each effect has an R-hat of at most 1.01, and 400 effective draws.
    """

    label: Any
    over: str = "groups"
    feature_names: tuple[str, ...]
    mean: Doubles
    lower: Doubles
    upper: Doubles
    spread: Doubles
    spread_interval: Doubles | None = None
    intercept: float
    intercept_interval: tuple[float, float]
    intercept_spread: float
    intercept_spread_interval: tuple[float, float] | None = None
    crossed_spread: dict[str, tuple[float, ...]] | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return a row for each feature and then the intercept, ready for a data frame."""
        table = {
            "feature": [*self.feature_names, INTERCEPT],
            "mean": np.append(self.mean, self.intercept),
            "lower": np.append(self.lower, self.intercept_interval[0]),
            "upper": np.append(self.upper, self.intercept_interval[1]),
            "spread": np.append(self.spread, self.intercept_spread),
        }
        if self.spread_interval is not None and self.intercept_spread_interval is not None:
            ends = np.column_stack([self.spread_interval, self.intercept_spread_interval])
            table["spread_lower"], table["spread_upper"] = ends
        return table

    def _remarks(self) -> Iterator[str]:
        for name, ends in (self.crossed_spread or {}).items():
            mean, lower, upper = map(spelled, ends)
            yield f"Spread between the levels of {printable(name)}: {mean} ({lower} to {upper})"
        if np.isnan(self.mean).any():
            yield "A monotone column has a curve and no slope; see curve() and marginal_effects()."
        yield from super()._remarks()


@pickled_by_name
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroupEffects(Quotable):
    """Each group's own coefficients: its piece's, plus any deviation from them.

    Attributes
    ----------
    label : object
    feature_names : tuple of str
    group_ids : tuple
    mean, lower, upper : ndarray of shape (J, d)
        Each slope's posterior mean, and the ends of its credible interval.
    intercept : ndarray of shape (J,)
    intercept_interval : ndarray of shape (2, J)
    n_rows : ndarray of shape (J,)
    piece : ndarray of shape (J,)
        The group's position in ``model.pieces()``.
    membership : ndarray of shape (J,)
        The posterior probability that it is in that piece.
    converged : bool
        As in `PopulationEffects`.
    """

    label: Any
    feature_names: tuple[str, ...]
    group_ids: tuple[Any, ...]
    mean: Doubles
    lower: Doubles
    upper: Doubles
    intercept: Doubles
    intercept_interval: Doubles
    n_rows: NDArray[np.int64]
    piece: Indices
    membership: Doubles

    def to_dict(self) -> dict[str, Any]:
        """Return a row for each group and coefficient, ready for a data frame."""
        names = [*self.feature_names, INTERCEPT]
        return {
            "group": [group_id for group_id in self.group_ids for _ in names],
            "n_rows": self.n_rows.repeat(len(names)),
            "piece": self.piece.repeat(len(names)),
            "membership": self.membership.repeat(len(names)),
            "feature": names * len(self.group_ids),
            "mean": np.column_stack([self.mean, self.intercept]).ravel(),
            "lower": np.column_stack([self.lower, self.intercept_interval[0]]).ravel(),
            "upper": np.column_stack([self.upper, self.intercept_interval[1]]).ravel(),
        }


def population_effects(
    state: ModelState, code: int, level: float, over: str, reference: Mapping[int, int]
) -> PopulationEffects:
    """Return one class's mean effects. ``reference`` has some categories' codes, by feature."""
    contrasts = contrasts_of(state, code, reference)
    means, spreads = average_draws(state.as_reported, code, over, contrasts)
    (mean, lower, upper), spread = mean_and_ends(means, level), mean_and_ends(spreads, level)
    for values in (mean, lower, upper, spread):
        values[..., _without_lines(state)] = np.nan
    scales, crossed = linear_posterior(state, code).crossed_scale, {}
    if scales is not None:
        ends = map(tuple, mean_and_ends(scales.astype(np.float64), level).T.tolist())
        crossed = dict(zip(state.crossing.names, ends, strict=True))
    return PopulationEffects(
        label=state.classes.tolist()[code],
        over=over,
        feature_names=contrasts.names,
        mean=mean[:-1],
        lower=lower[:-1],
        upper=upper[:-1],
        spread=spread[0, :-1],
        spread_interval=spread[1:, :-1],
        intercept=float(mean[-1]),
        intercept_interval=(float(lower[-1]), float(upper[-1])),
        intercept_spread=float(spread[0, -1]),
        intercept_spread_interval=(float(spread[1, -1]), float(spread[2, -1])),
        crossed_spread=crossed,
        converged=has_converged(state, code),
    )


def _without_lines(state: ModelState) -> Indices:
    """Return the one-hot features that are wholly in their curves, as monotone ones are."""
    curved: Any = [] if state.terms is None else state.terms.sources[: state.terms.n_curves, 0]
    sources = np.setdiff1d(curved, state.linear_columns.warp.sources)
    return np.flatnonzero(np.isin(state.encoding.one_hot_sources[0], sources))


def group_effects(compact: ModelState, code: int, level: float) -> GroupEffects:
    """Return one class's effects in each given group, from the compact model's state."""
    parts = [mean_and_ends(draws, level) for _, draws in coefficient_draws(compact, code)]
    mean, lower, upper = ends = np.concatenate(parts, axis=1)
    ends[..., _without_lines(compact)] = np.nan
    posterior, pieces = linear_posterior(compact, code), compact.cards[compact.scored(code)].pieces
    return GroupEffects(
        label=compact.classes.tolist()[code],
        feature_names=compact.encoding.feature_names,
        group_ids=compact.group_ids or (),
        mean=mean[:, :-1],
        lower=lower[:, :-1],
        upper=upper[:, :-1],
        intercept=mean[:, -1],
        intercept_interval=np.array([lower[:, -1], upper[:, -1]]),
        n_rows=posterior.group_sizes.copy(),
        piece=pieces.copy(),
        membership=membership(posterior, pieces),
        converged=has_converged(compact, code),
    )


def linear_posterior(state: ModelState, code: int) -> Posterior:
    """Return the posterior over given groups that is linear in the user's columns."""
    if state.group_ids is None:
        raise Error(
            "This needs a model that was fitted with group_ids or group_column. Without groups, "
            "see pieces(), curve() and posteriors."
        )
    return state.posteriors[state.scored(code)][0]


def contrasts_of(
    state: ModelState, code: int, reference: Mapping[int, int] | None = None
) -> Contrasts:
    """Return the way from the linear posterior's weights to one class's coefficients."""
    linear_posterior(state, code)
    found = Contrasts.of(state.encoding, state.linear_columns, reference)
    return Contrasts(found.names, state.sign_of(code) * found.matrix + 0.0, found.units)


def coefficient_draws(state: ModelState, code: int) -> Iterator[tuple[slice, Doubles]]:
    """Yield runs of groups with their coefficients, shaped (chain, draw, group, d + 1)."""
    contrasts = contrasts_of(state, code)
    for groups, weights in by_runs(linear_posterior(state.as_reported, code)):
        yield groups, contrasts.apply(weights)


def average_draws(
    state: ModelState, code: int, over: str, contrasts: Contrasts
) -> tuple[Doubles, Doubles]:
    """Return the groups' mean coefficients and their spread, shaped (chain, draw, d + 1)."""
    means, spreads = AVERAGES[over](linear_posterior(state, code), contrasts.matrix)
    return means / contrasts.units, spreads / contrasts.units


def effect_traces(state: ModelState, code: int) -> dict[str, Doubles]:
    """Return the effects and the spreads by which convergence is judged, by name.

    They are over the known groups. The population's have fresh noise in each draw, which would
    hide how slowly a chain moves.
    """
    contrasts = contrasts_of(state, code)
    parts = zip(("effect", "spread"), average_draws(state, code, "groups", contrasts), strict=True)
    found = {
        f"{kind}[{name}]": draws[:, :, k]
        for kind, draws in parts
        for k, name in enumerate([*contrasts.names, INTERCEPT])
        if draws[:, :, k].any()
    }
    if (scales := linear_posterior(state, code).crossed_scale) is not None:
        for k, name in enumerate(state.crossing.names):
            found[f"spread[{name}]"] = scales[:, :, k].astype(np.float64)
    return found


def has_converged(state: ModelState, code: int) -> bool:
    """Whether one class's effects can be quoted."""
    contrasts = contrasts_of(state, code).matrix
    return are_quotable(over_groups(linear_posterior(state, code), contrasts)[0])


def mean_and_ends(draws: Doubles, level: float) -> Doubles:
    """Return the mean and the two ends, over the chains and the draws."""
    ends = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=(0, 1), method="weibull")
    return np.array([draws.mean(axis=(0, 1)), *ends])


def population_lines(state: ModelState, code: int, level: float) -> Iterator[str]:
    """Yield the table with which a summary opens."""
    effects = population_effects(state, code, level, "population", {})
    table, sizes = effects.to_dict(), np.hypot(effects.mean, effects.spread)
    ranked = np.argsort(-sizes * feature_spreads(state, code), kind="stable")
    shown = [*np.sort(ranked[:_MAX_FEATURES]), -1]
    yield "Effects over the population: the mean, and the standard deviation between groups, each"
    yield f"with its {100 * level:g}% interval"
    for line in table_lines({name: [cells[i] for i in shown] for name, cells in table.items()}):
        yield f"    {line}"
    if n_hidden := len(ranked[_MAX_FEATURES:]):
        yield f"    and {counted(n_hidden, 'feature')} of less weight; see effects()"
    yield from effects._remarks()
    yield ""


def consensus_lines(compact: ModelState, code: int) -> Iterator[str]:
    """Yield what a summary says of the pieces of given groups, after the distribution of K."""
    posterior, planes = linear_posterior(compact, code), compact.cards[compact.scored(code)].planes
    if (posterior.n_pieces != len(planes)).any():
        count = counted(len(planes), "piece")
        yield f"That is K, which counts each draw's pieces. The consensus below has {count}: it"
        yield "leaves out those that are too small, too alike or too shifting to help it predict."
    if posterior.deviations is not None:
        yield "Each group also deviates from its piece; see group_effects()."
    has_own_intercepts = planes.shape[1] - 1 in posterior._random
    if not has_own_intercepts and _differ_in_intercepts(compact, code):
        yield "The pieces differ mainly in their intercepts. With random_intercept=True"
        yield "(--random-intercept), each group has its own, and the slopes decide the pieces."


def _differ_in_intercepts(compact: ModelState, code: int) -> bool:
    """Whether that is most of the way to the nearest other piece, for most of the rows."""
    card = compact.cards[compact.scored(code)]
    planes = card.planes * np.append(feature_spreads(compact, code), 1)
    planes[:, -1] += card.planes[:, :-1] @ card.columns.scaling.center  # at the average row
    is_so = np.zeros(len(planes), bool)
    for piece, plane in enumerate(planes if len(planes) > 1 else ()):
        squares = np.square(np.delete(planes, piece, axis=0) - plane)
        nearest = squares[squares.sum(axis=1).argmin()]
        is_so[piece] = nearest[-1] > nearest[:-1].sum()
    return bool(np.average(is_so, weights=card.n_rows) > 0.5)
