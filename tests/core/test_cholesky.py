import numpy as np
import pytest

from dpplc._core.kernels import cholesky


def pack(lower):
    return np.r_[lower.T[np.triu_indices(len(lower))], np.zeros(8)]


def spd(d):
    rows = np.random.default_rng(d).normal(size=(d + 2, d))
    return rows.T @ rows + np.eye(d)


@pytest.mark.parametrize("d", [1, 2, 3, 8, 9, 17, 32, 33, 75])
def test_factors_match_lapack(d, vector_path):
    packed = pack(spd(d))
    assert cholesky.factorise_packed(packed, d)
    np.testing.assert_allclose(packed, pack(np.linalg.cholesky(spd(d))), atol=1e-12)


@pytest.mark.parametrize("corner", [1.0, 0.5, np.nan])
def test_a_matrix_that_is_not_positive_definite_is_reported(corner, vector_path):
    assert not cholesky.factorise_packed(pack(np.array([[1, 1], [1, corner]])), 2)


@pytest.mark.parametrize("d", [1, 4, 30])
def test_updates_and_downdates_match_fresh_factors(d):
    vectors = np.random.default_rng(0).normal(size=(3, d))
    before = pack(np.linalg.cholesky(spd(d)))
    factor = before.copy()
    assert cholesky.change_packed(factor, vectors.copy(), False)
    after = np.linalg.cholesky(spd(d) + vectors.T @ vectors)
    np.testing.assert_allclose(factor, pack(after), atol=1e-12)
    assert cholesky.change_packed(factor, vectors.copy(), True)
    np.testing.assert_allclose(factor, before, atol=1e-11)


@pytest.mark.parametrize("length", [1 - 1e-12, 1.0, 3.0])
def test_a_downdate_that_would_lose_definiteness_fails(length):
    assert not cholesky.change_packed(pack(np.eye(2)), np.array([[0.6, 0.8]]) * length, True)
