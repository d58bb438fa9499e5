"""Works draw by draw: the groups that rows reach, their votes, and the draws' deviations."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

from dpplc._core.kernels.cpu cimport active_path
from dpplc._core.trees.gating cimport dp_tree, view_tree

import numpy as np


cdef extern from "draws.h" nogil:
    enum:
        DP_STRIP
    void (*dp_add_draws_paths[4])(
        const float*, int, const float*, int64_t, const double*, double, double*
    ) noexcept nogil


cdef struct Reached:
    # Lists that go on being counted once they are full.
    Py_ssize_t count, room
    int64_t* rows
    int64_t* groups
    double* shares


cdef void descend(
    const dp_tree* tree, int32_t node, const float* x, int64_t row, double share, Reached* out
) noexcept nogil:
    cdef int a, axis
    cdef double s
    cdef const float* direction
    while node >= 0:
        s, axis = -tree.thresholds[node], tree.axes[node]
        direction = tree.directions + <int64_t>node * tree.stride
        for a in range(max(axis, 0), tree.stride if axis < 0 else axis + 1):
            s += <double>direction[a] * x[a]
        s = s / tree.widths[node] if tree.widths[node] else 1 if s > 0 else -1
        if -1 < s < 1:
            descend(tree, tree.children[2 * node], x, row, share * (1 - s) ** 2 * (2 + s) / 4, out)
            share *= (1 + s) ** 2 * (2 - s) / 4
        node = tree.children[2 * node + (s > -1)]
    if out.count < out.room:
        out.rows[out.count], out.groups[out.count], out.shares[out.count] = row, ~node, share
    out.count += 1


def tree_shares(gate, const float[:, ::1] X):
    """Return rows, the groups that they reach under a TreeGate of their width, and their shares."""
    cdef dp_tree tree = view_tree(gate, gate.directions)
    cdef Reached out = Reached(8 * X.shape[0], -1, NULL, NULL, NULL)
    cdef int64_t[:, ::1] places
    cdef double[::1] shares
    cdef Py_ssize_t i
    while out.count > out.room:
        found = np.empty((2, out.count), np.int64), np.empty(out.count)
        places, shares = found
        out = Reached(0, out.count, &places[0, 0], &places[1, 0], &shares[0])
        with nogil:
            for i in range(X.shape[0]):
                descend(&tree, 0 if tree.n_cuts else ~0, &X[i, 0], i, 1, &out)
    return *found[0][:, :out.count], found[1][:out.count]


def drawn_votes(
    const float[:, ::1] X, const int64_t[::1] rows, const int64_t[::1] groups,
    const double[::1] shares, weights, const double[:, ::1] offsets,
):
    """Return the sum of each row's shares of Φ(offset + wᵀx), by row and draw.

    ``weights`` go by (draw, group, column). They cover the first columns, and then the intercept.
    """
    cdef Py_ssize_t i, n, n_groups, d
    n, n_groups, d = weights.shape
    if d > X.shape[1] + 1 or (offsets.shape[0], offsets.shape[1]) != (X.shape[0], n):
        raise ValueError("the rows, the weights and the offsets do not match")
    for i in range(max(rows.shape[0], groups.shape[0], shares.shape[0])):
        if not (
            rows.shape[0] == groups.shape[0] == shares.shape[0]
            and 0 <= rows[i] < X.shape[0] and 0 <= groups[i] < n_groups
        ):
            raise IndexError("each share must have a row and a group")
    flat = np.zeros(weights.size + DP_STRIP, np.float32)
    flat[:weights.size].reshape(n_groups, d, n)[...] = weights.transpose(1, 2, 0)
    cdef const float[::1] by_group = flat
    cdef double[:, ::1] out = (totals := np.zeros((X.shape[0], n)))
    with nogil:
        for i in range(rows.shape[0]):
            dp_add_draws_paths[active_path()](
                &X[rows[i], 0], <int>d - 1, &by_group[groups[i] * d * n], n, &offsets[rows[i], 0],
                shares[i], &out[rows[i], 0],
            )
    return totals


def deviations(posterior, Py_ssize_t width):
    """Return each group's mean weights, and its draws' deviations over the root of n − 1.

    They have zeros before the intercept, up to a width. A model file leaves them out, so this must
    give the same bits on every machine.
    """
    cdef const float[:, ::1] weights = posterior.piece_weights
    cdef const int64_t[::1] first = posterior._first_piece.ravel()
    cdef const int32_t[:, ::1] pieces = posterior.assignments.reshape(first.shape[0], -1)
    cdef Py_ssize_t j, s, a, place, n = pieces.shape[0], d = weights.shape[1]
    if width < d:
        raise ValueError("a member must have its weights' columns")
    means = np.zeros((pieces.shape[1], width), np.float32)
    factors = np.zeros((pieces.shape[1], n, width), np.float32)
    cdef float[:, ::1] mean = means
    cdef float[:, :, ::1] factor = factors
    cdef double total, root = sqrt(max(n - 1, 1))
    with nogil:
        for j in range(pieces.shape[1]):
            for a in range(d):
                total, place = 0, a if a < d - 1 else width - 1
                for s in range(n):
                    total += weights[first[s] + pieces[s, j], a]
                total /= n
                mean[j, place] = <float>total
                for s in range(n):
                    factor[j, s, place] = (weights[first[s] + pieces[s, j], a] - total) / root
    return means, factors
