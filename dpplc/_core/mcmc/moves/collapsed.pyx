"""A sweep with the weights integrated out: z is drawn, each group moves, and w is redrawn.

A group joins piece c in proportion to m_c · A(c with the group) / A(c without it), where A is the
evidence of equation (3). A group with fewer rows than columns changes a piece's factor by rank-one
updates and downdates; a larger one, or a downdate that fails, factors the piece afresh. Factors
are rebuilt each sweep, so rounding errors do not build up.
"""

from libc.math cimport INFINITY, log
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from dpplc._core.kernels.cholesky cimport (
    add,
    low_rank_root,
    packed_size,
    rank_one_downdate,
    rank_one_update,
)
from dpplc._core.kernels.gamma_weights cimport draw_index
from dpplc._core.kernels.gaussian cimport condition, draw_weights, whiten
from dpplc._core.kernels.rowpass cimport GRAM, LATENT
from dpplc._core.mcmc.marginal cimport MarginalRows
from dpplc._core.mcmc.provider cimport OK, SINGULAR, Status
from dpplc._core.mcmc.state cimport Move, State


cdef class Collapsed(Move):
    cdef bint is_marginal  # S_j then changes with τ
    cdef Py_ssize_t d, packed
    # By group.
    cdef double* grams
    cdef double* sums
    cdef double* roots  # vectors v with S_j = Σ vvᵀ, from row first_root[j]
    cdef int64_t* first_root
    cdef int32_t* ranks  # how many, or −1 if the group has too many rows
    # By piece.
    cdef double* piece_grams
    cdef double* piece_shifts
    cdef double* factors
    cdef double* evidences
    cdef double* log_gammas
    # A piece with one more group, on trial.
    cdef double* trial_factor
    cdef double* trial_shift
    cdef double* u

    def __init__(self, State state):
        super().__init__(state)
        self.is_marginal = isinstance(state.rows, MarginalRows)
        cdef Py_ssize_t j, size, d = state.d, n_groups = state.n_groups
        self.d, self.packed = d, packed_size(d)
        self.grams = self.doubles(n_groups * self.packed)
        self.sums = self.doubles(n_groups * (1 + d))
        self.first_root, self.ranks = self.longs(n_groups + 1), self.ints(n_groups)
        for j in range(n_groups):
            size = state.rows.sizes[j]
            self.first_root[j + 1] = self.first_root[j] + (size if size < d else 0)
        self.roots = self.doubles((self.first_root[n_groups] + 1) * d)
        self.piece_grams = self.doubles(n_groups * self.packed)
        self.piece_shifts = self.doubles(n_groups * d)
        self.factors = self.doubles(n_groups * self.packed)
        self.evidences, self.log_gammas = self.doubles(n_groups), self.doubles(n_groups + 1)
        self.trial_factor = self.doubles(self.packed)
        self.trial_shift, self.u = self.doubles(d), self.doubles(d)

    cdef Status prepare(self) noexcept nogil:
        cdef Status status = self.state.sum_by_group(GRAM, self.grams)
        cdef Py_ssize_t j, size
        for j in range(self.state.n_groups):
            size, self.ranks[j] = self.state.rows.sizes[j], -1
            if size < self.d:
                memcpy(self.trial_factor, self._gram(j), self.packed * sizeof(double))
                self.ranks[j] = <int32_t>low_rank_root(
                    self.trial_factor, self.d, self.roots + self.first_root[j] * self.d, size
                )
        return status

    cdef Status step(self) noexcept nogil:
        cdef Status status = self.state.sum_by_group(LATENT, self.sums)
        cdef Py_ssize_t j, c, d = self.d, packed = self.packed
        if status == OK and self.is_marginal:
            status = self.prepare()
        if status != OK:
            return status
        for c in range(self.state.n_pieces):
            self.state.pool(c, self.grams, packed, packed, self.piece_grams + c * packed)
            self.state.pool(c, self.sums + 1, 1 + d, d, self.piece_shifts + c * d)
            if not self._refactor(c):
                return SINGULAR
            self._weigh(c)
        for j in range(self.state.n_groups):
            if not (self._remove(j) and self._place(j)):
                return SINGULAR
        for c in range(self.state.n_pieces):
            if self.state.counts[c]:
                self._weigh(c)
                draw_weights(
                    self.state.stream, self.factors + c * packed, d, self.u,
                    self.state.weights + c * d,
                )
        self.state.tidy()
        return OK

    cdef const double* _gram(self, Py_ssize_t j) noexcept nogil:
        return self.grams + j * self.packed

    cdef const double* _shift(self, Py_ssize_t j) noexcept nogil:
        return self.sums + j * (1 + self.d) + 1

    cdef double* _root(self, Py_ssize_t j, Py_ssize_t i) noexcept nogil:
        """A copy of one of the group's vectors, for an update to overwrite."""
        memcpy(self.u, self.roots + (self.first_root[j] + i) * self.d, self.d * sizeof(double))
        return self.u

    cdef bint _refactor(self, Py_ssize_t c) noexcept nogil:
        return condition(
            &self.state.base, self.piece_grams + c * self.packed, self.factors + c * self.packed
        )

    cdef void _weigh(self, Py_ssize_t c) noexcept nogil:
        """Renew a piece's evidence, and leave its whitened shift in ``u``."""
        self.evidences[c] = whiten(
            &self.state.base, self.factors + c * self.packed, self.piece_shifts + c * self.d, self.u
        )

    cdef bint _remove(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t i, c = self.state.piece_of[j]
        cdef double* factor = self.factors + c * self.packed
        cdef bint downdated = self.ranks[j] >= 0
        self.state.leave(j)
        if self.state.counts[c] == 0:
            return True
        _subtract(self.piece_grams + c * self.packed, self._gram(j), self.packed)
        _subtract(self.piece_shifts + c * self.d, self._shift(j), self.d)
        for i in range(self.ranks[j]):
            downdated = downdated and rank_one_downdate(factor, self.d, self._root(j, i), True)
        if not (downdated or self._refactor(c)):
            return False
        self._weigh(c)
        return True

    cdef double _try(self, Py_ssize_t j, Py_ssize_t c) noexcept nogil:
        """Return the evidence of piece c (of no piece if −1) with group j, left on trial."""
        cdef Py_ssize_t i, d = self.d, packed = self.packed
        if c < 0:
            memcpy(self.trial_shift, self._shift(j), d * sizeof(double))
            if not condition(&self.state.base, self._gram(j), self.trial_factor):
                return -INFINITY
        elif self.ranks[j] < 0:
            add(self.trial_shift, self.piece_shifts + c * d, self._shift(j), d)
            add(self.trial_factor, self.piece_grams + c * packed, self._gram(j), packed)
            if not condition(&self.state.base, self.trial_factor, self.trial_factor):
                return -INFINITY
        else:
            add(self.trial_shift, self.piece_shifts + c * d, self._shift(j), d)
            memcpy(self.trial_factor, self.factors + c * packed, packed * sizeof(double))
            for i in range(self.ranks[j]):
                rank_one_update(self.trial_factor, d, self._root(j, i), True)
        return whiten(&self.state.base, self.trial_factor, self.trial_shift, self.u)

    cdef bint _place(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t c, count, packed = self.packed
        cdef double evidence
        self.log_gammas[0] = log(self.state.concentration[0]) + self._try(j, -1)
        for c in range(self.state.n_pieces):
            count = self.state.counts[c]
            self.log_gammas[1 + c] = (
                log(count) + self._try(j, c) - self.evidences[c] if count else -INFINITY
            )
        c = draw_index(self.state.stream, self.log_gammas, 1 + self.state.n_pieces) - 1
        if c < -1:
            return False
        evidence = self._try(j, c)
        if c == -1:
            c = self.state.open_piece()
            memset(self.piece_grams + c * packed, 0, packed * sizeof(double))
        add(self.piece_grams + c * packed, self.piece_grams + c * packed, self._gram(j), packed)
        memcpy(self.piece_shifts + c * self.d, self.trial_shift, self.d * sizeof(double))
        memcpy(self.factors + c * packed, self.trial_factor, packed * sizeof(double))
        self.evidences[c] = evidence
        self.state.join(j, c)
        return True


cdef void _subtract(double* total, const double* part, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        total[i] -= part[i]
