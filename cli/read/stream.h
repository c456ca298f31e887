/* The bytes of a file or pipe, inflated if they are gzipped. */
#ifndef CLI_READ_STREAM_H
#define CLI_READ_STREAM_H

#include "scope.h"

typedef struct stream stream;

/* The owner frees it, and leaves the descriptor open. NULL after a failure. */
stream *open_stream(scope *owner, int descriptor, const char *path);
bool is_gzipped(const stream *in);
/* Returns how many bytes it gave, which are fewer than `bytes` only at the end or a failure. */
int64_t read_stream(stream *in, scope *s, char *to, int64_t bytes);

#endif
