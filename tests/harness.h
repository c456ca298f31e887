/* What all tests share: running on both back ends, random numbers, tolerances and data files. */
#ifndef HARNESS_H
#define HARNESS_H

#include "gpuk.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) ((int64_t)(sizeof(array) / sizeof *(array)))

/* Skips the test without a GPU, and fails it if there is one that does not work or REQUIRE_GPU=1.
 */
void need_gpu(void);
void need_gpu_with(double gigabytes); /* It also skips the test if less than that is free. */

/* While it is broken, the GPU starts, even if there is none, and then fails every allocation and
 * copy. It skips the test in a build without CUDA. */
void break_gpu(bool is_broken);

/* While the environment has GPUK_SHARED_BYTES, the card seems to give a block that much. While it
 * has GPUK_NO_PINNING, the driver cannot pin the host's memory. */

/* Defines the tests name_cpu and name_cuda from one body, which sees `backend`. */
#define BACKEND_TEST(suite, name)                                                                  \
    static void suite##_##name(gpuk_backend backend);                                              \
    Test(suite, name##_cpu) {                                                                      \
        suite##_##name(GPUK_CPU);                                                                  \
    }                                                                                              \
    Test(suite, name##_cuda) {                                                                     \
        need_gpu();                                                                                \
        suite##_##name(GPUK_CUDA);                                                                 \
    }                                                                                              \
    static void suite##_##name(gpuk_backend backend)

/* The function `call`_cpu or `call`_cuda. */
#ifdef WITH_CUDA
#define ON(backend, call) ((backend) == GPUK_CUDA ? call##_cuda : call##_cpu)
#else
#define ON(backend, call) ((void)(backend), call##_cpu)
#endif

/* Memory that lasts until the test ends. It starts as 0xFF bytes, which are NaN or -1. */
void *new_on(gpuk_backend backend, size_t bytes);
void *copy_to(gpuk_backend backend, const void *host, size_t bytes);
void *fetch(gpuk_backend backend, const void *array, size_t bytes); /* Waits for the GPU. */

#define NEW(type, count) NEW_ON(GPUK_CPU, type, count)
#define NEW_ON(backend, type, count) ((type *)new_on(backend, sizeof(type) * (size_t)(count)))
#define COPY_TO(backend, array, count)                                                             \
    ((__typeof__(&*(array)))copy_to(backend, array, sizeof *(array) * (size_t)(count)))
#define FETCH(backend, array, count)                                                               \
    ((__typeof__(&*(array)))fetch(backend, array, sizeof *(array) * (size_t)(count)))

#define EXPECT_OK(...) expect_status((__VA_ARGS__), GPUK_OK, "", __LINE__)
#define EXPECT_ERROR(code, words, ...) expect_status((__VA_ARGS__), code, words, __LINE__)
gpuk_status expect_status(gpuk_status status, gpuk_code code, const char *words, int line);

/* Every |got - want| is at most `bound`; a NaN fails. */
#define EXPECT_CLOSE(got, want, count, bound) expect_close(got, want, count, bound, __LINE__)
void expect_close(const double *got, const double *want, int64_t count, double bound, int line);

#define EXPECT_SAME(got, want, count)                                                              \
    cr_assert(                                                                                     \
        are_same((const void *)(got), (const void *)(want), sizeof *(got) * (size_t)(count)),      \
        #got " differs from " #want)
bool are_same(const void *got, const void *want, size_t bytes);

/* Seeded streams: `state` is the seed at first. */
uint64_t random_bits(uint64_t *state);
int64_t random_below(uint64_t *state, int64_t bound);
double random_uniform(uint64_t *state); /* In (0, 1). */
double random_normal(uint64_t *state);

/* What the costly tests divide their trials or sizes by: 4 with QUICK=1, otherwise 1. */
int thinning(void);
void skip_if_quick(void); /* For a test whose point is its size. */

/* The path of a file under the make variable DATA. Skips the test if it is not there. */
const char *data_path(const char *name);

/* What an example, which may have arguments, prints on both streams for a file (or NULL) or for the
 * text of one. It must exit with `code`. */
char *run_example(const char *example, const char *path, int code);
char *run_on_text(const char *example, const char *text, int code);

/* Runs `call` with its first allocation failing, then its second, and so on until it succeeds, and
 * likewise for device memory and thread starts. Each failure must be a status that leaves nothing
 * allocated. A call may also do without device memory that it only wanted for speed. */
void expect_survives_failures(gpuk_context context,
                              gpuk_status (*call)(const gpuk_context *, const void *),
                              const void *args);

#endif
