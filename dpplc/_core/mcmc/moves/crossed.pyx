"""Draws the effects v of the crossed groupings' levels, and each grouping's scale ω.

A row's margin has v_l added for its level l in each grouping, and v_l ~ N(0, ω²). The rows'
provider adds those, so to the other moves they are offsets. Each grouping takes three steps.

1. Given the rest, a grouping's levels are independent. Each is proposed from the Gaussian of a
   Newton step, and is accepted by itself.
2. ω takes a random step with v / ω held, and is then drawn given v (Yu and Meng, 2011).
3. A column that is constant within levels, as the intercept is, cannot be told from their effects.
   So μ and every piece move by δ, and each v_l by −x̄_lᵀδ, where x̄_l is the level's mean row. The
   proposal is δ's Gaussian under the priors, narrowed as far as the columns vary within levels.
"""

from libc.math cimport NAN, exp, isfinite, log, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from dpplc._core.kernels.cholesky cimport dot, packed_size
from dpplc._core.kernels.gaussian cimport (
    Base,
    condition,
    draw_weights,
    log_density,
    renew_constant,
    whiten,
)
from dpplc._core.kernels.rowpass cimport GRAM, LEVEL_ROWS, LEVELS, Kind
from dpplc._core.kernels.streams cimport exponential, normal
from dpplc._core.mcmc.marginal cimport MarginalRows
from dpplc._core.mcmc.moves.base_measure cimport BaseMeasure
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED, Request, Rows, Status
from dpplc._core.mcmc.scales cimport LogNormal, draw_scale, log_normal, log_prior
from dpplc._core.mcmc.state cimport Move

cdef double WANTED_SCALE_ACCEPTANCE = 0.44, WANTED_SLIDE_ACCEPTANCE = 0.8
cdef double TUNING_RATE = 0.3
# Far from its mode, a level's Newton step cannot be reversed. Warm-up takes any that gains so much.
cdef double DECISIVE = 10


cdef class Crossed(Move):
    cdef BaseMeasure measure
    cdef MarginalRows marginal  # None without deviations
    cdef Rows rows
    cdef LogNormal prior
    cdef Base mean_prior
    cdef Py_ssize_t d, n_levels, n_groupings
    cdef int64_t everyone[2]
    cdef double log_likelihood  # of the present state, during a step
    # By grouping.
    cdef int64_t* starts
    cdef double* log_scales
    cdef double* log_steps  # two each: of the second step, and of the third
    cdef double* within  # the rows' Gram matrix, less what the levels' means account for
    # By level. Sums have three numbers for each, after three of which the first is their total.
    cdef double* effects
    cdef double* proposals
    cdef double* present
    cdef double* proposed
    cdef double* mean_rows  # likewise, 1 + d numbers: the level's rows, and their mean
    cdef double* factor
    cdef double* u
    cdef double* change
    cdef double* work
    cdef float* weights  # by group

    def __init__(self, BaseMeasure measure not None, prior):
        super().__init__(measure.state)
        cdef Py_ssize_t k, d = self.state.d, n_levels = sum(prior.crossed), n = len(prior.crossed)
        self.measure, self.prior = measure, log_normal(prior.crossed_scale)
        self.marginal = self.state.rows if prior.random else None
        self.rows = self.marginal.rows if prior.random else self.state.rows
        self.d, self.n_levels, self.n_groupings = d, n_levels, n
        self.everyone[1] = self.state.n_groups
        self.effects = self.doubles(n_levels, "crossed_effects")
        self.log_scales = self.doubles(n, "crossed_log_scales")
        self.starts, self.log_steps = self.longs(n + 1), self.doubles(2 * n, "crossed_log_steps")
        for k in range(n):
            self.starts[k + 1] = self.starts[k] + prior.crossed[k]
            self.log_scales[k], self.log_steps[2 * k] = self.prior.centre, log(0.1)
        self.state.crossed_effects, self.state.crossed_log_scales = self.effects, self.log_scales
        self.proposals = self.doubles(n_levels)
        self.present, self.proposed = self.doubles(3 + 3 * n_levels), self.doubles(3 + 3 * n_levels)
        self.mean_rows = self.doubles((1 + d) * (1 + n_levels))
        self.within, self.factor = self.doubles(n * packed_size(d)), self.doubles(packed_size(d))
        self.u, self.change, self.work = self.doubles(d), self.doubles(d), self.doubles(d)
        self.mean_prior = Base(d, self.doubles(d), self.doubles(d), 0)
        self.weights = self.floats(self.state.n_groups * d)

    cdef Status prepare(self) noexcept nogil:
        cdef Py_ssize_t a, k, i, d = self.d, packed = packed_size(self.d)
        cdef double* row
        cdef double count
        self.rows.set_effects(self.effects)
        if self._ask(GRAM, self.factor) != OK or self._ask(LEVEL_ROWS, self.mean_rows) != OK:
            return ROWS_FAILED
        for k in range(self.n_groupings):
            memcpy(self.within + k * packed, self.factor, packed * sizeof(double))
            for i in range(self.starts[k], self.starts[k + 1]):
                row, count = self._mean_row(i), self.mean_rows[(1 + i) * (1 + d)]
                for a in range(d):
                    row[a] /= max(count, 1)
                _add_outer(self.within + k * packed, -count, row, d)
        return OK

    cdef Status step(self) noexcept nogil:
        cdef Py_ssize_t k
        if self.marginal is not None:
            self.marginal.find_deviations(self.state.weights, self.state.piece_of)
        for k in range(self.n_groupings):
            memset(self.change, 0, self.d * sizeof(double))
            self._find_weights()
            if self._move_levels(k) != OK or self._move_scale(k) != OK:
                return ROWS_FAILED
            if self.measure.learns_mean and self._slide(k) != OK:
                return ROWS_FAILED
        self.rows.set_effects(self.effects)
        self.state.log_likelihood = NAN
        return OK

    cdef double* _mean_row(self, Py_ssize_t level) noexcept nogil:
        return self.mean_rows + (1 + level) * (1 + self.d) + 1

    cdef void _find_weights(self) noexcept nogil:
        """Write each group's own weights, plus the change."""
        cdef Py_ssize_t a, j, d = self.d
        cdef double w
        for j in range(self.state.n_groups):
            for a in range(d):
                w = self.state.weights[self.state.piece_of[j] * d + a] + self.change[a]
                if self.marginal is not None:
                    w += self.marginal.held[j * d + a]
                self.weights[j * d + a] = <float>w

    cdef Status _ask(self, Kind kind, double* out) noexcept nogil:
        cdef Request request = Request(
            kind, 0, 1, self.state.n_groups, &self.everyone[0], self.state.each_group, NULL,
            self.weights,
        )
        return self.rows.sums(&request, out)

    cdef Status _weigh(self, const double* effects, double* out) noexcept nogil:
        self.rows.set_effects(effects)
        return self._ask(LEVELS, out)

    cdef Status _move_levels(self, Py_ssize_t k) noexcept nogil:
        cdef double precision = exp(-2 * self.log_scales[k]), old, new, gain, log_ratio
        cdef const double* before
        cdef const double* after
        cdef Py_ssize_t i
        if self._weigh(self.effects, self.present) != OK:
            return ROWS_FAILED
        memcpy(self.proposals, self.effects, self.n_levels * sizeof(double))
        for i in range(self.starts[k], self.starts[k + 1]):
            before = self.present + 3 * (1 + i)
            self.proposals[i] = _newton(before, precision, self.effects[i]) + (
                normal(self.state.stream) / sqrt(before[2] + precision)
            )
        if self._weigh(self.proposals, self.proposed) != OK:
            return ROWS_FAILED
        self.log_likelihood = self.present[0]
        for i in range(self.starts[k], self.starts[k + 1]):
            before, after = self.present + 3 * (1 + i), self.proposed + 3 * (1 + i)
            old, new = self.effects[i], self.proposals[i]
            gain = after[0] - before[0] - 0.5 * precision * (new * new - old * old)
            log_ratio = gain + _log_proposal(after, precision, new, old)
            log_ratio -= _log_proposal(before, precision, old, new)
            if self.count(self._accepts(log_ratio)) or (self.state.warming and gain > DECISIVE):
                self.effects[i] = new
                self.log_likelihood += after[0] - before[0]
        return OK

    cdef Status _move_scale(self, Py_ssize_t k) noexcept nogil:
        cdef double step = exp(self.log_steps[2 * k]) * normal(self.state.stream)
        cdef Py_ssize_t i, first = self.starts[k], count = self.starts[k + 1] - first
        memcpy(self.proposals, self.effects, self.n_levels * sizeof(double))
        for i in range(first, first + count):
            self.proposals[i] *= exp(step)
        if self._weigh(self.proposals, self.proposed) != OK:
            return ROWS_FAILED
        cdef double log_ratio = log_prior(self.prior, self.log_scales[k] + step)
        log_ratio -= log_prior(self.prior, self.log_scales[k])
        if self.prior.spread and self._settle(log_ratio, 2 * k, WANTED_SCALE_ACCEPTANCE):
            self.log_scales[k] += step
        draw_scale(
            self.log_scales + k, self.state.stream, self.prior, count,
            dot(self.effects + first, self.effects + first, count),
        )
        return OK

    cdef Status _slide(self, Py_ssize_t k) noexcept nogil:
        cdef Py_ssize_t a, c, i, d = self.d, packed = packed_size(self.d)
        cdef double* mean = self.state.base.mean
        cdef double* weights = self.state.weights
        cdef double precision = exp(-2 * self.log_scales[k]), log_ratio = 0
        for a in range(packed):
            self.factor[a] = self.within[k * packed + a] * exp(-self.log_steps[2 * k + 1])
        for i in range(self.starts[k], self.starts[k + 1]):
            _add_outer(self.factor, precision, self._mean_row(i), d)
        for a in range(d):
            self.mean_prior.precision[a] = 1 / self.measure.mean_scale(a) ** 2
        if not condition(&self.mean_prior, self.factor, self.factor):
            return OK
        log_ratio -= self._aim(k, self.effects)
        draw_weights(self.state.stream, self.factor, d, self.u, self.change)
        log_ratio -= log_density(self.factor, d, self.u, self.change)
        memcpy(self.proposals, self.effects, self.n_levels * sizeof(double))
        for i in range(self.starts[k], self.starts[k + 1]):
            self.proposals[i] -= dot(self._mean_row(i), self.change, d)
        log_ratio += self._aim(k, self.proposals)
        for a in range(d):
            self.work[a] = -self.change[a]
        log_ratio += log_density(self.factor, d, self.u, self.work)
        self._find_weights()
        if self._weigh(self.proposals, self.proposed) != OK:
            return ROWS_FAILED
        if not self._settle(log_ratio, 2 * k + 1, WANTED_SLIDE_ACCEPTANCE):
            return OK
        for a in range(d):
            mean[a] += self.change[a]
            for c in range(self.state.n_pieces):
                weights[c * d + a] += self.change[a]
        renew_constant(&self.state.base)
        if self.marginal is not None:
            self.marginal.keep_deviations(self.state.weights, self.state.piece_of)
        return OK

    cdef double _aim(self, Py_ssize_t k, const double* effects) noexcept nogil:
        """Set ``u`` for a step from these effects and μ plus the change. Return their log prior."""
        cdef Py_ssize_t a, i, d = self.d
        cdef double precision = exp(-2 * self.log_scales[k]), mean, total = 0
        for a in range(d):
            mean = self.state.base.mean[a] + self.change[a]
            self.work[a] = -self.mean_prior.precision[a] * mean
            total += 0.5 * self.work[a] * mean
        for i in range(self.starts[k], self.starts[k + 1]):
            total -= 0.5 * precision * effects[i] ** 2
            for a in range(d):
                self.work[a] += precision * effects[i] * self._mean_row(i)[a]
        whiten(&self.mean_prior, self.factor, self.work, self.u)
        return total

    cdef bint _accepts(self, double log_ratio) noexcept nogil:
        return isfinite(log_ratio) and -log_ratio < exponential(self.state.stream)

    cdef bint _settle(self, double log_ratio, Py_ssize_t step, double wanted) noexcept nogil:
        """Add the likelihoods to a log ratio, and perhaps take the proposals as the effects."""
        cdef bint accepted = self._accepts(log_ratio + self.proposed[0] - self.log_likelihood)
        if self.state.warming:
            self.log_steps[step] = min(self.log_steps[step] + TUNING_RATE * (accepted - wanted), 1)
        if accepted:
            memcpy(self.effects, self.proposals, self.n_levels * sizeof(double))
            self.log_likelihood = self.proposed[0]
        return accepted


cdef inline double _newton(const double* sums, double precision, double effect) noexcept nogil:
    return effect + (sums[1] - precision * effect) / (sums[2] + precision)


cdef inline double _log_proposal(
    const double* sums, double precision, double start, double end
) noexcept nogil:
    cdef double curvature = sums[2] + precision
    return 0.5 * (log(curvature) - curvature * (end - _newton(sums, precision, start)) ** 2)


cdef void _add_outer(double* packed, double gain, const double* x, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t a, b
    for a in range(d):
        for b in range(a, d):
            packed[b - a] += gain * x[a] * x[b]
        packed += d - a
