from libc.stdint cimport int32_t, int64_t, uint8_t

from dpplc._core.kernels.streams cimport Stream
from dpplc._core.trees.leaves cimport Scratch, dp_leaf, dp_row, dp_source


cdef extern from "cuts.h" nogil:
    enum:
        DP_MOST_EDGES, DP_ABREAST

    ctypedef struct dp_line:
        const float* positions
        int64_t pitch
        float* edges

    ctypedef struct dp_test:
        int d, stride
        float side_prior, score
        float* whole
        float* below
        float* left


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
    double rows_a_root, side_prior, side_share, axis_share, sharper_by


cdef class CutSearch:
    cdef CutSettings settings
    cdef const dp_source* source
    cdef Stream* stream
    cdef int d, n_columns, n_axes
    cdef Py_ssize_t most_kept
    cdef const uint8_t* is_open  # by column, whether a cut may read it; NULL for all
    # The rows that are searched.
    cdef Py_ssize_t n_kept
    cdef dp_leaf leaf
    cdef int32_t edge_rows[DP_MOST_EDGES]
    cdef int n_edges
    cdef dp_test test
    cdef float before_best, after_best  # the edges that were tried next to the best one
    # Scratch. By row:
    cdef int32_t* listed
    cdef float* panels
    cdef float* positions
    cdef float* factors
    cdef float* slopes
    cdef float* taus
    cdef float* gradients
    cdef float* near_gradients
    # By line that is tried: the axes that pieces see, the other axes, and the oblique ones.
    cdef dp_line* lines
    cdef int32_t* axes
    cdef float* others
    cdef float* directions
    cdef float* histograms
    cdef float* work
    cdef double* sums

    cdef start(
        self, settings, const dp_source* source, int n_columns, Py_ssize_t most_rows, Stream* stream
    )
    cdef void borrow(self, Scratch* scratch) noexcept nogil
    cdef Py_ssize_t sample_size(self, Py_ssize_t n_rows) noexcept nogil
    cdef void find(
        self, const dp_row* rows, Py_ssize_t n, Py_ssize_t wanted, const dp_leaf* gathered,
        const float* root, Cut* best,
    ) noexcept nogil
    cdef void _sample(self, const dp_row* rows, Py_ssize_t n, Py_ssize_t wanted) noexcept nogil
    cdef void _pick_edge_rows(self) noexcept nogil
    cdef int _pick_axes(self) noexcept nogil
    cdef int _try_lines(
        self, dp_line* lines, int n_lines, Py_ssize_t n, const float* gradients, Cut* best
    ) noexcept nogil
    cdef void _refine(self, Cut* best) noexcept nogil
    cdef void _choose_softness(self, Cut* best) noexcept nogil
    cdef double _soft_score(self, float width) noexcept nogil
    cdef bint _find_bend(self, const float* root, float* direction) noexcept nogil
    cdef bint _unwhiten(self, const float* root, const double* whitened, float* out) noexcept nogil
