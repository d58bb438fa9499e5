from libc.stdint cimport int32_t, int64_t

from dpplc._core.kernels.cholesky cimport packed_size
from dpplc._core.trees.leaves cimport Scratch, dp_gaussian, dp_leaf, dp_row, dp_source


cdef extern from "votes.h" nogil:
    enum:
        DP_SOFTNESSES

    ctypedef struct dp_shares:
        int32_t* rows
        int64_t n, pitch


cdef enum:
    MOST_DEPTH = 40

cdef struct GrowingTree:
    int d
    Py_ssize_t n_leaves
    # By cut, as in a TreeGate; but only an oblique cut has a direction, with a last 0 for the
    # intercept.
    float* directions
    float* thresholds
    float* widths  # two each: one that a softness multiplies, and the least that it can make it
    int32_t* children
    int32_t* axes  # the one column of a direction, or -1
    float* fits  # by leaf: the mean, then the root


cdef inline dp_gaussian fit_of(const GrowingTree* tree, Py_ssize_t leaf) noexcept nogil:
    cdef float* mean = tree.fits + leaf * (tree.d + packed_size(tree.d))
    return dp_gaussian(mean, mean + tree.d)


cdef inline float width_of(const GrowingTree* tree, Py_ssize_t cut, float softness) noexcept nogil:
    return max(softness * tree.widths[2 * cut], tree.widths[2 * cut + 1])


cdef class HeldOutVoter:
    cdef const dp_source* source
    cdef const GrowingTree* tree
    cdef float softnesses[DP_SOFTNESSES]
    cdef Py_ssize_t n_rows
    # The block of rows that is going down the tree.
    cdef const dp_row* rows
    cdef float* votes
    cdef int32_t* room
    cdef float* panels
    cdef float* by_row

    cdef start(self, softnesses, const dp_source* source, const GrowingTree* tree, Py_ssize_t n)
    cdef void borrow(self, Scratch* scratch) noexcept nogil
    cdef void add_votes(self, const dp_row* rows, float* votes) noexcept nogil
    cdef void _descend(self, int32_t node, const dp_shares* shares, int32_t* room) noexcept nogil
    cdef void _vote(self, Py_ssize_t leaf, const dp_shares* shares) noexcept nogil
