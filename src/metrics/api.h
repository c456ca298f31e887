/* Regression, classification and ranking metrics. docs/metrics.md has the formulas.
 *
 * A NaN label masks its sample. With no samples, or an invalid one, every metric is NaN; invalid
 * samples are counted, and the call still succeeds. Pointers need only their type's alignment. Each
 * `_cuda` call takes device pointers, needs a workspace of the size that its `_workspace` call
 * gives, and only enqueues work; both come from cuda/gpuk_metrics.cu. */
#ifndef GPUK_METRICS_API_H
#define GPUK_METRICS_API_H

#include "core/api.h"
#include "core/types.h"
#include "metrics/evaluation/api.h"

#define GPUK_MAX_THRESHOLDS 65536

typedef struct gpuk_moments {
    double mean, mean_low; /* The weighted mean is their sum, so a large one loses no digits. */
    double spread;         /* The weighted sum of squares about it. */
} gpuk_moments;

/* What regression keeps of its samples, where error = label - prediction. All zeros is empty. */
typedef struct gpuk_regression_state {
    int64_t count, invalid_count;
    double weight, squared_error, absolute_error; /* Weighted sums over the `count` valid ones. */
    double max_error;
    gpuk_moments label, error;
} gpuk_regression_state;

/* With constant labels, the last two are 1 for a perfect fit and otherwise 0. */
typedef struct gpuk_regression_metrics {
    double mse, rmse, mae, max_error;
    double r2; /* NaN for one sample. */
    double explained_variance;
} gpuk_regression_metrics;

/* The counts at one threshold. All zeros is empty. */
typedef struct gpuk_confusion_state {
    int64_t tp, fp, fn, tn, invalid_count;
} gpuk_confusion_state;

/* A zero denominator gives 0. */
typedef struct gpuk_confusion_metrics {
    double precision, recall, f1, accuracy, mcc;
} gpuk_confusion_metrics;

typedef struct gpuk_ranking_metrics {
    double roc_auc;           /* A tie counts half. NaN unless both classes occur. */
    double average_precision; /* One step for each distinct score. 0 without positives. */
    int64_t positives, negatives, invalid_count;
} gpuk_ranking_metrics;

/* Adds the samples of `from` to `into`. These four work on host memory. */
GPUK_API void gpuk_regression_merge(gpuk_regression_state *into, const gpuk_regression_state *from);
GPUK_API void gpuk_confusion_merge(gpuk_confusion_state *into, const gpuk_confusion_state *from);

/* The metrics of a state. On the GPU, make a call with `accumulate` and no samples instead. */
GPUK_API gpuk_regression_metrics gpuk_regression_finish(const gpuk_regression_state *state);
GPUK_API gpuk_confusion_metrics gpuk_confusion_finish(const gpuk_confusion_state *state);

/* gpuk_regression_NAME_args: every regression metric, from one pass. A sample is invalid if its
 * prediction, label or weight is not finite, or its weight is negative. A weight of 0 masks it. */
#define GPUK_IMPL_REGRESSION_FIELDS(PREDICTION, LABEL)                                             \
    const PREDICTION *predictions; /* [count][columns] */                                          \
    const LABEL *labels;           /* [count][columns] */                                          \
    const LABEL *weights;          /* [count]; default: 1 each. */                                 \
    int64_t count;                                                                                 \
    int64_t columns;              /* Default 1. Each is scored alone. */                           \
    bool accumulate;              /* Add to what `state` holds, and give the metrics of it all. */ \
    gpuk_regression_state *state; /* [columns] */                                                  \
    gpuk_regression_metrics *metrics; /* [columns] */                                              \
    gpuk_regression_metrics *average; /* The mean over the columns; of max_error, the largest. */

/* gpuk_confusion_NAME_args: counts and their ratios, with score > threshold as positive. A sample
 * is invalid if its score or the threshold is NaN, or its label is neither 0 nor 1. */
#define GPUK_IMPL_CONFUSION_FIELDS(SCORE, LABEL)                                                   \
    const SCORE *scores; /* [count] */                                                             \
    const LABEL *labels; /* [count] */                                                             \
    int64_t count;                                                                                 \
    const double *thresholds;    /* [threshold_count], in any order; default: 0.5 alone. */        \
    int64_t threshold_count;     /* Default 1; at most GPUK_MAX_THRESHOLDS. */                     \
    bool accumulate;             /* Add to what `state` holds, and give the metrics of it all. */  \
    gpuk_confusion_state *state; /* [threshold_count] */                                           \
    gpuk_confusion_metrics *metrics; /* [threshold_count] */

/* gpuk_ranking_NAME_args: exact ROC AUC and average precision, of scores on any scale. A sample is
 * invalid if its score is NaN, or its label is neither 0 nor 1. */
#define GPUK_IMPL_RANKING_FIELDS(SCORE, LABEL)                                                     \
    const SCORE *scores; /* [count] */                                                             \
    const LABEL *labels; /* [count] */                                                             \
    int64_t count;                                                                                 \
    gpuk_ranking_metrics *metrics;

#define GPUK_IMPL_DECLARE_METRIC(CALL, FIELDS)                                                     \
    typedef struct CALL##_args {                                                                   \
        FIELDS                                                                                     \
    } CALL##_args;                                                                                 \
    GPUK_EXTERN size_t CALL##_workspace(const CALL##_args *args);                                  \
    GPUK_EXTERN gpuk_status CALL##_cuda(const gpuk_context *context, const CALL##_args *args);

/* Each declares the `_args`, `_workspace` and `_cuda` of what a _KERNELS line defines: for
 * gpuk_regression_NAME, or for both gpuk_confusion_NAME and gpuk_ranking_NAME. */
#define GPUK_DECLARE_REGRESSION(NAME, PREDICTION, LABEL)                                           \
    GPUK_IMPL_DECLARE_METRIC(gpuk_regression_##NAME, GPUK_IMPL_REGRESSION_FIELDS(PREDICTION, LABEL))
#define GPUK_DECLARE_CLASSIFICATION(NAME, SCORE, LABEL)                                            \
    GPUK_IMPL_DECLARE_METRIC(gpuk_confusion_##NAME, GPUK_IMPL_CONFUSION_FIELDS(SCORE, LABEL))      \
    GPUK_IMPL_DECLARE_METRIC(gpuk_ranking_##NAME, GPUK_IMPL_RANKING_FIELDS(SCORE, LABEL))

GPUK_DECLARE_REGRESSION(f32, float, float)
GPUK_DECLARE_REGRESSION(f64, double, double)
GPUK_DECLARE_REGRESSION(f16, gpuk_half, float)
GPUK_DECLARE_REGRESSION(bf16, gpuk_bfloat16, float)

GPUK_DECLARE_CLASSIFICATION(f32, float, float)
GPUK_DECLARE_CLASSIFICATION(f32_i32, float, int32_t)
GPUK_DECLARE_CLASSIFICATION(f32_u8, float, uint8_t)
GPUK_DECLARE_CLASSIFICATION(f64, double, double)
GPUK_DECLARE_CLASSIFICATION(f64_i32, double, int32_t)
GPUK_DECLARE_CLASSIFICATION(f64_u8, double, uint8_t)
GPUK_DECLARE_CLASSIFICATION(f16, gpuk_half, float)
GPUK_DECLARE_CLASSIFICATION(f16_i32, gpuk_half, int32_t)
GPUK_DECLARE_CLASSIFICATION(f16_u8, gpuk_half, uint8_t)
GPUK_DECLARE_CLASSIFICATION(bf16, gpuk_bfloat16, float)
GPUK_DECLARE_CLASSIFICATION(bf16_i32, gpuk_bfloat16, int32_t)
GPUK_DECLARE_CLASSIFICATION(bf16_u8, gpuk_bfloat16, uint8_t)

/* The same calls on the CPU, for float and double. Ranking allocates about 10 bytes a sample, and
 * up to 18 where most scores are tied. */
GPUK_API gpuk_status gpuk_regression_f32_cpu(const gpuk_context *,
                                             const gpuk_regression_f32_args *);
GPUK_API gpuk_status gpuk_regression_f64_cpu(const gpuk_context *,
                                             const gpuk_regression_f64_args *);
GPUK_API gpuk_status gpuk_confusion_f32_cpu(const gpuk_context *, const gpuk_confusion_f32_args *);
GPUK_API gpuk_status gpuk_confusion_f32_i32_cpu(const gpuk_context *,
                                                const gpuk_confusion_f32_i32_args *);
GPUK_API gpuk_status gpuk_confusion_f32_u8_cpu(const gpuk_context *,
                                               const gpuk_confusion_f32_u8_args *);
GPUK_API gpuk_status gpuk_confusion_f64_cpu(const gpuk_context *, const gpuk_confusion_f64_args *);
GPUK_API gpuk_status gpuk_confusion_f64_i32_cpu(const gpuk_context *,
                                                const gpuk_confusion_f64_i32_args *);
GPUK_API gpuk_status gpuk_confusion_f64_u8_cpu(const gpuk_context *,
                                               const gpuk_confusion_f64_u8_args *);
GPUK_API gpuk_status gpuk_ranking_f32_cpu(const gpuk_context *, const gpuk_ranking_f32_args *);
GPUK_API gpuk_status gpuk_ranking_f32_i32_cpu(const gpuk_context *,
                                              const gpuk_ranking_f32_i32_args *);
GPUK_API gpuk_status gpuk_ranking_f32_u8_cpu(const gpuk_context *,
                                             const gpuk_ranking_f32_u8_args *);
GPUK_API gpuk_status gpuk_ranking_f64_cpu(const gpuk_context *, const gpuk_ranking_f64_args *);
GPUK_API gpuk_status gpuk_ranking_f64_i32_cpu(const gpuk_context *,
                                              const gpuk_ranking_f64_i32_args *);
GPUK_API gpuk_status gpuk_ranking_f64_u8_cpu(const gpuk_context *,
                                             const gpuk_ranking_f64_u8_args *);

#endif
