/* The part of Criterion that the tests use, for builds where Criterion cannot run: under an
 * emulator or ThreadSanitizer. */
#ifndef STANDIN_CRITERION_H
#define STANDIN_CRITERION_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STANDIN_SKIPPED 77

void standin_add(const char *name, void (*test)(void));

#define Test(suite, name, ...)                                                                     \
    static void standin_##suite##_##name(void);                                                    \
    __attribute__((constructor)) static void standin_add_##suite##_##name(void) {                  \
        standin_add(#suite "::" #name, standin_##suite##_##name);                                  \
    }                                                                                              \
    static void standin_##suite##_##name(void)

#define STANDIN_END(code, ...)                                                                     \
    (fprintf(stderr, "%s:%d: ", __FILE__, __LINE__), fprintf(stderr, " " __VA_ARGS__), exit(code))
#define cr_assert_fail(...) STANDIN_END(1, __VA_ARGS__)
#define cr_skip_test(...) STANDIN_END(STANDIN_SKIPPED, __VA_ARGS__)
#define cr_assert(condition, ...) ((condition) ? (void)0 : cr_assert_fail(__VA_ARGS__))
#define cr_expect cr_assert
#define cr_log_info printf
#define cr_assert_str_eq(a, b, ...) cr_assert(strcmp(a, b) == 0, __VA_ARGS__)
#define cr_assert_eq(a, b, ...) cr_assert((a) == (b), __VA_ARGS__)

#endif
