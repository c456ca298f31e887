/* Cutting sorted genes into bins on the CPU, and listing the cells of those bins. */
#ifndef GPUK_NETWORK_BINS_CPU_CUT_H
#define GPUK_NETWORK_BINS_CPU_CUT_H

#include "core/simd.h"
#include "network/bins/bins.h"
#include "network/bins/cpu_blocks.h"

typedef struct gpuk_impl_cpu_cutting {
    gpuk_impl_run *run;
    const gpuk_impl_cutting *cutting;
    int64_t room, bytes; /* Boundaries, and the scratch for them, for each worker. */
    char *scratch;
} gpuk_impl_cpu_cutting;

/* Lays one worker's scratch out from `memory`, and returns its size. */
static inline int64_t gpuk_impl_lay_out_partition(int64_t room, char *memory,
                                                  gpuk_impl_partition *p) {
    gpuk_impl_carver carver = {memory, 0};
    p->lengths = GPUK_IMPL_CARVE(&carver, double, room);
    p->best = GPUK_IMPL_CARVE(&carver, double, room);
    p->ends = GPUK_IMPL_CARVE(&carver, int32_t, room);
    p->last = GPUK_IMPL_CARVE(&carver, int32_t, room);
    p->alive = GPUK_IMPL_CARVE(&carver, gpuk_impl_start, room);
    /* Without a crowd there are no more starts than it takes, and those of one stretch. */
    const int64_t kept = GPUK_IMPL_MIN(room, GPUK_IMPL_CROWD + GPUK_IMPL_STRETCH) + GPUK_IMPL_ENDS;
    p->log_rates =
        (double(*)[GPUK_IMPL_ENDS])GPUK_IMPL_CARVE(&carver, double, kept *GPUK_IMPL_ENDS);
    p->rivals = GPUK_IMPL_CARVE(&carver, int32_t, room);
    return carver.bytes;
}

static inline void gpuk_impl_make_bins(const gpuk_impl_cpu_cutting *job, int64_t index,
                                       gpuk_impl_sorted sorted, gpuk_impl_blocks blocks) {
    const gpuk_binning binning = job->cutting->binning;
    gpuk_impl_gene *gene = &job->run->gene[job->cutting->lists->first_gene + index];
    gpuk_impl_plan_bins(gene, binning, gpuk_impl_count_blocks(blocks));
    gene->cuts = (double *)gpuk_impl_allocate(job->run->call, 12 * (uint64_t)(gene->bins + 1));
    if (!gene->cuts) return;
    gene->starts = (int32_t *)(gene->cuts + gene->bins + 1);
    gpuk_impl_cut_gene(gene, binning.discretizer, sorted, blocks);
    for (int32_t bin = 0; bin <= gene->bins; bin++)
        gene->starts[bin] = gpuk_impl_bin_start(gene, sorted, bin);
}

GPUK_IMPL_INLINE void gpuk_impl_discretize_gene(void *argument, int64_t index, int worker) {
    const gpuk_impl_cpu_cutting *job = (const gpuk_impl_cpu_cutting *)argument;
    const gpuk_impl_lists *lists = job->cutting->lists;
    const int32_t *start = lists->starts + index;
    const gpuk_impl_sorted sorted =
        gpuk_impl_sorted_gene(lists, start[0], start[1] - start[0], job->run->cells);
    gpuk_impl_blocks blocks = {0, NULL, NULL};
    if (job->cutting->binning.discretizer == GPUK_BAYESIAN_BLOCKS) {
        gpuk_impl_partition partition;
        gpuk_impl_lay_out_partition(job->room, job->scratch + worker * job->bytes, &partition);
        blocks = gpuk_impl_bayesian_blocks(sorted, &partition);
    }
    gpuk_impl_make_bins(job, index, sorted, blocks);
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_discretize_gene)

static inline bool gpuk_impl_cut_on_cpu(gpuk_impl_run *run, gpuk_impl_cutting *cutting) {
    gpuk_impl_call *call = run->call;
    const gpuk_impl_lists *lists = cutting->lists;
    gpuk_impl_cpu_cutting job = {run, cutting, 0, 0, NULL};
    gpuk_impl_partition sizing;
    if (cutting->binning.discretizer == GPUK_BAYESIAN_BLOCKS)
        job.room = gpuk_impl_longest_list(lists) + 2;
    job.bytes = gpuk_impl_lay_out_partition(job.room, NULL, &sizing);
    const int64_t useful = GPUK_IMPL_MIN(gpuk_impl_entries_of(lists) >> 12, lists->genes);
    const int workers = gpuk_impl_afford_workers(run, useful, job.bytes);
    job.scratch = GPUK_IMPL_NEW(call, char, workers *job.bytes);
    gpuk_impl_parallel(call, NULL, workers, lists->genes, gpuk_impl_discretize_gene_for(call),
                       &job);
    gpuk_impl_release(call, job.scratch);
    return gpuk_impl_running(call);
}

typedef struct gpuk_impl_zero_listing {
    const gpuk_impl_zero_list *lists;
    int32_t cells;
    uint8_t *taken; /* [workers][cells] */
} gpuk_impl_zero_listing;

static inline void gpuk_impl_list_zero_bin(void *argument, int64_t index, int worker) {
    const gpuk_impl_zero_listing *job = (const gpuk_impl_zero_listing *)argument;
    const gpuk_impl_zero_list list = job->lists[index];
    uint8_t *taken = job->taken + (int64_t)worker * job->cells;
    memset(taken, 0, (size_t)job->cells);
    for (int32_t i = 0; i < list.count; i++)
        taken[list.listed[i]] = i < list.own_first || i >= list.own_end;
    for (int32_t cell = 0, count = 0; cell < job->cells; cell++)
        if (!taken[cell]) list.cells[count++] = cell;
}

static inline bool gpuk_impl_list_zeros_on_cpu(gpuk_impl_run *run, const gpuk_impl_zero_list *lists,
                                               int32_t count) {
    const int workers =
        gpuk_impl_afford_workers(run, (int64_t)count * run->cells >> 16, run->cells);
    gpuk_impl_zero_listing job = {lists, run->cells, NULL};
    job.taken = GPUK_IMPL_NEW(run->call, uint8_t, (int64_t)workers * run->cells);
    gpuk_impl_parallel(run->call, NULL, workers, count, gpuk_impl_list_zero_bin, &job);
    gpuk_impl_release(run->call, job.taken);
    return gpuk_impl_running(run->call);
}

typedef struct gpuk_impl_id_writing {
    const gpuk_impl_run *run;
    uint16_t *ids;
} gpuk_impl_id_writing;

static inline void gpuk_impl_write_gene_ids(void *argument, int64_t index, int worker) {
    (void)worker;
    const gpuk_impl_id_writing *job = (const gpuk_impl_id_writing *)argument;
    const gpuk_impl_gene *gene = &job->run->gene[index];
    uint16_t *ids = job->ids + index * job->run->cells;
    for (int32_t cell = 0; cell < job->run->cells; cell++) ids[cell] = (uint16_t)gene->zero_bin;
    for (int32_t bin = 0; bin < gene->bins; bin++)
        for (int32_t entry = gene->starts[bin]; entry < gene->starts[bin + 1]; entry++)
            ids[gene->cells[entry]] = (uint16_t)bin;
}

static inline bool gpuk_impl_write_ids_on_cpu(gpuk_impl_run *run, uint16_t *ids) {
    gpuk_impl_id_writing job = {run, ids};
    const int workers = gpuk_impl_workers(run->call, (int64_t)run->genes * run->cells >> 18);
    return gpuk_impl_parallel(run->call, NULL, workers, run->genes, gpuk_impl_write_gene_ids, &job);
}

#endif
