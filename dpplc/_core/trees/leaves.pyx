"""Gaussian fits of a probit model to each leaf of a growing tree, by expectation propagation.

Rows are a = ±x, so each has the likelihood Φ(aᵀw). It is replaced by a site exp(-τu²/2 + νu) in
u = aᵀw, chosen so that the fit has the moments it would have with that one row's true likelihood.
A row keeps its site when its leaf is cut, so the children start close to their fits. That is why
these rows are not in the sampler's strips, which are packed once for fixed groups.
"""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memset
from scipy.linalg.cython_lapack cimport dpotrf, dtrtri

from dpplc._core.kernels.cpu cimport active_path

import numpy as np


cdef extern from "leaves.h" nogil:
    enum:
        DP_STRIP
    ctypedef struct dp_leaf:
        const float* rows
        int64_t n
        int width, stride
        float* tau
        float* nu
        float* slope
    void (*dp_sum_sites_paths[3])(const dp_leaf*, double*, double*) noexcept nogil
    void (*dp_update_sites_paths[3])(const dp_leaf*, const float*, const float*) noexcept nogil

PADDING = DP_STRIP
# Outweighs the rounding of float32 sums, which could leave collinear columns indefinite.
cdef double JITTER = 1e-5


cdef int invert_precision(
    const dp_leaf* leaf, const double* variances, double* root, double* shift
) noexcept nogil:
    """Sum the sites. Leave in ``root`` a lower triangle R, where RᵀR is the covariance."""
    cdef int a, status, width = leaf.width, stride = leaf.stride
    memset(root, 0, stride * stride * sizeof(double))
    memset(shift, 0, stride * sizeof(double))
    dp_sum_sites_paths[active_path()](leaf, root, shift)
    for a in range(width):
        root[a * stride + a] += JITTER * root[a * stride + a] + 1 / variances[a]
    # LAPACK's upper triangle is the lower one of a row-major matrix.
    dpotrf("U", &width, root, &stride, &status)
    if status == 0:
        dtrtri("U", "N", &width, root, &stride, &status)
    return status


cdef void solve_mean(const dp_leaf* leaf, const double* root, double* shift) noexcept nogil:
    """Multiply the shift by R and then by Rᵀ, in place."""
    cdef int a, b
    cdef double total
    for a in range(leaf.width - 1, -1, -1):
        total = 0
        for b in range(a + 1):
            total += root[a * leaf.stride + b] * shift[b]
        shift[a] = total
    for a in range(leaf.width):
        total, shift[a] = shift[a], 0
        for b in range(a + 1):
            shift[b] += root[a * leaf.stride + b] * total


cdef void write_root(
    const dp_leaf* leaf, const double* root, float* square, float* panels
) noexcept nogil:
    """Round the triangle to float32, as a square and in the kernel's panels."""
    cdef int a, b
    cdef float* panel
    for a in range(leaf.width):
        panel = panels + a // DP_STRIP * leaf.width * DP_STRIP + a % DP_STRIP
        for b in range(a + 1):
            square[a * leaf.width + b] = panel[b * DP_STRIP] = <float>root[a * leaf.stride + b]


def refit_leaves(
    const float[:, ::1] rows,
    const int64_t[::1] bounds,
    float[:, ::1] sites,
    const double[::1] variances,
    float[:, ::1] means,
    float[:, :, ::1] roots,
):
    """Fit each leaf from its rows' sites, then update those sites once.

    ``sites`` holds τ, ν and the likelihood's slope. Only the lower triangles of ``roots`` are set.
    """
    cdef int a, status = 0, width = <int>variances.shape[0], stride = <int>rows.shape[1]
    cdef double[:, ::1] root = np.empty((stride + 1, stride))
    cdef float[:, ::1] panels = np.zeros((stride + 1, stride), np.float32)
    cdef double* shift = &root[stride, 0]
    cdef float* mean = &panels[stride, 0]
    cdef int64_t j, start
    cdef dp_leaf leaf
    with nogil:
        for j in range(means.shape[0]):
            start = bounds[j]
            leaf = dp_leaf(
                &rows[start, 0], bounds[j + 1] - start, width, stride,
                &sites[0, start], &sites[1, start], &sites[2, start],
            )
            status = invert_precision(&leaf, &variances[0], &root[0, 0], shift)
            if status:
                break
            solve_mean(&leaf, &root[0, 0], shift)
            write_root(&leaf, &root[0, 0], &roots[j, 0, 0], &panels[0, 0])
            for a in range(width):
                means[j, a] = mean[a] = <float>shift[a]
            dp_update_sites_paths[active_path()](&leaf, mean, &panels[0, 0])
    if status:
        raise ArithmeticError("a leaf's precision is not positive definite")


def partition(float[:, ::1] rows, float[:, ::1] sites, int64_t start, const uint8_t[::1] right):
    """Move the marked rows of the leaf at ``start``, with their sites, behind its other rows."""
    cdef float[::1] spare = np.empty(rows.shape[1], np.float32)
    cdef size_t size = rows.shape[1] * sizeof(float)
    cdef int64_t a, b, k, low = 0, high = right.shape[0] - 1
    with nogil:
        while low < high:
            if not right[low]:
                low += 1
            elif right[high]:
                high -= 1
            else:
                a, b = start + low, start + high
                memcpy(&spare[0], &rows[a, 0], size)
                memcpy(&rows[a, 0], &rows[b, 0], size)
                memcpy(&rows[b, 0], &spare[0], size)
                for k in range(sites.shape[0]):
                    sites[k, a], sites[k, b] = sites[k, b], sites[k, a]
                low, high = low + 1, high - 1
