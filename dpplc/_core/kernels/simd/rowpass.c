#include "rowpass.h"

#include "normal.h"

#define PARTS (DP_STRIP / DP_LANES) /* vectors to a column of a strip */
#define EACH(index, count) for (ptrdiff_t index = 0; index < (count); index++)

static const float ROW_NUMBERS[DP_STRIP] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

DP_INLINE vf column(const float *strip, ptrdiff_t a, int part) {
    return vf_load(strip + a * DP_STRIP + part * DP_LANES);
}

/* sums = the first n columns of four strips, from strip s on, times w[offset...]. */
DP_INLINE void project(const dp_tile *tile, int s, ptrdiff_t offset, ptrdiff_t n, vf sums[4][PARTS]) {
    const float *x[4], *w[4];
    EACH(k, 4) {
        x[k] = tile->x[s + k];
        w[k] = tile->w[s + k] + offset;
        EACH(part, PARTS) sums[k][part] = vf_splat(0);
    }
    if (w[0] == w[1] && w[0] == w[2] && w[0] == w[3]) {
        for (ptrdiff_t a = 0; a < n; a++)
            EACH(k, 4) EACH(part, PARTS) sums[k][part] += w[0][a] * column(x[k], a, part);
    } else {
        for (ptrdiff_t a = 0; a < n; a++)
            EACH(k, 4) EACH(part, PARTS) sums[k][part] += w[k][a] * column(x[k], a, part);
    }
}

void DP_NAME(dp_margins)(const dp_tile *tile, float *margins) {
    for (int s = 0; s < tile->count; s += 4) {
        vf sums[4][PARTS];
        project(tile, s, 0, tile->d, sums);
        EACH(k, 4) EACH(part, PARTS)
            vf_store(margins + (s + k) * DP_STRIP + part * DP_LANES, sums[k][part]);
    }
}

void DP_NAME(dp_add_column)(const dp_tile *tile, ptrdiff_t a, float sign, float *values) {
    EACH(s, tile->count) EACH(part, PARTS)
        vf_store(values + s * DP_STRIP + part * DP_LANES,
                 column(values, s, part) + sign * column(tile->x[s], a, part));
}

void DP_NAME(dp_times_column)(const dp_tile *tile, ptrdiff_t a, float *values) {
    EACH(s, tile->count) EACH(part, PARTS)
        vf_store(values + s * DP_STRIP + part * DP_LANES,
                 column(values, s, part) * column(tile->x[s], a, part));
}

void DP_NAME(dp_log_cdf)(const dp_tile *tile, const float *margins, float *terms, float *slopes) {
    int count = tile->count * DP_STRIP;
    dp_ahead ahead = tile->ahead;
    vf mills;
    if (slopes == NULL) {
        for (int i = 0; i < count; i += DP_LANES) {
            dp_fetch(ahead, i / DP_LANES, 0, 1);
            vf_store(terms + i, vf_log_cdf(vf_load(margins + i), &mills));
        }
        return;
    }
    for (int i = 0; i < count; i += DP_LANES) {
        dp_fetch(ahead, i / DP_LANES, 0, 1);
        vf_store(terms + i, vf_log_cdf(vf_load(margins + i), &mills));
        vf_store(slopes + i, mills);
    }
}

/* variances = |T x|^2 */
static void fill_variances(const dp_tile *tile, vf *variances) {
    for (int s = 0; s < tile->count; s += 4) {
        vf sums[4][PARTS], *four = variances + s * PARTS;
        EACH(i, 4 * PARTS) four[i] = vf_splat(0);
        for (ptrdiff_t n = 1, offset = tile->d; n <= tile->d; offset += n, n++) {
            project(tile, s, offset, n, sums);
            EACH(k, 4) EACH(part, PARTS) four[k * PARTS + part] += sums[k][part] * sums[k][part];
        }
    }
}

/* Expectation propagation keeps a site for each row. Here the site is recovered from the row's
 * marginal (m, v) instead, by iterating cavity = marginal / site and site = tilted / cavity.
 * The fixed point is the same, and rows need no state.
 *
 * The cavity leaves out one copy of a row. A weight below 1 is less than a copy, and its
 * likelihood is as much flatter, so the row sees that share of the variance. */
void DP_NAME(dp_sites)(const dp_tile *tile, int spread, ptrdiff_t weights, const float *margins,
                       float *slopes, float *curvatures) {
    vf variances[DP_MOST_STRIPS * PARTS];
    int count = tile->count * PARTS;
    if (spread) fill_variances(tile, variances);
    else memset(variances, 0, count * sizeof(vf));
    EACH(i, spread && weights >= 0 ? count : 0)
        variances[i] *= vf_min(column(tile->x[i / PARTS], weights, i % PARTS), vf_splat(1));
    memset(slopes, 0, count * sizeof(vf));
    memset(curvatures, 0, count * sizeof(vf));
    EACH(round, spread ? 3 : 1) EACH(i, count) {
        float *slope = slopes + i * DP_LANES, *curvature = curvatures + i * DP_LANES;
        vf kept = vf_max(1.0f - vf_load(curvature) * variances[i], vf_splat(0.1f));
        vf cavity = variances[i] / kept, shrink = 1.0f / vf_sqrt(1.0f + cavity), mills;
        vf t = (vf_load(margins + i * DP_LANES) - cavity * vf_load(slope)) * shrink;
        vf_log_cdf(t, &mills);
        /* Far below zero, mills + t is lost to rounding, and the product is near 1. */
        vf bend = vf_select(vf_less(t, vf_splat(-20)), vf_splat(0.9975f), mills * (mills + t));
        vf_store(slope, mills * shrink);
        vf_store(curvature, bend / (1.0f + cavity * (1.0f - bend)));
    }
}

void DP_NAME(dp_flush)(dp_pending *pending, ptrdiff_t columns) {
    if (pending->out == NULL) return;
    for (ptrdiff_t a = 0; a <= columns; a++) {
        pending->out[a] += vf_sum(vf_load(pending->lanes + a * DP_STRIP));
        vf_store(pending->lanes + a * DP_STRIP, vf_splat(0));
    }
    pending->out = NULL;
}

/* A large piece's proposals change each margin m by a small h, so log Phi(m + h) - log Phi(m) is a
 * short Taylor series, whose coefficients all the proposals share. The zeros of Phi are 2.8 or more
 * from the real line, so for |h| < REACH it is within 1.5e-6, about as close as vf_log_cdf comes.
 * Larger changes take vf_log_cdf itself, as do margins at which the coefficients cancel. */
#define ORDER 7
#define REACH 0.625f
#define LOWEST_EXPANDED (-5.0f)
#define ABREAST 6 /* shifts, on two vectors of rows: the registers that AVX2 has */

typedef struct {
    vf terms[ORDER]; /* of h, h^2, ...; times the rows' weights */
    vf weight;
    vi far; /* all ones where the series is not to be used */
} series;

/* The slope r of log Phi has r' = -r (m + r), which gives each of its derivatives from the last. */
DP_INLINE void expand(vf m, vf mills, vf weight, series *out) {
    /* Above 8 every term is nil. The bounds keep them from overflowing or going subnormal. */
    vf r[ORDER], first = vf_min(m, vf_splat(8)) + mills;
    r[0] = vf_max(mills, vf_splat(1e-15f));
    r[1] = -r[0] * first;
    for (int k = 1; k + 1 < ORDER; k++) {
        vf sum = r[k - 1] + r[k] * (first + r[0]);
        for (int i = 1; i < k; i++) sum += r[i] * r[k - i];
        r[k + 1] = sum * (-1.0f / (k + 1));
    }
    EACH(k, ORDER) out->terms[k] = r[k] * weight * (1.0f / (k + 1));
    out->weight = weight;
    out->far = vf_less(m, vf_splat(LOWEST_EXPANDED));
}

DP_INLINE vf change_over_shift(const series *rows, vf h) {
    vf value = rows->terms[ORDER - 1];
    for (int k = ORDER - 2; k >= 0; k--) value = value * h + rows->terms[k];
    return value;
}

/* Bit 30 of this is set where |h| >= REACH, and such bits can be gathered without a comparison. */
DP_INLINE vi reach(vf h) {
    return (vi)((vu)vf_bits(h) + (vu)(vf_bits(vf_splat(2)) - vf_bits(vf_splat(REACH))));
}

DP_INLINE int is_beyond(vi bits) { return vf_any_less(vf_splat(1), vf_from_bits(bits & 1 << 30)); }

static void add_far_changes(const series *rows, const float *margins, const float *terms,
                            const vf *changes, float *lanes) {
    EACH(b, ABREAST) {
        vf h = changes[b], mills, change;
        if (is_beyond(rows->far | reach(h)))
            change = rows->weight * (vf_log_cdf(vf_load(margins) + h, &mills) - vf_load(terms));
        else
            change = h * change_over_shift(rows, h);
        vf_store(lanes + b * DP_STRIP, column(lanes, b, 0) + change);
    }
}

void DP_NAME(dp_shifted_log_cdf)(const dp_tile *tile, ptrdiff_t weights, const float *margins,
                                 float *terms, dp_pending *pending) {
    series all[DP_TILE_STRIPS * PARTS];
    const ptrdiff_t d = tile->d;
    const int count = tile->count * PARTS, n_shifts = (int)tile->w[0][(1 + DP_SHIFTS) * d];
    const int n_rounds = (n_shifts + ABREAST - 1) / ABREAST;
    if (tile->out[0] != pending->out) DP_NAME(dp_flush)(pending, DP_SHIFTS);
    pending->out = tile->out[0];
    EACH(i, count) vf_store(terms + i * DP_LANES, vf_log_cdf(vf_load(margins + i * DP_LANES), all[i].terms));
    EACH(i, count) {
        vf weight = weights < 0 ? vf_splat(1) : column(tile->x[i / PARTS], weights, i % PARTS);
        expand(vf_load(margins + i * DP_LANES), all[i].terms[0], weight, all + i);
    }
    if (count % 2 == 1) memset(all + count, 0, sizeof(series));
    for (int i = 0; i < count; i += 2) {
        const float *x[2];
        EACH(k, 2) x[k] = tile->x[(i + k) / PARTS] + (i + k) % PARTS * DP_LANES;
        EACH(round, n_rounds) {
            const float *shifts = tile->w[0] + (1 + round * ABREAST) * d;
            float *lanes = pending->lanes + (1 + round * ABREAST) * DP_STRIP;
            vf h[2][ABREAST];
            vi bits = all[i].far | all[i + 1].far;
            EACH(k, 2) dp_fetch(tile->ahead, i + k, round, n_rounds);
            EACH(k, 2) EACH(b, ABREAST) h[k][b] = vf_splat(0);
            for (ptrdiff_t a = 0; a < d; a++) {
                vf first = column(x[0], a, 0), second = column(x[1], a, 0);
                EACH(b, ABREAST) {
                    h[0][b] += shifts[b * d + a] * first;
                    h[1][b] += shifts[b * d + a] * second;
                }
            }
            EACH(k, 2) EACH(b, ABREAST) bits |= reach(h[k][b]);
            if (is_beyond(bits)) {
                vf changes[2][ABREAST]; /* a copy, so that h can stay in registers */
                EACH(k, 2) EACH(b, ABREAST) changes[k][b] = h[k][b];
                for (int k = i; k < i + 2 && k < count; k++)
                    add_far_changes(all + k, margins + k * DP_LANES, terms + k * DP_LANES,
                                    changes[k - i], lanes);
                continue;
            }
            EACH(b, ABREAST) {
                vf sum = column(lanes, b, 0);
                EACH(k, 2) sum += h[k][b] * change_over_shift(all + i + k, h[k][b]);
                vf_store(lanes + b * DP_STRIP, sum);
            }
        }
    }
}

/* Adds `strips` strips, from s on, to the pending lanes. `strips` is a constant. */
DP_INLINE void add_strips(const dp_tile *tile, int s, const int strips, const float *terms,
                          const float *factors, ptrdiff_t columns, float *lanes) {
    const float *x[4];
    vf factor[4][PARTS], total = vf_load(lanes);
    EACH(k, strips) EACH(part, PARTS) {
        x[k] = tile->x[s + k];
        factor[k][part] = column(factors, s + k, part);
        vf term = terms ? column(terms, s + k, part) : factor[k][part] * factor[k][part];
        vi real = vf_less(column(ROW_NUMBERS, 0, part), vf_splat((float)tile->rows[s + k]));
        total += vf_select(real, term, vf_splat(0));
    }
    vf_store(lanes, total);
    for (ptrdiff_t a = 0; a < columns; a++) {
        vf sum = column(lanes, a + 1, 0);
        EACH(k, strips) EACH(part, PARTS) sum += factor[k][part] * column(x[k], a, part);
        vf_store(lanes + (a + 1) * DP_STRIP, sum);
    }
}

void DP_NAME(dp_accumulate)(const dp_tile *tile, const float *terms, const float *factors,
                            ptrdiff_t columns, dp_pending *pending) {
    for (int s = 0; s < tile->count;) {
        if (tile->out[s] != pending->out) {
            DP_NAME(dp_flush)(pending, columns);
            pending->out = tile->out[s];
        }
        if (s + 4 <= tile->count && tile->out[s + 3] == pending->out) {
            add_strips(tile, s, 4, terms, factors, columns, pending->lanes);
            s += 4;
        } else {
            add_strips(tile, s, 1, terms, factors, columns, pending->lanes);
            s += 1;
        }
    }
}

/* Both Gram kernels work on blocks of entries. Past the edge they repeat the last column, and
 * drop the result. */
DP_INLINE ptrdiff_t within(ptrdiff_t a, ptrdiff_t d) { return (a < d ? a : d - 1) * DP_STRIP; }

DP_INLINE void add_entry(double *packed, ptrdiff_t d, ptrdiff_t a, ptrdiff_t b, double value) {
    if (a <= b && b < d) packed[a * d - a * (a + 1) / 2 + b] += value;
}

void DP_NAME(dp_gram)(const dp_tile *tile, double *packed) {
    ptrdiff_t d = tile->d;
    for (ptrdiff_t a = 0; a < d; a += 2) {
        for (ptrdiff_t b = a; b < d; b += 4) {
            vd sums[2][4] = {0};
            EACH(s, tile->count) EACH(part, DP_STRIP / DP_DOUBLE_LANES) {
                const float *x = tile->x[s] + part * DP_DOUBLE_LANES;
                EACH(i, 2) EACH(k, 4)
                    sums[i][k] += vd_load_floats(x + within(a + i, d)) * vd_load_floats(x + within(b + k, d));
            }
            EACH(i, 2) EACH(k, 4) add_entry(packed, d, a + i, b + k, vd_sum(sums[i][k]));
        }
    }
}

/* Three columns are weighted once, and then meet the later ones four at a time. */
void DP_NAME(dp_weighted_gram)(const dp_tile *tile, const float *weights, double *packed) {
    ptrdiff_t d = tile->d;
    vf left[DP_MOST_STRIPS * PARTS][3];
    for (ptrdiff_t a = 0; a < d; a += 3) {
        EACH(s, tile->count) {
            dp_fetch(tile->ahead, s * PARTS, (int)(a / 3), (int)((d + 2) / 3));
            EACH(part, PARTS) EACH(i, 3) left[s * PARTS + part][i] =
                column(weights, s, part) * vf_load(tile->x[s] + part * DP_LANES + within(a + i, d));
        }
        for (ptrdiff_t b = a; b < d; b += 4) {
            vf sums[3][4];
            ptrdiff_t right[4];
            EACH(k, 4) right[k] = within(b + k, d);
            EACH(i, 3) EACH(k, 4) sums[i][k] = vf_splat(0);
            EACH(s, tile->count) DP_UNROLLED EACH(part, PARTS) EACH(k, 4) {
                vf values = vf_load(tile->x[s] + right[k] + part * DP_LANES);
                EACH(i, 3) sums[i][k] += left[s * PARTS + part][i] * values;
            }
            EACH(i, 3) EACH(k, 4) add_entry(packed, d, a + i, b + k, vf_sum(sums[i][k]));
        }
    }
}
