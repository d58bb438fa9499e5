"""The driver of compiled chains: threads, slices of time, interrupts and resuming."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dpplc.posterior import Posterior
from dpplc.sampling.plan import ChainPlan
from dpplc.sampling.rows import RowProvider

Snapshot: TypeAlias = dict[str, NDArray[Any]]


class Watcher(Protocol):
    """Follows chains as they run. Chains side by side call it from their own threads."""

    def resume(self, chain: int) -> Snapshot | None:
        """Return a snapshot of this chain to go on from, if there is one."""

    def advance(self, chain: int, n_sweeps: int, snapshot: Callable[[], Snapshot]) -> None:
        """Hear that a chain has done ``n_sweeps`` in all: about every 0.1 s, and at its end."""

    def interrupted(self) -> None:
        """Hear that Ctrl-C cut the chains short, and that what they drew is being returned."""


def draw_posterior(
    rows: RowProvider,
    plan: ChainPlan,
    seed: np.random.SeedSequence,
    *,
    n_chains: int = 1,
    n_threads: int = 1,
    watcher: Watcher | None = None,
) -> Posterior:
    """Run chains, and return their draws."""
    raise NotImplementedError
