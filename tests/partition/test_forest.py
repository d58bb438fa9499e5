"""The leaves' fits, the search for a cut, and growth."""

import numpy as np
import pytest
from scipy.special import log_ndtr, ndtr, softmax

from dpplc._core.trees.cuts import best_cut
from dpplc.partition.forest.cuts import find_cut
from dpplc.partition.forest.growth import grow, stage_sizes
from dpplc.partition.forest.leaves import Leaves


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def labels(rng, margins):
    return rng.random(len(margins)) < ndtr(margins)


@pytest.mark.parametrize(("slope", "slack"), [(1.0, 0.1), (50.0, 0.25)])  # separable rows skew it
def test_a_fit_has_the_moments_of_the_true_posterior(rng, slope, slack):
    x = rng.standard_normal((30, 1), dtype=np.float32)
    y = labels(rng, slope * x[:, 0] + 0.3)
    grid = np.stack(np.meshgrid(*[np.linspace(-10, 10, 301)] * 2), axis=-1).reshape(-1, 2)
    signed = np.column_stack([x, np.ones(30)]) * np.where(y, 1, -1)[:, None]
    mass = softmax(log_ndtr(grid @ signed.T).sum(axis=1) - np.square(grid / 2).sum(axis=1) / 2)
    covariance = np.cov(grid.T, aweights=mass, bias=True)

    fit = Leaves(x, y, sigma=2.0)
    assert np.all(np.abs(fit.means[0] - mass @ grid) < 0.02 * np.sqrt(covariance.diagonal()))
    np.testing.assert_allclose((fit.roots[0] ** 2).sum(axis=0), covariance.diagonal(), rtol=slack)


@pytest.mark.usefixtures("vector_path")
@pytest.mark.parametrize("n_columns", [3, 15, 16, 40])
def test_a_fit_balances_its_rows_against_its_prior(rng, n_columns):
    X = rng.standard_normal((701, n_columns), dtype=np.float32)
    fit = Leaves(X, labels(rng, X[:, 0] - X[:, -1]), sigma=0.5)
    leaf = fit[0]
    np.testing.assert_allclose(leaf.slopes @ leaf.rows, fit.means[0] / 0.25, atol=0.05)
    precision = (leaf.rows.T * leaf.curvatures) @ leaf.rows + np.eye(n_columns + 1) / 0.25
    np.testing.assert_allclose(
        leaf.root @ precision @ leaf.root.T, np.eye(n_columns + 1), atol=0.01
    )


def test_a_column_that_matters_gets_a_wider_prior(rng):
    X = rng.standard_normal((500, 10), dtype=np.float32)
    variances = Leaves(X, labels(rng, 3 * X[:, 4]), sigma=None).variances
    assert variances[4] > 3 * np.delete(variances[:-1], 4).max()


def test_histograms_find_the_cut_that_trying_each_edge_finds(rng):
    positions = rng.standard_normal((4, 200), dtype=np.float32)
    gradients = rng.standard_normal((200, 5), dtype=np.float32)
    weights = rng.dirichlet(np.ones(200)).astype(np.float32)
    edges = positions[:, :8].copy()

    def score(candidate, edge):
        left = positions[candidate] <= edge
        share = weights[left].sum()
        allowed = 0.2 <= share <= 0.8 and 5 <= left.sum() <= 195
        return allowed and np.square(gradients[left].sum(axis=0)).sum() / (share * (1 - share))

    expected = max((score(c, edge), c, edge) for c in range(4) for edge in edges[c])
    found, candidate, threshold = best_cut(positions, edges, gradients, weights, 5, 0.2)
    assert (found, candidate) == (pytest.approx(expected[0], rel=1e-5), expected[1])
    above = positions[candidate][positions[candidate] > expected[2]].min()
    assert threshold == pytest.approx((expected[2] + above) / 2)


def test_a_cut_follows_an_oblique_bend(rng):
    X = rng.standard_normal((4000, 6), dtype=np.float32)
    bend = np.full(6, 6**-0.5)
    cut = find_cut(Leaves(X, labels(rng, 3 * np.abs(X @ bend) - 2), None)[0], rng)
    assert abs(cut.direction @ bend) > 0.95
    np.testing.assert_array_equal(cut.goes_right, X @ cut.direction > cut.threshold)
    assert cut.spread == pytest.approx(1, abs=0.05)


def test_a_leaf_of_one_class_or_one_point_is_not_cut(rng):
    X = rng.standard_normal((100, 2), dtype=np.float32)
    assert find_cut(Leaves(X, np.ones(100, bool), None)[0], rng) is None
    assert find_cut(Leaves(0 * X, np.arange(100) < 50, None)[0], rng) is None


def test_each_stage_routes_rows_to_the_leaves_that_were_fitted(rng):
    X = rng.standard_normal((600, 3), dtype=np.float32)
    leaves, sizes = Leaves(X, labels(rng, X[:, 0] * X[:, 1]), None), []
    for gate in grow(leaves, 20, rng):
        sizes.append(gate.n_groups)
        for j in range(len(leaves)):
            rows = leaves[j].rows[:, :-1] * leaves[j].signs[:, None]
            assert set(gate.route(rows)) == {j}
    assert sizes == [1, *stage_sizes(20)]


@pytest.mark.parametrize("max_groups", [1, 2, 3, 4, 7, 128, 10**6])
def test_sizes_rise_to_the_limit(max_groups):
    sizes = [1, *stage_sizes(max_groups)]
    assert sizes == sorted(set(sizes))
    assert sizes[-1] == max_groups
