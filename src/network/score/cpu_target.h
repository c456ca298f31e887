/* One target on the CPU, from its rows of counts to its MI and PUC. */
#ifndef GPUK_NETWORK_SCORE_CPU_TARGET_H
#define GPUK_NETWORK_SCORE_CPU_TARGET_H

#include "network/score/cpu_adjusted.h"

typedef struct gpuk_impl_target_scratch {
    uint32_t *counts; /* [counted slots][stride] */
    int32_t *rest; /* [columns + sources]: the cells of each slot that are in the target's last. */
    int32_t *left; /* [sources]: the cells of one target slot that are in each source's last. */
    double *specific;  /* [slots][sources] */
    double *excess;    /* [sources] */
    uint64_t *records; /* [2][sources] */
    gpuk_impl_adjusted_scratch adjusted;
} gpuk_impl_target_scratch;

static inline void gpuk_impl_lay_out_target(const gpuk_impl_table *table, int64_t slots,
                                            gpuk_impl_carver *carver,
                                            gpuk_impl_target_scratch *scratch) {
    scratch->counts = GPUK_IMPL_CARVE(carver, uint32_t, (slots - 1) * table->stride);
    scratch->rest = GPUK_IMPL_CARVE(carver, int32_t, table->columns + table->sources);
    scratch->left = GPUK_IMPL_CARVE(carver, int32_t, table->sources);
    scratch->specific = GPUK_IMPL_CARVE(carver, double, slots * table->sources);
    scratch->excess = GPUK_IMPL_CARVE(carver, double, table->sources);
    scratch->records = GPUK_IMPL_CARVE(carver, uint64_t, 2 * table->sources);
    if (table->strata) gpuk_impl_lay_out_adjusted(table, slots - 1, carver, &scratch->adjusted);
}

/* Adds the quick terms of `sources` neighbouring slots, and takes their counts off both margins. */
GPUK_IMPL_INLINE void gpuk_impl_add_diagonal(int32_t sources, const int32_t *__restrict counts,
                                             const double *__restrict c_log_c,
                                             const double *__restrict log_share,
                                             double *__restrict sums, int32_t *__restrict left,
                                             int32_t *__restrict rest) {
    for (int32_t x = 0; x < sources; x++) {
        sums[x] += gpuk_impl_quick_term(c_log_c, counts[x], log_share[x]);
        left[x] -= counts[x];
        rest[x] -= counts[x];
    }
}

/* The same for two diagonals, the second at `gap` from the first, with half the loads and stores.
 */
GPUK_IMPL_INLINE void
gpuk_impl_add_two_diagonals(int32_t sources, int32_t gap, const int32_t *__restrict counts,
                            const double *__restrict c_log_c, const double *__restrict log_share,
                            double *__restrict sums, int32_t *__restrict left,
                            int32_t *__restrict rest, int32_t *__restrict second_rest) {
    for (int64_t x = 0; x < sources; x++) {
        const double sum = sums[x] + gpuk_impl_quick_term(c_log_c, counts[x], log_share[x]);
        sums[x] = sum + gpuk_impl_quick_term(c_log_c, counts[gap + x], log_share[gap + x]);
        left[x] -= counts[x] + counts[gap + x];
        rest[x] -= counts[x];
        second_rest[x] -= counts[gap + x];
    }
}

/* Adds the terms of each source's last slot. Returns whether any sum is too rough. */
GPUK_IMPL_INLINE bool gpuk_impl_add_last_slots(int32_t sources, int32_t size,
                                               const int32_t *__restrict left,
                                               const double *__restrict c_log_c,
                                               const double *__restrict log_share,
                                               double *__restrict sums, int32_t *__restrict rest) {
    int64_t rough = 0;
    for (int32_t x = 0; x < sources; x++) {
        sums[x] += gpuk_impl_quick_term(c_log_c, left[x], log_share[x]);
        rest[x] -= left[x];
        rough |= gpuk_impl_too_rough(sums[x], size);
    }
    return rough;
}

GPUK_IMPL_INLINE void gpuk_impl_specific_information(const gpuk_impl_table *table, int32_t z,
                                                     const gpuk_impl_target_scratch *scratch) {
    const int32_t sources = table->sources, columns = table->columns, last = table->bins[z] - 1;
    int32_t *left = scratch->left, *rest = scratch->rest;
    memcpy(rest, table->size, GPUK_IMPL_BYTES(int32_t, columns + sources));
    for (int32_t v = 0; v < last; v++) {
        const int32_t size = gpuk_impl_slot_size(table, z, v);
        const int32_t *row = (const int32_t *)scratch->counts + v * table->stride;
        double *sums = scratch->specific + (int64_t)v * sources;
        const double start = -table->c_log_c[size];
        for (int32_t x = 0; x < sources; x++) {
            sums[x] = start;
            left[x] = size;
        }
        for (int32_t u = 0; u + 1 < table->diagonals; u += 2) {
            const int32_t first = table->diagonal[u], second = table->diagonal[u + 1];
            const int32_t both = u + 2 < table->diagonals ? table->diagonal[u + 2] - second : 0;
            const int32_t alone = first + both;
            gpuk_impl_add_two_diagonals(both, second - first, row + first, table->c_log_c,
                                        table->log_share + first, sums, left, rest + first,
                                        rest + second);
            gpuk_impl_add_diagonal(second - alone, row + alone, table->c_log_c,
                                   table->log_share + alone, sums + both, left + both,
                                   rest + alone);
        }
        const bool rough = gpuk_impl_add_last_slots(
            sources, size, left, table->c_log_c, table->log_share + columns, sums, rest + columns);
        for (int32_t x = 0; rough && x < sources; x++) {
            const gpuk_impl_pair pair = {scratch->counts, x, z, false};
            if (gpuk_impl_too_rough(sums[x], size))
                sums[x] = gpuk_impl_exact_specific(table, pair, v);
        }
    }

    /* The last slot is the fullest, where quick terms would cancel the most. */
    const double size = gpuk_impl_slot_size(table, z, last), cells = table->cells;
    double *sums = scratch->specific + (int64_t)last * sources;
    memset(sums, 0, GPUK_IMPL_BYTES(double, sources));
    for (int32_t u = 0; u < table->diagonals; u++) {
        const int32_t first = table->diagonal[u],
                      count = u + 1 < table->diagonals ? table->diagonal[u + 1] - first : sources;
        const int32_t *sizes = table->size + first, *counts = rest + first;
        for (int32_t x = 0; x < count; x++)
            sums[x] += gpuk_impl_exact_term(counts[x], sizes[x], size, cells);
    }
    for (int32_t x = 0; x < sources; x++) sums[x] = GPUK_IMPL_MAX(sums[x], 0);
}

/* Sorts the sources by key, as records of a key and a source. Two digits of the key leave few
 * records out of place, and insertion moves those, unless they turn out to be many. */
GPUK_IMPL_INLINE const uint64_t *gpuk_impl_sort_sources(const double *values, int32_t count,
                                                        int32_t z, uint64_t *sorted) {
    enum { DIGITS = 1 << GPUK_IMPL_DIGIT_BITS };
    const int bits = count < 512    ? 8
                     : count < 4096 ? 10
                                    : GPUK_IMPL_DIGIT_BITS,
              high = 64 - bits, low = high - bits;
    const uint32_t mask = (1U << bits) - 1;
    uint64_t *spare = sorted + count;
    int64_t by_low[DIGITS], by_high[DIGITS];
    memset(by_low, 0, GPUK_IMPL_BYTES(int64_t, mask + 1));
    memset(by_high, 0, GPUK_IMPL_BYTES(int64_t, mask + 1));
    for (int32_t x = 0; x < count; x++)
        sorted[x] = (uint64_t)gpuk_impl_specific_key(values[x], x == z) << 32 | (uint32_t)x;
    for (int32_t x = 0; x < count; x++) {
        by_low[sorted[x] >> low & mask]++;
        by_high[sorted[x] >> high]++;
    }
    for (int64_t digit = 0, below_low = 0, below_high = 0; digit <= mask; digit++) {
        by_low[digit] = (below_low += by_low[digit]) - by_low[digit];
        by_high[digit] = (below_high += by_high[digit]) - by_high[digit];
    }
    gpuk_impl_deal_records(sorted, count, 1, low, mask, by_low, spare);
    gpuk_impl_deal_records(spare, count, 1, high, mask, by_high, sorted);
    int64_t moves = 0;
    for (int32_t i = 1; i < count && moves <= count; i++) {
        const uint64_t record = sorted[i];
        if (sorted[i - 1] < record) continue;
        int32_t place = i;
        for (; place > 0 && sorted[place - 1] > record; place--, moves++)
            sorted[place] = sorted[place - 1];
        sorted[place] = record;
    }
    return moves <= count ? sorted : gpuk_impl_radix_sort(sorted, spare, count, 1, 32);
}

/* Adds to each source's excess the sum of max(0, its value - another's). In rising order that grows
 * by the gap times the number of values below, so ties add exactly nothing. */
GPUK_IMPL_INLINE void gpuk_impl_add_excess(const double *values, int32_t sources, int32_t z,
                                           const gpuk_impl_target_scratch *scratch) {
    const uint64_t *sorted = gpuk_impl_sort_sources(values, sources, z, scratch->records);
    double excess = 0, below = 0;
    for (int32_t rank = 0; rank < sources; rank++) {
        const uint32_t x = (uint32_t)sorted[rank];
        excess += rank * (values[x] - below);
        below = values[x];
        scratch->excess[x] += excess;
    }
}

static inline void gpuk_impl_write_target(const gpuk_impl_table *table, const gpuk_impl_scores *out,
                                          int32_t z, const gpuk_impl_target_scratch *scratch) {
    for (int32_t x = 0; x < table->sources; x++) {
        const gpuk_impl_pair pair = {scratch->counts, x, z, false};
        if (out->counts) gpuk_impl_write_counts(table, out, pair);
        if (!out->mi && !gpuk_impl_needs_specific(out)) continue;
        const double mi = gpuk_impl_write_information(table, out, pair, scratch->specific);
        if (out->unique) gpuk_impl_write_unique(table, out, pair, scratch->excess[x], mi);
    }
}

#endif
