"""The pieces' factors, side by side and one by one, against plain algebra."""

import numpy as np
import pytest

from dpplc._core.kernels.worker_pool import WorkerPool
from dpplc._core.mcmc.factors import Factors
from dpplc._core.mcmc.sites import Sites
from dpplc._core.mcmc.state import State
from tests.support.chains import memory_rows, planted

N_GROUPS = 20


def factors_of(precisions, diagonal, piece_of):
    d = len(diagonal)
    X, y, groups, _ = planted(N_GROUPS, 2, d, 1)
    state = State(memory_rows(X, y, groups).compiled(WorkerPool(1)), 0, 1.0)
    sites, arrays = Sites(state), state.lasting()
    arrays["piece_of"][:], arrays["base_precision"][:] = piece_of, diagonal
    state.restore()
    sites.lasting()["sites"].reshape(N_GROUPS, -1)[:, d:] = precisions[:, *np.triu_indices(d)]
    return Factors(sites)


@pytest.mark.parametrize("n_pieces", [1, 3, 8, 13, N_GROUPS])
@pytest.mark.parametrize("d", [1, 9, 32, 33])
def test_solving_with_each_pieces_precision(d, n_pieces, vector_path):
    rng, piece_of = np.random.default_rng(0), np.arange(N_GROUPS) % n_pieces
    roots, diagonal = rng.normal(size=(N_GROUPS, d, 3)), rng.uniform(0.5, 2, d)
    precisions, vectors = roots @ roots.swapaxes(1, 2), rng.normal(size=(n_pieces, d))
    pooled = [precisions[piece_of == c].sum(axis=0) + np.diag(diagonal) for c in range(n_pieces)]
    expected = np.linalg.solve(pooled, vectors[..., None])[..., 0]
    assert factors_of(precisions, diagonal, piece_of).solve(vectors)
    np.testing.assert_allclose(vectors, expected, atol=1e-10)


@pytest.mark.parametrize("n_pieces", [2, 11])
def test_one_singular_piece_is_reported(n_pieces, vector_path):
    precisions = np.tile(np.eye(2), (N_GROUPS, 1, 1))
    precisions[n_pieces - 1] = 1e20
    factors = factors_of(precisions, np.ones(2), np.arange(N_GROUPS) % n_pieces)
    assert not factors.solve(np.ones((n_pieces, 2)))
