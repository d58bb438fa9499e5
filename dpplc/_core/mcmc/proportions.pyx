"""Moves the pieces' proportions with the groups summed out, and then draws the groups afresh.

Where pieces overlap, a scan changes a piece of n groups by about √n, so it needs n scans to trade
places with its neighbour. This step does that at once, on likelihoods L that are already known.

The groups are taken in turn from a random one, and each piece's first is its *anchor*. Anchors
stay, and another group may join any piece whose anchor comes before it (as in De Blasi and
Gil-Leyva, 2023). The Dirichlet process gives a piece Γ(n) = ∫ γⁿ⁻¹ e^−γ dγ. So each piece has an
exponential *mass* γ, given which the other groups are independent:

    p(γ) ∝ Π_k e^−γ_k · Π_j Σ_k γ_k L_jk

Hamiltonian Monte Carlo moves γ = |z|² / 2, where z is a standard normal pair. In z there is no
boundary, and the curvature is about 2 at most, whatever the piece's size.
"""

from libc.math cimport isfinite, log, sqrt
from libc.string cimport memcpy, memset

from dpplc._core.kernels.cpu cimport active_path
from dpplc._core.kernels.rowpass cimport STRIP
from dpplc._core.kernels.streams cimport below, exponential, gamma, normal, uniform


cdef extern from "proportions.h" nogil:
    void (*dp_mass_slopes_paths[3])(const Table*, const float*, float*) noexcept nogil
    double (*dp_log_inverses_paths[3])(const Table*) noexcept nogil
    void (*dp_draw_pieces_paths[3])(const Table*, const float*, float*) noexcept nogil

cdef double STEP = 0.6
cdef double LEAPFROGS = 3  # times the root of the groups a piece
def tune(a, b):
    global STEP, LEAPFROGS
    STEP, LEAPFROGS = a, b


cdef class Proportions(Workspace):
    def __init__(self, Py_ssize_t most_groups, Py_ssize_t most_slots):
        cdef Py_ssize_t padded = most_groups + STRIP
        self.table = Table(0, 0, self.floats(padded * (most_slots + 1)), self.floats(padded))
        self.free, self.lots = self.ints(most_groups), self.floats(padded)
        self.n_fixed, self.is_listed = self.ints(most_slots), self.ints(most_slots)
        self.slot_of, self.powers = self.ints(most_slots), self.floats(most_slots)
        self.masses, self.first_masses = self.floats(most_slots), self.floats(most_slots)
        self.positions, self.momenta = self.floats(2 * most_slots), self.floats(2 * most_slots)
        self.slopes = self.floats(most_slots)

    cdef void redraw(self, const Hand* hand, Stream* stream) noexcept nogil:
        """Change the hand's slots and counts."""
        cdef Py_ssize_t i
        cdef int32_t slot
        self.stream, self.table.n_pieces = stream, 0
        for i in range(hand.n_slots):
            self.table.n_pieces += hand.counts[i] > 0
        if self.table.n_pieces < 2 or not hand.n_groups:
            return
        self._tabulate(hand)
        self._leap(hand)
        for i in range(self.n_free):
            self.lots[i] = <float>uniform(stream)
        dp_draw_pieces_paths[active_path()](&self.table, self.masses, self.lots)
        for i in range(self.n_free):
            if self.lots[i] < self.table.n_pieces:
                slot = self.slot_of[<Py_ssize_t>self.lots[i]]
                hand.counts[hand.slots[self.free[i]]] -= 1
                hand.counts[slot] += 1
                hand.slots[self.free[i]] = slot

    cdef void _tabulate(self, const Hand* hand) noexcept nogil:
        """Find the anchors, and the others' chances. Groups that never move come before all."""
        cdef Py_ssize_t _, i, k, s, count = 0, n_free = 0, width = self.table.n_pieces + 1
        cdef Py_ssize_t j = below(self.stream, hand.n_groups)
        cdef float* column
        for s in range(hand.n_slots):
            self.n_fixed[s] = <int32_t>hand.counts[s]
        for i in range(hand.n_groups):
            self.n_fixed[hand.slots[i]] -= 1
        for s in range(hand.n_slots):
            self.is_listed[s] = self.n_fixed[s] > 0
            if self.is_listed[s]:
                self.slot_of[count], self.powers[count] = <int32_t>s, self.n_fixed[s] - 1
                count += 1
        memset(self.table.chances, 0, (hand.n_groups // STRIP + 1) * STRIP * width * sizeof(float))
        for _ in range(hand.n_groups):
            j = j + 1 if j + 1 < hand.n_groups else 0
            s = hand.slots[j]
            if not self.is_listed[s]:
                self.is_listed[s], self.slot_of[count], self.powers[count] = True, <int32_t>s, 0
                count += 1
                continue
            column = self.table.chances + n_free // STRIP * STRIP * width + n_free % STRIP
            for k in range(count):
                column[k * STRIP] = hand.chances[j * hand.n_slots + self.slot_of[k]]
            self.free[n_free] = <int32_t>j
            n_free += 1
        self.n_free, self.table.n_blocks = n_free, (n_free + STRIP - 1) // STRIP
        for i in range(n_free, self.table.n_blocks * STRIP):
            self.table.chances[(self.table.n_blocks * width - 1) * STRIP + i % STRIP] = 1

    cdef void _leap(self, const Hand* hand) noexcept nogil:
        """Draw the masses given the groups, and then follow one path with those summed out."""
        cdef Py_ssize_t k, leap, count = self.table.n_pieces
        cdef Py_ssize_t n_leaps = <Py_ssize_t>(LEAPFROGS * sqrt(<double>self.n_free / count))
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
            pull = step * (self.slopes[k] + self.powers[k] / self.masses[k] - 1)
            self.momenta[k] += pull * self.positions[k]
            self.momenta[count + k] += pull * self.positions[count + k]

    cdef double _energy(self) noexcept nogil:
        cdef Py_ssize_t k, count = self.table.n_pieces
        cdef double energy = dp_log_inverses_paths[active_path()](&self.table)
        for k in range(count):
            energy += self.masses[k] + 0.5 * (self.momenta[k] ** 2 + self.momenta[count + k] ** 2)
            if self.powers[k]:
                energy -= self.powers[k] * log(self.masses[k])
        return energy
