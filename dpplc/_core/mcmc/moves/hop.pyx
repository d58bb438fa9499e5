"""Reassigns groups by one Metropolis–Hastings proposal each, in the scans of ``reassign``.

Among hundreds of small groups, pieces grow and shrink by a random walk, which takes many scans. So
this one is cheap. A group proposes a piece by its anchors times its lone site, and reads its rows
only if that is another piece, and then only under the two.

A group of many rows keeps the shortlist of ``reassign``.
"""

from libc.math cimport log
from libc.stdint cimport int32_t

from dpplc._core.kernels.cpu cimport active_path
from dpplc._core.kernels.rowpass cimport STRIP
from dpplc._core.kernels.streams cimport below, exponential, uniform
from dpplc._core.mcmc.moves.reassign cimport Reassign
from dpplc._core.mcmc.sites cimport Sites


cdef extern from "hop.h" nogil:
    float (*dp_site_chances_paths[3])(
        const double*, ptrdiff_t, const float*, ptrdiff_t, float*
    ) noexcept nogil

cdef double FEWEST_OFFERED = 64
cdef double BY_LUCK = 0.05  # the share of proposals that ignore the sites, which may be far out
cdef double ALONE = 3  # times the prior's chance of a new piece; a proposal costs a factorisation


cdef class Hop(Reassign):
    """With fewer than ``many_offered`` pieces on offer, only that share of the small groups hop."""

    cdef double many_offered
    cdef float* table  # of the pieces on offer, as dp_site_chances reads it
    cdef float* site_chances
    cdef int32_t* place_of  # by piece: its place among those on offer
    cdef double alone_chance

    def __init__(self, Sites sites not None, double many_offered):
        super().__init__(sites)
        self.many_offered = many_offered
        cdef Py_ssize_t padded = sites.state.n_groups + STRIP
        self.most_offered = max(self.most_offered, FEWEST_OFFERED)
        self.table, self.site_chances = self.floats(padded * (sites.width + 1)), self.floats(padded)
        self.place_of = self.ints(sites.state.n_groups)

    cdef void _offer_pieces(self) noexcept nogil:
        cdef Py_ssize_t a, i, width = self.sites.width
        cdef double concentration = self.state.concentration[0]
        cdef float* column
        Reassign._offer_pieces(self)
        for i in range((self.n_offered + STRIP - 1) // STRIP * STRIP):
            column = self.table + i // STRIP * STRIP * (width + 1) + i % STRIP
            for a in range(width):
                column[a * STRIP] = <float>self.expanded[i * width + a] if i < self.n_offered else 0
            column[width * STRIP] = <float>self.log_anchors[i] if i < self.n_offered else -1e30
        for i in range(self.n_offered):
            self.place_of[self.offered[i]] = <int32_t>i
        self.alone_chance = min(ALONE * concentration / (concentration + self.state.n_groups), 0.5)

    cdef void _shortlist(self, Py_ssize_t j) noexcept nogil:
        """List the present option and then the proposed one, each over its chance."""
        cdef Py_ssize_t piece = self.state.piece_of[j], first = self.n_options
        cdef Py_ssize_t present = self.place_of[piece] if self.anchors[piece] else -1
        if not self._has_few_rows(j):
            Reassign._shortlist(self, j)
            return
        if self.n_offered < self.many_offered and (
            self.n_offered < self.many_offered * uniform(self.state.stream)
        ):
            return
        cdef double total = dp_site_chances_paths[active_path()](
            self.sites.lone(j), self.sites.width, self.table,
            (self.n_offered + STRIP - 1) // STRIP, self.site_chances,
        )
        if not total >= 0.5:  # the scores have overflowed
            return
        cdef Py_ssize_t proposed = self._propose(total)
        if proposed != present and not (
            self._list(j, present, total) and self._list(j, proposed, total)
        ):
            self.n_options = first

    cdef Py_ssize_t _propose(self, double total) noexcept nogil:
        """Return a place among the pieces on offer, or −1 for a piece of its own."""
        cdef double left = uniform(self.state.stream)
        cdef Py_ssize_t i
        if left < self.alone_chance:
            return -1
        if left < self.alone_chance + (1 - self.alone_chance) * BY_LUCK:
            return below(self.state.stream, self.n_offered)
        left = total * uniform(self.state.stream)
        for i in range(self.n_offered - 1):
            left -= self.site_chances[i]
            if left < 0:
                return i
        return self.n_offered - 1

    cdef bint _list(self, Py_ssize_t j, Py_ssize_t place, double total) noexcept nogil:
        if place < 0:
            return self._add_alone(j, self.alone_chance)
        cdef double chance = (
            BY_LUCK / self.n_offered + (1 - BY_LUCK) * self.site_chances[place] / total
        )
        self._add_option(j, place, -log((1 - self.alone_chance) * chance))
        return True

    cdef Py_ssize_t _choose(self, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
        if not self._has_few_rows(self.option_groups[first]):
            return Reassign._choose(self, first, end)
        cdef double drop = self.option_logs[first] - self.option_logs[first + 1]
        return drop <= 0 or drop < exponential(self.state.stream)
