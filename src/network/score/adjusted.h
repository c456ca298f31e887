/* The row math of scores within strata: a table is compared with the counts that its cells' strata
 * alone would give, E(u, v) = the sum over s of n_s(u) n_s(v) / n_s.
 *
 * E has the marginals of the counts. So it too is made for the counted slots only, as rows of the
 * same shape, and the last slots follow by subtraction. */
#ifndef GPUK_NETWORK_SCORE_ADJUSTED_H
#define GPUK_NETWORK_SCORE_ADJUSTED_H

#include "network/score/information.h"

#define GPUK_IMPL_STRATA_LANES 32 /* Neighbouring columns whose strata are interleaved. */

/* n_s(u), for a column. */
GPUK_IMPL_INLINE int32_t *gpuk_impl_in_stratum(const gpuk_impl_table *table, int64_t column,
                                               int64_t stratum) {
    const int64_t lane = column % GPUK_IMPL_STRATA_LANES;
    return table->by_stratum + (column - lane) * table->strata + stratum * GPUK_IMPL_STRATA_LANES +
           lane;
}

/* O ln(O / E) - O + E. The last two add up to 0 over a slot. With them no term is negative, and an
 * error in E hardly counts where it is close to O. E is at least 2^-30 wherever O is not 0. */
GPUK_IMPL_INLINE double gpuk_impl_adjusted_term(double observed, double expected) {
    const double tiny = 1e-30;
    return observed * gpuk_impl_log_ratio(observed + tiny, fabs(expected) + tiny) -
           (observed - expected);
}

/* Writes the moments of a source's ranks about their mean in each stratum. Each is scaled by the
 * root of its weight in V or K, so that those are plain products. */
GPUK_IMPL_INLINE void gpuk_impl_write_moments(const gpuk_impl_table *table,
                                              const gpuk_impl_scores *out, int32_t x) {
    const int32_t last = table->bins[x] - 1;
    double *moments = out->moments + 2 * (int64_t)table->gene[x] * table->strata, spread = 0;
    for (int32_t stratum = 0; stratum < table->strata; stratum++) {
        const double n = table->stratum_size[stratum];
        double sum = 0, rest = n;
        for (int32_t u = 0; u < last; u++) {
            const int32_t column = gpuk_impl_column(table, x, u);
            sum += *gpuk_impl_in_stratum(table, column, stratum) * table->rank[column];
            rest -= *gpuk_impl_in_stratum(table, column, stratum);
        }
        const double mean = sum / n;
        double squares = rest * mean * mean, cubes = -squares * mean;
        for (int32_t u = 0; u < last; u++) {
            const int32_t column = gpuk_impl_column(table, x, u);
            const double gap = table->rank[column] - mean;
            const double square = *gpuk_impl_in_stratum(table, column, stratum) * gap * gap;
            squares += square;
            cubes += square * gap;
        }
        spread += squares;
        *moments++ = squares / sqrt(GPUK_IMPL_MAX(n - 1, 1));
        *moments++ = cubes * sqrt(n / GPUK_IMPL_MAX((n - 1) * (n - 2), 1));
    }
    out->spread[table->gene[x]] = spread;
}

#endif
