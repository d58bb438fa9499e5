/* The vector part of allocate.pyx. */
#ifndef DPPLC_ALLOCATE_H
#define DPPLC_ALLOCATE_H

#include "paths.h"

#define DP_HAND 64 /* the most slots among which a group chooses */

typedef struct {
    ptrdiff_t n_groups, n_slots, hand, n_pieces;
    float concentration;
    /* By group: a chance for each slot of its hand, a uniform, its hand's first slot, and its own. */
    const float *chances, *lots;
    const int32_t *firsts;
    int32_t *slots;
    float *counts; /* by slot */
} dp_scan;

/* For each group's hand, chances = exp(logs - the greatest of them). */
DP_DECLARE(void, dp_slot_chances,
           (const double *logs, ptrdiff_t n_groups, ptrdiff_t hand, float *chances));

/* Moves each group in turn, to a fresh draw or else to the mirror image of its slot. It keeps
 * n_pieces and the counts true, and returns how many groups changed slot. */
DP_DECLARE(ptrdiff_t, dp_scan_slots, (dp_scan *scan, int mirrors));

#endif
