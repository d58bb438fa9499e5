"""Turns cells into features, as `Feature` describes, for `Encoding` and for `capi`.

A cell is a number, a category's position among its levels, or NaN for a gap.
"""

from libc.math cimport INFINITY, copysign, fabs, floor, isnan

from dpplc.features.feature import CYCLES, DAYS_LIMIT, FLOAT32_LIMIT, RARE
from dpplc.features.scaling import SCALED_LIMIT

cdef double scaled_limit = SCALED_LIMIT, float32_limit = FLOAT32_LIMIT, rare = RARE
cdef double days_limit = DAYS_LIMIT
cdef double[3][3] cycles = [list(cycle) for cycle in CYCLES.values()]

ctypedef fused cell_t:
    float
    double

ctypedef fused feature_t:
    float
    double

cdef enum:
    NUMBER, RANK, MISSING, CODE, FIRST_CYCLE  # the order of feature.KINDS
    BLOCK = 64  # rows, which go through one feature at a time


cdef inline double step_of(const double* cycle, double days) noexcept nogil:
    cdef double n = floor(cycle[0] * max(min(days, days_limit), -days_limit) + cycle[1])
    return n - cycle[2] * floor((n + 0.5) / cycle[2])


cdef double value_of(const Feature* feature, const double* points, double x) noexcept nogil:
    cdef const double* aliases = points + <Py_ssize_t>feature.first_alias
    cdef const double* low = points + <Py_ssize_t>feature.first_point
    cdef Py_ssize_t k, count = <Py_ssize_t>feature.n_aliases, n_knots = <Py_ssize_t>feature.n_knots
    for k in range(0 if 0 <= x < feature.n_levels else count):
        if x == aliases[k]:
            x = aliases[count + k]
            break
    if feature.kind == MISSING:
        return isnan(x) != 0
    if isnan(x):
        x = feature.fill
    elif feature.kind >= FIRST_CYCLE:
        return step_of(cycles[<int>feature.kind - FIRST_CYCLE], x)
    elif feature.kind == CODE and not (0 <= x < feature.n_levels and x == <int>x):
        return rare
    if feature.is_float32:
        x = <float>max(min(x, float32_limit), -float32_limit)
    if not n_knots:
        return x
    count = n_knots - 1
    while count > 1:
        if low[count // 2] <= x:
            low += count // 2
        count -= count // 2
    x = max(min((x - low[0]) / (low[1] - low[0]), 1.0), 0.0)
    return low[n_knots] + x * (low[n_knots + 1] - low[n_knots])


cdef bint encode_rows(
    const Encoder* encoder, const cell_t* cells, Py_ssize_t row_step, Py_ssize_t column_step,
    Py_ssize_t n, feature_t* out,
) noexcept nogil:
    """Features in float32 are scaled, and stop at the limit. Those in float64 are not."""
    cdef double x, limit = scaled_limit
    cdef Feature feature
    cdef const cell_t* column
    cdef feature_t* target
    cdef Py_ssize_t i, k, count, start = 0, width = encoder.n_features
    cdef bint is_plain
    while start < n:
        count = min(n - start, <Py_ssize_t>BLOCK)
        for k in range(encoder.n_features):
            feature, target = encoder.features[k], out + start * width + k
            column = cells + start * row_step + <Py_ssize_t>feature.column * column_step
            is_plain = not (feature.kind or feature.is_float32 or feature.n_aliases)
            for i in range(count):
                x = column[i * row_step]
                if feature.kind == CODE and 0 <= x < feature.n_levels and x == <int>x:
                    pass
                elif not (is_plain and fabs(x) < INFINITY):
                    if feature.kind <= RANK and fabs(x) == INFINITY:
                        return False
                    x = value_of(encoder.features + k, encoder.points, x)
                if feature_t is float:
                    x = (x - feature.center) / feature.scale
                    if fabs(x) > limit:
                        x = copysign(limit, x)
                target[i * width] = <feature_t>x
        start += count
    return True


cdef bint scale_rows(
    const Encoder* encoder, const double* cells, Py_ssize_t width, Py_ssize_t n, float* out
) noexcept nogil:
    return encode_rows(encoder, cells, width, 1, n, out)


def encode(
    const double[:, ::1] table, const double[::1] points, const cell_t[:, :] cells,
    feature_t[:, ::1] out,
):
    """Write a feature for each row of the table. Return False if a number is infinite."""
    cdef Encoder encoder = Encoder(table.shape[0], <const Feature*>&table[0, 0], &points[0])
    cdef Py_ssize_t size = sizeof(cell_t)
    cdef bint are_finite
    if (out.shape[0], out.shape[1]) != (cells.shape[0], table.shape[0]):
        raise ValueError("the output must have each row and each feature")
    with nogil:
        are_finite = encode_rows(
            &encoder, &cells[0, 0], cells.strides[0] // size, cells.strides[1] // size,
            cells.shape[0], &out[0, 0],
        )
    return are_finite
