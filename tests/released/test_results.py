"""Pickled results of every release open whole, though their classes have moved."""

import pickle
import pickletools
import subprocess
import sys

import dpplc
from tests.released.cases import FIXTURES
from tests.released.results import describe, make
from tests.released.test_stored import each, expected_of


@each("*.result")
def test_a_pickled_result_holds_what_it_did(path):
    result = pickle.loads(path.read_bytes())
    for copied in (result, pickle.loads(pickle.dumps(result))):
        assert repr(copied)
        found, expected = describe(path.stem, copied), expected_of(path)
        if path.stem in ("pieces", "diagnostics"):  # a later release may add fields
            found = [
                {key: now[key] for key in old} for now, old in zip(found, expected, strict=True)
            ]
        assert found == expected


@each("*.result")
def test_it_opens_before_the_package_is_imported(path):
    code = "import pickle, sys; pickle.load(sys.stdin.buffer)"
    subprocess.run([sys.executable, "-c", code], input=path.read_bytes(), check=True)


def test_a_new_pickle_names_no_module_but_the_package():
    data = pickle.dumps([result for name, result in make().items() if name != "functions"])
    texts = {text for _, text, _ in pickletools.genops(data) if isinstance(text, str)}
    assert {text for text in texts if text.startswith("dpplc")} == {"dpplc"}
    assert pickle.loads(data)


def test_a_pickled_table_can_be_fitted_and_predicted():
    table = pickle.loads((FIXTURES / "format-1/table.result").read_bytes())
    assert dpplc.fit(table, "ok", n_parses=1, random_state=0).predict(table).shape == (3,)
