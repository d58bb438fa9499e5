#include "calibration.h"

#include "normal.h"

#define LOG2_E 1.44269504f
#define TILE 4096 /* rows that are summed in float32 */

void DP_NAME(dp_to_inputs)(const dp_scored *rows, float floor, float gain, float limit) {
    for (int64_t k = 0, n = rows->n; k < rows->n_classes; k++) {
        float *first = rows->inputs + 2 * k * n, *second = first + n;
        vf totals[3] = {0};
        for (int64_t i = 0; i < n; i += DP_LANES) {
            vf p = vf_load(first + i), rest = vf_max(1.0f - p, vf_splat(0));
            vf odds = vf_log((p + floor) / (rest + floor));
            vf sum = vf_min(vf_max(vf_load(second + i), vf_splat(-limit)), vf_splat(limit));
            vf beyond = gain ? gain * sum - odds : vf_splat(0);
            vf spread = vf_load(rows->weights + i) * p * rest;
            vf_store(first + i, odds);
            vf_store(second + i, beyond);
            totals[0] += spread * odds, totals[1] += spread * beyond, totals[2] += spread;
        }
        for (int a = 0; a < 2; a++) {
            float pivot = rows->pivots[2 * k + a] = vf_sum(totals[a]) / (vf_sum(totals[2]) + floor);
            for (int64_t i = 0; i < n; i++) first[a * n + i] -= pivot;
        }
    }
}

DP_INLINE void add_to(float *total, vf part) { vf_store(total, vf_load(total) + part); }

DP_INLINE vf is_equal(vf codes, int k) {
    return vf_select(vf_less(vf_abs(codes - (float)k), vf_splat(0.5f)), vf_splat(1), vf_splat(0));
}

/* Adds one vector of rows to the sums, and returns the shares of their own classes. */
DP_INLINE vf add_rows(const dp_scored *rows, int64_t i, const double *gains, const double *shifts,
                      vf totals[DP_GAIN_SUMS]) {
    const int64_t n = rows->n, n_classes = rows->n_classes;
    const float *inputs = rows->inputs + i;
    float *shares = rows->work, *by_class = shares + n_classes * DP_LANES;
    vf weight = vf_load(rows->weights + i), codes = vf_load(rows->codes + i);
    vf highest = vf_splat(n_classes == 1 ? 0 : -INFINITY), means[2] = {0};
    for (int64_t k = 0; k < n_classes; k++) {
        vf score = (float)gains[0] * vf_load(inputs + 2 * k * n) +
                   (float)gains[1] * vf_load(inputs + (2 * k + 1) * n) + (float)shifts[k];
        highest = vf_max(score, highest);
        vf_store(shares + k * DP_LANES, score);
    }
    vf rest = n_classes == 1 ? vf_exp2(vf_max(-highest, vf_splat(-30)) * LOG2_E) : vf_splat(0);
    vf total = rest;
    for (int64_t k = 0; k < n_classes; k++) {
        vf odds = vf_exp2(vf_max(vf_load(shares + k * DP_LANES) - highest, vf_splat(-30)) * LOG2_E);
        total += odds;
        for (int a = 0; a < 2; a++) means[a] += odds * vf_load(inputs + (2 * k + a) * n);
        vf_store(shares + k * DP_LANES, odds);
    }
    vf unit = 1.0f / total;
    means[0] *= unit, means[1] *= unit, rest *= unit;
    vf given = rest * is_equal(codes, -1);
    for (int a = 0; a < 2; a++) totals[DP_GAIN_PULL + a] -= weight * (is_equal(codes, -1) - rest) * means[a];
    totals[DP_GAIN_HOLD] += weight * rest * means[0] * means[0];
    totals[DP_GAIN_HOLD + 1] += weight * rest * means[0] * means[1];
    totals[DP_GAIN_HOLD + 2] += weight * rest * means[1] * means[1];
    for (int k = 0; k < n_classes; k++, by_class += DP_SHIFT_SUMS * DP_LANES) {
        vf share = vf_load(shares + k * DP_LANES) * unit, truth = is_equal(codes, k), apart[2];
        vf pull = weight * (truth - share), expected = weight * share;
        given += truth * share;
        add_to(by_class + DP_SHIFT_PULL * DP_LANES, pull);
        add_to(by_class + DP_SHIFT_HOLD * DP_LANES, expected * (1.0f - share));
        for (int a = 0; a < 2; a++) {
            apart[a] = vf_load(inputs + (2 * k + a) * n) - means[a];
            totals[DP_GAIN_PULL + a] += pull * apart[a];
            add_to(by_class + (DP_SHIFT_CROSS + a) * DP_LANES, expected * apart[a]);
        }
        totals[DP_GAIN_HOLD] += expected * apart[0] * apart[0];
        totals[DP_GAIN_HOLD + 1] += expected * apart[0] * apart[1];
        totals[DP_GAIN_HOLD + 2] += expected * apart[1] * apart[1];
    }
    return given;
}

void DP_NAME(dp_softmax_sums)(const dp_scored *rows, const double *gains, const double *shifts,
                              float floor, double *sums, float *losses) {
    const int n_sums = DP_SHIFT_SUMS * rows->n_classes;
    float *by_class = rows->work + rows->n_classes * DP_LANES;
    memset(sums, 0, (DP_GAIN_SUMS + n_sums) * sizeof(double));
    for (int64_t start = 0; start < rows->n; start += TILE) {
        vf totals[DP_GAIN_SUMS] = {0};
        memset(by_class, 0, n_sums * DP_LANES * sizeof(float));
        for (int64_t i = start; i < rows->n && i < start + TILE; i += DP_LANES)
            vf_store(losses + i, -vf_log(add_rows(rows, i, gains, shifts, totals) + floor));
        for (int a = 0; a < DP_GAIN_SUMS; a++) sums[a] += vf_sum(totals[a]);
        for (int a = 0; a < n_sums; a++)
            sums[DP_GAIN_SUMS + a] += vf_sum(vf_load(by_class + a * DP_LANES));
    }
}
