"""Every sampler, move and backend against posteriors worked out by enumeration."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest

import dpplc
from dpplc.fitting.grouped_plan import GROUPED
from dpplc.sampling.driver import draw_posterior
from dpplc.sampling.plan import ChainPlan, Prior, Scale
from dpplc.sampling.reference import vectorised
from tests.support.chains import assert_same_draws, memory_rows
from tests.support.exact import (
    LARGER_GROUPS,
    PROBLEMS,
    STUDIES,
    WITH_OFFSETS,
    WITH_WEIGHTS,
    assert_exact,
    batch_errors,
    partitions,
)


def sample(problem, **options):
    return dpplc.sample_posterior(
        problem.X,
        problem.y,
        problem.groups,
        offset=problem.offsets,
        sample_weight=problem.weights,
        sigma=problem.sigma,
        concentration=problem.concentration,
        random_state=0,
        **options,
    )


def test_enumeration_finds_the_bell_number_of_partitions():
    assert len({frozenset(blocks) for blocks in partitions(tuple(range(5)))}) == 52


@pytest.mark.parametrize("name", ["tiny_groups", "narrow_prior"])
def test_auto(name):
    assert_exact(sample(PROBLEMS[name], n_draws=60_000), PROBLEMS[name], most_error=0.01)


def test_auto_on_every_path_where_rows_reach_both_tails(vector_path):
    problem = PROBLEMS["separable"]
    assert_exact(sample(problem, n_draws=60_000), problem, most_error=0.01)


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
# explore a separable piece, so there split-merge has the help of a redraw.
@pytest.mark.parametrize(
    ("moves", "name"),
    [
        *product(["reassign redraw", "reassign hamiltonian", "allocate"], PROBLEMS),
        *product(["split_merge"], ["tiny_groups", "narrow_prior"]),
        ("split_merge redraw", "separable"),
    ],
)
def test_moves_on_their_own(moves, name):
    problem, moves = PROBLEMS[name], tuple(moves.split())
    thin = 10 if "split_merge" in moves else 2
    plan = ChainPlan(n_warmup=500, n_draws=40_000, thin=thin, prior=problem.prior, moves=moves)
    rows = memory_rows(problem.X, problem.y, problem.groups)
    assert_exact(draw_posterior(rows, plan, np.random.SeedSequence(0)), problem)


@pytest.mark.parametrize(
    ("n", "concentration"),
    [(12, 2.0), (36, 45.0), (80, 130.0)],
    ids=["few", "long hand", "one or three"],
)
def test_allocating_groups_that_say_nothing_gives_the_chinese_restaurant(n, concentration):
    rows = memory_rows(np.zeros((n, 1)), np.arange(n) % 2 == 0, np.arange(n))
    prior = Prior(concentration=concentration)
    plan = ChainPlan(n_warmup=100, n_draws=600_000 // n, prior=prior, moves=("allocate",))
    (pieces,) = draw_posterior(rows, plan, np.random.SeedSequence(0)).assignments
    peers = (pieces[:, :, None] == pieces[:, None, :]).sum(axis=2) - 1
    found = np.column_stack([peers.mean(axis=1) / (n - 1), (peers == 0).mean(axis=1)])
    exact = 1 / (1 + concentration), concentration / (concentration + n - 1)
    assert np.all(np.abs(found.mean(axis=0) - exact) < 4.5 * batch_errors(found))


@pytest.mark.parametrize(
    ("moves", "problem"),
    [
        *product(["reassign independence", "split_merge independence"], [LARGER_GROUPS]),
        (None, WITH_WEIGHTS["narrow_prior, both"]),
    ],
)
def test_moves_that_trust_the_sites(monkeypatch, moves, problem):
    monkeypatch.setattr("dpplc.sampling.moves.TRUST_TOLERANCE", np.inf)
    moves = moves and tuple(moves.split())
    plan = ChainPlan(n_warmup=500, n_draws=40_000, thin=3, prior=problem.prior, moves=moves)
    rows = memory_rows(
        problem.X, problem.y, problem.groups, offsets=problem.offsets, weights=problem.weights
    )
    assert_exact(draw_posterior(rows, plan, np.random.SeedSequence(0)), problem)


def test_trust_in_poor_sites_costs_no_accuracy(monkeypatch):
    monkeypatch.setattr("dpplc.sampling.moves.TRUST_TOLERANCE", np.inf)
    assert_exact(sample(PROBLEMS["separable"], n_draws=60_000, thin=3), PROBLEMS["separable"])


@pytest.mark.parametrize("backend", ["numpy", "python"])
def test_reference_backends_draw_the_same_with_no_offsets_as_with_zeros(backend):
    problem = PROBLEMS["narrow_prior"]  # with offsets, they are held to the exact answer below
    plain, zeros = (
        sample(replace(problem, offsets=offsets), backend=backend, n_warmup=0, n_draws=300)
        for offsets in (None, np.zeros(len(problem.X)))
    )
    assert_same_draws(plain, zeros)


EXTENDED = WITH_OFFSETS | WITH_WEIGHTS


@pytest.mark.parametrize(
    "name", ["narrow_prior, offsets", "tiny_groups, whole", "separable, fractional"]
)
def test_auto_with_offsets_and_weights(name):
    assert_exact(sample(EXTENDED[name], n_draws=60_000), EXTENDED[name], most_error=0.01)


def test_offsets_and_weights_on_every_path(vector_path):
    problem = WITH_WEIGHTS["narrow_prior, both"]
    assert_exact(sample(problem, n_draws=30_000), problem, most_error=0.01)


@pytest.mark.parametrize(
    "options",
    [
        {"sampler": "paper", "thin": 10},
        {"sampler": "collapsed", "thin": 3},
        {"backend": "numpy"},
        {"backend": "python"},
    ],
    ids=str,
)
def test_every_sampler_takes_offsets(options):
    problem = WITH_OFFSETS["narrow_prior, offsets"]
    assert_exact(sample(problem, n_draws=15_000, **options), problem)


def test_redrawing_with_offsets_and_no_hamiltonian_move_to_hide_it():
    problem = WITH_OFFSETS["separable, offsets"]
    plan = ChainPlan(
        n_warmup=500, n_draws=40_000, thin=4, prior=problem.prior, moves=("reassign", "redraw")
    )
    rows = memory_rows(problem.X, problem.y, problem.groups, offsets=problem.offsets)
    assert_exact(draw_posterior(rows, plan, np.random.SeedSequence(0)), problem)


def test_no_latent_move_runs_on_weights_where_nothing_would_hide_it():
    problem = WITH_WEIGHTS["tiny_groups, whole"]
    moves = ("reassign", "hamiltonian", "redraw")
    plan = ChainPlan(n_warmup=500, n_draws=40_000, prior=problem.prior, moves=moves)
    rows = memory_rows(problem.X, problem.y, problem.groups, weights=problem.weights)
    assert_exact(draw_posterior(rows, plan, np.random.SeedSequence(0)), problem)


@pytest.mark.parametrize(
    "fault",
    [
        lambda problem: {"offsets": problem.offsets * np.where(problem.y, 1, -1)},
        lambda problem: {"weights": np.sqrt(problem.weights)},
        lambda problem: {"weights": problem.weights / problem.weights.mean() * 1.2},
    ],
    ids=["unsigned offsets", "roots of weights", "rescaled weights"],
)
def test_wrong_offsets_and_weights_are_caught(fault):
    problem = WITH_WEIGHTS["narrow_prior, both"]
    with pytest.raises(AssertionError, match="wrong posterior"):
        assert_exact(sample(replace(problem, **fault(problem)), n_draws=20_000), problem)


@cache
def sample_study(name, sampler="auto", moves=GROUPED.moves, thin=1):
    problem = STUDIES[name]
    plan = ChainPlan(
        n_warmup=300, n_draws=12_000, thin=thin, prior=problem.prior, sampler=sampler, moves=moves
    )
    rows = memory_rows(
        problem.X, problem.y, problem.groups, offsets=problem.offsets, weights=problem.weights
    )
    return draw_posterior(rows, plan, np.random.SeedSequence(0))


@pytest.mark.parametrize("name", [name for name in STUDIES if name != "weights"])
def test_the_moves_for_given_groups(name):
    assert_exact(sample_study(name), STUDIES[name])


def test_the_moves_for_given_groups_on_every_path(vector_path):
    assert_exact(sample_study.__wrapped__("weights"), STUDIES["weights"])


@pytest.mark.parametrize(
    ("sampler", "moves", "name"),
    [
        ("paper", None, "all three"),
        ("collapsed", None, "all three"),
        ("collapsed", None, "shared"),
        ("auto", ("allocate", "shift"), "learned mean"),
        ("auto", ("allocate", "shift"), "separable"),
        ("auto", ("allocate", "hamiltonian"), "random intercept"),
        ("auto", ("split_merge", "independence"), "all three"),
        ("auto", ("reassign", "redraw"), "shared"),
        ("auto", ("allocate",), "weights"),
        ("auto", ("reassign",), "all three"),  # which leaves the pieces' weights to rescale
    ],
    ids=str,
)
def test_each_move_takes_a_learned_mean_shared_columns_and_random_effects(sampler, moves, name):
    assert_exact(sample_study(name, sampler, moves, thin=3), STUDIES[name])


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("learned mean", {"mean": Scale(0.2)}),
        ("shared", {"shared": ()}),
        ("random intercept", {"deviation_intercept": Scale(0.6**2)}),
        ("all three", {"random": (1,)}),
    ],
    ids=["mean near zero", "not shared", "variance for scale", "no random slope"],
)
def test_a_wrong_model_of_groups_is_caught(name, fault):
    wrong = replace(STUDIES[name], study=replace(STUDIES[name].prior, **fault))
    with pytest.raises(AssertionError, match="wrong posterior"):
        assert_exact(sample_study(name), wrong)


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
