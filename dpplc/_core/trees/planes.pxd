from libc.stdint cimport int32_t

from dpplc._core.kernels.gaussian cimport Base
from dpplc._core.kernels.workspace cimport Workspace
from dpplc._core.trees.leaves cimport dp_gaussian, dp_leaf, dp_row, dp_source


cdef class Plane:
    cdef readonly object weights, ridge, root
    cdef readonly double loss, complexity
    cdef object _covariance


cdef class ProbitRows(Workspace):
    cdef readonly object X, signs, counts
    cdef dp_source source
    cdef dp_row* rows
    cdef Py_ssize_t n_rows, n_slots
    cdef dp_leaf whole, some  # the first is gathered when it is first wanted
    cdef Base base
    cdef dp_gaussian gaussian
    cdef float* by_row
    cdef double* work
    cdef double* step

    cdef dp_leaf* gathered(self, const int32_t[::1] which) except NULL
    cdef double loss_at(self, const dp_leaf* leaf, const double* weights) noexcept nogil
    cdef bint _newton(
        self, const dp_leaf* leaf, double* weights, double* ridge, double tolerance, double* loss
    ) noexcept nogil
    cdef double _climb(
        self, const dp_leaf* leaf, double* weights, const double* ridge, double loss
    ) noexcept nogil
