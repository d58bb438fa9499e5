cdef struct Feature:
    # A row of `Encoding.feature_table`. Among the points are, from `first_point`, a rank's knots
    # and then its heights; and from `first_alias`, cells that stand for others and then those.
    double kind, fill, n_levels, is_float32, first_point, n_knots
    double column, center, scale, first_alias, n_aliases


cdef struct Encoder:
    Py_ssize_t n_features
    const Feature* features
    const double* points


# Writes the scaled features of n rows of `width` cells. False if a number is infinite.
cdef bint scale_rows(
    const Encoder* encoder, const double* cells, Py_ssize_t width, Py_ssize_t n, float* out
) noexcept nogil
