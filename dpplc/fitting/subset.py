"""The random subset of the rows on which parses grow."""

from functools import partial

import numpy as np

from dpplc.fitting.blocks import Block, RowStore, join_blocks

# Below this many rows for each one kept, strata would be too uneven to draw from fairly.
_MIN_STRATUM = 4


def choose_rows(block_sizes: list[int], n_kept: int) -> list[np.ndarray]:
    """Choose at most ``n_kept`` rows, and return their places in each block.

    The choice does not depend on where blocks end, and needs memory only for the rows kept.
    """
    starts = np.cumsum([0, *block_sizes])
    n_rows = int(starts[-1])
    generator = np.random.default_rng(0)
    if n_rows < _MIN_STRATUM * n_kept:
        rows = np.sort(generator.permutation(n_rows)[:n_kept])
    else:
        edges = np.linspace(0, n_rows, n_kept + 1).astype(np.int64)
        rows = generator.integers(edges[:-1], edges[1:])
    parts = np.split(rows, np.searchsorted(rows, starts[1:-1]))
    return [part - start for part, start in zip(parts, starts, strict=False)]


def draw_subset(store: RowStore, n_kept: int, n_classes: int) -> Block:
    """Return at most ``n_kept`` rows, with at least one of every class."""
    places = choose_rows(list(store.block_sizes), n_kept)
    subset = join_blocks(list(store.visit([partial(Block.take, rows=rows) for rows in places])))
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
