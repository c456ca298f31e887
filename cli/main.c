/* gpuk-pidc: from an expression file to a gene network. docs/tool.md is the manual. */
#include "run/gpu.h"
#include "run/networks.h"
#include "support/progress.h"
#include "support/ranks.h"

#include <errno.h>

void stop(int status, const char *message) {
    clear_progress();
    discard_outputs();
    await_gpu();
    end_ranks(status, message);
}

static void run(const options *chosen) {
    job j = {.chosen = chosen, .seconds = {.start = now()}};
    const result_files out = rank.index ? (result_files){0} : plan_files(chosen, NULL);
    meet_ranks(); /* So that no rank reads for minutes after rank 0 has failed. */
    if (!chosen->quiet && rank.index == 0) enable_progress();
    load_job(&j);
    const outcome whole = write_networks(&j, &out);
    if (rank.index == 0) {
        FILE *const console = uses_standard_output() ? stderr : stdout;
        commit_outputs();
        if (!chosen->quiet) print_summary(&j, &whole);
        print_scores(console, &whole);
    }
    gpuk_genes_free(j.resident);
}

int main(int count, char **arguments) {
    setenv("CUDA_MODULE_LOADING", "EAGER", 0); /* Loading kernels is start-up, not compute. */
    /* The tool has one stream of kernels, and each further queue slows CUDA's start and end. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 0);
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
