#include "tool.h"

#include <stdarg.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

double sample[GENES][CELLS];
static char folder[] = "/tmp/gpuk-test-XXXXXX";

#define FORMAT(made, format)                                                                       \
    enum { MOST = 4096 };                                                                          \
    char(made)[MOST];                                                                              \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    if (vsnprintf(made, MOST, format, arguments) >= MOST) abort();                                 \
    va_end(arguments)

char *formatted(const char *format, ...) {
    FORMAT(made, format);
    return copy_to(GPUK_CPU, made, strlen(made) + 1);
}

static void save_sample(void) {
    uint64_t state = 7;
    FILE *file = fopen("m.tsv", "w");
    cr_assert(file);
    fputs("gene", file);
    for (int cell = 0; cell < CELLS; cell++) fprintf(file, "\tc%d", cell);
    for (int gene = 0; gene < GENES; gene++) {
        fprintf(file, "\nG%d", gene);
        for (int cell = 0; cell < CELLS; cell++) {
            const bool follows = gene && random_below(&state, 8) > gene;
            const int64_t own = random_below(&state, 2) ? 0 : 1 + random_below(&state, 40);
            sample[gene][cell] = gene == 5 ? 3 : follows ? sample[gene / 3][cell] : (double)own / 2;
            fprintf(file, "\t%g", sample[gene][cell]);
        }
    }
    fputs("\n", file);
    fclose(file);
}

void enter_folder(void) {
    const char *build = getenv("GPUK_BUILD"), *path = getenv("PATH");
    cr_assert(build && path, "GPUK_BUILD is not set; run make test");
    setenv("PATH", formatted("%s:%s", build, path), 1);
    cr_assert(mkdtemp(folder) && chdir(folder) == 0);
    save_sample();
}

void leave_folder(void) {
    if (system(formatted("rm -rf %s", folder)) != 0) abort();
}

outcome shell(const char *format, ...) {
    FORMAT(command, format);
    const int status = system(formatted("(%s) </dev/null >.out 2>.err", command));
    return (outcome){WIFEXITED(status) ? WEXITSTATUS(status) : -1, formatted("%s", command),
                     load(".out", NULL), load(".err", NULL)};
}

const char *output_of(const char *format, ...) {
    FORMAT(command, format);
    const outcome run = shell("%s", command);
    cr_assert(run.status == 0 && !*run.err, "%s: status %d: %s%.300s", command, run.status, run.err,
              run.out);
    return run.out;
}

void expect_words(const char *text, const char *words) {
    cr_assert(strstr(text, words), "no \"%s\" in: %s", words, text);
}

void expect_refusal(int status, const char *arguments, const char *words) {
    const outcome run = shell("gpuk-pidc -o refused.tsv %s", arguments);
    cr_assert(run.status == status && count_lines(run.err) == 1 && !*run.out, "%s: status %d: %s",
              arguments, run.status, run.err);
    expect_words(run.err, words);
    cr_assert_neq(shell("ls -A | grep -e refused -e gpuk-pidc").status, 0, "%s left a file",
                  arguments);
}

void expect_warning(const char *arguments, const char *words) {
    const outcome run = shell("gpuk-pidc -q -o /dev/null %s", arguments);
    cr_assert(run.status == 0 && count_lines(run.err) == 1, "%s: %s", arguments, run.err);
    expect_words(run.err, words);
}

void expect_left_out(const char *arguments, const char *twin, const char *words) {
    const outcome run = shell("gpuk-pidc -o - --report left.json %s", arguments);
    cr_assert_str_eq(run.out, EDGES("%s", twin), "%s: %s", arguments, run.err);
    expect_words(run.err, words);
    expect_words(load("left.json", NULL), words);
}

void save_bytes(const char *path, const void *bytes, size_t count) {
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(bytes, 1, count, file) != count || fclose(file) != 0) abort();
}

void save(const char *path, const char *text) {
    save_bytes(path, text, strlen(text));
}

char *load(const char *path, size_t *count) {
    struct stat status;
    cr_assert(stat(path, &status) == 0, "%s is missing", path);
    char *bytes = NEW(char, status.st_size + 1);
    FILE *file = fopen(path, "rb");
    if (!file) abort();
    const size_t got = fread(bytes, 1, (size_t)status.st_size, file);
    fclose(file);
    bytes[got] = 0;
    if (count) *count = got;
    return bytes;
}

void save_npy(const char *path, const char *type, bool by_column, const char *shape,
              const void *values, size_t bytes) {
    char *file = NEW(char, 129 + bytes);
    sprintf(file, "\x93NUMPY\1%c\x76%c%-117s\n", 0, 0,
            formatted("{'descr': '%s', 'fortran_order': %s, 'shape': %s, }", type,
                      by_column ? "True" : "False", shape));
    memcpy(file + 128, values, bytes);
    save_bytes(path, file, 128 + bytes);
}

int64_t count_lines(const char *text) {
    int64_t lines = 0;
    for (; *text; text++) lines += *text == '\n';
    return lines;
}

double json_number(const char *json, const char *key) {
    const char *start = formatted("\"%s\": ", key), *at = strstr(json, start);
    return at ? strtod(at + strlen(start), NULL) : NAN;
}

double *library_weights(gpuk_backend backend, gpuk_network_args args) {
    args.matrix = (gpuk_matrix){.f64 = sample[0], .genes = GENES, .cells = CELLS};
    args.weights = NEW(double, GENES *GENES);
    EXPECT_OK(gpuk_network(&(gpuk_context){.backend = backend}, &args));
    return args.weights;
}
