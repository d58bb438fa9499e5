#include "leaves.h"

#include "normal.h"

#define PARTS (DP_PANEL / DP_LANES) /* vectors to a field of a panel */
#define TILE 12                     /* panels that are summed in float32, and stay in cache */
#define LINE 16                     /* floats to a cache line */
#define AHEAD 12                    /* rows that are fetched before they are gathered */
#define EACH(index, count) for (int index = 0; index < (count); index++)

DP_INLINE float *panel_of(const dp_leaf *leaf, int64_t p) {
    return leaf->panels + p * (leaf->d + DP_FIELDS) * DP_PANEL;
}

DP_INLINE vf field(const float *panel, int a, int part) {
    return vf_load(panel + a * DP_PANEL + part * DP_LANES);
}

DP_INLINE void project(const float *panel, const float *direction, int count, vf sums[PARTS]) {
    EACH(part, PARTS) sums[part] = vf_splat(0);
    EACH(a, count) EACH(part, PARTS) sums[part] += direction[a] * field(panel, a, part);
}

DP_INLINE void marginals(const float *panel, int d, dp_gaussian fit, vf means[PARTS],
                         vf variances[PARTS]) {
    const float *row = fit.root;
    EACH(part, PARTS) variances[part] = vf_splat(0);
    for (int count = 1; count <= d; row += count++) {
        project(panel, row, count, means);
        EACH(part, PARTS) variances[part] += means[part] * means[part];
    }
    project(panel, fit.mean, d, means);
}

/* Copies the same values of four rows into four lanes of a panel. */
DP_INLINE void copy_four(const float *const from[4], const int32_t *picks, int count, float *lanes) {
    EACH(a, count) {
        float four[4];
        EACH(k, 4) memcpy(four + k, from[k] + (picks ? picks[a] : a), sizeof(float));
        memcpy(lanes + a * DP_PANEL, four, sizeof four);
    }
}

DP_INLINE void fetch(const dp_source *source, int32_t row) {
    const float *first = source->table + row * source->stride;
    DP_PREFETCH(first);
    if (source->stride > LINE / 2) DP_PREFETCH(first + LINE);
    if (source->stride > 2 * LINE) DP_PREFETCH(first + 2 * LINE), DP_PREFETCH(first + 3 * LINE);
}

void DP_NAME(dp_gather)(const dp_source *source, const dp_row *rows, const int32_t *listed,
                        int64_t n, dp_leaf *leaf) {
    const int d = leaf->d = source->n_picks + 1;
    leaf->n_rows = n, leaf->n_panels = (n + DP_PANEL - 1) / DP_PANEL;
    if (n % DP_PANEL) {
        float *last = panel_of(leaf, n / DP_PANEL);
        EACH(a, (d + DP_FIELDS) * PARTS) vf_store(last + a * DP_LANES, vf_splat(0));
    }
    /* A last, short four repeats its first row, whose fields are then cleared. */
    for (int64_t i = 0; i < n; i += 4) {
        float *lanes = panel_of(leaf, i / DP_PANEL) + i % DP_PANEL;
        const float *from[4], *fields[4], ones[4] = {1, 1, 1, 1};
        EACH(k, 4) {
            int64_t at = i + k < n ? i + k : i, next = i + k + AHEAD;
            const dp_row *row = rows + (listed ? listed[at] : at);
            from[k] = source->table + row->row * source->stride, fields[k] = (const float *)row;
            if (next < n) fetch(source, rows[listed ? listed[next] : next].row);
        }
        copy_four(from, source->picks, d - 1, lanes);
        memcpy(lanes + (d - 1) * DP_PANEL, ones, sizeof ones);
        copy_four(fields, NULL, DP_FIELDS, lanes + d * DP_PANEL);
        for (int64_t k = n - i; k < 4; k++) EACH(a, DP_FIELDS + 1) lanes[(d - 1 + a) * DP_PANEL + k] = 0;
    }
}

void DP_NAME(dp_gather_more)(const dp_source *source, const dp_leaf *leaf, const int32_t *picks,
                             int n_picks, float *panels) {
    for (int64_t i = 0; n_picks && i < leaf->n_rows; i += 4) {
        int32_t rows[4];
        const float *from[4];
        memcpy(rows, panel_of(leaf, i / DP_PANEL) + leaf->d * DP_PANEL + i % DP_PANEL, sizeof rows);
        EACH(k, 4) from[k] = source->table + rows[k] * source->stride;
        copy_four(from, picks, n_picks, panels + i / DP_PANEL * n_picks * DP_PANEL + i % DP_PANEL);
    }
}

void DP_NAME(dp_project)(const dp_leaf *leaf, const float *direction, float *out) {
    vf sums[PARTS];
    for (int64_t p = 0; p < leaf->n_panels; p++) {
        project(panel_of(leaf, p), direction, leaf->d, sums);
        EACH(part, PARTS) vf_store(out + p * DP_PANEL + part * DP_LANES, sums[part]);
    }
}

void DP_NAME(dp_sum_rows)(const dp_leaf *leaf, const float *factors, double *out) {
    EACH(a, leaf->d) out[a] = 0;
    for (int64_t first = 0; first < leaf->n_panels; first += TILE) {
        int count = leaf->n_panels - first < TILE ? (int)(leaf->n_panels - first) : TILE;
        EACH(a, leaf->d) {
            vf sums[PARTS] = {0};
            EACH(p, count) EACH(part, PARTS)
                sums[part] += field(factors + first * DP_PANEL, p, part) *
                              field(panel_of(leaf, first + p), a, part);
            EACH(part, PARTS - 1) sums[PARTS - 1] += sums[part];
            out[a] += vf_sum(sums[PARTS - 1]);
        }
    }
}

/* Adds a tile's weighted Gram matrix, in blocks of 3 x 3 entries. A block may reach past the last
 * column, and that part is dropped. */
static void add_gram(const dp_leaf *leaf, int64_t first, int count, const float *weights,
                     double *packed) {
    int d = leaf->d;
    for (int a = 0; a < d; a += 3) {
        for (int b = a; b < d; b += 3) {
            vf sums[3][3] = {0};
            int lefts[3], rights[3];
            EACH(k, 3) lefts[k] = a + k < d ? a + k : a, rights[k] = b + k < d ? b + k : b;
            EACH(p, count) {
                const float *panel = panel_of(leaf, first + p);
                EACH(part, PARTS) EACH(i, 3) {
                    vf left = field(weights, p, part) * field(panel, lefts[i], part);
                    EACH(k, 3) sums[i][k] += left * field(panel, rights[k], part);
                }
            }
            EACH(i, 3) EACH(k, 3) {
                int row = a + i, column = b + k;
                if (row <= column && column < d)
                    packed[row * d - row * (row + 1) / 2 + column] += vf_sum(sums[i][k]);
            }
        }
    }
}

static void weigh(const dp_leaf *leaf, int name, float *out) {
    for (int64_t p = 0; p < leaf->n_panels; p++) {
        const float *fields = panel_of(leaf, p) + leaf->d * DP_PANEL;
        EACH(part, PARTS) vf_store(out + p * DP_PANEL + part * DP_LANES,
                                   field(fields, DP_WEIGHT, part) * field(fields, name, part));
    }
}

void DP_NAME(dp_sum_sites)(const dp_leaf *leaf, float *work, double *site) {
    int d = leaf->d;
    weigh(leaf, DP_NU, work);
    DP_NAME(dp_sum_rows)(leaf, work, site);
    weigh(leaf, DP_TAU, work);
    memset(site + d, 0, d * (d + 1) / 2 * sizeof(double));
    for (int64_t first = 0; first < leaf->n_panels; first += TILE) {
        int count = leaf->n_panels - first < TILE ? (int)(leaf->n_panels - first) : TILE;
        add_gram(leaf, first, count, work + first * DP_PANEL, site + d);
    }
}

/* Takes a row's site out of the fit, and finds the site that would put its likelihood back. A row
 * of weight above 1 is that many rows, of which one is taken out. */
DP_INLINE void update_lanes(vf mean, vf variance, float damping, float *fields) {
    vf sign = field(fields, DP_SIGN, 0), own = vf_min(field(fields, DP_WEIGHT, 0), vf_splat(1));
    vf tau = field(fields, DP_TAU, 0), nu = field(fields, DP_NU, 0), mills;
    vf inflation = 1.0f / vf_max(1.0f - own * tau * variance, vf_splat(1e-4f));
    vf cavity_variance = variance * inflation;
    vf cavity_mean = (mean - variance * own * nu) * inflation;
    vf noise_share = 1.0f / (1.0f + cavity_variance), shrink = vf_sqrt(noise_share);
    vf t = vf_min(sign * (cavity_mean + field(fields, DP_OFFSET, 0)) * shrink, vf_splat(6));
    vf_log_cdf(t, &mills);
    vf slope = sign * mills * shrink;
    vf curvature = noise_share * vf_min(vf_max(mills * (mills + t), vf_splat(0)), vf_splat(1));
    vf gain = 1.0f / vf_max(1.0f - curvature * cavity_variance, noise_share);
    vf_store(fields + DP_TAU * DP_PANEL, tau + damping * (curvature * gain - tau));
    vf_store(fields + DP_NU * DP_PANEL,
             nu + damping * ((slope + curvature * cavity_mean) * gain - nu));
    vf_store(fields + DP_SLOPE * DP_PANEL, slope);
}

void DP_NAME(dp_update_sites)(const dp_leaf *leaf, dp_gaussian fit, float damping) {
    vf means[PARTS], variances[PARTS];
    for (int64_t p = 0; p < leaf->n_panels; p++) {
        float *panel = panel_of(leaf, p);
        marginals(panel, leaf->d, fit, means, variances);
        EACH(part, PARTS) update_lanes(means[part], variances[part], damping,
                                       panel + leaf->d * DP_PANEL + part * DP_LANES);
    }
}

double DP_NAME(dp_expand)(const dp_leaf *leaf, const float *weights, float *losses) {
    double total = 0;
    for (int64_t p = 0; p < leaf->n_panels; p++) {
        vf means[PARTS], sum = vf_splat(0), mills;
        project(panel_of(leaf, p), weights, leaf->d, means);
        EACH(part, PARTS) {
            float *fields = panel_of(leaf, p) + leaf->d * DP_PANEL + part * DP_LANES;
            vf sign = field(fields, DP_SIGN, 0);
            vf t = vf_min(sign * (means[part] + field(fields, DP_OFFSET, 0)), vf_splat(6));
            vf loss = -field(fields, DP_WEIGHT, 0) * vf_log_cdf(t, &mills);
            vf_store(fields + DP_TAU * DP_PANEL,
                     vf_min(vf_max(mills * (mills + t), vf_splat(0)), vf_splat(1)));
            vf_store(fields + DP_NU * DP_PANEL, sign * mills);
            vf_store(fields + DP_SLOPE * DP_PANEL, sign * mills);
            vf_store(losses + p * DP_PANEL + part * DP_LANES, loss);
            sum += loss;
        }
        total += vf_sum(sum);
    }
    return total;
}

void DP_NAME(dp_vote)(const dp_leaf *leaf, dp_gaussian fit, float *out) {
    vf means[PARTS], variances[PARTS];
    for (int64_t p = 0; p < leaf->n_panels; p++) {
        const float *panel = panel_of(leaf, p);
        marginals(panel, leaf->d, fit, means, variances);
        EACH(part, PARTS) {
            vf margin = means[part] + field(panel, leaf->d + DP_OFFSET, part);
            vf_store(out + p * DP_PANEL + part * DP_LANES,
                     vf_cdf(margin / vf_sqrt(1.0f + variances[part])));
        }
    }
}
