"""Multiplies the base measure's scales by one factor g, and moves the pieces with them.

Given thousands of weights the base measure's scale can hardly move, nor they given it. ``Stretch``
multiplies them all by g too (Yu and Meng, 2011). That is held back only by the likelihood, which is
weak in just the cases where the other way is slow.

``Widen`` is for the cases between. It holds each piece as standard normal noise about its Gaussian,
which changes with the base measure. So the slopes' scales move nearly as if the pieces were
integrated out, and the ratio is that of prior · likelihood / Gaussian.
"""

from libc.math cimport INFINITY, exp, expm1, isnan, log
from libc.string cimport memcpy

from dpplc._core.kernels.cholesky cimport add, dot, solve_upper
from dpplc._core.kernels.rowpass cimport LIKELIHOOD
from dpplc._core.kernels.streams cimport exponential, normal, uniform
from dpplc._core.mcmc.moves.base_measure cimport BaseMeasure
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED, Status
from dpplc._core.mcmc.sites cimport Sites
from dpplc._core.mcmc.state cimport ALL, LARGE, Move

cdef double WANTED_ACCEPTANCE = 0.44
cdef double TUNING_RATE = 0.4


cdef class _ScaleStep(Move):
    """A random walk on log g."""

    cdef BaseMeasure measure
    cdef double* log_step
    cdef double* proposals
    cdef double* sums

    def __init__(self, BaseMeasure measure not None, str name):
        super().__init__(measure.state)
        self.measure = measure
        self.log_step = self.doubles(1, f"{name}_log_step")
        self.log_step[0] = log(0.1)
        self.proposals = self.doubles(self.state.n_groups * self.state.d)
        self.sums = self.doubles(self.state.n_groups)

    cdef Status settle(self, double log_ratio, bint* accepted) noexcept nogil:
        """Add the likelihoods to a log ratio, and perhaps take the proposals as the weights."""
        cdef double likelihood = 0
        self.state.choose(ALL)
        if isnan(self.state.log_likelihood):
            if self._likelihood(self.state.weights, &self.state.log_likelihood) != OK:
                return ROWS_FAILED
        if self._likelihood(self.proposals, &likelihood) != OK:
            return ROWS_FAILED
        accepted[0] = self.count(
            self.state.log_likelihood - likelihood - log_ratio < exponential(self.state.stream)
        )
        if self.state.warming:
            self.log_step[0] += TUNING_RATE * (accepted[0] - WANTED_ACCEPTANCE)
        if accepted[0]:
            memcpy(
                self.state.weights, self.proposals,
                self.state.n_pieces * self.state.d * sizeof(double),
            )
            self.state.log_likelihood = likelihood
        return OK

    cdef Status _likelihood(self, const double* weights, double* total) noexcept nogil:
        cdef Status status = self.state.sum_by_piece(LIKELIHOOD, weights, self.sums)
        cdef Py_ssize_t c
        total[0] = 0
        for c in range(self.state.n_pieces):
            total[0] += self.sums[c]
        return status


cdef class Stretch(_ScaleStep):
    def __init__(self, BaseMeasure measure):
        super().__init__(measure, "stretch")

    cdef Status step(self) noexcept nogil:
        if self.state.choose(LARGE):  # its likelihood would hold g at 1
            return OK
        cdef double log_g = exp(self.log_step[0]) * normal(self.state.stream), g = exp(log_g)
        cdef double* mean = self.state.base.mean
        cdef Py_ssize_t i
        cdef bint accepted = False
        for i in range(self.state.n_pieces * self.state.d):
            self.proposals[i] = g * self.state.weights[i]
        cdef Status status = self.settle(self._log_prior_ratio(log_g), &accepted)
        if accepted:
            for i in range(self.state.d):
                mean[i] *= g
            self.measure.shift_scales(log_g, log_g, log_g)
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


cdef class Widen(_ScaleStep):
    cdef Sites sites

    def __init__(self, Sites sites not None, BaseMeasure measure):
        super().__init__(measure, "widen")
        self.sites = sites

    cdef Status step(self) noexcept nogil:
        if self.state.choose(LARGE):  # such pieces pin themselves, so drawing given them will do
            return OK
        # Steps of about one length go further than normal ones, many of which are tiny.
        cdef double log_g = exp(self.log_step[0]) * (1 + 0.3 * normal(self.state.stream))
        log_g *= -1 if uniform(self.state.stream) < 0.5 else 1
        cdef double log_ratio = (
            self.measure.shifted_prior(log_g, 0, 0) - self.measure.shifted_prior(0, 0, 0)
        )
        cdef bint accepted = False
        cdef Py_ssize_t c
        for c in range(self.state.n_pieces):
            log_ratio -= self._to_noise(c)
        self.measure.shift_scales(log_g, 0, 0)
        for c in range(self.state.n_pieces):
            log_ratio += self._from_noise(c)
        cdef Status status = self.settle(log_ratio, &accepted)
        if not accepted:
            self.measure.shift_scales(-log_g, 0, 0)
        return status

    cdef double _to_noise(self, Py_ssize_t c) noexcept nogil:
        """Write a piece's noise in its proposal's place, and return its log prior over Gaussian."""
        cdef Py_ssize_t a, d = self.state.d, width = self.sites.width
        cdef const double* w = self.state.weights + c * d
        cdef const double* column = self.sites.factor
        self.state.pool(c, self.sites.by_group, width, width, self.sites.by_piece + c * width)
        if self.sites.evidence(self.sites.by_piece + c * width) == -INFINITY:
            return INFINITY
        for a in range(d):
            self.proposals[c * d + a] = dot(column, w + a, d - a) - self.sites.u[a]
            column += d - a
        return self.sites.log_prior_over_proposal(w)

    cdef double _from_noise(self, Py_ssize_t c) noexcept nogil:
        """Turn that into weights under the present base measure, and return the same for them."""
        cdef double* w = self.proposals + c * self.state.d
        if self.sites.evidence(self.sites.by_piece + c * self.sites.width) == -INFINITY:
            return -INFINITY
        add(w, w, self.sites.u, self.state.d)
        solve_upper(self.sites.factor, self.state.d, w)
        return self.sites.log_prior_over_proposal(w)
