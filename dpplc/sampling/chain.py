"""One compiled chain: its start, its sweeps, and its snapshots."""

from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dpplc._core.rows import Rows, Status
from dpplc._core.state import State
from dpplc._core.sweeps import Sweeper
from dpplc.errors import Error
from dpplc.sampling.draws import Draws
from dpplc.sampling.moves import MoveSet
from dpplc.sampling.plan import SINGULAR, ChainPlan
from dpplc.sampling.warmup import Warmup

Snapshot: TypeAlias = dict[str, NDArray[Any]]

_BUFFER = 1 << 18  # floats of pieces' weights that one call of the kernel may keep


class Chain:
    """Writes its draws to ``draws``, as chain ``number``. They do not depend on how it is paced."""

    def __init__(self, rows: Rows, plan: ChainPlan, key: int, draws: Draws, number: int) -> None:
        self._rows, self._plan, self._draws, self._number = rows, plan, draws, number
        self._parts = MoveSet(State(rows, key, plan.prior.concentration), plan)
        self._sweeper = Sweeper(self._parts.state, self._parts.moves)
        self._warmup = Warmup(self._parts, plan, partial(_check, rows))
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
        plan, check = self._plan, self._warmup.check
        if self.n_sweeps < plan.n_warmup:
            if self.n_sweeps in self._refits:
                self._warmup.refit()
            stop = min(sweep for sweep in (*self._refits, plan.n_warmup) if sweep > self.n_sweeps)
            count = min(most, stop - self.n_sweeps)
            check(self._sweeper.advance(count, warming=True))
            self.n_sweeps += count
            return
        first = plan.thin - (self.n_sweeps - plan.n_warmup) % plan.thin
        if most < first:
            check(self._sweeper.advance(most, warming=False))
            self.n_sweeps += most
            return
        room = self._draws.room(self._number, 1 + (most - first) // plan.thin)
        status, n_draws, n_pieces = self._sweeper.record(first, plan.thin, self._weights, *room)
        self._draws.keep(self._number, n_draws, self._weights[:n_pieces])
        check(status)
        self.n_sweeps += first + (n_draws - 1) * plan.thin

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
            n_draws = max(self.n_sweeps - plan.n_warmup, 0) // plan.thin
            if (
                self._draws.counts[self._number] != n_draws
                or not 0 <= self.n_sweeps <= plan.n_sweeps
            ):
                raise ValueError("its length does not match")
            for name, array in ({} if self.finished else self._lasting()).items():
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
