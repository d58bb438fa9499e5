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
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from dpplc._core.kernels.cpu cimport active_path
from dpplc._core.kernels.rowpass cimport PANEL, STRIP
from dpplc._core.kernels.streams cimport below, normal, uniform
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED, Request, Status
from dpplc._core.mcmc.state cimport Move, State

cdef extern from "allocate.h" nogil:
    void (*dp_slot_chances_paths[3])(const double*, float*) noexcept nogil
    int (*dp_pick_slot_paths[3])(const float*, const float*, int, float, float) noexcept nogil

cdef int SCANS = 3
cdef double SPARE = 1  # slots beyond the usual K, in roots of that
cdef double ONE_MORE = 0.2  # the chance of each further panel
cdef double MEMORY = 0.95  # of the running mean of K
cdef double ROWS_A_COLUMN = 10  # a larger group seldom changes piece


cdef class Allocate(Move):
    cdef double* usual_pieces
    cdef Py_ssize_t n_slots, most_slots, n_moved
    # By slot.
    cdef int32_t* pieces
    cdef float* counts
    cdef double* weights
    cdef float* panels
    # By piece.
    cdef int32_t* slots
    # By group that may move.
    cdef int32_t* groups
    cdef int32_t* panel_of
    cdef double* likelihoods
    cdef float* chances

    def __init__(self, State state):
        super().__init__(state)
        cdef Py_ssize_t j, n_groups = state.n_groups
        cdef Py_ssize_t most = self._slots_for(n_groups)
        self.most_slots = most
        self.usual_pieces = self.doubles(1, "usual_pieces")
        self.pieces, self.counts = self.ints(most), self.floats(most)
        self.weights, self.panels = self.doubles(most * state.d), self.floats(most * state.d)
        self.slots, self.groups = self.ints(n_groups), self.ints(n_groups)
        for j in range(n_groups):
            if state.rows.sizes[j] <= ROWS_A_COLUMN * state.d:
                self.groups[self.n_moved] = <int32_t>j
                self.n_moved += 1
        self.panel_of = self.ints(self.n_moved)
        self.likelihoods = self.doubles(self.n_moved * STRIP)
        self.chances = self.floats(self.n_moved * STRIP)

    cdef Py_ssize_t _slots_for(self, double n_pieces) noexcept nogil:
        n_pieces = min(max(n_pieces, 1), self.state.n_groups)
        return STRIP * <Py_ssize_t>ceil((n_pieces + SPARE * sqrt(n_pieces)) / STRIP)

    cdef Status step(self) noexcept nogil:
        cdef Py_ssize_t _, i, n_pieces = self.state.n_pieces
        if self.state.warming:
            self.usual_pieces[0] += (n_pieces - self.usual_pieces[0]) * (
                1 - MEMORY if self.usual_pieces[0] else 1
            )
        self.n_slots = self._slots_for(self.usual_pieces[0])
        while self.n_slots < self.most_slots and uniform(self.state.stream) < ONE_MORE:
            self.n_slots += STRIP
        if n_pieces > self.n_slots or not self.n_moved:
            return OK
        self._deal()
        cdef Request request = Request(
            PANEL, 0, self.n_moved, self.n_slots // STRIP, self.state.each_start, self.groups,
            self.panel_of, self.panels,
        )
        if self.state.rows.sums(&request, self.likelihoods) != OK:
            return ROWS_FAILED
        for i in range(self.n_moved):
            dp_slot_chances_paths[active_path()](
                self.likelihoods + i * STRIP, self.chances + i * STRIP
            )
        for _ in range(SCANS):
            n_pieces = self._scan(n_pieces)
        self._collect()
        return OK

    cdef void _deal(self) noexcept nogil:
        """Fill the slots. Until ``_collect``, the state's ``piece_of`` holds each group's slot."""
        cdef Py_ssize_t a, c, i, s, d = self.state.d
        cdef double* w
        for s in range(self.n_slots):
            i = below(self.state.stream, s + 1)
            self.pieces[s] = self.pieces[i]
            self.pieces[i] = <int32_t>s
        for s in range(self.n_slots):
            c, w = self.pieces[s], self.weights + s * d
            if c < self.state.n_pieces:
                self.slots[c], self.counts[s] = <int32_t>s, self.state.counts[c]
                memcpy(w, self.state.weights + c * d, d * sizeof(double))
            else:
                self.counts[s] = 0
                for a in range(d):
                    w[a] = self.state.base.mean[a] + (
                        normal(self.state.stream) / sqrt(self.state.base.precision[a])
                    )
            for a in range(d):
                self.panels[(s // STRIP * d + a) * STRIP + s % STRIP] = <float>w[a]
        for i in range(self.state.n_groups):
            self.state.piece_of[i] = self.slots[self.state.piece_of[i]]
        for i in range(self.n_moved):
            self.panel_of[i] = self.state.piece_of[self.groups[i]] // STRIP

    cdef Py_ssize_t _scan(self, Py_ssize_t n_pieces) noexcept nogil:
        """Move each group in turn, and return the new K."""
        cdef double concentration = min(self.state.concentration[0], 1e30)
        cdef int path = active_path()
        cdef Py_ssize_t i, old, new, first
        for i in range(self.n_moved):
            old, first = self.state.piece_of[self.groups[i]], self.panel_of[i] * STRIP
            n_pieces -= self.counts[old] == 1
            new = first + dp_pick_slot_paths[path](
                self.chances + i * STRIP, self.counts + first, <int>(old - first),
                <float>(concentration / (self.n_slots - n_pieces)),
                <float>uniform(self.state.stream),
            )
            self.counts[old] -= 1
            n_pieces += self.counts[new] == 0
            self.counts[new] += 1
            self.state.piece_of[self.groups[i]] = <int32_t>new
            self.count(new != old)
        return n_pieces

    cdef void _collect(self) noexcept nogil:
        """Make the slots that have groups the pieces."""
        cdef Py_ssize_t j, s, c = 0, d = self.state.d
        memset(self.pieces, 0, self.n_slots * sizeof(int32_t))
        for s in range(self.n_slots):
            if self.counts[s]:
                memcpy(self.state.weights + c * d, self.weights + s * d, d * sizeof(double))
                self.pieces[s] = <int32_t>c
                c += 1
        for j in range(self.state.n_groups):
            self.state.piece_of[j] = self.pieces[self.state.piece_of[j]]
        self.state.tidy()
