#include "run/networks.h"

#include "run/wording.h"
#include "support/progress.h"
#include "support/ranks.h"
#include "write/formats.h"

gpuk_infer_args network_args(const options *chosen) {
    return (gpuk_infer_args){
        .binning = {.discretizer = (gpuk_discretizer)chosen->discretizer,
                    .bins = (int32_t)chosen->bins,
                    .max_bins = (int32_t)chosen->max_bins},
        .method = (gpuk_method)chosen->method,
        .estimator = (gpuk_estimator)chosen->estimator,
        .base = chosen->base,
        .compat = chosen->compat,
        .filter = {.fdr = isnan(chosen->fdr) ? 0 : chosen->fdr,
                   .min_weight = isnan(chosen->min_weight) ? NULL : &chosen->min_weight,
                   .top_per_gene = chosen->top_per_gene,
                   .top = lists_edges(chosen) ? chosen->top : JUDGED_EDGES},
        .squares = {[GPUK_SQUARE_WEIGHTS] =
                        chosen->truth || (chosen->outfile && !lists_edges(chosen)),
                    [GPUK_SQUARE_MI] = chosen->dump_mi != NULL,
                    [GPUK_SQUARE_PUC] = chosen->dump_puc != NULL},
        .modules = chosen->modules || chosen->activity};
}

static gpuk_infer_args args_after_load(const job *j) {
    gpuk_infer_args args = network_args(j->chosen);
    args.filter.regulators = j->regulators;
    args.groups = j->chosen->per_group ? NULL : j->groups.groups;
    args.stats = needs_stats(j->chosen, args.groups || is_adjusted(j));
    args.squares[GPUK_SQUARE_P] = j->chosen->truth && (args.filter.fdr > 0 || j->loaded->fdr > 0);
    return args;
}

/* These are said even under --quiet, since the file alone would not tell why. */
static void warn_if_empty(const job *j, const gpuk_result *result, const char *group) {
    const char *place =
        text("%s%s%s", j->chosen->input.path, group ? ", group " : "", group ? group : "");
    if (result->emptiness == GPUK_ALL_SET_ASIDE)
        warn("%s: every gene has one bin and is set aside, so every weight is 0; "
             "with few cells, try --discretizer binarize or uniform_width",
             place);
    else if (result->emptiness == GPUK_NONE_PASSED && lists_edges(j->chosen))
        warn("%s: no pair passes a false discovery rate of %g, so the network is empty", place,
             result->fdr);
    else if (result->emptiness == GPUK_NONE_KEPT && lists_edges(j->chosen))
        warn("%s: the other filters keep none of the %lld pairs that pass, so the network is empty",
             place, (long long)result->passed);
    release(place);
}

/* `part` is -1 for the network of all the cells. */
static outcome write_network(job *j, const result_files *out, const gpuk_result *result,
                             int32_t part) {
    const char *group = part < 0 ? NULL : name_at(&j->parts.names, part);
    const edge_list edges = {.genes = &j->genes,
                             .edges = result->edges,
                             .count = result->edge_count,
                             .rho = result->rho,
                             .p = result->p,
                             .regulators = j->regulators,
                             .modules = result->modules};
    warn_if_empty(j, result, group);
    double clock = now();
    if (out->bins) write_bins(out->bins, &j->genes, result->bin_counts, result->bin_edges);
    if (j->chosen->format == FORMAT_NPY)
        write_npy(out->network, result->squares[GPUK_SQUARE_WEIGHTS], j->genes.count,
                  sizeof(float));
    else
        write_edges(out->network, j->chosen, &edges);
    write_npy(out->mi, result->squares[GPUK_SQUARE_MI], j->genes.count, sizeof(double));
    write_npy(out->puc, result->squares[GPUK_SQUARE_PUC], j->genes.count, sizeof(double));
    write_gene_lists(out, &j->genes);
    write_modules(out->modules, &j->genes, result);
    write_activity(out->activity, &j->cells, j->parts.groups, part, result, j->chosen->threads);
    j->seconds.write += lap(&clock);
    const outcome made = outcome_of(j, result, group, out->network_path);
    write_report(out->report, j, &made);
    return made;
}

typedef struct part_writer {
    job *j;
    name_list in_paths;
    outcome *made; /* [parts]; one without a group was skipped. */
} part_writer;

static bool write_part(void *taker, int32_t part, const gpuk_status *status, gpuk_result *result) {
    const part_writer *writer = taker;
    job *j = writer->j;
    const char *group = name_at(&j->parts.names, part);
    clear_progress();
    if (status->cause == GPUK_FEW_GENES) {
        warn("group %s is skipped: %s", group, status->message);
        return true;
    }
    check_status(j, *status, result, group);
    if (rank.index) return true;
    const result_files out = plan_files(j->chosen, name_at(&writer->in_paths, part));
    writer->made[part] = write_network(j, &out, result, part);
    finish_files(&out);
    return true;
}

static outcome write_parts(job *j, const gpuk_infer_args *args, output *report) {
    const name_list *names = &j->parts.names;
    part_writer writer = {j, names_for_paths(names), NEW(outcome, names->count)};
    const gpuk_parts_args parts = {.parts = j->parts.groups,
                                   .count = (int32_t)names->count,
                                   .take = write_part,
                                   .taker = &writer};
    check_status(j, gpuk_infer_parts(NULL, j->resident, args, &parts), NULL, NULL);
    int64_t count = 0;
    for (int64_t part = 0; part < names->count; part++)
        if (writer.made[part].group) writer.made[count++] = writer.made[part];
    if (!count && rank.index == 0) fail("every group was skipped");
    const outcome whole = sum_of(j, writer.made, count);
    write_report(report, j, &whole);
    return whole;
}

outcome write_networks(job *j, const result_files *out) {
    const gpuk_infer_args args = args_after_load(j);
    write_groups(out->groups, &j->cells, &j->groups);
    if (j->parts.groups) return write_parts(j, &args, out->report);
    gpuk_result result;
    const gpuk_status status = gpuk_infer(NULL, j->resident, &args, &result);
    clear_progress();
    check_status(j, status, &result, NULL);
    const outcome whole = rank.index ? (outcome){0} : write_network(j, out, &result, -1);
    gpuk_result_free(&result);
    return whole;
}
