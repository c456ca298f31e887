/* Each module's activity in each cell: the sum of its genes' centred ranks, weighted by hub score.
 *
 * Ranks are taken from that of a zero, so only the listed cells are visited. Centring within strata
 * is linear, so it is done once, on the sum. */
#ifndef GPUK_NETWORK_MODULES_ACTIVITY_H
#define GPUK_NETWORK_MODULES_ACTIVITY_H

#include "network/modules/members.h"

#define GPUK_IMPL_USUAL_MODULES 32 /* Real cells have had up to half as many. */

typedef struct gpuk_impl_activities {
    const gpuk_impl_run *run;
    const gpuk_result *result;
    const int32_t *stratum; /* [cells] */
    const double *sizes;    /* [strata] */
    const int32_t **cells;  /* [genes]: their lists, on the host. */
    double *scores;         /* [modules][cells + strata]: the result turned round, and scratch. */
} gpuk_impl_activities;

/* What finding the modules should take of the host, besides rho and p. */
static inline uint64_t gpuk_impl_module_bytes(const gpuk_impl_run *run) {
    const int64_t cores = run->genes / GPUK_IMPL_LEAST_CORE,
                  modules = GPUK_IMPL_MIN(cores, GPUK_IMPL_USUAL_MODULES);
    uint64_t bytes =
        GPUK_IMPL_BYTES(double, 2 * modules * run->cells + cores * cores + 40LL * run->genes);
    for (const gpuk_impl_lists *lists = run->binned; lists && !gpuk_impl_on_cpu(run);
         lists = lists->next)
        bytes += gpuk_impl_cell_bytes(lists);
    return bytes;
}

/* Adds `weight` times each listed cell's rank to its sum, or with `stratum` to its stratum's.
 * Returns the sum of the ranks' squares. */
static inline double gpuk_impl_add_ranks(const gpuk_impl_gene *gene, const int32_t *cells,
                                         double weight, const int32_t *stratum, double *sums) {
    double before = 0, squares = 0;
    for (int32_t bin = 0; gene->zeros && bin <= gene->zero_bin; bin++)
        before -= gpuk_impl_bin_size(gene, bin) * (bin < gene->zero_bin ? 1 : 0.5);
    for (int32_t bin = 0; bin < gene->bins; before += gpuk_impl_bin_size(gene, bin++)) {
        const double rank = before + 0.5 * gpuk_impl_bin_size(gene, bin), term = weight * rank;
        for (int32_t i = gene->starts[bin]; rank != 0 && i < gene->starts[bin + 1]; i++)
            sums[gpuk_impl_place_of(stratum, cells[i])] += term;
        squares += rank * rank * (gene->starts[bin + 1] - gene->starts[bin]);
    }
    return squares;
}

static inline void gpuk_impl_score_cells(void *argument, int64_t index, int worker) {
    (void)worker;
    const gpuk_impl_activities *job = (const gpuk_impl_activities *)argument;
    const gpuk_result *result = job->result;
    const int64_t cells = result->cells, strata = result->strata;
    double *scores = job->scores + index * (cells + strata), *by_stratum = scores + cells;
    memset(scores, 0, GPUK_IMPL_BYTES(double, cells));
    for (int64_t gene = 0; gene < result->genes; gene++) {
        if (result->modules[gene] != index + 1 || !(result->hubs[gene] > 0)) continue;
        memset(by_stratum, 0, GPUK_IMPL_BYTES(double, strata));
        double squares = gpuk_impl_add_ranks(&job->run->gene[gene], job->cells[gene], 1,
                                             job->stratum, by_stratum);
        for (int64_t s = 0; s < strata; s++)
            squares -= by_stratum[s] * by_stratum[s] / job->sizes[s];
        gpuk_impl_add_ranks(&job->run->gene[gene], job->cells[gene],
                            result->hubs[gene] / sqrt(squares), NULL, scores);
    }
    memset(by_stratum, 0, GPUK_IMPL_BYTES(double, strata));
    for (int64_t cell = 0; cell < cells; cell++) by_stratum[job->stratum[cell]] += scores[cell];
    double squares = 0;
    for (int64_t cell = 0; cell < cells; cell++) {
        scores[cell] -= by_stratum[job->stratum[cell]] / job->sizes[job->stratum[cell]];
        squares += scores[cell] * scores[cell];
    }
    const double scale = squares > 0 ? sqrt((double)cells / squares) : 0;
    for (int64_t cell = 0; cell < cells; cell++) scores[cell] *= scale;
}

/* Writes the rows of 4,096 cells. Workers that each wrote a module would share every cache line. */
static inline void gpuk_impl_write_activity(void *argument, int64_t item, int worker) {
    (void)worker;
    const gpuk_impl_activities *job = (const gpuk_impl_activities *)argument;
    const int64_t cells = job->result->cells, modules = job->result->module_count;
    for (int64_t cell = item << 12; cell >> 12 == item && cell < cells; cell++)
        for (int64_t module = 0; module < modules; module++)
            job->result->activity[cell * modules + module] =
                job->scores[module * (cells + job->result->strata) + cell];
}

/* Points `cells` at each gene's list. A card's are copied whole, which is faster than the members'
 * one by one. */
static inline bool gpuk_impl_reach_lists(gpuk_impl_run *run, const int32_t **cells) {
    for (const gpuk_impl_lists *lists = run->binned; lists; lists = lists->next) {
        const int32_t *here = lists->cells;
        if (!gpuk_impl_on_cpu(run) && run->steps.reaches(run, here))
            here = (const int32_t *)gpuk_impl_host_copy(run, here, gpuk_impl_cell_bytes(lists));
        for (int32_t i = 0; here && i < lists->genes; i++)
            cells[lists->first_gene + i] = here + lists->starts[i];
    }
    return gpuk_impl_running(run->call);
}

/* `stratum` may be NULL. */
static inline bool gpuk_impl_find_activity(gpuk_impl_run *run, const int32_t *stratum,
                                           uint64_t host_limit, gpuk_result *result) {
    gpuk_impl_call *call = run->call;
    const int64_t cells = run->cells, modules = result->module_count;
    const int workers = gpuk_impl_workers(call, run->genes * cells >> 20);
    const uint64_t bytes = call->host.used + GPUK_IMPL_BYTES(double, 2 * modules * cells);
    if (bytes > host_limit) return gpuk_impl_record(call, gpuk_impl_host_full(host_limit, bytes));
    double *sizes = GPUK_IMPL_ZEROS(call, double, result->strata);
    gpuk_impl_activities job = {run,
                                result,
                                stratum ? stratum : GPUK_IMPL_ZEROS(call, int32_t, cells),
                                sizes,
                                GPUK_IMPL_NEW(call, const int32_t *, run->genes),
                                GPUK_IMPL_NEW(call, double, modules *(cells + result->strata))};
    result->activity = GPUK_IMPL_NEW(call, double, modules *cells);
    if (!result->activity || (modules && !gpuk_impl_reach_lists(run, job.cells))) return false;
    for (int64_t cell = 0; cell < cells; cell++) sizes[job.stratum[cell]]++;
    return gpuk_impl_parallel(call, "modules", workers, modules, gpuk_impl_score_cells, &job) &&
           gpuk_impl_parallel(call, NULL, workers, (cells >> 12) + 1, gpuk_impl_write_activity,
                              &job);
}

#endif
