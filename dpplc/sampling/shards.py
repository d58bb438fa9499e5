"""Rows as a chain sees them: shards of packed strips that answer requests for sums.

A provider holds shards, wherever they are, and answers a request by joining their parts in
shard order. Random streams follow from the request and the shard's number, so a provider keeps
no state, and any two that hold the same shards give the same draws.
"""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from dpplc._core.kernels.rowpass import Extra, width_of_sums
from dpplc._core.kernels.worker_pool import WorkerPool
from dpplc._core.kernels.workspace import aligned_zeros
from dpplc._core.mcmc.strips import ROWS_PER_STRIP, ShardRows, pack
from dpplc.array_types import Doubles, Floats, Indices, Singles
from dpplc.features.weights import whole_rows
from dpplc.threads import cached_property

_ROWS_A_THREAD = 8192  # fewer are not worth waking a thread for


@dataclass(frozen=True)
class Request:
    """Asks for one row of sums for each set of groups.

    Set s is ``members[starts[s]:starts[s + 1]]``, under ``parameters[parameter_of[s]]``.
    ``kind`` is a ``rowpass.Kind``, and ``key`` names the random streams.
    """

    kind: int
    key: int
    starts: NDArray[np.int64]
    members: NDArray[np.int32]
    parameter_of: NDArray[np.int32]
    parameters: Singles
    # The effect of each level, and the levels in each grouping, whose columns come first in a row.
    effects: Singles | None = None
    crossed: tuple[int, ...] = ()

    def width(self, n_columns: int) -> int:
        """Return the numbers in one set's sums, over rows of so many columns."""
        return width_of_sums(self.kind, n_columns - len(self.crossed), sum(self.crossed))


@dataclass(frozen=True)
class Part:
    """One shard's share of an answer: the sets that it has rows of, and their sums."""

    sets: Indices
    sums: Doubles


@dataclass(frozen=True)
class Outline:
    """What a shard holds, without its rows."""

    groups: NDArray[np.int32]  # the groups that have rows here, ascending
    sizes: NDArray[np.int64]  # how many
    totals: Doubles | None  # and the sums of their weights, if they have any
    n_columns: int  # the width of a row, with any intercept
    extras: int  # each ``rowpass.Extra`` that follows those columns


class Census:
    """The outlines of a provider's shards, added up by group."""

    def __init__(self, n_groups: int, outlines: Iterable[Outline] = ()) -> None:
        self.sizes = np.zeros(n_groups, np.int64)
        self.n_columns = self.extras = 0
        self._totals = np.zeros(n_groups)
        for outline in outlines:
            self.add(outline)

    def add(self, outline: Outline) -> None:
        self.sizes[outline.groups] += outline.sizes
        self._totals[outline.groups] += outline.sizes if outline.totals is None else outline.totals
        self.n_columns = outline.n_columns
        self.extras |= outline.extras

    @property
    def weighted_sizes(self) -> NDArray[np.int64]:
        """The rows that each group counts as."""
        return whole_rows(self._totals)


class RowProvider(Protocol):
    """Rows in memory, on disk or on workers."""

    @property
    def census(self) -> Census:
        """What all the shards hold."""

    def sums(self, request: Request) -> Doubles:
        """Return ``join`` of every shard's part. Chains side by side may call it at once."""

    def cancel(self) -> None:
        """Make running and later requests raise KeyboardInterrupt soon."""


@dataclass(frozen=True)
class Shard:
    """Rows times their label's sign, sorted by group, each group padded to whole strips."""

    strips: Singles  # (strip, column, row of the strip)
    outline: Outline

    def sums(self, request: Request, number: int, workers: WorkerPool | None = None) -> Part:
        """Return this shard's part of the answer. ``number`` is its place among the shards."""
        sets, starts, members = self._own_sets(request)
        sums = np.empty((len(sets), request.width(self.outline.n_columns)))
        if len(sets):
            n_groups = int(self.outline.groups[-1]) + 1
            rows = ShardRows([self], n_groups, workers or WorkerPool(1), number, request.crossed)
            values = request.parameter_of[sets], request.parameters, request.effects
            rows.answer(request.kind, request.key, starts, members, *values, sums)
        return Part(sets, sums)

    def _own_sets(self, request: Request) -> tuple[Indices, NDArray[np.int64], NDArray[np.int32]]:
        """Return the request's sets without the groups that are not here."""
        groups = self.outline.groups
        is_here = np.zeros(groups.max(initial=0) + 2, np.bool_)
        is_here[groups] = True
        (held,) = np.nonzero(is_here.take(request.members, mode="clip"))
        starts = held.searchsorted(request.starts).astype(np.int64)
        (sets,) = np.nonzero(starts[1:] > starts[:-1])
        return sets, np.append(starts[sets], starts[-1]), request.members[held]


def join(request: Request, n_columns: int, parts: Iterable[Part]) -> Doubles:
    """Add up the parts of an answer, which must come in shard order."""
    total = np.zeros((len(request.parameter_of), request.width(n_columns)))
    for part in parts:
        total[part.sets if len(part.sets) < len(total) else slice(None)] += part.sums
    return total


def pack_rows(
    X: Floats,
    positive: NDArray[np.bool_],
    group: NDArray[np.integer],
    n_groups: int,
    *,
    intercept: bool,
    offsets: Floats | None = None,
    weights: Floats | None = None,
) -> Shard:
    """Pack finite float32 or float64 rows. An intercept is a last column of ones.

    Offsets that are all 0 are no offsets, and weights that are all 1 are no weights.
    """
    group = np.ascontiguousarray(group, np.int32)
    sizes = np.bincount(group, minlength=n_groups).astype(np.int64)
    lengths = {len(a) for a in (X, positive, group, offsets, weights) if a is not None}
    if len(sizes) != n_groups or len(lengths) > 1:
        raise ValueError("The rows, labels, groups, offsets and weights do not match.")
    shifts, powers = _unless_all(0, offsets), _unless_all(1, weights)
    extras = Extra.OFFSETS * (shifts is not None) | Extra.WEIGHTS * (powers is not None)
    padded = -(-sizes // ROWS_PER_STRIP) * ROWS_PER_STRIP
    n_slots, d = int(padded.sum()), X.shape[1] + intercept
    width = d + extras.bit_count()
    strips = aligned_zeros(n_slots * width, np.float32).reshape(-1, width, ROWS_PER_STRIP)
    signs = np.ascontiguousarray(positive, np.bool_).view(np.uint8)
    pack(X, signs, shifts, powers, group, np.cumsum(padded) - padded, strips)
    (groups,) = np.nonzero(sizes)
    totals = None if powers is None else np.bincount(group, powers)[groups].astype(np.float64)
    return Shard(strips, Outline(groups.astype(np.int32), sizes[groups], totals, d, extras))


def _unless_all(neutral: float, values: Floats | None) -> Singles | None:
    if values is None:
        return None
    narrow = np.require(values, np.float32, "A")
    return None if (narrow == neutral).all() else narrow


@contextmanager
def worker_pool(n_threads: int, n_rows: int | None = None) -> Iterator[WorkerPool]:
    """Lend up to ``n_threads - 1`` more threads to one caller's passes over so many rows."""
    if n_rows is not None:
        n_threads = min(n_threads, 1 + n_rows // _ROWS_A_THREAD)
    workers = WorkerPool(n_threads)
    with ThreadPoolExecutor(max(n_threads - 1, 1), "dpplc-rows") as pool:
        try:
            for worker in range(1, n_threads):
                pool.submit(workers.serve, worker)
            yield workers
        finally:
            workers.dismiss()


@dataclass(frozen=True)
class MemoryRows:
    """The provider of shards in memory. The chain driver lends it threads."""

    shards: Sequence[Shard]
    n_groups: int

    @cached_property
    def census(self) -> Census:
        return Census(self.n_groups, (shard.outline for shard in self.shards))

    def compiled(self, workers: WorkerPool, crossed: tuple[int, ...] = ()) -> ShardRows:
        """Return these rows for one chain, which then needs no GIL to get the same sums."""
        return ShardRows(self.shards, self.n_groups, workers, 0, crossed)

    def sums(self, request: Request, workers: WorkerPool | None = None) -> Doubles:
        parts = (shard.sums(request, number, workers) for number, shard in enumerate(self.shards))
        return join(request, self.census.n_columns, parts)

    def cancel(self) -> None:
        """A request in memory is soon over, so there is nothing to cut short."""
