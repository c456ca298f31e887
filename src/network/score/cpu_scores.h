/* Scoring on the CPU: each thread takes a target from its counts to its MI and PUC. */
#ifndef GPUK_NETWORK_SCORE_CPU_SCORES_H
#define GPUK_NETWORK_SCORE_CPU_SCORES_H

#include "network/score/cpu_adjusted.h"
#include "network/score/cpu_counts.h"

typedef struct gpuk_impl_target_scratch {
    uint64_t *own_bits;
    uint32_t *counts; /* [counted slots][stride] */
    int32_t *rest; /* [columns + sources]: the cells of each slot that are in the target's last. */
    int32_t *left; /* [sources]: the cells of one target slot that are in each source's last. */
    double *specific;  /* [slots][sources] */
    double *excess;    /* [sources] */
    uint64_t *records; /* [2][sources] */
    gpuk_impl_adjusted_scratch adjusted;
    double seconds[3]; /* Counts, information, PUC. */
} gpuk_impl_target_scratch;

typedef struct gpuk_impl_scoring {
    gpuk_impl_table table;
    const gpuk_impl_targets *targets;
    const gpuk_impl_scores *out;
    gpuk_impl_index index;
    gpuk_impl_target_scratch *scratch;
} gpuk_impl_scoring;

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

GPUK_IMPL_INLINE void gpuk_impl_specific_information(const gpuk_impl_table *table, int32_t z,
                                                     const gpuk_impl_target_scratch *scratch) {
    const int32_t sources = table->sources, columns = table->columns, last = table->bins[z] - 1;
    int32_t *left = scratch->left, *rest = scratch->rest;
    memcpy(rest, table->size, GPUK_IMPL_BYTES(int32_t, columns + sources));
    for (int32_t v = 0; v < last; v++) {
        const int32_t size = gpuk_impl_slot_size(table, z, v);
        const int32_t *row = (const int32_t *)scratch->counts + v * table->stride;
        double *sums = scratch->specific + (int64_t)v * sources;
        for (int32_t x = 0; x < sources; x++) {
            sums[x] = -table->c_log_c[size];
            left[x] = size;
        }
        for (int32_t u = 0; u + 1 < table->diagonals; u++) {
            const int32_t first = table->diagonal[u];
            gpuk_impl_add_diagonal(table->diagonal[u + 1] - first, row + first, table->c_log_c,
                                   table->log_share + first, sums, left, rest + first);
        }
        for (int32_t x = 0; x < sources; x++) {
            const gpuk_impl_pair pair = {scratch->counts, x, z, false};
            sums[x] += gpuk_impl_quick_term(table->c_log_c, left[x], table->log_share[columns + x]);
            rest[columns + x] -= left[x];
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

/* Sorts by the upper word. Two digits of it leave few records out of place, and insertion moves
 * those, unless they turn out to be many. */
GPUK_IMPL_INLINE const uint64_t *gpuk_impl_sort_sources(uint64_t *records, int32_t count) {
    uint64_t *sorted = gpuk_impl_radix_sort(records, records + count, count, 1,
                                            64 - 2 * gpuk_impl_digit_bits(count));
    int64_t moves = 0;
    for (int32_t i = 1; i < count && moves <= count; i++) {
        const uint64_t record = sorted[i];
        if (sorted[i - 1] < record) continue;
        int32_t place = i;
        for (; place > 0 && sorted[place - 1] > record; place--, moves++)
            sorted[place] = sorted[place - 1];
        sorted[place] = record;
    }
    return moves <= count
               ? sorted
               : gpuk_impl_radix_sort(sorted, sorted == records ? records + count : records, count,
                                      1, 32);
}

/* Adds to each source's excess the sum of max(0, its value - another's). In rising order that grows
 * by the gap times the number of values below, so ties add exactly nothing. */
GPUK_IMPL_INLINE void gpuk_impl_add_excess(const double *values, int32_t sources, int32_t z,
                                           const gpuk_impl_target_scratch *scratch) {
    for (int32_t x = 0; x < sources; x++)
        scratch->records[x] =
            (uint64_t)gpuk_impl_specific_key(values[x], x == z) << 32 | (uint32_t)x;
    const uint64_t *sorted = gpuk_impl_sort_sources(scratch->records, sources);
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

GPUK_IMPL_INLINE void gpuk_impl_score_target(void *argument, int64_t target, int worker) {
    const gpuk_impl_scoring *job = (const gpuk_impl_scoring *)argument;
    const gpuk_impl_table *table = &job->table;
    const gpuk_impl_targets *targets = job->targets;
    const gpuk_impl_scores *out = job->out;
    gpuk_impl_target_scratch *scratch = &job->scratch[worker];
    const int32_t z = targets->source[target], slots = table->bins[z];
    const int32_t *columns = targets->column + targets->first_row[target];
    double clock = gpuk_impl_now();
    if (job->index.bits)
        gpuk_impl_count_dense(&job->index, columns, slots - 1, scratch->own_bits, scratch->counts);
    else
        gpuk_impl_count_sparse(&job->index, columns, slots - 1, scratch->counts);
    if (table->strata) gpuk_impl_expect_counts(table, columns, slots - 1, &scratch->adjusted);
    gpuk_impl_lap(&clock, &scratch->seconds[0]);
    const int32_t *counts = (const int32_t *)scratch->counts;
    if (out->products) gpuk_impl_rank_products(table, z, counts, &scratch->adjusted, out);
    if (gpuk_impl_needs_specific(out) && table->strata > 1)
        gpuk_impl_adjusted_information(table, z, counts, &scratch->adjusted, scratch->specific);
    else if (gpuk_impl_needs_specific(out))
        gpuk_impl_specific_information(table, z, scratch);
    gpuk_impl_lap(&clock, &scratch->seconds[1]);
    memset(scratch->excess, 0, GPUK_IMPL_BYTES(double, table->sources));
    for (int64_t v = 0; v < slots && out->unique; v++)
        gpuk_impl_add_excess(scratch->specific + v * table->sources, table->sources, z, scratch);
    gpuk_impl_lap(&clock, &scratch->seconds[2]);
    gpuk_impl_write_target(table, out, z, scratch);
    gpuk_impl_lap(&clock, &scratch->seconds[1]);
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_score_target)

/* Lays one worker's scratch out from `memory`, and returns its size. */
static inline int64_t gpuk_impl_lay_out_target(const gpuk_impl_plan *plan, char *memory,
                                               gpuk_impl_target_scratch *scratch) {
    const gpuk_impl_table *table = &plan->table;
    int64_t slots = 1;
    for (int32_t target = 0; target < plan->targets.count; target++)
        slots = GPUK_IMPL_MAX(slots, table->bins[plan->targets.source[target]]);
    gpuk_impl_carver carver = {memory, 0};
    memset(scratch, 0, sizeof *scratch);
    scratch->own_bits =
        GPUK_IMPL_CARVE(&carver, uint64_t, (slots + GPUK_IMPL_STRIP) * (table->cells / 64 + 1));
    scratch->counts = GPUK_IMPL_CARVE(&carver, uint32_t, (slots - 1) * table->stride);
    scratch->rest = GPUK_IMPL_CARVE(&carver, int32_t, table->columns + table->sources);
    scratch->left = GPUK_IMPL_CARVE(&carver, int32_t, table->sources);
    scratch->specific = GPUK_IMPL_CARVE(&carver, double, slots * table->sources);
    scratch->excess = GPUK_IMPL_CARVE(&carver, double, table->sources);
    scratch->records = GPUK_IMPL_CARVE(&carver, uint64_t, 2 * table->sources);
    if (table->strata) gpuk_impl_lay_out_adjusted(table, slots - 1, &carver, &scratch->adjusted);
    return carver.bytes;
}

/* The stages interleave, so the time since the last lap is divided as the workers spent it. */
static inline void gpuk_impl_divide_time(gpuk_impl_run *run,
                                         const gpuk_impl_target_scratch *scratch, int workers) {
    double spent[3] = {0, 0, 0}, elapsed = 0;
    for (int worker = 0; worker < workers; worker++)
        for (int stage = 0; stage < 3; stage++) spent[stage] += scratch[worker].seconds[stage];
    gpuk_impl_lap(&run->clock, &elapsed);
    const double scale = elapsed / (spent[0] + spent[1] + spent[2] + 1e-9);
    run->report.seconds.counts += scale * spent[0];
    run->report.seconds.information += scale * spent[1];
    run->report.seconds.puc += scale * spent[2];
}

#define GPUK_IMPL_WORKER_OVERHEAD 1024 /* Its gpuk_impl_target_scratch, and alignment. */

static inline gpuk_impl_scoring_costs gpuk_impl_measure_on_cpu(gpuk_impl_run *run,
                                                               const gpuk_impl_plan *plan,
                                                               const gpuk_impl_scores *out) {
    (void)out;
    gpuk_impl_scoring_costs costs;
    gpuk_impl_target_scratch sizing;
    gpuk_impl_measure_index(run, plan, &costs);
    costs.other_bytes = gpuk_impl_lay_out_target(plan, NULL, &sizing) +
                        4 * plan->table.stride * plan->table.strata + 2 * GPUK_IMPL_WORKER_OVERHEAD;
    return costs;
}

static inline bool gpuk_impl_score_on_cpu(gpuk_impl_run *run, const gpuk_impl_plan *plan,
                                          const gpuk_impl_scores *out) {
    gpuk_impl_call *call = run->call;
    gpuk_impl_scoring job = {plan->table, &plan->targets, out, {NULL, 0, NULL, NULL, NULL}, NULL};
    job.index.table = &job.table;
    gpuk_impl_target_scratch sizing;
    const int64_t bytes = gpuk_impl_lay_out_target(plan, NULL, &sizing);
    if (!gpuk_impl_build_index(run, plan, &job.index) ||
        (job.table.strata && !gpuk_impl_stratify_on_cpu(run, &job.table, out, plan->members)))
        return false;
    gpuk_impl_lap(&run->clock, &run->report.seconds.counts);

    const int64_t affordable =
        gpuk_impl_available(run->budget) / (bytes + GPUK_IMPL_WORKER_OVERHEAD);
    const int64_t useful = GPUK_IMPL_MIN((int64_t)plan->targets.count * plan->table.columns / 4096,
                                         plan->targets.count);
    const int workers = gpuk_impl_workers(call, GPUK_IMPL_MIN(affordable, useful));
    job.scratch = GPUK_IMPL_NEW(call, gpuk_impl_target_scratch, workers);
    char *memory = GPUK_IMPL_NEW(call, char, workers *bytes);
    if (!job.scratch || !memory) return false;
    for (int worker = 0; worker < workers; worker++)
        gpuk_impl_lay_out_target(plan, memory + worker * bytes, &job.scratch[worker]);
    gpuk_impl_parallel(call, "score", workers, plan->targets.count,
                       gpuk_impl_score_target_for(call), &job);
    gpuk_impl_divide_time(run, job.scratch, workers);
    gpuk_impl_release(call, memory);
    gpuk_impl_release(call, job.table.by_stratum);
    gpuk_impl_release(call, job.index.bits);
    gpuk_impl_release(call, job.index.starts);
    gpuk_impl_release(call, job.index.lists);
    return gpuk_impl_running(call);
}

#endif
