/* Correlations, p-values and grades on the CPU. */
#ifndef GPUK_NETWORK_SELECT_CPU_CONFIDENCE_H
#define GPUK_NETWORK_SELECT_CPU_CONFIDENCE_H

#include "network/select/cpu_weigh.h"

static inline void gpuk_impl_correlate_band(void *argument, int64_t band, int worker) {
    (void)worker;
    const gpuk_impl_confidence *job = (const gpuk_impl_confidence *)argument;
    const int64_t first = band * GPUK_IMPL_BAND;
    for (int64_t b = first; b < job->genes; b++)
        for (int64_t a = first; a < first + GPUK_IMPL_BAND && a <= b; a++)
            gpuk_impl_correlate_pair(job, a, b);
}

static inline bool gpuk_impl_correlate_on_cpu(gpuk_impl_run *run, const gpuk_impl_confidence *job) {
    return gpuk_impl_for_rows(run, "correlate", gpuk_impl_ceil_div(job->genes, GPUK_IMPL_BAND),
                              gpuk_impl_correlate_band, job);
}

#define GPUK_IMPL_EDGES_AT_ONCE 1024

static inline void gpuk_impl_test_some_edges(void *argument, int64_t batch, int worker) {
    (void)worker;
    const gpuk_impl_edge_tests *job = (const gpuk_impl_edge_tests *)argument;
    const int64_t first = batch * GPUK_IMPL_EDGES_AT_ONCE;
    for (int64_t i = first; i < first + GPUK_IMPL_EDGES_AT_ONCE && i < job->count; i++)
        gpuk_impl_test_edge(job, i);
}

static inline bool gpuk_impl_test_edges_on_cpu(gpuk_impl_run *run,
                                               const gpuk_impl_edge_tests *job) {
    return gpuk_impl_for_rows(run, NULL, gpuk_impl_ceil_div(job->count, GPUK_IMPL_EDGES_AT_ONCE),
                              gpuk_impl_test_some_edges, job);
}

typedef float gpuk_impl_eight_floats __attribute__((vector_size(32), may_alias));

/* Grades the pairs of gene a with the later ones among the lanes that begin at `first`. */
GPUK_IMPL_INLINE void gpuk_impl_grade_lanes(const gpuk_impl_grading *job, int64_t a,
                                            int64_t first) {
    enum { LANES = GPUK_IMPL_STRATA_LANES, EIGHTS = LANES / 8 };
    const gpuk_impl_confidence *all = &job->confidence;
    const float *own = all->rough_moments + gpuk_impl_rough_moment(all->strata, a, 0);
    const float *others = all->rough_moments + gpuk_impl_rough_moment(all->strata, first, 0);
    const int64_t place = gpuk_impl_triangle_row(all->genes, a) + first - a - 1;
    /* A band has more rows than the streams that the processor follows by itself. */
    for (int lane = LANES; lane < 2 * LANES; lane += 8)
        __builtin_prefetch(all->products + place + lane);
    gpuk_impl_eight_floats sums[2 * EIGHTS] = {{0}};
    for (int32_t stratum = 0; stratum < all->strata; stratum++) {
        GPUK_IMPL_UNROLL
        for (int i = 0; i < 2 * EIGHTS; i++)
            sums[i] += own[i < EIGHTS ? 0 : LANES] *
                       ((const gpuk_impl_eight_floats *)(const void *)others)[i];
        own += 2 * (int64_t)LANES;
        others += 2 * (int64_t)LANES;
    }
    float moments[2 * LANES], products[LANES] = {0}; /* The variances, then the third moments. */
    int32_t grades[LANES];
    GPUK_IMPL_UNROLL
    for (int i = 0; i < 2 * EIGHTS; i++) memcpy(moments + 8 * (int64_t)i, &sums[i], sizeof *sums);
    const int64_t begin = GPUK_IMPL_MAX(a + 1 - first, 0),
                  end = GPUK_IMPL_MIN(all->genes - first, GPUK_IMPL_STRATA_LANES);
    for (int64_t lane = begin; lane < end; lane++)
        products[lane] = (float)all->products[place + lane];
    for (int lane = 0; lane < LANES; lane++)
        grades[lane] = gpuk_impl_grade_of(gpuk_impl_rough_normal_score(
            products[lane] * *own * others[lane], moments[lane], moments[LANES + lane]));
    for (int64_t lane = begin; lane < end; lane++)
        gpuk_impl_write_grade(job, a, first + lane, moments[lane], grades[lane]);
}

GPUK_IMPL_INLINE void gpuk_impl_grade_band(void *argument, int64_t band, int worker) {
    (void)worker;
    const gpuk_impl_grading job = *(const gpuk_impl_grading *)argument;
    const int64_t top = band * GPUK_IMPL_BAND, genes = job.confidence.genes;
    for (int64_t first = top & -GPUK_IMPL_STRATA_LANES; first < genes;
         first += GPUK_IMPL_STRATA_LANES)
        for (int64_t a = top; a < top + GPUK_IMPL_BAND && a < genes; a++)
            gpuk_impl_grade_lanes(&job, a, first);
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_grade_band)

static inline bool gpuk_impl_grade_on_cpu(gpuk_impl_run *run, const gpuk_impl_grading *job) {
    return gpuk_impl_for_rows(run, "correlate", gpuk_impl_ceil_div(run->genes, GPUK_IMPL_BAND),
                              gpuk_impl_grade_band_for(run->call), job);
}

/* Pairs in doubt are rare, so a stretch of the row is looked through twice only if it has one. */
static inline void gpuk_impl_sift_row(void *argument, int64_t a, int worker) {
    (void)worker;
    enum { STRETCH = 128 };
    const gpuk_impl_grading job = *(const gpuk_impl_grading *)argument;
    const int64_t count = job.confidence.genes - a - 1;
    const uint16_t *grades = job.grades + gpuk_impl_triangle_row(job.confidence.genes, a);
    const uint16_t low = (uint16_t)job.low, high = (uint16_t)job.high;
    uint64_t passed = 0;
    for (int64_t first = 0; first < count; first += STRETCH) {
        const int64_t end = GPUK_IMPL_MIN(first + STRETCH, count);
        uint16_t may_pass = 0, pass = 0;
        for (int64_t i = first; i < end; i++) {
            may_pass = (uint16_t)(may_pass + (grades[i] >= low));
            pass = (uint16_t)(pass + (grades[i] > high));
        }
        passed += pass;
        for (int64_t i = first; may_pass > pass && i < end; i++)
            if (gpuk_impl_in_doubt(&job, grades[i]))
                passed += gpuk_impl_settle_doubt(&job, a, a + 1 + i);
    }
    __atomic_fetch_add(job.passed, passed, __ATOMIC_RELAXED);
}

static inline bool gpuk_impl_sift_on_cpu(gpuk_impl_run *run, const gpuk_impl_grading *job) {
    return gpuk_impl_for_rows(run, NULL, run->genes, gpuk_impl_sift_row, job);
}

#endif
