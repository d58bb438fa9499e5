"""Chains of given groups go on until their effects have converged, or to a cap."""

from dataclasses import replace

import numpy as np
import pytest

import dpplc
from dpplc.fitting.grouped_plan import GROUPED
from dpplc.sampling.driver import draw_posterior
from dpplc.sampling.plan import ChainPlan
from tests.support.chains import LEARNED, memory_rows, planted
from tests.support.large import assert_same_fit, interrupt_at

RNG = np.random.default_rng(0)
SITE, X = np.repeat(np.arange(40), 5), RNG.normal(size=(200, 2))
Y = RNG.normal(0, 1.5, 40)[SITE] + X[:, 0] + RNG.normal(size=200) > 0


def fit(**options):
    return dpplc.fit(X, Y, group_ids=SITE, **{"random_state": 0, "n_jobs": 1} | options)


def sweeps_of(model):
    (posterior,) = model.posteriors
    return next(made for name, made, _ in posterior.move_counts if name == "shift") // 4


@pytest.fixture(scope="module")
def model():
    return fit()


def test_the_default_fit_goes_on_until_its_effects_can_be_quoted(model):
    checks = [check for check in model.diagnostics().checks if "effect" in check.quantity]
    assert len(checks) == 3
    assert all(c.rhat <= 1.01 and min(c.ess_bulk, c.ess_tail) >= 400 for c in checks)
    assert model.diagnostics().converged
    assert model.effects().converged
    assert "converged" not in repr(model.effects())
    assert GROUPED.first_sweeps[1] < sweeps_of(model) < GROUPED.most_sweeps


def test_a_given_number_of_draws_is_kept():
    assert fit(n_draws=30).posteriors[0].n_pieces.shape == (4, 30)


def test_a_fit_that_reaches_the_cap_says_so(monkeypatch):
    monkeypatch.setattr("dpplc.fitting.grouped.GROUPED", replace(GROUPED, most_sweeps=200))
    model = fit()
    assert sweeps_of(model) <= 200
    assert not model.diagnostics().converged
    assert "before these had converged" in repr(model.effects())


@pytest.mark.parametrize("is_useful", [False, True])
def test_chains_stop_at_once_if_their_offsets_show_no_gain(is_useful):
    offsets = X[:, 0] if is_useful else -X[:, 0]
    rows = memory_rows(np.c_[offsets, np.ones(200)], Y, SITE, offsets=offsets)
    prior = replace(GROUPED.prior, shared=(0,))
    plan = ChainPlan(n_warmup=30, n_draws=1024, prior=prior, moves=GROUPED.moves, needs_gain=True)
    plan = replace(plan, stops=(32, 1024), contrasts=np.eye(2))
    posterior = draw_posterior(rows, plan, np.random.SeedSequence(0))
    assert posterior.n_pieces.size == (1024 if is_useful else 32)


def test_threads_and_a_checkpoint_do_not_change_where_it_stops(model, tmp_path):
    assert_same_fit(fit(n_jobs=3), model)
    with interrupt_at(chain=2, sweep=250), pytest.warns(dpplc.ConvergenceWarning):
        assert fit(checkpoint=tmp_path / "fit").interrupted
    assert_same_fit(fit(checkpoint=tmp_path / "fit"), model)


def test_a_chain_that_goes_on_keeps_evenly_spaced_draws():
    rows, seed = memory_rows(*planted(8, 6, 2, 2)[:3]), np.random.SeedSequence(0)
    plan = ChainPlan(n_warmup=5, n_draws=44, prior=LEARNED)
    longer = replace(plan, n_draws=12, stops=(2, 3, 44), contrasts=np.eye(2))
    whole, thinned = (draw_posterior(rows, each, seed, n_chains=2) for each in (plan, longer))
    assert np.array_equal(thinned.group_weights(), whole.group_weights()[:, 3::4])
