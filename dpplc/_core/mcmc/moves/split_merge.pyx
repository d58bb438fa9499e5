"""Splits a piece in two, or merges two, with z integrated out and new weights proposed.

Two groups are picked. If they share a piece it is split into A and B around them; if not, their
pieces A and B are merged, and both log ratios below are negated.

1. The other members go to a side, in random order, by size times the sites' evidence (Dahl, 2003)
   or, one time in ten, by size alone. Q is the chance of this split, and U its chance by size,
   which is also the Dirichlet process's Γ(|A|)Γ(|B|)/Γ(|A| + |B|).
2. A screen that reads no rows: s = log[λU·Z_A·Z_B / (Q·Z_AB)], damped, with Z the sites'
   evidence. The move goes on with probability min(1, eˢ).
3. A, B and AB each get a Gaussian q from their sites, which some proposals refine by
   expectation propagation. It never depends on the chain's weights, so the reverse finds it too.
4. With f = prior · likelihood / q, accept on log[λU·f_A·f_B / (Q·f_AB)] − s.
"""

from libc.math cimport INFINITY, copysign, exp, fabs, isfinite, log, log1p
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from dpplc._core.kernels.cholesky cimport add
from dpplc._core.kernels.gaussian cimport square_distance
from dpplc._core.mcmc.partners cimport Partners
from dpplc._core.kernels.rowpass cimport LIKELIHOOD, SITES, STRIP, Kind
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED, Request, Status
from dpplc._core.mcmc.sites cimport Sites
from dpplc._core.mcmc.state cimport Move
from dpplc._core.kernels.streams cimport below, exponential, uniform

cdef enum:
    A = 0
    B = 1
    AB = 2

cdef double BY_SIZE = 0.1
cdef double TRUSTED_SCREEN = 3
cdef double REFITTED = 0.5  # the share of proposals; the rest take the sites as they are
cdef double TRUSTED_REFITTED = 0.1  # if most of the groups in hand are trusted
cdef int MOST_REFITS = 5
cdef double SETTLED = 0.1  # squared standard deviations that a refitted mean may still move
# A move accepted by this much shows that the chain is still on its way, and earns its cost back
# many times over.
cdef double DECISIVE = 5
cdef double REWARD = 20
cdef double LEAST_RATE = 0.1


cdef struct Budget:
    double credit  # in processor cycles, as estimated from sizes: a clock would not be repeatable
    double rate  # proposals a sweep
    double leaning  # sweeps left in which merges are favoured


cdef inline double _log_sum(double a, double b) noexcept nogil:
    return max(a, b) + log1p(exp(-fabs(a - b)))


cdef class SplitMerge(Move):
    """For its first ``leaning_sweeps`` of warm-up, the move favours merges, less and less.

    With few rows a column, several groups can belong together although every pair of them is
    better apart. A chain is slow to cross that gap, and quick to undo a wrong merge.

    Warm-up spends ``work_share`` of the other moves' work here, and so sets the rate of proposals.
    """

    cdef Sites sites
    cdef Partners partners
    cdef Py_ssize_t d, width
    cdef Budget* budget
    cdef double work_share, lean_a_sweep, all_rows, factor_cost, row_cost, site_row_cost
    # The proposal in hand.
    cdef bint splitting
    cdef Py_ssize_t pieces[2]
    cdef Py_ssize_t counts[2]
    cdef int32_t* order  # the two picked groups, then the other members
    cdef int32_t* side_of  # by group
    cdef int64_t starts[4]
    cdef int32_t* members
    cdef double set_rows
    # For A, B and AB.
    cdef double* pooled
    cdef double* trials
    cdef double* weights
    cdef double* sums
    cdef float* parameters

    def __init__(self, Partners partners not None, double leaning_sweeps, double work_share):
        cdef Sites sites = partners.sites
        super().__init__(sites.state)
        cdef Py_ssize_t j, d = sites.d, n_groups = sites.state.n_groups
        self.sites, self.partners, self.d, self.width = sites, partners, d, sites.width
        self.budget = <Budget*>self.doubles(3, "split_merge_budget")
        self.budget.rate, self.budget.leaning = 1, leaning_sweeps
        self.work_share = work_share
        self.lean_a_sweep = min(d / 4.0, 15) / max(leaning_sweeps, 1)
        for j in range(n_groups):
            self.all_rows += self._rows_of(j)
        self.factor_cost = 200 + 70 * d + d ** 3 / 40.0
        self.row_cost, self.site_row_cost = 3 + d / 4.0, 15 + d * d / 10.0
        self.order, self.side_of = self.ints(n_groups), self.ints(n_groups)
        self.members = self.ints(2 * n_groups)
        self.pooled, self.trials = self.doubles(3 * self.width), self.doubles(2 * self.width)
        self.weights, self.sums = self.doubles(3 * d), self.doubles(3 * (1 + self.width))
        self.parameters = self.floats(3 * self.width)

    cdef double _rows_of(self, Py_ssize_t group) noexcept nogil:
        return self.state.rows.sizes[group] + STRIP // 2

    cdef Status step(self) noexcept nogil:
        cdef Py_ssize_t n_groups = self.state.n_groups, made = 0, wanted = 4 * n_groups
        cdef double share
        if n_groups == 1:
            return OK
        if self.state.warming:
            share = self.work_share * (3 if self.budget.leaning else 1)
            self.budget.credit = min(self.budget.credit, 0) + share * (
                8 * self.all_rows * self.row_cost
                + (4 * self.state.n_pieces + 0.5 * n_groups) * self.factor_cost
            )
        else:
            wanted = <Py_ssize_t>(min(wanted, self.budget.rate) + uniform(self.state.stream))
        while made < wanted and (not self.state.warming or self.budget.credit > 0):
            if self._propose() != OK or self.state.rows.cancelled:
                return ROWS_FAILED
            made += 1
        if self.state.warming:
            self.budget.leaning = max(self.budget.leaning - 1, 0)
            self.budget.rate = max(0.95 * self.budget.rate + 0.05 * made, LEAST_RATE)
        return OK

    cdef Status _propose(self) noexcept nogil:
        cdef double log_prior, screen, fit = 0, sign, ratio, credit = self.budget.credit
        self._pick()
        sign = 1 if self.splitting else -1
        log_prior = self._choose_sides() + log(self.state.concentration[0])
        log_prior -= self.lean_a_sweep * self.budget.leaning
        add(self._site(AB), self._site(A), self._site(B), self.width)
        screen = log_prior + (
            self._evidence(self._site(A)) + self._evidence(self._site(B))
            - self._evidence(self._site(AB))
        )
        if isfinite(screen):  # the sites can be wrong by a lot
            screen = copysign(min(fabs(screen), TRUSTED_SCREEN - log(self._doubt())), screen)
        if not isfinite(screen) or -sign * screen > exponential(self.state.stream):
            self.count(False)
            return OK
        self._list_sets()
        if self._refit() != OK or self._weigh(&fit) != OK:
            return ROWS_FAILED
        ratio = sign * (log_prior + fit - screen)
        if self.count(isfinite(ratio) and -ratio < exponential(self.state.stream)):
            self._apply()
            if ratio > DECISIVE:
                self.budget.credit += REWARD * (credit - self.budget.credit)
        return OK

    cdef double _doubt(self) noexcept nogil:
        return self.state.doubt(self.order[A]) * self.state.doubt(self.order[B])

    cdef double* _site(self, Py_ssize_t side) noexcept nogil:
        return self.pooled + side * self.width

    cdef double _evidence(self, const double* site) noexcept nogil:
        self.budget.credit -= self.factor_cost
        return self.sites.evidence(site)

    cdef void _pick(self) noexcept nogil:
        """Pick two groups, and shuffle their pieces' other members in behind them."""
        cdef Py_ssize_t side, i, j, piece, count = 2
        self.partners.pick(self.order)
        for side in range(2):
            self.pieces[side] = self.state.piece_of[self.order[side]]
        self.splitting = self.pieces[A] == self.pieces[B]
        for side in range(1 if self.splitting else 2):
            piece = self.pieces[side]
            for i in range(self.state.starts[piece], self.state.starts[piece + 1]):
                if self.order[A] != self.state.members[i] != self.order[B]:
                    j = 2 + below(self.state.stream, count - 1)
                    self.order[count] = self.order[j]
                    self.order[j] = self.state.members[i]
                    count += 1
        self.starts[AB] = count

    cdef double _choose_sides(self) noexcept nogil:
        """Draw the split, or follow the present one, and return log U/Q."""
        cdef bint by_size = uniform(self.state.stream) < BY_SIZE
        cdef double evidences[2]
        cdef double tried[2]
        cdef double odds, chance, log_by_size = 0, log_by_fit = 0
        cdef Py_ssize_t i, j, side, width = self.width
        for side in range(2):
            memcpy(self._site(side), self.sites.of(self.order[side]), width * sizeof(double))
            self.side_of[self.order[side]], self.counts[side] = <int32_t>side, 1
            evidences[side] = self._evidence(self._site(side)) if self.starts[AB] > 2 else 0
        for i in range(2, self.starts[AB]):
            j = self.order[i]
            for side in range(2):
                add(self.trials + side * width, self._site(side), self.sites.of(j), width)
                tried[side] = self._evidence(self.trials + side * width)
            odds = log(<double>self.counts[B] / self.counts[A]) + (
                (tried[B] - evidences[B]) - (tried[A] - evidences[A])
            )
            if self.splitting:
                chance = <double>self.counts[B] / i if by_size else 1 / (1 + exp(-odds))
                side = uniform(self.state.stream) < chance
            else:
                side = self.state.piece_of[j] == self.pieces[B]
            log_by_size += log(<double>self.counts[side] / i)
            log_by_fit -= _log_sum(0, -odds if side == B else odds)
            memcpy(self._site(side), self.trials + side * width, width * sizeof(double))
            evidences[side], self.side_of[j] = tried[side], <int32_t>side
            self.counts[side] += 1
        return log_by_size - _log_sum(log(1 - BY_SIZE) + log_by_fit, log(BY_SIZE) + log_by_size)

    cdef void _list_sets(self) noexcept nogil:
        cdef Py_ssize_t i, j, total = self.starts[AB]
        cdef Py_ssize_t ends[2]
        ends[A], ends[B], self.set_rows = 0, self.counts[A], 0
        self.starts[B], self.starts[3] = self.counts[A], 2 * total
        for i in range(total):
            j = self.order[i]
            self.members[ends[self.side_of[j]]] = self.members[total + i] = <int32_t>j
            ends[self.side_of[j]] += 1
            self.set_rows += 2 * self._rows_of(j)

    cdef Status _ask(self, Kind kind, double row_cost) noexcept nogil:
        cdef Request request = Request(
            kind, 0, 3, 3, &self.starts[0], self.members, NULL, self.parameters
        )
        # However few its rows, a request is a round trip if they are on other machines.
        self.budget.credit -= self.set_rows * row_cost + 0.25 * self.all_rows * self.row_cost
        return self.state.rows.sums(&request, self.sums)

    cdef Status _refit(self) noexcept nogil:
        """Refine the three pooled sites on their own rows, until their means settle."""
        cdef Py_ssize_t a, s, refit, d = self.d, width = self.width
        cdef Py_ssize_t n_trusted = 0
        cdef double moved
        if self.sites.is_marginal:
            return OK
        for a in range(self.starts[AB]):
            n_trusted += self.state.trusted[self.order[a]] != 0
        cdef double share = TRUSTED_REFITTED if 2 * n_trusted > self.starts[AB] else REFITTED
        share *= self._doubt()
        for refit in range(MOST_REFITS if uniform(self.state.stream) < share else 0):
            moved = 0 if refit else INFINITY
            for s in range(3):
                if self._evidence(self._site(s)) == -INFINITY:
                    return OK
                for a in range(d):
                    self.weights[a] = self.parameters[s * width + a]
                if refit:
                    moved = max(
                        moved, square_distance(self.sites.factor, d, self.sites.u, self.weights)
                    )
                self.sites.describe(SITES, self.parameters + s * width)
                self.budget.credit -= 2 * self.factor_cost
            if moved < SETTLED:
                break
            if self._ask(SITES, self.site_row_cost) != OK:
                return ROWS_FAILED
            for s in range(3):
                self.sites.absorb(
                    self._site(s), self.sums + s * (1 + width), self.parameters + s * width, SITES
                )
        return OK

    cdef Status _weigh(self, double* fit) noexcept nogil:
        """Draw the new weights, and add log(f_A·f_B/f_AB) to ``fit``."""
        cdef Py_ssize_t a, s, d = self.d
        cdef double* w
        for s in range(3):
            w = self.weights + s * d
            if self._evidence(self._site(s)) == -INFINITY:
                fit[0] = INFINITY
                return OK
            if self.splitting == (s != AB):
                self.sites.propose(w)
            else:
                memcpy(w, self.state.weights + self.pieces[s % 2] * d, d * sizeof(double))
            fit[0] += (-1 if s == AB else 1) * self.sites.log_prior_over_proposal(w)
            for a in range(d):
                self.parameters[s * d + a] = <float>w[a]
        if self._ask(LIKELIHOOD, self.row_cost) != OK:
            return ROWS_FAILED
        fit[0] += self.sums[A] + self.sums[B] - self.sums[AB]
        return OK

    cdef void _apply(self) noexcept nogil:
        cdef Py_ssize_t i, d = self.d, size = self.d * sizeof(double)
        cdef Py_ssize_t source = B if self.splitting else AB
        cdef Py_ssize_t target = self.state.open_piece() if self.splitting else self.pieces[A]
        for i in range(self.starts[B], self.starts[AB]):
            self.state.piece_of[self.members[i]] = <int32_t>target
        memcpy(self.state.weights + self.pieces[A] * d, self.weights + A * d, size)
        memcpy(self.state.weights + target * d, self.weights + source * d, size)
        self.state.tidy()
