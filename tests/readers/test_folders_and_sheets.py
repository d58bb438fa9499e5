"""Parquet folders are read whole or not at all, and a sheet as its CSV file would be."""

import datetime
import io
import subprocess
import sys

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from dpplc import DataWarning, Error, read_table
from dpplc.readers.files import TableFile
from tests.support.columns import apply
from tests.support.tables import encoded
from tests.support.workbooks import as_ods, as_xls, as_xlsb

pytestmark = pytest.mark.filterwarnings("error::dpplc.DataWarning", "error::DeprecationWarning")

FRAME = pd.DataFrame({"x": [1.0, 2, 3], "zip": ["007", "08", "a b/c"], "year": [2023, 2024, 2024]})


def test_partitions_become_columns_and_keep_their_spelling(tmp_path):
    FRAME.to_parquet(tmp_path, partition_cols=["year", "zip"])
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".part.crc").write_text("sum")
    table = read_table(tmp_path)
    assert {name: table[name].tolist() for name in table.names} == FRAME.to_dict("list")


def test_files_may_order_their_columns_differently_but_not_lack_any(tmp_path):
    FRAME.to_parquet(tmp_path / "a.parquet")
    FRAME[["year", "x", "zip"]].to_parquet(tmp_path / "b")
    assert read_table(tmp_path)["x"].tolist() == [1, 2, 3] * 2
    FRAME[["x", "zip"]].to_parquet(tmp_path / "c.parquet")
    with pytest.raises(Error, match="in the columns 'year'"):
        read_table(tmp_path)


def test_no_part_of_a_folder_is_left_out_silently(tmp_path):
    FRAME.to_parquet(tmp_path, partition_cols=["year"])
    FRAME.to_parquet(tmp_path / "_old.parquet")
    with pytest.warns(DataWarning, match="hidden files '_old.parquet'"):
        assert len(read_table(tmp_path)) == 3
    FRAME.to_parquet(tmp_path / "more.parquet")
    with pytest.raises(Error, match=r"more\.parquet lies outside the partitions"):
        read_table(tmp_path)


def test_far_dates_of_spark_keep_their_year(tmp_path):
    ends = [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1)]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pyarrow.parquet.write_table(pa.table({"end": ends}), tmp_path / "p", **options)
    assert read_table(tmp_path / "p")["end"].tolist() == ends


def test_the_index_that_dask_writes_is_no_column(tmp_path):
    FRAME.rename_axis("__null_dask_index__").to_parquet(tmp_path / "p", index=True)
    assert read_table(tmp_path / "p").names == ("x", "zip", "year")


@pytest.mark.parametrize("frequency", ["M", "Q", "W", "h"])
def test_a_period_is_its_start(frequency, tmp_path):
    frame = pd.DataFrame({"p": [*pd.period_range("2024-01", periods=2, freq=frequency), None]})
    frame.to_parquet(tmp_path / "p")
    assert encoded(tmp_path / "p") == encoded(pa.table(frame)) == encoded(frame)


def test_a_period_is_a_date_before_pandas_is_imported_and_a_number_to_a_model_of_numbers(tmp_path):
    pd.DataFrame({"p": pd.period_range("1970-02", periods=2, freq="M")}).to_parquet(tmp_path / "p")
    script = "import sys, dpplc; print(dpplc.read_table(sys.argv[1])['p'][1])"
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "p"])[:7] == b"1970-03"
    assert apply({"p": [1, 2]}, tmp_path / "p") == [[1], [2]]


@pytest.mark.parametrize("write", [as_ods, as_xls, as_xlsb])
def test_each_kind_of_workbook(write):
    table = read_table(io.BytesIO(write([("x", "town"), (1.5, "Köln"), (2.5, "Омск")])))
    assert (table["x"].tolist(), table["town"].tolist()) == ([1.5, 2.5], ["Köln", "Омск"])


def test_a_merged_cell_of_opendocument_holds_for_all_its_rows():
    content = as_ods([("x", "site"), (1.0, ("a", 2)), (2.0, None), (3.0, "b"), (4.0, "")])
    with pytest.warns(DataWarning, match="1 merged cell"):
        assert read_table(io.BytesIO(content))["site"].tolist() == ["a", "a", "b", None]


def test_sheets_with_the_same_columns_are_not_chosen_between(tmp_path):
    book = workbook(["variable", "meaning"], ["x", "a size"], ["y", "the label"])
    for name in "2023", "2024":
        book.create_sheet(name).append(["x", "y"])
        book[name].append([int(name), "a"])
        book.save(tmp_path / f"{name}.xlsx")
    with pytest.warns(DataWarning, match="the sheet '2023'"):
        assert TableFile(tmp_path / "2023.xlsx").expecting(("y",)).read().names == ("x", "y")
    with pytest.raises(Error, match=r"same columns in '2023', '2024'.*--sheet"):
        TableFile(tmp_path / "2024.xlsx").expecting(("y",)).read()


def test_a_remark_beside_a_sheet_moves_no_name(tmp_path):
    rows = [[k + 1, k % 2, *["ask again"] * (k == 20)] for k in range(30)]
    with pytest.warns(DataWarning, match="1 remark"):
        table = read_book(workbook(["serial", "sick"], *rows), tmp_path)
    assert (table.names, set(table["sick"])) == (("serial", "sick"), {0, 1})


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def read_book(book, folder, **options):
    book.save(folder / "book.xlsx")
    return read_table(folder / "book.xlsx", **options)


@pytest.mark.parametrize("options", [{}, {"decimal": ","}])
def test_text_cells_show_the_decimal_mark_and_stored_numbers_need_none(options, tmp_path):
    book = workbook(["sum", "n", "share"], ["2924,33", "1.934", 1.125], ["12,5", "8", 0.5])
    table = read_book(book, tmp_path, **options)
    assert [table[name][0] for name in table.names] == [2924.33, 1934, 1.125]


def test_a_merged_cell_holds_for_all_its_rows(tmp_path):
    book = workbook(["site", "x"], ["a", 1], [None, 2], ["b", 3], [None, 4])
    book.active.merge_cells("A2:A3")
    with pytest.warns(DataWarning, match="1 merged cell"):
        assert read_book(book, tmp_path)["site"].tolist() == ["a", "a", "b", None]


def test_a_hidden_sheet_comes_last(tmp_path):
    book = workbook(["old", "y"], [1, 2])
    book.active.sheet_state = "hidden"
    book.active = book.create_sheet("New")
    with pytest.warns(DataWarning, match="the sheet 'Sheet'"):
        assert read_book(book, tmp_path).names == ("old", "y")
    for row in ["new", "y"], [1, 2]:
        book.active.append(row)
    with pytest.warns(DataWarning, match="the sheet 'New'"):
        assert read_book(book, tmp_path).names == ("new", "y")


@pytest.mark.parametrize("place", ["A1048576", "XFD2", "XFD1048576"])
def test_a_far_stray_cell_is_cut_off_before_the_grid_is_made(place, tmp_path):
    book = workbook(["x", "y"], [1, 2], [3, 4])
    book.active[place] = " "
    with pytest.warns(DataWarning, match=f"Left out '{place}'"):
        assert read_book(book, tmp_path)["y"].tolist() == [2, 4]
