import inspect
import os
import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dpplc
from dpplc.estimator import DPPLClassifier
from tests.support.credit import applicants
from tests.support.large import interrupt_at

QUICK = {"n_parses": 1, "n_draws": 20, "n_warmup": 10, "random_state": 0}
CHECKS = """
from sklearn.utils.estimator_checks import check_estimator
from dpplc import DPPLClassifier

reason = "Random draws and folds go by row, so weights and repeats cannot agree to the last digit."
forms = ("dense", "sparse")
excused = {f"check_sample_weight_equivalence_on_{form}_data": reason for form in forms}
classifier = DPPLClassifier(n_parses=2, n_jobs=1)
for result in check_estimator(classifier, expected_failed_checks=excused, on_fail=None):
    print(result["status"], result["check_name"], repr(result["exception"]))
"""

pytestmark = pytest.mark.filterwarnings("ignore::dpplc.errors.ConvergenceWarning")


@pytest.fixture(scope="module")
def sites():
    """Two sites with opposite rules, so that only a model that knows the site can do well."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=200), "site": rng.choice(["north", "south"], 200)})
    return X, np.where((X["x"] > 0) == (X["site"] == "north"), "yes", "no")


def test_scores_log_probabilities_and_importances():
    X, y = applicants(500)
    estimator = dpplc.DPPLClassifier(n_parses=2, monotone={"income": 1}, random_state=0)
    assert not hasattr(estimator, "feature_importances_")
    estimator.fit(X := X.assign(constant="same"), y)
    np.testing.assert_array_equal(estimator.decision_function(X), estimator.model_.explain(X).score)
    np.testing.assert_allclose(np.exp(estimator.predict_log_proba(X)), estimator.predict_proba(X))
    importances = [estimator.model_.importances().get(name, 0) for name in X]
    np.testing.assert_allclose(estimator.feature_importances_ * sum(importances), importances)


def test_every_check_of_scikit_learn_passes():
    # One check runs only if this is set before SciPy is imported.
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    done = subprocess.run(
        [sys.executable, "-c", CHECKS], capture_output=True, text=True, env=environment
    )
    results = done.stdout.splitlines()
    assert len(results) > 45, done.stderr
    assert [result for result in results if not result.startswith(("passed", "xfail"))] == []


def test_the_parameters_are_those_of_fit():
    parameters = inspect.signature(dpplc.fit).parameters
    expected = {
        name: p.default
        for name, p in parameters.items()
        if name not in ("X", "y", "group_ids", "sample_weight")
    }
    assert DPPLClassifier().get_params() == expected | {"class_weight": None}


def test_in_a_pipeline_and_a_cross_validation():
    X = np.random.default_rng(0).normal(size=(150, 3))
    pipeline = make_pipeline(StandardScaler(), DPPLClassifier(**QUICK))
    assert cross_val_score(pipeline, X, X[:, :2].argmax(axis=1), cv=3).min() > 0.9


def test_group_column_in_a_parallel_search(sites):
    classifier = DPPLClassifier(group_column="site", **QUICK)
    search = GridSearchCV(
        classifier,
        {"sigma": [0.01, 3]},
        scoring="neg_log_loss",
        cv=KFold(2),
        n_jobs=2,
        error_score="raise",
    ).fit(*sites)
    assert search.best_params_ == {"sigma": 3}
    assert search.best_score_ > -0.25
    assert search.best_estimator_.model_.group_ids == ("north", "south")


def test_group_ids_beside_the_table(sites):
    X, y = sites
    classifier = DPPLClassifier(**QUICK).fit(X[["x"]], y, group_ids=X["site"])
    assert np.mean(classifier.predict(X, group_ids=X["site"]) == y) > 0.95


@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_a_search_that_would_score_without_the_ids_refuses(sites, scoring):
    X, y = sites
    ids, pipeline = {"group_ids": X["site"]}, make_pipeline(DPPLClassifier(**QUICK))
    with pytest.raises(ValueError, match=r"without its group_ids.*group_column"):
        cross_val_score(pipeline[0], X[["x"]], y, params=ids, scoring=scoring, cv=2)
    with pytest.raises(ValueError, match="without its group_ids"):
        GridSearchCV(pipeline, {}, scoring=scoring).fit(
            X[["x"]], y, dpplclassifier__group_ids=X["site"]
        )


def test_a_search_whose_scorer_has_the_ids_goes_ahead(sites):
    X, y = sites
    search = partial(cross_val_score, X=X[["x"]], y=y, params={"group_ids": X["site"]}, cv=2)

    def own_scorer(classifier, rows, labels):
        return classifier.score(rows, labels, group_ids=X["site"][rows.index])

    assert search(DPPLClassifier(**QUICK), scoring=own_scorer).min() > 0.9
    with config_context(enable_metadata_routing=True):
        routed = DPPLClassifier(**QUICK).set_fit_request(group_ids=True)
        assert search(routed.set_score_request(group_ids=True)).min() > 0.9


def test_names_are_recorded_matched_and_forgotten_on_a_refit(sites):
    X, y = sites
    classifier = DPPLClassifier(**QUICK).fit(X, y)
    assert classifier.feature_names_in_.tolist() == ["x", "site"]
    shuffled = X[["site", "x"]].assign(extra=1)
    np.testing.assert_array_equal(classifier.predict_proba(shuffled), classifier.predict_proba(X))
    assert not hasattr(classifier.fit(X.to_numpy(), y), "feature_names_in_")


@pytest.mark.parametrize(
    "class_weight", ["balanced", {"yes": 4}, {"no": 2, "yes": 0.5, "never": 9}]
)
def test_class_weights_multiply_sample_weights(sites, class_weight):
    X, y = sites
    weights = np.where(y == "yes", 0.5, 1) * (1 + np.arange(200) % 3)
    if class_weight == "balanced":
        factors = {label: weights.sum() / (2 * weights[y == label].sum()) for label in set(y)}
    else:
        factors = {"no": 1} | class_weight
    options = QUICK | {"weight_kind": "relative"}
    found = DPPLClassifier(class_weight=class_weight, **options).fit(X, y, sample_weight=weights)
    expected = dpplc.fit(X, y, sample_weight=weights * [factors[label] for label in y], **options)
    np.testing.assert_allclose(found.predict_proba(X), expected.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "cause"),
    [
        ("even", None, "must be a dict"),
        ({"yes": -1}, None, "gives 'yes' a weight of -1"),
        ({"Ja": 2}, None, "names 'Ja'"),
        ({"yes": 0, "no": 0}, None, "zero for every class"),
        (None, 2, "one weight a row"),
    ],
)
def test_bad_class_weights_are_refused(sites, class_weight, sample_weight, cause):
    with pytest.raises(dpplc.Error, match=cause):
        DPPLClassifier(class_weight=class_weight).fit(*sites, sample_weight=sample_weight)


def test_a_column_of_weights_in_fit_and_score(sites):
    X, y = sites[0][["x"]].assign(w=np.where(sites[0]["site"] == "north", 1, 0.01)), sites[1]
    classifier = DPPLClassifier(**QUICK).fit(X, y, sample_weight="w")
    score = classifier.score(X, y, "w")
    assert score == pytest.approx(classifier.score(X[["x"]].to_numpy(), y, X["w"]))
    assert score > 0.9
    assert classifier.score(X, y) < 0.65


def test_a_pickle_holds_the_model_file(sites, tmp_path):
    classifier = DPPLClassifier(**QUICK).fit(*sites)
    classifier.model_.save(tmp_path / "m")
    pickled = pickle.dumps(classifier)
    assert (tmp_path / "m").read_bytes() in pickled
    expected = classifier.predict_proba(sites[0])
    np.testing.assert_array_equal(pickle.loads(pickled).predict_proba(sites[0]), expected)


def test_ctrl_c_stops_the_caller_and_keeps_the_model(sites):
    classifier = DPPLClassifier(n_jobs=1)
    with interrupt_at(posterior=1, sweep=2), pytest.raises(KeyboardInterrupt):
        classifier.fit(*sites)
    assert classifier.predict(sites[0]).shape == (200,)


def test_without_scikit_learn_only_the_estimator_is_missing():
    code = "import sys; sys.modules['sklearn'] = None; import dpplc; print(1); dpplc.DPPLClassifier"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "1\n"
    assert "dpplc[sklearn]" in done.stderr
