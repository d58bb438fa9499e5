"""The priors, chain lengths and tuned values of the parsers, and how options overrule them."""
# ruff: noqa: RUF009  (a Prior is frozen, so it can be a default)

import math
from dataclasses import dataclass, replace

from dpplc.learning.forest.settings import SearchSettings
from dpplc.learning.scorecard.settings import ScorecardSettings
from dpplc.options import FitOptions
from dpplc.sampling.plan import ChainPlan, Prior, Scale


@dataclass(frozen=True)
class ParsedDefaults:
    """The chain under each parse."""

    # Parses are averaged, so a dozen draws each leave about 1% of the posterior variance as noise.
    n_warmup: int = 4
    n_draws: int = 12
    # So short a chain cannot undo the surplus merges of a greedy start. From here it predicts as a
    # long one does.
    init: str = "apart"
    max_groups: int = 4096  # each has a covariance to store, and to apply at prediction
    enough_parses: int = 4  # fewer must make up the draws that this many would have between them
    slow_thin: int = 30  # the other samplers move less in a sweep, and their sweeps cost less
    # With this many rows a group for each column, a greedy start is as good, and reads less.
    greedy_rows: int = 400
    # With fewer than this, the start is nearly a draw already, and a warm-up would earn no trust in
    # the Gaussians. So the chain is brief: it keeps the tree's scales, and has only two moves.
    brief_rows: int = 0
    brief_moves: tuple[str, ...] = ("reassign", "hamiltonian")
    brief_draws: int = 32  # between all the parses
    fewest_draws: int = 4

    def plan(
        self, prior: Prior, rows_a_weight: float, n_parses: int, options: FitOptions, by_level: bool
    ) -> ChainPlan:
        """The process decides the pieces of a parse ``by_level``, so its chain is never brief."""
        extra = math.ceil(self.enough_parses / n_parses)
        thin = 1 if options.sampler == "auto" else self.slow_thin
        plan = ChainPlan(
            n_warmup=self.n_warmup * extra * thin,
            n_draws=self.n_draws * extra,
            thin=thin,
            prior=prior,
            init="auto" if rows_a_weight >= self.greedy_rows else self.init,
        )
        is_free = options.sampler == options.n_draws == options.n_warmup == "auto"
        if is_free and not by_level and rows_a_weight < self.brief_rows:
            n_draws = max(math.ceil(self.brief_draws / n_parses), self.fewest_draws)
            held = (
                Scale(scale.median) for scale in (prior.slopes, prior.intercept or prior.slopes)
            )
            prior = replace(prior, slopes=next(held), intercept=next(held))
            plan = replace(plan, n_warmup=0, n_draws=n_draws, moves=self.brief_moves, prior=prior)
        return overruled(plan, options)


@dataclass(frozen=True)
class TreeDefaults:
    """The parses of ``parser="tree"``, and the priors of their chains."""

    search: SearchSettings = SearchSettings()
    chains: ParsedDefaults = ParsedDefaults(brief_rows=400)
    # Terms and trees learn from as many rows as have ``search_cells`` values, which bounds their
    # time. A wider table still gives ``sample_rows``, as far as memory allows. Levels' effects and
    # the pieces then see every row.
    search_cells: int = 1 << 23
    sample_rows: int = 100_000
    sample_cells: int = 1 << 25
    groups_per_root_row: float = 6.0
    # In logs, for one group. The held-out rows judged the scales that the leaves had, so chains
    # should stay near those; and each nearly separable group would pull them up.
    scale_spread: float = 0.15
    # The mean and shape of λ's prior. A category's levels are of a few kinds. Leaves were cut apart
    # because they differ, so fewer of those merge.
    level_concentration: float = 5.0
    concentration: float = 30.0
    concentration_shape: float = 3.0

    def sample_size(self, values_a_row: int) -> int:
        return min(self.sample_rows, self.sample_cells // values_a_row)

    def search_size(self, n_rows: int, values_a_row: int) -> int:
        return max(self.sample_size(values_a_row), min(n_rows, self.search_cells // values_a_row))

    def prior(self, slopes: float, intercept: float, n_groups: int, by_level: bool) -> Prior:
        """Return the prior of a tree whose leaves had these scales."""
        spread = self.scale_spread / n_groups**0.5
        return Prior(
            concentration=self.level_concentration if by_level else self.concentration,
            concentration_shape=self.concentration_shape,
            slopes=Scale(slopes, spread),
            intercept=Scale(intercept, spread),
        )


@dataclass(frozen=True)
class SeparableDefaults:
    """The parses of ``parser="separable"``."""

    n_parses: int = 8
    sample_rows: int = 10_000  # the gate keeps these, and measures each routed row against each
    # No held-out rows calibrate these parses, and their scales start far from where they settle.
    chains: ParsedDefaults = ParsedDefaults(
        max_groups=128, n_warmup=15, n_draws=32, init="auto", slow_thin=10
    )
    # A parse keeps a column for every so many rows, within these bounds. Time is their square.
    rows_per_column: int = 50
    n_columns: tuple[int, int] = (64, 128)
    rows_per_group: int = 10  # the paper's groups are small, so that each can be separable
    # The paper's σ = λ = 1 as the centres of priors. Groups off the origin need wider intercepts.
    prior: Prior = Prior(concentration_shape=1.0, slopes=Scale(1.0, 1.0), intercept=Scale(2.0, 1.0))


@dataclass(frozen=True)
class ReadableDefaults:
    """The compact model's parse and chain."""

    max_leaves: int = 12  # more rules than this are not read
    sample_rows: int = 5000  # the search refits planes many times, so it sees only a sample
    max_columns: int = 64  # a sweep costs their cube
    least_reach: float = 10.0  # in standard deviations: so far, a slope holds whatever training saw
    # Unless its length is given, the chain is long only where rows are few.
    n_warmup: int = 15
    fewest_draws: int = 30
    most_draws: int = 200
    row_sweeps: int = 400_000
    # A small λ merges leaves that one plane suits, and a scale for each feature quiets idle ones.
    # The slopes' scale is that of them all together. Wider spreads let a few slopes run away on
    # rows that happen to be separable.
    prior: Prior = Prior(
        concentration_shape=1.0,
        slopes=Scale(2.0, 0.5),
        feature_spread=0.5,
        intercept=Scale(2.0, 1.0),
    )

    def plan(self, n_rows: int, n_columns: int, options: FitOptions) -> ChainPlan:
        n_draws = min(max(self.row_sweeps // n_rows, self.fewest_draws), self.most_draws)
        each = replace(
            self.prior.slopes, median=self.prior.slopes.median / max(n_columns, 1) ** 0.5
        )
        prior = replace(self.prior, slopes=each)
        return overruled(ChainPlan(n_warmup=self.n_warmup, n_draws=n_draws, prior=prior), options)


@dataclass(frozen=True)
class ScorecardDefaults:
    """The search and the chains of ``parser="scorecard"``."""

    search: ScorecardSettings = ScorecardSettings()
    # Laplace's method gives as many draws as these chains would, so that diagnostics can pass them.
    n_chains: int = 2
    full_parses: int = 4  # of the default model by which it is seen what a scorecard leaves out
    plan: ChainPlan = ChainPlan(
        n_warmup=20,
        n_draws=500,
        prior=Prior(concentration_shape=4.0, slopes=Scale(1.2), intercept=Scale(2.0)),
    )


TREES = TreeDefaults()
SEPARABLE = SeparableDefaults()
READABLE = ReadableDefaults()
SCORECARD = ScorecardDefaults()


def overruled(plan: ChainPlan, options: FitOptions) -> ChainPlan:
    """Return a default plan with each option that is not "auto" put in its place."""
    prior = plan.prior
    if options.sigma != "auto":
        fixed = Scale(options.sigma)
        prior = replace(prior, slopes=fixed, intercept=fixed, feature_spread=0.0, mean=None)
    if options.concentration != "auto":
        prior = replace(prior, concentration=options.concentration, concentration_shape=None)
    if options.n_warmup != "auto":
        plan = replace(plan, n_warmup=options.n_warmup)
    if options.n_draws != "auto":
        plan = replace(plan, n_draws=options.n_draws, thin=1)
    return replace(plan, prior=prior, sampler=options.sampler)
