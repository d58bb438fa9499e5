"""Each kind of parse is chosen where it suits the table, and predicts near the truth there."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import dpplc

pytestmark = pytest.mark.filterwarnings("ignore::dpplc.ConvergenceWarning")


def fit(X, y, **options):
    return dpplc.fit(X, y, n_jobs=1, random_state=0, **options)


def miss(model, X, truth):
    return np.abs(model.predict_proba(X)[:, 1] - truth).mean()


def test_rules_on_thresholds_are_learned_almost_exactly():
    X = np.random.default_rng(0).normal(size=(9000, 30))
    y = np.where(X[:, 27] > 1.1, X[:, 3] < 0.4, (X[:, 15] < -1.3) & (X[:, 8] > -0.6))
    model = fit(X[:3000], y[:3000])
    assert np.mean(model.predict(X[3000:]) != y[3000:]) < 0.003
    assert min(posterior.piece_weights.shape[1] for posterior in model.posteriors) == 3


def test_the_number_of_parses_follows_what_they_gain():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(1500, 4)), rng.normal(size=1500)
    assert len(fit(X, X[:, 0] + noise > 0).posteriors) == 1
    assert len(fit(X, np.prod(X[:, :3], axis=1) + 0.05 * noise > 0).posteriors) >= 16
    assert len(fit(X, np.prod(X[:, :3], axis=1) > 0, n_parses=5).posteriors) == 5


def people(n_rows, slopes, seed=0):
    """Each person has one of some slopes. On average no person differs, and x does nothing."""
    rng = np.random.default_rng(seed)
    person, x = rng.integers(150, size=n_rows), rng.normal(size=(n_rows, 2))
    truth = ndtr(np.array(slopes)[person % len(slopes)] * x[:, 0] + 0.5 * x[:, 1])
    X = pd.DataFrame({"person": [f"p{k}" for k in person], "x": x[:, 0], "v": x[:, 1]})
    return X, rng.random(n_rows) < truth, truth


@pytest.fixture(scope="module")
def by_person():
    return fit(*people(4500, [-2, 2])[:2])


def test_levels_that_differ_only_in_their_slopes_become_groups_that_share_pieces(by_person):
    X, _, truth = people(3000, [-2, 2], seed=1)
    assert miss(by_person, X, truth) < 0.035
    posterior = by_person.posteriors[0]
    assert len(posterior.group_sizes) == 151 and posterior.n_pieces.mean() < 20


def test_the_process_beats_a_piece_for_each_level(by_person):
    X, _, truth = people(3000, [-2, 2], seed=1)
    apart = fit(*people(4500, [-2, 2])[:2], concentration=1e6)
    assert miss(by_person, X, truth) < 0.7 * miss(apart, X, truth)


@pytest.mark.parametrize("person", ["someone new", None])
def test_a_new_level_could_have_either_slope(by_person, person):
    rows = {"person": ["p0", "p1", person], "x": [1.5] * 3, "v": [0.0] * 3}
    with pytest.warns(dpplc.DataWarning) if person else np.errstate():
        found = by_person.predict_proba(rows)[:, 1]
        lower, upper = (ends[:, 1] for ends in by_person.predict_interval(rows))
    assert found == pytest.approx([0, 1, 0.5], abs=0.17)
    assert upper[2] - lower[2] > 0.6 > max(upper[:2] - lower[:2])


def test_levels_that_are_alike_are_not_parted():
    assert len(fit(*people(4500, [1])[:2]).posteriors[0].group_sizes) == 1


def test_a_parse_by_level_keeps_to_max_groups_and_to_a_monotone_column():
    X, y, _ = people(4500, [-2, 2])
    model = fit(X, y, max_groups=60, monotone={"v": 1})
    assert 30 < max(len(posterior.group_sizes) for posterior in model.posteriors) <= 60
    found = [model.predict_proba(X[:300].assign(v=v))[:, 1] for v in np.linspace(-3, 3, 13)]
    assert np.diff(found, axis=0).min() > -1e-7


def test_rows_that_repeat_by_themselves_are_remembered():
    """Labels follow no rule but the pattern, and patterns are common or rare as words are."""
    rng = np.random.default_rng(0)
    patterns, labels = rng.normal(size=(1500, 4)), rng.random(1500) < 0.5
    shares = 1 / (100 + np.arange(1500))
    drawn = rng.choice(1500, 3000, p=shares / shares.sum())
    model, later = fit(patterns[drawn[:1500]], labels[drawn[:1500]]), drawn[1500:]
    is_seen = np.isin(later, drawn[:1500])
    assert np.mean(model.predict(patterns[later[is_seen]]) == labels[later[is_seen]]) > 0.9
