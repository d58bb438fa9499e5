import math

import numpy as np
import pytest
from arviz_stats.base import array_stats

from dpplc.sampling.rhat_ess import ess_bulk, ess_tail, rhat


def autoregression(correlation, shape, seed=0):
    trace = np.random.default_rng(seed).standard_normal(shape)
    for draw in range(1, shape[1]):
        trace[:, draw] += correlation * trace[:, draw - 1]
    return trace


TRACES = {
    "independent": autoregression(0, (4, 500)),
    "sticky": autoregression(0.97, (4, 301)),
    "antithetic": autoregression(-0.7, (2, 200)),
    "counts with ties": np.round(np.abs(autoregression(0.8, (3, 400)))),
    "heavy tails": np.random.default_rng(1).standard_cauchy((4, 250)),
    "one chain apart": autoregression(0.3, (4, 100)) + np.array([[0], [0], [0], [3]]),
    "one chain wider": autoregression(0.3, (4, 100)) * np.array([[1], [1], [1], [6]]),
    "short": autoregression(0.5, (2, 9)),
    "shortest": autoregression(0.5, (2, 4)),
}


@pytest.mark.parametrize("trace", TRACES.values(), ids=TRACES)
def test_agrees_with_arviz(trace):
    assert rhat(trace) == pytest.approx(array_stats.rhat(trace, method="rank"))
    assert ess_bulk(trace) == pytest.approx(array_stats.ess(trace, method="bulk"))
    assert ess_tail(trace) == pytest.approx(
        array_stats.ess(trace, method="tail", prob=(0.05, 0.95))
    )


def test_effective_size_of_an_autoregression_is_the_known_one():
    trace = autoregression(0.6, (4, 5000))
    assert ess_bulk(trace) == pytest.approx(trace.size * 0.4 / 1.6, rel=0.1)


def test_a_single_chain_that_drifts_is_seen():
    assert rhat(autoregression(0, (1, 200))) < 1.03
    assert rhat(autoregression(0, (1, 200)) + np.linspace(0, 6, 200)) > 1.5


def test_a_constant_trace_has_converged():
    trace = np.full((2, 50), 3)
    assert (rhat(trace), ess_bulk(trace), ess_tail(trace)) == (1, 100, 100)


def test_chains_stuck_apart_have_not():
    trace = np.repeat([[1], [21]], 50, axis=1)
    assert rhat(trace) == math.inf
    assert ess_bulk(trace) < 5


@pytest.mark.parametrize("statistic", [rhat, ess_bulk, ess_tail])
def test_too_few_draws_give_nan(statistic):
    assert math.isnan(statistic(autoregression(0, (4, 3))))
