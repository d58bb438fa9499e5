import numpy as np
import pandas as pd
import pytest

from dpplc.errors import Error
from dpplc.features.scaling import learn_scaling
from dpplc.features.weights import check_weights
from dpplc.readers.inputs import as_column


def checked(cells):
    return check_weights(as_column(cells, "sample_weight"), len(cells))


@pytest.mark.parametrize(
    "cells",
    [[1, 0, 1], [True, False, True], ["1.0", "0", "1e0"], pd.Series([1, 0, 1], dtype="Int64")],
)
def test_any_form_of_number_is_a_weight(cells):
    weights = checked(cells)
    assert weights.dtype == np.float32
    assert weights.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("cell", "found"),
    [
        (-0.5, "-0.5"),
        (np.inf, "inf"),
        (1e300, r"1e\+300"),
        (np.nan, "missing"),
        (None, "missing"),
        ("heavy", "'heavy'"),
    ],
)
def test_a_bad_weight_is_refused_by_its_row(cell, found):
    with pytest.raises(Error, match=f"sample_weight is {found} at row 2"):
        checked([1, 2, cell, cell])


def test_dates_are_not_weights():
    with pytest.raises(Error, match="at row 0"):
        checked(np.array(["2020-01-01"], "datetime64[D]"))


def test_the_scaling_of_whole_weights_is_that_of_repeats():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.standard_cauchy(900), rng.random(900) < 0.2, np.ones(900)])
    counts = rng.integers(1, 3, 900) + 5 * (X[:, 0] > 1)
    found, expected = (
        learn_scaling(X, counts.astype(np.float32)),
        learn_scaling(X.repeat(counts, 0)),
    )
    np.testing.assert_allclose(found.center, expected.center)
    np.testing.assert_allclose(found.scale, expected.scale)


def test_light_rows_are_scaled_as_heavier_ones_are():
    X = np.random.default_rng(0).standard_cauchy((900, 1))
    light = learn_scaling(X, np.full(900, 2.0**-20, np.float32))
    np.testing.assert_allclose(light.scale, learn_scaling(X).scale)
