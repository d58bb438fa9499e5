/* Stream compaction: the lanes that a mask keeps are stored side by side. */
#ifndef DPPLC_COMPRESS_H
#define DPPLC_COMPRESS_H

#include "vector.h"

/* Returns how many lanes it kept. It may write a whole vector. */
DP_INLINE int vf_compress(void *out, vf x, vi mask) {
#if DP_LANES == 16
    __mmask16 kept = _mm512_movepi32_mask((__m512i)mask);
    _mm512_storeu_ps(out, _mm512_maskz_compress_ps(kept, x));
    return __builtin_popcount(kept);
#else
    int32_t lanes[DP_LANES], keeps[DP_LANES], count = 0;
    memcpy(lanes, &x, sizeof lanes);
    memcpy(keeps, &mask, sizeof keeps);
    for (int i = 0; i < DP_LANES; count -= keeps[i++]) memcpy((float *)out + count, lanes + i, 4);
    return count;
#endif
}

/* Each lane's number, from `first` on. */
DP_INLINE vi vi_from(int32_t first) {
    static const int32_t steps[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vi lanes;
    memcpy(&lanes, steps, sizeof lanes);
    return lanes + first;
}

#endif
