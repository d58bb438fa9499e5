# The one supported cimport surface; docs/embedding.md is its manual.
# Compile with dpplc.get_include() among the include directories, and call import_dpplc() once at
# the top of your module. Arrays are contiguous, and belong to the caller.

from libc.stdint cimport int32_t, uint8_t, uint64_t


cdef extern from "dpplc.h":
    enum:
        DPPLC_API_VERSION
        DPPLC_UNSEEN_GROUP

    ctypedef enum dpplc_status:
        DPPLC_OK
        DPPLC_BAD_ARGUMENT
        DPPLC_NOT_FINITE
        DPPLC_NOT_POSITIVE_DEFINITE

    ctypedef struct dpplc_stream
    ctypedef struct dpplc_scorer


cdef int dpplc_check_version(int built_with) except -1


cdef inline int import_dpplc() except -1:
    """Raise ImportError unless the installed dpplc has the API that you compiled against."""
    return dpplc_check_version(DPPLC_API_VERSION)


# Random streams. Each (seed, index) is an independent stream; use one from one thread at a time.
# dpplc_stream_new returns NULL if there is no memory. Given NULL, a draw is NaN.
cdef dpplc_stream* dpplc_stream_new(uint64_t seed, uint64_t index) noexcept nogil
cdef void dpplc_stream_free(dpplc_stream* stream) noexcept nogil
cdef double dpplc_uniform(dpplc_stream* stream) noexcept nogil
cdef double dpplc_normal(dpplc_stream* stream) noexcept nogil

# N(mean, 1), given that it is above zero where `positive` and below elsewhere. The scalar form
# gives NaN for a mean that is not finite. `out` may be `means`.
cdef double dpplc_truncated_normal(dpplc_stream* stream, double mean, bint positive) noexcept nogil
cdef dpplc_status dpplc_truncated_normals(
    dpplc_stream* stream, const double* means, const uint8_t* positive, Py_ssize_t n, double* out
) noexcept nogil

# Make L the factor of LL' + xx', or of LL' - xx'. L is d by d, lower triangular and column-major,
# as LAPACK's dpotrf("L") leaves it. x is overwritten. A downdate that fails leaves L spoilt.
cdef dpplc_status dpplc_cholesky_update(double* L, double* x, Py_ssize_t d) noexcept nogil
cdef dpplc_status dpplc_cholesky_downdate(double* L, double* x, Py_ssize_t d) noexcept nogil

# The probabilities with which a group joins a new piece (out[0]) or piece c (out[1 + c]).
# `gram` is X'X (d by d) and `shift` is X'z for the group's rows. Piece c has the weights in row c
# of `weights` (row-major) and counts[c] other groups. `work` has dpplc_gamma_work_size(d) doubles.
cdef Py_ssize_t dpplc_gamma_work_size(Py_ssize_t d) noexcept nogil
cdef dpplc_status dpplc_gamma_weights(
    const double* gram,
    const double* shift,
    Py_ssize_t d,
    const double* weights,
    const double* counts,
    Py_ssize_t n_pieces,
    double sigma,
    double concentration,
    double* work,
    double* out,
) noexcept nogil

# Scoring. The handle of a dpplc.capi.Scorer is valid while that object lives, in any number of
# threads, each with its own `work` of dpplc_score_work_size doubles. `rows` is n by n_columns and
# `out` is n by n_classes, both row-major. `groups` has n codes, or is NULL if all are unseen.
cdef const dpplc_scorer* dpplc_scorer_of(object scorer) except NULL
cdef Py_ssize_t dpplc_n_columns(const dpplc_scorer* scorer) noexcept nogil
cdef Py_ssize_t dpplc_n_classes(const dpplc_scorer* scorer) noexcept nogil
cdef Py_ssize_t dpplc_score_work_size(const dpplc_scorer* scorer) noexcept nogil
cdef dpplc_status dpplc_score(
    const dpplc_scorer* scorer,
    const double* rows,
    const int32_t* groups,
    Py_ssize_t n,
    double* work,
    double* out,
) noexcept nogil
