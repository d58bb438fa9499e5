"""The columns of a parse."""

import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import skew

from dpplc.features.scaling import learn_scaling
from dpplc.partition.forest.selection import FEWEST_KEPT, select_features, with_hinges
from dpplc.partition.warp import base_columns


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def scaled(*columns):
    X = np.column_stack(columns)
    return learn_scaling(X).transform(X)


def unexplained(warp, X, target):
    """The share of a target's variance that no sum of the columns gives."""
    design = np.column_stack([warp.transform(X), np.ones(len(X))])
    return np.var(target - design @ np.linalg.lstsq(design, target, rcond=None)[0]) / np.var(target)


def test_base_columns_keep_order_and_drop_constants(rng):
    X = scaled(np.ones(1000), np.sort(rng.lognormal(size=1000)), np.arange(1000) > 900)
    clipped, normalised = base_columns(X)
    for warp in (clipped, normalised):
        assert warp.sources.tolist() == [1, 2]
        assert np.all(np.diff(warp.transform(X), axis=0) >= 0)
        np.testing.assert_allclose(warp.transform(X).mean(axis=0, dtype=float), 0, atol=1e-6)
    np.testing.assert_allclose(
        np.diff(clipped.transform(X)[:990, 0]), np.diff(X[:990, 1]), atol=1e-6
    )
    assert skew(normalised.transform(X)[:, 0]) < skew(X[:, 1]) / 2


def test_hinges_go_where_the_margin_bends(rng):
    X = scaled(*rng.standard_normal((5, 2000)))
    margins = 2 * np.abs(X[:, 3]) + X[:, 0] - 1.5
    warp = with_hinges(base_columns(X)[0], X, rng.random(2000) < ndtr(margins), rng)
    assert np.mean(warp.sources[5:] == 3) > 0.5
    assert unexplained(warp, X, margins) < 0.03


def test_hinges_find_a_step_in_the_tail_of_a_sparse_feature(rng):
    sparse = rng.uniform(0, 10, 3000) * (rng.random(3000) < 0.05)
    X, margins = scaled(sparse), np.where((sparse > 0) & (sparse < 5), 2.0, -1.0)
    clipped = base_columns(X)[0]
    warp = with_hinges(clipped, X, rng.random(3000) < ndtr(margins), rng)
    assert unexplained(warp, X, margins) < unexplained(clipped, X, margins) / 2


def test_a_wide_table_keeps_the_features_that_matter(rng):
    X = scaled(*rng.standard_normal((400, 500)))
    warp = select_features(base_columns(X)[0], X, X[:, [7, 200, 399]].sum(axis=1) > 0, rng)
    assert warp.n_columns == len(set(warp.sources)) == FEWEST_KEPT
    assert set(warp.sources[:3]) == {7, 200, 399}


def test_a_long_table_keeps_a_feature_that_only_switches_the_sign(rng):
    X = scaled(*rng.standard_normal((100, 6000)))
    positive = X[:, 0] * X[:, 1] + X[:, 2:].sum(axis=1) / 10 > 0
    assert sorted(select_features(base_columns(X)[0], X, positive, rng).sources) == list(range(100))
