from libc.stdint cimport uint64_t

from dpplc._core.kernels.cholesky cimport packed_size

cdef enum:
    STRIP = 16  # DP_STRIP in simd/paths.h
    BLOCK_STRIPS = 256

# What can be summed over rows a = ±x. The margin m is wᵀa, and triangles are packed.
cpdef enum Kind:
    LATENT = 0  # from w: zᵀz, then Σ z a, for fresh draws z ~ N(m, 1) given z > 0
    LIKELIHOOD = 1  # from w: Σ log Φ(m)
    GRADIENT = 2  # from w: Σ log Φ(m), then its gradient
    LAPLACE = 3  # from w: the same, then minus its Hessian
    SITES = 4  # from a Gaussian's mean and inverse factor: the same, by expectation propagation
    GRAM = 5  # from nothing: Σ aaᵀ


cdef struct Run:
    # Consecutive rows of one group, from the start of a strip.
    const float* x
    Py_ssize_t n_rows
    const float* parameters
    double* out


cdef inline Py_ssize_t parameter_width(Kind kind, Py_ssize_t d) noexcept nogil:
    if kind == GRAM:
        return 0
    return d + packed_size(d) if kind == SITES else d


cdef inline Py_ssize_t sum_width(Kind kind, Py_ssize_t d) noexcept nogil:
    if kind == LIKELIHOOD:
        return 1
    if kind == GRAM:
        return packed_size(d)
    return 1 + d if kind == LATENT or kind == GRADIENT else 1 + d + packed_size(d)


cdef void sum_runs(
    Kind kind, Py_ssize_t d, const Run* runs, Py_ssize_t n_runs,
    uint64_t key, uint64_t block, float* scratch,
) noexcept nogil
