from libc.stdint cimport int32_t, int64_t

from dpplc._core.mcmc.provider cimport Status
from dpplc._core.mcmc.sites cimport Sites
from dpplc._core.mcmc.state cimport Move


cdef class Reassign(Move):
    cdef Sites sites
    cdef Py_ssize_t d
    # The pieces on offer.
    cdef Py_ssize_t n_offered
    cdef double most_offered
    cdef int32_t* offered
    cdef int32_t* anchors  # how many, by piece
    cdef double* log_anchors
    cdef double* expanded
    cdef double* chances
    cdef int32_t* anchored  # by group
    # Options that wait for their likelihoods. Row i < n_offered of the weights is a piece on
    # offer, and each later row is a group alone.
    cdef Py_ssize_t capacity, n_options, n_rows
    cdef int64_t* option_starts
    cdef int32_t* option_groups
    cdef int32_t* option_rows
    cdef double* option_logs
    cdef double* likelihoods
    cdef double* lone_weights
    cdef float* narrow_weights

    cdef bint _has_few_rows(self, Py_ssize_t j) noexcept nogil
    cdef Status _scan(self) noexcept nogil
    cdef void _offer_pieces(self) noexcept nogil
    cdef void _narrow(self, Py_ssize_t row, const double* w) noexcept nogil
    cdef void _add_option(self, Py_ssize_t j, Py_ssize_t row, double log_factor) noexcept nogil
    cdef void _shortlist(self, Py_ssize_t j) noexcept nogil
    cdef bint _offer_alone(self, Py_ssize_t j, double chance) noexcept nogil
    cdef bint _add_alone(self, Py_ssize_t j, double chance) noexcept nogil
    cdef Status _decide(self) noexcept nogil
    cdef Py_ssize_t _choose(self, Py_ssize_t first, Py_ssize_t end) noexcept nogil
    cdef void _move(self, Py_ssize_t first, Py_ssize_t end) noexcept nogil
