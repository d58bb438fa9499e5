"""Counts fit as their rows do, relative weights add no evidence, and class weights move odds."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtr
from sklearn.metrics import roc_auc_score

import dpplc
from tests.support.examples import log_loss

pytestmark = pytest.mark.filterwarnings(
    "ignore::dpplc.ConvergenceWarning", "ignore:The weights were taken"
)

KINDS = "tree", "scorecard", "groups"
seeded = settings(max_examples=4, derandomize=True, deadline=None, database=None)


def fit(kind, X, y, **options):
    """With given groups, the column ``site`` has them. It is otherwise a category."""
    how = {"group_column": "site"} if kind == "groups" else {"parser": kind}
    return dpplc.fit(X, y, **how, **{"n_jobs": 1, "random_state": 0} | options)


def people(rng, n_rows, shift=0.0):
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc"))
    truth = ndtr(X["a"] + X["b"] / 2 + shift).to_numpy()
    return X.assign(site=rng.choice(list("pqrstuvw"), n_rows)), rng.random(n_rows) < truth, truth


def expected_loss(truth, probabilities):
    return -np.mean(truth * np.log(probabilities) + (1 - truth) * np.log1p(-probabilities))


@pytest.mark.parametrize("scale", [1, 10**5])
@pytest.mark.parametrize(
    "options", [{}, {"parser": "scorecard"}, {"memory_limit": "200MB"}, {"group_column": "sex"}]
)
def test_a_table_of_counts_gives_each_cells_own_rate(options, scale):
    rates = np.array([0.1, 0.9, 0.5, 0.85, 0.15, 0.4])
    cells = pd.DataFrame({"drug": list("abcabc"), "sex": list("fffmmm")})
    table = pd.concat([cells.assign(y=1, n=rates), cells.assign(y=0, n=1 - rates)])
    table["n"] = np.rint(table["n"] * 1000 * scale)
    with pytest.warns(dpplc.DataWarning, match="taken as counts"):
        model = dpplc.fit(table, "y", sample_weight="n", n_jobs=1, random_state=0, **options)
    np.testing.assert_allclose(model.predict_proba(cells)[:, 1], rates, atol=0.04)
    assert model.weight_kind == "counts"
    assert "Weights: taken as counts" in model.summary()


@pytest.mark.parametrize("kind", KINDS)
@seeded
@given(seed=st.integers(0, 1000), most=st.sampled_from([8, 200]))
def test_counts_fit_as_the_expanded_table(kind, seed, most):
    rng = np.random.default_rng(seed)
    cells = pd.DataFrame(
        [(age, plan, site) for age in range(8) for plan in "xy" for site in "pqr"],
        columns=["age", "plan", "site"],
    )
    truth = ndtr(
        rng.normal(0, 0.5, 3) @ [cells["age"] / 3 - 1, cells["plan"] == "x", cells["site"] == "p"]
    )
    sizes = rng.integers(most // 2, most, len(cells))
    hits = rng.binomial(sizes, truth)
    table = pd.concat(
        [cells.assign(y=1, n=hits), cells.assign(y=0, n=sizes - hits)], ignore_index=True
    )
    expanded = table.loc[table.index.repeat(table["n"])].drop(columns="n")
    counted = fit(kind, table, "y", sample_weight="n")
    first, second = (fit(kind, expanded, "y", random_state=s).predict_proba(cells) for s in (0, 1))
    noise = np.abs(first - second).mean()
    assert counted.weight_kind == "counts"
    assert np.abs(counted.predict_proba(cells) - first).mean() < 2 * noise + 0.005


@pytest.mark.parametrize("kind", KINDS)
@seeded
@given(seed=st.integers(0, 1000), multiple=st.sampled_from([1e-6, 0.3, 10, 3e5]))
def test_relative_weights_fit_as_any_multiple_of_them(kind, seed, multiple):
    rng = np.random.default_rng(seed)
    (X, y, _), weights = people(rng, 400), rng.lognormal(0, 0.7, 400)
    plain, scaled = (fit(kind, X, y, sample_weight=weights * m) for m in (1, multiple))
    other = fit(kind, X, y, sample_weight=weights, random_state=1)
    noise = np.abs(other.predict_proba(X) - plain.predict_proba(X)).mean()
    assert scaled.weight_kind == "relative"
    assert np.abs(scaled.predict_proba(X) - plain.predict_proba(X)).mean() < 2 * noise + 0.002
    widths = [np.subtract(*model.predict_interval(X)).mean() for model in (plain, scaled)]
    assert widths[1] == pytest.approx(widths[0], rel=0.15)


@pytest.mark.parametrize(
    ("weights", "kind"),
    [
        (lambda y: 1 + np.arange(len(y)) % 3, "counts"),
        (lambda y: 200 + np.arange(len(y)) % 37, "relative"),
        (lambda y: 1 + np.arange(len(y)) % 3 / 2, "relative"),
        (lambda y: np.where(y, 1, 100), "relative"),
        (lambda y: np.ones(len(y)), None),
    ],
)
def test_the_kind_is_told_by_the_weights_unless_it_is_given(weights, kind):
    X, y, _ = people(np.random.default_rng(0), 200)
    assert fit("scorecard", X, y, sample_weight=weights(y)).weight_kind == kind
    stated = fit("scorecard", X, y, sample_weight=weights(y), weight_kind="counts")
    assert stated.weight_kind == (kind and "counts")


def test_whole_weights_on_rows_that_repeat_are_relative_and_row_labels_do_not_hide_counts():
    rng = np.random.default_rng(0)
    survey = {"sex": rng.choice(["f", "m"], 200), "y": rng.integers(2, size=200)}
    assert (
        fit("scorecard", survey, "y", sample_weight=rng.integers(1, 6, 200)).weight_kind
        == "relative"
    )
    table = {"Unnamed: 0": range(4), "sex": list("ffmm"), "y": [0, 1, 0, 1]}
    assert fit("scorecard", table, "y", sample_weight=[30, 70, 80, 20]).weight_kind == "counts"


@pytest.mark.parametrize("kind", KINDS)
def test_very_uneven_weights_do_not_overfit(kind):
    rng = np.random.default_rng(0)
    (X, y, _), (later, _, truth) = people(rng, 4000), people(rng, 3000)
    model = fit(kind, X, y, sample_weight=10 * rng.lognormal(0, 1.5, 4000))
    found = expected_loss(truth, model.predict_proba(later)[:, 1])
    assert found < 1.04 * expected_loss(truth, truth)


@pytest.mark.parametrize("kind", KINDS)
def test_thinned_negatives_give_the_rates_of_the_whole_table(kind):
    rng = np.random.default_rng(0)
    (X, y, _), (later, _, truth) = people(rng, 150_000, -3.3), people(rng, 30_000, -3.3)
    kept = y | (rng.random(len(y)) < 0.01)
    model = fit(kind, X[kept], y[kept], sample_weight=np.where(y[kept], 1, 100))
    best = expected_loss(truth, truth)
    for each in (model, model.compact()):
        assert expected_loss(truth, each.predict_proba(later)[:, 1].clip(1e-12)) < 1.04 * best
    assert model.holdout().log_loss == pytest.approx(best, rel=0.15)


@pytest.mark.parametrize("kind", [*KINDS, "separable"])
def test_class_weights_move_the_odds_and_cost_no_ranking(kind):
    rng = np.random.default_rng(0)
    (X, y, _), (later, labels, truth) = people(rng, 5000, -3.2), people(rng, 10_000, -3.2)
    few = {"n_parses": 2} if kind == "separable" else {}
    plain, balanced = (
        fit(kind, X, y, class_weight=w, **few).predict_proba(later)[:, 1]
        for w in (None, "balanced")
    )
    assert roc_auc_score(labels, balanced) == pytest.approx(roc_auc_score(labels, plain), abs=0.003)
    assert np.mean(balanced > 0.5) == pytest.approx(np.mean(truth > y.mean()), abs=0.07)


@pytest.mark.parametrize("monotone", [None, {"a": 1}])
@pytest.mark.parametrize("kind", ["tree", "scorecard"])
def test_class_weights_balance_several_classes(kind, monotone):
    rng = np.random.default_rng(0)
    X, _, _ = people(rng, 4000)
    y = np.digitize(X["a"] + rng.normal(size=4000), [1, 2.2])
    model = fit(kind, X, y, class_weight="balanced", monotone=monotone, n_parses=2)
    weights = 1 / np.bincount(y)[y]
    np.testing.assert_allclose(np.average(model.predict_proba(X), 0, weights), 1 / 3, atol=0.04)


def test_a_balanced_model_adapts_as_it_would_have_fitted():
    rng = np.random.default_rng(0)
    (X, y, _), (new, labels, _) = people(rng, 3000, -2), people(rng, 400, -2)
    model = fit("groups", X, y, class_weight="balanced")
    adapted = model.adapt(new, labels, "new")
    np.testing.assert_allclose(adapted.predict_proba(X), model.predict_proba(X), atol=1e-4)
    assert np.abs(adapted.predict_proba(X, "new") - model.predict_proba(X)).mean() < 0.04


def test_adapting_takes_relative_weights_as_a_fit_does():
    rng = np.random.default_rng(0)
    (X, y, _), (new, labels, _) = people(rng, 600), people(rng, 40)
    model, weights = fit("groups", X, y), rng.lognormal(0, 0.3, 40)
    small, large = (model.adapt(new, labels, "new", sample_weight=weights * m) for m in (1, 1000))
    assert log_loss(large, X, y, "new") == pytest.approx(log_loss(small, X, y, "new"), rel=1e-3)
    assert 30 < large.posteriors[0].group_sizes[large.group_ids.index("new")] < 40
