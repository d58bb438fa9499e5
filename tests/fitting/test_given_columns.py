"""Stray values and constant columns leave the effects of given groups as they are."""

import numpy as np
import pytest

import dpplc

pytestmark = pytest.mark.filterwarnings("ignore::dpplc.ConvergenceWarning")

RNG = np.random.default_rng(0)
SITE, V = np.arange(2000) % 10, RNG.normal(50, 10, 2000)
Y = (V - 50) / 5 + RNG.normal(size=2000) > 0
SHORT = {"n_warmup": 30, "n_draws": 100, "n_chains": 1, "random_state": 0}


def fit(table, y=Y, **options):
    return dpplc.fit(table, y, group_ids=SITE, **SHORT | options)


@pytest.mark.parametrize(
    "strays",
    [np.full(100, -999.0), [1e6], [-5000, 999, 4e4], 100 * V[:30]],
    ids=["sentinels", "one slip", "both sides", "other units"],
)
def test_far_values_neither_flatten_nor_inflate_a_slope(strays):
    v = np.append(strays, V[len(strays) :])
    with pytest.warns(dpplc.DataWarning, match="values of 'v' lie far from all the others"):
        model = fit({"v": v})
    assert model.effects().mean[0] == pytest.approx(0.2, abs=0.02)
    assert model.predict_proba({"v": v[:1]}, 0)[0, 1] == pytest.approx(0.5, abs=0.1)
    piece = model.pieces()[0]
    assert piece.coef[0] == pytest.approx(0.2, abs=0.02)
    assert not piece.limits[0, 0] < v[0] < piece.limits[1, 0]


@pytest.mark.filterwarnings("error::dpplc.DataWarning")
def test_a_heavy_tail_and_a_rare_dose_are_not_stray():
    doses = np.where(np.arange(2000) < 20, 5, np.arange(2000) % 3)
    fit({"income": np.exp((V - 50) / 7), "dose": doses}, n_draws=12)


def test_a_constant_column_has_no_effect_and_leaves_the_intercept_alone():
    model = fit({"year": np.full(2000, 2019), "v": V}, shared=True, random_intercept=True)
    effects = model.effects()
    assert (effects.mean[0], effects.lower[0], effects.upper[0], effects.spread[0]) == (0, 0, 0, 0)
    assert effects.intercept_interval == pytest.approx((-10, -10), abs=1.5)
    for each in (model, model.compact()):
        then, now = each.predict_proba({"year": [2019, 2020], "v": [55, 55]}, 1)
        assert np.array_equal(then, now)


def test_groups_with_no_column_that_varies_have_their_rates():
    y = RNG.random(2000) < np.where(SITE % 2, 0.8, 0.2)
    model = fit({"year": np.full(2000, 2019)}, y)
    for each in (model, model.compact()):
        rates = each.predict_proba({"year": [2019, 2019]}, [0, 1])[:, 1]
        assert rates == pytest.approx([0.2, 0.8], abs=0.04)
    assert "2 pieces" in model.summary()


def test_the_compact_model_keeps_intercepts_that_cancel_a_column_between_sites():
    within = (V - 50) / 10
    table = {"v": within + 4 * RNG.normal(size=10)[SITE]}
    y = within + RNG.normal(size=2000) > 0
    model = fit(table, y, random_intercept=True)
    full, compact = (
        -np.log(each.predict_proba(table, SITE)[np.arange(2000), 1 * y]).mean()
        for each in (model, model.compact())
    )
    assert compact < 1.02 * full < 0.55
