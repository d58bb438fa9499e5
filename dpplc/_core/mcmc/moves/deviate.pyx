"""Proposes each group's deviation from its piece, by drawing its noise afresh (see ``marginal``).

That is an independence proposal from the group's site and the prior. The site's tails can be too
light, so some proposals keep most of the present noise, by a step that is reversible for it.
"""

from libc.math cimport sqrt
from libc.string cimport memcpy

from dpplc._core.kernels.rowpass cimport LIKELIHOOD
from dpplc._core.kernels.streams cimport exponential, normal, uniform
from dpplc._core.mcmc.marginal cimport MarginalRows
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED, Status
from dpplc._core.mcmc.state cimport Move, State

cdef double SHORT = 0.2  # the share of proposals that are short steps
cdef double SHORT_CORRELATION = 0.8
cdef double CORRELATION = -0.2  # of the others; rejections add about as much the other way
cdef double MEMORY = 0.9  # of the running mean of the rejections


cdef class Deviate(Move):
    """It leaves known the log likelihood of the groups' own weights."""

    cdef MarginalRows rows
    # By group.
    cdef double* noise
    cdef double* likelihoods  # of the present noise, and then of the proposals
    cdef double* log_ratios

    def __init__(self, State state):
        super().__init__(state)
        self.rows = <MarginalRows?>state.rows
        self.noise = self.doubles(state.n_groups * self.rows.deviations.count)
        self.likelihoods = self.doubles(2 * state.n_groups)
        self.log_ratios = self.doubles(state.n_groups)

    cdef Status step(self) noexcept nogil:
        cdef Py_ssize_t i, j, count = self.rows.deviations.count
        cdef double kept, fresh, rejected = 0
        for j in range(self.state.n_groups):
            kept = SHORT_CORRELATION if uniform(self.state.stream) < SHORT else CORRELATION
            fresh, self.log_ratios[j] = sqrt(1 - kept * kept), 0
            for i in range(j * count, (j + 1) * count):
                self.noise[i] = kept * self.rows.noise[i] + fresh * normal(self.state.stream)
        if self._weigh(self.rows.noise, -1) != OK or self._weigh(self.noise, 1) != OK:
            return ROWS_FAILED
        self.state.log_likelihood = 0
        for j in range(self.state.n_groups):
            if self.count(
                self.log_ratios[j] > 0 or -self.log_ratios[j] < exponential(self.state.stream)
            ):
                memcpy(self.rows.noise + j * count, self.noise + j * count, count * sizeof(double))
                self.state.log_likelihood += self.likelihoods[self.state.n_groups + j]
            else:
                rejected += 1.0 / self.state.n_groups
                self.state.log_likelihood += self.likelihoods[j]
        if self.state.warming:
            self.rows.rejections[0] = MEMORY * self.rows.rejections[0] + (1 - MEMORY) * rejected
        return OK

    cdef Status _weigh(self, const double* noise, double sign) noexcept nogil:
        """Add to each group's log ratio, with a sign, its log of posterior over proposal."""
        cdef Py_ssize_t i, j, count = self.rows.deviations.count
        cdef double* likelihoods = self.likelihoods + (sign > 0) * self.state.n_groups
        self.rows.place(self.state.weights, self.state.piece_of, noise)
        if self.rows.sum_by_group(LIKELIHOOD, likelihoods) != OK:
            return ROWS_FAILED
        for j in range(self.state.n_groups):
            self.log_ratios[j] += sign * (likelihoods[j] + self.rows.batch.log_priors[j])
            for i in range(j * count, (j + 1) * count):
                self.log_ratios[j] += sign * 0.5 * noise[i] * noise[i]
        return OK
