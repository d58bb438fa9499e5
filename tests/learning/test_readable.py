import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_ndtr

from dpplc.learning.readable import readable_tree
from dpplc.learning.readable.growth import description_length, place, short_forms
from dpplc.learning.readable.tree import Branch, Cut, as_gate, cuts, leaves, route, substitute
from dpplc.sampling.probit import SignedRows, fit_plane
from tests.support.large import wedge

RNG = np.random.default_rng(0)
X = RNG.uniform(-2, 2, (1500, 3))
NOISE = RNG.standard_normal(len(X))


def test_a_plane_is_the_mode_under_its_own_ridge():
    signed = X * np.sign(X @ [2, -1, 0] + NOISE)[:, None]
    plane = fit_plane(SignedRows(signed, np.ones(len(signed))))
    mode = minimize(lambda w: 0.5 * plane.ridge @ w**2 - log_ndtr(signed @ w).sum(), np.zeros(3)).x
    assert np.all(np.abs(plane.weights - mode) < 0.5 * np.sqrt(plane.covariance.diagonal()))
    assert plane.ridge.argmax() == 2


@pytest.mark.parametrize("side", [1, -1])
def test_place_finds_what_trying_every_cut_does(side):
    rows = np.round(X[:60], 1)
    saving = side * rows[:, 1] + NOISE[:60]
    cut, net = place(rows, np.eye(3), saving)
    tried = [
        saving[sign * column > value].sum()
        for column in rows.T
        for sign in (1, -1)
        for value in np.unique(sign * column)[:-1]
    ]
    assert saving[cut.goes_right(rows)].sum() == pytest.approx(max(tried))
    assert net == pytest.approx(max(tried) - description_length(cut, 60))


def test_constant_rows_cannot_be_cut():
    assert place(np.ones((5, 2)), np.eye(2), NOISE[:5]) is None


def test_short_forms_keep_the_largest_terms():
    forms = short_forms(np.array([1.0, -4, 0.5, 2]), np.ones(4, bool))
    assert np.array_equal(forms, [[0, 1, 0, 0], [0, 1, 0, -0.5], [-0.25, 1, 0, -0.5]])


def test_the_gate_routes_as_the_tree_does_and_equal_neighbours_join():
    first, second, third = (Cut(direction, 0.1) for direction in RNG.normal(size=(3, 3)))
    tree = Branch(first, Branch(second, 2, 0), Branch(third, 1, 3))
    assert np.array_equal(as_gate(tree, 3).route(X.astype(np.float32)), route(tree, X))
    assert leaves(substitute(tree, lambda leaf: leaf % 2)) == [0, 1]


def test_exclusive_or_is_one_cut_on_one_column():
    tree = readable_tree(X, X[:, 0] * X[:, 1] > 0, 12).tree
    (cut,) = cuts(tree)
    assert np.flatnonzero(cut.direction).tolist() in ([0], [1])
    assert cut.threshold == pytest.approx(0, abs=0.02)


def test_a_plane_of_whole_weights_is_that_of_repeats():
    rng = np.random.default_rng(0)
    X, counts = rng.standard_normal((80, 3)), rng.integers(1, 6, 80)
    signed = SignedRows.of(X, X[:, 0] > rng.standard_normal(80), counts)
    found = fit_plane(signed)
    expected = fit_plane(SignedRows(signed.rows.repeat(counts, 0), np.ones(counts.sum())))
    np.testing.assert_allclose(found.weights, expected.weights)
    assert found.cost == pytest.approx(expected.cost)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_heavy_rows_that_a_leaf_separates_do_not_send_its_plane_off():
    rng = np.random.default_rng(73)
    X, y = wedge(rng.choice([6, 40, 400]), rng.choice([2, 3, 8]), 73)
    for _ in range(8):
        assert len(leaves(readable_tree(X, y == 1, 12, rng.integers(1, 5000, len(X))).tree)) > 1
