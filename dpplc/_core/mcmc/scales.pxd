from libc.stdint cimport int32_t

from dpplc._core.kernels.streams cimport Stream


cdef struct LogNormal:
    double centre, spread  # of a scale's logarithm; no spread fixes it


cdef struct Scales:
    Py_ssize_t d, n_slopes  # a column past the slopes is the intercept
    LogNormal slopes, intercept
    double feature_spread
    int32_t* varies  # by column: whether it has a scale at all
    double* logs  # by column, and then the slopes' common scale


cdef inline double log_prior(LogNormal prior, double log_scale) noexcept nogil:
    return -0.5 * ((log_scale - prior.centre) / prior.spread) ** 2 if prior.spread else 0


cdef LogNormal log_normal(scale)
cdef void centre_scales(Scales* scales) noexcept nogil
cdef LogNormal column_prior(const Scales* scales, Py_ssize_t column) noexcept nogil
cdef void draw_scales(
    Scales* scales, Stream* stream, double count, const double* squares
) noexcept nogil
cdef void reflect_scales(
    Scales* scales, Stream* stream, double count, const double* squares
) noexcept nogil
cdef void draw_scale(
    double* log_scale, Stream* stream, LogNormal prior, double count, double squares
) noexcept nogil
