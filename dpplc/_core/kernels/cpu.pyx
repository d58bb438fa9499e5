"""The choice of vector path: made once, from the processor and ``DPPLC_VECTOR_PATH``."""

import os
import warnings

from dpplc.errors import Error


cdef extern from "detect.h":
    int dp_usable_paths()

PATHS = ("scalar", "portable", "avx2", "avx512")[: dp_usable_paths()]
cdef int _active = 0


cdef int active_path() noexcept nogil:
    return _active


def current_path():
    """The name of the path in use."""
    return PATHS[_active]


def use_path(name):
    """Switch the whole process to another path. For tests and benchmarks, between calls."""
    global _active
    if name not in PATHS:
        raise Error(f"The vector path {name!r} is not one that this processor runs: {PATHS}.")
    _active = PATHS.index(name)


def choose_path():
    """Use the path that the environment names, or else the widest."""
    use_path(PATHS[len(PATHS) - 1])
    if wanted := os.environ.get("DPPLC_VECTOR_PATH"):
        try:
            use_path(wanted)
        except Error as error:
            warnings.warn(f"DPPLC_VECTOR_PATH is ignored. {error}", RuntimeWarning)
    elif len(PATHS) == 1:
        warnings.warn(
            "dpplc was built by MSVC alone, so it has no vector code and is several times slower. "
            "Install a wheel, or put clang on the PATH and build it again. "
            "Set DPPLC_VECTOR_PATH=scalar to hide this notice.",
            RuntimeWarning,
        )


choose_path()
