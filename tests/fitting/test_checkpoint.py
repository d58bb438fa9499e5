import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dpplc
from dpplc.errors import ConvergenceWarning, Error
from dpplc.fitting import training
from dpplc.fitting.monitor import PosteriorWatcher
from dpplc.storage.container import read_container
from tests.support.checkpoints import FIXTURE, fit_fixture
from tests.support.large import QUICK, assert_same_fit, interrupt_at, wedge

# Kills itself, with no chance to clean up, on the first save that finds a chain in mid-run.
KILLED = """
import os, signal, sys
import dpplc
from dpplc.fitting import checkpoint
from tests.support.checkpoints import FIXTURE, fit_fixture
from tests.support.large import wedge

write = checkpoint.write_container

def write_and_die(path, kind, content):
    write(path, kind, content)
    for entry in list(content["posteriors"].values())[{after}:]:
        if any(2 < state["n_sweeps"][0] < 60 for state in entry["snapshots"].values()):
            os.kill(os.getpid(), signal.SIGKILL)

checkpoint.write_container = write_and_die
checkpoint._MIN_INTERVAL_SECONDS, checkpoint._SAVING_SHARE = 0, 1e9
X, y = wedge(1500)
dpplc.fit(X, y, checkpoint=sys.argv[1], **{options})
"""


@pytest.mark.skipif(sys.platform == "win32", reason="no SIGKILL")
@pytest.mark.parametrize(
    ("more", "after"),
    [
        ({"n_parses": 3}, 1),
        ({"n_parses": 2, "memory_limit": "150MB"}, 1),
        ({"group_ids": [0, 1, 2] * 500, "n_chains": 3}, 0),
    ],
    ids=["parsed", "on disk", "given groups"],
)
def test_a_killed_fit_resumes_to_the_same_draws(tmp_path, more, after):
    options = QUICK | {"n_warmup": 20, "n_draws": 40, "n_jobs": 2} | more
    path, script = tmp_path / "run", KILLED.format(options=options, after=after)
    killed = subprocess.run([sys.executable, "-c", script, path], cwd=Path(__file__).parents[2])
    assert killed.returncode == -signal.SIGKILL
    X, y = wedge(1500)
    resumed = dpplc.fit(X, y, checkpoint=path, **options | {"n_jobs": 1})
    unbroken = dpplc.fit(X, y, **options)
    assert_same_fit(resumed, unbroken)
    np.testing.assert_array_equal(resumed.predict_proba(X), unbroken.predict_proba(X))


def test_an_interrupted_fit_goes_on_from_where_it_stopped(tmp_path, monkeypatch):
    X, y = wedge(300)
    options = QUICK | {"n_draws": 200, "group_ids": np.arange(300) % 3, "n_chains": 1}
    with interrupt_at(sweep=20), pytest.warns(ConvergenceWarning, match="interrupted"):
        stopped = dpplc.fit(X, y, checkpoint=tmp_path / "run", **options)
    heard, advance = [], PosteriorWatcher.advance
    monkeypatch.setattr(
        PosteriorWatcher, "advance", lambda *call: (heard.append(call[2]), advance(*call))
    )
    resumed = dpplc.fit(X, y, checkpoint=tmp_path / "run", **options)
    assert heard[0] == options["n_warmup"] + stopped.posteriors[0].n_pieces.size < heard[-1]
    assert_same_fit(resumed, dpplc.fit(X, y, **options))


def test_a_finished_fit_is_not_drawn_again_even_with_no_seed(tmp_path, monkeypatch):
    options = QUICK | {"random_state": None, "checkpoint": tmp_path / "run"}
    options["checkpoint"].touch()
    first = dpplc.fit(*wedge(300), **options)
    monkeypatch.setattr(training, "draw_posterior", None)
    assert_same_fit(dpplc.fit(*wedge(300), **options), first)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda X, y: {"X": np.where(X[150, 2] == X, 0, X)}, "other data"),
        (lambda X, y: {"X": 2 * X}, "other data"),
        (lambda X, y: {"y": np.roll(y, 1)}, "other data"),
        (lambda X, y: {"y": y + 1}, "other data"),
        (lambda X, y: {"group_ids": y * 0}, "other data"),
        (lambda X, y: {"n_draws": 13}, "other options: n_draws=12, not 13"),
        (lambda X, y: {"sigma": 2}, "other options: sigma='auto', not 2.0"),
        (lambda X, y: {"random_state": 1}, "another random_state"),
    ],
)
def test_other_data_or_options_are_refused_and_the_file_is_kept(tmp_path, change, cause):
    X, y = wedge(200)
    call = QUICK | {"X": X, "y": y, "checkpoint": tmp_path / "run"}
    dpplc.fit(**call)
    saved = call["checkpoint"].read_bytes()
    with pytest.raises(Error, match=f"checkpoint .*run was made .*{cause}"):
        dpplc.fit(**call | change(X, y))
    assert call["checkpoint"].read_bytes() == saved


def test_a_file_that_is_not_a_checkpoint_is_never_overwritten(tmp_path):
    dpplc.fit(*wedge(200), **QUICK).save(tmp_path / "model")
    (tmp_path / "notes").write_text("keep me")
    for name in ("model", "notes", "nowhere/run"):
        with pytest.raises(Error, match=name.partition("/")[0]):
            dpplc.fit(*wedge(200), checkpoint=tmp_path / name, **QUICK)
    assert (tmp_path / "notes").read_text() == "keep me"
    dpplc.load(tmp_path / "model")


def test_a_checkpoint_of_format_1_resumes(tmp_path):
    (entry,) = read_container(FIXTURE, "checkpoint")["posteriors"].values()
    saved = [entry["snapshots"][chain]["log_likelihood"] for chain in "01"]
    assert 0 < len(saved[1]) < len(saved[0]) == 60
    (posterior,) = fit_fixture(shutil.copy(FIXTURE, tmp_path)).posteriors
    assert posterior.log_likelihood.shape == (2, 60)
    for chain, draws in enumerate(saved):
        np.testing.assert_array_equal(posterior.log_likelihood[chain, : len(draws)], draws)
