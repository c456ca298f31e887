/* The public calls of evaluation/api.h on the CPU. */
#ifndef GPUK_METRICS_EVALUATION_CPU_H
#define GPUK_METRICS_EVALUATION_CPU_H

#include "metrics/evaluation/check.h"
#include "metrics/evaluation/cpu_sorted.h"

#define GPUK_IMPL_EVALUATION_ON_CPU(NAME)                                                          \
    GPUK_API gpuk_status gpuk_##NAME##_cpu(const gpuk_context *context,                            \
                                           const gpuk_##NAME##_args *given) {                      \
        GPUK_IMPL_REQUIRE(given, "args is NULL");                                                  \
        gpuk_##NAME##_args args = *given;                                                          \
        GPUK_IMPL_TRY(gpuk_impl_check_##NAME(&args, false));                                       \
        gpuk_impl_call call;                                                                       \
        if (gpuk_impl_begin(&call, context)) gpuk_impl_##NAME##_on_cpu(&call, &args);              \
        return gpuk_impl_end(&call);                                                               \
    }

GPUK_IMPL_EVALUATION_ON_CPU(classes)
GPUK_IMPL_EVALUATION_ON_CPU(probabilities)
GPUK_IMPL_EVALUATION_ON_CPU(curves)
GPUK_IMPL_EVALUATION_ON_CPU(delong)
GPUK_IMPL_EVALUATION_ON_CPU(concordance)

#endif
