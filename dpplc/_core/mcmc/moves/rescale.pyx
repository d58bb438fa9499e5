"""Moves τ with the deviations and the pieces, and then draws τ given the deviations.

Given many deviations, τ can hardly move. With their ratios to τ held instead, only the likelihood
holds it back, and that is weak in just the cases where the other way is slow (Yu and Meng, 2011).
So the first step is Hamiltonian Monte Carlo on log τ, those ratios and the pieces, with μ
integrated out. Its paths are as much longer as the sites are worse.

Where many groups are of one class, τ, the pieces and the base measure's scales can only grow
together. So each is written as g times a value of its own, and log g is one more coordinate, with
a normal prior from which it is drawn at the start (a working prior: Liu and Wu, 1999).

The masses of the ratios and the pieces are the sites' curvatures. Those of log τ and log g are
their mean square forces in warm-up, since the sites make a group of one class far too stiff.
"""

from libc.math cimport exp, fabs, isfinite, log, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from dpplc._core.kernels.cholesky cimport dot, packed_size
from dpplc._core.kernels.rowpass cimport GRADIENT
from dpplc._core.kernels.streams cimport normal, uniform
from dpplc._core.mcmc.factors cimport Factors
from dpplc._core.mcmc.marginal cimport MarginalRows
from dpplc._core.mcmc.moves.base_measure cimport BaseMeasure
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED, SINGULAR, Status
from dpplc._core.mcmc.scales cimport LogNormal, Scales, column_prior, draw_scales, log_prior
from dpplc._core.mcmc.sites cimport Sites
from dpplc._core.mcmc.state cimport ALL, Move

cdef double FEWEST_LEAPFROGS = 2, MOST_LEAPFROGS = 20
cdef double FEWEST_WITH_SLOPES = 7  # whose τ the rows hardly bound, so that it has further to go
cdef double MORE_LEAPFROGS = 2500  # times the cube of the share of deviations that are rejected
cdef double GAIN_SPREAD = 0.3  # of log g; a wider prior would put the masses far out
cdef double LONGEST_STEP = 0.6
cdef double WANTED_ACCEPTANCE = 0.8
cdef double TUNING_RATE = 0.15
cdef double MEMORY = 0.9  # of the running means
cdef double FURTHEST = 20  # in logs; a path that goes further has diverged
cdef enum:
    COPIED = 4  # floats at a time; a workspace's arrays have that much to spare


cdef class Rescale(Move):
    """It leaves known the log likelihood of the groups' own weights."""

    cdef MarginalRows rows
    cdef BaseMeasure measure
    cdef Factors factors
    cdef Scales* scales
    cdef Py_ssize_t d, n_groups, n_random, size
    cdef double* log_step  # below LONGEST_STEP
    # At the end of the path so far: the log likelihood, and the log g that the base measure has.
    cdef double log_likelihood, log_gain
    cdef double* gain_curvature  # the usual square force on log g; until that is known, g stays
    # By column: the same for log τ, and the usual τ².
    cdef double* curvatures
    cdef double* variances
    cdef double* taus
    cdef double* means  # μ or, if that is learned, its mean given the pieces at the position
    cdef double* work
    # Each has log τ by random column, log g, u / τ by random column and group, then θ by piece.
    # Momenta are whitened: by the reaches, and in θ by the factors.
    cdef double* position
    cdef double* momenta
    cdef double* forces
    cdef double* reaches
    # By piece.
    cdef double* pieces  # g times those of the position
    cdef float* narrow_pieces
    cdef double* velocities
    # By group.
    cdef double* sums

    def __init__(self, Sites sites not None, BaseMeasure measure not None):
        super().__init__(measure.state)
        cdef Py_ssize_t d = self.state.d, n_groups = self.state.n_groups
        self.measure, self.means = measure, self.doubles(d)
        self.rows, self.n_groups = <MarginalRows?>self.state.rows, n_groups
        self.d, self.n_random, self.factors = d, self.rows.deviations.count, Factors(sites)
        self.size = 1 + self.n_random * (1 + n_groups)
        self.scales, self.log_step = &self.rows.scales, self.doubles(1, "deviation_log_step")
        self.gain_curvature = self.doubles(1, "gain_curvature")
        self.curvatures = self.doubles(d, "deviation_curvatures")
        self.variances = self.doubles(d, "deviation_variances")
        self.taus, self.work = self.doubles(d), self.doubles(1 + d)
        self.position = self.doubles(self.size + n_groups * d)
        self.momenta = self.doubles(self.size + n_groups * d)
        self.forces = self.doubles(self.size + n_groups * d)
        self.reaches, self.velocities = self.doubles(self.size), self.doubles(n_groups * d)
        self.narrow_pieces = self.floats(n_groups * d)
        self.pieces, self.sums = self.doubles(n_groups * d), self.doubles(n_groups * (1 + d))

    cdef Status prepare(self) noexcept nogil:
        self.rows.renew()
        return OK

    cdef Status step(self) noexcept nogil:
        cdef Py_ssize_t a, j, d = self.d
        self.rows.find_deviations(self.state.weights, self.state.piece_of)
        if not self._launch():
            return SINGULAR
        if self._leap() != OK:
            return ROWS_FAILED
        self.measure.step()
        memset(self.work, 0, d * sizeof(double))
        for j in range(self.n_groups):
            for a in range(d):
                self.work[a] += self.rows.held[j * d + a] ** 2
        draw_scales(self.scales, self.state.stream, self.n_groups, self.work)
        self.rows.renew()
        self.rows.keep_deviations(self.state.weights, self.state.piece_of)
        return OK

    cdef inline Py_ssize_t _ratios(self, Py_ssize_t i) noexcept nogil:
        """Where a random column's ratios start."""
        return 1 + self.n_random + i * self.n_groups

    cdef double _curvature(self, Py_ssize_t group, Py_ssize_t a) noexcept nogil:
        """Of a group's own site, along a column."""
        return max(self.rows.own_sites[(group + 1) * self.rows.width - packed_size(self.d - a)], 0)

    cdef bint _launch(self) noexcept nogil:
        """Set the position, the pieces' masses and the momenta. False if a mass is singular."""
        cdef Py_ssize_t a, i, j, d = self.d, n_weights = self.state.n_pieces * self.d
        cdef double log_gain = GAIN_SPREAD * normal(self.state.stream), tau
        self.position[self.n_random] = self.log_gain = log_gain
        for i in range(self.n_random):
            a = self.rows.deviations.columns[i]
            self.position[i] = self.scales.logs[a] - self._share(a) * log_gain
            tau = exp(self.scales.logs[a])
            for j in range(self.n_groups):
                self.position[self._ratios(i) + j] = self.rows.held[j * d + a] / tau
        for i in range(n_weights):
            self.position[self.size + i] = self.state.weights[i] * exp(-log_gain)
        for i in range(self.size + n_weights):
            self.momenta[i] = normal(self.state.stream)
        self._set_gain(0)  # the masses must not depend on where the path starts
        self.state.choose(ALL)
        return self.factors.find(self.rows.own_sites + d, self.rows.width)

    cdef inline double _share(self, Py_ssize_t a) noexcept nogil:
        """1 if a column's τ moves on the path, and otherwise 0."""
        return column_prior(self.scales, a).spread != 0

    cdef void _set_gain(self, double log_gain) noexcept nogil:
        self.measure.shift_scales(log_gain - self.log_gain, log_gain - self.log_gain, 0)
        self.log_gain = log_gain

    cdef void _tune_masses(self) noexcept nogil:
        cdef Py_ssize_t a, i
        cdef double share = 1 - MEMORY if self.gain_curvature[0] else 1
        self.gain_curvature[0] += share * (self.forces[self.n_random] ** 2 - self.gain_curvature[0])
        for i in range(self.n_random):
            a = self.rows.deviations.columns[i]
            self.curvatures[a] += share * (self.forces[i] ** 2 - self.curvatures[a])
            self.variances[a] += share * (self.taus[i] ** 2 - self.variances[a])

    cdef void _find_reaches(self) noexcept nogil:
        cdef Py_ssize_t a, i, j, count = self.n_random
        cdef double spread
        for i in range(count):
            a = self.rows.deviations.columns[i]
            spread = column_prior(self.scales, a).spread
            self.reaches[i] = spread / sqrt(1 + self.curvatures[a] * spread ** 2)
            for j in range(self.n_groups):
                self.reaches[self._ratios(i) + j] = 1 / sqrt(
                    1 + self.variances[a] * self._curvature(j, a)
                )
        spread = GAIN_SPREAD if self.gain_curvature[0] else 0
        self.reaches[count] = spread / sqrt(1 + self.gain_curvature[0] * spread ** 2)

    cdef Status _leap(self) noexcept nogil:
        """Follow one path, and perhaps take the state to its end."""
        cdef double step = LONGEST_STEP * exp(self.log_step[0]), drop = 0
        cdef double first_gain = self.position[self.n_random]
        cdef double more = MORE_LEAPFROGS * self.rows.rejections[0] ** 3
        cdef double fewest = FEWEST_WITH_SLOPES if self.n_random > 1 else FEWEST_LEAPFROGS
        cdef int leap, n_leaps = <int>min(max(FEWEST_LEAPFROGS + more, fewest), MOST_LEAPFROGS)
        step *= 0.3 + 0.8 * uniform(self.state.stream)  # a large τ needs shorter ones
        for leap in range(n_leaps + 1):
            if self._find_forces() != OK:
                return ROWS_FAILED
            if leap == 0:
                if self.state.warming:
                    self._tune_masses()
                self._find_reaches()
                drop, self.state.log_likelihood = self._energy(), self.log_likelihood
            self._kick(step if 0 < leap < n_leaps else step / 2)
            if leap < n_leaps and not self._drift(step):
                self._settle(0, first_gain)
                return OK
        drop -= self._energy()
        self._settle(exp(min(drop, 0)) if isfinite(drop) else 0, first_gain)
        return OK

    cdef Status _find_forces(self) noexcept nogil:
        """Ask the rows about the position, for the gradient of the log posterior."""
        cdef Py_ssize_t a, i, n_weights = self.state.n_pieces * self.d
        cdef double log_gain = self.position[self.n_random], gain = exp(log_gain)
        self._set_gain(log_gain)
        for i in range(n_weights):
            self.pieces[i] = gain * self.position[self.size + i]
            self.narrow_pieces[i] = <float>self.pieces[i]
        for i in range(self.n_random):
            a = self.rows.deviations.columns[i]
            self.taus[i] = exp(self.position[i] + self._share(a) * log_gain)
        self._write_weights()
        if self.rows.sum_by_group(GRADIENT, self.sums) != OK:
            return ROWS_FAILED
        self._pull_by_base()
        self._pull_by_rows()
        self.forces[self.n_random] += dot(self.forces + self.size, self.pieces, n_weights)
        for i in range(n_weights):
            self.forces[self.size + i] *= gain
        return OK

    cdef void _write_weights(self) noexcept nogil:
        cdef Py_ssize_t a, i, j, d = self.d, count = self.n_groups
        cdef float* weights = self.rows.batch.weights
        cdef const int32_t* piece_of = self.state.piece_of
        cdef const float* pieces = self.narrow_pieces
        cdef const double* ratios
        cdef double tau
        for i in reversed(range((d + COPIED - 1) // COPIED)):  # so that what spills is written over
            a = i * COPIED
            for j in range(count):
                memcpy(weights + j * d + a, pieces + piece_of[j] * d + a, COPIED * sizeof(float))
        for i in range(self.n_random):
            a, ratios = self.rows.deviations.columns[i], self.position + self._ratios(i)
            tau = self.taus[i]
            for j in range(count):
                weights[j * d + a] = pieces[piece_of[j] * d + a] + <float>(tau * ratios[j])

    cdef void _pull_by_base(self) noexcept nogil:
        """Start the forces on the pieces and on log g, with the latter's Jacobian."""
        cdef Py_ssize_t a, c, d = self.d, n_pieces = self.state.n_pieces
        cdef double precision, gap, squares, total, on_gain = n_pieces * d
        on_gain += (self.measure.shifted_prior(1, 1, 0) - self.measure.shifted_prior(-1, -1, 0)) / 2
        for a in range(d):
            precision, squares, total = self.state.base.precision[a], 0, 0
            for c in range(n_pieces):
                total += self.pieces[c * d + a]
            self.means[a] = self.state.base.mean[a]
            if self.measure.learns_mean:
                self.means[a] = total * precision / self._mean_precision(a)
            for c in range(n_pieces):
                gap = self.means[a] - self.pieces[c * d + a]
                self.forces[self.size + c * d + a] = precision * gap
                squares += precision * gap * gap
            if self.measure.stretches(a):
                on_gain += squares - n_pieces
                if self.measure.learns_mean:
                    on_gain += n_pieces * precision / self._mean_precision(a)
        self.forces[self.n_random] = on_gain - self.log_gain / GAIN_SPREAD ** 2

    cdef double _mean_precision(self, Py_ssize_t a) noexcept nogil:
        """Of a learned μ, given the pieces."""
        cdef double by_pieces = self.state.n_pieces * self.state.base.precision[a]
        return by_pieces + 1 / self.measure.mean_scale(a) ** 2

    cdef void _pull_by_rows(self) noexcept nogil:
        cdef Py_ssize_t a, c, i, j, d = self.d, width = 1 + self.d
        cdef double tau, total
        cdef double* forces
        cdef const double* ratios
        cdef const double* slopes
        cdef LogNormal prior
        self.log_likelihood = 0
        for c in range(self.state.n_pieces):
            self.state.pool(c, self.sums, width, width, self.work)
            self.log_likelihood += self.work[0]
            for a in range(d):
                self.forces[self.size + c * d + a] += self.work[1 + a]
        for i in range(self.n_random):
            a, tau = self.rows.deviations.columns[i], self.taus[i]
            forces, ratios = self.forces + self._ratios(i), self.position + self._ratios(i)
            slopes = self.sums + 1 + a
            for j in range(self.n_groups):
                forces[j] = tau * slopes[j * width]
            total = dot(forces, ratios, self.n_groups)
            for j in range(self.n_groups):
                forces[j] -= ratios[j]
            prior, self.forces[i] = column_prior(self.scales, a), 0
            if prior.spread:
                self.forces[i] = total + (prior.centre - log(self.taus[i])) / prior.spread ** 2
            self.forces[self.n_random] += self.forces[i]

    cdef double _energy(self) noexcept nogil:
        cdef const double* ratios = self.position + self._ratios(0)
        cdef Py_ssize_t a, i, n_pieces = self.state.n_pieces, n_weights = n_pieces * self.d
        cdef double precision, energy = -self.log_likelihood + 0.5 * (
            dot(self.momenta, self.momenta, self.size + n_weights)
            + dot(ratios, ratios, self.n_random * self.n_groups)
            + (self.log_gain / GAIN_SPREAD) ** 2
        )
        energy -= n_weights * self.log_gain + self.measure.shifted_prior(0, 0, 0)
        for i in range(self.n_random):
            a = self.rows.deviations.columns[i]
            energy -= log_prior(column_prior(self.scales, a), log(self.taus[i]))
        for a in range(self.d):
            precision = self.state.base.precision[a]
            energy -= 0.5 * n_pieces * log(precision)
            if self.measure.learns_mean:
                energy += 0.5 * (self.means[a] / self.measure.mean_scale(a)) ** 2
                energy += 0.5 * log(self._mean_precision(a))
            for i in range(n_pieces):
                energy += 0.5 * precision * (self.pieces[i * self.d + a] - self.means[a]) ** 2
        return energy

    cdef void _kick(self, double step) noexcept nogil:
        cdef Py_ssize_t i, d = self.d
        for i in range(self.size):
            self.momenta[i] += step * self.reaches[i] * self.forces[i]
        self.factors.solve_forward(self.forces + self.size)
        for i in range(self.size, self.size + self.state.n_pieces * d):
            self.momenta[i] += step * self.forces[i]

    cdef bint _drift(self, double step) noexcept nogil:
        """False if the path has diverged."""
        cdef Py_ssize_t i, n_weights = self.state.n_pieces * self.d
        for i in range(self.size):
            self.position[i] += step * self.reaches[i] * self.momenta[i]
        memcpy(self.velocities, self.momenta + self.size, n_weights * sizeof(double))
        self.factors.solve_backward(self.velocities)
        for i in range(n_weights):
            self.position[self.size + i] += step * self.velocities[i]
        for i in range(self.n_random + 1):
            if not fabs(self.position[i]) < FURTHEST:
                return False
        return True

    cdef void _settle(self, double chance, double first_gain) noexcept nogil:
        cdef Py_ssize_t a, i, j, d = self.d
        if self.state.warming:
            self.log_step[0] += TUNING_RATE * (chance - WANTED_ACCEPTANCE)
            self.log_step[0] = max(min(self.log_step[0], 0), log(1e-3))
        if not self.count(uniform(self.state.stream) < chance):
            self._set_gain(first_gain)
            return
        memcpy(self.state.weights, self.pieces, self.state.n_pieces * d * sizeof(double))
        for i in range(self.n_random):
            a = self.rows.deviations.columns[i]
            self.scales.logs[a] = log(self.taus[i])
            for j in range(self.n_groups):
                self.rows.held[j * d + a] = self.taus[i] * self.position[self._ratios(i) + j]
        self.state.log_likelihood = self.log_likelihood
