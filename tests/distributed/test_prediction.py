import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dpplc
from dpplc.errors import Error
from tests.support.large import QUICK, wedge

X, y = wedge(600)
SITES = np.where(X[:, 0] > 0, "east", "west")
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(site=SITES)
ROWS = da.from_array(X, chunks=((250, 0, 350), 2))


@pytest.fixture(scope="module")
def model():
    return dpplc.fit(FRAME, np.array(["no", "yes"])[y], group_column="site", **QUICK)


def test_each_prediction_of_a_frame_is_lazy_and_equals_the_local_one(client, model):
    lazy = dd.from_pandas(FRAME, npartitions=3)
    results = [model.predict(lazy), model.predict_proba(lazy), *model.predict_interval(lazy, 0.5)]
    local = [model.predict(FRAME), model.predict_proba(FRAME), *model.predict_interval(FRAME, 0.5)]
    for result, expected in zip(results, local, strict=True):
        assert isinstance(result, da.Array)
        assert result.dtype == expected.dtype
        np.testing.assert_array_equal(result.compute(), expected)
    joined = lazy.assign(p=results[1][:, 1]).compute()
    np.testing.assert_array_equal(joined["p"], local[1][:, 1])


@pytest.mark.parametrize(
    "ids",
    [SITES, SITES.tolist(), da.from_array(SITES, 170), dd.from_pandas(pd.Series(SITES), 4), "east"],
    ids=["array", "list", "Dask array", "Dask series", "one id"],
)
def test_group_ids_of_any_form_follow_their_rows(model, ids):
    expected = model.predict_proba(X, "east" if isinstance(ids, str) else SITES)
    result = model.predict_proba(ROWS, ids)
    assert result.shape == (600, 2)
    np.testing.assert_array_equal(result.compute(scheduler="sync"), expected)


def test_nothing_is_computed_until_asked(model):
    def unreadable(part):
        raise AssertionError

    lazy = dd.from_pandas(FRAME, npartitions=2)
    lazy = lazy.map_partitions(unreadable, meta=lazy._meta)
    assert model.predict_proba(lazy[list("abcd")], lazy["site"]).shape[1] == 2


def test_a_missing_column_is_named_at_once(model):
    with pytest.raises(Error, match=r"lacks 1 column.*'b'"):
        model.predict(dd.from_pandas(FRAME.drop(columns="b"), npartitions=2))
