"""Hamiltonian Monte Carlo on every piece's weights, with z integrated out.

Given z, the weights of a nearly separable piece barely move; this move does not have that
problem. The mass matrix is the piece's precision under the sites, so that three leapfrog steps
cross the posterior. Pieces advance together, one row pass a step, and are accepted one by one.

Trusted pieces have had the independence move, whose Gaussian has light tails and may not suit a
piece that formed after warm-up. So now and then they get this move too.
"""

from libc.math cimport exp, log
from libc.string cimport memcpy

from dpplc._core.kernels.cholesky cimport dot
from dpplc._core.kernels.gaussian cimport log_base_density
from dpplc._core.kernels.rowpass cimport GRADIENT
from dpplc._core.mcmc.factors cimport Factors
from dpplc._core.mcmc.provider cimport OK, SINGULAR, Status
from dpplc._core.mcmc.sites cimport Sites
from dpplc._core.mcmc.state cimport ALL, SMALL, UNTRUSTED, Move, Pieces
from dpplc._core.kernels.streams cimport normal, uniform

cdef double WANTED_ACCEPTANCE = 0.75
cdef double TUNING_RATE = 0.15
# The shares of sweeps in which it moves all the small pieces, and the large ones too.
cdef double SMALL_PIECES = 0.1, ALL_PIECES = 0.004


cdef class Hamiltonian(Move):
    cdef Sites sites
    cdef Factors factors
    cdef int n_leapfrogs
    cdef double longest_step
    cdef Py_ssize_t d
    cdef double* log_steps  # by group, below the longest; a piece takes its groups' mean
    # By piece. Momenta are whitened.
    cdef double* positions
    cdef double* momenta
    cdef double* sums
    cdef double* steps
    cdef double* first_energies
    cdef double* first_likelihoods
    cdef double* work

    def __init__(self, Sites sites not None, int n_leapfrogs, double longest_step):
        super().__init__(sites.state)
        cdef Py_ssize_t d = sites.d, n_groups = sites.state.n_groups
        self.sites, self.d, self.factors = sites, d, Factors(sites)
        self.n_leapfrogs, self.longest_step = n_leapfrogs, longest_step
        self.log_steps = self.doubles(n_groups, "log_steps")
        self.positions, self.momenta = self.doubles(n_groups * d), self.doubles(n_groups * d)
        self.sums, self.steps = self.doubles(n_groups * (1 + d)), self.doubles(n_groups)
        self.first_energies, self.first_likelihoods = self.doubles(n_groups), self.doubles(n_groups)
        self.work = self.doubles(n_groups * d)

    cdef Status step(self) noexcept nogil:
        cdef Py_ssize_t c, n_pieces = self.state.n_pieces
        cdef Status status
        cdef int leap
        cdef Pieces which = UNTRUSTED
        cdef Py_ssize_t n_chosen = self.state.choose(which)
        cdef double lot = uniform(self.state.stream) if n_chosen < self.state.n_groups else 1
        if lot < SMALL_PIECES:
            which = ALL if lot < ALL_PIECES else SMALL
            n_chosen = self.state.choose(which)
        self.state.log_likelihood = (self.state.trusted_likelihood if which == UNTRUSTED else 0) + (
            self.state.large_likelihood if which != ALL else 0
        )
        if n_chosen == 0:
            return OK
        memcpy(self.positions, self.state.weights, n_pieces * self.d * sizeof(double))
        if not self.factors.find(self.sites.by_group + self.d, self.sites.width):
            return SINGULAR
        for leap in range(self.n_leapfrogs + 1):
            status = self.state.sum_by_piece(GRADIENT, self.positions, self.sums)
            if status != OK:
                return status
            for c in range(0 if leap else n_pieces):
                if self.state.chosen[c]:
                    self._launch(c)
            self._kick(1 if 0 < leap < self.n_leapfrogs else 0.5)
            if leap < self.n_leapfrogs:
                self._drift()
        for c in range(n_pieces):
            if self.state.chosen[c]:
                self.state.log_likelihood += self._settle(c)
        return OK

    cdef double _energy(self, Py_ssize_t c) noexcept nogil:
        cdef const double* momentum = self.momenta + c * self.d
        return (
            0.5 * dot(momentum, momentum, self.d) - self.sums[c * (1 + self.d)]
            - log_base_density(&self.state.base, self.positions + c * self.d)
        )

    cdef void _launch(self, Py_ssize_t c) noexcept nogil:
        cdef double log_step
        cdef Py_ssize_t a
        for a in range(self.d):
            self.momenta[c * self.d + a] = normal(self.state.stream)
        self.first_energies[c] = self._energy(c)
        self.first_likelihoods[c] = self.sums[c * (1 + self.d)]
        self.state.pool(c, self.log_steps, 1, 1, &log_step)
        self.steps[c] = self.longest_step * exp(log_step / self.state.counts[c])
        self.steps[c] *= 0.7 + 0.4 * uniform(self.state.stream)

    cdef void _kick(self, double share) noexcept nogil:
        cdef Py_ssize_t a, c, d = self.d
        cdef const double* precision = self.state.base.precision
        cdef const double* mean = self.state.base.mean
        for c in range(self.state.n_pieces):
            for a in range(d if self.state.chosen[c] else 0):
                self.work[c * d + a] = self.sums[c * (1 + d) + 1 + a] + precision[a] * (
                    mean[a] - self.positions[c * d + a]
                )
        self.factors.solve_forward(self.work)
        self._add_work(share, self.momenta)

    cdef void _drift(self) noexcept nogil:
        memcpy(self.work, self.momenta, self.state.n_pieces * self.d * sizeof(double))
        self.factors.solve_backward(self.work)
        self._add_work(1, self.positions)

    cdef void _add_work(self, double share, double* vectors) noexcept nogil:
        """Add ``work`` to each chosen piece's vector, times a share of its step."""
        cdef Py_ssize_t c, i, d = self.d
        cdef double step
        for c in range(self.state.n_pieces):
            if self.state.chosen[c]:
                step = share * self.steps[c]
                for i in range(c * d, (c + 1) * d):
                    vectors[i] += step * self.work[i]

    cdef double _settle(self, Py_ssize_t c) noexcept nogil:
        """Accept or reject a piece's end point, and return its log likelihood."""
        cdef double drop = self.first_energies[c] - self._energy(c)
        cdef double chance = 1 if drop > 0 else exp(drop) if drop > -40 else 0  # 0 for a NaN too
        cdef double* log_step
        cdef Py_ssize_t i, d = self.d
        if self.state.warming:
            for i in range(self.state.starts[c], self.state.starts[c + 1]):
                log_step = self.log_steps + self.state.members[i]
                log_step[0] += TUNING_RATE * (chance - WANTED_ACCEPTANCE)
                log_step[0] = max(min(log_step[0], 0), log(1e-3))
        if not self.count(uniform(self.state.stream) < chance):
            return self.first_likelihoods[c]
        memcpy(self.state.weights + c * d, self.positions + c * d, d * sizeof(double))
        return self.sums[c * (1 + d)]
