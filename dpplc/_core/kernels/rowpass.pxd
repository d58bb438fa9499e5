from libc.stdint cimport uint64_t

from dpplc._core.kernels.cholesky cimport packed_size

cdef enum:
    STRIP = 16  # DP_STRIP in simd/paths.h
    BLOCK_STRIPS = 256
    SUBSAMPLE_STEP = 8
    SHIFTS = 18  # DP_SHIFTS in simd/rowpass.h

# Columns that may follow a strip's d columns, in this order.
cpdef enum Extra:
    OFFSETS = 1  # o, which carries the label's sign as the row does
    WEIGHTS = 2  # the power to which a row's likelihood is raised

# What can be summed over rows a = ±x. The margin m is o + wᵀa, and triangles are packed. A row's
# terms are multiplied by its weight, but for LATENT and GRAM: a power of Φ has no latent z.
cpdef enum Kind:
    LATENT = 0  # from w: rᵀr, then Σ r a, for r = z − o and fresh draws z ~ N(m, 1) given z > 0
    LIKELIHOOD = 1  # from w: Σ log Φ(m)
    GRADIENT = 2  # from w: Σ log Φ(m), then its gradient
    LAPLACE = 3  # from w: the same, then minus its Hessian
    SITES = 4  # from a Gaussian's mean and inverse factor: the same, by expectation propagation
    GRAM = 5  # from nothing: Σ aaᵀ
    # From w, SHIFTS vectors v, and how many of those are wanted: Σ log Φ(m), then its change from
    # w to each w + v. Short vectors cost far less than a LIKELIHOOD each.
    BATCH = 6
    SUBSAMPLE = 7  # LAPLACE over one strip in SUBSAMPLE_STEP
    PANEL = 8  # from STRIP vectors w, laid out as a strip is: Σ log Φ(m) under each
    # These have one row of sums for each level of the crossed groupings, after one for no level.
    # From each group's own w: Σ log Φ(m), its slope in the level's effect, and minus its curvature.
    # The first number of all is the log likelihood of all the rows.
    LEVELS = 9
    LEVEL_ROWS = 10  # from nothing: the number of rows, then Σ x, whatever their weights
    # LIKELIHOOD and GRADIENT for small groups. These and PANEL are summed by ``whole_sets``.
    WHOLE_LIKELIHOOD = 11
    WHOLE_GRADIENT = 12


cdef struct Levels:
    # A strip's first columns may hold each row's level in some crossed groupings. Levels are
    # numbered together from 1, and carry the label's sign, so effects[−l] = −effects[l].
    Py_ssize_t n_columns, count
    float* effects


cdef struct Run:
    # Consecutive rows of one group, from the start of a strip, past any columns of levels.
    const float* x
    Py_ssize_t n_rows
    const float* parameters
    double* out


cdef inline Py_ssize_t count_extras(int extras) noexcept nogil:
    return ((extras & OFFSETS) != 0) + ((extras & WEIGHTS) != 0)


cdef inline Py_ssize_t parameter_width(Kind kind, Py_ssize_t d) noexcept nogil:
    if kind == GRAM or kind == LEVEL_ROWS:
        return 0
    if kind == PANEL:
        return STRIP * d
    if kind == BATCH:
        return (1 + SHIFTS) * d + 1
    return d + packed_size(d) if kind == SITES else d


cdef inline Py_ssize_t sum_width(Kind kind, Py_ssize_t d, Py_ssize_t n_levels) noexcept nogil:
    if kind == LEVELS or kind == LEVEL_ROWS:
        return (1 + n_levels) * (3 if kind == LEVELS else 1 + d)
    if kind == LIKELIHOOD or kind == WHOLE_LIKELIHOOD:
        return 1
    if kind == GRAM:
        return packed_size(d)
    if kind == PANEL:
        return STRIP
    if kind == BATCH:
        return 1 + SHIFTS
    if kind == LATENT or kind == GRADIENT or kind == WHOLE_GRADIENT:
        return 1 + d
    return 1 + d + packed_size(d)


cdef void sum_runs(
    Kind kind, Py_ssize_t d, int extras, const Levels* levels, const Run* runs, Py_ssize_t n_runs,
    uint64_t key, uint64_t block, float* scratch,
) noexcept nogil
