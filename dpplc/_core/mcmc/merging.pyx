"""A good first partition: groups are merged greedily, by the evidence of their sites."""

import numpy as np

from libc.math cimport INFINITY, log
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from dpplc._core.kernels.cholesky cimport add, dot
from dpplc._core.kernels.gamma_weights cimport expand_weights
from dpplc._core.mcmc.sites cimport Sites
from dpplc._core.mcmc.state cimport State
from dpplc._core.kernels.workspace cimport Workspace

cdef enum:
    MOST_TRIED = 8  # pieces whose evidence is worked out for a group; a cheap score picks them
    MOST_SCORED = 256  # later pieces, which are of smaller groups, are left alone
    MOST_PAIRED = 48  # pairing costs the square of the number of pieces


def merge_greedily(Sites sites not None, sizes):
    """Repartition the state of ``sites``, largest group first. Weights are left to be drawn."""
    cdef _Merger merger = _Merger(sites)
    cdef const int32_t[::1] largest_first = np.argsort(-sizes, kind="stable").astype(np.int32)
    with nogil:
        merger.allocate(&largest_first[0])
        if merger.n_pieces <= MOST_PAIRED and not merger.state.rows.cancelled:
            merger.pair_up()
        merger.state.tidy()


cdef class _Merger(Workspace):
    cdef Sites sites
    cdef State state
    cdef Py_ssize_t n_pieces, width
    cdef double log_concentration
    cdef double* pooled
    cdef double* evidences
    cdef double* expanded  # each piece's mean
    cdef double* scores
    cdef double* trial
    cdef double* log_gamma  # log Γ(m), by m
    cdef int32_t* counts

    def __init__(self, Sites sites):
        cdef Py_ssize_t m, n_groups = sites.state.n_groups
        self.sites, self.state, self.width = sites, sites.state, sites.width
        self.log_concentration = log(self.state.concentration[0])
        self.pooled, self.trial = sites.by_piece, self.doubles(self.width)
        self.evidences, self.counts = self.doubles(n_groups), self.ints(n_groups)
        self.expanded = self.doubles(min(n_groups, MOST_SCORED) * self.width)
        self.scores = self.doubles(MOST_SCORED)
        self.log_gamma = self.doubles(n_groups + 1)
        for m in range(2, n_groups + 1):
            self.log_gamma[m] = self.log_gamma[m - 1] + log(m - 1)

    cdef double gain(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        """The rise in log posterior if two pieces were one."""
        cdef Py_ssize_t m = self.counts[a], n = self.counts[b]
        add(self.trial, self.pooled + a * self.width, self.pooled + b * self.width, self.width)
        return (
            self.sites.evidence(self.trial) - self.evidences[a] - self.evidences[b]
            + self.log_gamma[m + n] - self.log_gamma[m] - self.log_gamma[n] - self.log_concentration
        )

    cdef void merge(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        cdef double* site = self.pooled + a * self.width
        add(site, site, self.pooled + b * self.width, self.width)
        self.weigh(a)
        self.counts[a] += self.counts[b]
        self.counts[b] = 0

    cdef void score_pieces(self) noexcept nogil:
        """Score each piece by the newest group's site at the piece's mean."""
        cdef const double* site = self.pooled + self.n_pieces * self.width
        cdef Py_ssize_t c
        for c in range(min(self.n_pieces, MOST_SCORED)):
            self.scores[c] = dot(self.expanded + c * self.width, site, self.width)

    cdef Py_ssize_t take_best_scored(self) noexcept nogil:
        cdef Py_ssize_t c, best = 0
        for c in range(min(self.n_pieces, MOST_SCORED)):
            if self.scores[c] > self.scores[best]:
                best = c
        self.scores[best] = -INFINITY
        return best

    cdef void weigh(self, Py_ssize_t piece) noexcept nogil:
        self.evidences[piece] = self.sites.evidence(self.pooled + piece * self.width)
        if piece < MOST_SCORED:
            expand_weights(self.sites.mean(), self.sites.d, self.expanded + piece * self.width)

    cdef void allocate(self, const int32_t* order) noexcept nogil:
        """Send each group in turn to its best piece so far, or to a new one."""
        cdef Py_ssize_t i, c, best, new, _
        cdef double gain, best_gain
        for i in range(self.state.n_groups):
            if self.state.rows.cancelled:
                return
            best = new = self.n_pieces
            memcpy(
                self.pooled + new * self.width, self.sites.of(order[i]), self.width * sizeof(double)
            )
            self.counts[new] = 1
            self.weigh(new)
            best_gain = 0
            self.score_pieces()
            for _ in range(min(new, MOST_TRIED)):
                c = self.take_best_scored()
                gain = self.gain(c, new)
                if gain > best_gain:
                    best, best_gain = c, gain
            if best == new:
                self.n_pieces += 1
            else:
                self.merge(best, new)
            self.state.piece_of[order[i]] = <int32_t>best

    cdef void pair_up(self) noexcept nogil:
        """Merge the best pair until one piece is left, and keep the best point on the way.

        Going on past a loss matters: many groups can belong together although no two do.
        """
        cdef double gains[MOST_PAIRED][MOST_PAIRED]
        cdef int32_t merged_into[MOST_PAIRED]
        cdef int32_t best_into[MOST_PAIRED]
        cdef Py_ssize_t _, a, b, kept = -1, gone = 0, count = self.n_pieces
        cdef double gain, total = 0, best_total = 0
        for a in range(count):
            merged_into[a] = best_into[a] = <int32_t>a
        for _ in range(count - 1):
            for a in range(count):
                for b in range(a + 1, count):
                    if self.counts[a] == 0 or self.counts[b] == 0:
                        gains[a][b] = -INFINITY
                    elif kept < 0 or kept == a or kept == b:
                        gains[a][b] = self.gain(a, b)
            gain = -INFINITY
            for a in range(count):
                for b in range(a + 1, count):
                    if gains[a][b] > gain:
                        gain, kept, gone = gains[a][b], a, b
            if gain == -INFINITY:
                break
            self.merge(kept, gone)
            for a in range(count):
                if merged_into[a] == gone:
                    merged_into[a] = <int32_t>kept
            total += gain
            if total > best_total:
                best_total = total
                memcpy(best_into, merged_into, count * sizeof(int32_t))
        for a in range(self.state.n_groups):
            self.state.piece_of[a] = best_into[self.state.piece_of[a]]
