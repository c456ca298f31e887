/* The checks that every type and back end makes. */
#ifndef GPUK_BCE_CHECK_H
#define GPUK_BCE_CHECK_H

#include "bce/api.h"
#include "core/status.h"

typedef GPUK_IMPL_BCE_ARGS(void, void) gpuk_impl_bce_args;

/* Copies the arguments of any type into `args`, and checks the shape. */
static inline gpuk_status gpuk_impl_bce_check_shape(const void *given, gpuk_impl_bce_args *args) {
    memset(args, 0, sizeof *args);
    GPUK_IMPL_REQUIRE(given, "args is NULL");
    memcpy(args, given, sizeof *args);
    if (args->horizons == 0) args->horizons = 1;
    GPUK_IMPL_REQUIRE(args->horizons > 0 && args->horizons <= GPUK_MAX_HORIZONS,
                      "horizons is %lld, not 1 to 2^30", (long long)args->horizons);
    GPUK_IMPL_REQUIRE(args->positions >= 0 && args->positions <= (1LL << 40) / args->horizons,
                      "positions is %lld, which is negative or makes more than 2^40 entries",
                      (long long)args->positions);
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_bce_check(const void *given, gpuk_impl_bce_args *args) {
    GPUK_IMPL_TRY(gpuk_impl_bce_check_shape(given, args));
    GPUK_IMPL_REQUIRE(args->predictions || args->positions == 0, "predictions is NULL");
    GPUK_IMPL_REQUIRE(args->labels || args->positions == 0, "labels is NULL");
    GPUK_IMPL_REQUIRE(args->log_sigma || !args->kendall, "kendall needs log_sigma");
    return gpuk_impl_ok();
}

#endif
