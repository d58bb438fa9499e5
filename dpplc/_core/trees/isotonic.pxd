"""Isotonic regression, by pooling adjacent violators."""


cdef inline void make_isotonic(
    double* values, const double* weights, int n, int direction, double* work
) noexcept nogil:
    """Replace values by the nearest that never move against a direction. ``work`` has 2n."""
    cdef double* masses = work
    cdef double* ends = work + n  # of each pool; its mean is kept at the front of ``values``
    cdef int k, top = -1
    for k in range(n):
        top += 1
        values[top], masses[top], ends[top] = values[k], weights[k] + 1e-9, k
        while top and direction * (values[top] - values[top - 1]) < 0:
            top -= 1
            masses[top] += masses[top + 1]
            values[top] += (values[top + 1] - values[top]) * masses[top + 1] / masses[top]
            ends[top] = k
    for k in range(n - 1, -1, -1):
        if top and k <= ends[top - 1]:
            top -= 1
        values[k] = values[top]
