"""A standard deviation for each column, and its draw given the values that it scales.

The slopes' scales are log-normal about a common one, or else equal to it. That and the
intercept's are log-normal too. A log scale has a log-concave density, and is drawn by slice
sampling (Neal, 2003).
"""

from libc.math cimport exp, log, sqrt

from dpplc._core.kernels.streams cimport exponential, normal, uniform


cdef LogNormal log_normal(scale):
    """Return the prior that a ``sampling.plan.Scale`` states, or that of no scale."""
    return LogNormal(0, 0) if scale is None else LogNormal(log(scale.median), scale.spread)


cdef void centre_scales(Scales* scales) noexcept nogil:
    """Put each scale at its prior's median."""
    cdef Py_ssize_t a
    for a in range(scales.d + 1):
        scales.logs[a] = scales.slopes.centre
    if scales.n_slopes < scales.d:
        scales.logs[scales.d - 1] = scales.intercept.centre


cdef LogNormal column_prior(const Scales* scales, Py_ssize_t column) noexcept nogil:
    """One column's prior given the rest. It has no spread unless that scale can change alone."""
    if not scales.varies[column]:
        return LogNormal(0, 0)
    if column < scales.n_slopes:
        return LogNormal(scales.logs[scales.d], scales.feature_spread)
    return scales.intercept


cdef void draw_scales(
    Scales* scales, Stream* stream, double count, const double* squares
) noexcept nogil:
    """Redraw them all, given each column's sum of squares over ``count`` centred normals."""
    cdef Py_ssize_t a
    for a in range(scales.d):
        draw_scale(scales.logs + a, stream, column_prior(scales, a), count, squares[a])
    _draw_common(scales, stream, count, squares)


cdef void reflect_scales(
    Scales* scales, Stream* stream, double count, const double* squares
) noexcept nogil:
    """As ``draw_scales``, but each column's is proposed its mirror image about the mode.

    Where the scale and many values must follow one another, that over-relaxation doubles the pace.
    """
    cdef double mode, image, pull, gain
    cdef LogNormal prior
    cdef Py_ssize_t _, a
    for a in range(scales.d):
        prior = column_prior(scales, a)
        if not (prior.spread and squares[a] > 0):
            continue
        mode = 0.5 * log(squares[a] / count)
        for _ in range(2):  # Newton steps
            pull = squares[a] * exp(-2 * mode)
            mode += (pull - count + (prior.centre - mode) / prior.spread ** 2) / (
                2 * pull + 1 / prior.spread ** 2
            )
        image = 2 * mode - scales.logs[a]
        gain = _log_posterior(image, prior, count, squares[a])
        if _log_posterior(scales.logs[a], prior, count, squares[a]) - gain < exponential(stream):
            scales.logs[a] = image
    _draw_common(scales, stream, count, squares)


cdef void _draw_common(
    Scales* scales, Stream* stream, double count, const double* squares
) noexcept nogil:
    cdef double* common = scales.logs + scales.d
    cdef double precision, total = 0, n_varied = 0
    cdef LogNormal prior = scales.slopes
    cdef Py_ssize_t a
    for a in range(scales.n_slopes):
        if scales.varies[a]:
            n_varied += 1
            total += scales.logs[a] - prior.centre if scales.feature_spread else squares[a]
    if not scales.feature_spread:
        draw_scale(common, stream, prior, count * n_varied, total)
        for a in range(scales.n_slopes):
            scales.logs[a] = common[0]
    elif prior.spread:
        precision = n_varied / scales.feature_spread ** 2 + 1 / prior.spread ** 2
        common[0] = (
            prior.centre + total / (scales.feature_spread ** 2 * precision)
            + normal(stream) / sqrt(precision)
        )


cdef inline double _log_posterior(
    double log_scale, LogNormal prior, double count, double squares
) noexcept nogil:
    return log_prior(prior, log_scale) - count * log_scale - 0.5 * squares * exp(-2 * log_scale)


cdef void draw_scale(
    double* log_scale, Stream* stream, LogNormal prior, double count, double squares
) noexcept nogil:
    """Redraw the scale of ``count`` centred normals, given their sum of squares."""
    if not prior.spread:
        return
    cdef double start = log_scale[0], width = 3 / sqrt(2 * count + 1 / prior.spread ** 2)
    cdef double level = _log_posterior(start, prior, count, squares)
    cdef double low = start - width * uniform(stream), high = low + width
    level -= exponential(stream)
    while _log_posterior(low, prior, count, squares) > level:
        low -= width
    while _log_posterior(high, prior, count, squares) > level:
        high += width
    while True:
        log_scale[0] = low + (high - low) * uniform(stream)
        if not _log_posterior(log_scale[0], prior, count, squares) < level:
            return
        if log_scale[0] < start:
            low = log_scale[0]
        else:
            high = log_scale[0]
