"""Gibbs scans of the small groups, on their exact likelihoods under many pieces at once.

The K pieces are dealt at random to M *slots*, and each empty slot gets weights from the base
measure. Given those, a group takes a slot that has m other groups with weight m·L, and an empty one
with weight λL / (M − K), where K leaves the group out. A piece that empties leaves its weights in
its slot (as in Favaro and Teh, 2013). So no weights change, and one read of the rows serves
several scans.

Slots come in *panels* of 16, and a group keeps to its own panel. Its rows are then read once,
however many pieces there are. M is drawn from a law that warm-up fixes, and a state with more
pieces than that is left as it is.
"""

from libc.math cimport ceil, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from dpplc._core.kernels.cpu cimport active_path
from dpplc._core.kernels.rowpass cimport PANEL, STRIP
from dpplc._core.kernels.streams cimport below, normal, uniform
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED, Request, Status
from dpplc._core.mcmc.state cimport Move, State

cdef extern from "allocate.h" nogil:
    enum:
        DP_HAND

    ctypedef struct dp_scan:
        ptrdiff_t n_groups, n_slots, hand, n_pieces
        float concentration
        const float* chances
        const float* lots
        const int32_t* firsts
        int32_t* slots
        float* counts

    void (*dp_slot_chances_paths[3])(const double*, ptrdiff_t, ptrdiff_t, float*) noexcept nogil
    ptrdiff_t (*dp_scan_slots_paths[3])(dp_scan*, bint) noexcept nogil

import os
cdef int SCANS = 3, MIRROR = 0, HAND = 4, KEY = -1
def tune(a, b, c, k):
    global SCANS, MIRROR, HAND, KEY
    SCANS, MIRROR, HAND, KEY = a, b, c, k
cdef double SPARE = 1  # slots beyond the usual K, in roots of that
cdef double ONE_MORE = 0.2  # the chance of each further panel
cdef double MEMORY = 0.95  # of the running mean of K
cdef double ROWS_A_COLUMN = 10  # a larger group seldom changes piece


cdef class Allocate(Move):
    cdef double* usual_pieces
    cdef Py_ssize_t most_slots
    cdef dp_scan scan
    # By slot.
    cdef int32_t* pieces
    cdef double* weights
    cdef float* panels
    # By piece, and then for each draw from the base measure.
    cdef int32_t* slot_of
    # By group that may move.
    cdef int32_t* groups
    cdef int32_t* firsts  # the first slot of its hand
    cdef float* lots
    cdef float* chances
    # By set of the request: one for each of those groups and each panel of its hand.
    cdef int64_t* starts
    cdef int32_t* members
    cdef int32_t* panel_of
    cdef double* likelihoods

    def __init__(self, State state):
        super().__init__(state)
        cdef Py_ssize_t i, j, count = 0, n_groups = state.n_groups
        self.most_slots = self._slots_for(n_groups)
        cdef Py_ssize_t most = 2 * self.most_slots  # which has room for whole hands
        self.usual_pieces = self.doubles(1, "usual_pieces")
        self.pieces, self.slot_of = self.ints(most), self.ints(most)
        self.weights, self.panels = self.doubles(most * state.d), self.floats(most * state.d)
        self.groups = self.ints(n_groups)
        for j in range(n_groups):
            if state.rows.sizes[j] <= ROWS_A_COLUMN * state.d:
                self.groups[count] = <int32_t>j
                count += 1
        cdef Py_ssize_t n_sets = count * min(self.most_slots, DP_HAND) // STRIP
        self.firsts, self.lots = self.ints(count), self.floats(count)
        self.members, self.panel_of = self.ints(n_sets), self.ints(n_sets)
        self.starts = self.longs(n_sets + 1)
        for i in range(n_sets + 1):
            self.starts[i] = i
        self.likelihoods, self.chances = self.doubles(n_sets * STRIP), self.floats(n_sets * STRIP)
        self.scan = dp_scan(
            count, 0, 0, 0, 0, self.chances, self.lots, self.firsts, self.ints(count),
            self.floats(most),
        )

    cdef Py_ssize_t _slots_for(self, double n_pieces) noexcept nogil:
        n_pieces = min(max(n_pieces, 1), self.state.n_groups)
        return STRIP * <Py_ssize_t>ceil((n_pieces + SPARE * sqrt(n_pieces)) / STRIP)

    cdef Status step(self) noexcept nogil:
        cdef Py_ssize_t k, i
        self._choose_slots()
        if self.state.n_pieces > self.scan.n_slots or not self.scan.n_groups:
            return OK
        self._deal()
        if self._find_chances() != OK:
            return ROWS_FAILED
        self.scan.n_pieces = self.state.n_pieces
        self.scan.concentration = <float>min(self.state.concentration[0], 1e30)
        for k in range(SCANS):
            for i in range(self.scan.n_groups):
                self.lots[i] = <float>uniform(self.state.stream)
            self._n_proposed += self.scan.n_groups
            self._n_accepted += dp_scan_slots_paths[active_path()](&self.scan, MIRROR >> k & 1)
        self._collect()
        return OK

    cdef void _choose_slots(self) noexcept nogil:
        """Draw the number of slots, and cut them into equal hands."""
        if self.state.warming:
            self.usual_pieces[0] += (self.state.n_pieces - self.usual_pieces[0]) * (
                1 - MEMORY if self.usual_pieces[0] else 1
            )
        cdef Py_ssize_t n_slots = self._slots_for(self.usual_pieces[0])
        while n_slots < self.most_slots and uniform(self.state.stream) < ONE_MORE:
            n_slots += STRIP
        cdef Py_ssize_t n_hands = (n_slots + HAND * STRIP - 1) // (HAND * STRIP)
        self.scan.hand = STRIP * ((n_slots // STRIP + n_hands - 1) // n_hands)
        self.scan.n_slots = n_hands * self.scan.hand

    cdef void _deal(self) noexcept nogil:
        """Fill the slots. Until ``_collect``, the state's ``piece_of`` holds each group's slot."""
        cdef Py_ssize_t a, c, i, s, d = self.state.d, n_pieces = self.state.n_pieces
        memcpy(self.weights, self.state.weights, n_pieces * d * sizeof(double))
        for c in range(n_pieces, self.scan.n_slots):
            for a in range(d):
                self.weights[c * d + a] = self.state.base.mean[a] + (
                    normal(self.state.stream) / sqrt(self.state.base.precision[a])
                )
        for s in range(self.scan.n_slots):
            i = below(self.state.stream, s + 1)
            self.pieces[s] = self.pieces[i]
            self.pieces[i] = <int32_t>s
        self._sort_hands()
        for s in range(self.scan.n_slots):
            c = self.pieces[s]
            self.slot_of[c] = <int32_t>s
            self.scan.counts[s] = self.state.counts[c] if c < n_pieces else 0
            for a in range(d):
                self.panels[(s // STRIP * d + a) * STRIP + s % STRIP] = self.weights[c * d + a]
        for i in range(self.state.n_groups):
            self.state.piece_of[i] = self.slot_of[self.state.piece_of[i]]

    cdef void _sort_hands(self) noexcept nogil:
        """Put each hand in order of the last column, by insertion."""
        cdef Py_ssize_t i, s, first, d = self.state.d
        cdef const double* keys = self.weights + (d - 1 if KEY == -1 else below(self.state.stream, d) if KEY == -2 else KEY)
        cdef int32_t piece
        for s in range(self.scan.n_slots):
            i, first, piece = s, s - s % self.scan.hand, self.pieces[s]
            while i > first and keys[self.pieces[i - 1] * d] > keys[piece * d]:
                self.pieces[i] = self.pieces[i - 1]
                i -= 1
            self.pieces[i] = piece

    cdef Status _find_chances(self) noexcept nogil:
        """Read each group's rows under every slot of its hand."""
        cdef int32_t k, slot, hand = <int32_t>self.scan.hand
        cdef Py_ssize_t i, count = 0
        for i in range(self.scan.n_groups):
            slot = self.scan.slots[i] = self.state.piece_of[self.groups[i]]
            self.firsts[i] = slot - slot % hand
            for k in range(hand // STRIP):
                self.members[count] = self.groups[i]
                self.panel_of[count] = self.firsts[i] // STRIP + k
                count += 1
        cdef Request request = Request(
            PANEL, 0, count, self.scan.n_slots // STRIP, self.starts, self.members, self.panel_of,
            self.panels,
        )
        if self.state.rows.sums(&request, self.likelihoods) != OK:
            return ROWS_FAILED
        dp_slot_chances_paths[active_path()](
            self.likelihoods, self.scan.n_groups, hand, self.chances
        )
        return OK

    cdef void _collect(self) noexcept nogil:
        """Make the slots that have groups the pieces."""
        cdef Py_ssize_t j, s, c = 0, d = self.state.d
        for j in range(self.scan.n_groups):
            self.state.piece_of[self.groups[j]] = self.scan.slots[j]
        for s in range(self.scan.n_slots):
            if self.scan.counts[s]:
                memcpy(
                    self.state.weights + c * d, self.weights + self.pieces[s] * d,
                    d * sizeof(double),
                )
                self.pieces[s] = <int32_t>c
                c += 1
        for j in range(self.state.n_groups):
            self.state.piece_of[j] = self.pieces[self.state.piece_of[j]]
        self.state.tidy()
