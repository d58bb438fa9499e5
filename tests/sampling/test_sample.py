"""What sample_posterior takes, returns and refuses."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.special import log_ndtr

import dpplc
from tests.support.chains import assert_same_draws, planted

X, Y, GROUPS, PIECE_OF = planted(n_groups=4, group_size=60, d=3, n_pieces=2)
RUNS = [("compiled", s) for s in ("auto", "paper", "collapsed")]
RUNS += [("numpy", "auto"), ("python", "paper")]


def sample(X=X, y=Y, group_ids=GROUPS, **options):
    options = {"n_warmup": 10, "n_draws": 5, "random_state": 0, **options}
    return dpplc.sample_posterior(X, y, group_ids, **options)


def with_value(value):
    changed = X.copy()
    changed[7, 2] = value
    return changed


@pytest.mark.parametrize(("backend", "sampler"), RUNS)
@pytest.mark.parametrize("init", ["auto", "together", "apart"])
def test_shapes(backend, sampler, init):
    post = sample(backend=backend, sampler=sampler, init=init, n_chains=2, thin=2, sigma=2.0)
    assert post.assignments.shape == (2, 5, 4)
    assert post.group_weights().shape == (2, 5, 4, 3)
    assert post.group_sizes.tolist() == [60] * 4
    assert (post.base_scale == 2).all()
    for pieces, count in zip(post.assignments.reshape(-1, 4), post.n_pieces.flat, strict=True):
        assert set(pieces) == set(range(count))
    same = post.assignments[..., :, None] == post.assignments[..., None, :]
    np.testing.assert_allclose(post.coclustering(), same.mean(axis=(0, 1)))
    with pytest.raises(ValueError, match="read-only"):
        post.assignments[0, 0, 0] = 1


@pytest.mark.parametrize("sigma", [1.0, "auto"])
def test_the_log_likelihood_is_that_of_the_draw(sigma):
    post = sample(sigma=sigma, n_draws=30)
    margins = (post.group_weights()[0][:, GROUPS] * X).sum(axis=2) * np.where(Y, 1, -1)
    np.testing.assert_allclose(post.log_likelihood[0], log_ndtr(margins).sum(axis=1), rtol=1e-5)


@pytest.mark.parametrize(("backend", "sampler"), RUNS)
def test_neutral_offsets_and_weights_are_none(backend, sampler):
    run = {"backend": backend, "sampler": sampler}
    neutral = sample(offset=np.zeros(len(X)), sample_weight=[1] * len(X), **run)
    assert_same_draws(neutral, sample(**run))


@pytest.mark.parametrize(("backend", "sampler"), RUNS)
def test_a_weight_of_zero_is_no_row(backend, sampler):
    run, kept, offset = {"backend": backend, "sampler": sampler}, X[:, 0] < 1, X[:, 1] ** 2
    without = sample(X[kept], Y[kept], GROUPS[kept], offset=offset[kept], **run)
    assert_same_draws(sample(sample_weight=kept, offset=offset, **run), without)
    emptied = sample(sample_weight=GROUPS % 3 > 0, offset=offset, **run)
    assert emptied.group_sizes.tolist() == [0, 60, 60, 0]


@pytest.mark.parametrize(("backend", "sampler"), RUNS[1:])
def test_weights_are_refused_where_each_row_needs_a_latent_value(backend, sampler):
    with pytest.raises(dpplc.Error, match="cannot take weights"):
        sample(sample_weight=np.full(len(X), 2), backend=backend, sampler=sampler)


def test_group_sizes_and_the_log_likelihood_count_weights():
    weights, offset = np.array([2.0, 0.5, 1e-4, 1.0])[GROUPS], X[:, 0] ** 2
    post = sample(sample_weight=weights, offset=offset, sigma="auto")
    assert post.group_sizes.tolist() == [120, 30, 1, 60]
    margins = (offset + (post.group_weights()[0][:, GROUPS] * X).sum(axis=2)) * np.where(Y, 1, -1)
    np.testing.assert_allclose(post.log_likelihood[0], log_ndtr(margins) @ weights, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("sample_weight", value) for value in (-1, np.inf, np.nan, 1e30)),
        *(("offset", value) for value in (-np.inf, np.nan, 1e6)),
    ],
)
def test_a_bad_weight_or_offset_is_refused_by_its_row(name, value):
    with pytest.raises(dpplc.Error, match=rf"{name} .* row 7\b"):
        sample(**{name: np.where(np.arange(len(X)) == 7, value, 1)})


@pytest.mark.parametrize("name", ["sample_weight", "offset"])
@pytest.mark.parametrize("values", [np.ones(3), np.ones((len(X), 2)), ["a"] * len(X)])
def test_weights_and_offsets_are_a_number_for_each_row(name, values):
    with pytest.raises(dpplc.Error, match=name):
        sample(**{name: values})


def test_weights_that_are_all_zero_are_refused():
    with pytest.raises(dpplc.Error, match="zero in every row"):
        sample(sample_weight=np.zeros(len(X)))


def test_groups_are_in_sorted_id_order():
    post = sample(group_ids=np.array(["b", "c", "a", "d"])[GROUPS], n_draws=200)
    assert post.coclustering().round().tolist() == [[1, 1, 0, 0]] * 2 + [[0, 0, 1, 1]] * 2


def test_the_form_of_the_input_does_not_matter():
    whole = np.round(4 * X)
    frozen = whole.copy()
    frozen.flags.writeable = False
    forms = [
        frozen,
        whole.astype(int),
        whole.astype(np.float32),
        whole.astype(">f8"),
        whole.tolist(),
    ]
    forms += [np.asfortranarray(whole), np.repeat(whole, 2, axis=1)[:, ::2]]
    for form in forms:
        assert_same_draws(sample(form, Y.astype(float), GROUPS.tolist()), sample(whole))


@pytest.mark.parametrize(("backend", "sampler"), RUNS)
@pytest.mark.parametrize(
    ("rows", "sigma"),
    [(X[:1], 1), (X * 0, 1), (X * 1e-20, 1e-6), (X * 1e11, 1e6), (X[:, [0, 0, 1]], 100)],
    ids=["one row", "zeros", "tiny", "huge", "duplicate"],
)
def test_awkward_rows_give_finite_draws(backend, sampler, rows, sigma):
    n = len(rows)
    post = sample(rows, Y[:n], GROUPS[:n], backend=backend, sampler=sampler, sigma=sigma)
    assert np.isfinite(post.group_weights()).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": np.empty((0, 3)), "y": [], "group_ids": []}, "empty"),
        ({"X": X[:, :0]}, "empty"),
        ({"X": X[:, 0]}, "two dimensions"),
        ({"X": [[1, 2], [3]]}, "real numbers"),
        ({"X": X.astype(str)}, "real numbers"),
        ({"X": X + 1j}, "real numbers"),
        ({"X": sparse.csr_matrix(X)}, "dense"),
        ({"X": with_value(np.inf)}, "infinite value in row 7, column 2"),
        ({"X": with_value(np.nan)}, r"\(NaN\) in row 7, column 2"),
        ({"X": with_value(-1e30)}, "Scale the columns"),
        ({"X": np.zeros((1, 10_001))}, "limit is 10,000"),
        ({"y": Y[1:]}, "240 rows but y has 239"),
        ({"y": Y * 2}, "0 or 1"),
        ({"y": np.c_[Y, Y]}, "one label a row"),
        ({"group_ids": GROUPS[1:]}, "group_ids has 239"),
        ({"group_ids": None}, "group_ids"),
        ({"sigma": 0}, "sigma"),
        ({"concentration": -1.0}, "concentration"),
        ({"sampler": "gibbs"}, "sampler"),
        ({"backend": "jax"}, "backend"),
        ({"backend": "numpy", "sampler": "collapsed"}, "paper's sampler"),
        ({"backend": "python", "sigma": "auto"}, "paper's sampler"),
        ({"init": "random"}, "init"),
        ({"n_draws": 0}, "n_draws"),
        ({"n_draws": 2**31 - 1, "n_chains": 100_000}, "do not fit in memory"),
        ({"n_warmup": -1}, "n_warmup"),
        ({"thin": 1.5}, "thin"),
        ({"n_chains": 0}, "n_chains"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"random_state": -1}, "random_state"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(dpplc.Error, match=message):
        sample(**arguments)


@pytest.mark.parametrize(("backend", "sampler"), RUNS)
def test_huge_collinear_columns_are_refused(backend, sampler):
    with pytest.raises(dpplc.Error, match="collinear"):
        sample(X[:, [0, 0, 0]] * 1e10, backend=backend, sampler=sampler)


def test_the_reference_backends_load_no_compiled_kernel():
    code = (
        "import sys, dpplc.sampling.reference;"
        "print([name for name in sys.modules if name.count('.') > 2 and '_core' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.memory
@pytest.mark.parametrize("sampler", ["auto", "paper", "collapsed"])
def test_memory_is_the_rows_once_and_a_few_matrices_a_group(sampler):
    n, d, n_groups = 200_000, 50, 100
    rows = np.random.default_rng(0).standard_normal((n, d), np.float32)
    labels, groups = rows[:, 0] + rows[:, 1] ** 3 > 0, np.arange(n) % n_groups
    sample()
    tracemalloc.start()
    sample(rows, labels, groups, sampler=sampler, n_warmup=1, n_draws=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= 1.5 * rows.nbytes + 16 * n_groups * d**2
