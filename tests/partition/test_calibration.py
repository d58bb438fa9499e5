import numpy as np
import pytest
from scipy.special import expit, softmax

from dpplc.partition.calibration import CalibrationPrior, fit_calibration


@pytest.mark.parametrize("offsets", [[0.7], [0.5, -0.5, 0.0]])
@pytest.mark.parametrize("sharpness", [0.4, 2.5])
def test_a_planted_calibration_is_found(sharpness, offsets):
    rng = np.random.default_rng(0)
    odds = rng.normal(-0.5, 1.5, (len(offsets), 40_000))
    scores = sharpness * odds + np.array(offsets)[:, None]
    truth = softmax(np.vstack([0 * scores, scores]) if len(offsets) == 1 else scores, axis=0)
    codes = (rng.random(40_000) > truth.cumsum(axis=0)[:-1]).sum(axis=0)

    found, losses = fit_calibration(expit(odds), codes, CalibrationPrior())
    assert found.sharpness == pytest.approx(sharpness, rel=0.04)
    common = found.offsets.mean() if len(offsets) > 1 else 0  # which a softmax ignores
    np.testing.assert_allclose(found.offsets - common, offsets, atol=0.06)
    assert losses.mean() == pytest.approx(-np.log(truth[codes, np.arange(40_000)]).mean(), abs=1e-3)


def test_no_rows_change_nothing():
    found, _ = fit_calibration(np.empty((1, 0)), np.empty(0, int), CalibrationPrior())
    assert (found.sharpness, found.offsets.tolist()) == (1, [0])
