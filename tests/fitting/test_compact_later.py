"""The compact model of a small fit is drawn when it is first used."""

import gc
import pickle
import weakref
from unittest import mock

import numpy as np
import pytest

import dpplc
from dpplc.fitting.training import Training
from dpplc.storage.container import read_container
from tests.support.large import acting_at, assert_same_fit, interrupt_at
from tests.support.model_fuzzer import places
from tests.support.terms import OPTIONS, table

pytestmark = pytest.mark.filterwarnings("ignore::dpplc.ConvergenceWarning")
X, y = table()


@pytest.fixture
def model():
    waiting = dpplc.fit(X, y, **OPTIONS)
    assert waiting._state.compact is None
    return waiting


@pytest.fixture(scope="module")
def at_once(tmp_path_factory):
    whole = dpplc.fit(X, y, checkpoint=tmp_path_factory.mktemp("fit") / "checkpoint", **OPTIONS)
    assert whole._state.compact is not None
    return whole


def test_it_is_the_same_at_once_or_later(model, at_once):
    assert_same_fit(model.compact(), at_once.compact())
    assert pickle.dumps(model) == pickle.dumps(at_once)


def test_a_later_change_to_the_input_does_not_reach_it():
    rows = np.array(X[["x", "z"]], np.float32, order="C")
    labels, weights = y.astype(np.int32), np.float32(1 + np.arange(len(y)) % 2)
    first, second = (dpplc.fit(rows, labels, sample_weight=weights, **OPTIONS) for _ in range(2))
    first.compact()
    rows[:], labels[:], weights[:] = 0, 0, 7
    assert_same_fit(first.compact(), second.compact())


def test_the_rows_are_let_go_once_it_is_drawn():
    rows, sample = [], Training.sample

    def watch(training, *sizes):
        rows.append(weakref.ref((block := sample(training, *sizes)).X))
        rows.append(weakref.ref(training._store))
        return block

    with mock.patch.object(Training, "sample", watch):
        model = dpplc.fit(X, y, **OPTIONS)
        gc.collect()
        assert any(ref() is not None for ref in rows)
        model.compact()
    gc.collect()
    assert all(ref() is None for ref in rows)


def test_a_saved_file_holds_it_and_no_rows(model, at_once, tmp_path):
    model.save(tmp_path / "model")
    assert_same_fit(dpplc.load(tmp_path / "model").compact(), at_once.compact())
    content = read_container(tmp_path / "model", "model")
    arrays = [value for _, value in places(content) if isinstance(value, np.ndarray)]
    assert arrays
    assert max(array.size for array in arrays) < len(X)


def press_ctrl_c(_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("sweep", [2, 12])
@pytest.mark.parametrize("stop", [interrupt_at, lambda **when: acting_at(press_ctrl_c, **when)])
def test_ctrl_c_while_it_is_drawn_loses_nothing(model, at_once, stop, sweep):
    with stop(sweep=sweep), pytest.raises(KeyboardInterrupt):
        model.pieces()
    assert not model.interrupted
    assert np.array_equal(model.predict_proba(X), at_once.predict_proba(X))
    assert pickle.dumps(model) == pickle.dumps(at_once)
