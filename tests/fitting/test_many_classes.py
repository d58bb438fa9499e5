"""Many classes: one softmax of terms, thinned trees, and small files."""

import pickle

import numpy as np
import pytest
from scipy.special import log_softmax

import dpplc
from dpplc._core.trees.growth import TreeGrower
from dpplc.fitting import members
from dpplc.learning.forest import parses
from dpplc.model.files import state_bytes
from dpplc.storage.container import from_bytes
from tests.support.examples import log_loss
from tests.support.large import assert_same_fit


def test_forty_classes_come_near_the_true_softmax():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 4))
    truth = log_softmax(1.5 * X @ rng.normal(size=(4, 40)), axis=1)
    y = (truth + rng.gumbel(size=truth.shape)).argmax(axis=1)
    model, is_known = dpplc.fit(X[:5000], y[:5000], random_state=0), np.isin(y, y[:5000])
    X, y, truth = (part[5000:][is_known[5000:]] for part in (X, y, truth))
    assert log_loss(model, X, y) < 1.025 * -truth[np.arange(len(y)), y].mean()


def squares(n_rows):
    X = np.random.default_rng(0).uniform(0, 3, (n_rows, 2))
    return X, (X.astype(int) @ [1, 2] + (np.sin(5 * X[:, 0]) > 0.8)) % 4


def test_chains_that_add_only_their_own_terms_draw_the_same(monkeypatch):
    X, y = squares(800)
    options = {"n_parses": 4, "random_state": 0}
    shared = dpplc.fit(X, y, **options)
    assert any(m.on_terms and m.warp.sources.max() > 5 for _, m in shared._state.each_member)
    monkeypatch.setattr(members, "MOST_SHARING", 0)
    assert_same_fit(dpplc.fit(X, y, **options), shared)


def test_each_of_many_classes_is_learned_from_a_part_of_the_rows_that_stands_for_all(monkeypatch):
    learned = []

    class Watched(TreeGrower):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            signs, _, weights, rows, held_out = arguments[3:8]
            n_outside = len(signs) - len(held_out)
            learned.append((len(rows) / n_outside, weights[rows].sum() / n_outside))

    monkeypatch.setattr(parses, "TreeGrower", Watched)
    X = np.random.default_rng(0).uniform(0, 4, (5000, 2))
    y = X.astype(int) @ [1, 4]
    model = dpplc.fit(X[:4000], y[:4000], n_parses=4, random_state=0)
    shares, totals = np.transpose(learned)
    assert shares.max() < 0.4
    assert totals.mean() == pytest.approx(1, abs=0.05)
    assert np.mean(model.predict(X[4000:]) == y[4000:]) > 0.97


def test_a_file_leaves_out_what_follows_from_the_draws():
    X, y = squares(1500)
    model = dpplc.fit(X, y, n_parses=16, random_state=0)
    record = from_bytes(state_bytes(model._state), "model", "")["model"]
    assert [member["moments"] for member in record["members"][0]] == [None] * 16
    assert {own["piece_weights"].dtype.name for own in record["posteriors"][0]} == {"float16"}
    loaded = pickle.loads(pickle.dumps(model))
    assert_same_fit(loaded, model)
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    np.testing.assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))


def test_classes_that_step_side_by_side_give_the_same_model_on_any_threads():
    rng = np.random.default_rng(0)
    y = np.arange(1500) % 50
    X = rng.normal(size=(1500, 3)) + 2 * rng.normal(size=(50, 3))[y]
    one, three = (dpplc.fit(X, y, n_jobs=n, random_state=0) for n in (1, 3))
    np.testing.assert_array_equal(one.predict_proba(X), three.predict_proba(X))
