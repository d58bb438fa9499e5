import datetime
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest

from dpplc.errors import Error
from dpplc.features.group_ids import encode_groups, group_codes
from dpplc.readers.inputs import as_ids

DAY, NOON = datetime.date(2024, 1, 2), datetime.datetime(2024, 1, 2, 12)


@pytest.mark.parametrize(
    "ids",
    [
        ("", "a"),
        (2, 10),
        (2**70, 2**70 + 1),
        (0.5, 1),
        (DAY, NOON),
        (("a", 2), ("a", 10)),
        (7, "7"),
        (DAY, ("a", (DAY, 1))),
    ],
)
@pytest.mark.parametrize("container", [list, pd.Series])
def test_ids_are_sorted_and_found_again(ids, container):
    cells = container([ids[1], ids[0], ids[1]])
    found, codes = encode_groups(as_ids(cells), 3)
    assert found == ids
    assert codes.tolist() == group_codes(found, as_ids(cells), 3).tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    "cells",
    [
        np.array([[1, 2], [1, 1]]),
        pd.DataFrame({"a": [1, 1], "b": [2, 1]}),
        pl.DataFrame({"a": [1, 1], "b": [2, 1]}),
        pd.MultiIndex.from_tuples([(1, 2), (1, 1)]),
    ],
)
def test_several_columns_make_tuples(cells):
    assert encode_groups(as_ids(cells), 2)[0] == ((1, 1), (1, 2))


def test_an_id_is_found_whatever_type_carries_it():
    key = uuid.UUID(int=5)
    ids = (7, DAY, str(key))
    cells = [7.0, np.int8(7), "7", np.datetime64("2024-01-02T00"), "2024-01-02", key, 8, None]
    assert group_codes(ids, as_ids(cells), 8).tolist() == [0, 0, 0, 1, 1, 2, -1, -1]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([1, None], "missing in 1 row, first at row 1"),
        (np.array([np.nan, 1]), "missing in 1 row"),
        ([1], "group_ids has 1"),
        ([{}, {}], "must be text"),
    ],
)
def test_bad_ids(cells, message):
    with pytest.raises(Error, match=message):
        encode_groups(as_ids(cells), 2)
