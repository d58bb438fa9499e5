"""Far codes, tiny values and a float32 copy of a table lose nothing."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtr

from tests.support.examples import log_loss, quick_fit

PARSERS = pytest.mark.parametrize("parser", ["tree", "scorecard"])
U, OTHER, DRAW = np.random.default_rng(0).normal(size=(3, 4000))
IS_CODED = OTHER < 0.25
BLURRED = {
    "most rows coded": (np.where(IS_CODED, 999_999_999, 40 + 10 * U), 1.5 * U * ~IS_CODED),
    "far from the zeros": (np.where(IS_CODED, 0, 1e9 + U), 1.5 * U * ~IS_CODED),
    "a far clump with a spread": (
        np.where(OTHER < -1, 1e5 + U, U),
        np.where(OTHER < -1, -U, U) * 1.5,
    ),
    "p-values": (10 ** (-20 * ndtr(U)), 1.5 * U),
    "huge": (np.exp(100 * U), 1.5 * U),
}


def excess_loss(x, margin, **options):
    """The log loss on new rows, as a multiple of the truth's."""
    y = 1 * (margin + DRAW > 0)
    model = quick_fit(x[:2500, None], y[:2500], **options)
    best = -np.log(ndtr(np.where(y, margin, -margin)))[2500:].mean()
    return log_loss(model, x[2500:, None], y[2500:]) / best


@PARSERS
@pytest.mark.parametrize("name", BLURRED)
def test_values_keep_their_order_whatever_sets_the_scale(name, parser):
    assert excess_loss(*BLURRED[name], parser=parser) < 1.04


@PARSERS
@settings(max_examples=6, derandomize=True, deadline=None, database=None)
@given(
    spread=st.sampled_from([0.3, 1, 2, 5, 30]), wave=st.floats(0, 2), sign=st.sampled_from([1, -1])
)
def test_a_column_fits_as_its_exponential_does(parser, spread, wave, sign):
    margin = sign * U + np.sin(wave * U)
    plain, raised = (excess_loss(x, margin, parser=parser) for x in (U, np.exp(spread * U)))
    assert raised < plain + 0.015


@PARSERS
@pytest.mark.parametrize("codes", [(98, 99), (999_999_998, 999_999_999), (-9, -99_999)])
def test_each_far_code_has_its_own_effect(parser, codes):
    rng = np.random.default_rng(0)
    x = rng.choice([1, 2, 3, 4, 5, *codes], 4000, p=[0.16] * 5 + [0.1, 0.1])
    y = rng.random(4000) < np.select([x == codes[0], x == codes[1]], [0.05, 0.95], 0.2 + 0.1 * x)
    model = quick_fit({"answer": x}, y, parser=parser)
    found = model.predict_proba({"answer": [1, 5, *codes]})[:, 1]
    np.testing.assert_allclose(found, [0.3, 0.7, 0.05, 0.95], atol=0.05)
    curve = model.curve("answer")
    assert set(codes) <= {*curve.x.tolist(), *curve.special}


@PARSERS
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_prices_find_their_effects_in_either_precision(parser, dtype):
    rng = np.random.default_rng(0)
    item = rng.integers(60, size=4000)
    prices = pd.DataFrame({"price": (item + 0.99).round(2)})
    y = rng.random(4000) < np.where(item % 3 == 0, 0.85, 0.3)
    model = quick_fit(prices.astype(dtype), y, parser=parser)
    found = model.predict_proba(prices)
    np.testing.assert_array_equal(found, model.predict_proba(prices.astype(np.float32)))
    assert found[item % 3 == 0, 1].min() > found[item % 3 != 0, 1].max()
    assert 3.99 in model.curve("price").special


@PARSERS
def test_whole_numbers_that_are_codes_get_their_own_effects(parser):
    rng = np.random.default_rng(0)
    codes, rates = rng.choice(90_000, 400, replace=False), ndtr(rng.normal(0, 0.8, 400))
    shop = rng.integers(400, size=4000)
    model = quick_fit({"shop": codes[shop]}, rng.random(4000) < rates[shop], parser=parser)
    assert np.corrcoef(model.predict_proba({"shop": codes})[:, 1], rates)[0, 1] > 0.75


def test_a_curve_by_ranks_is_in_the_users_units():
    x, margin = BLURRED["p-values"]
    curve = quick_fit({"p": x}, margin + DRAW > 0, parser="scorecard").curve("p")
    inner = (curve.x > 1e-19) & (curve.x < 0.1)
    np.testing.assert_allclose(
        ndtr(curve.effect[inner] / 1.5), -np.log10(curve.x[inner]) / 20, atol=0.06
    )
