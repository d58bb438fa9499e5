from libc.stdint cimport int32_t, int64_t, uint64_t

from dpplc._core.kernels.rowpass cimport Kind, Levels
from dpplc._core.kernels.workspace cimport Workspace

cpdef enum Status:
    OK = 0
    ROWS_FAILED = 1  # the provider raised an exception, or was cancelled
    SINGULAR = 2  # a precision matrix that had to be factored was not positive definite


cdef struct Request:
    # Set s is the groups members[starts[s]:starts[s + 1]], under the row parameter_of[s] of
    # ``parameters``, or under row s if that is NULL. For LEVELS, group j is under row j.
    Kind kind
    uint64_t key
    Py_ssize_t n_sets, n_parameters
    const int64_t* starts
    const int32_t* members
    const int32_t* parameter_of
    const float* parameters


cdef class Rows(Workspace):
    cdef readonly Py_ssize_t d, n_groups
    cdef readonly int extras  # each ``rowpass.Extra`` that any row has
    cdef int64_t* sizes  # the rows to be read in each group, whatever their weights
    cdef int64_t many_rows  # a group of so many is large
    cdef Levels levels
    cdef public bint cancelled
    cdef public object failure

    cdef bint is_large(self, Py_ssize_t group) noexcept nogil
    cdef void set_effects(self, const double* effects) noexcept nogil
    cdef Status sums(self, const Request* request, double* out) noexcept nogil
