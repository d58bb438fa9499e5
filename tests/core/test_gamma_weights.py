import numpy as np
import pytest
from scipy import special, stats

from dpplc._core.kernels.gamma_weights import piece_weights


@pytest.mark.parametrize("n_rows", [3, 5000])
def test_weights_match_the_products_of_densities_even_where_those_underflow(n_rows, vector_path):
    rng = np.random.default_rng(0)
    d, counts = 5, np.array([3.0, 1.0, 7.0])
    weights = rng.normal(size=d) + rng.normal(size=(3, d)) / np.sqrt(5 * n_rows)
    X = rng.normal(size=(n_rows, d))
    z = X @ weights[0] + rng.normal(size=n_rows)
    expected = special.softmax(np.log(counts) + stats.norm.logpdf(z, weights @ X.T).sum(axis=1))
    gammas, gram = np.log(counts)[None], (X.T @ X)[np.triu_indices(d)]
    piece_weights(weights, (z @ X)[None], gram[None], np.empty((3, d + len(gram))), gammas)
    np.testing.assert_allclose(gammas[0], expected, rtol=1e-8)
