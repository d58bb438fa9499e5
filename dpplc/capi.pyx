"""The sampler's kernels and a model's scorer, for use inside other programs.

``include/dpplc.h`` and ``capi.pxd`` declare the C-level functions, and docs/embedding.md is their
manual. The Python functions here run the same code on arrays, after checking them.
"""

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, NAN, isfinite, isnan, log
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from dpplc._core.kernels cimport cholesky, streams, truncnorm
from dpplc._core.kernels.gamma_weights cimport expand_weights, log_piece_fit, softmax
from dpplc._core.kernels.streams cimport Stream
from dpplc._core.trees cimport scoring
from dpplc.features.encoder cimport Encoder, Feature, scale_rows

import numpy as np

from dpplc import _capi_arguments as arguments
from dpplc.errors import Error
from dpplc.options import check_positive, check_sigma

__all__ = [
    "API_VERSION",
    "Scorer",
    "cholesky_downdate",
    "cholesky_update",
    "gamma_weights",
    "normal",
    "truncated_normal",
    "uniform",
]

API_VERSION = DPPLC_API_VERSION


cdef enum:
    BLOCK_ROWS = 64  # scaled at a time


cdef struct Handle:
    Py_ssize_t n_columns, n_classes, n_groups
    Encoder encoder
    void* kernel


cdef int dpplc_check_version(int built_with) except -1:
    if built_with != DPPLC_API_VERSION:
        raise ImportError(
            f"This module was compiled against version {built_with} of dpplc's C API, but the "
            f"installed dpplc has version {API_VERSION}. Rebuild the module against it."
        )
    return 0


cdef bint all_finite(const double* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        if not isfinite(values[i]):
            return False
    return True


cdef dpplc_stream* dpplc_stream_new(uint64_t seed, uint64_t index) noexcept nogil:
    cdef Stream* stream = <Stream*>malloc(sizeof(Stream))
    if stream:
        streams.seed_stream(stream, seed, index)
    return <dpplc_stream*>stream


cdef void dpplc_stream_free(dpplc_stream* stream) noexcept nogil:
    free(stream)


cdef double dpplc_uniform(dpplc_stream* stream) noexcept nogil:
    return streams.uniform(<Stream*>stream) if stream else NAN


cdef double dpplc_normal(dpplc_stream* stream) noexcept nogil:
    return streams.normal(<Stream*>stream) if stream else NAN


cdef double dpplc_truncated_normal(dpplc_stream* stream, double mean, bint positive) noexcept nogil:
    cdef double sign = 1 if positive else -1
    if not (stream and isfinite(mean)):
        return NAN
    return sign * truncnorm.positive_normal(<Stream*>stream, sign * mean)


cdef dpplc_status dpplc_truncated_normals(
    dpplc_stream* stream, const double* means, const uint8_t* positive, Py_ssize_t n, double* out
) noexcept nogil:
    if not (stream and means and positive and out and n >= 0):
        return DPPLC_BAD_ARGUMENT
    if not all_finite(means, n):
        return DPPLC_NOT_FINITE
    truncnorm.truncated_normals(<Stream*>stream, means, positive, out, n)
    return DPPLC_OK


cdef bint has_off_diagonal(const double* L, Py_ssize_t d, bint upper) noexcept nogil:
    cdef Py_ssize_t a, b
    for a in range(d):
        for b in range(a + 1, d):
            if L[b * d + a if upper else a * d + b] != 0:
                return True
    return False


cdef bint is_transposed(const double* L, Py_ssize_t d) noexcept nogil:
    """Whether only the upper triangle is filled. dpotrf leaves a copy of the matrix there."""
    return not has_off_diagonal(L, d, False) and has_off_diagonal(L, d, True)


cdef dpplc_status change_factor(double* L, double* x, Py_ssize_t d, bint down) noexcept nogil:
    cdef Py_ssize_t a
    if not (L and x and d >= 0) or is_transposed(L, d):
        return DPPLC_BAD_ARGUMENT
    if not all_finite(x, d):
        return DPPLC_NOT_FINITE
    for a in range(d):
        if not L[a * (d + 1)] > 0:
            return DPPLC_NOT_POSITIVE_DEFINITE
    if not down:
        cholesky.rank_one_update(L, d, x, False)
    elif not cholesky.rank_one_downdate(L, d, x, False):
        return DPPLC_NOT_POSITIVE_DEFINITE
    # A NaN or an overflow anywhere is carried into a later pivot.
    for a in range(d):
        if not isfinite(L[a * (d + 1)]):
            return DPPLC_NOT_FINITE
    # A factor that has become diagonal, under what dpotrf left, must pass the next call's check.
    if is_transposed(L, d):
        L[1] = DBL_MIN
    return DPPLC_OK


cdef dpplc_status dpplc_cholesky_update(double* L, double* x, Py_ssize_t d) noexcept nogil:
    return change_factor(L, x, d, False)


cdef dpplc_status dpplc_cholesky_downdate(double* L, double* x, Py_ssize_t d) noexcept nogil:
    return change_factor(L, x, d, True)


cdef Py_ssize_t dpplc_gamma_work_size(Py_ssize_t d) noexcept nogil:
    return 2 * cholesky.packed_size(d) + d + cholesky.SLACK


cdef double log_evidence(
    double* packed, const double* shift, Py_ssize_t d, double sigma, double* u
) noexcept nogil:
    """log A_j of equation (3), less the terms that all pieces share. Overwrites the packed S."""
    cdef double* diagonal = packed
    cdef Py_ssize_t a
    for a in range(d):
        diagonal[0] += 1 / (sigma * sigma)
        diagonal += d - a
    if not cholesky.factorise(packed, d):
        return NAN
    memcpy(u, shift, d * sizeof(double))
    cholesky.solve_lower(packed, d, u)
    return 0.5 * cholesky.dot(u, u, d) - d * log(sigma) - cholesky.log_diagonal(packed, d)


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
) noexcept nogil:
    if not (gram and shift and work and out and (n_pieces == 0 or weights and counts)):
        return DPPLC_BAD_ARGUMENT
    if not (d > 0 and n_pieces >= 0 and 0 < sigma < INFINITY and 0 < concentration < INFINITY):
        return DPPLC_BAD_ARGUMENT
    if not (all_finite(gram, d * d) and all_finite(shift, d)):
        return DPPLC_NOT_FINITE
    cdef double* spare = work + cholesky.packed_size(d)
    cdef double* column = work
    cdef double fit
    cdef Py_ssize_t a, c
    for a in range(d):
        memcpy(column, gram + a * (d + 1), (d - a) * sizeof(double))
        column += d - a
    for c in range(n_pieces):
        if not 0 <= counts[c] < INFINITY:
            return DPPLC_BAD_ARGUMENT
        expand_weights(weights + c * d, d, spare)
        fit = log_piece_fit(spare, shift, work, d)
        if not isfinite(fit):
            return DPPLC_NOT_FINITE
        out[1 + c] = log(counts[c]) + fit
    out[0] = log(concentration) + log_evidence(work, shift, d, sigma, spare)
    if isnan(out[0]):
        return DPPLC_NOT_POSITIVE_DEFINITE
    return DPPLC_OK if softmax(out, 1 + n_pieces) else DPPLC_NOT_FINITE


cdef const dpplc_scorer* dpplc_scorer_of(object scorer) except NULL:
    if not isinstance(scorer, Scorer):
        raise Error(f"Expected a dpplc.capi.Scorer; found {type(scorer).__name__}.")
    return <const dpplc_scorer*>&(<Scorer>scorer).handle


cdef Py_ssize_t dpplc_n_columns(const dpplc_scorer* scorer) noexcept nogil:
    return (<const Handle*>scorer).n_columns if scorer else 0


cdef Py_ssize_t dpplc_n_classes(const dpplc_scorer* scorer) noexcept nogil:
    return (<const Handle*>scorer).n_classes if scorer else 0


cdef Py_ssize_t dpplc_score_work_size(const dpplc_scorer* scorer) noexcept nogil:
    cdef const Handle* handle = <const Handle*>scorer
    if not handle:
        return 0
    cdef size_t scratch = (<scoring.EnsembleScorer>handle.kernel).scratch_size(BLOCK_ROWS)
    return block_size(handle) + scratch // sizeof(double) + 1


cdef inline Py_ssize_t block_size(const Handle* handle) noexcept nogil:
    """The doubles that a block of scaled rows takes."""
    return BLOCK_ROWS * handle.encoder.n_features * sizeof(float) // sizeof(double)


cdef dpplc_status dpplc_score(
    const dpplc_scorer* scorer,
    const double* rows,
    const int32_t* groups,
    Py_ssize_t n,
    double* work,
    double* out,
) noexcept nogil:
    cdef const Handle* handle = <const Handle*>scorer
    cdef float* scaled = <float*>work
    cdef Py_ssize_t i, count
    if not (handle and rows and work and out and n >= 0):
        return DPPLC_BAD_ARGUMENT
    while n > 0:
        count = min(n, <Py_ssize_t>BLOCK_ROWS)
        for i in range(count):
            if groups and not DPPLC_UNSEEN_GROUP <= groups[i] < handle.n_groups:
                return DPPLC_BAD_ARGUMENT
        if not scale_rows(&handle.encoder, rows, handle.n_columns, count, scaled):
            return DPPLC_NOT_FINITE
        (<scoring.EnsembleScorer>handle.kernel).score(
            scaled, groups, count, work + block_size(handle), out
        )
        rows += count * handle.n_columns
        out += count * handle.n_classes
        groups = groups + count if groups else NULL
        n -= count
    return DPPLC_OK


include "_capi_arrays.pxi"
