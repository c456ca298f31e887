/* Running gpuk-pidc as a user does. Each test works in a folder of its own, which it then removes.
 */
#ifndef TOOL_H
#define TOOL_H

#include "harness.h"

#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

void enter_folder(void);
void leave_folder(void);
#define TOOL_SUITE(name) TestSuite(name, .init = enter_folder, .fini = leave_folder)

typedef struct outcome {
    int status;
    const char *command, *out, *err;
} outcome;

/* Runs a shell command, in which gpuk-pidc is the tool under test. */
PRINTF_LIKE(1) outcome shell(const char *format, ...);
/* The standard output of a command that must succeed and print nothing else. */
PRINTF_LIKE(1) const char *output_of(const char *format, ...);
/* The edges that the tool prints for these arguments. */
#define EDGES(...) output_of("gpuk-pidc -q -o - " __VA_ARGS__)

/* The tool exits with `status`, prints one line that holds `words`, and leaves no file. */
void expect_refusal(int status, const char *arguments, const char *words);
/* The tool succeeds, with one warning that holds `words`. */
void expect_warning(const char *arguments, const char *words);
/* It gives the edges of `twin`, and says on standard error and in the report what it left out. */
void expect_left_out(const char *arguments, const char *twin, const char *words);
void expect_words(const char *text, const char *words);

PRINTF_LIKE(1) char *formatted(const char *format, ...);
void save_bytes(const char *path, const void *bytes, size_t count);
void save(const char *path, const char *text);
char *load(const char *path, size_t *count); /* With a NUL after it; `count` may be NULL. */
void save_npy(const char *path, const char *type, bool by_column, const char *shape,
              const void *values, size_t bytes);
int64_t count_lines(const char *text);
double json_number(const char *json, const char *key);

/* The sample: genes G0 to G7 by cells c0 to c119, in halves from 0 to 20, with many zeros. G5 is
 * constant. It is in m.tsv once the test begins. */
enum { GENES = 8, CELLS = 120, PAIRS = GENES * (GENES - 1) / 2 };
extern double sample[GENES][CELLS];

/* The sample's weights as the library gives them, [GENES][GENES]. */
double *library_weights(gpuk_backend backend, gpuk_network_args args);

#endif
