/* Multi-horizon binary cross-entropy, straight from its formulas in long double. */
#ifndef ORACLE_BCE_H
#define ORACLE_BCE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct bce_problem {
    const double *predictions, *labels;
    int64_t positions, horizons;
    const double *weights, *log_sigma; /* Either may be NULL. */
    bool logits, kendall;
    const double *pos_weight, *sample_weights; /* [horizons] and [positions][horizons], or NULL. */
} bce_problem;

typedef struct bce_answer {
    double loss, *means, *gradient, *log_sigma_gradient;
    int64_t *counts, total_count, invalid_count;
    double *losses; /* Or NULL. */
} bce_answer;

/* Fills an answer whose arrays the caller has allocated. */
void oracle_bce(const bce_problem *problem, bce_answer *answer);

#endif
