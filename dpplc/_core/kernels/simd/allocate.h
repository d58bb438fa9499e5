/* The vector part of allocate.pyx. */
#ifndef DPPLC_ALLOCATE_H
#define DPPLC_ALLOCATE_H

#include "paths.h"

#define DP_HAND 64 /* the most slots among which a group chooses */

typedef struct {
    ptrdiff_t n_groups, hand; /* and the slots in it */
    ptrdiff_t n_empty, fewest_empty, most_empty; /* the slots of all hands that have no group */
    float concentration;
    /* By group: a chance for each slot, a uniform, and its own slot. */
    const float *chances, *lots;
    int32_t *slots;
    float *counts; /* by slot */
} dp_scan;

/* For each group's hand, chances = exp(logs - the greatest of them). */
DP_DECLARE(void, dp_slot_chances,
           (const double *logs, ptrdiff_t n_groups, ptrdiff_t hand, float *chances));

/* Draws each group's slot in turn. It keeps the counts true, and n_empty true and within its limits. */
DP_DECLARE(void, dp_scan_slots, (dp_scan *scan));

#endif
