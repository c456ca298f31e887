/* The tables of one target with a panel of sources, on the CPU: from counts to information, where
 * the cells are one stratum. */
#ifndef GPUK_NETWORK_SCORE_CPU_INFORMATION_H
#define GPUK_NETWORK_SCORE_CPU_INFORMATION_H

#include "network/score/cpu_panel.h"

/* Makes row v whole. Returns its counts with the panel's columns, and gives `left` those with the
 * last slots. Rows go in order. */
GPUK_IMPL_INLINE const int32_t *gpuk_impl_observe_row(const gpuk_impl_table *table,
                                                      const gpuk_impl_panel *p, gpuk_impl_tables t,
                                                      int32_t v, int32_t *left) {
    int32_t *rest = p->rest_observed;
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
    gpuk_impl_begin_rest(table, p);
    for (int32_t v = 0; v <= last; v++) {
        const int32_t own = v < last ? gpuk_impl_column(table, t.z, v) : table->columns + t.z;
        const int32_t size = table->size[own];
        int32_t left[GPUK_IMPL_PANEL];
        const int32_t *observed = gpuk_impl_observe_row(table, p, t, v, left);
        double *across = t.across + (int64_t)v * table->sources, unused[GPUK_IMPL_PANEL];
        gpuk_impl_begin_across(table, p, across);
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

#endif
