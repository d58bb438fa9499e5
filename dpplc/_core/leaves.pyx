"""Gaussian fits of a probit model to each leaf of a growing tree, by expectation propagation.

Rows are a = ±x, so each has the likelihood Φ(aᵀw). It is replaced by a site exp(-τu²/2 + νu) in
u = aᵀw, chosen so that the fit has the moments it would have with that one row's true likelihood.
A row keeps its site when its leaf is cut, so the children start close to their fits.
"""

from libc.math cimport erfc, exp, sqrt
from libc.stdint cimport int64_t
from scipy.linalg.cython_blas cimport dgemm, dgemv
from scipy.linalg.cython_lapack cimport dpotrf, dtrtri

import numpy as np

cdef enum:
    BLOCK = 128

cdef double DAMPING = 0.8
cdef double ONE = 1, ZERO = 0
cdef int STEP = 1


cdef struct Leaf:
    const double *rows
    int64_t n
    int m
    double *tau
    double *nu
    double *slope
    double *mean
    double *root
    double *work


cdef inline double hazard(double t) noexcept nogil:
    """φ(t) / Φ(t)."""
    if t > 7:
        return 0
    if t < -30:
        return -t - 1 / t
    return 0.7978845608028654 * exp(-t * t / 2) / erfc(-t * 0.7071067811865476)


cdef int solve(Leaf *leaf, const double *variance) noexcept nogil:
    """Set the mean, and a root R of the covariance RᵀR, from the prior and the sites."""
    cdef int m = leaf.m, count, status, i, a, b
    cdef int64_t start = 0
    cdef double *block
    for a in range(m):
        for b in range(m):
            leaf.root[a * m + b] = 0
        leaf.root[a * m + a] = 1 / variance[a]
        leaf.mean[a] = 0
    while start < leaf.n:
        count = <int>min(leaf.n - start, <int64_t>BLOCK)
        block = <double *>leaf.rows + start * m
        for i in range(count):
            for a in range(m):
                leaf.work[i * m + a] = leaf.tau[start + i] * block[i * m + a]
        dgemm("N", "T", &m, &m, &count, &ONE, leaf.work, &m, block, &m, &ONE, leaf.root, &m)
        dgemv("N", &m, &count, &ONE, block, &m, leaf.nu + start, &STEP, &ONE, leaf.mean, &STEP)
        start += count
    # LAPACK's upper triangle is the lower one of a row-major matrix.
    dpotrf("U", &m, leaf.root, &m, &status)
    if status:
        return status
    dtrtri("U", "N", &m, leaf.root, &m, &status)
    for a in range(m):
        for b in range(a + 1, m):
            leaf.root[a * m + b] = 0
    dgemv("T", &m, &m, &ONE, leaf.root, &m, leaf.mean, &STEP, &ZERO, leaf.work, &STEP)
    dgemv("N", &m, &m, &ONE, leaf.root, &m, leaf.work, &STEP, &ZERO, leaf.mean, &STEP)
    return status


cdef void update_site(Leaf *leaf, int64_t i, double mean, double variance) noexcept nogil:
    """Refit one row's site, given the mean and variance of its margin under the fit."""
    cdef double inflation = 1 / max(1 - leaf.tau[i] * variance, 1e-9)
    cdef double cavity_variance = variance * inflation
    cdef double cavity_mean = (mean - variance * leaf.nu[i]) * inflation
    cdef double shrink = 1 / sqrt(1 + cavity_variance)
    cdef double slope = hazard(cavity_mean * shrink) * shrink
    cdef double curvature = max(slope * (slope + cavity_mean * shrink * shrink), 0.0)
    cdef double gain = 1 / max(1 - curvature * cavity_variance, shrink * shrink)
    leaf.tau[i] += DAMPING * (curvature * gain - leaf.tau[i])
    leaf.nu[i] += DAMPING * ((slope + curvature * cavity_mean) * gain - leaf.nu[i])
    leaf.slope[i] = slope


cdef void update_sites(Leaf *leaf) noexcept nogil:
    cdef int m = leaf.m, count, i, a
    cdef int64_t start = 0
    cdef double *block
    cdef double[BLOCK] means
    cdef double[BLOCK] variances
    while start < leaf.n:
        count = <int>min(leaf.n - start, <int64_t>BLOCK)
        block = <double *>leaf.rows + start * m
        dgemm("T", "N", &count, &m, &m, &ONE, block, &m, leaf.root, &m, &ZERO, leaf.work, &count)
        dgemv("T", &m, &count, &ONE, block, &m, leaf.mean, &STEP, &ZERO, means, &STEP)
        for i in range(count):
            variances[i] = 0
        for a in range(m):
            for i in range(count):
                variances[i] += leaf.work[a * count + i] * leaf.work[a * count + i]
        for i in range(count):
            update_site(leaf, start + i, means[i], variances[i])
        start += count


def refit_leaves(
    const double[:, ::1] rows,
    const int64_t[::1] bounds,
    double[:, ::1] sites,
    const double[::1] variance,
    double[:, ::1] means,
    double[:, :, ::1] roots,
):
    """Fit each leaf from its rows' sites, then update those sites once."""
    cdef int m = <int>rows.shape[1], status = 0
    cdef double[::1] work = np.empty(BLOCK * m)
    cdef Py_ssize_t j
    cdef int64_t start
    cdef Leaf leaf
    with nogil:
        for j in range(means.shape[0]):
            start = bounds[j]
            leaf = Leaf(
                &rows[start, 0], bounds[j + 1] - start, m,
                &sites[0, start], &sites[1, start], &sites[2, start],
                &means[j, 0], &roots[j, 0, 0], &work[0],
            )
            status = solve(&leaf, &variance[0])
            if status:
                break
            update_sites(&leaf)
    if status:
        raise ArithmeticError("a leaf's precision is not positive definite")
