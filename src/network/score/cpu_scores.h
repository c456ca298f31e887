/* Scoring on the CPU: each thread takes a batch of targets, from their counts to their scores. */
#ifndef GPUK_NETWORK_SCORE_CPU_SCORES_H
#define GPUK_NETWORK_SCORE_CPU_SCORES_H

#include "core/simd.h"
#include "network/score/cpu_dense.h"
#include "network/score/cpu_sparse.h"
#include "network/score/cpu_target.h"

/* A worker's queue of parts. More would reuse the bits better, but fall out of the cache. */
#define GPUK_IMPL_QUEUE_BYTES (12 << 20)
#define GPUK_IMPL_WORKER_BYTES 1024 /* Beside its scratch: its struct, and alignment. */

typedef struct gpuk_impl_scoring_worker {
    gpuk_impl_part_queue queue;
    gpuk_impl_target_scratch target;
    double counting_seconds, information_seconds, puc_seconds;
} gpuk_impl_scoring_worker;

typedef struct gpuk_impl_scoring {
    gpuk_impl_table table;
    const gpuk_impl_targets *targets;
    const gpuk_impl_scores *out;
    gpuk_impl_bit_index bits; /* One of these two is built. */
    gpuk_impl_list_index lists;
    int32_t *batches; /* Each one's first target, and then the end. */
    gpuk_impl_scoring_worker *workers;
} gpuk_impl_scoring;

GPUK_IMPL_INLINE void gpuk_impl_score_batch(void *argument, int64_t batch, int worker) {
    const gpuk_impl_scoring *job = (const gpuk_impl_scoring *)argument;
    const gpuk_impl_table *table = &job->table;
    const gpuk_impl_scores *out = job->out;
    gpuk_impl_scoring_worker *own = &job->workers[worker];
    gpuk_impl_target_scratch *scratch = &own->target;
    const int32_t first = job->batches[batch], end = job->batches[batch + 1];
    const int32_t *first_row = job->targets->first_row, *columns = job->targets->column;
    own->queue.column = columns + first_row[first];
    own->queue.end = columns + first_row[end];
    double clock = gpuk_impl_now();
    for (int32_t target = first; target < end; target++) {
        const int32_t z = job->targets->source[target], slots = table->bins[z];
        if (job->bits.blocks)
            gpuk_impl_count_dense(&job->bits, &own->queue, columns + first_row[target], slots - 1,
                                  scratch->counts);
        else
            gpuk_impl_count_sparse(&job->lists, columns + first_row[target], slots - 1,
                                   scratch->counts);
        const int32_t *counts = (const int32_t *)scratch->counts;
        if (table->strata)
            gpuk_impl_expect_target(table, job->targets, target, end, &scratch->adjusted);
        gpuk_impl_lap(&clock, &own->counting_seconds);
        if (out->products) gpuk_impl_rank_products(table, z, counts, &scratch->adjusted, out);
        if (gpuk_impl_needs_specific(out) && table->strata > 1)
            gpuk_impl_adjusted_information(table, z, counts, &scratch->adjusted, scratch->specific);
        else if (gpuk_impl_needs_specific(out))
            gpuk_impl_specific_information(table, z, scratch);
        gpuk_impl_lap(&clock, &own->information_seconds);
        memset(scratch->excess, 0, GPUK_IMPL_BYTES(double, table->sources));
        for (int64_t v = 0; v < slots && out->unique; v++)
            gpuk_impl_add_excess(scratch->specific + v * table->sources, table->sources, z,
                                 scratch);
        gpuk_impl_lap(&clock, &own->puc_seconds);
        gpuk_impl_write_target(table, out, z, scratch);
        gpuk_impl_lap(&clock, &own->information_seconds);
    }
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_score_batch)

/* The first target has the most rows. */
static inline int64_t gpuk_impl_most_rows(const gpuk_impl_targets *targets) {
    return targets->count ? targets->first_row[1] : 0;
}

/* Lays out from `memory` a worker's scratch with a queue of `parts`, and returns what it takes. */
static inline int64_t gpuk_impl_lay_out_worker(const gpuk_impl_plan *plan, int64_t parts,
                                               char *memory, gpuk_impl_scoring_worker *worker) {
    gpuk_impl_carver carver = {memory, 0};
    memset(worker, 0, sizeof *worker);
    worker->queue.capacity = (int32_t)parts;
    worker->queue.parts = GPUK_IMPL_CARVE(&carver, gpuk_impl_row_part, parts);
    worker->queue.planes =
        GPUK_IMPL_CARVE(&carver, gpuk_impl_bit_block, parts * plan->table.stride / 32);
    gpuk_impl_lay_out_target(&plan->table, gpuk_impl_most_rows(&plan->targets) + 1, &carver,
                             &worker->target);

    return carver.bytes;
}

static inline gpuk_impl_scoring_costs gpuk_impl_measure_on_cpu(gpuk_impl_run *run,
                                                               const gpuk_impl_plan *plan,
                                                               const gpuk_impl_scores *out) {
    (void)run, (void)out;
    const gpuk_impl_table *table = &plan->table;
    gpuk_impl_scoring_costs costs;
    gpuk_impl_scoring_worker sizing;
    costs.other_bytes = gpuk_impl_lay_out_worker(plan, 1, NULL, &sizing) +
                        4 * (table->stride * table->strata + table->sources) +
                        2 * GPUK_IMPL_WORKER_BYTES;
    costs.dense = GPUK_COUNT_DENSE;
    costs.dense_bytes = gpuk_impl_bit_index_bytes(table);
    costs.sparse_bytes = gpuk_impl_slabs(table) * (table->cells + 2) * 8 + plan->members * 2;
    /* Seconds on an EPYC with AVX2: to add a block from the second-level cache or from beyond it,
     * to fetch one for a queue, and to write a count; then for an increment, and for a list. */
    const double blocks = (double)table->stride / 256, columns = table->columns;
    const double parts = columns + (double)plan->members / GPUK_IMPL_PART_CELLS;
    const double refills = parts * columns / GPUK_IMPL_QUEUE_BYTES + 1;
    const double fetched = GPUK_IMPL_MIN(refills * table->cells, 2 * (double)plan->members);
    const double addition = table->cells < GPUK_IMPL_CACHED_CELLS ? 1e-9 : 2.5e-9;
    costs.dense_seconds =
        blocks * ((double)plan->members * addition + fetched * 2e-9) + parts * columns * 0.2e-9;
    costs.sparse_seconds = gpuk_impl_sparse_seconds(plan, gpuk_impl_slabs(table), 0.7e-9, 12e-9);
    return costs;
}

static inline bool gpuk_impl_build_index(gpuk_impl_call *call, const gpuk_impl_plan *plan,
                                         gpuk_impl_scoring *job) {
    const int workers = gpuk_impl_workers(call, plan->members >> 16);
    if (plan->counting == GPUK_COUNT_SPARSE)
        return gpuk_impl_build_lists(call, workers, plan->members, &job->lists);
    job->bits.blocks = (gpuk_impl_bit_block *)gpuk_impl_allocate(
        call, (uint64_t)gpuk_impl_bit_index_bytes(&job->table));
    return gpuk_impl_parallel(call, NULL, workers, job->table.stride / 256, gpuk_impl_set_bits,
                              &job->bits);
}

/* Cuts the targets into batches of at most `rows` rows or else one target, and counts those. */
static inline int32_t gpuk_impl_make_batches(const gpuk_impl_targets *targets, int64_t rows,
                                             int32_t *batches) {
    int32_t count = 0;
    batches[0] = 0;
    for (int32_t end = 1; end <= targets->count; end++)
        if (end == targets->count ||
            targets->first_row[end + 1] - targets->first_row[batches[count]] > rows)
            batches[++count] = end;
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

static inline bool gpuk_impl_run_batches(gpuk_impl_run *run, const gpuk_impl_plan *plan,
                                         gpuk_impl_scoring *job) {
    gpuk_impl_call *call = run->call;
    const gpuk_impl_targets *targets = &plan->targets;
    gpuk_impl_scoring_worker sizing;
    const int64_t part_bytes = plan->table.stride + (int64_t)sizeof(gpuk_impl_row_part);
    const int64_t least = gpuk_impl_lay_out_worker(plan, 1, NULL, &sizing) + GPUK_IMPL_WORKER_BYTES;
    const int64_t available = gpuk_impl_available(run->budget);
    const int64_t useful =
        GPUK_IMPL_MIN((int64_t)targets->count * plan->table.columns / 4096, targets->count);
    const int workers = gpuk_impl_workers(call, GPUK_IMPL_MIN(available / least, useful));

    /* A batch should fill the queue a few times, and each worker get several, so none idles. */
    const int64_t spare = GPUK_IMPL_MIN((available / workers - least) / 2, GPUK_IMPL_QUEUE_BYTES);
    const int64_t all_parts = plan->table.columns + plan->members / GPUK_IMPL_PART_CELLS;
    const int64_t room =
        job->bits.blocks ? gpuk_impl_clamp(spare / part_bytes, 1, all_parts + 1) : 1;
    const int64_t rows =
        GPUK_IMPL_MIN(4 * room, targets->first_row[targets->count] / (8 * workers));
    const int64_t bytes = gpuk_impl_lay_out_worker(plan, room, NULL, &sizing);
    job->workers = GPUK_IMPL_NEW(call, gpuk_impl_scoring_worker, workers);
    char *memory = GPUK_IMPL_NEW(call, char, workers *bytes);
    if (!job->workers || !memory) return false;
    for (int worker = 0; worker < workers; worker++)
        gpuk_impl_lay_out_worker(plan, room, memory + worker * bytes, &job->workers[worker]);
    gpuk_impl_parallel(call, "score", workers, gpuk_impl_make_batches(targets, rows, job->batches),
                       gpuk_impl_score_batch_for(call), job);
    gpuk_impl_divide_time(run, job->workers, workers);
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
    job.bits.table = job.lists.table = &job.table;
    job.batches = GPUK_IMPL_NEW(call, int32_t, plan->targets.count + 1);
    if (!job.batches || !gpuk_impl_build_index(call, plan, &job) ||
        (job.table.strata && !gpuk_impl_stratify_on_cpu(run, &job.table, out, plan->members)))
        return false;
    gpuk_impl_lap(&run->clock, &run->report.seconds.counts);
    gpuk_impl_run_batches(run, plan, &job);
    gpuk_impl_release(call, job.table.by_stratum);
    gpuk_impl_release(call, job.bits.blocks);
    gpuk_impl_release(call, job.lists.starts);
    gpuk_impl_release(call, job.lists.lists);
    return gpuk_impl_running(call);
}

#endif
