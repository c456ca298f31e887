/* Lists of genes or cells, and of known edges. Their columns are chosen by their titles, or else
 * by which ones hold the input's names. */
#ifndef CLI_LISTS_H
#define CLI_LISTS_H

#include "read/read.h"

/* Marks the `names` that a file lists, in a column or in its only row. */
uint8_t *read_name_list(reader *in, const char *path, axis of, const name_list *names);

/* The pairs of different `genes` that a file lists. An edge weighs 1. DREAM's and GeneNetWeaver's
 * gold standards also list the other pairs, with a 0 after them. */
gpuk_edge *read_pairs(reader *in, const char *path, const name_list *genes, int64_t *count);

#endif
