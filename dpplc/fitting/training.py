"""What a fitting method may ask of the training rows, wherever they are kept."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles
from dpplc.features.labels import decided_codes
from dpplc.features.sparse import SparseRows
from dpplc.features.weights import repeated, whole_rows
from dpplc.fitting.jobs import JobPool
from dpplc.fitting.progress import Monitor, PosteriorWatcher
from dpplc.learning.forest.settings import ColumnSettings
from dpplc.rowstore.blocks import Block, Grouping, Route, RowStore, Transform, draw_subset
from dpplc.rowstore.budget import Budget
from dpplc.rowstore.in_memory import MemoryStore
from dpplc.sampling.driver import draw_posterior
from dpplc.sampling.plan import ChainPlan
from dpplc.sampling.posterior import Posterior

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each job on a sample works on several copies of it.
_MAX_JOBS_ON_SAMPLES = 8
_ASSESSED_ROWS, _ASSESSED_CELLS = 5000, 1 << 21


class Training:
    """The training rows, and the means to draw posteriors from them."""

    def __init__(
        self,
        store: RowStore,
        class_counts: NDArray[np.int64],
        n_features: int,
        n_given_groups: int,
        *,
        n_threads: int,
        monitor: Monitor,
        budget: Budget | None = None,
        width: int | None = None,
        are_counts: bool = False,
    ) -> None:
        self.class_counts = class_counts
        self.n_rows = int(class_counts.sum())
        self.decided_codes = decided_codes(len(class_counts))
        self.n_features = n_features
        self.n_given_groups = n_given_groups
        self.are_counts = are_counts  # whether each row stands for as many as its weight
        self._width = width or n_features  # by which memory is reckoned
        self._sampled_width = self._width if n_given_groups else n_features
        self._store = store
        self.pool = JobPool(n_threads, monitor)
        self._monitor = monitor
        self._budget = budget
        self._subset: tuple[int, Block] | None = None

    @property
    def n_threads(self) -> int:
        """The threads that the caller may use: fewer inside a job that runs beside others."""
        return self.pool.n_threads

    def max_groups(self, n_trees: int = 0) -> int:
        """Return the most groups that the memory limit allows a parse, beside so many trees."""
        budget = self._budget
        return (
            self.n_rows if budget is None else budget.max_groups(self._width_for(n_trees), n_trees)
        )

    def _width_for(self, n_trees: int) -> int:
        """Trees read a category's code, and only a few indicators, in fewer copies."""
        n_indicators = min(self._width - self.n_features, ColumnSettings.most_screened)
        return self.n_features + n_indicators // 8 if n_trees else self._width

    @property
    def holds_rows(self) -> bool:
        """Whether the rows are in memory, and need nothing from the caller."""
        return self._held is not None

    @property
    def values_a_row(self) -> int:
        """The features, or as many as a sparse row stores on average."""
        X = self._held and self._held.X
        return 1 + X.csr.nnz // len(X) if isinstance(X, SparseRows) else self.n_features

    @property
    def _held(self) -> Block | None:
        return self._store.held if isinstance(self._store, MemoryStore) else None

    def extended(self, transform: Transform) -> "Training":
        """Return a training whose posteriors also see the columns that a transform appends."""
        other = copy.copy(self)
        other._store = self._store.extended(transform, self.n_threads)
        return other

    def reporting_to(self, monitor: Monitor) -> "Training":
        """Return a training on the same rows, for work that is done after the fit has ended."""
        other = copy.copy(self)
        other._monitor, other._subset, other.pool = monitor, None, JobPool(self.n_threads, monitor)
        return other

    def sample(self, max_rows: int, n_trees: int = 0) -> Block:
        """Return all rows, or a fixed random subset that holds every class. Never write to it.

        Counts become the rows that they stand for, as far as there is room. Under a memory limit,
        it leaves room for ``n_trees`` to grow on it at once.
        """
        n_kept = max_rows if self.are_counts else min(max_rows, self.n_rows)
        if self._budget is not None:
            n_kept = min(n_kept, self._budget.subset_rows(self._width_for(n_trees), n_trees))
        subset = self._subset
        if subset is None or subset[0] != n_kept:
            subset = self._subset = None
            rows = draw_subset(self._store, min(n_kept, self.n_rows), len(self.class_counts))
            if self.are_counts and rows.weights is not None:
                places, weights = repeated(rows.weights, n_kept)
                rows = replace(rows.take(places), weights=weights)
            subset = self._subset = n_kept, rows
        return subset[1]

    @property
    def was_sample_whole(self) -> bool:
        """Whether the last `sample` left no row out."""
        return self._subset is not None and self._subset[0] >= self.n_rows

    def assessed_rows(self) -> tuple[Block, np.ndarray]:
        """Return the sample on which importances and losses are measured, and its weights."""
        rows = self.sample(min(_ASSESSED_ROWS, _ASSESSED_CELLS // self._sampled_width))
        return rows, np.ones(len(rows), np.float32) if rows.weights is None else rows.weights

    def on_sample(self, max_rows: int) -> "Training":
        """Return a training on a sample in memory, which reports to nobody."""
        other, rows = self.reporting_to(Monitor()), self.sample(max_rows)
        other._store, other.n_rows = MemoryStore.holding(rows), len(rows)
        return other

    def count(self, route: Route | None, n_groups: int) -> NDArray[np.int64]:
        """Count all rows, each as its weight, by group and class. No route means given groups."""
        counts = np.zeros((n_groups, len(self.class_counts)))
        task = partial(_count, Grouping(route, n_groups), counts.shape[1])
        tasks = [task] * len(self._store.block_sizes)
        for cells, n_rows in self._store.visit(tasks, self.n_threads):
            counts.reshape(-1)[cells] += n_rows
        return whole_rows(counts)

    def visit(self, task: Callable[..., Result]) -> Iterator[Result]:
        """Run a task on each block's features, classes, weights and fold keys, wherever it is."""
        tasks = [partial(_on_rows, task)] * len(self._store.block_sizes)
        for result in self._store.visit(tasks, self.n_threads):
            self.check()
            yield result

    def posterior(
        self,
        route: Route | None,
        n_groups: int,
        positive_class: int,
        plan: ChainPlan,
        seed: np.random.SeedSequence,
        name: str,
        n_chains: int = 1,
        *,
        warp: Transform | None = None,
        has_offset: bool = False,
        center: Doubles | None = None,
    ) -> Posterior:
        """Draw from the posterior of one class against the rest, given all rows.

        Rows get their columns and groups as a `Grouping` says; the intercept is the last weight.
        ``name`` must be unique within the fit, since a checkpoint files the chains under it. After
        Ctrl-C this returns the draws made so far, and raises KeyboardInterrupt if there are none.
        """
        self.check()
        plan, n_chains = self.remembered(f"plan of {name}", lambda: (plan, n_chains))
        grouping = Grouping(route, n_groups, warp, has_offset, center, plan.has_small_groups)
        watcher = PosteriorWatcher(self._monitor, name, plan.n_sweeps, n_chains)
        posterior = watcher.finished_earlier()
        if posterior is None:
            # A limit has room for one chain at a time.
            n_threads = 1 if self._budget else self._store.chain_threads(n_chains, self.n_threads)
            with self._store.packed(grouping, positive_class, self.n_threads) as rows:
                posterior = draw_posterior(
                    rows, plan, seed, n_chains=n_chains, n_threads=n_threads, watcher=watcher
                )
        watcher.finish(posterior)
        return posterior

    def map(
        self,
        job: Callable[[Item], Result],
        items: Iterable[Item],
        *,
        partial: bool = False,
        packs_rows: bool = True,
    ) -> list[Result]:
        """Run jobs, side by side if the memory allows, and return their results in order.

        With ``partial``, Ctrl-C leaves out the jobs that it cut short, unless that is all of them.
        Jobs that draw no posterior should say so by ``packs_rows``, and call `check` often.
        """
        items = list(items)
        width = max(self.concurrent_jobs(len(items), packs_rows=packs_rows), 1)
        results = self.pool.run(job, items, width)
        if len(results) < len(items) and not (partial and results):
            raise KeyboardInterrupt
        return results

    def remembered(
        self, name: str, compute: Callable[[], Result], records: Mapping[str, type] | None = None
    ) -> Result:
        """Make a choice that draws will depend on, or take it from the checkpoint.

        It may be made of plain values, arrays, sequences (which come back as tuples), and the
        dataclasses of a model, of a plan, or that ``records`` gives a name in the file.
        """
        return self._monitor.remembered(name, compute, records)

    def offer(self, name: str, describe: Callable[[], Any]) -> None:
        """Tell any checkpoint the state of unfinished work, unless a memory limit has no room.

        A name such as "parses/tree" is forgotten once "parses" is remembered.
        """
        if self._monitor.checkpoint is not None and self._budget is None:
            self._monitor.checkpoint.replace(name, describe())

    def resumed(self, name: str) -> Any:
        """Return what was last offered under a name, or None."""
        checkpoint = self._monitor.checkpoint
        return None if checkpoint is None else checkpoint.recall(name)

    def expect(self, n_posteriors: int) -> None:
        """Tell the progress bar of more posteriors."""
        self._monitor.expect(n_posteriors)

    def check(self) -> None:
        """Raise KeyboardInterrupt after Ctrl-C, which reaches no thread but the main one."""
        self._monitor.check()

    def concurrent_jobs(self, n_jobs: int, *, packs_rows: bool) -> int:
        """Return how many jobs may run at once."""
        if self._budget is not None:
            return 1
        if packs_rows:
            return self._store.concurrent_jobs(n_jobs, self.n_threads, self._sampled_width)
        return min(n_jobs, self.pool.size, _MAX_JOBS_ON_SAMPLES)


def _on_rows(task: Callable[..., Result], block: Block) -> Result:
    return task(block.X, block.codes, block.weights, block.fold_keys)


def _count(grouping: Grouping, n_classes: int, block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Return the (group, class) cells that a block has rows of, and how many."""
    places = grouping.apply(block)[1].astype(np.int64) * n_classes + block.codes
    counts = np.bincount(places, block.weights)
    cells = np.flatnonzero(counts)
    return cells, counts[cells]
