/* Messages, memory and time. Every fault ends the run, so no caller checks for one. */
#ifndef CLI_SUPPORT_H
#define CLI_SUPPORT_H

#include "gpuk.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define NORETURN __attribute__((noreturn))
#define NOT_NULL __attribute__((returns_nonnull))
#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))

enum { EXIT_FAULT = 1, EXIT_USAGE = 2 };

/* Ends the run with one line. The program that links these files defines it. */
NORETURN void stop(int status, const char *message);

NORETURN PRINTF(1) void fail(const char *format, ...);
NORETURN PRINTF(1) void fail_usage(const char *format, ...);
PRINTF(1) void warn(const char *format, ...);
extern bool warnings_are_off;

/* Anything held is disposed of by `release`, or at last by `release_all`. */
void *hold(void *thing, void (*dispose)(void *));
void release(const void *thing);
void release_all(void);

/* No single array may pass this many bytes. It is the machine's memory unless it was set. */
extern uint64_t memory_cap;
uint64_t host_memory(void);
/* Fails, naming `what`, unless `count` items of `size` bytes can fit. */
void require_memory(const char *what, int64_t count, size_t size);

void *allocate(int64_t count, size_t size); /* Zeroed and held. */
#define NEW(type, count) ((type *)allocate(count, sizeof(type)))

/* Makes room for `count` items in a held array or NULL. */
void *grow(void *array, int64_t *capacity, int64_t count, size_t size);
#define GROW(array, capacity, count) ((array) = grow(array, &(capacity), count, sizeof *(array)))

/* Like sprintf and vsprintf, into a held string. */
NOT_NULL PRINTF(1) char *text(const char *format, ...);
NOT_NULL char *text_from(const char *format, va_list arguments);
bool ends_with(const char *string, const char *end);
NOT_NULL char *stem_of(const char *path); /* A held copy without the suffix. */

double now(void);

#endif
