/* The row math of sign and confidence: a pair's rank correlation within strata, and its p-value. */
#ifndef GPUK_NETWORK_SELECT_CONFIDENCE_H
#define GPUK_NETWORK_SELECT_CONFIDENCE_H

#include "core/math.h"
#include "network/api.h"

/* Below this, rho is what rounding left of 0, and has no sign. */
#define GPUK_IMPL_RHO_FLOOR 1e-12

typedef struct gpuk_impl_confidence {
    int32_t genes, strata;
    /* [genes][strata][2]: the sums of the squares and cubes of a gene's centred ranks, weighted. */
    const double *moments;
    const double *spread;   /* [genes]: the plain sum of those squares. */
    const double *products; /* [genes][genes]: T, once from each side. */
    double *rho;            /* [genes][genes]; may be `products`. */
    double *p, *weights;    /* [genes][genes] each, or NULL; a weight is |rho|. */
} gpuk_impl_confidence;

/* The chance of so large a |T| if cells were shuffled within strata, from its variance and third
 * moment by Wilson and Hilferty's transform. */
GPUK_IMPL_INLINE double gpuk_impl_p_value(const gpuk_impl_confidence *job, int64_t a, int64_t b,
                                          double rho) {
    if (rho == 0) return 1;
    const int64_t count = 2 * (int64_t)job->strata, whole = count - count % 8;
    const double *first = job->moments + a * count, *second = job->moments + b * count;
    double sums[8] = {0};
    for (int64_t i = 0; i < whole; i += 8)
        for (int lane = 0; lane < 8; lane++) sums[lane] += first[i + lane] * second[i + lane];
    double variance = sums[0] + sums[2] + sums[4] + sums[6];
    double third = sums[1] + sums[3] + sums[5] + sums[7];
    for (int64_t i = whole; i < count; i += 2) {
        variance += first[i] * second[i];
        third += first[i + 1] * second[i + 1];
    }
    if (variance == 0) return 1;
    const double z = fabs(rho) * sqrt(job->spread[a] * job->spread[b] / variance);
    const double skew = (rho < 0 ? -third : third) / (variance * sqrt(variance));
    const double w = cbrt(1 + GPUK_IMPL_MAX(skew, 0) * z / 2);
    return erfc(3 * z / (w * w + w + 1) * 0.70710678118654752);
}

/* Writes both entries of the pair a <= b. */
GPUK_IMPL_INLINE void gpuk_impl_correlate_pair(const gpuk_impl_confidence *job, int64_t a,
                                               int64_t b) {
    const int64_t upper = a * job->genes + b, lower = b * job->genes + a;
    const double scale = sqrt(job->spread[a] * job->spread[b]);
    const double product = 0.5 * (job->products[upper] + job->products[lower]);
    double rho = a != b && scale > 0 ? product / scale : 0;
    rho = fabs(rho) < GPUK_IMPL_RHO_FLOOR ? 0 : GPUK_IMPL_MIN(GPUK_IMPL_MAX(rho, -1), 1);
    job->rho[upper] = job->rho[lower] = rho;
    if (job->weights) job->weights[upper] = job->weights[lower] = fabs(rho);
    if (job->p) job->p[upper] = job->p[lower] = gpuk_impl_p_value(job, a, b, rho);
}

/* Gives some edges their rho and p. */
typedef struct gpuk_impl_edge_tests {
    gpuk_impl_confidence confidence;
    const gpuk_edge *edges;
    int64_t count;
    double *rho, *p;
} gpuk_impl_edge_tests;

GPUK_IMPL_INLINE void gpuk_impl_test_edge(const gpuk_impl_edge_tests *job, int64_t i) {
    const gpuk_impl_confidence *all = &job->confidence;
    const int64_t a = job->edges[i].a, b = job->edges[i].b, at = a * all->genes + b;
    job->rho[i] = all->rho[at];
    job->p[i] = all->p ? all->p[at] : gpuk_impl_p_value(all, a, b, all->rho[at]);
}

#endif
