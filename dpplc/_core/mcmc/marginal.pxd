from libc.stdint cimport int32_t, int64_t, uint64_t

from dpplc._core.kernels.rowpass cimport Kind
from dpplc._core.mcmc.elimination cimport Batch, Offsets
from dpplc._core.mcmc.provider cimport Request, Rows, Status
from dpplc._core.mcmc.scales cimport Scales


cdef class MarginalRows(Rows):
    cdef Rows rows  # which take each group's own weights w
    cdef Scales scales  # τ
    cdef Offsets deviations
    cdef Py_ssize_t width  # of a site
    cdef double* rejections  # the share of deviations from the sites that warm-up saw rejected
    # By group.
    cdef double* noise
    cdef double* held  # u in every column, as ``find_deviations`` left it
    cdef double* own_sites  # on w
    cdef double* sites  # on θ
    cdef double* _maps
    cdef double* _grams
    cdef bint _has_grams
    cdef int32_t* _everyone
    cdef double* _work

    # At most J groups, each for one of a request's sets.
    cdef Batch batch
    cdef int64_t* _starts
    cdef int64_t* _sets
    cdef int32_t* _groups
    cdef int32_t* _centre_of
    cdef double* _centres
    cdef double* _sums
    cdef float* _panels  # for a shorter batch
    cdef double* _panel_sums

    cdef void renew(self) noexcept nogil
    cdef void place(
        self, const double* pieces, const int32_t* piece_of, const double* noise
    ) noexcept nogil
    cdef Status sum_by_group(self, Kind kind, double* out) noexcept nogil
    cdef void find_deviations(self, const double* pieces, const int32_t* piece_of) noexcept nogil
    cdef void keep_deviations(self, const double* pieces, const int32_t* piece_of) noexcept nogil
    cdef Status _sum_panels(self, const Request* request, double* out) noexcept nogil
    cdef Status _add_panels(self, Py_ssize_t count, double* out) noexcept nogil
    cdef void record(
        self, const double* pieces, const int32_t* piece_of, float* deviations, float* scales
    ) noexcept nogil
    cdef double* _map(self, Py_ssize_t group) noexcept nogil
    cdef void _renew_group(self, Py_ssize_t group) noexcept nogil
    cdef Status _ask(
        self, Kind kind, uint64_t key, Py_ssize_t count, const int32_t* groups, double* out
    ) noexcept nogil
    cdef Status _answer(self, const Request* request, Py_ssize_t count, double* out) noexcept nogil
    cdef void _add_to_sets(self, Py_ssize_t count, Py_ssize_t width, double* out) noexcept nogil
    cdef Status _augment(self, uint64_t key, Py_ssize_t count) noexcept nogil
