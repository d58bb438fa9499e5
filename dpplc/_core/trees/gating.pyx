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
