"""Every kind of input becomes the same table."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from dpplc.errors import Error
from dpplc.features.table import concatenate
from dpplc.readers.inputs import as_table
from tests.support.tables import NAMES, as_csv, customers, encoded, save

ROWS = customers(40)
COLUMNS = dict(zip(NAMES, map(list, zip(*ROWS, strict=True)), strict=True))
MIXED = {
    "lists": lambda: ROWS,
    "objects": lambda: np.array(ROWS, dtype=object),
    "columns": lambda: COLUMNS,
    "records": lambda: [dict(zip(NAMES, row, strict=True)) for row in ROWS],
    "pandas": lambda: pd.DataFrame(COLUMNS, index=range(40, 0, -1)),
    "pandas, nullable": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas on Arrow": lambda: pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas, categorical": lambda: pd.DataFrame(COLUMNS).astype({"city": "category"}),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars, lazy": lambda: pl.LazyFrame(COLUMNS).cast({"city": pl.Categorical}),
    "Arrow": lambda: pa.table(COLUMNS),
    "Arrow batch": lambda: pa.RecordBatch.from_pydict(COLUMNS),
}


@pytest.mark.parametrize("form", MIXED)
def test_a_mixed_table_gives_the_features_of_its_file(form, tmp_path):
    expected = encoded(save(tmp_path, as_csv(ROWS)))
    assert list(encoded(MIXED[form]()).values()) == list(expected.values())


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda X: X.astype(">f4"),
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(str),
        lambda X: np.rec.fromarrays(X.T),
        scipy.sparse.csr_matrix,
        scipy.sparse.coo_array,
        scipy.sparse.dok_array,
    ],
)
def test_a_numeric_table(form):
    assert list(encoded(form(np.array([[1.0, 0], [0, 4]]))).values()) == [[1, 0], [0, 4]]


def test_a_long_text_column_that_begins_with_gaps():
    cells = [None] * 70_000 + ["a", "b", "a"]
    for frame in (pd.DataFrame({"t": cells}), pl.DataFrame({"t": cells}, {"t": pl.String})):
        assert as_table(frame).column("t").to_numpy().tolist() == cells


def test_masked_cells_are_missing():
    X = np.ma.masked_equal([[1], [9], [1]], 9)
    assert encoded(X) == {"x0": [1, 1, 1], "x0 is missing": [0, 1, 0]}


def test_zones_durations_and_decimals():
    frame = pd.DataFrame(
        {
            "when": pd.to_datetime(["1970-01-02 01:00", "1970-01-03 13:00"]).tz_localize(
                "Etc/GMT-1"
            ),
            "wait": [datetime.timedelta(minutes=1), datetime.timedelta(seconds=5)],
            "price": [decimal.Decimal("1.5"), decimal.Decimal(2)],
        }
    )
    expected = {"when": [1, 2.5], "wait": [60, 5], "price": [1.5, 2]}
    assert encoded(frame) == encoded(pl.from_pandas(frame)) == expected


def test_text_in_a_frame_is_a_category_unless_it_spells_measurements():
    frame = pd.DataFrame({"code": ["1", "2", "2"], "size": ["1.5", "?", "2"]})
    assert list(encoded(frame)) == ["code=1", "size", "size is missing"]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (None, "X must be a table"),
        ([], "no rows"),
        (np.empty((0, 2)), "no rows"),
        (np.empty((3, 0)), "0 feature"),
        (pd.DataFrame(), "no columns"),
        (np.zeros(3), "two dimensions"),
        (np.zeros((2, 2, 2)), "two dimensions"),
        ([[1, 2], [3]], "row 1 has 1"),
        ({"a": [1, 2], "b": [1]}, "'b' has 1 rows"),
        (np.ones((2, 2), complex), "Complex"),
        ([[1.0], [np.inf]], "'x0' has an infinite value .* row 1"),
        ([[10**400], [1]], "too large"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "same name"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "Two columns are named '1'"),
        (pd.DataFrame({"a": [[1], [2]]}), "Row 0, column 'a' holds a list"),
        (pd.DataFrame({"a": [1.5, 2.5, "oops", 3.5]}), "row 2, column 'a': 'oops'"),
        ({"a": [None, None], "b": ["x", "x"]}, "no column to learn from.*always 'x'"),
    ],
)
def test_bad_tables(X, message):
    with pytest.raises(Error, match=message):
        encoded(X)


def test_rows_keep_their_place_through_slices_and_stacking():
    table = as_table({"a": [0, 1, 2, 3], "b": ["u", "v", "w", None]})
    joined = concatenate([table.take(slice(2, 4)), table.take(np.array([1]))])
    assert joined.column("b").to_numpy().tolist() == ["w", None, "v"]
    assert [joined.origin.locate(row) for row in range(3)] == ["row 2", "row 3", "row 1"]


def test_parts_of_different_kinds_stack_as_text_unless_one_is_all_missing():
    parts = [as_table({"a": a, "b": b}) for a, b in [([1], [None]), (["x"], [datetime.date.min])]]
    joined = concatenate(parts)
    assert joined.column("a").to_numpy().tolist() == ["1", "x"]
    assert joined.column("b").to_numpy().tolist() == [None, datetime.datetime.min]
