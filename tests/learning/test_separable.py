import numpy as np
import pytest
from scipy.optimize import linprog

import dpplc
from dpplc.learning.separable import parse_separable


def xor(rng, n_rows):
    X = rng.uniform(-1, 1, (n_rows, 2))
    return X + rng.normal(0, 0.01, X.shape), X[:, 0] * X[:, 1] > 0


def moons(rng, n_rows):
    angle, y = rng.uniform(0, np.pi, n_rows), rng.random(n_rows) < 0.5
    upper = np.column_stack([np.cos(angle), np.sin(angle)])
    return np.where(y[:, None], [1, 0.5] - upper, upper) + rng.normal(0, 0.15, upper.shape), y


def noise(rng, n_rows):
    """Coarse values and random labels, so that many equal rows disagree."""
    return rng.integers(0, 15, (n_rows, 2)), rng.random(n_rows) < 0.4


def is_separable(X, y):
    signed = np.column_stack([X, np.ones(len(X))]) * np.where(y, 1, -1)[:, None]
    return linprog(np.zeros(3), -signed, -np.ones(len(X)), bounds=(None, None)).success


@pytest.mark.parametrize("make", [xor, moons, noise])
def test_groups_are_disjoint_complete_two_class_and_separable(make):
    rng = np.random.default_rng(0)
    X, y = make(rng, 2000)
    X = X.astype(np.float32)
    parse = parse_separable(X, y, 100, rng)
    groups, sides = np.divmod(parse.cells(X), 2)
    # One group for each row makes the groups disjoint and complete.
    assert groups.shape == y.shape
    assert set(groups) == set(range(len(parse.planes)))
    assert 10 <= len(parse.planes) <= 100
    for group in range(len(parse.planes)):
        kept = (groups == group) & (sides == y)
        assert set(y[kept]) == {False, True}
        assert is_separable(X[kept], y[kept])


@pytest.mark.parametrize("make", [xor, moons])
def test_leftovers_and_test_error_are_small(make):
    X, y = make(np.random.default_rng(1), 4000)
    model = dpplc.fit(X[:2000], y[:2000], parser="separable", random_state=0)
    assert np.mean(model.predict(X[2000:]) != y[2000:]) <= 0.05
    for member in model._state.members[0]:
        assert member.gate.n_leftovers <= 0.05 * 2000
    assert {posterior.group_sizes.sum() for posterior in model.posteriors} == {2000}


def test_a_copy_with_the_other_label_is_a_counted_leftover():
    X = np.repeat(np.arange(20.0), 3)[:, None]
    y = X[:, 0] >= 10
    y[[0, 30, 59]] ^= True
    model = dpplc.fit(X, y, parser="separable", n_parses=1, random_state=0)
    assert model._state.members[0][0].gate.n_leftovers == 3


def test_copies_of_a_row_vote_by_their_weights():
    X = np.repeat(np.array([[0.0], [1.0]], np.float32), 3, axis=0)
    y, weights = np.array([1, 1, 0, 0, 0, 1], bool), np.array([1, 1, 5] * 2, np.float32)
    parse = parse_separable(X, y, 1, np.random.default_rng(0), weights)
    assert (parse.cells(X) % 2).tolist() == [0, 0, 0, 1, 1, 1]


def columns_seen(X, y):
    model = dpplc.fit(X, y, parser="separable", n_parses=1, n_draws=2, n_warmup=0, random_state=0)
    return model._state.members[0][0].warp.sources.tolist()


@pytest.mark.filterwarnings("ignore::dpplc.ConvergenceWarning")
def test_a_wide_table_keeps_the_features_that_matter():
    X = np.random.default_rng(0).standard_normal((500, 400))
    seen = columns_seen(X, X[:, [7, 200, 399]].sum(axis=1) > 0)
    assert {7, 200, 399} <= set(seen)
    assert len(seen) <= 64


@pytest.mark.filterwarnings("ignore::dpplc.ConvergenceWarning")
def test_a_long_table_keeps_a_feature_that_only_switches_the_sign():
    X = np.random.default_rng(0).standard_normal((6000, 100))
    assert columns_seen(X, X[:, 0] * X[:, 1] + X[:, 2:].sum(axis=1) / 10 > 0) == list(range(100))
