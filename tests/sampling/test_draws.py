import numpy as np
import pytest

from dpplc.sampling.posterior import DrawBuffer


@pytest.mark.parametrize(
    ("counts", "chains", "n_draws"),
    [((9, 9), [0, 1], 9), ((9, 2, 0), [0], 9), ((0, 9, 7), [1, 2], 7), ((1, 9, 9), [1, 2], 9)],
)
def test_chains_cut_short_keep_as_many_draws_as_they_can(counts, chains, n_draws):
    draws = DrawBuffer(len(counts), 9, np.array([5]), 1)
    draws.by_draw["concentration"][:] = draws.by_draw["base_scale"][:] = 1
    for chain, count in enumerate(counts):
        draws.keep(chain, count, 10.0 * chain + np.arange(count)[:, None])
    expected = 10 * np.array(chains)[:, None] + np.arange(n_draws)
    np.testing.assert_array_equal(draws.posterior().group_weights()[..., 0, 0], expected)
