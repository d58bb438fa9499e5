"""Each kind of sum against plain algebra, for groups of every awkward size."""

from dataclasses import astuple

import numpy as np
import pytest
from scipy import special, stats

from dpplc._core.kernels.rowpass import Kind
from dpplc.sampling.shards import Request, worker_pool
from tests.support.chains import memory_rows

SHIFTS = 18
SIZES = [1, 2, 15, 16, 17, 130, 4096, 9001]
SETS = [[7], [0], [3, 1, 6], [2], [7, 4, 5], [], [0, 1]]
DERIVATIVES = (
    Kind.LIKELIHOOD,
    Kind.GRADIENT,
    Kind.LAPLACE,
    Kind.WHOLE_LIKELIHOOD,
    Kind.WHOLE_GRADIENT,
)


def problem(d):
    rng = np.random.default_rng(d)
    groups = rng.permutation(np.repeat(np.arange(len(SIZES)), SIZES))
    X, y = rng.normal(size=(len(groups), d)).astype(np.float32), rng.random(len(groups)) < 0.5
    signed = X * np.where(y, 1.0, -1.0)[:, None]
    by_set = [signed[np.isin(groups, members)] for members in SETS]
    return (X, y, groups), by_set, rng.normal(size=(len(SETS), d)).astype(np.float32) / d**0.5


def request(kind, parameters, sets=SETS):
    starts = np.cumsum([0, *map(len, sets)])
    members = np.concatenate(sets).astype(np.int32)
    parameters = np.asarray(parameters, np.float32)
    return Request(kind, 1, starts, members, np.arange(len(sets), dtype=np.int32), parameters)


def mills(t):
    return np.exp(stats.norm.logpdf(t) - special.log_ndtr(t))


def packed(matrix):
    return matrix[np.triu_indices(len(matrix))]


def derivatives(rows, w, offsets=0, weights=1):
    margins = offsets + rows @ w
    slopes = weights * mills(margins)
    hessian = rows.T * (slopes * (mills(margins) + margins)) @ rows
    return np.r_[(weights * special.log_ndtr(margins)).sum(), slopes @ rows, packed(hessian)]


@pytest.mark.parametrize("n_shards", [1, 3])
@pytest.mark.parametrize("d", [1, 2, 7, 33])
def test_deterministic_sums(d, n_shards, vector_path):
    data, by_set, weights = problem(d)
    rows = memory_rows(*data, n_shards)
    expected = np.array([derivatives(a, w) for a, w in zip(by_set, weights, strict=True)])
    scale = np.array([[1.0 + len(a)] for a in by_set])
    for kind in DERIVATIVES:
        found = rows.sums(request(kind, weights))
        np.testing.assert_allclose(found / scale, expected[:, : found.shape[1]] / scale, atol=1e-4)
    grams = rows.sums(request(Kind.GRAM, weights[:, :0]))
    np.testing.assert_allclose(grams, [packed(a.T @ a) for a in by_set], rtol=1e-12, atol=1e-10)


@pytest.mark.parametrize(("shifted", "weighted"), [(1, 0), (0, 1), (1, 1)])
@pytest.mark.parametrize("d", [1, 7])
def test_sums_with_offsets_and_weights(d, shifted, weighted, vector_path):
    (X, y, groups), by_set, parameters = problem(d)
    rng = np.random.default_rng(0)
    offsets, weights = shifted * rng.normal(size=len(X)), rng.exponential(size=len(X)) ** weighted
    rows = memory_rows(X, y, groups, 2, offsets=offsets, weights=weights)
    signed, masks = offsets * np.where(y, 1, -1), [np.isin(groups, members) for members in SETS]
    expected = np.array(
        [
            derivatives(a, w, signed[mask], weights[mask])
            for a, w, mask in zip(by_set, parameters, masks, strict=True)
        ]
    )
    scale = np.array([[1.0 + len(a)] for a in by_set])
    for kind in DERIVATIVES:
        found = rows.sums(request(kind, parameters))
        np.testing.assert_allclose(found / scale, expected[:, : found.shape[1]] / scale, atol=1e-4)


def test_latent_sums_leave_out_the_offset(vector_path):
    signed, offsets = np.array([[1.0], [-0.5], [2.0]]), np.array([2.0, -1.5, 0.3])
    rows = memory_rows(signed, np.ones(3, bool), np.zeros(3, int), offsets=offsets)
    sums = rows.sums(request(Kind.LATENT, np.full((20_000, 1), 0.7), [[0]] * 20_000))
    own = 0.7 * signed[:, 0]
    slopes = mills(offsets + own)
    expected = np.r_[(1 + own**2 + (own - offsets) * slopes).sum(), (own + slopes) @ signed]
    assert (np.abs(sums.mean(0) - expected) < 4.5 * stats.sem(sums)).all()


def test_the_site_of_a_whole_weight_is_that_of_as_many_copies(vector_path):
    rng = np.random.default_rng(0)
    X, offsets, counts = rng.normal(size=(40, 2)), rng.normal(size=40), rng.integers(1, 5, 40)
    y, groups, each = rng.random(40) < 0.5, np.zeros(40, int), np.arange(40).repeat(counts)
    asked = request(Kind.SITES, [[0.4, -1.0, 0.5, 0.1, 0.3]], [[0]])
    weighted = memory_rows(X, y, groups, offsets=offsets, weights=counts)
    copied = memory_rows(X[each], y[each], groups[each], offsets=offsets[each])
    np.testing.assert_allclose(weighted.sums(asked), copied.sums(asked), rtol=1e-5)


def test_log_phi_holds_far_into_both_tails(vector_path):
    margins = np.r_[-np.geomspace(1e6, 10, 30), np.linspace(-9, 9, 721), 40, 1e6].astype(np.float32)
    rows = memory_rows(np.ones((1, 1)), np.ones(1, bool), np.zeros(1, int))
    found = rows.sums(request(Kind.GRADIENT, margins[:, None], [[0]] * len(margins)))
    exact = margins.astype(float)
    np.testing.assert_allclose(found[:, 0], special.log_ndtr(exact), rtol=2e-6, atol=2e-7)
    slopes = np.sqrt(2 / np.pi) / special.erfcx(-exact / np.sqrt(2))
    np.testing.assert_allclose(found[:, 1], slopes, rtol=1e-5, atol=1e-20)


def test_the_table_of_log_phi_for_small_groups_holds_at_every_margin(vector_path):
    margins = np.r_[-1e6, -100, np.linspace(-27, 9, 1441), 40, 1e6].astype(np.float32)
    rows = memory_rows(np.ones((1, 1)), np.ones(1, bool), np.zeros(1, int))
    found = rows.sums(request(Kind.WHOLE_GRADIENT, margins[:, None], [[0]] * len(margins)))
    exact = margins.astype(float)
    np.testing.assert_allclose(found[:, 0], special.log_ndtr(exact), rtol=2e-6, atol=5e-7)
    slopes = np.sqrt(2 / np.pi) / special.erfcx(-exact / np.sqrt(2))
    np.testing.assert_allclose(found[:, 1], slopes, rtol=1e-5, atol=5e-5)  # it only steers


def test_latent_sums_have_the_right_mean_and_ignore_padding(vector_path):
    data, by_set, weights = problem(3)
    many = request(Kind.LATENT, np.tile(weights[6], (20_000, 1)), [SETS[6]] * 20_000)
    sums = memory_rows(*data).sums(many)
    margins = by_set[6] @ weights[6]
    means = margins + mills(margins)
    expected = np.r_[(1 + margins * means).sum(), means @ by_set[6]]
    assert (np.abs(sums.mean(0) - expected) < 4.5 * stats.sem(sums)).all()


def test_sites_settle_where_expectation_propagation_does(vector_path):
    rng = np.random.default_rng(0)
    signed = rng.normal(size=(60, 4)) + 0.6
    taus, nus = np.zeros(60), np.zeros(60)
    for _ in range(100):  # the textbook form, with a site kept for each row
        precision = np.eye(4) + signed.T * taus @ signed
        mean = np.linalg.solve(precision, nus @ signed)
        marginal = (signed @ np.linalg.inv(precision) * signed).sum(axis=1)
        v = 1 / (1 / marginal - taus)
        m = v * (signed @ mean / marginal - nus)
        t = m / np.sqrt(1 + v)
        beta = mills(t) * (mills(t) + t) / (1 + v)
        taus += 0.5 * (beta / (1 - beta * v) - taus)
        nus += 0.5 * ((mills(t) / np.sqrt(1 + v) + beta * m) / (1 - beta * v) - nus)
    root = np.linalg.inv(np.linalg.cholesky(precision))[np.tril_indices(4)]
    rows = memory_rows(signed, np.ones(60, bool), np.zeros(60, int))
    (found,) = rows.sums(request(Kind.SITES, [np.r_[mean, root]], [[0]]))
    np.testing.assert_allclose(found[1:], np.r_[mean, packed(precision - np.eye(4))], atol=0.05)


@pytest.mark.parametrize("kind", [Kind.LATENT, Kind.LAPLACE, Kind.WHOLE_GRADIENT])
def test_a_crew_gives_the_same_bits(kind):
    data, _, weights = problem(5)
    rows, asked = memory_rows(*data), request(kind, weights)
    with worker_pool(3) as workers:
        for _ in range(50):
            np.testing.assert_array_equal(rows.sums(asked, workers), rows.sums(asked))


@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize("d", [1, 7])
def test_a_batch_gives_the_change_under_short_and_long_shifts(d, extras, vector_path):
    (X, y, groups), by_set, centres = problem(d)
    rng = np.random.default_rng(0)
    offsets, weights = extras * 3 * rng.normal(size=len(X)), rng.exponential(size=len(X)) ** extras
    rows = memory_rows(X, y, groups, 2, offsets=offsets, weights=weights)
    lengths = np.geomspace(1e-3, 3, SHIFTS)
    shifts = (lengths[:, None] * rng.normal(size=(len(SETS), SHIFTS, d))).astype(np.float32)
    parameters = np.c_[centres, shifts.reshape(len(SETS), -1), [SHIFTS] * len(SETS)]
    found = rows.sums(request(Kind.BATCH, parameters))
    for sums, a, members, w, v in zip(found, by_set, SETS, centres, shifts, strict=True):
        mask = np.isin(groups, members)
        margins = (offsets * np.where(y, 1, -1))[mask] + a @ w
        terms = weights[mask] * special.log_ndtr(margins + np.r_[[np.zeros(d)], v] @ a.T)
        changes = terms[1:] - terms[0]
        assert sums[0] == pytest.approx(terms[0].sum(), rel=1e-5, abs=1e-6)
        errors = np.abs(sums[1:] - changes.sum(axis=1))
        assert (errors <= 1e-5 * (1 + np.abs(changes).sum(axis=1)) - 1e-7 * sums[0]).all()


def test_the_series_of_a_batch_holds_at_every_margin(vector_path):
    margins = np.r_[-1e6, -40, np.linspace(-9, 9, 145), 40, 1e6]
    shifts = np.r_[np.linspace(-0.624, 0.624, SHIFTS - 2), -0.7, 0.9]
    rows = memory_rows(np.ones((1, 1)), np.ones(1, bool), np.zeros(1, int))
    parameters = np.c_[margins, np.tile([*shifts, SHIFTS], (len(margins), 1))]
    found = rows.sums(request(Kind.BATCH, parameters, [[0]] * len(margins)))
    exact = special.log_ndtr(margins[:, None] + shifts)
    np.testing.assert_allclose(found[:, :1] + found[:, 1:], exact, rtol=3e-6, atol=1.5e-6)


@pytest.mark.parametrize("extras", [{}, {"offsets": -0.7, "weights": 1.5}], ids=["plain", "extras"])
def test_a_panel_gives_the_likelihood_under_each_of_its_weights(extras, vector_path):
    rng, sizes = np.random.default_rng(0), [1, 2, 3, 4, 16, 39]
    groups = np.repeat(np.arange(len(sizes)), sizes)
    X, y = rng.normal(size=(len(groups), 3)), rng.random(len(groups)) < 0.5
    panels = rng.normal(size=(len(sizes), 3, 16)) * np.geomspace(0.01, 300, 16)
    rows = memory_rows(X, y, groups, **{name: np.full(len(X), v) for name, v in extras.items()})
    found = rows.sums(request(Kind.PANEL, panels.reshape(len(sizes), -1), [[j] for j in range(6)]))
    margins = np.einsum("ia,iak->ik", X, panels[groups]) + extras.get("offsets", 0)
    terms = extras.get("weights", 1) * special.log_ndtr(margins * np.where(y, 1, -1)[:, None])
    expected = np.add.reduceat(terms, np.cumsum([0, *sizes[:-1]]))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_a_glance_reads_one_strip_in_eight(vector_path):
    X = np.random.default_rng(0).normal(size=(1000, 2)).astype(np.float32)
    rows = memory_rows(X, np.ones(1000, bool), np.arange(1000) // 400)
    (found,) = rows.sums(request(Kind.SUBSAMPLE, [[0.5, -1]], [[0, 1, 2]]))
    expected = derivatives(X[np.arange(1000) // 16 % 8 == 0].astype(float), np.array([0.5, -1]))
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("kind", [Kind.LATENT, Kind.LAPLACE, Kind.WHOLE_GRADIENT])
def test_shards_give_the_same_bits_together_as_one_by_one(kind):
    data, _, weights = problem(40)
    rows, n_sets = memory_rows(*data, 3), 9000  # more than a wave holds
    sets = SETS + [[number % 5] for number in range(n_sets if kind == Kind.LATENT else 300)]
    asked = request(kind, np.resize(weights, (len(sets), 40)), sets)
    expected = rows.sums(asked)
    for n_threads in (1, 3):
        with worker_pool(n_threads) as workers:
            rows.compiled(workers).answer(*astuple(asked)[:-1], found := np.empty_like(expected))
        np.testing.assert_array_equal(found, expected)
