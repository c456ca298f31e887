/* The row math of sign and confidence: a pair's rank correlation within strata, and its p-value. */
#ifndef GPUK_NETWORK_SELECT_CONFIDENCE_H
#define GPUK_NETWORK_SELECT_CONFIDENCE_H

#include "network/score/adjusted.h"

/* Below this, rho is what rounding left of 0, and has no sign. */
#define GPUK_IMPL_RHO_FLOOR 1e-12

typedef struct gpuk_impl_confidence {
    int32_t genes, strata;
    /* [genes][strata][2]: the sums of the squares and cubes of a gene's centred ranks, weighted. */
    const double *moments;
    const double *spread;       /* [genes]: the plain sum of those squares. */
    const float *rough_moments; /* See gpuk_impl_rough_moment; only for a false discovery rate. */
    const double *products;     /* A triangle of T. */
    double *rho, *p, *weights;  /* [genes][genes] each, or NULL; a weight is |rho|. */
} gpuk_impl_confidence;

GPUK_IMPL_INLINE double gpuk_impl_rho(const gpuk_impl_confidence *job, int64_t a, int64_t b) {
    const double scale = sqrt(job->spread[a] * job->spread[b]);
    if (a == b || !(scale > 0)) return 0;
    const double rho = job->products[gpuk_impl_in_triangle(job->genes, a, b)] / scale;
    return fabs(rho) < GPUK_IMPL_RHO_FLOOR ? 0 : GPUK_IMPL_MIN(GPUK_IMPL_MAX(rho, -1), 1);
}

/* How unlikely so large a |T| is if cells are shuffled within strata, in standard deviations of a
 * normal distribution: Wilson and Hilferty's transform, from T's variance and third moment. */
GPUK_IMPL_INLINE double gpuk_impl_normal_score(const gpuk_impl_confidence *job, int64_t a,
                                               int64_t b, double rho) {
    if (rho == 0) return 0;
    const int64_t count = 2 * (int64_t)job->strata, whole = count - count % 8;
    const double *first = job->moments + a * count, *second = job->moments + b * count;
    double sums[8] = {0};
    for (int64_t i = 0; i < whole; i += 8) {
        GPUK_IMPL_UNROLL
        for (int lane = 0; lane < 8; lane++) sums[lane] += first[i + lane] * second[i + lane];
    }
    double variance = sums[0] + sums[2] + sums[4] + sums[6];
    double third = sums[1] + sums[3] + sums[5] + sums[7];
    for (int64_t i = whole; i < count; i += 2) {
        variance += first[i] * second[i];
        third += first[i + 1] * second[i + 1];
    }
    if (variance == 0) return 0;
    const double z = fabs(rho) * sqrt(job->spread[a] * job->spread[b] / variance);
    const double skew = (rho < 0 ? -third : third) / (variance * sqrt(variance));
    const double w = cbrt(1 + GPUK_IMPL_MAX(skew, 0) * z / 2);
    return 3 * z / (w * w + w + 1);
}

GPUK_IMPL_INLINE double gpuk_impl_both_tails(double normal_score) {
    return erfc(normal_score * 0.70710678118654752);
}

GPUK_IMPL_INLINE double gpuk_impl_p_value(const gpuk_impl_confidence *job, int64_t a, int64_t b,
                                          double rho) {
    return gpuk_impl_both_tails(gpuk_impl_normal_score(job, a, b, rho));
}

/* Writes both entries of the pair a <= b. */
GPUK_IMPL_INLINE void gpuk_impl_correlate_pair(const gpuk_impl_confidence *job, int64_t a,
                                               int64_t b) {
    const int64_t upper = a * job->genes + b, lower = b * job->genes + a;
    const double rho = gpuk_impl_rho(job, a, b);
    if (job->rho) job->rho[upper] = job->rho[lower] = rho;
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
    const int64_t a = job->edges[i].a, b = job->edges[i].b;
    job->rho[i] = gpuk_impl_rho(all, a, b);
    job->p[i] = gpuk_impl_p_value(all, a, b, job->rho[i]);
}

#endif
