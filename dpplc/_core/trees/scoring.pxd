from libc.stdint cimport int32_t, int64_t

from dpplc._core.trees.gating cimport dp_tree, dp_warp
from dpplc._core.trees.terms cimport TermTables


cdef extern from "scoring.h" nogil:
    ctypedef struct dp_moments:
        int width, stride, n_panels, n_seen
        const float* means
        const float* factors


cdef enum GateKind:
    TREE, NEAREST, GIVEN


cdef struct Member:
    int column  # of the pooled probabilities
    dp_moments moments
    bint on_terms
    dp_warp warp
    GateKind kind
    dp_tree tree
    int64_t n_points
    const float* points  # (columns, n_points)
    const int32_t* point_groups
    int64_t n_known, n_unseen
    const float* unseen


cdef struct Link:
    int n_classes
    int anchor  # -1 for none
    double sharpness  # 0 for no calibration
    double term_weight
    const double* offsets


# Writes a member's columns for n rows, each followed by a 1 and by zeros up to the stride.
cdef void fill_columns(
    const Member* member, const float* rows, int n_features, int n, float* columns
) noexcept nogil


cdef class EnsembleScorer:
    cdef readonly int n_features, n_classes
    cdef int n_members, stride, depth
    cdef Member* members
    cdef Link link
    cdef TermTables terms  # of no classes if there are none
    cdef int n_extended
    cdef list owned

    cdef void add_member(self, Member* member, object source) except *
    # The bytes of scratch, aligned for a double, that scoring n rows needs.
    cdef size_t scratch_size(self, int64_t n) noexcept nogil
    # Writes (n, n_classes) probabilities for (n, n_features) scaled rows. `groups` may be NULL;
    # a code that is not a known group's is an unseen group.
    cdef void score(
        self, const float* rows, const int32_t* groups, int64_t n, void* scratch, double* out
    ) noexcept nogil
    cdef void pool(
        self, const float* rows, const int32_t* groups, int64_t n, void* scratch, double* out
    ) noexcept nogil
