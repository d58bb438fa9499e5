"""The choice of vector path: made once, from the processor and ``DPPLC_VECTOR_PATH``."""

import os
import warnings

from dpplc.errors import Error


cdef extern from "detect.h":
    int dp_widest_path()

PATHS = ("portable", "avx2", "avx512")[: dp_widest_path() + 1]
cdef int _active = dp_widest_path()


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


try:
    use_path(os.environ.get("DPPLC_VECTOR_PATH") or current_path())
except Error as error:
    warnings.warn(f"DPPLC_VECTOR_PATH is ignored. {error}", RuntimeWarning)
