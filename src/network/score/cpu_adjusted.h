/* Scores within strata on the CPU: a target's expected counts, its information against them, and
 * the products of ranks. The CPU's table is one panel, so a diagonal runs over the first sources.
 */
#ifndef GPUK_NETWORK_SCORE_CPU_ADJUSTED_H
#define GPUK_NETWORK_SCORE_CPU_ADJUSTED_H

#include "network/score/plan.h"

/* E is made for this many rows at once, since each time all of by_stratum passes the cache. */
#define GPUK_IMPL_ROWS_AHEAD 32

typedef struct gpuk_impl_adjusted_scratch {
    int32_t *present; /* [rows][strata + 1]: how many strata a slot is in, and which. */
    double *weights;  /* [rows][strata]: n_s(v) / n_s for those. */
    double *ahead;    /* [rows][stride]: E, from row first_ahead to end_ahead of the targets. */
    int32_t first_ahead, end_ahead;
    const double *expected; /* The current target's rows of it. */
    /* What is left of each slot for the target's last, and of one target slot for each source's. */
    double *rest_observed, *rest_expected; /* [columns + sources] */
    double *left_observed, *left_expected; /* [sources] */
} gpuk_impl_adjusted_scratch;

static inline void gpuk_impl_lay_out_adjusted(const gpuk_impl_table *table, int64_t rows,
                                              gpuk_impl_carver *carver,
                                              gpuk_impl_adjusted_scratch *scratch) {
    rows = GPUK_IMPL_MAX(rows, GPUK_IMPL_ROWS_AHEAD);
    scratch->present = GPUK_IMPL_CARVE(carver, int32_t, rows * (table->strata + 1));
    scratch->weights = GPUK_IMPL_CARVE(carver, double, rows * table->strata);
    scratch->ahead = GPUK_IMPL_CARVE(carver, double, rows * table->stride);
    scratch->rest_observed = GPUK_IMPL_CARVE(carver, double, table->columns + table->sources);
    scratch->rest_expected = GPUK_IMPL_CARVE(carver, double, table->columns + table->sources);
    scratch->left_observed = GPUK_IMPL_CARVE(carver, double, table->sources);
    scratch->left_expected = GPUK_IMPL_CARVE(carver, double, table->sources);
}

typedef struct gpuk_impl_stratifying {
    const gpuk_impl_table *table;
    const gpuk_impl_scores *out;
} gpuk_impl_stratifying;

static inline void gpuk_impl_count_strata(void *argument, int64_t bundle, int worker) {
    (void)worker;
    const gpuk_impl_table *table = ((const gpuk_impl_stratifying *)argument)->table;
    const int64_t first = bundle * GPUK_IMPL_STRATA_LANES;
    const int64_t end = GPUK_IMPL_MIN(first + GPUK_IMPL_STRATA_LANES, table->columns);
    memset(gpuk_impl_in_stratum(table, first, 0), 0,
           GPUK_IMPL_BYTES(int32_t, table->strata * GPUK_IMPL_STRATA_LANES));
    for (int64_t column = first; column < end; column++)
        for (int32_t i = 0; i < table->size[column]; i++)
            ++*gpuk_impl_in_stratum(table, column, table->stratum[table->members[column][i]]);
}

static inline void gpuk_impl_find_moments(void *argument, int64_t x, int worker) {
    (void)worker;
    const gpuk_impl_stratifying *job = (const gpuk_impl_stratifying *)argument;
    gpuk_impl_write_moments(job->table, job->out, (int32_t)x);
}

/* Fills the table's by_stratum, and the moments if they are wanted. */
static inline bool gpuk_impl_stratify_on_cpu(gpuk_impl_run *run, gpuk_impl_table *table,
                                             const gpuk_impl_scores *out, int64_t members) {
    gpuk_impl_stratifying job = {table, out};
    const int workers =
        gpuk_impl_workers(run->call, (members + table->stride * table->strata) >> 17);
    table->by_stratum = GPUK_IMPL_NEW(run->call, int32_t, table->stride * table->strata);
    return gpuk_impl_parallel(run->call, NULL, workers,
                              gpuk_impl_ceil_div(table->columns, GPUK_IMPL_STRATA_LANES),
                              gpuk_impl_count_strata, &job) &&
           gpuk_impl_parallel(run->call, NULL, workers, out->moments ? table->sources : 0,
                              gpuk_impl_find_moments, &job);
}

/* Spelt out, since gcc would otherwise take two strata at a time and not vectorise. */
typedef double gpuk_impl_four_doubles __attribute__((vector_size(32)));

/* A rare slot is in few strata, so each row goes through a list of its own. */
GPUK_IMPL_INLINE void gpuk_impl_expect_counts(const gpuk_impl_table *table, const int32_t *columns,
                                              int32_t rows,
                                              const gpuk_impl_adjusted_scratch *scratch) {
    enum { LANES = GPUK_IMPL_STRATA_LANES };
    const int64_t strata = table->strata;
    for (int64_t row = 0; row < rows; row++) {
        int32_t *present = scratch->present + row * (strata + 1), count = 0;
        for (int32_t stratum = 0; stratum < strata; stratum++) {
            const double cells = *gpuk_impl_in_stratum(table, columns[row], stratum);
            if (cells == 0) continue;
            scratch->weights[row * strata + count] = cells / table->stratum_size[stratum];
            present[++count] = stratum;
        }
        present[0] = count;
    }
    for (int64_t first = 0; first < table->columns; first += LANES)
        for (int64_t row = 0; row < rows; row++) {
            const int32_t *present = scratch->present + row * (strata + 1);
            const int32_t *bundle = gpuk_impl_in_stratum(table, first, 0);
            const double *weights = scratch->weights + row * strata;
            const gpuk_impl_four_doubles zeros = {0, 0, 0, 0};
            gpuk_impl_four_doubles sums[LANES / 4];
            for (int four = 0; four < LANES / 4; four++) sums[four] = zeros;
            for (int32_t i = 0; i < present[0]; i++) {
                const int32_t *cells = bundle + (int64_t)present[i + 1] * LANES;
                for (int four = 0; four < LANES / 4; four++, cells += 4) {
                    const gpuk_impl_four_doubles wide = {(double)cells[0], (double)cells[1],
                                                         (double)cells[2], (double)cells[3]};
                    sums[four] += weights[i] * wide;
                }
            }
            for (int64_t four = 0; four < LANES / 4; four++)
                memcpy(scratch->ahead + row * table->stride + first + 4 * four, &sums[four],
                       sizeof zeros);
        }
}

/* Points `expected` at a target's rows. If they are not made yet, it makes them with those of the
 * next targets before `end`. */
GPUK_IMPL_INLINE void gpuk_impl_expect_target(const gpuk_impl_table *table,
                                              const gpuk_impl_targets *targets, int32_t target,
                                              int32_t end, gpuk_impl_adjusted_scratch *scratch) {
    const int32_t *first_row = targets->first_row, first = first_row[target];
    if (first < scratch->first_ahead || first_row[target + 1] > scratch->end_ahead) {
        int32_t stop = target + 1;
        while (stop < end && first_row[stop + 1] - first <= GPUK_IMPL_ROWS_AHEAD) stop++;
        scratch->first_ahead = first;
        scratch->end_ahead = first_row[stop];
        gpuk_impl_expect_counts(table, targets->column + first, first_row[stop] - first, scratch);
    }
    scratch->expected = scratch->ahead + (first - scratch->first_ahead) * table->stride;
}

/* Adds the terms of `count` neighbouring slots. */
GPUK_IMPL_INLINE void gpuk_impl_add_adjusted(int32_t count, const double *__restrict observed,
                                             const double *__restrict expected,
                                             double *__restrict sums) {
    for (int32_t x = 0; x < count; x++)
        sums[x] += gpuk_impl_adjusted_term(observed[x], expected[x]);
}

/* The same for counts, which it also takes off both margins. */
GPUK_IMPL_INLINE void
gpuk_impl_add_adjusted_counts(int32_t count, const int32_t *__restrict observed,
                              const double *__restrict expected, double *__restrict sums,
                              double *__restrict left_observed, double *__restrict left_expected,
                              double *__restrict rest_observed, double *__restrict rest_expected) {
    for (int32_t x = 0; x < count; x++) {
        sums[x] += gpuk_impl_adjusted_term(observed[x], expected[x]);
        left_observed[x] -= observed[x];
        left_expected[x] -= expected[x];
        rest_observed[x] -= observed[x];
        rest_expected[x] -= expected[x];
    }
}

/* Fills `specific`, which is [slots][sources]. */
GPUK_IMPL_INLINE void gpuk_impl_adjusted_information(const gpuk_impl_table *table, int32_t z,
                                                     const int32_t *counts,
                                                     const gpuk_impl_adjusted_scratch *scratch,
                                                     double *specific) {
    const int32_t sources = table->sources, columns = table->columns, last = table->bins[z] - 1;
    const gpuk_impl_adjusted_scratch s = *scratch;
    memset(specific, 0, GPUK_IMPL_BYTES(double, (int64_t)(last + 1) * sources));
    for (int32_t slot = 0; slot < columns + sources; slot++)
        s.rest_observed[slot] = s.rest_expected[slot] = table->size[slot];
    for (int64_t v = 0; v <= last; v++) {
        double *sums = specific + v * sources;
        const double size = gpuk_impl_slot_size(table, z, (int32_t)v);
        for (int32_t x = 0; x < sources; x++) s.left_observed[x] = s.left_expected[x] = size;
        for (int32_t u = 0; u + 1 < table->diagonals; u++) {
            const int32_t first = table->diagonal[u], count = table->diagonal[u + 1] - first;
            if (v == last)
                gpuk_impl_add_adjusted(count, s.rest_observed + first, s.rest_expected + first,
                                       sums);
            else
                gpuk_impl_add_adjusted_counts(count, counts + v * table->stride + first,
                                              s.expected + v * table->stride + first, sums,
                                              s.left_observed, s.left_expected,
                                              s.rest_observed + first, s.rest_expected + first);
        }
        gpuk_impl_add_adjusted(sources, v < last ? s.left_observed : s.rest_observed + columns,
                               v < last ? s.left_expected : s.rest_expected + columns, sums);
        for (int32_t x = 0; x < sources; x++) {
            s.rest_observed[columns + x] -= s.left_observed[x];
            s.rest_expected[columns + x] -= s.left_expected[x];
            sums[x] = GPUK_IMPL_MAX(sums[x], 0);
        }
    }
}

/* T is the sum of rank(u) rank(v) (O - E). The last slots have rank 0, and drop out. */
GPUK_IMPL_INLINE void gpuk_impl_rank_products(const gpuk_impl_table *table, int32_t z,
                                              const int32_t *counts,
                                              const gpuk_impl_adjusted_scratch *scratch,
                                              const gpuk_impl_scores *out) {
    double *__restrict by_column = scratch->rest_observed;
    double *__restrict sums = scratch->left_observed;
    memset(by_column, 0, GPUK_IMPL_BYTES(double, table->columns));
    memset(sums, 0, GPUK_IMPL_BYTES(double, table->sources));
    for (int32_t v = 0; v < table->bins[z] - 1; v++) {
        const double rank = table->rank[gpuk_impl_column(table, z, v)];
        const double *expected = scratch->expected + v * table->stride;
        const int32_t *observed = counts + v * table->stride;
        for (int32_t column = 0, end = table->columns; column < end; column++)
            by_column[column] += rank * (observed[column] - expected[column]);
    }
    for (int32_t u = 0; u + 1 < table->diagonals; u++)
        for (int32_t first = table->diagonal[u], x = 0; first + x < table->diagonal[u + 1]; x++)
            sums[x] += table->rank[first + x] * by_column[first + x];
    for (int32_t x = 0; x < table->sources; x++) {
        const gpuk_impl_pair pair = {counts, x, z, false};
        out->products[gpuk_impl_pair_index(table, out, pair)] = sums[x];
    }
}

#endif
