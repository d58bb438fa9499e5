"""Checks on the arrays that a model holds, so that a damaged file never reaches a kernel."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport uint32_t, uint64_t

import numpy as np

from dpplc.errors import Error

cdef object ndarray = np.ndarray, float32 = np.float32, float64 = np.float64


cdef object invalid(rule):
    return Error(f"The model is not valid: {rule}.")


def require(condition, rule):
    """Raise an Error that states the rule, unless the condition holds."""
    if not condition:
        raise invalid(rule)


def check_array(name, array, dtype, tuple shape):
    """Return the shape of a finite, C-contiguous array. None in ``shape`` allows any length."""
    if not (isinstance(array, ndarray) and array.dtype == dtype and array.flags.c_contiguous):
        raise invalid(f"{name} must be a contiguous {np.dtype(dtype)} array")
    cdef tuple found = array.shape
    if len(found) != len(shape) or not all([a is None or a == b for a, b in zip(shape, found)]):
        raise invalid(f"{name} must have shape {shape}, not {found}")
    if (dtype is float32 or dtype is float64) and not is_finite(array, dtype is float32):
        raise invalid(f"{name} must be finite")
    return found


cdef bint is_finite(array, bint is_single) except -1:
    """Only an exponent of all ones carries into the sign when one is added to it."""
    cdef Py_buffer buffer
    cdef Py_ssize_t i
    cdef uint32_t singles = 0
    cdef uint64_t doubles = 0
    PyObject_GetBuffer(array, &buffer, PyBUF_SIMPLE)
    for i in range(buffer.len // 4 if is_single else 0):
        singles |= ((<const uint32_t*>buffer.buf)[i] & 0x7f800000U) + 0x00800000U
    for i in range(0 if is_single else buffer.len // 8):
        doubles |= ((<const uint64_t*>buffer.buf)[i] & 0x7ff0000000000000ULL) + (1ULL << 52)
    PyBuffer_Release(&buffer)
    return not (singles >> 31 or doubles >> 63)
