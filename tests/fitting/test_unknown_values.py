"""A level or a gap that training lacked is scored as an unknown value, or as rare levels are."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, ndtri

import dpplc
from tests.support.examples import log_loss, quick_fit
from tests.support.terms import table

pytestmark = pytest.mark.filterwarnings("ignore::dpplc.DataWarning")

OPTIONS = {
    "tree": {},
    "scorecard": {"parser": "scorecard"},
    "groups": {"group_ids": np.arange(6000) % 3},
}
NAMES = list("abcde")


def skewed_levels():
    """Five categories with uneven levels, whose pairs matter, and rare combinations most."""
    rng = np.random.default_rng(0)
    shares = 0.6 ** np.arange(7) / np.sum(0.6 ** np.arange(7))
    codes = rng.choice(7, (6000, 5), p=shares)
    margin = (
        0.25 * codes.sum(axis=1)
        - 2
        + (codes[:, 0] + codes[:, 1]) % 2
        - (codes[:, 2] == codes[:, 3])
    )
    X = pd.DataFrame(np.char.add("v", codes.astype(str)), columns=NAMES).astype(object)
    X["u"] = rng.normal(size=6000)
    return X, 1 * (margin + X["u"] ** 2 - 1 + rng.normal(size=6000) > 0).to_numpy()


@functools.cache
def fitted(kind):
    return quick_fit(*skewed_levels(), **OPTIONS[kind])


def ids_for(model):
    return model.group_ids and 0


def mean_score(model, X):
    return ndtri(model.predict_proba(X, ids_for(model))[:, 1].clip(1e-9, 1 - 1e-9)).mean()


@pytest.mark.parametrize("kind", [*OPTIONS, "compact"])
@pytest.mark.parametrize("cell", ["new", None])
def test_it_scores_as_the_average_level_and_costs_less_than_shuffling(kind, cell):
    X, y = (part[:1000] for part in skewed_levels())
    model = fitted("tree").compact() if kind == "compact" else fitted(kind)
    for name in NAMES:
        shuffled, unknown = X.assign(**{name: X[name][::-1].to_numpy()}), X.assign(**{name: cell})
        assert mean_score(model, unknown) == pytest.approx(mean_score(model, shuffled), abs=0.12)
        losses = [log_loss(model, x, y, group_ids=ids_for(model)) for x in (unknown, shuffled)]
        assert losses[0] < 1.02 * losses[1]


@pytest.mark.parametrize("kind", ["tree", "scorecard"])
def test_a_new_gap_in_a_number_gets_its_curves_mean_and_not_its_medians_effect(kind):
    X, model = skewed_levels()[0][:1000], fitted(kind)
    assert mean_score(model, X.assign(u=np.nan)) == pytest.approx(mean_score(model, X), abs=0.15)
    assert mean_score(model, X.assign(u=0.0)) < mean_score(model, X) - 0.5


@pytest.mark.parametrize("kind", OPTIONS)
@pytest.mark.parametrize("cells", [{"a": None}, {"a": "new"}])
def test_its_intervals_are_wider(kind, cells):
    X, model = skewed_levels()[0][:200], fitted(kind)
    ends = (model.predict_interval(x, 0.9, ids_for(model)) for x in (X, X.assign(**cells)))
    known, unknown = (upper - lower for lower, upper in ends)
    assert unknown.mean() > 1.1 * known.mean()


@pytest.mark.parametrize("kind", OPTIONS)
def test_a_new_level_is_like_those_that_came_once_but_a_new_gap_is_not(kind):
    rng = np.random.default_rng(0)
    is_once, x = rng.random(6000) < 0.05, rng.normal(size=6000)
    mail = np.where(
        is_once, [f"m{k}.example" for k in range(6000)], rng.choice(list("abcdefgh"), 6000)
    )
    y = rng.random(6000) < ndtr(np.where(is_once, 1, -1.5) + 0.3 * x)
    model = quick_fit({"mail": mail, "x": x}, y, **OPTIONS[kind])
    new, gap = model.predict_proba({"mail": ["new.example", None], "x": [0, 0]}, ids_for(model))[
        :, 1
    ]
    assert new == pytest.approx(ndtr(1), abs=0.08)
    assert gap == pytest.approx(ndtr(-1.375), abs=0.05)


@pytest.mark.parametrize("kind", ["tree", "scorecard"])
def test_a_curve_has_all_of_its_columns_main_effect(kind):
    X, model = skewed_levels()[0][:500], fitted(kind)
    assert np.any(model._state.terms.sources[:, 1] >= 0)
    for name in NAMES:
        curve = model.curve(name)
        scores = [mean_score(model, X.assign(**{name: level})) for level in curve.x]
        np.testing.assert_allclose(
            curve.effect - curve.effect.mean(), scores - np.mean(scores), atol=0.2
        )


def test_a_stored_model_gets_the_same_correction():
    model = dpplc.load(Path(__file__).parents[1] / "storage/fixtures/format-2/terms.dpplc")
    X = table()[0][:1000]
    for name, cell in [("day", None), ("day", "new"), ("shop", "new"), ("x", np.nan)]:
        shuffled = mean_score(model, X.assign(**{name: X[name][::-1].to_numpy()}))
        assert mean_score(model, X.assign(**{name: cell})) == pytest.approx(shuffled, abs=0.25)


def test_a_column_that_arrives_wholly_empty_is_reported(recwarn):
    X, model = skewed_levels()[0][:5], fitted("scorecard")
    model.predict(X.assign(a=[None, "v0", None, None, None]))
    model.predict(X.assign(u=np.nan)[:1])
    assert not recwarn
    with pytest.warns(dpplc.DataWarning, match="No row has a value for 'a', 'u'"):
        model.predict(X.assign(a=None, u=np.nan))


@pytest.mark.parametrize("is_ranked", [False, True])
def test_a_new_gap_in_a_number_that_cuts_read_is_averaged_over_its_values(is_ranked):
    X = np.random.default_rng(0).normal(size=(3000, 2))
    y = (X[:, 0] > 0.7) ^ (X[:, 1] > 0)
    if is_ranked:
        X[:, 0] = np.exp(8 * X[:, 0])
    model = dpplc.fit(X, y, random_state=0)
    assert any(feature.kind == "rank" for feature in model._state.encoding.features) == is_ranked
    filled = np.column_stack([np.full(3000, np.median(X[:, 0])), X[:, 1]])
    assert log_loss(model, X * [np.nan, 1], y) < log_loss(model, filled, y) / 3
    # No number is taken for a gap, and the compact model takes a middle value.
    far, further, gap = model.predict_proba([[1e20, 1], [1e30, 1], [np.nan, 1]])[:, 1]
    assert far == further < 0.05 < gap
    middle = np.median(X[:, 0]) if is_ranked else X[:, 0].mean()
    assert np.ptp(model.compact().predict_proba([[np.nan, 1], [middle, 1]])[:, 1]) < 0.02
    assert not model.curve(0).special
