/* The vector part of allocate.pyx. Each array has DP_STRIP entries, one for each slot of a panel. */
#ifndef DPPLC_ALLOCATE_H
#define DPPLC_ALLOCATE_H

#include "paths.h"

/* chances = exp(logs - the greatest of them). */
DP_DECLARE(void, dp_slot_chances, (const double *logs, float *chances));

/* Picks a slot by its chance times its count, or times `empty` if that is 0. The count of `own` is
 * taken as one less. `lot` is uniform. Returns `own` if no slot has any weight. */
DP_DECLARE(int, dp_pick_slot,
           (const float *chances, const float *counts, int own, float empty, float lot));

#endif
