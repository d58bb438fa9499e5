#include "elimination.h"

#include "few_columns.h"
#include "vector.h"

#define LANES DP_DOUBLE_LANES
#define BLOCK 4 /* rows of a map whose dot products overlap */
/* The entries past the last whole vector. The bound keeps a compiler from vectorising these too. */
#define EACH_LEFT(i, n) for (int left = 1; left < LANES && i < n; left++, i++)

DP_INLINE int left_of(ptrdiff_t n, ptrdiff_t i) { return n - i < LANES ? (int)(n - i) : LANES; }

/* x -= factor * y */
DP_INLINE void subtract(double *x, double factor, const double *y, ptrdiff_t n) {
    ptrdiff_t i = 0;
    for (; i + LANES <= n; i += LANES) vd_store(x + i, vd_load(x + i) - factor * vd_load(y + i));
    EACH_LEFT(i, n) x[i] -= factor * y[i];
}

DP_INLINE double dot(const double *x, const double *y, ptrdiff_t n) {
    vd lanes = {0};
    double rest = 0;
    ptrdiff_t i = 0;
    for (; i + LANES <= n; i += LANES) lanes += vd_load(x + i) * vd_load(y + i);
    EACH_LEFT(i, n) rest += x[i] * y[i];
    return n < LANES ? rest : vd_sum(lanes) + rest;
}

DP_INLINE void narrow(float *out, const double *x, ptrdiff_t n) {
    ptrdiff_t i = 0;
    for (; i + LANES <= n; i += LANES) {
        const vf_half some = DP_CONVERT(vd_load(x + i), vf_half);
        memcpy(out + i, &some, sizeof some);
    }
    EACH_LEFT(i, n) out[i] = (float)x[i];
}

/* Takes the offset of column `a` out of a site of at most FEW_COLUMNS, which stays packed. */
DP_INLINE void eliminate_one(const ptrdiff_t a, double precision, double *restrict site,
                             double *restrict map, const ptrdiff_t d) {
    double v[FEW_COLUMNS], *packed = site + d;
    const double *entry = packed + a;
    EACH_COLUMN(b, d) v[b] = *entry, entry += b < a ? d - b - 1 : 1;
    const double k = 1 / ((v[a] > 0 ? v[a] : 0) + precision), pull = k * site[a];
    EACH_COLUMN(b, d) {
        const double scaled = map[b] = k * v[b];
        site[b] -= pull * v[b];
        EACH_COLUMN(c, d - b) *packed++ -= scaled * v[b + c];
    }
    map[d] = pull;
    map[d + 1] = sqrt(k);
}

DP_INLINE void eliminate_each(const dp_offsets *offsets, double *site, double *map, const ptrdiff_t d) {
    EACH(i, offsets->count)
        eliminate_one(offsets->columns[i], offsets->precision[offsets->columns[i]], site, map + i * (d + 2), d);
}

/* With more columns, P is unpacked meanwhile into whole vectors, and each of its rows is kept from
 * the one that holds its diagonal. The entries before the diagonal mean nothing. */
void DP_NAME(dp_eliminate)(const dp_offsets *offsets, double *site, double *map) {
    RETURN_IF_FEW(offsets->d, eliminate_each, offsets, site, map)
    const ptrdiff_t d = offsets->d, width = (d + LANES - 1) / LANES * LANES;
    double *v = offsets->work, *square = v + width, *packed = site + d;
    for (ptrdiff_t a = 0; a < d; packed += d - a, a++)
        for (ptrdiff_t b = a / LANES * LANES; b < d; b += LANES)
            vd_store(square + a * width + b, vd_load_some(packed + b - a, left_of(d, b)));
    for (ptrdiff_t i = 0; i < offsets->count; i++, map += d + 2) {
        const ptrdiff_t a = offsets->columns[i];
        for (ptrdiff_t b = a / LANES * LANES; b < d; b += LANES) vd_store(v + b, vd_load(square + a * width + b));
        for (ptrdiff_t b = 0; b < a; b++) v[b] = square[b * width + a];
        const double k = 1 / ((v[a] > 0 ? v[a] : 0) + offsets->precision[a]), pull = k * site[a];
        for (ptrdiff_t c = 0; c < d; c += LANES) {
            const vd part = vd_load(v + c), scaled = k * part;
            const int some = left_of(d, c);
            double *entries = square + c;
            for (ptrdiff_t b = 0; b < c + some; b++, entries += width)
                vd_store(entries, vd_load(entries) - v[b] * scaled);
            vd_store_some(site + c, vd_load_some(site + c, some) - pull * part, some);
            vd_store_some(map + c, scaled, some);
        }
        map[d] = pull;
        map[d + 1] = sqrt(k);
    }
    packed = site + d;
    for (ptrdiff_t a = 0; a < d; packed += d - a, a++)
        for (ptrdiff_t b = a; b < d; b += LANES)
            vd_store_some(packed + b - a, vd_load(square + a * width + b), left_of(d, b));
}

DP_INLINE double add_offsets(const dp_offsets *offsets, const double *map, const double *noise,
                             double *w) {
    const ptrdiff_t d = offsets->d;
    double squares = 0, u[BLOCK];
    for (ptrdiff_t last = offsets->count - 1; last >= 0; last -= BLOCK) {
        const int n = last < BLOCK ? (int)last + 1 : BLOCK;
        for (int i = 0; i < n; i++) {
            const double *row = map + (last - i) * (d + 2);
            u[i] = row[d] + row[d + 1] * noise[last - i] - dot(row, w, d);
            for (int k = 0; k < i; k++) u[i] -= row[offsets->columns[last - k]] * u[k];
        }
        for (int i = 0; i < n; i++) {
            w[offsets->columns[last - i]] += u[i];
            squares += offsets->precision[offsets->columns[last - i]] * u[i] * u[i];
        }
    }
    return -0.5 * squares;
}

double DP_NAME(dp_add_offsets)(const dp_offsets *offsets, const double *map, const double *noise,
                               double *w) {
    return add_offsets(offsets, map, noise, w);
}

/* With one offset, as a random intercept has, the loops would cost the most. */
DP_INLINE void place_with_one(const dp_offsets *offsets, const dp_batch batch, const double *centres,
                              const int32_t *centre_of, const ptrdiff_t d) {
    const ptrdiff_t first = offsets->columns[0];
    const double precision = offsets->precision[first];
    for (ptrdiff_t i = 0; i < batch.n_groups; i++) {
        const double *map = batch.maps + batch.groups[i] * (d + 2), *centre = centres + centre_of[i] * d;
        const double u = map[d] + map[d + 1] * batch.noise[batch.groups[i]] - dot(map, centre, d);
        batch.offsets[i] = u;
        batch.log_priors[i] = -0.5 * precision * u * u;
        narrow(batch.weights + i * d, centre, d);
        batch.weights[i * d + first] = (float)(centre[first] + u);
    }
}

void DP_NAME(dp_place_batch)(const dp_offsets *offsets, const dp_batch *shared,
                             const double *centres, const int32_t *centre_of) {
    const dp_batch batch = *shared; /* a copy, which no store can alias */
    const ptrdiff_t d = offsets->d, count = offsets->count;
    if (count == 1) {
        RETURN_IF_FEW(d, place_with_one, offsets, batch, centres, centre_of)
        place_with_one(offsets, batch, centres, centre_of, d);
        return;
    }
    for (ptrdiff_t i = 0; i < batch.n_groups; i++) {
        const double *map = batch.maps + batch.groups[i] * count * (d + 2);
        const double *noise = batch.noise + batch.groups[i] * count, *centre = centres + centre_of[i] * d;
        float *weights = batch.weights + i * d;
        double *w = memcpy(offsets->work, centre, d * sizeof(double));
        batch.log_priors[i] = add_offsets(offsets, map, noise, w);
        narrow(weights, w, d);
        for (ptrdiff_t k = 0; k < count; k++)
            batch.offsets[i * count + k] = w[offsets->columns[k]] - centre[offsets->columns[k]];
    }
}

DP_INLINE void add_panel_offsets(const dp_offsets *offsets, const double *map, const double *noise,
                                 const float *centres, float *panel, double *log_priors, const ptrdiff_t d) {
    float logs[DP_LANES];
    EACH_COLUMN(k, d * DP_STRIP / DP_LANES) vf_store(panel + k * DP_LANES, vf_load(centres + k * DP_LANES));
    for (int k = 0; k < DP_STRIP; k += DP_LANES) {
        vf squares = vf_splat(0);
        for (ptrdiff_t i = offsets->count - 1; i >= 0; i--) {
            const double *row = map + i * (d + 2);
            const ptrdiff_t a = offsets->columns[i];
            vf u = vf_splat((float)(row[d] + row[d + 1] * noise[i]));
            EACH_COLUMN(b, d) u -= (float)row[b] * vf_load(panel + b * DP_STRIP + k);
            vf_store(panel + a * DP_STRIP + k, vf_load(panel + a * DP_STRIP + k) + u);
            squares += (float)offsets->precision[a] * u * u;
        }
        vf_store(logs, -0.5f * squares);
        for (int lane = 0; lane < DP_LANES; lane++) log_priors[k + lane] += logs[lane];
    }
}

void DP_NAME(dp_add_panel_offsets)(const dp_offsets *offsets, const double *map, const double *noise,
                                   const float *centres, float *panel, double *log_priors) {
    RETURN_IF_FEW(offsets->d, add_panel_offsets, offsets, map, noise, centres, panel, log_priors)
    add_panel_offsets(offsets, map, noise, centres, panel, log_priors, offsets->d);
}

DP_INLINE void pull_back(const dp_offsets *offsets, const double *map, const double *centre,
                         const double *w, double *gradient, const ptrdiff_t d) {
    for (ptrdiff_t i = 0; i < offsets->count; i++, map += d + 2) {
        const ptrdiff_t a = offsets->columns[i];
        subtract(gradient, gradient[a] - offsets->precision[a] * (w[a] - centre[a]), map, d);
    }
}

void DP_NAME(dp_pull_back)(const dp_offsets *offsets, const double *map, const double *centre,
                           const double *w, double *gradient) {
    RETURN_IF_FEW(offsets->d, pull_back, offsets, map, centre, w, gradient)
    pull_back(offsets, map, centre, w, gradient, offsets->d);
}

DP_INLINE void pull_back_batch(const dp_offsets *offsets, const dp_batch batch, double *sums,
                               const ptrdiff_t count, const ptrdiff_t d) {
    for (ptrdiff_t i = 0; i < batch.n_groups; i++, sums += 1 + d) {
        const double *map = batch.maps + batch.groups[i] * count * (d + 2);
        sums[0] += batch.log_priors[i];
        for (ptrdiff_t k = 0; k < count; k++, map += d + 2) {
            const ptrdiff_t a = offsets->columns[k];
            subtract(sums + 1, sums[1 + a] - offsets->precision[a] * batch.offsets[i * count + k], map, d);
        }
    }
}

void DP_NAME(dp_pull_back_batch)(const dp_offsets *offsets, const dp_batch *batch, double *sums) {
    if (offsets->count == 1) {
        RETURN_IF_FEW(offsets->d, pull_back_batch, offsets, *batch, sums, 1)
    }
    pull_back_batch(offsets, *batch, sums, offsets->count, offsets->d);
}
