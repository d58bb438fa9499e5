"""The Cholesky factors of the chosen pieces' precisions, which are a Hamiltonian path's masses.

One small matrix leaves a processor waiting on each step. So where there are several, each takes a
lane of a vector, and they are worked on side by side.
"""

from dpplc._core.kernels.cholesky cimport packed_size, solve_lower, solve_upper
from dpplc._core.kernels.cpu cimport active_path
from dpplc._core.kernels.gaussian cimport condition
from dpplc._core.mcmc.state cimport ALL


cdef extern from "factors.h" nogil:
    enum:
        LANES "DP_MOST_SIDE_BY_SIDE"

    int (*dp_factorise_side_by_side_paths[3])(const FactorSet*, const double*) noexcept nogil
    void (*dp_solve_side_by_side_paths[3])(const FactorSet*, int, double*) noexcept nogil

cdef Py_ssize_t FEWEST_PIECES = 3
cdef Py_ssize_t MOST_COLUMNS = 32  # a wider matrix fills vectors by itself


cdef class Factors(Workspace):
    """They borrow the sites' room by piece, and so last for one step of one move."""

    def __init__(self, Sites sites not None):
        cdef Py_ssize_t d = sites.d, n_groups = sites.state.n_groups
        self.sites, self.state, self.packed = sites, sites.state, packed_size(d)
        cdef Py_ssize_t work = n_groups * d + LANES * self.packed if d <= MOST_COLUMNS else 0
        self.set = FactorSet(0, d, sites.by_piece, self.doubles(work))

    def solve(self, double[:, ::1] vectors):
        """For tests: multiply each piece's vector by its covariance under the sites."""
        self.state.choose(ALL)
        if not self.find(self.sites.by_group + self.set.d, self.sites.width):
            return False
        self.solve_forward(&vectors[0, 0])
        self.solve_backward(&vectors[0, 0])
        return True

    cdef bint find(self, const double* precisions, Py_ssize_t stride) noexcept nogil:
        """Factor each piece's groups' precisions plus the base measure's. False if singular."""
        cdef Py_ssize_t c, n_chosen = 0, count = self.state.n_pieces
        cdef double* factor
        for c in range(count):
            n_chosen += self.state.chosen[c]
        self.set.count = count
        self.is_side_by_side = self.set.d <= MOST_COLUMNS and (
            FEWEST_PIECES <= n_chosen == count <= self.state.n_groups // LANES * LANES
        )
        for c in range(count):
            if self.state.chosen[c]:
                factor = self.set.factors + c * self.packed
                self.state.pool(c, precisions, stride, self.packed, factor)
                if not (self.is_side_by_side or condition(&self.state.base, factor, factor)):
                    return False
        return not self.is_side_by_side or not dp_factorise_side_by_side_paths[active_path()](
            &self.set, self.state.base.precision
        )

    cdef void solve_forward(self, double* vectors) noexcept nogil:
        """Solve for each chosen piece's vector, in place."""
        cdef Py_ssize_t c, d = self.set.d
        if self.is_side_by_side:
            dp_solve_side_by_side_paths[active_path()](&self.set, False, vectors)
            return
        for c in range(self.set.count):
            if self.state.chosen[c]:
                solve_lower(self.set.factors + c * self.packed, d, vectors + c * d)

    cdef void solve_backward(self, double* vectors) noexcept nogil:
        """The same with the factors' transposes."""
        cdef Py_ssize_t c, d = self.set.d
        if self.is_side_by_side:
            dp_solve_side_by_side_paths[active_path()](&self.set, True, vectors)
            return
        for c in range(self.set.count):
            if self.state.chosen[c]:
                solve_upper(self.set.factors + c * self.packed, d, vectors + c * d)
