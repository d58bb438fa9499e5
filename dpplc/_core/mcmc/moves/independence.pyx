"""Proposes a piece's weights from the sites' Gaussian, where that is close to their posterior.

Many rows or a narrow prior make it so. Two reads of the rows then give a nearly independent draw,
for which redrawing and Hamiltonian Monte Carlo take five. The proposal is autoregressive about
the Gaussian's mean. That is reversible for the Gaussian, so it is accepted as an
independence proposal is: by the change in prior · likelihood / Gaussian.

Warm-up withdraws its trust from a piece's groups as soon as that ratio changes by much.
"""

from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.string cimport memcpy

from dpplc._core.kernels.rowpass cimport LIKELIHOOD
from dpplc._core.kernels.streams cimport exponential
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED, SINGULAR, Status
from dpplc._core.mcmc.sites cimport Sites
from dpplc._core.mcmc.state cimport TRUSTED, Move

# Rejections correlate successive draws by about this much the other way.
cdef double CORRELATION = -0.2


cdef class Independence(Move):
    """``tolerance`` is the change in the log ratio at which trust is withdrawn."""

    cdef Sites sites
    cdef double tolerance
    # By piece.
    cdef double* proposals
    cdef double* log_ratios
    cdef double* present
    cdef double* proposed

    def __init__(self, Sites sites not None, double tolerance):
        super().__init__(sites.state)
        cdef Py_ssize_t n_groups = sites.state.n_groups
        self.sites, self.tolerance = sites, tolerance
        self.proposals, self.log_ratios = self.doubles(n_groups * sites.d), self.doubles(n_groups)
        self.present, self.proposed = self.doubles(n_groups), self.doubles(n_groups)

    cdef Status step(self) noexcept nogil:
        cdef Py_ssize_t c
        self.state.trusted_likelihood = 0
        if not self.state.choose(TRUSTED):
            return OK
        for c in range(self.state.n_pieces):
            if self.state.chosen[c] and not self._propose(c):
                return SINGULAR
        if (
            self.state.sum_by_piece(LIKELIHOOD, self.state.weights, self.present) != OK
            or self.state.sum_by_piece(LIKELIHOOD, self.proposals, self.proposed) != OK
        ):
            return ROWS_FAILED
        for c in range(self.state.n_pieces):
            if self.state.chosen[c]:
                self._settle(c)
        self.state.log_likelihood = NAN
        return OK

    cdef bint _propose(self, Py_ssize_t c) noexcept nogil:
        cdef Py_ssize_t a, d = self.state.d
        cdef const double* w = self.state.weights + c * d
        cdef double* proposal = self.proposals + c * d
        if self.sites.piece_evidence(c) == -INFINITY:
            return False
        self.sites.propose(proposal)
        cdef const double* mean = self.sites.mean()
        for a in range(d):
            proposal[a] = mean[a] + (
                CORRELATION * (w[a] - mean[a]) + sqrt(1 - CORRELATION**2) * (proposal[a] - mean[a])
            )
        self.log_ratios[c] = (
            self.sites.log_prior_over_proposal(proposal) - self.sites.log_prior_over_proposal(w)
        )
        return True

    cdef void _settle(self, Py_ssize_t c) noexcept nogil:
        cdef double log_ratio = self.log_ratios[c] + self.proposed[c] - self.present[c]
        cdef Py_ssize_t i, d = self.state.d
        if self.state.warming and not fabs(log_ratio) < self.tolerance:
            for i in range(self.state.starts[c], self.state.starts[c + 1]):
                self.state.trusted[self.state.members[i]] = False
        elif self.count(-log_ratio < exponential(self.state.stream)):
            memcpy(self.state.weights + c * d, self.proposals + c * d, d * sizeof(double))
            self.state.trusted_likelihood += self.proposed[c]
        else:
            self.state.trusted_likelihood += self.present[c]
