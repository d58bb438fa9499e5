import platform
import warnings
from pathlib import Path

import pytest

from dpplc._core.kernels import cpu
from tests.support.runtimes import compile_c

KERNELS = sorted(Path(cpu.__file__).with_name("simd").glob("*.c"))


@pytest.fixture
def environment(monkeypatch):
    before = cpu.current_path()
    monkeypatch.delenv("DPPLC_VECTOR_PATH", raising=False)
    yield monkeypatch
    monkeypatch.undo()
    cpu.use_path(before)


@pytest.mark.skipif(platform.system() != "Linux", reason="reads /proc/cpuinfo")
def test_the_paths_are_those_that_the_system_reports():
    is_x86 = platform.machine() == "x86_64"
    flags = set(Path("/proc/cpuinfo").read_text().split()) if is_x86 else set()
    needs = {
        "scalar": set(),
        "portable": set(),
        "avx2": {"avx2", "fma"},
        "avx512": {"avx512f", "avx512dq", "avx512vl", "avx512bw"},
    }
    assert tuple(path for path, needed in needs.items() if needed <= flags) == cpu.PATHS


def test_the_widest_path_is_used_unless_another_is_named(environment):
    environment.setenv("DPPLC_VECTOR_PATH", "scalar")
    cpu.choose_path()
    assert cpu.current_path() == "scalar"
    environment.setenv("DPPLC_VECTOR_PATH", "sse9")
    with pytest.warns(RuntimeWarning, match="ignored.*'sse9'"):
        cpu.choose_path()
    assert cpu.current_path() == cpu.PATHS[-1]


def test_a_build_without_vectors_says_that_it_is_slow_unless_that_is_asked_for(environment):
    environment.setattr(cpu, "PATHS", ("scalar",))
    with pytest.warns(RuntimeWarning, match="MSVC.*slower"):
        cpu.choose_path()
    environment.setenv("DPPLC_VECTOR_PATH", "scalar")
    with warnings.catch_warnings(action="error"):
        cpu.choose_path()


@pytest.mark.skipif(not KERNELS, reason="wheels have no sources")
def test_the_scalar_path_is_the_plain_c_that_msvc_takes(tmp_path):
    flags = ["-fsyntax-only", "-Wvla", "-Wno-unused", "-Wno-missing-braces"]
    for source in KERNELS:
        compile_c(tmp_path / "none", *flags, "-DDP_PATH=scalar", "-DDP_LANES=1", source)
