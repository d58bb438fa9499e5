"""Builds the extensions. Metadata and tool settings are in pyproject.toml.

Each ``.pyx`` under ``dpplc/`` is one extension. If ``dpplc/_core/kernels/simd/`` has a C file of
the same name, that file is compiled once for each vector path and linked in.
"""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SIMD = Path("dpplc/_core/kernels/simd")
INCLUDE = [SIMD, Path("dpplc/include")]
SHARED_UTILITY = "dpplc._core._cyutility"
FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fvisibility=hidden", "-Wno-unused-function"]

# For each path: its float32 lanes and its x86-64 flags. Elsewhere every path is the portable one.
PATHS = {
    "portable": (4, []),
    "avx2": (8, ["-mavx2", "-mfma"]),
    "avx512": (16, ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mfma"]),
}


class BuildPaths(build_ext):
    """Adds the compiler's flags, and the objects of each vector path."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extension(self, ext: Extension) -> None:
        gnu = self.compiler.compiler_type != "msvc"
        if gnu:
            ext.extra_compile_args = FLAGS
        source = SIMD / f"{ext.name.rpartition('.')[2]}.c"
        if source.exists() and self._is_stale(ext):
            wide = gnu and sysconfig.get_platform().endswith(("x86_64", "amd64"))
            ext.extra_objects = [self._compile_path(ext, source, name, wide) for name in PATHS]
        super().build_extension(ext)

    def _is_stale(self, ext: Extension) -> bool:
        target = Path(self.get_ext_fullpath(ext.name))
        if self.force or not target.exists():
            return True
        built = target.stat().st_mtime
        return any(Path(name).stat().st_mtime >= built for name in ext.sources + ext.depends)

    def _compile_path(self, ext: Extension, source: Path, name: str, wide: bool) -> str:
        lanes, flags = PATHS[name if wide else "portable"]
        (built,) = self.compiler.compile(
            [str(source)],
            output_dir=str(Path(self.build_temp) / name),
            macros=[("DP_PATH", name), ("DP_LANES", str(lanes))],
            extra_postargs=[*ext.extra_compile_args, *flags],
        )
        return built


def extension(name: str, source: Path) -> Extension:
    kernel = SIMD / f"{source.stem}.c"
    depends = [kernel, *SIMD.glob("*.h")] if kernel.exists() else []
    return Extension(
        name,
        [str(source)],
        include_dirs=[str(folder) for folder in INCLUDE],
        depends=[str(path) for path in depends],
        define_macros=[("Py_LIMITED_API", "0x030B0000")],
        py_limited_api=True,
    )


extensions = [
    extension(".".join(source.with_suffix("").parts), source)
    for source in sorted(Path("dpplc").rglob("*.pyx"))
]
# Memoryview support is compiled once, not into every module.
extensions.append(extension(SHARED_UTILITY, Path("build/_cyutility.c")))
Path("build").mkdir(exist_ok=True)

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        shared_utility_qualified_name=SHARED_UTILITY,
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "initializedcheck": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    cmdclass={"build_ext": BuildPaths},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
