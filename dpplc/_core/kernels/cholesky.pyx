"""Cholesky factors Λ = LLᵀ: made afresh, solved with, and changed by rank one.

A packed matrix is its lower triangle, column after column, each from the diagonal down.
"""

from libc.math cimport log, sqrt
from libc.string cimport memset

from dpplc._core.kernels.cpu cimport active_path


cdef extern from "cholesky.h" nogil:
    enum:
        DP_MOST_INVERTED

    void (*dp_invert_paths[3])(const double*, ptrdiff_t, float*) noexcept nogil
    int (*dp_factorise_paths[3])(double*, ptrdiff_t) noexcept nogil
    void (*dp_solve_lower_paths[3])(const double*, ptrdiff_t, double*) noexcept nogil
    void (*dp_solve_upper_paths[3])(const double*, ptrdiff_t, double*) noexcept nogil
    double (*dp_dot_paths[3])(const double*, const double*, ptrdiff_t) noexcept nogil
    void (*dp_add_paths[3])(double*, const double*, const double*, ptrdiff_t) noexcept nogil
    void (*dp_sum_rows_paths[3])(
        double*, const double*, const int32_t*, ptrdiff_t, ptrdiff_t, ptrdiff_t
    ) noexcept nogil

# A downdate that leaves less than this share of a squared pivot has lost half its digits.
cdef double LEAST_PIVOT = 1e-8


cdef double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    return dp_dot_paths[active_path()](a, b, n)


cdef void add(double* out, const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    """out = a + b, where out may be a."""
    dp_add_paths[active_path()](out, a, b, n)


cdef void sum_rows(
    double* out, const double* rows, const int32_t* which, Py_ssize_t count, Py_ssize_t stride,
    Py_ssize_t width,
) noexcept nogil:
    """Sum the first ``width`` entries of some rows, which are ``stride`` apart."""
    dp_sum_rows_paths[active_path()](out, rows, which, count, stride, width)


cdef bint factorise(double* packed, Py_ssize_t d) noexcept nogil:
    """Replace Λ by L. False if Λ is not positive definite."""
    return dp_factorise_paths[active_path()](packed, d) == 0


cdef void solve_lower(const double* factor, Py_ssize_t d, double* x) noexcept nogil:
    """Replace x by L⁻¹x."""
    dp_solve_lower_paths[active_path()](factor, d, x)


cdef void solve_upper(const double* factor, Py_ssize_t d, double* x) noexcept nogil:
    """Replace x by L⁻ᵀx."""
    dp_solve_upper_paths[active_path()](factor, d, x)


cdef double log_diagonal(const double* factor, Py_ssize_t d) noexcept nogil:
    """Σ log L_aa, which is ½ log |Λ|."""
    cdef double total = 0, product = 1
    cdef Py_ssize_t a
    for a in range(d):
        product *= factor[0]
        factor += d - a
        if not 1e-100 < product < 1e100:
            total += log(product)
            product = 1
    return total + log(product)


cdef void invert(const double* factor, Py_ssize_t d, float* rows, double* work) noexcept nogil:
    """Write the lower triangle of L⁻¹ row after row. ``work`` holds d doubles."""
    cdef Py_ssize_t a, b
    if d <= DP_MOST_INVERTED:
        dp_invert_paths[active_path()](factor, d, rows)
        return
    for a in range(d):
        # The columns of L from a on are themselves a packed factor.
        memset(work, 0, (d - a) * sizeof(double))
        work[0] = 1
        solve_lower(factor, d - a, work)
        for b in range(a, d):
            rows[packed_size(b) + a] = <float>work[b - a]
        factor += d - a


cdef void rank_one_update(double* factor, Py_ssize_t d, double* x, bint packed) noexcept nogil:
    """Make L the factor of LLᵀ + xxᵀ, by Givens rotations. x is overwritten.

    Unless ``packed``, L is a square in column-major order (or Lᵀ in row-major order).
    """
    cdef double pivot, cosine, sine, entry
    cdef Py_ssize_t a, b
    for a in range(d):
        pivot = sqrt(factor[0] * factor[0] + x[a] * x[a])
        cosine = factor[0] / pivot
        sine = x[a] / pivot
        factor[0] = pivot
        for b in range(1, d - a):
            entry = factor[b]
            factor[b] = cosine * entry + sine * x[a + b]
            x[a + b] = cosine * x[a + b] - sine * entry
        factor += d - a if packed else d + 1


cdef bint rank_one_downdate(double* factor, Py_ssize_t d, double* x, bint packed) noexcept nogil:
    """Make L the factor of LLᵀ − xxᵀ, by hyperbolic rotations in their stable, mixed form.

    False, with L spoilt, if the result would not be safely positive definite.
    """
    cdef double left, cosine, sine, secant
    cdef Py_ssize_t a, b
    for a in range(d):
        sine = x[a] / factor[0]
        left = (1 - sine) * (1 + sine)
        if not left > LEAST_PIVOT:
            return False
        cosine = sqrt(left)
        secant = 1 / cosine
        factor[0] *= cosine
        for b in range(1, d - a):
            factor[b] = (factor[b] - sine * x[a + b]) * secant
            x[a + b] = cosine * x[a + b] - sine * factor[b]
        factor += d - a if packed else d + 1
    return True


cdef inline Py_ssize_t _entry(Py_ssize_t d, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return min(a, b) * d - packed_size(min(a, b)) + max(a, b)


cdef Py_ssize_t low_rank_root(
    double* packed, Py_ssize_t d, double* vectors, Py_ssize_t most
) noexcept nogil:
    """Write S, of rank ``most`` or less, as Σ vvᵀ by pivoted Cholesky; return how many v.

    S is overwritten. ``vectors`` holds most + 1 rows of d.
    """
    cdef double* noise = vectors + most * d
    cdef double* vector
    cdef double largest, diagonal
    cdef Py_ssize_t rank, a, b, pivot
    for a in range(d):
        noise[a] = 1e-14 * packed[_entry(d, a, a)]
    for rank in range(most):
        largest, pivot = 0, 0
        for a in range(d):
            diagonal = packed[_entry(d, a, a)]
            if diagonal > noise[a] and diagonal > largest:
                largest, pivot = diagonal, a
        if largest == 0:
            return rank
        vector = vectors + rank * d
        for a in range(d):
            vector[a] = packed[_entry(d, a, pivot)] / sqrt(largest)
        for a in range(d):
            for b in range(a, d):
                packed[_entry(d, a, b)] -= vector[a] * vector[b]
    return most


def factorise_packed(double[::1] packed, Py_ssize_t d):
    """``factorise`` on an array, which needs 8 spare entries at its end."""
    return factorise(&packed[0], d)


def change_packed(double[::1] factor, double[:, ::1] vectors, bint downdate):
    """Update or downdate a packed factor by each row of ``vectors``, which are overwritten."""
    cdef Py_ssize_t i, d = vectors.shape[1]
    for i in range(vectors.shape[0]):
        if not downdate:
            rank_one_update(&factor[0], d, &vectors[i, 0], True)
        elif not rank_one_downdate(&factor[0], d, &vectors[i, 0], True):
            return False
    return True
