#include "proportions.h"

#include "normal.h"

#define EACH(index, count) for (ptrdiff_t index = 0; index < (count); index++)
#define EACH_VECTOR(i, table) for (ptrdiff_t i = 0; i < (table)->n_blocks * DP_STRIP; i += DP_LANES)

/* The chances of a piece, for the vector of groups that starts at `group`. */
DP_INLINE vf chances_of(const dp_table *table, ptrdiff_t group, ptrdiff_t piece) {
    const size_t block = (size_t)group / DP_STRIP, lane = (size_t)group % DP_STRIP;
    return vf_load(table->chances + (block * (table->n_pieces + 1) + piece) * DP_STRIP + lane);
}

DP_INLINE vf total_of(const dp_table *table, ptrdiff_t group, const float *masses) {
    vf total = chances_of(table, group, table->n_pieces);
    EACH(k, table->n_pieces) total += masses[k] * chances_of(table, group, k);
    return total;
}

void DP_NAME(dp_mass_slopes)(const dp_table *shared, const float *masses, float *slopes) {
    const dp_table table = *shared; /* a copy, which no store can alias */
    EACH_VECTOR(i, &table) vf_store(table.inverses + i, 1.0f / total_of(&table, i, masses));
    EACH(k, table.n_pieces) {
        vf total = vf_splat(0);
        EACH_VECTOR(i, &table) total += chances_of(&table, i, k) * vf_load(table.inverses + i);
        slopes[k] = vf_sum(total);
    }
}

double DP_NAME(dp_log_inverses)(const dp_table *table) {
    double total = 0;
    EACH_VECTOR(i, table) total += vf_sum(vf_log(vf_load(table->inverses + i)));
    return total;
}

void DP_NAME(dp_draw_pieces)(const dp_table *shared, const float *masses, float *lots) {
    const dp_table table = *shared;
    EACH_VECTOR(i, &table) {
        const vf point = vf_load(lots + i) * total_of(&table, i, masses);
        vf end = vf_splat(0), piece = vf_splat((float)table.n_pieces);
        EACH(k, table.n_pieces) {
            end += masses[k] * chances_of(&table, i, k);
            piece += vf_from_int(vf_less(point, end));
        }
        vf_store(lots + i, piece);
    }
}
