/* Gene networks by their definitions: slow, plain, and sharing no code with the library. */
#ifndef ORACLE_NETWORK_H
#define ORACLE_NETWORK_H

#include <stdbool.h>
#include <stdint.h>

/* The full scan over `values` distinct values, in the layout of FastPIDC's kernel. */
void oracle_scan(int values, const double *ends, const double *lengths, double *best, int *last);

/* Each writes a gene's edges and returns its number of bins. */
int oracle_blocks(const double *row, int cells, double *edges);
int oracle_uniform_width(const double *row, int cells, int bins, double *edges);
int oracle_uniform_count(const double *row, int cells, int bins, double *edges);

int oracle_bin(double value, const double *edges, int bins);

typedef struct oracle_bins {
    int genes, cells;
    const uint16_t *ids;
    const int32_t *bin_counts;
} oracle_bins;

/* s(x, z, v) in bits for every bin v of z. Returns their sum, the MI. */
double oracle_specific(const oracle_bins *bins, int x, int z, double *specific);

/* D(x, z) for every x, over the genes that are kept. */
void oracle_unique(const oracle_bins *bins, const bool *kept, int z, double *unique);

/* Each writes [genes][genes], with zeros for the genes that are not kept. */
void oracle_mi(const oracle_bins *bins, const bool *kept, double *mi);
void oracle_puc(const oracle_bins *bins, const bool *kept, double *puc);
void oracle_clr(const double *scores, int genes, const bool *kept, double *weights);
void oracle_pidc(const double *scores, int genes, const bool *kept, bool compat, double *weights);

/* In rising order; the caller frees it. */
double *oracle_sorted_copy(const double *row, int cells);

#endif
