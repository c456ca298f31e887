#include "report.h"

#include "ranks.h"

#include <sys/resource.h>

typedef struct stage_time {
    const char *name;
    double seconds;
} stage_time;

/* Ends with a NULL name. */
static const stage_time *stage_times(const gpuk_network_report *report, const timings *seconds) {
    const stage_time stages[] = {{"read", seconds->read},
                                 {"choose", seconds->choose},
                                 {"start_up", report->seconds.start_up},
                                 {"discretize", report->seconds.discretize},
                                 {"counts", report->seconds.counts},
                                 {"information", report->seconds.information},
                                 {"puc", report->seconds.puc},
                                 {"context", report->seconds.context},
                                 {"top_edges", report->seconds.top_edges},
                                 {"copy_out", report->seconds.copy_out},
                                 {"compute", report->seconds.compute},
                                 {"write", seconds->write},
                                 {"total", seconds->total}};
    return memcpy(NEW(stage_time, LENGTH(stages) + 1), stages, sizeof stages);
}

static name_list flagged_genes(const network *net, int flag) {
    name_list names = {0};
    for (int64_t gene = 0; gene < net->data->genes.count; gene++)
        if (net->args.gene_flags[gene] & flag) push_name(&names, name_at(&net->data->genes, gene));
    return names;
}

static void print_flagged(const network *net, int flag, const char *what) {
    const name_list genes = flagged_genes(net, flag);
    if (genes.count)
        fprintf(stderr, "%" PRId64 " gene%s %s: %s\n", genes.count, genes.count > 1 ? "s" : "",
                what, first_names(&genes));
}

void print_summary(const network *net, const options *chosen, const timings *seconds) {
    const dataset *data = net->data;
    const gpuk_network_report *report = &net->report;
    fprintf(stderr, "%" PRId64 " genes x %" PRId64 " cells: %s in %.2f s on %s%s (%s)\n",
            data->matrix.genes, data->matrix.cells, method_names[chosen->method],
            report->seconds.compute, backend_names[report->choice.backend],
            rank.count > 1 ? text(", %d ranks", rank.count) : "", report->choice.reason);
    print_flagged(net, GPUK_GENE_SET_ASIDE, "set aside, with one bin and weight 0");
    print_flagged(net, GPUK_GENE_UNIFORM_WIDTH,
                  "cut by uniform width, for want of distinct values");
    print_flagged(net, GPUK_GENE_NO_FIT, "without a gamma fit");
    if (report->clr_pairs)
        fprintf(stderr, "%" PRId64 " pairs have CLR weights, by --compat\n", report->clr_pairs);
    if (chosen->outfile && chosen->format == FORMAT_NPY)
        fprintf(stderr, "The matrix was written to %s\n", chosen->outfile);
    else if (chosen->outfile)
        fprintf(stderr, "%" PRId64 " pairs written to %s\n", net->args.top_count, chosen->outfile);
    for (int64_t i = 0; i < LESSER(net->args.top_count, SUMMARY_EDGES); i++) {
        const gpuk_edge *edge = &net->args.top[i];
        fprintf(stderr, "%s  %-12s %-12s %.6g\n", i ? "" : "Top edges:\n",
                name_at(&data->genes, edge->a), name_at(&data->genes, edge->b), edge->weight);
    }
    if (!chosen->verbose) return;
    for (const stage_time *stage = stage_times(report, seconds); stage->name; stage++)
        fprintf(stderr, "%-12s %8.3f s\n", stage->name, stage->seconds);
}

static void put_flagged(output *out, const network *net, int flag, const char *key) {
    const name_list genes = flagged_genes(net, flag);
    put_format(out, "  \"%s\": [", key);
    for (int64_t i = 0; i < genes.count; i++)
        put_format(out, "%s%s", i ? ", " : "", quoted(name_at(&genes, i), QUOTE_JSON));
    put(out, "],\n");
}

static uint64_t peak_host_bytes(void) {
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
    return (uint64_t)usage.ru_maxrss;
#else
    return (uint64_t)usage.ru_maxrss * 1024;
#endif
}

void print_scores(FILE *stream, const truth_scores *scores) {
    fprintf(stream,
            "%" PRId64 " true edges among %" PRId64 " genes\n"
            "AUROC             %.6f  chance 0.500000\n"
            "average precision %.6f  chance %.6f\n"
            "early precision   %.6f  chance %.6f\n",
            scores->edges, scores->genes, scores->auroc, scores->average_precision, scores->density,
            scores->early_precision, scores->density);
}

static void put_scores(output *out, const truth_scores *scores) {
    put_format(
        out,
        "  \"truth\": {\n    \"genes\": %" PRId64 ", \"edges\": %" PRId64 ",\n"
        "    \"auroc\": %s, \"auroc_chance\": 0.5,\n"
        "    \"average_precision\": %.17g, \"average_precision_chance\": %.17g,\n"
        "    \"early_precision\": %.17g, \"early_precision_chance\": %.17g\n  },\n",
        scores->genes, scores->edges, isnan(scores->auroc) ? "null" : text("%.17g", scores->auroc),
        scores->average_precision, scores->density, scores->early_precision, scores->density);
}

void write_report(output *out, const network *net, const options *chosen, const timings *seconds,
                  const truth_scores *scores) {
    if (!out) return;
    const gpuk_network_report *report = &net->report;
    put_format(out,
               "{\n  \"version\": \"%s\",\n  \"backend\": \"%s\",\n  \"backend_reason\": %s,\n"
               "  \"ranks\": %d,\n  \"genes\": %" PRId64 ",\n  \"cells\": %" PRId64 ",\n"
               "  \"options\": ",
               GPUK_VERSION, backend_names[report->choice.backend],
               quoted(report->choice.reason, QUOTE_JSON), rank.count, net->data->matrix.genes,
               net->data->matrix.cells);
    put_options_as_json(out, chosen);
    put(out, ",\n");
    if (scores) put_scores(out, scores);
    put_flagged(out, net, GPUK_GENE_SET_ASIDE, "set_aside");
    put_flagged(out, net, GPUK_GENE_UNIFORM_WIDTH, "uniform_width");
    put_flagged(out, net, GPUK_GENE_NO_FIT, "no_fit");
    put_format(out,
               "  \"clr_pairs\": %" PRId64 ",\n  \"peak_bytes\": {\"host\": %" PRIu64
               ", \"backend\": %s},\n  \"seconds\": {",
               report->clr_pairs, peak_host_bytes(),
               report->peak_bytes ? text("%" PRIu64, report->peak_bytes) : "null");
    for (const stage_time *stage = stage_times(report, seconds); stage->name; stage++)
        put_format(out, "\n    \"%s\": %.6f%s", stage->name, stage->seconds,
                   stage[1].name ? "," : "");
    put(out, "\n  }\n}\n");
}
