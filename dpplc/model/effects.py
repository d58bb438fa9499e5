"""What a study of given groups reports: the population's effects, and each group's own."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles, Indices
from dpplc.errors import Error
from dpplc.features.table import counted
from dpplc.model.compact import feature_spreads
from dpplc.model.state import ModelState
from dpplc.model.tabular import Tabular, table_lines
from dpplc.pickling import pickled_by_name
from dpplc.sampling.consensus import membership
from dpplc.sampling.posterior import Posterior, by_runs

INTERCEPT = "(intercept)"
_MAX_FEATURES = 15  # in a summary


@pickled_by_name
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PopulationEffects(Tabular):
    """The average of the groups' own coefficients, each group counted by its rows.

    They are on the probit scale and in the units of `Piece.coef`. The intervals are that average's,
    over these groups. They are not those of the mean of all groups that there could be.

    Attributes
    ----------
    label : object
        The class whose probability rises along the coefficients.
    feature_names : tuple of str
    mean, lower, upper : ndarray of shape (d,)
        Each average slope's posterior mean, and the ends of its credible interval.
    spread : ndarray of shape (d,)
        The standard deviation of that slope between the groups.
    intercept, intercept_spread : float
    intercept_interval : tuple of two floats
    """

    label: Any
    feature_names: tuple[str, ...]
    mean: Doubles
    lower: Doubles
    upper: Doubles
    spread: Doubles
    intercept: float
    intercept_interval: tuple[float, float]
    intercept_spread: float

    def to_dict(self) -> dict[str, Any]:
        """Return a row for each feature and then the intercept, ready for a data frame."""
        return {
            "feature": [*self.feature_names, INTERCEPT],
            "mean": np.append(self.mean, self.intercept),
            "lower": np.append(self.lower, self.intercept_interval[0]),
            "upper": np.append(self.upper, self.intercept_interval[1]),
            "spread": np.append(self.spread, self.intercept_spread),
        }


@pickled_by_name
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroupEffects(Tabular):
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


def population_effects(state: ModelState, code: int, level: float) -> PopulationEffects:
    """Return one class's effects over all the given groups."""
    averages, spreads = population_draws(state, code)
    (mean, lower, upper), spread = _summary(averages, level), spreads.mean(axis=(0, 1))
    return PopulationEffects(
        label=state.classes.tolist()[code],
        feature_names=state.encoding.feature_names,
        mean=mean[:-1],
        lower=lower[:-1],
        upper=upper[:-1],
        spread=spread[:-1],
        intercept=float(mean[-1]),
        intercept_interval=(float(lower[-1]), float(upper[-1])),
        intercept_spread=float(spread[-1]),
    )


def group_effects(compact: ModelState, code: int, level: float) -> GroupEffects:
    """Return one class's effects in each given group, from the compact model's state."""
    parts = [_summary(draws, level) for _, draws in coefficient_draws(compact, code)]
    mean, lower, upper = np.concatenate(parts, axis=1)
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
    )


def linear_posterior(state: ModelState, code: int) -> Posterior:
    """Return the posterior over given groups that is linear in the user's columns."""
    if state.group_ids is None:
        raise Error(
            "This needs a model that was fitted with group_ids or group_column. Without groups, "
            "see pieces(), curve() and posteriors."
        )
    return state.posteriors[state.scored(code)][0]


def coefficient_draws(state: ModelState, code: int) -> Iterator[tuple[slice, Doubles]]:
    """Yield runs of groups with their coefficients, shaped (chain, draw, group, d + 1)."""
    posterior, columns = linear_posterior(state, code), state.one_hot
    for groups, weights in by_runs(posterior):
        yield (
            groups,
            state.sign_of(code) * columns.unscaled(columns.centered(state.encoding, weights)),
        )


def population_draws(state: ModelState, code: int) -> tuple[Doubles, Doubles]:
    """Return the groups' average coefficients and their spread, shaped (chain, draw, d + 1)."""
    sizes = linear_posterior(state, code).group_sizes
    shares, units = sizes / sizes.sum(), np.append(state.one_hot.scaling.scale, 1)
    first = total = squares = np.zeros(0)
    for groups, draws in coefficient_draws(state, code):
        if groups.start == 0:
            first = draws[:, :, 0]
            total, squares = np.zeros((2, *first.shape))
        # This leaves a shared slope exactly no spread, and keeps the squares from overflowing.
        apart = (draws - first[:, :, None]) * units
        total += shares[groups] @ apart
        squares += shares[groups] @ apart**2
    return first + total / units, np.sqrt(np.maximum(squares - total**2, 0)) / units


def _summary(draws: Doubles, level: float) -> Doubles:
    """Return the mean and the two ends, over the chains and the draws."""
    ends = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=(0, 1), method="weibull")
    return np.array([draws.mean(axis=(0, 1)), *ends])


def population_lines(state: ModelState, code: int, level: float) -> Iterator[str]:
    """Yield the table with which a summary opens."""
    effects = population_effects(state, code, level)
    table, sizes = effects.to_dict(), np.hypot(effects.mean, effects.spread)
    ranked = np.argsort(-sizes * feature_spreads(state, code), kind="stable")
    shown = [*np.sort(ranked[:_MAX_FEATURES]), -1]
    yield f"Effects over the population: the groups' average, with its {100 * level:g}% interval,"
    yield "and the standard deviation between groups"
    for line in table_lines({name: [cells[i] for i in shown] for name, cells in table.items()}):
        yield f"    {line}"
    if n_hidden := len(ranked[_MAX_FEATURES:]):
        yield f"    and {counted(n_hidden, 'feature')} of less weight; see effects()"
    yield ""


def consensus_lines(compact: ModelState, code: int) -> Iterator[str]:
    """Yield what a summary says of the pieces of given groups, after the distribution of K."""
    posterior, planes = linear_posterior(compact, code), compact.cards[compact.scored(code)].planes
    if (posterior.n_pieces != len(planes)).any():
        count = counted(len(planes), "piece")
        yield f"That is K, which counts each draw's pieces. The consensus below has {count}: it"
        yield "leaves out those that are too small, too alike or too shifting to help it predict."
    if posterior.deviations is not None:
        yield "Each group also deviates from its piece, which the compact model leaves out; see"
        yield "group_effects()."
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
