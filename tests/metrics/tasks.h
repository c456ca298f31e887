/* Random classification tasks, for the calls that take arrays of any type. */
#ifndef METRICS_TASKS_H
#define METRICS_TASKS_H

#include "harness.h"
#include "oracle/metrics_tasks.h"

enum { IGNORED = 255 };

typedef struct task_shape {
    int64_t count, classes;
    gpuk_type scores, labels;
    bool multilabel, weighted, ignore;
} task_shape;

/* Scores are multiples of 1/64 in [0, 1], so they tie and any type of float holds them. */
typedef struct task {
    gpuk_samples samples;              /* On the back end. */
    double *scores, *labels, *weights; /* The same on the host; a masked label is NaN. */
} task;

task random_task(gpuk_backend backend, task_shape shape);

/* One column against the rest, as the oracles take it. A masked sample has a weight of 0. */
typedef struct task_column {
    double *truths, *scores, *weights;
} task_column;

task_column column_of(const task *t, int64_t column);

gpuk_array array_on(gpuk_backend backend, gpuk_type type, const double *values, int64_t count);
#define ARRAY(...)                                                                                 \
    array_on(backend, GPUK_FLOAT64, (double[]){__VA_ARGS__}, COUNT(((double[]){__VA_ARGS__})))

/* Within 1e-12 of `want`, relative to at least `least`; or both NaN. */
#define EXPECT_ABOUT(got, want, least) expect_about(got, want, least, #got, __LINE__)
void expect_about(double got, double want, double least, const char *what, int line);

/* Makes a call on `backend`, with a workspace if it needs one. */
#ifdef WITH_CUDA
gpuk_context *workspace_of(size_t bytes);
#define EVALUATE(call, args)                                                                       \
    (backend == GPUK_CUDA ? call##_cuda(workspace_of(call##_workspace(args)), args)                \
                          : call##_cpu(NULL, args))
#else
#define EVALUATE(call, args) ON(backend, call)(NULL, args)
#endif

#endif
