"""Elliptical slice sampling of each piece's weights (Murray, Adams and MacKay, 2010).

A piece whose groups are all of one class can be anywhere in a cone, and its sites take it to be
far narrower. This move needs no sites: it turns the piece towards a draw from the base measure, as
far as the rows allow. The angles that it would try do not depend on why the earlier ones failed, so
one read of the rows weighs them all. If none will do, the piece stays.

Deviations are held as they are, and not as noise, since their map comes from the sites too.
"""

from libc.math cimport M_PI, NAN, cos, sin, sqrt

from dpplc._core.kernels.rowpass cimport PANEL, STRIP
from dpplc._core.kernels.streams cimport exponential, normal, uniform
from dpplc._core.mcmc.marginal cimport MarginalRows
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED, Request, Status
from dpplc._core.mcmc.state cimport UNTRUSTED, Move, State

# The move runs in every sweep if, in warm-up, the groups' pieces turned by so much on average.
cdef double USEFUL_TURN = 0.15
cdef double LEAST_RATE = 0.02, WARMING_RATE = 0.3
cdef double MEMORY = 0.9  # of that running mean


cdef class Elliptical(Move):
    cdef MarginalRows marginal  # None without deviations
    cdef double* usual_turn
    # By piece.
    cdef double* towards  # less the base measure's mean
    cdef double* angles
    cdef double* likelihoods
    cdef float* panels

    def __init__(self, State state):
        super().__init__(state)
        cdef Py_ssize_t n_groups = state.n_groups
        self.marginal = state.rows if isinstance(state.rows, MarginalRows) else None
        self.towards, self.angles = self.doubles(n_groups * state.d), self.doubles(n_groups * STRIP)
        self.usual_turn = self.doubles(1, "usual_turn")
        self.likelihoods = self.doubles(n_groups * STRIP)
        self.panels = self.floats(n_groups * state.d * STRIP)

    cdef Status step(self) noexcept nogil:
        cdef Py_ssize_t c
        cdef Status status
        cdef double turned = 0
        cdef double rate = LEAST_RATE + self.usual_turn[0] / USEFUL_TURN
        if self.state.warming:
            rate = max(rate, WARMING_RATE)
        if uniform(self.state.stream) > rate or not self.state.choose(UNTRUSTED):
            return OK
        for c in range(self.state.n_pieces):
            if self.state.chosen[c]:
                self._propose(c)
        cdef Request request = self.state.request_by_piece(PANEL, self.panels)
        if self.marginal is None:
            status = self.state.rows.sums(&request, self.likelihoods)
        else:
            self.marginal.find_deviations(self.state.weights, self.state.piece_of)
            status = self.marginal.sum_panels(&request, True, self.likelihoods)
        if status != OK:
            return ROWS_FAILED
        for c in range(self.state.n_pieces):
            if self.state.chosen[c]:
                turned += self._settle(c) * self.state.counts[c] / self.state.n_groups
        if self.state.warming:
            self.usual_turn[0] += (1 - MEMORY) * (turned - self.usual_turn[0])
        if self.marginal is not None:
            self.marginal.keep_deviations(self.state.weights, self.state.piece_of)
        self.state.log_likelihood = NAN
        return OK

    cdef void _propose(self, Py_ssize_t c) noexcept nogil:
        """Fill a piece's panel: its own weights, and then those at ever smaller angles."""
        cdef Py_ssize_t a, k, d = self.state.d
        cdef double* angles = self.angles + c * STRIP
        cdef double* towards = self.towards + c * d
        cdef const double* mean = self.state.base.mean
        cdef double high = 2 * M_PI * uniform(self.state.stream), low = high - 2 * M_PI
        cdef double cosines[STRIP]
        cdef double sines[STRIP]
        for k in range(STRIP):
            angles[k] = low + (high - low) * uniform(self.state.stream) if k else 0
            if angles[k] < 0:
                low = angles[k]
            elif k:
                high = angles[k]
            cosines[k], sines[k] = cos(angles[k]), sin(angles[k])
        for a in range(d):
            towards[a] = normal(self.state.stream) / sqrt(self.state.base.precision[a])
            for k in range(STRIP):
                self.panels[(c * d + a) * STRIP + k] = <float>(
                    mean[a] + cosines[k] * (self.state.weights[c * d + a] - mean[a])
                    + sines[k] * towards[a]
                )

    cdef double _settle(self, Py_ssize_t c) noexcept nogil:
        """Take the first angle that will do, and return one less its cosine."""
        cdef const double* towards = self.towards + c * self.state.d
        cdef const double* likelihoods = self.likelihoods + c * STRIP
        cdef const double* mean = self.state.base.mean
        cdef double level = likelihoods[0] - exponential(self.state.stream), angle = 0
        cdef Py_ssize_t a, k = 1, d = self.state.d
        cdef double* w = self.state.weights + c * d
        while k < STRIP and not likelihoods[k] > level:
            k += 1
        if self.count(k < STRIP):
            angle = self.angles[c * STRIP + k]
            for a in range(d):
                w[a] = mean[a] + cos(angle) * (w[a] - mean[a]) + sin(angle) * towards[a]
        return 1 - cos(angle)
