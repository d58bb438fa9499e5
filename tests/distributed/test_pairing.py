"""Labels and ids stay with their rows, whatever Dask does to the graph."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dpplc
from tests.support.large import QUICK

N_ROWS = 400
RNG = np.random.default_rng(0)
LEFT = pd.DataFrame({"id": np.arange(N_ROWS), "a": RNG.normal(size=N_ROWS)}).eval("y = a > 0")
RIGHT = pd.DataFrame({"id": RNG.permutation(N_ROWS), "b": RNG.normal(size=N_ROWS)})
WHOLE, COLUMNS = LEFT.merge(RIGHT), ["a", "b"]


def merged(folder):
    for name, frame in ("left", LEFT), ("right", RIGHT):
        dd.from_pandas(frame, 3).to_parquet(folder / name)
    return dd.read_parquet(folder / "left").merge(dd.read_parquet(folder / "right"), on="id")


def assert_learned(X, y, **options):
    assert (dpplc.fit(X, y, **QUICK, **options).predict(WHOLE) == WHOLE["y"]).mean() > 0.97


def test_series_of_a_merged_frame_travel_with_its_rows(client, tmp_path):
    rows = merged(tmp_path)
    assert_learned(rows[COLUMNS], rows["y"], sample_weight=rows["id"] % 2 + 1)
    rows = rows.persist()
    assert_learned(rows[COLUMNS], rows["y"].values)


def test_series_of_parquet_files_whose_partitions_dask_joins(client, tmp_path):
    dd.from_pandas(WHOLE, 4).to_parquet(tmp_path)
    rows = dd.read_parquet(tmp_path)
    assert_learned(rows[COLUMNS], rows["y"])
    assert_learned(rows[COLUMNS], dd.read_parquet(tmp_path, columns=["y"])["y"])


@pytest.mark.parametrize("method", ["p2p", "tasks", "disk"])
def test_what_left_a_merged_frame_is_refused(method, client):
    with dask.config.set({"dataframe.shuffle.method": method}):
        rows = dd.from_pandas(LEFT, 3).merge(dd.from_pandas(RIGHT, 3), on="id")
        for X, y in [
            (rows[COLUMNS], rows["y"].values),
            (rows[COLUMNS].values, rows["y"].values),
            (rows[COLUMNS], WHOLE["y"].to_numpy()),
            (WHOLE[COLUMNS], rows["y"]),
        ]:
            with pytest.raises(dpplc.Error, match=r"Dask merge.*persist\(\)"):
                dpplc.fit(X, y, **QUICK)


def test_a_frame_that_dask_sorted_by_its_index_is_not_paired_with_unsorted_labels(client):
    shuffled = WHOLE.sample(frac=1, random_state=0)
    with pytest.raises(dpplc.Error, match="y has the index of X in another order"):
        dpplc.fit(dd.from_pandas(shuffled[COLUMNS], 3), shuffled["y"], **QUICK)


def test_group_ids_stay_with_their_rows_in_prediction(client, tmp_path):
    model = dpplc.fit(
        WHOLE[COLUMNS], WHOLE["y"] ^ (WHOLE["id"] < 200), group_ids=WHOLE["id"] < 200, **QUICK
    )
    rows = merged(tmp_path)
    found = model.predict_proba(rows[COLUMNS], rows["id"] < 200).compute()
    expected = model.predict_proba(WHOLE[COLUMNS], WHOLE["id"] < 200)
    np.testing.assert_array_equal(np.sort(found[:, 1]), np.sort(expected[:, 1]))
    with pytest.raises(dpplc.Error, match="Dask merge"):
        model.predict_proba(rows[COLUMNS], (rows["id"] < 200).values)
