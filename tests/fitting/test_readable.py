from itertools import combinations

import numpy as np
import pytest
from scipy.special import ndtr, rel_entr

import dpplc
from tests.support.shapes import plant

pytestmark = pytest.mark.filterwarnings("ignore::dpplc.ConvergenceWarning")


def compact_fit(X, y, seed=0, **options):
    return dpplc.fit(X, y, n_parses=1, random_state=seed, **options).compact()


@pytest.mark.parametrize("units", [(1, 1), (1e-4, 1e5)], ids=["plain", "odd units"])
@pytest.mark.parametrize(("name", "most"), [("line", 1), ("wedge", 3), ("triangle", 5)])
def test_recovers_a_planted_shape(name, most, units):
    rng = np.random.default_rng([most, int(units[1])])
    shape, origin = plant(name, rng), 100 * np.array(units)
    X, y = shape.sample(5000, rng)
    compact = compact_fit(X * units + origin, y)
    coefs = np.array([piece.coef * units for piece in compact.pieces()])
    assert len(coefs) <= most
    assert shape.worst_cosine(coefs) >= 0.99
    assert shape.excess_error(lambda rows: compact.predict(rows * units + origin), rng) <= 0.007


@pytest.mark.parametrize("n_noisy", [6, 70])
def test_columns_of_noise_stay_out_of_the_rules(n_noisy):
    rng = np.random.default_rng(0)
    X, y = plant("wedge", rng).sample(2000, rng)
    pieces = compact_fit(np.column_stack([rng.normal(size=(len(X), n_noisy)), X]), y).pieces()
    rules = " ".join(rule for piece in pieces for rule in piece.regions)
    assert 2 <= len(pieces) <= 3
    assert not any(name in rules.split() for name in pieces[0].feature_names[:-2])


@pytest.mark.parametrize("slope", [0, 1, 1000], ids=["noise", "linear", "separable"])
@pytest.mark.parametrize("shape", [(60, 2), (700, 10), (30, 80)])
def test_invents_no_pieces(shape, slope):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    (piece,) = compact_fit(X, rng.random(len(X)) < ndtr(slope * (X[:, 0] - X[:, 1]))).pieces()
    assert (piece.regions, piece.n_rows) == (("all rows",), len(X))


@pytest.mark.parametrize("seed", range(4))
def test_wild_values_in_duplicate_columns(seed):
    rng = np.random.default_rng(0)
    shape = plant("wedge", rng)
    X, y = shape.sample(1500, rng)
    X[:2] = [[1e12, -1e12], [-1e12, -1e12]]
    y[:2] = shape.probability(X[:2]) > 0.5
    compact = compact_fit(np.hstack([X, X]), y, seed)
    assert shape.excess_error(lambda rows: compact.predict(np.hstack([rows, rows])), rng) < 0.02


def test_max_groups_holds_for_the_compact_parse_too():
    rng = np.random.default_rng(0)
    X, y = plant("triangle", rng).sample(1500, rng)
    assert sum(len(piece.regions) for piece in compact_fit(X, y, max_groups=2).pieces()) == 2


def log_loss(model, X, y):
    return -np.log(model.predict_proba(X)[np.arange(len(y)), 1 * y]).mean()


def linear_rows(rng, n_rows, slopes):
    X = rng.normal(size=(n_rows, len(slopes)))
    return X, rng.random(n_rows) < ndtr(X @ slopes)


def test_sentinels_count_as_the_mean_and_leave_the_slopes_alone():
    rng, slopes = np.random.default_rng(0), np.array([1.0, -1, 0.5, 0])
    X, y = linear_rows(rng, 3000, slopes)
    clean = compact_fit(X, y)
    X[rng.random(X.shape) < 0.02] = 999_999
    model = dpplc.fit(X, y, n_parses=1, random_state=0)
    (piece,) = model.pieces()
    np.testing.assert_allclose(piece.coef, clean.pieces()[0].coef, atol=0.1)
    assert log_loss(model.compact(), X, y) < 1.05 * log_loss(model, X, y)
    assert model.curve(0).x.max() < 5
    assert list(model.curve(0).special.values()) == [pytest.approx(0, abs=0.5)]


def test_a_rare_wild_column_cannot_make_a_row_certain():
    rng = np.random.default_rng(0)
    X, y = linear_rows(rng, 2000, np.array([1.0, 0]))
    X[:, 1] = np.where(rng.random(2000) < 0.01, rng.lognormal(8, 2, 2000), 0)
    compact = compact_fit(X, y)
    assert compact.predict_proba([[0, 1e12]]).min() > 1e-3
    assert compact.pieces()[0].limits[1, 1] <= X[:, 1].max() * 1.001


def test_a_plane_on_nearly_separable_rows_is_no_surer_than_its_posterior():
    X, y = linear_rows(np.random.default_rng(0), 100, np.full(15, 1.5))
    compact = compact_fit(X, y)
    (member,), scaled = compact._state.members[0], compact._state.scaling.transform(X)
    draws = compact.posteriors[0].group_weights()[0, :, 0]
    margins = member.warp.transform(scaled) @ draws[:, :-1].T + draws[:, -1]
    wanted = ndtr(margins).mean(axis=1)

    def divergence(p):
        return (rel_entr(wanted, p) + rel_entr(1 - wanted, 1 - p)).mean()

    plain = ndtr(margins.mean(axis=1))
    assert divergence(compact.predict_proba(X)[:, 1]) < 0.8 * divergence(plain)


def test_the_pieces_of_a_triangle_meet_at_its_corners():
    rng = np.random.default_rng(0)
    compact = compact_fit(*plant("triangle", rng).sample(3000, rng))
    pieces, turns = compact.pieces(), np.linspace(0, 2 * np.pi, 60)
    for first, second in combinations(range(3), 2):
        both = pieces[first], pieces[second]
        corner = np.linalg.solve([p.coef for p in both], [-p.intercept for p in both])
        around = corner + 0.02 * np.column_stack([np.cos(turns), np.sin(turns)])
        assert set(compact.predict_piece(around)) == {first, second}


def test_levels_are_centered_effects_and_are_cut_by_name():
    rng = np.random.default_rng(0)
    x, kind = rng.normal(size=3000), rng.choice(list("abcd"), 3000)
    y = rng.random(3000) < ndtr(np.where(kind == "a", -x, x) + 0.6 * (kind == "b"))
    rest, own = compact_fit({"x": x, "kind": kind}, y).pieces()
    assert (rest.regions, own.regions) == (("kind != a",), ("kind = a",))
    assert not own.coef[1:].any()
    assert np.ptp(own.intercept_interval) < 0.3
    assert np.all(np.diff(rest.coef_interval[:, 2:], axis=0) < 0.2)
    (piece,) = compact_fit(
        {"x": x, "kind": kind}, rng.random(3000) < ndtr(0.5 * (kind == "b"))
    ).pieces()
    assert piece.coef[1:] == pytest.approx([-0.125, 0.375, -0.125, -0.125], abs=0.1)
    assert np.all(np.diff(piece.coef_interval[:, 1:], axis=0) < 0.2)


@pytest.mark.parametrize("n_rows", [1500, 20_000])
def test_the_planes_are_a_long_chains_from_every_row_with_no_chain(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    y = np.where(X[:, 0] > 0, X[:, 1], -0.5 * X[:, 2]) > rng.normal(size=n_rows)
    found, drawn = (
        dpplc.fit(X, y, n_parses=1, max_groups=2, random_state=0, **options)
        for options in ({}, {"n_draws": 600})
    )
    assert found.summary().splitlines()[-1].startswith("Converged")
    assert sum(piece.n_rows for piece in found.pieces()) == n_rows
    for piece, exact in zip(found.pieces(), drawn.pieces(), strict=True):
        width = np.diff(exact.coef_interval, axis=0)[0]
        assert np.all(np.abs(piece.coef - exact.coef) < 0.1 * width)
        np.testing.assert_allclose(np.diff(piece.coef_interval, axis=0)[0], width, rtol=0.15)
