/* The vector part of proportions.pyx.
 *
 * A table has a block for each DP_STRIP groups. A block has DP_STRIP chances for each of the
 * n_pieces, and a last row that is 1 in lanes that have no group, and 0 in the others.
 */
#ifndef DPPLC_PROPORTIONS_H
#define DPPLC_PROPORTIONS_H

#include "paths.h"

typedef struct {
    ptrdiff_t n_blocks, n_pieces;
    float *chances;
    float *rests; /* by group: room for dp_weigh_slots */
    float *inverses; /* by group: one over the sum of its chances times the pieces' masses */
} dp_table;

/* Writes the inverses, and for each piece the sum of its chances times those. */
DP_DECLARE(void, dp_mass_slopes, (const dp_table *table, const float *masses, float *slopes));

/* Returns the sum of the inverses' logarithms. */
DP_DECLARE(double, dp_log_inverses, (const dp_table *table));

/* For each of `n_slots` slots whose place is negative, the gain in the log likelihood of the groups from
 * `first` to `end` if one piece took it. Group i has the row rows[i] of `chances`. This spoils the inverses. */
DP_DECLARE(void, dp_weigh_slots,
           (const dp_table *table, const float *masses, ptrdiff_t piece, const float *chances,
            ptrdiff_t n_slots, const int32_t *place_of, const int32_t *rows, ptrdiff_t first,
            ptrdiff_t end, float *logs));

/* Replaces each group's uniform by a piece, drawn by chance times mass. */
DP_DECLARE(void, dp_draw_pieces, (const dp_table *table, const float *masses, float *lots));

#endif
