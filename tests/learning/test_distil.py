import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr

import dpplc
from dpplc.learning.distil import TUNING, distil
from dpplc.learning.members import member_of
from dpplc.predictor.members import Moments
from dpplc.predictor.warp import Warp
from tests.support.posteriors import posterior_of
from tests.support.sites import Sites


def distilled(posterior):
    warp = Warp.copies(range(posterior.piece_weights.shape[1] - 1))
    return distil(posterior, member_of(posterior, warp, None).moments)


@pytest.mark.parametrize(("rows_a_group", "n_pieces"), [(10, 1), (10_000, 2)])
def test_a_slight_difference_is_a_piece_only_if_enough_rows_feel_it(rows_a_group, n_pieces):
    planes = np.array([[1.0, 0.2], [1.2, 0.2]])
    posterior = posterior_of([[0, 0, 1]] * 9, [planes] * 9, sizes=[rows_a_group] * 3)
    _, found = distilled(posterior)
    assert len(found) == n_pieces
    assert n_pieces == 1 or found == pytest.approx(planes, abs=1e-4)


def test_a_difference_where_the_rows_do_not_vary_is_no_piece():
    planes = np.array([[1.0, 0, 0], [0, 1.0, 0]])
    posterior = posterior_of([[0, 1]] * 9, [planes] * 9, sizes=[500, 500])
    assert len(distilled(posterior)[1]) == 2
    assert len(distilled(replace(posterior, row_covariance=np.ones((2, 2), np.float32)))[1]) == 1


def test_a_plane_has_the_mean_probability_and_not_the_mean_weights():
    intercepts = np.tile([-0.1, -3.0], 10)
    posterior = posterior_of([[0]] * 20, [[[0.0, b]] for b in intercepts], sizes=[100])
    (plane,) = distilled(posterior)[1]
    assert ndtr(plane[1]) == pytest.approx(ndtr(-1.55 / np.hypot(1, 1.45)), abs=1e-3)


def test_groups_that_no_draw_agrees_on_still_get_pieces_that_predict():
    rng = np.random.default_rng(0)
    sites = Sites(rng.normal([0.8, 0, -0.5], [0.5, 0.2, 1.0], (100, 3)))
    X, y, groups = sites.sample(12, rng)
    model = dpplc.fit(X, y, group_ids=groups, n_warmup=40, n_draws=100, n_chains=2, random_state=0)
    assert model.compact().predict_proba(X, groups)[:, 1].mean() == pytest.approx(
        y.mean(), abs=0.01
    )
    X, y, groups = sites.sample(100, rng)
    full, compact = (
        -np.log(each.predict_proba(X, groups)[np.arange(len(y)), y]).mean()
        for each in (model, model.compact())
    )
    assert compact < 1.05 * full
    assert 1 < len(model.pieces()) <= np.quantile(model.posteriors[0].n_pieces, 0.9) + 1


def test_a_stray_piece_does_not_swell_with_the_groups_that_are_in_doubt():
    rng = np.random.default_rng(0)
    draws = 1 * (rng.random((60, 900)) < np.repeat([0, 0.5, 1], 300))
    draws[:, 450] = 2
    planes = np.array([[2.0, 0], [-2.0, 0], [0, 0]])
    assert len(distilled(posterior_of(draws, [planes] * 60, sizes=[10] * 900))[1]) == 2


def test_memory_is_linear_even_if_every_group_is_alone(monkeypatch):
    monkeypatch.setattr("dpplc.learning.distil.TUNING", replace(TUNING, most_pieces=16))
    n_groups = 10_000
    planes = np.random.default_rng(0).normal(size=(n_groups, 2))
    posterior = posterior_of([np.arange(n_groups)], [planes])
    tracemalloc.start()
    partition, found = distil(posterior, Moments.exact(planes))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(partition) == n_groups
    assert len(found) <= 16
    assert peak < 2000 * n_groups + 20e6
