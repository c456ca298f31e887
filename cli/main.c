/* gpuk-pidc: from an expression file to a gene network. docs/tool.md is the manual. */
#include "choose.h"
#include "input.h"
#include "lists.h"
#include "ranks.h"
#include "report.h"
#include "write/files.h"
#include "write/formats.h"

#include <errno.h>

void stop(int status, const char *message) {
    clear_progress();
    discard_outputs();
    end_ranks(status, message);
}

static void write_results(const result_files *out, const network *net, const options *chosen) {
    const name_list *genes = &net->data->genes;
    const gpuk_network_args *args = &net->args;
    if (out->bins) write_bins(out->bins, genes, args->bin_counts, find_bin_edges(net, chosen));
    if (chosen->format == FORMAT_NPY)
        write_npy(out->network, args->weights, genes->count, sizeof(float));
    else
        write_edges(out->network, chosen,
                    &(edge_list){genes, args->top, args->top_count, .rho = NULL});
    write_npy(out->mi, args->mi, genes->count, sizeof(double));
    write_npy(out->puc, args->puc, genes->count, sizeof(double));
    write_gene_lists(out, genes);
}

static void run(const options *chosen) {
    const double start = now();
    const result_files out = rank.index ? (result_files){0} : plan_files(chosen, NULL);
    true_on_all_ranks(true); /* So that no rank reads for minutes after rank 0 has failed. */
    reader *in = open_input(chosen);
    dataset data = collect_blocks(in);
    timings seconds = {.read = now() - start};
    choose_data(in, &data, chosen);
    const bool *regulators =
        chosen->regulators
            ? (const bool *)read_name_list(in, chosen->regulators, OF_GENES, &data.genes)
            : NULL;
    const known_edges known =
        chosen->truth ? read_truth(in, chosen->truth, &data.genes) : (known_edges){0};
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
