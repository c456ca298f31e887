/* gpuk-pidc: from an expression file to a gene network. docs/tool.md is the manual. */
#include "choose.h"
#include "ranks.h"
#include "report.h"
#include "write.h"

#include <errno.h>

enum { MATRICES = 3 };

typedef struct files {
    output *network, *mi, *puc, *bins, *report;
    output *genes[MATRICES]; /* One beside each .npy, unless they share it. */
    const char *gene_stems[MATRICES];
} files;

void stop(int status, const char *message) {
    clear_progress();
    discard_outputs();
    end_ranks(status, message);
}

static void plan_gene_list(files *out, const char *stem) {
    size_t i = 0;
    for (; out->gene_stems[i]; i++)
        if (strcmp(out->gene_stems[i], stem) == 0) return;
    out->gene_stems[i] = stem;
    out->genes[i] = plan_output(text("%s_genes.txt", stem));
}

static output *plan_dump(files *out, const char *path, const char *tag) {
    if (!path || is_stream(path)) return plan_output(path);
    char *stem = stem_of(path);
    if (ends_with(stem, tag)) stem[strlen(stem) - strlen(tag)] = 0;
    output *dump = plan_output(text("%s%s.npy", stem, tag));
    plan_gene_list(out, stem);
    return dump;
}

static files plan_files(const options *chosen) {
    files out = {0};
    const char *path = chosen->outfile;
    out.network = plan_output(path);
    if (path && chosen->format == FORMAT_NPY && !is_stream(path))
        plan_gene_list(&out, stem_of(path));
    out.mi = plan_dump(&out, chosen->dump_mi, "_mi");
    out.puc = plan_dump(&out, chosen->dump_puc, "_puc");
    out.bins = plan_output(chosen->dump_bins);
    out.report = plan_output(chosen->report);
    const char *inputs[] = {chosen->input.path, chosen->genes, chosen->cells, chosen->regulators,
                            chosen->truth};
    for (size_t i = 0; i < LENGTH(inputs); i++) protect_input(inputs[i]);
    return out;
}

static void write_results(const files *out, const network *net, const options *chosen) {
    const name_list *genes = &net->data->genes;
    const gpuk_network_args *args = &net->args;
    if (out->bins) write_bins(out->bins, genes, args->bin_counts, find_bin_edges(net, chosen));
    if (chosen->format == FORMAT_NPY)
        write_npy(out->network, args->weights, genes->count, sizeof(float));
    else
        write_edges(out->network, chosen, genes, args->top, args->top_count);
    write_npy(out->mi, args->mi, genes->count, sizeof(double));
    write_npy(out->puc, args->puc, genes->count, sizeof(double));
    for (size_t i = 0; i < MATRICES; i++) write_names(out->genes[i], genes);
}

static void run(const options *chosen) {
    const double start = now();
    const files out = rank.index ? (files){0} : plan_files(chosen);
    true_on_all_ranks(true); /* So that no rank reads for minutes after rank 0 has failed. */
    dataset data = read_dataset(&chosen->input);
    timings seconds = {.read = now() - start};
    choose_data(&data, chosen);
    const bool *regulators =
        chosen->regulators ? read_name_list(chosen->regulators, "gene", &data.genes) : NULL;
    const known_edges known =
        chosen->truth ? read_truth(chosen->truth, &data.genes) : (known_edges){0};
    seconds.choose = now() - start - seconds.read;

    network net;
    infer(&net, &data, chosen);
    if (rank.index) return;
    const double inferred = now();
    truth_scores scores = {0};
    if (chosen->truth) scores = score_against(&known, net.args.weights, data.matrix.genes);
    filter_edges(&net, chosen, regulators);
    write_results(&out, &net, chosen);
    seconds.write = now() - inferred;
    seconds.total = now() - start;
    write_report(out.report, &net, chosen, &seconds, chosen->truth ? &scores : NULL);
    FILE *const console = uses_standard_output() ? stderr : stdout;
    commit_outputs();
    if (!chosen->quiet) print_summary(&net, chosen, &seconds);
    if (chosen->truth) print_scores(console, &scores);
}

int main(int count, char **arguments) {
    setenv("CUDA_MODULE_LOADING", "EAGER", 0); /* Loading kernels is start-up, not compute. */
    start_ranks();
    warnings_are_off = rank.index > 0;
    const options chosen = parse_options(count, arguments);
    if (!chosen.help && !chosen.version)
        run(&chosen);
    else if (!rank.index && chosen.help)
        print_help();
    else if (!rank.index)
        puts("gpuk-pidc " GPUK_VERSION);
    if (fflush(stdout) != 0) fail("cannot write standard output: %s", strerror(errno));
    end_ranks(0, "");
}
