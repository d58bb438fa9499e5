/* Truncated normals by inversion: z = m - Phi^-1(p), with p = u Phi(m) and u uniform.
 *
 * Each stage is its own loop, so that the long polynomials of several vectors overlap.
 * Both p and 1 - p are built from small terms, so each tail keeps all 31 bits of u.
 * Means below FAR_MEAN get one round of exponential rejection instead, which 97% pass.
 */
#include "truncnorm.h"

#include <float.h>

#include "normal.h"

#define FAR_MEAN (-4.0f)
#define VECTORS (DP_BATCH / DP_LANES)
#define PARTS (DP_STRIP / DP_LANES) /* vectors to a strip */

/* A loop over whole strips of vectors. Unrolled by the strip, it has no test for when to fetch. */
#define EACH_VECTOR(i, count)                            \
    for (int strip = 0; strip < (count); strip += PARTS) \
        DP_UNROLLED for (int part = 0, i = strip; part < PARTS; part++, i++)

/* The top 31 bits of xoshiro128+ (Blackman and Vigna, 2021). */
static void fill_bits(dp_lanes *lanes, vi *bits, int count) {
    for (int lane = 0; lane < DP_STRIP; lane += DP_LANES) {
        vu a = vu_load(lanes->words[0] + lane), b = vu_load(lanes->words[1] + lane);
        vu c = vu_load(lanes->words[2] + lane), d = vu_load(lanes->words[3] + lane);
        for (int i = lane / DP_LANES; i < count; i += PARTS) {
            bits[i] = (vi)((a + d) >> 1);
            vu shifted = b << 9;
            c ^= a;
            d ^= b;
            b ^= c;
            a ^= d;
            c ^= shifted;
            d = (d << 11) | (d >> 21);
        }
        vu_store(lanes->words[0] + lane, a);
        vu_store(lanes->words[1] + lane, b);
        vu_store(lanes->words[2] + lane, c);
        vu_store(lanes->words[3] + lane, d);
    }
}

DP_INLINE vf uniform(vi bits) { return vf_from_int(bits) * 0x1p-31f + 0x1p-32f; }

/* The vector form of positive_normal in truncnorm.pyx. */
static int redraw_far(dp_lanes *lanes, const float *means, float *z, int count, const vi *bits) {
    vi more_bits[VECTORS];
    int rejected = 0;
    fill_bits(lanes, more_bits, count);
    for (int i = 0; i < count; i++) {
        vf m = vf_load(means + i * DP_LANES);
        if (!vf_any_less(m, vf_splat(FAR_MEAN))) continue;
        vf peak = 2.0f / (vf_sqrt(m * m + 4.0f) + vf_abs(m));
        vf tried = -peak * vf_log(uniform(bits[i]));
        vi passed = vf_less(0.5f * (tried - peak) * (tried - peak), -vf_log(uniform(more_bits[i])));
        tried = vf_select(passed, tried, vf_splat(0));
        tried = vf_select(vf_less(m, vf_splat(FAR_MEAN)), tried, vf_load(z + i * DP_LANES));
        vf_store(z + i * DP_LANES, tried);
        rejected |= vf_any_less(tried, vf_splat(FLT_MIN));
    }
    return rejected;
}

int DP_NAME(dp_draw_positive)(dp_lanes *lanes, const float *means, float *z, int count,
                              dp_ahead ahead) {
    vi bits[VECTORS];
    vf tail[VECTORS], gap[VECTORS], v[VECTORS];
    int far = 0;
    count /= DP_LANES;
    fill_bits(lanes, bits, count);
    EACH_VECTOR(i, count) {
        vf m = vf_load(means + i * DP_LANES);
        dp_fetch(ahead, i, 0, 3);
        tail[i] = vf_bell(m) * vf_scaled_tail(m);
    }
    EACH_VECTOR(i, count) {
        vi below = vf_less(vf_load(means + i * DP_LANES), vf_splat(0));
        vf u = uniform(bits[i]), body = 1.0f - tail[i];
        vf p = u * vf_select(below, tail[i], body);
        vf q = u * vf_select(below, body, tail[i]) + uniform(bits[i] ^ 0x7fffffff);
        gap[i] = q - p;
        v[i] = 4.0f * p * q;
    }
    EACH_VECTOR(i, count) {
        dp_fetch(ahead, i, 1, 3);
        v[i] = -vf_log(v[i]);
    }
    EACH_VECTOR(i, count) {
        vf m = vf_load(means + i * DP_LANES), ratio = vf_body_quantile(v[i]);
        dp_fetch(ahead, i, 2, 3);
        if (vf_any_less(vf_splat(5), v[i])) { /* one row in 300, and each far mean */
            ratio = vf_select(vf_less(vf_splat(5), v[i]), vf_tail_quantile(v[i]), ratio);
            far |= vf_any_less(m, vf_splat(FAR_MEAN));
        }
        vf_store(z + i * DP_LANES, vf_max(m + gap[i] * ratio, vf_splat(1e-12f)));
    }
    return far && redraw_far(lanes, means, z, count, bits);
}
