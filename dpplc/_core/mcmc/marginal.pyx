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

from dpplc._core.kernels.cholesky cimport add, packed_size, sum_rows
from dpplc._core.kernels.gaussian cimport Base, condition, whiten
from dpplc._core.kernels.rowpass cimport GRADIENT, GRAM, LATENT, PANEL, STRIP, sum_width
from dpplc._core.kernels.streams cimport Stream, normal, seed_stream
from dpplc._core.mcmc.elimination cimport (
    eliminate,
    map_size,
    panel_from_noise,
    place_batch,
    pull_back_batch,
    to_noise,
    work_size,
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
        self.deviations = Offsets(
            d, count, self.ints(count), self.doubles(d), self.doubles(work_size(d))
        )
        for i in range(count):
            self.deviations.columns[i] = prior.random[i]
            self.scales.varies[self.deviations.columns[i]] = True
        self.noise = self.doubles(n_groups * count, "deviation_noise")
        self.rejections = self.doubles(1, "deviation_rejections")
        self._maps = self.doubles(n_groups * map_size(&self.deviations))
        self._grams, self._work = self.doubles(n_groups * packed_size(d)), self.doubles(1 + d)
        self._everyone, self._starts = self.ints(n_groups), self.longs(n_groups + 1)
        for i in range(n_groups):
            self._everyone[i], self._starts[i + 1] = <int32_t>i, i + 1
        self._sets, self._groups = self.longs(n_groups), self.ints(n_groups)
        self._centres, self._centre_of = self.doubles(n_groups * d), self.ints(n_groups)
        self._sums, self.held = self.doubles(n_groups * (1 + d)), self.doubles(n_groups * d)
        self.batch = Batch(
            0, NULL, self._maps, NULL, self.doubles(n_groups * count), self.doubles(n_groups),
            self.floats(n_groups * d),
        )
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

    cdef void place(
        self, const double* pieces, const int32_t* piece_of, const double* noise
    ) noexcept nogil:
        """Fill the ``batch`` with every group in order, for any noise."""
        self.batch.n_groups, self.batch.groups = self.n_groups, self._everyone
        self.batch.noise = noise
        place_batch(&self.deviations, &self.batch, pieces, piece_of)

    cdef Status sum_by_group(self, Kind kind, double* out) noexcept nogil:
        """Ask for each group's plain sums, under its own weights in the ``batch``."""
        return self._ask(kind, 0, self.n_groups, self._everyone, out)

    cdef void find_deviations(self, const double* pieces, const int32_t* piece_of) noexcept nogil:
        """Write each group's u to ``held``."""
        cdef Py_ssize_t a, i, j, count = self.deviations.count
        self.place(pieces, piece_of, self.noise)
        for i in range(count):
            a = self.deviations.columns[i]
            for j in range(self.n_groups):
                self.held[j * self.d + a] = self.batch.offsets[j * count + i]

    cdef void keep_deviations(self, const double* pieces, const int32_t* piece_of) noexcept nogil:
        """Set the noise so that u is what is ``held``, after the pieces have moved."""
        cdef Py_ssize_t j
        for j in range(self.n_groups):
            to_noise(
                &self.deviations, self._map(j), pieces + piece_of[j] * self.d,
                self.held + j * self.d, self.noise + j * self.deviations.count,
            )

    cdef Status _sum_panels(self, const Request* request, double* out) noexcept nogil:
        cdef Py_ssize_t s, i, j, count = 0, d = self.d
        cdef const float* centres
        memset(out, 0, request.n_sets * STRIP * sizeof(double))
        for s in range(request.n_sets):
            i = s if request.parameter_of == NULL else request.parameter_of[s]
            centres = request.parameters + i * d * STRIP
            for i in range(request.starts[s], request.starts[s + 1]):
                j = request.members[i]
                self._sets[count], self._groups[count] = s, <int32_t>j
                panel_from_noise(
                    &self.deviations, self._map(j), centres, self.noise + j * self.deviations.count,
                    self._panels + count * d * STRIP, out + s * STRIP,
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
        cdef Py_ssize_t i
        self.place(pieces, piece_of, self.noise)
        for i in range(self.n_groups * self.deviations.count):
            deviations[i] = <float>self.batch.offsets[i]
        for i in range(self.deviations.count):
            scales[self.deviations.columns[i]] = exp(self.scales.logs[self.deviations.columns[i]])

    cdef Status _ask(
        self, Kind kind, uint64_t key, Py_ssize_t count, const int32_t* groups, double* out
    ) noexcept nogil:
        cdef Request request = Request(
            kind, key, count, count, self._starts, groups, NULL, self.batch.weights
        )
        return self.rows.sums(&request, out)

    cdef Status sums(self, const Request* request, double* out) noexcept nogil:
        cdef Py_ssize_t a, s, i, row, count = 0, d = self.d
        cdef int32_t centre = 0
        if request.kind == PANEL:
            return self._sum_panels(request, out)
        memset(out, 0, request.n_sets * sum_width(request.kind, d, 0) * sizeof(double))
        for s in range(request.n_sets):
            row = s if request.parameter_of == NULL else request.parameter_of[s]
            for i in range(request.starts[s], request.starts[s + 1]):
                if i == request.starts[s] or count == 0:
                    centre = <int32_t>count
                    for a in range(0 if request.kind == GRAM else d):
                        self._centres[count * d + a] = request.parameters[row * d + a]
                self._sets[count], self._groups[count] = s, request.members[i]
                self._centre_of[count] = centre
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
        cdef double* total
        if kind != GRAM:
            self.batch.n_groups, self.batch.groups = count, self._groups
            self.batch.noise = self.noise
            place_batch(&self.deviations, &self.batch, self._centres, self._centre_of)
            if self._ask(kind, request.key, count, self._groups, self._sums) != OK:
                return ROWS_FAILED
        if kind == LATENT and self._augment(request.key, count) != OK:
            return ROWS_FAILED
        if kind == GRADIENT:
            pull_back_batch(&self.deviations, &self.batch, self._sums)
            self._add_to_sets(count, width, out)
            return OK
        for i in range(count):
            total = out + self._sets[i] * width
            if kind == GRAM:
                add(total, total, self.sites + self._groups[i] * self.width + d, width)
            elif kind == LATENT:
                add(total + 1, total + 1, self.sites + self._groups[i] * self.width, d)
            else:
                total[0] += self._sums[i] + self.batch.log_priors[i]
        return OK

    cdef void _add_to_sets(self, Py_ssize_t count, Py_ssize_t width, double* out) noexcept nogil:
        """Add each run of the batch's sums to the one set that it is for."""
        cdef Py_ssize_t end, first = 0
        cdef double* total
        for end in range(1, count + 1):
            if end == count or self._sets[end] != self._sets[first]:
                sum_rows(self._work, self._sums, self._everyone + first, end - first, width, width)
                total, first = out + self._sets[first] * width, end
                add(total, total, self._work, width)

    cdef Status _augment(self, uint64_t key, Py_ssize_t count) noexcept nogil:
        """Make the batch's latent sums its groups' sites, and draw their noise."""
        cdef Py_ssize_t a, i, j, d = self.d, packed = packed_size(self.d)
        cdef Stream stream
        cdef double* site
        if not self._has_grams and self.sum_by_group(GRAM, self._grams) != OK:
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
