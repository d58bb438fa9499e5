"""Draws the base measure's mean and scales given the pieces' weights.

``sampling.plan.Prior`` states the model. Means are conjugate. A log scale has a log-concave
density, and is drawn by slice sampling (Neal, 2003).
"""

from libc.math cimport exp, log, sqrt

from dpplc._core.kernels.gaussian cimport renew_constant
from dpplc._core.mcmc.provider cimport OK
from dpplc._core.mcmc.state cimport State
from dpplc._core.kernels.streams cimport exponential, normal, uniform


cdef LogNormal _log_normal(scale):
    return LogNormal(0, 0) if scale is None else LogNormal(log(scale.median), scale.spread)


cdef inline double _log_prior(LogNormal prior, double log_scale) noexcept nogil:
    return -0.5 * ((log_scale - prior.centre) / prior.spread) ** 2 if prior.spread else 0


cdef inline double _log_posterior(
    double log_scale, LogNormal prior, double count, double squares
) noexcept nogil:
    return _log_prior(prior, log_scale) - count * log_scale - 0.5 * squares * exp(-2 * log_scale)


cdef class BaseMeasure(Move):
    """Making one sets the state's base measure to the prior's centre."""

    def __init__(self, State state, prior):
        super().__init__(state)
        cdef Py_ssize_t a, d = state.d
        self.n_slopes = d - (prior.intercept is not None)
        self.slope_prior, self.feature_spread = _log_normal(prior.slopes), prior.feature_spread
        self.intercept_prior = _log_normal(prior.intercept)
        self.mean_prior, self.learns_mean = _log_normal(prior.mean), prior.mean is not None
        self.log_scales, self.squares = self.doubles(d + 2, "log_scales"), self.doubles(d)
        for a in range(d + 1):
            self.log_scales[a] = self.slope_prior.centre
        if self.n_slopes < d:
            self.log_scales[d - 1] = self.intercept_prior.centre
        self.log_scales[d + 1] = self.mean_prior.centre
        self.shift_scales(0, 0, 0)

    cdef Status step(self) noexcept nogil:
        cdef Py_ssize_t last = self.state.d - 1
        if self.learns_mean:
            self._draw_means()
        self.sum_squares()
        self._draw_slope_scales()
        self._draw_scale(
            self.log_scales + last, self.intercept_prior, self.state.n_pieces, self.squares[last]
        )
        self.shift_scales(0, 0, 0)
        return OK

    def stretch(self, double slopes, double intercept):
        """Add to the learned log scales, and return the change in their log prior."""
        cdef double change = self.log_prior(slopes, intercept, 0) - self.log_prior(0, 0, 0)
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
        if column < self.n_slopes:
            return exp(self.log_scales[self.state.d + 1])
        return exp(self.intercept_prior.centre)

    cdef void shift_scales(self, double slopes, double intercept, double mean) noexcept nogil:
        """Add to those log scales that are learned, and renew the state's base measure."""
        cdef Py_ssize_t a, d = self.state.d
        if self.slope_prior.spread:
            self.log_scales[d] += slopes
            for a in range(self.n_slopes):
                self.log_scales[a] += slopes
        if self.intercept_prior.spread:
            self.log_scales[d - 1] += intercept
        if self.mean_prior.spread:
            self.log_scales[d + 1] += mean
        for a in range(d):
            self.state.base.precision[a] = exp(-2 * self.log_scales[a])
        renew_constant(&self.state.base)

    cdef double log_prior(self, double slopes, double intercept, double mean) noexcept nogil:
        """The log prior of the scales after such a shift, less what no shift changes."""
        cdef Py_ssize_t d = self.state.d
        return (
            _log_prior(self.slope_prior, self.log_scales[d] + slopes)
            + _log_prior(self.intercept_prior, self.log_scales[d - 1] + intercept)
            + _log_prior(self.mean_prior, self.log_scales[d + 1] + mean)
        )

    cdef void _draw_means(self) noexcept nogil:
        cdef Py_ssize_t a, c, d = self.state.d
        cdef double total, variance, squares = 0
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
            if a < self.n_slopes:
                squares += self.state.base.mean[a] ** 2
        self._draw_scale(self.log_scales + d + 1, self.mean_prior, self.n_slopes, squares)

    cdef void _draw_slope_scales(self) noexcept nogil:
        cdef double* common = self.log_scales + self.state.d
        cdef double count = self.state.n_pieces, total = 0, precision
        cdef LogNormal prior = self.slope_prior
        cdef Py_ssize_t a
        if not self.feature_spread:
            for a in range(self.n_slopes):
                total += self.squares[a]
            self._draw_scale(common, prior, count * self.n_slopes, total)
            for a in range(self.n_slopes):
                self.log_scales[a] = common[0]
            return
        for a in range(self.n_slopes):
            self._draw_scale(
                self.log_scales + a, LogNormal(common[0], self.feature_spread), count,
                self.squares[a],
            )
            total += self.log_scales[a] - prior.centre
        if prior.spread:
            precision = self.n_slopes / self.feature_spread ** 2 + 1 / prior.spread ** 2
            common[0] = (
                prior.centre + total / (self.feature_spread ** 2 * precision)
                + normal(self.state.stream) / sqrt(precision)
            )

    cdef void _draw_scale(
        self, double* log_scale, LogNormal prior, double count, double squares
    ) noexcept nogil:
        """Redraw the scale of ``count`` centred normals, given their sum of squares."""
        if not prior.spread:
            return
        cdef double start = log_scale[0], width = 3 / sqrt(2 * count + 1 / prior.spread ** 2)
        cdef double level = _log_posterior(start, prior, count, squares)
        cdef double low = start - width * uniform(self.state.stream), high = low + width
        level -= exponential(self.state.stream)
        while _log_posterior(low, prior, count, squares) > level:
            low -= width
        while _log_posterior(high, prior, count, squares) > level:
            high += width
        while True:
            log_scale[0] = low + (high - low) * uniform(self.state.stream)
            if not _log_posterior(log_scale[0], prior, count, squares) < level:
                return
            if log_scale[0] < start:
                low = log_scale[0]
            else:
                high = log_scale[0]
