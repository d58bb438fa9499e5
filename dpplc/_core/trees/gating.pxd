from libc.stdint cimport int32_t, int64_t


cdef extern from "gating.h" nogil:
    ctypedef struct dp_warp:
        int n_columns, n_ramps
        const int32_t* sources
        const float* offsets
        const float* knots
        const float* slopes

    ctypedef struct dp_tree:
        int n_cuts, stride
        const float* directions
        const float* thresholds
        const float* widths
        const int32_t* children
        const int32_t* axes


cdef dp_warp view_warp(object warp) except *
cdef dp_tree view_tree(object gate, const float[:, ::1] directions) except *
cdef void warp_rows(
    const dp_warp* warp, const float* rows, int64_t width, float* out, int64_t stride, int64_t n
) noexcept nogil
cdef int64_t nearest_point(const float* points, int64_t n, int m, const float* row) noexcept nogil
