from libc.stdint cimport int32_t, int64_t

from dpplc._core.kernels.gaussian cimport Base
from dpplc._core.kernels.rowpass cimport Kind
from dpplc._core.mcmc.provider cimport Request, Rows, Status
from dpplc._core.kernels.streams cimport Stream
from dpplc._core.kernels.workspace cimport Workspace

cdef enum Pieces:
    ALL
    LARGE  # those with most of their rows in groups that are trusted IN_BATCHES
    SMALL  # the others, which are either
    TRUSTED  # with a majority of trusted groups, or
    UNTRUSTED

cdef enum:
    IN_BATCHES = 2  # a large group's trust, while the batched move suits it


cdef class State(Workspace):
    cdef Rows rows
    cdef readonly Py_ssize_t d, n_groups, n_pieces
    cdef Stream* stream
    cdef Base base
    cdef double* concentration
    cdef double log_likelihood  # NaN unless known for the present weights
    cdef bint warming  # moves may tune themselves only while this is true

    # With crossed groupings: their move's arrays, by level and by grouping.
    cdef double* crossed_effects
    cdef double* crossed_log_scales

    cdef int32_t* piece_of  # by group
    cdef int32_t* counts  # groups in each piece
    cdef double* weights  # d for each piece
    # After ``tidy``, piece c is the groups members[starts[c]:starts[c + 1]], ascending.
    cdef int64_t* starts
    cdef int32_t* members
    # 0, 1, 2, ...: the starts and the members of a request for one group a set.
    cdef int64_t* each_start
    cdef int32_t* each_group

    # By group: whether the sites' Gaussian has been close to the posterior of its pieces. This is
    # fixed after warm-up, so which moves a piece gets depends on the partition alone.
    cdef int32_t* trusted
    cdef double trusted_likelihood  # of the trusted pieces, as the independence move left them
    cdef double large_likelihood  # of the large pieces, as the batched move left them
    cdef int32_t* chosen  # by piece: whether the last ``choose`` took it

    cdef int64_t* _chosen_starts
    cdef int32_t* _chosen_members
    cdef Py_ssize_t _n_vacant
    cdef int32_t* _vacant
    cdef int32_t* _numbers
    cdef double* _spare_weights
    cdef float* _narrow_weights

    cdef void leave(self, Py_ssize_t group) noexcept nogil
    cdef void join(self, Py_ssize_t group, Py_ssize_t piece) noexcept nogil
    cdef Py_ssize_t open_piece(self) noexcept nogil
    cdef void tidy(self) noexcept nogil
    cdef void pool(
        self, Py_ssize_t piece, const double* by_group, Py_ssize_t stride, Py_ssize_t width,
        double* out,
    ) noexcept nogil
    cdef bint _is_in_batches(self, Py_ssize_t group) noexcept nogil
    cdef double doubt(self, Py_ssize_t group) noexcept nogil
    cdef Py_ssize_t choose(self, Pieces which) noexcept nogil
    cdef Request request_by_piece(self, Kind kind, const float* parameters) noexcept nogil
    cdef Status sum_by_piece(self, Kind kind, const double* weights, double* out) noexcept nogil
    cdef Status sum_by_group(self, Kind kind, double* out) noexcept nogil
    cdef const float* _narrow(self, const double* weights) noexcept nogil


cdef class Move(Workspace):
    cdef State state
    cdef int64_t _n_proposed, _n_accepted

    cdef bint count(self, bint accepted) noexcept nogil
    cdef Status prepare(self) noexcept nogil
    cdef Status step(self) noexcept nogil
