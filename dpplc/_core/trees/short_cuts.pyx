"""The row loops of the readable parse, whose cuts read only a few columns each."""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint8_t

from dpplc._core.kernels.streams cimport Stream, seed_stream
from dpplc._core.kernels.workspace cimport Workspace
from dpplc._core.trees.cuts cimport Cut, CutSearch
from dpplc._core.trees.leaves cimport DP_SLOPE, DP_TAU, Scratch, dp_leaf, dp_row, field
from dpplc._core.trees.planes cimport Plane, ProbitRows

import numpy as np


def positions(const float[:, ::1] X, const double[::1] direction, const int32_t[::1] which=None):
    """Return the products of some rows, or of all, with a direction that is mostly zeros."""
    cdef Py_ssize_t a, i, n = X.shape[0] if which is None else which.shape[0]
    cdef double[::1] out = (found := np.zeros(n))
    if direction.shape[0] != X.shape[1]:
        raise ValueError("a direction must have the rows' columns")
    for a in range(X.shape[1]):
        for i in range(n if direction[a] else 0):
            out[i] += direction[a] * X[i if which is None else which[i], a]
    return found


def best_threshold(along, const double[::1] saving):
    """Return the most that a cut of some positions saves, its sign, and where it is.

    ``saving`` is what each row gains by going right, which is up if the sign is 1. With no gap
    between the positions, the sign is 0.
    """
    cdef const double[::1] x = along.reshape(saving.shape[0])
    cdef const Py_ssize_t[::1] order = along.argsort()
    cdef double low, high, threshold = 0, below = 0, total = 0, most = -INFINITY
    cdef Py_ssize_t i, sign = 0
    for i in range(x.shape[0]):
        total += saving[i]
    for i in range(x.shape[0] - 1):
        low, high = x[order[i]], x[order[i + 1]]
        below += saving[order[i]]
        # The gate works in float32, which must still tell the two sides apart.
        if high - low > 1e-6 * (1 + fabs(high)) and max(below, total - below) > most:
            most, threshold = max(below, total - below), (low + high) / 2
            sign = 1 if total >= 2 * below else -1
    return most, sign, threshold


cdef class Proposer(Workspace):
    """Proposes the cuts across which a plane's gradient changes most, by `CutSearch`."""

    cdef ProbitRows table
    cdef CutSearch search
    cdef Stream stream
    cdef object may_cut
    cdef int n_oblique
    cdef dp_row* rows

    def __init__(self, ProbitRows table not None, may_cut, settings):
        cdef Py_ssize_t n = table.n_rows
        cdef Scratch scratch = Scratch(NULL, 0)
        self.table, self.search, self.n_oblique = table, CutSearch(), settings.n_oblique
        self.may_cut = np.broadcast_to(may_cut, table.source.n_picks).astype(np.uint8)
        self.rows = <dp_row*>self.ints(n * sizeof(dp_row) // 4)
        seed_stream(&self.stream, 0, 0)
        self.search.start(settings, &table.source, table.source.n_picks, n, &self.stream)
        self.search.borrow(&scratch)
        scratch = Scratch(self.floats(scratch.n_lent), 0)
        self.search.borrow(&scratch)

    def propose(self, const int32_t[::1] which not None, Plane plane not None, int count):
        """Return directions and thresholds: the best axes, of which the second may be oblique."""
        cdef Py_ssize_t i, k, n = which.shape[0], d = self.table.base.d
        cdef const double[::1] weights = plane.weights.reshape(d)
        cdef const float[::1] root = plane.root
        cdef uint8_t[::1] is_open = self.may_cut.copy()
        cdef float[::1] oblique = np.zeros(d, np.float32)
        cdef const dp_leaf* leaf = self.table.gathered(which)
        cdef Cut cut = Cut(0, 0, 0, 0, &oblique[0])
        self.table.loss_at(leaf, &weights[0])
        for i in range(n):
            self.rows[i] = self.table.rows[which[i]]
            self.rows[i].tau = field(leaf, i, d + DP_TAU)[0]
            self.rows[i].slope = field(leaf, i, d + DP_SLOPE)[0]
        found, self.search.is_open = [], &is_open[0]
        for k in range(count):
            self.search.settings.n_oblique = self.n_oblique if k == 1 else 0
            with nogil:
                self.search.find(self.rows, n, self.search.sample_size(n), leaf, &root[0], &cut)
            if cut.score > 0 and cut.axis < 0:
                found.append((np.array(oblique[:d - 1], np.float64), cut.edge))
            elif cut.score > 0:
                found.append((np.eye(1, d - 1, cut.axis)[0], cut.edge))
                is_open[cut.axis] = False
        return found
