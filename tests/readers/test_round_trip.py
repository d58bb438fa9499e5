"""Random tables are written and read back; damaged files give a table or an Error."""

import contextlib
import datetime
import io
import unicodedata
import warnings

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dpplc.errors import Error
from dpplc.features.learning import learn_encoding
from dpplc.readers.files import read_table
from dpplc.readers.inputs import as_table
from tests.support.tables import FORMS, as_csv, as_parquet, customers

QUICK = settings(derandomize=True, max_examples=120, deadline=None, database=None)

# Letters at both ends, so that a word is neither a number nor missing, nor padded.
WORDS = st.text(st.sampled_from(',;|\t"\n é€1.') | st.characters(categories=["L"]), max_size=6).map(
    lambda text: unicodedata.normalize("NFC", f"w{text}w")
)
CELLS = {
    np.float64: st.floats(allow_nan=False, allow_infinity=False) | st.none(),
    np.int64: st.integers(-(2**53), 2**53),
    "datetime64[us]": st.dates(min_value=datetime.date(1000, 1, 1)),
    object: WORDS,
}


@st.composite
def tables(draw):
    """The types of some columns, and their rows. The first column has no gaps."""
    types = [np.int64, *draw(st.lists(st.sampled_from(list(CELLS)), min_size=1, max_size=4))]
    rows = st.tuples(*(CELLS[kind] for kind in types))
    return types, draw(st.lists(rows, min_size=1, max_size=8))


def assert_holds(table, types, rows):
    assert len(table) == len(rows)
    for name, kind, cells in zip(table.names, types, zip(*rows, strict=True), strict=True):
        if any(cell is not None for cell in cells):
            np.testing.assert_array_equal(table[name], np.array(cells, kind))


@QUICK
@given(
    table=tables(),
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    mark=st.sampled_from(".,"),
)
def test_text_files(table, delimiter, ending, encoding, mark):
    types, rows = table
    text = as_csv(
        rows,
        names=[f"c{index}" for index in range(len(types))],
        number=lambda value: repr(value).replace(".", mark),
        delimiter=delimiter,
    )
    file = io.BytesIO(text.replace("\n", ending).encode(encoding))
    assert_holds(read_table(file, decimal=mark, keep_case=True), types, rows)


@settings(QUICK, max_examples=30)
@given(table=tables())
def test_parquet_files(table):
    types, rows = table
    content = as_parquet(rows, [f"c{index}" for index in range(len(types))])
    assert_holds(read_table(io.BytesIO(content)), types, rows)


@settings(QUICK, max_examples=250)
@given(
    form=st.sampled_from(list(FORMS)),
    edits=st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 9), st.binary(max_size=4)), max_size=3
    ),
)
def test_a_damaged_file_gives_finite_features_or_an_error(form, edits):
    content = FORMS[form](customers(8))
    content = bytearray(content.encode() if isinstance(content, str) else content)
    for place, length, new in edits:
        start = int(place * len(content))
        content[start : start + length] = new
    with contextlib.suppress(Error), warnings.catch_warnings(action="ignore"):
        table = as_table(read_table(io.BytesIO(content)))
        assert np.isfinite(learn_encoding(table).transform(table)).all()
