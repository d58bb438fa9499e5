"""The search for a leaf's best cut, on histograms.

Each row has a gradient g of its log likelihood, whitened by the leaf's fit and centered, and a
weight, its curvature. If the left side holds the share f of the weight, then |Σ_left g|² / f(1 - f)
is the score test of "both sides have the same hyperplane".
"""

from libc.math cimport INFINITY
from libc.string cimport memset

import numpy as np

cdef enum:
    MAX_BINS = 32


cdef struct Bin:
    double weight
    Py_ssize_t count
    float lowest
    float highest


cdef struct Cut:
    double score
    Py_ssize_t candidate
    double threshold


cdef void fill_histogram(
    const float[::1] positions,
    const float[::1] edges,
    const float[:, ::1] gradients,
    const float[::1] weights,
    Bin *bins,
    float[:, ::1] sums,
) noexcept nogil:
    cdef Py_ssize_t i, a, m = gradients.shape[1]
    cdef int k
    cdef float position
    cdef float *total
    cdef const float *gradient
    memset(&sums[0, 0], 0, sums.shape[0] * m * sizeof(float))
    for a in range(sums.shape[0]):
        bins[a] = Bin(0, 0, INFINITY, -INFINITY)
    for i in range(positions.shape[0]):
        position = positions[i]
        k = 0
        for a in range(edges.shape[0]):
            k += position > edges[a]
        bins[k].weight += weights[i]
        bins[k].count += 1
        bins[k].lowest = min(bins[k].lowest, position)
        bins[k].highest = max(bins[k].highest, position)
        total, gradient = &sums[k, 0], &gradients[i, 0]
        for a in range(m):
            total[a] += gradient[a]


cdef void scan_histogram(
    const Bin *bins,
    float[:, ::1] sums,
    Py_ssize_t n_rows,
    Py_ssize_t min_rows,
    double min_share,
    Py_ssize_t candidate,
    Cut *best,
) noexcept nogil:
    """Try a cut before each bin that has rows. The first row of sums gathers the left side's."""
    cdef Py_ssize_t k, a, count = bins[0].count
    cdef double share = bins[0].weight, highest = bins[0].highest, score
    for k in range(1, sums.shape[0]):
        if bins[k].count == 0:
            continue
        if min_rows <= count <= n_rows - min_rows and min_share <= share <= 1 - min_share:
            score = 0
            for a in range(sums.shape[1]):
                score += sums[0, a] * sums[0, a]
            score /= share * (1 - share)
            if score > best.score:
                best[0] = Cut(score, candidate, (highest + bins[k].lowest) / 2)
        for a in range(sums.shape[1]):
            sums[0, a] += sums[k, a]
        count += bins[k].count
        share += bins[k].weight
        highest = bins[k].highest


def best_cut(
    const float[:, ::1] positions,
    const float[:, ::1] edges,
    const float[:, ::1] gradients,
    const float[::1] weights,
    Py_ssize_t min_rows,
    double min_share,
):
    """Return the best cut's score, candidate and threshold. The candidate is -1 if none fits."""
    if edges.shape[1] >= MAX_BINS:
        raise ValueError("too many edges")
    cdef float[:, ::1] sums = np.empty((edges.shape[1] + 1, gradients.shape[1]), np.float32)
    cdef Bin[MAX_BINS] bins
    cdef Cut best = Cut(0, -1, 0)
    cdef Py_ssize_t c
    with nogil:
        for c in range(positions.shape[0]):
            fill_histogram(positions[c], edges[c], gradients, weights, bins, sums)
            scan_histogram(bins, sums, positions.shape[1], min_rows, min_share, c, &best)
    return best.score, best.candidate, best.threshold
