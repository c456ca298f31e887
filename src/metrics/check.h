/* The metrics' arguments without their types, checked and with the defaults filled in. A
 * workspace may be sized before the arrays exist, which `sizes_only` allows. */
#ifndef GPUK_METRICS_CHECK_H
#define GPUK_METRICS_CHECK_H

#include "core/status.h"
#include "metrics/api.h"

#define GPUK_IMPL_MOST_SAMPLES (1LL << 48)

/* Every typed `_args` is laid out as one of these. */
typedef struct gpuk_impl_regression_args {
    GPUK_IMPL_REGRESSION_FIELDS(void, void)
} gpuk_impl_regression_args;

typedef struct gpuk_impl_confusion_args {
    GPUK_IMPL_CONFUSION_FIELDS(void, void)
} gpuk_impl_confusion_args;

typedef struct gpuk_impl_ranking_args {
    GPUK_IMPL_RANKING_FIELDS(void, void)
} gpuk_impl_ranking_args;

static inline gpuk_status gpuk_impl_check_samples(const char *name, const void *predictions,
                                                  const void *labels, int64_t count,
                                                  bool sizes_only) {
    GPUK_IMPL_REQUIRE(count >= 0 && count <= GPUK_IMPL_MOST_SAMPLES,
                      "count is %lld, which is not from 0 to 2^48", (long long)count);
    GPUK_IMPL_REQUIRE(predictions || count == 0 || sizes_only, "%s is NULL", name);
    GPUK_IMPL_REQUIRE(labels || count == 0 || sizes_only, "labels is NULL");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_read_columns(int64_t count, int64_t *columns) {
    if (*columns == 0) *columns = 1;
    GPUK_IMPL_REQUIRE(*columns > 0 && *columns <= 1 << 30,
                      "columns is %lld, which is not from 1 to 2^30", (long long)*columns);
    GPUK_IMPL_REQUIRE(count <= GPUK_IMPL_MOST_SAMPLES / *columns,
                      "count times columns is over 2^48");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_read_thresholds(bool given, int64_t *count) {
    if (*count == 0) *count = 1;
    GPUK_IMPL_REQUIRE(*count > 0 && *count <= GPUK_MAX_THRESHOLDS,
                      "threshold_count is %lld, which is not from 1 to %d", (long long)*count,
                      GPUK_MAX_THRESHOLDS);
    GPUK_IMPL_REQUIRE(given || *count == 1, "thresholds is NULL");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_read_regression(const void *typed, bool sizes_only,
                                                    gpuk_impl_regression_args *args) {
    GPUK_IMPL_REQUIRE(typed, "args is NULL");
    memcpy(args, typed, sizeof *args);
    GPUK_IMPL_TRY(gpuk_impl_check_samples("predictions", args->predictions, args->labels,
                                          args->count, sizes_only));
    GPUK_IMPL_TRY(gpuk_impl_read_columns(args->count, &args->columns));
    GPUK_IMPL_REQUIRE(args->state || !args->accumulate || sizes_only, "accumulate needs a state");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_read_confusion(const void *typed, bool sizes_only,
                                                   gpuk_impl_confusion_args *args) {
    GPUK_IMPL_REQUIRE(typed, "args is NULL");
    memcpy(args, typed, sizeof *args);
    GPUK_IMPL_TRY(
        gpuk_impl_check_samples("scores", args->scores, args->labels, args->count, sizes_only));
    GPUK_IMPL_TRY(
        gpuk_impl_read_thresholds(args->thresholds || sizes_only, &args->threshold_count));
    GPUK_IMPL_REQUIRE(args->state || !args->accumulate || sizes_only, "accumulate needs a state");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_read_ranking(const void *typed, bool sizes_only,
                                                 gpuk_impl_ranking_args *args) {
    GPUK_IMPL_REQUIRE(typed, "args is NULL");
    memcpy(args, typed, sizeof *args);
    return gpuk_impl_check_samples("scores", args->scores, args->labels, args->count, sizes_only);
}

#endif
