#include "whole_sets.h"

#include "few_columns.h"
#include "normal.h"

#define PARTS (DP_STRIP / DP_LANES) /* vectors to a column of a strip */
#define QUEUED 48 /* strips */
#define LEAST_TABLED -25.49f /* margin */
#define FLOAT_STRIPS 256 /* the most that are summed in float32 */

static const float NO_OFFSETS[DP_STRIP] = {0};
static const float ROW_NUMBERS[DP_STRIP] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

#if DP_LANES == 16
/* log Phi as a quintic about each whole number from -25 to 6, by power and by that number modulo
 * 32. ci/fit_polynomials.py derives it. Absolute error 2.9e-07. */
static const float LOG_CDF[6][32] = {
    {-0.693147284f, -0.172753881f, -0.0230126213f, -0.00135087981f, -3.17129423e-05f,
     -2.88820158e-07f, 0, -316.639408f, -292.098721f, -268.556314f, -246.012037f, -224.465716f,
     -203.917155f, -184.366129f, -165.812373f, -148.255583f, -131.695396f, -116.131385f,
     -101.563034f, -87.98972f, -75.410673f, -63.8249341f, -53.2312852f, -43.6281491f, -35.0134372f,
     -27.3843075f, -20.7367689f, -15.0649984f, -10.3601015f, -6.60772621f, -3.78318432f,
     -1.84102164f},
    {0.797884474f, 0.287600155f, 0.0552478255f, 0.00443774118f, 0.000133877765f, 1.490682e-06f, 0,
     25.039873f, 24.0415232f, 23.0433154f, 22.0452686f, 21.0474055f, 20.0497531f, 19.0523439f,
     18.0552178f, 17.0584233f, 16.062021f, 15.0660868f, 14.0707176f, 13.0760386f, 12.0822142f,
     11.089465f, 10.0980932f, 9.10852311f, 8.12136811f, 7.13754561f, 6.1584826f, 5.18650397f,
     4.22560715f, 3.28309866f, 2.37321554f, 1.52513526f},
    {-0.318302414f, -0.185149445f, -0.0567948599f, -0.00666152648f, -0.000264717983f,
     -3.56230396e-06f, 0, -0.499207579f, -0.499140858f, -0.499065375f, -0.498979533f, -0.498881354f,
     -0.498768369f, -0.498637462f, -0.498484656f, -0.498304815f, -0.498091219f, -0.497834939f,
     -0.497523918f, -0.497141576f, -0.496664638f, -0.496059662f, -0.495277315f, -0.494242612f,
     -0.492837571f, -0.490869068f, -0.48800623f, -0.483651886f, -0.476663813f, -0.464720929f,
     -0.442861451f, -0.400451533f},
    {0.0363383875f, 0.0492804702f, 0.0307336716f, 0.00594981565f, 0.000333234249f, 5.82099707e-06f,
     0, 2.0931744e-05f, 2.36209494e-05f, 2.67893467e-05f, 3.05481173e-05f, 3.50407404e-05f,
     4.04544221e-05f, 4.70363797e-05f, 5.51173677e-05f, 6.51463247e-05f, 7.77422655e-05f,
     9.37737166e-05f, 0.00011448303f, 0.000141685867f, 0.000178100298f, 0.000227906636f,
     0.00029773293f, 0.000398457029f, 0.000548644366f, 0.00078141969f, 0.00115891505f,
     0.00180427599f, 0.00297601417f, 0.00524502161f, 0.00989255035f, 0.0194891543f},
    {0.00470245219f, -5.74883669e-05f, -0.00760302481f, -0.00343218076f, -0.00032148878f,
     -8.42736702e-06f, -7.06032022e-08f, 6.2031131e-07f, 7.28431768e-07f, 8.61060108e-07f,
     1.02515253e-06f, 1.23006002e-06f, 1.48852955e-06f, 1.81815656e-06f, 2.2436398e-06f,
     2.80018091e-06f, 3.53890938e-06f, 4.53555396e-06f, 5.90480516e-06f, 7.82465833e-06f,
     1.05790214e-05f, 1.46347678e-05f, 2.07864157e-05f, 3.04391055e-05f, 4.61874517e-05f,
     7.30582929e-05f, 0.00012131569f, 0.000213095763f, 0.000398580366f, 0.000794344028f,
     0.00165327351f, 0.00330299698f},
    {-5.93968639e-05f, -0.00187741966f, -0.000268929917f, 0.00113901265f, 0.000193055617f,
     6.91490149e-06f, 7.15845164e-08f, 0, 0, 0, 0, 0, 5.81251516e-08f, 7.45325816e-08f,
     9.6798194e-08f, 1.27464379e-07f, 1.70451015e-07f, 2.31866351e-07f, 3.21495523e-07f,
     4.55439959e-07f, 6.61031587e-07f, 9.8621723e-07f, 1.51833976e-06f, 2.42329893e-06f,
     4.03101241e-06f, 7.03121559e-06f, 1.29431704e-05f, 2.5282274e-05f, 5.24451496e-05f,
     0.000113879988f, 0.000243243756f, 0.000401548489f},
};

DP_INLINE vf coefficient(int power, vi place) {
    return _mm512_permutex2var_ps(vf_load(LOG_CDF[power]), (__m512i)place,
                                  vf_load(LOG_CDF[power] + 16));
}

/* As vf_log_cdf, in a third of the operations. Narrower vectors have no such lookup. */
DP_INLINE vf tabled_log_cdf(vf m, vf *mills) {
    const float rounder = 12582912.0f; /* leaves round(m) in the low bits */
    m = vf_min(vf_splat(6), m);
    vi place = vf_bits(m + rounder);
    vf rest = _mm512_reduce_ps(m, _MM_FROUND_TO_NEAREST_INT);
    vf value = coefficient(5, place), slope = value;
    DP_UNROLLED for (int power = 4; power > 0; power--) {
        value = value * rest + coefficient(power, place);
        slope = slope * rest + value;
    }
    *mills = slope;
    return value * rest + coefficient(0, place);
}

DP_INLINE int is_tabled(vf m) { return __builtin_expect(!vf_any_less(m, vf_splat(LEAST_TABLED)), 1); }
#else
#define tabled_log_cdf vf_log_cdf
#define is_tabled(m) 1
#endif

DP_INLINE vf column(const float *strip, ptrdiff_t a, ptrdiff_t part) {
    return vf_load(strip + a * DP_STRIP + part * DP_LANES);
}

/* A group's first strip, past its levels. */
DP_INLINE const float *rows_of(const dp_sets *sets, int32_t group) {
    return sets->strips + (sets->first_strip[group] * sets->width + sets->n_crossed) * DP_STRIP;
}

DP_INLINE const float *parameters_of(const dp_sets *sets, ptrdiff_t s, ptrdiff_t width) {
    return sets->parameters + (sets->parameter_of ? sets->parameter_of[s] : s) * width;
}

/* The log likelihood of any rows of a strip, one by one. Here the lanes are weight vectors, so a
 * group of few rows wastes none. */
static vf any_panel_rows(const dp_sets *sets, const float *x, ptrdiff_t count, const float *panel) {
    vf total = vf_splat(0), mills;
    for (; count > 0; count--, x++) {
        vf m = vf_splat(sets->offsets < 0 ? 0 : x[sets->offsets * DP_STRIP]);
        EACH(c, sets->n_crossed) m += sets->effects[(int)x[-(1 + c) * DP_STRIP]];
        EACH(a, sets->d) m += x[a * DP_STRIP] * column(panel, a, 0);
        total += vf_log_cdf(m, &mills) * (sets->weights < 0 ? 1 : x[sets->weights * DP_STRIP]);
    }
    return total;
}

/* The same for a constant `count`, which starts from the rows' `shifts`. */
DP_INLINE vf panel_rows(const dp_sets *sets, const float *x, const float *shifts, const int count,
                        const float *panel, const ptrdiff_t d) {
    vf m[8], mills;
    EACH(k, count) m[k] = vf_splat(shifts[k]);
    EACH_COLUMN(a, d) EACH(k, count) m[k] += x[a * DP_STRIP + k] * column(panel, a, 0);
    vf least = m[0];
    EACH(k, count - 1) least = vf_min(m[k + 1], least);
    if (!is_tabled(least)) return any_panel_rows(sets, x, count, panel);
    WHOLLY_UNROLLED EACH(k, count) m[k] = tabled_log_cdf(m[k], &mills);
    if (sets->weights >= 0) EACH(k, count) m[k] *= x[sets->weights * DP_STRIP + k];
    EACH(k, count - 1) m[0] += m[k + 1];
    return m[0];
}

/* Returns what a strip's rows add to their margins: their offsets, and their levels' effects. */
DP_INLINE const float *shifts_of(const dp_sets *sets, const float *x, float *room) {
    const float *offsets = sets->offsets < 0 ? NO_OFFSETS : x + sets->offsets * DP_STRIP;
    EACH(c, sets->n_crossed) {
        EACH(k, DP_STRIP) room[k] = offsets[k] + sets->effects[(int)x[k - (1 + c) * DP_STRIP]];
        offsets = room;
    }
    return offsets;
}

DP_INLINE void add_panel_strip(const dp_sets *sets, const float *x, ptrdiff_t count,
                               const float *panel, vd *sums, const ptrdiff_t d) {
    float room[DP_STRIP], totals[DP_STRIP];
    const float *shifts = shifts_of(sets, x, room);
    /* Padding has no weight, and costs less than rows taken one by one. */
    if (DP_LANES == 16 && sets->weights >= 0 && count > 4) count = (count + 3) / 4 * 4;
    EACH(part, PARTS) {
        const float *lanes = panel + part * DP_LANES;
        vf total = vf_splat(0);
        ptrdiff_t i = 0;
        if (DP_LANES == 16) /* which has the registers for it */
            for (; i + 8 <= count; i += 8) total += panel_rows(sets, x + i, shifts + i, 8, lanes, d);
        for (; i + 4 <= count; i += 4) total += panel_rows(sets, x + i, shifts + i, 4, lanes, d);
        for (; i < count; i++) total += panel_rows(sets, x + i, shifts + i, 1, lanes, d);
        vf_store(totals + part * DP_LANES, total);
    }
    EACH(k, DP_STRIP / DP_DOUBLE_LANES) sums[k] += vd_load_floats(totals + k * DP_DOUBLE_LANES);
}

DP_INLINE void sum_panels(const dp_sets *sets, ptrdiff_t first, ptrdiff_t end, double *out,
                          const ptrdiff_t d) {
    for (ptrdiff_t s = first; s < end; s++) {
        const float *panel = parameters_of(sets, s, d * DP_STRIP);
        vd sums[DP_STRIP / DP_DOUBLE_LANES] = {0};
        for (int64_t i = sets->starts[s]; i < sets->starts[s + 1]; i++) {
            const float *x = rows_of(sets, sets->members[i]);
            for (int64_t left = sets->sizes[sets->members[i]]; left > 0; left -= DP_STRIP) {
                add_panel_strip(sets, x, left < DP_STRIP ? left : DP_STRIP, panel, sums, d);
                x += sets->width * DP_STRIP;
            }
        }
        EACH(k, DP_STRIP / DP_DOUBLE_LANES) {
            double *total = out + s * DP_STRIP + k * DP_DOUBLE_LANES;
            vd_store(total, vd_load(total) + sums[k]);
        }
    }
}

void DP_NAME(dp_sum_panels)(const dp_sets *shared, ptrdiff_t first, ptrdiff_t end, double *out) {
    const dp_sets own = *shared, *sets = &own; /* a copy, which no store can alias */
    RETURN_IF_FEW(sets->d, sum_panels, sets, first, end, out)
    sum_panels(sets, first, end, out, sets->d);
}

typedef struct {
    const float *x;
    int32_t n_rows, set;
} strip;

/* Strips that go through each stage together, so that each loop is short and its rounds overlap.
 * Their rows are laid end to end, and so log Phi wastes no lanes. */
typedef struct {
    ptrdiff_t n_strips, n_rows;
    strip strips[QUEUED];
    float terms[(QUEUED + 1) * DP_STRIP], slopes[(QUEUED + 1) * DP_STRIP];
} queue;

/* The next strip of a request: its set, its group's place in `members`, and the rows before it. */
typedef struct {
    int64_t set, member, row;
} place;

/* The set whose strips are being added. */
typedef struct {
    int64_t set, n_strips;
    double *long_sums;
} open_set;

DP_INLINE void write_margins(const float *x, const float *shifts, const float *w, float *margins,
                             const ptrdiff_t d) {
    EACH(part, PARTS) {
        vf m[2] = {column(shifts, 0, part), vf_splat(0)};
        EACH_COLUMN(a, d / 2) EACH(k, 2) m[k] += w[2 * a + k] * column(x, 2 * a + k, part);
        if (d % 2) m[0] += w[d - 1] * column(x, d - 1, part);
        vf_store(margins + part * DP_LANES, m[0] + m[1]);
    }
}

/* Queues the next strips, up to member `last`, with their margins in place of their terms. */
DP_INLINE void fill(const dp_sets *sets, place *next, int64_t last, queue *restrict q, const ptrdiff_t d) {
    float room[DP_STRIP], *margins = q->terms;
    strip *out = q->strips;
    int64_t s = next->set, i = next->member, row = next->row;
    for (; i < last; s++) {
        const float *w = parameters_of(sets, s, d);
        for (const int64_t end = sets->starts[s + 1]; i < end; i++, row = 0) {
            const int64_t size = sets->sizes[sets->members[i]];
            const float *x = rows_of(sets, sets->members[i]) + row * sets->width;
            for (; row < size; row += DP_STRIP, x += sets->width * DP_STRIP) {
                if (out == q->strips + QUEUED) goto full;
                *out = (strip){x, size - row < DP_STRIP ? (int32_t)(size - row) : DP_STRIP, (int32_t)s};
                write_margins(x, shifts_of(sets, x, room), w, margins, d);
                margins += out++->n_rows;
            }
        }
    }
full:
    *next = (place){s, i, row};
    q->n_strips = out - q->strips, q->n_rows = margins - q->terms;
}

/* Turns margins into log Phi and its slope. No row's result depends on its neighbours. */
static void find_terms(queue *q) {
    EACH(part, PARTS) vf_store(q->terms + q->n_rows + part * DP_LANES, vf_splat(0));
    for (ptrdiff_t i = 0, end = q->n_rows; i < end; i += DP_LANES) {
        const vf m = vf_load(q->terms + i);
        vf slope, term = tabled_log_cdf(m, &slope);
        if (!is_tabled(m)) {
            const vi is_far = vf_less(m, vf_splat(LEAST_TABLED));
            vf far_slope;
            term = vf_select(is_far, vf_log_cdf(m, &far_slope), term);
            slope = vf_select(is_far, far_slope, slope);
        }
        vf_store(q->terms + i, term);
        vf_store(q->slopes + i, slope);
    }
}

/* The first `count` values, and then zeros. */
DP_INLINE vf first_of(const float *values, int count, ptrdiff_t part) {
#if DP_LANES == 16
    const __m512i rows = _mm512_cvttps_epi32(vf_load(ROW_NUMBERS));
    return _mm512_maskz_loadu_ps(_mm512_cmplt_epi32_mask(rows, _mm512_set1_epi32(count)), values);
#else
    const vi is_real = vf_less(column(ROW_NUMBERS, 0, part), vf_splat((float)count));
    return vf_select(is_real, column(values, 0, part), vf_splat(0));
#endif
}

/* out[a] += the sum of lanes[a], which is then cleared. */
DP_INLINE void drain(vf *lanes, const ptrdiff_t count, double *out) {
    ptrdiff_t done = 0;
#if DP_LANES == 16 /* four vectors share their shuffles */
    DP_UNROLLED for (; done + 4 <= count; done += 4) {
        const vf *v = lanes + done;
        vf front = _mm512_unpacklo_ps(v[0], v[1]) + _mm512_unpackhi_ps(v[0], v[1]);
        vf back = _mm512_unpacklo_ps(v[2], v[3]) + _mm512_unpackhi_ps(v[2], v[3]);
        vf all = _mm512_shuffle_ps(front, back, 0x44) + _mm512_shuffle_ps(front, back, 0xee);
        __m256 half = _mm512_castps512_ps256(all) + _mm512_extractf32x8_ps(all, 1);
        __m128 four = _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
        _mm256_storeu_pd(out + done, _mm256_loadu_pd(out + done) + _mm256_cvtps_pd(four));
    }
#endif
    DP_UNROLLED EACH(a, count - done) out[done + a] += vf_sum(lanes[done + a]);
    lanes[0] = vf_splat(0);
    EACH_COLUMN(a, count - 1) lanes[1 + a] = vf_splat(0);
}

DP_INLINE void close_set(open_set *open, vf *lanes, double *out, const ptrdiff_t d) {
    double *total = out + open->set * (1 + d);
    if (open->n_strips < FLOAT_STRIPS) {
        drain(lanes, 1 + d, total);
    } else {
        drain(lanes, 1 + d, open->long_sums);
        EACH(a, 1 + d) total[a] += open->long_sums[a];
    }
    open->n_strips = 0;
}

/* Adds the queue's strips to their sets, with gradients in d columns. */
DP_INLINE void add_strips(const dp_sets *sets, const queue *q, open_set *open, vf *lanes, double *out,
                          const ptrdiff_t d) {
    const ptrdiff_t weights = sets->weights;
    ptrdiff_t row = 0;
    for (const strip *at = q->strips, *end = at + q->n_strips; at < end; row += at++->n_rows) {
        if (at->set != open->set) {
            close_set(open, lanes, out, d);
            open->set = at->set;
        }
        EACH(part, PARTS) {
            vf term = first_of(q->terms + row, at->n_rows, part);
            vf slope = first_of(q->slopes + row, at->n_rows, part);
            if (weights >= 0) {
                term *= column(at->x, weights, part);
                slope *= column(at->x, weights, part);
            }
            lanes[0] += term;
            EACH_COLUMN(a, d) lanes[1 + a] += slope * column(at->x, a, part);
        }
        if (++open->n_strips % FLOAT_STRIPS) continue;
        if (open->n_strips == FLOAT_STRIPS) memset(open->long_sums, 0, (1 + d) * sizeof(double));
        drain(lanes, 1 + d, open->long_sums);
    }
}

DP_INLINE void sum_gradients(const dp_sets *sets, ptrdiff_t first, ptrdiff_t end, int has_gradient,
                             vf *lanes, double *long_sums, double *out, const ptrdiff_t d) {
    open_set open = {first, 0, long_sums};
    place next = {first, sets->starts[first], 0};
    queue q;
    lanes[0] = vf_splat(0);
    EACH_COLUMN(a, d) lanes[1 + a] = vf_splat(0);
    while (next.member < sets->starts[end]) {
        fill(sets, &next, sets->starts[end], &q, d);
        find_terms(&q);
        if (has_gradient) add_strips(sets, &q, &open, lanes, out, d);
        else add_strips(sets, &q, &open, lanes, out, 0);
    }
    if (has_gradient) close_set(&open, lanes, out, d);
    else close_set(&open, lanes, out, 0);
}

void DP_NAME(dp_sum_gradients)(const dp_sets *shared, ptrdiff_t first, ptrdiff_t end,
                               ptrdiff_t columns, float *scratch, double *out) {
    const dp_sets own = *shared, *sets = &own;
    double *long_sums = (double *)(scratch + (1 + sets->d) * DP_STRIP);
    vf registers[1 + FEW_COLUMNS];
    (void)registers;
    RETURN_IF_FEW(sets->d, sum_gradients, sets, first, end, columns > 0, registers, long_sums, out)
    sum_gradients(sets, first, end, columns > 0, (vf *)scratch, long_sums, out, sets->d);
}
