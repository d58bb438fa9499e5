import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dpplc
from dpplc.errors import ConvergenceWarning, DataWarning, Error
from dpplc.rowstore import budget, preparation
from dpplc.rowstore.budget import Budget
from dpplc.rowstore.on_disk import DiskStore
from tests.support.large import (
    QUICK,
    acting_at,
    assert_same_draws,
    assert_same_fit,
    draw_from,
    draw_in_memory,
    grouped_blocks,
    interrupt_at,
    log_loss,
    wedge,
)

LIMITED = QUICK | {"memory_limit": "1GB"}


@pytest.fixture
def small_batches(monkeypatch):
    """Make a few thousand rows take many batches and blocks, most of them on disk."""
    monkeypatch.setattr(Budget, "batch_bytes", 20_000)
    monkeypatch.setattr(Budget, "block_cells", 4_000)
    monkeypatch.setattr(Budget, "resident_bytes", 30_000)


def messy_frame(n_rows):
    """Rows sorted by label, with text, gaps, and a category that only late rows have."""
    X, y = wedge(n_rows)
    frame = pd.DataFrame(X.astype(float).round(3), columns=list("abcd"))
    frame["colour"] = np.where(y & (X[:, 2] > 0), "red", np.where(X[:, 3] > 0, "green", "blue"))
    frame.loc[::50, "c"] = np.nan
    return frame.assign(label=np.array(["no", "yes"])[y]).sort_values("label", kind="stable")


@pytest.mark.parametrize(("resident_bytes", "n_threads"), [(0, 1), (30_000, 2), (10**9, 1)])
def test_the_disk_gives_the_draws_of_memory_on_the_same_blocks(tmp_path, resident_bytes, n_threads):
    blocks = grouped_blocks([900, 2, 0, 9000])
    with ExitStack() as files:
        store = DiskStore(blocks, resident_bytes, tmp_path, files)
        drawn = draw_from(store, n_chains=2, n_threads=n_threads, budget=budget.AMPLE)
    assert_same_draws(drawn, draw_in_memory(blocks, n_chains=2))


@pytest.mark.parametrize("name", ["rows.csv", "rows.csv.gz", "rows.parquet"])
def test_a_streamed_file_fits_as_it_does_in_memory(tmp_path, small_batches, name):
    frame, path = messy_frame(4000), tmp_path / name
    (frame.to_parquet if name.endswith("parquet") else frame.to_csv)(path, index=False)
    streamed, whole = dpplc.fit(path, "label", **LIMITED), dpplc.fit(path, "label", **QUICK)
    assert streamed.feature_names == whole.feature_names
    assert streamed.classes.tolist() == ["no", "yes"]
    assert streamed.posteriors[0].group_sizes.sum() == 4000
    codes = (frame["label"] == "yes").to_numpy(int)
    assert log_loss(streamed, frame, codes) == pytest.approx(
        log_loss(whole, frame, codes), rel=0.01
    )


@pytest.mark.parametrize("mode", ["r", "r+", "c"])
def test_a_memory_map_fits_as_its_array_does_and_keeps_its_changes(tmp_path, small_batches, mode):
    X, y = wedge(3000)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode=mode)
    if mode != "r":
        mapped[:, 3] = X[:, 3] = 7
    assert_same_fit(dpplc.fit(mapped, y, **LIMITED), dpplc.fit(X, y.tolist(), **LIMITED))
    np.testing.assert_array_equal(mapped, X)


@pytest.mark.parametrize("n_groups", [3, 200])
def test_groups_that_span_batches_keep_their_labelled_rows(small_batches, n_groups):
    X, y = wedge(3000)
    ids = pd.Series([f"site {row % n_groups:03}" for row in range(3000)], index=range(3000, 0, -1))
    labels = np.where(np.arange(3000) < 700, np.nan, y)
    ids.iloc[0] = "never labelled"
    with pytest.warns(DataWarning, match="700 rows with no label"):
        model = dpplc.fit(X, labels, group_ids=ids, n_chains=1, **LIMITED)
    sizes = ids.iloc[700:].value_counts().sort_index()
    assert list(model.group_ids) == sizes.index.tolist()
    assert model.posteriors[0].group_sizes.tolist() == sizes.tolist()


def test_the_survey_samples_early_and_late_rows_alike(small_batches, monkeypatch):
    monkeypatch.setattr(Budget, "survey_cells", 3000)
    rows = np.arange(20_000)
    scaling = dpplc.fit(rows[:, None] * 2, rows % 2, **LIMITED)._state.scaling
    assert scaling.center[0] == pytest.approx(20_000, abs=4 * 40_000 / np.sqrt(12 * 1000))


@pytest.mark.parametrize("n_labels", [2999, 3001, 10])
def test_labels_of_another_length_are_refused_with_both_lengths(small_batches, n_labels):
    with pytest.raises(Error, match=f"3,000 rows but y has {n_labels:,}"):
        dpplc.fit(wedge(3000)[0], wedge(n_labels)[1], **LIMITED)


def test_a_bad_cell_outside_the_survey_is_still_located(tmp_path, small_batches, monkeypatch):
    monkeypatch.setattr(Budget, "survey_cells", 500)
    frame = messy_frame(4000).astype({"b": object})
    frame.iloc[3500, 1] = "oops"
    frame.to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(Error, match=r"(?=.*'b')(?=.*oops)(?=.*line 3502)"):
        dpplc.fit(tmp_path / "rows.csv", "label", **LIMITED)


@pytest.mark.parametrize("n_rows", [1500, 2500])
def test_a_file_that_changes_between_passes_is_refused(tmp_path, monkeypatch, n_rows):
    path, prepare = tmp_path / "rows.csv", preparation._prepare

    def change_first(*arguments):
        messy_frame(n_rows).to_csv(path, index=False)
        return prepare(*arguments)

    messy_frame(2000).to_csv(path, index=False)
    monkeypatch.setattr(preparation, "_prepare", change_first)
    with pytest.raises(Error, match="changed while it was being read"):
        dpplc.fit(path, "label", **LIMITED)


def test_scratch_files_go_after_success_an_error_and_ctrl_c(tmp_path, small_batches, monkeypatch):
    files, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **k: files.append(make(**k)) or files[-1])
    X, y = wedge(3000)
    options = LIMITED | {"scratch_dir": tmp_path, "n_draws": 50}
    dpplc.fit(X, y, **options)
    with acting_at(lambda _: 1 / 0, sweep=1), pytest.raises(ZeroDivisionError):
        dpplc.fit(X, y, **options)
    with interrupt_at(sweep=7), pytest.warns(ConvergenceWarning, match="interrupted"):
        dpplc.fit(X, y, **options)
    assert len(files) >= 6
    assert all(file.closed for file in files)
    assert list(tmp_path.iterdir()) == []


PEAK = """
import sys
import numpy as np
import dpplc

X, y = (np.load(path, mmap_mode="r") for path in sys.argv[1:])
brief = {"n_parses": 1, "max_groups": 2, "sampler": "paper", "n_warmup": 0, "n_draws": 1}
model = dpplc.fit(X, y, memory_limit="125MB", **brief)
assert model.posteriors[0].group_sizes.sum() == len(y)
print(*[line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")])
"""


@pytest.mark.memory
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_a_file_of_four_times_the_limit_fits_under_it(tmp_path):
    X, y = wedge(100_000, 20)
    paths = tmp_path / "X.npy", tmp_path / "y.npy"
    np.lib.format.open_memmap(paths[0], "w+", float, (3_200_000, 20)).reshape(32, -1, 20)[:] = X
    np.save(paths[1], np.tile(y, 32).astype(np.int8))
    try:
        assert paths[0].stat().st_size > 4 * 125e6
        root = Path(__file__).parents[2]
        peak = subprocess.check_output([sys.executable, "-Wignore", "-c", PEAK, *paths], cwd=root)
    finally:
        paths[0].unlink()
    assert int(peak) * 1024 < 125e6


PEAK_OF_FILE = """
import sys, dpplc
dpplc.fit(sys.argv[1], -1, memory_limit="120MB", n_jobs=16, n_warmup=0, n_draws=1, random_state=0)
print(*[line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")])
"""


@pytest.mark.memory
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize(("n_rows", "n_columns", "n_classes"), [(20_000, 100, 2), (80_000, 3, 6)])
def test_many_threads_keep_to_the_least_limit(n_rows, n_columns, n_classes, tmp_path):
    X, _ = wedge(n_rows, n_columns)
    y = np.floor(3 * np.sin(2 * X[:, 0]) * X[:, 1] + X[:, 2] + n_classes / 2).clip(0, n_classes - 1)
    np.savetxt(tmp_path / "rows.csv", np.column_stack([X, y]), "%.3g", ",")
    command = [sys.executable, "-Wignore", "-c", PEAK_OF_FILE, tmp_path / "rows.csv"]
    assert int(subprocess.check_output(command)) * 1024 < 120e6
