import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_ndtr

from dpplc._core.trees.planes import ProbitRows
from dpplc.learning.readable import readable_tree
from dpplc.learning.readable.growth import description_length, place, short_forms
from dpplc.learning.readable.tree import Branch, Cut, as_gate, cuts, leaves, route, substitute
from dpplc.sampling.probit import derivatives
from tests.support.large import wedge

RNG = np.random.default_rng(0)
X = RNG.uniform(-2, 2, (1500, 3)).astype(np.float32)
ALL = np.arange(len(X), dtype=np.int32)
NOISE = RNG.standard_normal(len(X))


@pytest.mark.usefixtures("vector_path")
def test_a_plane_is_the_mode_under_its_own_ridge_with_the_evidence_of_laplace():
    offsets, some = NOISE[::-1], ALL[::2].copy()
    signs = np.sign(X @ [2, -1, 0] + 1 + offsets + NOISE)
    rows = ProbitRows(X, signs > 0, None, offsets)
    plane, wide = rows.fit(some), np.column_stack([X, np.ones(len(X))])

    def losses(weights):
        return -log_ndtr(signs * (wide @ weights + offsets))

    mode = minimize(lambda w: 0.5 * plane.ridge @ w**2 + losses(w)[some].sum(), np.zeros(4)).x
    assert np.all(np.abs(plane.weights - mode) < 0.5 * np.sqrt(plane.covariance.diagonal()))
    assert plane.ridge.argmax() == 2
    np.testing.assert_allclose(rows.losses(plane), losses(plane.weights), rtol=1e-4, atol=1e-6)
    assert plane.loss == pytest.approx(losses(plane.weights)[some].sum())
    curvatures = derivatives(signs * (wide @ plane.weights + offsets))[1][some]
    precision = wide[some].T * curvatures @ wide[some] + np.diag(plane.ridge)
    np.testing.assert_allclose(plane.covariance, np.linalg.inv(precision), rtol=0.02, atol=1e-5)
    volume = np.linalg.slogdet(precision)[1] - np.log(plane.ridge).sum()
    prior = np.sum(0.75 * plane.ridge - 1 - np.log(0.75 * plane.ridge))
    expected = (plane.ridge @ plane.weights**2 + volume + prior) / 2
    assert plane.complexity == pytest.approx(expected, abs=0.1)


def test_a_plane_is_fitted_only_to_rows_that_exist():
    with pytest.raises(IndexError):
        ProbitRows(X, NOISE > 0).fit(ALL + 1)


@pytest.mark.parametrize("side", [1, -1])
def test_place_finds_what_trying_every_cut_does(side):
    rows = np.round(X[:60], 1)
    saving = side * rows[:, 1] + NOISE[:60]
    cut, net = place(rows, ALL[:60], np.eye(3), saving)
    tried = [
        saving[sign * column > value].sum()
        for column in rows.T
        for sign in (1, -1)
        for value in np.unique(sign * column)[:-1]
    ]
    assert saving[cut.goes_right(rows)].sum() == pytest.approx(max(tried))
    assert net == pytest.approx(max(tried) - description_length(cut, 60))


def test_constant_rows_cannot_be_cut():
    assert place(np.ones((5, 2), np.float32), ALL[:5], np.eye(2), NOISE[:5]) is None


def test_short_forms_keep_the_largest_terms():
    forms = short_forms(np.array([1.0, -4, 0.5, 2]), np.ones(4, bool))
    assert np.array_equal(forms, [[0, 1, 0, 0], [0, 1, 0, -0.5], [-0.25, 1, 0, -0.5]])


def test_the_gate_routes_as_the_tree_does_and_equal_neighbours_join():
    first, second, third = (Cut(direction, 0.1) for direction in RNG.normal(size=(3, 3)))
    tree = Branch(first, Branch(second, 2, 0), Branch(third, 1, 3))
    assert np.array_equal(as_gate(tree, 3).route(X), route(tree, X))
    assert leaves(substitute(tree, lambda leaf: leaf % 2)) == [0, 1]


def test_exclusive_or_is_one_cut_on_one_column():
    tree = readable_tree(X, X[:, 0] * X[:, 1] > 0, 12).tree
    (cut,) = cuts(tree)
    assert np.flatnonzero(cut.direction).tolist() in ([0], [1])
    assert cut.threshold == pytest.approx(0, abs=0.02)


def test_a_plane_of_whole_weights_is_that_of_repeats():
    rng = np.random.default_rng(0)
    X, counts = rng.standard_normal((80, 3)), rng.integers(1, 6, 80)
    positive = X[:, 0] > rng.standard_normal(80)
    found = ProbitRows(X, positive, counts).fit()
    expected = ProbitRows(X.repeat(counts, 0), positive.repeat(counts)).fit()
    np.testing.assert_allclose(found.weights, expected.weights, atol=1e-6)
    assert found.cost == pytest.approx(expected.cost)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_heavy_rows_that_a_leaf_separates_do_not_send_its_plane_off():
    rng = np.random.default_rng(73)
    X, y = wedge(rng.choice([6, 40, 400]), rng.choice([2, 3, 8]), 73)
    for _ in range(8):
        assert len(leaves(readable_tree(X, y == 1, 12, rng.integers(1, 5000, len(X))).tree)) > 1
