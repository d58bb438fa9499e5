from dataclasses import replace

import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import norm

from dpplc.sampling.probit import SignedRows
from dpplc.sampling.seating import seat_groups
from tests.support.posteriors import posterior_of

N_DRAWS, SCALE, CONCENTRATION = 6000, 2.0, 1.5
PLANES = np.array([[1.0, 0.5], [-0.5, 0.2]])
ROWS = np.array([[0.3, 1.0], [1.2, -1.0], [-0.4, 1.0], [0.9, -1.0]])


@pytest.fixture(scope="module")
def old():
    draws = [[0, 0, 0, 1]] * N_DRAWS
    return posterior_of(draws, [PLANES] * N_DRAWS, concentration=CONCENTRATION, scale=SCALE)


@pytest.mark.parametrize("counts", [np.ones(4), np.array([3, 0.4, 0.2, 1.5])])
def test_matches_the_exact_conditional(old, counts):
    axis = np.linspace(-6, 6, 401)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    base = np.exp(-0.5 * (grid**2).sum(axis=1))
    mass = base / base.sum() * (ndtr(SCALE * grid @ ROWS.T) ** counts).prod(axis=1)
    exact = np.append(
        [3, 1] * (ndtr(PLANES @ ROWS.T) ** counts).prod(axis=1), CONCENTRATION * mass.sum()
    )
    exact /= exact.sum()

    new = seat_groups(old, [SignedRows(ROWS, counts)], np.arange(5), np.random.default_rng(0))
    seats = new.assignments[0, :, 4]
    assert np.bincount(seats) / N_DRAWS == pytest.approx(exact, abs=4 * 0.5 / np.sqrt(N_DRAWS))
    founded = new.group_weights()[0, seats == 2, 4]
    error = 4 * founded.std(axis=0).max() / np.sqrt(len(founded))
    assert founded.mean(axis=0) == pytest.approx(SCALE * mass @ grid / mass.sum(), abs=error)


def test_matches_the_exact_conditional_with_a_shared_slope_and_a_random_intercept(old):
    mean, tau, planes = np.array([1.0, -0.3]), 0.8, np.array([[1.0, 0.5], [1.0, -1.5]])

    def by_draw(values):
        return np.tile(np.float32(values), (1, N_DRAWS, 1))

    study = replace(
        old,
        piece_weights=np.tile(np.float32(planes), (N_DRAWS, 1)),
        base_mean=by_draw(mean),
        base_scale=by_draw([0, SCALE]),
        deviations=np.zeros((1, N_DRAWS, 4, 1), np.float32),
        deviation_scale=by_draw([0, tau]),
    )
    axis = np.linspace(-12, 12, 601)
    theta, w = axis[:, None], axis
    likelihood = ndtr(ROWS[:, :1] + ROWS[:, 1:] * w).prod(axis=0)
    joining = [[3], [1]] * norm.pdf(w, planes[:, 1:], tau) * likelihood
    founding = norm.pdf(theta, mean[1], SCALE) * norm.pdf(w, theta, tau) * likelihood
    masses = np.vstack([joining, CONCENTRATION * founding.sum(axis=0) * (axis[1] - axis[0])])

    new = seat_groups(study, [SignedRows(ROWS, np.ones(4))], np.arange(5), np.random.default_rng(0))
    seats, own = new.assignments[0, :, 4], new.group_weights()[0, :, 4]
    exact = masses.sum(axis=1) / masses.sum()
    assert np.bincount(seats) / N_DRAWS == pytest.approx(exact, abs=4 * 0.5 / np.sqrt(N_DRAWS))
    assert np.all(own[:, 0] == 1)
    found = [own[seats == seat, 1] for seat in range(3)] + [
        new.deviations[0, seats == 2, 4, 0] ** 2
    ]
    means = [*masses @ w / masses.sum(axis=1), (founding * (w - theta) ** 2).sum() / founding.sum()]
    for values, expected in zip(found, means, strict=True):
        assert values.mean() == pytest.approx(expected, abs=4 * values.std() / np.sqrt(len(values)))


def test_old_groups_keep_their_draws_in_the_new_order(old):
    new = seat_groups(
        old, [SignedRows(ROWS, np.ones(4))], np.array([0, 1, 4, 2, 3]), np.random.default_rng(0)
    )
    assert np.array_equal(new.group_weights()[:, :, [0, 1, 3, 4]], old.group_weights())
    assert new.group_sizes.tolist() == [1, 1, 4, 1, 1]


def test_new_groups_can_share_a_new_piece():
    old = posterior_of([[0, 0, 0, 1]] * 100, [PLANES] * 100, scale=SCALE)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2, 60, 2))
    signed = X * np.sign(X @ [0, -2] + rng.standard_normal((2, 60)))[..., None]
    seats = seat_groups(
        old, [SignedRows(rows, np.ones(60)) for rows in signed], np.arange(6), rng
    ).assignments[0, :, 4:]
    assert np.all(seats[:, 0] == 2)
    assert np.mean(seats[:, 1] == 2) > 0.7
