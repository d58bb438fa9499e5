"""Truncated normals follow their distribution through every route, however far the mean."""

import random

import numpy as np
import pytest
from scipy import special, stats

from dpplc._core.kernels import truncnorm
from dpplc._core.kernels.rowpass import Kind
from dpplc.sampling.reference import loops, vectorised
from dpplc.sampling.shards import Request, pack_rows

MEANS = [-1000, -30, -4.01, -3.99, -1, 0, 0.5, 2.5, 7, 1000]
N = 1_000_000


def assert_positive_normal(z, mean):
    """Kolmogorov-Smirnov on the whole, and counts in both far tails, which that cannot see."""
    assert z.min() > 0
    above = np.sort(np.exp(special.log_ndtr(mean - z) - special.log_ndtr(mean)))
    n = len(z)
    assert np.abs(above - (np.arange(n) + 0.5) / n).max() < stats.kstwobign.isf(1e-4) / np.sqrt(n)
    for count in (np.sum(above < 1e-4), np.sum(above > 1 - 1e-4)):
        assert stats.binomtest(int(count), n, 1e-4).pvalue > 1e-5


def through_the_row_pass(mean, positive, n):
    """Each row of a strip gets a column of its own, so its z is that column's sum."""
    shard = pack_rows(np.eye(16), np.full(16, positive), np.zeros(16, int), 1, intercept=False)
    n_sets = n // 16
    zeros = np.zeros(n_sets, np.int32)
    weights = np.full((1, 16), mean, np.float32)
    request = Request(Kind.LATENT, 7, np.arange(n_sets + 1), zeros, zeros, weights)
    return shard.sums(request, 0).sums[:, 1:]


def through_the_array_kernel(means, positive):
    out = np.empty(len(means))
    truncnorm.fill(out, np.asarray(means, float), np.full(len(means), positive, np.uint8), 7)
    return out


@pytest.mark.parametrize("positive", [True, False])
@pytest.mark.parametrize("mean", MEANS)
def test_row_pass(mean, positive, vector_path):
    sign = 1 if positive else -1
    assert_positive_normal(sign * through_the_row_pass(sign * mean, positive, N).ravel(), mean)


@pytest.mark.parametrize("mean", [*MEANS, 1e8])
def test_array_kernel(mean):
    assert_positive_normal(-through_the_array_kernel(np.full(200_000, -mean), False), mean)


@pytest.mark.parametrize("mean", [-1000, -31, -29, 0, 3])
def test_reference_backends(mean):
    rng = random.Random(0)
    assert_positive_normal(
        np.array([loops.positive_normal(mean, rng) for _ in range(50_000)]), mean
    )
    means = np.full(50_000, float(mean))
    assert_positive_normal(vectorised.positive_normals(means, np.random.default_rng(0)), mean)


@pytest.mark.parametrize("mean", [-2, 0, 2])
def test_the_scalar_route_for_short_arrays(mean):
    out, means, positive = np.empty((500, 100)), np.full(100, float(mean)), np.ones(100, np.uint8)
    for key, row in enumerate(out):
        truncnorm.fill(row, means, positive, key)
    assert_positive_normal(out.ravel(), mean)


@pytest.mark.parametrize("mean", [-1e8, -1e15, -1e200])
def test_the_farthest_means_give_exponentials(mean):
    z = through_the_array_kernel(np.full(100_050, mean), True)
    assert stats.kstest(-mean * z, "expon").pvalue > 1e-4


def test_near_and_far_means_share_a_vector(vector_path):
    means = np.tile([-50, 1, -4.2, -3.8, 20], 100_000)
    z = through_the_array_kernel(means, True)
    for mean in means[:5]:
        assert_positive_normal(z[means == mean], mean)


def test_the_check_notices_a_slightly_wrong_mean():
    with pytest.raises(AssertionError):
        assert_positive_normal(through_the_row_pass(0.51, True, N).ravel(), 0.5)


@pytest.mark.parametrize("positive", [True, False])
@pytest.mark.parametrize("mean", [-1e8, 1e8])
def test_extreme_means_give_finite_draws_of_the_right_sign(mean, positive, vector_path):
    means = np.full(1000, mean)
    for z in (
        through_the_row_pass(mean, positive, 1024),
        through_the_array_kernel(means, positive),
    ):
        assert np.isfinite(z).all()
        assert (z > 0 if positive else z < 0).all()


def test_lanes_and_blocks_are_uncorrelated(vector_path):
    z = through_the_row_pass(5.0, True, 16 * 256 * 100)
    lanes = np.corrcoef(np.hstack([z[256:], z[255:-1], z[:-256]]).T) - np.eye(48)
    assert np.abs(lanes).max() < 5 / np.sqrt(len(z))
