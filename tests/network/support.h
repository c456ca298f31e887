/* Simulated matrices, and calls that put their arrays where the back end computes. */
#ifndef NETWORK_SUPPORT_H
#define NETWORK_SUPPORT_H

#include "harness.h"
#include "oracle/network.h"

/* Genes of many kinds in turn: smooth, counts, mostly zero, signed, constant, a duplicate. Every
 * value is also a float. */
gpuk_matrix simulate(int genes, int cells, uint64_t seed);

/* A dense gene-major matrix of doubles in another layout and type, on a back end. */
gpuk_matrix convert(gpuk_backend backend, gpuk_matrix dense, gpuk_layout layout, bool as_float);

typedef struct binning {
    oracle_bins bins;
    const double *edges;
    const uint8_t *flags;
} binning;

/* The results come back to the host. */
binning discretize(gpuk_backend backend, gpuk_matrix matrix, gpuk_discretizer discretizer,
                   int bins);
double *network(gpuk_backend backend, const gpuk_context *context, gpuk_network_args args);

gpuk_binned binned_on(gpuk_backend backend, const oracle_bins *bins);

/* Which genes are not set aside. */
bool *kept_genes(const oracle_bins *bins, bool compat);

#endif
