/* The bodies of the public calls, for either back end. */
#ifndef GPUK_NETWORK_STAGES_H
#define GPUK_NETWORK_STAGES_H

#include "network/finish.h"
#include "network/plan.h"

/* Choosing the top edges takes the edges, their keys, and a second copy of each to sort into. */
#define GPUK_IMPL_BYTES_PER_TOP_EDGE 56

static inline uint64_t gpuk_impl_result_bytes(gpuk_impl_run *run, const gpuk_network_args *args) {
    const int squares = !(args->weights && run->steps->reaches(run, args->weights)) +
                        (args->mi && !run->steps->reaches(run, args->mi)) +
                        (args->puc && !run->steps->reaches(run, args->puc));
    return (uint64_t)squares * gpuk_impl_square_bytes(run);
}

static inline bool gpuk_impl_network_stage(gpuk_impl_run *run, const void *arguments) {
    const gpuk_network_args *args = (const gpuk_network_args *)arguments;
    if (!gpuk_impl_record(run->call, gpuk_impl_check_network(args))) return false;
    run->genes = (int32_t)(args->binned.ids ? args->binned.genes : args->matrix.genes);
    const uint64_t bytes = gpuk_impl_square_bytes(run);
    if (run->steps->touch_ahead) run->steps->touch_ahead(run, args->weights, bytes);
    run->budget->expected = gpuk_impl_result_bytes(run, args) +
                            (uint64_t)args->top_count * GPUK_IMPL_BYTES_PER_TOP_EDGE;
    if (!(args->binned.ids ? gpuk_impl_load_binned(run, &args->binned, args->compat)
                           : gpuk_impl_load_matrix(run, &args->matrix, args->discretizer,
                                                   args->bins, args->compat)) ||
        !gpuk_impl_write_bin_edges(run, args->bin_edges, args->bin_edges_capacity))
        return false;

    const bool from_puc = args->method == GPUK_PIDC || args->method == GPUK_PUC;
    double *weights = (double *)(args->weights ? gpuk_impl_open(run, args->weights, bytes)
                                               : run->steps->allocate(run, bytes));
    double *mi = from_puc ? (double *)gpuk_impl_open(run, args->mi, bytes) : weights;
    double *puc = from_puc ? weights : (double *)gpuk_impl_open(run, args->puc, bytes);
    const gpuk_impl_scores scores = {
        0, run->genes, args->estimator, gpuk_impl_unit(run, args->base), NULL, NULL, mi, puc};
    if (!gpuk_impl_running(run->call) || !gpuk_impl_score(run, &scores, args->counting) ||
        !gpuk_impl_fold(run, mi, 0.5) || !gpuk_impl_fold(run, puc, 1))
        return false;
    gpuk_impl_lap(&run->clock,
                  from_puc ? &run->report.seconds.puc : &run->report.seconds.information);
    if (!gpuk_impl_pass(run, args->mi, mi, bytes) || !gpuk_impl_pass(run, args->puc, puc, bytes))
        return false;
    gpuk_impl_lap(&run->clock, &run->report.seconds.copy_out);

    uint8_t *flags = gpuk_impl_describe_genes(run, args->bin_counts);
    const bool has_context = args->method == GPUK_PIDC || args->method == GPUK_CLR;
    if (!flags ||
        (has_context && !gpuk_impl_weigh(run, weights, weights, args->method, args->compat, flags)))
        return false;
    gpuk_impl_lap(&run->clock, &run->report.seconds.context);
    if (!gpuk_impl_select(run, weights, args->top, args->top_count)) return false;
    gpuk_impl_lap(&run->clock, &run->report.seconds.top_edges);
    gpuk_impl_pass(run, args->gene_flags, flags, (uint64_t)run->genes);
    gpuk_impl_pass(run, args->weights, weights, bytes);
    gpuk_impl_lap(&run->clock, &run->report.seconds.copy_out);
    return gpuk_impl_running(run->call);
}

static inline bool gpuk_impl_discretize_stage(gpuk_impl_run *run, const void *arguments) {
    const gpuk_discretize_args *args = (const gpuk_discretize_args *)arguments;
    if (!gpuk_impl_record(run->call,
                          gpuk_impl_check_matrix(&args->matrix, args->discretizer, args->bins)) ||
        !gpuk_impl_load_matrix(run, &args->matrix, args->discretizer, args->bins, false) ||
        !gpuk_impl_write_bin_edges(run, args->bin_edges, args->bin_edges_capacity))
        return false;
    const uint8_t *flags = gpuk_impl_describe_genes(run, args->bin_counts);
    return gpuk_impl_pass(run, args->gene_flags, flags, (uint64_t)run->genes) &&
           (!args->ids || run->steps->write_ids(run, args->ids));
}

/* The three stages that score a range of targets. `wanted` holds the caller's own arrays. */
static inline bool gpuk_impl_score_range(gpuk_impl_run *run, const gpuk_binned *binned,
                                         int64_t first, int64_t targets, gpuk_impl_scores wanted,
                                         double base, bool compat, gpuk_counting counting) {
    if (!gpuk_impl_record(run->call, gpuk_impl_check_binned(binned, first, targets)) ||
        !gpuk_impl_record(run->call, gpuk_impl_check_scoring(wanted.estimator, base, counting,
                                                             wanted.specific != NULL)) ||
        !gpuk_impl_load_binned(run, binned, compat))
        return false;
    const int64_t end = targets ? first + targets : run->genes,
                  bins = gpuk_impl_bins_of(run, first, end);
    const uint64_t count_bytes =
        GPUK_IMPL_BYTES(uint32_t, bins * gpuk_impl_bins_of(run, 0, run->genes));
    const uint64_t specific_bytes = GPUK_IMPL_BYTES(double, bins * run->genes);
    const uint64_t pair_bytes = GPUK_IMPL_BYTES(double, (end - first) * run->genes);
    const gpuk_impl_scores out = {(int32_t)first,
                                  (int32_t)end,
                                  wanted.estimator,
                                  gpuk_impl_unit(run, base),
                                  (uint32_t *)gpuk_impl_open(run, wanted.counts, count_bytes),
                                  (double *)gpuk_impl_open(run, wanted.specific, specific_bytes),
                                  (double *)gpuk_impl_open(run, wanted.mi, pair_bytes),
                                  (double *)gpuk_impl_open(run, wanted.unique, pair_bytes)};
    return gpuk_impl_running(run->call) && gpuk_impl_score(run, &out, counting) &&
           gpuk_impl_pass(run, wanted.counts, out.counts, count_bytes) &&
           gpuk_impl_pass(run, wanted.specific, out.specific, specific_bytes) &&
           gpuk_impl_pass(run, wanted.mi, out.mi, pair_bytes) &&
           gpuk_impl_pass(run, wanted.unique, out.unique, pair_bytes);
}

static inline bool gpuk_impl_joint_counts_stage(gpuk_impl_run *run, const void *arguments) {
    const gpuk_joint_counts_args *args = (const gpuk_joint_counts_args *)arguments;
    const gpuk_impl_scores wanted = {0,    0,   GPUK_MAXIMUM_LIKELIHOOD, 0, args->counts, NULL,
                                     NULL, NULL};
    return gpuk_impl_score_range(run, &args->binned, args->first_target, args->targets, wanted, 0,
                                 true, args->counting);
}

static inline bool gpuk_impl_information_stage(gpuk_impl_run *run, const void *arguments) {
    const gpuk_information_args *args = (const gpuk_information_args *)arguments;
    const gpuk_impl_scores wanted = {0,        0,   args->estimator, 0, NULL, args->specific,
                                     args->mi, NULL};
    return gpuk_impl_score_range(run, &args->binned, args->first_target, args->targets, wanted,
                                 args->base, args->compat, args->counting);
}

static inline bool gpuk_impl_puc_stage(gpuk_impl_run *run, const void *arguments) {
    const gpuk_puc_args *args = (const gpuk_puc_args *)arguments;
    const gpuk_impl_scores wanted = {0,    0,           GPUK_MAXIMUM_LIKELIHOOD, 0, NULL, NULL,
                                     NULL, args->unique};
    return gpuk_impl_score_range(run, &args->binned, args->first_target, args->targets, wanted, 0,
                                 args->compat, args->counting);
}

static inline bool gpuk_impl_weigh_stage(gpuk_impl_run *run, const void *arguments) {
    const gpuk_weigh_args *args = (const gpuk_weigh_args *)arguments;
    if (args->method != GPUK_PIDC && args->method != GPUK_CLR)
        return gpuk_impl_record(
            run->call, gpuk_impl_error(GPUK_BAD_ARGUMENT, "only PIDC and CLR have a context step"));
    if (!gpuk_impl_record(run->call, gpuk_impl_check_square(args->scores, args->genes)))
        return false;
    run->genes = (int32_t)args->genes;
    const uint64_t bytes = gpuk_impl_square_bytes(run), genes = (uint64_t)args->genes;
    uint8_t *flags = GPUK_IMPL_NEW(run->call, uint8_t, genes);
    const double *scores = (const double *)gpuk_impl_open_input(run, args->scores, bytes);
    /* A copy of the scores can become the weights. */
    double *weights = scores != args->scores && args->weights
                          ? (double *)scores
                          : (double *)gpuk_impl_open(run, args->weights, bytes);
    if (!flags) return false;
    memset(flags, 0, genes);
    return gpuk_impl_pass(run, flags, args->gene_flags ? args->gene_flags : flags, genes) &&
           gpuk_impl_weigh(run, scores, weights, args->method, args->compat, flags) &&
           gpuk_impl_pass(run, args->gene_flags, flags, genes) &&
           gpuk_impl_pass(run, args->weights, weights, bytes);
}

static inline bool gpuk_impl_top_edges_stage(gpuk_impl_run *run, const void *arguments) {
    const gpuk_top_edges_args *args = (const gpuk_top_edges_args *)arguments;
    if (!gpuk_impl_record(run->call, gpuk_impl_check_square(args->weights, args->genes)) ||
        !gpuk_impl_record(run->call, gpuk_impl_check_top(args->top_count, args->genes)))
        return false;
    run->genes = (int32_t)args->genes;
    const double *weights =
        (const double *)gpuk_impl_open_input(run, args->weights, gpuk_impl_square_bytes(run));
    return weights && gpuk_impl_select(run, weights, args->top, args->top_count);
}

/* Runs a stage in a call that has begun, and returns what there is to report so far. */
static inline gpuk_network_report gpuk_impl_run_stage(gpuk_impl_call *call,
                                                      gpuk_impl_budget *budget,
                                                      const gpuk_impl_steps *steps,
                                                      gpuk_impl_stage *stage, const void *args) {
    gpuk_impl_run run;
    memset(&run, 0, sizeof run);
    run.call = call;
    run.budget = budget;
    run.steps = steps;
    run.clock = gpuk_impl_now();
    if (!args) gpuk_impl_record(call, gpuk_impl_error(GPUK_BAD_ARGUMENT, "args is NULL"));
    if (args && gpuk_impl_running(call)) stage(&run, args);
    run.report.peak_bytes = budget->peak;
    return run.report;
}

#endif
