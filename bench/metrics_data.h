/* The samples that the metrics benchmarks score, and their exact metrics. */
#ifndef METRICS_DATA_H
#define METRICS_DATA_H

#include "timing.h"

#include <math.h>

/* Scores in [0, 1), and labels that are 1 with that probability. */
typedef struct scored {
    float *scores, *labels;
    int64_t count;
    double mse;
    int64_t hits; /* True positives at 0.5. */
} scored;

static inline scored make_scored(int64_t count) {
    scored made = {host_array(sizeof(float) * (size_t)count),
                   host_array(sizeof(float) * (size_t)count), count, 0, 0};
    uint64_t state = 1, squares_high = 0, squares_low = 0;
    for (int64_t i = 0; i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        const int64_t score = (int64_t)(state >> 40),
                      label = (int64_t)(state >> 16 & 0xFFFFFF) < score;
        const int64_t error = (label << 24) - score;
        made.scores[i] = (float)score * 0x1p-24F;
        made.labels[i] = (float)label;
        made.hits += label & (score > 1 << 23);
        squares_high += (uint64_t)(error * error) >> 24;
        squares_low += (uint64_t)(error * error) & 0xFFFFFF;
    }
    made.mse = ((double)squares_high * 0x1p-24 + (double)squares_low * 0x1p-48) / (double)count;
    return made;
}

static inline void require_mse(const scored *data, const gpuk_regression_state *state,
                               double tolerance) {
    require(fabs(gpuk_regression_finish(state).mse / data->mse - 1) <= tolerance,
            "the MSE is wrong");
}

static inline void require_counts(const scored *data, const gpuk_confusion_state *state) {
    require(state->tp == data->hits && state->tp + state->fp + state->fn + state->tn == data->count,
            "the confusion counts are wrong");
}

#endif
