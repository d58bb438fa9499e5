"""Imports point only up the list of layers, and optional packages stay in their own corners."""

import ast
import re
from pathlib import Path

import pytest

import dpplc

PACKAGE = Path(dpplc.__file__).parent
LAYERS = [
    {"errors", "arrays", "options", "seeds", "threads", "headers"},
    {"_core"},
    {"tables"},
    {"parsing", "posterior"},
    {"sampling", "diagnostics"},
    {"model"},
    {"fitting", "storage", "plots", "export", "capi", "_capi_arguments", "_capi_arrays"},
    {"estimator", "distributed"},
    {"cli", "__main__", "__init__"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
# Entry points that delegate to a later layer, by an import inside the function.
DELEGATIONS = {
    ("posterior.py", "dpplc.diagnostics"),  # Posterior.to_arviz
    ("model/model.py", "dpplc.storage.models"),  # Model.save, and pickling
    ("model/model.py", "dpplc.export"),  # Model.export
    ("model/model.py", "dpplc.fitting.adapt"),  # Model.adapt
    ("model/model.py", "dpplc.distributed.prediction"),  # Dask input to predict
    ("fitting/sources.py", "dpplc.distributed.loading"),  # Dask input to fit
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
        elif isinstance(node, ast.ImportFrom) and node.module == "dpplc":
            yield from ((f"dpplc.{alias.name}", node in lazy) for alias in node.names)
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


def test_imports_point_up_but_for_the_named_delegations():
    downward = {
        (file, module, lazy)
        for file, module, lazy in IMPORTS
        if module.startswith("dpplc.")
        and not module.endswith("__version__")
        and DEPTH.get(module.split(".")[1], len(LAYERS) - 1) > DEPTH[part_of(file)]
    }
    assert downward == {(file, module, True) for file, module in DELEGATIONS}


@pytest.mark.parametrize(
    ("importer", "forbidden"),
    [("model/", "dpplc.sampling"), ("sampling/reference/", "dpplc._core")],
)
def test_what_must_stay_apart(importer, forbidden):
    assert [i for i in IMPORTS if i[0].startswith(importer) and i[1].startswith(forbidden)] == []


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
