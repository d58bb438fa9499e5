import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dpplc
from tests.support.clusters import BRIEF
from tests.support.commands import fitted
from tests.support.large import QUICK, assert_same_fit, wedge

pytestmark = pytest.mark.filterwarnings("ignore::dpplc.errors.ConvergenceWarning")

X, Y = wedge(900, 2)
# One partition has no weight, and one has only ones.
WEIGHTS = np.r_[np.zeros(300), np.ones(300), np.random.default_rng(0).choice([0, 0.5, 3], 300)]
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "w": WEIGHTS, "y": Y})


def test_weights_may_be_local_lazy_or_a_column(client):
    rows = da.from_array(X, (300, 2))
    options = QUICK | {"weight_kind": "counts"}
    model = dpplc.fit(rows, Y, sample_weight=WEIGHTS, **options)
    assert model.posteriors[0].group_sizes.sum() == pytest.approx(WEIGHTS.sum(), rel=0.01)
    assert_same_fit(dpplc.fit(rows, Y, sample_weight=da.from_array(WEIGHTS, 250), **options), model)
    assert_same_fit(dpplc.fit(dd.from_pandas(FRAME, 3), "y", sample_weight="w", **options), model)
    local = dpplc.fit(X, Y, sample_weight=da.from_array(WEIGHTS, 250), **options)
    np.testing.assert_allclose(model.predict_proba(X), local.predict_proba(X), atol=0.2)


def test_a_bad_weight_is_named_by_its_row_among_all(client):
    rows = da.from_array(X, (300, 2))
    with pytest.raises(dpplc.Error, match="at row 700"):
        dpplc.fit(rows, Y, sample_weight=np.where(np.arange(900) == 700, np.nan, 1))
    with pytest.raises(dpplc.Error, match="zero in every row"):
        dpplc.fit(rows, Y, sample_weight=np.zeros(900))


def test_a_file_with_a_column_of_weights(cluster, tmp_path):
    FRAME.to_csv(path := tmp_path / "rows.csv", index=False)
    flags = ["--target", "y", "--weight", "w", *BRIEF]
    remote = dpplc.load(fitted(path, *flags, "--scheduler", cluster.scheduler_address))
    assert_same_fit(remote, dpplc.load(fitted(path, *flags)))


def test_counts_are_told_and_relative_weights_keep_the_classes_odds(client):
    table = pd.DataFrame({"region": list("aabbcc"), "y": [0, 1] * 3, "n": [90, 10, 50, 50, 15, 85]})
    with pytest.warns(dpplc.DataWarning, match="taken as counts"):
        model = dpplc.fit(dd.from_pandas(table, 3), "y", sample_weight="n", **QUICK)
    found = model.predict_proba({"region": list("abc")})[:, 1]
    np.testing.assert_allclose(found, [0.1, 0.5, 0.85], atol=0.06)
    weights = np.where(Y, 1, 20.5)
    model = dpplc.fit(da.from_array(X, (300, 2)), Y, sample_weight=weights, **QUICK)
    rate = np.average(model.predict_proba(X)[:, 1], weights=weights)
    assert rate == pytest.approx(np.average(Y, weights=weights), rel=0.25)


def test_the_ids_to_hold_out_by_may_be_local_lazy_or_a_column(client):
    frame = FRAME.drop(columns="w").assign(who=[f"c{k % 90}" for k in range(900)])
    rows = dd.from_pandas(frame, 3)
    model = dpplc.fit(rows, "y", hold_out_by="who", **QUICK)
    assert model.feature_names == ("a", "b")
    for ids in (rows["who"], frame["who"].to_numpy()):
        other = dpplc.fit(rows[["a", "b", "y"]], "y", hold_out_by=ids, **QUICK)
        assert other.holdout() == model.holdout()
    assert (
        dpplc.fit(rows[["a", "b", "y"]], "y", hold_out_latest="a", **QUICK).holdout().n_rows == 225
    )
