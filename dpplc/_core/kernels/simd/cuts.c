#include "cuts.h"

#include "compress.h"

#define EACH(index, count) for (int index = 0; index < (count); index++)
#define TOGETHER 8 /* rows that share each load of the root */

void DP_NAME(dp_whiten)(const dp_leaf *leaf, const float *root, int stride, float *work,
                        float *slopes, float *taus, float *gradients) {
    const int d = leaf->d, n_parts = (stride + DP_LANES - 1) / DP_LANES, width = n_parts * DP_LANES;
    memset(work, 0, (size_t)(d + 1) * width * sizeof(float));
    EACH(a, d) EACH(b, a + 1) work[b * width + a] = *root++;
    work[d * width + d] = 1;
    for (int64_t p = 0; p < leaf->n_panels; p++, slopes += DP_PANEL, taus += DP_PANEL) {
        const float *panel = leaf->panels + p * (d + DP_FIELDS) * DP_PANEL;
        const float *fields = panel + d * DP_PANEL;
        for (int i = 0; i < DP_PANEL; i += DP_LANES) {
            vf weight = vf_load(fields + DP_WEIGHT * DP_PANEL + i);
            vf_store(slopes + i, weight * vf_load(fields + DP_SLOPE * DP_PANEL + i));
            vf_store(taus + i, weight * (vf_load(fields + DP_TAU * DP_PANEL + i) + 1e-9f));
        }
        for (int i = 0; i < DP_PANEL; i += TOGETHER, gradients += TOGETHER * stride) {
            /* A row's last vector may run into the next row, which is therefore written later. */
            for (int at = width - DP_LANES; at >= 0; at -= DP_LANES) {
                vf sums[TOGETHER] = {0};
                EACH(a, d < at + DP_LANES ? d : at + DP_LANES) {
                    vf column = vf_load(work + a * width + at);
                    EACH(k, TOGETHER) sums[k] += panel[a * DP_PANEL + i + k] * column;
                }
                vf unit = vf_load(work + d * width + at);
                EACH(k, TOGETHER)
                    vf_store(gradients + k * stride + at, slopes[i + k] * sums[k] + taus[i + k] * unit);
            }
        }
    }
}

/* `stride` is a constant where it matters, so that a gradient stays in registers. */
DP_INLINE void add_rows(int32_t bins[DP_ABREAST][DP_PANEL], int n_lines, int n,
                        const float *restrict gradient, const int stride,
                        float *restrict histograms) {
    for (int i = 0; i < n; i++, gradient += stride) {
        EACH(line, n_lines) {
            float *bin = histograms + bins[line][i];
            EACH(a, stride) bin[a] += gradient[a];
        }
    }
}

void DP_NAME(dp_histograms)(const dp_line *lines, int n_lines, int n_edges, int64_t n,
                            const float *gradients, int stride, float *histograms) {
    int32_t bins[DP_ABREAST][DP_PANEL];
    memset(histograms, 0, (size_t)n_lines * (n_edges + 1) * stride * sizeof(float));
    for (int64_t p = 0; p * DP_PANEL < n; p++, gradients += DP_PANEL * stride) {
        int count = n - p * DP_PANEL < DP_PANEL ? (int)(n - p * DP_PANEL) : DP_PANEL;
        EACH(line, n_lines) {
            const float *positions = lines[line].positions + p * lines[line].pitch;
            vi above[DP_PANEL / DP_LANES] = {0};
            EACH(e, n_edges) EACH(part, DP_PANEL / DP_LANES) above[part] -=
                vf_less(vf_splat(lines[line].edges[e]), vf_load(positions + part * DP_LANES));
            EACH(part, DP_PANEL / DP_LANES) above[part] = (above[part] + line * (n_edges + 1)) * stride;
            memcpy(bins[line], above, sizeof above);
        }
#define WIDTH(floats)                                                                        \
    case floats:                                                                             \
        if (n_lines == DP_ABREAST) add_rows(bins, DP_ABREAST, count, gradients, floats, histograms); \
        else add_rows(bins, n_lines, count, gradients, floats, histograms);                  \
        break
        switch (stride) {
            WIDTH(4);
            WIDTH(8);
            WIDTH(16);
            WIDTH(24);
            WIDTH(32);
        default:
            add_rows(bins, n_lines, count, gradients, stride, histograms);
        }
    }
}

DP_INLINE int best_bin(dp_test *test, float *restrict bins, int n_edges, const float *restrict start,
                       const int stride) {
    const float *restrict whole = test->whole;
    const int d = test->d;
    const float unit = 1 / whole[d], least = test->side_prior * unit;
    const float *before = start;
    int last = n_edges, best = -1;
    while (last > 0 && bins[last * stride + d] == 0) last--;
    EACH(e, last) {
        float *left = bins + e * stride, squares[4] = {0};
        if (left[d] == 0) continue;
        EACH(a, stride) left[a] += before[a];
        float share = left[d] * unit, spread = share * (1 - share);
        for (int a = 0; a < stride; a += 4) EACH(k, 4) {
            float excess = left[a + k] - share * whole[a + k];
            squares[k] += excess * excess;
        }
        float square = (squares[0] + squares[2]) + (squares[1] + squares[3]);
        spread = (spread > 0 ? spread : 0) + least;
        if (square > test->score * spread) {
            test->score = square / spread, best = e;
            EACH(a, stride) test->below[a] = before[a], test->left[a] = left[a];
        }
        before = left;
    }
    return best;
}

int DP_NAME(dp_best_bin)(dp_test *test, float *histogram, int n_edges, const float *start) {
    return test->stride == 4 ? best_bin(test, histogram, n_edges, start, 4)
                             : best_bin(test, histogram, n_edges, start, test->stride);
}

int64_t DP_NAME(dp_between)(const float *positions, int64_t n, float low, float high,
                            int32_t *listed) {
    int64_t count = 0;
    for (int32_t i = 0; i < n; i += DP_LANES) {
        vf x = vf_load(positions + i);
        vi inside = vf_less(vf_splat(low), x) & ~vf_less(vf_splat(high), x);
        count += vf_compress(listed + count, vf_from_bits(vi_from(i)),
                             inside & DP_MASK(vi_from(i) < (int32_t)n));
    }
    return count;
}
