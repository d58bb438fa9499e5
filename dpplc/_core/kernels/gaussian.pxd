from dpplc._core.kernels.streams cimport Stream


cdef struct Base:
    # The base measure N(mean, diag(1 / precision)).
    Py_ssize_t d
    double* mean
    double* precision
    double log_constant  # log density at zero, without the 2π terms


cdef void renew_constant(Base* base) noexcept nogil
cdef double log_base_density(const Base* base, const double* w) noexcept nogil

cdef bint condition(const Base* base, const double* precision, double* factor) noexcept nogil
cdef double whiten(
    const Base* base, const double* factor, const double* shift, double* u
) noexcept nogil
cdef void draw_weights(
    Stream* stream, const double* factor, Py_ssize_t d, const double* u, double* w
) noexcept nogil
cdef double square_distance(
    const double* factor, Py_ssize_t d, const double* u, const double* w
) noexcept nogil
cdef double log_density(
    const double* factor, Py_ssize_t d, const double* u, const double* w
) noexcept nogil
