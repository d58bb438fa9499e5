#include "hop.h"

#include "normal.h"

#define PARTS (DP_STRIP / DP_LANES)
#define EACH_PART for (int part = 0; part < PARTS; part++)

float DP_NAME(dp_site_chances)(const double *site, ptrdiff_t width, const float *table,
                               ptrdiff_t n_strips, float *chances) {
    vf greatest = vf_splat(-3e38f), total = vf_splat(0);
    for (ptrdiff_t s = 0; s < n_strips; s++, table += (width + 1) * DP_STRIP) {
        vf even[PARTS], odd[PARTS];
        EACH_PART {
            even[part] = vf_load(table + width * DP_STRIP + part * DP_LANES);
            odd[part] = (float)site[0] * vf_load(table + part * DP_LANES) * (float)(width % 2);
        }
        for (ptrdiff_t a = width % 2; a < width; a += 2) EACH_PART {
            even[part] += (float)site[a] * vf_load(table + a * DP_STRIP + part * DP_LANES);
            odd[part] += (float)site[a + 1] * vf_load(table + (a + 1) * DP_STRIP + part * DP_LANES);
        }
        EACH_PART {
            vf_store(chances + s * DP_STRIP + part * DP_LANES, even[part] + odd[part]);
            greatest = vf_max(even[part] + odd[part], greatest);
        }
    }
    float lanes[DP_LANES];
    vf_store(lanes, greatest);
    for (int i = 1; i < DP_LANES; i++) lanes[0] = lanes[i] > lanes[0] ? lanes[i] : lanes[0];
    for (ptrdiff_t i = 0; i < n_strips * DP_STRIP; i += DP_LANES) {
        vf chance = vf_exp2((vf_load(chances + i) - lanes[0]) * 1.44269504f);
        vf_store(chances + i, chance);
        total += chance;
    }
    return vf_sum(total);
}
