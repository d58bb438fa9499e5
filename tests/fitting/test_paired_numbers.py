"""Whole numbers of few values are paired, as categories are."""

import functools

import numpy as np
import pytest
from scipy import sparse
from scipy.special import ndtr, ndtri

import dpplc
from tests.support.examples import log_loss

TREND = 0.15


@functools.cache
def calendar():
    """A month, a day and a year. Each date has its own effect, and the months also rise."""
    rng = np.random.default_rng(0)
    X = rng.integers([1, 1, 2000], [13, 29, 2010], (24_000, 3)).astype(float)
    dates = rng.normal(size=(12, 28))
    dates -= dates.mean(axis=0) + dates.mean(axis=1, keepdims=True) - dates.mean()
    truth = ndtr(dates[tuple(X.T[:2].astype(int) - 1)] + TREND * (X[:, 0] - 6.5))
    return X, rng.random(len(X)) < truth, truth


@functools.cache
def fitted():
    X, y, _ = calendar()
    return dpplc.fit(X[:20_000], y[:20_000], random_state=0)


def paired(model):
    return {frozenset(pair) for pair in model._state.terms.sources.tolist() if pair[1] >= 0}


def scores(model, rows):
    return ndtri(model.predict_proba(np.array(rows, float))[:, 1])


def test_each_date_gets_its_effect_and_an_idle_pair_little():
    X, y, truth = (part[20_000:] for part in calendar())
    assert log_loss(fitted(), X, y) < -1.03 * np.log(np.where(y, truth, 1 - truth)).mean()
    by_year = scores(fitted(), [[5, 5, year] for year in range(2000, 2010)])
    assert by_year.std() < 0.15


def test_a_curve_has_all_of_the_main_effect():
    curve = fitted().curve(0)
    assert curve.x.tolist() == list(range(1, 13)) and not curve.special
    np.testing.assert_allclose(curve.effect, TREND * (curve.x - 6.5), atol=0.12)


@pytest.mark.parametrize(("month", "effect"), [(np.nan, 0), (6.5, 0), (40, 5.5 * TREND)])
def test_a_value_that_training_lacked_gets_its_curve_alone(month, effect):
    found = scores(fitted(), [[month, day, 2005] for day in range(1, 29)])
    assert abs(found.mean() - effect) < 0.08 and found.std() < 0.12


def test_decimals_and_monotone_columns_are_not_paired():
    X, y, _ = calendar()
    assert frozenset([0, 1]) in paired(fitted())
    for model in [dpplc.fit(X, y, monotone={0: 1})] + [
        dpplc.fit(X * [u, 1, 1], y) for u in (0.1, 1e-5)
    ]:
        assert not any(0 in pair for pair in paired(model))


def test_a_wide_model_with_pairs_scores_sparse_rows():
    X, y, _ = (part[:4000] for part in calendar())
    X = np.hstack([X, np.random.default_rng(0).random((4000, 130)) < 0.3])
    model = dpplc.fit(X, y, n_parses=1, random_state=0)
    assert paired(model)
    found = model.predict_proba(sparse.csr_array(X[:50]))
    np.testing.assert_array_equal(found, model.predict_proba(X[:50]))
