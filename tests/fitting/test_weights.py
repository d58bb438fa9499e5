"""Sample weights, on each road that rows take into a fit."""

import numpy as np
import pandas as pd
import pytest

import dpplc
from dpplc import capi
from tests.support.large import QUICK, assert_same_fit, wedge

pytestmark = pytest.mark.filterwarnings("ignore::dpplc.errors.ConvergenceWarning")

X, Y = wedge(400, 3)
SITES = np.arange(400) % 2 * 2 + (X[:, 0] > 0)
WEIGHTS = np.random.default_rng(1).choice([0, 0.5, 1, 3], 400)
FRAME = pd.DataFrame({"a": X[:, 0], "w": WEIGHTS, "b": X[:, 1], "c": X[:, 2]}, dtype=float)
FEATURES = FRAME.drop(columns="w")
WAYS = {
    "tree": {},
    "separable": {"parser": "separable"},
    "groups": {"group_ids": SITES},
    "disk": {"memory_limit": "200MB"},
}


def fit(X=FEATURES, y=Y, **options):
    return dpplc.fit(X, y, **(QUICK | options))


@pytest.mark.parametrize("way", WAYS)
def test_rows_of_weight_zero_have_no_effect_at_all(way, recwarn):
    kept, options = WEIGHTS > 0, WAYS[way]
    rows = FEATURES.assign(a=np.where(kept, X[:, 0], np.inf), kind=np.where(kept, "x", "other"))
    rows["kind"] += np.where(X[:, 2] > 0, "1", "2")
    labels, shorter = np.where(kept, Y, 7), dict(options)
    if way == "groups":
        options = {
            "group_ids": [site if used else None for site, used in zip(SITES, kept, strict=True)]
        }
        shorter = {"group_ids": SITES[kept]}
    model = fit(rows, labels, sample_weight=WEIGHTS, **options)
    expected = fit(rows[kept], Y[kept], sample_weight=WEIGHTS[kept], **shorter)
    assert_same_fit(model, expected)
    assert model.classes.tolist() == [0, 1]
    effective = sum(WEIGHTS[k == Y].sum() ** 2 / np.sum(WEIGHTS[k == Y] ** 2) for k in (0, 1))
    assert model.posteriors[0].group_sizes.sum() == pytest.approx(effective, rel=0.03)
    assert not [warning for warning in recwarn if warning.category is dpplc.DataWarning]


@pytest.mark.parametrize("sampler", ["auto", "paper"])
def test_weights_of_one_are_no_weights(sampler):
    assert_same_fit(fit(sample_weight=np.ones(400), sampler=sampler), fit(sampler=sampler))


@pytest.mark.parametrize("sampler", ["paper", "collapsed"])
def test_other_samplers_refuse_weights(sampler):
    with pytest.raises(dpplc.Error, match="cannot take weights"):
        fit(sample_weight=WEIGHTS, sampler=sampler)


def test_given_groups_predict_as_they_do_with_repeats():
    counts, long = np.where(Y == 1, 4, 1), {"n_warmup": 50, "n_draws": 400}
    each = np.arange(400).repeat(counts)
    weighted = fit(X, group_ids=SITES, sample_weight=counts, weight_kind="counts", **long)
    repeated = fit(X[each], Y[each], group_ids=SITES[each], **long)
    plain = fit(X, group_ids=SITES, **long)
    found, expected, other = (m.predict_proba(X, SITES) for m in (weighted, repeated, plain))
    assert np.abs(found - expected).max() < 0.03 < 0.2 < np.abs(other - expected).max()
    assert [p.n_rows for p in weighted.pieces()] == [p.n_rows for p in repeated.pieces()]


def test_the_compact_search_follows_the_weights():
    """Each row comes with both labels, so only the weights show the wedge."""
    rows, labels = wedge(1500, 2)
    weights = np.repeat([1, 0.01], 1500)
    compact = fit(
        np.vstack([rows, rows]), np.r_[labels, 1 - labels], sample_weight=weights
    ).compact()
    assert len(compact.pieces()) == 2
    assert np.mean(compact.predict(rows) == labels) > 0.85


@pytest.mark.parametrize("way", ["tree", "disk"])
def test_a_column_of_weights_is_no_feature_and_is_not_needed_later(way, tmp_path):
    fit(FRAME, sample_weight="w", **WAYS[way]).save(tmp_path / "m")
    model, expected = dpplc.load(tmp_path / "m"), fit(sample_weight=WEIGHTS, **WAYS[way])
    assert model.feature_names == ("a", "b", "c")
    for rows in (FRAME, FEATURES, FRAME.to_numpy(), FEATURES.to_numpy(), FRAME.assign(w="?")):
        np.testing.assert_array_equal(model.predict_proba(rows), expected.predict_proba(FEATURES))


def test_by_position_the_groups_outlast_the_weights():
    rows = np.column_stack([WEIGHTS, SITES, X, Y])
    model = fit(rows, -1, sample_weight=0, group_column=1)
    expected = model.predict_proba(rows)
    for layout in (rows[:, :-1], rows[:, 1:-1]):
        np.testing.assert_array_equal(model.predict_proba(layout), expected)
    np.testing.assert_array_equal(model.predict_proba(X, SITES), expected)
    assert len(capi.Scorer(model).columns) == 3


def test_a_stream_may_have_batches_with_no_weights_to_speak_of(monkeypatch):
    weights = np.r_[np.zeros(150), np.ones(150), np.full(100, 2.5)]
    expected = fit(group_ids=SITES, sample_weight=weights, memory_limit="200MB")
    monkeypatch.setattr("dpplc.rowstore.budget.Budget.batch_bytes", 1200)
    assert_same_fit(fit(group_ids=SITES, sample_weight=weights, memory_limit="200MB"), expected)


@pytest.mark.parametrize("way", ["tree", "disk"])
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sample_weight": np.where(np.arange(400) == 307, -1, 1)}, "is -1 at row 307"),
        ({"sample_weight": np.zeros(400)}, "zero in every row"),
        ({"sample_weight": np.ones(399)}, "sample_weight has 399 values"),
        ({"sample_weight": np.ones((400, 2))}, "1d array"),
        ({"sample_weight": 0.5}, "1d array"),
        ({"sample_weight": "a"}, r"Column 'a' is -[\d.]+ at row \d"),
        ({"sample_weight": "weight"}, "no column 'weight'"),
        ({"sample_weight": "w", "group_column": "w"}, "cannot hold both"),
        ({"sample_weight": WEIGHTS, "group_ids": SITES[:9]}, "group_ids has 9 values"),
        ({"sample_weight": Y}, "only one class"),
    ],
)
def test_bad_weights_are_refused(way, options, cause):
    with pytest.raises(dpplc.Error, match=cause):
        fit(FRAME, **options, **WAYS[way])


def test_counts_that_are_shares_are_reported():
    with pytest.warns(dpplc.DataWarning, match="add up to 1,"):
        fit(sample_weight=np.full(400, 1 / 400), weight_kind="counts")


@pytest.mark.parametrize("kind", ["counts", "relative"])
@pytest.mark.parametrize("scale", [1e-12, 1e8])
@pytest.mark.parametrize("way", ["tree", "groups"])
@pytest.mark.filterwarnings("ignore::dpplc.DataWarning", "error::RuntimeWarning")
def test_extreme_weights_give_a_model(way, scale, kind):
    model = fit(sample_weight=scale * WEIGHTS, weight_kind=kind, **WAYS[way])
    assert np.isfinite(model.predict_proba(X, WAYS[way].get("group_ids"))).all()
    assert model.summary()


def test_to_a_checkpoint_other_weights_are_other_data(tmp_path):
    path = tmp_path / "weighted"
    first = fit(sample_weight=WEIGHTS, checkpoint=path)
    assert_same_fit(fit(sample_weight=WEIGHTS, checkpoint=path), first)
    for other in (WEIGHTS**2, WEIGHTS > 0):
        with pytest.raises(dpplc.Error, match="other data"):
            fit(sample_weight=other, checkpoint=path)
    path = tmp_path / "plain"
    assert_same_fit(fit(checkpoint=path), fit(sample_weight=np.ones(400), checkpoint=path))


def test_adapting_with_weights_is_adapting_to_repeats():
    model = fit(group_ids=SITES, n_draws=100)
    rows, counts = FEATURES[:12], np.array([3, 0, 1, 2] * 3)
    ids, each = np.where(counts > 0, "new", "never"), np.arange(12).repeat(counts)
    expected = model.adapt(rows.iloc[each], Y[each], "new")
    for table, weights in ((rows, counts), (rows.assign(w=counts), "w")):
        found = model.adapt(table, Y[:12], ids, sample_weight=weights)
        assert found.group_ids == expected.group_ids
        assert found.posteriors[0].group_sizes[-1] == 18
        np.testing.assert_allclose(
            found.predict_proba(X, "new"), expected.predict_proba(X, "new"), atol=1e-5
        )
    with pytest.raises(dpplc.Error, match="zero in every row"):
        model.adapt(rows, Y[:12], "new", sample_weight=np.zeros(12))
