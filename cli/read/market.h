/* The parts of the Matrix Market reader: finding the files, their names, and the entries. */
#ifndef CLI_READ_MARKET_H
#define CLI_READ_MARKET_H

#include "read/format.h"

/* The one matrix in a folder or its subfolder, or NULL. */
const char *find_matrix_file(input *in, const char *folder);
/* The file of names that goes with a matrix, or NULL if there is none. */
const char *find_name_file(input *in, const char *matrix, axis of);

typedef struct market {
    input *in;
    source *file;
    bool is_dense, is_pattern;
    int64_t rows, columns, entries; /* As declared. */
    int gene_bits;                  /* Enough for any gene's number. */
    bool cells_are_rows;
    const int32_t *places; /* Of each feature among the genes, or -1; NULL keeps all. */
} market;

/* Sets the input's shape and names, and the last two fields. */
bool read_market_names(market *m, const char *features, const char *barcodes);
bool read_market_entries(const market *m);

#endif
