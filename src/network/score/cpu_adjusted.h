/* The tables of one target with a panel of sources, within strata, on the CPU: information and rank
 * products. Both come from the gaps O - E, which add up to 0 over any slot. */
#ifndef GPUK_NETWORK_SCORE_CPU_ADJUSTED_H
#define GPUK_NETWORK_SCORE_CPU_ADJUSTED_H

#include "network/score/cpu_panel.h"

/* A diagonal's terms O ln(O / E) - O + E, before their series are summed. With the last two parts
 * no term is negative, and an error in E hardly counts where it is close to O. Two short loops are
 * faster than a long one, since the processor can overlap their turns. */
typedef struct gpuk_impl_begun_terms {
    double start[GPUK_IMPL_PANEL], factor[GPUK_IMPL_PANEL], s[GPUK_IMPL_PANEL];
} gpuk_impl_begun_terms;

/* E is at least 2^-30 wherever O is not 0. */
GPUK_IMPL_INLINE void gpuk_impl_begin_term(gpuk_impl_begun_terms *terms, int32_t x, double observed,
                                           double expected, double gap) {
    const gpuk_impl_reduced_ratio ratio =
        gpuk_impl_reduce_ratio(observed + GPUK_IMPL_TINY, fabs(expected) + GPUK_IMPL_TINY);
    terms->start[x] = observed * GPUK_IMPL_LN2 * ratio.exponent - gap;
    terms->factor[x] = observed;
    terms->s[x] = ratio.s;
}

GPUK_IMPL_INLINE void gpuk_impl_finish_terms(int32_t count,
                                             const gpuk_impl_begun_terms *__restrict terms,
                                             double *__restrict across, double *__restrict down) {
    for (int32_t x = 0; x < count; x++) {
        const double term =
            terms->start[x] + terms->factor[x] * gpuk_impl_short_series(terms->s[x]);
        across[x] += term;
        down[x] += term;
    }
}

/* The terms of last slots, whose counts and gaps are what the other slots have left. */
GPUK_IMPL_INLINE void gpuk_impl_add_last_terms(int32_t count, const int32_t *__restrict observed,
                                               const double *__restrict gaps, double *across,
                                               double *down) {
    gpuk_impl_begun_terms terms;
    for (int32_t x = 0; x < count; x++)
        gpuk_impl_begin_term(&terms, x, observed[x], observed[x] - gaps[x], gaps[x]);
    gpuk_impl_finish_terms(count, &terms, across, down);
}

/* What the diagonals so far leave of a row for each source's last slot, and their ranked gaps. */
typedef struct gpuk_impl_row_sums {
    int32_t observed[GPUK_IMPL_PANEL];
    double gap[GPUK_IMPL_PANEL], ranked[GPUK_IMPL_PANEL];
} gpuk_impl_row_sums;

/* Takes a diagonal into the sums of its row and of its columns. Those cost little while the terms
 * wait for their divisions. `terms` is NULL if only the ranked gaps are wanted. */
GPUK_IMPL_INLINE void
gpuk_impl_take_diagonal(int32_t count, const int32_t *__restrict observed,
                        const double *__restrict expected, const int32_t *__restrict ranks,
                        double own_rank, gpuk_impl_row_sums *__restrict row,
                        int32_t *__restrict rest_observed, double *__restrict rest_gap,
                        double *__restrict ranked, gpuk_impl_begun_terms *__restrict terms) {
    for (int32_t x = 0; x < count; x++) {
        const double gap = observed[x] - expected[x];
        row->ranked[x] += ranks[x] * gap;
        ranked[x] += own_rank * gap;
        if (!terms) continue;
        row->observed[x] -= observed[x];
        row->gap[x] -= gap;
        rest_observed[x] -= observed[x];
        rest_gap[x] -= gap;
        gpuk_impl_begin_term(terms, x, observed[x], expected[x], gap);
    }
}

/* Writes each source's T, and if it `informs` the sums across and down. T is the sum of
 * rank(u) rank(v) (O - E), where last slots have rank 0. T and the corner's gap are summed across
 * first and down first, since the mean of the two is the same from either side. */
GPUK_IMPL_INLINE void gpuk_impl_compare_tables(const gpuk_impl_table *table,
                                               const gpuk_impl_panel *p, gpuk_impl_tables t,
                                               bool informs, double *products) {
    const int32_t sources = p->sources, columns = p->columns, last = table->bins[t.z] - 1;
    const int32_t *ranks = table->rank + p->first_column;
    double across_first[GPUK_IMPL_PANEL] = {0}, down_first[GPUK_IMPL_PANEL] = {0};
    double *down = t.down ? t.down : p->down, *across = t.across;
    gpuk_impl_begin_rest(table, p);
    memset(p->ranked, 0, GPUK_IMPL_BYTES(double, columns));
    memset(p->rest_gap, 0, GPUK_IMPL_BYTES(double, columns + sources));
    if (informs) memset(down, 0, GPUK_IMPL_BYTES(double, columns + sources));
    for (int32_t v = 0; v < last; v++, across += table->sources) {
        const int32_t own = gpuk_impl_column(table, t.z, v), size = table->size[own];
        const double rank = table->rank[own], *expected = t.expected + v * t.pitch;
        const int32_t *observed = t.counts + v * table->stride + p->first_column;
        gpuk_impl_row_sums row;
        gpuk_impl_begun_terms terms;
        for (int32_t x = 0; x < GPUK_IMPL_PANEL; x++) {
            row.observed[x] = size;
            row.gap[x] = row.ranked[x] = 0;
        }
        if (informs) gpuk_impl_begin_across(table, p, across);
        for (int32_t u = 0, at = 0; u < p->diagonals; at += gpuk_impl_diagonal_length(p, u++)) {
            const int32_t count = gpuk_impl_diagonal_length(p, u);
            if (!informs) { /* A call of its own, so that neither loop has a branch. */
                gpuk_impl_take_diagonal(count, observed + at, expected + at, ranks + at, rank, &row,
                                        NULL, NULL, p->ranked + at, NULL);
                continue;
            }
            gpuk_impl_take_diagonal(count, observed + at, expected + at, ranks + at, rank, &row,
                                    p->rest_observed + at, p->rest_gap + at, p->ranked + at,
                                    &terms);
            gpuk_impl_finish_terms(count, &terms, across, down + at);
        }
        for (int32_t x = 0; x < sources; x++) {
            across_first[x] += rank * row.ranked[x];
            p->rest_observed[columns + x] -= row.observed[x];
            p->rest_gap[columns + x] -= row.gap[x];
        }
        if (informs)
            gpuk_impl_add_last_terms(sources, row.observed, row.gap, across, down + columns);
    }
    double corner[GPUK_IMPL_PANEL] = {0};
    for (int32_t u = 0, at = 0; u < p->diagonals; at += gpuk_impl_diagonal_length(p, u++))
        for (int32_t x = 0, count = gpuk_impl_diagonal_length(p, u); x < count; x++) {
            down_first[x] += ranks[at + x] * p->ranked[at + x];
            corner[x] -= p->rest_gap[at + x];
        }
    for (int32_t x = 0; x < sources; x++) {
        products[x] = 0.5 * (across_first[x] + down_first[x]);
        p->rest_gap[columns + x] = 0.5 * (p->rest_gap[columns + x] + corner[x]);
    }
    if (!informs) return;
    memset(across, 0, GPUK_IMPL_BYTES(double, sources));
    for (int32_t u = 0, at = 0; u <= p->diagonals; at += gpuk_impl_diagonal_length(p, u++))
        gpuk_impl_add_last_terms(gpuk_impl_diagonal_length(p, u), p->rest_observed + at,
                                 p->rest_gap + at, across, down + at);
}

#endif
