"""Moves τ with the deviations and the pieces, and then draws τ given the deviations.

Given many deviations, τ can hardly move. With their ratios to τ held instead, only the likelihood
holds it back, and that is weak in just the cases where the other way is slow (Yu and Meng, 2011).

Where many groups are of one class, τ, the ratios and the pieces can only grow together, and the
sites are too poor to say how. So the first step is Hamiltonian Monte Carlo on them all. Its masses
are the sites' curvatures, and its paths are as much longer as the sites are worse.
"""

from libc.math cimport exp, isfinite, log, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from dpplc._core.kernels.cholesky cimport dot, packed_size, solve_lower, solve_upper
from dpplc._core.kernels.gaussian cimport condition
from dpplc._core.kernels.rowpass cimport GRADIENT
from dpplc._core.kernels.streams cimport normal, uniform
from dpplc._core.mcmc.marginal cimport MarginalRows
from dpplc._core.mcmc.moves.base_measure cimport BaseMeasure
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED, SINGULAR, Status
from dpplc._core.mcmc.scales cimport LogNormal, Scales, column_prior, draw_scales, log_prior
from dpplc._core.mcmc.state cimport Move

cdef double FEWEST_LEAPFROGS = 2, MOST_LEAPFROGS = 40
cdef double MORE_LEAPFROGS = 2500  # times the cube of the share of deviations that are rejected
def tune(x):
    global MOST_LEAPFROGS
    MOST_LEAPFROGS = x
cdef double LONGEST_STEP = 0.6
cdef double WANTED_ACCEPTANCE = 0.8
cdef double TUNING_RATE = 0.15
cdef double MEMORY = 0.9  # of the running means
cdef double FURTHEST = 20  # in logs; a path that goes further has diverged


cdef class Rescale(Move):
    """It leaves known the log likelihood of the groups' own weights."""

    cdef MarginalRows rows
    cdef BaseMeasure measure
    cdef Scales* scales
    cdef Py_ssize_t d, n_random, packed, size
    cdef double* log_step  # below LONGEST_STEP
    cdef double log_likelihood  # at the end of the path so far
    # By column: the usual curvature in log τ, and the usual τ².
    cdef double* curvatures
    cdef double* variances
    cdef double* taus
    cdef double* means  # μ or, if that is learned, its mean given the pieces at the position
    cdef double* work
    # Each has log τ by random column, then u / τ by group and random column, then θ by piece.
    # Momenta are whitened: by the reaches, and in θ by the factors.
    cdef double* position
    cdef double* momenta
    cdef double* forces
    cdef double* reaches
    cdef double* factors
    # By group.
    cdef double* weights
    cdef double* sums

    def __init__(self, BaseMeasure measure not None):
        super().__init__(measure.state)
        cdef Py_ssize_t d = self.state.d, n_groups = self.state.n_groups
        self.measure, self.means = measure, self.doubles(d)
        self.rows = <MarginalRows?>self.state.rows
        self.d, self.n_random, self.packed = d, self.rows.deviations.count, packed_size(d)
        self.size = self.n_random * (1 + n_groups)
        self.scales, self.log_step = &self.rows.scales, self.doubles(1, "deviation_log_step")
        self.curvatures = self.doubles(d, "deviation_curvatures")
        self.variances = self.doubles(d, "deviation_variances")
        self.taus, self.work = self.doubles(d), self.doubles(d)
        self.position = self.doubles(self.size + n_groups * d)
        self.momenta = self.doubles(self.size + n_groups * d)
        self.forces = self.doubles(self.size + n_groups * d)
        self.reaches, self.factors = self.doubles(self.size), self.doubles(n_groups * self.packed)
        self.weights, self.sums = self.doubles(n_groups * d), self.doubles(n_groups * (1 + d))

    cdef Status prepare(self) noexcept nogil:
        self.rows.renew()
        return OK

    cdef Status step(self) noexcept nogil:
        cdef Py_ssize_t a, j, d = self.d
        self.rows.find_deviations(self.state.weights, self.state.piece_of)
        if self.state.warming:
            self._tune_masses()
        if not self._launch():
            return SINGULAR
        if self._leap() != OK:
            return ROWS_FAILED
        self.measure.step()
        memset(self.work, 0, d * sizeof(double))
        for j in range(self.state.n_groups):
            for a in range(d):
                self.work[a] += self.rows.held[j * d + a] ** 2
        draw_scales(self.scales, self.state.stream, self.state.n_groups, self.work)
        self.rows.renew()
        self.rows.keep_deviations(self.state.weights, self.state.piece_of)
        return OK

    cdef double _curvature(self, Py_ssize_t group, Py_ssize_t a) noexcept nogil:
        """Of a group's own site, along a column."""
        return max(self.rows.own_sites[(group + 1) * self.rows.width - packed_size(self.d - a)], 0)

    cdef void _tune_masses(self) noexcept nogil:
        cdef Py_ssize_t a, i, j
        cdef double total, share
        for i in range(self.n_random):
            a, total = self.rows.deviations.columns[i], 0
            for j in range(self.state.n_groups):
                total += self._curvature(j, a) * self.rows.held[j * self.d + a] ** 2
            share = 1 - MEMORY if self.variances[a] else 1
            self.curvatures[a] += share * (total - self.curvatures[a])
            self.variances[a] += share * (exp(2 * self.scales.logs[a]) - self.variances[a])

    cdef bint _launch(self) noexcept nogil:
        """Set the position, the masses and the momenta. False if a piece's mass is singular."""
        cdef Py_ssize_t a, c, i, j, place, d = self.d, n_weights = self.state.n_pieces * self.d
        cdef double spread, tau
        cdef double* factor
        for i in range(self.n_random):
            a = self.rows.deviations.columns[i]
            spread, tau = column_prior(self.scales, a).spread, exp(self.scales.logs[a])
            self.position[i] = self.scales.logs[a]
            self.reaches[i] = spread / sqrt(1 + self.curvatures[a] * spread ** 2)
            for j in range(self.state.n_groups):
                place = (1 + j) * self.n_random + i
                self.position[place] = self.rows.held[j * d + a] / tau
                self.reaches[place] = 1 / sqrt(1 + self.variances[a] * self._curvature(j, a))
        memcpy(self.position + self.size, self.state.weights, n_weights * sizeof(double))
        for i in range(self.size + n_weights):
            self.momenta[i] = normal(self.state.stream)
        for c in range(self.state.n_pieces):
            factor = self.factors + c * self.packed
            self.state.pool(c, self.rows.own_sites + d, self.rows.width, self.packed, factor)
            if not condition(&self.state.base, factor, factor):
                return False
        return True

    cdef Status _leap(self) noexcept nogil:
        """Follow one path, and perhaps take the state to its end."""
        cdef double step = LONGEST_STEP * exp(self.log_step[0]), drop = 0
        cdef double more = MORE_LEAPFROGS * self.rows.rejections[0] ** 3
        cdef int leap, n_leaps = <int>min(FEWEST_LEAPFROGS + more, MOST_LEAPFROGS)
        step *= 0.3 + 0.8 * uniform(self.state.stream)  # a large τ needs shorter ones
        for leap in range(n_leaps + 1):
            if self._find_forces() != OK:
                return ROWS_FAILED
            if leap == 0:
                drop, self.state.log_likelihood = self._energy(), self.log_likelihood
            self._kick(step if 0 < leap < n_leaps else step / 2)
            if leap < n_leaps and not self._drift(step):
                self._settle(0)
                return OK
        drop -= self._energy()
        self._settle(exp(min(drop, 0)) if isfinite(drop) else 0)
        return OK

    cdef Status _find_forces(self) noexcept nogil:
        """Ask the rows about the position, for the gradient of the log posterior."""
        cdef Py_ssize_t a, i, j, place, d = self.d, count = self.n_random
        cdef const double* pieces = self.position + self.size
        cdef const int32_t* columns = self.rows.deviations.columns
        cdef double* on_pieces = self.forces + self.size
        cdef const double* precision = self.state.base.precision
        cdef double pull
        cdef LogNormal prior
        for i in range(count):
            prior, self.taus[i] = column_prior(self.scales, columns[i]), exp(self.position[i])
            pull = prior.centre - self.position[i]
            self.forces[i] = pull / prior.spread ** 2 if prior.spread else 0
        for j in range(self.state.n_groups):
            place = self.state.piece_of[j] * d
            for a in range(d):
                self.weights[j * d + a] = pieces[place + a]
            for i in range(count):
                place = (1 + j) * count + i
                self.weights[j * d + columns[i]] += self.taus[i] * self.position[place]
        if self.rows.sum_by_group(GRADIENT, self.weights, self.sums) != OK:
            return ROWS_FAILED
        self._find_means()
        for j in range(self.state.n_pieces):
            for a in range(d):
                on_pieces[j * d + a] = precision[a] * (self.means[a] - pieces[j * d + a])
        self.log_likelihood = 0
        for j in range(self.state.n_groups):
            self.log_likelihood += self.sums[j * (1 + d)]
            place = self.state.piece_of[j] * d
            for a in range(d):
                on_pieces[place + a] += self.sums[j * (1 + d) + 1 + a]
            for i in range(count):
                place = (1 + j) * count + i
                pull = self.taus[i] * self.sums[j * (1 + d) + 1 + columns[i]]
                self.forces[i] += pull * self.position[place]
                self.forces[place] = pull - self.position[place]
        return OK

    cdef void _find_means(self) noexcept nogil:
        cdef Py_ssize_t a, c, n_pieces = self.state.n_pieces
        cdef double total
        memcpy(self.means, self.state.base.mean, self.d * sizeof(double))
        for a in range(self.d if self.measure.learns_mean else 0):
            total = 0
            for c in range(n_pieces):
                total += self.position[self.size + c * self.d + a]
            self.means[a] = total / (
                n_pieces + 1 / (self.state.base.precision[a] * self.measure.mean_scale(a) ** 2)
            )

    cdef double _energy(self) noexcept nogil:
        cdef const double* ratios = self.position + self.n_random
        cdef Py_ssize_t a, i, n_pieces = self.state.n_pieces
        cdef double energy = -self.log_likelihood + 0.5 * (
            dot(self.momenta, self.momenta, self.size + n_pieces * self.d)
            + dot(ratios, ratios, self.size - self.n_random)
        )
        for i in range(self.n_random):
            energy -= log_prior(
                column_prior(self.scales, self.rows.deviations.columns[i]), self.position[i]
            )
        for a in range(self.d):
            if self.measure.learns_mean:
                energy += 0.5 * (self.means[a] / self.measure.mean_scale(a)) ** 2
            for i in range(n_pieces):
                energy += 0.5 * self.state.base.precision[a] * (
                    self.position[self.size + i * self.d + a] - self.means[a]
                ) ** 2
        return energy

    cdef void _kick(self, double step) noexcept nogil:
        cdef Py_ssize_t i, d = self.d
        for i in range(self.size):
            self.momenta[i] += step * self.reaches[i] * self.forces[i]
        for i in range(self.state.n_pieces):
            solve_lower(self.factors + i * self.packed, d, self.forces + self.size + i * d)
        for i in range(self.size, self.size + self.state.n_pieces * d):
            self.momenta[i] += step * self.forces[i]

    cdef bint _drift(self, double step) noexcept nogil:
        """False if the path has diverged."""
        cdef Py_ssize_t a, i, d = self.d
        for i in range(self.size):
            self.position[i] += step * self.reaches[i] * self.momenta[i]
        for i in range(self.state.n_pieces):
            memcpy(self.work, self.momenta + self.size + i * d, d * sizeof(double))
            solve_upper(self.factors + i * self.packed, d, self.work)
            for a in range(d):
                self.position[self.size + i * d + a] += step * self.work[a]
        for i in range(self.n_random):
            if not -FURTHEST < self.position[i] < FURTHEST:
                return False
        return True

    cdef void _settle(self, double chance) noexcept nogil:
        cdef Py_ssize_t a, i, j, d = self.d, n_weights = self.state.n_pieces * self.d
        cdef const double* ratios = self.position + self.n_random
        if self.state.warming:
            self.log_step[0] += TUNING_RATE * (chance - WANTED_ACCEPTANCE)
            self.log_step[0] = max(min(self.log_step[0], 0), log(1e-3))
        if not self.count(uniform(self.state.stream) < chance):
            return
        memcpy(self.state.weights, self.position + self.size, n_weights * sizeof(double))
        for i in range(self.n_random):
            a = self.rows.deviations.columns[i]
            self.scales.logs[a] = self.position[i]
            for j in range(self.state.n_groups):
                self.rows.held[j * d + a] = self.taus[i] * ratios[j * self.n_random + i]
        self.state.log_likelihood = self.log_likelihood
