"""Compressed files, pipes, Parquet, workbooks and svmlight."""

import gzip
import io
import os
import sys
import threading

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from dpplc.errors import Error
from dpplc.features.learning import ColumnRoles, learn_encoding
from dpplc.readers.files import TableFile, read_table
from dpplc.readers.inputs import as_aligned_table, as_table
from tests.support.tables import FORMS, NAMES, as_parquet, as_workbook, customers, save, zipped

TEXT = b"a,b\n1,2\n3,4\n"


def test_standard_input_can_be_read_twice(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(TEXT))))
    file = TableFile("-")
    assert [len(file.read()), len(file.read())] == [2, 2]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[TEXT]).start()
    assert read_table(pipe)["b"].tolist() == [2, 4]


def test_open_text_and_zstd(tmp_path):
    assert read_table(io.StringIO("a,b\né,2\n"))["a"].tolist() == ["é"]
    packed = pa.compress(TEXT, "zstd", asbytes=True)
    assert read_table(save(tmp_path, packed))["a"].tolist() == [1, 3]


@pytest.mark.parametrize("form", ["gzip", "bzip2", "xz", "zip", "Parquet", "Excel"])
def test_a_cut_file_is_refused_by_name(form, tmp_path):
    content = FORMS[form](customers())
    with pytest.raises(Error, match=r"Cannot read .*cut\.bin"):
        read_table(save(tmp_path, content[: len(content) * 2 // 3], "cut.bin"))


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata_is_refused_by_name(version, tmp_path):
    pd.DataFrame({"x": [1.5]}).to_stata(path := tmp_path / "study", version=version)
    with pytest.raises(Error, match=r"a Stata file.*Save it as CSV"):
        read_table(path)


@pytest.mark.parametrize(
    ("start", "name"),
    [
        (b"$FL2@(#) IBM SPSS", "SPSS"),
        (b"$FL3@(#) IBM SPSS", "SPSS"),
        (bytes(12) + b"\xc2\xea\x81\x60", "SAS"),
        (b"HEADER RECORD*******LIBRARY HEADER RECORD", "SAS"),
    ],
)
def test_spss_and_sas_are_refused_by_name(start, name):
    with pytest.raises(Error, match=f"{name} file"):
        read_table(io.BytesIO(start + bytes(200)))


def test_paths_that_are_not_one_table(tmp_path):
    with pytest.raises(Error, match=r"absent\.csv: there is no such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(Error, match="is a folder"):
        read_table(tmp_path)
    with pytest.raises(Error, match="holds 2 files"):
        read_table(save(tmp_path, zipped(TEXT, TEXT)))


@pytest.mark.parametrize(("form", "module"), [("Parquet", "pyarrow"), ("Excel", "python_calamine")])
def test_a_missing_extra_is_named(form, module, tmp_path, monkeypatch):
    path = save(tmp_path, FORMS[form](customers(3)))
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(Error, match=r"dpplc\[files\]"):
        read_table(path)


def test_parquet_in_batches_and_in_a_folder(tmp_path):
    rows = customers()
    for number in range(12):
        save(tmp_path, as_parquet(rows[10 * number : 10 * number + 10]), f"part.{number}.parquet")
    assert read_table(tmp_path)["rate"].tolist() == [row[1] for row in rows]
    batches = TableFile(save(tmp_path, as_parquet(rows))).batches(8 * len(NAMES) * 25)
    assert max(map(len, batches)) == 25


def test_parquet_leaves_out_the_index_and_need_not_understand_dropped_columns(tmp_path):
    pd.DataFrame({"a": [1, 2], "b": [[1], [2]]}, index=[7, 3]).to_parquet(path := tmp_path / "p")
    with pytest.raises(Error, match="'b' holds nested values"):
        read_table(path)
    assert read_table(path, drop="b").names == ("a", "b")


@pytest.mark.parametrize("kind", [pa.date32(), pa.timestamp("s")])
def test_a_parquet_date_that_python_cannot_hold(kind, tmp_path):
    far = pa.array([2**31 - 1], pa.int32()).cast(pa.date32()).cast(kind)
    pyarrow.parquet.write_table(pa.table({"day": far}), path := tmp_path / "p")
    with pytest.raises(Error, match="'day'"):
        read_table(path)


def test_the_first_sheet_with_a_table_is_read_unless_another_is_asked_for(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = "Cover"
    for name, value in [("Old", 1), ("New", 2)]:
        sheet = book.create_sheet(name)
        sheet.append(["x", f"y{value}"])
        sheet.append([value, "a"])
    book.save(path := tmp_path / "book.xlsx")
    assert read_table(path)["x"].tolist() == [1]
    assert "Read the sheet 'Old'" in read_table(path).notes[0]
    assert read_table(path, sheet="new")["x"] == read_table(path, sheet=3)["x"] == [2]
    assert TableFile(path).expecting(("y2",)).read().names == ("x", "y2")
    with pytest.raises(Error, match="no sheet 'Newer'"):
        read_table(path, sheet="Newer")


def test_a_stray_word_in_a_sheet_has_its_row_despite_line_breaks_in_cells(tmp_path):
    rows = customers(30)
    rows[20][0] = "oops"
    with pytest.raises(Error, match="row 24, column 'amount'"):
        read_table(save(tmp_path, as_workbook(rows, above=[["Title"], []])))


def test_svmlight(tmp_path):
    table = read_table(
        save(tmp_path, "# made up\n+1 qid:7 1:0.5 3:-2 # one\n\n-1 qid:8\r\n1 qid:8 2:1e3")
    )
    assert {name: table[name].tolist() for name in table.names} == {
        "label": [1, -1, 1],
        "qid": [7, 8, 8],
        "f1": [0.5, 0, 0],
        "f2": [0, 0, 1000],
        "f3": [-2, 0, 0],
    }


def test_nuls_that_pad_an_svmlight_label_are_no_part_of_it(tmp_path):
    table = read_table(save(tmp_path, "a\0 1:2\nb 1:3\n", "t.svm"), encoding="ascii")
    assert table["label"].tolist() == ["a", "b"]


def test_svmlight_columns_that_a_later_file_never_mentions_are_zero(tmp_path):
    training = as_table(save(tmp_path, "1 0:1 3:2\n0 1:5\n"))
    encoding = learn_encoding(training, ColumnRoles("label"))
    later = as_aligned_table(save(tmp_path, "1 2:7\n", "later"), encoding)
    np.testing.assert_array_equal(encoding.transform(later), [[0, 0, 7, 0]])


@pytest.mark.parametrize(
    ("token", "message"),
    [("2:x", "is not of the form"), ("1:3", "repeats"), ("999999999:1", "outside the limit")],
)
def test_svmlight_faults_have_their_line(token, message, tmp_path):
    with pytest.raises(Error, match=f"line 2: '{token}' .*{message}"):
        read_table(save(tmp_path, f"1 1:2\n0 1:1 {token}\n"))
