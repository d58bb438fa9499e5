"""A chain's start, and the refitting of its sites during warm-up.

Nothing here keeps the posterior, so none of it runs once draws are being kept.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from dpplc._core.merging import merge_greedily
from dpplc.sampling.moves import MoveSet
from dpplc.sampling.plan import ChainPlan

_NEWTON_STEPS = 4
_PROBE = 0.3  # the change in a log scale at which the evidence's curvature is taken
_LONGEST_CLIMB = 0.7
_NEAR = 0.05  # a shorter step ends the climb
_SETTLING = 5  # sweeps that must follow a refit


@dataclass(frozen=True)
class Warmup:
    """``check`` raises for a kernel's status, unless that is OK."""

    parts: MoveSet
    plan: ChainPlan
    check: Callable[[int], None]

    def start(self) -> None:
        """Choose the first partition and weights. Without sites, weights start at zero."""
        state = self.parts.state
        if not self.parts.uses_sites:
            if self.plan.init == "together":
                state.gather()
            return
        sites = self.parts.sites
        for _ in range(_NEWTON_STEPS):
            self.check(sites.refit(alone=False, newton=True))
        self._refit(4)
        sites.copy_to_alone()
        self.parts.partners.choose()
        if self.plan.init == "together":
            state.gather()
        elif self.plan.init == "auto":
            merge_greedily(sites)
        if state.n_pieces < state.n_groups:
            self._refit(2)
        sites.draw_pieces()

    def refit_sweeps(self) -> list[int]:
        """Return the sweeps before which ``refit`` is due: ever more rarely."""
        due = (round(4 * 2.5**i) for i in range(24 if self.parts.uses_sites else 0))
        return [sweep for sweep in due if sweep + _SETTLING <= self.plan.n_warmup]

    def refit(self) -> None:
        """Bring the sites in line with the present partition and base measure."""
        self._refit(2)
        if self.plan.prior.learns_base:
            self.check(self.parts.sites.refit(alone=True))
            self.parts.sites.draw_pieces()

    def _refit(self, n_steps: int) -> None:
        prior = self.plan.prior
        learned = {(1, 0): prior.slopes.spread, (0, 1): prior.intercept and prior.intercept.spread}
        climbing = [direction for direction, spread in learned.items() if spread]
        for _ in range(n_steps):
            if prior.mean or prior.feature_spread:
                self.parts.sites.draw_pieces()
                self.parts.measure.draw()
            climbing = [direction for direction in climbing if abs(self._climb(*direction)) > _NEAR]
            self.check(self.parts.sites.refit(alone=False))

    def _climb(self, slopes: int, intercept: int) -> float:
        """Take a Newton step on one log scale, up the sites' evidence, and return it.

        Gibbs steps alone would need hundreds of sweeps to bring a scale from its prior's centre.
        """

        def height(shift: float) -> float:
            log_prior = self.parts.measure.stretch(slopes * shift, intercept * shift)
            evidence = self.parts.sites.total_evidence()
            self.parts.measure.stretch(-slopes * shift, -intercept * shift)
            return log_prior + evidence

        low, middle, high = map(height, (-_PROBE, 0.0, _PROBE))
        if not math.isfinite(low + middle + high):
            return 0.0
        step = _PROBE * (high - low) / (2 * max(2 * middle - low - high, 1e-9))
        step = min(max(step, -_LONGEST_CLIMB), _LONGEST_CLIMB)
        self.parts.measure.stretch(slopes * step, intercept * step)
        return step
