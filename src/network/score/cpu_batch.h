/* A batch of targets on one CPU thread, from their counts to their scores. */
#ifndef GPUK_NETWORK_SCORE_CPU_BATCH_H
#define GPUK_NETWORK_SCORE_CPU_BATCH_H

#include "core/simd.h"
#include "network/score/cpu_adjusted.h"
#include "network/score/cpu_dense.h"
#include "network/score/cpu_excess.h"
#include "network/score/cpu_expected.h"
#include "network/score/cpu_information.h"
#include "network/score/cpu_sparse.h"

typedef struct gpuk_impl_scoring_worker {
    gpuk_impl_bit_block *bits; /* NULL for sparse counting. */
    gpuk_impl_expecting expecting;
    gpuk_impl_panel panel;
    int32_t rows; /* That go through the panels together. */
    int64_t pitch;
    uint32_t *counts;    /* [rows][stride] */
    double *expected;    /* [rows][pitch]: those of one panel. */
    double *specific;    /* [the batch's slots][sources] */
    double *mi, *excess; /* [sources] */
    uint64_t *records;   /* [2][sources] */
    double clock, counting_seconds, information_seconds, puc_seconds;
} gpuk_impl_scoring_worker;

typedef struct gpuk_impl_scoring {
    gpuk_impl_table table;
    const gpuk_impl_targets *targets;
    const gpuk_impl_scores *out;
    gpuk_impl_list_index lists; /* Only for sparse counting. */
    gpuk_impl_mirror mirror;
    int32_t *batches; /* Each one's first target, and then the end. */
    int64_t informed; /* The batches before this one have left their part of the mirror, */
    int64_t fetched;  /* and those before this one have taken theirs, if it is reused. */
    gpuk_impl_task *inform, *open_row;
    gpuk_impl_scoring_worker *workers;
} gpuk_impl_scoring;

/* A target's specific information, in the batch that begins with target `first`. */
static inline double *gpuk_impl_specific_of(const gpuk_impl_scoring *job,
                                            const gpuk_impl_scoring_worker *own, int32_t first,
                                            int32_t target) {
    const int32_t *first_row = job->targets->first_row;
    const int64_t slot = first_row[target] - first_row[first] + target - first;
    return own->specific + slot * job->table.sources;
}

/* The outputs that come straight from the counts. */
static inline void gpuk_impl_write_tables(const gpuk_impl_table *table, const gpuk_impl_scores *out,
                                          const gpuk_impl_panel *p, gpuk_impl_tables t) {
    for (int32_t x = p->first; x < p->first + p->sources; x++) {
        const gpuk_impl_pair pair = {t.counts, x, t.z, false};
        if (out->counts) gpuk_impl_write_counts(table, out, pair);
        if (out->mi) gpuk_impl_write_information(table, out, pair, NULL);
    }
}

/* Makes whatever is wanted of one target's tables with the open panel. */
GPUK_IMPL_INLINE void gpuk_impl_inform_target(const gpuk_impl_table *table,
                                              const gpuk_impl_scores *out, const gpuk_impl_panel *p,
                                              gpuk_impl_tables t) {
    const int32_t ranked = table->strata && out->products ? p->sources : 0;
    double products[GPUK_IMPL_PANEL], *places[GPUK_IMPL_PANEL];
    for (int32_t x = 0; x < ranked; x++) { /* These are scattered, so they are asked for early. */
        places[x] = gpuk_impl_product_of(table, out, p->first + x, t.z, t.down != NULL);
        if (places[x]) __builtin_prefetch(places[x], 0, 2);
    }
    const bool specific = gpuk_impl_needs_specific(out), adjusted = specific && table->strata > 1;
    if (adjusted || ranked) gpuk_impl_compare_tables(table, p, t, adjusted, products);
    if (specific && !adjusted) gpuk_impl_plain_information(table, p, t);
    if (!specific) gpuk_impl_write_tables(table, out, p, t);
    for (int32_t x = 0; x < ranked; x++)
        if (places[x]) *places[x] = products[x];
}

/* Scores the targets from `first` to `end`, which have been counted, against the open panel. */
GPUK_IMPL_INLINE void gpuk_impl_inform_panel(const gpuk_impl_scoring *job,
                                             const gpuk_impl_scoring_worker *own, int32_t first,
                                             int32_t end, const uint32_t *counts,
                                             double *specific) {
    const gpuk_impl_table *table = &job->table;
    const gpuk_impl_panel *p = &own->panel;
    const int32_t first_lane = p->first_column & -GPUK_IMPL_STRATA_LANES;
    for (int32_t lane = first_lane; table->strata && lane < p->first_column + p->columns;
         lane += GPUK_IMPL_STRATA_LANES)
        gpuk_impl_expect_lanes(table, &own->expecting, lane, own->expected + (lane - first_lane),
                               own->pitch);
    for (int32_t target = first; target < end; target++) {
        const int32_t z = job->targets->source[target];
        const int64_t row = job->targets->first_row[target] - job->targets->first_row[first];
        gpuk_impl_tables t;
        t.z = z;
        t.counts = (const int32_t *)counts + row * table->stride;
        t.expected = table->strata
                         ? own->expected + row * own->pitch + (p->first_column - first_lane)
                         : NULL;
        t.pitch = own->pitch;
        t.across = specific + (row + target - first) * table->sources + p->first;
        t.down = gpuk_impl_is_mirrored(&job->mirror, p->first, z)
                     ? job->mirror.specific + (gpuk_impl_mirror_row(&job->mirror, z, p->first) +
                                               p->first_column + p->first)
                     : NULL;
        gpuk_impl_inform_target(table, job->out, p, t);
    }
}

/* Finds all of a batch's specific information that is not in the mirror. */
GPUK_IMPL_INLINE void gpuk_impl_inform_batch(void *argument, int64_t batch, int worker) {
    const gpuk_impl_scoring *job = (const gpuk_impl_scoring *)argument;
    const gpuk_impl_table *table = &job->table;
    gpuk_impl_scoring_worker *own = &job->workers[worker];
    const int32_t *first_row = job->targets->first_row, *source = job->targets->source;
    const int32_t batch_first = job->batches[batch], batch_end = job->batches[batch + 1];
    for (int32_t first = batch_first, end = first + 1; first < batch_end; first = end++) {
        while (end < batch_end && first_row[end + 1] - first_row[first] <= own->rows) end++;
        const int32_t *columns = job->targets->column + first_row[first];
        const int32_t rows = first_row[end] - first_row[first];
        const int32_t first_source = gpuk_impl_first_unmirrored(&job->mirror, source[first]);
        if (own->bits)
            gpuk_impl_set_bits(table, columns, rows, own->bits);
        else
            gpuk_impl_count_sparse(&job->lists, columns, rows,
                                   gpuk_impl_column(table, first_source, 0), own->counts);
        if (table->strata) gpuk_impl_choose_rows(table, columns, rows, &own->expecting);
        for (int32_t x = first_source; x < table->sources; x += GPUK_IMPL_PANEL) {
            gpuk_impl_open_panel(table, x, &own->panel);
            uint32_t *counts = own->counts;
            if (own->bits) {
                /* Every panel's counts go to one place, which stays in the cache. */
                counts += gpuk_impl_round_up(table->columns, 16) - own->panel.first_column;
                gpuk_impl_count_dense(table, own->bits, rows, own->panel.first_column,
                                      gpuk_impl_end_column(table, x), counts);
            }
            gpuk_impl_lap(&own->clock, &own->counting_seconds);
            gpuk_impl_inform_panel(job, own, first, end, counts,
                                   gpuk_impl_specific_of(job, own, batch_first, first));
            gpuk_impl_lap(&own->clock, &own->information_seconds);
        }
    }
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_inform_batch)

/* Brings in what earlier sources left for a batch. They go 16 at a time, so that the lines which
 * one target reads are still in the cache for its neighbours. */
static inline void gpuk_impl_fetch_mirror(const gpuk_impl_scoring *job,
                                          const gpuk_impl_scoring_worker *own, int32_t first,
                                          int32_t end) {
    enum { AT_ONCE = 16 };
    const gpuk_impl_table *table = &job->table;
    const gpuk_impl_mirror mirror = job->mirror;
    for (int32_t x = 0; x < gpuk_impl_first_unmirrored(&mirror, end - 1); x += AT_ONCE)
        for (int32_t z = first; z < end; z++) {
            double *to = gpuk_impl_specific_of(job, own, first, z) + x;
            if (!gpuk_impl_is_mirrored(&mirror, z, x)) continue;
            const int64_t row = gpuk_impl_mirror_row(&mirror, x, z),
                          width = gpuk_impl_mirror_row(&mirror, x + 1, z) - row;
            /* The pieces are too short for the hardware to see the next ones coming. */
            const int32_t next = x + AT_ONCE + 2 * (z % 8);
            const int64_t ahead = gpuk_impl_mirror_row(
                &mirror, gpuk_impl_is_mirrored(&mirror, z, next) ? next : x, z);
            for (int32_t v = 0; v < table->bins[z]; v++, to += table->sources) {
                const int64_t place = gpuk_impl_slot_place(table, z, v);
                GPUK_IMPL_UNROLL
                for (int i = 0; i < AT_ONCE; i++) to[i] = mirror.specific[row + i * width + place];
                for (int64_t i = 0; i < 2; i++) { /* The next pieces, and where they will go. */
                    __builtin_prefetch(&mirror.specific[ahead + i * width + place], 0, 2);
                    __builtin_prefetch(to + AT_ONCE + 8 * i, 0, 2);
                }
            }
        }
}

/* Adds a row of specific information to MI, and makes its records. A task only to be vectorised. */
GPUK_IMPL_INLINE void gpuk_impl_open_row(void *worker, int64_t place, int sources) {
    const gpuk_impl_scoring_worker *own = (const gpuk_impl_scoring_worker *)worker;
    double *__restrict row = own->specific + place, *__restrict mi = own->mi;
    uint64_t *__restrict records = own->records;
    for (int64_t x = 0; x < sources; x++) {
        /* Rounding may have left it below 0. */
        const double value = gpuk_impl_either(row[x] > 0, row[x], 0);
        mi[x] += row[x] = value;
        records[x] = gpuk_impl_specific_record(value, (uint64_t)x);
    }
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_open_row)

static inline void gpuk_impl_finish_target(const gpuk_impl_scoring *job,
                                           gpuk_impl_scoring_worker *own, int32_t z,
                                           double *specific) {
    const gpuk_impl_table *table = &job->table;
    const gpuk_impl_scores *out = job->out;
    const int64_t sources = table->sources;
    double *mi = own->mi;
    memset(mi, 0, GPUK_IMPL_BYTES(double, sources));
    memset(own->excess, 0, GPUK_IMPL_BYTES(double, sources));
    for (double *row = specific; row < specific + table->bins[z] * sources; row += sources) {
        job->open_row(own, row - own->specific, table->sources);
        if (out->unique) gpuk_impl_add_excess(row, table->sources, z, own->records, own->excess);
    }
    for (int32_t x = 0; x < sources; x++) {
        const gpuk_impl_pair pair = {NULL, x, z, false};
        if (out->mi || out->specific) gpuk_impl_write_information(table, out, pair, specific);
        if (out->unique) gpuk_impl_write_unique(table, out, pair, own->excess[x], mi[x]);
    }
}

static inline void gpuk_impl_let_others_run(void) {
#ifndef GPUK_NO_THREADS
    sched_yield();
#endif
}

/* Adds a batch to a count of those that are past some step, once the earlier ones are. They are
 * handed out in order, so those are under way and the wait is short. */
static inline void gpuk_impl_pass_in_turn(const gpuk_impl_scoring *job, int64_t *past,
                                          int64_t batch) {
    if (!job->mirror.sources) return;
    while (__atomic_load_n(past, __ATOMIC_ACQUIRE) < batch) gpuk_impl_let_others_run();
    __atomic_store_n(past, batch + 1, __ATOMIC_RELEASE);
}

static inline void gpuk_impl_score_batch(void *argument, int64_t batch, int worker) {
    gpuk_impl_scoring *job = (gpuk_impl_scoring *)argument;
    gpuk_impl_scoring_worker *own = &job->workers[worker];
    const int32_t first = job->batches[batch], end = job->batches[batch + 1];
    own->clock = gpuk_impl_now();
    while (!gpuk_impl_mirror_allows(
        &job->mirror, job->batches[__atomic_load_n(&job->fetched, __ATOMIC_ACQUIRE)], end))
        gpuk_impl_let_others_run();
    job->inform(job, batch, worker);
    gpuk_impl_pass_in_turn(job, &job->informed, batch);
    gpuk_impl_fetch_mirror(job, own, first, end);
    if (job->mirror.sources > job->mirror.owners) gpuk_impl_pass_in_turn(job, &job->fetched, batch);
    gpuk_impl_lap(&own->clock, &own->information_seconds);
    for (int32_t target = first; target < end && gpuk_impl_needs_specific(job->out); target++)
        gpuk_impl_finish_target(job, own, job->targets->source[target],
                                gpuk_impl_specific_of(job, own, first, target));
    gpuk_impl_lap(&own->clock, job->out->unique ? &own->puc_seconds : &own->information_seconds);
}

#endif
