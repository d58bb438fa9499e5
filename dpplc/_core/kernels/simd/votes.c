#include "votes.h"

#include "compress.h"

#define EACH(index, count) for (int index = 0; index < (count); index++)

DP_INLINE float *array_of(const dp_shares *shares, int k) {
    return (float *)shares->rows + k * shares->pitch;
}

void DP_NAME(dp_share_out)(const dp_shares *shares, const float *past, const float *sharpness,
                           float least, dp_shares sides[2]) {
    const vf zero = vf_splat(0);
    int64_t counts[2] = {0};
    for (int32_t i = 0; i < shares->n; i += DP_LANES) {
        vi is_row = DP_MASK(vi_from(i) < (int32_t)shares->n);
        vf x = vf_select(is_row, vf_load(past + i), zero);
        vf weights[DP_SOFTNESSES], parts[2][DP_SOFTNESSES], most[2] = {0};
        EACH(k, DP_SOFTNESSES) {
            vf s = vf_min(vf_max(x * sharpness[k], vf_splat(-1)), vf_splat(1));
            weights[k] = vf_select(is_row, vf_load(array_of(shares, 1 + k) + i), zero);
            parts[1][k] = weights[k] * (0.5f + s * (0.75f - 0.25f * s * s));
            parts[0][k] = weights[k] - parts[1][k];
            EACH(side, 2) most[side] = vf_max(parts[side][k], most[side]);
        }
        vi goes[2] = {~vf_less(zero, x), vf_less(zero, x)};
        EACH(side, 2) goes[side] = (goes[side] | vf_less(vf_splat(least), most[side])) & is_row;
        EACH(side, 2) {
            EACH(k, DP_SOFTNESSES) vf_compress(array_of(sides + side, 1 + k) + counts[side],
                                               vf_select(goes[!side], parts[side][k], weights[k]),
                                               goes[side]);
            counts[side] += vf_compress(array_of(sides + side, 0) + counts[side],
                                        vf_load(array_of(shares, 0) + i), goes[side]);
        }
    }
    EACH(side, 2) sides[side].n = counts[side];
}
