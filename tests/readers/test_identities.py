"""Labels, group ids, categories and kept columns stay as they were typed."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import dpplc
from tests.support.columns import N_ROWS, X, apply, cycled, file_of, fit
from tests.support.commands import fitted, run
from tests.support.tables import encoded, save

pytestmark = pytest.mark.filterwarnings(
    "error::dpplc.DataWarning", "ignore::dpplc.ConvergenceWarning"
)

LONG = 1234567890123456781


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        (["1.1", "1.10", "1.2"], ["1.1", "1.10", "1.2"]),
        (["007", "07", "12"], ["007", "07", "12"]),
        (["False", "True", "TRUE"], [False, True]),
        (["-1", "+1", "1"], [-1, 1]),
        (["-0", "1"], [0, 1]),
        (["0.0", "1.000e+00", "1"], [0.0, 1.0]),
        ([LONG, LONG + 1], [LONG, LONG + 1]),
    ],
)
@pytest.mark.parametrize("way", ["path", "read_table", "on disk"])
def test_labels_and_groups_of_a_file(typed, values, way, tmp_path):
    path = file_of(tmp_path, site=np.repeat(typed, 3), y=typed)
    source = dpplc.read_table(path) if way == "read_table" else path
    limit = "1GB" if way == "on disk" else None
    model = fit(source, "y", group_column="site", memory_limit=limit)
    assert [(c, type(c)) for c in model.classes.tolist()] == [(c, type(c)) for c in values]
    assert list(model.group_ids) == values
    assert len(model.predict(path)) == N_ROWS


def test_the_model_decides_that_a_later_column_holds_codes(tmp_path):
    path = file_of(tmp_path, code=["1.1", "1.10", "1.2"], y=[0, 1, 0])
    model = fitted(path, "--target", "y", "--category", "code")
    assert [row[0] for row in run("predict", model, path).rows[1:]] == cycled("010")
    alone = save(tmp_path, "x,code\n0,1.10\n", "later.csv")
    assert dpplc.load(model).predict(alone) == 1


def test_codes_are_categories_in_a_file_and_in_a_sheet(tmp_path):
    path = file_of(tmp_path, part=["1.1", "1.10", "1.2"], zip=["01067", "80331"])
    assert list(encoded(path)) == ["x", "part=1.1", "part=1.10", "part=1.2", "zip=80331"]
    book, codes = openpyxl.Workbook(), [f"1.{k}" for k in range(1, 40)]
    for row in [["code", "y"], *([code, 0] for code in codes)]:
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(dpplc.Error, match=r"in two ways.*--number.*--category"):
        dpplc.read_table(tmp_path / "book.xlsx")
    assert dpplc.read_table(tmp_path / "book.xlsx", category="code")["code"].tolist() == codes
    assert encoded({"size": [*codes, "1.05"]})["size"][9] == 1.1


@pytest.mark.parametrize("frame", [dict, pl.DataFrame, pa.table, "Int64"])
def test_a_gap_among_long_ids_spoils_no_other_row(frame):
    def table(ids):
        if frame == "Int64":
            return pd.DataFrame({"x": X, "id": pd.array(ids, frame)})
        return frame({"x": X, "id": ids})

    ids = cycled([LONG, LONG + 1])
    model = fit(table(ids), (X > 0) == np.equal(ids, LONG), group_column="id")
    with pytest.warns(dpplc.UnseenWarning, match="groups in 1 row"):
        found = model.predict_proba(table([None, *ids[1:]]))
    np.testing.assert_array_equal(found[1:], model.predict_proba(table(ids))[1:])
    with pytest.warns(dpplc.DataWarning, match="no label"):
        assert fit(table([None, *ids[1:]]), "id").classes.tolist() == [LONG, LONG + 1]


@pytest.mark.parametrize(
    ("known", "later"),
    [
        ([False, True], [0, 1]),
        ([False, True], ["False", "True"]),
        ([0, 1], [False, True]),
        ([1, 2], ["1.0", "2.0"]),
        ([1, 2], ["001", "002"]),
        (["001", "002"], [1, 2]),
        ([f"0{LONG}", f"0{LONG + 1}"], [LONG, LONG + 1]),
    ],
)
def test_the_same_value_in_another_type_matches(known, later):
    assert apply(pd.DataFrame({"c": pd.Categorical(known)}), {"c": later}) == [[0], [1]]


@pytest.mark.parametrize(
    ("known", "new"), [(["1.1", "1.10", "1.2"], "1.20"), (["01", "2", "3"], "001")]
)
def test_another_code_is_unseen(known, new):
    with pytest.warns(dpplc.UnseenWarning):
        assert apply({"c": known}, {"c": [new]}) == [[1 / 3] * 3]


def test_only_a_stray_spelling_is_folded(tmp_path):
    assert len(encoded(file_of(tmp_path, gene=["AA", "Aa", "aa"]))) == 4
    path = file_of(tmp_path, y=["Yes"] + ["yes", "no"] * 9)
    assert list(encoded(path)) == ["x", "y=no"]
    assert fit(path, "y").classes.tolist() == ["no", "yes"]
    assert len(fit(dpplc.read_table(path, keep_case=True), "y").classes) == 3
    for doubtful in ["Yes", "yes", "no"], ["AA"] * 8 + ["Aa", "BB"]:
        with pytest.raises(dpplc.Error, match=r"may be one value.*--keep-case"):
            fit(file_of(tmp_path, y=doubtful), "y")


@pytest.mark.parametrize(
    "codes", [["AA", "Aa", "aa"], ["AABB", "AaBb", "aabb"], ["MM", "mM", "mm"]]
)
def test_codes_that_differ_in_letter_case_stay_apart_however_rare(codes):
    assert len(encoded({"gene": [codes[0]] * 40 + codes})) == 3


@pytest.mark.parametrize("kind", [np.array, list, lambda ids: list(map(str, ids)), pl.Series])
def test_whole_numbers_that_a_float_would_merge_are_codes(kind, tmp_path):
    ids = cycled([LONG, LONG + 1, LONG + 2])
    expected = [f"id={LONG + k}" for k in range(3)]
    assert (
        list(encoded(pl.DataFrame({"id": ids}) if kind is pl.Series else {"id": kind(ids)}))
        == expected
    )
    path = file_of(tmp_path, id=ids)
    assert list(encoded(path)) == ["x", *expected]
    assert list(encoded(dpplc.read_table(path, number="id"))) == ["x", "id"]
    assert list(encoded({"at": [LONG, LONG + 10**9]})) == ["at"]


def test_na_among_codes_of_places_is_refused_as_a_label(tmp_path):
    path = file_of(tmp_path, y=["AS", "EU", "NA"])
    with pytest.raises(dpplc.Error, match=r"'NA' beside 'AS'.*--not-missing.*--missing"):
        fit(path, "y")
    assert len(fit(dpplc.read_table(path, not_missing="NA"), "y").classes) == 3
    with pytest.warns(dpplc.DataWarning, match="30 rows with no label"):
        assert len(fit(dpplc.read_table(path, missing="NA"), "y").classes) == 2
        assert len(fit(file_of(tmp_path, y=["YES", "NO", "NA"]), "y").classes) == 2


def test_a_spreadsheets_error_is_no_label(tmp_path):
    path = file_of(tmp_path, y=["up", "down", "#DIV/0!"])
    frame = pd.read_csv(path)
    for arguments in (path, "y"), (frame, "y"), (frame[["x"]], frame["y"]):
        with pytest.warns(dpplc.DataWarning, match="30 rows with no label"):
            assert fit(*arguments).classes.tolist() == ["down", "up"]


def test_an_id_in_another_letter_case_is_another_group():
    model = fit(X[:, None], (X > 0) == cycled([True, False]), group_ids=cycled(["aB3x", "Zq91"]))
    with pytest.warns(dpplc.UnseenWarning):
        assert (model.predict_proba([[2]], "Ab3X") == model.predict_proba([[2]], "new")).all()


def test_kept_columns_are_copies(tmp_path):
    ids = ["NA", "?", "1.10", "007", "us", "US"]
    path = file_of(tmp_path, id=ids, y=[0, 1])
    model = fitted(path, "--target", "y", "--drop", "id")
    for flags in ([], ["--drop", "id"]):
        assert [
            row[-1] for row in run("predict", model, path, "--keep", "id", *flags).rows[1:]
        ] == cycled(ids)


@pytest.mark.parametrize("options", [{}, {"parser": "separable"}, {"group_ids": cycled("abc")}])
def test_neither_of_two_levels_is_between_them(options):
    record = cycled(["no", "no", "no", "yes"])
    y = np.equal(record, "yes") ^ (np.arange(N_ROWS) % 11 == 0)
    model, ids = fit({"record": record}, y, **options), "a" if "group_ids" in options else None
    with pytest.warns(dpplc.UnseenWarning):
        no, yes, unseen, gap = model.compact().predict_proba(
            {"record": ["no", "yes", "?!", None]}, ids
        )[:, 1]
    assert no <= unseen == gap <= yes
    assert no < unseen or "parser" in options


def test_a_model_with_text_for_times_and_periods_still_finds_them():
    later = pd.DataFrame({"t": [datetime.time(8), datetime.time(9)]})
    later["p"] = pd.period_range("2024-01", periods=2, freq="M")
    assert apply(later.astype(str).astype("category"), later) == [[0, 0], [1, 1]]
