import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from dpplc.errors import Error
from dpplc.predictor.link import Calibration
from dpplc.predictor.members import Moments
from tests.support.predictors import naive_proba, naive_probability, random_model


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.usefixtures("vector_path")
@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"kind": "nearest", "n_features": 11},
        {"kind": "given", "warped": False, "calibrated": False},
        {"n_groups": 1, "n_features": 1},
        {"n_groups": 70, "n_features": 23, "rank": 35},
        {"n_classes": 4},
        {"n_classes": 3, "rank": 0, "warped": False, "calibrated": False, "n_features": 7},
    ],
    ids=str,
)
def test_kernel_matches_the_formula(rng, shape):
    model = random_model(rng, **shape)
    X = rng.standard_normal((601, model.n_features), dtype=np.float32)
    groups = rng.integers(-1, 7, len(X), dtype=np.int32)
    expected = naive_proba(model, X, groups)
    np.testing.assert_allclose(model.predict_proba(X, groups), expected, atol=2e-6, rtol=0)


def test_a_row_scores_the_same_alone_and_on_any_thread(rng):
    model = random_model(rng, n_classes=3)
    X = rng.standard_normal((5000, 5), dtype=np.float32)
    together = model.predict_proba(X)
    assert np.array_equal(model.predict_proba(X, n_jobs=3), together)
    np.testing.assert_allclose(model.predict_proba(X[7:8]), together[7:8], atol=1e-12)
    assert model.predict_proba(X[:0]).shape == (0, 3)


def test_no_groups_means_unseen_groups(rng):
    model = random_model(rng, kind="given")
    X = rng.standard_normal((20, 5), dtype=np.float32)
    np.testing.assert_allclose(model.predict_proba(X), naive_proba(model, X), atol=2e-6)


@pytest.mark.parametrize("calibrated", [True, False])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_combine_finishes_what_members_pool(rng, n_classes, calibrated):
    model = random_model(rng, n_classes=n_classes, calibrated=calibrated)
    X = rng.standard_normal((20, 5), dtype=np.float32)
    by_member = [[naive_probability(m, X, None) for m in parses] for parses in model.members]
    pooled = np.mean(by_member, axis=1).T
    np.testing.assert_allclose(model.combine(pooled[None])[0], naive_proba(model, X))


def test_weights_that_overflow_still_give_probabilities(rng):
    model = random_model(rng, warped=False)
    member = model.members[0][0]
    huge = Moments(
        member.moments.means * np.float32(1e37), member.moments.factors * np.float32(1e37)
    )
    model = replace(model, members=((replace(member, moments=huge),) * 2,))
    probabilities = model.predict_proba(1e6 * rng.standard_normal((50, 5), dtype=np.float32))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_scoring_holds_little_but_its_output(rng):
    model = random_model(rng, n_groups=30)
    X = rng.standard_normal((200_000, 5), dtype=np.float32)
    tracemalloc.start()
    probabilities = model.predict_proba(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < probabilities.nbytes + 1e6


def test_gaussian_moments_keep_a_singular_covariance(rng):
    roots = rng.normal(size=(3, 2, 4))
    covariances = roots.swapaxes(1, 2) @ roots
    factors = Moments.gaussian(np.zeros((3, 4)), covariances).factors
    np.testing.assert_allclose(factors.swapaxes(1, 2) @ factors, covariances, atol=1e-5)


def test_parts_that_do_not_fit_are_refused(rng):
    model = random_model(rng)
    member = model.members[0][0]
    with pytest.raises(Error, match="features"):
        replace(model, members=random_model(rng, n_features=30).members)
    with pytest.raises(Error, match="offset"):
        replace(model, calibration=Calibration(1.0, np.zeros(3)))
    with pytest.raises(Error, match="must have moments"):
        replace(member, moments=Moments.exact(member.moments.means[:2]))
    with pytest.raises(Error, match="columns"):
        replace(member, moments=Moments.exact(member.moments.means[:, 1:]))
