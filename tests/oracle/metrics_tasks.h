/* Metrics of several classes, by their definitions: plain loops over samples, or over pairs. */
#ifndef ORACLE_METRICS_TASKS_H
#define ORACLE_METRICS_TASKS_H

#include <stdbool.h>
#include <stdint.h>

/* One class against the rest. Each truth and guess is 0 or 1, and a weight of 0 leaves a sample
 * out. */
typedef struct oracle_class {
    double tp, fp, fn, tn, precision, recall, f1;
} oracle_class;

oracle_class oracle_one_class(const double *truths, const double *guesses, const double *weights,
                              int64_t count);

/* Matthews' correlation of a [classes][classes] matrix. */
double oracle_matthews(const double *matrix, int64_t classes);

/* The place of a class when a row's scores are sorted stably from the highest down. */
int64_t oracle_place(const double *scores, int64_t classes, int64_t class_index);

/* The weight of the samples with this truth that score `threshold` or more. */
double oracle_weight_from(const double *truths, const double *scores, const double *weights,
                          int64_t count, double truth, double threshold);

double oracle_weighted_auc(const double *truths, const double *scores, const double *weights,
                           int64_t count);
double oracle_weighted_precision(const double *truths, const double *scores, const double *weights,
                                 int64_t count);

/* DeLong's covariance of two AUCs. A truth of NaN leaves a sample out. */
double oracle_auc_covariance(const double *truths, const double *a, const double *b, int64_t count);

double oracle_calibration_error(const double *confidences, const double *hits,
                                const double *weights, int64_t count, int bins);

/* Fills in the comparable, concordant and tied pairs. */
void oracle_concordance(const double *times, const double *events, const double *risks,
                        int64_t count, int64_t pairs[3]);

#endif
