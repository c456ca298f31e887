/* What the benchmarks share: median times, the GPU's copy rate, and the line that they print.
 * Any failure ends the program with a message. */
#ifndef TIMING_H
#define TIMING_H

#include "gpuk.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MOST_RUNS = 101 };

/* The work to time: usually one gpuk call. */
typedef gpuk_status timed_call(const gpuk_context *context, const void *args);

static inline void require(bool condition, const char *otherwise) {
    if (condition) return;
    fprintf(stderr, "benchmark failed: %s\n", otherwise);
    exit(1);
}

static inline void require_ok(gpuk_status status) {
    require(status.code == GPUK_OK, status.message);
}

static inline void *host_array(size_t bytes) {
    void *array = calloc(bytes + !bytes, 1);
    require(array, "out of memory");
    return array;
}

/* `bytes` is the least that the job must move, or 0. */
static inline void print_timing(const char *job, gpuk_backend backend, double seconds,
                                double bytes) {
    printf("{\"job\": \"%s\", \"backend\": \"%s\", \"seconds\": %.4g, \"bytes\": %.0f}\n", job,
           backend == GPUK_CUDA ? "cuda" : "cpu", seconds, bytes);
    fflush(stdout);
}

static inline int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The median of `runs` results of `measure`, after one that warms up. */
static inline double median_of(double (*measure)(const gpuk_context *, timed_call *, const void *),
                               const gpuk_context *context, timed_call *call, const void *args,
                               int runs) {
    double seconds[MOST_RUNS + 1];
    require(runs >= 1 && runs <= MOST_RUNS, "the number of runs is out of range");
    for (int run = 0; run <= runs; run++) seconds[run] = measure(context, call, args);
    qsort(seconds + 1, (size_t)runs, sizeof *seconds, by_value);
    return seconds[1 + runs / 2];
}

static inline double once_on_cpu(const gpuk_context *context, timed_call *call, const void *args) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    require_ok(call(context, args));
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (double)(end.tv_sec - start.tv_sec) + 1e-9 * (double)(end.tv_nsec - start.tv_nsec);
}

/* Median seconds by the wall clock. */
static inline double time_on_cpu(const gpuk_context *context, timed_call *call, const void *args,
                                 int runs) {
    return median_of(once_on_cpu, context, call, args, runs);
}

#ifdef WITH_CUDA
#include <cuda_runtime_api.h>

static inline void require_cuda(cudaError_t error) {
    require(error == cudaSuccess, cudaGetErrorString(error));
}

/* Says so if there is none. */
static inline bool has_gpu(void) {
    const cudaError_t error = cudaFree(NULL);
    if (error != cudaSuccess) fprintf(stderr, "skipped the GPU: %s\n", cudaGetErrorString(error));
    return error == cudaSuccess;
}

/* Copies between any two kinds of memory, with the GPU idle before and after. */
static inline void copy_bytes(void *to, const void *from, size_t bytes) {
    require_cuda(cudaDeviceSynchronize());
    require_cuda(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
    require_cuda(cudaDeviceSynchronize());
}

/* Device memory: a copy of `host`, or uninitialised if that is NULL. */
static inline void *device_array(const void *host, size_t bytes) {
    void *array = NULL;
    require_cuda(cudaMalloc(&array, bytes + !bytes));
    if (host) copy_bytes(array, host, bytes);
    return array;
}

/* A context with a workspace, and a stream that a graph can capture. */
static inline gpuk_context device_context(size_t workspace_bytes) {
    gpuk_context context = {.workspace = device_array(NULL, workspace_bytes),
                            .workspace_bytes = workspace_bytes};
    require_cuda(cudaStreamCreate(&context.stream));
    return context;
}

static inline double once_on_stream(const gpuk_context *context, timed_call *call,
                                    const void *args) {
    cudaEvent_t start, end;
    float milliseconds = 0;
    require_cuda(cudaEventCreate(&start));
    require_cuda(cudaEventCreate(&end));
    require_ok(call(context, args)); /* Keeps the GPU busy while the timed call is enqueued. */
    require_cuda(cudaEventRecord(start, context->stream));
    require_ok(call(context, args));
    require_cuda(cudaEventRecord(end, context->stream));
    require_cuda(cudaEventSynchronize(end));
    require_cuda(cudaEventElapsedTime(&milliseconds, start, end));
    require_cuda(cudaEventDestroy(start));
    require_cuda(cudaEventDestroy(end));
    return 1e-3 * milliseconds;
}

/* Median seconds between events on the context's stream. The data should be larger than L2. */
static inline double time_on_stream(const gpuk_context *context, timed_call *call, const void *args,
                                    int runs) {
    return median_of(once_on_stream, context, call, args, runs);
}

static inline gpuk_status replay_graph(const gpuk_context *context, const void *graph) {
    require_cuda(cudaGraphLaunch(*(const cudaGraphExec_t *)graph, context->stream));
    return (gpuk_status){.code = GPUK_OK};
}

/* Median seconds of one call, in a graph of `calls` in a row. `nodes`, unless NULL, gets the number
 * of kernels, copies and fills that a call makes. */
static inline double time_in_graph(const gpuk_context *context, timed_call *call, const void *args,
                                   int calls, int *nodes) {
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    size_t all_nodes = 0;
    require_cuda(cudaStreamBeginCapture(context->stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < calls; i++) require_ok(call(context, args));
    require_cuda(cudaStreamEndCapture(context->stream, &graph));
    require_cuda(cudaGraphGetNodes(graph, NULL, &all_nodes));
    require_cuda(cudaGraphInstantiateWithFlags(&ready, graph, 0));
    const double seconds = time_on_stream(context, replay_graph, &ready, 21);
    require_cuda(cudaGraphExecDestroy(ready));
    require_cuda(cudaGraphDestroy(graph));
    if (nodes) *nodes = (int)all_nodes / calls;
    return seconds / calls;
}

enum { COPIED_BYTES = 1 << 30 };

static inline gpuk_status copy_half(const gpuk_context *context, const void *array) {
    require_cuda(cudaMemcpyAsync((char *)array + COPIED_BYTES, array, COPIED_BYTES,
                                 cudaMemcpyDeviceToDevice, context->stream));
    return (gpuk_status){.code = GPUK_OK};
}

/* Bytes read and written a second by a copy on the device. Also prints it, as the job "copy". */
static inline double copy_rate(const gpuk_context *context) {
    void *array = device_array(NULL, 2 * (size_t)COPIED_BYTES);
    require_cuda(cudaMemset(array, 1, COPIED_BYTES));
    const double seconds = time_on_stream(context, copy_half, array, 11);
    require_cuda(cudaFree(array));
    print_timing("copy", GPUK_CUDA, seconds, 2.0 * COPIED_BYTES);
    return 2.0 * COPIED_BYTES / seconds;
}
#endif

#endif
