"""The leaves' fits, the search for a cut, and the votes of held-out rows."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_ndtr, ndtr, softmax

from dpplc._core.trees.growth import TreeGrower
from dpplc.learning.forest.settings import GrowthSettings
from dpplc.predictor.gates import TreeGate
from dpplc.sampling.probit import SignedRows, expectation_propagation

SETTLED = GrowthSettings(root_passes=25)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def labels(rng, margins):
    return rng.random(len(margins)) < ndtr(margins)


def grower(X, y, *, offsets=0.0, weights=1.0, sigma=None, settings=SETTLED, **given):
    """A tree that learns from every row, and votes on every row too."""
    n, rows = len(X), np.arange(len(X), dtype=np.int32)
    by_row = (np.broadcast_to(a, n).astype(np.float32) for a in (2.0 * y - 1, offsets, weights))
    picks = np.arange(X.shape[1], dtype=np.int32)
    n_seen, learned = given.get("n_seen", len(picks)), given.get("learned", rows)
    limits = given.get("most_fitted", n), 20
    how = sigma, settings, 7, given.get("edges")
    return TreeGrower(X, picks, n_seen, *by_row, learned, rows, *limits, *how)


def grow(tree, *sizes):
    return tree.grow(np.array(sizes, np.int64))


def leaf_votes(X, y, sigma, new):
    """What plain expectation propagation on these rows says of new ones."""
    new, width = np.column_stack([new, np.ones(len(new))]), X.shape[1] + 1
    signed = SignedRows.of(X, y, None)
    precision, shift = expectation_propagation(signed, np.zeros(width), np.full(width, sigma))
    covariance = np.linalg.inv(precision + np.eye(width) / sigma**2)
    return ndtr(new @ covariance @ shift / np.sqrt(1 + (new @ covariance * new).sum(axis=1)))


@pytest.mark.parametrize("slope", [1.0, 50.0])
def test_a_root_votes_as_the_true_posterior_does_with_offsets_and_weights(rng, slope):
    x = rng.standard_normal((30, 1), dtype=np.float32)
    offsets, weights = rng.normal(size=30), rng.integers(1, 4, 30)
    y = labels(rng, slope * x[:, 0] + offsets)
    grid = np.stack(np.meshgrid(*[np.linspace(-10, 10, 301)] * 2), axis=-1).reshape(-1, 2)
    margins = grid @ np.column_stack([x, np.ones(30)]).T + offsets
    mass = softmax(log_ndtr(margins * (2 * y - 1)) @ weights - np.square(grid / 2).sum(axis=1) / 2)

    votes = grow(grower(x, y, offsets=offsets, weights=weights, sigma=2.0), 1)[2][0, 0]
    np.testing.assert_allclose(votes, mass @ ndtr(margins), atol=0.015)


@pytest.mark.usefixtures("vector_path")
@pytest.mark.parametrize("n_columns", [0, 3, 14, 15, 40])
def test_a_root_agrees_with_plain_expectation_propagation(rng, n_columns):
    X = rng.standard_normal((701, n_columns), dtype=np.float32)
    y = labels(rng, X[:, :2].sum(axis=1) + 0.5)
    votes = grow(grower(X, y, sigma=0.5), 1)[2][0, 0]
    np.testing.assert_allclose(votes, leaf_votes(X, y, 0.5, X), atol=0.003)


@pytest.mark.usefixtures("vector_path")
def test_votes_are_those_of_the_gate_and_of_each_leaf_fitted_alone(rng):
    X = rng.standard_normal((1300, 3), dtype=np.float32)
    y = labels(rng, 2 * X[:, 0] * X[:, 1])
    tree = grower(X, y, sigma=1.0)
    n_leaves, _, votes = grow(tree, 1, 2, 4, *[7] * 25)  # each stage takes one pass
    assert n_leaves[[0, 1, 2, -1]].tolist() == [1, 2, 4, 7]
    directions, thresholds, widths, children = tree.cuts()
    gate = TreeGate(directions, thresholds, 0 * thresholds, children)
    own = gate.route(X)
    by_leaf = [leaf_votes(X[own == j], y[own == j], 1.0, X) for j in range(7)]
    for softness, found in zip(SETTLED.softnesses, votes[-1], strict=True):
        soft = replace(gate, widths=np.maximum(widths[:, 0] * np.float32(softness), widths[:, 1]))
        rows, leaves, shares = soft.shares(X)
        expected = np.bincount(rows, shares * np.array(by_leaf)[leaves, rows])
        # A row skips the leaves that get under 1.5% of it.
        np.testing.assert_allclose(found, expected, atol=0.04)
        assert np.abs(found - expected).mean() < 0.002


def test_stages_do_not_depend_on_how_they_are_dealt_among_calls(rng):
    X = rng.standard_normal((500, 3), dtype=np.float32)
    y = labels(rng, X[:, 0] * X[:, 1])
    whole, stepped = grower(X, y), grower(X, y)
    votes = [grow(stepped, size)[2][0] for size in (1, 2, 4)]
    np.testing.assert_array_equal(grow(whole, 1, 2, 4)[2], votes)


def test_a_column_that_matters_gets_a_wider_prior(rng):
    X = rng.standard_normal((500, 10), dtype=np.float32)
    scales = grow(grower(X, labels(rng, 3 * X[:, 4])), 1)[1][0, 1]
    assert scales[4] > 2 * np.delete(scales[:-1], 4).max()


@pytest.mark.usefixtures("vector_path")
def test_a_cut_finds_where_the_hyperplane_changes(rng):
    X = rng.uniform(-1, 1, (3000, 4)).astype(np.float32)
    y = labels(rng, np.where(X[:, 2] > 0.3, 3, -3) * X[:, 0])
    tree = grower(X, y, settings=replace(SETTLED, axis_share=1, n_edges=64, n_oblique=0))
    grow(tree, 1, 2)
    (direction,), (threshold,), (width,), _ = tree.cuts()
    assert direction.tolist() == [0, 0, 1, 0]
    assert threshold == pytest.approx(0.3, abs=0.08)
    assert threshold == pytest.approx(
        (X[X[:, 2] < threshold, 2].max() + X[X[:, 2] > threshold, 2].min()) / 2
    )
    assert width.max() < 0.3 * X[:, 2].std()  # since the change is abrupt


def test_a_cut_has_the_exact_threshold_on_a_column_that_no_piece_sees(rng):
    X = rng.uniform(-1, 1, (700, 6)).astype(np.float32)
    y = X[:, 5] > 0.83
    tree = grower(X, y, settings=replace(SETTLED, axis_share=1), n_seen=1)
    _, priors, votes = grow(tree, 1, 2, 2, 2)
    (direction,), (threshold,), (width,), _ = tree.cuts()
    below, above = X[~y, 5].max(), X[y, 5].min()
    assert direction.tolist() == [0, 0, 0, 0, 0, 1] and priors.shape[2] == 2
    assert threshold == pytest.approx((below + above) / 2, rel=1e-3)
    assert width == pytest.approx([0, (above - below) / 2], rel=1e-3)
    assert np.all((votes[-1] > 0.5) == y)


def test_a_cut_across_a_gradual_change_stays_soft(rng):
    X = rng.uniform(-1, 1, (3000, 2)).astype(np.float32)
    tree = grower(X, labels(rng, 2 * X[:, 1]), settings=replace(SETTLED, axis_share=1), n_seen=0)
    grow(tree, 1, 2)
    assert tree.cuts()[2][0, 0] == pytest.approx(X[:, 1].std(), rel=1e-4)


def test_edges_give_each_level_a_leaf_and_an_empty_one_their_mean(rng):
    x, level = rng.standard_normal(6000), rng.integers(1, 13, 6000)
    slopes = np.append(np.nan, np.linspace(0.5, 2.5, 12))
    y = labels(rng, slopes[level] * x)
    level[:300], edges = 0, np.arange(12, dtype=np.float32) + 0.5
    X, learned = np.float32([x, level]).T.copy(), np.arange(300, 6000, dtype=np.int32)
    settings = replace(SETTLED, mean_step=0.7)
    tree = grower(X, y, settings=settings, n_seen=1, edges=edges, learned=learned)
    n_leaves, ((center, scales),), votes = grow(tree, 1)
    assert n_leaves.tolist() == [13] and np.sort(tree.cuts()[1]).tolist() == edges.tolist()
    assert (center[0], scales[0]) == pytest.approx((1.5, slopes[1:].std()), abs=0.2)
    assert np.abs(votes[0, 0] - ndtr(slopes[level] * x))[300:].mean() < 0.025
    new = ndtr(np.outer(x[:300], slopes[1:])).mean(axis=1)
    assert np.abs(votes[0, 0, :300] - new).mean() < 0.025


def test_a_large_leaf_is_fitted_to_its_first_rows(rng):
    X = rng.standard_normal((900, 2), dtype=np.float32)
    y, order = labels(rng, X[:, 0]), rng.permutation(900).astype(np.int32)
    votes = grow(grower(X, y, sigma=1.0, learned=order, most_fitted=100), 1)[2][0, 0]
    np.testing.assert_allclose(
        votes, leaf_votes(X[order[:100]], y[order[:100]], 1.0, X), atol=0.003
    )


def test_a_cut_follows_an_oblique_bend(rng):
    X = rng.standard_normal((4000, 6), dtype=np.float32)
    bend = np.full(6, 6**-0.5)
    tree = grower(X, labels(rng, 3 * np.abs(X @ bend) - 2))
    grow(tree, 1, 2)
    assert abs(tree.cuts()[0][0] @ bend) > 0.95


def test_a_leaf_of_one_class_or_one_point_is_not_cut(rng):
    X = rng.standard_normal((100, 2), dtype=np.float32)
    for rows, y in ((X, np.ones(100, bool)), (0 * X, np.arange(100) < 50)):
        assert grow(grower(rows, y), 1, 2)[0].tolist() == [1, 1]
