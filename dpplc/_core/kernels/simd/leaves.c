#include "leaves.h"

#include "normal.h"

#define PARTS (DP_PANEL / DP_LANES) /* vectors to a field of a panel */
#define TILE 8                      /* panels that are summed in float32, and stay in cache */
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

void DP_NAME(dp_gather)(const dp_source *source, const dp_row *rows, int64_t n, dp_leaf *leaf) {
    const int32_t *picks = source->picks;
    int d = leaf->d = source->n_picks + 1;
    leaf->n_panels = (n + DP_PANEL - 1) / DP_PANEL;
    if (n % DP_PANEL)
        memset(panel_of(leaf, n / DP_PANEL), 0, (d + DP_FIELDS) * DP_PANEL * sizeof(float));
    /* Four rows at a time share each pick. A last, short four repeats its first row. */
    for (int64_t i = 0; i < n; i += 4) {
        float *lanes = panel_of(leaf, i / DP_PANEL) + i % DP_PANEL, *fields = lanes + d * DP_PANEL;
        const float *from[4];
        int count = n - i < 4 ? (int)(n - i) : 4;
        EACH(k, 4) from[k] = source->table + rows[i + (k < count ? k : 0)].row * source->stride;
        for (int64_t next = i + AHEAD; next < i + AHEAD + 4 && next < n; next++)
            for (int64_t at = 0; at < source->stride && at < 4 * LINE; at += LINE)
                DP_PREFETCH(source->table + rows[next].row * source->stride + at);
        EACH(a, d - 1) {
            float four[4];
            EACH(k, 4) four[k] = from[k][picks[a]];
            memcpy(lanes + a * DP_PANEL, four, sizeof four);
        }
        EACH(k, count) {
            const dp_row *row = rows + i + k;
            fields[k - DP_PANEL] = 1;
            fields[k + DP_SIGN * DP_PANEL] = row->sign;
            fields[k + DP_OFFSET * DP_PANEL] = row->offset;
            fields[k + DP_WEIGHT * DP_PANEL] = row->weight;
            fields[k + DP_TAU * DP_PANEL] = row->tau;
            fields[k + DP_NU * DP_PANEL] = row->nu;
            fields[k + DP_SLOPE * DP_PANEL] = row->slope;
        }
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

/* Adds a tile's weighted Gram matrix, in blocks of 3 x 3 entries. A block may reach into the
 * fields after the columns, and that part is dropped. */
static void add_gram(const dp_leaf *leaf, int64_t first, int count, const float *weights,
                     double *packed) {
    int d = leaf->d;
    for (int a = 0; a < d; a += 3) {
        for (int b = a; b < d; b += 3) {
            vf sums[3][3] = {0};
            EACH(p, count) {
                const float *panel = panel_of(leaf, first + p);
                EACH(part, PARTS) EACH(i, 3) {
                    vf left = field(weights, p, part) * field(panel, a + i, part);
                    EACH(k, 3) sums[i][k] += left * field(panel, b + k, part);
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

void DP_NAME(dp_whiten)(const dp_leaf *leaf, const float *root, int stride, float *out) {
    int d = leaf->d;
    float lanes[DP_PANEL];
    vf sums[PARTS];
    for (int64_t p = 0; p < leaf->n_panels; p++, out += DP_PANEL * stride) {
        const float *panel = panel_of(leaf, p), *row = root;
        EACH(i, DP_PANEL) memset(out + (i + 1) * stride - DP_STRIP, 0, DP_STRIP * sizeof(float));
        for (int a = 0; a < d; row += ++a) {
            project(panel, row, a + 1, sums);
            EACH(part, PARTS)
                vf_store(lanes + part * DP_LANES, sums[part] * field(panel, d + DP_SLOPE, part));
            EACH(i, DP_PANEL) out[i * stride + a] = lanes[i];
        }
        EACH(i, DP_PANEL) {
            out[i * stride + d] = panel[(d + DP_TAU) * DP_PANEL + i];
            out[i * stride + d + 1] = 1;
        }
    }
}

void DP_NAME(dp_histogram)(const float *positions, int64_t n, const float *edges, int n_edges,
                           const float *rows, int width, int stride, float *histogram) {
    int32_t bins[DP_PANEL];
    memset(histogram, 0, (size_t)(n_edges + 1) * stride * sizeof(float));
    for (int64_t start = 0; start < n; start += DP_PANEL) {
        vi above[PARTS] = {0};
        EACH(e, n_edges) EACH(part, PARTS)
            above[part] -= vf_less(vf_splat(edges[e]), field(positions + start, 0, part));
        memcpy(bins, above, sizeof bins);
        EACH(i, n - start < DP_PANEL ? n - start : DP_PANEL) {
            const float *row = rows + (start + i) * stride;
            float *bin = histogram + bins[i] * stride;
            for (int a = 0; a < width; a += DP_LANES)
                vf_store(bin + a, vf_load(bin + a) + vf_load(row + a));
        }
    }
}
