"""The libraries' own ways to a column give what a list of its cells gives."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from dpplc.features.gaps import identities
from dpplc.features.table import as_category, concatenate
from dpplc.readers.arrays import column_from_objects
from dpplc.readers.inputs import as_column, as_table

TEXTS = ["b", None, "a\0x", "", "a\0y", "b", "é", None]


def chunks(cells, kind, encoded=False):
    parts = [pa.array(part, kind) for part in (cells[:3], cells[3:])]
    return pa.chunked_array([part.dictionary_encode() if encoded else part for part in parts])


def in_pandas(dtype):
    return lambda cells: pd.DataFrame({"c": pd.Series(cells, dtype=dtype)})


FORMS = {
    "pandas text": in_pandas("string[pyarrow]"),
    "pandas Python text": in_pandas("string[python]"),
    "pandas category": in_pandas(pd.CategoricalDtype(["unused", "é", "", "b", "a\0x", "a\0y"])),
    "polars text": lambda cells: pl.DataFrame({"c": cells}, {"c": pl.String}),
    "polars category": lambda cells: pl.DataFrame({"c": cells}, {"c": pl.Categorical}),
    "arrow text": lambda cells: pa.table({"c": chunks(cells, pa.string())}),
    "arrow category": lambda cells: pa.table({"c": chunks(cells, pa.string(), encoded=True)}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "cells", [TEXTS, TEXTS * 600, ["b"], [None] * 5000, []], ids=lambda cells: str(len(cells))
)
def test_text_and_categories(form, cells):
    found, expected = as_table(FORMS[form](cells)).column("c"), column_from_objects("c", cells)
    expected = as_category(expected) if form.endswith("category") else expected
    assert (found.kind, found.levels) == (expected.kind, expected.levels)
    np.testing.assert_array_equal(found.values, expected.values, strict=True)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_only_numbers_of_one_type_become_a_matrix(make):
    table = as_table(make({"a": [0.5, None], "b": [1.0, 2.0]}))
    assert table.names == ("a", "b")
    np.testing.assert_array_equal(table.data, [[0.5, 1], [np.nan, 2]])
    mixed = as_table(make({"a": [0.5, 1.5], "id": [2**53 + 1, 0], "flag": [True, False]}))
    assert mixed.column("id").values.tolist() == [2**53 + 1, 0]
    assert mixed.column("flag").kind == "boolean"


@pytest.mark.parametrize("library", ["pandas", "polars", "Arrow", "Parquet"])
def test_an_ordered_categorical_keeps_its_order(library, tmp_path):
    order, cells = ["low", "mid", "high"], ["high", "low", None, "mid"]
    frame = pd.DataFrame({"y": pd.Categorical(cells, order, ordered=True)})
    frame.to_parquet(tmp_path / "p", row_group_size=1)
    source = {
        "pandas": frame,
        "polars": pl.DataFrame({"y": pl.Series(cells, dtype=pl.Enum(order))}),
        "Arrow": pa.table(frame),
        "Parquet": tmp_path / "p",
    }[library]
    table = as_table(source)
    table = concatenate([table.take(slice(1)), table.take(slice(1, 4))])
    for column in identities(table.column("y"), table.origin), as_column(frame["y"], "y"):
        assert (column.is_ordered, list(column.levels)) == (True, order)
        assert column.to_numpy().tolist() == cells
