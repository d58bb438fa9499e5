"""The paper's Gibbs sweep, corrected: equation (12) for every row, then (11) for every group."""

from libc.math cimport INFINITY, NAN, log

from dpplc._core.kernels.cholesky cimport packed_size
from dpplc._core.kernels.gamma_weights cimport draw_index, expand_weights, log_piece_fit
from dpplc._core.kernels.gaussian cimport condition, draw_weights, whiten
from dpplc._core.kernels.rowpass cimport GRAM, LATENT
from dpplc._core.mcmc.marginal cimport MarginalRows
from dpplc._core.mcmc.provider cimport OK, SINGULAR, Status
from dpplc._core.mcmc.state cimport Move, State


cdef class Paper(Move):
    cdef bint is_marginal  # S_j then changes with τ
    cdef Py_ssize_t packed
    cdef double* grams  # S_j
    cdef double* factors  # L_j
    cdef double* sums  # zᵀz and b_j
    cdef double* expanded  # by piece
    cdef double* log_counts  # log m, by m
    cdef double* log_gammas  # for a new piece, then for each piece
    cdef double* u
    cdef double* factored_for  # the base precision in ``factors``

    def __init__(self, State state):
        super().__init__(state)
        self.is_marginal = isinstance(state.rows, MarginalRows)
        cdef Py_ssize_t count, d = state.d, n_groups = state.n_groups
        self.packed = packed_size(d)
        self.grams = self.doubles(n_groups * self.packed)
        self.factors = self.doubles(n_groups * self.packed)
        self.sums = self.doubles(n_groups * (1 + d))
        self.expanded = self.doubles(n_groups * (d + self.packed))
        self.log_counts, self.log_gammas = self.doubles(n_groups + 1), self.doubles(n_groups + 1)
        self.u, self.factored_for = self.doubles(d), self.doubles(d)
        for count in range(1, n_groups + 1):
            self.log_counts[count] = log(count)

    cdef Status prepare(self) noexcept nogil:
        self.factored_for[0] = NAN
        return self.state.sum_by_group(GRAM, self.grams)

    cdef Status step(self) noexcept nogil:
        cdef Status status = self.state.sum_by_group(LATENT, self.sums)
        cdef double log_concentration = log(self.state.concentration[0])
        cdef Py_ssize_t j, c
        if status == OK and self.is_marginal:
            status = self.prepare()
        if status != OK:
            return status
        if not self._factor_groups():
            return SINGULAR
        for c in range(self.state.n_pieces):
            self._expand(c)
        for j in range(self.state.n_groups):
            if not self._draw_group(j, log_concentration):
                return SINGULAR
        self.state.tidy()
        return OK

    cdef bint _factor_groups(self) noexcept nogil:
        """Factor each Λ_j, unless the base measure's precision is the same as last time."""
        cdef Py_ssize_t a, j
        cdef bint same = True
        for a in range(self.state.d):
            same &= self.factored_for[a] == self.state.base.precision[a]
            self.factored_for[a] = self.state.base.precision[a]
        for j in range(0 if same else self.state.n_groups):
            if not condition(
                &self.state.base, self.grams + j * self.packed, self.factors + j * self.packed
            ):
                return False
        return True

    cdef void _expand(self, Py_ssize_t piece) noexcept nogil:
        cdef Py_ssize_t d = self.state.d
        expand_weights(self.state.weights + piece * d, d, self.expanded + piece * (d + self.packed))

    cdef bint _draw_group(self, Py_ssize_t j, double log_concentration) noexcept nogil:
        """Equation (11)."""
        cdef Py_ssize_t c, count, d = self.state.d
        cdef const double* shift = self.sums + j * (1 + d) + 1
        cdef const double* factor = self.factors + j * self.packed
        self.state.leave(j)
        self.log_gammas[0] = log_concentration + whiten(&self.state.base, factor, shift, self.u)
        for c in range(self.state.n_pieces):
            count = self.state.counts[c]
            self.log_gammas[1 + c] = -INFINITY if count == 0 else (
                self.log_counts[count] + log_piece_fit(
                    self.expanded + c * (d + self.packed), shift, self.grams + j * self.packed, d
                )
            )
        c = draw_index(self.state.stream, self.log_gammas, 1 + self.state.n_pieces) - 1
        if c < -1:
            return False
        if c == -1:
            c = self.state.open_piece()
            draw_weights(self.state.stream, factor, d, self.u, self.state.weights + c * d)
            self._expand(c)
        self.state.join(j, c)
        return True
