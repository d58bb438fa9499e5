"""Gaussian stand-ins exp(hᵀw − ½ wᵀPw) for each group's likelihood, by expectation propagation.

Sites only shape proposals, so their errors cost speed and never accuracy. A site is good
near the weights at which it was fitted, so each group has two: one fitted within its piece, and
one fitted alone. Both are refitted during warm-up, and are fixed from then on.
"""

from libc.math cimport INFINITY
from libc.string cimport memcpy

from dpplc._core.kernels.cholesky cimport dot, invert, packed_size, solve_upper
from dpplc._core.kernels.gaussian cimport (
    condition,
    draw_weights,
    log_base_density,
    log_density,
    square_distance,
    whiten,
)
from dpplc._core.kernels.rowpass cimport SUBSAMPLE, SUBSAMPLE_STEP, LAPLACE, SITES, parameter_width
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED, SINGULAR

cdef double DAMPING = 0.8
cdef double LARGE_SETTLED = 0.1  # the least ``settled`` for a large group
cdef Py_ssize_t BATCH_DOUBLES = 2**21
# P is summed in float32. This much more on its diagonal keeps it positive semi-definite.
cdef double JITTER = 5e-7


cdef class Sites(Workspace):
    def __init__(self, State state not None):
        self.state, self.rows, self.d = state, state.rows, state.d
        self.width = state.d + packed_size(state.d)
        self.by_group = self.doubles(state.n_groups * self.width, "sites")
        self.alone = self.doubles(state.n_groups * self.width, "sites_alone")
        self.by_piece = self.doubles(state.n_groups * self.width)
        self.factor, self.u = self.doubles(packed_size(state.d)), self.doubles(state.d)
        self._pooled, self._work = self.doubles(self.width), self.doubles(state.d)
        self._batch = min(state.n_groups, 1 + BATCH_DOUBLES // self.width)
        self._sums = self.doubles(self._batch * (1 + self.width))
        self._parameters = self.floats(self._batch * self.width)
        self._parameter_of, self._members = self.ints(self._batch), self.ints(self._batch)
        self._fitted_at = self.doubles(2 * state.n_groups * state.d, "sites_fitted_at")
        self._fitted_by = self.ints(2 * state.n_groups, "sites_fitted_by")

    cdef double* of(self, Py_ssize_t group) noexcept nogil:
        return self.by_group + group * self.width

    cdef double* lone(self, Py_ssize_t group) noexcept nogil:
        return self.alone + group * self.width

    cdef double evidence(self, const double* site) noexcept nogil:
        """The log evidence of a site or a sum of sites; −∞ if it is singular."""
        if not condition(&self.state.base, site + self.d, self.factor):
            return -INFINITY
        return whiten(&self.state.base, self.factor, site, self.u)

    cdef double lone_evidence(self, Py_ssize_t group) noexcept nogil:
        return self.evidence(self.lone(group))

    cdef double piece_evidence(self, Py_ssize_t piece) noexcept nogil:
        if self.state.counts[piece] == 1:
            return self.evidence(self.of(self.state.members[self.state.starts[piece]]))
        self.state.pool(piece, self.by_group, self.width, self.width, self._pooled)
        return self.evidence(self._pooled)

    cdef void propose(self, double* w) noexcept nogil:
        """Draw from the last Gaussian."""
        draw_weights(self.state.stream, self.factor, self.d, self.u, w)

    cdef double log_prior_over_proposal(self, const double* w) noexcept nogil:
        return log_base_density(&self.state.base, w) - log_density(self.factor, self.d, self.u, w)

    cdef const double* mean(self) noexcept nogil:
        """The last Gaussian's mean, until the next call of a method."""
        memcpy(self._work, self.u, self.d * sizeof(double))
        solve_upper(self.factor, self.d, self._work)
        return self._work

    cdef void describe(self, Kind kind, float* parameters) noexcept nogil:
        """Write the last Gaussian as the parameters of a LAPLACE or a SITES request."""
        cdef const double* mean = self.mean()
        cdef Py_ssize_t a
        for a in range(self.d):
            parameters[a] = <float>mean[a]
        if kind == SITES:
            invert(self.factor, self.d, parameters + self.d, self._work)

    cdef void absorb(self, double* site, double* sums, const float* mean, Kind kind) noexcept nogil:
        """Update a site from the answer to a LAPLACE or a SITES request, made at ``mean``."""
        cdef Py_ssize_t a, b, d = self.d
        cdef double* fresh = sums + 1
        cdef double* column = fresh + d
        cdef double entry, share = DAMPING if kind == SITES else 1
        for a in range(d):
            self._work[a] = mean[a]
        for a in range(d):  # h = gradient + P · mean
            column[0] *= 1 + JITTER
            fresh[a] += dot(column, self._work + a, d - a)
            entry = mean[a]
            for b in range(1, d - a):
                fresh[a + b] += column[b] * entry
            column += d - a
        for a in range(self.width):
            site[a] += share * (fresh[a] - site[a])

    cdef bint _fit_alone(self, Py_ssize_t group) noexcept nogil:
        """Find the Gaussian at which a site in ``alone`` is refitted. False if it is singular."""
        return self.lone_evidence(group) > -INFINITY

    cdef Status _refit(self, Kind kind, bint alone, double settled) noexcept nogil:
        cdef Py_ssize_t i, j, piece, factored = -1, described = -1
        cdef Py_ssize_t width = parameter_width(kind, self.d)
        cdef Request request = Request(
            kind, 0, 0, 0, self.state.each_start, self._members, self._parameter_of,
            self._parameters,
        )
        cdef Py_ssize_t worth_sampling = SUBSAMPLE_STEP * self.state.rows.many_rows // 2
        for i in range(self.state.n_groups):
            j = self.state.members[i]
            if kind == SUBSAMPLE and self.state.rows.sizes[j] < worth_sampling:
                continue
            piece = j if alone else self.state.piece_of[j]
            if piece != factored:
                if not (self._fit_alone(j) if alone else self.piece_evidence(piece) > -INFINITY):
                    return SINGULAR
                factored = piece
            if self._is_settled(j, kind, alone, settled):
                continue
            if piece != described:
                self.describe(kind, self._parameters + request.n_parameters * width)
                request.n_parameters, described = request.n_parameters + 1, piece
            self._members[request.n_sets] = <int32_t>j
            self._parameter_of[request.n_sets] = <int32_t>request.n_parameters - 1
            request.n_sets += 1
            if request.n_sets == self._batch:
                if self._fit_batch(&request, alone) != OK:
                    return ROWS_FAILED
                request.n_sets, request.n_parameters, described = 0, 0, -1
        return self._fit_batch(&request, alone) if request.n_sets else OK

    cdef bint _is_settled(self, Py_ssize_t j, Kind kind, bint alone, double settled) noexcept nogil:
        """Whether a group's site was fitted near enough to the last Gaussian's mean."""
        cdef Py_ssize_t d = self.d, site = alone * self.state.n_groups + j
        if self.state.rows.is_large(j) and self._fitted_by[site] == <int32_t>kind:
            settled = max(settled, LARGE_SETTLED)
        return square_distance(self.factor, d, self.u, self._fitted_at + site * d) < settled

    cdef Status _fit_batch(self, const Request* request, bint alone) noexcept nogil:
        cdef double* sites = self.alone if alone else self.by_group
        cdef Py_ssize_t first = alone * self.state.n_groups
        cdef Py_ssize_t a, i, j, width = parameter_width(request.kind, self.d)
        cdef const float* mean
        if self.rows.sums(request, self._sums) != OK:
            return ROWS_FAILED
        for i in range(request.n_sets):
            j, mean = self._members[i], self._parameters + self._parameter_of[i] * width
            self.absorb(
                sites + j * self.width, self._sums + i * (1 + self.width), mean, request.kind
            )
            for a in range(self.d):
                self._fitted_at[(first + j) * self.d + a] = mean[a]
            self._fitted_by[first + j] = request.kind
        return OK

    def refit(self, *, bint alone, bint newton=False, double settled=0):
        """Take one damped step of expectation propagation, or one Newton step. Return a status.

        A group is passed over if its piece's mean has moved less than ``settled`` squared standard
        deviations since the last step.
        """
        cdef Status status
        with nogil:
            status = self._refit(LAPLACE if newton else SITES, alone, settled)
        return status

    def fit_on_subsample(self, double settled):
        """As a Newton ``refit``, but of the largest groups alone, and on a sample of their rows."""
        cdef Status status
        with nogil:
            status = self._refit(SUBSAMPLE, False, settled)
        return status

    def copy_to_alone(self):
        """While every group is apart, its two sites are the same."""
        memcpy(self.alone, self.by_group, self.state.n_groups * self.width * sizeof(double))

    def total_evidence(self):
        """The log evidence of the present partition, as the sites see it."""
        cdef double total = 0
        cdef Py_ssize_t c
        with nogil:
            for c in range(self.state.n_pieces):
                total += self.piece_evidence(c)
        return total

    def draw_pieces(self):
        """Give each piece weights from its Gaussian. This is a start, not a valid move."""
        cdef Py_ssize_t c
        with nogil:
            for c in range(self.state.n_pieces):
                if self.piece_evidence(c) > -INFINITY:
                    self.propose(self.state.weights + c * self.d)
