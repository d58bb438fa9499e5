# The one supported cimport surface. include/dpplc.h describes each function and its arrays, and
# docs/embedding.md is the manual. Compile with dpplc.get_include() among the include directories,
# and call import_dpplc() once at the top of your module.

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


cdef dpplc_stream* dpplc_stream_new(uint64_t seed, uint64_t index) noexcept nogil
cdef void dpplc_stream_free(dpplc_stream* stream) noexcept nogil
cdef double dpplc_uniform(dpplc_stream* stream) noexcept nogil
cdef double dpplc_normal(dpplc_stream* stream) noexcept nogil

cdef double dpplc_truncated_normal(dpplc_stream* stream, double mean, bint positive) noexcept nogil
cdef dpplc_status dpplc_truncated_normals(
    dpplc_stream* stream, const double* means, const uint8_t* positive, Py_ssize_t n, double* out
) noexcept nogil

cdef dpplc_status dpplc_cholesky_update(double* L, double* x, Py_ssize_t d) noexcept nogil
cdef dpplc_status dpplc_cholesky_downdate(double* L, double* x, Py_ssize_t d) noexcept nogil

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
