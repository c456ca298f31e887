/* The calls that take a whole matrix, or run one stage, for either back end. Each has
 * genes of its own, which keep only bins, and works in their run. */
#ifndef GPUK_NETWORK_STAGES_H
#define GPUK_NETWORK_STAGES_H

#include "core/choose.h"
#include "network/genes/network.h"

/* What the body of each of these calls looks like. */
typedef bool gpuk_impl_stage(gpuk_genes *own, const void *args);

/* A card may run out before the bins, and so the true need, are known. The status then gives this
 * generous guess, so that the caller's next limit works. */
static inline void gpuk_impl_guess_memory(gpuk_impl_run *run, const gpuk_block *block,
                                          int64_t bins) {
    const bool by_cell = gpuk_impl_is_by_cell(block->layout);
    int64_t ends[2] = {0, block->rows * (by_cell ? run->genes : run->cells)};
    for (int i = 0; block->offsets && i < 2; i++)
        gpuk_impl_pass(run, &ends[i], (const int64_t *)block->offsets + i * block->rows, 8);
    const int64_t stored = GPUK_IMPL_MAX(ends[1], 0) - GPUK_IMPL_MAX(ends[0], 0);
    const int64_t one_target = run->genes * bins * (bins + 32) * 4;
    run->budget->expected +=
        (uint64_t)stored * (block->offsets ? 36
                            : by_cell      ? 24
                                           : 12) +
        (uint64_t)(one_target + run->cells * 1024LL + run->genes * 32768LL + (4 << 20));
}

/* Bins a whole matrix as one block. With `bin_counts`, on the host, its values are bin ids. */
static inline bool gpuk_impl_load(gpuk_genes *own, gpuk_block block, int64_t genes, int64_t cells,
                                  gpuk_binning binning, const int32_t *bin_counts) {
    gpuk_impl_run *run = &own->run;
    gpuk_genes_args args;
    memset(&args, 0, sizeof args);
    run->genes = (int32_t)(args.genes = genes);
    run->cells = (int32_t)(args.cells = cells);
    args.binning = &binning;
    block.rows = gpuk_impl_is_by_cell(block.layout) ? cells : genes;
    int64_t most_bins = binning.bins ? binning.bins : 10;
    for (int64_t gene = 0; bin_counts && gene < genes; gene++)
        most_bins = GPUK_IMPL_MAX(most_bins, bin_counts[gene]);
    if (!gpuk_impl_on_cpu(run)) gpuk_impl_guess_memory(run, &block, most_bins);
    if (!gpuk_impl_begin_store(&own->store, run, &args)) return false;
    for (int64_t gene = 0; bin_counts && gene < genes; gene++)
        run->gene[gene].bins = bin_counts[gene];
    own->store.intake.bin_counts = GPUK_IMPL_INPUT(run, int32_t, bin_counts, genes);
    return gpuk_impl_add_block(&own->store, &block) && gpuk_impl_finish_store(&own->store);
}

static inline bool gpuk_impl_load_matrix(gpuk_genes *own, const gpuk_matrix *matrix,
                                         gpuk_discretizer discretizer, int32_t bins) {
    gpuk_block block;
    memset(&block, 0, sizeof block);
    block.values = matrix->f32 ? (const void *)matrix->f32 : matrix->f64;
    block.type = matrix->f32 ? GPUK_FLOAT32 : GPUK_FLOAT64;
    block.layout = matrix->layout;
    block.stride = matrix->stride;
    block.offsets = matrix->offsets;
    block.indices = matrix->indices;
    block.wide_offsets = true;
    return gpuk_impl_record(own->run.call, gpuk_impl_check_matrix(matrix, discretizer, bins)) &&
           gpuk_impl_load(own, block, matrix->genes, matrix->cells,
                          gpuk_impl_binning(discretizer, bins), NULL);
}

static inline bool gpuk_impl_load_binned(gpuk_genes *own, const gpuk_binned *binned,
                                         int64_t first_target, int64_t targets) {
    gpuk_impl_run *run = &own->run;
    if (!gpuk_impl_record(run->call, gpuk_impl_check_binned(binned, first_target, targets)))
        return false;
    const int32_t *bins = (const int32_t *)gpuk_impl_host_copy(
        run, binned->bin_counts, GPUK_IMPL_BYTES(int32_t, binned->genes));
    if (!bins) return false;
    for (int32_t gene = 0; gene < binned->genes; gene++)
        if (bins[gene] < 1 || bins[gene] > GPUK_MAX_BINS)
            return gpuk_impl_bad_gene(run, gene, "its bin count is not from 1 to 65535");
    gpuk_block block;
    memset(&block, 0, sizeof block);
    block.values = binned->ids;
    block.type = GPUK_UINT16;
    return gpuk_impl_load(own, block, binned->genes, binned->cells,
                          gpuk_impl_binning(GPUK_IMPL_GIVEN_BINS, 0), bins);
}

static inline bool gpuk_impl_bin_edges_fit(gpuk_impl_run *run, const double *bin_edges,
                                           int64_t capacity) {
    const int64_t count = gpuk_impl_cuts_of(run->gene, run->genes);
    return !bin_edges || count <= capacity ||
           gpuk_impl_record(run->call,
                            gpuk_impl_too_small("bin_edges",
                                                GPUK_IMPL_BYTES(double, GPUK_IMPL_MAX(capacity, 0)),
                                                GPUK_IMPL_BYTES(double, count)));
}

static inline bool gpuk_impl_write_genes(gpuk_impl_run *run, const gpuk_result *result,
                                         uint8_t *flags, int32_t *bin_counts, double *bin_edges) {
    return gpuk_impl_pass(run, flags, result->gene_flags, (uint64_t)run->genes) &&
           gpuk_impl_pass(run, bin_counts, result->bin_counts,
                          GPUK_IMPL_BYTES(int32_t, run->genes)) &&
           gpuk_impl_pass(run, bin_edges, result->bin_edges,
                          GPUK_IMPL_BYTES(double, gpuk_impl_cuts_of(run->gene, run->genes)));
}

static inline gpuk_status gpuk_impl_translate_network(const gpuk_network_args *args, int64_t genes,
                                                      gpuk_infer_args *infer) {
    memset(infer, 0, sizeof *infer);
    infer->method = args->method;
    infer->estimator = args->estimator;
    infer->base = args->base;
    infer->compat = args->compat;
    infer->counting = args->counting;
    infer->weights = args->weights;
    infer->mi = args->mi;
    infer->puc = args->puc;
    GPUK_IMPL_TRY(gpuk_impl_check_infer(infer, genes));
    GPUK_IMPL_REQUIRE(!args->binned.ids || !(args->matrix.f32 || args->matrix.f64),
                      "give matrix or binned, not both");
    infer->filter.top = args->top_count;
    infer->no_edges = !args->top || !args->top_count;
    return gpuk_impl_check_top(args->top_count, genes);
}

static inline bool gpuk_impl_network_stage(gpuk_genes *own, const void *arguments) {
    const gpuk_network_args *args = (const gpuk_network_args *)arguments;
    const int64_t genes = args->binned.ids ? args->binned.genes : args->matrix.genes;
    gpuk_impl_run *run = &own->run;
    gpuk_infer_args infer;
    gpuk_result result;
    if (!gpuk_impl_record(run->call, gpuk_impl_translate_network(args, genes, &infer)))
        return false;
    memset(&result, 0, sizeof result);
    const uint64_t square = GPUK_IMPL_BYTES(double, genes *genes);
    if (!gpuk_impl_on_cpu(run)) run->budget->expected = square * (1U + !!args->mi + !!args->puc);
    return (args->binned.ids
                ? gpuk_impl_load_binned(own, &args->binned, 0, 0)
                : gpuk_impl_load_matrix(own, &args->matrix, args->discretizer, args->bins)) &&
           gpuk_impl_bin_edges_fit(run, args->bin_edges, args->bin_edges_capacity) &&
           gpuk_impl_network_of(run, own, &infer, &result) &&
           gpuk_impl_write_genes(run, &result, args->gene_flags, args->bin_counts,
                                 args->bin_edges) &&
           (infer.no_edges || gpuk_impl_pass(run, args->top, result.edges,
                                             GPUK_IMPL_BYTES(gpuk_edge, result.edge_count)));
}

static inline bool gpuk_impl_discretize_stage(gpuk_genes *own, const void *arguments) {
    const gpuk_discretize_args *args = (const gpuk_discretize_args *)arguments;
    gpuk_impl_run *run = &own->run;
    gpuk_result result;
    return gpuk_impl_load_matrix(own, &args->matrix, args->discretizer, args->bins) &&
           gpuk_impl_complete_bins(run, false) && gpuk_impl_describe_genes(run, &result) &&
           gpuk_impl_bin_edges_fit(run, args->bin_edges, args->bin_edges_capacity) &&
           gpuk_impl_write_genes(run, &result, args->gene_flags, args->bin_counts,
                                 args->bin_edges) &&
           (!args->ids || (gpuk_impl_fetch_cells(run, 4 * (uint64_t)run->cells) &&
                           run->steps.write_ids(run, args->ids)));
}

/* What the three stages that score a range of targets have in common. */
typedef struct gpuk_impl_range_args {
    const gpuk_binned *binned;
    int64_t first_target, targets;
    gpuk_counting counting;
    bool compat;
    double base;
    gpuk_impl_scores wanted; /* The estimator, and the caller's own arrays. */
} gpuk_impl_range_args;

static inline gpuk_impl_range_args gpuk_impl_range_of(const gpuk_binned *binned,
                                                      int64_t first_target, int64_t targets,
                                                      gpuk_counting counting) {
    gpuk_impl_range_args range;
    memset(&range, 0, sizeof range);
    range.binned = binned;
    range.first_target = first_target;
    range.targets = targets;
    range.counting = counting;
    return range;
}

static inline bool gpuk_impl_score_range(gpuk_genes *own, const gpuk_impl_range_args *args) {
    gpuk_impl_run *run = &own->run;
    const gpuk_impl_scores wanted = args->wanted;
    if (!gpuk_impl_record(run->call,
                          gpuk_impl_check_scoring(wanted.estimator, args->base, args->counting,
                                                  wanted.specific != NULL)) ||
        !gpuk_impl_load_binned(own, args->binned, args->first_target, args->targets) ||
        !gpuk_impl_complete_bins(run, args->compat))
        return false;
    const int64_t first = args->first_target,
                  end = args->targets ? first + args->targets : run->genes;
    const int64_t bins = gpuk_impl_bins_of(run, first, end);
    const uint64_t count_bytes =
        GPUK_IMPL_BYTES(uint32_t, bins * gpuk_impl_bins_of(run, 0, run->genes));
    const uint64_t specific_bytes = GPUK_IMPL_BYTES(double, bins * run->genes);
    const uint64_t pair_bytes = GPUK_IMPL_BYTES(double, (end - first) * run->genes);
    gpuk_impl_scores out = wanted;
    out.first_target = (int32_t)first;
    out.end_target = (int32_t)end;
    out.unit = gpuk_impl_unit(run, args->base);
    out.counts = (uint32_t *)gpuk_impl_open(run, wanted.counts, count_bytes);
    out.specific = (double *)gpuk_impl_open(run, wanted.specific, specific_bytes);
    out.mi = (double *)gpuk_impl_open(run, wanted.mi, pair_bytes);
    out.unique = (double *)gpuk_impl_open(run, wanted.unique, pair_bytes);
    const uint64_t before = run->call->host.used;
    gpuk_impl_plan plan;
    if (!gpuk_impl_running(run->call) || !gpuk_impl_make_plan(run, &out, args->counting, &plan))
        return false;
    const uint64_t planned = run->call->host.used - before;
    gpuk_impl_needs needs;
    memset(&needs, 0, sizeof needs);
    needs.scoring = gpuk_impl_scoring_bytes(run, &plan, &out);
    return gpuk_impl_check_limit(run, &needs, planned) &&
           gpuk_impl_score_within_limit(run, &plan, &out, planned) &&
           gpuk_impl_pass(run, wanted.counts, out.counts, count_bytes) &&
           gpuk_impl_pass(run, wanted.specific, out.specific, specific_bytes) &&
           gpuk_impl_pass(run, wanted.mi, out.mi, pair_bytes) &&
           gpuk_impl_pass(run, wanted.unique, out.unique, pair_bytes);
}

static inline bool gpuk_impl_joint_counts_stage(gpuk_genes *own, const void *arguments) {
    const gpuk_joint_counts_args *args = (const gpuk_joint_counts_args *)arguments;
    gpuk_impl_range_args range =
        gpuk_impl_range_of(&args->binned, args->first_target, args->targets, args->counting);
    range.compat = true;
    range.wanted.counts = args->counts;
    return gpuk_impl_score_range(own, &range);
}

static inline bool gpuk_impl_information_stage(gpuk_genes *own, const void *arguments) {
    const gpuk_information_args *args = (const gpuk_information_args *)arguments;
    gpuk_impl_range_args range =
        gpuk_impl_range_of(&args->binned, args->first_target, args->targets, args->counting);
    range.compat = args->compat;
    range.base = args->base;
    range.wanted.estimator = args->estimator;
    range.wanted.specific = args->specific;
    range.wanted.mi = args->mi;
    return gpuk_impl_score_range(own, &range);
}

static inline bool gpuk_impl_puc_stage(gpuk_genes *own, const void *arguments) {
    const gpuk_puc_args *args = (const gpuk_puc_args *)arguments;
    gpuk_impl_range_args range =
        gpuk_impl_range_of(&args->binned, args->first_target, args->targets, args->counting);
    range.compat = args->compat;
    range.wanted.unique = args->unique;
    return gpuk_impl_score_range(own, &range);
}

static inline bool gpuk_impl_weigh_stage(gpuk_genes *own, const void *arguments) {
    const gpuk_weigh_args *args = (const gpuk_weigh_args *)arguments;
    gpuk_impl_run *run = &own->run;
    if (args->method != GPUK_PIDC && args->method != GPUK_CLR)
        return gpuk_impl_record(
            run->call, gpuk_impl_error(GPUK_BAD_ARGUMENT, "only PIDC and CLR have a context step"));
    if (!gpuk_impl_record(run->call, gpuk_impl_check_square(args->scores, args->genes)))
        return false;
    run->genes = (int32_t)args->genes;
    const uint64_t bytes = gpuk_impl_square_bytes(run), genes = (uint64_t)args->genes;
    uint8_t *flags = GPUK_IMPL_ZEROS(run->call, uint8_t, genes);
    const double *scores = (const double *)gpuk_impl_open_input(run, args->scores, bytes);
    /* A copy of the scores can become the weights. */
    double *weights = scores != args->scores && args->weights
                          ? (double *)scores
                          : (double *)gpuk_impl_open(run, args->weights, bytes);
    return flags &&
           gpuk_impl_pass(run, flags, args->gene_flags ? args->gene_flags : flags, genes) &&
           gpuk_impl_weigh(run, scores, weights, args->method, args->compat, flags) &&
           gpuk_impl_pass(run, args->gene_flags, flags, genes) &&
           gpuk_impl_pass(run, args->weights, weights, bytes);
}

static inline bool gpuk_impl_top_edges_stage(gpuk_genes *own, const void *arguments) {
    const gpuk_top_edges_args *args = (const gpuk_top_edges_args *)arguments;
    gpuk_impl_run *run = &own->run;
    if (!gpuk_impl_record(run->call, gpuk_impl_check_square(args->weights, args->genes)) ||
        !gpuk_impl_record(run->call, gpuk_impl_check_top(args->top_count, args->genes)))
        return false;
    if (!args->top || !args->top_count) return true;
    run->genes = (int32_t)args->genes;
    const double *weights =
        (const double *)gpuk_impl_open_input(run, args->weights, gpuk_impl_square_bytes(run));
    gpuk_impl_selector selector;
    gpuk_result result;
    memset(&result, 0, sizeof result);
    return weights && gpuk_impl_begin_selecting(&selector, run, weights) &&
           gpuk_impl_select(&selector, args->top_count, &result) &&
           gpuk_impl_pass(run, args->top, result.edges,
                          GPUK_IMPL_BYTES(gpuk_edge, args->top_count));
}

static inline gpuk_status gpuk_impl_run_stage(const gpuk_impl_steps *steps,
                                              const gpuk_context *context, bool select_device,
                                              gpuk_impl_stage *stage, const void *args,
                                              gpuk_network_report *report) {
    gpuk_genes own;
    gpuk_impl_run *run = &own.run;
    memset(&own, 0, sizeof own);
    gpuk_impl_begin_run(run, steps, context, select_device);
    double clock = run->clock;
    if (!args) gpuk_impl_record(run->call, gpuk_impl_error(GPUK_BAD_ARGUMENT, "args is NULL"));
    if (args && gpuk_impl_running(run->call)) stage(&own, args);
    run->report.peak_bytes = gpuk_impl_on_cpu(run) ? run->peak_scratch : run->budget->peak;
    const gpuk_status status = steps->end(run);
    gpuk_impl_lap(&clock, &run->report.seconds.compute);
    gpuk_impl_explain(&run->report.choice, steps->backend, "it was asked for", "");
    if (report) *report = run->report;
    return status;
}

#endif
