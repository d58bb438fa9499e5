"""Which moves make up each sampler."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from dpplc._core.kernels.rowpass import Extra
from dpplc._core.kernels.workspace import Workspace
from dpplc._core.mcmc.marginal import MarginalRows, MarginalSites
from dpplc._core.mcmc.moves.allocate import Allocate
from dpplc._core.mcmc.moves.base_measure import BaseMeasure
from dpplc._core.mcmc.moves.batched import Batched
from dpplc._core.mcmc.moves.collapsed import Collapsed
from dpplc._core.mcmc.moves.concentration import Concentration
from dpplc._core.mcmc.moves.crossed import Crossed
from dpplc._core.mcmc.moves.deviate import Deviate
from dpplc._core.mcmc.moves.hamiltonian import Hamiltonian
from dpplc._core.mcmc.moves.independence import Independence
from dpplc._core.mcmc.moves.paper import Paper
from dpplc._core.mcmc.moves.reassign import Reassign
from dpplc._core.mcmc.moves.redraw import Redraw
from dpplc._core.mcmc.moves.rescale import Rescale
from dpplc._core.mcmc.moves.shift import Shift
from dpplc._core.mcmc.moves.split_merge import SplitMerge
from dpplc._core.mcmc.moves.stretch import Stretch
from dpplc._core.mcmc.partners import Partners
from dpplc._core.mcmc.provider import Rows, SmallGroupRows
from dpplc._core.mcmc.sites import Sites
from dpplc._core.mcmc.state import Move, State
from dpplc.errors import Error
from dpplc.sampling.plan import ChainPlan
from dpplc.sampling.posterior import MoveCount
from dpplc.threads import cached_property

# A Gaussian whose log ratio to the posterior changes by more than this is often rejected.
TRUST_TOLERANCE = 0.8
# And so is one whose draws, weighted by that ratio, are worth less than this share of their number.
LEAST_BATCH_SHARE = 0.5


@dataclass(frozen=True)
class MoveTuning:
    """How a sweep shares its work. These values change its speed of mixing, never its posterior."""

    n_leapfrogs: int = 3
    longest_step: float = 0.6  # three of them turn a Gaussian by a little over a right angle
    split_merge_share: float = 0.4
    reflected_share: float = 0  # of the draws of the base measure's scales


# Among small groups, pieces and groups must follow one another. Paths that reach the posterior's
# far side about double that pace.
AMONG_SMALL_GROUPS = MoveTuning(
    n_leapfrogs=4, longest_step=0.8, split_merge_share=0.05, reflected_share=0.95
)
# A path's error grows with the columns. With few of them, it gets as far in longer steps.
FEW_COLUMNS = 12
WITH_FEW_COLUMNS = replace(AMONG_SMALL_GROUPS, n_leapfrogs=3, longest_step=1.0)


class MoveSet:
    """One chain's state, its moves in sweep order, and the parts that they share."""

    def __init__(self, rows: Rows, plan: ChainPlan, key: int) -> None:
        self.prior = prior = plan.prior
        names = _sweep(plan, rows.extras)
        among_small = WITH_FEW_COLUMNS if rows.d <= FEW_COLUMNS else AMONG_SMALL_GROUPS
        self.tuning: MoveTuning = among_small if "allocate" in names else MoveTuning()
        rows = SmallGroupRows(rows) if "allocate" in names else rows
        self._rows = MarginalRows(rows, prior) if prior.random else rows
        self.state = State(self._rows, key, prior.concentration)
        # A short warm-up has no time to undo the wrong merges that leaning lets in.
        self.leaning_sweeps = plan.n_warmup // 2 if plan.n_warmup >= 100 else 0
        self.measure = BaseMeasure(self.state, prior, self.tuning.reflected_share)
        if prior.random:
            self.sites = MarginalSites(self.state)
        self.named = {name: MOVES[name](self) for name in dict.fromkeys(names)}
        self.moves = [self.named[name] for name in names]
        self.can_trust = "independence" in names or "batched" in names

    @cached_property
    def sites(self) -> Sites:
        return Sites(self.state)

    @cached_property
    def shift(self) -> Shift:
        return Shift(self.sites, self.measure)

    @cached_property
    def partners(self) -> Partners:
        return Partners(self.sites)

    @property
    def uses_sites(self) -> bool:
        return "sites" in vars(self)

    def take_counts(self) -> list[MoveCount]:
        """Return what each move has proposed and accepted since the last call."""
        return [(name, *move.take_counts()) for name, move in self.named.items()]

    def workspaces(self) -> list[Workspace]:
        """Return everything that may hold a lasting array."""
        shared = [self.sites, self.partners] if self.uses_sites else []
        return [self._rows, self.state, self.measure, *self.named.values(), *shared]


MOVES: dict[str, Callable[[MoveSet], Move]] = {
    "paper": lambda parts: Paper(parts.state),
    "collapsed": lambda parts: Collapsed(parts.state),
    "redraw": lambda parts: Redraw(parts.state),
    "batched": lambda parts: Batched(parts.sites, LEAST_BATCH_SHARE),
    "independence": lambda parts: Independence(parts.sites, TRUST_TOLERANCE),
    "hamiltonian": lambda parts: Hamiltonian(
        parts.sites, parts.tuning.n_leapfrogs, parts.tuning.longest_step
    ),
    "reassign": lambda parts: Reassign(parts.sites),
    "allocate": lambda parts: Allocate(parts.state),
    "split_merge": lambda parts: SplitMerge(
        parts.partners, parts.leaning_sweeps, parts.tuning.split_merge_share
    ),
    "stretch": lambda parts: Stretch(parts.measure),
    "shift": lambda parts: parts.shift,
    "crossed": lambda parts: Crossed(parts.measure, parts.prior),
    "deviate": lambda parts: Deviate(parts.state),
    "rescale": lambda parts: Rescale(parts.sites, parts.measure),
    "base_measure": lambda parts: parts.measure,
    "concentration": lambda parts: Concentration(parts.state, parts.prior),
}

# The Hamiltonian move comes last because it leaves the log likelihood known.
SAMPLERS = {
    "paper": ("paper",),
    "collapsed": ("collapsed",),
    "auto": ("reassign", "split_merge", "redraw", "batched", "independence", "hamiltonian"),
}
# A checkpoint keeps its plans, which may name moves that are gone. These take their place.
_RETIRED = {"hop": ("reassign",), "widen": ()}


def _sweep(plan: ChainPlan, extras: int) -> list[str]:
    """Return the plan's moves that suit its prior and its rows, then any more that those need."""
    prior, names = plan.prior, plan.moves or SAMPLERS[plan.sampler]
    names = tuple(new for name in names for new in _RETIRED.get(name, (name,)))
    is_weighted, has_deviations = bool(extras & Extra.WEIGHTS), bool(prior.random)
    if is_weighted:
        check_takes_weights(plan.sampler)
    # These two draw the deviations themselves, given z.
    is_augmented = "paper" in names or "collapsed" in names
    can_stretch = prior.slopes.spread and plan.sampler == "auto" and not has_deviations
    needed = {
        "stretch": can_stretch and plan.moves is None,
        "shift": prior.shared,
        "deviate": has_deviations and not is_augmented,
        "rescale": has_deviations,  # the last to touch the log likelihood
        "base_measure": prior.learns_base and not has_deviations,  # rescale draws it
        "concentration": prior.concentration_shape,
    }
    suits = needed | {
        # A power of Φ is the chance of no event in a normal z, so rows with weights have no z.
        "redraw": not is_weighted and not has_deviations and not prior.crossed,
        # A batch outlasts the sweep, and so could not follow what moves the margins of all.
        "batched": not (prior.shared or has_deviations or prior.crossed),
        "shift": prior.mean,
        "stretch": can_stretch,
    }
    listed = ["crossed"] * bool(prior.crossed) + [name for name in names if suits.get(name, True)]
    return listed + [name for name, is_needed in needed.items() if is_needed and name not in names]


def check_takes_weights(sampler: str) -> None:
    """Refuse a sampler that cannot do without a latent value for each row."""
    if sampler != "auto":
        raise Error(
            f"sampler={sampler!r} draws one latent value for each row, so it cannot take "
            'weights. Use sampler="auto", or repeat the rows.'
        )
