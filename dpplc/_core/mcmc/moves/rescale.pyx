"""Draws τ, the scale of the groups' deviations, in two ways (Yu and Meng, 2011).

Given many deviations, τ can hardly move. With their ratios to τ held instead, only the likelihood
holds it back, and that is weak in just the cases where the other way is slow. That step is
Hamiltonian Monte Carlo on log τ, whose masses are the curvatures that the sites gave in warm-up.
"""

from libc.math cimport exp, expm1, isfinite, log, sqrt
from libc.string cimport memcpy, memset

from dpplc._core.kernels.rowpass cimport GRADIENT
from dpplc._core.kernels.streams cimport exponential, normal, uniform
from dpplc._core.mcmc.marginal cimport MarginalRows
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED, Status
from dpplc._core.mcmc.scales cimport LogNormal, Scales, column_prior, draw_scales, log_prior
from dpplc._core.mcmc.state cimport Move, State

cdef int LEAPFROGS = 3
cdef double LONGEST_STEP = 0.6  # three of them turn a Gaussian by a little over a right angle
cdef double WANTED_ACCEPTANCE = 0.7
cdef double TUNING_RATE = 0.2
cdef double MEMORY = 0.85  # of the curvatures' running mean
cdef double FURTHEST = 20  # in logs; a path that goes further has diverged


cdef class Rescale(Move):
    """It leaves known the log likelihood of the groups' own weights."""

    cdef MarginalRows rows
    cdef Scales* scales
    cdef double* log_step  # below LONGEST_STEP
    cdef double log_likelihood  # at the end of the path so far
    # By group.
    cdef double* weights
    cdef double* deviations
    cdef double* proposals
    cdef double* sums
    # By column, for its log τ. Momenta are whitened.
    cdef double* curvatures
    cdef double* changes
    cdef double* momenta
    cdef double* work

    def __init__(self, State state):
        super().__init__(state)
        cdef Py_ssize_t d = state.d, n_groups = state.n_groups
        self.rows = <MarginalRows?>state.rows
        self.scales, self.log_step = &self.rows.scales, self.doubles(1, "deviation_log_step")
        self.weights, self.deviations = self.doubles(n_groups * d), self.doubles(n_groups * d)
        self.proposals, self.sums = self.doubles(n_groups * d), self.doubles(n_groups * (1 + d))
        self.curvatures = self.doubles(d, "deviation_curvatures")
        self.changes, self.momenta, self.work = self.doubles(d), self.doubles(d), self.doubles(d)

    cdef Status prepare(self) noexcept nogil:
        self.rows.renew()
        return OK

    cdef Status step(self) noexcept nogil:
        cdef Py_ssize_t a, j, d = self.state.d
        for j in range(self.state.n_groups):
            self.rows.weights_of(j, self._centre(j), NULL, self.weights + j * d)
            for a in range(d):
                self.deviations[j * d + a] = self.weights[j * d + a] - self._centre(j)[a]
        if self.state.warming:
            self._tune_masses()
        if self._leap() != OK:
            return ROWS_FAILED
        memset(self.work, 0, d * sizeof(double))
        for j in range(self.state.n_groups):
            for a in range(d):
                self.work[a] += (self.weights[j * d + a] - self._centre(j)[a]) ** 2
        draw_scales(self.scales, self.state.stream, self.state.n_groups, self.work)
        self.rows.renew()
        for j in range(self.state.n_groups):
            self.rows.hold(j, self._centre(j), self.weights + j * d)
        return OK

    cdef const double* _centre(self, Py_ssize_t group) noexcept nogil:
        return self.state.weights + self.state.piece_of[group] * self.state.d

    cdef void _tune_masses(self) noexcept nogil:
        """Bring the curvatures towards those of the sites, under the present deviations."""
        cdef const double* sites = self.rows.own_sites
        cdef Py_ssize_t a, j, d = self.state.d
        memset(self.work, 0, d * sizeof(double))
        for j in range(self.state.n_groups):
            sites += d
            for a in range(d):
                self.work[a] += max(sites[0], 0) * self.deviations[j * d + a] ** 2
                sites += d - a
        for a in range(d):
            self.curvatures[a] += (self.work[a] - self.curvatures[a]) * (
                1 - MEMORY if self.curvatures[a] else 1
            )

    cdef Status _leap(self) noexcept nogil:
        """Follow one path, and perhaps take τ and the weights to its end."""
        cdef Py_ssize_t a, d = self.state.d
        cdef double step = LONGEST_STEP * exp(self.log_step[0]), drop = 0
        cdef int leap
        step *= 0.7 + 0.4 * uniform(self.state.stream)
        for a in range(d):
            self.changes[a], self.momenta[a] = 0, normal(self.state.stream)
        for leap in range(LEAPFROGS + 1):
            if self._go() != OK:
                return ROWS_FAILED
            if leap == 0:
                drop, self.state.log_likelihood = self._energy(), self.log_likelihood
            self._kick(step if 0 < leap < LEAPFROGS else step / 2)
            if leap < LEAPFROGS and not self._drift(step):
                self._settle(False)
                return OK
        drop -= self._energy()
        self._settle(isfinite(drop) and -drop < exponential(self.state.stream))
        return OK

    cdef Status _go(self) noexcept nogil:
        """Ask the rows about the weights that the changes give."""
        cdef Py_ssize_t a, i, d = self.state.d
        for a in range(d):
            self.work[a] = expm1(self.changes[a])
        for i in range(self.state.n_groups):
            for a in range(d):
                self.proposals[i * d + a] = (
                    self.weights[i * d + a] + self.work[a] * self.deviations[i * d + a]
                )
        cdef Status status = self.rows.sum_by_group(GRADIENT, self.proposals, self.sums)
        self.log_likelihood = 0
        for i in range(self.state.n_groups):
            self.log_likelihood += self.sums[i * (1 + d)]
        return status

    cdef double _energy(self) noexcept nogil:
        cdef double energy = -self.log_likelihood
        cdef Py_ssize_t a
        for a in range(self.state.d):
            energy += 0.5 * self.momenta[a] ** 2 - log_prior(
                column_prior(self.scales, a), self.scales.logs[a] + self.changes[a]
            )
        return energy

    cdef double _reach(self, Py_ssize_t a) noexcept nogil:
        """One over the root of a column's mass; 0 if its scale is not to move."""
        cdef double spread = column_prior(self.scales, a).spread
        return spread / sqrt(1 + self.curvatures[a] * spread ** 2)

    cdef void _kick(self, double step) noexcept nogil:
        cdef Py_ssize_t a, i, d = self.state.d
        cdef LogNormal prior
        memset(self.work, 0, d * sizeof(double))
        for i in range(self.state.n_groups):
            for a in range(d):
                self.work[a] += self.sums[i * (1 + d) + 1 + a] * self.deviations[i * d + a]
        for a in range(d):
            prior = column_prior(self.scales, a)
            if prior.spread:
                self.momenta[a] += step * self._reach(a) * (
                    self.work[a] * exp(self.changes[a])
                    - (self.scales.logs[a] + self.changes[a] - prior.centre) / prior.spread ** 2
                )

    cdef bint _drift(self, double step) noexcept nogil:
        """False if the path has diverged."""
        cdef Py_ssize_t a
        for a in range(self.state.d):
            self.changes[a] += step * self._reach(a) * self.momenta[a]
            if not -FURTHEST < self.changes[a] < FURTHEST:
                return False
        return True

    cdef void _settle(self, bint accepted) noexcept nogil:
        cdef Py_ssize_t a, d = self.state.d
        if self.state.warming:
            self.log_step[0] += TUNING_RATE * (accepted - WANTED_ACCEPTANCE)
            self.log_step[0] = max(min(self.log_step[0], 0), log(1e-3))
        if self.count(accepted):
            memcpy(self.weights, self.proposals, self.state.n_groups * d * sizeof(double))
            for a in range(d):
                self.scales.logs[a] += self.changes[a]
            self.state.log_likelihood = self.log_likelihood
