from libc.stdint cimport int32_t, int64_t


cdef class Workspace:
    cdef list _arrays
    cdef dict _lasting

    cdef void* _allocate(self, Py_ssize_t count, Py_ssize_t size, dtype, str name) except NULL
    cdef double* doubles(self, Py_ssize_t count, str name=*) except NULL
    cdef float* floats(self, Py_ssize_t count) except NULL
    cdef int32_t* ints(self, Py_ssize_t count, str name=*) except NULL
    cdef int64_t* longs(self, Py_ssize_t count, str name=*) except NULL
