/* Bytes that wait to be read again, in memory or in a temporary file that has no name. */
#ifndef CLI_READ_STASH_H
#define CLI_READ_STASH_H

#include "scope.h"

typedef struct stash stash;

typedef struct parcel {
    char *memory; /* NULL if it is in the file. */
    int64_t place;
} parcel;

typedef struct span {
    const void *bytes;
    int64_t size;
} span;

/* With `on_disk`, all but the first megabytes go to TMPDIR, while that has room. */
stash *open_stash(scope *owner, bool on_disk);

/* Any thread may call these three; `s` gets the failure. The stash frees what is not dropped. */
bool stash_spans(stash *in, scope *s, const span *spans, size_t count, parcel *made);
bool read_parcel(const stash *in, scope *s, const parcel *from, int64_t start, int64_t size,
                 void *to);
void drop_parcel(stash *in, parcel *unwanted);

/* Hands the memory of dropped parcels back to the system. */
void return_memory(void);

/* Rewrites doubles as floats if that loses nothing. Returns the size of each. */
int64_t narrow_values(double *values, int64_t count);
/* Rewrites floats as doubles, for which there must be room. */
void widen_values(void *values, int64_t count);

#endif
