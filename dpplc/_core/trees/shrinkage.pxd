# Adaptive shrinkage (Stephens, 2017). The slopes' prior is a mixture of normals with learned
# shares, so the rows decide whether a few columns carry the signal, or all have a little of it.

from libc.math cimport exp, sqrt


cdef enum:
    N_VARIANCES = 12  # in the mixture, evenly spaced in logs about the slopes' common variance
    N_EM_STEPS = 40

cdef struct Slope:
    # What the rows say of it: a log likelihood of pull·b − precision·b²/2.
    double precision, pull
    double variance  # of the normal prior under which its mode is its mean under the mixture
    double likelihoods[N_VARIANCES]


cdef inline void shrink_adaptively(
    Slope* slopes, Py_ssize_t n, double common, double weight
) noexcept nogil:
    """Write each slope's variance. A log-normal guess at the shares counts as ``weight`` slopes."""
    cdef double variances[N_VARIANCES]
    cdef double shares[N_VARIANCES]
    cdef double total, top, part
    cdef Slope* slope
    cdef Py_ssize_t t, k
    for k in range(N_VARIANCES):
        variances[k] = common * exp(1.2 * (k - N_VARIANCES // 2))
    for t in range(n):
        slope = slopes + t
        top = slope.pull ** 2 / (1 / variances[N_VARIANCES - 1] + slope.precision)
        for k in range(N_VARIANCES):
            part = 1 / (1 + slope.precision * variances[k])
            slope.likelihoods[k] = sqrt(part * exp(slope.pull ** 2 * variances[k] * part - top))
    learn_shares(slopes, n, weight, shares)
    for t in range(n):
        slope = slopes + t
        total = slope.variance = 0
        for k in range(N_VARIANCES):
            part = shares[k] * slope.likelihoods[k] / (1 + slope.precision * variances[k])
            total += part
            slope.variance += part * variances[k]
        slope.variance /= total


cdef inline void learn_shares(
    const Slope* slopes, Py_ssize_t n, double weight, double* shares
) noexcept nogil:
    cdef double guess[N_VARIANCES]
    cdef double counts[N_VARIANCES]
    cdef double total = 0
    cdef Py_ssize_t t, k, _
    for k in range(N_VARIANCES):  # with a mean of the common variance, and no share of nothing
        guess[k] = exp(-0.5 * (k - N_VARIANCES // 2 + 0.6) ** 2) + 1e-3
        total += guess[k]
    for k in range(N_VARIANCES):
        guess[k] = shares[k] = guess[k] / total
    for _ in range(N_EM_STEPS):
        for k in range(N_VARIANCES):
            counts[k] = 0
        for t in range(n):
            total = 0
            for k in range(N_VARIANCES):
                total += shares[k] * slopes[t].likelihoods[k]
            total = 1 / total
            for k in range(N_VARIANCES):
                counts[k] += slopes[t].likelihoods[k] * total
        for k in range(N_VARIANCES):
            shares[k] = (shares[k] * counts[k] + weight * guess[k]) / (n + weight)
