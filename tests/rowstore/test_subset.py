import numpy as np
import pytest

from dpplc.chunks import choose_rows
from dpplc.rowstore.blocks import Block, draw_subset
from tests.support.training import store_of


def chosen(sizes, n_kept):
    starts = np.cumsum([0, *sizes[:-1]])
    parts = choose_rows(sizes, n_kept)
    assert all(np.all((rows >= 0) & (rows < n)) for rows, n in zip(parts, sizes, strict=True))
    return np.concatenate([rows + start for rows, start in zip(parts, starts, strict=True)])


@pytest.mark.parametrize("n_kept", [1, 70, 250, 600, 1000, 5000])
def test_the_choice_is_of_distinct_rows_wherever_blocks_end(n_kept):
    rows = chosen([1000], n_kept)
    assert len(np.unique(rows)) == len(rows) == min(n_kept, 1000)
    np.testing.assert_array_equal(chosen([1, 0, 400, 599, 0], n_kept), rows)


def test_rows_past_32_bits_are_chosen_without_being_listed():
    rows = chosen([2**33, 2**33], 1000)
    assert np.count_nonzero(rows >= 2**33) == 500
    assert rows.max() > 0.99 * 2**34


@pytest.mark.parametrize("n_rows", [9_000, 60_000])
def test_a_period_in_the_rows_does_not_bias_the_choice(n_rows):
    shares = np.bincount(chosen([n_rows], 6000) % 3) / 6000
    np.testing.assert_allclose(shares, 1 / 3, atol=4 * np.sqrt(2 / 9 / 6000))


def test_a_class_of_one_row_is_always_in_the_subset():
    codes = np.zeros(10_000, np.int32)
    codes[[17, 9_003]] = 1, 2
    rows = Block(np.arange(10_000, dtype=np.float32)[:, None], codes, None)
    store = store_of([rows.take(slice(5000)), rows.take(slice(5000, None))])
    subset = draw_subset(store, 20, 3)
    assert np.bincount(subset.codes).tolist() == [18, 1, 1]
    np.testing.assert_array_equal(codes[subset.X[:, 0].astype(int)], subset.codes)
