/* Scores lines of `label prediction`: metrics regression|classification [FILE]
 * It uses the GPU if it was built with CUDA and finds one.
 * cc -O2 -D_GNU_SOURCE -I. examples/metrics.c -lm -pthread */
#define GPUK_IMPLEMENTATION
#include "gpuk.h"

#include "metrics_io.h"

#ifdef WITH_CUDA
#include <cuda_runtime_api.h>
#endif

typedef struct results {
    gpuk_regression_state regression;
    gpuk_confusion_state confusion;
    gpuk_ranking_metrics ranking;
} results;

/* The arguments of the three calls, for labels that are followed by their predictions. */
typedef struct calls {
    gpuk_regression_f64_args regression;
    gpuk_confusion_f64_args confusion;
    gpuk_ranking_f64_args ranking;
} calls;

static calls calls_for(const double *labels, int64_t count, results *out) {
    const double *predictions = labels + count;
    return (calls){
        {.predictions = predictions, .labels = labels, .count = count, .state = &out->regression},
        {.scores = predictions, .labels = labels, .count = count, .state = &out->confusion},
        {.scores = predictions, .labels = labels, .count = count, .metrics = &out->ranking}};
}

static void score_on_cpu(const double *columns, int64_t count, bool classes, results *out) {
    const calls args = calls_for(columns, count, out);
    or_exit(classes ? gpuk_confusion_f64_cpu(NULL, &args.confusion)
                    : gpuk_regression_f64_cpu(NULL, &args.regression));
    if (classes) or_exit(gpuk_ranking_f64_cpu(NULL, &args.ranking));
}

#ifdef WITH_CUDA
static void cuda_or_exit(cudaError_t error) {
    if (error == cudaSuccess) return;
    fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(error));
    exit(1);
}

static size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

/* Returns false without a GPU. */
static bool score_on_gpu(const double *columns, int64_t count, bool classes, results *out) {
    if (cudaFree(NULL) != cudaSuccess) return false;
    const size_t bytes = 2 * (size_t)count * sizeof *columns;
    void *samples, *scored;
    cuda_or_exit(cudaMalloc(&samples, bytes));
    cuda_or_exit(cudaMalloc(&scored, sizeof *out));
    cuda_or_exit(cudaMemset(scored, 0, sizeof *out));
    cuda_or_exit(cudaMemcpy(samples, columns, bytes, cudaMemcpyHostToDevice));

    const calls args = calls_for(samples, count, scored);
    gpuk_context context = {.workspace_bytes =
                                classes ? larger(gpuk_confusion_f64_workspace(&args.confusion),
                                                 gpuk_ranking_f64_workspace(&args.ranking))
                                        : gpuk_regression_f64_workspace(&args.regression)};
    cuda_or_exit(cudaMalloc(&context.workspace, context.workspace_bytes));
    or_exit(classes ? gpuk_confusion_f64_cuda(&context, &args.confusion)
                    : gpuk_regression_f64_cuda(&context, &args.regression));
    if (classes) or_exit(gpuk_ranking_f64_cuda(&context, &args.ranking));

    cuda_or_exit(cudaMemcpy(out, scored, sizeof *out, cudaMemcpyDeviceToHost));
    cudaFree(context.workspace);
    cudaFree(scored);
    cudaFree(samples);
    return true;
}
#else
#define score_on_gpu(...) false
#endif

int main(int argc, char **argv) {
    table samples;
    const bool classes = read_samples(argc, argv, &samples);
    const int64_t count = samples.rows;
    double *columns = table_resize(&samples, NULL, 2 * count, sizeof *columns);
    for (int64_t i = 0; i < 2 * count; i++) columns[i % 2 * count + i / 2] = samples.values[i];

    results out = {0};
    if (!score_on_gpu(columns, count, classes, &out)) score_on_cpu(columns, count, classes, &out);
    if (classes) {
        print_confusion(&out.confusion);
        print_metric("roc_auc", out.ranking.roc_auc);
        print_metric("average_precision", out.ranking.average_precision);
    } else {
        print_regression(&out.regression);
    }
    free(columns);
    table_free(&samples);
    return 0;
}
