"""Chains reach planted answers at real sizes, from any start."""

import numpy as np
import pytest

import dpplc
from dpplc._core.kernels.rowpass import Kind
from dpplc.sampling.driver import draw_posterior
from dpplc.sampling.plan import ChainPlan, Prior, Scale
from dpplc.sampling.rhat_ess import ess_bulk
from tests.support.chains import memory_rows, planted
from tests.support.training import ThroughPython


@pytest.mark.parametrize("init", ["auto", "together", "apart"])
@pytest.mark.parametrize(
    ("d", "n_pieces", "group_size"), [(50, 3, 400), (50, 3, 100), (30, 5, 105), (10, 1, 60)]
)
def test_planted_pieces_are_found(init, d, n_pieces, group_size):
    X, y, groups, piece_of = planted(21, group_size, d, n_pieces)
    post = dpplc.sample_posterior(X, y, groups, init=init, n_draws=100, random_state=0)
    assert np.abs(post.coclustering() - (piece_of[:, None] == piece_of)).mean() <= 0.03


def test_the_greedy_start_needs_no_warm_up_on_clear_pieces():
    X, y, groups, piece_of = planted(300, 150, 5, 3)
    post = dpplc.sample_posterior(X, y, groups, n_warmup=0, n_draws=1, random_state=0)
    assert np.abs(post.coclustering() - (piece_of[:, None] == piece_of)).mean() <= 0.01


@pytest.mark.parametrize("is_separable", [False, True])
def test_only_pieces_that_are_far_from_gaussian_get_the_slow_moves(is_separable):
    X, y, groups, _ = planted(1, 4000, 10, 1)
    n_rows = 100 if is_separable else 4000
    rows = memory_rows(X[:n_rows], X[:n_rows, 0] > 0 if is_separable else y, groups[:n_rows], 2)
    plan = ChainPlan(n_warmup=8, n_draws=400, prior=Prior(slopes=Scale(5.0)))
    post = draw_posterior(rows := ThroughPython(rows), plan, np.random.SeedSequence(0))
    assert (rows.kinds.count(Kind.LATENT) >= 400) == is_separable
    # A separable piece has about 80 effective draws, but any one weight's estimate runs from 13 to
    # 130 with the seed. So its bound is on their median.
    sizes = [ess_bulk(post.group_weights()[:, :, 0, a]) for a in range(10)]
    assert np.median(sizes) > 55 if is_separable else sizes[1] > 300


def test_the_weights_of_a_separable_piece_mix():
    X = np.random.default_rng(0).normal(size=(200, 10))
    post = dpplc.sample_posterior(X, X[:, 0] > 0, np.zeros(200), sigma=5.0, random_state=0)
    weights = post.group_weights()[:, :, 0]
    assert min(ess_bulk(weights[..., a]) for a in range(10)) > 100


@pytest.mark.parametrize("stretch", [0.05, 20.0])
def test_a_learned_sigma_finds_the_scale_of_the_weights(stretch):
    X, y, groups, _ = planted(12, 400, 20, 4)
    post = dpplc.sample_posterior(
        X * stretch, y, groups, sigma="auto", n_warmup=30, n_draws=50, random_state=0
    )
    assert post.base_scale.mean() * stretch == pytest.approx(1.8 / np.sqrt(20), rel=0.15)
