"""Moves rows between blocks while holding only about one block in memory."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from dpplc.fitting.blocks import Block, join_blocks
from dpplc.fitting.scratch import ScratchList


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


def sort_by_group(
    blocks: Iterable[Block], n_groups: int, scratch_dir: Path | None
) -> Iterator[Block]:
    """Yield blocks of the same sizes, each with the rows of a range of the given groups.

    This is an external counting sort. Each block is sorted and written out; each new block then
    takes the next run of rows from every one of them.
    """
    with ScratchList[Block](scratch_dir) as runs, ScratchList[np.ndarray](scratch_dir) as places:
        group_sizes = np.zeros(n_groups, np.int64)
        for block in blocks:
            runs.append(block.take(np.argsort(_groups(block), kind="stable")))
            np.add.at(group_sizes, _groups(block), 1)
        next_place = np.cumsum(group_sizes) - group_sizes
        for run in runs:
            groups = _groups(run)
            places.append(next_place[groups] + np.arange(len(run)) - groups.searchsorted(groups))
            np.add.at(next_place, groups, 1)
        stop = 0
        for size in [len(run) for run in runs]:
            start, stop = stop, stop + size
            rows = (np.arange(*place.searchsorted([start, stop])) for place in places)
            yield join_blocks([run.take(taken) for run, taken in zip(runs, rows, strict=True)])


def _groups(block: Block) -> np.ndarray:
    assert block.groups is not None
    return block.groups
