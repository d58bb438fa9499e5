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


@pytest.mark.parametrize("offsets", [[0.7], [0.5, -0.5, 0.0]])
@pytest.mark.parametrize(("sharpness", "term_weight"), [(0.4, 0), (2.5, 0), (0.6, 0.8)])
def test_a_planted_calibration_is_found(sharpness, term_weight, offsets):
    pooled, sums, truth, least = planted(sharpness, term_weight, offsets)
    sums = sums if term_weight else None
    found, losses = fit_calibration(pooled, sums, truth, np.ones(N_ROWS), CalibrationPrior())
    assert (found.sharpness, found.term_weight) == pytest.approx((sharpness, term_weight), rel=0.04)
    common = found.offsets.mean() if len(offsets) > 1 else 0  # which a softmax ignores
    np.testing.assert_allclose(found.offsets - common, offsets, atol=0.06)
    assert losses.mean() == pytest.approx(least, abs=1e-3)


def test_a_weight_of_two_is_two_rows():
    *arrays, _ = planted(0.6, 0.8, [0.5, -0.5, 0.0])
    counts, prior = 1 + arrays[2][0, :300], CalibrationPrior()
    weighted, _ = fit_calibration(*(a[:, :300] for a in arrays), counts.astype(float), prior)
    repeated = [a[:, :300].repeat(counts, axis=1) for a in arrays]
    expected, _ = fit_calibration(*repeated, np.ones(counts.sum()), prior)
    assert weighted.sharpness == pytest.approx(expected.sharpness)
    np.testing.assert_allclose(weighted.offsets, expected.offsets)


def test_pieces_that_mislead_are_muted_and_never_reversed():
    pooled, sums, truth, _ = planted(-0.5, 1.0, [0.0])
    found, _ = fit_calibration(pooled, sums, truth, np.ones(N_ROWS), CalibrationPrior())
    assert 0 < found.sharpness < 0.03
    assert found.term_weight > 0.7
    assert extrapolated(Calibration(1.0, found.offsets), found, 0.5).sharpness > 0


def test_no_rows_change_nothing():
    none = np.empty((1, 0))
    found, _ = fit_calibration(none, none, none > 0, none[0], CalibrationPrior())
    assert (found.sharpness, found.term_weight, found.offsets.tolist()) == (1, 0, [0])


@pytest.mark.parametrize("planted_weights", [(0.5, -3.0), (-1.0, -1.0), (-0.5, 1.0)])
def test_rows_that_contradict_the_model_blunt_it_but_do_not_reverse_it(planted_weights):
    pooled, sums, truth, _ = planted(*planted_weights, [0.0])
    found, _ = fit_calibration(pooled, sums, truth, np.ones(N_ROWS), CalibrationPrior())
    further = extrapolated(Calibration(1.0, np.zeros(1), 1.0), found, 0.5)
    for each in (found, further):
        # Log odds rise at least 1.59 times as fast as a probit's margin.
        assert each.sharpness > 0 and each.term_weight > -1.59 * each.sharpness
