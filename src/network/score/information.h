/* The row math of information: from a table of joint counts to specific information and MI. */
#ifndef GPUK_NETWORK_SCORE_INFORMATION_H
#define GPUK_NETWORK_SCORE_INFORMATION_H

#include "network/score/table.h"

#define GPUK_IMPL_MI_FLOOR 1e-12

/* Sums of information are kept in nats times cells until they are written out. */

/* c ln(c m / (a b)). The products are exact, so it stays accurate near independence. */
GPUK_IMPL_INLINE double gpuk_impl_exact_term(double count, double a, double b, double cells) {
    const double term =
        count * gpuk_impl_log_ratio(gpuk_impl_mul(count, cells), gpuk_impl_mul(a, b));
    return count > 0 ? term : 0;
}

GPUK_IMPL_INLINE double gpuk_impl_exact_specific(const gpuk_impl_table *table, gpuk_impl_pair pair,
                                                 int32_t v) {
    const int32_t size = gpuk_impl_slot_size(table, pair.z, v);
    double sum = 0;
    for (int32_t u = 0; u < table->bins[pair.x]; u++)
        sum += gpuk_impl_exact_term(gpuk_impl_joint_count(table, pair, u, v),
                                    gpuk_impl_slot_size(table, pair.x, u), size, table->cells);
    return GPUK_IMPL_MAX(sum, 0);
}

/* The weight that an estimator gives to the uniform table (Hausser and Strimmer 2009). */
GPUK_IMPL_INLINE double gpuk_impl_uniform_weight(const gpuk_impl_table *table, gpuk_impl_pair pair,
                                                 gpuk_estimator estimator) {
    const double cells = table->cells, places = (double)table->bins[pair.x] * table->bins[pair.z];
    if (estimator == GPUK_DIRICHLET) return places / (cells + places);
    double spread = 0, distance = 0;
    for (int32_t v = 0; v < table->bins[pair.z]; v++)
        for (int32_t u = 0; u < table->bins[pair.x]; u++) {
            const double p = gpuk_impl_joint_count(table, pair, u, v) / cells;
            spread += p * (1 - p);
            distance += (p - 1 / places) * (p - 1 / places);
        }
    return spread < (cells - 1) * distance ? spread / ((cells - 1) * distance) : 1;
}

GPUK_IMPL_INLINE double gpuk_impl_smoothed_mi(const gpuk_impl_table *table, gpuk_impl_pair pair,
                                              gpuk_estimator estimator) {
    const double weight = gpuk_impl_uniform_weight(table, pair, estimator);
    const double kept = 1 - weight, spread = weight * table->cells;
    const int32_t x_bins = table->bins[pair.x], z_bins = table->bins[pair.z];
    double sum = 0;
    for (int32_t v = 0; v < z_bins; v++)
        for (int32_t u = 0; u < x_bins; u++)
            sum += gpuk_impl_exact_term(
                kept * gpuk_impl_joint_count(table, pair, u, v) + spread / x_bins / z_bins,
                kept * gpuk_impl_slot_size(table, pair.x, u) + spread / x_bins,
                kept * gpuk_impl_slot_size(table, pair.z, v) + spread / z_bins, table->cells);
    return GPUK_IMPL_MAX(sum, 0);
}

GPUK_IMPL_INLINE int64_t gpuk_impl_pair_index(const gpuk_impl_table *table,
                                              const gpuk_impl_scores *out, gpuk_impl_pair pair) {
    return (int64_t)(table->gene[pair.z] - out->first_target) * table->genes + table->gene[pair.x];
}

GPUK_IMPL_INLINE int64_t gpuk_impl_output_row(const gpuk_impl_table *table,
                                              const gpuk_impl_scores *out, int32_t z, int32_t v) {
    return table->first_bin[table->gene[z]] - table->first_bin[out->first_target] +
           gpuk_impl_bin_of_slot(table, z, v);
}

GPUK_IMPL_INLINE void gpuk_impl_write_counts(const gpuk_impl_table *table,
                                             const gpuk_impl_scores *out, gpuk_impl_pair pair) {
    for (int32_t v = 0; v < table->bins[pair.z]; v++) {
        uint32_t *row =
            out->counts +
            gpuk_impl_output_row(table, out, pair.z, v) * table->first_bin[table->genes] +
            table->first_bin[table->gene[pair.x]];
        for (int32_t u = 0; u < table->bins[pair.x]; u++)
            row[gpuk_impl_bin_of_slot(table, pair.x, u)] = gpuk_impl_joint_count(table, pair, u, v);
    }
}

/* Writes a pair's MI and specific information from `specific`, which is [slots][sources], and
 * returns the MI. */
GPUK_IMPL_INLINE double gpuk_impl_write_information(const gpuk_impl_table *table,
                                                    const gpuk_impl_scores *out,
                                                    gpuk_impl_pair pair, const double *specific) {
    const double unit = pair.x == pair.z ? 0 : out->unit;
    double mi = out->estimator ? gpuk_impl_smoothed_mi(table, pair, out->estimator) : 0;
    const int32_t slots = out->estimator ? 0 : table->bins[pair.z];
    for (int32_t v = 0; v < slots; v++) mi += specific[(int64_t)v * table->sources + pair.x];
    for (int32_t v = 0; v < slots && out->specific; v++)
        out->specific[gpuk_impl_output_row(table, out, pair.z, v) * table->genes +
                      table->gene[pair.x]] = specific[(int64_t)v * table->sources + pair.x] * unit;
    if (out->mi) out->mi[gpuk_impl_pair_index(table, out, pair)] = mi * unit;
    return mi;
}

/* Writes D from a source's excess over the other sources, summed over the target's slots. */
GPUK_IMPL_INLINE void gpuk_impl_write_unique(const gpuk_impl_table *table,
                                             const gpuk_impl_scores *out, gpuk_impl_pair pair,
                                             double excess, double mi) {
    const bool informative =
        pair.x != pair.z && mi > GPUK_IMPL_MI_FLOOR * GPUK_IMPL_LN2 * table->cells;
    out->unique[gpuk_impl_pair_index(table, out, pair)] =
        informative && excess > 0 ? excess / mi : 0;
}

#endif
