import numpy as np
import pytest
from scipy.special import ndtr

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
