from libc.stdint cimport int32_t

from dpplc._core.mcmc.sites cimport Sites
from dpplc._core.kernels.workspace cimport Workspace


cdef class Partners(Workspace):
    cdef Sites sites
    cdef Py_ssize_t n_groups, count
    cdef int32_t* gaps  # ``count`` for each group: how far on its partners are, less one
    cdef double* own_fits

    cdef void pick(self, int32_t* pair) noexcept nogil
    cdef Py_ssize_t _beyond(self, Py_ssize_t group, size_t gap) noexcept nogil
    cdef double _fit(self, Py_ssize_t group, Py_ssize_t other) noexcept nogil
    cdef void _choose_for(self, Py_ssize_t group) noexcept nogil
