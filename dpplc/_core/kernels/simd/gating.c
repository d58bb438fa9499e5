/* Warps and hard gates. All sums are in float64. */
#include "gating.h"

#include "projection.h"

#define BLOCK 128
#define ROUTED 2048

#define ABREAST 4 /* columns that are written to a row at once */
#define PARTS 4   /* vectors of a column that go through the ramps in registers */

/* Writes n values of a column, and perhaps more, up to a BLOCK. */
static void warp_column(const dp_warp *warp, int k, const float *in, int64_t in_stride, int n,
                        float *out) {
    const float *knots = warp->knots + (int64_t)k * (warp->n_ramps + 1);
    const float *slopes = warp->slopes + (int64_t)k * warp->n_ramps;
    enum { RUN = PARTS * DP_DOUBLE_LANES };
    int n_ramps = warp->n_ramps;
    while (n_ramps && slopes[n_ramps - 1] == 0) n_ramps--;
    in += warp->sources[k];
    for (int i = 0; i < n; i++) out[i] = in[i * in_stride];
    /* A notch for gaps is two last ramps, which hardly any row reaches. */
    if (n_ramps > 2) {
        int is_reached = 0;
        for (int i = 0; i < n; i++) is_reached |= out[i] > knots[n_ramps - 2];
        if (!is_reached) n_ramps -= 2;
        while (n_ramps && slopes[n_ramps - 1] == 0) n_ramps--;
    }
    for (int i = n; i % RUN; i++) out[i] = 0;
    for (int first = 0; first < n; first += RUN) {
        double feature[RUN], column[RUN];
        for (int i = 0; i < RUN; i++) feature[i] = out[first + i], column[i] = warp->offsets[k];
        for (int ramp = 0; ramp < n_ramps; ramp++) {
            double low = knots[ramp], high = knots[ramp + 1], slope = slopes[ramp];
            for (int i = 0; i < RUN; i++) {
                double x = feature[i] > low ? feature[i] : low;
                column[i] += slope * ((x < high ? x : high) - low);
            }
        }
        for (int i = 0; i < RUN; i++) out[first + i] = (float)column[i];
    }
}

/* Whether each column is the feature at its own place, clipped to the first column's ends. */
static int only_clips(const dp_warp *warp) {
    int all = warp->n_ramps == 1 && warp->n_columns > 0;
    for (int k = 0; all && k < warp->n_columns; k++)
        all = warp->sources[k] == k && warp->slopes[k] == 1 && warp->offsets[k] == warp->knots[0] &&
              warp->knots[2 * k] == warp->knots[0] && warp->knots[2 * k + 1] == warp->knots[1];
    return all;
}

void DP_NAME(dp_warp_rows)(const dp_warp *warp, const float *in, int64_t in_stride, float *out,
                           int64_t out_stride, int64_t n) {
    if (only_clips(warp)) {
        const float low = warp->knots[0], high = warp->knots[1];
        for (int64_t i = 0; i < n; i++, in += in_stride, out += out_stride)
            for (int k = 0, m = warp->n_columns; k < m; k++) {
                float x = in[k] > low ? in[k] : low;
                out[k] = x < high ? x : high;
            }
        return;
    }
    for (int64_t start = 0; start < n; start += BLOCK) {
        int count = n - start < BLOCK ? (int)(n - start) : BLOCK;
        float columns[ABREAST][BLOCK], *rows = out + start * out_stride;
        for (int k = 0; k < warp->n_columns; k += ABREAST) {
            int width = warp->n_columns - k < ABREAST ? warp->n_columns - k : ABREAST;
            for (int a = 0; a < width; a++)
                warp_column(warp, k + a, in + start * in_stride, in_stride, count, columns[a]);
            for (int i = 0; width == ABREAST && i < count; i++)
                for (int a = 0; a < ABREAST; a++) rows[i * out_stride + k + a] = columns[a][i];
            for (int a = 0; width < ABREAST && a < width; a++)
                for (int i = 0; i < count; i++) rows[i * out_stride + k + a] = columns[a][i];
        }
    }
}

/* Deals a list of rows to a node's leaves. Each cut parts its list without a branch. */
static void deal(const dp_tree *tree, int32_t node, const float *rows, int32_t *listed, int n,
                 int32_t *spare, int32_t *out) {
    for (; n && node >= 0; node = tree->children[2 * (int64_t)node + 1]) {
        const dp_tree own = *tree;
        const double threshold = tree->thresholds[node];
        int n_left = 0, n_right = 0;
        for (int i = 0; i < n; i++) {
            int32_t row = listed[i];
            int is_right = place(&own, node, rows + (int64_t)row * own.stride) > threshold;
            listed[n_left] = spare[n_right] = row;
            n_left += !is_right, n_right += is_right;
        }
        memcpy(listed + n_left, spare, n_right * sizeof(int32_t));
        deal(tree, tree->children[2 * (int64_t)node], rows, listed, n_left, spare, out);
        listed += n_left, n = n_right;
    }
    for (int i = 0; i < n; i++) out[listed[i]] = ~node;
}

void DP_NAME(dp_route_rows)(const dp_tree *tree, const float *rows, int32_t *out, int64_t n) {
    int32_t listed[ROUTED], spare[ROUTED];
    for (int64_t start = 0; start < n; start += ROUTED) {
        int count = n - start < ROUTED ? (int)(n - start) : ROUTED;
        for (int i = 0; i < count; i++) listed[i] = i;
        deal(tree, tree->n_cuts ? 0 : ~0, rows + start * tree->stride, listed, count, spare, out + start);
    }
}

/* Lanes run across points, so each distance is summed in column order, as exports sum it. */
int64_t DP_NAME(dp_nearest)(const float *points, int64_t n, int m, const float *row) {
    double least = INFINITY, distances[BLOCK];
    int64_t nearest = 0;
    for (int64_t start = 0; start < n; start += BLOCK) {
        int count = n - start < BLOCK ? (int)(n - start) : BLOCK, n_nearer = 0;
        for (int i = 0; i < count; i++) distances[i] = 0;
        for (int a = 0; a < m; a++) {
            for (int i = 0; i < count; i++) {
                double gap = (double)points[a * n + start + i] - row[a];
                distances[i] += gap * gap;
            }
        }
        for (int i = 0; i < count; i++) n_nearer += distances[i] < least;
        for (int i = 0; n_nearer && i < count; i++) {
            if (distances[i] < least) {
                least = distances[i];
                nearest = start + i;
            }
        }
    }
    return nearest;
}
