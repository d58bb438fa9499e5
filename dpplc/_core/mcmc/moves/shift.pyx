"""Moves the base measure's mean μ, and takes each piece along as far as its rows allow.

Given the pieces, μ can hardly move in a column whose scale is narrow, and not at all in a shared
one. Here each piece's offset from μ is held as the noise of its site's map (see ``elimination``),
so μ moves nearly as if the pieces were integrated out.

The proposal is a Langevin step that a Gaussian of the sites' curvature always accepts. Whitened by
that curvature it is h · gradient + √(h (2 − h)) · ε, and h = 1 is a Newton step and a fresh draw.

Where a level's rows are all of one class, they bound its μ on one side only, and the sites make
that step far too short. So a column with a large μ may then have it multiplied by a log-normal
factor, together with its prior's scale. The others follow by their regression on it in the sites.
"""

from libc.math cimport exp, expm1, isfinite, log, sqrt
from libc.string cimport memcpy, memset

from dpplc._core.kernels.cholesky cimport add, dot, solve_lower, solve_upper
from dpplc._core.kernels.gaussian cimport Base, condition, log_base_density, renew_constant, whiten
from dpplc._core.kernels.rowpass cimport GRADIENT
from dpplc._core.kernels.streams cimport exponential, normal, uniform
from dpplc._core.mcmc.elimination cimport (
    Offsets,
    eliminate,
    from_noise,
    map_size,
    pull_back,
    to_noise,
    work_size,
)
from dpplc._core.mcmc.moves.base_measure cimport BaseMeasure
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED, Status
from dpplc._core.mcmc.scales cimport LogNormal, column_prior, log_prior
from dpplc._core.mcmc.sites cimport Sites
from dpplc._core.mcmc.state cimport ALL, LARGE, Move

cdef double WANTED_ACCEPTANCE = 0.6
cdef double TUNING_RATE = 0.25
cdef double LARGE_MEAN = 4  # one so large is multiplied in half of the sweeps; Φ is flat by then
cdef double FACTOR_SPREAD = 0.7  # in logs


cdef struct Point:
    double* mean
    double* weights  # by piece
    double* gradient  # whitened
    double log_likelihood, log_posterior


cdef class Shift(Move):
    cdef Sites sites
    cdef BaseMeasure measure
    cdef Offsets offsets
    cdef Base prior  # of μ
    cdef Point present, proposal
    cdef double* log_step
    cdef double* site  # on μ; then its shift, and the factor of its precision with the prior's
    cdef double* change
    cdef double* work
    # By piece.
    cdef double* maps
    cdef double* noise
    cdef double* sums

    def __init__(self, Sites sites not None, BaseMeasure measure not None):
        super().__init__(sites.state)
        cdef Py_ssize_t a, d = sites.d, n_groups = sites.state.n_groups
        self.sites, self.measure = sites, measure
        self.offsets = Offsets(
            d, d, self.ints(d), self.state.base.precision, self.doubles(work_size(d))
        )
        for a in range(d):
            self.offsets.columns[a] = <int>a
        self.prior = Base(d, self.doubles(d), self.doubles(d), 0)
        self.present = Point(self.state.base.mean, self.state.weights, self.doubles(d), 0, 0)
        self.proposal = Point(self.doubles(d), self.doubles(n_groups * d), self.doubles(d), 0, 0)
        self.log_step, self.site = self.doubles(1, "shift_log_step"), self.doubles(sites.width)
        self.change, self.work = self.doubles(d), self.doubles(sites.width)
        self.maps = self.doubles(n_groups * map_size(&self.offsets))
        self.noise, self.sums = self.doubles(n_groups * d), self.doubles(n_groups * (1 + d))

    def climb(self):
        """Put μ at its mode under the sites, and leave the pieces to be drawn. This is a start."""
        with nogil:
            if self._eliminate():
                whiten(&self.prior, self.site + self.state.d, self.site, self.state.base.mean)
                solve_upper(self.site + self.state.d, self.state.d, self.state.base.mean)
                renew_constant(&self.state.base)

    cdef Status step(self) noexcept nogil:
        cdef Py_ssize_t a, c, d = self.state.d
        cdef double step = exp(self.log_step[0]), spread = sqrt(step * (2 - step))
        cdef double noise, back, log_ratio = 0
        # Large pieces pin themselves, so μ loses nothing by being drawn given them.
        if self.state.choose(LARGE) or not self._eliminate():
            return OK
        for c in range(self.state.n_pieces):
            for a in range(d):
                self.change[a] = self.present.weights[c * d + a] - self.present.mean[a]
            to_noise(
                &self.offsets, self._map(c), self.present.mean, self.change, self.noise + c * d
            )
        self.state.choose(ALL)
        if self._weigh(&self.present) != OK:
            return ROWS_FAILED
        for a in range(d):
            noise = normal(self.state.stream)
            self.change[a] = step * self.present.gradient[a] + spread * noise
            log_ratio += 0.5 * noise * noise
        self._propose()
        if self._weigh(&self.proposal) != OK:
            return ROWS_FAILED
        for a in range(d):
            back = (self.change[a] + step * self.proposal.gradient[a]) / spread
            log_ratio -= 0.5 * back * back
        cdef bint accepted = self.count(self._settle(log_ratio))
        if self.state.warming:
            self.log_step[0] += TUNING_RATE * (accepted - WANTED_ACCEPTANCE)
            self.log_step[0] = max(min(self.log_step[0], 0), log(1e-3))
        return self._multiply()

    cdef Status _multiply(self) noexcept nogil:
        """Choose a column with a chance in proportion to μ², or else none, and propose a factor."""
        cdef Py_ssize_t a, i, d = self.state.d
        cdef const double* mean = self.present.mean
        cdef double total = LARGE_MEAN ** 2 + dot(mean, mean, d)
        cdef double lot = total * uniform(self.state.stream)
        for a in range(d):
            lot -= mean[a] ** 2
            if lot < 0:
                break
        else:
            return OK
        cdef double log_g = FACTOR_SPREAD * normal(self.state.stream)
        memset(self.change, 0, d * sizeof(double))
        self.change[a] = 1
        solve_lower(self.site + d, d, self.change)
        cdef double length = mean[a] * expm1(log_g) / dot(self.change, self.change, d)
        for i in range(d):
            self.change[i] *= length
        self._propose()
        # The chance of choosing the column again, and the Jacobian.
        cdef double log_ratio = 3 * log_g + log(
            total / (LARGE_MEAN ** 2 + dot(self.proposal.mean, self.proposal.mean, d))
        )
        cdef LogNormal prior = column_prior(&self.measure.mean_scales, a)
        cdef double* log_scale = self.measure.mean_scales.logs + a
        cdef double growth = log_g if prior.spread else 0
        log_ratio += log_prior(prior, log_scale[0] + growth) - log_prior(prior, log_scale[0])
        log_ratio -= growth  # from the constant of μ's prior
        self.prior.precision[a] *= exp(-2 * growth)
        if self._weigh(&self.proposal) != OK:
            return ROWS_FAILED
        if self._settle(log_ratio):
            log_scale[0] += growth
        return OK

    cdef double* _map(self, Py_ssize_t piece) noexcept nogil:
        return self.maps + piece * map_size(&self.offsets)

    cdef bint _eliminate(self) noexcept nogil:
        """Integrate each piece out of its site, and factor their sum. False if it is singular."""
        cdef Py_ssize_t a, c, d = self.state.d, width = self.sites.width
        memset(self.site, 0, width * sizeof(double))
        for c in range(self.state.n_pieces):
            self.state.pool(c, self.sites.by_group, width, width, self.work)
            eliminate(&self.offsets, self.work, self._map(c))
            add(self.site, self.site, self.work, width)
        for a in range(d):
            self.prior.precision[a] = 1 / self.measure.mean_scale(a) ** 2
        return condition(&self.prior, self.site + d, self.site + d)

    cdef void _propose(self) noexcept nogil:
        cdef Py_ssize_t c, d = self.state.d
        memcpy(self.work, self.change, d * sizeof(double))
        solve_upper(self.site + d, d, self.work)
        add(self.proposal.mean, self.present.mean, self.work, d)
        for c in range(self.state.n_pieces):
            from_noise(
                &self.offsets, self._map(c), self.proposal.mean, self.noise + c * d,
                self.proposal.weights + c * d,
            )

    cdef Status _weigh(self, Point* point) noexcept nogil:
        """Fill in a point from its mean and its weights."""
        cdef Py_ssize_t a, c, d = self.state.d
        cdef double* sums
        cdef const double* w
        if self.state.sum_by_piece(GRADIENT, point.weights, self.sums) != OK:
            return ROWS_FAILED
        point.log_likelihood, point.log_posterior = 0, log_base_density(&self.prior, point.mean)
        for a in range(d):
            point.gradient[a] = -self.prior.precision[a] * point.mean[a]
        for c in range(self.state.n_pieces):
            sums, w = self.sums + c * (1 + d), point.weights + c * d
            point.log_likelihood += sums[0]
            for a in range(d):
                point.log_posterior -= 0.5 * self.offsets.precision[a] * (w[a] - point.mean[a]) ** 2
            pull_back(&self.offsets, self._map(c), point.mean, w, sums + 1)
            add(point.gradient, point.gradient, sums + 1, d)
        point.log_posterior += point.log_likelihood
        solve_lower(self.site + d, d, point.gradient)
        return OK

    cdef bint _settle(self, double log_ratio) noexcept nogil:
        """Perhaps take the proposal, given the log ratio of all but the two posteriors."""
        cdef Py_ssize_t size = self.state.d * sizeof(double)
        log_ratio += self.proposal.log_posterior - self.present.log_posterior
        cdef bint accepted = isfinite(log_ratio) and -log_ratio < exponential(self.state.stream)
        if accepted:
            memcpy(self.present.mean, self.proposal.mean, size)
            memcpy(self.present.weights, self.proposal.weights, self.state.n_pieces * size)
            renew_constant(&self.state.base)
            self.present.log_likelihood = self.proposal.log_likelihood
            self.present.log_posterior = self.proposal.log_posterior
        self.state.log_likelihood = self.present.log_likelihood
        return accepted
