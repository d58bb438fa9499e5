#include "allocate.h"

#include "normal.h"

#define EACH_VECTOR(i) for (int i = 0; i < DP_STRIP; i += DP_LANES)

static const float SLOTS[DP_STRIP] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

void DP_NAME(dp_slot_chances)(const double *logs, float *chances) {
    double most[4];
    for (int k = 0; k < 4; k++) most[k] = logs[k];
    for (int k = 4; k < DP_STRIP; k++) most[k % 4] = logs[k] > most[k % 4] ? logs[k] : most[k % 4];
    for (int k = 1; k < 4; k++) most[0] = most[k] > most[0] ? most[k] : most[0];
    for (int k = 0; k < DP_STRIP; k++) chances[k] = (float)(logs[k] - most[0]);
    EACH_VECTOR(i) {
        vf powers = vf_load(chances + i) * 1.44269504f;
        /* vf_exp2 never reaches 0, and the mass of an empty slot may be vast. */
        vf_store(chances + i, vf_select(vf_less(vf_splat(-79), powers), vf_exp2(powers), vf_splat(0)));
    }
}

int DP_NAME(dp_pick_slot)(const float *chances, const float *counts, int own, float empty, float lot) {
    float w[DP_STRIP], ends[4], total = 0;
    EACH_VECTOR(i) {
        vi is_own = vf_less(vf_abs(vf_load(SLOTS + i) - (float)own), vf_splat(0.5f));
        vf others = vf_load(counts + i) - vf_select(is_own, vf_splat(1), vf_splat(0));
        vf mass = vf_select(vf_less(others, vf_splat(0.5f)), vf_splat(empty), others);
        vf_store(w + i, mass * vf_load(chances + i));
    }
    /* First a quarter of the slots and then one of those, with no branch to mispredict. */
    for (int k = 0; k < 4; k++) ends[k] = total += (w[4 * k] + w[4 * k + 1]) + (w[4 * k + 2] + w[4 * k + 3]);
    const float starts[4] = {0, ends[0], ends[1], ends[2]};
    lot *= total;
    int quarter = (lot > ends[0]) + (lot > ends[1]) + (lot > ends[2]);
    const float *four = w + 4 * quarter, left = lot - starts[quarter], two = four[0] + four[1];
    int slot = 4 * quarter + (left > four[0]) + (left > two) + (left > two + four[2]);
    return w[slot] > 0 ? slot : own;
}
