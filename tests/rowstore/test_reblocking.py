import numpy as np
import pytest

from dpplc.rowstore.blocks import Block, join_blocks, recut
from dpplc.rowstore.on_disk import sort_by_group
from tests.support.large import grouped_blocks


@pytest.mark.parametrize("sizes", [[100], [1, 99], [25] * 4, [1] * 100])
def test_recutting_keeps_the_rows_in_order(sizes):
    pieces = grouped_blocks([0, 7, 0, 60, 33, 0])
    blocks = list(recut(pieces, sizes))
    assert list(map(len, blocks)) == sizes
    assert join_blocks(blocks).digest() == join_blocks(pieces).digest()


def test_sorting_gives_each_block_its_run_of_a_stable_sort(tmp_path):
    generator = np.random.default_rng(0)
    groups = generator.integers(0, 40, 500).astype(np.int32)
    groups[generator.random(500) < 0.4] = 7  # larger than any block
    numbers = np.arange(500, dtype=np.int32)
    rows = Block(numbers[:, None].astype(np.float32), numbers, groups)
    blocks = sort_by_group(recut([rows], [125] * 4), 41, tmp_path)
    for block, run in zip(blocks, np.split(np.argsort(groups, kind="stable"), 4), strict=True):
        assert block.take(np.argsort(block.codes)).digest() == rows.take(np.sort(run)).digest()
