import copy
import datetime as dt
import json
import pickle
import pickletools
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dpplc
from dpplc.model.files import RECORDS
from dpplc.readers.inputs import as_table
from dpplc.storage import container
from dpplc.storage.records import stored_fields
from tests.support.examples import NAMES, Example, example, quick_fit
from tests.support.model_fuzzer import places, replaced, trial
from tests.support.posteriors import assert_same_compact
from tests.support.terms import terms_example

FIXTURES = Path(__file__).with_name("fixtures")
MEMBER = ("members", 0, 0)


def reloaded(model, folder):
    model.save(folder / "model.dpplc")
    return dpplc.load(folder / "model.dpplc")


@pytest.mark.parametrize("name", NAMES)
def test_a_reloaded_model_is_the_same_bit_for_bit(name, tmp_path):
    case = example(name)
    loaded = reloaded(case.model, tmp_path)
    assert case.probabilities(loaded).tobytes() == case.probabilities().tobytes()
    assert loaded.classes.dtype == case.model.classes.dtype
    assert str(loaded.summary()) == str(case.model.summary())
    loaded.save(tmp_path / "again.dpplc")
    assert (tmp_path / "again.dpplc").read_bytes() == (tmp_path / "model.dpplc").read_bytes()


@pytest.mark.parametrize(
    ("labels", "ids"),
    [
        (["no", "ja\n'é'"], ["7", "07", "😀\0", "\udc80"]),
        ([False, True], [-(2**63), 2**63 - 1, 2**53 + 1, 2**53]),
        (np.float32([0.1, 2]), [0.1, 1e300, -2.5, 5e-324]),
        (np.uint8([3, 200]), [("a", 1), ("a", 2), ("b", 1.5), ("c", dt.date(2020, 1, 1))]),
        (
            np.array(["2020", "2021"], "M8[D]"),
            pd.date_range("2020", periods=4, freq="7h", tz="CET"),
        ),
    ],
)
def test_odd_labels_and_group_ids_survive(labels, ids, tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 2))
    groups = [ids[row % 4] for row in range(40)]
    model = quick_fit(X, np.asarray(labels)[1 * (X[:, 0] > 0)], group_ids=groups)
    loaded = reloaded(model, tmp_path)
    assert repr((loaded.classes, loaded.group_ids)) == repr((model.classes, model.group_ids))
    assert np.array_equal(loaded.predict_proba(X, groups), model.predict_proba(X, groups))
    assert not np.array_equal(loaded.predict_proba(X, groups), loaded.predict_proba(X, "new"))


def test_a_pickled_estimator_holds_a_model_file_and_no_inner_class(tmp_path):
    case = example("numeric")
    estimator = dpplc.DPPLClassifier(n_parses=1, n_draws=12, n_warmup=12, random_state=0)
    rows = case.rows[3:]
    data = pickle.dumps(estimator.fit(rows, case.model.predict(rows)))
    estimator.model_.save(tmp_path / "model")
    assert (tmp_path / "model").read_bytes() in data
    texts = {text for _, text, _ in pickletools.genops(data) if isinstance(text, str)}
    modules = {text for text in texts if text.startswith("dpplc")}
    assert modules <= {"dpplc", "dpplc.estimator", "dpplc.storage.models"}
    for copied in (pickle.loads(data), copy.deepcopy(estimator)):
        assert np.array_equal(copied.predict_proba(rows), estimator.predict_proba(rows))


def fixture_case(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    rows = pd.DataFrame(expected["rows"])
    rows = rows.assign(**{name: pd.to_datetime(rows[name]) for name in expected["dates"]})
    return Example(dpplc.load(path), rows, expected["group_ids"]), expected


def known_rows(case, path):
    """Before format 3, a new level or a new gap was scored as a zero, which loading corrects."""
    encoding = case.model._state.encoding
    unknown = encoding.unknown_cells(encoding.align(as_table(case.rows))).values()
    is_corrected = path.parent.name in ("format-1", "format-2")
    rows = ~np.any([np.zeros(len(case.rows), bool), *unknown], axis=0) | (not is_corrected)
    assert rows.sum() >= 4
    return rows


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*/*.dpplc")), ids=lambda path: path.stem)
def test_a_fixture_predicts_as_when_it_was_written(path):
    case, expected = fixture_case(path)
    assert case.model.classes.tolist() == expected["classes"]
    rows = known_rows(case, path)
    expected = {name: np.array(expected[name])[rows] for name in ("probabilities", "compact")}
    # Vector paths round differently.
    np.testing.assert_allclose(case.probabilities()[rows], expected["probabilities"], atol=1e-5)
    assert_same_compact(case.model, case.probabilities(case.model.compact())[rows], expected)


@pytest.mark.parametrize("version", range(1, container.FORMAT_VERSION + 1))
def test_a_pickle_of_each_version_opens(version):
    folder = FIXTURES / f"format-{version}"
    case, expected = fixture_case(folder / "numeric.dpplc")
    model = pickle.loads((folder / "compact.pickle").read_bytes())
    rows = known_rows(case, folder / "compact.pickle")
    found = case.probabilities(model)[rows]
    np.testing.assert_allclose(found, np.array(expected["compact"])[rows], atol=1e-5)


def test_the_newest_fixtures_hold_every_record():
    paths = (FIXTURES / f"format-{container.FORMAT_VERSION}").glob("*.dpplc")
    contents = [container.read_container(path, "model") for path in paths]
    assert {name for where, name in places(contents) if where[-1] == "record"} == RECORDS.keys()


def test_the_manual_lists_every_record_with_its_fields():
    manual = (Path(__file__).parents[2] / "docs/development/file-format.md").read_text("utf-8")
    for name, kind in RECORDS.items():
        (row,) = (line for line in manual.splitlines() if line.startswith(f"| `{name}` |"))
        assert [field for field in stored_fields(kind) if f"`{field}`" not in row] == []


def with_first(value):
    def change(array):
        array.flat[0] = value
        return array

    return change


@pytest.mark.parametrize(
    ("name", "where", "change"),
    [
        ("numeric", (*MEMBER, "gate", "children"), with_first(0)),
        ("numeric", (*MEMBER, "gate", "children"), with_first(10**6)),
        ("numeric", (*MEMBER, "gate", "children"), with_first(-(2**31))),
        ("numeric", (*MEMBER, "gate", "directions"), lambda array: array[:, 1:]),
        ("numeric", (*MEMBER, "moments", "means"), with_first(np.nan)),
        ("numeric", (*MEMBER, "moments", "means"), lambda array: array.astype(float)),
        ("numeric", (*MEMBER, "moments", "factors"), lambda array: array[1:]),
        ("numeric", ("posteriors", 0, 0, "assignments"), with_first(10**6)),
        ("numeric", (*MEMBER, "gate"), lambda gate: None),
        ("numeric", (*MEMBER, "gate"), lambda gate: gate | {"record": "os.system"}),
        ("numeric", (*MEMBER, "gate"), lambda gate: gate | {"extra": 1}),
        ("numeric", ("scaling", "scale"), with_first(0)),
        ("numeric", ("classes",), lambda classes: classes[:1]),
        ("numeric", (), lambda model: model["scaling"]),
        ("separable", (*MEMBER, "gate", "groups"), with_first(10**6)),
        ("named-groups", (*MEMBER, "gate", "n_known"), lambda count: count + 1),
        ("named-groups", ("group_ids",), lambda ids: ids[1:]),
        # The fuzzer found these.
        ("mixed", ("encoding", "sources", 1, "levels"), lambda levels: ()),
        ("compact-numeric", ("posteriors", 0, 0, "group_sizes"), np.zeros_like),
        ("compact-numeric", ("cards", 0, "rules", "multipliers"), np.zeros_like),
        ("compact-numeric", ("cards", 0, "pieces"), lambda pieces: pieces.repeat(2)),
        ("named-groups", ("group_ids", 0), lambda group: np.zeros(2)),
    ],
)
def test_bad_content_behind_a_good_checksum_is_refused(name, where, change, tmp_path):
    path, where = tmp_path / "bad.dpplc", ("model", *where)
    example(name).model.save(path)
    content = container.read_container(path, "model")
    content = replaced(content, where, change(dict(places(content))[where]))
    container.write_container(path, "model", content)
    with pytest.raises(dpplc.Error, match=r"bad\.dpplc is not a valid dpplc model"):
        dpplc.load(path)


def test_fuzzed_files_are_refused_or_work():
    outcomes = Counter(map(trial, range(150)))
    assert outcomes.keys() == {"refused", "loaded"}


def test_fuzzed_files_with_terms_are_refused_or_work():
    assert {trial(seed, terms_example()) for seed in range(100)} == {"refused", "loaded"}


@pytest.mark.parametrize(
    ("where", "change"),
    [
        (("terms", "sources"), with_first(10**6)),
        (("terms", "starts"), lambda starts: starts + 1),
        (("terms", "keys"), np.flip),
        (("terms", "values"), lambda values: values[1:]),
        (("terms", "variances"), with_first(-1)),
        (("terms", "exposed"), lambda exposed: np.int32([[10**6, 0]])),
        (("compact", "members", 0, 0, "warp"), lambda warp: None),
        (("encoding", "features", 3, "indicated"), lambda codes: (99, *codes[1:])),
        (("compact", "cards", 0, "pieces"), lambda pieces: pieces + 1),
        (("compact", "cards", 0, "columns", "places"), lambda places: places + 50),
        (("terms", "means"), lambda means: means[1:]),
        (("assessment", "importances"), lambda importances: importances[1:]),
    ],
)
def test_bad_terms_behind_a_good_checksum_are_refused(where, change, tmp_path):
    path, where = tmp_path / "bad.dpplc", ("model", *where)
    terms_example().model.save(path)
    content = container.read_container(path, "model")
    content = replaced(content, where, change(dict(places(content))[where]))
    container.write_container(path, "model", content)
    with pytest.raises(dpplc.Error, match=r"bad\.dpplc is not a valid dpplc model"):
        dpplc.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path):
    resource = pytest.importorskip("resource")
    path = tmp_path / "model.dpplc"
    example("compact-numeric").model.save(path)
    old, larger = path.read_bytes(), example("mixed").model
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(dpplc.Error, match=r"Cannot write .*model\.dpplc"):
            larger.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == old
    assert list(tmp_path.iterdir()) == [path]


CAPPED_LOAD = """
import resource, sys, dpplc
load = dpplc.load
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**26, used + 2**26))
for path in sys.argv[1:]:
    try:
        load(path)
    except dpplc.Error as error:
        print(error)
"""


@pytest.mark.memory
@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_huge_files_are_refused_under_a_memory_cap(tmp_path):
    sizes = {"past": container.MAX_UNPACKED_BYTES + 1, "within": 2**30}
    for name, size in sizes.items():
        with (tmp_path / name).open("wb") as file:
            file.write(container.PREAMBLE.pack(container.MAGIC, 1, 10, size))
            file.truncate(size)
    command = [sys.executable, "-c", CAPPED_LOAD, *(tmp_path / name for name in sizes)]
    past, within = subprocess.check_output(command, text=True).splitlines()
    assert "past takes 8,589,934,593 bytes" in past
    assert "within: it does not fit in memory" in within
