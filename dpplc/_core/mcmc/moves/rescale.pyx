"""Changes each column's scale together with the offsets that it scales.

Those are the pieces' offsets from μ, under s, or the groups' from their pieces, under τ. Given many
offsets, a scale can hardly move. With their ratios to it held instead, only the likelihood holds it
back, and that is weak in just the cases where the other way is slow. So a sweep does both (Yu and
Meng, 2011).

The move is Hamiltonian Monte Carlo on the log scales. Their masses are the curvatures that the
sites gave during warm-up.
"""

from libc.math cimport exp, expm1, isfinite, log, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from dpplc._core.kernels.rowpass cimport GRADIENT
from dpplc._core.kernels.streams cimport exponential, normal, uniform
from dpplc._core.mcmc.marginal cimport MarginalRows
from dpplc._core.mcmc.moves.base_measure cimport BaseMeasure
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED, Status
from dpplc._core.mcmc.scales cimport LogNormal, Scales, column_prior, draw_scales, log_prior
from dpplc._core.mcmc.sites cimport Sites
from dpplc._core.mcmc.state cimport ALL, LARGE, Move, State

cdef double LONGEST_PATH = 1.8  # turns a Gaussian by a little over a right angle
cdef double WANTED_ACCEPTANCE = 0.7
cdef double TUNING_RATE = 0.2
cdef double MEMORY = 0.85  # of the curvatures' running mean
cdef double FURTHEST = 20  # in logs; a path that goes further has diverged


cdef class _Rescale(Move):
    """What the two cases share. An *item* is a piece or a group."""

    cdef Scales* scales
    cdef int n_leapfrogs
    cdef Py_ssize_t n_items
    cdef double* log_step  # below that of the longest path
    cdef double log_likelihood  # at the end of the path so far
    # By item.
    cdef double* offsets
    cdef double* proposals
    cdef double* sums
    # By column, for its log scale. Momenta are whitened.
    cdef double* curvatures
    cdef double* changes
    cdef double* momenta
    cdef double* work

    def __init__(self, State state, str name, int n_leapfrogs):
        super().__init__(state)
        cdef Py_ssize_t d = state.d, n_groups = state.n_groups
        self.n_leapfrogs, self.log_step = n_leapfrogs, self.doubles(1, f"{name}_log_step")
        self.offsets, self.proposals = self.doubles(n_groups * d), self.doubles(n_groups * d)
        self.sums = self.doubles(n_groups * (1 + d))
        self.curvatures = self.doubles(d, f"{name}_curvatures")
        self.changes, self.momenta, self.work = self.doubles(d), self.doubles(d), self.doubles(d)

    cdef Status ask(self, const double* weights) noexcept nogil:
        """Write each item's log likelihood and gradient to ``sums``."""
        return ROWS_FAILED

    cdef void tune_masses(self, const double* sites, const int32_t* item_of) noexcept nogil:
        """Bring the curvatures towards those of the groups' sites under the present offsets."""
        cdef Py_ssize_t a, j, d = self.state.d
        memset(self.work, 0, d * sizeof(double))
        for j in range(self.state.n_groups):
            sites += d
            for a in range(d):
                self.work[a] += max(sites[0], 0) * self.offsets[item_of[j] * d + a] ** 2
                sites += d - a
        for a in range(d):
            self.curvatures[a] += (self.work[a] - self.curvatures[a]) * (
                1 - MEMORY if self.curvatures[a] else 1
            )

    cdef Status rescale(self, double* weights) noexcept nogil:
        """Given ``offsets``, propose, and perhaps change the items' weights and the scales."""
        cdef Py_ssize_t a, d = self.state.d
        cdef double step = LONGEST_PATH / self.n_leapfrogs * exp(self.log_step[0]), drop = 0
        cdef int leap
        step *= 0.7 + 0.4 * uniform(self.state.stream)
        for a in range(d):
            self.changes[a], self.momenta[a] = 0, normal(self.state.stream)
        for leap in range(self.n_leapfrogs + 1):
            if self._go(weights) != OK:
                return ROWS_FAILED
            if leap == 0:
                drop, self.state.log_likelihood = self._energy(), self.log_likelihood
            self._kick(step if 0 < leap < self.n_leapfrogs else step / 2)
            if leap < self.n_leapfrogs and not self._drift(step):
                self._settle(False, weights)
                return OK
        drop -= self._energy()
        self._settle(isfinite(drop) and -drop < exponential(self.state.stream), weights)
        return OK

    cdef Status _go(self, const double* weights) noexcept nogil:
        """Ask the rows about the weights that the changes give."""
        cdef Py_ssize_t a, i, d = self.state.d
        for a in range(d):
            self.work[a] = expm1(self.changes[a])
        for i in range(self.n_items):
            for a in range(d):
                self.proposals[i * d + a] = (
                    weights[i * d + a] + self.work[a] * self.offsets[i * d + a]
                )
        cdef Status status = self.ask(self.proposals)
        self.log_likelihood = 0
        for i in range(self.n_items):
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
        for i in range(self.n_items):
            for a in range(d):
                self.work[a] += self.sums[i * (1 + d) + 1 + a] * self.offsets[i * d + a]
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

    cdef void _settle(self, bint accepted, double* weights) noexcept nogil:
        cdef Py_ssize_t a, d = self.state.d
        if self.state.warming:
            self.log_step[0] += TUNING_RATE * (accepted - WANTED_ACCEPTANCE)
            self.log_step[0] = max(min(self.log_step[0], 0), log(1e-3))
        if self.count(accepted):
            memcpy(weights, self.proposals, self.n_items * d * sizeof(double))
            for a in range(d):
                self.scales.logs[a] += self.changes[a]
            self.state.log_likelihood = self.log_likelihood


cdef class RescalePieces(_Rescale):
    """Changes s. The other way is the base measure's own move."""

    cdef Sites sites
    cdef BaseMeasure measure

    def __init__(self, Sites sites not None, BaseMeasure measure not None):
        super().__init__(sites.state, "rescale", 2)
        self.sites, self.measure, self.scales = sites, measure, &measure.scales

    cdef Status ask(self, const double* weights) noexcept nogil:
        return self.state.sum_by_piece(GRADIENT, weights, self.sums)

    cdef Status step(self) noexcept nogil:
        cdef Py_ssize_t a, c, d = self.state.d
        if self.state.choose(LARGE):  # its likelihood would hold the scales where they are
            return OK
        self.n_items = self.state.n_pieces
        for c in range(self.n_items):
            for a in range(d):
                self.offsets[c * d + a] = self.state.weights[c * d + a] - self.state.base.mean[a]
        if self.state.warming:
            self.tune_masses(self.sites.by_group, self.state.piece_of)
        self.state.choose(ALL)
        cdef Status status = self.rescale(self.state.weights)
        self.measure.renew()
        return status


cdef class RescaleDeviations(_Rescale):
    """Changes τ in both ways, and leaves the log likelihood of the groups' own weights known."""

    cdef MarginalRows rows
    cdef double* weights
    cdef double* squares

    def __init__(self, State state):
        super().__init__(state, "deviation", 3)
        self.rows, self.n_items = <MarginalRows?>state.rows, state.n_groups
        self.scales = &self.rows.scales
        self.weights, self.squares = self.doubles(state.n_groups * state.d), self.doubles(state.d)

    cdef Status prepare(self) noexcept nogil:
        self.rows.renew()
        return OK

    cdef Status ask(self, const double* weights) noexcept nogil:
        return self.rows.sum_by_group(GRADIENT, weights, self.sums)

    cdef const double* _centre(self, Py_ssize_t group) noexcept nogil:
        return self.state.weights + self.state.piece_of[group] * self.state.d

    cdef Status step(self) noexcept nogil:
        cdef Py_ssize_t a, j, d = self.state.d
        for j in range(self.n_items):
            self.rows.weights_of(j, self._centre(j), NULL, self.weights + j * d)
            for a in range(d):
                self.offsets[j * d + a] = self.weights[j * d + a] - self._centre(j)[a]
        if self.state.warming:
            self.tune_masses(self.rows.own_sites, self.state.each_group)
        if self.rescale(self.weights) != OK:
            return ROWS_FAILED
        memset(self.squares, 0, d * sizeof(double))
        for j in range(self.n_items):
            for a in range(d):
                self.squares[a] += (self.weights[j * d + a] - self._centre(j)[a]) ** 2
        draw_scales(self.scales, self.state.stream, self.n_items, self.squares)
        self.rows.renew()
        for j in range(self.n_items):
            self.rows.hold(j, self._centre(j), self.weights + j * d)
        return OK
