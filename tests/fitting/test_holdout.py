"""The held-out score says how good the model is, on the rows that the user has in mind."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr
from sklearn import metrics

import dpplc
from dpplc.model.holdout import Holdout
from tests.support.examples import log_loss, quick_fit

PARSERS = pytest.mark.parametrize("parser", ["tree", "scorecard"])


def test_its_measures_are_those_of_scikit_learn():
    rng = np.random.default_rng(0)
    p, weights = rng.random(300).round(1).clip(0.05, 0.95), rng.lognormal(size=300)
    y = 1 * (rng.random(300) < p)
    found, how = Holdout.of(np.c_[1 - p, p], y, weights, positive=0), {"sample_weight": weights}
    rates = np.full(300, np.average(y, weights=weights))
    assert found.log_loss == pytest.approx(metrics.log_loss(y, p, **how))
    assert found.baseline_log_loss == pytest.approx(metrics.log_loss(y, rates, **how))
    assert found.error == pytest.approx(metrics.zero_one_loss(y, p > 0.5, **how))
    assert found.auc == pytest.approx(metrics.roc_auc_score(y, p, **how))
    assert found.average_precision == pytest.approx(
        metrics.average_precision_score(1 - y, 1 - p, **how)
    )


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kind", ["tree", "scorecard", "groups"])
def test_it_is_near_the_loss_on_new_rows_where_the_training_loss_is_not(kind, n_classes):
    rng = np.random.default_rng(0)
    shop, x = rng.integers(500, size=12_000), rng.normal(size=12_000)
    margin = rng.normal(0, 0.8, 500)[shop] + x + rng.normal(size=12_000)
    X, y = (
        pd.DataFrame({"shop": pd.Categorical(shop), "x": x}),
        np.digitize(margin, [0, 1][: n_classes - 1]),
    )
    grouped = {"group_column": "shop", "random_intercept": True, "n_draws": 60, "n_chains": 2}
    model = quick_fit(X[:2500], y[:2500], **grouped if kind == "groups" else {"parser": kind})
    with pytest.warns(dpplc.UnseenWarning):
        model.predict(X)
    new, seen = log_loss(model, X[2500:], y[2500:]), log_loss(model, X[:2500], y[:2500])
    assert model.holdout().log_loss == pytest.approx(new, abs=0.04)  # three standard errors
    assert seen < new - 0.08
    assert (model.holdout().auc is None) == (n_classes > 2)
    assert pickle.loads(pickle.dumps(model)).holdout() == model.holdout()
    assert str(model.holdout()) in model.summary()


def customers(rng, n_customers, n_each):
    """Each customer's income never changes, so it tells them apart."""
    income, who = rng.lognormal(10, 0.5, n_customers).round(), np.arange(n_customers).repeat(n_each)
    X = pd.DataFrame({"who": who, "income": income[who], "use": rng.normal(size=len(who))})
    margin = 10 - np.log(X["income"]) + X["use"] / 2
    y = margin + rng.normal(size=n_customers)[who] + rng.normal(0, 0.5, len(who)) > 0
    return X, 1 * y.to_numpy(), ndtr(np.where(y, margin, -margin) / 1.25**0.5)


@PARSERS
@pytest.mark.parametrize("way", ["column", "array", "disk"])
def test_hold_out_by_gives_a_model_for_new_customers(parser, way):
    rng = np.random.default_rng(0)
    (X, y, _), (new, labels, best) = customers(rng, 400, 15), customers(rng, 3000, 1)
    rows, by = (X.drop(columns="who"), X["who"].astype(str)) if way == "array" else (X, "who")
    limit = "200MB" if way == "disk" else None
    model = quick_fit(rows, y, parser=parser, hold_out_by=by, memory_limit=limit)
    assert model.feature_names == ("income", "use")
    for each in (model, model.compact()):
        assert (
            log_loss(each, new[["income", "use"]].to_numpy(), labels) < -1.03 * np.log(best).mean()
        )
    assert model.holdout().log_loss == pytest.approx(log_loss(model, new, labels), rel=0.08)


def test_the_estimator_takes_the_ids_as_a_column_or_beside_the_rows():
    X, y, _ = customers(np.random.default_rng(0), 100, 5)
    named = dpplc.DPPLClassifier(hold_out_by="who", n_parses=1, random_state=0).fit(X, y)
    beside = dpplc.DPPLClassifier(n_parses=1, random_state=0).fit(
        X.iloc[:, 1:], y, hold_out_by=X["who"]
    )
    np.testing.assert_array_equal(named.predict_proba(X), beside.predict_proba(X.iloc[:, 1:]))


@PARSERS
@pytest.mark.parametrize("times", ["dates", "serial"])
@pytest.mark.filterwarnings("ignore::dpplc.IdentifierWarning")
def test_hold_out_latest_scores_the_rows_that_came_last(parser, times):
    """The last quarter of the rows is noise, which rows held out at random would hide."""
    rng = np.random.default_rng(0)
    day, x = rng.permutation(2000), rng.normal(size=2000)
    X = {"day": day + np.datetime64("2020-01-01") if times == "dates" else day + 10**6, "x": x}
    y = 3 * x * (day < 1500) + rng.normal(size=2000) > 0
    latest = quick_fit(X, y, parser=parser, hold_out_latest="day").holdout()
    assert latest.n_rows == 500
    assert latest.log_loss > 0.67 and quick_fit(X, y, parser=parser).holdout().log_loss < 0.5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"hold_out_by": "who", "hold_out_latest": "use"}, "not both"),
        ({"hold_out_by": "who", "group_ids": [0, 1] * 50}, "holds none out"),
        ({"hold_out_latest": "use", "parser": "separable"}, "holds none out"),
        ({"hold_out_by": "whom"}, "no column 'whom'"),
        ({"hold_out_by": [1, 2]}, "hold_out_by has 2 values"),
        ({"hold_out_by": "one"}, "one value in every row"),
        ({"hold_out_by": "y"}, "cannot hold both"),
        ({"hold_out_latest": "one"}, "one value at most"),
        ({"hold_out_latest": "word"}, "needs dates or numbers"),
        ({"hold_out_latest": np.arange(100)}, "must be a column's name"),
    ],
)
def test_what_cannot_choose_the_folds_is_refused(options, cause):
    X, y, _ = customers(np.random.default_rng(0), 20, 5)
    with pytest.raises(dpplc.Error, match=cause):
        dpplc.fit(X.assign(y=y, one=1.0, word=["a", "b"] * 50), "y", **options)
