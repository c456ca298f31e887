/* Lists of gene or cell names, and finding a name in one. */
#ifndef CLI_NAMES_H
#define CLI_NAMES_H

#include "support.h"

typedef struct name_list {
    int64_t count;
    char *pool;
    int64_t *starts;
    int64_t pool_used, pool_capacity, starts_capacity;
} name_list;

static inline const char *name_at(const name_list *names, int64_t index) {
    return names->pool + names->starts[index];
}

/* Control characters become spaces, so that a name fits one field of one line. */
void add_name(name_list *names, const char *name, size_t length);
void push_name(name_list *names, const char *name); /* The whole string. */
void add_number(name_list *names, int64_t number);
name_list numbered_names(int64_t count);

/* The first few names, with commas between them, for a message. */
const char *first_names(const name_list *names);

typedef struct name_index {
    const name_list *names;
    bool any_case;
    int32_t *slots; /* One more than a position in `names`, or 0. */
    uint64_t mask;
} name_index;

name_index index_names(const name_list *names, bool any_case);
/* The first position of `name`, or -1. */
int64_t find_name(const name_index *index, const char *name);

/* Repeats of A become and so on, as in scanpy, with a warning about `path`. */
void make_names_unique(name_list *names, const char *path);

#endif
