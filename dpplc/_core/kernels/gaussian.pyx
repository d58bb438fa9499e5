"""Equations (2) and (3): the base measure times a Gaussian factor exp(wᵀb − ½ wᵀSw).

The product has precision Λ = S + diag(p) = LLᵀ and mean L⁻ᵀu, where u = L⁻¹(b + pμ) and the base
measure is N(μ, diag(1/p)). In the paper μ = 0 and p = σ⁻². Densities drop their 2π terms, which
cancel wherever they are used.
"""

from libc.math cimport log
from libc.string cimport memcpy

from dpplc._core.kernels.cholesky cimport (
    dot,
    factorise,
    log_diagonal,
    packed_size,
    solve_lower,
    solve_upper,
)
from dpplc._core.kernels.streams cimport normal


cdef void renew_constant(Base* base) noexcept nogil:
    """Call this after changing the mean or the precision."""
    cdef Py_ssize_t a
    base.log_constant = 0
    for a in range(base.d):
        base.log_constant += 0.5 * (log(base.precision[a]) - base.precision[a] * base.mean[a] ** 2)


cdef double log_base_density(const Base* base, const double* w) noexcept nogil:
    cdef double total = base.log_constant
    cdef Py_ssize_t a
    for a in range(base.d):
        total += base.precision[a] * w[a] * (base.mean[a] - 0.5 * w[a])
    return total


cdef bint condition(const Base* base, const double* precision, double* factor) noexcept nogil:
    """Write L for the packed S, which ``factor`` may be. False if Λ is numerically singular."""
    cdef double* diagonal = factor
    cdef Py_ssize_t a
    if factor != precision:
        memcpy(factor, precision, packed_size(base.d) * sizeof(double))
    for a in range(base.d):
        diagonal[0] += base.precision[a]
        diagonal += base.d - a
    return factorise(factor, base.d)


cdef double whiten(
    const Base* base, const double* factor, const double* shift, double* u
) noexcept nogil:
    """Write u, and return the log evidence: log A of equation (3), less its terms in z alone."""
    cdef Py_ssize_t a, d = base.d
    for a in range(d):
        u[a] = shift[a] + base.precision[a] * base.mean[a]
    solve_lower(factor, d, u)
    return base.log_constant - log_diagonal(factor, d) + 0.5 * dot(u, u, d)


cdef void draw_weights(
    Stream* stream, const double* factor, Py_ssize_t d, const double* u, double* w
) noexcept nogil:
    """w = L⁻ᵀ(u + ε), with ε standard normal."""
    cdef Py_ssize_t a
    for a in range(d):
        w[a] = u[a] + normal(stream)
    solve_upper(factor, d, w)


cdef double square_distance(
    const double* factor, Py_ssize_t d, const double* u, const double* w
) noexcept nogil:
    """|Lᵀw − u|²: the squared distance of w from the mean, in standard deviations."""
    cdef double total = 0
    cdef Py_ssize_t a
    for a in range(d):
        total += (dot(factor, w + a, d - a) - u[a]) ** 2
        factor += d - a
    return total


cdef double log_density(
    const double* factor, Py_ssize_t d, const double* u, const double* w
) noexcept nogil:
    return log_diagonal(factor, d) - 0.5 * square_distance(factor, d, u, w)
