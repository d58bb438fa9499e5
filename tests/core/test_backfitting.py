"""Shared terms against the exact mode of their posterior, and the variances that they learn."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import log_ndtr, ndtr

from dpplc._core.trees.backfitting import Backfitter, Component, TermKind
from dpplc.features.scaling import Scaling
from dpplc.features.sparse import SparseRows
from dpplc.learning.forest.binning import BinnedRows, bin_feature, bin_pairs
from dpplc.learning.forest.settings import TermSettings

HYPERPRIOR = np.tile([0.01, 1.0, 0.5], (len(TermKind), len(Component), 1))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def terms_of(columns, is_code):
    X = np.column_stack(columns).astype(np.float32)
    return [t for k in range(X.shape[1]) for t in bin_feature(X, is_code, TermSettings(), k)]


def fitted(terms, y, variances, weights=1.0, hyperprior=None):
    binned = BinnedRows(terms, len(y))
    signs, weights = (np.broadcast_to(a, len(y)).astype(np.float32) for a in (2.0 * y - 1, weights))
    fitter = Backfitter(binned, signs, weights, variances, 0.0)
    fitter.run(300 if hyperprior is None else 16, 0.0, hyperprior)
    return fitter, np.split(fitter.values, binned.starts[1:-1])


def prior_root(term, variances):
    """A matrix whose product with standard normals draws the term's values from its prior."""
    m = len(term.keys)
    if term.kind != TermKind.CURVE:
        return np.eye(m) * variances[Component.ROUGH] ** 0.5
    squares = np.maximum(np.arange(1, m), 2) ** 2.0
    spectrum = variances[Component.ROUGH] / (0.895 * squares)
    spectrum += variances[Component.SMOOTH] / (0.145 * squares**2)
    cosines = 2**0.5 * np.cos(np.pi * np.outer(np.arange(m) + 0.5, np.arange(1, m)) / m)
    return np.column_stack([term.keys * variances[Component.LINE] ** 0.5, cosines * spectrum**0.5])


@pytest.mark.usefixtures("vector_path")
def test_backfitting_reaches_the_mode_of_the_posterior(rng):
    a, b = rng.integers(3, size=(2, 400))
    x = np.round(rng.normal(size=400) + a).clip(-2, 4)
    twin = x + rng.integers(2, size=400)  # on which backfitting alone is slow
    y = rng.random(400) < ndtr(np.sin(x) + 0.5 * (a == b) - 0.3 * twin)
    weights = rng.choice([0, 0.5, 1, 3], 400)
    terms = terms_of([x, twin, a, b], [False, False, True, True])
    terms += bin_pairs(terms[2:], 100, TermSettings(), lambda job, items: list(map(job, items)))
    variances = rng.uniform(0.05, 0.5, (len(terms), 3))

    roots = [prior_root(term, own) for term, own in zip(terms, variances, strict=True)]
    design = np.hstack([root[term.cells] for term, root in zip(terms, roots, strict=True)])

    def cost(w):
        return w[1:] @ w[1:] / 2 - weights @ log_ndtr((2 * y - 1) * (w[0] + design @ w[1:]))

    mode = minimize(cost, np.zeros(1 + design.shape[1]), method="BFGS").x
    fitter, values = fitted(terms, y, variances, weights)
    sums = fitter.intercept + sum(v[term.cells] for v, term in zip(values, terms, strict=True))
    np.testing.assert_allclose(sums, mode[0] + design @ mode[1:], atol=2e-3)


def test_a_level_has_the_variance_that_its_rows_leave(rng):
    codes = np.repeat([0, 1, 2], [4, 40, 400])
    y = np.arange(len(codes)) % 2 == 0
    fitter, _ = fitted(terms_of([codes], [True]), y, np.full((1, 3), 0.5))
    np.testing.assert_allclose(fitter.spreads, 1 / (np.bincount(codes) * 2 / np.pi + 2), rtol=1e-3)


def test_the_variance_of_levels_is_learned_and_that_of_noise_shrinks(rng):
    real, noise = rng.integers(300, size=(2, 30_000))
    effects = rng.normal(0, 0.6, 300)
    variances = np.full((2, 3), 0.05)
    y = rng.random(30_000) < ndtr(effects[real])
    _, values = fitted(terms_of([real, noise], [True, True]), y, variances, hyperprior=HYPERPRIOR)
    assert variances[0, Component.ROUGH] == pytest.approx(effects.var(), rel=0.1)
    assert variances[1, Component.ROUGH] < 0.01
    assert np.corrcoef(values[0], effects)[0, 1] > 0.97


def test_a_curve_and_its_spikes_come_back(rng):
    x = rng.integers(-200, 200, 40_000) / 100
    y = rng.random(40_000) < ndtr(np.sin(2 * x) + 1.5 * (np.round(100 * x) % 50 == 0))
    curve, spikes = terms = terms_of([x], [False])
    _, values = fitted(terms, y, np.full((2, 3), 0.01), hyperprior=HYPERPRIOR)
    assert np.corrcoef(values[0], np.sin(2 * curve.keys))[0, 1] > 0.99
    assert set(np.round(100 * spikes.keys[np.argsort(-values[1])[:8]]) % 50) == {0}


def test_sparse_terms_reach_the_mode_too(rng):
    X = rng.integers(1, 5, (500, 6)) * (rng.random((500, 6)) < [0.1, 0.2, 1, 0.05, 0.1, 0.1])
    X[:, 1] = X[:, 1] > 0
    y = rng.random(500) < ndtr(X @ rng.normal(0, 0.4, 6))
    rows = SparseRows.scaled([csr_array(X)], Scaling(np.ones(6), np.full(6, 2.0)))
    terms = [t for k in range(6) for t in bin_feature(rows, np.zeros(6, bool), TermSettings(), k)]
    assert [term.rows is None for term in terms] == [k == 2 for k in range(6)]

    def in_full(term):
        cells = np.full(500, term.usual, np.int32)
        cells[np.s_[:] if term.rows is None else term.rows] = term.cells
        np.testing.assert_allclose(term.shares, np.bincount(cells) / 500)
        return replace(term, cells=cells, rows=None, usual=-1)

    weights = rng.choice([0, 1, 3], 500)
    found, expected = (
        fitted(own, y, np.full((6, 3), 0.3), weights)[0] for own in (terms, [*map(in_full, terms)])
    )
    assert found.intercept == pytest.approx(expected.intercept, abs=1e-3)
    np.testing.assert_allclose(found.values, expected.values, atol=1e-3)
    np.testing.assert_allclose(found.spreads, expected.spreads, rtol=1e-3)


@pytest.mark.parametrize("n_real", [4, 80])
def test_slopes_are_shrunk_by_how_many_columns_carry_the_signal(rng, n_real):
    """Against the exact mode under a normal prior whose variance is that of the true slopes."""
    X = rng.integers(2, size=(80, 1500))
    slopes = np.where(np.arange(80) < n_real, rng.normal(size=80), 0)
    slopes *= 2 / np.linalg.norm(slopes)
    y = rng.random(1500) < ndtr(slopes @ (X - 0.5))
    hyperprior = np.tile([0.05, 2.0, 8.0], (len(TermKind), len(Component), 1))
    terms, variances = terms_of(X, [False] * 80), np.full((80, 3), np.mean(slopes**2))
    learned, normal = (
        np.linalg.norm(np.diff(fitted(terms, y, variances.copy(), 1, how)[1]).ravel() - slopes)
        for how in (hyperprior, None)
    )
    assert learned < (0.6 if n_real == 4 else 1.1) * normal


def mixed_terms(rng, n_rows):
    """Terms of few cells and of many, so that each way of summing them is taken."""
    codes = [rng.integers(count, size=n_rows) for count in (3, 7, 40)]
    x = np.round(rng.normal(size=n_rows), 1)
    y = rng.random(n_rows) < ndtr(np.sin(2 * x) + (codes[0] == 1) - 0.02 * codes[2])
    terms = terms_of([x, *codes], [False, True, True, True])
    return sorted(terms, key=lambda term: term.kind), y


@pytest.mark.usefixtures("vector_path")
def test_a_logistic_link_reaches_its_own_mode(rng):
    terms, y = mixed_terms(rng, 9003)
    terms, signs = [term for term in terms if len(term.keys) < 16], 2.0 * y - 1
    variances, offsets = np.full((len(terms), 3), 0.2), rng.normal(size=len(y)).astype("f4")
    design = np.hstack([prior_root(term, variances[0])[term.cells] for term in terms])

    def cost(w):
        return (
            w[1:] @ w[1:] / 2
            + np.logaddexp(0, -2 * signs * (design @ w[1:] + w[0] + offsets)).sum()
        )

    mode = minimize(cost, np.zeros(1 + design.shape[1])).x
    rows = BinnedRows(terms, len(y)), signs.astype("f4"), np.ones(len(y), "f4")
    fitter = Backfitter(*rows, variances, 0.0, None, offsets, logits=2)
    fitter.run(100, 0.0, None)
    np.testing.assert_allclose(fitter.margins - offsets, mode[0] + design @ mode[1:], atol=2e-3)


@pytest.mark.usefixtures("vector_path")
def test_a_fit_that_starts_from_another_has_its_margins(rng):
    terms, y = mixed_terms(rng, 1500)
    variances = np.full((len(terms), 3), 0.2)
    first, _ = fitted(terms, y, variances)
    rows = BinnedRows(terms, len(y)), (2 * y - 1).astype("f4"), np.ones(len(y), "f4")
    second = Backfitter(*rows, variances, first.intercept, start=first)
    np.testing.assert_allclose(second.started_margins(), first.margins, atol=1e-4)
