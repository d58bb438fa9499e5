"""Wide tables that are mostly zeros: kept sparse, with the results of the dense arithmetic."""

import pickle
import tracemalloc
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import sparse
from scipy.special import log_ndtr

import dpplc
from dpplc.features.scaling import learn_scaling
from dpplc.features.sparse import SparseRows, row_hashes, stack_rows, with_columns
from dpplc.rowstore import in_memory
from tests.support.large import assert_same_fit, log_loss

pytestmark = pytest.mark.filterwarnings("ignore::dpplc.ConvergenceWarning")
QUICK = {"n_parses": 2, "random_state": 0}


def counts(n_rows, n_columns=150, seed=0):
    """Return two dense columns that interact, then rare counts; labels; and the least loss."""
    rng = np.random.default_rng(seed)
    cells = np.repeat(np.arange(n_rows), 6), rng.integers(2, n_columns, size=6 * n_rows)
    rare = sparse.csr_array((np.ones(6 * n_rows), cells), (n_rows, n_columns))[:, 2:]
    a, b = rng.normal(size=(2, n_rows))
    margins = rare @ np.random.default_rng(1).normal(0, 0.4, n_columns - 2) + 1.5 * a * np.sign(b)
    y = 1 * (margins > rng.normal(size=n_rows))
    X = sparse.csr_array(sparse.hstack([sparse.csr_array(np.c_[a, b]), rare]))
    return X, y, -log_ndtr((2 * y - 1) * margins).mean()


@cache
def fitted():
    return dpplc.fit(*counts(3000)[:2], **QUICK)


@pytest.fixture
def both():
    """The same scaled rows, sparse and dense."""
    X, scaling = counts(200, seed=2)[0], fitted()._state.scaling
    return SparseRows.scaled([X[:50], X[50:]], scaling), scaling.transform(X.toarray())


def test_sparse_rows_are_indexed_as_an_array_is(both):
    X, dense = both
    for key in (np.s_[3:9], [5, 0, 5], np.s_[:, 1], np.s_[:, 7], np.s_[:, [9, 0, 9]], np.s_[:, 4:]):
        np.testing.assert_array_equal(np.asarray(X[key]), dense[key], strict=True)
    np.testing.assert_array_equal(stack_rows([X[:20], X[20:]]), dense)
    np.testing.assert_array_equal(with_columns(X, dense[:, :2]), np.c_[dense, dense[:, :2]])


def test_a_value_that_scales_to_zero_is_not_taken_for_a_fill():
    X = np.array([[0.0], [1], [2], [1]])
    scaling = replace(learn_scaling(X), center=np.ones(1), scale=np.ones(1))
    rows = SparseRows.scaled([sparse.csr_array(X)], scaling)
    assert rows[[3, 0]][:, [0]].tolist() == [[0], [-1]]


def test_only_copies_share_a_hash(both):
    factors = np.random.default_rng(0).integers(1 << 63, size=150, dtype=np.uint64)
    hashes = row_hashes(both[0][[*range(200), 7]], factors)
    assert hashes[7] == hashes[-1]
    assert len(set(hashes.tolist())) == 200


def test_terms_and_their_taps_are_those_of_the_dense_rows(both):
    exposed = np.array([[0, 0], [40, 0]], np.int32)
    terms = replace(fitted()._state.terms, exposed=exposed)
    np.testing.assert_allclose(terms.extend(both[0]), terms.extend(both[1]), rtol=0, atol=1e-6)


def test_rare_columns_and_pieces_are_both_learned():
    X, y, least = counts(3000, seed=3)
    assert log_loss(fitted(), X, y) < least + 0.1  # without pieces it is 0.3 above
    assert list(fitted().importances())[:1] == ["x0"]
    np.testing.assert_allclose(*map(fitted().predict_proba, (X, X.toarray())), atol=1e-6)


@pytest.mark.parametrize("form", [sparse.csr_array.toarray, sparse.coo_matrix])
def test_each_form_gives_the_same_model(form):
    X, y, _ = counts(3000)
    assert pickle.dumps(dpplc.fit(form(X), y, **QUICK)) == pickle.dumps(fitted())


def test_the_units_of_rare_columns_do_not_matter():
    (X, y, _), (fresh, truth, _) = counts(3000), counts(3000, seed=3)
    units = sparse.diags(10.0 ** (np.arange(150) % 7 - 3))
    found = log_loss(dpplc.fit(X @ units, y, **QUICK), fresh @ units, truth)
    assert found == pytest.approx(log_loss(fitted(), fresh, truth), rel=0.02)


@pytest.mark.parametrize(
    "options",
    [
        {"parser": "scorecard", "n_draws": 20},
        {"parser": "separable"},
        {"monotone": {5: 1}, "sample_weight": np.arange(600) % 3},
        {"memory_limit": "200MB"},
    ],
    ids=lambda options: str(next(iter(options.values()))),
)
def test_other_options_take_a_matrix_with_gaps_and_three_classes(options, monkeypatch, tmp_path):
    monkeypatch.setattr(in_memory, "MAX_BLOCK_CELLS", 40_000)
    X, y, _ = counts(600, 130)
    X.data[7] = np.nan
    y = np.where(np.arange(600) % 5, y, 2)
    options = {**QUICK, "n_parses": 1, "max_groups": 2, "n_warmup": 2, "n_draws": 4, **options}
    model = dpplc.fit(X, y, checkpoint=tmp_path / "fit", **options)
    assert_same_fit(dpplc.fit(X.toarray(), y, checkpoint=tmp_path / "fit", **options), model)
    assert np.isfinite(model.compact().predict_proba(X)).all()


def test_a_fit_holds_far_less_than_the_dense_rows():
    X, y, _ = counts(40_000, 1000)
    tracemalloc.start()
    try:
        dpplc.fit(X, y, n_parses=1, max_groups=2, random_state=0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.4 * 4 * 40_000 * 1000


def test_the_users_matrix_is_left_as_it_is_and_an_infinity_is_named():
    X = sparse.csr_array(([1.0, 2, 0, np.inf], [1, 1, 0, 0], [0, 3, 3, 4]), (3, 2))
    with pytest.raises(dpplc.Error, match=r"'x0' has an infinite value \(inf\) at row 2"):
        dpplc.fit(X, [0, 1, 0])
    assert X.indices.tolist() == [1, 1, 0, 0]
