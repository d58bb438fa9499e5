/* The two passes over a leaf's rows in one round of expectation propagation. */
#include "leaves.h"

#include "normal.h"
#include "projection.h"

#define BLOCK 128 /* rows summed in float32 before they join the float64 sums */
#define TILE 8    /* rows of the precision that are summed at once */
#define DAMPING 0.8f

DP_INLINE void add_lanes(double *sums, vf part) {
    float lanes[DP_LANES];
    vf_store(lanes, part);
    for (int k = 0; k < DP_LANES; k++) sums[k] += lanes[k];
}

DP_INLINE void sum_tile(const float *rows, const float *tau, int n, int stride, int a, int b,
                        double *precision) {
    vf sums[TILE] = {0};
    for (int i = 0; i < n; i++, rows += stride) {
        vf weighted = vf_load(rows + b) * tau[i];
        for (int k = 0; k < TILE; k++) sums[k] += weighted * rows[a + k];
    }
    for (int k = 0; k < TILE; k++) add_lanes(precision + (a + k) * stride + b, sums[k]);
}

void DP_NAME(dp_sum_sites)(const dp_leaf *leaf, double *precision, double *shift) {
    for (int64_t start = 0; start < leaf->n; start += BLOCK) {
        const float *rows = leaf->rows + start * leaf->stride;
        int n = leaf->n - start < BLOCK ? (int)(leaf->n - start) : BLOCK;
        for (int b = 0; b < leaf->width; b += DP_LANES) {
            vf sum = {0};
            for (int i = 0; i < n; i++)
                sum += vf_load(rows + i * leaf->stride + b) * leaf->nu[start + i];
            add_lanes(shift + b, sum);
            for (int a = b / TILE * TILE; a < leaf->width; a += TILE)
                sum_tile(rows, leaf->tau + start, n, leaf->stride, a, b, precision);
        }
    }
}

/* Takes each row's site out of the fit, and finds the site that would put its likelihood back. */
DP_INLINE void update_lanes(vf mean, vf variance, float *taus, float *nus, float *slopes) {
    vf tau = vf_load(taus), nu = vf_load(nus), slope;
    vf inflation = 1.0f / vf_max(1.0f - tau * variance, vf_splat(1e-4f));
    vf cavity_variance = variance * inflation, cavity_mean = (mean - variance * nu) * inflation;
    vf noise_share = 1.0f / (1.0f + cavity_variance), shrink = vf_sqrt(noise_share);
    vf_log_cdf(vf_min(cavity_mean * shrink, vf_splat(6)), &slope);
    slope *= shrink;
    vf curvature = vf_max(slope * (slope + cavity_mean * noise_share), vf_splat(0));
    curvature = vf_min(curvature, noise_share);
    vf gain = 1.0f / vf_max(1.0f - curvature * cavity_variance, noise_share);
    vf_store(taus, tau + DAMPING * (curvature * gain - tau));
    vf_store(nus, nu + DAMPING * ((slope + curvature * cavity_mean) * gain - nu));
    vf_store(slopes, slope);
}

void DP_NAME(dp_update_sites)(const dp_leaf *leaf, const float *mean, const float *factors) {
    float means[BLOCK] = {0}, variances[BLOCK] = {0}, tau[BLOCK] = {0}, nu[BLOCK] = {0};
    float slope[BLOCK];
    for (int64_t start = 0; start < leaf->n; start += BLOCK) {
        int n = leaf->n - start < BLOCK ? (int)(leaf->n - start) : BLOCK;
        for (int i = 0; i < n; i += TOGETHER) {
            const float *rows[TOGETHER];
            for (int k = 0; k < TOGETHER; k++) {
                rows[k] = leaf->rows + (start + (i + k < n ? i + k : i)) * leaf->stride;
                means[i + k] = (float)project(mean, rows[k], leaf->stride);
            }
            project_variances(factors, leaf->stride / DP_STRIP, leaf->width, 1, rows,
                              variances + i);
        }
        memcpy(tau, leaf->tau + start, n * sizeof(float));
        memcpy(nu, leaf->nu + start, n * sizeof(float));
        for (int i = 0; i < n; i += DP_LANES)
            update_lanes(vf_load(means + i), vf_load(variances + i), tau + i, nu + i, slope + i);
        memcpy(leaf->tau + start, tau, n * sizeof(float));
        memcpy(leaf->nu + start, nu, n * sizeof(float));
        memcpy(leaf->slope + start, slope, n * sizeof(float));
    }
}
