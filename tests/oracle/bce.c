#include "oracle/bce.h"

#include <math.h>

static long double times(long double share, long double logarithm) {
    return share == 0 ? 0 : share * logarithm;
}

static long double log_sigmoid(long double z) {
    return z < -1000 ? z : -log1pl(expl(-z));
}

static long double entry_loss(long double x, long double y, bool logit) {
    if (logit) return -times(y, log_sigmoid(x)) - times(1 - y, log_sigmoid(-x));
    if (x > 1 - 1e-6L) return -y * log1pl(-1e-6L) - (1 - y) * logl(1e-6L);
    const long double p = fmaxl(x, 1e-6L);
    return -y * logl(p) - (1 - y) * log1pl(-p);
}

static long double entry_slope(long double x, long double y, bool logit) {
    if (logit && fabsl(x) < 1) return tanhl(x / 2) / 2 + (0.5L - y);
    if (logit) return (1 - y) / (1 + expl(-x)) - y / (1 + expl(x));
    if (x > 1 - 1e-6L) return ((1 - y) - 1e-6L) / (1e-6L * (1 - 1e-6L));
    const long double p = fmaxl(x, 1e-6L);
    return (p - y) / (p * (1 - p));
}

/* Either is linear in the label, so the term of y log p is y times its value for a label of 1. */
static long double weighted(long double (*of)(long double, long double, bool),
                            const bce_problem *problem, int64_t i) {
    const long double x = problem->predictions[i], y = problem->labels[i];
    const long double weight = problem->sample_weights ? problem->sample_weights[i] : 1;
    if (!problem->pos_weight) return times(weight, of(x, y, problem->logits));
    const long double pos_weight = problem->pos_weight[i % problem->horizons];
    return times(weight * pos_weight * y, of(x, 1, problem->logits)) +
           times(weight * (1 - y), of(x, 0, problem->logits));
}

static bool is_bad(const double *weights, int64_t i) {
    return weights && (weights[i] < 0 || !isfinite(weights[i]));
}

void oracle_bce(const bce_problem *problem, bce_answer *answer) {
    const int64_t horizons = problem->horizons, entries = problem->positions * horizons;
    long double loss = 0;
    answer->total_count = answer->invalid_count = 0;
    for (int64_t h = 0; h < horizons; h++) {
        long double weight = problem->weights ? problem->weights[h] : 1, mean = 0;
        if (problem->kendall) weight /= 2 * powl(expl(problem->log_sigma[h]), 2);
        int64_t count = 0;
        for (int64_t i = h; i < entries; i += horizons) count += !isnan(problem->labels[i]);
        for (int64_t i = h; i < entries; i += horizons) {
            const double x = problem->predictions[i], y = problem->labels[i];
            long double own = 0;
            if (isnan(y)) {
                answer->gradient[i] = 0;
            } else if (isnan(x) || y < 0 || y > 1 || is_bad(problem->pos_weight, h) ||
                       is_bad(problem->sample_weights, i)) {
                own = answer->gradient[i] = NAN;
                answer->invalid_count++;
            } else {
                own = weighted(entry_loss, problem, i);
                answer->gradient[i] = (double)(weight / count * weighted(entry_slope, problem, i));
            }
            if (!isnan(y)) mean += own / count;
            if (answer->losses) answer->losses[i] = (double)own;
        }
        const bool learns_sigma = problem->kendall && count > 0;
        loss += weight * mean + (learns_sigma ? problem->log_sigma[h] : 0);
        answer->log_sigma_gradient[h] = learns_sigma ? (double)(1 - 2 * weight * mean) : 0;
        answer->means[h] = (double)mean;
        answer->counts[h] = count;
        answer->total_count += count;
    }
    answer->loss = (double)loss;
}
