"""Memory for kernels: zeroed NumPy arrays that live as long as the object that uses them."""

import numpy as np

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.string cimport memset

cdef Py_ssize_t CACHE_LINE = 64
# NumPy's zeros come untouched from the system if they are many, but it lets go of the GIL for them.
# For fewer bytes than this, winning that back from another thread costs more than the zeroing.
cdef Py_ssize_t FEW_BYTES = 1 << 17
cdef object empty = np.empty, zeros = np.zeros, BYTE = np.dtype(np.uint8)


cdef object _padded_zeros(Py_ssize_t size, Py_ssize_t* start, char** aligned):
    """Bytes with room for ``size`` from a cache line on, and for a spare line after that."""
    cdef Py_buffer buffer
    raw = (empty if size < FEW_BYTES else zeros)(size + 2 * CACHE_LINE, BYTE)
    PyObject_GetBuffer(raw, &buffer, PyBUF_SIMPLE)
    if size < FEW_BYTES:
        memset(buffer.buf, 0, buffer.len)
    start[0] = (CACHE_LINE - <size_t>buffer.buf % CACHE_LINE) % CACHE_LINE
    aligned[0] = <char*>buffer.buf + start[0]
    PyBuffer_Release(&buffer)
    return raw


def aligned_zeros(Py_ssize_t count, dtype):
    """A zeroed array that starts on a cache line and has a spare line after its end."""
    cdef Py_ssize_t start, size = count * np.dtype(dtype).itemsize
    cdef char* aligned
    raw = _padded_zeros(size, &start, &aligned)
    return raw[start : start + size].view(dtype)


cdef class Workspace:
    """Owns arrays and hands out pointers to them. Those given a name outlast a sweep."""

    def __cinit__(self):
        self._arrays = []
        self._lasting = {}

    cdef void* _allocate(self, Py_ssize_t count, Py_ssize_t size, dtype, str name) except NULL:
        cdef Py_ssize_t start
        cdef char* aligned
        size *= max(count, 1)
        raw = _padded_zeros(size, &start, &aligned)
        self._arrays.append(raw)
        if name is not None:
            self._lasting[name] = raw, start, size, dtype
        return aligned

    cdef double* doubles(self, Py_ssize_t count, str name=None) except NULL:
        return <double*>self._allocate(count, sizeof(double), "f8", name)

    cdef float* floats(self, Py_ssize_t count) except NULL:
        return <float*>self._allocate(count, sizeof(float), "f4", None)

    cdef int32_t* ints(self, Py_ssize_t count, str name=None) except NULL:
        return <int32_t*>self._allocate(count, sizeof(int32_t), "i4", name)

    cdef int64_t* longs(self, Py_ssize_t count, str name=None) except NULL:
        return <int64_t*>self._allocate(count, sizeof(int64_t), "i8", name)

    def lasting(self):
        """The named arrays themselves, which are all that a checkpoint needs."""
        return {
            name: raw[start : start + size].view(dtype)
            for name, (raw, start, size, dtype) in self._lasting.items()
        }
