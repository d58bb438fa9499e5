from libc.stdint cimport int32_t

from dpplc._core.kernels.rowpass cimport Kind
from dpplc._core.mcmc.provider cimport Request, Rows, Status
from dpplc._core.mcmc.state cimport State
from dpplc._core.kernels.workspace cimport Workspace


cdef class Sites(Workspace):
    cdef State state
    cdef Rows rows  # those that sites are fitted to
    cdef bint is_marginal  # such sites follow from others, so the state's rows cannot refine them
    cdef Py_ssize_t d, width  # of a site: h, then the packed P
    cdef double* by_group  # fitted within the group's piece
    cdef double* alone
    cdef double* by_piece  # room for a site a piece, which any move may use during its step
    # The Gaussian last passed to ``evidence``.
    cdef double* factor
    cdef double* u

    cdef double* _pooled
    cdef double* _work
    cdef Py_ssize_t _batch
    cdef double* _sums
    cdef float* _parameters
    cdef int32_t* _parameter_of
    cdef int32_t* _members
    # For each group's site within its piece, then alone: the mean at which it was last fitted, and
    # the kind of that request.
    cdef double* _fitted_at
    cdef int32_t* _fitted_by

    cdef double* of(self, Py_ssize_t group) noexcept nogil
    cdef double* lone(self, Py_ssize_t group) noexcept nogil
    cdef double evidence(self, const double* site) noexcept nogil
    cdef double lone_evidence(self, Py_ssize_t group) noexcept nogil
    cdef double piece_evidence(self, Py_ssize_t piece) noexcept nogil
    cdef void propose(self, double* w) noexcept nogil
    cdef double log_prior_over_proposal(self, const double* w) noexcept nogil
    cdef const double* mean(self) noexcept nogil
    cdef void describe(self, Kind kind, float* parameters) noexcept nogil
    cdef void absorb(self, double* site, double* sums, const float* mean, Kind kind) noexcept nogil
    cdef bint _fit_alone(self, Py_ssize_t group) noexcept nogil
    cdef Status _refit(self, Kind kind, bint alone, double settled) noexcept nogil
    cdef bint _is_settled(self, Py_ssize_t j, Kind kind, bint alone, double settled) noexcept nogil
    cdef Status _fit_batch(self, const Request* request, bint alone) noexcept nogil
