"""The probability never moves against a monotone column, whatever the rows say."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtr

import dpplc
from tests.support.examples import log_loss, quick_fit
from tests.support.runtimes import RUNTIMES

STEPS = np.array([-1e9, -999, -30, *np.linspace(-3, 3, 25), 30, 999_999, 1e9])


def awkward(seed, n_classes, n_rows=500):
    """Waves and a saddle in the first column, with repeated values, sentinels and a near copy."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n_rows)).round(1)
    kind = rng.integers(3, size=n_rows)
    margin = rng.normal(size=4) @ [a, 2 * np.sin(3 * a), 2 * a * b, a * kind] + rng.normal(
        size=n_rows
    )
    X = pd.DataFrame({"a": a, "b": b, "twin": a + 0.2 * b, "kind": np.array(list("xyz"))[kind]})
    X.loc[:9, "a"] = 999_999
    return X, np.digitize(margin, np.quantile(margin, np.arange(1, n_classes) / n_classes))


def along(X, column):
    rows = X.loc[np.repeat(np.arange(10, 22), len(STEPS))].reset_index(drop=True)
    return rows.assign(**{column: np.resize(STEPS, len(rows))})


def assert_monotone(probabilities, sign):
    assert np.all(sign * np.diff(probabilities[:, -1].reshape(-1, len(STEPS))) > -1e-6)


@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 1000),
    n_classes=st.sampled_from([2, 3]),
    parser=st.sampled_from(["tree", "scorecard"]),
    monotone=st.dictionaries(st.sampled_from(["a", "twin"]), st.sampled_from([1, -1]), min_size=1),
)
def test_it_holds_in_a_model_and_in_its_compact_form(seed, n_classes, parser, monotone):
    X, y = awkward(seed, n_classes)
    model = quick_fit(X, y, parser=parser, monotone=monotone)
    for column, sign in monotone.items():
        assert_monotone(model.predict_proba(along(X, column)), sign)
        assert_monotone(model.compact().predict_proba(along(X, column)), sign)


@pytest.mark.parametrize("parser", ["tree", "scorecard"])
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_it_holds_in_each_export(parser, runtime, tmp_path):
    (to, run), (X, y) = RUNTIMES[runtime], awkward(1, 2)
    quick_fit(X, y, parser=parser, monotone={"a": -1}).export(tmp_path / f"model.{to}", to=to)
    assert_monotone(run(tmp_path / f"model.{to}", along(X, "a"), None)[1], -1)


def test_a_true_direction_costs_nothing_and_a_false_one_hands_the_effect_to_a_twin():
    rng = np.random.default_rng(0)
    a = rng.normal(size=4000)
    X, truth = np.column_stack([a, a + 0.1 * rng.normal(size=4000)]), ndtr(2 * np.tanh(a))
    y = rng.random(4000) < truth
    for sign, bound in ((1, 0.015), (-1, 0.035)):
        model = quick_fit(X, y, monotone={0: sign})
        assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < bound


@pytest.mark.parametrize("parser", ["tree", "scorecard"])
def test_a_true_direction_costs_nothing_with_ordered_classes(parser):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2))
    y = np.digitize(2 * X[:, 0] + X[:, 1] / 2 + rng.normal(0, 0.7, 4000), [-1.5, 0, 1.5])
    free, held = (quick_fit(X[:2000], y[:2000], parser=parser, monotone=m) for m in (None, {0: 1}))
    assert log_loss(held, X[2000:], y[2000:]) < 1.02 * log_loss(free, X[2000:], y[2000:])
    assert log_loss(held.compact(), X[2000:], y[2000:]) < 1.15 * log_loss(free, X[2000:], y[2000:])


@pytest.mark.parametrize("parser", ["tree", "scorecard"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_is_about_the_positive_class(parser, n_classes):
    X, y = awkward(3, n_classes)
    model = quick_fit(X, y, parser=parser, monotone={"a": 1}, positive_class=0)
    for each in (model, model.compact()):
        assert_monotone(each.predict_proba(along(X, "a"))[:, :1], 1)


@pytest.mark.parametrize("way", ["series", "column", "disk"])
def test_an_ordered_categorys_last_level_is_the_positive_class(way):
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    y = pd.Categorical(np.where(2 * x + noise > 0, "high", "low"), ["low", "high"], ordered=True)
    frame = pd.DataFrame({"x": x, "y": y})
    rows = (frame[["x"]], frame["y"]) if way == "series" else (frame, "y")
    model = quick_fit(*rows, monotone={"x": 1}, memory_limit="200MB" if way == "disk" else None)
    assert (model.classes.tolist(), model.positive_class) == (["high", "low"], "high")
    ends = {"x": [-2, 0, 2]}
    assert np.diff(model.predict_proba(ends)[::2, 0]) > 0.9
    assert model.predict(ends, threshold=0.1).tolist() == ["low", "high", "high"]
    assert (
        model.pieces()[0].label == model.curve("x").label == model.explain(ends).labels[0] == "high"
    )
    assert model.pieces()[0].coef[0] > 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"monotone": {"c": 1}}, "no column 'c'"),
        ({"positive_class": 7}, "positive_class must be one of 0, 1"),
        ({"monotone": {"kind": 1}}, "holds text"),
        ({"monotone": {"a": 1, 0: -1}}, "both directions"),
        ({"monotone": {"a": 1}, "group_column": "kind", "linear": True}, "linear=True"),
        ({"monotone": {"a": 1}, "parser": "separable"}, "separable"),
    ],
)
def test_what_cannot_be_monotone_is_refused(options, words):
    with pytest.raises(dpplc.Error, match=words):
        dpplc.fit(*awkward(0, 2), **options)
