"""What only tells rows apart is not learned, and no file names it."""

import pickle

import numpy as np
import pandas as pd
import pytest

import dpplc
from dpplc.readers.inputs import as_table
from dpplc.storage.container import read_container
from tests.support.examples import quick_fit

X, NOISE = np.random.default_rng(0).normal(size=(2, 600))
Y = X + NOISE > 0
MAILS = np.array([f"person{k}@clinic.example" for k in range(600)], object)
MAILS[:20], MAILS[20:23] = "unknown", "thrice@clinic.example"
WAYS = {
    "tree": {},
    "scorecard": {"parser": "scorecard"},
    "separable": {"parser": "separable"},
    "groups": {"group_ids": np.arange(600) % 3},
    "disk": {"memory_limit": "200MB"},
    "counts": {"sample_weight": 1 + np.arange(600) % 4, "weight_kind": "counts"},
}


def everything_written(folder, rows, y, **options):
    model = quick_fit(rows, y, checkpoint=folder / "checkpoint", **options)
    model.save(folder / "model")
    for suffix in ("sql", "c", "json", "onnx"):
        model.export(folder / f"model.{suffix}")
    opened = [
        repr(read_container(folder / kind, kind)).encode() for kind in ("model", "checkpoint")
    ]
    return b"".join(
        [*opened, pickle.dumps(model), *(p.read_bytes() for p in folder.glob("model*"))]
    )


@pytest.mark.parametrize("way", WAYS)
def test_no_file_names_a_level_that_one_row_had(way, tmp_path):
    written = everything_written(tmp_path, {"mail": MAILS, "x": X}, Y, **WAYS[way])
    assert b"unknown" in written and b"thrice" in written
    assert b"person" not in written


def test_min_level_count_sets_how_rare_a_named_level_may_be(tmp_path):
    assert b"thrice" not in everything_written(
        tmp_path, {"mail": MAILS, "x": X}, Y, min_level_count=4
    )


def test_a_pair_that_one_row_had_leaves_no_trace():
    rng = np.random.default_rng(0)
    a, b = rng.integers(4, size=(2, 3000))
    c = rng.integers(600, size=3000)
    rows = pd.DataFrame({"a": a, "b": b, "c": c, "d": rng.integers(300, size=3000)}).astype(
        "category"
    )
    state = quick_fit(rows, (a + b) % 2 + rng.normal(0, 0.5, 3000) > 0.5)._state
    terms, codes = state.terms, state.scaled(as_table(rows)).astype(float)
    (t,) = np.flatnonzero((np.sort(terms.sources) == [2, 3]).all(axis=1))
    own = codes[:, terms.sources[t]]
    keys, counts = np.unique(own[own.min(axis=1) >= 0] @ [1, 2**21], return_counts=True)
    is_stored = np.isin(keys, terms.keys[slice(*terms.starts[t : t + 2])])
    assert np.array_equal(is_stored, counts > 1) and is_stored.any()


@pytest.mark.filterwarnings("ignore:Skipped")
def test_no_file_holds_a_skipped_line(tmp_path):
    lines = (f"{x:.3f},{int(y)}\n" for x, y in zip(X, Y, strict=True))
    (path := tmp_path / "rows.csv").write_text("Prepared for Dr Quill\n\nx,y\n" + "".join(lines))
    assert b"Quill" not in everything_written(tmp_path, path, "y")


SERIALS = {
    "counted": np.arange(1, 601),
    "skipping": 10**6 + np.cumsum(np.random.default_rng(1).integers(1, 9, 600)),
    "two runs": np.r_[1:301, 90_001:90_301],
}


@pytest.mark.parametrize("way", ["tree", "groups", "disk", "file"])
@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize("name", SERIALS)
def test_a_serial_number_is_left_out_in_any_order(name, is_shuffled, way, tmp_path):
    order = np.argsort(Y, kind="stable")
    rows = pd.DataFrame({"id": SERIALS[name], "x": X[order], "y": Y[order]})
    rows = rows.sample(frac=1, random_state=0) if is_shuffled else rows
    if way == "file":
        rows.to_csv(rows := tmp_path / "rows.csv", index=False)
    with pytest.warns(dpplc.IdentifierWarning, match="Left out 'id'.*serial number"):
        assert quick_fit(rows, "y", n_parses=1, **WAYS.get(way, {})).feature_names == ("x",)


@pytest.mark.filterwarnings("error::dpplc.DataWarning")
@pytest.mark.parametrize(
    "values",
    [
        np.arange(600.0),
        np.arange(1500, 2100),
        np.random.default_rng(0).choice(10**5, 600, replace=False),
        np.arange(600) // 2,
    ],
    ids=["floats", "years", "thinly spread", "repeated"],
)
def test_what_may_be_a_measurement_is_kept(values):
    assert quick_fit({"v": values, "x": X}, Y, n_parses=1).feature_names == ("v", "x")


def test_a_toy_tables_only_column_is_kept_and_so_is_one_that_is_declared(tmp_path):
    model = quick_fit({"x": np.arange(100)}, np.arange(100) > 49)
    assert model.predict({"x": [10, 90]}).tolist() == [False, True]
    pd.DataFrame({"id": range(600), "x": X, "y": Y}).to_csv(
        path := tmp_path / "rows.csv", index=False
    )
    assert quick_fit(dpplc.read_table(path, number="id"), "y").feature_names == ("id", "x")
