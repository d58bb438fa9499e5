"""Shared terms against the exact mode of their posterior, and the variances that they learn."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_ndtr, ndtr

from dpplc._core.trees.backfitting import Backfitter, Component, TermKind
from dpplc.partition.forest.binning import BinnedRows, bin_feature, bin_pairs
from dpplc.partition.forest.settings import TermSettings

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
    terms += bin_pairs(terms[2:], 100, lambda job, items: list(map(job, items)))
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
