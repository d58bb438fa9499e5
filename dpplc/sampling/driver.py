"""The driver of compiled chains: threads, slices of time, interrupts and resuming."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from dpplc._core.kernels.worker_pool import WorkerPool
from dpplc._core.mcmc.provider import PythonRows, Rows
from dpplc.array_types import Doubles
from dpplc.sampling.chain import Chain, Snapshot
from dpplc.sampling.plan import ChainPlan
from dpplc.sampling.posterior import DrawBuffer, Posterior
from dpplc.sampling.shards import MemoryRows, Request, RowProvider, worker_pool
from dpplc.sampling.stopping import may_stop
from dpplc.seeds import child_seed, stream_key

_SLICE_SECONDS = 0.1
_GRACE_SECONDS = 0.3  # for a stopped chain to end its slice, and so have a state worth saving
# A chain has a thread so that Ctrl-C can stop it in mid-sweep. With less work than this, in
# multiplications a sweep, each slice is over too soon for that to matter.
_BRIEF_SWEEP = 10**7


class Watcher(Protocol):
    """Follows chains as they run, from their threads. It may raise KeyboardInterrupt to stop."""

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
    """Run chains side by side, and share any spare threads among their rows in memory.

    After Ctrl-C, this returns the draws so far if there are any and a watcher to tell.
    """
    run = _Run(rows, plan, seed, n_chains, watcher)
    abreast = min(n_chains, n_threads)
    hears_interrupts = threading.current_thread() is threading.main_thread()
    with ThreadPoolExecutor(abreast, "dpplc-chain") as pool:
        futures: list[Future[None]] = []
        try:
            for end in run.ends():
                for number in range(n_chains):
                    if abreast == 1 and (not hears_interrupts or run.is_brief):
                        run.chain(number, end, n_threads)
                    else:
                        futures.append(pool.submit(run.chain, number, end, n_threads // abreast))
                _wait_for(futures)
                if end < plan.n_sweeps:
                    posterior = run.draws.posterior(copy=True)
                    if may_stop(posterior, plan, end - plan.n_warmup):
                        return posterior
        except BaseException as stop:
            run.stop(futures)
            if watcher is None or not isinstance(stop, KeyboardInterrupt):
                raise
            if not any(run.draws.counts):
                raise
            watcher.interrupted()
    return run.draws.posterior()


def _wait_for(futures: list[Future[None]]) -> None:
    """Wait for all, or raise the first failure. The timeout lets signals in on every platform."""
    pending = set(futures)
    while pending:
        done, pending = wait(pending, _SLICE_SECONDS, FIRST_EXCEPTION)
        for future in done:
            future.result()


class _Run:
    """What the chains of one call share."""

    def __init__(
        self,
        rows: RowProvider,
        plan: ChainPlan,
        seed: np.random.SeedSequence,
        n_chains: int,
        watcher: Watcher | None,
    ) -> None:
        self._provider, self._plan, self._seed, self._watcher = rows, plan, seed, watcher
        self._census = census = rows.census
        self._d = census.n_columns - len(plan.prior.crossed)
        self._live: dict[int, Rows] = {}
        self._stopping = False
        self._paused = [watcher.resume(number) if watcher else None for number in range(n_chains)]
        self.draws = DrawBuffer(n_chains, plan.n_draws, census.weighted_sizes, self._d, plan.prior)

    @property
    def is_brief(self) -> bool:
        """Whether the start and any one sweep take a few milliseconds at most."""
        sizes, d = self._census.sizes, self._census.n_columns
        work = (int(sizes.sum()) + len(sizes) * (len(sizes) + d)) * d**2
        return isinstance(self._provider, MemoryRows) and work < _BRIEF_SWEEP

    def ends(self) -> list[int]:
        """Return the sweeps at which the chains may stop, less any that one has already passed."""
        plan = self._plan
        counts = (np.max(each.get("n_sweeps", 0), initial=0) for each in self._paused if each)
        reached = max(counts, default=0)
        ends = (plan.n_warmup + stop for stop in plan.stops[:-1])
        return [*(end for end in ends if end >= reached), plan.n_sweeps]

    def chain(self, number: int, end: int, n_threads: int) -> None:
        """Run one chain to a sweep, or until ``stop``."""
        in_memory = isinstance(self._provider, MemoryRows)
        with worker_pool(n_threads if in_memory else 1, int(self._census.sizes.sum())) as workers:
            rows = self._live[number] = self._compiled_rows(workers)
            if not self._stopping:
                key = stream_key(child_seed(self._seed, number))
                self._pace(Chain(rows, self._plan, key, self.draws, number), number, end)
            del self._live[number]

    def stop(self, futures: list[Future[None]]) -> None:
        """End every chain: after its slice if that is soon, otherwise in mid-sweep."""
        self._stopping = True
        try:
            wait(futures, _GRACE_SECONDS)
        finally:
            for rows in list(self._live.values()):
                rows.cancelled = True
            self._provider.cancel()
        wait(futures)

    def _pace(self, chain: Chain, number: int, end: int) -> None:
        chain.start(self._paused[number])
        self._paused[number] = None
        n_sweeps = 1
        while True:
            if self._watcher:
                self._watcher.advance(number, chain.n_sweeps, chain.snapshot)
            if chain.finished or self._stopping:
                return
            if chain.n_sweeps == end:
                self._paused[number] = chain.snapshot()
                return
            started, before = time.perf_counter(), chain.n_sweeps
            chain.advance(min(n_sweeps, end - before))
            pace = (chain.n_sweeps - before) / max(time.perf_counter() - started, 1e-6)
            n_sweeps = max(min(int(pace * _SLICE_SECONDS), 16 * n_sweeps), 1)

    def _compiled_rows(self, workers: WorkerPool) -> Rows:
        provider, census, crossed = self._provider, self._census, self._plan.prior.crossed
        if isinstance(provider, MemoryRows):
            return provider.compiled(workers, crossed)

        def answer(*fields: Any) -> Doubles:
            return provider.sums(replace(Request(*fields), crossed=crossed))

        return PythonRows(census.sizes, self._d, answer, census.extras, crossed)
