/* How fast gpuk-pidc reads text and writes edges, on one thread, in the current folder.
 * usage: files [MATRIX]
 * With a matrix, it also gives the time and peak memory of `gpuk-pidc MATRIX --top 100000`. */
#include "input.h"
#include "read/source.h"
#include "timing.h"
#include "write/formats.h"

#include <libgen.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { GENES = 500, CELLS = 10000, NETWORK_GENES = 2000, RUNS = 3 };
static const char scratch[] = "gpuk-bench.tmp";

void stop(int status, const char *message) {
    fprintf(stderr, "benchmark failed: %s\n", message);
    unlink(scratch);
    exit(status);
}

static double uniform(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (double)(state >> 11) * 0x1p-53;
}

static void print_rate(const char *job, double seconds, const char *unit, double amount) {
    printf(
        "{\"job\": \"%s\", \"backend\": \"cpu\", \"seconds\": %.4g, \"bytes\": 0, \"%s\": %.4g}\n",
        job, seconds, unit, amount);
}

static gpuk_status read_once(const gpuk_context *context, const void *expected_sum) {
    (void)context;
    reader *in = open_input(&(options){.input = {.path = scratch, .threads = 1}});
    double sum = 0;
    gpuk_block block;
    for (int64_t index = 0; read_block(in, index, &block) == GPUK_READ_BLOCK; index++)
        for (int64_t i = 0; i < ((const int64_t *)block.offsets)[block.rows]; i++)
            sum += block.type == GPUK_FLOAT32 ? ((const float *)block.values)[i]
                                              : ((const double *)block.values)[i];
    require(in->genes == GENES && sum == *(const double *)expected_sum, "the text was misread");
    release(in);
    return (gpuk_status){.code = GPUK_OK};
}

static void time_reading(const char *job, double nonzero_share, int digits) {
    FILE *file = fopen(scratch, "w");
    require(file, "the current folder is not writable");
    double sum = 0;
    for (int cell = 0; cell < CELLS; cell++) fprintf(file, "\tcell%d", cell);
    for (int gene = 0; gene < GENES; gene++) {
        fprintf(file, "\ngene%d", gene);
        for (int cell = 0; cell < CELLS; cell++) {
            char number[32] = "\t0";
            if (uniform() < nonzero_share) {
                sprintf(number, "\t%.*g", digits, 1 + 8 * uniform());
                sum += strtod(number, NULL);
            }
            fputs(number, file);
        }
    }
    const double megabytes = (double)ftell(file) / 1e6;
    require(fclose(file) == 0, "the disk is full");
    const double seconds = time_on_cpu(NULL, read_once, &sum, RUNS);
    print_rate(job, seconds, "megabytes_a_second", megabytes / seconds);
}

typedef struct writing {
    options chosen;
    name_list genes;
    gpuk_edge *edges;
    int64_t count;
} writing;

static gpuk_status write_once(const gpuk_context *context, const void *argument) {
    (void)context;
    const writing *job = argument;
    unlink(scratch);
    write_edges(plan_output(scratch), &job->chosen,
                &(edge_list){&job->genes, job->edges, job->count, .rho = NULL});
    commit_outputs();
    return (gpuk_status){.code = GPUK_OK};
}

static void time_writing(const char *name, bool pairs_once) {
    writing job = {{.pairs_once = pairs_once},
                   .edges = NEW(gpuk_edge, NETWORK_GENES * NETWORK_GENES)};
    for (int32_t a = 0; a < NETWORK_GENES; a++) {
        add_name(&job.genes, text("GENE%04d", a), 8);
        for (int32_t b = 0; b < a; b++) job.edges[job.count++] = (gpuk_edge){b, a, 2 * uniform()};
    }
    const double seconds = time_on_cpu(NULL, write_once, &job, RUNS);
    const int64_t each = pairs_once ? 1 : 2;
    source *in = open_source(NULL, scratch);
    for (int64_t i = 0; i < each * job.count; i++) {
        const char *line = next_filled_line(in);
        require(line && strtod(line + 18, NULL) == job.edges[i / each].weight, "a weight changed");
    }
    print_rate(name, seconds, "million_lines_a_second", (double)(each * job.count) / 1e6 / seconds);
    release(job.edges);
}

static gpuk_status run_tool(const gpuk_context *context, const void *arguments) {
    (void)context;
    char *const *words = (char *const *)arguments;
    pid_t child = 0;
    int status = 1;
    require(posix_spawn(&child, words[0], NULL, NULL, words, environ) == 0 &&
                waitpid(child, &status, 0) == child && status == 0,
            "gpuk-pidc failed");
    return (gpuk_status){.code = GPUK_OK};
}

static void time_whole_process(char *program, const char *matrix) {
    const char *words[] = {text("%s/../gpuk-pidc", dirname(program)),
                           matrix,
                           "--top",
                           "100000",
                           "-q",
                           "-o",
                           scratch,
                           NULL};
    const double seconds = once_on_cpu(NULL, run_tool, (const void *)words);
    struct rusage usage = {0};
    getrusage(RUSAGE_CHILDREN, &usage);
    print_rate("whole process, top 100000", seconds, "peak_host_gigabytes",
               (double)usage.ru_maxrss * 1024 / 1e9);
}

int main(int count, char **arguments) {
    if (count > 1) time_whole_process(arguments[0], arguments[1]);
    time_reading("read text, sparse counts", 0.1, 1);
    time_reading("read text, sparse, 7 digits", 0.1, 7);
    time_reading("read text, dense, 17 digits", 1, 17);
    time_writing("write edges", false);
    time_writing("write edges, pairs once", true);
    return unlink(scratch) != 0;
}
