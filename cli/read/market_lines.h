/* Parsing the entries of one passage of a Matrix Market file. Any thread may do it. */
#ifndef CLI_READ_MARKET_LINES_H
#define CLI_READ_MARKET_LINES_H

#include "read/market.h"

typedef struct entry_parser {
    passage text;
    int64_t entries; /* In the text. */
    /* Those that are nonzero and of a gene. A key is the cell, followed by the gene's bits. */
    int64_t count;
    buffer keys, values; /* uint64_t and double. */
} entry_parser;

bool parse_entries(const market *m, entry_parser *p);
/* A dense file's values get their keys only now, when it is known how many came before. */
void place_dense_values(const market *m, entry_parser *p, int64_t before);

#endif
