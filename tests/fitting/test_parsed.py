"""The default model: what it chooses, and that it obeys its options."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import gammaln, ndtr, softmax

from dpplc._core.trees.growth import TreeGrower
from dpplc.fitting.parsed import fit_parsed
from dpplc.learning.forest import parses
from dpplc.options import FitOptions
from dpplc.predictor.link import Calibration
from tests.support.training import preparation_of, training_of


def fit(X, codes, n_threads=1, n_coded=0, **options):
    """The first ``n_coded`` columns are the codes of categories."""
    training = training_of(X.astype(np.float32), codes.astype(int), n_threads=n_threads)
    preparation, seed = preparation_of(training, n_coded), np.random.SeedSequence(0)
    return fit_parsed(training, preparation, FitOptions(**options), seed)[0]


def table(margin, n_rows, n_columns=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n_rows, n_columns)).astype(np.float32)
    truth = ndtr(margin(*X.T[:2]))
    return X, rng.random(n_rows) < truth, truth


def saddle(a, b):
    return 3 * a * b


def sizes(model):
    return [member.gate.n_groups for members in model.members for member in members]


def miss(model, X, truth):
    return np.abs(model.predict_proba(X)[:, 1] - truth).mean()


@pytest.mark.parametrize(("n_rows", "seed"), [(1000, 1), (1000, 2), (7000, 3)])
def test_linear_data_gives_a_linear_model(n_rows, seed):
    X, y, truth = table(lambda a, b: a - 0.5 * b, n_rows, 5, seed)
    model = fit(X, y)
    assert set(sizes(model)) == {1}
    assert miss(model, X, truth) < 0.9 / n_rows**0.5


def test_a_few_linear_rows_are_seldom_cut_by_chance():
    tables = [table(lambda a, b: a - 0.5 * b, 150, 5, seed) for seed in range(20)]
    models = [fit(X, y) for X, y, _ in tables]
    assert sum(max(sizes(model)) > 1 for model in models) <= 2
    misses = [miss(model, X, truth) for model, (X, _, truth) in zip(models, tables, strict=True)]
    assert np.mean(misses) < 0.9 / 150**0.5


def test_additive_data_needs_no_cuts_and_stops_growth_early(monkeypatch):
    asked = []

    class Watched(TreeGrower):
        def grow(self, targets):
            asked.extend(targets)
            return super().grow(targets)

    monkeypatch.setattr(parses, "TreeGrower", Watched)
    X, y, truth = table(lambda a, b: np.sin(2 * a) + b**2 / 2 - 0.7, 5000, 4)
    model = fit(X, y)
    assert set(sizes(model)) == {1}
    assert miss(model, X, truth) < 0.025
    assert 1 < max(asked) < 64  # of over 400 that are allowed


def test_pieces_on_terms_merge_their_groups():
    """Here the first cuts just miss the boundary, and the next two stages gain nothing."""
    X, y, truth = table(lambda a, b: np.sin(5 * a) + 0.8 * b * np.sign(a), 12_000, 6, seed=1)
    model = fit(X, y)
    posteriors = model.posteriors[0]
    assert model.terms is not None
    assert np.mean([p.n_pieces.mean() for p in posteriors]) < 0.9 * np.mean(sizes(model))
    assert miss(model, X, truth) < 0.04


def test_trees_do_without_the_terms_where_they_are_in_the_way():
    """Clusters with random labels give every column a curve that means nothing."""
    rng = np.random.default_rng(0)
    cluster = rng.integers(100, size=8000)
    X, y = rng.normal(size=(100, 6))[cluster] + 0.1 * rng.normal(size=(8000, 6)), cluster % 2
    model = fit(X[:6000], y[:6000])
    assert not any(member.on_terms for member in model.members[0])
    assert miss(model, X[6000:], y[6000:]) < 0.01


def test_both_kinds_of_parse_are_kept_where_they_are_close():
    X, y, truth = table(lambda a, b: saddle(a, b) / 2 + np.sin(4 * a), 2500, 4)
    model = fit(X[:1500], y[:1500])
    assert {member.on_terms for member in model.members[0]} == {True, False}
    assert miss(model, X[1500:], truth[1500:]) < 0.06


def test_held_out_rows_do_not_help_to_choose_the_columns_that_they_judge():
    rng = np.random.default_rng(0)
    for _ in range(3):
        X = rng.normal(size=(1120, 150))
        assert miss(fit(X[:120], rng.random(120) < 0.5), X[120:], 0.5) < 0.1


def test_columns_that_matter_only_together_are_found_among_many():
    X, y, truth = table(saddle, 4000, 60)
    X = np.roll(X, 30, axis=1)
    assert miss(fit(X[:3000], y[:3000]), X[3000:], truth[3000:]) < 0.06


@pytest.mark.parametrize("has_pairs", [False, True])
def test_pairs_of_categories_are_kept_only_where_they_pay(has_pairs):
    rng = np.random.default_rng(0)
    X = rng.integers(40, size=(20_000, 3))
    margins = rng.normal(size=40)[X[:, 0]] + has_pairs * rng.normal(size=(40, 40))[X[:, 1], X[:, 2]]
    y = rng.random(20_000) < ndtr(margins)
    model, threaded = (fit(X, y, n_threads, n_coded=3) for n_threads in (1, 8))
    np.testing.assert_array_equal(model.terms.values, threaded.terms.values)
    assert ([1, 2] in np.sort(model.terms.sources).tolist()) == has_pairs
    assert miss(model, X, ndtr(margins)) < (0.12 if has_pairs else 0.03)


def test_a_negative_weight_on_the_terms_does_not_turn_far_rows_about():
    X, y, _ = table(lambda a, b: a - 0.5 * b, 300)
    model = fit(X, y)
    steep = replace(model.terms, values=30 * model.terms.values)
    model = replace(model, terms=steep, calibration=Calibration(1.5, np.zeros(1), -1.0))
    low, high = model.predict_proba(np.array([[-2, 2], [2, -2]]))[:, 1]
    assert low < 1e-3 < 1 - 1e-3 < high


@pytest.mark.parametrize(("margin", "n_tables"), [(saddle, 32), (lambda a, b: 0.5 * a, 4)])
def test_copies_of_each_row_cost_little(margin, n_tables):
    def loss(X, y, copies):
        model = fit(np.tile(X[:300], (copies, 1)), np.tile(y[:300], copies))
        return -np.log(model.predict_proba(X[300:])[np.arange(3000), 1 * y[300:]]).mean()

    # One saddle's ratio has a standard deviation of 4%, so it takes many to tell their mean.
    tables = [table(margin, 3300, 5, seed)[:2] for seed in range(n_tables)]
    assert sum(loss(*rows, 4) for rows in tables) < 1.03 * sum(loss(*rows, 1) for rows in tables)


@pytest.mark.parametrize(("n_parses", "most"), [(1, 0.06), (3, 0.05), (8, 0.04)])
def test_a_saddle_gives_a_tree_and_near_true_probabilities(n_parses, most):
    misses = []
    for X, y, truth in (table(saddle, 3000, seed=seed) for seed in range(3)):
        model = fit(X[:1000], y[:1000], n_parses=n_parses)
        assert len(sizes(model)) == n_parses
        assert min(sizes(model)) > 1
        misses.append(miss(model, X[1000:], truth[1000:]))
    assert np.mean(misses) < most


def test_classes_in_rings_are_told_apart():
    X = table(saddle, 2000)[0]
    codes = np.digitize(np.hypot(*X.T), [1, 1.7])
    found = fit(X[:800], codes[:800]).predict_proba(X[800:])
    assert -np.log(found[np.arange(1200), codes[800:]]).mean() < 0.1


def test_predictions_come_from_the_draws():
    X, y, _ = table(saddle, 300)
    for n_draws in (2, 40):  # fewer than the columns, and more
        model = fit(X, y, n_parses=1, n_draws=n_draws)
        member, draws = model.members[0][0], model.posteriors[0][0].group_weights()[0]
        factors = member.moments.factors
        np.testing.assert_allclose(member.moments.means, draws.mean(axis=0), atol=1e-5)
        np.testing.assert_allclose(factors[0].T @ factors[0], np.cov(draws[:, 0].T), atol=1e-4)


def drawn(steepness, parser, shape=np.subtract):
    """Return a posterior, and the spread of its widest column, which holds that one's own scale."""
    X, y, _ = table(lambda a, b: steepness * shape(a, b), 600 if parser != "tree" else 3000)
    model = fit(X, y, n_parses=1, n_warmup=100, n_draws=400, parser=parser)
    columns = model.members[0][0].warp.transform(model.extended(X)[0])
    return model.posteriors[0][0], columns.std(axis=0).max()


@pytest.mark.parametrize(
    ("parser", "shape", "slopes"),
    [("tree", np.multiply, (0.2, 20)), ("separable", np.subtract, (0.4, 6))],
)
def test_sigma_follows_the_steepness_of_the_labels(parser, shape, slopes):
    """Draws from one prior would give both the same scale. A line leaves a tree's pieces idle."""
    fits = (drawn(slope, parser, shape) for slope in slopes)
    gentle, steep = (np.median(posterior.base_scale[..., 0]) * spread for posterior, spread in fits)
    assert steep > 2.5 * gentle


def test_the_concentration_follows_the_number_of_pieces():
    """Its prior is Exponential(1), and K pieces of J groups have the chance λᴷ Γ(λ) / Γ(λ + J)."""
    posterior, _ = drawn(6, "separable")
    grid, n_groups = np.linspace(1e-3, 20, 10_000), len(posterior.group_sizes)
    logs = posterior.n_pieces.T * np.log(grid) + gammaln(grid) - gammaln(grid + n_groups) - grid
    expected = (softmax(logs, axis=1) @ grid).mean()
    assert expected < 0.6  # far from the prior's mean
    assert posterior.concentration.mean() == pytest.approx(expected, rel=0.25)


def test_sigma_and_concentration_are_fixed_if_given():
    X, y, _ = table(saddle, 300)
    options = {"sigma": 0.5, "concentration": 2.0, "n_draws": 7, "n_chains": 2, "max_groups": 3}
    given = fit(X, y, n_parses=1, **options).posteriors[0][0]
    assert given.assignments.shape[:2] == (2, 7) and 1 < given.assignments.shape[2] <= 3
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
