"""Imports point only up the list of layers, and optional packages stay in their own corners."""

import ast
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import dpplc

PACKAGE = Path(dpplc.__file__).parent
LAYERS = [
    {
        "errors",
        "options",
        "seeds",
        "threads",
        "memory",
        "chunks",
        "invariants",
        "pickling",
        "array_types",
    },
    {"_core/kernels"},
    {"_core/mcmc"},
    {"_core/trees"},
    {"features"},
    {"readers"},
    {"predictor"},
    {"sampling"},
    {"learning"},
    {"rowstore"},
    {"storage"},
    {"export"},
    {"model"},
    {"plots", "capi", "_capi_arguments", "_capi_arrays"},
    {"fitting"},
    {"distributed", "estimator"},
    {"cli", "__main__", "__init__"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
# Entry points that delegate to a later layer, by an import inside the function.
DELEGATIONS = {
    ("model/model.py", "dpplc.fitting.adapt"),  # Model.adapt
    ("model/model.py", "dpplc.distributed.prediction"),  # Dask input to predict
    ("rowstore/loading.py", "dpplc.distributed.loading"),  # Dask input to fit
}


def imports_of(path):
    """Yield each module imported, and whether that happens inside a function."""
    text = path.read_text(encoding="utf-8")
    if path.suffix != ".py":
        for indent, module in re.findall(r"^( *)(?:from|c?import) ([\w.]+)", text, re.MULTILINE):
            yield module, bool(indent)
        return
    tree = ast.parse(text)
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    lazy = {node for function in functions for node in ast.walk(function)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, node in lazy) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module in ("dpplc", "dpplc.sampling"):
            yield from ((f"{node.module}.{alias.name}", node in lazy) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield node.module, node in lazy


IMPORTS = [
    (path.relative_to(PACKAGE).as_posix(), module, lazy)
    for path in PACKAGE.rglob("*")
    if path.suffix in (".py", ".pyx", ".pxd", ".pxi")
    for module, lazy in imports_of(path)
]


def part_of(file):
    return re.split(r"[/.]", file)[0]


def depth_of(name):
    """The layer of a file or a module of the package. A public name counts as the last."""
    parts = re.split(r"[/.]", name.removeprefix("dpplc."))
    return DEPTH.get("/".join(parts[:2]), DEPTH.get(parts[0], len(LAYERS) - 1))


def test_every_module_has_a_layer():
    assert {part_of(file) for file, _, _ in IMPORTS} <= set(map(part_of, DEPTH))


def test_imports_point_up_but_for_the_named_delegations():
    downward = {
        (file, module, lazy)
        for file, module, lazy in IMPORTS
        if module.startswith("dpplc.")
        and not module.endswith("__version__")
        and depth_of(module) > depth_of(file)
    }
    assert downward == {(file, module, True) for file, module in DELEGATIONS}


@pytest.mark.parametrize(
    ("importer", "forbidden"),
    [
        ("features/", "dpplc.readers"),
        ("sampling/reference/", "dpplc._core"),
        ("predictor/", ("dpplc.sampling", "dpplc._core.mcmc")),
        ("export/", ("dpplc.sampling", "dpplc.learning")),
    ],
)
def test_what_must_stay_apart(importer, forbidden):
    assert [i for i in IMPORTS if i[0].startswith(importer) and i[1].startswith(forbidden)] == []


def test_a_model_reads_draws_but_imports_no_sampler():
    draws = {
        f"dpplc.sampling.{name}" for name in ("posterior", "consensus", "diagnostics", "averages")
    }
    imported = {module for file, module, _ in IMPORTS if part_of(file) == "model"}
    assert {m for m in imported if m.startswith(("dpplc.sampling", "dpplc._core.mcmc"))} <= draws
    code = "import sys, dpplc; dpplc.Model, dpplc.load; print(*sys.modules)"
    assert "_core.mcmc" not in subprocess.check_output([sys.executable, "-c", code], text=True)


def test_no_two_classes_share_a_name():
    sources = [path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".pyx", ".pxi")]
    text = "".join(path.read_text(encoding="utf-8") for path in sources)
    names = Counter(re.findall(r"^ *(?:cdef )?class _?(\w+)[(:]", text, re.MULTILINE))
    assert names
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize(
    ("package", "home"),
    [("sklearn", "estimator"), ("dask", "distributed"), ("distributed", "distributed")],
)
def test_heavy_packages_have_one_home(package, home):
    assert {part_of(file) for file, module, _ in IMPORTS if part_of(module) == package} <= {home}


def test_every_extension_has_a_stub():
    extensions = [path for path in PACKAGE.rglob("*") if path.suffix in (".so", ".pyd")]
    stubs = [path.with_name(part_of(path.name) + ".pyi") for path in extensions]
    assert stubs
    assert [stub for stub in stubs if not stub.exists()] == []
