"""A model with every kind of shared term, wherever its rows are and however it is stored."""

import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dpplc
from dpplc.rowstore.budget import Budget
from dpplc.storage.container import read_container
from tests.support.large import assert_same_fit, log_loss
from tests.support.terms import OPTIONS, assert_has_every_term, table, terms_example

pytestmark = pytest.mark.filterwarnings("ignore::dpplc.ConvergenceWarning")
X, y = table()

KILLED = """
import os, signal, sys, dpplc
from tests.support.large import acting_at
from tests.support.terms import OPTIONS, table

def die(watcher):
    watcher._monitor.checkpoint._save()
    os.kill(os.getpid(), signal.SIGKILL)

with acting_at(die, posterior=1, sweep=9):
    dpplc.fit(*table(), checkpoint=sys.argv[1], n_jobs=1, **OPTIONS)
"""


def test_on_disk_in_several_blocks(monkeypatch, tmp_path):
    monkeypatch.setattr(Budget, "block_cells", 10_000)
    X.assign(y=y).to_csv(tmp_path / "rows.csv", index=False)
    model = dpplc.fit(tmp_path / "rows.csv", "y", memory_limit="200MB", **OPTIONS)
    assert_has_every_term(model)
    in_memory = terms_example().model
    assert log_loss(model, X, y) == pytest.approx(log_loss(in_memory, X, y), rel=0.02)
    assert model.feature_names == in_memory.feature_names
    assert sum(piece.n_rows for piece in model.pieces()) == len(X)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_fit_resumes_to_the_same_model(tmp_path):
    path, root = tmp_path / "checkpoint", Path(__file__).parents[2]
    killed = subprocess.run([sys.executable, "-c", KILLED, path], cwd=root, check=False)
    assert killed.returncode == -signal.SIGKILL
    assert read_container(path, "checkpoint")["values"]["parses"]["terms"]["record"] == "terms"
    resumed = dpplc.fit(X, y, checkpoint=path, **OPTIONS)
    assert pickle.dumps(resumed) == pickle.dumps(terms_example().model)


@pytest.mark.filterwarnings("ignore::dpplc.DataWarning")
def test_saved_or_pickled_it_is_the_same_bit_for_bit(tmp_path):
    model, rows = terms_example().model, terms_example().rows
    model.save(tmp_path / "model")
    for copied in (dpplc.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_has_every_term(copied)
        assert_same_fit(copied, model)
        assert np.array_equal(copied.predict_proba(rows), model.predict_proba(rows))
        assert np.array_equal(copied.predict_interval(rows), model.predict_interval(rows))
        assert np.array_equal(*(m.compact().predict_proba(rows) for m in (copied, model)))


def test_the_summary_counts_the_terms():
    model = terms_example().model
    line = (
        "Shared terms of the full model: 3 curves, 2 category tables, 1 spike table, 1 pair table"
    )
    assert line in model.summary().splitlines()
    assert "Shared terms" not in model.compact().summary()
