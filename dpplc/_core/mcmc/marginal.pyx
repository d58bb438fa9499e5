"""Random effects as the moves on the pieces see them: rows and sites, with u all but gone.

A group's weights are w = θ + u, where θ is its piece's and u ~ N(0, diag(τ²)) is its *deviation*.
The chain holds u as the noise of the map in ``elimination``. Given that noise and τ, the model is
the one without random effects, in which a group's log likelihood at θ is

    Σ log Φ(wᵀa) + log N(w − θ; 0, τ²)        where w = map(θ, noise)

So the moves on the pieces run unchanged, and a group that changes piece keeps its fit to its rows.

Given z, the site (b_j, S_j) is exact. A request for z therefore makes that the group's site,
answers with the sums for θ, and draws the noise afresh, which is then a draw of u given any θ.
"""

import numpy as np

from libc.math cimport INFINITY, exp
from libc.string cimport memcpy, memset

from dpplc._core.kernels.cholesky cimport add, packed_size
from dpplc._core.kernels.gaussian cimport Base, condition, whiten
from dpplc._core.kernels.rowpass cimport GRADIENT, GRAM, LATENT, PANEL, STRIP, sum_width
from dpplc._core.kernels.streams cimport Stream, normal, seed_stream
from dpplc._core.mcmc.elimination cimport (
    eliminate,
    from_noise,
    map_size,
    panel_from_noise,
    pull_back,
    to_noise,
)
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED
from dpplc._core.mcmc.scales cimport centre_scales, log_normal
from dpplc._core.mcmc.sites cimport Sites
from dpplc._core.mcmc.state cimport State

cdef Py_ssize_t MOST_PANELS = 2048  # in one request
cdef uint64_t NOISE_STREAM = 2**63  # past those of a request's blocks of rows


cdef class MarginalRows(Rows):
    """Answers for LIKELIHOOD, PANEL, GRADIENT, LATENT and GRAM, given its ``MarginalSites``."""

    def __init__(self, Rows rows not None, prior):
        cdef Py_ssize_t i, d = rows.d, n_groups = rows.n_groups, count = len(prior.random)
        sizes = np.array([rows.sizes[i] for i in range(n_groups)], np.int64)
        super().__init__(sizes, d, rows.extras)
        self.rows, self.width = rows, d + packed_size(d)
        self.scales = Scales(
            d, d - (prior.intercept is not None), log_normal(prior.deviation_slopes),
            log_normal(prior.deviation_intercept if prior.intercept else None),
            prior.deviation_spread, self.ints(d), self.doubles(d + 1, "log_deviation_scales"),
        )
        centre_scales(&self.scales)
        self.deviations = Offsets(d, count, self.ints(count), self.doubles(d), self.doubles(d * d))
        for i in range(count):
            self.deviations.columns[i] = prior.random[i]
            self.scales.varies[self.deviations.columns[i]] = True
        self.noise = self.doubles(n_groups * count, "deviation_noise")
        self.rejections = self.doubles(1, "deviation_rejections")
        self._maps = self.doubles(n_groups * map_size(&self.deviations))
        self._grams, self._work = self.doubles(n_groups * packed_size(d)), self.doubles(d)
        self._everyone, self._starts = self.ints(n_groups), self.longs(n_groups + 1)
        for i in range(n_groups):
            self._everyone[i], self._starts[i + 1] = <int32_t>i, i + 1
        self._sets, self._groups = self.longs(n_groups), self.ints(n_groups)
        self._centres, self._weights = self.doubles(n_groups * d), self.doubles(n_groups * d)
        self._log_priors, self._sums = self.doubles(n_groups), self.doubles(n_groups * (1 + d))
        self._narrow, self.held = self.floats(n_groups * d), self.doubles(n_groups * d)
        self._panels = self.floats(min(n_groups, MOST_PANELS) * d * STRIP)
        self._panel_sums = self.doubles(min(n_groups, MOST_PANELS) * STRIP)

    cdef double* _map(self, Py_ssize_t group) noexcept nogil:
        return self._maps + group * map_size(&self.deviations)

    cdef void renew(self) noexcept nogil:
        """Call this after changing τ or the groups' own sites. The same noise is then another u."""
        cdef Py_ssize_t a, j
        for a in range(self.d):
            self.deviations.precision[a] = exp(-2 * self.scales.logs[a])
        for j in range(self.n_groups):
            self._renew_group(j)

    cdef void _renew_group(self, Py_ssize_t group) noexcept nogil:
        cdef double* site = self.sites + group * self.width
        memcpy(site, self.own_sites + group * self.width, self.width * sizeof(double))
        eliminate(&self.deviations, site, self._map(group))

    cdef double weights_of(
        self, Py_ssize_t group, const double* centre, const double* noise, double* w
    ) noexcept nogil:
        """Write w for a noise, or for the group's present one if NULL. Return u's log prior."""
        if noise == NULL:
            noise = self.noise + group * self.deviations.count
        return from_noise(&self.deviations, self._map(group), centre, noise, w)

    cdef void hold(self, Py_ssize_t group, const double* centre, const double* w) noexcept nogil:
        """Set a group's noise so that its weights are w."""
        cdef double* noise = self.noise + group * self.deviations.count
        to_noise(&self.deviations, self._map(group), centre, w, noise)

    cdef Status sum_by_group(self, Kind kind, const double* weights, double* out) noexcept nogil:
        """Ask for each group's plain sums, under weights w of its own."""
        return self._ask(kind, 0, self.n_groups, self._everyone, weights, out)

    cdef void find_deviations(self, const double* pieces, const int32_t* piece_of) noexcept nogil:
        """Write each group's u to ``held``."""
        cdef Py_ssize_t a, j, d = self.d
        for j in range(self.n_groups):
            self.weights_of(j, pieces + piece_of[j] * d, NULL, self.held + j * d)
            for a in range(d):
                self.held[j * d + a] -= pieces[piece_of[j] * d + a]

    cdef void keep_deviations(self, const double* pieces, const int32_t* piece_of) noexcept nogil:
        """Set the noise so that u is what is ``held``, after the pieces have moved."""
        cdef Py_ssize_t a, j, d = self.d
        for j in range(self.n_groups):
            for a in range(d):
                self._work[a] = pieces[piece_of[j] * d + a] + self.held[j * d + a]
            self.hold(j, pieces + piece_of[j] * d, self._work)

    cdef Status sum_panels(self, const Request* request, bint held, double* out) noexcept nogil:
        """Answer for PANEL, with the noise as it is, or else with the u that is ``held``."""
        cdef Py_ssize_t a, k, s, i, j, count = 0, d = self.d
        cdef const float* centres
        cdef float* panel
        cdef float deviation
        memset(out, 0, request.n_sets * STRIP * sizeof(double))
        for s in range(request.n_sets):
            i = s if request.parameter_of == NULL else request.parameter_of[s]
            centres = request.parameters + i * d * STRIP
            for i in range(request.starts[s], request.starts[s + 1]):
                j, panel = request.members[i], self._panels + count * d * STRIP
                self._sets[count], self._groups[count] = s, <int32_t>j
                for a in range(d if held else 0):
                    deviation = <float>self.held[j * d + a]
                    for k in range(a * STRIP, (a + 1) * STRIP):
                        panel[k] = centres[k] + deviation
                if not held:
                    panel_from_noise(
                        &self.deviations, self._map(j), centres,
                        self.noise + j * self.deviations.count, panel, out + s * STRIP,
                    )
                count += 1
                if count == min(self.n_groups, MOST_PANELS):
                    if self._add_panels(count, out) != OK:
                        return ROWS_FAILED
                    count = 0
        return self._add_panels(count, out) if count else OK

    cdef Status _add_panels(self, Py_ssize_t count, double* out) noexcept nogil:
        cdef Request request = Request(
            PANEL, 0, count, count, self._starts, self._groups, NULL, self._panels
        )
        cdef Py_ssize_t i
        cdef double* total
        if self.rows.sums(&request, self._panel_sums) != OK:
            return ROWS_FAILED
        for i in range(count):
            total = out + self._sets[i] * STRIP
            add(total, total, self._panel_sums + i * STRIP, STRIP)
        return OK

    cdef void record(
        self, const double* pieces, const int32_t* piece_of, float* deviations, float* scales
    ) noexcept nogil:
        """Write each group's u in the columns that have one, and τ in those columns."""
        cdef Py_ssize_t a, i, j, count = self.deviations.count
        cdef const double* centre
        for j in range(self.n_groups):
            centre = pieces + piece_of[j] * self.d
            self.weights_of(j, centre, NULL, self._work)
            for i in range(count):
                a = self.deviations.columns[i]
                deviations[j * count + i] = <float>(self._work[a] - centre[a])
                scales[a] = <float>exp(self.scales.logs[a])

    cdef Status _ask(
        self, Kind kind, uint64_t key, Py_ssize_t count, const int32_t* groups,
        const double* weights, double* out,
    ) noexcept nogil:
        cdef Request request = Request(
            kind, key, count, count, self._starts, groups, NULL, self._narrow
        )
        cdef Py_ssize_t i
        for i in range(count * self.d):
            self._narrow[i] = <float>weights[i]
        return self.rows.sums(&request, out)

    cdef Status sums(self, const Request* request, double* out) noexcept nogil:
        cdef Py_ssize_t a, s, i, row, count = 0, d = self.d
        cdef double* centre
        if request.kind == PANEL:
            return self.sum_panels(request, False, out)
        memset(out, 0, request.n_sets * sum_width(request.kind, d, 0) * sizeof(double))
        for s in range(request.n_sets):
            row = s if request.parameter_of == NULL else request.parameter_of[s]
            for i in range(request.starts[s], request.starts[s + 1]):
                self._sets[count], self._groups[count] = s, request.members[i]
                if request.kind != GRAM:
                    centre = self._centres + count * d
                    for a in range(d):
                        centre[a] = request.parameters[row * d + a]
                    self._log_priors[count] = self.weights_of(
                        request.members[i], centre, NULL, self._weights + count * d
                    )
                count += 1
                if count == self.n_groups:
                    if self._answer(request, count, out) != OK:
                        return ROWS_FAILED
                    count = 0
        return self._answer(request, count, out) if count else OK

    cdef Status _answer(self, const Request* request, Py_ssize_t count, double* out) noexcept nogil:
        """Add the batch's sums to their sets'."""
        cdef Kind kind = request.kind
        cdef Py_ssize_t i, d = self.d, width = sum_width(kind, d, 0)
        cdef double* sums
        cdef double* total
        if kind != GRAM and self._ask(
            kind, request.key, count, self._groups, self._weights, self._sums
        ) != OK:
            return ROWS_FAILED
        if kind == LATENT and self._augment(request.key, count) != OK:
            return ROWS_FAILED
        for i in range(count):
            sums, total = self._sums + i * width, out + self._sets[i] * width
            if kind == GRAM:
                add(total, total, self.sites + self._groups[i] * self.width + d, width)
            elif kind == LATENT:
                add(total + 1, total + 1, self.sites + self._groups[i] * self.width, d)
            else:
                total[0] += sums[0] + self._log_priors[i]
            if kind == GRADIENT:
                pull_back(
                    &self.deviations, self._map(self._groups[i]), self._centres + i * d,
                    self._weights + i * d, sums + 1,
                )
                add(total + 1, total + 1, sums + 1, d)
        return OK

    cdef Status _augment(self, uint64_t key, Py_ssize_t count) noexcept nogil:
        """Make the batch's latent sums its groups' sites, and draw their noise."""
        cdef Py_ssize_t a, i, j, d = self.d, packed = packed_size(self.d)
        cdef Stream stream
        cdef double* site
        if not self._has_grams and self.sum_by_group(GRAM, self._weights, self._grams) != OK:
            return ROWS_FAILED
        self._has_grams = True
        seed_stream(&stream, key, NOISE_STREAM)
        for i in range(count):
            j = self._groups[i]
            site = self.own_sites + j * self.width
            memcpy(site, self._sums + i * (1 + d) + 1, d * sizeof(double))
            memcpy(site + d, self._grams + j * packed, packed * sizeof(double))
            self._renew_group(j)
            for a in range(self.deviations.count):
                self.noise[j * self.deviations.count + a] = normal(&stream)
        return OK


cdef class MarginalSites(Sites):
    """A group has one site on w, and from it one on θ, which changes with τ.

    The first is fitted about the group's piece, as widely as τ and that piece's size allow.
    """

    cdef MarginalRows marginal
    cdef Base cavity

    def __init__(self, State state not None):
        super().__init__(state)
        self.marginal = <MarginalRows?>state.rows
        self.marginal.own_sites, self.marginal.sites = self.alone, self.by_group
        self.rows, self.is_marginal = self.marginal.rows, True
        self.cavity = Base(self.d, NULL, self.doubles(self.d), 0)
        self.marginal.renew()

    cdef double* lone(self, Py_ssize_t group) noexcept nogil:
        return self.of(group)

    cdef bint _fit_alone(self, Py_ssize_t group) noexcept nogil:
        cdef Py_ssize_t a, piece = self.state.piece_of[group]
        cdef const double* site = self.alone + group * self.width
        self.cavity.mean = self.state.weights + piece * self.d
        for a in range(self.d):
            self.cavity.precision[a] = 1 / (
                1 / (self.state.counts[piece] * self.state.base.precision[a])
                + self.marginal.scales.varies[a] / self.marginal.deviations.precision[a]
            )
        if self.state.counts[piece] == 1:  # its piece's weights have seen its rows already
            self.cavity.mean = self.state.base.mean
        if not condition(&self.cavity, site + self.d, self.factor):
            return False
        return whiten(&self.cavity, self.factor, site, self.u) > -INFINITY

    cdef Status _refit(self, Kind kind, bint alone, double settled) noexcept nogil:
        cdef Status status = Sites._refit(self, kind, True, settled)
        self.marginal.renew()
        return status

    def copy_to_alone(self):
        """There is one site on θ."""
