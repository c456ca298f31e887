/* The line that defines the `_cuda` and `_workspace` calls of evaluation/api.h, for all types. They
 * need CUB and the host, so under NVRTC it defines nothing. */
#ifndef GPUK_METRICS_EVALUATION_KERNELS_CUH
#define GPUK_METRICS_EVALUATION_KERNELS_CUH

#ifdef __CUDACC_RTC__
#define GPUK_EVALUATION_KERNELS()
#else
#include "metrics/evaluation/check.h"
#include "metrics/evaluation/concordance.cuh"

#define GPUK_IMPL_EVALUATION_ON_CUDA(NAME)                                                         \
    extern "C" size_t gpuk_##NAME##_workspace(const gpuk_##NAME##_args *given) {                   \
        if (!given) return 0;                                                                      \
        gpuk_##NAME##_args args = *given;                                                          \
        gpuk_impl_carver carver = {};                                                              \
        if (gpuk_impl_check_##NAME(&args, true).code == GPUK_OK)                                   \
            gpuk_impl_##NAME##_plan<>(args, &carver);                                              \
        return (size_t)carver.bytes;                                                               \
    }                                                                                              \
    extern "C" gpuk_status gpuk_##NAME##_cuda(const gpuk_context *context,                         \
                                              const gpuk_##NAME##_args *given) {                   \
        GPUK_IMPL_REQUIRE(given, "args is NULL");                                                  \
        gpuk_##NAME##_args args = *given;                                                          \
        GPUK_IMPL_TRY(gpuk_impl_check_##NAME(&args, false));                                       \
        gpuk_impl_carver carver = gpuk_impl_workspace_carver(context);                             \
        gpuk_impl_##NAME##_plan<> plan(args, &carver);                                             \
        GPUK_IMPL_TRY(gpuk_impl_check_workspace(context, (size_t)carver.bytes));                   \
        return plan.enqueue(context);                                                              \
    }

#define GPUK_EVALUATION_KERNELS()                                                                  \
    GPUK_IMPL_EVALUATION_ON_CUDA(classes)                                                          \
    GPUK_IMPL_EVALUATION_ON_CUDA(probabilities)                                                    \
    GPUK_IMPL_EVALUATION_ON_CUDA(curves)                                                           \
    GPUK_IMPL_EVALUATION_ON_CUDA(delong)                                                           \
    GPUK_IMPL_EVALUATION_ON_CUDA(concordance)
#endif

#endif
