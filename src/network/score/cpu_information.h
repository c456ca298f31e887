/* The tables of one target with a panel of sources, on the CPU: from counts to information and rank
 * products. Each sum down is made exactly as it would be made across, from the other side. */
#ifndef GPUK_NETWORK_SCORE_CPU_INFORMATION_H
#define GPUK_NETWORK_SCORE_CPU_INFORMATION_H

#include "network/score/cpu_panel.h"

typedef struct gpuk_impl_tables {
    int32_t z;
    const int32_t *counts;  /* Its rows of counts. */
    const double *expected; /* Its rows of E, `pitch` apart, from the panel's first column on. */
    int64_t pitch;
    double *across; /* [its slots][sources], from the panel's first source on. */
    double *down;   /* A row of the mirror, or NULL. */
} gpuk_impl_tables;

/* Makes row v whole. Returns its counts with the panel's columns, and gives `left` those with the
 * last slots. Rows go in order. */
GPUK_IMPL_INLINE const int32_t *gpuk_impl_observe_row(const gpuk_impl_table *table,
                                                      const gpuk_impl_panel *p, gpuk_impl_tables t,
                                                      int32_t v, int32_t *left) {
    int32_t *rest = p->rest_observed;
    /* The next row's sums are too far from this one's for the hardware to see them coming. */
    for (int32_t x = 0; x <= GPUK_IMPL_PANEL; x += 8)
        __builtin_prefetch(t.across + (v + 1LL) * table->sources + x, 1);
    if (v == 0) {
        memcpy(rest, table->size + p->first_column, GPUK_IMPL_BYTES(int32_t, p->columns));
        memcpy(rest + p->columns, table->size + table->columns + p->first,
               GPUK_IMPL_BYTES(int32_t, p->sources));
    }
    if (v == table->bins[t.z] - 1) {
        memcpy(left, rest + p->columns, GPUK_IMPL_BYTES(int32_t, p->sources));
        return rest;
    }
    const int32_t *row = t.counts + v * table->stride + p->first_column;
    const int32_t size = gpuk_impl_slot_size(table, t.z, v);
    for (int32_t x = 0; x < GPUK_IMPL_PANEL; x++) left[x] = size;
    for (int32_t u = 0, at = 0; u < p->diagonals; at += gpuk_impl_diagonal_length(p, u++))
        gpuk_impl_take_observed(gpuk_impl_diagonal_length(p, u), row + at, left, rest + at);
    for (int32_t x = 0, count = p->sources, at = p->columns; x < count; x++)
        rest[at + x] -= left[x];
    return row;
}

/* The same for E. */
GPUK_IMPL_INLINE const double *gpuk_impl_expect_row(const gpuk_impl_table *table,
                                                    const gpuk_impl_panel *p, gpuk_impl_tables t,
                                                    int32_t v, double *left) {
    double *rest = p->rest_expected, *corners = rest + p->columns;
    const double size = gpuk_impl_slot_size(table, t.z, v);
    for (int32_t i = 0; v == 0 && i < p->columns; i++) rest[i] = table->size[p->first_column + i];
    for (int32_t x = 0; v == 0 && x < p->sources; x++)
        corners[x] = table->size[table->columns + p->first + x];
    for (int32_t x = 0; x < GPUK_IMPL_PANEL; x++) left[x] = size;
    if (v == table->bins[t.z] - 1) {
        for (int32_t u = 0, at = 0; u < p->diagonals; at += gpuk_impl_diagonal_length(p, u++))
            for (int32_t x = 0; x < gpuk_impl_diagonal_length(p, u); x++) left[x] -= rest[at + x];
        /* Both margins give the corner. Their mean is the same from either side. */
        for (int32_t x = 0; x < p->sources; x++) left[x] = 0.5 * (left[x] + corners[x]);
        return rest;
    }
    const double *row = t.expected + v * t.pitch;
    for (int32_t u = 0, at = 0; u < p->diagonals; at += gpuk_impl_diagonal_length(p, u++))
        gpuk_impl_take_expected(gpuk_impl_diagonal_length(p, u), row + at, left, rest + at);
    for (int32_t x = 0; x < p->sources; x++) corners[x] -= left[x];
    return row;
}

GPUK_IMPL_INLINE void gpuk_impl_adjusted_information(const gpuk_impl_table *table,
                                                     const gpuk_impl_panel *p, gpuk_impl_tables t) {
    double *down = t.down ? t.down : p->down;
    memset(down, 0, GPUK_IMPL_BYTES(double, p->columns + p->sources));
    for (int32_t v = 0; v < table->bins[t.z]; v++) {
        int32_t left_observed[GPUK_IMPL_PANEL];
        double left_expected[GPUK_IMPL_PANEL], *across = t.across + (int64_t)v * table->sources;
        const int32_t *observed = gpuk_impl_observe_row(table, p, t, v, left_observed);
        const double *expected = gpuk_impl_expect_row(table, p, t, v, left_expected);
        memset(across, 0, GPUK_IMPL_BYTES(double, p->sources));
        for (int32_t u = 0, at = 0; u <= p->diagonals; at += gpuk_impl_diagonal_length(p, u++))
            gpuk_impl_add_adjusted_terms(
                gpuk_impl_diagonal_length(p, u), u < p->diagonals ? observed + at : left_observed,
                u < p->diagonals ? expected + at : left_expected, across, down + at);
    }
}

/* Quick terms cancel, and leave an error of about 1e-14 of the slot's size. */
GPUK_IMPL_INLINE bool gpuk_impl_too_rough(double quick_sum, int32_t size) {
    return quick_sum < 1e-6 * size;
}

/* Sums again, from exact terms, those across row v that are too rough. */
static inline void gpuk_impl_mend_across(const gpuk_impl_table *table, const gpuk_impl_panel *p,
                                         gpuk_impl_tables t, int32_t v) {
    double *across = t.across + (int64_t)v * table->sources;
    const int32_t size = gpuk_impl_slot_size(table, t.z, v);
    for (int32_t x = 0; x < p->sources; x++) {
        const gpuk_impl_pair pair = {t.counts, p->first + x, t.z, false};
        if (gpuk_impl_too_rough(across[x], size))
            across[x] = gpuk_impl_exact_specific(table, pair, v);
    }
}

static inline void gpuk_impl_mend_down(const gpuk_impl_table *table, const gpuk_impl_panel *p,
                                       gpuk_impl_tables t) {
    for (int32_t u = 0, at = 0; u < p->diagonals; u++)
        for (int32_t x = 0; x < gpuk_impl_diagonal_length(p, u); x++, at++) {
            const gpuk_impl_pair pair = {t.counts, t.z, p->first + x, true};
            if (gpuk_impl_too_rough(t.down[at], table->size[p->first_column + at]))
                t.down[at] = gpuk_impl_exact_specific(table, pair, u);
        }
}

/* Takes a ln a off each column's quick terms, and says whether any sum is too rough. */
GPUK_IMPL_INLINE bool gpuk_impl_finish_down(int32_t columns, const int32_t *__restrict sizes,
                                            const double *__restrict c_log_c,
                                            double *__restrict down) {
    int64_t rough = 0;
    for (int32_t i = 0; i < columns; i++)
        rough |= gpuk_impl_too_rough(down[i] -= c_log_c[sizes[i]], sizes[i]);
    return rough;
}

/* Counted slots are summed from quick terms. A last slot is the fullest, where those would cancel
 * the most, so it gets exact ones. */
GPUK_IMPL_INLINE void gpuk_impl_plain_information(const gpuk_impl_table *table,
                                                  const gpuk_impl_panel *p, gpuk_impl_tables t) {
    const int32_t sources = p->sources, columns = p->columns, last = table->bins[t.z] - 1;
    const double *c_log_c = table->c_log_c;
    double *down = t.down ? t.down : p->down, down_last[GPUK_IMPL_PANEL] = {0};
    memset(down, 0, GPUK_IMPL_BYTES(double, columns + sources));
    for (int32_t v = 0; v <= last; v++) {
        const int32_t own = v < last ? gpuk_impl_column(table, t.z, v) : table->columns + t.z;
        const int32_t size = table->size[own];
        int32_t left[GPUK_IMPL_PANEL];
        const int32_t *observed = gpuk_impl_observe_row(table, p, t, v, left);
        double *across = t.across + (int64_t)v * table->sources, unused[GPUK_IMPL_PANEL];
        memset(across, 0, GPUK_IMPL_BYTES(double, sources));
        if (v == last) memset(unused, 0, sizeof unused);
        for (int32_t u = 0, at = 0; u <= p->diagonals; at += gpuk_impl_diagonal_length(p, u++)) {
            const int32_t count = gpuk_impl_diagonal_length(p, u);
            const int32_t slot = gpuk_impl_first_slot(table, p, u, at);
            const bool counted = u < p->diagonals;
            const int32_t *entries = counted ? observed + at : left;
            if (v < last || (counted && t.down))
                gpuk_impl_add_quick_terms(count, entries, c_log_c, table->log_share + slot,
                                          table->log_share[own], v < last ? across : unused,
                                          down + at);
            if (v == last)
                gpuk_impl_add_exact_terms(count, entries, table->size + slot, size, table->cells,
                                          across);
        }
        if (t.down)
            gpuk_impl_add_exact_terms(sources, left, table->size + table->columns + p->first, size,
                                      table->cells, down_last);
        if (v == last) break;
        int64_t rough = 0;
        const double whole = c_log_c[size];
        for (int32_t x = 0; x < sources; x++)
            rough |= gpuk_impl_too_rough(across[x] -= whole, size);
        if (rough) gpuk_impl_mend_across(table, p, t, v);
    }
    if (!t.down) return;
    if (gpuk_impl_finish_down(columns, table->size + p->first_column, c_log_c, down))
        gpuk_impl_mend_down(table, p, t);
    memcpy(down + columns, down_last, GPUK_IMPL_BYTES(double, sources));
}

/* T is the sum of rank(u) rank(v) (O - E). The last slots have rank 0, and drop out. It is summed
 * across first and down first, since the mean of the two is the same from either side. */
GPUK_IMPL_INLINE void gpuk_impl_rank_products(const gpuk_impl_table *table,
                                              const gpuk_impl_panel *p, gpuk_impl_tables t,
                                              double *products) {
    const int32_t *ranks = table->rank + p->first_column;
    double across_first[GPUK_IMPL_PANEL] = {0}, down_first[GPUK_IMPL_PANEL] = {0};
    memset(p->down, 0, GPUK_IMPL_BYTES(double, p->columns));
    for (int32_t v = 0; v < table->bins[t.z] - 1; v++) {
        const double rank = table->rank[gpuk_impl_column(table, t.z, v)],
                     *expected = t.expected + v * t.pitch;
        const int32_t *observed = t.counts + v * table->stride + p->first_column;
        double across[GPUK_IMPL_PANEL] = {0};
        for (int32_t u = 0, at = 0; u < p->diagonals; at += gpuk_impl_diagonal_length(p, u++))
            gpuk_impl_add_ranked_gaps(gpuk_impl_diagonal_length(p, u), observed + at, expected + at,
                                      ranks + at, rank, across, p->down + at);
        for (int32_t x = 0; x < GPUK_IMPL_PANEL; x++) across_first[x] += rank * across[x];
    }
    for (int32_t u = 0, at = 0; u < p->diagonals; at += gpuk_impl_diagonal_length(p, u++))
        for (int32_t x = 0; x < gpuk_impl_diagonal_length(p, u); x++)
            down_first[x] += ranks[at + x] * p->down[at + x];
    for (int32_t x = 0; x < GPUK_IMPL_PANEL; x++)
        products[x] = 0.5 * (across_first[x] + down_first[x]);
}

#endif
