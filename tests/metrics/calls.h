/* Calling the metrics on either back end. */
#ifndef METRICS_CALLS_H
#define METRICS_CALLS_H

#include "metrics/checks.h"

#ifdef WITH_CUDA
#define WORKSPACE(backend, call, args) ((backend) == GPUK_CUDA ? call##_workspace(args) : 0)
#else
#define WORKSPACE(backend, call, args) 0
#endif

/* Makes a call that must succeed, in a workspace of just the size that it asks for. */
#define CALL(backend, call, ...)                                                                   \
    do {                                                                                           \
        const call##_args args_ = {__VA_ARGS__};                                                   \
        gpuk_context context_ = {.workspace_bytes = WORKSPACE(backend, call, &args_)};             \
        context_.workspace = new_on(backend, context_.workspace_bytes);                            \
        EXPECT_OK(ON(backend, call)(&context_, &args_));                                           \
    } while (0)

static inline oracle_values doubles(const double *values) {
    return (oracle_values){.f64 = values, .stride = 1};
}

#endif
