"""Which moves make up each sampler."""

from collections.abc import Callable
from functools import cached_property

from dpplc._core.kernels.rowpass import Extra
from dpplc._core.kernels.workspace import Workspace
from dpplc._core.mcmc.moves.base_measure import BaseMeasure
from dpplc._core.mcmc.moves.batched import Batched
from dpplc._core.mcmc.moves.collapsed import Collapsed
from dpplc._core.mcmc.moves.concentration import Concentration
from dpplc._core.mcmc.moves.hamiltonian import Hamiltonian
from dpplc._core.mcmc.moves.independence import Independence
from dpplc._core.mcmc.moves.paper import Paper
from dpplc._core.mcmc.moves.reassign import Reassign
from dpplc._core.mcmc.moves.redraw import Redraw
from dpplc._core.mcmc.moves.split_merge import SplitMerge
from dpplc._core.mcmc.moves.stretch import Stretch
from dpplc._core.mcmc.partners import Partners
from dpplc._core.mcmc.sites import Sites
from dpplc._core.mcmc.state import Move, State
from dpplc.errors import Error
from dpplc.sampling.plan import ChainPlan
from dpplc.sampling.posterior import MoveCount

# A Gaussian whose log ratio to the posterior changes by more than this is often rejected.
TRUST_TOLERANCE = 0.8
# And so is one whose draws, weighted by that ratio, are worth less than this share of their number.
LEAST_BATCH_SHARE = 0.5


class MoveSet:
    """One chain's moves in sweep order, and the parts that they share."""

    def __init__(self, state: State, plan: ChainPlan, extras: int) -> None:
        prior = plan.prior
        self.state, self.prior = state, prior
        # A short warm-up has no time to undo the wrong merges that leaning lets in.
        self.leaning_sweeps = plan.n_warmup // 2 if plan.n_warmup >= 100 else 0
        self.measure = BaseMeasure(state, prior)
        names = plan.moves or SAMPLERS[plan.sampler]
        if extras & Extra.WEIGHTS:
            check_takes_weights(plan.sampler)
            names = tuple(name for name in names if name not in _NEED_LATENTS)
        self.can_trust = "independence" in names or "batched" in names
        if prior.slopes.spread and plan.sampler == "auto":
            names += ("stretch",)
        if prior.learns_base:
            names += ("base_measure",)
        if prior.concentration_shape:
            names += ("concentration",)
        self.names, self.moves = names, [MOVES[name](self) for name in names]

    @cached_property
    def sites(self) -> Sites:
        return Sites(self.state)

    @cached_property
    def partners(self) -> Partners:
        return Partners(self.sites)

    @property
    def uses_sites(self) -> bool:
        return "sites" in vars(self)

    def take_counts(self) -> list[MoveCount]:
        """Return what each move has proposed and accepted since the last call."""
        pairs = zip(self.names, self.moves, strict=True)
        return [(name, *move.take_counts()) for name, move in pairs]

    def workspaces(self) -> list[Workspace]:
        """Return everything that may hold a lasting array."""
        shared = [self.sites, self.partners] if self.uses_sites else []
        return [self.state, self.measure, *self.moves, *shared]


MOVES: dict[str, Callable[[MoveSet], Move]] = {
    "paper": lambda parts: Paper(parts.state),
    "collapsed": lambda parts: Collapsed(parts.state),
    "redraw": lambda parts: Redraw(parts.state),
    "batched": lambda parts: Batched(parts.sites, LEAST_BATCH_SHARE),
    "independence": lambda parts: Independence(parts.sites, TRUST_TOLERANCE),
    "hamiltonian": lambda parts: Hamiltonian(parts.sites),
    "reassign": lambda parts: Reassign(parts.sites),
    "split_merge": lambda parts: SplitMerge(parts.partners, parts.leaning_sweeps),
    "stretch": lambda parts: Stretch(parts.measure),
    "base_measure": lambda parts: parts.measure,
    "concentration": lambda parts: Concentration(parts.state, parts.prior),
}

# A power of Φ is the chance of no event in a normal z, so rows with weights do without these.
_NEED_LATENTS = ("paper", "collapsed", "redraw")

# The Hamiltonian move comes last because it leaves the log likelihood known.
SAMPLERS = {
    "paper": ("paper",),
    "collapsed": ("collapsed",),
    "auto": ("reassign", "split_merge", "redraw", "batched", "independence", "hamiltonian"),
}


def check_takes_weights(sampler: str) -> None:
    """Refuse a sampler that cannot do without a latent value for each row."""
    if sampler != "auto":
        raise Error(
            f"sampler={sampler!r} draws one latent value for each row, so it cannot take "
            'weights. Use sampler="auto", or repeat the rows.'
        )
