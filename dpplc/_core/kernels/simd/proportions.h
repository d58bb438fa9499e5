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
    float *inverses; /* by group: one over the sum of its chances times the pieces' masses */
} dp_table;

/* Writes the inverses, and for each piece the sum of its chances times those. */
DP_DECLARE(void, dp_mass_slopes, (const dp_table *table, const float *masses, float *slopes));

/* Returns the sum of the inverses' logarithms. */
DP_DECLARE(double, dp_log_inverses, (const dp_table *table));

/* Replaces each group's uniform by a piece, drawn by chance times mass, or by n_pieces if no piece
 * has any chance. */
DP_DECLARE(void, dp_draw_pieces, (const dp_table *table, const float *masses, float *lots));

#endif
