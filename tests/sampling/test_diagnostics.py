import warnings

import numpy as np
import pandas as pd
import pytest

import dpplc
from dpplc.sampling.diagnostics import diagnose, is_plainly_settled, warn_unless_converged
from tests.support.posteriors import posterior_of
from tests.support.shapes import plant
from tests.support.sites import TWO_KINDS

X, y, GROUPS = TWO_KINDS.sample(80, np.random.default_rng(0))


def chain(drift, seed=0):
    """One group, whose weight grows by the share ``drift`` along the chain."""
    noise = 0.001 * np.random.default_rng(seed).standard_normal(100)
    return posterior_of([[0]] * 100, (1 + np.linspace(0, drift, 100) + noise)[:, None, None])


def of_parses(*drifts):
    return diagnose((1, parse, chain(drift, parse)) for parse, drift in enumerate(drifts))


def test_a_drift_in_most_parses_fails():
    with pytest.warns(dpplc.ConvergenceWarning, match="R-hat of weight_norm .* Raise n_warmup"):
        warn_unless_converged(of_parses(4, 4, 0))


def test_one_poor_parse_does_not():
    assert of_parses(4, 0, 0).converged


def test_a_slight_drift_passes_but_is_told():
    assert of_parses(0.05).converged
    assert "Good enough to predict" in str(of_parses(0.05))
    assert "No sign" in str(of_parses(0))


def test_the_quick_check_passes_only_what_the_full_one_would():
    drifts = [0, 0.05, 0.3, 0.6, 1, 4]
    passed = [drift for drift in drifts if is_plainly_settled(chain(drift))]
    assert 0.05 in passed
    assert all(of_parses(drift).converged for drift in passed)
    assert not of_parses(drifts[-1]).converged


def test_the_failing_class_is_named():
    assert "for class 'b'" in str(diagnose([("a", 0, chain(0)), ("b", 0, chain(4))]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": "paper", "n_warmup": 0, "n_draws": 40}, "not converged"),
        ({"n_draws": 2}, "too short"),
    ],
)
def test_a_poor_fit_warns_once(options, message):
    separable = X[:, 0] > 0
    with pytest.warns(dpplc.ConvergenceWarning, match=message) as caught:
        model = dpplc.fit(X, separable, group_ids=GROUPS, random_state=0, **options)
    assert [warning.filename for warning in caught] == [__file__]
    assert not model.diagnostics().converged


def test_ordinary_fits_are_quiet():
    rng = np.random.default_rng(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        grouped = dpplc.fit(X, y, group_ids=GROUPS, random_state=0)
        parsed = dpplc.fit(*plant("wedge", rng).sample(1000, rng), random_state=0)
    assert pd.DataFrame(grouped.diagnostics().checks).rhat.max() < 1.05
    assert {check.parse for check in parsed.diagnostics().checks} == set(range(8))
