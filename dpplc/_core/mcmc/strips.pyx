"""Rows in memory, as strips: packing them, and cutting a request into blocks for the row pass.

Blocks depend on the request alone. Each has its own random stream, and a set is summed in block
order within a shard, then in shard order. So the answer is the same for any number of threads,
and whether the shards are asked together or one by one.

The kinds that are for small groups are not cut so finely: one thread sums each set of a shard.
"""

import numpy as np

from cython cimport floating
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memmove, memset

from dpplc._core.kernels.cholesky cimport add
from dpplc._core.kernels.whole_sets cimport Sets, is_whole, sum_sets, whole_scratch_size
from dpplc._core.kernels.worker_pool cimport WorkerPool
from dpplc._core.kernels.rowpass cimport (
    BATCH,
    BLOCK_STRIPS,
    LEVEL_ROWS,
    LEVELS,
    OFFSETS,
    SITES,
    STRIP,
    WEIGHTS,
    Kind,
    Levels,
    Run,
    count_extras,
    parameter_width,
    sum_runs,
    sum_width,
)
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED, Request, Rows, Status

from dpplc._core.kernels.rowpass import scratch_size

ROWS_PER_STRIP = STRIP

cdef enum:
    OPEN_STRIP_BYTES = 1 << 19
    # Blocks are summed in waves, between which cancelling is checked.
    WAVE_BLOCKS = 1024
    WAVE_PARTS = 1 << 13
    BLOCK_SUMS = 1 << 13  # a block ends before its parts take more doubles than this
    WAVE_SETS = 1 << 15  # of those that are summed whole
    JOBS_A_THREAD = 8


def pack(
    const floating[:, :] X,
    const uint8_t[::1] positive,
    const float[:] offsets,
    const float[:] weights,
    const int32_t[::1] group,
    int64_t[::1] cursor,
    float[:, :, ::1] strips,
):
    """Fill zeroed strips with ±X, any intercept's ±1, any ±offsets, and any weights.

    ``cursor`` holds each group's first slot.
    """
    cdef Py_ssize_t k, i, a, slot, d = X.shape[1]
    cdef bint shifted = offsets is not None, weighted = weights is not None
    cdef Py_ssize_t first_extra = strips.shape[1] - shifted - weighted
    # Rows are read in order while each group's open strip stays in the cache, or else by group.
    cdef bint by_group = cursor.shape[0] * strips.strides[0] > OPEN_STRIP_BYTES
    cdef int64_t[::1] order = np.full(strips.shape[0] * STRIP if by_group else 0, -1, np.int64)
    cdef float sign
    cdef float* lane
    with nogil:
        for i in range(X.shape[0] if by_group else 0):
            order[cursor[group[i]]] = i
            cursor[group[i]] += 1
        for k in range(order.shape[0] if by_group else X.shape[0]):
            if by_group:
                i, slot = order[k], k
                if i < 0:
                    continue
            else:
                i, slot = k, cursor[group[k]]
                cursor[group[k]] += 1
            sign = 2 * (positive[i] != 0) - 1
            lane = &strips[<size_t>slot // STRIP, 0, <size_t>slot % STRIP]
            for a in range(d):
                lane[a * STRIP] = sign * <float>X[i, a]
            if first_extra > d:
                lane[d * STRIP] = sign
            if shifted:
                lane[first_extra * STRIP] = sign * offsets[i]
            if weighted:
                lane[(first_extra + shifted) * STRIP] = weights[i]


cdef struct ShardView:
    const float* strips
    const int64_t* sizes  # by group
    const int64_t* first_strip
    int extras


cdef struct Place:
    # The start of a block: a shard, the block's number in it, a set, an index into ``members``,
    # and a strip of that group. ``part`` is where the block's sums start in its wave.
    int64_t shard, block, set, member, strip, part


cdef struct Wave:
    const Request* request
    const ShardView* shards
    const Levels* levels
    Py_ssize_t d, width, scratch_size
    Py_ssize_t most_parts  # of a block
    uint64_t first_number
    Place* places
    # A part is the sums of one set in one block. Its owner is shard × sets + set.
    double* parts
    int64_t* owners
    float* scratch


cdef Py_ssize_t _walk(const Wave* wave, Place* place, Run* runs) noexcept nogil:
    """Move ``place`` on by one block, list its runs and owners, and return how many runs it has."""
    cdef const Request* request = wave.request
    cdef const ShardView* shard = wave.shards + place.shard
    cdef int64_t room = BLOCK_STRIPS, last_part = place.part + wave.most_parts, open_set = -1
    cdef int64_t left, group, row
    cdef Py_ssize_t n_runs = 0, skipped = wave.levels.n_columns * STRIP
    cdef Py_ssize_t strip_size = skipped + (wave.d + count_extras(shard.extras)) * STRIP
    cdef Py_ssize_t n_parameters = parameter_width(request.kind, wave.d)
    cdef Run* run
    while room and place.set < request.n_sets:
        if place.member == request.starts[place.set + 1]:
            place.set += 1
            continue
        group = request.members[place.member]
        left = shard.sizes[group] - place.strip * STRIP
        if left > 0:
            if place.set != open_set:
                if place.part == last_part:
                    break
                wave.owners[place.part] = place.shard * request.n_sets + place.set
                place.part, open_set = place.part + 1, place.set
            run = runs + n_runs
            n_runs += 1
            row = place.set if request.parameter_of == NULL else request.parameter_of[place.set]
            row = group if request.kind == LEVELS else row
            run.x = shard.strips + (shard.first_strip[group] + place.strip) * strip_size + skipped
            run.n_rows = min(left, room * STRIP)
            run.parameters = request.parameters + row * n_parameters
            run.out = wave.parts + (place.part - 1) * wave.width
        if left > room * STRIP:
            place.strip += room
            break
        room -= (left + STRIP - 1) // STRIP
        place.member += 1
        place.strip = 0
    place.block += 1
    if place.set == request.n_sets:
        place[0] = Place(place.shard + 1, 0, 0, request.starts[0], 0, place.part)
    return n_runs


cdef void _sum_block(void* context, Py_ssize_t block, Py_ssize_t worker) noexcept nogil:
    cdef const Wave* wave = <const Wave*>context
    cdef Run runs[BLOCK_STRIPS]
    cdef Place start = wave.places[block], end = start
    cdef Py_ssize_t n_runs = _walk(wave, &end, runs)
    memset(runs[0].out, 0, (end.part - start.part) * wave.width * sizeof(double))
    sum_runs(
        wave.request.kind, wave.d, wave.shards[start.shard].extras, wave.levels, runs, n_runs,
        wave.request.key, ((wave.first_number + start.shard) << 40) + start.block,
        wave.scratch + worker * wave.scratch_size,
    )


cdef void _join(const Wave* wave, Py_ssize_t n_parts, bint is_last, double* out) noexcept nogil:
    """Add parts to their sets. The last may go on in another wave, and becomes its first."""
    cdef Py_ssize_t i, width = wave.width
    cdef double* part = wave.parts
    cdef double* total
    for i in range(n_parts):
        if i + 1 < n_parts and wave.owners[i + 1] == wave.owners[i]:
            add(part + width, part, part + width, width)
        elif i + 1 < n_parts or is_last:
            total = out + wave.owners[i] % wave.request.n_sets * width
            add(total, total, part, width)
        else:
            memmove(wave.parts, part, width * sizeof(double))
            wave.owners[0] = wave.owners[i]
        part += width


cdef struct WholeWave:
    # Sets ``first`` to ``end`` of one shard, in jobs of ``step`` sets.
    const Wave* wave
    Sets sets
    Py_ssize_t first, end, step
    double* out


cdef void _sum_whole_sets(void* context, Py_ssize_t job, Py_ssize_t worker) noexcept nogil:
    cdef const WholeWave* whole = <const WholeWave*>context
    cdef Py_ssize_t first = whole.first + job * whole.step
    sum_sets(
        whole.wave.request.kind, &whole.sets, first, min(first + whole.step, whole.end),
        whole.wave.scratch + worker * whole.wave.scratch_size, whole.out,
    )


cdef Sets _sets_of(const Wave* wave, const ShardView* shard) noexcept nogil:
    cdef Py_ssize_t d = wave.d, end = wave.d + count_extras(shard.extras)
    cdef const Request* request = wave.request
    return Sets(
        shard.strips, shard.sizes, shard.first_strip, d, wave.levels.n_columns + end,
        d if shard.extras & OFFSETS else -1, end - 1 if shard.extras & WEIGHTS else -1,
        wave.levels.n_columns, wave.levels.effects,
        request.starts, request.members, request.parameter_of, request.parameters,
    )


cdef class ShardRows(Rows):
    """Sums over one or more `Shard`s of one width. Their numbers set their random streams apart."""

    cdef tuple _shards  # keeps alive what the views point to
    cdef WorkerPool _workers
    cdef Wave _wave
    cdef Py_ssize_t _n_shards, _most_sums

    def __init__(
        self, shards, Py_ssize_t n_groups, WorkerPool workers not None, uint64_t first_number=0,
        crossed=(),
    ):
        self._shards, self._n_shards, self._workers = tuple(shards), len(shards), workers
        sizes, extras = np.zeros(n_groups, np.int64), 0
        for shard in shards:
            sizes[shard.outline.groups] += shard.outline.sizes
            extras |= shard.outline.extras
        super().__init__(sizes, shards[0].outline.n_columns - len(crossed), extras, crossed)
        cdef ShardView* views = <ShardView*>self.longs(len(shards) * sizeof(ShardView) // 8 + 1)
        for number, shard in enumerate(shards):
            views[<Py_ssize_t>number] = self._view(shard.strips, shard.outline)
        kinds = SITES, BATCH, LEVELS, LEVEL_ROWS
        cdef Py_ssize_t widest = max([sum_width(kind, self.d, self.levels.count) for kind in kinds])
        self._most_sums = widest + 4 * workers.size * max(widest, BLOCK_SUMS)
        self._wave.shards, self._wave.first_number = views, first_number
        self._wave.levels = &self.levels
        self._wave.d = self.d
        self._wave.scratch_size = max(scratch_size(self.d), whole_scratch_size(self.d))
        self._wave.places = <Place*>self.longs(WAVE_BLOCKS * sizeof(Place) // 8)
        self._wave.parts, self._wave.owners = self.doubles(self._most_sums), self.longs(WAVE_PARTS)
        self._wave.scratch = self.floats(workers.size * self._wave.scratch_size)

    cdef ShardView _view(self, const float[:, :, ::1] strips, outline) except *:
        cdef const int32_t[::1] groups = outline.groups
        cdef const int64_t[::1] own_sizes = outline.sizes
        cdef int64_t* sizes = self.longs(2 * self.n_groups)
        cdef int64_t* first_strip = sizes + self.n_groups
        cdef Py_ssize_t i, n_strips = 0, width = self.d + count_extras(outline.extras)
        width += self.levels.n_columns
        for i in range(groups.shape[0]):
            sizes[groups[i]], first_strip[groups[i]] = own_sizes[i], n_strips
            n_strips += (own_sizes[i] + STRIP - 1) // STRIP
        if strips.shape[0] != n_strips or strips.shape[1] != width or strips.shape[2] != STRIP:
            raise ValueError("The strips do not match the group sizes.")
        return ShardView(&strips[0, 0, 0], sizes, first_strip, outline.extras)

    cdef Status sums(self, const Request* request, double* out) noexcept nogil:
        cdef Wave* wave = &self._wave
        cdef Run runs[BLOCK_STRIPS]
        cdef Place place = Place(0, 0, 0, request.starts[0], 0, 0)
        cdef Py_ssize_t n_blocks, last_start
        wave.request, wave.width = request, sum_width(request.kind, self.d, self.levels.count)
        wave.most_parts = max(min(BLOCK_SUMS // wave.width, BLOCK_STRIPS), 1)
        last_start = min(self._most_sums // wave.width, WAVE_PARTS) - wave.most_parts
        memset(out, 0, request.n_sets * wave.width * sizeof(double))
        if is_whole(request.kind):
            return self._sum_whole(out)
        while place.shard < self._n_shards:
            if self.cancelled:
                return ROWS_FAILED
            n_blocks = 0
            while (
                n_blocks < WAVE_BLOCKS and place.part <= last_start and place.shard < self._n_shards
            ):
                wave.places[n_blocks] = place
                n_blocks += _walk(wave, &place, runs) > 0
            self._workers.run(_sum_block, wave, n_blocks)
            _join(wave, place.part, place.shard == self._n_shards, out)
            place.part = 1
        return OK

    cdef Status _sum_whole(self, double* out) noexcept nogil:
        cdef Py_ssize_t shard, count, n_sets = self._wave.request.n_sets
        cdef Py_ssize_t n_jobs = 1 + JOBS_A_THREAD * (self._workers.size - 1)
        cdef WholeWave whole
        whole.wave, whole.out = &self._wave, out
        for shard in range(self._n_shards):
            whole.sets, whole.end = _sets_of(&self._wave, self._wave.shards + shard), 0
            while whole.end < n_sets:
                if self.cancelled:
                    return ROWS_FAILED
                count = min(n_sets - whole.end, WAVE_SETS)
                whole.first, whole.end = whole.end, whole.end + count
                whole.step = (count + n_jobs - 1) // n_jobs
                self._workers.run(_sum_whole_sets, &whole, (count + whole.step - 1) // whole.step)
        return OK

    def answer(
        self,
        Kind kind,
        uint64_t key,
        const int64_t[::1] starts,
        const int32_t[::1] members,
        const int32_t[::1] parameter_of,
        const float[:, ::1] parameters,
        const float[::1] effects,
        double[:, ::1] out,
    ):
        """``sums`` for a request given as arrays, whose indices must be in range."""
        cdef Request request = Request(
            kind, key, out.shape[0], parameters.shape[0],
            &starts[0], &members[0], &parameter_of[0], &parameters[0, 0],
        )
        cdef Py_ssize_t i, width = parameter_width(kind, self.d), n_levels = self.levels.count
        if out.shape[1] != sum_width(kind, self.d, n_levels) or (
            (width and parameters.shape[1] != width) or (n_levels and effects.shape[0] != n_levels)
        ):
            raise ValueError("The request's widths do not match the rows.")
        for i in range(n_levels):
            self.levels.effects[1 + i], self.levels.effects[-1 - i] = effects[i], -effects[i]
        with nogil:
            self.sums(&request, &out[0, 0])
