import numpy as np
from scipy.stats import skew

from dpplc.features.scaling import learn_scaling
from dpplc.learning.warps import base_columns


def test_base_columns_keep_order_and_drop_constants():
    skewed = np.sort(np.random.default_rng(0).lognormal(size=1000))
    X = np.column_stack([np.ones(1000), skewed, np.arange(1000) > 900])
    X = learn_scaling(X).transform(X)
    clipped, normalised = base_columns(X)
    for warp in (clipped, normalised):
        assert warp.sources.tolist() == [1, 2]
        assert np.all(np.diff(warp.transform(X), axis=0) >= 0)
        np.testing.assert_allclose(warp.transform(X).mean(axis=0, dtype=float), 0, atol=1e-6)
    np.testing.assert_allclose(
        np.diff(clipped.transform(X)[:990, 0]), np.diff(X[:990, 1]), atol=1e-6
    )
    assert skew(normalised.transform(X)[:, 0]) < skew(X[:, 1]) / 2
