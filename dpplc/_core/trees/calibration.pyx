"""Fits a calibration by Newton's method: two gains, and a shift for each class.

The first gain scales the parses' log odds, and the second hands a share of them to the terms. Both
pivot on the rows in doubt, which keeps each class's expected count.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from dpplc._core.kernels.cpu cimport active_path
from dpplc._core.kernels.workspace cimport Workspace

import numpy as np

from dpplc._core.trees.scoring import ODDS_FLOOR, SUM_LIMIT


cdef extern from "calibration.h" nogil:
    enum:
        DP_STRIP
        DP_SHIFT_PULL, DP_SHIFT_HOLD, DP_SHIFT_CROSS, DP_SHIFT_SUMS
        DP_GAIN_PULL, DP_GAIN_HOLD, DP_GAIN_SUMS

    ctypedef struct dp_scored:
        int n_classes
        int64_t n
        float* inputs
        float* pivots
        float* codes
        float* weights
        float* work

    void (*dp_to_inputs_paths[4])(const dp_scored*, float, float, float) noexcept nogil
    void (*dp_softmax_sums_paths[4])(
        const dp_scored*, const double*, const double*, float, double*, float*
    ) noexcept nogil


cdef struct Priors:
    # Fields of dpplc.learning.calibration.CalibrationPrior.
    double scale, sharpening, terms, offsets, taken_back, least_sharpness

cdef float odds_floor = ODDS_FLOOR, sum_limit = SUM_LIMIT
cdef int MOST_STEPS = 30
cdef double LONGEST_STEP = 0.5
# The search ends at a step that promises fewer nats than this, or is shorter than that.
cdef double LEAST_GAIN = 0.02, SHORTEST_STEP = 1e-3


cdef class Calibrator(Workspace):
    """Takes each of some turns' ``votes``, by (turn, class, row), as a part of every row.

    The terms' ``sums`` count ``logits`` times each. With none, the second gain stays at zero.
    ``codes`` are the rows' classes; with one class, -1 is the other.
    """

    cdef dp_scored rows
    cdef Priors prior
    cdef Py_ssize_t n_turns, n_rows
    cdef double gains[2]
    cdef double* shifts
    cdef double* steps
    cdef double* sums
    cdef float* losses

    def __init__(
        self, const float[:, :, ::1] votes, const float[:, ::1] sums, float logits,
        const float[::1] codes, const float[::1] weights, prior,
    ):
        cdef Py_ssize_t i, k, turn, start, n = codes.shape[0], n_classes = votes.shape[1]
        if votes.shape[2] != n or weights.shape[0] != n:
            raise ValueError("each row must have votes, a code and a weight")
        if sums is not None and (sums.shape[0], sums.shape[1]) != (n_classes, n):
            raise ValueError("each vote must have a sum of terms")
        self.prior, self.n_turns, self.n_rows = vars(prior), votes.shape[0], n
        if sums is None:
            self.prior.terms, logits = 1e9, 0
        cdef Py_ssize_t padded = (self.n_turns * n + DP_STRIP - 1) // DP_STRIP * DP_STRIP
        cdef dp_scored* rows = &self.rows
        rows.n_classes, rows.n = <int>n_classes, padded
        rows.inputs, rows.pivots = self.floats(2 * n_classes * padded), self.floats(2 * n_classes)
        rows.codes, rows.weights = self.floats(padded), self.floats(padded)
        rows.work = self.floats((1 + DP_SHIFT_SUMS) * DP_STRIP * n_classes)
        self.shifts, self.steps = self.doubles(n_classes), self.doubles(n_classes)
        self.sums = self.doubles(DP_GAIN_SUMS + DP_SHIFT_SUMS * n_classes)
        self.losses = self.floats(padded)
        with nogil:
            for turn in range(self.n_turns if n else 0):
                memcpy(rows.codes + turn * n, &codes[0], n * sizeof(float))
                for i in range(n):
                    rows.weights[turn * n + i] = weights[i] / self.n_turns
                for k in range(n_classes):
                    start = 2 * k * padded + turn * n
                    memcpy(rows.inputs + start, &votes[turn, k, 0], n * sizeof(float))
                    if logits:
                        memcpy(rows.inputs + start + padded, &sums[k, 0], n * sizeof(float))
            dp_to_inputs_paths[active_path()](rows, odds_floor, logits, sum_limit)

    def fit(self, double sharpness, double share, const double[::1] start):
        """Return the best sharpness, the terms' share, the offsets, and each row's mean log loss.

        The search starts at the given ones, which must be within the prior's bounds.
        """
        cdef Py_ssize_t i, k, turn, remaining, n = self.n_rows
        if start.shape[0] != self.rows.n_classes:
            raise ValueError("each class must have an offset")
        found, by_row = np.empty(start.shape[0]), np.zeros(n, np.float32)
        cdef double[::1] offsets = found
        cdef float[::1] losses = by_row
        with nogil:
            self.gains[0], self.gains[1] = sharpness + share, share
            for k in range(self.rows.n_classes):
                self.shifts[k] = start[k] + self._at_pivots(k)
            for remaining in range(MOST_STEPS, -1, -1):
                dp_softmax_sums_paths[active_path()](
                    &self.rows, self.gains, self.shifts, odds_floor, self.sums, self.losses
                )
                if not (remaining and self._step()):
                    break
            for k in range(self.rows.n_classes):
                offsets[k] = self.shifts[k] - self._at_pivots(k)
            for turn in range(self.n_turns):
                for i in range(n):
                    losses[i] += self.losses[turn * n + i] / self.n_turns
        return self.gains[0] - self.gains[1], self.gains[1], found, by_row

    cdef double _at_pivots(self, Py_ssize_t k) noexcept nogil:
        return self.gains[0] * self.rows.pivots[2 * k] + self.gains[1] * self.rows.pivots[2 * k + 1]

    cdef bint _step(self) noexcept nogil:
        """Take a step, unless it is too small to matter. Return whether it did.

        Twice the diagonal of the shifts' information bounds the whole of it, so a step costs the
        number of classes and not its cube.
        """
        cdef Py_ssize_t a, k
        cdef double step[2]
        cdef double* pull = self.sums + DP_GAIN_PULL
        cdef double* hold = self.sums + DP_GAIN_HOLD
        cdef double* own
        cdef double scale = self.prior.scale + self.prior.sharpening * (self.gains[0] > 1)
        cdef double gain = 0, longest = 0, bound = 2 if self.rows.n_classes > 1 else 1
        pull[0] -= scale * (self.gains[0] - 1)
        pull[1] -= self.prior.terms * self.gains[1]
        hold[0] += scale
        hold[2] += self.prior.terms
        for k in range(self.rows.n_classes):
            own = self.sums + DP_GAIN_SUMS + k * DP_SHIFT_SUMS
            own[DP_SHIFT_PULL] -= self.prior.offsets * (self.shifts[k] - self.rows.pivots[2 * k])
            own[DP_SHIFT_HOLD] = bound * own[DP_SHIFT_HOLD] + self.prior.offsets
            self.steps[k] = own[DP_SHIFT_PULL] / own[DP_SHIFT_HOLD]
            gain += own[DP_SHIFT_PULL] * self.steps[k]
            for a in range(2):
                pull[a] -= own[DP_SHIFT_CROSS + a] * self.steps[k]
                hold[2 * a] -= own[DP_SHIFT_CROSS + a] ** 2 / own[DP_SHIFT_HOLD]
            hold[1] -= own[DP_SHIFT_CROSS] * own[DP_SHIFT_CROSS + 1] / own[DP_SHIFT_HOLD]
        gain += self._bounded_step(pull, hold, step)
        for k in range(self.rows.n_classes):
            own = self.sums + DP_GAIN_SUMS + k * DP_SHIFT_SUMS
            for a in range(2):
                self.steps[k] -= own[DP_SHIFT_CROSS + a] * step[a] / own[DP_SHIFT_HOLD]
            longest = max(longest, fabs(self.steps[k]))
        longest = max(longest, fabs(step[0]), fabs(step[1]))
        if not (gain > LEAST_GAIN and longest > SHORTEST_STEP):
            return False
        scale = min(1, LONGEST_STEP / longest)
        for a in range(2):
            self.gains[a] += scale * step[a]
        for k in range(self.rows.n_classes):
            self.shifts[k] += scale * self.steps[k]
        return True

    cdef double _bounded_step(
        self, const double* pull, const double* hold, double* step
    ) noexcept nogil:
        """Write the gains' best step within their bounds, and return twice what it promises.

        The bounds make a wedge. Along one edge the sharpness is least, and along the other the
        terms take back all that they may.
        """
        cdef double back = self.prior.taken_back, least = self.prior.least_sharpness
        cdef double determinant = hold[0] * hold[2] - hold[1] ** 2, best = -INFINITY
        cdef double first, second, x, y, along, gain
        cdef int edge
        step[0] = (hold[2] * pull[0] - hold[1] * pull[1]) / determinant
        step[1] = (hold[0] * pull[1] - hold[1] * pull[0]) / determinant
        first, second = self.gains[0] + step[0], self.gains[1] + step[1]
        if first - second >= least and second >= -back * (first - second):
            return pull[0] * step[0] + pull[1] * step[1]
        for edge in range(2):
            x, y = (1 - back, -back) if edge else (1.0, 1.0)
            first, second = (1 - back) * least - self.gains[0], -back * least - self.gains[1]
            along = x * (pull[0] - hold[0] * first - hold[1] * second)
            along += y * (pull[1] - hold[1] * first - hold[2] * second)
            along = max(along / (hold[0] * x * x + 2 * hold[1] * x * y + hold[2] * y * y), 0)
            first, second = first + along * x, second + along * y
            gain = first * (2 * pull[0] - hold[0] * first - 2 * hold[1] * second)
            gain += second * (2 * pull[1] - hold[2] * second)
            if gain > best:
                best, step[0], step[1] = gain, first, second
        return best
