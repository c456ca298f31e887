/* Reading a file or pipe, gzipped or not, as lines or as bytes. */
#ifndef CLI_SOURCE_H
#define CLI_SOURCE_H

#include "support.h"

typedef struct source {
    const char *path;
    int64_t line; /* The number of the last line given, from 1. */
    int descriptor;
    void *gzip;
    char *buffer;
    int64_t start, end, capacity; /* The unread bytes are from `start` to `end`. */
    bool ended, after_return;
} source;

/* "-" is standard input. `release` closes it. */
source *open_source(const char *path);

/* Whether the unread bytes begin with `magic`. */
bool source_starts_with(const source *in, const char *magic);
/* Whether the bytes are those of a regular file as it is on disk. */
bool source_is_plain_file(const source *in);

/* Fails if the file ends first. */
void read_bytes(source *in, void *to, int64_t bytes);

/* The next line without its ending or a byte order mark, or NULL. The caller may change it, and
 * it lasts until the next call. */
char *next_line(source *in);

/* The same, past any blank lines. */
char *next_filled_line(source *in);

/* Fails with a message about the last line given. */
#define FAIL_AT(in, format, ...)                                                                   \
    fail("%s, line %" PRId64 ": " format, (in)->path, (in)->line, __VA_ARGS__)

#endif
