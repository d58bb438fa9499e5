import numpy as np
import pytest
from scipy.special import expit, softmax

from dpplc.learning.calibration import CalibrationPrior, extrapolated, fit_calibration
from dpplc.predictor.link import Calibration

N_ROWS = 40_000


def planted(sharpness, term_weight, offsets):
    """Return pooled probabilities, sums of terms, the truth by class, and the least log loss."""
    rng = np.random.default_rng(0)
    odds, sums = rng.normal(-0.5, 1.5, (2, len(offsets), N_ROWS))
    scores = sharpness * odds + term_weight * sums + np.array(offsets)[:, None]
    shares = softmax(np.vstack([0 * scores, scores]) if len(offsets) == 1 else scores, axis=0)
    codes = (rng.random(N_ROWS) > shares.cumsum(axis=0)[:-1]).sum(axis=0)
    truth = (codes == np.arange(len(shares))[:, None])[-len(offsets) :]
    return expit(odds), sums, truth, -np.log(shares[codes, np.arange(N_ROWS)]).mean()


def calibrated(pooled, sums, truth, weights):
    codes = np.where(truth.any(axis=0), truth.argmax(axis=0), -1)
    parts = pooled[None], sums, codes, weights
    arrays = (None if a is None else np.ascontiguousarray(a, np.float32) for a in parts)
    return fit_calibration(*arrays, CalibrationPrior())


@pytest.mark.usefixtures("vector_path")
@pytest.mark.parametrize("offsets", [[0.7], [0.5, -0.5, 0.0]])
@pytest.mark.parametrize(("sharpness", "term_weight"), [(0.4, 0), (2.5, 0), (0.6, 0.8)])
def test_a_planted_calibration_is_found(sharpness, term_weight, offsets):
    pooled, sums, truth, least = planted(sharpness, term_weight, offsets)
    sums = sums if term_weight else None
    found, losses = calibrated(pooled, sums, truth, np.ones(N_ROWS))
    assert (found.sharpness, found.term_weight) == pytest.approx((sharpness, term_weight), rel=0.04)
    common = found.offsets.mean() if len(offsets) > 1 else 0  # which a softmax ignores
    np.testing.assert_allclose(found.offsets - common, offsets, atol=0.06)
    assert losses.mean() == pytest.approx(least, abs=1e-3)


def test_a_weight_of_two_is_two_rows():
    *arrays, _ = planted(0.6, 0.8, [0.5, -0.5, 0.0])
    counts = 1 + arrays[2][0, :300]
    weighted, _ = calibrated(*(a[:, :300] for a in arrays), counts)
    repeated = [a[:, :300].repeat(counts, axis=1) for a in arrays]
    expected, _ = calibrated(*repeated, np.ones(counts.sum()))
    assert weighted.sharpness == pytest.approx(expected.sharpness, rel=1e-5)  # sums are in float32
    np.testing.assert_allclose(weighted.offsets, expected.offsets, atol=1e-5)


def test_pieces_that_mislead_are_muted_and_never_reversed():
    pooled, sums, truth, _ = planted(-0.5, 1.0, [0.0])
    found, _ = calibrated(pooled, sums, truth, np.ones(N_ROWS))
    assert 0 < found.sharpness < 0.03
    assert found.term_weight > 0.7
    assert extrapolated(Calibration(1.0, found.offsets), found, 0.5, 0.5).sharpness > 0


def test_no_rows_change_nothing():
    none = np.empty((1, 0))
    found, _ = calibrated(none, none, none > 0, none[0])
    assert (found.sharpness, found.term_weight, found.offsets.tolist()) == (1, 0, [0])


@pytest.mark.parametrize("planted_weights", [(0.5, -3.0), (-1.0, -1.0), (-0.5, 1.0)])
def test_rows_that_contradict_the_model_blunt_it_but_do_not_reverse_it(planted_weights):
    pooled, sums, truth, _ = planted(*planted_weights, [0.0])
    found, _ = calibrated(pooled, sums, truth, np.ones(N_ROWS))
    further = extrapolated(Calibration(1.0, np.zeros(1), 1.0), found, 0.5, 0.5)
    for each in (found, further):
        # Log odds rise at least 1.59 times as fast as a probit's margin.
        assert each.sharpness > 0 and each.term_weight > -1.59 * each.sharpness
