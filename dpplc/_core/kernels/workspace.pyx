"""Memory for kernels: zeroed NumPy arrays that live as long as the object that uses them."""

import numpy as np

cdef Py_ssize_t CACHE_LINE = 64


def aligned_zeros(Py_ssize_t count, dtype):
    """A zeroed array that starts on a cache line and has a spare line after its end."""
    size = count * np.dtype(dtype).itemsize
    raw = np.zeros(size + 2 * CACHE_LINE, np.uint8)
    cdef unsigned char[::1] view = raw
    start = (CACHE_LINE - <size_t>&view[0] % CACHE_LINE) % CACHE_LINE
    return raw[start : start + size].view(dtype)


cdef class Workspace:
    """Owns arrays and hands out pointers to them. Those given a name outlast a sweep."""

    def __cinit__(self):
        self._arrays = []
        self._lasting = {}

    cdef void* _allocate(self, Py_ssize_t count, dtype, str name) except NULL:
        array = aligned_zeros(max(count, 1), dtype)
        cdef unsigned char[::1] view = array.view(np.uint8)
        self._arrays.append(array)
        if name is not None:
            self._lasting[name] = array
        return &view[0]

    cdef double* doubles(self, Py_ssize_t count, str name=None) except NULL:
        return <double*>self._allocate(count, np.float64, name)

    cdef float* floats(self, Py_ssize_t count) except NULL:
        return <float*>self._allocate(count, np.float32, None)

    cdef int32_t* ints(self, Py_ssize_t count, str name=None) except NULL:
        return <int32_t*>self._allocate(count, np.int32, name)

    cdef int64_t* longs(self, Py_ssize_t count, str name=None) except NULL:
        return <int64_t*>self._allocate(count, np.int64, name)

    def lasting(self):
        """The named arrays themselves, which are all that a checkpoint needs."""
        return dict(self._lasting)
