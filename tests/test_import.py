"""Importing dpplc loads no optional package and changes no global state."""

import json
import subprocess
import sys

import pytest

import dpplc
from tests.support.examples import example

OPTIONAL = {
    *("arviz", "dask", "distributed", "duckdb", "matplotlib", "onnx", "onnxruntime", "pandas"),
    *("polars", "pyarrow", "python_calamine", "sklearn", "IPython"),
}

IMPORT = """
import decimal, gc, json, locale, logging, multiprocessing, os, random, signal, sys, threading
import warnings
import numpy, scipy.linalg, scipy.special, threadpoolctl

def state():
    return {
        "environment": dict(os.environ),
        "path": (sys.path, os.getcwd()),
        "hooks": (sys.excepthook, sys.stdout, sys.stderr, warnings.showwarning),
        "warnings": warnings.filters,
        "logging": (logging.root.level, logging.root.handlers),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "threads": (threading.active_count(), sorted(map(repr, threadpoolctl.threadpool_info()))),
        "processes": multiprocessing.get_start_method(allow_none=True),
        "random": (random.getstate(), numpy.random.get_state()[1].tolist()),
        "numpy": (numpy.geterr(), numpy.get_printoptions(), scipy.special.geterr()),
        "subnormals": sys.float_info.min / 2,
        "interpreter": (sys.getrecursionlimit(), gc.isenabled(), sys.getswitchinterval()),
        "text": (locale.setlocale(locale.LC_ALL), decimal.getcontext()),
    }

before = {name: repr(value) for name, value in state().items()}
loaded = set(sys.modules)
from dpplc import *
light = list(sys.modules.keys() - loaded)
import dpplc.capi, dpplc.cli
changed = [name for name, value in state().items() if repr(value) != before[name]]
print(json.dumps({"changed": changed, "light": light, "all": list(sys.modules)}))
"""

WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[2:]))
import dpplc, numpy
X = numpy.random.default_rng(0).normal(size=(40, 2))
model = dpplc.fit(X, X[:, 0] > 0, n_parses=1)
model.export(sys.argv[1] + ".c")
model.save(sys.argv[1])
print(dpplc.load(sys.argv[1]).predict([[9, 0], [-9, 0]]))
"""


@pytest.fixture(scope="module")
def imported():
    return json.loads(subprocess.check_output([sys.executable, "-c", IMPORT]))


def test_no_optional_package_is_loaded(imported):
    assert not OPTIONAL & set(imported["all"])


def test_the_slow_parts_of_required_packages_wait_until_needed(imported):
    slow = {"narwhals", "tqdm", "scipy.stats", "scipy.optimize", "scipy.sparse", "scipy.spatial"}
    slow |= {"joblib", "psutil"}
    assert not slow & set(imported["light"])


def test_reading_a_short_prediction_and_a_fit_under_a_limit_do_not_import_joblib(tmp_path):
    (tmp_path / "rows.csv").write_text("a,b\n1,2\n3,4\n")
    dpplc.fit([[0, 1], [1, 0]] * 10, [0, 1] * 10, n_parses=1).save(tmp_path / "model")
    code = "import sys, dpplc; dpplc.load('model').predict(dpplc.read_table('rows.csv'))"
    code += "; dpplc.fit([[0], [1]] * 10, [0, 1] * 10, n_parses=1, memory_limit='120MB')"
    code += "; assert 'joblib' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_no_global_state_changes(imported):
    assert imported["changed"] == []


def test_fitting_saving_and_exporting_need_no_extra(tmp_path):
    command = [sys.executable, "-c", WITHOUT_EXTRAS, tmp_path / "model", *OPTIONAL]
    assert subprocess.check_output(command, text=True).strip() == "[ True False]"


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(dpplc.Error, match=r"ONNX needs onnx.*dpplc\[onnx\]"):
        example("numeric").model.export(tmp_path / "model.onnx")
