from libc.stdint cimport int32_t

cdef enum:
    SLACK = 8  # doubles that `factorise` may read past a matrix


cdef inline Py_ssize_t packed_size(Py_ssize_t d) noexcept nogil:
    return d * (d + 1) // 2


cdef double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil
cdef void add(double* out, const double* a, const double* b, Py_ssize_t n) noexcept nogil
cdef void sum_rows(
    double* out, const double* rows, const int32_t* which, Py_ssize_t count, Py_ssize_t stride,
    Py_ssize_t width,
) noexcept nogil

cdef bint factorise(double* packed, Py_ssize_t d) noexcept nogil
cdef void solve_lower(const double* factor, Py_ssize_t d, double* x) noexcept nogil
cdef void solve_upper(const double* factor, Py_ssize_t d, double* x) noexcept nogil
cdef double log_diagonal(const double* factor, Py_ssize_t d) noexcept nogil
cdef void invert(const double* factor, Py_ssize_t d, float* rows, double* work) noexcept nogil

cdef void rank_one_update(double* factor, Py_ssize_t d, double* x, bint packed) noexcept nogil
cdef bint rank_one_downdate(double* factor, Py_ssize_t d, double* x, bint packed) noexcept nogil
cdef Py_ssize_t low_rank_root(
    double* packed, Py_ssize_t d, double* vectors, Py_ssize_t most
) noexcept nogil
