#include "allocate.h"

#include "normal.h"

#define EACH_VECTOR(i, count) for (int i = 0; i < (count); i += DP_LANES)

static const float LANE_NUMBERS[DP_STRIP] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

#if DP_LANES == 16
#define MOVED_UP(x, lanes) ((vf)_mm512_alignr_epi32((__m512i)(x), _mm512_setzero_si512(), 16 - lanes))

DP_INLINE vf running_sum(vf x) {
    x += MOVED_UP(x, 1);
    x += MOVED_UP(x, 2);
    x += MOVED_UP(x, 4);
    return x + MOVED_UP(x, 8);
}

DP_INLINE float greatest(vf x) { return _mm512_reduce_max_ps(x); }
DP_INLINE int count_less(vf a, vf b) { return __builtin_popcount(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ)); }
#else
DP_INLINE vf running_sum(vf x) {
    float lanes[DP_LANES];
    vf_store(lanes, x);
    for (int i = 1; i < DP_LANES; i++) lanes[i] += lanes[i - 1];
    return vf_load(lanes);
}

DP_INLINE float greatest(vf x) {
    float lanes[DP_LANES];
    vf_store(lanes, x);
    for (int i = 1; i < DP_LANES; i++) lanes[0] = lanes[i] > lanes[0] ? lanes[i] : lanes[0];
    return lanes[0];
}

DP_INLINE int count_less(vf a, vf b) { return (int)-vf_sum(vf_from_int(vf_less(a, b))); }
#endif

/* Rounding comes last, since a large group's log likelihoods are close beside their size. */
DP_INLINE vf gaps(const double *logs, double top) {
#if DP_LANES == 16
    const __m256 low = _mm512_cvtpd_ps(vd_load(logs) - top), high = _mm512_cvtpd_ps(vd_load(logs + 8) - top);
    return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
#else
    float lanes[DP_LANES];
    for (int i = 0; i < DP_LANES; i++) lanes[i] = (float)(logs[i] - top);
    return vf_load(lanes);
#endif
}

void DP_NAME(dp_slot_chances)(const double *logs, ptrdiff_t n_groups, ptrdiff_t hand, float *chances) {
    for (ptrdiff_t j = 0; j < n_groups; j++, chances += hand, logs += hand) {
        vf most = vf_splat(-INFINITY);
        EACH_VECTOR(i, hand) most = vf_max(gaps(logs + i, 0), most);
        const float top = greatest(most);
        EACH_VECTOR(i, hand) {
            vf powers = gaps(logs + i, top) * 1.44269504f;
            /* vf_exp2 never reaches 0, and the mass of an empty slot may be vast. */
            vi is_some = vf_less(vf_splat(-79), powers);
            vf_store(chances + i, vf_select(is_some, vf_exp2(powers), vf_splat(0)));
        }
    }
}

/* Whole vectors are written, since a load of one would wait for a narrower store. */
DP_INLINE void add_to_count(float *counts, int slot, float change) {
    float *lanes = counts + slot / DP_LANES * DP_LANES;
    vf gap = vf_abs(vf_load(LANE_NUMBERS) - (float)(slot % DP_LANES));
    vf_store(lanes, vf_load(lanes) + vf_select(vf_less(gap, vf_splat(0.5f)), vf_splat(change), vf_splat(0)));
}

/* The slots' weights are laid end to end, and the one that holds a point is returned. */
DP_INLINE int pick(const float *chances, const float *counts, int hand, int own, float empty,
                   float lot) {
    float weights[DP_HAND], ends[DP_HAND], total = 0;
    int slot = 0;
    EACH_VECTOR(i, hand) {
        vf others = vf_load(counts + i);
        vf mass = vf_select(vf_less(others, vf_splat(0.5f)), vf_splat(empty), others);
        vf_store(weights + i, mass * vf_load(chances + i));
        vf_store(ends + i, total + running_sum(vf_load(weights + i)));
        total = ends[i + DP_LANES - 1];
    }
    lot *= total;
    EACH_VECTOR(i, hand) slot += count_less(vf_load(ends + i), vf_splat(lot));
    return slot < hand && weights[slot] > 0 ? slot : own;
}

void DP_NAME(dp_scan_slots)(dp_scan *shared) {
    dp_scan scan = *shared; /* a copy, which no store can alias */
    for (ptrdiff_t j = 0; j < scan.n_groups; j++) {
        const int old = scan.slots[j];
        if (scan.counts[old] == 1) {
            if (scan.n_empty == scan.most_empty) continue;
            scan.n_empty++;
        }
        add_to_count(scan.counts, old, -1);
        const float empty = scan.n_empty > scan.fewest_empty ? scan.concentration / (float)scan.n_empty : 0;
        const int slot =
            pick(scan.chances + j * scan.hand, scan.counts, (int)scan.hand, old, empty, scan.lots[j]);
        if (scan.counts[slot] == 0) scan.n_empty--;
        add_to_count(scan.counts, slot, 1);
        scan.slots[j] = slot;
    }
    shared->n_empty = scan.n_empty;
}
