from libc.stdint cimport int32_t, int64_t

from dpplc._core.kernels.gaussian cimport Base


cdef extern from "leaves.h" nogil:
    enum:
        DP_STRIP, DP_PANEL, DP_WEIGHT, DP_TAU, DP_NU, DP_SLOPE, DP_FIELDS

    ctypedef struct dp_leaf:
        float* panels
        int64_t n_rows, n_panels
        int d

    ctypedef struct dp_gaussian:
        float* mean
        float* root

    ctypedef struct dp_source:
        const float* table
        int64_t stride
        const int32_t* picks
        int n_picks

    ctypedef struct dp_row:
        int32_t row
        float sign, offset, weight, tau, nu, slope


cdef struct Scratch:
    # Memory that is not zeroed. With none, lending only counts the words that are needed.
    float* words
    Py_ssize_t n_lent


cdef inline void* lend(Scratch* scratch, Py_ssize_t n_words) noexcept nogil:
    """Return room for that many four-byte words, from the start of a cache line."""
    cdef void* room = scratch.words + scratch.n_lent if scratch.words else NULL
    scratch.n_lent += (n_words + DP_STRIP) // DP_STRIP * DP_STRIP
    return room


cdef inline float* field(const dp_leaf* leaf, size_t row, Py_ssize_t a) noexcept nogil:
    """Where a row's column is; from ``a = leaf.d`` on, its fields."""
    return leaf.panels + (row // DP_PANEL * (leaf.d + DP_FIELDS) + a) * DP_PANEL + row % DP_PANEL


# The stages of simd/leaves.h, on the active vector path.
cdef dp_leaf gather(
    const dp_source* source, const dp_row* rows, const int32_t* listed, int64_t n, float* panels
) noexcept nogil
cdef void gather_more(
    const dp_source* source, const dp_leaf* leaf, const int32_t* picks, int n_picks, float* panels
) noexcept nogil
cdef void project(const dp_leaf* leaf, const float* direction, float* out) noexcept nogil
cdef void sum_rows(const dp_leaf* leaf, const float* factors, double* out) noexcept nogil
cdef void sum_sites(const dp_leaf* leaf, float* by_row, double* site) noexcept nogil
cdef void update_sites(const dp_leaf* leaf, dp_gaussian fit, float damping) noexcept nogil
cdef double expand(const dp_leaf* leaf, const float* weights, float* losses) noexcept nogil
cdef void vote(const dp_leaf* leaf, dp_gaussian fit, float* out) noexcept nogil

cdef Py_ssize_t solving_size(int d) noexcept nogil
cdef bint solve(
    const dp_leaf* leaf, const Base* base, float* by_row, double* work, dp_gaussian fit
) noexcept nogil
