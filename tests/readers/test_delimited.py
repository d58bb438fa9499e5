"""Finding the table in a text file, and what is said when that cannot be done."""

import io
import re

import numpy as np
import pytest

from dpplc.errors import DataWarning, Error
from dpplc.features.table import concatenate
from dpplc.readers.files import TableFile, read_table
from tests.support.tables import as_csv, customers, save

pytestmark = pytest.mark.filterwarnings("ignore::dpplc.DataWarning")


def read(text, **options):
    content = text.encode() if isinstance(text, str) else text
    table = read_table(io.BytesIO(content), **options)
    return {name: table[name].tolist() for name in table.names}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,a\n2,b\n3,a\n", {"col1": [1, 2, 3], "col2": ["a", "b", "a"]}),
        ("1.5,2\n", {"col1": [1.5], "col2": [2]}),
        ("a,u\nb,v\na,u\n", {"col1": ["a", "b", "a"], "col2": ["u", "v", "u"]}),
        ("p,q\na,u\nb,v\n", {"p": ["a", "b"], "q": ["u", "v"]}),
        ("Title\n1,2.5\n3,4\n5,6\n", {"col1": [1, 3, 5], "col2": [2.5, 4, 6]}),
        ("0,1,2\n5,6,7\n", {"0": [5], "1": [6], "2": [7]}),
        ("2019,2020,y\n5,6,1\n", {"2019": [5], "2020": [6], "y": [1]}),
        ("# a,b\n1,2\n", {"a": [1], "b": [2]}),
        ("a,a,,a.1\n1,2,3,4\n", {"a": [1], "a.2": [2], "col3": [3], "a.1": [4]}),
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("x\nNew York\nRome\n", {"x": ["New York", "Rome"]}),
        ("1,5;2,5\n3,5;4,5\n", {"col1": [1.5, 3.5], "col2": [2.5, 4.5]}),
        ("a  b\n 1  2.5\n10 -3 \n", {"a": [1, 10], "b": [2.5, -3]}),
        ("a,b\nu;v,1\nw;x,2\n", {"a": ["u;v", "w;x"], "b": [1, 2]}),
        ("a;b\n1.234;0,5\n12;1\n", {"a": [1234, 12], "b": [0.5, 1]}),
        ("a;b\n1.234;0.5\n12;1\n", {"a": [1.234, 12], "b": [0.5, 1]}),
        ('a,b\n"1,234",1\n"1,234,567",2\n', {"a": [1234, 1234567], "b": [1, 2]}),
        ('a,b\n5" disk,1\n6" disk,2\n', {"a": ['5" disk', '6" disk'], "b": [1, 2]}),
        ("a,b\n1,2,,\n3,4\n", {"a": [1, 3], "b": [2, 4]}),
        ("Made,2024\n\na,b\n1,2\n3,4\n", {"a": [1, 3], "b": [2, 4]}),
        ("a,b\n", {"a": [], "b": []}),
        ('a,b\n"$1,234",1\n', {"a": [1234], "b": [1]}),
        ('n,to\n7,"1 Main St\nParis, FR"\n', {"n": [7], "to": ["1 Main St\nParis, FR"]}),
        ("2024-01-01,y\n1.5,a\n2.5,b\n", {"2024-01-01": [1.5, 2.5], "y": ["a", "b"]}),
        ("a\tb\n1.234\t1\n2.345\t2\n", {"a": [1.234, 2.345], "b": [1, 2]}),
        ("n,y\n0,a\n1,b\n3+,a\n3+,b\n3+,a\n", {"n": ["0", "1", "3+", "3+", "3+"], "y": [*"ababa"]}),
    ],
)
def test_layouts(text, expected):
    assert read(text) == expected


def test_sparse_first_rows_of_a_file_without_a_header_are_kept():
    columns = read("1,,,\n,2,,\n" + "1,2,3,4\n" * 5)
    np.testing.assert_array_equal(columns["col2"], [np.nan, 2, 2, 2, 2, 2, 2])


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1,2\n3,4\n", {"header": True}, {"1": [3], "2": [4]}),
        ("a,b\nc,d\n", {"header": False}, {"col1": ["a", "c"], "col2": ["b", "d"]}),
        ('a "b,c\np,q\nx,y\n1,2\n', {"skip_rows": 2}, {"x": [1], "y": [2]}),
        ("a:b\n1:2\n", {"delimiter": ":"}, {"a": [1], "b": [2]}),
        ("a;b\n1.234;1\n", {"decimal": ","}, {"a": [1234], "b": [1]}),
        ("a;b\n1.234;1\n", {"decimal": "."}, {"a": [1.234], "b": [1]}),
        ("a,b\nЖ,1\n".encode("cp1251"), {"encoding": "cp1251"}, {"a": ["Ж"], "b": [1]}),
        ("a,b\nNA,1\nEU,2\n", {"not_missing": "NA"}, {"a": ["NA", "EU"], "b": [1, 2]}),
        ("a,b\nx,1\nX,2\n", {"keep_case": True}, {"a": ["x", "X"], "b": [1, 2]}),
        ("a,b\n1.50,1\n07,2\n", {"category": [1, "b"]}, {"a": ["1.50", "07"], "b": ["1", "2"]}),
    ],
)
def test_options_overrule(text, options, expected):
    assert read(text, **options) == expected


def test_further_words_and_numbers_can_mean_missing():
    columns = read("a,b\n-999.0,1\nx,2\nNA,3\n4,4\n", missing=["-999", "X"])
    np.testing.assert_array_equal(columns["a"], [np.nan, np.nan, np.nan, 4])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,2,3\n\n4,5\n6,7,8\n", "line 4: the row has 2 cells .* column 'c' is absent"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: the row has 3 cells .* '5' is in column 3"),
        ("a,b,c\n1,2\n3,4\n", "line 2: the row has 2 cells"),
        ("a,b\n1,2,3\n4,5,6\n", "line 2: the row has 3 cells"),
        ("a,b,c\n1\n", "line 2: the row has 1 cell "),
        ("1,2,3\n4\n5,6,7\n8,9,0\n", "line 2: the row has 1 cell "),
        ('a,b\n"x\ny",1\nz,2\nz,oops\nz,3\n', "line 5, column 'b': 'oops' is not a number"),
        ("sep=;\na;b\n1;2\n3;x\n4;5\n", "line 4, column 'b': 'x' is not a number"),
        ("a,b\noops,1\n2,2\n3,3\n", "line 2, column 'a': 'oops'"),
        ('a,b\n1,2\n3,"x\n4,y\n', "line 3: a cell opens a quote"),
        ('a,b\n1,"x\n2,y\n3,"z"\n', "line 2: a cell opens a quote"),
        ("a;b\n1.234;1\n12;2\n", "line 2, column 'a': '1.234' could be 1.234 or 1234.*--decimal"),
        ('a,b\n"1,234",1\n', "could be 1234 or 1.234.*--decimal"),
        ("a,b\n01/02/2024,1\n", "line 2, column 'a': '01/02/2024' .*--date-order"),
        ("a,b\n13/02/2024,1\n14/02/2024,1\n02/15/2024,1\n", "line 4, .* is not a date"),
        ("a\tb\n1.234\t1\n987\t2\n", "could be 1.234 or 1234"),
        ("Sales;Q1\nx;y\n1;a\n2;b\n", "line 2, .*If that is the header, give --skip-rows"),
        ("0,1,2\n1,1,0\n0,2,2\n", "counts from 0.*--no-header"),
        ("id,x\n1,2,5\n2,3,5\n3,1,25\n", "line 2: the row has 3 cells"),
        ("", "is empty"),
        (",,\n \n", "is empty"),
        ('{"a": 1}', "looks like JSON"),
        (bytes(range(256)) * 4, "not a table"),
    ],
)
def test_faults_are_named(text, message):
    with pytest.raises(Error, match=message):
        read(text)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delimiter": "::"}, "delimiter must be one ASCII character"),
        ({"encoding": "rot13"}, "encoding must name an encoding"),
        ({"decimal": ";"}, "decimal must be one of"),
        ({"skip_rows": -1}, "skip_rows must be"),
        ({"header": False, "header_rows": 2}, "disagree"),
        ({"first_year": 30}, "first_year must be"),
        ({"drop": "c"}, "no column 'c'"),
        ({"drop": 1.5}, "drop takes text or whole numbers"),
        ({"drop": "a", "date": "a"}, "both date and drop"),
        ({"number": "b"}, "line 2, column 'b': 'x' is not a number"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(Error, match=message):
        read("a,b\n1,x\n", **options)


def test_what_was_skipped_or_assumed_is_noted():
    with pytest.warns(DataWarning):
        notes = read_table(io.BytesIO(b"Caf\xe9s\n1,2.5\n3,4\n5,6\n")).notes
    assert [re.split("[,.]", note)[0] for note in notes] == [
        "No header was found",
        "Skipped 1 line above the table: 'Cafés'",
        "the open file is not UTF-8",
    ]


def test_a_header_that_names_only_the_target():
    table = TableFile(io.BytesIO(b",,,y\n1.5,2,3,a\n4,5,6,b\n")).expecting(("y",)).read()
    assert table.names == ("col1", "col2", "col3", "y")


def test_a_title_as_wide_as_the_table_is_told_from_the_header_by_the_target():
    file = TableFile(io.BytesIO(b"Sales;Q1\nx;y\n1;a\n2;b\n")).expecting(("y",))
    assert file.read().names == ("x", "y")


def test_rows_of_a_table_can_be_picked():
    table = read_table(io.BytesIO(b"a,b\n1,x\n2,y\n3,z\n"))
    assert table[table["a"] > 1][[1]]["b"].tolist() == table[2:]["b"].tolist() == ["z"]
    with pytest.raises(Error, match="Index with a column's name"):
        table[["a", "b"]]


def test_batches_add_up_to_the_whole_file(tmp_path):
    file = TableFile(save(tmp_path, as_csv(customers(4_000))))
    batches = list(file.batches(5_000))
    assert len(batches) > 10
    joined, whole = concatenate(batches), file.read()
    np.testing.assert_array_equal(joined.origin.positions, whole.origin.positions)
    for name in whole.names:
        np.testing.assert_array_equal(joined.column(name).to_numpy(), whole.column(name).to_numpy())


def test_a_column_that_turns_to_text_late_keeps_its_spelling(tmp_path):
    path = save(tmp_path, "code,y\n" + "1.50,a\n" * 40_000 + "V7,b\n" * 40_000)
    assert set(read_table(path)["code"]) == {"1.50", "V7"}


def test_a_late_fault_has_its_line(tmp_path):
    path = save(tmp_path, "a,b\r\n" + "1.5,2\r\n" * 50_000 + "3,oops\r\n")
    with pytest.raises(Error, match="line 50002, column 'b'"):
        read_table(path)
