import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dpplc
from dpplc.errors import ConvergenceWarning, DataWarning, Error
from tests.support.clusters import kill_a_worker
from tests.support.large import (
    QUICK,
    Terminal,
    acting_at,
    assert_same_fit,
    interrupt_at,
    log_loss,
    wedge,
)

X, y = wedge(4000)
ROWS = da.from_array(X, chunks=((1500, 0, 500, 2000), (3, 1)))


def test_one_partition_gives_the_local_fit(client):
    options = QUICK | {"n_parses": 3}  # which run side by side
    assert_same_fit(dpplc.fit(da.from_array(X, -1), y, **options), dpplc.fit(X, y, **options))


def test_rows_sorted_by_label_with_an_empty_partition_fit_as_they_do_locally(client):
    order = np.argsort(y, kind="stable")
    rows, labels = da.from_array(X[order], ROWS.chunks), da.from_array(y[order], chunks=777)
    model = dpplc.fit(rows, labels, **QUICK)
    assert model.posteriors[0].group_sizes.sum() == 4000
    expected = log_loss(dpplc.fit(X[order], y[order], **QUICK), X, y)
    assert log_loss(model, X, y) == pytest.approx(expected, rel=0.02)


def test_a_frame_with_text_gaps_and_groups_across_partitions_fits_as_it_does_locally(client):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(
        site=np.where(X[:, 0] > 0, "east", "west"),
        colour=np.where(np.arange(4000) < 3000, "blue", np.where(y, "red", None)),
        label=np.where(np.arange(4000) < 500, None, np.array(["no", "yes"])[y]),
    )
    third = frame.index[1000:1500]
    lazy = dd.from_pandas(frame, npartitions=8).map_partitions(
        pd.DataFrame.drop, third, errors="ignore"
    )
    frame = frame.drop(third)
    options = QUICK | {"group_column": "site", "n_chains": 1}
    with pytest.warns(DataWarning, match="500 rows with no label"):
        model, local = dpplc.fit(lazy, "label", **options), dpplc.fit(frame, "label", **options)
    assert (model.feature_names, model.group_ids) == (local.feature_names, local.group_ids)
    np.testing.assert_array_equal(model.posteriors[0].group_sizes, local.posteriors[0].group_sizes)
    losses = [log_loss(fitted, frame, y[frame.index]) for fitted in (model, local)]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)


def test_labels_and_ids_may_be_cut_otherwise_than_the_rows(client):
    frame, ids = dd.from_pandas(pd.DataFrame(X), npartitions=3), np.arange(4000) % 3
    options = QUICK | {"n_chains": 1}
    expected = dpplc.fit(frame, y.tolist(), group_ids=ids, **options)
    labels = dd.from_pandas(pd.Series(y), npartitions=5)
    lazy_ids = da.from_array(ids, chunks=((0, 10, 0, 3990, 0),))
    assert_same_fit(dpplc.fit(frame, labels, group_ids=lazy_ids, **options), expected)


def test_a_fit_outlives_a_worker_and_resumes_with_its_progress_shown(client, tmp_path, monkeypatch):
    options = QUICK | {"n_parses": 2}
    unbroken = dpplc.fit(ROWS, y, **options)
    options["checkpoint"] = tmp_path / "run"
    with interrupt_at(posterior=1, sweep=7), pytest.warns(ConvergenceWarning, match="interrupted"):
        dpplc.fit(ROWS, y, **options)
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with acting_at(lambda _: kill_a_worker(client), sweep=9):
        resumed = dpplc.fit(ROWS, y, progress=True, **options)
    assert_same_fit(resumed, unbroken)
    assert "Fitting: 100%" in terminal.getvalue()


@pytest.mark.parametrize(
    ("rows", "labels", "cause"),
    [
        (ROWS, y[1:], "4,000 rows but y has 3,999"),
        (ROWS, da.from_array(y[1:], chunks=500), "4,000 rows but y has 3,999"),
        (ROWS, y * 0, "only one class"),
        (ROWS[:0], y[:0], "empty"),
        (da.where(X[3000, 1] == ROWS, np.inf, ROWS), y, "infinite.*row 3000"),
        (da.zeros((4, 2, 2)), y, "X must be a Dask array or data frame"),
        (dask.delayed(X), y, "X must be a Dask array or data frame"),
    ],
)
def test_bad_input_is_refused_with_its_cause(client, rows, labels, cause):
    with pytest.raises(Error, match=cause):
        dpplc.fit(rows, labels, **QUICK)


def test_a_collection_needs_a_client():
    with pytest.raises(Error, match=r"Start a distributed\.Client"):
        dpplc.fit(ROWS, y)


def test_the_separable_parser_counts_its_leftovers_on_the_workers(client):
    options = QUICK | {"parser": "separable", "sampler": "paper", "max_groups": 8}
    model = dpplc.fit(da.from_array(X[:300], chunks=-1), y[:300], **options)
    assert_same_fit(model, dpplc.fit(X[:300], y[:300], **options))
