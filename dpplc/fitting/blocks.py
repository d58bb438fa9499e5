"""Blocks of scaled rows, and the work that is done on one block at a time.

The functions here run wherever the block is kept, so a cluster receives them pickled.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from dpplc.sampling.rows import RowProvider, Shard, pack_rows

Result = TypeVar("Result")

Route: TypeAlias = Callable[[NDArray[np.float32]], NDArray[np.int32]]
Warp: TypeAlias = Callable[[NDArray[np.float32]], NDArray[np.float32]]

# Rows are transformed this many cells at a time, which keeps temporaries in the cache.
CHUNK_CELLS = 1 << 17


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows: scaled features with no intercept, class codes, and given groups if any."""

    X: NDArray[np.float32]
    codes: NDArray[np.int32]
    groups: NDArray[np.int32] | None

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: slice | np.ndarray) -> "Block":
        groups = None if self.groups is None else self.groups[rows]
        return Block(self.X[rows], self.codes[rows], groups)

    def digest(self) -> bytes:
        """Return a hash of the rows."""
        checksum = hashlib.sha256()
        for array in (self.X, self.codes, self.groups):
            if array is not None:
                checksum.update(np.ascontiguousarray(array).data)
        return checksum.digest()


def join_blocks(blocks: Sequence[Block]) -> Block:
    """Stack one or more blocks."""
    if len(blocks) == 1:
        return blocks[0]
    groups = [block.groups for block in blocks if block.groups is not None]
    return Block(
        np.concatenate([block.X for block in blocks]),
        np.concatenate([block.codes for block in blocks]),
        np.concatenate(groups) if groups else None,
    )


def cut_rows(n_rows: int, most: int) -> list[slice]:
    """Cut rows into the fewest equal runs of at most ``most``; one run if there are no rows."""
    n_runs = max(1, -(-n_rows // max(1, most)))
    return [slice(n_rows * k // n_runs, n_rows * (k + 1) // n_runs) for k in range(n_runs)]


@dataclass(frozen=True)
class Grouping:
    """How rows get the columns and the groups of one parse. No route means the given groups."""

    route: Route | None
    n_groups: int
    warp: Warp | None = None

    def apply(self, block: Block) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Return a block's columns and each row's group."""
        X = block.X if self.warp is None else _in_chunks(self.warp, block.X)
        if self.route is not None:
            return X, _in_chunks(self.route, X)
        assert block.groups is not None
        return X, block.groups

    def pack(self, positive_class: int, block: Block) -> Shard:
        """Lay a block out for the row pass."""
        X, groups = self.apply(block)
        return pack_rows(X, block.codes == positive_class, groups, self.n_groups, intercept=True)


def _in_chunks(function: Callable[[np.ndarray], np.ndarray], X: np.ndarray) -> np.ndarray:
    first, *others = cut_rows(len(X), CHUNK_CELLS // max(1, X.shape[1]))
    head = function(X[first])
    if not others:
        return head
    whole = np.empty((len(X), *head.shape[1:]), head.dtype)
    whole[first] = head
    for rows in others:
        whole[rows] = function(X[rows])
    return whole


class RowStore(Protocol):
    """A place that keeps the blocks of a fit: memory, a scratch file or a cluster."""

    @property
    def block_sizes(self) -> Sequence[int]:
        """The number of rows in each block."""

    @property
    def can_share(self) -> bool:
        """Whether several threads may pack the rows at once."""

    def visit(self, tasks: Sequence[Callable[[Block], Result]]) -> Iterable[Result]:
        """Run each block's task on it, and return the results in order."""

    def packed(
        self, grouping: Grouping, positive_class: int, n_threads: int
    ) -> AbstractContextManager[RowProvider]:
        """Pack each block into a shard, and serve the shards until the context ends."""
