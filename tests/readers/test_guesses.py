"""A guess is told, at the caller's line, and one rule holds whatever the source."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import dpplc
from dpplc.features.learning import learn_encoding
from dpplc.readers.inputs import as_aligned_table, as_table
from tests.support.columns import N_ROWS, X, apply, cycled, file_of, fit
from tests.support.tables import encoded, save

pytestmark = pytest.mark.filterwarnings(
    "error::dpplc.DataWarning", "ignore::dpplc.ConvergenceWarning"
)


@pytest.mark.parametrize(
    ("cells", "told"),
    [
        ([cell for x in X[:30] for cell in (x, "#NULL!", "#NULL!")], "numbers but for '#NULL!'"),
        ([cell for x in X[:30] for cell in (x, "<0.5", "<0.5")], "numbers but for '<0.5'"),
        (["10%", "20"], "mixes the units"),
        (["$10", "€20"], "mixes the units"),
        (["25/03/40", "26/03/99"], "1969 to 2068"),
        (["01.02.2024", "03.04.2024"], "day first.*--date-order"),
        (range(1, N_ROWS + 1), "'v' looks like a row number"),
        (range(1000, 0, -2), "'v' looks like a row number"),
    ],
)
@pytest.mark.parametrize("is_file", [True, False])
def test_a_guess_about_a_column(cells, told, is_file, tmp_path):
    path = file_of(tmp_path, v=cells, y=[0, 1])
    with pytest.warns(dpplc.DataWarning, match=told) as caught:
        fit(path if is_file else pd.read_csv(path), "y")
    assert [w.filename for w in caught if w.category is dpplc.DataWarning] == [
        fit.__code__.co_filename
    ]


def test_a_class_of_one_odd_row():
    with pytest.warns(dpplc.DataWarning, match="Only one row has the label 45"):
        fit(X[:, None], [*cycled([0, 1])[1:], 45])


@pytest.mark.parametrize("bases", [(0, 1), (1, 0)])
def test_svmlight_files_that_count_from_different_indices(bases, tmp_path):
    training, later = (save(tmp_path, f"1 {k}:1\n0 {k + 1}:2\n", f"{k}.svm") for k in bases)
    encoding = learn_encoding(as_table(training), target="label")
    extra = f"f{2 * bases[1]}"
    with pytest.raises(dpplc.Error, match=f"indices from {bases[1]}.*'{extra}' with --drop"):
        as_aligned_table(later, encoding)
    assert len(as_aligned_table(dpplc.read_table(later, drop=extra), encoding)) == 2


def test_a_search_that_scores_without_its_group_ids():
    estimator = dpplc.DPPLClassifier(n_draws=10, n_warmup=5).fit(X[:, None], X > 0, cycled("ab"))
    with pytest.warns(dpplc.DataWarning, match="group_column"):
        estimator.score(X[:, None], X > 0)


def test_none_is_a_level_only_beside_other_gaps():
    assert list(encoded({"c": ["a", "a", "None", "b"]})) == ["c=a", "c=b", "c is missing"]
    assert list(encoded({"c": ["a", "", "None"]})) == ["c=a", "c=None", "c is missing"]


def test_a_frame_shows_its_decimal_comma_as_a_file_does():
    assert encoded({"sum": ["2924,33", "12,5"], "n": ["1.934", "8"]})["n"] == [1934, 8]


def test_a_number_for_a_gap_holds_in_parquet_and_for_later_frames(tmp_path):
    pd.DataFrame({"a": [1, -999, 3]}).to_parquet(path := tmp_path / "p")
    table = dpplc.read_table(path, missing="-999")
    np.testing.assert_array_equal(table["a"], [1, np.nan, 3])
    for later in (path, np.array([[1], [-999], [3]]), pd.read_parquet(path)):
        assert apply(table, later) == [[1, 0], [1, 1], [3, 0]]


def test_what_was_stated_of_the_training_file_holds_where_a_later_one_allows(tmp_path):
    text = "n:town\nn:town\n1.234:'Тула'\n# moved\n5:'Омск'\n"
    path = save(tmp_path, text.encode("cp1251"))
    options = {"delimiter": ":", "quote": "'", "comment": "#", "skip_rows": 1}
    table = dpplc.read_table(path, encoding="cp1251", decimal=",", **options)
    assert apply(table, path) == [[1234, 1], [5, 0]]
    assert apply(table, save(tmp_path, "n,town\n2.5,Тула\n", "plain.csv")) == [[2.5, 1]]


def test_row_labels_are_no_feature_and_can_be_looked_up(tmp_path):
    frame = pd.DataFrame({"x": X}).sample(frac=1, random_state=0)
    frame.to_csv(path := tmp_path / "t.csv")
    for source in (path, pd.read_csv(path), pa.Table.from_pandas(frame)):
        assert list(encoded(source)) == ["x"]
    assert dpplc.read_table(path)["col1"].tolist() == frame.index.tolist()


def test_periods_and_times_of_day_are_numbers():
    frame = pd.DataFrame({"clock": [datetime.time(0, 1), None, datetime.time(1, 0, 30)]})
    frame["text"], frame["month"] = (
        ["00:01", "", "1:00:30"],
        pd.period_range("1970-01", periods=3, freq="M"),
    )
    found = encoded(frame)
    assert found["clock"] == found["text"] == [60, 60, 3630]
    assert found["month"] == [0, 31, 59]


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_a_column_of_lists_is_a_fault_only_if_it_is_needed(frame):
    later = frame({"x": [1.5, 2], "tags": [["a"], ["b", "c"]]})
    assert apply({"x": [1, 2]}, later) == [[1.5], [2]]
    with pytest.warns(dpplc.DataWarning, match="Left out .*'tags'"):
        assert list(encoded(later)) == ["x"]
    with pytest.raises(dpplc.Error, match=r"'tags' holds .*Flatten it"):
        apply({"tags": ["a", "b"]}, later)


def test_sampling_out_of_memory_is_an_error(monkeypatch):
    def exhaust(*_, **__):
        raise MemoryError

    monkeypatch.setattr("dpplc.sampling.sample.draw_posterior", exhaust)
    with pytest.raises(dpplc.Error, match="out of memory"):
        dpplc.sample_posterior(X[:, None], X > 0, cycled("ab"))
