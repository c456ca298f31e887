/* The checks that every back end of the metrics must pass on floats. */
#ifndef METRICS_CHECKS_H
#define METRICS_CHECKS_H

#include "harness.h"
#include "oracle/metrics.h"

/* Every array starts `skew` floats after its pointer, which leaves it unaligned on the device. */
typedef struct samples {
    const float *predictions, *labels, *weights;
    int64_t count, columns, skew;
    const double *thresholds;
    int64_t threshold_count;
} samples;

/* A back end. It merges the samples into the states of one kind; the other pointer is NULL. */
typedef struct scorer {
    void (*score)(samples in, gpuk_regression_state *regression, gpuk_confusion_state *confusion);
    double tolerance;
} scorer;

void check_known_values(scorer with);
void check_bad_values(scorer with);
void check_random_regression(scorer with, int64_t most);
void check_random_confusion(scorer with, int64_t most, int64_t most_thresholds);
void check_large(scorer with, int64_t count); /* Also that 2^24 + 1 hits are counted. */

/* Floats in an array of samples, with its skew. */
size_t floats_in(samples in, const float *array);

/* Within `tolerance` relatively; from entry `ratios_from`, relative to max(1, |value|). NaN must
 * match. */
void expect_metrics(const char *what, const void *got, const double *want, int count,
                    int ratios_from, double tolerance);

#endif
