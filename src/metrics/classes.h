/* The classification and ranking math that every back end shares. */
#ifndef GPUK_METRICS_CLASSES_H
#define GPUK_METRICS_CLASSES_H

#include "core/math.h"
#include "metrics/api.h"

/* What a sample is. The first two are its label. */
enum { GPUK_IMPL_CLASS_0, GPUK_IMPL_CLASS_1, GPUK_IMPL_CLASS_INVALID, GPUK_IMPL_CLASS_MASKED };

/* A macro, so that the GPU compares floats as floats. It has no branch, so loops vectorise. */
#define GPUK_IMPL_CLASS_OF(score, label)                                                           \
    ((((label) == 1) & ((score) == (score))) + 3 * ((label) != (label)) +                          \
     2 * (((label) == (label)) & (((score) != (score)) | (((label) != 0) & ((label) != 1)))))

/* Samples by class. */
typedef struct gpuk_impl_census {
    int64_t of[3];
} gpuk_impl_census;

GPUK_IMPL_INLINE gpuk_impl_census gpuk_impl_add_censuses(gpuk_impl_census a, gpuk_impl_census b) {
    const gpuk_impl_census sum = {{a.of[0] + b.of[0], a.of[1] + b.of[1], a.of[2] + b.of[2]}};
    return sum;
}

GPUK_IMPL_INLINE double gpuk_impl_threshold_at(const double *thresholds, int64_t i) {
    return thresholds ? thresholds[i] : 0.5;
}

/* Thresholds sort by this, which puts NaN, that no score exceeds, last. */
GPUK_IMPL_INLINE uint64_t gpuk_impl_threshold_key(double threshold) {
    return threshold == threshold ? gpuk_impl_order_key(threshold) : ~0ULL;
}

/* `above` are the samples over the threshold, out of `all`. */
GPUK_IMPL_INLINE gpuk_confusion_state gpuk_impl_confusion_at(double threshold,
                                                             gpuk_impl_census above,
                                                             gpuk_impl_census all) {
    const gpuk_confusion_state state = {above.of[1], above.of[0], all.of[1] - above.of[1],
                                        all.of[0] - above.of[0], all.of[2]};
    const gpuk_confusion_state invalid = {0, 0, 0, 0, all.of[0] + all.of[1] + all.of[2]};
    return threshold == threshold ? state : invalid;
}

GPUK_IMPL_INLINE gpuk_confusion_state gpuk_impl_merge_confusion(gpuk_confusion_state a,
                                                                gpuk_confusion_state b) {
    const gpuk_confusion_state sum = {a.tp + b.tp, a.fp + b.fp, a.fn + b.fn, a.tn + b.tn,
                                      a.invalid_count + b.invalid_count};
    return sum;
}

GPUK_IMPL_INLINE double gpuk_impl_ratio_or_zero(double numerator, double denominator) {
    return denominator == 0 ? 0 : numerator / denominator;
}

GPUK_IMPL_INLINE gpuk_confusion_metrics gpuk_impl_finish_confusion(gpuk_confusion_state state) {
    const double tp = (double)state.tp, fp = (double)state.fp, fn = (double)state.fn;
    const double tn = (double)state.tn, all = tp + fp + fn + tn, nan = gpuk_impl_nan();
    gpuk_confusion_metrics metrics = {nan, nan, nan, nan, nan};
    if (all == 0 || state.invalid_count) return metrics;
    metrics.precision = gpuk_impl_ratio_or_zero(tp, tp + fp);
    metrics.recall = gpuk_impl_ratio_or_zero(tp, tp + fn);
    metrics.f1 = gpuk_impl_ratio_or_zero(2 * tp, 2 * tp + fp + fn);
    metrics.accuracy = (tp + tn) / all;
    metrics.mcc = gpuk_impl_ratio_or_zero(gpuk_impl_mul(tp, tn) - gpuk_impl_mul(fp, fn),
                                          sqrt(((tp + fp) * (tn + fn)) * ((tp + fn) * (tn + fp))));
    return metrics;
}

/* Writes one threshold's outputs, given the counts of a call's own samples. */
GPUK_IMPL_INLINE void gpuk_impl_store_confusion(gpuk_confusion_state batch, int64_t index,
                                                bool accumulate, gpuk_confusion_state *states,
                                                gpuk_confusion_metrics *metrics) {
    if (accumulate) batch = gpuk_impl_merge_confusion(states[index], batch);
    if (states) states[index] = batch;
    if (metrics) metrics[index] = gpuk_impl_finish_confusion(batch);
}

/* The areas under the ROC and precision-recall curves, in counts. The first is doubled. */
typedef struct gpuk_impl_areas {
    double roc, precision;
} gpuk_impl_areas;

GPUK_IMPL_INLINE gpuk_impl_areas gpuk_impl_add_areas(gpuk_impl_areas a, gpuk_impl_areas b) {
    const gpuk_impl_areas sum = {a.roc + b.roc, a.precision + b.precision};
    return sum;
}

/* One distinct score, going down, takes the counts from (tp, fp) to (next_tp, next_fp). */
GPUK_IMPL_INLINE gpuk_impl_areas gpuk_impl_step_areas(double tp, double fp, double next_tp,
                                                      double next_fp) {
    const gpuk_impl_areas areas = {(next_fp - fp) * (tp + next_tp),
                                   (next_tp - tp) * (next_tp / (next_tp + next_fp))};
    return areas;
}

GPUK_IMPL_INLINE gpuk_ranking_metrics gpuk_impl_finish_ranking(gpuk_impl_areas areas,
                                                               gpuk_impl_census all) {
    const double positives = (double)all.of[1], negatives = (double)all.of[0];
    gpuk_ranking_metrics metrics = {gpuk_impl_nan(), gpuk_impl_nan(), all.of[1], all.of[0],
                                    all.of[2]};
    if (positives + negatives == 0 || metrics.invalid_count) return metrics;
    if (positives > 0 && negatives > 0) metrics.roc_auc = areas.roc / (2 * positives * negatives);
    metrics.average_precision = gpuk_impl_ratio_or_zero(areas.precision, positives);
    return metrics;
}

#endif
