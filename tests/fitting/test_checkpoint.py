import errno
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import dpplc
from dpplc.errors import ConvergenceWarning, Error
from dpplc.features.scaling import learn_scaling
from dpplc.fitting import checkpoint, defaults, parsed, readable, training
from dpplc.fitting.progress import PosteriorWatcher
from dpplc.learning.forest import parses, search
from dpplc.rowstore import preparation
from dpplc.storage.container import read_container, write_container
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
    finished = [name for name in content["values"] if f"plan of {{name}}" in content["values"]]
    running = [state for chains in content["chains"].values() for state in chains.values()]
    if len(finished) >= {after} and any(2 < state["n_sweeps"][0] < 60 for state in running):
        os.kill(os.getpid(), signal.SIGKILL)

checkpoint.write_container = write_and_die
checkpoint._GAP_SHARES, checkpoint._SAVING_SHARES = (0, 0), (1e9, 1e9)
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
    ids = more.get("group_ids")
    np.testing.assert_array_equal(resumed.predict_proba(X, ids), unbroken.predict_proba(X, ids))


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


def test_a_finished_fit_is_not_drawn_again_even_with_no_seed(tmp_path):
    options = QUICK | {"random_state": None, "checkpoint": tmp_path / "run"}
    options["checkpoint"].touch()
    first = dpplc.fit(*wedge(300), **options)
    # Under another seed, anything that was drawn again would differ.
    path = options["checkpoint"]
    write_container(path, "checkpoint", read_container(path, "checkpoint") | {"seed": "0"})
    assert_same_fit(dpplc.fit(*wedge(300), **options), first)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda X, y: {"X": np.where(X[150, 2] == X, 0, X)}, "other data"),
        (lambda X, y: {"X": 2 * X}, "other data"),
        (lambda X, y: {"X": X[:, 1:]}, "other columns"),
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


def test_a_resumed_fit_keeps_its_choices_though_the_defaults_have_changed(tmp_path, monkeypatch):
    X, y = wedge(400)
    options = {"n_parses": 2, "n_warmup": 10, "n_jobs": 1, "random_state": 0}
    unbroken = dpplc.fit(X, y, **options)
    unbroken.compact()  # drawn now, under the present defaults
    with interrupt_at(posterior=2, sweep=20), pytest.warns(ConvergenceWarning, match="interrupted"):
        dpplc.fit(X, y, checkpoint=tmp_path / "run", **options)
    monkeypatch.setattr(preparation, "learn_scaling", lambda X, *_: learn_scaling(X + 1))
    monkeypatch.setattr(parsed, "tree_parses", None)
    monkeypatch.setattr(readable, "readable_tree", None)
    monkeypatch.setattr(defaults, "overruled", lambda plan, _: replace(plan, n_draws=1))
    resumed = dpplc.fit(X, y, checkpoint=tmp_path / "run", **options)
    assert_same_fit(resumed, unbroken)
    assert_same_fit(resumed.compact(), unbroken.compact())
    np.testing.assert_array_equal(resumed.predict_proba(X), unbroken.predict_proba(X))


def test_a_checkpoint_of_format_1_resumes(tmp_path):
    content = read_container(FIXTURE, "checkpoint")
    finished = content["values"]["parse 1, class 2"]["log_likelihood"]
    begun = content["chains"]["parse 2, class 2"]["0"]["log_likelihood"]
    first, second = fit_fixture(shutil.copy(FIXTURE, tmp_path)).posteriors
    np.testing.assert_array_equal(first.log_likelihood, finished)
    assert 0 < len(begun) < second.log_likelihood.size == finished.size
    np.testing.assert_array_equal(second.log_likelihood[0, : len(begun)], begun)


def test_a_full_disk_warns_once_and_the_fit_goes_on_to_save_when_it_can(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_SAVING_SHARES", (1e9, 1e9))
    fsync, failures = os.fsync, iter(range(3))

    def full_at_first(file):
        if next(failures, None) is not None:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(file)

    monkeypatch.setattr(os, "fsync", full_at_first)
    options = QUICK | {"checkpoint": tmp_path / "run"}
    with pytest.warns(UserWarning, match="run: No space left.*The fit goes on") as heard:
        first = dpplc.fit(*wedge(200), **options)
    assert sum("No space" in str(warning.message) for warning in heard) == 1
    monkeypatch.setattr(training, "draw_posterior", None)
    assert_same_fit(dpplc.fit(*wedge(200), **options), first)


@pytest.mark.parametrize("n_grown", [2, 23])
def test_a_stopped_search_goes_on_from_its_last_tree(tmp_path, monkeypatch, n_grown):
    X = wedge(800, 3)[0]
    y = (np.hypot(X[:, 0], X[:, 1]) > 1) ^ (X[:, 0] * X[:, 2] > 0)
    options, grown, grow = QUICK | {"n_parses": 4, "n_jobs": 1}, [], parses._Tree.grow

    def grow_or_stop(tree, sizes):
        grown.append(tree)
        if len(grown) == stop_at:
            raise KeyboardInterrupt
        grow(tree, sizes)

    monkeypatch.setattr(parses._Tree, "grow", grow_or_stop)
    stop_at = None
    unbroken, n_steps = dpplc.fit(X, y, **options), len(grown)
    stop_at = n_steps + n_grown + 1
    with pytest.raises(KeyboardInterrupt):
        dpplc.fit(X, y, checkpoint=tmp_path / "run", **options)
    monkeypatch.setattr(search, "fit_terms", None)
    resumed = dpplc.fit(X, y, checkpoint=tmp_path / "run", **options)
    assert len(grown) == 2 * n_steps + 1
    assert_same_fit(resumed, unbroken)
    np.testing.assert_array_equal(resumed.predict_proba(X), unbroken.predict_proba(X))
    assert not [
        key for key in read_container(tmp_path / "run", "checkpoint")["values"] if "/" in key
    ]
