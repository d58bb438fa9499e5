from dataclasses import replace

import numpy as np
import pytest

from dpplc.errors import Error
from dpplc.predictor.gates import MAX_DEPTH, GivenGate, NearestGate, TreeGate
from dpplc.predictor.warp import Warp
from tests.support.predictors import naive_columns, naive_weights, random_tree, random_warp


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def chain_of_cuts(n_cuts, width=0.0):
    """Cut i sends x <= i to group i."""
    children = np.column_stack([~np.arange(n_cuts), np.arange(1, n_cuts + 1)]).astype(np.int32)
    children[-1, 1] = ~n_cuts
    ones = np.ones(n_cuts, np.float32)
    return TreeGate(ones[:, None], np.arange(n_cuts, dtype=np.float32), width * ones, children)


def dense_shares(gate, X):
    weights = np.zeros((len(X), gate.n_groups))
    rows, groups, shares = gate.shares(X)
    np.add.at(weights, (rows, groups), shares)
    np.testing.assert_allclose(weights, naive_weights(gate, X, None, gate.n_groups), atol=1e-12)
    return weights


def test_a_row_on_a_hard_cut_goes_left():
    X = np.float32([[-5], [0], [0.5], [2], [9]])
    assert chain_of_cuts(3).route(X).tolist() == [0, 0, 1, 2, 3]


def test_a_soft_cut_shares_only_the_rows_within_its_width():
    weights = dense_shares(chain_of_cuts(1, width=2.0), np.float32([[-2], [-1], [0], [1], [3]]))
    np.testing.assert_allclose(weights[:, 1], [0, 5 / 32, 1 / 2, 27 / 32, 1])


@pytest.mark.parametrize("n_columns", [1, 8, 19])
@pytest.mark.usefixtures("vector_path")
def test_routing_is_sharing_with_hard_cuts(rng, n_columns):
    gate = random_tree(rng, n_columns, 25)
    X = rng.standard_normal((300, n_columns), dtype=np.float32)
    np.testing.assert_allclose(dense_shares(gate, X).sum(axis=1), 1)
    hard = replace(gate, widths=0 * gate.widths)
    np.testing.assert_array_equal(gate.route(X), dense_shares(hard, X).argmax(axis=1))


@pytest.mark.parametrize("children", [[[0, -1], [-2, -3]], [[1, 1], [-1, -2]], [[2, -1], [-2, -3]]])
def test_children_that_are_not_a_tree_are_refused(children):
    with pytest.raises(Error, match="child of one earlier cut"):
        replace(chain_of_cuts(2), children=np.int32(children))


def test_a_tree_too_deep_for_the_kernel_is_refused():
    assert chain_of_cuts(MAX_DEPTH).depth == MAX_DEPTH
    with pytest.raises(Error, match="levels"):
        chain_of_cuts(MAX_DEPTH + 1)


def test_rows_of_another_width_are_refused(rng):
    with pytest.raises(Error, match="columns"):
        chain_of_cuts(2).route(np.zeros((3, 2), np.float32))
    with pytest.raises(Error, match="feature"):
        random_warp(rng, 50, 9).transform(np.zeros((3, 1), np.float32))


@pytest.mark.usefixtures("vector_path")
def test_the_nearest_point_is_the_first_of_a_tie(rng):
    points = rng.integers(0, 4, (300, 3)).astype(np.float32)
    X = rng.integers(0, 7, (200, 3)).astype(np.float32) / 2
    expected = np.square(X[:, None] - points).sum(axis=2).argmin(axis=1)
    np.testing.assert_array_equal(
        NearestGate(points, np.arange(300, dtype=np.int32)).route(X), expected
    )


def test_unseen_weights_must_be_shares():
    with pytest.raises(Error, match="sum to 1"):
        GivenGate(3, np.float32([0.5, 0.6]))


@pytest.mark.usefixtures("vector_path")
def test_a_warp_is_its_sum_of_ramps(rng):
    warp, X = random_warp(rng, 4, 7), rng.standard_normal((300, 4), dtype=np.float32)
    np.testing.assert_allclose(warp.transform(X), naive_columns(warp, X), rtol=2e-7)


@pytest.mark.usefixtures("vector_path")
@pytest.mark.parametrize("sources", [range(19), range(3), [1, 0], []])
def test_a_warp_of_copies_gives_the_features_up_to_the_limit(sources):
    X = np.random.default_rng(0).standard_normal((300, 19), dtype=np.float32)
    X[:2] = [[-1e7], [1e7]]
    expected = X[:, list(sources)].clip(-1e6, 1e6)
    np.testing.assert_allclose(Warp.copies(sources).transform(X), expected, rtol=0, atol=1e-9)
