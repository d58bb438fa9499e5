"""Importances, and the intervals of readable models, agree with the model that predicts."""

import numpy as np
import pytest
from scipy.special import ndtr

from tests.support.examples import quick_fit

X = np.random.default_rng(0).normal(size=(5000, 6))
DRAWS = np.random.default_rng(1).random(5000)


@pytest.mark.parametrize("kind", ["tree", "scorecard", "compact"])
def test_a_column_that_only_turns_another_round_is_important(kind):
    y = ndtr(1.5 * np.sign(X[:, 0]) * X[:, 1] + 0.4 * X[:, 2]) > DRAWS
    model = quick_fit(X[:3000], y[:3000], parser="scorecard" if kind == "scorecard" else "tree")
    model = model.compact() if kind == "compact" else model
    for found in (model.importances(), model.importances(X[3000:])):
        assert min(found["x0"], found["x1"]) > 1.5 * found["x2"] > 3 * found["x3"]


def coverage_and_width(kind, margin):
    truth, options = ndtr(margin), {"n_parses": 8, "n_draws": "auto", "n_warmup": "auto"}
    parser = "scorecard" if kind == "scorecard" else "tree"
    model = quick_fit(X[:4000], (truth > DRAWS)[:4000], parser=parser, **options).compact()
    lower, upper = (end[:, 1] for end in model.predict_interval(X[4000:]))
    return np.mean((lower <= truth[4000:]) & (truth[4000:] <= upper)), np.mean(upper - lower)


@pytest.mark.parametrize("kind", ["compact", "scorecard"])
def test_intervals_allow_for_what_a_readable_model_leaves_out(kind):
    a, b, c, d, e, _ = X.T
    coverage, width = coverage_and_width(
        kind, a / 2 + 0.3 * b * c + 0.2 * a * d + 0.3 * np.sin(2 * e)
    )
    assert coverage > 0.8 and width < 0.38


@pytest.mark.parametrize("kind", ["compact", "scorecard"])
def test_they_stay_narrow_if_it_leaves_nothing_out(kind):
    coverage, width = coverage_and_width(kind, X[:, 0] - X[:, 1] / 2)
    assert coverage > 0.8 and width < 0.11


def test_the_summary_gives_the_compact_models_loss_however_rare_the_class():
    rows = np.random.default_rng(0).normal(size=(20_000, 3))
    summary = quick_fit(rows, np.abs(rows).max(axis=1) > 3.1).summary()
    assert "the compact model's log loss is" in summary
