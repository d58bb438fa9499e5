"""Independence proposals for large pieces, many to one read of the rows.

A proposal comes from a density q that depends on the piece's groups alone, and is accepted by the
change in prior · likelihood / q (Tierney, 1994). So a *batch* of proposals can be drawn and weighed
ahead of time, and used one a sweep. Nothing looks at a proposal before its turn, so the chain is
the one that drawing each afresh would give. A batch is dropped when another move changes its piece.

q is the sites' Gaussian, with a little of a Student's t so that its tails are heavier than the
posterior's. A batch may not follow a learned base measure, which depends on earlier weights, so it
takes the one with which warm-up ended. Where the base measure matters too much for that, a piece
*follows* it with batches of one. Warm-up hands a piece that no q suits to the other moves.
"""

from libc.math cimport INFINITY, NAN, exp, fabs, isfinite, lgamma, log, log1p, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcmp, memcpy, memset

from dpplc._core.kernels.cholesky cimport packed_size, solve_upper
from dpplc._core.kernels.gaussian cimport (
    Base,
    condition,
    log_base_density,
    square_distance,
    whiten,
)
from dpplc._core.kernels.rowpass cimport BATCH, SHIFTS, parameter_width
from dpplc._core.kernels.streams cimport exponential, gamma, normal, uniform
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED, SINGULAR, Request, Status
from dpplc._core.mcmc.sites cimport Sites
from dpplc._core.mcmc.state cimport IN_BATCHES, LARGE, Move

cdef double TAIL_SHARE = 0.02
cdef double TAIL_DEGREES = 4
cdef double IMPOSSIBLE = -1e300  # in place of a log likelihood that overflowed

cdef enum:
    PRESENT = 0  # the entry of a batch that holds the piece's own weights


cdef struct Cycle:
    int64_t left  # sweeps until the batches all run out, so that one request renews them
    int64_t n_batches  # made so far, which numbers them


cdef struct Batch:
    double number, n_groups
    double left  # entries 1 to this one are still to be proposed, the last first
    double likelihoods[SHIFTS]
    double densities[SHIFTS]  # log q, less a constant


cdef class Batched(Move):
    """Warm-up gives a piece up if a batch is worth less than ``least_share`` of its size."""

    cdef Sites sites
    cdef Py_ssize_t d, n_places
    cdef double least_share, tail_constant
    cdef Base base
    cdef Cycle* cycle
    # Each large group has a place for a batch, and a piece uses that of its first.
    cdef int32_t* place_of
    cdef int64_t* batch_of  # by group: the number of the last batch that it was in
    cdef int32_t* follows
    cdef Batch* batches
    cdef double* entries  # the weights, by place and entry
    # The request for new batches.
    cdef int32_t* asked_places
    cdef int64_t* starts
    cdef int32_t* members
    cdef float* parameters
    cdef double* sums
    # The Gaussian in hand.
    cdef double* pooled
    cdef double* factor
    cdef double* u

    def __init__(self, Sites sites not None, double least_share):
        super().__init__(sites.state)
        cdef Py_ssize_t j, d = sites.d, n_groups = sites.state.n_groups
        self.sites, self.d, self.least_share = sites, d, least_share
        self.place_of = self.ints(n_groups)
        for j in range(n_groups):
            self.place_of[j] = <int32_t>self.n_places
            self.n_places += self.state.rows.is_large(j)
        if not self.n_places:
            return
        self.tail_constant = (
            log(TAIL_SHARE / (1 - TAIL_SHARE)) - 0.5 * d * log(TAIL_DEGREES / 2)
            + lgamma((TAIL_DEGREES + d) / 2) - lgamma(TAIL_DEGREES / 2)
        )
        self.base.d, self.base.mean = d, self.doubles(d, "batch_base_mean")
        self.base.precision = self.doubles(d, "batch_base_precision")
        self.cycle = <Cycle*>self.longs(2, "batch_cycle")
        self.batch_of = self.longs(n_groups, "batch_of")
        self.batches = <Batch*>self.doubles(self.n_places * sizeof(Batch) // 8, "batches")
        self.follows = self.ints(self.n_places, "batch_follows")
        self.entries = self.doubles(self.n_places * SHIFTS * d, "batch_entries")
        self.asked_places, self.starts = self.ints(self.n_places), self.longs(self.n_places + 1)
        self.members = self.ints(n_groups)
        self.parameters = self.floats(self.n_places * parameter_width(BATCH, d))
        self.sums = self.doubles(self.n_places * (1 + SHIFTS))
        self.pooled, self.factor = self.doubles(sites.width), self.doubles(packed_size(d))
        self.u = self.doubles(d)

    cdef Status step(self) noexcept nogil:
        cdef Py_ssize_t c
        self.state.large_likelihood = 0
        if not self.n_places or not self.state.choose(LARGE):
            return OK
        if self.state.warming:
            memcpy(self.base.mean, self.state.base.mean, self.d * sizeof(double))
            memcpy(self.base.precision, self.state.base.precision, self.d * sizeof(double))
        if not 0 < self.cycle.left < SHIFTS:
            self.cycle.left = SHIFTS - 1
        cdef int64_t n_older = self.cycle.n_batches
        cdef Status status = self._renew()
        if status != OK:
            return status
        for c in range(self.state.n_pieces):
            if self.state.chosen[c] and (not self.state.warming or self._judge(c, n_older)):
                self._settle(c, self._place(c))
        self.cycle.left -= 1
        self.state.log_likelihood = NAN
        return OK

    cdef Py_ssize_t _place(self, Py_ssize_t c) noexcept nogil:
        cdef const int32_t* member = self.state.members + self.state.starts[c]
        while not self.state.rows.is_large(member[0]):
            member += 1
        return self.place_of[member[0]]

    cdef double* _entry(self, Py_ssize_t place, Py_ssize_t entry) noexcept nogil:
        return self.entries + (place * SHIFTS + entry) * self.d

    cdef bint _has_batch(self, Py_ssize_t c, Py_ssize_t place) noexcept nogil:
        """Whether proposals are left, and the groups and weights are as this move left them."""
        cdef Py_ssize_t i, d = self.d
        if self.follows[place] or not 1 <= self.batches[place].left < SHIFTS:
            return False
        for i in range(self.state.starts[c], self.state.starts[c + 1]):
            if self.batch_of[self.state.members[i]] != self.batches[place].number:
                return False
        return self.batches[place].n_groups == self.state.counts[c] and not memcmp(
            self._entry(place, PRESENT), self.state.weights + c * d, d * sizeof(double)
        )

    cdef Status _renew(self) noexcept nogil:
        """Give each chosen piece that has no batch one for the rest of the cycle."""
        cdef Py_ssize_t c, i, b, place, width = parameter_width(BATCH, self.d), n_sets = 0
        cdef Batch* batch
        cdef const int32_t* members
        cdef double likelihood
        for c in range(self.state.n_pieces):
            if not self.state.chosen[c] or self._has_batch(c, self._place(c)):
                continue
            place, members = self._place(c), self.state.members + self.state.starts[c]
            if not self._draw_batch(c, place, self.parameters + n_sets * width):
                return SINGULAR
            self.cycle.n_batches += 1
            batch = self.batches + place
            batch.number, batch.n_groups = self.cycle.n_batches, self.state.counts[c]
            for i in range(self.state.counts[c]):
                self.batch_of[members[i]] = self.cycle.n_batches
                self.members[self.starts[n_sets] + i] = members[i]
            self.asked_places[n_sets] = <int32_t>place
            self.starts[n_sets + 1] = self.starts[n_sets] + self.state.counts[c]
            n_sets += 1
        cdef Request request = Request(
            BATCH, 0, n_sets, n_sets, self.starts, self.members, NULL, self.parameters
        )
        if n_sets and self.state.rows.sums(&request, self.sums) != OK:
            return ROWS_FAILED
        for i in range(n_sets):
            batch = self.batches + self.asked_places[i]
            for b in range(<Py_ssize_t>batch.left + 1):
                likelihood = self.sums[i * (1 + SHIFTS)] + self.sums[i * (1 + SHIFTS) + 1 + b]
                batch.likelihoods[b] = likelihood if isfinite(likelihood) else IMPOSSIBLE
        return OK

    cdef bint _draw_batch(self, Py_ssize_t c, Py_ssize_t place, float* parameters) noexcept nogil:
        """Write a batch's entries, and ask for them as shifts of the Gaussian's mean."""
        cdef Py_ssize_t a, b, d = self.d
        cdef bint is_single = self.follows[place] and not self.state.warming
        cdef Py_ssize_t size = 1 if is_single else self.cycle.left
        cdef const Base* base = &self.state.base if self.follows[place] else &self.base
        cdef double* mean = self.pooled
        cdef double* w
        self.state.pool(c, self.sites.by_group, self.sites.width, self.sites.width, self.pooled)
        if not condition(base, self.pooled + d, self.factor):
            return False
        whiten(base, self.factor, self.pooled, self.u)
        memcpy(mean, self.u, d * sizeof(double))
        solve_upper(self.factor, d, mean)
        for a in range(d):
            parameters[a] = <float>mean[a]
        memcpy(self._entry(place, PRESENT), self.state.weights + c * d, d * sizeof(double))
        memset(parameters + d, 0, SHIFTS * d * sizeof(float))
        for b in range(size + 1):
            w = self._entry(place, b)
            if b != PRESENT:
                self._propose(w)
            self.batches[place].densities[b] = self._log_density(w)
            for a in range(d):
                parameters[(1 + b) * d + a] = <float>(w[a] - parameters[a])
        self.batches[place].left, parameters[(1 + SHIFTS) * d] = size, size + 1
        return True

    cdef void _propose(self, double* w) noexcept nogil:
        cdef double spread = 1
        cdef Py_ssize_t a
        if uniform(self.state.stream) < TAIL_SHARE:
            spread = sqrt(TAIL_DEGREES / (2 * gamma(self.state.stream, TAIL_DEGREES / 2)))
        for a in range(self.d):
            w[a] = self.u[a] + spread * normal(self.state.stream)
        solve_upper(self.factor, self.d, w)

    cdef double _log_density(self, const double* w) noexcept nogil:
        cdef double square = square_distance(self.factor, self.d, self.u, w)
        cdef double body = -0.5 * square, tail = (
            self.tail_constant - 0.5 * (TAIL_DEGREES + self.d) * log1p(square / TAIL_DEGREES)
        )
        return max(body, tail) + log1p(exp(-fabs(body - tail)))

    cdef double _log_ratio(self, Py_ssize_t place, Py_ssize_t entry) noexcept nogil:
        return (
            log_base_density(&self.state.base, self._entry(place, entry))
            + self.batches[place].likelihoods[entry] - self.batches[place].densities[entry]
        )

    cdef void _settle(self, Py_ssize_t c, Py_ssize_t place) noexcept nogil:
        cdef Batch* batch = self.batches + place
        cdef Py_ssize_t turn = <Py_ssize_t>batch.left, size = self.d * sizeof(double)
        cdef double drop = self._log_ratio(place, PRESENT) - self._log_ratio(place, turn)
        batch.left -= 1
        if self.count(drop < exponential(self.state.stream)):
            memcpy(self._entry(place, PRESENT), self._entry(place, turn), size)
            memcpy(self.state.weights + c * self.d, self._entry(place, turn), size)
            batch.likelihoods[PRESENT] = batch.likelihoods[turn]
            batch.densities[PRESENT] = batch.densities[turn]
        self.state.large_likelihood += batch.likelihoods[PRESENT]

    cdef bint _judge(self, Py_ssize_t c, int64_t n_older) noexcept nogil:
        """Look ahead in a batch, as only warm-up may, and return whether to keep its piece."""
        cdef Py_ssize_t i, place = self._place(c)
        if not self._effective_share(place) < self.least_share:
            return True
        if self.batches[place].number <= n_older:  # it did well under an earlier base measure
            self.follows[place] = True
            return True
        for i in range(self.state.starts[c], self.state.starts[c + 1]):
            if self.state.trusted[self.state.members[i]] == IN_BATCHES:
                self.state.trusted[self.state.members[i]] = True
        return False

    cdef double _effective_share(self, Py_ssize_t place) noexcept nogil:
        """The effective sample size of what is left of a batch, as a share of its size."""
        cdef double ratios[SHIFTS]
        cdef double highest = -INFINITY, total = 0, squares = 0
        cdef Py_ssize_t b, count = <Py_ssize_t>self.batches[place].left + 1
        if count < SHIFTS // 2:  # too few to judge by
            return 1
        for b in range(count):
            ratios[b] = self._log_ratio(place, b)
            highest = max(highest, ratios[b])
        for b in range(count):
            ratios[b] = exp(ratios[b] - highest)
            total, squares = total + ratios[b], squares + ratios[b] ** 2
        return total ** 2 / (count * squares)
