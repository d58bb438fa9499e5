"""dpplc.h, and the functions behind it, as a caller that is not Cython sees them."""

import ctypes
import re
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import lapack

import dpplc
from dpplc import capi
from tests.support.runtimes import compile_c

OK, BAD_ARGUMENT = 0, 1
SIGNATURES = {name: repr(capsule).split('"')[1] for name, capsule in capi.__pyx_capi__.items()}


def compile_with_header(output, source, *flags, language="c"):
    output.with_suffix(".c").write_text(source)
    folders = ["-isystem", sysconfig.get_path("include"), "-I", dpplc.get_include()]
    compile_c(output, *folders, *flags, output.with_suffix(".c"), language=language)


@pytest.mark.parametrize("language", ["c", "c++"])
def test_the_header_declares_and_loads_each_function_as_it_is_compiled(language, tmp_path):
    checks = (
        f"{{ {signature.replace('(', '(*f)(', 1)} = {name}; (void)f; }}"
        for name, signature in SIGNATURES.items()
    )
    source = f'#include "dpplc.h"\nvoid check(void) {{ {" ".join(checks)} }}\n'
    compile_with_header(tmp_path / "check.o", source, "-c", language=language)
    header = Path(dpplc.get_include(), "dpplc.h").read_text()
    assert set(re.findall(r"DPPLC_LOAD\((dpplc_\w+)\)", header)) == SIGNATURES.keys()


@pytest.mark.skipif(sys.platform == "win32", reason="a DLL must be linked against Python")
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("API_VERSION 1", "API_VERSION 99", "version 99 of dpplc's C API"),
        ("dpplc_uniform", "dpplc_later", "has no dpplc_later"),
    ],
)
def test_import_dpplc_refuses_a_dpplc_that_does_not_match(old, new, message, tmp_path):
    header = Path(dpplc.get_include(), "dpplc.h").read_text().replace(old, new)
    source = header + "int load(void) { return import_dpplc(); }\n"
    unlinked = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    compile_with_header(tmp_path / "loader.so", source, "-shared", "-fPIC", *unlinked)
    with pytest.raises(ImportError, match=message):
        ctypes.PyDLL(str(tmp_path / "loader.so")).load()


def change(name, L, x):
    """Call dpplc_cholesky_NAME on L's memory as it lies."""
    name, get = f"dpplc_cholesky_{name}", ctypes.pythonapi["PyCapsule_GetPointer"]
    get.restype, get.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
    kind = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_ssize_t)
    function = kind(get(capi.__pyx_capi__[name], SIGNATURES[name].encode()))
    return function(L.ctypes, np.array(x, float).ctypes, len(x))


@pytest.mark.parametrize("name", ["update", "downdate"])
@pytest.mark.parametrize("d", [2, 7])
def test_a_row_major_factor_is_refused_and_what_dpotrf_leaves_is_not(name, d):
    rng = np.random.default_rng(d)
    root, x = rng.normal(size=(d, d + 5)), 0.1 * rng.normal(size=d)
    matrix = root @ root.T
    row_major = np.linalg.cholesky(matrix).copy("C")
    assert change(name, row_major, x) == BAD_ARGUMENT
    assert np.array_equal(row_major, np.linalg.cholesky(matrix))

    expected = np.linalg.cholesky(matrix + (1 if name == "update" else -1) * np.outer(x, x))
    for clean in (False, True):
        factor, _ = lapack.dpotrf(matrix, lower=True, clean=clean)
        assert change(name, factor, x) == OK
        np.testing.assert_allclose(np.tril(factor), expected, atol=1e-12)
        assert np.array_equal(np.triu(factor, 1), np.triu(matrix, 1) * (not clean))


def test_a_factor_that_becomes_diagonal_under_what_dpotrf_left_still_works():
    factor, _ = lapack.dpotrf([[4.0, 1], [1, 4.25]], lower=True, clean=False)
    assert change("downdate", factor, [1, 1]) == OK
    np.testing.assert_allclose(np.tril(factor), np.diag(np.sqrt([3, 3.25])), atol=1e-300)
    assert change("update", factor, [1, 1]) == OK
    np.testing.assert_allclose(np.tril(factor), [[2, 0], [0.5, 2]])
