import datetime
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import dpplc
from dpplc.fitting.training import Training
from tests.support.sites import PLANES, TWO_KINDS, Sites

SHORT = {"n_warmup": 30, "n_draws": 50, "n_chains": 2, "random_state": 0}
X, y, GROUPS = TWO_KINDS.sample(80, np.random.default_rng(0))

IDS = {
    "text": [f"site {j:02}" for j in range(12)],
    "negative numbers": list(range(-20, -8)),
    "fractions": [j / 7 for j in range(12)],
    "dates": [datetime.date(2020, 1 + j, 1) for j in range(12)],
    "tuples": [("eu" if j < 6 else "us", j) for j in range(12)],
}


@pytest.fixture(scope="module")
def model():
    return dpplc.fit(X, y, group_ids=GROUPS, random_state=0)


def test_finds_the_kinds_of_group(model):
    pieces = model.pieces(level=0.999)
    assert [piece.group_ids for piece in pieces] == [(0, 1, 3, 4, 6, 7, 9, 10), (2, 5, 8, 11)]
    assert [piece.n_rows for piece in pieces] == [640, 320]
    for piece, truth in zip(pieces, PLANES, strict=True):
        assert np.all((piece.coef_interval[0] < truth[:2]) & (truth[:2] < piece.coef_interval[1]))


def test_a_known_group_gets_the_mean_over_several_chains(model):
    weights = model.posteriors[0].group_weights()[:, :, GROUPS]
    design = np.column_stack([model._state.scaling.transform(X), np.ones(len(X))])
    exact = ndtr((weights * design).sum(axis=-1)).mean(axis=(0, 1))
    assert len(weights) > 1
    assert model.predict_proba(X, GROUPS)[:, 1] == pytest.approx(exact, abs=0.01)


def test_an_unseen_group_gets_the_restaurant_mixture(model):
    (posterior,) = model.posteriors
    design = np.column_stack([model._state.scaling.transform(X[:50]), np.ones(50)])
    joined = ndtr(posterior.group_weights() @ design.T).sum(axis=2)
    concentration = posterior.concentration[..., None]
    spreads = np.sqrt(1 + posterior.base_scale**2 @ design.T**2)
    fresh = ndtr(posterior.base_mean @ design.T / spreads)
    exact = ((joined + concentration * fresh) / (12 + concentration)).mean(axis=(0, 1))
    for ids in ([None] * 50, "new", [99] * 50):
        assert model.predict_proba(X[:50], ids)[:, 1] == pytest.approx(exact, abs=0.01)


def test_known_and_unseen_rows_can_be_mixed(model):
    mixed = model.predict_proba(X[:2], [2, 99])
    assert np.array_equal(mixed[0], model.predict_proba(X[:1], 2)[0])
    assert np.array_equal(mixed[1], model.predict_proba(X[1:2], "new")[0])


@pytest.mark.parametrize("ids", IDS.values(), ids=IDS)
def test_the_type_of_the_ids_does_not_matter(ids):
    named = [ids[j] for j in GROUPS]
    model = dpplc.fit(X, y, group_ids=named, **SHORT)
    expected = dpplc.fit(X, y, group_ids=GROUPS, **SHORT).predict_proba(X, GROUPS)
    assert model.group_ids == tuple(ids)
    assert np.array_equal(model.predict_proba(X, named), expected)


def test_a_group_column_reaches_prediction():
    frame = pd.DataFrame({"a": X[:, 0], "site": GROUPS, "b": X[:, 1]})
    model = dpplc.fit(frame, y, group_column="site", **SHORT)
    assert model.feature_names == ("a", "b")
    assert model.pieces()[1].regions == ("site = 2", "site = 5", "site = 8", "site = 11")
    assert np.array_equal(
        model.predict_proba(frame), model.predict_proba(frame[["a", "b"]], GROUPS)
    )


def test_a_model_that_is_asked_with_no_ids_says_how_to_ask_about_a_new_group(model):
    with pytest.raises(dpplc.Error, match=r'pass group_ids.*as in group_ids="new"'):
        model.predict(X)


def test_groups_of_one_row_or_one_class_borrow_from_the_rest():
    rows, labels = np.array([[2.0, 0], [-2, 0], [-1.5, 0], [-1, 0]]), [1, 1, 1, 1]
    groups = [*GROUPS, 20, 21, 21, 21]
    model = dpplc.fit(np.vstack([X, rows]), [*y, *labels], group_ids=groups, **SHORT)
    assert model.predict_proba([[-2, 0]], 20)[0, 1] < 0.2
    assert model.predict_proba([[2, 0]], 21)[0, 1] < 0.3


def test_one_group_is_a_probit_regression():
    own = GROUPS % 3 == 0
    (piece,) = dpplc.fit(X[own], y[own], group_ids=["only"] * own.sum(), **SHORT).pieces()
    assert piece.coef == pytest.approx(PLANES[0, :2], abs=0.4)


def test_each_of_many_classes_has_its_own_pieces():
    thirds = (np.arctan2(X[:, 1], X[:, 0]) // (2 * np.pi / 3)).astype(int) % 3
    swapped = np.where(GROUPS % 2, np.array([0, 2, 1])[thirds], thirds)
    labels = np.array(["a", "b", "c"])[swapped]
    model = dpplc.fit(X, labels, group_ids=GROUPS, **SHORT)
    assert np.mean(model.predict(X, GROUPS) == labels) > 0.93
    for label in "bc":
        assert all(len({j % 2 for j in piece.group_ids}) == 1 for piece in model.pieces(label))
    assert model.predict_proba(X, "new").sum(axis=1) == pytest.approx(1)


def test_skewed_features_add_a_normalised_fit_that_predicts_but_is_not_read():
    skewed, old = np.exp(1.5 * X), GROUPS < 11
    model = dpplc.fit(skewed[old], y[old], group_ids=GROUPS[old], linear=True, **SHORT)
    model = model.adapt(skewed[~old], y[~old], GROUPS[~old])
    truth = TWO_KINDS.probability(X, GROUPS)
    full, compact = (m.predict_proba(skewed, GROUPS)[:, 1] for m in (model, model.compact()))
    assert len(model.posteriors) == 2
    assert np.abs(full - truth).mean() < 0.85 * np.abs(compact - truth).mean()
    piece = model.pieces()[model.predict_piece(skewed[:1], 0)[0]]
    assert compact[0] == pytest.approx(ndtr(piece.coef @ skewed[0] + piece.intercept), abs=1e-5)


def test_the_normalised_fit_is_left_out_if_the_labels_are_linear_in_the_features():
    skewed = np.exp(X) - 1
    labels = np.random.default_rng(1).random(len(X)) < TWO_KINDS.probability(skewed, GROUPS)
    assert len(dpplc.fit(skewed, labels, group_ids=GROUPS, **SHORT).posteriors) == 1


@pytest.mark.filterwarnings("ignore::dpplc.ConvergenceWarning")
def test_intervals_cover_the_truth_as_often_as_they_say():
    rng, covered, averages = np.random.default_rng(0), [], []
    for _ in range(150):
        sites = Sites.from_prior(12, 3, rng, concentration=3)
        X, y, groups = sites.sample(25, rng)
        model = dpplc.fit(X, y, group_ids=groups, **SHORT | {"n_draws": 250, "n_chains": 1})
        X, _, groups = sites.sample(10, rng)
        lower, upper = model.predict_interval(X, 0.9, groups)
        truth = sites.probability(X, groups)
        covered.append(np.mean((lower[:, 1] <= truth) & (truth <= upper[:, 1])))
        effects, truth = model.effects(over="groups").to_dict(), sites.weights.mean(axis=0)
        averages.append((effects["lower"] <= truth) & (truth <= effects["upper"]))
    assert 0.87 <= np.mean(covered) <= 0.93
    assert 0.87 <= np.mean(averages) <= 0.93


@pytest.mark.parametrize(("width", "is_slow"), [(60, False), (600, True)])
def test_a_width_that_will_be_slow_says_so_before_any_chain_starts(width, is_slow, monkeypatch):
    def stop(*_, **__):
        raise InterruptedError

    monkeypatch.setattr(Training, "posterior", stop)
    X, rows = np.random.default_rng(0).normal(size=(30, width)), np.arange(30)
    with warnings.catch_warnings(action="error"), pytest.raises((UserWarning, OSError)) as raised:
        dpplc.fit(X, rows % 2, group_ids=rows % 3)
    assert raised.type is (UserWarning if is_slow else InterruptedError)
    assert ("With 600 features and 3 given groups" in str(raised.value)) == is_slow
