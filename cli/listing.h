/* A user's table that names genes or cells in some of its columns. */
#ifndef CLI_LISTING_H
#define CLI_LISTING_H

#include "read/read.h"
#include "read/sheet.h"

typedef struct listing {
    const char *path;
    sheet rows; /* With the header, until `pass_header`. */
    name_index known;
    int64_t width;
    name_list titles;     /* [width]: the first row, were it a header. */
    bool may_have_header; /* No field of that row is a known name. */
    int64_t *matches;     /* [width]: the known names in each column. */
    bool has_index;       /* Column 1 is row numbers, which name nothing. */
    int64_t most_matches;
    name_list missing;
} listing;

listing *read_listing(const char *path, const name_list *known);
void pass_header(listing *l);

/* The first column from `from` on that holds known names and, if `is_title` is given, has such a
 * title; or -1. */
int64_t column_of_names(const listing *l, int64_t from, bool (*is_title)(const char *));

int64_t match(listing *l, const char *name); /* Its position, or -1. */
/* Lists the names that matched nothing: after `failure` as an error, or else as a warning. */
void finish_matching(const listing *l, reader *in, axis of, const char *failure);

static inline const char *noun_of(axis of) {
    return of == OF_GENES ? "gene" : "cell";
}

#endif
