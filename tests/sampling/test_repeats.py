"""Merging the rows that repeat within a group."""

from dataclasses import replace

import numpy as np
import pytest

from dpplc._core.kernels.rowpass import Kind
from dpplc.rowstore.blocks import Block, Grouping
from dpplc.sampling.repeats import merge_repeats
from dpplc.sampling.shards import Request

N_GROUPS = 7


@pytest.mark.parametrize("has_offset", [False, True])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_merged_rows_are_fewer_and_have_the_same_sums(is_weighted, has_offset):
    rng = np.random.default_rng(0)
    block = Block(
        X=rng.integers(-1, 2, (2000, 3)).astype(np.float32),
        codes=rng.integers(3, size=2000, dtype=np.int32),
        groups=rng.integers(N_GROUPS, size=2000, dtype=np.int32),
        weights=rng.uniform(0, 2, 2000).astype(np.float32) if is_weighted else None,
    )
    grouping, each = Grouping(None, N_GROUPS, has_offset=has_offset), np.arange(N_GROUPS + 1)
    plain, merged = grouping.pack(1, block), replace(grouping, merges_repeats=True).pack(1, block)
    distinct = np.unique(np.column_stack([block.X, block.codes == 1, block.groups]), axis=0)
    assert merged.outline.sizes.sum() == len(distinct)
    assert merged.outline.totals == pytest.approx(np.bincount(block.groups, block.weights))
    groups, w = each[:-1].astype(np.int32), rng.normal(size=(N_GROUPS, 4 - has_offset))
    request = Request(Kind.WHOLE_GRADIENT, 0, each, groups, groups, w.astype(np.float32))
    np.testing.assert_allclose(
        merged.sums(request, 0).sums, plain.sums(request, 0).sums, rtol=1e-5, atol=1e-3
    )


def test_rows_are_left_alone_if_few_repeat():
    assert merge_repeats([np.arange(100).clip(5)], None) is None


def test_rows_that_share_a_key_but_differ_stay_apart():
    kept, totals = merge_repeats([2**24 + np.array([0, 0, 0, 1])], None)  # equal in float32
    assert (kept.tolist(), totals.tolist()) == ([0, 3], [3, 1])
