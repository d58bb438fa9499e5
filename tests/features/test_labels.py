import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from dpplc.errors import DataWarning, Error
from dpplc.features.labels import distinct_labels, label_codes, merge_classes
from dpplc.readers.inputs import as_column, as_table
from dpplc.rowstore.batches import Batch, ColumnRoles


def encode_labels(y, n_rows):
    """The classes and the codes, checked as a fit checks them."""
    batch = Batch.of(as_table(np.zeros((n_rows, 1))), ColumnRoles(), y)
    batch.count_labels().settled()
    return distinct_labels(batch.y)


@pytest.mark.parametrize(
    "container", [list, np.array, pd.Series, pd.Categorical, pl.Series, pa.array]
)
@pytest.mark.parametrize(
    "labels", [["no", "yes"], [-1, 1], [False, True], [0.5, 1.5], [2**62, 2**62 + 1]]
)
def test_classes_are_sorted_and_keep_their_type(container, labels):
    classes, codes = encode_labels(container([labels[1], labels[0], labels[1]]), 3)
    assert [(c, type(c)) for c in classes.tolist()] == [(c, type(c)) for c in labels]
    assert codes.tolist() == [1, 0, 1]


@pytest.mark.parametrize("y", [[1, None, 0], [1.0, np.nan, 0.0], pd.array(["b", pd.NA, "a"])])
def test_rows_with_no_label_are_counted(y):
    with pytest.warns(DataWarning, match="1 row with no label"):
        assert encode_labels(y, 3)[1].tolist() == [1, -1, 0]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a"] * 100, "only one class, 'a'"),
        ([None] * 100, "No row has a label"),
        ([0, np.inf] * 50, "infinity"),
        (np.linspace(0, 1, 100), "looks continuous.*cut the target into ranges"),
        (np.arange(100) * 1000, "looks continuous"),
        ([f"${k}.50" for k in range(100)], "looks continuous"),
        ([0, 1], "X has 100 rows but y has 2"),
        (np.zeros((100, 2)), "1d array"),
        (None, "1d array"),
    ],
)
def test_bad_targets(y, message):
    with pytest.raises(Error, match=message):
        encode_labels(y, 100)


def test_a_few_fractional_grades_are_classes():
    assert len(encode_labels([0.5, 1.0, 1.5] * 10, 30)[0]) == 3


def test_later_labels_match_by_value_or_by_spelling():
    assert label_codes(np.array([0, 1]), as_column(["1", None, "0"], "y"), 3).tolist() == [1, -1, 0]
    assert label_codes(np.array([False, True]), as_column(["TRUE"], "y"), 1).tolist() == [1]
    with pytest.raises(Error, match="'maybe' is not one of the model's classes"):
        label_codes(np.array(["no", "yes"]), as_column(["maybe"], "y"), 1)


def test_classes_of_parts_merge_as_text_if_any_are():
    assert merge_classes([np.array([2]), np.array([]), np.array(["a"])]).tolist() == ["2", "a"]
