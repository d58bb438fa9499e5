#include "draws.h"

#include "normal.h"

void DP_NAME(dp_add_draws)(const float *row, int m, const float *weights, int64_t n,
                           const double *offsets, double share, double *totals) {
    for (int64_t first = 0; first < n; first += DP_LANES) {
        int count = n - first < DP_LANES ? (int)(n - first) : DP_LANES;
        float margins[DP_LANES] = {0}, tails[DP_LANES];
        for (int k = 0; k < count; k++) margins[k] = (float)offsets[first + k];
        vf margin = vf_load(margins) + vf_load(weights + m * n + first);
        for (int a = 0; a < m; a++) margin += row[a] * vf_load(weights + a * n + first);
        vf t = vf_min(vf_abs(margin), vf_splat(10));
        vf_store(margins, margin);
        vf_store(tails, vf_bell(t) * vf_scaled_tail(t));
        for (int k = 0; k < count; k++)
            totals[first + k] += share * ((margins[k] > 0) - copysign(tails[k], margins[k] - 1e-30));
    }
}
