/* The vector part of votes.pyx: shares rows between the sides of a soft cut. */
#ifndef DPPLC_VOTES_H
#define DPPLC_VOTES_H

#include "paths.h"

#define DP_SOFTNESSES 3

/* The rows that reach a node. Their weights under each softness follow their numbers, and each of
 * those arrays is `pitch` long, with room for a strip past the last row. */
typedef struct {
    int32_t *rows;
    int64_t n, pitch;
} dp_shares;

/* Given how far each row lies past a cut, writes the rows of each side. A row's part stays with the
 * rest of it if that is under `least` at every softness. */
DP_DECLARE(void, dp_share_out,
           (const dp_shares *shares, const float *past, const float *sharpness, float least,
            dp_shares sides[2]));

#endif
