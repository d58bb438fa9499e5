import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dpplc
from dpplc.sampling.diagnostics import diagnose, is_plainly_settled, warn_unless_converged
from dpplc.sampling.driver import draw_posterior
from dpplc.sampling.plan import ChainPlan
from tests.support.chains import memory_rows
from tests.support.posteriors import posterior_of
from tests.support.shapes import plant
from tests.support.sites import TWO_KINDS

X, y, GROUPS = TWO_KINDS.sample(80, np.random.default_rng(0))


def chain(drift, seed=0, n_draws=100):
    """One group, whose weight grows by the share ``drift`` along the chain."""
    noise = 0.001 * np.random.default_rng(seed).standard_normal(n_draws)
    weights = 1 + np.linspace(0, drift, n_draws) + noise
    return posterior_of([[0]] * n_draws, weights[:, None, None])


def of_parses(*drifts):
    return diagnose((1, parse, chain(drift, parse)) for parse, drift in enumerate(drifts))


def test_a_drift_in_most_parses_fails():
    with pytest.warns(dpplc.ConvergenceWarning, match="R-hat of weight_norm .* Raise n_warmup"):
        warn_unless_converged(of_parses(4, 4, 0))


def test_one_poor_parse_does_not():
    assert not of_parses(4, 0, 0).predictions_in_doubt


@pytest.mark.parametrize(
    ("chains", "verdict"),
    [
        ([(0, 1000)], "Converged: every"),
        ([(0, 100)], "Not converged: .*\nGood enough to predict"),
        ([(0.0015, 1000)], r"Not converged: the worst R-hat is 1\.[01].*\nGood enough"),
        ([(0, 1000), (0, 1000), (4, 1000)], r"Not converged: the worst R-hat is 2\..*\nGood"),
        ([(4, 1000)], "not converged, and predictions are in doubt"),
        ([(0, 3)], "too short to judge"),
    ],
    ids=["long", "few draws", "slight drift", "one poor parse", "large drift", "three draws"],
)
def test_converged_means_the_usual_limits_and_doubt_is_told_apart(chains, verdict):
    found = diagnose((1, i, chain(drift, i, n)) for i, (drift, n) in enumerate(chains))
    assert re.search(verdict, str(found))
    assert found.converged == verdict.startswith("Converged")
    assert found.predictions_in_doubt == (not found.converged and "Good" not in verdict)


def test_acceptance_is_the_share_of_sweeps_after_warm_up_in_which_a_lone_move_moved():
    plan = ChainPlan(n_warmup=50, n_draws=400, moves=("hamiltonian",))
    rows = memory_rows(X, y, 0 * GROUPS)
    posterior = draw_posterior(rows, plan, np.random.SeedSequence(0), n_chains=2)
    n_moved = np.count_nonzero(np.diff(posterior.group_weights()[:, :, 0, 0]))
    ((name, made, taken),) = posterior.move_counts
    assert (name, made) == ("hamiltonian", 800)
    assert n_moved <= taken <= n_moved + 2 < made
    found = diagnose([(1, 0, posterior), (1, 1, posterior)])
    assert found.acceptance == {"hamiltonian": taken / made}
    assert f"Proposals accepted: hamiltonian {taken / made:.0%}" in str(found)


def test_the_quick_check_passes_only_what_the_full_one_would():
    drifts = [0, 0.05, 0.3, 0.6, 1, 4]
    passed = [drift for drift in drifts if is_plainly_settled([chain(drift)])]
    assert 0.05 in passed
    assert not any(of_parses(drift).predictions_in_doubt for drift in passed)
    assert of_parses(drifts[-1]).predictions_in_doubt


@pytest.mark.parametrize("has_likelihood", [False, True])
def test_chains_that_differ_only_in_k_are_in_doubt_unless_they_are_known_to_fit_alike(
    has_likelihood,
):
    rng = np.random.default_rng(0)
    one = posterior_of([[0, 0]] * 100 + [[0, 1]] * 100, np.ones((200, 2, 1)))
    by_chain = {
        name: getattr(one, name).reshape(2, 100, *getattr(one, name).shape[2:])
        for name in ("assignments", "concentration", "base_mean", "base_scale")
    }
    fits = rng.normal(size=(2, 100)) if has_likelihood else None
    found = diagnose([(1, 0, replace(one, **by_chain, log_likelihood=fits))])
    assert not found.converged
    assert found.predictions_in_doubt != has_likelihood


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
        model = dpplc.fit(X, separable, group_ids=GROUPS, linear=True, random_state=0, **options)
    assert [warning.filename for warning in caught] == [__file__]
    assert not model.diagnostics().converged


def test_ordinary_fits_are_quiet():
    rng = np.random.default_rng(0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        grouped = dpplc.fit(X, y, group_ids=GROUPS, random_state=0)
        parsed = dpplc.fit(*plant("wedge", rng).sample(1000, rng), random_state=0)
    assert pd.DataFrame(grouped.diagnostics().checks).rhat.max() < 1.05
    assert {check.parse for check in parsed.diagnostics().checks} == set(
        range(len(parsed.posteriors))
    )
