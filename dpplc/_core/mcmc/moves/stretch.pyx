"""Multiplies the base measure's scales, its mean and every weight by one factor g.

Given thousands of weights the base measure's scale can hardly move, nor they given it. A random
walk on log g is held back only by the likelihood, which is weak in just the cases where the other
way is slow (Yu and Meng, 2011).
"""

from libc.math cimport exp, expm1, isnan, log
from libc.string cimport memcpy

from dpplc._core.kernels.rowpass cimport LIKELIHOOD
from dpplc._core.kernels.streams cimport exponential, normal
from dpplc._core.mcmc.moves.base_measure cimport BaseMeasure
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED, Status
from dpplc._core.mcmc.state cimport ALL, LARGE, Move

cdef double WANTED_ACCEPTANCE = 0.44
cdef double TUNING_RATE = 0.4


cdef class Stretch(Move):
    cdef BaseMeasure measure
    cdef double* log_step
    cdef double* proposals
    cdef double* sums

    def __init__(self, BaseMeasure measure not None):
        super().__init__(measure.state)
        self.measure = measure
        self.log_step = self.doubles(1, "stretch_log_step")
        self.log_step[0] = log(0.1)
        self.proposals = self.doubles(self.state.n_groups * self.state.d)
        self.sums = self.doubles(self.state.n_groups)

    cdef Status step(self) noexcept nogil:
        if self.state.choose(LARGE):  # its likelihood would hold g at 1
            return OK
        cdef double log_g = exp(self.log_step[0]) * normal(self.state.stream), g = exp(log_g)
        cdef double likelihood = 0, log_ratio = self._log_prior_ratio(log_g)
        cdef double* mean = self.state.base.mean
        cdef Py_ssize_t i, n_weights = self.state.n_pieces * self.state.d
        for i in range(n_weights):
            self.proposals[i] = g * self.state.weights[i]
        self.state.choose(ALL)
        if isnan(self.state.log_likelihood):
            if self._likelihood(self.state.weights, &self.state.log_likelihood) != OK:
                return ROWS_FAILED
        if self._likelihood(self.proposals, &likelihood) != OK:
            return ROWS_FAILED
        cdef bint accepted = self.count(
            self.state.log_likelihood - likelihood - log_ratio < exponential(self.state.stream)
        )
        if self.state.warming:
            self.log_step[0] += TUNING_RATE * (accepted - WANTED_ACCEPTANCE)
        if accepted:
            memcpy(self.state.weights, self.proposals, n_weights * sizeof(double))
            self.state.log_likelihood = likelihood
            for i in range(self.state.d):
                mean[i] *= g
            self.measure.shift_scales(log_g, log_g, log_g)
        return OK

    cdef Status _likelihood(self, const double* weights, double* total) noexcept nogil:
        cdef Status status = self.state.sum_by_piece(LIKELIHOOD, weights, self.sums)
        cdef Py_ssize_t c
        total[0] = 0
        for c in range(self.state.n_pieces):
            total[0] += self.sums[c]
        return status

    cdef double _log_prior_ratio(self, double log_g) noexcept nogil:
        """With the Jacobian, which cancels the density of any value whose scale moves with it."""
        cdef double ratio = (
            self.measure.shifted_prior(log_g, log_g, log_g) - self.measure.shifted_prior(0, 0, 0)
        )
        cdef double growth = 0.5 * expm1(2 * log_g)
        cdef Py_ssize_t a
        cdef bint slope
        self.measure.sum_squares()
        for a in range(self.state.d):
            slope = a < self.measure.scales.n_slopes
            if not self.measure.stretches(a):
                ratio += self.state.n_pieces * log_g
                ratio -= growth * self.measure.squares[a] * self.state.base.precision[a]
            if self.measure.learns_mean and not (slope and self.measure.mean_scales.slopes.spread):
                ratio += log_g
                ratio -= growth * (self.state.base.mean[a] / self.measure.mean_scale(a)) ** 2
        return ratio
