/* Scoring on the CPU: the index, the mirror and the workers that the batches of targets need. */
#ifndef GPUK_NETWORK_SCORE_CPU_SCORES_H
#define GPUK_NETWORK_SCORE_CPU_SCORES_H

#include "network/score/cpu_batch.h"

#define GPUK_IMPL_WORKER_BYTES 1024 /* Beside its scratch: its struct, and alignment. */

/* The first target has the most rows. */
static inline int64_t gpuk_impl_most_rows(const gpuk_impl_targets *targets) {
    return targets->count ? targets->first_row[1] : 0;
}

/* A batch has at most `rows` rows and this many slots, or else one target. */
static inline int64_t gpuk_impl_batch_slots(int64_t rows) {
    return rows + rows / 2;
}

/* From one row of counts to the next. Of dense counts only one panel's columns are alive at a time,
 * and 7 after them, so the rows may be that close. An odd number of cache lines spreads them over
 * the cache. */
static inline int64_t gpuk_impl_cpu_stride(const gpuk_impl_table *table, bool dense) {
    return dense ? gpuk_impl_round_up(gpuk_impl_longest_row(table), 32) + 16 : table->stride;
}

/* Lays out from `memory` a worker's scratch for batches of that many rows, and returns its size. */
static inline int64_t gpuk_impl_lay_out_worker(const gpuk_impl_plan *plan, bool dense,
                                               int64_t batch_rows, char *memory,
                                               gpuk_impl_scoring_worker *worker) {
    const gpuk_impl_table *table = &plan->table;
    const int64_t most_rows = gpuk_impl_most_rows(&plan->targets);
    /* Whole rows of counts are long, but they must share the reading of each panel's strata. */
    const int64_t together = dense ? batch_rows : table->strata ? 32 : 1;
    const int64_t rows = GPUK_IMPL_MAX(GPUK_IMPL_MIN(together, batch_rows), most_rows);
    const int64_t slots = GPUK_IMPL_MAX(gpuk_impl_batch_slots(batch_rows), most_rows + 1);
    const int64_t length = gpuk_impl_longest_row(table),
                  stride = gpuk_impl_cpu_stride(table, dense);
    gpuk_impl_carver carver = {memory, 0};
    memset(worker, 0, sizeof *worker);
    if (dense)
        worker->bits =
            GPUK_IMPL_CARVE(&carver, gpuk_impl_bit_block, gpuk_impl_bit_blocks(table, rows));
    worker->rows = (int32_t)rows;
    worker->counts = GPUK_IMPL_CARVE(&carver, uint32_t,
                                     dense ? gpuk_impl_round_up(rows, 32) * stride + table->stride
                                           : rows * stride);
    worker->pitch = gpuk_impl_round_up(length, GPUK_IMPL_STRATA_LANES) + GPUK_IMPL_STRATA_LANES;
    worker->expected = GPUK_IMPL_CARVE(&carver, double, table->strata ? rows * worker->pitch : 0);
    worker->specific = GPUK_IMPL_CARVE(&carver, double, slots * table->sources);
    worker->mi = GPUK_IMPL_CARVE(&carver, double, table->sources);
    worker->excess = GPUK_IMPL_CARVE(&carver, double, table->sources);
    worker->records = GPUK_IMPL_CARVE(&carver, uint64_t, 2 * table->sources);
    gpuk_impl_lay_out_expecting(table->strata, rows, &carver, &worker->expecting);
    gpuk_impl_lay_out_panel(length, &carver, &worker->panel);
    return carver.bytes;
}

static inline gpuk_impl_scoring_costs gpuk_impl_measure_on_cpu(gpuk_impl_run *run,
                                                               const gpuk_impl_plan *plan,
                                                               const gpuk_impl_scores *out) {
    (void)out;
    const gpuk_impl_table *table = &plan->table;
    gpuk_impl_scoring_costs costs;
    gpuk_impl_scoring_worker sizing;
    costs.other_bytes = 4 * table->stride * table->strata + 4 * (int64_t)table->sources +
                        3 * GPUK_IMPL_WORKER_BYTES;
    costs.dense = GPUK_COUNT_DENSE;
    costs.dense_bytes = gpuk_impl_lay_out_worker(plan, true, 1, NULL, &sizing);
    costs.sparse_bytes = gpuk_impl_lay_out_worker(plan, false, 1, NULL, &sizing) +
                         gpuk_impl_slabs(table) * (table->cells + 2) * 8 + plan->members * 2;
    /* Seconds on an EPYC with AVX2: to add a cell's bits, which outgrow the second-level cache near
     * 30,000 cells, and to write a count; then for an increment, and for a list. A tight limit
     * leaves bits unused, since each row takes about 32 bytes for each source. */
    const double columns = table->columns, addition = table->cells < 30000 ? 0.7e-9 : 1.5e-9;
    const int64_t rows =
        gpuk_impl_clamp(gpuk_impl_available(run->budget) / (32LL * table->sources + 1),
                        gpuk_impl_most_rows(&plan->targets) + 1, 1 << 20);
    costs.dense_seconds = columns * ((double)plan->members * addition /
                                         (double)GPUK_IMPL_MIN(rows, GPUK_IMPL_BIT_ROWS) +
                                     columns * 0.3e-9);
    costs.sparse_seconds = gpuk_impl_sparse_seconds(plan, gpuk_impl_slabs(table), 0.7e-9, 12e-9);
    return costs;
}

/* Cuts the targets into batches, and counts those. */
static inline int32_t gpuk_impl_make_batches(const gpuk_impl_scoring *job, int64_t rows) {
    const int32_t *first_row = job->targets->first_row;
    int32_t count = 0;
    for (int32_t end = 1, first = 0; end <= job->targets->count; end++) {
        const int64_t taken = first_row[end] - first_row[first];
        if (count == 0 || taken > rows || taken + end - first > gpuk_impl_batch_slots(rows) ||
            !gpuk_impl_mirror_allows(&job->mirror, first, end))
            job->batches[count++] = first = end - 1;
    }
    job->batches[count] = job->targets->count;
    return count;
}

/* The stages interleave, so the time since the last lap is divided as the workers spent it. */
static inline void gpuk_impl_divide_time(gpuk_impl_run *run,
                                         const gpuk_impl_scoring_worker *workers, int count) {
    double counting = 0, information = 0, puc = 0, elapsed = 0;
    for (int i = 0; i < count; i++) {
        counting += workers[i].counting_seconds;
        information += workers[i].information_seconds;
        puc += workers[i].puc_seconds;
    }
    gpuk_impl_lap(&run->clock, &elapsed);
    const double scale = elapsed / (counting + information + puc + 1e-9);
    run->report.seconds.counts += scale * counting;
    run->report.seconds.information += scale * information;
    run->report.seconds.puc += scale * puc;
}

/* The mirror may take half as much again as the scores, or 256 MB, but only half of what is free.
 */
static inline bool gpuk_impl_make_mirror(gpuk_impl_run *run, const gpuk_impl_plan *plan,
                                         int64_t spare, int workers, gpuk_impl_scoring *job) {
    const int64_t count = gpuk_impl_mirror_tiles(&plan->table);
    int64_t bytes = GPUK_IMPL_MAX(12 * (int64_t)run->genes * run->genes, 1 << 28);
    bytes = GPUK_IMPL_MIN(bytes, spare - count * (int64_t)sizeof(gpuk_impl_mirror_tile) -
                                     GPUK_IMPL_WORKER_BYTES);
    if (count == 1 || bytes <= 0) return true;
    gpuk_impl_mirror_tile *tiles = GPUK_IMPL_NEW(run->call, gpuk_impl_mirror_tile, count);
    const int32_t lead = 2 + workers / 2; /* A batch seldom has more than half a panel. */
    if (!tiles) return false;
    job->mirror = gpuk_impl_plan_mirror(plan, job->out, bytes, lead, tiles);
    if (job->mirror.size > 1 << 20) { /* Asking the system takes longer than a small network. */
        bytes = GPUK_IMPL_MIN(bytes, (int64_t)gpuk_impl_memory_room(1, 0.5).free_bytes);
        job->mirror = gpuk_impl_plan_mirror(plan, job->out, bytes, lead, tiles);
    }
    job->mirror.specific = GPUK_IMPL_NEW(run->call, double, job->mirror.size);
    return job->mirror.specific != NULL;
}

static inline bool gpuk_impl_run_batches(gpuk_impl_run *run, const gpuk_impl_plan *plan,
                                         gpuk_impl_scoring *job) {
    gpuk_impl_call *call = run->call;
    const gpuk_impl_table *table = &plan->table;
    const int32_t targets = plan->targets.count;
    const bool dense = plan->counting != GPUK_COUNT_SPARSE;
    gpuk_impl_scoring_worker sizing;
    const int64_t least =
        gpuk_impl_lay_out_worker(plan, dense, 1, NULL, &sizing) + GPUK_IMPL_WORKER_BYTES;
    const int64_t available = GPUK_IMPL_MIN(gpuk_impl_available(run->budget),
                                            least + (int64_t)(plan->spare_host_bytes / 2));
    const int64_t useful = GPUK_IMPL_MIN((int64_t)targets * table->columns / 4096, targets);
    const int workers = gpuk_impl_workers(call, GPUK_IMPL_MIN(available / least, useful));

    /* Each worker should get several batches, so that none idles. */
    int64_t rows =
        gpuk_impl_clamp(plan->targets.first_row[targets] / (4 * workers), 1, GPUK_IMPL_BIT_ROWS);
    while (rows > 1 && 2 * workers *
                               (gpuk_impl_lay_out_worker(plan, dense, rows, NULL, &sizing) +
                                GPUK_IMPL_WORKER_BYTES) >
                           available)
        rows /= 2;
    const int64_t bytes = gpuk_impl_lay_out_worker(plan, dense, rows, NULL, &sizing);
    const int64_t spare = available - workers * (bytes + GPUK_IMPL_WORKER_BYTES);
    job->workers = GPUK_IMPL_NEW(call, gpuk_impl_scoring_worker, workers);
    char *memory = GPUK_IMPL_NEW(call, char, workers *bytes);
    if (!memory || !gpuk_impl_make_mirror(run, plan, spare, workers, job)) return false;
    for (int worker = 0; worker < workers; worker++)
        gpuk_impl_lay_out_worker(plan, dense, rows, memory + worker * bytes, &job->workers[worker]);
    job->table.stride = gpuk_impl_cpu_stride(table, dense);
    job->inform = gpuk_impl_inform_batch_for(call);
    job->open_row = gpuk_impl_open_row_for(call);
    gpuk_impl_parallel(call, "score", workers, gpuk_impl_make_batches(job, rows),
                       gpuk_impl_score_batch, job);
    gpuk_impl_divide_time(run, job->workers, workers);
    gpuk_impl_release(call, job->mirror.specific);
    gpuk_impl_release(call, memory);
    return gpuk_impl_running(call);
}

static inline bool gpuk_impl_score_on_cpu(gpuk_impl_run *run, const gpuk_impl_plan *plan,
                                          const gpuk_impl_scores *out) {
    gpuk_impl_call *call = run->call;
    gpuk_impl_scoring job;
    memset(&job, 0, sizeof job);
    job.table = plan->table;
    job.targets = &plan->targets;
    job.out = out;
    job.lists.table = &job.table;
    job.batches = GPUK_IMPL_NEW(call, int32_t, plan->targets.count + 1);
    if (!job.batches ||
        (plan->counting == GPUK_COUNT_SPARSE &&
         !gpuk_impl_build_lists(call, plan->members, &job.lists)) ||
        (job.table.strata && !gpuk_impl_stratify_on_cpu(run, &job.table, out, plan->members)))
        return false;
    gpuk_impl_lap(&run->clock, &run->report.seconds.counts);
    gpuk_impl_run_batches(run, plan, &job);
    gpuk_impl_release(call, job.table.by_stratum);
    gpuk_impl_release(call, job.lists.starts);
    gpuk_impl_release(call, job.lists.lists);
    return gpuk_impl_running(call);
}

#endif
