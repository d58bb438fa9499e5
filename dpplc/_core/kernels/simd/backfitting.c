#include "backfitting.h"

#include "normal.h"

void DP_NAME(dp_working_rows)(const float *f, const float *signs, const float *weights, int64_t n,
                              float *residuals, float *curvatures) {
    for (int64_t i = 0; i < n; i += DP_LANES) {
        vf sign = vf_load(signs + i), mills;
        /* Beyond these limits, mills + t is lost to rounding or the curvature underflows. */
        vf t = vf_min(vf_max(sign * vf_load(f + i), vf_splat(-8)), vf_splat(6));
        vf_log_cdf(t, &mills);
        vf_store(residuals + i, sign / (mills + t));
        vf_store(curvatures + i, vf_load(weights + i) * mills * (mills + t));
    }
}
