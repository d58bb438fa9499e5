import inspect
import os
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dpplc
from dpplc import estimator
from dpplc.estimator import DPPLClassifier

QUICK = {"n_parses": 1, "n_draws": 20, "n_warmup": 10, "random_state": 0}
CHECKS = """
from sklearn.utils.estimator_checks import check_estimator
from dpplc import DPPLClassifier

for result in check_estimator(DPPLClassifier(n_parses=2, n_jobs=1), on_fail=None):
    print(result["status"], result["check_name"], repr(result["exception"]))
"""

pytestmark = pytest.mark.filterwarnings("ignore::dpplc.errors.ConvergenceWarning")


@pytest.fixture(scope="module")
def sites():
    """Two sites with opposite rules, so that only a model that knows the site can do well."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=200), "site": rng.choice(["north", "south"], 200)})
    return X, np.where((X["x"] > 0) == (X["site"] == "north"), "yes", "no")


def test_every_check_of_scikit_learn_passes():
    # One check runs only if this is set before SciPy is imported.
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    done = subprocess.run(
        [sys.executable, "-c", CHECKS], capture_output=True, text=True, env=environment
    )
    results = done.stdout.splitlines()
    assert len(results) > 45, done.stderr
    assert [result for result in results if not result.startswith("passed")] == []


def test_the_parameters_are_those_of_fit():
    parameters = inspect.signature(dpplc.fit).parameters
    expected = {
        name: p.default for name, p in parameters.items() if name not in ("X", "y", "group_ids")
    }
    assert DPPLClassifier().get_params() == expected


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


def test_names_are_recorded_matched_and_forgotten_on_a_refit(sites):
    X, y = sites
    classifier = DPPLClassifier(**QUICK).fit(X, y)
    assert classifier.feature_names_in_.tolist() == ["x", "site"]
    shuffled = X[["site", "x"]].assign(extra=1)
    np.testing.assert_array_equal(classifier.predict_proba(shuffled), classifier.predict_proba(X))
    assert not hasattr(classifier.fit(X.to_numpy(), y), "feature_names_in_")


def test_a_pickle_holds_the_model_file(sites, tmp_path):
    classifier = DPPLClassifier(**QUICK).fit(*sites)
    classifier.model_.save(tmp_path / "m")
    pickled = pickle.dumps(classifier)
    assert (tmp_path / "m").read_bytes() in pickled
    expected = classifier.predict_proba(sites[0])
    np.testing.assert_array_equal(pickle.loads(pickled).predict_proba(sites[0]), expected)


def test_ctrl_c_stops_the_caller_and_keeps_the_model(sites, monkeypatch):
    cut_short = dpplc.Model(replace(dpplc.fit(*sites, **QUICK)._state, interrupted=True))
    monkeypatch.setattr(estimator, "fit", lambda *_, **__: cut_short)
    classifier = DPPLClassifier()
    with pytest.raises(KeyboardInterrupt):
        classifier.fit(*sites)
    assert classifier.predict(sites[0]).shape == (200,)


def test_without_scikit_learn_only_the_estimator_is_missing():
    code = "import sys; sys.modules['sklearn'] = None; import dpplc; print(1); dpplc.DPPLClassifier"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "1\n"
    assert "dpplc[sklearn]" in done.stderr
