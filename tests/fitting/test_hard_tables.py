"""Awkward tables, through the public fit with its defaults."""

import numpy as np
import pytest
from scipy.special import ndtr

import dpplc


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def probit_table(rng, n_rows, n_columns=3):
    """Rows, labels and true probabilities; the first two columns matter."""
    X = rng.standard_normal((n_rows, n_columns))
    truth = ndtr(2 * X[:, 0] - X[:, 1])
    return X, rng.random(n_rows) < truth, truth


def fit(X, y, **options):
    return dpplc.fit(X, y, random_state=0, n_jobs=1, **options)


def probabilities(model, X):
    found = model.predict_proba(X)
    assert found.shape == (len(X), len(model.classes))
    assert np.all((found >= 0) & (found <= 1))
    np.testing.assert_allclose(found.sum(axis=1), 1)
    return found


def miss(model, X, truth):
    return np.abs(probabilities(model, X)[:, 1] - truth).mean()


def test_perfect_separation(rng):
    X = rng.standard_normal((400, 3))
    y = X[:, 0] > 0
    X[:, 0] += np.where(y, 0.5, -0.5)
    assert miss(fit(X[:200], y[:200]), X[200:], y[200:]) < 0.01


def test_constant_duplicate_and_collinear_columns(rng):
    X, y, truth = probit_table(rng, 1200)
    X = np.column_stack([X, np.full(len(X), 7.0), X[:, 0], X[:, 0] - 3 * X[:, 1]])
    assert miss(fit(X[:600], y[:600]), X[600:], truth[600:]) < 0.04


@pytest.mark.filterwarnings("ignore::dpplc.errors.DataWarning")
@pytest.mark.parametrize("parser", ["tree", "separable"])
def test_only_constant_columns_give_the_base_rate(parser):
    model = fit(np.ones((200, 2)), np.arange(200) % 4 == 0, parser=parser)
    assert miss(model, np.ones((1, 2)), 0.25) < 0.02


@pytest.mark.parametrize("seed", range(8))
def test_terms_are_not_taken_back_from_parses_that_do_not_hold_them(seed):
    y, X = np.arange(460) % 2, np.random.default_rng(0).standard_normal((460, 300))
    X[:, 150:160] += 1.5 * y[:, None]  # the least error is 0.9%
    model = dpplc.fit(X[:60], y[:60], random_state=seed, n_jobs=1)
    assert np.mean(model.predict(X[60:]) != y[60:]) < 0.04


def test_more_columns_than_rows(rng):
    y = np.arange(460) % 2
    X = rng.standard_normal((460, 300))
    X[:, 150:160] += 1.5 * y[:, None]
    found = probabilities(fit(X[:60], y[:60]), X[60:])
    assert np.mean(found.argmax(axis=1) != y[60:]) < 0.15
    assert -np.log(found[np.arange(400), y[60:]]).mean() < 0.4


@pytest.mark.parametrize("parser", ["tree", "separable"])
def test_identical_rows_with_opposite_labels(rng, parser):
    X = rng.standard_normal((100, 3))
    model = fit(np.vstack([X, X]), np.repeat([0, 1], 100), parser=parser)
    assert miss(model, X, 0.5) < 0.03


def test_one_positive_in_a_thousand(rng):
    X = rng.standard_normal((2000, 4))
    found = probabilities(fit(X[:1000], np.arange(1000) == 0), X[1000:])[:, 1]
    assert 0.0002 < found.mean() < 0.004
    assert found.max() < 0.3


def test_a_rare_class_is_found(rng):
    X, y = rng.standard_normal((20_000, 3)), np.arange(20_000) % 1000 == 0
    X[y, 0] += 5
    found = probabilities(fit(X[:10_000], y[:10_000]), X[10_000:])[:, 1]
    assert np.median(found[y[10_000:]]) > 0.5
    assert found[~y[10_000:]].mean() < 0.001


def test_a_class_with_one_row(rng):
    misses = []
    for _ in range(4):  # one table's miss runs from 0.015 to 0.065
        X, y, truth = probit_table(rng, 600)
        labels = np.where(y, "yes", "no")
        labels[0] = "odd"
        found = probabilities(fit(X[:300], labels[:300]), X[300:])
        assert 0.0005 < found[:, 1].mean() < 0.02
        misses.append(np.abs(found[:, 2] - truth[300:]).mean())
    assert np.mean(misses) < 0.06


@pytest.mark.parametrize("parser", ["tree", "separable"])
def test_two_rows(parser):
    low, high = probabilities(fit([[0.0], [1.0]], [0, 1], parser=parser), [[0.0], [1.0]])[:, 1]
    assert 0.02 < low < 0.5 < high < 0.98


def test_scales_from_tiny_to_huge(rng):
    X, y, truth = probit_table(rng, 1200)
    X *= [1e-9, 1e9, 1]
    assert miss(fit(X[:600], y[:600]), X[600:], truth[600:]) < 0.04


def test_timestamps_that_differ_by_seconds(rng):
    seconds = rng.integers(0, 60, (400, 1))
    X, y = 1.7e9 + seconds, seconds[:, 0] >= 30
    assert miss(fit(X[:200], y[:200]), X[200:], y[200:]) < 0.03


def test_wild_outliers(rng):
    X, y, truth = probit_table(rng, 2000)
    X[:2, 0] = 1e12, -1e12
    model = fit(X[:1000], y[:1000])
    assert miss(model, X[1000:], truth[1000:]) < 0.04
    assert miss(model, [[1e300, 0, 0], [-1e300, 0, 0]], [1, 0]) < 0.1


def test_the_form_of_an_array_does_not_matter(rng):
    X, y, _ = probit_table(rng, 120)
    X = np.round(10 * X)
    expected = probabilities(fit(X, y, n_parses=2), X)
    read_only = X.copy()
    read_only.flags.writeable = False
    strided = np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3]
    for form in (X.astype(np.float32), X.astype(np.int16), read_only, strided, X.copy(order="F")):
        np.testing.assert_array_equal(probabilities(fit(form, y, n_parses=2), form), expected)


def test_a_single_column_and_a_single_row(rng):
    X = rng.uniform(-3, 3, (300, 1))
    model = fit(X, np.abs(X[:, 0]) < 1.5)
    assert miss(model, [[0.0]], 1) < 0.02
    assert miss(model, [[2.5]], 0) < 0.02


@pytest.mark.parametrize("rates", [(0.5, 0.5), (0.9, 0.1), (0.6, 0.3, 0.1)])
def test_pure_noise_gives_the_base_rate(rng, rates):
    X, y = rng.standard_normal((1200, 8)), rng.choice(len(rates), 600, p=rates)
    found = probabilities(fit(X[:600], y), X[600:])
    assert np.abs(found - np.bincount(y) / 600).mean() < 0.025
