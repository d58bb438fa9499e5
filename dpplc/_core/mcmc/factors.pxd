from dpplc._core.kernels.workspace cimport Workspace
from dpplc._core.mcmc.sites cimport Sites
from dpplc._core.mcmc.state cimport State


cdef extern from "factors.h" nogil:
    ctypedef struct FactorSet "dp_factors":
        ptrdiff_t count, d
        double* factors
        double* work


cdef class Factors(Workspace):
    cdef Sites sites
    cdef State state
    cdef FactorSet set
    cdef Py_ssize_t packed
    cdef bint is_side_by_side

    cdef bint find(self, const double* precisions, Py_ssize_t stride) noexcept nogil
    cdef void solve_forward(self, double* vectors) noexcept nogil
    cdef void solve_backward(self, double* vectors) noexcept nogil
