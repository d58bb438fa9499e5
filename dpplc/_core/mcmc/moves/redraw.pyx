"""Draws z, rescales it, and redraws each piece's weights from all its rows.

The rescaling is parameter-expanded augmentation (Liu and Wu, 1999). With w integrated out, the
factor g on a piece's n values of z has density g^(n−1) exp(−g²R/2 + g vᵀv₀), where v = L⁻¹b,
v₀ = L⁻¹pμ and R = zᵀz − vᵀv. So g² is a gamma variate if the base mean μ is zero, and otherwise
that variate is a Metropolis proposal.

Offsets do not stretch with z. They put a term of order n in the exponent, which that proposal
ignores, and they fix the scale that g is meant to free. So with offsets nothing is rescaled.
"""

from libc.math cimport INFINITY, NAN, sqrt
from libc.string cimport memcpy

from dpplc._core.kernels.cholesky cimport dot, packed_size, solve_lower
from dpplc._core.kernels.gaussian cimport condition, draw_weights, whiten
from dpplc._core.kernels.rowpass cimport GRAM, LATENT, OFFSETS
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED, SINGULAR, Status
from dpplc._core.mcmc.state cimport UNTRUSTED, Move, State
from dpplc._core.kernels.streams cimport exponential, gamma

# zᵀz has float32 precision, and R must be known to well within its spread of R/√n. The test
# does not change with g, so skipping the rescaling on it keeps the posterior.
cdef double MOST_CANCELLATION = 1e5
cdef double WILD = 1e6  # a group's mean square over the least group's


cdef class Redraw(Move):
    cdef Py_ssize_t packed
    cdef bint has_grams  # they are summed when first needed, which may be never
    cdef double* grams
    cdef double* sums
    cdef double* factor
    cdef double* u
    cdef double* v

    def __init__(self, State state):
        super().__init__(state)
        self.packed = packed_size(state.d)
        self.grams = self.doubles(state.n_groups * self.packed)
        self.sums = self.doubles(state.n_groups * (1 + state.d))
        self.factor = self.doubles(self.packed)
        self.u, self.v = self.doubles(state.d), self.doubles(state.d)

    cdef Status step(self) noexcept nogil:
        cdef Py_ssize_t c, d = self.state.d
        if not self.state.choose(UNTRUSTED):
            return OK
        if not self.has_grams and self.state.sum_by_group(GRAM, self.grams) != OK:
            return ROWS_FAILED
        self.has_grams = True
        if self.state.sum_by_piece(LATENT, self.state.weights, self.sums) != OK:
            return ROWS_FAILED
        for c in range(self.state.n_pieces):
            if not self.state.chosen[c]:
                continue
            self.state.pool(c, self.grams, self.packed, self.packed, self.factor)
            if not condition(&self.state.base, self.factor, self.factor):
                # Wild rows are far from the plane, so the other moves' sites do not see them.
                # Neither test looks at the weights, so passing over keeps the posterior.
                if self._has_wild_rows(c):
                    continue
                return SINGULAR
            whiten(&self.state.base, self.factor, self.sums + c * (1 + d) + 1, self.u)
            if not self.state.rows.extras & OFFSETS:
                self._rescale(c, self.sums + c * (1 + d))
            draw_weights(self.state.stream, self.factor, d, self.u, self.state.weights + c * d)
        self.state.log_likelihood = NAN
        return OK

    cdef bint _has_wild_rows(self, Py_ssize_t c) noexcept nogil:
        cdef double squares, least = INFINITY, most = 0
        cdef Py_ssize_t a, j, d = self.state.d
        for j in range(self.state.n_groups):
            if self.state.rows.sizes[j]:
                squares = 0
                for a in range(d):
                    squares += self.grams[(j + 1) * self.packed - packed_size(d - a)]
                squares /= self.state.rows.sizes[j]
                least = min(least, squares)
                most = max(most, squares) if self.state.piece_of[j] == c else most
        return most > WILD * least

    cdef void _rescale(self, Py_ssize_t c, const double* sums) noexcept nogil:
        """Change u = v + v₀ to gv + v₀."""
        cdef Py_ssize_t i, d = self.state.d
        cdef double n_rows = 0, explained, residual, stretch
        for i in range(self.state.starts[c], self.state.starts[c + 1]):
            n_rows += self.state.rows.sizes[self.state.members[i]]
        memcpy(self.v, sums + 1, d * sizeof(double))
        solve_lower(self.factor, d, self.v)
        explained = dot(self.v, self.v, d)
        residual = sums[0] - explained
        if not sums[0] * sqrt(n_rows) < MOST_CANCELLATION * residual:
            return
        stretch = sqrt(2 * gamma(self.state.stream, n_rows / 2) / residual) - 1
        if stretch * (explained - dot(self.v, self.u, d)) < exponential(self.state.stream):
            for i in range(d):
                self.u[i] += stretch * self.v[i]
