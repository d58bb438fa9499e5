"""Every sampler, move and backend against posteriors worked out by enumeration."""

from itertools import product

import numpy as np
import pytest

import dpplc
from dpplc.sampling.driver import draw_posterior
from dpplc.sampling.plan import ChainPlan, Prior, Scale
from dpplc.sampling.reference import vectorised
from tests.support.chains import memory_rows
from tests.support.exact import PROBLEMS, assert_exact, partitions


def sample(problem, **options):
    return dpplc.sample_posterior(
        problem.X,
        problem.y,
        problem.groups,
        sigma=problem.sigma,
        concentration=problem.concentration,
        random_state=0,
        **options,
    )


def test_enumeration_finds_the_bell_number_of_partitions():
    assert len({frozenset(blocks) for blocks in partitions(tuple(range(5)))}) == 52


@pytest.mark.parametrize("name", PROBLEMS)
def test_auto(name, vector_path):
    assert_exact(sample(PROBLEMS[name], n_draws=60_000), PROBLEMS[name], most_error=0.01)


# On the separable problem the paper's chain needs minutes; benchmarks/exact.py runs such a case.
@pytest.mark.parametrize(
    ("sampler", "name", "thin"),
    [
        ("paper", "tiny_groups", 20),
        ("paper", "narrow_prior", 10),
        ("collapsed", "tiny_groups", 5),
        ("collapsed", "narrow_prior", 3),
        ("collapsed", "separable", 50),
    ],
)
def test_slow_samplers(sampler, name, thin):
    assert_exact(sample(PROBLEMS[name], sampler=sampler, n_draws=20_000, thin=thin), PROBLEMS[name])


# With no other move at all, weights come from Gaussian proposals alone. Those are too narrow to
# explore a separable piece, so that one pairing is left out.
@pytest.mark.parametrize(
    ("moves", "name"),
    [
        *product(["split_merge redraw", "reassign redraw", "reassign hamiltonian"], PROBLEMS),
        *product(["split_merge"], ["tiny_groups", "narrow_prior"]),
    ],
)
def test_moves_on_their_own(moves, name):
    problem, moves = PROBLEMS[name], tuple(moves.split())
    prior = Prior(slopes=Scale(problem.sigma), concentration=problem.concentration)
    thin = 10 if "split_merge" in moves else 2
    plan = ChainPlan(n_warmup=500, n_draws=40_000, thin=thin, prior=prior, moves=moves)
    rows = memory_rows(problem.X, problem.y, problem.groups)
    assert_exact(draw_posterior(rows, plan, np.random.SeedSequence(0)), problem)


@pytest.mark.parametrize("backend", ["numpy", "python"])
def test_reference_backends(backend):
    problem = PROBLEMS["narrow_prior"]
    assert_exact(sample(problem, backend=backend, n_draws=15_000), problem)


def ridge_of_sigma_squared(grams, sigma):
    return np.linalg.cholesky(grams + sigma**2 * np.eye(grams.shape[-1]))


def precision_as_covariance(inverse_factor, whitened, rng):
    noise = np.linalg.solve(inverse_factor, rng.standard_normal(len(whitened)))
    return whitened @ inverse_factor + noise


def evidence_without_z(log_constants, whitened):
    return log_constants


@pytest.mark.parametrize(
    ("equation", "as_printed"),
    [
        ("precision_factors", ridge_of_sigma_squared),
        ("new_weights", precision_as_covariance),
        ("log_new_piece_weights", evidence_without_z),
    ],
)
def test_each_fault_of_the_printed_formulas_is_caught(monkeypatch, equation, as_printed):
    monkeypatch.setattr(vectorised, equation, as_printed)
    problem = PROBLEMS["narrow_prior"]
    with pytest.raises(AssertionError, match="wrong posterior"):
        assert_exact(sample(problem, backend="numpy", n_draws=3000), problem)
