from libc.stdint cimport int32_t, int64_t

from dpplc._core.kernels.rowpass cimport PANEL, STRIP, WHOLE_GRADIENT, WHOLE_LIKELIHOOD, Kind


cdef extern from "whole_sets.h" nogil:
    ctypedef struct Sets "dp_sets":
        const float* strips
        const int64_t* sizes
        const int64_t* first_strip
        ptrdiff_t d, width, offsets, weights, n_crossed
        const float* effects
        const int64_t* starts
        const int32_t* members
        const int32_t* parameter_of
        const float* parameters


cdef inline bint is_whole(Kind kind) noexcept nogil:
    return kind == PANEL or kind == WHOLE_LIKELIHOOD or kind == WHOLE_GRADIENT


cdef inline Py_ssize_t whole_scratch_size(Py_ssize_t d) noexcept nogil:
    return 2 * (1 + d) * STRIP


cdef void sum_sets(
    Kind kind, const Sets* sets, Py_ssize_t first, Py_ssize_t end, float* scratch, double* out
) noexcept nogil
