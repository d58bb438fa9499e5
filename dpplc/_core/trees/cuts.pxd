from libc.stdint cimport int32_t

from dpplc._core.kernels.streams cimport Stream
from dpplc._core.trees.leaves cimport dp_leaf, dp_row, dp_source


cdef enum:
    MOST_EDGES = 64

cdef struct Cut:
    # A row goes right if its position is above the edge. A score of 0 is no cut.
    double score
    int axis  # the column that is the position, or -1 for the product with ``direction``
    float edge
    float softness  # the share of the usual width that its rows allow it
    float* direction

cdef struct CutSettings:
    # Fields of dpplc.learning.forest.settings.GrowthSettings.
    int n_edges, rows_an_edge, n_oblique, oblique_rows, search_rows
    double rows_a_root, side_prior, axis_share, sharper_by


cdef class CutSearch:
    cdef CutSettings settings
    cdef const dp_source* source
    cdef Stream* stream
    cdef list owned
    cdef int d, stride, n_columns
    # The rows that are searched.
    cdef Py_ssize_t n_kept, most_kept
    cdef dp_row* kept
    cdef dp_leaf leaf
    cdef int32_t edge_rows[MOST_EDGES]
    cdef int n_edge_rows
    cdef float before_best, after_best  # the edges that were tried next to the best one
    cdef float* positions
    cdef float* factors
    cdef float* gradients
    cdef float* histogram
    cdef float* direction
    cdef double* sums

    cdef start(
        self, settings, const dp_source* source, int n_columns, Py_ssize_t most_rows, Stream* stream
    )
    cdef Py_ssize_t sample_size(self, Py_ssize_t n_rows) noexcept nogil
    cdef void find(
        self, const dp_row* rows, Py_ssize_t n, Py_ssize_t wanted, const float* root, Cut* best
    ) noexcept nogil
    cdef void _sample(self, const dp_row* rows, Py_ssize_t n, Py_ssize_t wanted) noexcept nogil
    cdef void _pick_edge_rows(self) noexcept nogil
    cdef bint _pick_edge_rows_between(self, float low, float high) noexcept nogil
    cdef void _place_on_axis(self, int axis) noexcept nogil
    cdef bint _try_edges(self, Cut* best, float low, float high) noexcept nogil
    cdef void _sharpen(self, Cut* best) noexcept nogil
    cdef double _soft_score(self, float edge, float width) noexcept nogil
    cdef double _score(self, const float* part, const float* whole, float spread) noexcept nogil
    cdef bint _find_bend(self, const float* root) noexcept nogil
    cdef bint _unwhiten(self, const float* root, const double* whitened) noexcept nogil
