/* The command line. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "dataset.h"
#include "output.h"

enum { FORMAT_TSV, FORMAT_NPY, FORMAT_GRAPHML, FORMAT_DOT, NOT_GIVEN = -1 };

/* A count of 0, a NULL path and a NaN mean that the flag was not given. */
typedef struct options {
    read_options input;
    const char *genes, *cells;
    int64_t min_cells, top_variable;

    int method, discretizer, estimator; /* The library's enums. */
    int64_t bins;
    double base;
    bool compat;

    const char *outfile, *regulators;
    int format;
    int64_t top, top_per_gene;
    double min_weight;
    bool pairs_once, header;
    const char *report, *truth, *dump_bins, *dump_mi, *dump_puc;

    int backend, bb_backend;
    int64_t threads, device, memory_limit;
    bool quiet, verbose, help, version;
} options;

options parse_options(int count, char **arguments);
void print_help(void);
void put_options_as_json(output *out, const options *chosen);

extern const char *const method_names[], *const backend_names[];

#endif
