"""A guess is told, at the caller's line, and one rule holds whatever the source."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import dpplc
from dpplc.features.learning import ColumnRoles, learn_encoding
from dpplc.readers.inputs import as_aligned_table, as_table
from tests.support.columns import N_ROWS, X, apply, cycled, file_of, fit
from tests.support.tables import encoded, save

pytestmark = pytest.mark.filterwarnings(
    "error::dpplc.DataWarning", "ignore::dpplc.ConvergenceWarning"
)


@pytest.mark.parametrize(
    ("cells", "told"),
    [
        (range(1, N_ROWS + 1), "Left out 'v'.*serial number"),
        (range(1000, 0, -2), "Left out 'v'.*serial number"),
    ],
)
@pytest.mark.parametrize("is_file", [True, False])
def test_a_guess_about_a_column(cells, told, is_file, tmp_path):
    path = file_of(tmp_path, v=cells, y=[0, 1])
    with pytest.warns(dpplc.DataWarning, match=told) as caught:
        fit(path if is_file else pd.read_csv(path), "y")
    assert [w.filename for w in caught if issubclass(w.category, dpplc.DataWarning)] == [
        fit.__code__.co_filename
    ]


@pytest.mark.parametrize(
    ("cells", "fault"),
    [
        ([cell for x in X[:30] for cell in (x, "<0.5", "<0.5")], "'<0.5' is not a number"),
        ([*X[:75], *["<LOD", "n.d.", "refused", "unknown", "?!"] * 3], "'<LOD' is not a number"),
        ([*X[:60], *(f"<{k}" for k in range(30))], "'<0' is not a number"),
        ([*(f"2024-01-{k:02}" for k in range(1, 31)), *["never"] * 60], "'never' is not a date"),
        (["10%", "20"], "mixes the units.*--category"),
        (["$10", "€20"], "mixes the units.*--category"),
        (["10:30", "11"], "mixes the units.*--category"),
        ([f"3/25/{k % 100:02}" for k in range(30, 106)], "from 1969 to 2068.*--first-year"),
        (["25/03/24", "26/03/23"], "day first or year first.*--date-order"),
    ],
)
@pytest.mark.parametrize("is_file", [True, False])
def test_a_column_with_two_readings_is_refused(cells, fault, is_file, tmp_path):
    path = file_of(tmp_path, v=cells, y=[0, 1])
    with pytest.raises(dpplc.Error, match=fault):
        fit(path if is_file else pd.read_csv(path), "y")


def test_one_error_names_every_column_that_cannot_be_read(tmp_path):
    path = file_of(tmp_path, day=["01/02/2024"], rate=["5%", "7"], y=[0, 1])
    with pytest.raises(dpplc.Error, match=r"'day', 'rate' cannot.*--date-order.*--category"):
        dpplc.read_table(path)
    with pytest.raises(dpplc.Error, match="'day', 'rate' cannot"):
        fit(path, "y")
    with pytest.raises(dpplc.Error, match="'a', 'b' cannot"):
        apply({"a": [1, 2], "b": [1, 2]}, {"a": ["one"], "b": ["two"]})


def test_a_spreadsheets_errors_are_gaps_among_numbers():
    found = encoded({"v": ["1.5", "#NULL!", "#DIV/0!", "#WERT!", "#VALUE!", "2.5"]})
    assert found["v is missing"] == [0, 1, 1, 1, 1, 0]


@pytest.mark.parametrize("style", ["%y-%m-%d", "%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y"])
@pytest.mark.parametrize("start", ["2019", "1996"])
def test_two_digit_years_are_told_from_days(style, start, tmp_path):
    days = pd.date_range(start, periods=400, freq="5D")
    path = save(tmp_path, "\n".join(["day", *days.strftime(style)]))
    np.testing.assert_array_equal(dpplc.read_table(path)["day"], days)


def test_the_first_year_holds_for_later_tables(tmp_path):
    table = dpplc.read_table(file_of(tmp_path, born=["3/25/40", "3/26/05"]), first_year=1930)
    assert table["born"][:2].astype("datetime64[Y]").astype(str).tolist() == ["1940", "2005"]
    assert apply(table, {"x": [0], "born": ["12/31/68"]}) == [[0, -366]]
    assert apply({"born": ["1940-03-25", "2005-03-26"]}, {"born": ["12/31/68"]}) == [[-366]]


def test_a_model_remembers_the_unit_of_a_column():
    percents = {"rate": ["5%", "40%"]}
    assert apply(percents, {"rate": ["150%"]}) == [[1.5]]
    assert (
        apply(percents, {"rate": [0.5]}) == apply({"rate": [0.1, 1]}, {"rate": ["50%"]}) == [[0.5]]
    )
    for training, later, fault in [
        (percents, {"rate": [20]}, "20 has no percent sign"),
        (percents, np.array([[20.0]]), "20 has no percent sign"),
        ({"rate": [1, 89]}, {"rate": ["80%"]}, "in training it was bare numbers"),
        ({"rate": ["0.5%", "3%"]}, {"rate": ["0.9"]}, "0.9 has no percent sign"),
        ({"rate": ["$5", "$6"]}, {"rate": ["€5"]}, r"is in '€', but in training it was in '\$'"),
    ]:
        with pytest.raises(dpplc.Error, match=fault):
            apply(training, later)


def test_units_may_mix_in_a_column_that_is_declared_a_number(tmp_path):
    table = dpplc.read_table(file_of(tmp_path, v=["10%", "0.2"]), number="v")
    assert table["v"][:2].tolist() == [0.1, 0.2]


def test_a_lone_comma_in_a_frame_is_not_guessed():
    with pytest.raises(dpplc.Error, match=r"could be 1234 or 1\.234\. Convert"):
        encoded({"n": ["1,234", "12"]})


def test_a_class_of_one_odd_row():
    with pytest.warns(dpplc.DataWarning, match="Only one row has the label 45"):
        fit(X[:, None], [*cycled([0, 1])[1:], 45])


@pytest.mark.parametrize("bases", [(0, 1), (1, 0)])
def test_svmlight_files_that_count_from_different_indices(bases, tmp_path):
    training, later = (save(tmp_path, f"1 {k}:1\n0 {k + 1}:2\n", f"{k}.svm") for k in bases)
    encoding = learn_encoding(as_table(training), ColumnRoles("label"))
    extra = f"f{2 * bases[1]}"
    with pytest.raises(dpplc.Error, match=f"indices from {bases[1]}.*'{extra}' with --drop"):
        as_aligned_table(later, encoding)
    assert len(as_aligned_table(dpplc.read_table(later, drop=extra), encoding)) == 2


def test_a_search_that_scores_without_its_group_ids():
    estimator = dpplc.DPPLClassifier(n_draws=10, n_warmup=5).fit(X[:, None], X > 0, cycled("ab"))
    with pytest.raises(dpplc.Error, match="group_column"):
        estimator.score(X[:, None], X > 0)


@pytest.mark.parametrize(
    ("words", "features"),
    [
        (["None"], ["c is missing"]),
        (["NA", "na"], ["c is missing"]),
        (["", "#REF!", "#N/A"], ["c is missing"]),
        (["", "None"], ["c=None", "c is missing"]),
        (["", "N/A"], ["c=N/A", "c is missing"]),
        (["NULL", "NULL", "?", "-"], ["c=-", "c=?", "c is missing"]),
        (["-", "--"], ["c=-", "c=--"]),
    ],
)
def test_distinct_words_stay_distinct_in_a_column_of_text(words, features):
    assert set(encoded({"c": ["a", "b", *words]})) == {"c=a", "c=b", *features}


def test_a_long_run_of_gaps_changes_neither_numbers_nor_words(tmp_path):
    table = dpplc.read_table(save(tmp_path, "n,c\n" + "NA,NA\n" * 20_000 + "1.5,\n2,EU\n" * 5_000))
    assert (np.isnan(table["n"]).sum(), table["n"][-1]) == (20_000, 2)
    assert table["c"][[0, -2, -1]].tolist() == ["NA", None, "EU"]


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
