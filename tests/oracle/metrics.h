/* The metrics by their definitions, in long double. NaN labels are skipped; the rest must be valid.
 */
#ifndef ORACLE_METRICS_H
#define ORACLE_METRICS_H

#include <stdint.h>

/* Values that lie `stride` apart. Set one pointer, or neither for all ones. */
typedef struct oracle_values {
    const float *f32;
    const double *f64;
    int64_t stride;
} oracle_values;

/* mse, rmse, mae, max_error, r2, explained_variance */
void oracle_regression(oracle_values predictions, oracle_values labels, oracle_values weights,
                       int64_t count, double metrics[6]);

/* tp, fp, fn, tn; and precision, recall, f1, accuracy, mcc */
void oracle_confusion(oracle_values scores, oracle_values labels, int64_t count, double threshold,
                      int64_t counts[4], double metrics[5]);

/* roc_auc, average_precision */
void oracle_ranking(oracle_values scores, oracle_values labels, int64_t count, double metrics[2]);

#endif
