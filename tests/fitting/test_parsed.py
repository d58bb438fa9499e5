"""The default model: what it chooses, and that it obeys its options."""

import numpy as np
import pytest
from scipy.special import gammaln, ndtr, softmax

from dpplc.fitting.parsed import fit_parsed
from dpplc.options import FitOptions
from dpplc.partition.forest.folds import draw_folds
from tests.support.training import training_of


def fit(X, codes, n_threads=1, **options):
    training = training_of(X, codes.astype(int), n_threads=n_threads)
    return fit_parsed(training, FitOptions(**options), np.random.SeedSequence(0))


def table(margin, n_rows, n_columns=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n_rows, n_columns)).astype(np.float32)
    truth = ndtr(margin(*X.T[:2]))
    return X, rng.random(n_rows) < truth, truth


def saddle(a, b):
    return 3 * a * b


def sizes(ensemble):
    return [member.gate.n_groups for parses in ensemble.members for member in parses]


@pytest.mark.parametrize(("n_rows", "seed"), [(150, 0), (1000, 1), (1000, 2), (7000, 3)])
def test_linear_data_gives_a_linear_model(n_rows, seed):
    X, y, _ = table(lambda a, b: a - 0.5 * b, n_rows, 5, seed)
    ensemble = fit(X, y)
    assert sizes(ensemble) == [1] * 8
    line = ensemble.members[0][0].warp.transform(np.linspace(X.min(axis=0), X.max(axis=0), 9))
    np.testing.assert_allclose(np.diff(line, 2, axis=0), 0, atol=1e-5)


@pytest.mark.parametrize(("n_parses", "most"), [(1, 0.06), (3, 0.05), (8, 0.04)])
def test_a_saddle_gives_a_tree_and_near_true_probabilities(n_parses, most):
    X, y, truth = table(saddle, 3000)
    ensemble = fit(X[:1000], y[:1000], n_parses=n_parses)
    assert len(sizes(ensemble)) == n_parses
    assert min(sizes(ensemble)) > 1
    assert np.abs(ensemble.predict_proba(X[1000:])[:, 1] - truth[1000:]).mean() < most


def test_classes_in_rings_are_told_apart():
    X = table(saddle, 2000)[0]
    codes = np.digitize(np.hypot(*X.T), [1, 1.7])
    found = fit(X[:800], codes[:800]).predict_proba(X[800:])
    assert -np.log(found[np.arange(1200), codes[800:]]).mean() < 0.1


def test_predictions_come_from_the_draws():
    X, y, _ = table(saddle, 300)
    for n_draws in (2, 40):  # fewer than the columns, and more
        member = fit(X, y, n_parses=1, n_draws=n_draws).members[0][0]
        draws = member.posterior.group_weights()[0]
        factors = member.moments.factors
        np.testing.assert_allclose(member.moments.means, draws.mean(axis=0), atol=1e-5)
        np.testing.assert_allclose(factors[0].T @ factors[0], np.cov(draws[:, 0].T), atol=1e-4)


def drawn(steepness, parser):
    X, y, _ = table(lambda a, b: steepness * (a - b), 600)
    return fit(X, y, n_parses=1, n_warmup=100, n_draws=400, parser=parser).members[0][0].posterior


@pytest.mark.parametrize("parser", ["tree", "separable"])
def test_sigma_follows_the_steepness_of_the_labels(parser):
    """Draws from one prior would give both the same scale."""
    gentle, steep = (np.median(drawn(slope, parser).base_scale[..., 0]) for slope in (0.4, 6))
    assert steep > 2.5 * gentle


def test_the_concentration_follows_the_number_of_pieces():
    """Its prior is Exponential(1), and K pieces of J groups have the chance λᴷ Γ(λ) / Γ(λ + J)."""
    posterior = drawn(6, "separable")
    grid, n_groups = np.linspace(1e-3, 20, 10_000), len(posterior.group_sizes)
    logs = posterior.n_pieces.T * np.log(grid) + gammaln(grid) - gammaln(grid + n_groups) - grid
    expected = (softmax(logs, axis=1) @ grid).mean()
    assert expected < 0.6  # far from the prior's mean
    assert posterior.concentration.mean() == pytest.approx(expected, rel=0.25)


def test_sigma_and_concentration_are_fixed_if_given():
    X, y, _ = table(saddle, 300)
    options = {"sigma": 0.5, "concentration": 2.0, "n_draws": 7, "n_chains": 2, "max_groups": 3}
    given = fit(X, y, n_parses=1, **options).members[0][0].posterior
    assert given.assignments.shape == (2, 7, 3)
    assert np.all(given.concentration == 2)
    assert np.all(given.base_scale == 0.5)


@pytest.mark.parametrize("sampler", ["paper", "collapsed"])
def test_every_sampler_learns(sampler):
    X, y, truth = table(saddle, 1000)
    found = fit(X[:500], y[:500], n_parses=4, sampler=sampler).predict_proba(X[500:])
    assert np.abs(found[:, 1] - truth[500:]).mean() < 0.05


@pytest.mark.parametrize("parser", ["tree", "separable"])
def test_threads_do_not_change_the_model(parser):
    X, y, _ = table(saddle, 300)
    one, three = (fit(X, y, n, n_parses=3, parser=parser).predict_proba(X) for n in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize(
    ("counts", "n_folds", "n_held_out"),
    [
        ([50, 30, 1], 4, 80),
        ([5000, 5000], 2, 3334),
        ([30_000, 30_000], 1, 3000),
        ([9900, 100], 4, 10_000),
    ],
)
def test_folds_are_disjoint_and_share_out_each_class(counts, n_folds, n_held_out):
    codes = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    folds = draw_folds(codes, np.random.default_rng(0))
    assert len(folds) == n_folds
    assert len(np.unique(np.concatenate(folds))) == sum(map(len, folds)) == n_held_out
    for fold in folds:
        expected = len(fold) * np.array(counts[:2]) / sum(counts[:2])
        assert np.all(np.abs(np.bincount(codes[fold]) - expected) <= 1)
