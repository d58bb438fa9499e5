from dpplc._core.mcmc.provider cimport Status
from dpplc._core.mcmc.state cimport Move


cdef struct LogNormal:
    double centre, spread  # of a scale's logarithm; no spread fixes it


cdef class BaseMeasure(Move):
    cdef Py_ssize_t n_slopes
    cdef LogNormal slope_prior, intercept_prior, mean_prior
    cdef double feature_spread
    cdef bint learns_mean
    cdef double* log_scales  # by column; then the slopes' common scale, and their means' scale
    cdef double* squares

    cdef void sum_squares(self) noexcept nogil
    cdef double mean_scale(self, Py_ssize_t column) noexcept nogil
    cdef void shift_scales(self, double slopes, double intercept, double mean) noexcept nogil
    cdef double log_prior(self, double slopes, double intercept, double mean) noexcept nogil
    cdef void _draw_means(self) noexcept nogil
    cdef void _draw_slope_scales(self) noexcept nogil
    cdef void _draw_scale(
        self, double* log_scale, LogNormal prior, double count, double squares
    ) noexcept nogil
