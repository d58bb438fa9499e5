"""Moves the pieces' proportions and slots with the groups summed out, and then draws the groups.

Where pieces overlap, a scan changes a piece of n groups by about √n, so it needs n scans to trade
places with its neighbour. This step does that at once, on likelihoods L that are already known.

The groups are taken in turn from a random one, and each piece's first is its *anchor*. Anchors
stay, and another group may join any piece whose anchor comes before it (as in De Blasi and
Gil-Leyva, 2023). The Dirichlet process gives a piece Γ(n) = ∫ γⁿ⁻¹ e^−γ dγ. So each piece has an
exponential *mass* γ, given which the other groups are independent:

    p(γ) ∝ Π_k e^−γ_k · Π_j Σ_k γ_k L_jk

Hamiltonian Monte Carlo moves γ = |z|² / 2, where z is a standard normal pair. In z there is no
boundary, and the curvature is about 2 at most, whatever the piece's size.

A piece whose groups are all of one class can be anywhere in a cone, where moves that start from its
weights creep. The empty slots hold draws from the base measure, and L is known under those too. So
each heavy piece then takes one of them or keeps its own, with the other groups still summed out.
"""

from libc.math cimport isfinite, log, sqrt
from libc.string cimport memcpy, memset

from dpplc._core.kernels.cpu cimport active_path
from dpplc._core.kernels.rowpass cimport STRIP
from dpplc._core.kernels.streams cimport below, exponential, gamma, normal, uniform


cdef extern from "proportions.h" nogil:
    void (*dp_mass_slopes_paths[3])(const ChanceTable*, const float*, float*) noexcept nogil
    double (*dp_log_inverses_paths[3])(const ChanceTable*) noexcept nogil
    void (*dp_weigh_slots_paths[3])(
        const ChanceTable*, const float*, ptrdiff_t, const float*, ptrdiff_t, const int32_t*,
        const int32_t*, ptrdiff_t, ptrdiff_t, float*,
    ) noexcept nogil
    void (*dp_draw_pieces_paths[3])(const ChanceTable*, const float*, float*) noexcept nogil

cdef double STEP = 0.6
cdef float LEAST_CHANCE = 1e-24  # of a group's own piece, so that some piece has one
cdef double HOPELESS = 20  # in logs: a Gumbel makes that up twice in a billion times
cdef double LEAPFROGS = 3, MOST_LEAPFROGS = 50  # the first times the root of the groups a piece
cdef double SWAPPED_SHARE = 0.03  # of the groups; a lighter piece is soon replaced by the scan


cdef inline float* _entry(const ChanceTable* table, size_t place, Py_ssize_t piece) noexcept nogil:
    cdef Py_ssize_t row = place // STRIP * (table.n_pieces + 1) + piece
    return table.chances + row * STRIP + place % STRIP


cdef class Proportions(Workspace):
    def __init__(self, Py_ssize_t most_groups, Py_ssize_t most_slots):
        cdef Py_ssize_t padded = most_groups + STRIP
        self.table = ChanceTable(
            0, 0, self.floats(padded * (most_slots + 1)), self.floats(padded), self.floats(padded)
        )
        self.free, self.lots = self.ints(most_groups), self.floats(padded)
        self.place_of, self.slot_of = self.ints(most_slots), self.ints(most_slots)
        self.masses, self.first_masses = self.floats(most_slots), self.floats(most_slots)
        self.positions, self.momenta = self.floats(2 * most_slots), self.floats(2 * most_slots)
        self.anchors, self.first_free = self.ints(most_slots), self.ints(most_slots)
        self.slopes, self.logs = self.floats(most_slots), self.floats(most_slots)

    cdef void redraw(self, const Hand* hand, Stream* stream) noexcept nogil:
        """Change the hand's slots and counts."""
        cdef Py_ssize_t i
        self.stream, self.table.n_pieces = stream, 0
        for i in range(hand.n_slots):
            self.table.n_pieces += hand.counts[i] > 0
        if self.table.n_pieces < 2:
            return
        self._tabulate(hand)
        self._leap(hand)
        for i in range(self.table.n_pieces):
            if self.masses[i] > SWAPPED_SHARE * hand.n_groups:
                self._swap(hand, i)
        self._draw_groups(hand)

    cdef void _tabulate(self, const Hand* hand) noexcept nogil:
        """Find the anchors, and the others' chances."""
        cdef Py_ssize_t _, i, k, s, count = 0, n_free = 0, width = self.table.n_pieces + 1
        cdef Py_ssize_t j = below(self.stream, hand.n_groups)
        cdef float* column
        memset(self.place_of, -1, hand.n_slots * sizeof(int32_t))
        memset(self.table.chances, 0, (hand.n_groups // STRIP + 1) * STRIP * width * sizeof(float))
        for _ in range(hand.n_groups):
            j = j + 1 if j + 1 < hand.n_groups else 0
            s = hand.slots[j]
            if self.place_of[s] < 0:
                self.place_of[s], self.slot_of[count] = <int32_t>count, <int32_t>s
                self.anchors[count], self.first_free[count] = <int32_t>j, <int32_t>n_free
                count += 1
                continue
            column = _entry(&self.table, n_free, 0)
            for k in range(count):
                column[k * STRIP] = hand.chances[j * hand.n_slots + self.slot_of[k]]
            column[self.place_of[s] * STRIP] = max(hand.chances[j * hand.n_slots + s], LEAST_CHANCE)
            self.free[n_free] = <int32_t>j
            n_free += 1
        self.n_free, self.table.n_blocks = n_free, (n_free + STRIP - 1) // STRIP
        for i in range(n_free, self.table.n_blocks * STRIP):
            _entry(&self.table, i, count)[0] = 1

    cdef void _swap(self, const Hand* hand, Py_ssize_t piece) noexcept nogil:
        """Draw a piece's slot from among its own and the empty ones, by the greatest Gumbel."""
        cdef const float* chances = hand.chances + self.anchors[piece] * hand.n_slots
        cdef Py_ssize_t i, s, old = self.slot_of[piece], new = old
        cdef double score, best = log(chances[old] / exponential(self.stream))
        dp_weigh_slots_paths[active_path()](
            &self.table, self.masses, piece, hand.chances, hand.n_slots, self.place_of, self.free,
            self.first_free[piece], self.n_free, self.logs,
        )
        for s in range(hand.n_slots):
            # No chance is above 1.
            if self.place_of[s] < 0 and self.logs[s] > best - HOPELESS:
                score = self.logs[s] + log(chances[s] / exponential(self.stream))
                if score > best:
                    best, new = score, s
        if new == old:
            return
        self.place_of[old], self.place_of[new] = -1, <int32_t>piece
        self.slot_of[piece] = <int32_t>new
        for i in range(self.first_free[piece], self.n_free):
            _entry(&self.table, i, piece)[0] = hand.chances[self.free[i] * hand.n_slots + new]

    cdef void _draw_groups(self, const Hand* hand) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.n_free):
            self.lots[i] = <float>uniform(self.stream)
        dp_draw_pieces_paths[active_path()](&self.table, self.masses, self.lots)
        for i in range(self.n_free):
            hand.slots[self.free[i]] = self.slot_of[<Py_ssize_t>self.lots[i]]
        for i in range(self.table.n_pieces):
            hand.slots[self.anchors[i]] = self.slot_of[i]
        memset(hand.counts, 0, hand.n_slots * sizeof(float))
        for i in range(hand.n_groups):
            hand.counts[hand.slots[i]] += 1

    cdef void _leap(self, const Hand* hand) noexcept nogil:
        """Draw the masses given the groups, and then follow one path with those summed out."""
        cdef Py_ssize_t k, leap, count = self.table.n_pieces
        cdef double wanted = LEAPFROGS * sqrt(<double>self.n_free / count)
        cdef Py_ssize_t n_leaps = <Py_ssize_t>min(wanted, MOST_LEAPFROGS)
        cdef float step = <float>(STEP * (0.5 + 0.6 * uniform(self.stream)))
        cdef float* z = self.positions
        for k in range(count):
            self.first_masses[k] = <float>gamma(self.stream, hand.counts[self.slot_of[k]])
            z[k], z[count + k] = <float>sqrt(2 * self.first_masses[k]), 0
        for k in range(2 * count):
            self.momenta[k] = <float>normal(self.stream)
        cdef double drop = 0
        for leap in range(n_leaps + 1 if n_leaps else 0):
            for k in range(count):
                self.masses[k] = (z[k] * z[k] + z[count + k] * z[count + k]) / 2
            dp_mass_slopes_paths[active_path()](&self.table, self.masses, self.slopes)
            if leap == 0:
                drop = self._energy()
            self._kick(step if 0 < leap < n_leaps else step / 2)
            for k in range(2 * count if leap < n_leaps else 0):
                z[k] += step * self.momenta[k]
        drop -= self._energy()
        if not (n_leaps and isfinite(drop) and -drop < exponential(self.stream)):
            memcpy(self.masses, self.first_masses, count * sizeof(float))

    cdef void _kick(self, float step) noexcept nogil:
        cdef Py_ssize_t k, count = self.table.n_pieces
        cdef float pull
        for k in range(count):
            pull = step * (self.slopes[k] - 1)
            self.momenta[k] += pull * self.positions[k]
            self.momenta[count + k] += pull * self.positions[count + k]

    cdef double _energy(self) noexcept nogil:
        cdef Py_ssize_t k, count = self.table.n_pieces
        cdef double energy = dp_log_inverses_paths[active_path()](&self.table)
        for k in range(count):
            energy += self.masses[k] + 0.5 * (self.momenta[k] ** 2 + self.momenta[count + k] ** 2)
        return energy
