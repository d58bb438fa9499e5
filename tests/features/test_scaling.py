import numpy as np
import pytest

from dpplc.errors import Error
from dpplc.features.scaling import SCALED_LIMIT, Scaling, learn_scaling, ordinary


def scaled(column):
    X = np.asarray(column)[:, None]
    return learn_scaling(X).transform(X)[:, 0]


@pytest.fixture
def normal():
    return np.random.default_rng(0).standard_normal(2000)


@pytest.mark.parametrize(("unit", "origin"), [(1e-300, 0), (1e-9, 0), (1, 1.7e9), (1e300, 0)])
def test_units_and_origin_do_not_matter(normal, unit, origin):
    np.testing.assert_allclose(scaled(origin + unit * normal), scaled(normal), atol=1e-5)
    assert scaled(normal).std() == pytest.approx(1, abs=0.02)


def test_outliers_do_not_squeeze_the_other_rows(normal):
    normal[:2] = 1e15, -1e30
    column = scaled(normal)
    assert column[2:].std() == pytest.approx(1, abs=0.02)
    assert column[:2].tolist() == [SCALED_LIMIT, -SCALED_LIMIT]


def test_an_outlier_near_the_largest_float_does_not_squeeze_them_either(normal):
    normal[0] = 1e308
    assert scaled(normal)[1:].std() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("n_high", [1, 50, 1000])
def test_two_values_keep_a_unit_range(n_high):
    assert np.ptp(scaled(np.where(np.arange(2000) < n_high, 70, 20))) == pytest.approx(1)


def test_a_column_that_is_nearly_all_one_value_keeps_its_others():
    column = scaled(np.append(np.zeros(2000), [3, 6]))
    np.testing.assert_allclose(column[-2:] - column[0], [0.5, 1], rtol=1e-6)


def test_a_constant_becomes_zero():
    assert not scaled(np.full(5, 0.1)).any()


def test_the_widest_range_stays_finite_and_in_order():
    largest = np.finfo(float).max
    assert np.all(np.diff(scaled([-largest, 0, largest / 2, largest])) > 0)


def test_a_scale_must_be_positive():
    with pytest.raises(Error, match="positive"):
        Scaling(np.zeros(1), np.zeros(1))


@pytest.mark.parametrize("sentinels", [[999_999], [-999], [-9999, 9998, 9999]])
def test_sentinels_do_not_squeeze_the_other_values(sentinels):
    values = np.random.default_rng(0).normal(50, 10, (3000, 1))
    values[:60, 0] = np.resize(sentinels, 60)
    scaling = learn_scaling(values)
    assert (scaling.center[0], scaling.scale[0]) == pytest.approx((50, 10), abs=0.5)


@pytest.mark.parametrize("share", [1, 0.1, 0.01])
def test_a_long_tail_is_not_taken_for_sentinels(share):
    rng = np.random.default_rng(0)
    for _ in range(20):
        values = np.sort(rng.lognormal(0, 2, 3000) * (rng.random(3000) < share))
        assert len(values[ordinary(values)]) == len(values)
