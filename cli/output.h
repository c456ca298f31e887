/* Output files. Each is written under a temporary name, and all take their own names at the end,
 * so a run that stops early leaves older results whole. Pipes and devices are written directly. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include "support.h"

typedef struct output output;

/* Fails now if `path` cannot be written or is planned already. NULL gives NULL, and "-" is
 * standard output. */
output *plan_output(const char *path);
bool is_stream(const char *path); /* A pipe, a device or an open descriptor. */
bool uses_standard_output(void);
/* Fails if a planned output would replace this file. */
void protect_input(const char *path);

void put_bytes(output *out, const void *bytes, size_t count);
void put(output *out, const char *string);
PRINTF(2) void put_format(output *out, const char *format, ...);
void put_number(output *out, double value); /* With digits that read back as the same value. */

typedef enum quoting { QUOTE_TSV, QUOTE_JSON, QUOTE_XML, QUOTE_DOT } quoting;
/* A held copy of `string` that is one value in that format, with its quotes. */
char *quoted(const char *string, quoting style);

void commit_outputs(void);
void discard_outputs(void); /* Safe in a signal handler. */

#endif
