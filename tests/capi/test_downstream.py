"""Builds other projects' extensions against the installed wheel, and runs them."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from scipy.special import log_ndtr

import dpplc
from dpplc import capi
from tests.support.examples import example
from tests.support.runtimes import cells_of, compile_c

PACKAGE = Path(dpplc.__file__).parent
REBUILD = f"ImportError: .*version 99 of dpplc's C API.* has version {capi.API_VERSION}. Rebuild"


@dataclass(frozen=True)
class Project:
    folder: Path
    site: Path

    def python(self, *arguments, check=True, **environment):
        environment = os.environ | {"PYTHONPATH": str(self.site)} | environment
        command = [sys.executable, *arguments]
        done = subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def evaluate(self, expression, modules="probit, native", **environment):
        imports = f"import ctypes, json, numpy as np, dpplc, {modules}"
        script = f"{imports}; print(json.dumps({expression}))"
        return json.loads(self.python("-c", script, **environment).stdout)

    def build(self):
        self.python("setup.py", "build_ext", "--inplace", "--force", CFLAGS="-O0", CXXFLAGS="-O0")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder that holds the installed wheel. In a checkout, the wheel is built first."""
    if not (PACKAGE / "capi.pyx").exists():
        return PACKAGE.parent
    fcntl = pytest.importorskip("fcntl")
    folder = tmp_path_factory.mktemp("site")
    # The checkout's build folder saves compiling again, and parallel tests share it.
    with (PACKAGE.parent / "setup.py").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        options = ("--wheel", "--no-isolation", "--skip-dependency-check", "--outdir", folder)
        Project(folder, folder).python("-m", "build", *options, PACKAGE.parent)
    (wheel,) = folder.glob("dpplc-*.whl")
    assert "-cp311-abi3-" in wheel.name or sysconfig.get_config_var("Py_GIL_DISABLED")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="module")
def project(site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project") / "downstream"
    shutil.copytree(Path(__file__).with_name("downstream"), folder)
    project = Project(folder, site)
    project.build()
    assert Path(project.evaluate("dpplc.__file__")).is_relative_to(site)
    return project


def test_the_wheel_has_what_other_projects_need_and_no_private_pxd(site):
    package = site / "dpplc"
    for name in ("include/dpplc.h", "capi.pyi", "py.typed", "export/scorer.h"):
        assert (package / name).is_file(), name
    assert list(package.rglob("*.pxd")) == [package / "capi.pxd"]


@pytest.mark.parametrize("module", ["probit", "native"], ids=["Cython", "C++"])
def test_a_sampler_built_from_the_kernels_has_the_exact_posterior(module, project):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 2)) @ [[1, 0.6], [0, 0.8]]
    y, sigma = X @ [1, -0.7] + rng.normal(size=150) > 0, 0.3
    np.savez(project.folder / "data", X=X, y=y)
    sampled = f"{module}.sample(*np.load('data.npz').values(), {sigma}, 40_100).tolist()"
    draws = np.array(project.evaluate(sampled))[100:]

    def statistics(w):
        return np.column_stack([w, w**2, w.prod(axis=1)])

    grid = np.stack(np.meshgrid(*[np.linspace(-1.5, 1.5, 101)] * 2), axis=-1).reshape(-1, 2)
    log_density = log_ndtr(grid @ X.T * (2 * y - 1)).sum(1) - (grid**2).sum(1) / (2 * sigma**2)
    exact = np.average(statistics(grid), axis=0, weights=np.exp(log_density))
    batches = statistics(draws).reshape(100, -1, 5).mean(axis=1)
    assert np.all(np.abs(batches.mean(axis=0) - exact) < 4 * batches.std(axis=0) / 10)


def test_c_plus_plus_scores_rows(project):
    case = example("numeric")
    case.model.save(project.folder / "numeric")
    np.save(project.folder / "rows", cells_of(capi.Scorer(case.model), case.rows))
    scored = "native.score(dpplc.capi.Scorer(dpplc.load('numeric')), np.load('rows.npy')).tolist()"
    np.testing.assert_allclose(project.evaluate(scored), case.probabilities(), atol=1e-6)


def test_wrong_calls_are_reported(project):
    assert project.evaluate("probit.misuse()") == [True] * 9


@pytest.mark.memory
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="counts calls to glibc's allocator")
@pytest.mark.parametrize("name", ["compact-numeric", "terms-of-many-classes"])
def test_scoring_a_row_allocates_nothing(name, project):
    counter, case = project.folder / "counter.so", example(name)
    compile_c(counter, "-shared", "-fPIC", project.folder / "count_allocations.c")
    case.model.save(project.folder / "model")
    scorer = "dpplc.capi.Scorer(dpplc.load('model'))"
    address = "ctypes.cast(ctypes.CDLL(None).allocations, ctypes.c_void_p).value"
    cells = cells_of(capi.Scorer(case.model), case.rows)[-1]
    row = f"np.array({list(map(str, cells))}, float)"
    probabilities, in_scoring, in_new_stream = project.evaluate(
        f"probit.score_counting({scorer}, {row}, {address})", LD_PRELOAD=str(counter)
    )
    np.testing.assert_allclose(probabilities, case.probabilities()[-1], atol=1e-6)
    assert (in_scoring, in_new_stream) == (0, 1)


def test_a_module_built_against_the_release_runs_and_another_version_does_not(site, tmp_path):
    project = Project(shutil.copytree(Path(__file__).with_name("released"), tmp_path / "old"), site)
    project.build()
    assert project.evaluate("caller.first_normal(7)", "caller") == capi.normal(1, seed=7)[0]

    header = project.folder / "dpplc.h"
    header.write_text(header.read_text().replace("API_VERSION 1", "API_VERSION 99"))
    project.build()
    assert re.search(REBUILD, project.python("-c", "import caller", check=False).stderr)
