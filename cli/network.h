/* From a dataset to a network and the edges that are to be written. */
#ifndef CLI_NETWORK_H
#define CLI_NETWORK_H

#include "dataset.h"
#include "options.h"

enum { SUMMARY_EDGES = 5 };

typedef struct network {
    const dataset *data;
    gpuk_context context;
    gpuk_network_args args; /* Its outputs are the results. */
    gpuk_network_report report;
} network;

/* Under MPI every rank calls this, and the results are on rank 0. */
void infer(network *net, const dataset *data, const options *chosen);

/* Fails with the library's message, in the file's own names. */
void check_status(const network *net, const options *chosen, gpuk_status status);

/* A stage of the library on one back end. */
#ifdef WITH_CUDA
#define ON(backend, call) ((backend) == GPUK_CUDA ? call##_cuda : call##_cpu)
#else
#define ON(backend, call) ((void)(backend), call##_cpu)
#endif

/* Each gene's edges, one more than it has bins, gene after gene. */
double *find_bin_edges(const network *net, const options *chosen);

/* Whether choosing the edges takes more than the library's top list. */
bool filters_need_weights(const options *chosen);
/* Leaves the chosen edges in args.top, and may spoil args.weights. `regulators` may be NULL. */
void filter_edges(network *net, const options *chosen, const bool *regulators);

/* The library's progress callback: a bar on standard error. */
bool show_progress(void *user, const char *stage, double share);
void clear_progress(void);

#endif
