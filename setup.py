"""Builds the extensions. Metadata and tool settings are in pyproject.toml.

Each ``.pyx`` under ``dpplc/`` is one extension. If ``dpplc/_core/kernels/simd/`` has a C file of
the same name, that file is compiled once for each vector path and linked in.
"""

import os
import shutil
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build import build
from setuptools.command.build_ext import build_ext

SIMD = Path("dpplc/_core/kernels/simd")
INCLUDE = [SIMD, Path("dpplc/include")]
SHARED_UTILITY = "dpplc._core._cyutility"
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fvisibility=hidden", "-Wno-unused-function"]
# No kernel reads the exception flags, and without this gcc cannot vectorise a clip on ARM.
# Python's own flags make signed sums wrap, which keeps loops over an int from being vectorised.
KERNEL_FLAGS = [*FLAGS, "-fno-trapping-math", "-fno-wrapv"]
# Free-threaded Python has no stable ABI.
LIMITED_API = not sysconfig.get_config_var("Py_GIL_DISABLED")

# Each path's float32 lanes and flags, in the order of paths.h.
PATHS = {
    "scalar": (1, []),
    "portable": (4, []),
    "avx2": (8, ["-mavx2", "-mfma"]),
    "avx512": (16, ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mfma"]),
}
CLANG_TARGETS = {"win-amd64": "x86_64-pc-windows-msvc", "win-arm64": "aarch64-pc-windows-msvc"}


class BuildPaths(build_ext):
    """Adds the compiler's flags, and the objects of each vector path.

    MSVC has no vector types, so it leaves the paths to clang. Without clang it builds only the
    scalar one.
    """

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()
        if self.editable_mode:
            # In the usual folders, not an installer's temporary ones, later builds find the work.
            usual = build(self.distribution)
            usual.ensure_finalized()
            self.build_lib, self.build_temp = usual.build_platlib, usual.build_temp

    def build_extensions(self) -> None:
        self.is_msvc = self.compiler.compiler_type == "msvc"
        self.clang = self.is_msvc and self.plat_name in CLANG_TARGETS and shutil.which("clang")
        self.paths = list(PATHS)
        if self.is_msvc and not self.clang:
            self.warn("clang is not on the PATH, so MSVC builds only the slow, scalar kernels.")
            del self.paths[1:]
        elif not self.plat_name.endswith(("x86_64", "amd64")):
            del self.paths[2:]
        super().build_extensions()

    def build_extension(self, ext: Extension) -> None:
        ext.define_macros = [*ext.define_macros, ("DP_N_PATHS", str(len(self.paths)))]
        ext.extra_compile_args = ["/std:c11"] if self.is_msvc else FLAGS
        source = SIMD / f"{ext.name.rpartition('.')[2]}.c"
        if source.exists() and self._is_stale(ext):
            ext.extra_objects = [self._compile_path(ext, source, name) for name in self.paths]
        super().build_extension(ext)

    def _is_stale(self, ext: Extension) -> bool:
        target = Path(self.get_ext_fullpath(ext.name))
        if self.force or not target.exists():
            return True
        built = target.stat().st_mtime
        return any(Path(name).stat().st_mtime >= built for name in ext.sources + ext.depends)

    def _compile_path(self, ext: Extension, source: Path, name: str) -> str:
        lanes, flags = PATHS[name]
        flags = [f"-DDP_PATH={name}", f"-DDP_LANES={lanes}", *flags]
        folder = Path(self.build_temp) / name
        if self.clang:
            folder.mkdir(parents=True, exist_ok=True)
            built, target = str(folder / f"{source.stem}.obj"), CLANG_TARGETS[self.plat_name]
            command = [self.clang, f"--target={target}", *KERNEL_FLAGS, *flags]
            self.spawn([*command, "-c", str(source), "-o", built])
            return built
        flags += ext.extra_compile_args if self.is_msvc else KERNEL_FLAGS
        return self.compiler.compile([str(source)], str(folder), extra_postargs=flags)[0]


def extension(name: str, source: Path) -> Extension:
    kernel = SIMD / f"{source.stem}.c"
    depends = [*SIMD.glob("*.h"), *([kernel] if kernel.exists() else [])]
    return Extension(
        name,
        [str(source)],
        include_dirs=[str(folder) for folder in INCLUDE],
        depends=[str(path) for path in depends],
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if LIMITED_API else [],
        py_limited_api=LIMITED_API,
    )


def cythonized() -> list[Extension]:
    extensions = [
        extension(".".join(source.with_suffix("").parts), source)
        for source in sorted(Path("dpplc").rglob("*.pyx"))
    ]
    # Memoryview support is compiled once, not into every module.
    extensions.append(extension(SHARED_UTILITY, Path("build/_cyutility.c")))
    Path("build").mkdir(exist_ok=True)
    return cythonize(
        extensions,
        nthreads=min(os.cpu_count() or 1, 8),
        build_dir="build/cython",
        shared_utility_qualified_name=SHARED_UTILITY,
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
            "auto_pickle": False,
            "freethreading_compatible": True,
        },
    )


if __name__ == "__main__":  # Cython's worker processes may import this file
    setup(
        ext_modules=cythonized(),
        cmdclass={"build_ext": BuildPaths},
        options={"bdist_wheel": {"py_limited_api": "cp311"}} if LIMITED_API else {},
    )
