/* A C program that links the kernel sets named by its macros. It must start anywhere: without a
 * driver each call returns a status. */
#include "gpuk.h"

#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef SET_own
GPUK_DECLARE_CLASSIFICATION(f32_i16, float, short)
#endif

static bool has_gpu;

static void expect(gpuk_status status) {
    printf("%d %s\n", status.code, status.message);
    if (status.code != (has_gpu ? GPUK_OK : GPUK_NO_DEVICE) ||
        (has_gpu && cudaDeviceSynchronize() != cudaSuccess))
        exit(1);
}

int main(void) {
    static double unreachable[1 << 17];
    void *zeros = unreachable;
    has_gpu = cudaMalloc(&zeros, 2 * sizeof unreachable) == cudaSuccess &&
              cudaMemset(zeros, 0, sizeof unreachable) == cudaSuccess;
    if (!has_gpu) zeros = unreachable;
    void *out = (char *)zeros + 4096;
    const gpuk_context context = {.workspace = (char *)zeros + 8192,
                                  .workspace_bytes = sizeof unreachable};
#ifdef SET_network
    expect(gpuk_top_edges_cuda(&context, &(gpuk_top_edges_args){zeros, 3, out, 1}));
#endif
#ifdef SET_survival
    expect(gpuk_survival_jets_cuda(
        &context, &(gpuk_survival_jets_args){.rows = {.count = 1, .d = zeros}, .value = out}));
#endif
#ifdef SET_metrics
    expect(gpuk_regression_f32_cuda(
        &context, &(gpuk_regression_f32_args){
                      .predictions = zeros, .labels = zeros, .count = 4, .metrics = out}));
#endif
#ifdef SET_own
    expect(gpuk_confusion_f32_i16_cuda(
        &context, &(gpuk_confusion_f32_i16_args){
                      .scores = zeros, .labels = zeros, .count = 4, .metrics = out}));
#endif
#ifdef SET_bce
    expect(gpuk_bce_f32_cuda(
        &context,
        &(gpuk_bce_f32_args){.predictions = zeros, .labels = zeros, .positions = 4, .loss = out}));
#endif
#ifdef SET_aggregate
    expect(gpuk_moving_averages_cuda(
        &context, &(gpuk_moving_averages_args){.summaries = zeros, .averages = out}));
#endif
    (void)out;
    (void)context;
    (void)expect;
    return 0;
}
