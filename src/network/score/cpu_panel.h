/* A panel of sources on the CPU, and the loops over one diagonal of a row of its tables.
 *
 * A row holds one slot of the target against all slots of the panel. Summing a source's terms
 * *across* a row gives what it tells of that slot. Summing *down* the rows gives the mirror.
 * Each sum down is made exactly as it would be made across, from the other side. */
#ifndef GPUK_NETWORK_SCORE_CPU_PANEL_H
#define GPUK_NETWORK_SCORE_CPU_PANEL_H

#include "network/score/mirror.h"

#define GPUK_IMPL_TINY 1e-30 /* Keeps the logarithm of a count of 0 finite, without a branch. */

/* The arrays are rows, in the order of gpuk_impl_slot_place. */
typedef struct gpuk_impl_panel {
    int32_t first, sources, first_column, columns;
    int32_t diagonals;       /* The last slots follow them, as one more. */
    const int32_t *diagonal; /* As in the table. */
    int32_t *rest_observed;  /* What the rows so far leave for the target's last slot. */
    double *rest_gap;        /* The same of O - E. */
    double *ranked;          /* O - E times the target's ranks, summed down. */
    double *down;            /* For sums that the mirror has no use for. */
} gpuk_impl_panel;

typedef struct gpuk_impl_tables {
    int32_t z;
    const int32_t *counts;  /* Its rows of counts. */
    const double *expected; /* Its rows of E, `pitch` apart, from the panel's first column on. */
    int64_t pitch;
    double *across; /* [its slots][sources], from the panel's first source on. */
    double *down;   /* A row of the mirror, or NULL. */
} gpuk_impl_tables;

/* The first panel has the longest rows. */
static inline int64_t gpuk_impl_longest_row(const gpuk_impl_table *table) {
    return table->sources ? gpuk_impl_end_column(table, 0) + GPUK_IMPL_PANEL : 0;
}

static inline void gpuk_impl_lay_out_panel(int64_t length, gpuk_impl_carver *carver,
                                           gpuk_impl_panel *p) {
    p->rest_observed = GPUK_IMPL_CARVE(carver, int32_t, length);
    p->rest_gap = GPUK_IMPL_CARVE(carver, double, length);
    p->ranked = GPUK_IMPL_CARVE(carver, double, length);
    p->down = GPUK_IMPL_CARVE(carver, double, length);
}

static inline void gpuk_impl_open_panel(const gpuk_impl_table *table, int32_t first,
                                        gpuk_impl_panel *p) {
    p->first = first;
    p->sources = GPUK_IMPL_MIN(GPUK_IMPL_PANEL, table->sources - first);
    p->first_column = gpuk_impl_column(table, first, 0);
    p->columns = gpuk_impl_end_column(table, first) - p->first_column;
    p->diagonals = table->bins[first] - 1;
    p->diagonal = gpuk_impl_diagonals_of(table, first);
}

/* The sources that have slot u, or for u = `diagonals` a last slot. */
GPUK_IMPL_INLINE int32_t gpuk_impl_diagonal_length(const gpuk_impl_panel *p, int32_t u) {
    return u < p->diagonals ? p->diagonal[u + 1] - p->diagonal[u] : p->sources;
}

/* Where diagonal u, which begins at place `at` of a row, is in the table's `size`. */
GPUK_IMPL_INLINE int32_t gpuk_impl_first_slot(const gpuk_impl_table *table,
                                              const gpuk_impl_panel *p, int32_t u, int32_t at) {
    return u < p->diagonals ? p->first_column + at : table->columns + p->first;
}

/* Before a target's first row, every slot has all of its cells left. */
GPUK_IMPL_INLINE void gpuk_impl_begin_rest(const gpuk_impl_table *table, const gpuk_impl_panel *p) {
    memcpy(p->rest_observed, table->size + p->first_column, GPUK_IMPL_BYTES(int32_t, p->columns));
    memcpy(p->rest_observed + p->columns, table->size + table->columns + p->first,
           GPUK_IMPL_BYTES(int32_t, p->sources));
}

/* Clears a row's sums across. The next row's are too far off for the hardware to foresee. */
GPUK_IMPL_INLINE void gpuk_impl_begin_across(const gpuk_impl_table *table, const gpuk_impl_panel *p,
                                             double *across) {
    for (int32_t x = 0; x <= GPUK_IMPL_PANEL; x += 8)
        __builtin_prefetch(across + table->sources + x, 1);
    memset(across, 0, GPUK_IMPL_BYTES(double, p->sources));
}

/* Takes entries off both margins: what is left of the row, and the rest of each column. */
GPUK_IMPL_INLINE void gpuk_impl_take_observed(int32_t count, const int32_t *__restrict entries,
                                              int32_t *__restrict left, int32_t *__restrict rest) {
    for (int32_t x = 0; x < count; x++) {
        left[x] -= entries[x];
        rest[x] -= entries[x];
    }
}

/* c ln(c m / a) by look-up, for a slot of a cells. Over a gene's slots, less b ln b, these sum to
 * what it tells of a slot of b cells. */
GPUK_IMPL_INLINE void gpuk_impl_add_quick_terms(int32_t count, const int32_t *__restrict observed,
                                                const double *__restrict c_log_c,
                                                const double *__restrict log_share,
                                                double own_log_share, double *__restrict across,
                                                double *__restrict down) {
    for (int32_t x = 0; x < count; x++) {
        const double looked_up = c_log_c[observed[x]];
        across[x] += looked_up - observed[x] * log_share[x];
        down[x] += looked_up - observed[x] * own_log_share;
    }
}

/* 2 atanh(s) as in gpuk_impl_log_reduced, but within 3e-15 and so with fewer terms. The
 * coefficients interpolate it at Chebyshev's points. */
GPUK_IMPL_INLINE double gpuk_impl_short_series(double s) {
    const double z = s * s, zz = z * z;
    const double even = (zz * 0.1810269795323038 + 0.2857141286804033) * zz + 0.6666666666663645;
    const double odd = (zz * 0.1710108219811546 + 0.22223884074060882) * zz + 0.40000000054132073;
    return s * (z * even + zz * odd + 2);
}

/* c ln(c m / (a b)), from exact products. */
GPUK_IMPL_INLINE void gpuk_impl_add_exact_terms(int32_t count, const int32_t *__restrict observed,
                                                const int32_t *__restrict sizes, double own_size,
                                                double cells, double *__restrict sums) {
    double exponents[GPUK_IMPL_PANEL], reduced[GPUK_IMPL_PANEL];
    for (int32_t x = 0; x < count; x++) {
        const gpuk_impl_reduced_ratio ratio = gpuk_impl_reduce_ratio(
            observed[x] * cells + GPUK_IMPL_TINY, sizes[x] * own_size + GPUK_IMPL_TINY);
        exponents[x] = ratio.exponent;
        reduced[x] = ratio.s;
    }
    for (int32_t x = 0; x < count; x++)
        sums[x] +=
            observed[x] * (exponents[x] * GPUK_IMPL_LN2 + gpuk_impl_short_series(reduced[x]));
}

#endif
