"""Equations (9) and (10): the weights γ with which a group picks its piece, in log space.

With S = XᵀX and b = Xᵀz for the group, and dropping the factor that all choices share:

    a new piece   log λ + the log evidence of (S, b), which is gaussian.whiten
    piece c       log m_c + w_cᵀb − ½ w_cᵀS w_c, which is log_piece_fit

γ is the softmax of these.
"""

from libc.math cimport INFINITY, exp

from dpplc._core.kernels.cholesky cimport dot, packed_size
from dpplc._core.kernels.streams cimport uniform

# A weight this far below the largest is lost to rounding in their sum.
cdef double NEGLIGIBLE = -40


cdef void expand_weights(const double* w, Py_ssize_t d, double* expanded) noexcept nogil:
    """Write w, then the packed coefficients of S in −½ wᵀSw, so that a fit is a dot product."""
    cdef double* column = expanded + d
    cdef double entry
    cdef Py_ssize_t a, b
    for a in range(d):
        entry = expanded[a] = w[a]
        for b in range(d - a):
            column[b] = -entry * w[a + b]
        column[0] *= 0.5
        column += d - a


cdef double log_piece_fit(
    const double* expanded, const double* shift, const double* precision, Py_ssize_t d
) noexcept nogil:
    """wᵀb − ½ wᵀSw, for the expanded w, the shift b and the packed precision S."""
    return dot(expanded, shift, d) + dot(expanded + d, precision, packed_size(d))


cdef bint softmax(double* weights, Py_ssize_t count) noexcept nogil:
    """Turn log weights into probabilities. A NaN counts as −∞. False if none is finite."""
    cdef double largest = -INFINITY, total = 0
    cdef Py_ssize_t i
    for i in range(count):
        if weights[i] > largest:
            largest = weights[i]
    if not -INFINITY < largest < INFINITY:
        return False
    for i in range(count):
        weights[i] = exp(weights[i] - largest) if weights[i] - largest > NEGLIGIBLE else 0
        total += weights[i]
    total = 1 / total
    for i in range(count):
        weights[i] *= total
    return True


cdef Py_ssize_t draw_index(Stream* stream, double* log_weights, Py_ssize_t count) noexcept nogil:
    """Draw from the softmax of ``log_weights``, which it replaces. −1 if none is finite."""
    cdef double left = uniform(stream)
    cdef Py_ssize_t i, last = -1
    if not softmax(log_weights, count):
        return -1
    for i in range(count):
        if log_weights[i] > 0:
            last = i
            left -= log_weights[i]
            if left < 0:
                break
    return last


def piece_weights(
    const double[:, ::1] weights,
    const double[:, ::1] shifts,
    const double[:, ::1] precisions,
    double[:, ::1] expanded,
    double[:, ::1] gammas,
):
    """Replace each group's log prior weights, a row of ``gammas``, by its γ over the pieces."""
    cdef Py_ssize_t j, c, d = weights.shape[1], count = weights.shape[0]
    with nogil:
        for c in range(count):
            expand_weights(&weights[c, 0], d, &expanded[c, 0])
        for j in range(shifts.shape[0]):
            for c in range(count):
                gammas[j, c] += log_piece_fit(&expanded[c, 0], &shifts[j, 0], &precisions[j, 0], d)
            softmax(&gammas[j, 0], gammas.shape[1])
