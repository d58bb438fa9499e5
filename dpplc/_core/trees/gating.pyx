"""Warps and hard gates, on the arrays of dpplc.predictor's classes, which have checked them."""

from dpplc._core.kernels.cpu cimport active_path

import numpy as np


cdef extern from "gating.h" nogil:
    void (*dp_warp_rows_paths[4])(
        const dp_warp*, const float*, int64_t, float*, int64_t, int64_t
    ) noexcept nogil
    void (*dp_route_rows_paths[4])(const dp_tree*, const float*, int32_t*, int64_t) noexcept nogil
    int64_t (*dp_nearest_paths[4])(const float*, int64_t, int, const float*) noexcept nogil


cdef dp_warp view_warp(object warp) except *:
    """Point at a Warp's arrays. The caller keeps it alive."""
    cdef const int32_t[::1] sources = warp.sources
    cdef const float[::1] offsets = warp.offsets
    cdef const float[:, ::1] knots = warp.knots, slopes = warp.slopes
    return dp_warp(
        slopes.shape[0], slopes.shape[1], &sources[0], &offsets[0], &knots[0, 0], &slopes[0, 0]
    )


cdef dp_tree view_tree(object gate, const float[:, ::1] directions) except *:
    """Point at a TreeGate's arrays and its directions, which may be padded."""
    cdef const float[::1] thresholds = gate.thresholds, widths = gate.widths
    cdef const int32_t[:, ::1] children = gate.children
    cdef const int32_t[::1] axes = gate.axes
    return dp_tree(
        directions.shape[0], directions.shape[1],
        &directions[0, 0], &thresholds[0], &widths[0], &children[0, 0], &axes[0],
    )


cdef void warp_rows(
    const dp_warp* warp, const float* rows, int64_t width, float* out, int64_t stride, int64_t n
) noexcept nogil:
    dp_warp_rows_paths[active_path()](warp, rows, width, out, stride, n)


cdef int64_t nearest_point(const float* points, int64_t n, int m, const float* row) noexcept nogil:
    return dp_nearest_paths[active_path()](points, n, m, row)


def apply_warp(warp, const float[:, ::1] X):
    """Return a Warp's columns for rows that have all its sources."""
    cdef dp_warp view = view_warp(warp)
    columns = np.empty((X.shape[0], view.n_columns), np.float32)
    cdef float[:, ::1] out = columns
    with nogil:
        warp_rows(&view, &X[0, 0], X.shape[1], &out[0, 0], out.shape[1], X.shape[0])
    return columns


def route_tree(gate, const float[:, ::1] X):
    """Return each row's group under a TreeGate of the same width."""
    cdef dp_tree tree = view_tree(gate, gate.directions)
    groups = np.empty(X.shape[0], np.int32)
    cdef int32_t[::1] out = groups
    with nogil:
        dp_route_rows_paths[active_path()](&tree, &X[0, 0], &out[0], X.shape[0])
    return groups


def nearest_points(points, const float[:, ::1] X):
    """Return the index of each row's nearest point."""
    cdef const float[:, ::1] columns = np.ascontiguousarray(points.T)
    indices = np.empty(X.shape[0], np.int64)
    cdef int64_t[::1] out = indices
    cdef Py_ssize_t i
    with nogil:
        for i in range(X.shape[0]):
            out[i] = nearest_point(&columns[0, 0], columns.shape[1], <int>X.shape[1], &X[i, 0])
    return indices


def survey_tree(const float[:, ::1] directions, const int32_t[:, ::1] children):
    """Return each cut's one column or -1, and the depth and the groups of the tree that they make.

    The depth is -1 unless each cut but the first is the child of one earlier cut.
    """
    cdef Py_ssize_t a, cut, child, n_read, n = children.shape[0], n_groups = 1
    found = np.zeros((2, n), np.int32)
    cdef int32_t[:, ::1] out = found  # the second row has each cut's level, from 1
    cdef int32_t depth = 0
    for cut in range(n):
        n_read, out[1, 0] = 0, 1
        for a in range(directions.shape[1]):
            n_read += directions[cut, a] != 0
            out[0, cut] += <int32_t>a * (directions[cut, a] != 0)
        if n_read != 1:
            out[0, cut] = -1
        for a in range(2):
            child = children[cut, a]
            if not out[1, cut] or child >= n or (child >= 0 and (child <= cut or out[1, child])):
                return found[0], -1, 0
            if child >= 0:
                out[1, child] = out[1, cut] + 1
            n_groups = max(n_groups, -child)
        depth = max(depth, out[1, cut])
    return found[0], depth, n_groups
