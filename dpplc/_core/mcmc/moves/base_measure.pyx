"""Draws the base measure's mean and scales given the pieces' weights.

``sampling.plan.Prior`` states the model. Means are conjugate.

A shared column has a scale so narrow that no prediction can tell it from zero. So every move on
the pieces keeps them at its mean, with no case of its own.
"""

from libc.math cimport exp, log, sqrt

from dpplc._core.kernels.gaussian cimport renew_constant
from dpplc._core.kernels.streams cimport normal, uniform
from dpplc._core.mcmc.provider cimport OK
from dpplc._core.mcmc.scales cimport (
    LogNormal,
    centre_scales,
    draw_scales,
    log_normal,
    log_prior,
    reflect_scales,
)
from dpplc._core.mcmc.state cimport State

# Of the slopes' median scale. Evidence has terms in (μ/s)², which must keep their units' digit.
cdef double SHARED_SCALE = 1e-4
cdef double INDICATOR_GAIN = 2  # a column of 0 and 1 has at most half the spread of a scaled one
cdef Py_ssize_t MANY_PIECES = 4


cdef class BaseMeasure(Move):
    """Making one sets the state's base measure to the prior's centre.

    Among many pieces, ``reflected_share`` of the steps reflect the scales in place of drawing them.
    """

    def __init__(self, State state, prior, double reflected_share=0):
        super().__init__(state)
        self.reflected_share = reflected_share
        cdef Py_ssize_t a, d = state.d
        self.scales = Scales(
            d, d - (prior.intercept is not None), log_normal(prior.slopes),
            log_normal(prior.intercept), prior.feature_spread, self.ints(d),
            self.doubles(d + 2, "log_scales"),  # one more than it needs, as checkpoints have it
        )
        self.learns_mean, self.squares = prior.mean is not None, self.doubles(d)
        self.mean_scales = Scales(
            d, self.scales.n_slopes, log_normal(prior.mean),
            LogNormal(log(prior.mean_intercept), 0), prior.mean_spread, self.ints(d),
            self.doubles(d + 1, "log_mean_scales" if self.learns_mean else None),
        )
        self.mean_gains = self.doubles(d)
        for a in range(d):
            self.mean_gains[a] = INDICATOR_GAIN if a in prior.indicators else 1
            self.scales.varies[a], self.mean_scales.varies[a] = a not in prior.shared, True
        centre_scales(&self.scales)
        centre_scales(&self.mean_scales)
        self.renew()

    cdef Status step(self) noexcept nogil:
        if self.learns_mean:
            self._draw_means()
        self.sum_squares()
        if self.state.n_pieces >= MANY_PIECES and self.reflected_share and (
            uniform(self.state.stream) < self.reflected_share
        ):
            reflect_scales(&self.scales, self.state.stream, self.state.n_pieces, self.squares)
        else:
            draw_scales(&self.scales, self.state.stream, self.state.n_pieces, self.squares)
        self.renew()
        return OK

    def stretch(self, double slopes, double intercept):
        """Add to the learned log scales, and return the change in their log prior."""
        cdef double change = self.shifted_prior(slopes, intercept, 0) - self.shifted_prior(0, 0, 0)
        self.shift_scales(slopes, intercept, 0)
        return change

    def draw(self):
        """Take one step outside a sweep."""
        self.step()

    cdef void sum_squares(self) noexcept nogil:
        """For each column, sum (w − μ)² over the pieces."""
        cdef Py_ssize_t a, c, d = self.state.d
        for a in range(d):
            self.squares[a] = 0
            for c in range(self.state.n_pieces):
                self.squares[a] += (self.state.weights[c * d + a] - self.state.base.mean[a]) ** 2

    cdef double mean_scale(self, Py_ssize_t column) noexcept nogil:
        """The prior standard deviation of a learned mean."""
        return self.mean_gains[column] * exp(self.mean_scales.logs[column])

    cdef bint stretches(self, Py_ssize_t column) noexcept nogil:
        """Whether ``shift_scales`` changes the base measure's scale in a column."""
        if column < self.scales.n_slopes:
            return self.scales.varies[column] and self.scales.slopes.spread != 0
        return self.scales.intercept.spread != 0

    cdef void shift_scales(self, double slopes, double intercept, double mean) noexcept nogil:
        """Add to those log scales that are learned, and renew the state's base measure."""
        cdef Py_ssize_t a
        for a in range(self.state.d):
            if self.stretches(a):
                self.scales.logs[a] += slopes if a < self.scales.n_slopes else intercept
        if self.scales.slopes.spread:
            self.scales.logs[self.state.d] += slopes
        if self.mean_scales.slopes.spread:
            self.mean_scales.logs[self.state.d] += mean
            for a in range(self.scales.n_slopes):
                self.mean_scales.logs[a] += mean
        self.renew()

    cdef void renew(self) noexcept nogil:
        """Bring the state's base measure in line with the scales."""
        cdef double shared = exp(-2 * self.scales.slopes.centre) / SHARED_SCALE ** 2
        cdef Py_ssize_t a
        for a in range(self.state.d):
            self.state.base.precision[a] = (
                exp(-2 * self.scales.logs[a]) if self.scales.varies[a] else shared
            )
        renew_constant(&self.state.base)

    cdef double shifted_prior(self, double slopes, double intercept, double mean) noexcept nogil:
        """The log prior of the scales after such a shift, less what no shift changes."""
        cdef Py_ssize_t d = self.state.d
        return (
            log_prior(self.scales.slopes, self.scales.logs[d] + slopes)
            + log_prior(self.scales.intercept, self.scales.logs[d - 1] + intercept)
            + log_prior(self.mean_scales.slopes, self.mean_scales.logs[d] + mean)
        )

    cdef void _draw_means(self) noexcept nogil:
        cdef Py_ssize_t a, c, d = self.state.d
        cdef double total, variance
        for a in range(d):
            total = 0
            for c in range(self.state.n_pieces):
                total += self.state.weights[c * d + a]
            variance = 1 / (
                self.state.n_pieces * self.state.base.precision[a] + 1 / self.mean_scale(a) ** 2
            )
            self.state.base.mean[a] = (
                variance * self.state.base.precision[a] * total
                + sqrt(variance) * normal(self.state.stream)
            )
            self.squares[a] = (self.state.base.mean[a] / self.mean_gains[a]) ** 2
        draw_scales(&self.mean_scales, self.state.stream, 1, self.squares)
