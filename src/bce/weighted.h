/* The options of gpuk_weighted_bce, on either back end. */
#ifndef GPUK_BCE_WEIGHTED_H
#define GPUK_BCE_WEIGHTED_H

#include "bce/api.h"
#include "bce/entry.h"

GPUK_IMPL_INLINE double gpuk_impl_bce_option(gpuk_array option, int64_t i, double otherwise) {
    return option.values ? gpuk_impl_element(option, i) : otherwise;
}

GPUK_IMPL_INLINE gpuk_impl_bce_weight gpuk_impl_bce_weight_in(const gpuk_weighted_bce_args *args,
                                                              int64_t h) {
    return gpuk_impl_bce_weigh(gpuk_impl_bce_option(args->weights, h, 1), args->kendall,
                               args->kendall ? gpuk_impl_element(args->log_sigma, h) : 0);
}

/* From the slope of an entry of horizon h, which has `count` labels, to its gradient. */
GPUK_IMPL_INLINE double gpuk_impl_bce_scale_in(const gpuk_weighted_bce_args *args, int64_t h,
                                               int64_t count) {
    if (args->unreduced_gradient) return 1;
    return gpuk_impl_bce_weight_in(args, h).factor / (double)GPUK_IMPL_MAX(count, 1);
}

/* An entry's loss is `factor` times the plain loss for `label`. */
typedef struct gpuk_impl_bce_target {
    double label, factor;
} gpuk_impl_bce_target;

/* The terms w y log p and (1 - y) log(1 - p) are those of the label w y / (w y + 1 - y), times that
 * divisor. A bad weight makes the label invalid. */
GPUK_IMPL_INLINE gpuk_impl_bce_target gpuk_impl_bce_target_of(const gpuk_weighted_bce_args *args,
                                                              double y, int64_t position,
                                                              int64_t h) {
    const int64_t at = args->weight_each_entry ? position * args->horizons + h : position;
    const double weight = gpuk_impl_bce_option(args->sample_weights, at, 1);
    const double pos_weight = gpuk_impl_bce_option(args->pos_weight, h, 1);
    gpuk_impl_bce_target target = {y, weight};
    if (!(y >= 0 && y <= 1)) return target;
    if (!gpuk_impl_is_weight(weight) || !gpuk_impl_is_weight(pos_weight)) {
        target.label = -1;
    } else if (y > 0 && pos_weight != 1) {
        const double whole = gpuk_impl_mul(pos_weight, y) + (1 - y);
        target.factor *= whole;
        if (y < 1) target.label = pos_weight * y / whole;
    }
    return target;
}

/* Results are doubles if the predictions are, and otherwise floats. */
GPUK_IMPL_INLINE void gpuk_impl_bce_put(const gpuk_weighted_bce_args *args, void *array, int64_t i,
                                        double value) {
    if (!array) return;
    if (args->predictions.type == GPUK_FLOAT64)
        ((double *)array)[i] = value;
    else
        ((float *)array)[i] = (float)value;
}

/* Writes a horizon's results, and returns what it adds to the totals. */
GPUK_IMPL_INLINE gpuk_impl_bce_sums gpuk_impl_bce_put_horizon(const gpuk_weighted_bce_args *args,
                                                              int64_t h, gpuk_impl_bce_sums sums) {
    const gpuk_impl_bce_horizon horizon =
        gpuk_impl_bce_of_horizon(sums, gpuk_impl_bce_weight_in(args, h), args->kendall);
    gpuk_impl_bce_put(args, args->means, h, horizon.mean);
    gpuk_impl_bce_put(args, args->log_sigma_gradient, h, horizon.log_sigma_slope);
    if (args->counts) args->counts[h] = sums.count;
    sums.loss = horizon.loss;
    return sums;
}

GPUK_IMPL_INLINE void gpuk_impl_bce_put_totals(const gpuk_weighted_bce_args *args,
                                               gpuk_impl_bce_sums total) {
    gpuk_impl_bce_put(args, args->loss, 0, total.loss);
    if (args->total_count) *args->total_count = total.count;
    if (args->invalid_count) *args->invalid_count = total.invalid;
}

#endif
