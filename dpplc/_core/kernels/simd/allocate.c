#include "allocate.h"

#include "normal.h"

#define EACH_VECTOR(i, count) DP_UNROLLED for (int i = 0; i < (count); i += DP_LANES)
#define MOST_VECTORS (DP_HAND / DP_LANES)

/* Calls a function with the hand as a constant last argument, so that its vectors stay in registers. */
#define WITH_HAND(hand, function, ...)                  \
    switch ((hand) / DP_STRIP) {                        \
    case 1: function(__VA_ARGS__, DP_STRIP); break;     \
    case 2: function(__VA_ARGS__, 2 * DP_STRIP); break; \
    case 3: function(__VA_ARGS__, 3 * DP_STRIP); break; \
    default: function(__VA_ARGS__, DP_HAND);            \
    }

static const uint32_t LANE_NUMBERS[DP_STRIP] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

#if DP_LANES == 16
#define MOVED_UP(x, lanes) ((vf)_mm512_alignr_epi32((__m512i)(x), _mm512_setzero_si512(), 16 - lanes))

DP_INLINE vf running_sum(vf x) {
    x += MOVED_UP(x, 1);
    x += MOVED_UP(x, 2);
    x += MOVED_UP(x, 4);
    return x + MOVED_UP(x, 8);
}

DP_INLINE vf last_of(vf x) { return _mm512_permutexvar_ps(_mm512_set1_epi32(15), x); }
DP_INLINE float greatest(vf x) { return _mm512_reduce_max_ps(x); }
DP_INLINE int count_less(vf a, vf b) { return __builtin_popcount(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ)); }
#else
DP_INLINE vf running_sum(vf x) {
    float lanes[DP_LANES];
    vf_store(lanes, x);
    for (int i = 1; i < DP_LANES; i++) lanes[i] += lanes[i - 1];
    return vf_load(lanes);
}

DP_INLINE vf last_of(vf x) {
    float lanes[DP_LANES];
    vf_store(lanes, x);
    return vf_splat(lanes[DP_LANES - 1]);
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

DP_INLINE void slot_chances(const double *logs, ptrdiff_t n_groups, float *chances, const int hand) {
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

void DP_NAME(dp_slot_chances)(const double *logs, ptrdiff_t n_groups, ptrdiff_t hand, float *chances) {
    WITH_HAND(hand, slot_chances, logs, n_groups, chances)
}

DP_INLINE void add_to_count(vf *counts, int slot, float change, const int hand) {
    EACH_VECTOR(i, hand) {
        const vi is_it = DP_MASK(vu_load(LANE_NUMBERS) + (uint32_t)i == (uint32_t)slot);
        counts[i / DP_LANES] = vf_select(is_it, counts[i / DP_LANES] + change, counts[i / DP_LANES]);
    }
}

/* The slots' weights are laid end to end, and the one that holds a point is returned. */
DP_INLINE int pick(const float *chances, const vf *counts, float empty, float lot, const int hand) {
    vf ends[MOST_VECTORS], total = vf_splat(0);
    int slot = 0;
    EACH_VECTOR(i, hand) {
        const vf others = counts[i / DP_LANES];
        const vf mass = vf_select(vf_less(others, vf_splat(0.5f)), vf_splat(empty), others);
        const vf sums = running_sum(mass * vf_load(chances + i));
        ends[i / DP_LANES] = i ? total + sums : sums;
        total = i ? total + last_of(sums) : last_of(sums);
    }
    EACH_VECTOR(i, hand) slot += count_less(ends[i / DP_LANES], lot * total);
    return slot;
}

DP_INLINE float mass_of_empty(const dp_scan *scan) {
    return scan->n_empty > scan->fewest_empty ? scan->concentration / (float)scan->n_empty : 0;
}

/* Each group waits on the counts that the last one left. So those are also kept in vectors. */
DP_INLINE void scan_slots(dp_scan *shared, const int hand) {
    dp_scan scan = *shared; /* a copy, which no store can alias */
    vf counts[MOST_VECTORS];
    float empty = mass_of_empty(&scan);
    EACH_VECTOR(i, hand) counts[i / DP_LANES] = vf_load(scan.counts + i);
    for (ptrdiff_t j = 0; j < scan.n_groups; j++) {
        const float *chances = scan.chances + j * hand;
        const int old = scan.slots[j];
        if (scan.counts[old] == 1) {
            if (scan.n_empty == scan.most_empty) continue;
            scan.n_empty++;
            empty = mass_of_empty(&scan);
        }
        scan.counts[old]--;
        add_to_count(counts, old, -1, hand);
        int slot = pick(chances, counts, empty, scan.lots[j], hand);
        if (slot == hand || !(chances[slot] > 0) || scan.counts[slot] == 0) {
            /* Only rounding picks a slot that has no weight. */
            if (slot == hand || !(chances[slot] * empty > 0)) slot = old;
            scan.n_empty -= scan.counts[slot] == 0;
            empty = mass_of_empty(&scan);
        }
        scan.counts[slot]++;
        add_to_count(counts, slot, 1, hand);
        scan.slots[j] = slot;
    }
    shared->n_empty = scan.n_empty;
}

void DP_NAME(dp_scan_slots)(dp_scan *scan) { WITH_HAND(scan->hand, scan_slots, scan) }
