from dpplc._core.mcmc.provider cimport Status
from dpplc._core.mcmc.scales cimport Scales
from dpplc._core.mcmc.state cimport Move


cdef class BaseMeasure(Move):
    cdef Scales scales
    cdef Scales mean_scales  # of μ's prior
    cdef double* mean_gains  # which multiply those
    cdef bint learns_mean
    cdef double reflected_share  # of the steps among many pieces
    cdef double* squares

    cdef void sum_squares(self) noexcept nogil
    cdef double mean_scale(self, Py_ssize_t column) noexcept nogil
    cdef bint stretches(self, Py_ssize_t column) noexcept nogil
    cdef void shift_scales(self, double slopes, double intercept, double mean) noexcept nogil
    cdef void renew(self) noexcept nogil
    cdef double shifted_prior(self, double slopes, double intercept, double mean) noexcept nogil
    cdef void _draw_means(self) noexcept nogil
