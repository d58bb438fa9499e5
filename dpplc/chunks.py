"""Runs of rows and samples of rows, which bound the memory that a step takes."""

from collections.abc import Callable

import numpy as np

# Rows are transformed this many cells at a time, which keeps temporaries in the cache.
CHUNK_CELLS = 1 << 17


# Below this many rows for each one kept, strata would be too uneven to draw from fairly.
_MIN_STRATUM = 4


def cut_rows(n_rows: int, most: int) -> list[slice]:
    """Cut rows into the fewest equal runs of at most ``most``; one run if there are no rows."""
    n_runs = max(1, -(-n_rows // max(1, most)))
    return [slice(n_rows * k // n_runs, n_rows * (k + 1) // n_runs) for k in range(n_runs)]


def stack_chunks(function: Callable[[slice], np.ndarray], n_rows: int, most: int) -> np.ndarray:
    """Stack a function's results over runs of at most ``most`` rows; one if there are no rows."""
    step = max(1, most)
    first = function(slice(0, step))
    if n_rows <= step:
        return first
    whole = np.empty((n_rows, *first.shape[1:]), first.dtype)
    whole[:step] = first
    for start in range(step, n_rows, step):
        whole[start : start + step] = function(slice(start, start + step))
    return whole


def choose_rows(block_sizes: list[int], n_kept: int) -> list[np.ndarray]:
    """Choose at most ``n_kept`` rows, and return their places in each block.

    The choice does not depend on where blocks end, and needs memory only for the rows kept.
    """
    starts = np.cumsum([0, *block_sizes])
    n_rows = int(starts[-1])
    if n_rows <= n_kept:
        return [np.arange(size) for size in block_sizes]
    generator = np.random.default_rng(0)
    if n_rows < _MIN_STRATUM * n_kept:
        rows = np.sort(generator.permutation(n_rows)[:n_kept])
    else:
        edges = np.linspace(0, n_rows, n_kept + 1).astype(np.int64)
        rows = generator.integers(edges[:-1], edges[1:])
    parts = np.split(rows, np.searchsorted(rows, starts[1:-1]))
    return [part - start for part, start in zip(parts, starts, strict=False)]
