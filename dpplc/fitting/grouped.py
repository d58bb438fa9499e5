"""Fits rows that come with their groups."""
# ruff: noqa: RUF009  (a Prior is frozen, so it can be a default)

from dataclasses import astuple, dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Singles
from dpplc.errors import Error, warn
from dpplc.features.encoding import Encoding
from dpplc.features.scaling import has_two_values
from dpplc.features.table import counted
from dpplc.fitting.defaults import TREES, overruled
from dpplc.fitting.members import Chains, draw_members
from dpplc.fitting.recipe import Fitted, new_state
from dpplc.fitting.training import Training
from dpplc.learning.forest.holdout import HeldOut
from dpplc.learning.given_columns import chained, given_columns
from dpplc.learning.warps import base_columns
from dpplc.model.intervals import left_out_probabilities
from dpplc.model.state import Study
from dpplc.options import ColumnKey, FitOptions
from dpplc.predictor.one_hot import LinearColumns
from dpplc.predictor.warp import Warp
from dpplc.rowstore.preparation import Preparation
from dpplc.sampling.plan import ChainPlan, Prior, Scale
from dpplc.sampling.posterior import Posterior
from dpplc.seeds import child_seed


@dataclass(frozen=True, eq=False)
class FeatureRoles:
    """Which features are indicators, which are shared, and which have deviations.

    The last has one more entry, for the intercept.
    """

    indicators: NDArray[np.bool_]
    shared: NDArray[np.bool_]
    random: NDArray[np.bool_]

    @classmethod
    def of(
        cls, encoding: Encoding, columns: LinearColumns, X: Singles, options: FitOptions
    ) -> "FeatureRoles":
        """Read them from the options, and from some rows' columns."""
        shared = _features_of(encoding, "shared", options.shared)
        random = _features_of(encoding, "random_slopes", options.random_slopes)
        if options.random_slopes is True and options.shared is not True:
            random &= ~shared
        indicators = np.array([has_two_values(column) for column in np.sort(X, axis=0).T], bool)
        shared, random = shared[columns.places], random[columns.places]
        return cls(indicators, shared, np.append(random, options.random_intercept))

    def take(self, kept: NDArray[np.integer]) -> "FeatureRoles":
        """Return the roles of some of the features."""
        return FeatureRoles(self.indicators[kept], self.shared[kept], self.random[[*kept, -1]])


def _features_of(
    encoding: Encoding, option: str, keys: bool | tuple[ColumnKey, ...]
) -> NDArray[np.bool_]:
    """Mark every one-hot feature of the columns that an option names."""
    marked = np.full(len(encoding.features), keys is True)
    for key in keys if isinstance(keys, tuple) else ():
        try:
            marked[encoding.features_of(key)[1]] = True
        except Error as fault:
            raise Error(f"{option} cannot be used. {fault}") from None
    return marked[encoding.one_hot_sources[0]]


@dataclass(frozen=True)
class GroupedDefaults:
    """The chains over given groups."""

    # Real groups are often small, so the prior expects few pieces that differ modestly. A scale for
    # each feature is automatic relevance determination. The mean's prior is broad, and its heavy
    # tails let idle columns be shrunk but not an effect that all groups have. docs/groups.md has
    # the data behind these.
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
    )
    # Where groups have deviations, many close pieces would tell of the same spread over again. So
    # the pieces' scale is then fixed and wide, and a piece is a kind of group that stands apart.
    scale_beside_deviations: Scale = Scale(1.0)
    # Among small groups the partition is what mixes slowly, so it gets most of a sweep. With more
    # rows a column than this, groups seldom change piece, and one hop will do.
    moves: tuple[str, ...] = (
        *("hop", "hop", "hop", "split_merge"),
        *("batched", "independence", "hamiltonian", "stretch", "shift", "widen"),
    )
    small_group: int = 10
    # Small problems get the longest chains. Beyond this many values, the sweeps fall as one over
    # the root of the size.
    small_size: int = 34_000
    most_sweeps: int = 900
    # A piece's size mixes in about as many sweeps as it has groups, so few groups need fewer.
    sweeps_for_few: int = 450
    sweeps_a_group: int = 3
    fewest_sweeps: int = 80
    row_overhead: int = 10  # what a row costs apart from its features, in features
    fewest_warmup: int = 30  # leaves room for three refits of the sites
    most_draws: int = 300  # the model stores every draw, so longer chains are thinned
    most_deviations: int = 1 << 22  # and are thinned further, to store no more values than this,
    fewest_draws: int = 25  # unless that leaves too few
    slow_factor: int = 5  # the other samplers' sweeps are cheaper, and achieve less
    surveyed_rows: int = 5000  # enough to place the quantiles by which skew is judged
    unskewed: float = 0.95  # a feature is skewed if it correlates less with its normalised form
    bulk: float = 5.0  # scaled values beyond this are clipped for the features' covariance
    # With less variance than this in some direction, as among a category's levels, the mean roams
    # there as far as its prior allows. That takes the shift move, which batches would leave out.
    collinear: float = 1e-3
    comparable: float = 1.05  # the most that the normalised fit may lose, over the first's loss

    # A sweep takes about a nanosecond for each of the features cubed, and these shares of that for
    # each group: without random slopes, and with. Past these features and seconds, a fit says so.
    group_costs: tuple[float, float] = (0.12, 0.75)
    wide_features: int = 50
    slow_seconds: float = 60

    def warn_if_slow(
        self, n_rows: int, n_groups: int, n_classes: int, roles: FeatureRoles, options: FitOptions
    ) -> None:
        """Say when the width of a table will make its chains slow."""
        plan, n_chains = self.plan(n_rows, n_groups, n_classes, roles, options)
        d, cost = len(roles.shared), self.group_costs[bool(roles.random[:-1].any())]
        seconds = 1e-9 * d**3 * (1 + cost * n_groups) * plan.n_sweeps * n_chains * n_classes
        if d > self.wide_features and seconds > self.slow_seconds:
            message = (
                f"With {d:,} features and {counted(n_groups, 'given group')}, this fit will be "
                f"slow: roughly {counted(round(seconds / 60), 'minute')} of one core, since a "
                "sweep costs the features cubed. Select fewer columns, or give the group as a "
                "category and fit without groups."
            )
            warn(UserWarning(message))

    def plan(
        self, n_rows: int, n_groups: int, n_classes: int, roles: FeatureRoles, options: FitOptions
    ) -> tuple[ChainPlan, int]:
        """Return a chain's plan and the number of chains. ``n_classes`` have a posterior each.

        There is no second parse to disagree with a stuck chain, so there are always several.
        """
        size = n_classes * n_rows * (len(roles.shared) + self.row_overhead)
        share = min(1, self.small_size / size) ** 0.5
        enough = self.sweeps_for_few + self.sweeps_a_group * n_groups
        n_sweeps = max(min(int(self.most_sweeps * share), enough), self.fewest_sweeps)
        n_chains = 4 if n_sweeps > self.fewest_sweeps else 2
        n_warmup = max(self.fewest_warmup, n_sweeps // 8)
        room = self.most_deviations // max(n_chains * n_groups * int(roles.random.sum()), 1)
        thin = -(-(n_sweeps - n_warmup) // min(self.most_draws, max(room, self.fewest_draws)))
        are_small = n_rows <= self.small_group * n_groups * len(roles.random)
        moves = self.moves if are_small else tuple(dict.fromkeys(self.moves))
        factor = 1 if options.sampler == "auto" else self.slow_factor
        plan = ChainPlan(
            n_warmup=factor * n_warmup,
            n_draws=(n_sweeps - n_warmup) // thin,
            thin=factor * thin,
            prior=self._prior(roles),
            moves=moves if options.sampler == "auto" else None,
        )
        plan = overruled(plan, options)
        if plan.prior.mean is None:  # sigma was given, and is that of the mean too
            plan = replace(plan, prior=replace(plan.prior, mean=plan.prior.slopes, mean_spread=0.0))
        return plan, n_chains if options.n_chains == "auto" else options.n_chains

    def _prior(self, roles: FeatureRoles) -> Prior:
        indicators, shared, random = (tuple(np.flatnonzero(m).tolist()) for m in astuple(roles))
        prior = replace(self.prior, indicators=indicators, shared=shared, random=random)
        if roles.random[-1]:
            prior = replace(prior, intercept=self.scale_beside_deviations)
        if (roles.random[:-1] | roles.shared).all():
            prior = replace(prior, slopes=self.scale_beside_deviations, feature_spread=0.0)
        return prior


GROUPED = GroupedDefaults()


def fit_grouped(
    training: Training, preparation: Preparation, options: FitOptions, seed: np.random.SeedSequence
) -> Fitted:
    """Draw a posterior over the given groups for each class against the rest.

    That one is linear in the user's features, and is the one that is read. If some are skewed, a
    second is drawn with them quantile-normalised, and joins the predictions unless it fits clearly
    worse. Checkpoints know that one by the keys "evening" and "evened".
    """
    encoding, codes = preparation.encoding, training.decided_codes
    sizes = training.n_rows, training.n_given_groups, len(codes)

    def choose_columns() -> LinearColumns:
        rows = training.sample(TREES.sample_size(preparation.width))
        is_monotone = encoding.directions(options.monotone) != 0
        return given_columns(encoding, preparation.scaling, rows.X, rows.weights, is_monotone)

    columns = training.remembered("given columns", choose_columns)
    sample = training.sample(GROUPED.surveyed_rows)
    X = columns.warp.transform(sample.X)
    roles = FeatureRoles.of(encoding, columns, X, options)
    GROUPED.warn_if_slow(*sizes, roles, options)
    bulk = np.clip(X, -GROUPED.bulk, GROUPED.bulk).astype(float)
    shares = np.ones(len(bulk)) if sample.weights is None else sample.weights.astype(float)
    bulk -= shares @ bulk / shares.sum()
    covariance = bulk.T * shares @ bulk / shares.sum()

    def chains(name: str, warp: Warp, roles: FeatureRoles) -> list[Chains]:
        plan, n_chains = GROUPED.plan(*sizes, roles, options)
        if plan.moves and np.any(np.linalg.eigvalsh(covariance) < GROUPED.collinear):
            plan = replace(plan, moves=tuple(move for move in plan.moves if move != "batched"))
        seeds = (child_seed(seed, code, int(bool(name))) for code in codes)
        return [Chains(name, warp, None, plan, own, n_chains) for own in seeds]

    fits = [chains("", columns.warp, roles)]
    if options.sampler == "auto":  # no other computes the likelihood that compares the two fits
        (warp,) = training.remembered("evening", lambda: (_normalising_warp(X),))
        if warp is not None:
            training.expect(len(codes))
            fits.append(chains("evened, ", chained(columns.warp, warp), roles.take(warp.sources)))
    members, posteriors = draw_members(training, fits)
    linear, *others = map(_loss, zip(*posteriors, strict=True))
    n_kept = 1 + sum(loss < GROUPED.comparable * linear for loss in others)
    posteriors = tuple(
        (replace(own[0], row_covariance=covariance.astype(np.float32)), *own[1:n_kept])
        for own in posteriors
    )
    members = tuple(own[:n_kept] for own in members)
    state = new_state(preparation, members, posteriors, study=Study(columns))
    rows, weights = training.assessed_rows()
    left = np.minimum(weights, 1) if training.are_counts else weights  # a count loses one row
    pooled = left_out_probabilities(state, np.asarray(rows.X), rows.groups, rows.codes, left)
    return state, HeldOut(pooled, None, rows.codes, weights)


def _normalising_warp(X: Singles) -> Warp | None:
    """Return the warp that quantile-normalises the features, unless it would change them little."""
    _, warp = base_columns(X)
    before, after = X[:, warp.sources].astype(np.float64), warp.transform(X)
    before, after = before - before.mean(axis=0), after - after.mean(axis=0)
    lengths = np.linalg.norm(before, axis=0) * np.linalg.norm(after, axis=0)
    return warp if np.any((before * after).sum(axis=0) < GROUPED.unskewed * lengths) else None


def _loss(posteriors: tuple[Posterior, ...]) -> float:
    traces = (posterior.log_likelihood for posterior in posteriors)
    return -sum(float(trace.mean()) for trace in traces if trace is not None)
