import numpy as np
import pytest
from scipy.special import ndtr

from dpplc._core.trees.draws import drawn_votes

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 5)).astype(np.float32)
ROWS, GROUPS, SHARES = RNG.integers(40, size=90), RNG.integers(6, size=90), RNG.random(90)


@pytest.mark.usefixtures("vector_path")
@pytest.mark.parametrize("n_draws", [1, 12, 37])
def test_votes_are_shares_of_each_draws_probit(n_draws):
    weights, offsets = RNG.normal(size=(n_draws, 6, 4)), RNG.normal(size=(40, n_draws))
    own, expected = weights[:, GROUPS], np.zeros_like(offsets)
    margins = np.einsum("ia,sia->is", X[ROWS, :3], own[..., :3]) + own[..., 3].T + offsets[ROWS]
    np.add.at(expected, ROWS, SHARES[:, None] * ndtr(margins))
    found = drawn_votes(X, ROWS, GROUPS, SHARES, weights, offsets)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-20)


def test_a_group_that_has_no_weights_is_refused():
    with pytest.raises(IndexError):
        drawn_votes(X, ROWS, GROUPS, SHARES, np.zeros((2, 5, 4)), np.zeros((40, 2)))
