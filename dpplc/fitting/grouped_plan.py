"""The prior, the moves and the length of the chains over given groups."""
# ruff: noqa: RUF009  (a Prior is frozen, so it can be a default)

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles, Singles
from dpplc.errors import Error, warn
from dpplc.features.encoding import Encoding
from dpplc.features.scaling import has_two_values
from dpplc.features.table import counted, quoted
from dpplc.fitting.defaults import overruled
from dpplc.learning.crossed import Crossing
from dpplc.options import ColumnKey, FitOptions
from dpplc.predictor.one_hot import LinearColumns
from dpplc.sampling.plan import ChainPlan, Prior, Scale


@dataclass(frozen=True, eq=False)
class FeatureRoles:
    """Which columns are indicators, which are shared, and which have deviations.

    ``random`` has one more entry, for the intercept. ``crossed`` has each grouping's levels.
    """

    indicators: NDArray[np.bool_]
    shared: NDArray[np.bool_]
    random: NDArray[np.bool_]
    crossed: tuple[int, ...] = ()

    @classmethod
    def of(
        cls, encoding: Encoding, columns: LinearColumns, X: Singles, options: FitOptions
    ) -> "FeatureRoles":
        """Read them from the options, and from some rows' columns."""
        shared = _features_of(encoding, "shared", options.shared)[columns.places]
        random = _features_of(encoding, "random_slopes", options.random_slopes)[columns.places]
        if options.random_slopes is True and options.shared is not True:
            random &= ~shared
        indicators = np.array([has_two_values(column) for column in np.sort(X, axis=0).T], bool)
        return cls(indicators, shared, np.append(random, options.random_intercept))

    def with_gain(self) -> "FeatureRoles":
        """Return the roles with one more column, last before the intercept, that is shared."""
        indicators, shared = np.append(self.indicators, False), np.append(self.shared, True)
        return FeatureRoles(indicators, shared, np.insert(self.random, -1, False), self.crossed)

    def with_plain(self, count: int) -> "FeatureRoles":
        """Return the roles with so many more columns, before the intercept, that have none."""
        none = np.zeros(count, bool)
        indicators, shared = np.append(self.indicators, none), np.append(self.shared, none)
        return FeatureRoles(indicators, shared, np.insert(self.random, -1, none), self.crossed)

    def take(self, kept: NDArray[np.integer]) -> "FeatureRoles":
        """Return the roles of some of the columns."""
        random = self.random[[*kept, -1]]
        return FeatureRoles(self.indicators[kept], self.shared[kept], random, self.crossed)


def _features_of(
    encoding: Encoding, option: str, keys: bool | tuple[ColumnKey, ...]
) -> NDArray[np.bool_]:
    """Mark every one-hot feature of the columns that an option names."""
    marked = np.full(len(encoding.features), keys is True)
    for key in keys if isinstance(keys, tuple) else ():
        try:
            source, features = encoding.features_of(key)
        except Error as fault:
            raise Error(f"{option} cannot be used. {fault}") from None
        if source.name in Crossing.of(encoding).names:
            raise Error(f"{option} cannot be used. {quoted(source.name)} is a crossed grouping.")
        marked[features] = True
    return marked[encoding.one_hot_sources[0]]


@dataclass(frozen=True)
class Size:
    """A table's rows, its groups, and its classes that have a posterior each."""

    n_rows: int
    n_groups: int
    n_classes: int


@dataclass(frozen=True)
class GroupedDefaults:
    """The chains over given groups."""

    # Real groups are often small, so the prior expects few pieces that differ modestly. A scale for
    # each feature is automatic relevance determination. The mean's prior is broad, and its heavy
    # tails let idle columns be shrunk but not an effect that all groups have. They were chosen
    # on the studies that benchmarks/grouped.py reads.
    prior: Prior = Prior(
        concentration=1.5,
        concentration_shape=3.0,
        slopes=Scale(0.4, 0.7),
        feature_spread=0.7,
        intercept=Scale(0.7, 0.7),
        mean=Scale(0.7, 0.4),
        mean_spread=0.7,
        deviation_slopes=Scale(0.2, 0.7),
        deviation_spread=0.7,
        deviation_intercept=Scale(0.4, 1.0),
        crossed_scale=Scale(0.4, 1.0),
    )
    # Where groups have deviations, many close pieces would tell of the same spread over again. So
    # the pieces' scale is then fixed and wide, and a piece is a kind of group that stands apart.
    scale_beside_deviations: Scale = Scale(1.0)
    # If that is so of the slopes, such kinds are rare. Each one that the prior expects and the rows
    # lack widens the population's effect.
    concentration_beside_deviations: float = 0.5
    # The moves for small groups, which have at most so many rows a column on average.
    small_group: int = 10
    moves: tuple[str, ...] = ("allocate", "split_merge", "hamiltonian", "stretch", "shift")
    # Larger groups seldom change piece, and their sites can be trusted.
    large_group_moves: tuple[str, ...] = (
        *("reassign", "split_merge", "batched", "independence"),
        *("hamiltonian", "stretch", "shift"),
    )
    # A table's size is its rows times its features, with these costs of a row in features, and of a
    # group in rows. Beyond the small size, the first chains shorten as one over its root.
    row_overhead: int = 10
    group_overhead: int = 14
    small_size: int = 100_000
    first_sweeps: tuple[int, int] = (48, 128)  # past warm-up: the fewest, and the most
    n_warmup: tuple[int, int] = (30, 100)  # the fewest leave room for three refits of the sites
    # Small groups are quick to change piece, and need no more. With random slopes, their sites do.
    small_group_warmup: int = 60
    # Chains then go on until they converge, for at most these sweeps, and these times the size.
    most_sweeps: int = 16_384
    most_work: int = 1_500_000_000
    random_slopes_factor: int = 4  # on that work, since such chains wait for K as well
    most_draws: int = 512  # the model stores every draw, so longer chains are thinned
    most_values: int = 6_000_000  # and are thinned further, to store no more values than this,
    fewest_draws: int = 24  # unless that leaves too few
    slow_factor: int = 15  # the other samplers' sweeps are cheaper, and achieve less

    # A sweep takes about a nanosecond for each of the features cubed, and these shares of that for
    # each group: without random slopes, and with. Past these features and seconds, a fit says so.
    group_costs: tuple[float, float] = (0.12, 0.75)
    wide_features: int = 50
    slow_seconds: float = 60

    def warn_if_slow(self, size: Size, roles: FeatureRoles, options: FitOptions) -> None:
        """Say when the width of a table will make its chains slow."""
        plan, n_chains = self.plan(size, roles, options)
        d = len(roles.shared)
        seconds = 1e-9 * self._factoring(size, roles) * plan.n_sweeps * n_chains
        if d > self.wide_features and seconds > self.slow_seconds:
            message = (
                f"With {d:,} features and {counted(size.n_groups, 'given group')}, this fit will "
                f"be slow: roughly {counted(round(seconds / 60), 'minute')} of one core, since a "
                "sweep costs the features cubed. Select fewer columns, or give the group as a "
                "category and fit without groups."
            )
            warn(UserWarning(message))

    def plan(
        self,
        size: Size,
        roles: FeatureRoles,
        options: FitOptions,
        contrasts: Doubles | None = None,
    ) -> tuple[ChainPlan, int]:
        """Return a chain's plan and the number of chains. Given contrasts, it waits for those.

        There is no second parse to disagree with a stuck chain, so there are always several.
        """
        rows = size.n_rows + self.group_overhead * size.n_groups
        work = size.n_classes * rows * (len(roles.shared) + self.row_overhead)
        share = min(1, self.small_size / work) ** 0.5
        first, n_warmup = (
            max(int(most * share), least) for least, most in (self.first_sweeps, self.n_warmup)
        )
        n_chains = 4 if work < _FEW_CHAINS_SIZE else 2
        n_chains = n_chains if options.n_chains == "auto" else options.n_chains
        values = size.n_groups * (1 + int(roles.random.sum())) + sum(roles.crossed)
        room = max(self.most_values // (n_chains * values), self.fewest_draws)
        n_draws = min(room, self.most_draws) // 2 * 2
        are_small = size.n_rows <= self.small_group * size.n_groups * len(roles.random)
        moves = self.moves if are_small else self.large_group_moves
        if are_small and not roles.random[:-1].any():
            n_warmup = min(n_warmup, self.small_group_warmup)
        factor = 1 if options.sampler == "auto" else self.slow_factor
        thin = -(-first // n_draws)
        plan = ChainPlan(
            n_warmup=factor * n_warmup,
            n_draws=first // thin,
            thin=factor * thin,
            prior=self.prior_for(roles),
            init="together" if are_small and roles.random[-1] else "auto",
            moves=moves if options.sampler == "auto" else None,
        )
        if contrasts is not None and options.n_draws == "auto":
            work += int(self._factoring(size, roles) / _NANOSECONDS_A_SIZE)
            work //= self.random_slopes_factor if roles.random[:-1].any() else 1
            lengths = _growing(first, min(self.most_work // work, self.most_sweeps))
            stops = tuple(factor * length for length in lengths)
            plan = replace(plan, n_draws=n_draws, thin=factor, stops=stops, contrasts=contrasts)
        plan = overruled(plan, options)
        if plan.prior.mean is None:  # sigma was given, and is that of the mean too
            plan = replace(plan, prior=replace(plan.prior, mean=plan.prior.slopes, mean_spread=0.0))
        return plan, n_chains

    def prior_for(self, roles: FeatureRoles) -> Prior:
        marks = roles.indicators, roles.shared, roles.random
        indicators, shared, random = (tuple(np.flatnonzero(mark).tolist()) for mark in marks)
        prior = replace(
            self.prior, indicators=indicators, shared=shared, random=random, crossed=roles.crossed
        )
        if roles.random[-1]:
            prior = replace(prior, intercept=self.scale_beside_deviations)
        if (roles.random[:-1] | roles.shared).all():
            prior = replace(prior, slopes=self.scale_beside_deviations, feature_spread=0.0)
            if roles.random[:-1].any():
                prior = replace(prior, concentration=self.concentration_beside_deviations)
        return prior

    def _factoring(self, size: Size, roles: FeatureRoles) -> float:
        """Return the nanoseconds that a sweep of each class spends on matrices."""
        cost = self.group_costs[bool(roles.random[:-1].any())]
        return size.n_classes * len(roles.shared) ** 3 * (1 + cost * size.n_groups)


_FEW_CHAINS_SIZE = 4_000_000
_NANOSECONDS_A_SIZE = 4
GROUPED = GroupedDefaults()


def _growing(first: int, most: int) -> list[int]:
    """Return lengths that grow by about the root of two, from the first to at most the most."""
    lengths = [first]
    while (length := (first << len(lengths) // 2) * (2 + len(lengths) % 2) // 2) <= most:
        lengths.append(length)
    return lengths
