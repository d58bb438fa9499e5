"""Store: blocks of scaled rows, and the work that is done on one block at a time.

The functions here run wherever the block is kept, so a cluster receives them pickled.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles, Singles
from dpplc.chunks import CHUNK_CELLS, choose_rows, stack_chunks
from dpplc.features.sparse import ScaledRows, SparseRows, stack_rows
from dpplc.sampling.repeats import merge_repeats
from dpplc.sampling.shards import RowProvider, Shard, pack_rows

Result = TypeVar("Result")

Route: TypeAlias = Callable[[Singles], NDArray[np.int32]]
Transform: TypeAlias = Callable[[ScaledRows], Any]


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows: scaled features with no intercept, class codes, and any groups and weights.

    Every field has one entry a row, or is None. The digest is stored in checkpoints, so a new
    field must come last, and be None in a fit that does not use it.
    """

    X: ScaledRows
    codes: NDArray[np.int32]
    groups: NDArray[np.int32] | None = None
    weights: Singles | None = None  # all above 0; None counts each row once
    # What decides the folds: a hash of the id to hold out by, or a time. NaN is none.
    fold_keys: Doubles | None = None

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def arrays(self) -> dict[str, Any]:
        """The fields that are not None."""
        return {name: array for name, array in vars(self).items() if array is not None}

    def take(self, rows: slice | np.ndarray) -> "Block":
        return Block(**{name: array[rows] for name, array in self.arrays.items()})

    def digest(self) -> bytes:
        """Return a hash of the rows."""
        checksum = hashlib.sha256()
        for array in self.arrays.values():
            checksum.update(np.ascontiguousarray(array).data)
        return checksum.digest()


def join_blocks(blocks: Sequence[Block]) -> Block:
    """Stack one or more blocks."""
    if len(blocks) == 1:
        return blocks[0]
    names = blocks[0].arrays
    return Block(**{name: stack_rows([b.arrays[name] for b in blocks]) for name in names})


@dataclass(frozen=True)
class Grouping:
    """How rows get the columns and the groups of one parse. No route means the given groups.

    With ``has_offset``, the warp's last column is each row's offset, which the route and the
    hyperplanes do not see. With a ``center``, they are what a group adds to that hyperplane, and
    see only as many of the columns as it has slopes. With ``merges_repeats``, a block's equal rows
    may become one with a weight.
    """

    route: Route | None
    n_groups: int
    warp: Transform | None = None
    has_offset: bool = False
    center: Doubles | None = None
    merges_repeats: bool = False

    def apply(self, block: Block) -> tuple[Singles, NDArray[np.int32]]:
        """Return a block's columns, with any offset, and each row's group."""
        X = np.asarray(block.X) if self.warp is None else in_chunks(self.warp, block.X)
        if self.route is not None:
            return X, in_chunks(self.route, X[:, :-1] if self.has_offset else X)
        assert block.groups is not None
        return X, block.groups

    def pack(self, positive_class: int, block: Block) -> Shard:
        """Lay a block out for the row pass."""
        X, groups = self.apply(block)
        X, offsets = (X[:, :-1], X[:, -1]) if self.has_offset else (X, None)
        if self.center is not None:
            X = X[:, : len(self.center) - 1]
        if self.center is not None and self.center.any():
            center = self.center.astype(np.float32)
            offsets = X @ center[:-1] + center[-1] + (0 if offsets is None else offsets)
        positive, weights = block.codes == positive_class, block.weights
        extras = () if offsets is None else (offsets,)
        if self.merges_repeats and (
            merged := merge_repeats([groups, positive, *X.T, *extras], weights)
        ):
            kept, totals = merged
            X, positive, groups = X[kept], positive[kept], groups[kept]
            offsets, weights = None if offsets is None else offsets[kept], totals.astype(np.float32)
        return pack_rows(
            X, positive, groups, self.n_groups, intercept=True, offsets=offsets, weights=weights
        )


def in_chunks(function: Callable[[Any], Any], X: ScaledRows) -> Any:
    """Apply a function of rows to a few at a time, which keeps its temporaries in the cache."""
    if isinstance(X, SparseRows):
        return function(X)
    # Shared terms widen even the narrowest rows.
    return stack_chunks(lambda rows: function(X[rows]), len(X), CHUNK_CELLS // max(16, X.shape[1]))


class RowStore(Protocol):
    """A place that keeps the blocks of a fit: memory, a scratch file or a cluster."""

    @property
    def block_sizes(self) -> Sequence[int]:
        """The number of rows in each block."""

    def concurrent_jobs(self, n_jobs: int, n_threads: int, n_features: int) -> int:
        """Return how many of some jobs, which each pack the rows, may run at once."""

    def chain_threads(self, n_chains: int, n_threads: int) -> int:
        """Return the threads for the chains on one packing, given those that have cores."""

    def visit(
        self, tasks: Sequence[Callable[[Block], Result]], n_threads: int = 1
    ) -> Iterable[Result]:
        """Run each block's task on it, and return the results in order. Memory uses the threads."""

    def take(self, places: Sequence[np.ndarray]) -> Iterable[Block]:
        """Return the rows at some places of each block."""

    def extended(self, transform: Transform, n_threads: int) -> "RowStore":
        """Return a store that packs the rows after a transform, which adds columns to them."""

    def packed(
        self, grouping: Grouping, positive_class: int, n_threads: int
    ) -> AbstractContextManager[RowProvider]:
        """Pack each block into a shard, and serve the shards until the context ends."""


def recut(pieces: Iterable[Block], sizes: Sequence[int]) -> Iterator[Block]:
    """Yield the same rows in blocks of the given sizes, which must add up to their number."""
    wanted = list(reversed(sizes))
    held: list[Block] = []
    for piece in pieces:
        held.append(piece)
        while wanted and sum(map(len, held)) >= wanted[-1]:
            rows, size = join_blocks(held), wanted.pop()
            held = [rows.take(slice(size, None))]
            yield rows.take(slice(size))


def draw_subset(store: RowStore, n_kept: int, n_classes: int) -> Block:
    """Return at most ``n_kept`` rows, with at least one of every class."""
    places = choose_rows(list(store.block_sizes), n_kept)
    subset = join_blocks(list(store.take(places)))
    absent = np.setdiff1d(np.arange(n_classes), subset.codes)
    if len(absent) == 0:
        return subset
    found = join_blocks(list(store.visit([partial(_first_rows, absent)] * len(places))))
    extra = _first_rows(absent, found)
    spare = np.flatnonzero(subset.codes == np.bincount(subset.codes).argmax())[1:]
    kept = np.delete(np.arange(len(subset)), spare[: len(extra)])
    return join_blocks([subset.take(kept), extra])


def _first_rows(classes: np.ndarray, block: Block) -> Block:
    present, first = np.unique(block.codes, return_index=True)
    return block.take(first[np.isin(present, classes)])
