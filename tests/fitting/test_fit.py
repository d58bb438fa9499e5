import _thread
import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import dpplc
from dpplc.errors import ConvergenceWarning, DataWarning, Error
from dpplc.options import FitOptions
from dpplc.rowstore import in_memory
from tests.support.large import QUICK, acting_at, assert_same_fit, interrupt_at, log_loss, wedge

X, y = wedge(400)
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(site=np.arange(400) % 3, label=y)


def test_every_option_is_a_documented_keyword_with_its_declared_default():
    parameters = inspect.signature(dpplc.fit).parameters
    for option in fields(FitOptions):
        assert parameters[option.name].default == option.default
        assert parameters[option.name].kind is inspect.Parameter.KEYWORD_ONLY
        assert option.name in dpplc.fit.__doc__


@pytest.mark.parametrize("where", [{}, {"memory_limit": "1GB"}], ids=["memory", "disk"])
@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ({"X": X[:0], "y": y[:0]}, "empty"),
        ({"X": X[:, :0]}, "column|feature"),
        ({"y": y[:-1]}, "400 rows but y has 399"),
        ({"y": None}, "y is None"),
        ({"y": 0.5}, "y should be a 1d array"),
        ({"y": np.ones(400)}, "only one class"),
        ({"y": np.full(400, np.nan)}, "No row has a label"),
        ({"y": X[:, 0]}, "continuous"),
        ({"X": np.where(X[7, 2] == X, np.inf, X)}, "infinite.*row 7"),
        ({"group_ids": y[1:]}, "400 rows but group_ids has 399"),
        ({"group_ids": [None, 1] * 200}, "group id is missing"),
        ({"group_ids": "site"}, "group_ids"),
        ({"X": FRAME, "y": "lable"}, "no column 'lable'.*'label'"),
        ({"X": FRAME, "group_column": "city"}, "no column 'city'"),
        ({"X": FRAME, "y": "label", "group_column": "label"}, "both the labels and the groups"),
        ({"X": FRAME, "group_column": "site", "group_ids": y}, "not both"),
        ({"group_column": y}, "as group_ids"),
        ({"X": "no such file.csv", "y": "label"}, "no such file.csv"),
        ({"n_draws": 0}, "n_draws"),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, cause, where):
    with pytest.raises(Error, match=cause):
        dpplc.fit(**{"X": X, "y": y} | where | call)


def test_labels_and_groups_may_be_columns_or_come_beside_the_table():
    beside = dpplc.fit(FRAME[list("abcd")], iter(y), group_ids=iter(FRAME["site"]), **QUICK)
    assert_same_fit(dpplc.fit(FRAME, "label", group_column="site", **QUICK), beside)
    assert_same_fit(dpplc.fit(FRAME, -1, group_column=4, **QUICK), beside)


def test_rows_with_no_label_are_reported_and_have_no_say():
    with pytest.warns(DataWarning, match="100 rows with no label"):
        model = dpplc.fit(np.vstack([X[:100] * 1e3, X]), [None] * 100 + y.tolist(), **QUICK)
    assert_same_fit(model, dpplc.fit(X, y, **QUICK))


@pytest.mark.parametrize("groups", [None, np.arange(4000) % 5], ids=["parsed", "given"])
def test_rows_in_many_blocks_fit_as_one_block_does(monkeypatch, groups):
    X, y = wedge(4000)
    options = QUICK | {"group_ids": groups, "n_draws": 40}
    whole = dpplc.fit(X, y, **options)
    monkeypatch.setattr(in_memory, "MAX_BLOCK_CELLS", 1500)
    cut = dpplc.fit(X, y, **options)
    np.testing.assert_array_equal(cut.posteriors[0].group_sizes, whole.posteriors[0].group_sizes)
    losses = [log_loss(model, X, y, group_ids=groups) for model in (cut, whole)]
    assert losses[0] == pytest.approx(losses[1], rel=0.01)


def fit_three_classes(n_jobs=2, random_state=0):
    options = QUICK | {"n_parses": 3, "n_jobs": n_jobs, "random_state": random_state}
    return dpplc.fit(X, y + (X[:, 2] > 1), **options).predict_proba(X)


def test_the_seed_alone_decides_the_fit_whatever_the_threads():
    with ThreadPoolExecutor(2) as pool:
        first, *others = pool.map(fit_three_classes, [1, 2, 7])
    for other in others:
        np.testing.assert_array_equal(other, first)
    assert not np.array_equal(fit_three_classes(random_state=1), first)


FORK = """
import multiprocessing
from tests.fitting.test_fit import fit_three_classes

expected = fit_three_classes()
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert (pool.apply_async(fit_three_classes).get(120) == expected).all()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_child_forked_after_a_fit_can_fit(pytestconfig):
    """In a new process, since other tests leave threads of other libraries behind."""
    subprocess.run([sys.executable, "-Wignore", "-c", FORK], cwd=pytestconfig.rootpath, check=True)


@pytest.mark.parametrize(
    "options",
    [{"n_jobs": 1}, {"n_jobs": 2}, {"group_ids": FRAME["site"]}, {"memory_limit": "1GB"}],
    ids=["one thread", "side by side", "given groups", "disk"],
)
def test_ctrl_c_returns_a_model_of_what_was_drawn(tmp_path, options):
    with (
        acting_at(lambda _: _thread.interrupt_main(), sweep=30),
        pytest.warns(ConvergenceWarning, match="interrupted"),
    ):
        model = dpplc.fit(X, y, n_warmup=5, n_draws=10**6, random_state=0, **options)
    assert model.interrupted
    assert all(1 <= posterior.n_pieces.shape[1] < 10**6 for posterior in model.posteriors)
    assert np.mean(model.predict(X, options.get("group_ids")) == y) > 0.75
    model.save(tmp_path / "model")
    assert dpplc.load(tmp_path / "model").interrupted


def test_ctrl_c_keeps_the_parses_that_finished():
    options = QUICK | {"n_parses": 4, "n_jobs": 1}
    with interrupt_at(posterior=2, sweep=0), pytest.warns(ConvergenceWarning, match="interrupted"):
        model = dpplc.fit(X, y, **options)
    assert [posterior.n_pieces.shape for posterior in model.posteriors] == [(1, 12)] * 2


def test_ctrl_c_during_the_last_checks_loses_nothing():
    with (
        mock.patch("dpplc.fitting.fit.is_plainly_settled", side_effect=KeyboardInterrupt),
        pytest.warns(ConvergenceWarning, match="interrupted"),
    ):
        model = dpplc.fit(X, y, **QUICK)
    assert model.interrupted
    assert_same_fit(model, dpplc.fit(X, y, **QUICK))


def test_ctrl_c_before_any_draw_is_passed_on():
    with interrupt_at(sweep=0), pytest.raises(KeyboardInterrupt):
        dpplc.fit(X, y, **QUICK)
