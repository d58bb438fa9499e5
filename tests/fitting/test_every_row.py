"""Levels get their effects from all the rows, and are mapped once."""

import numpy as np
import pandas as pd
import pytest

import dpplc
from dpplc.readers.inputs import as_table
from tests.support.shops import shops

pytestmark = pytest.mark.filterwarnings("ignore::dpplc.ConvergenceWarning")


@pytest.mark.parametrize(
    ("n_classes", "options"), [(2, {}), (3, {}), (2, {"memory_limit": "200MB"})]
)
def test_levels_are_known_as_well_as_by_their_rates_in_the_whole_table(
    monkeypatch, n_classes, options
):
    X, y, excess = shops(monkeypatch, n_classes)
    assert excess(dpplc.fit(X, y, n_jobs=1, random_state=0, **options)) < 1.01


def test_levels_that_the_survey_missed_are_named_under_a_limit():
    rng = np.random.default_rng(0)
    shop = rng.integers(25_000, size=150_000)
    names = np.where(shop < 500, None, np.char.add("s", shop.astype(str)))
    X, y = pd.DataFrame({"shop": names}), shop % 2
    model = dpplc.fit(X, y, memory_limit="125MB", n_parses=1, n_jobs=1, random_state=0)
    counts = X["shop"].value_counts()
    (source,) = model._state.encoding.used
    assert "named from the whole table" in source.note
    assert source.levels == tuple(sorted(counts.index[counts >= 2]))
    known = X["shop"].isin(source.levels)
    assert np.mean(model.predict(X[known]) == y[known]) > 0.99
    assert model.predict_proba(X[shop < 500][:1])[0, 1] == pytest.approx(0.5, abs=0.1)


def test_held_out_rows_do_not_reach_the_effects_that_they_judge(monkeypatch):
    X, y, _ = shops(monkeypatch)
    model = dpplc.fit(X[:50_000], y[:50_000], n_jobs=1, random_state=0)
    found = model.predict_proba(X[50_000:])[np.arange(10_000), y[50_000:]]
    # A level's estimate that had seen them would take 0.04 off, and the error is about 0.008.
    assert model.holdout().log_loss == pytest.approx(-np.log(found).mean(), abs=0.02)


def test_nor_do_other_rows_of_the_customers_that_are_held_out(monkeypatch):
    X, y, _ = shops(monkeypatch)
    held_out = dpplc.fit(X, y, hold_out_by=X["shop"].to_numpy(), n_jobs=1, random_state=0).holdout()
    assert held_out.log_loss == pytest.approx(np.log(2), abs=0.02)  # nothing is known of a new shop


def test_chunks_of_a_coded_table_have_the_features_of_the_whole():
    X = pd.DataFrame({"shop": ["a", "b", None, "a", "b", "c"] * 20, "x": np.arange(120.0)})
    encoding = dpplc.fit(X, X["x"] % 2, n_parses=1)._state.encoding
    table = encoding.align(as_table(X.replace("c", "new")))
    coded = encoding.with_codes(table)
    assert not any(column.levels for column in coded.data)
    np.testing.assert_array_equal(
        encoding.transform_aligned(coded.take(slice(6))), encoding.transform_aligned(table)[:6]
    )
