"""The likeliest probit hyperplane of some rows, and its evidence by Laplace's method.

Each weight has its own ridge, by MacKay's update under a weak Gamma prior. So a sharp boundary is
not charged as if it were several blunt ones, and idle columns cost little.
"""

from libc.math cimport log
from libc.string cimport memcpy

from dpplc._core.kernels.cholesky cimport dot, log_diagonal, packed_size, solve_lower, solve_upper
from dpplc._core.trees.leaves cimport (
    DP_FIELDS,
    DP_PANEL,
    expand,
    gather,
    solve,
    solving_size,
    sum_sites,
)

import numpy as np

TOTAL_VARIANCE = 3.0  # of the weights together, before the rows say otherwise
cdef double total_variance = TOTAL_VARIANCE
cdef int MOST_STEPS = 50, MOST_HALVINGS = 20


cdef class Plane:
    """A Gaussian around the best weights. Minus its log evidence is ``loss + complexity``."""

    @property
    def cost(self):
        return self.loss + self.complexity

    @property
    def covariance(self):
        if self._covariance is None:
            root = np.zeros((len(self.weights),) * 2)
            root[np.tri(len(root), dtype=bool)] = self.root
            self._covariance = root.T @ root
        return self._covariance


cdef class ProbitRows(Workspace):
    """Columns, labels, and any sample weights and offsets. Only one thread may use it at a time."""

    def __init__(self, X, positive, counts=None, offsets=None):
        self.X = np.ascontiguousarray(X, np.float32)
        self.signs = np.where(positive, 1.0, -1.0)
        self.counts = np.ones(len(X)) if counts is None else counts.astype(np.float64)
        cdef const float[:, ::1] table = self.X
        cdef const double[::1] signs = self.signs, weights = self.counts
        cdef const double[::1] shifts = np.zeros(len(X)) + (0 if offsets is None else offsets)
        cdef Py_ssize_t i, n = table.shape[0], d = table.shape[1] + 1
        if not n == signs.shape[0] == weights.shape[0]:
            raise ValueError("each row must have a label and a weight")
        cdef int32_t* picks = self.ints(d)
        for i in range(d):
            picks[i] = <int32_t>i
        self.source = dp_source(&table[0, 0], d - 1, picks, <int>d - 1)
        self.rows = <dp_row*>self.ints(n * sizeof(dp_row) // 4)
        for i in range(n):
            self.rows[i] = dp_row(<int32_t>i, signs[i], shifts[i], weights[i], 0, 0, 0)
        self.n_rows, self.n_slots = n, (n + DP_PANEL) * (d + DP_FIELDS)
        self.some.panels = self.floats(self.n_slots)
        self.base = Base(d, self.doubles(d), self.doubles(d), 0)
        self.gaussian = dp_gaussian(self.floats(d), self.floats(packed_size(d)))
        self.by_row, self.work = self.floats(n + DP_PANEL), self.doubles(solving_size(<int>d))
        self.step = self.doubles(2 * d)

    cdef dp_leaf* gathered(self, const int32_t[::1] which) except NULL:
        """Return these rows or, for None, all. The next call overwrites them."""
        cdef Py_ssize_t i
        if which is None and not self.whole.panels:
            self.whole.panels = self.floats(self.n_slots)
            self.whole = gather(&self.source, self.rows, NULL, self.n_rows, self.whole.panels)
        if which is None:
            return &self.whole
        for i in range(which.shape[0]):
            if not (0 <= which[i] < self.n_rows and i < self.n_rows):
                raise IndexError("there is no such row")
        self.some = gather(&self.source, self.rows, &which[0], which.shape[0], self.some.panels)
        return &self.some

    cdef double loss_at(self, const dp_leaf* leaf, const double* weights) noexcept nogil:
        """Give rows their slopes and curvatures under some weights, and return their loss."""
        cdef Py_ssize_t a
        for a in range(self.base.d):
            self.gaussian.mean[a] = <float>weights[a]
        return expand(leaf, self.gaussian.mean, self.by_row)

    def losses(self, Plane plane not None):
        """Return minus each row's weighted log likelihood."""
        cdef const double[::1] weights = plane.weights.reshape(self.base.d)
        cdef double[::1] out = (losses := np.empty(self.n_rows))
        cdef Py_ssize_t i
        self.loss_at(self.gathered(None), &weights[0])
        for i in range(out.shape[0]):
            out[i] = self.by_row[i]
        return losses

    def sums(self, const int32_t[::1] which, const double[::1] weights):
        """Return the gradient of some rows' log likelihood, and minus its Hessian."""
        cdef Py_ssize_t d = self.base.d
        if weights.shape[0] != d:
            raise ValueError("there must be a weight for each column, and an intercept")
        cdef const dp_leaf* leaf = self.gathered(which)
        cdef double[::1] out = (site := np.empty(d + packed_size(d)))
        with nogil:
            self.loss_at(leaf, &weights[0])
            sum_sites(leaf, self.by_row, &out[0])
        upper = np.zeros((d, d))
        upper[np.tri(d, dtype=bool).T] = site[d:]
        return site[:d], upper + np.triu(upper, 1).T

    def fit(self, const int32_t[::1] which=None, Plane start=None, double tolerance=0.1):
        """Return the plane of some rows, or of all. Each Newton step must promise so many nats."""
        cdef Py_ssize_t a, d = self.base.d
        cdef Plane plane = Plane()
        plane.weights = np.zeros(d) if start is None else start.weights.reshape(d).copy()
        plane.ridge = np.ones(d) if start is None else start.ridge.copy()
        plane.root = np.empty(packed_size(d), np.float32)
        cdef double[::1] weights = plane.weights, ridge = plane.ridge
        cdef float[::1] root = plane.root
        cdef const dp_leaf* leaf = self.gathered(which)
        cdef double fitted, typical = total_variance / d
        cdef bint is_sound
        with nogil:
            is_sound = self._newton(leaf, &weights[0], &ridge[0], tolerance, &plane.loss)
        if not is_sound:
            raise ArithmeticError("a plane's precision is not positive definite")
        memcpy(&root[0], self.gaussian.root, packed_size(d) * sizeof(float))
        plane.complexity = log_diagonal(self.work + 2 * d, d)
        for a in range(d):
            fitted = self.base.precision[a]
            plane.complexity += (fitted * (weights[a] ** 2 + typical) - 1 - log(typical)) / 2
            plane.complexity -= log(fitted)
        return plane

    cdef bint _newton(
        self, const dp_leaf* leaf, double* weights, double* ridge, double tolerance, double* loss
    ) noexcept nogil:
        """Leave the last precision's factor in ``work``, and the ridge that it has in ``base``."""
        cdef Py_ssize_t _, a, b, d = self.base.d
        cdef const double* gradient = self.work + d
        cdef const double* factor = self.work + 2 * d
        cdef double variance
        loss[0] = self.loss_at(leaf, weights)
        for _ in range(MOST_STEPS):
            memcpy(self.base.precision, ridge, d * sizeof(double))
            if not solve(leaf, &self.base, self.by_row, self.work, self.gaussian):
                return False
            for a in range(d):
                variance = 0
                for b in range(a, d):
                    variance += self.gaussian.root[packed_size(b) + a] ** 2
                ridge[a] = (2 - ridge[a] * variance) / (weights[a] ** 2 + total_variance / d)
                self.step[a] = gradient[a] - ridge[a] * weights[a]
            solve_lower(factor, d, self.step)
            if dot(self.step, self.step, d) < 2 * tolerance:
                break
            solve_upper(factor, d, self.step)
            loss[0] = self._climb(leaf, weights, ridge, loss[0])
        return True

    cdef double _climb(
        self, const dp_leaf* leaf, double* weights, const double* ridge, double loss
    ) noexcept nogil:
        """Halve the step until it gains, or stay. Return the loss there."""
        cdef Py_ssize_t _, a, d = self.base.d
        cdef double* moved = self.step + d
        cdef double after, penalty
        for _ in range(MOST_HALVINGS):
            penalty = 0
            for a in range(d):
                moved[a] = weights[a] + self.step[a]
                penalty += ridge[a] * (moved[a] ** 2 - weights[a] ** 2) / 2
                self.step[a] /= 2
            after = self.loss_at(leaf, moved)
            if after + penalty <= loss:
                memcpy(weights, moved, d * sizeof(double))
                return after
        return self.loss_at(leaf, weights)
