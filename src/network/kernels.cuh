/* The public network calls on the GPU. */
#ifndef GPUK_NETWORK_KERNELS_CUH
#define GPUK_NETWORK_KERNELS_CUH

#include "network/blocks.cuh"

#ifndef __CUDACC_RTC__
#include "core/choose.h"
#include "network/discretize.cuh"
#include "network/finish.cuh"
#include "network/scores.cuh"

GPUK_IMPL_ON_DEMAND static gpuk_status
gpuk_impl_run_on_cuda(const gpuk_context *context, bool select_device, gpuk_impl_stage *stage,
                      const void *args, gpuk_network_report *report) {
    const gpuk_impl_steps steps = {
        [](gpuk_impl_run *run, uint64_t bytes) -> void * {
            return gpuk_impl_cuda(run).allocate<char>((int64_t)bytes);
        },
        [](gpuk_impl_run *run, const void *array) { return gpuk_impl_cuda(run).on_device(array); },
        [](gpuk_impl_run *run, void *to, const void *from, uint64_t bytes) {
            return gpuk_impl_cuda(run).copy(to, from, bytes);
        },
        [](gpuk_impl_run *run, void *array, uint64_t bytes) {
            return gpuk_impl_cuda(run).fill(array, 0, bytes);
        },
        [](gpuk_impl_run *run, void *result, uint64_t bytes) {
            gpuk_impl_cuda(run).touch_ahead(result, bytes);
        },
        gpuk_impl_discretize_on_cuda<>,
        gpuk_impl_write_ids_on_cuda<>,
        gpuk_impl_score_on_cuda<>,
        gpuk_impl_fit_on_cuda<>,
        gpuk_impl_weigh_on_cuda<>,
        gpuk_impl_histogram_on_cuda<>,
        gpuk_impl_share_on_cuda<>,
        gpuk_impl_collect_on_cuda<>};
    double clock = gpuk_impl_now(), start_up = 0;
    gpuk_impl_cuda_call call;
    call.begin(context, select_device);
    gpuk_impl_lap(&clock, &start_up);
    gpuk_network_report made = gpuk_impl_run_stage(&call, &call.device, &steps, stage, args);
    const gpuk_status status = call.end();
    gpuk_impl_lap(&clock, &made.seconds.compute);
    made.seconds.start_up = start_up;
    gpuk_impl_explain(&made.choice, GPUK_CUDA, "it was asked for", "");
    if (report) *report = made;
    return status;
}

#define GPUK_IMPL_STAGE_CALL(NAME)                                                                 \
    extern "C" gpuk_status gpuk_##NAME##_cuda(const gpuk_context *context,                         \
                                              const gpuk_##NAME##_args *args) {                    \
        return gpuk_impl_run_on_cuda(context, false, gpuk_impl_##NAME##_stage, args, nullptr);     \
    }

/* Defines every network call that ends in _cuda, for all input types. */
#define GPUK_NETWORK_KERNELS()                                                                     \
    extern "C" gpuk_status gpuk_network_cuda(const gpuk_context *context,                          \
                                             const gpuk_network_args *args) {                      \
        return gpuk_impl_run_on_cuda(context, false, gpuk_impl_network_stage, args,                \
                                     args ? args->report : nullptr);                               \
    }                                                                                              \
    extern "C" gpuk_status gpuk_impl_network_on_device(const gpuk_context *context,                \
                                                       const void *args) {                         \
        return gpuk_impl_run_on_cuda(context, true, gpuk_impl_network_stage, args,                 \
                                     ((const gpuk_network_args *)args)->report);                   \
    }                                                                                              \
    GPUK_IMPL_STAGE_CALL(discretize)                                                               \
    GPUK_IMPL_STAGE_CALL(joint_counts)                                                             \
    GPUK_IMPL_STAGE_CALL(information)                                                              \
    GPUK_IMPL_STAGE_CALL(puc)                                                                      \
    GPUK_IMPL_STAGE_CALL(weigh)                                                                    \
    GPUK_IMPL_STAGE_CALL(top_edges)

#endif
#endif
