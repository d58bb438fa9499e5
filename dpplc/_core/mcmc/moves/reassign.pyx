"""Moves groups between pieces with z integrated out, by Σ log Φ over their rows.

This is Neal's (2000) algorithm 8, rearranged so that rows are asked once for a whole scan:

- A random half of the groups are *anchors*, and stay. The rest may join any piece that has an
  anchor, or be alone. So the pieces on offer, and their weights, do not change during the scan.
  A second scan swaps the halves.
- A group alone takes weights drawn from its own site, or keeps those it has, and is weighted by
  prior over proposal.
- Each option is put on the group's shortlist with a chance ρ, which the sites make high for
  options that fit; the present one always is. Dividing each weight by its ρ keeps Gibbs exact.
  A trusted group's list is shorter, and often leaves it no choice, so that no row is read.
"""

from libc.math cimport INFINITY, log
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from dpplc._core.kernels.cholesky cimport dot
from dpplc._core.kernels.gamma_weights cimport draw_index, expand_weights, softmax
from dpplc._core.kernels.rowpass cimport LIKELIHOOD
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED, Request, Status
from dpplc._core.mcmc.sites cimport Sites
from dpplc._core.mcmc.state cimport Move
from dpplc._core.kernels.streams cimport uniform

cdef double FEWEST_OFFERED = 16
cdef double DOUBT = 0.5  # the power to which the sites' likelihoods are raised
# About this many options are listed by fit, and this many more by luck.
cdef double BY_FIT = 4, BY_LUCK = 1
cdef double TRUSTED_BY_FIT = 2, TRUSTED_BY_LUCK = 0.2
cdef double ROWS_A_COLUMN = 10  # reading this many rows costs about as much as a factorisation


cdef class Reassign(Move):
    cdef Sites sites
    cdef Py_ssize_t d
    # The pieces on offer.
    cdef Py_ssize_t n_offered
    cdef double most_offered
    cdef int32_t* offered
    cdef int32_t* anchors  # how many, by piece
    cdef double* log_anchors
    cdef double* expanded
    cdef double* chances
    cdef int32_t* anchored  # by group
    # Options that wait for their likelihoods. Row i < n_offered of the weights is a piece on
    # offer, and each later row is a group alone.
    cdef Py_ssize_t capacity, n_options, n_rows
    cdef int64_t* option_starts
    cdef int32_t* option_groups
    cdef int32_t* option_rows
    cdef double* option_logs
    cdef double* likelihoods
    cdef double* lone_weights
    cdef float* narrow_weights

    def __init__(self, Sites sites not None):
        super().__init__(sites.state)
        cdef Py_ssize_t i, d = sites.d, n_groups = sites.state.n_groups
        self.sites, self.d = sites, d
        # Comparing a group with this many pieces costs about as much as reading its rows twice.
        for i in range(n_groups):
            self.most_offered += 4.0 * self.state.rows.sizes[i] / (n_groups * d)
        self.most_offered = max(self.most_offered, FEWEST_OFFERED)
        self.offered, self.anchors = self.ints(n_groups), self.ints(n_groups)
        self.log_anchors, self.chances = self.doubles(n_groups), self.doubles(n_groups)
        self.expanded, self.anchored = sites.by_piece, self.ints(n_groups)
        self.capacity = 8 * n_groups
        self.option_starts = self.longs(self.capacity + 1)
        for i in range(self.capacity + 1):
            self.option_starts[i] = i
        self.option_groups, self.option_rows = self.ints(self.capacity), self.ints(self.capacity)
        self.option_logs = self.doubles(self.capacity)
        self.likelihoods = self.doubles(self.capacity)
        self.lone_weights = self.doubles(n_groups * d)
        self.narrow_weights = self.floats(n_groups * d)

    cdef Status step(self) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.state.n_groups):
            self.anchored[j] = uniform(self.state.stream) < 0.5
        if self._scan() != OK:
            return ROWS_FAILED
        for j in range(self.state.n_groups):
            self.anchored[j] = not self.anchored[j]
        return self._scan()

    cdef bint _has_few_rows(self, Py_ssize_t j) noexcept nogil:
        return self.state.rows.sizes[j] <= ROWS_A_COLUMN * self.d

    cdef Status _scan(self) noexcept nogil:
        cdef Status status = OK
        cdef Py_ssize_t j, c
        self._offer_pieces()
        if self.n_offered == 0 or self.state.n_groups == 1:
            return OK
        self.n_options, self.n_rows = 0, self.n_offered
        for j in range(self.state.n_groups):
            c = self.state.piece_of[j]
            if not self.anchored[j] and (self.anchors[c] or self.state.counts[c] == 1):
                self._shortlist(j)
            if self.n_options + self.n_offered >= self.capacity or j == self.state.n_groups - 1:
                status = self._decide()
            if status != OK or self.state.rows.cancelled:
                return ROWS_FAILED
        self.state.tidy()
        return OK

    cdef void _offer_pieces(self) noexcept nogil:
        cdef Py_ssize_t j, c, i = 0, n_anchored = 0
        memset(self.anchors, 0, self.state.n_groups * sizeof(int32_t))
        for j in range(self.state.n_groups):
            c = self.state.piece_of[j]
            if self.anchored[j] and self.anchors[c] == 0:
                n_anchored += 1
            self.anchors[c] += self.anchored[j]
        # With too many pieces to compare, anchors count by lot, which spares the large pieces.
        for j in range(self.state.n_groups if n_anchored > self.most_offered else 0):
            if self.anchored[j] and uniform(self.state.stream) * n_anchored > self.most_offered:
                self.anchors[self.state.piece_of[j]] -= 1
        for c in range(self.state.n_pieces):
            if self.anchors[c]:
                self.offered[i], self.log_anchors[i] = <int32_t>c, log(self.anchors[c])
                self._narrow(i, self.state.weights + c * self.d)
                expand_weights(
                    self.state.weights + c * self.d, self.d, self.expanded + i * self.sites.width
                )
                i += 1
        self.n_offered = i

    cdef void _narrow(self, Py_ssize_t row, const double* w) noexcept nogil:
        cdef Py_ssize_t a
        for a in range(self.d):
            self.narrow_weights[row * self.d + a] = <float>w[a]

    cdef void _add_option(self, Py_ssize_t j, Py_ssize_t row, double log_factor) noexcept nogil:
        cdef Py_ssize_t i = self.n_options
        self.option_groups[i], self.option_rows[i] = <int32_t>j, <int32_t>row
        self.option_logs[i] = log_factor
        self.n_options += 1

    cdef void _shortlist(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t i, first = self.n_options, width = self.sites.width
        cdef bint trusted = self.state.trusted[j]
        cdef bint screens = trusted and not self._has_few_rows(j)
        cdef double by_fit = TRUSTED_BY_FIT if trusted else BY_FIT
        cdef double by_luck = (TRUSTED_BY_LUCK if trusted else BY_LUCK) / (1 + self.n_offered)
        cdef double chance
        by_luck *= self.state.doubt(j)
        if screens:  # being alone is then one more option to be listed by its fit
            self.chances[self.n_offered] = (
                log(self.state.concentration[0]) + DOUBT * self.sites.evidence(self.sites.of(j))
            )
        for i in range(self.n_offered):
            self.chances[i] = self.log_anchors[i] + DOUBT * dot(
                self.expanded + i * width, self.sites.of(j), width
            )
        if not softmax(self.chances, self.n_offered + screens):
            return
        for i in range(self.n_offered):
            chance = min(by_fit * self.chances[i] + by_luck, 1)
            if self.offered[i] == self.state.piece_of[j] or uniform(self.state.stream) < chance:
                self._add_option(j, i, -log(chance))
        chance = min(by_fit * self.chances[self.n_offered] + by_luck, 1) if screens else 1
        if not self._offer_alone(j, chance) or self.n_options == first + 1:
            self.n_options = first

    cdef bint _offer_alone(self, Py_ssize_t j, double chance) noexcept nogil:
        """Perhaps add the option of a piece of its own. False if the group must stay as it is."""
        cdef bint alone = self.anchors[self.state.piece_of[j]] == 0
        # This option costs a factorisation, and is seldom taken where groups far outnumber pieces.
        chance = min((32.0 + 4 * self.n_offered) / self.state.n_groups, chance)
        if not alone and uniform(self.state.stream) >= chance:
            return True
        return self._add_alone(j, chance) or not alone

    cdef bint _add_alone(self, Py_ssize_t j, double chance) noexcept nogil:
        """Add that option, which was listed with this chance. False if its site is singular."""
        cdef Py_ssize_t d = self.d, piece = self.state.piece_of[j]
        cdef double* w = self.lone_weights + self.n_rows * d
        if self.sites.lone_evidence(j) == -INFINITY:
            return False
        if self.anchors[piece] == 0:
            memcpy(w, self.state.weights + piece * d, d * sizeof(double))
        else:
            self.sites.propose(w)
        self._narrow(self.n_rows, w)
        self._add_option(
            j, self.n_rows,
            log(self.state.concentration[0] / chance) + self.sites.log_prior_over_proposal(w),
        )
        self.n_rows += 1
        return True

    cdef Status _decide(self) noexcept nogil:
        """Ask for the waiting options' likelihoods, and move their groups in turn."""
        cdef Request request = Request(
            LIKELIHOOD, 0, self.n_options, self.n_rows, self.option_starts,
            self.option_groups, self.option_rows, self.narrow_weights,
        )
        cdef Py_ssize_t first = 0, end
        if self.n_options and self.state.rows.sums(&request, self.likelihoods) != OK:
            return ROWS_FAILED
        for end in range(1, self.n_options + 1):
            if end == self.n_options or self.option_groups[end] != self.option_groups[first]:
                self._move(first, end)
                first = end
        self.n_options, self.n_rows = 0, self.n_offered
        return OK

    cdef void _move(self, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
        cdef Py_ssize_t i, row, piece, j = self.option_groups[first], d = self.d
        for i in range(first, end):
            self.option_logs[i] += self.likelihoods[i]
            if self.option_rows[i] < self.n_offered:
                piece = self.offered[self.option_rows[i]]
                self.option_logs[i] += log(
                    self.state.counts[piece] - (piece == self.state.piece_of[j])
                )
        i = draw_index(self.state.stream, self.option_logs + first, end - first)
        if i < 0:
            return
        row, piece = self.option_rows[first + i], self.state.piece_of[j]
        # What counts is whether the group changed its company.
        self.count(self.offered[row] != piece if row < self.n_offered else self.anchors[piece] > 0)
        self.state.leave(j)
        if row < self.n_offered:
            piece = self.offered[row]
        else:
            piece = self.state.open_piece()
            memcpy(self.state.weights + piece * d, self.lone_weights + row * d, d * sizeof(double))
        self.state.join(j, piece)
