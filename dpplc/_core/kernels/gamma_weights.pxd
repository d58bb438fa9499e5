from dpplc._core.kernels.streams cimport Stream


cdef void expand_weights(const double* w, Py_ssize_t d, double* expanded) noexcept nogil
cdef double log_piece_fit(
    const double* expanded, const double* shift, const double* precision, Py_ssize_t d
) noexcept nogil
cdef bint softmax(double* weights, Py_ssize_t count) noexcept nogil
cdef Py_ssize_t draw_index(Stream* stream, double* log_weights, Py_ssize_t count) noexcept nogil
