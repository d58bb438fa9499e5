"""Draws each group's piece from its exact likelihoods under many pieces at once.

The K pieces are dealt at random to M *slots*, and each empty slot gets weights from the base
measure. Given those, a group takes a slot that has m other groups with weight m·L, and an empty one
with weight λL / (M − K), where K leaves the group out. A piece that empties leaves its weights in
its slot (as in Favaro and Teh, 2013). So no weights change, and one read of the rows serves both
that Gibbs scan and the step of ``proportions``.

Up to 64 slots, in sixteens, are one *hand*. More are cut into hands of 32, and a group keeps to its
own hand. So the cost of a row has a bound, however many pieces there are. M is the least such
number that leaves some slots spare, and how many is drawn first. The scan keeps to the K that give
the same M.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from dpplc._core.kernels.cpu cimport active_path
from dpplc._core.kernels.rowpass cimport PANEL, STRIP
from dpplc._core.kernels.streams cimport below, normal, uniform
from dpplc._core.mcmc.proportions cimport Hand, Proportions
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED, Request, Status
from dpplc._core.mcmc.state cimport Move, State

cdef extern from "allocate.h" nogil:
    enum:
        DP_HAND

    ctypedef struct dp_scan:
        ptrdiff_t n_groups, hand, n_empty, fewest_empty, most_empty
        float concentration
        const float* chances
        const float* lots
        int32_t* slots
        float* counts

    void (*dp_slot_chances_paths[3])(const double*, ptrdiff_t, ptrdiff_t, float*) noexcept nogil
    void (*dp_scan_slots_paths[3])(dp_scan*) noexcept nogil

cdef Py_ssize_t MOST_SPARE = 7
cdef Py_ssize_t SHORT_HAND = DP_HAND // 2  # each of several


cdef class Allocate(Move):
    cdef Proportions proportions
    cdef Py_ssize_t n_slots, n_spare, hand
    # By slot.
    cdef int32_t* pieces
    cdef float* counts
    cdef float* panels
    # By piece, and then for each draw from the base measure.
    cdef int32_t* slot_of
    cdef double* weights
    # By group, in the order of their hands. Hand h has those up to ends[h].
    cdef int64_t* ends
    cdef int32_t* groups
    cdef int32_t* slots  # within the hand
    cdef float* lots
    cdef float* chances
    # By set of the request: one for each group and each panel of its hand.
    cdef int64_t* starts
    cdef int32_t* members
    cdef int32_t* panel_of
    cdef double* likelihoods

    def __init__(self, State state):
        super().__init__(state)
        cdef Py_ssize_t i, count = state.n_groups
        cdef Py_ssize_t most = count + MOST_SPARE + DP_HAND, n_sets = count * DP_HAND // STRIP
        self.pieces, self.slot_of, self.counts = self.ints(most), self.ints(most), self.floats(most)
        self.weights, self.panels = self.doubles(most * state.d), self.floats(most * state.d)
        self.proportions, self.ends = Proportions(count, DP_HAND), self.longs(most // STRIP + 1)
        self.groups, self.slots, self.lots = self.ints(count), self.ints(count), self.floats(count)
        self.members, self.panel_of = self.ints(n_sets), self.ints(n_sets)
        self.starts = self.longs(n_sets + 1)
        for i in range(n_sets + 1):
            self.starts[i] = i
        self.likelihoods, self.chances = self.doubles(n_sets * STRIP), self.floats(n_sets * STRIP)

    cdef Status step(self) noexcept nogil:
        self.n_spare = below(self.state.stream, MOST_SPARE + 1)
        cdef Py_ssize_t wanted = self.state.n_pieces + self.n_spare
        self.hand = (wanted + STRIP - 1) // STRIP * STRIP if wanted <= DP_HAND else SHORT_HAND
        self.n_slots = (wanted + self.hand - 1) // self.hand * self.hand
        self._deal()
        self._sort_groups()
        if self._find_chances() != OK:
            return ROWS_FAILED
        self._draw_slots()
        self._collect()
        return OK

    cdef void _deal(self) noexcept nogil:
        """Fill the slots. Until ``_collect``, the state's ``piece_of`` holds each group's slot."""
        cdef Py_ssize_t a, c, i, s, d = self.state.d, n_pieces = self.state.n_pieces
        cdef double scale
        memcpy(self.weights, self.state.weights, n_pieces * d * sizeof(double))
        for a in range(d):
            scale = 1 / sqrt(self.state.base.precision[a])
            for c in range(n_pieces, self.n_slots):
                self.weights[c * d + a] = scale * normal(self.state.stream)
                self.weights[c * d + a] += self.state.base.mean[a]
        for s in range(self.n_slots):
            # Order means nothing in one hand, and empty slots are weighed faster side by side.
            i = s if self.n_slots == self.hand else below(self.state.stream, s + 1)
            self.pieces[s] = self.pieces[i]
            self.pieces[i] = <int32_t>s
        for s in range(self.n_slots):
            c = self.pieces[s]
            self.slot_of[c] = <int32_t>s
            self.counts[s] = self.state.counts[c] if c < n_pieces else 0
            for a in range(d):
                self.panels[(s // STRIP * d + a) * STRIP + s % STRIP] = self.weights[c * d + a]
        for i in range(self.state.n_groups):
            self.state.piece_of[i] = self.slot_of[self.state.piece_of[i]]

    cdef void _sort_groups(self) noexcept nogil:
        """List the groups by their hands, by counting."""
        cdef int32_t slot, h, hand = <int32_t>self.hand
        cdef Py_ssize_t i, n_hands = self.n_slots // self.hand
        if n_hands == 1:
            self.ends[0] = self.state.n_groups
            memcpy(self.groups, self.state.each_group, self.ends[0] * sizeof(int32_t))
            memcpy(self.slots, self.state.piece_of, self.ends[0] * sizeof(int32_t))
            return
        memset(self.ends, 0, (n_hands + 1) * sizeof(int64_t))
        for i in range(self.state.n_groups):
            self.ends[1 + self.state.piece_of[i] // hand] += 1
        for i in range(n_hands):
            self.ends[i + 1] += self.ends[i]
        for i in range(self.state.n_groups):
            slot = self.state.piece_of[i]
            h = slot // hand
            self.groups[self.ends[h]], self.slots[self.ends[h]] = <int32_t>i, slot - h * hand
            self.ends[h] += 1

    cdef Status _find_chances(self) noexcept nogil:
        """Read each group's rows under every slot of its hand."""
        cdef Py_ssize_t i, k, first, count = 0
        for i in range(self.state.n_groups):
            first = (self.state.piece_of[self.groups[i]] - self.slots[i]) // STRIP
            for k in range(first, first + self.hand // STRIP):
                self.members[count], self.panel_of[count] = self.groups[i], <int32_t>k
                count += 1
        cdef Request request = Request(
            PANEL, 0, count, self.n_slots // STRIP, self.starts, self.members, self.panel_of,
            self.panels,
        )
        if self.state.rows.sums(&request, self.likelihoods) != OK:
            return ROWS_FAILED
        dp_slot_chances_paths[active_path()](
            self.likelihoods, self.state.n_groups, self.hand, self.chances
        )
        return OK

    cdef void _draw_slots(self) noexcept nogil:
        cdef Py_ssize_t h, i, slot, first = 0
        cdef dp_scan scan
        cdef Hand hand
        scan.hand, scan.n_empty = self.hand, self.n_slots - self.state.n_pieces
        scan.fewest_empty = self.n_spare
        scan.most_empty = self.n_spare + (SHORT_HAND if self.n_slots > DP_HAND else STRIP) - 1
        scan.concentration, scan.lots = <float>min(self.state.concentration[0], 1e30), self.lots
        for h in range(self.n_slots // self.hand):
            hand = Hand(
                self.hand, self.ends[h] - first, self.chances + first * self.hand,
                self.slots + first, self.counts + h * self.hand,
            )
            scan.n_groups, scan.chances = hand.n_groups, hand.chances
            scan.slots, scan.counts = hand.slots, hand.counts
            for i in range(hand.n_groups):
                self.lots[i] = <float>uniform(self.state.stream)
            dp_scan_slots_paths[active_path()](&scan)
            self.proportions.redraw(&hand, self.state.stream)
            for i in range(first, self.ends[h]):
                slot = h * self.hand + self.slots[i]
                self._n_accepted += slot != self.state.piece_of[self.groups[i]]
                self.state.piece_of[self.groups[i]] = <int32_t>slot
            first = self.ends[h]
        self._n_proposed += self.state.n_groups

    cdef void _collect(self) noexcept nogil:
        """Make the slots that have groups the pieces."""
        cdef Py_ssize_t j, s, c = 0, d = self.state.d
        for s in range(self.n_slots):
            if self.counts[s]:
                memcpy(
                    self.state.weights + c * d, self.weights + self.pieces[s] * d,
                    d * sizeof(double),
                )
                self.pieces[s] = <int32_t>c
                c += 1
        for j in range(self.state.n_groups):
            self.state.piece_of[j] = self.pieces[self.state.piece_of[j]]
        self.state.tidy()
