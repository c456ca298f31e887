/* Choosing genes and cells by name and by expression. */
#ifndef CLI_CHOOSE_H
#define CLI_CHOOSE_H

#include "options.h"

/* Looks up a file's names among the genes or cells, and remembers those that match nothing. */
typedef struct matcher {
    const char *path, *noun;
    name_index exact;
    name_list missing;
} matcher;

matcher start_matching(const char *path, const char *noun, const name_list *names);
int64_t match(matcher *m, const char *name); /* Its position, or -1. */
/* Lists the names that matched nothing: after `failure` as an error, or else as a warning. */
void finish_matching(const matcher *m, const char *failure);

/* Marks the `names` that a file lists, one a line, in its first column or in its only row. */
bool *read_name_list(const char *path, const char *noun, const name_list *names);

/* Applies --cells, --genes, --min-cells and --top-variable, in that order. */
void choose_data(dataset *data, const options *chosen);

#endif
