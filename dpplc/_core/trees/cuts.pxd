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
    float* direction

cdef struct CutSettings:
    # Fields of dpplc.learning.forest.settings.GrowthSettings.
    int min_rows, n_edges, n_oblique, oblique_rows, search_rows
    double min_share, axis_share


cdef class CutSearch:
    cdef CutSettings settings
    cdef const dp_source* source
    cdef Stream* stream
    cdef list owned
    cdef int d, stride
    # The rows that are searched.
    cdef Py_ssize_t n_kept, most_kept
    cdef dp_row* kept
    cdef dp_leaf leaf
    cdef int32_t edge_rows[MOST_EDGES]
    cdef float* positions
    cdef float* factors
    cdef float* gradients
    cdef float* histogram
    cdef float* direction
    cdef double* sums

    cdef start(self, settings, const dp_source* source, Stream* stream)
    cdef void find(
        self, const dp_row* rows, Py_ssize_t n, const float* root, Cut* best
    ) noexcept nogil
    cdef void _sample(self, const dp_row* rows, Py_ssize_t n) noexcept nogil
    cdef void _pick_edge_rows(self) noexcept nogil
    cdef bint _try_edges(self, Cut* best) noexcept nogil
    cdef bint _find_bend(self, const float* root) noexcept nogil
    cdef bint _unwhiten(self, const float* root, const double* whitened) noexcept nogil
