"""One compiled chain: its start, its warm-up, its sweeps, and its snapshots."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dpplc._core.mcmc.merging import merge_greedily
from dpplc._core.mcmc.provider import Rows, Status
from dpplc._core.mcmc.sweeps import Sweeper
from dpplc.errors import Error
from dpplc.sampling.moves import MoveSet
from dpplc.sampling.plan import SINGULAR, ChainPlan
from dpplc.sampling.posterior import DrawBuffer

Snapshot: TypeAlias = dict[str, NDArray[Any]]

# Tuning that a snapshot may leave out. Zeros, with which a chain starts, stand in for it.
_OPTIONAL = (  # how their names begin
    *("state.trusted", "state.batch", "state.sites_fitted"),
    *("state.deviation_variances", "state.deviation_rejections", "state.gain_curvature"),
)
_WITHIN_PIECES = ("crossed", "hamiltonian", "shift", "deviate", "rescale")
_BUFFER = 1 << 18  # floats of pieces' weights that one call of the kernel may keep


class Chain:
    """Writes its draws to ``draws``, as chain ``number``. They do not depend on how it is paced."""

    def __init__(
        self, rows: Rows, plan: ChainPlan, key: int, draws: DrawBuffer, number: int
    ) -> None:
        self._rows, self._plan, self._draws, self._number = rows, plan, draws, number
        self._parts = MoveSet(rows, plan, key)
        self._sweeper = Sweeper(self._parts.state, self._parts.moves)
        self._warmup = Warmup(self._parts, plan, draws.group_sizes, partial(_check, rows))
        self._refits = self._warmup.refit_sweeps()
        self._weights = np.empty((rows.n_groups + _BUFFER // rows.d, rows.d), np.float32)
        self.n_sweeps = 0

    @property
    def finished(self) -> bool:
        return self.n_sweeps == self._plan.n_sweeps

    def start(self, snapshot: Snapshot | None = None) -> None:
        """Start afresh, or from a snapshot of a chain on the same rows and plan."""
        if snapshot is None:
            self._warmup.start()
        else:
            self._restore(snapshot)
        if not self.finished:
            self._warmup.check(self._sweeper.prepare())

    def advance(self, most: int) -> None:
        """Run at least one sweep, and no more than ``most``."""
        if self.n_sweeps < self._plan.n_warmup:
            self._warm_up(most)
            self._parts.take_counts()  # these would describe moves that are still being tuned
        else:
            self._draw(most)
            self._draws.count_moves(self._number, self._parts.take_counts())

    def _warm_up(self, most: int) -> None:
        if self.n_sweeps in self._refits:
            self._warmup.refit()
        stop = min(sweep for sweep in (*self._refits, self._plan.n_warmup) if sweep > self.n_sweeps)
        count = min(most, stop - self.n_sweeps)
        self._warmup.check(self._sweeper.advance(count, warming=True))
        self.n_sweeps += count

    def _draw(self, most: int) -> None:
        plan, check = self._plan, self._warmup.check
        if (thin := plan.thin_at(self.n_sweeps + 1)) > plan.thin_at(self.n_sweeps):
            self._draws.halve(self._number)
        first = thin - (self.n_sweeps - plan.n_warmup) % thin
        if most < first:
            check(self._sweeper.advance(most, warming=False))
            self.n_sweeps += most
            return
        room = self._draws.room(self._number, 1 + (most - first) // thin)
        status, n_draws, n_pieces = self._sweeper.record(first, thin, self._weights, **room)
        self._draws.keep(self._number, n_draws, self._weights[:n_pieces])
        check(status)
        self.n_sweeps += first + (n_draws - 1) * thin

    def snapshot(self) -> Snapshot:
        """Return the draws so far and, unless the chain is finished, a copy of its state."""
        state = {} if self.finished else self._lasting()
        return {
            "n_sweeps": np.array([self.n_sweeps], np.int64),
            **self._draws.of_chain(self._number),
            **{name: array.copy() for name, array in state.items()},
        }

    def _lasting(self) -> Snapshot:
        spaces = self._parts.workspaces()
        return {f"state.{name}": a for space in spaces for name, a in space.lasting().items()}

    def _restore(self, snapshot: Snapshot) -> None:
        plan = self._plan
        try:
            self.n_sweeps = int(snapshot["n_sweeps"].item())
            self._draws.restore(self._number, snapshot)
            n_draws = max(self.n_sweeps - plan.n_warmup, 0) // plan.thin_at(self.n_sweeps)
            if (
                self._draws.counts[self._number] != n_draws
                or not 0 <= self.n_sweeps <= plan.n_sweeps
            ):
                raise ValueError("its length does not match")
            for name, array in ({} if self.finished else self._lasting()).items():
                if name.startswith(_OPTIONAL) and name not in snapshot:
                    continue
                if snapshot[name].shape != array.shape or not np.isfinite(snapshot[name]).all():
                    raise ValueError(f"{name} is damaged")
                array[...] = snapshot[name]
            self._parts.state.restore()
        except (KeyError, TypeError, ValueError) as cause:
            raise Error(f"A saved chain does not fit this problem: {cause}.") from None


def _check(rows: Rows, status: int) -> None:
    """Turn a kernel's status into an exception. Rows fail without one only if cancelled."""
    if status == Status.SINGULAR:
        raise Error(SINGULAR)
    if status != Status.OK:
        raise rows.failure or KeyboardInterrupt()


@dataclass(frozen=True)
class WarmupTuning:
    """How a chain starts. These values change its speed of mixing, and never its posterior."""

    subsample_steps: int = (
        6  # the most Newton steps on a sample of a large group, before those on it all
    )
    subsample_settled: float = 20.0  # for each column; the sample is no closer to the whole
    newton_steps: int = 4  # which bring the sites near enough for expectation propagation
    # Squared standard deviations. A mean that a step moved less needs no more steps of that kind.
    newton_settled: float = 2.0
    settled: float = 0.1
    # Nearly separable groups creep by such steps, so a warm-up this long pays for every one.
    thorough_sweeps: int = 30
    trial_sweeps: int = 3  # a shorter warm-up cannot tell where the sites are to be trusted
    probe: float = 0.3  # the change in a log scale at which the evidence's curvature is taken
    longest_climb: float = 0.7  # a step about doubles a scale at most, as the sites are local
    near: float = 0.05  # a shorter step ends the climb
    spreading: tuple[int, ...] = (8, 8, 8, 8)  # sweeps in one piece, each run before a refit
    settling: int = 5  # sweeps that must follow a refit, which leaves the posterior


@dataclass(frozen=True)
class Warmup:
    """A chain's start, and the refitting of its sites.

    Nothing here keeps the posterior, so none of it runs once draws are being kept. ``check``
    raises for a kernel's status, unless that is OK.
    """

    parts: MoveSet
    plan: ChainPlan
    group_sizes: NDArray[np.int64]
    check: Callable[[int], None]
    tuning: WarmupTuning = WarmupTuning()

    def start(self) -> None:
        """Choose the first partition and weights. Without sites, weights start at zero."""
        state = self.parts.state
        if not self.parts.uses_sites:
            if self.plan.init == "together":
                state.gather()
            return
        sites = self.parts.sites
        is_hasty = self.plan.n_warmup < self.tuning.thorough_sweeps
        near, settled = (self.tuning.newton_settled, self.tuning.settled) if is_hasty else (0, 0)
        for step in range(self.tuning.subsample_steps):
            self.check(
                sites.fit_on_subsample(self.tuning.subsample_settled * state.d if step else 0)
            )
        for step in range(self.tuning.newton_steps):
            self.check(sites.refit(alone=False, newton=True, settled=near if step else 0))
            self._centre()
        # Expectation propagation moves so little from there that a brief chain takes one step.
        self._refit(0, *[settled] * (3 if self.plan.n_warmup or self.plan.moves is None else 0))
        sites.copy_to_alone()
        if "split_merge" in self.parts.named:
            self.parts.partners.choose()
        if self.plan.init == "together":
            state.gather()
        elif self.plan.init == "auto":
            merge_greedily(sites, self.group_sizes)
        if state.n_pieces < state.n_groups:
            self._refit(settled, settled)
        sites.draw_pieces()
        if self.parts.can_trust and self.plan.n_warmup >= self.tuning.trial_sweeps:
            state.trust(in_batches="batched" in self.parts.named)
        if self.plan.init == "together" and "deviate" in self.parts.named and not is_hasty:
            self._spread()

    def _spread(self) -> None:
        """Let the deviations find their scale while there is one piece.

        Otherwise many pieces take up that spread first, and τ needs hundreds of sweeps to win it.
        """
        moves = [move for name, move in self.parts.named.items() if name in _WITHIN_PIECES]
        sweeper = Sweeper(self.parts.state, moves)
        self.check(sweeper.prepare())
        for n_sweeps in self.tuning.spreading:
            self.check(sweeper.advance(n_sweeps, warming=True))
            self.check(self.parts.sites.refit(alone=True))

    def refit_sweeps(self) -> list[int]:
        """Return the sweeps before which ``refit`` is due: ever more rarely."""
        due = (round(4 * 2.5**i) for i in range(24 if self.parts.uses_sites else 0))
        return [sweep for sweep in due if sweep + self.tuning.settling <= self.plan.n_warmup]

    def refit(self) -> None:
        """Bring the sites in line with the present partition and base measure."""
        self._refit(0, 0)
        if self.plan.prior.learns_base:
            self.check(self.parts.sites.refit(alone=True))
            self.parts.sites.draw_pieces()

    def _refit(self, *tolerances: float) -> None:
        """Take a step for each tolerance, within which a group counts as settled."""
        prior = self.plan.prior
        learned = {(1, 0): prior.slopes.spread, (0, 1): prior.intercept and prior.intercept.spread}
        climbing = [direction for direction, spread in learned.items() if spread]
        for settled in tolerances:
            self._centre()
            if prior.mean or prior.feature_spread:
                self.parts.sites.draw_pieces()
                self.parts.measure.draw()
            climbing = [
                direction
                for direction in climbing
                if abs(self._climb(*direction)) > self.tuning.near
            ]
            self.check(self.parts.sites.refit(alone=False, settled=settled))

    def _centre(self) -> None:
        """Bring a learned mean to where the sites put it."""
        if "shift" in self.parts.named:
            self.parts.shift.climb()

    def _climb(self, slopes: int, intercept: int) -> float:
        """Take a Newton step on one log scale, up the sites' evidence, and return it.

        Gibbs steps alone would need hundreds of sweeps to bring a scale from its prior's centre.
        """

        def height(shift: float) -> float:
            log_prior = self.parts.measure.stretch(slopes * shift, intercept * shift)
            evidence = self.parts.sites.total_evidence()
            self.parts.measure.stretch(-slopes * shift, -intercept * shift)
            return log_prior + evidence

        probe, longest = self.tuning.probe, self.tuning.longest_climb
        low, middle, high = map(height, (-probe, 0.0, probe))
        if not math.isfinite(low + middle + high):
            return 0.0
        step = probe * (high - low) / (2 * max(2 * middle - low - high, 1e-9))
        step = min(max(step, -longest), longest)
        self.parts.measure.stretch(slopes * step, intercept * step)
        return step
