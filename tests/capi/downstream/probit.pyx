"""Another project's extension, written against dpplc's C API alone."""

from libc.math cimport NAN, isnan
from libc.stdint cimport uint8_t
from libc.string cimport memcpy, memset

from dpplc cimport capi

import numpy as np

capi.import_dpplc()


cdef void draw_weights(
    capi.dpplc_stream* stream, const double* L, Py_ssize_t d, double* w
) noexcept nogil:
    """Replace b, in w, by a draw from N(inv(LL') b, inv(LL'))."""
    cdef Py_ssize_t a, b
    for a in range(d):
        for b in range(a):
            w[a] -= L[b * d + a] * w[b]
        w[a] /= L[a * d + a]
    for a in reversed(range(d)):
        w[a] += capi.dpplc_normal(stream)
        for b in range(a + 1, d):
            w[a] -= L[a * d + b] * w[b]
        w[a] /= L[a * d + a]


cdef int gibbs(
    capi.dpplc_stream* stream, const double* X, const uint8_t* y, Py_ssize_t n, Py_ssize_t d,
    double* L, double* z, double* draws, Py_ssize_t n_draws,
) noexcept nogil:
    cdef double* w = draws
    cdef Py_ssize_t i, a, _
    cdef int status = capi.DPPLC_OK
    for i in range(n):
        memcpy(z, X + i * d, d * sizeof(double))
        status |= capi.dpplc_cholesky_update(L, z, d)
    for _ in range(1, n_draws):
        memset(z, 0, n * sizeof(double))
        for i in range(n):
            for a in range(d):
                z[i] += X[i * d + a] * w[a]
        status |= capi.dpplc_truncated_normals(stream, z, y, n, z)
        w += d
        for i in range(n):
            for a in range(d):
                w[a] += X[i * d + a] * z[i]
        draw_weights(stream, L, d, w)
    return status


def sample(X, y, sigma, Py_ssize_t n_draws):
    """Albert and Chib's sampler for a probit with the prior N(0, sigma² I)."""
    cdef Py_ssize_t n = X.shape[0], d = X.shape[1]
    draws = np.zeros((n_draws, d))
    cdef double[::1] rows = X.ravel(), L = np.eye(d).ravel() / sigma, z = np.empty(n + d)
    cdef double[::1] out = draws.ravel()
    cdef uint8_t[::1] labels = y.astype(np.uint8)
    cdef capi.dpplc_stream* stream
    cdef int status
    with nogil:
        stream = capi.dpplc_stream_new(1, 0)
        status = gibbs(stream, &rows[0], &labels[0], n, d, &L[0], &z[0], &out[0], n_draws)
        capi.dpplc_stream_free(stream)
    assert status == capi.DPPLC_OK
    return draws


ctypedef long (*Counter)() noexcept nogil


def score_counting(scorer, double[::1] row, size_t counter):
    """Score a row. Return its probabilities, and the allocations of that and of a new stream."""
    cdef const capi.dpplc_scorer* handle = capi.dpplc_scorer_of(scorer)
    cdef double[::1] work = np.empty(capi.dpplc_score_work_size(handle))
    cdef double[::1] out = np.empty(capi.dpplc_n_classes(handle))
    cdef Counter count = <Counter>counter
    cdef long before, between, after
    cdef capi.dpplc_status status
    assert len(row) == capi.dpplc_n_columns(handle)
    with nogil:
        before = count()
        status = capi.dpplc_score(handle, &row[0], NULL, 1, &work[0], &out[0])
        between = count()
        capi.dpplc_stream_free(capi.dpplc_stream_new(0, 0))
        after = count()
    assert status == capi.DPPLC_OK
    return list(out), between - before, after - between


def misuse():
    """Return, for each wrong call, whether it was reported as documented."""
    cdef capi.dpplc_stream* stream = capi.dpplc_stream_new(0, 0)
    cdef double one = 1, two = 2, nan = NAN, out = 0
    cdef uint8_t yes = 1
    reported = [
        isnan(capi.dpplc_uniform(NULL)),
        isnan(capi.dpplc_truncated_normal(stream, nan, True)),
        capi.dpplc_truncated_normal(stream, 1e8, False) < 0,
        capi.dpplc_truncated_normals(stream, &nan, &yes, 1, &out) == capi.DPPLC_NOT_FINITE,
        capi.dpplc_truncated_normals(stream, &one, &yes, -1, &out) == capi.DPPLC_BAD_ARGUMENT,
        capi.dpplc_cholesky_update(NULL, &one, 1) == capi.DPPLC_BAD_ARGUMENT,
        capi.dpplc_cholesky_downdate(&one, &two, 1) == capi.DPPLC_NOT_POSITIVE_DEFINITE,
        capi.dpplc_gamma_weights(&one, &one, 1, NULL, NULL, 0, -1, 1, &two, &out)
        == capi.DPPLC_BAD_ARGUMENT,
        capi.dpplc_score(NULL, &one, NULL, 1, &two, &out) == capi.DPPLC_BAD_ARGUMENT,
    ]
    capi.dpplc_stream_free(stream)
    return reported
