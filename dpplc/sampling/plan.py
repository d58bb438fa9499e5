"""What a chain samples, and for how long."""

from dataclasses import dataclass

from dpplc.array_types import Doubles

INITS = ("auto", "together", "apart")
SINGULAR = (
    "The weights' posterior is numerically singular: some columns of X are collinear at a scale "
    "far above 1/sigma. Scale the columns, drop the redundant ones, or lower sigma."
)


@dataclass(frozen=True)
class Scale:
    """A standard deviation: fixed at ``median``, or learned under a log-normal prior."""

    median: float = 1.0
    spread: float = 0.0  # the prior's standard deviation in logs; 0 fixes the scale


@dataclass(frozen=True, kw_only=True)
class Prior:
    """The Dirichlet process: its concentration λ, and its base measure N(μ, diag(s²)).

    The defaults are the paper's model with σ = λ = 1.
    """

    # λ itself, or the mean of its Gamma prior if that has a shape.
    concentration: float = 1.0
    concentration_shape: float | None = None
    # The scale of the slopes. With a feature spread, each slope has its own, log-normal about it.
    slopes: Scale = Scale()
    feature_spread: float = 0.0
    # The scale of the last column, if that is an intercept; otherwise it is one more slope.
    intercept: Scale | None = None
    # If given, μ is learned. It is normal about 0, with scales whose prior has the form of s's.
    mean: Scale | None = None
    mean_spread: float = 0.0
    mean_intercept: float = 2.5
    indicators: tuple[int, ...] = ()  # slopes in which μ has twice that scale
    # Slopes whose s is zero, so that all pieces have μ there. They need a learned mean.
    shared: tuple[int, ...] = ()
    # Columns, ascending, in which a group deviates from its piece by N(0, τ²). The rest is τ's
    # prior, in the form of s's.
    random: tuple[int, ...] = ()
    deviation_slopes: Scale = Scale()
    deviation_spread: float = 0.0
    deviation_intercept: Scale = Scale()
    # The levels in each crossed grouping, and the prior of each one's ω. A row's first columns are
    # its levels, numbered together from 1, or 0 for none. They are not among the columns above.
    crossed: tuple[int, ...] = ()
    crossed_scale: Scale = Scale()

    @property
    def learns_base(self) -> bool:
        """Whether anything in the base measure is learned."""
        spreads = (self.slopes.spread, self.feature_spread, (self.intercept or Scale()).spread)
        return any(spreads) or self.mean is not None


@dataclass(frozen=True, kw_only=True)
class ChainPlan:
    """One chain's sampler, prior, start and length."""

    n_warmup: int
    n_draws: int
    thin: int = 1
    sampler: str = "auto"
    prior: Prior = Prior()
    init: str = "auto"
    # Names from sampling.moves that replace the sampler's own. A name may come more than once.
    moves: tuple[str, ...] | None = None
    # Chains may stop at each of these sweeps past warm-up, and must at the last. They do so once
    # the groups' average weights, times these contrasts, have converged. A chain that has n_draws
    # and goes on drops every other one, so that must be even.
    stops: tuple[int, ...] = ()
    contrasts: Doubles | None = None
    # Whether they also stop as soon as the offsets' gain, the last slope plus 1, is not clear.
    needs_gain: bool = False

    @property
    def n_sweeps(self) -> int:
        """The most that a chain runs."""
        return self.n_warmup + (self.stops[-1] if self.stops else self.n_draws * self.thin)

    @property
    def has_small_groups(self) -> bool:
        """Whether the moves are those for small groups, which read every row many times a sweep."""
        return "allocate" in (self.moves or ())

    def thin_at(self, n_sweeps: int) -> int:
        """Return the sweeps for each draw that is kept, in a chain that has run so many."""
        thin = self.thin
        while n_sweeps - self.n_warmup > self.n_draws * thin:
            thin *= 2
        return thin
