"""The Python functions of dpplc.capi."""

import gc
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

import dpplc
from dpplc import capi
from tests.support.examples import AWKWARD, NAMES, example
from tests.support.runtimes import cells_of


def test_every_kernel_is_declared_noexcept_nogil():
    text = Path(dpplc.__file__).with_name("capi.pxd").read_text()
    declared = dict(re.findall(r"^cdef [^(\n]*?(\w+)\([^)]*\)(.*)", text, re.MULTILINE))
    with_gil = {name for name, ending in declared.items() if ending != " noexcept nogil"}
    assert with_gil == {"dpplc_check_version", "import_dpplc", "dpplc_scorer_of"}
    assert declared.keys() - {"import_dpplc"} == capi.__pyx_capi__.keys()


@pytest.mark.parametrize(("draw", "law"), [(capi.uniform, "uniform"), (capi.normal, "norm")])
def test_streams_follow_their_law_repeat_and_differ(draw, law):
    first, other = draw(50_000, seed=2**64 - 1), draw(50_000, seed=2**64 - 1, index=1)
    assert stats.kstest(first, law).pvalue > 0.001
    assert np.array_equal(first[:10], draw(10, seed=2**64 - 1))
    assert abs(np.corrcoef(first, other)[0, 1]) < 4 / np.sqrt(50_000)


@pytest.mark.parametrize("spread", [2, 50])
def test_truncated_normals_follow_their_own_means_and_signs(spread):
    rng = np.random.default_rng(0)
    means, positive = rng.normal(0, spread, 100_000), rng.random(100_000) < 0.5
    draws, sign = capi.truncated_normal(means, positive, random_state=0), 2 * positive - 1
    assert np.all(sign * draws > 0)
    beyond = np.exp(stats.norm.logsf(sign * (draws - means)) - stats.norm.logcdf(sign * means))
    assert stats.kstest(beyond, "uniform").pvalue > 0.001


def test_truncated_normals_broadcast_and_take_a_generator():
    draws = capi.truncated_normal(np.arange(6)[::2, None], [1, 0], random_state=1)
    assert np.array_equal(np.sign(draws), [[1, -1]] * 3)
    assert capi.truncated_normal(-1e8).shape == ()
    assert capi.truncated_normal([]).shape == (0,)
    rng = np.random.default_rng(0)
    assert capi.truncated_normal(0, random_state=rng) != capi.truncated_normal(0, random_state=rng)


@pytest.mark.parametrize("d", [0, 1, 2, 17])
@pytest.mark.parametrize("order", "CF")
def test_rank_one_changes_match_a_fresh_factor_and_keep_their_inputs(d, order):
    rng = np.random.default_rng(d)
    root, x = rng.normal(size=(d, d + 3)), rng.normal(size=d)
    small, large = (np.linalg.cholesky(root @ root.T + k * np.outer(x, x)) for k in (0, 1))
    given, vector = small.copy(order), x.copy()
    np.testing.assert_allclose(capi.cholesky_update(given, vector), large, atol=1e-12)
    np.testing.assert_allclose(capi.cholesky_downdate(large, vector), small, atol=1e-11)
    assert np.array_equal(given, small)
    assert np.array_equal(vector, x)


@pytest.mark.parametrize(("d", "n_pieces"), [(1, 0), (1, 2), (3, 4), (19, 3)])
def test_gamma_weights_are_the_normalised_likelihoods_of_z(d, n_pieces):
    rng = np.random.default_rng(d)
    X, z, sigma = rng.normal(size=(7, d)), rng.normal(size=7), 0.4
    weights, counts = 0.3 * rng.normal(size=(n_pieces, d)), np.arange(n_pieces)
    new = stats.multivariate_normal(cov=np.eye(7) + sigma**2 * X @ X.T).logpdf(z)
    old = [stats.norm.logpdf(z - X @ w).sum() for w in weights]
    expected = softmax([new, *old]) * [2.5, *counts]
    found = capi.gamma_weights(X.T @ X, X.T @ z, weights, counts, sigma=sigma, concentration=2.5)
    np.testing.assert_allclose(found, expected / expected.sum(), rtol=1e-10)


@pytest.mark.parametrize("name", NAMES)
def test_the_scorer_matches_the_model_over_several_blocks_and_threads(name):
    case = example(name)
    scorer, codes = capi.Scorer(case.model), None
    if case.group_ids:
        known = {group: code for code, group in enumerate(case.model.group_ids)}
        codes = [known.get(group, -1) for group in case.group_ids] * 5
    rows = np.tile(cells_of(scorer, case.rows), (5, 1))
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(lambda _: scorer.score(rows, group_codes=codes), range(4)):
            np.testing.assert_allclose(found, np.tile(case.probabilities(), (5, 1)), atol=1e-6)


@pytest.mark.parametrize("other", [5, 6, 0.5, -2, 1e300, np.inf])
def test_any_number_that_is_no_position_is_an_unseen_level(other):
    case = example("terms")
    scorer = capi.Scorer(case.model)
    assert scorer.columns == tuple(case.rows)
    assert scorer.levels[AWKWARD[1]] == (*sorted(AWKWARD), "")
    rows = np.tile(cells_of(scorer, case.rows)[-1], (3, 1))
    rows[:, scorer.columns.index(AWKWARD[1])] = other, -1, np.nan
    found, unseen, missing = scorer.score(rows)[:, 1]
    assert found == unseen != missing


def test_the_scorer_outlives_its_model(tmp_path):
    case = example("numeric")
    case.model.save(tmp_path / "model")
    scorer = capi.Scorer(dpplc.load(tmp_path / "model"))
    gc.collect()
    np.testing.assert_allclose(scorer.score(case.rows), case.probabilities(), atol=1e-6)


def score(rows, **options):
    return capi.Scorer(example("numbered-groups").model).score(rows, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: capi.uniform(-1, seed=0), "n must be"),
        (lambda: capi.normal(1, seed=2**64), "seed must be"),
        (lambda: capi.truncated_normal([0, np.nan]), "means must be finite"),
        (lambda: capi.truncated_normal(["a"]), "real numbers"),
        (lambda: capi.truncated_normal([[1], [1, 2]]), "array of numbers"),
        (lambda: capi.truncated_normal([0, 1], [-1, 1]), "only True and False"),
        (lambda: capi.truncated_normal([0, 1], [1, 1, 0]), r"shape \(2,\), but positive"),
        (lambda: capi.cholesky_update(np.ones((2, 2)), [1, 1]), "lower triangular"),
        (lambda: capi.cholesky_update(np.eye(2), [1]), "x must have shape"),
        (lambda: capi.cholesky_update([[1e200]], [1]), "overflows"),
        (lambda: capi.cholesky_downdate(np.eye(2), [1, 1]), "not safely positive definite"),
        (lambda: capi.gamma_weights([[1]], [1], [[1, 2]], [1]), "weights must have shape"),
        (lambda: capi.gamma_weights([[1]], [1], [[1]], [-1]), "counts must not be negative"),
        (lambda: capi.gamma_weights([[-5]], [1], [[1]], [1]), "not positive definite"),
        (lambda: capi.gamma_weights([[1]], [1], [[1e200]], [1]), "overflow"),
        (lambda: capi.gamma_weights(np.tri(2), [1, 1], [[1, 1]], [1]), "symmetric"),
        (lambda: capi.gamma_weights([[1]], [1], [[1]], [1], sigma=0), "sigma must be"),
        (lambda: capi.Scorer("model.dpplc"), "dpplc.load"),
        (lambda: score([[1, 2, 3]]), r"rows must have shape \(any, 2\)"),
        (lambda: score([[1, np.inf]]), "infinite"),
        (lambda: score([[1, 2]], group_codes=[4]), "from -1 to 3"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(dpplc.Error, match=message):
        call()
