/* Grouping the sample: halve the group whose halving by 2-means removes the largest sum of squares,
 * again and again, and leave whole a group whose main direction is only noise. */
#ifndef GPUK_NETWORK_GROUPS_HALVING_H
#define GPUK_NETWORK_GROUPS_HALVING_H

#include "network/groups/axes.h"

#define GPUK_IMPL_MOST_GROUPS 12
#define GPUK_IMPL_LEAST_HALVED 40 /* Cells. */
#define GPUK_IMPL_MEANS_PASSES 20

typedef struct gpuk_impl_centres {
    int32_t count;
    gpuk_impl_point at[GPUK_IMPL_MOST_GROUPS];
    int32_t sizes[GPUK_IMPL_MOST_GROUPS];
} gpuk_impl_centres;

typedef struct gpuk_impl_halving {
    gpuk_impl_call *call;
    const gpuk_impl_sample *sample;
    gpuk_impl_point *loadings, *scores;

    /* For each cell of the sample. */
    int32_t *group;
    int32_t *side; /* Of its group's best cut: 0 or 1. */
    /* These two are twice as long, since both halves of a cut are tried at once. */
    uint8_t *inside; /* Marks the group at hand. */
    int32_t *level;  /* Of depth, within that group. */
} gpuk_impl_halving;

static inline double gpuk_impl_dot(const double *a, const double *b) {
    double sum = 0;
    GPUK_IMPL_UNROLL
    for (int axis = 0; axis < GPUK_IMPL_AXES; axis++) sum += a[axis] * b[axis];
    return sum;
}

static inline gpuk_impl_point gpuk_impl_gap(gpuk_impl_point from, const gpuk_impl_point *to) {
    GPUK_IMPL_UNROLL
    for (int axis = 0; axis < GPUK_IMPL_AXES; axis++) from.at[axis] -= to->at[axis];
    return from;
}

static inline int32_t gpuk_impl_nearest(const gpuk_impl_centres *centres,
                                        const gpuk_impl_point *point) {
    int32_t best = 0;
    double least = gpuk_impl_infinity();
    for (int32_t i = 0; i < centres->count; i++) {
        const gpuk_impl_point gap = gpuk_impl_gap(*point, &centres->at[i]);
        const double distance = gpuk_impl_dot(gap.at, gap.at);
        if (centres->sizes[i] == 0 || !(distance < least)) continue;
        least = distance;
        best = i;
    }
    return best;
}

/* Of the cells that are inside. Without labels there is one. */
static inline gpuk_impl_centres gpuk_impl_centres_of(const gpuk_impl_halving *job,
                                                     const int32_t *labels, int32_t count) {
    gpuk_impl_centres centres;
    memset(&centres, 0, sizeof centres);
    centres.count = count;
    for (int32_t cell = 0; cell < job->sample->cells; cell++) {
        if (!job->inside[cell]) continue;
        const int32_t own = labels ? labels[cell] : 0;
        centres.sizes[own]++;
        for (int axis = 0; axis < GPUK_IMPL_AXES; axis++)
            centres.at[own].at[axis] += job->scores[cell].at[axis];
    }
    for (int32_t i = 0; i < count; i++)
        for (int axis = 0; axis < GPUK_IMPL_AXES; axis++)
            centres.at[i].at[axis] /= GPUK_IMPL_MAX(centres.sizes[i], 1);
    return centres;
}

/* Lloyd's k-means among the cells that are inside, from these labels. */
static inline gpuk_impl_centres gpuk_impl_settle_centres(const gpuk_impl_halving *job,
                                                         int32_t *labels, int32_t count) {
    gpuk_impl_centres centres = gpuk_impl_centres_of(job, labels, count);
    for (int pass = 0, moved = 1; pass < GPUK_IMPL_MEANS_PASSES && moved; pass++) {
        moved = 0;
        for (int32_t cell = 0; cell < job->sample->cells; cell++) {
            if (!job->inside[cell]) continue;
            const int32_t nearest = gpuk_impl_nearest(&centres, &job->scores[cell]);
            moved |= nearest != labels[cell];
            labels[cell] = nearest;
        }
        centres = gpuk_impl_centres_of(job, labels, count);
    }
    return centres;
}

static inline gpuk_impl_point gpuk_impl_main_direction(const gpuk_impl_halving *job,
                                                       const gpuk_impl_point *centre) {
    gpuk_impl_small spread;
    memset(&spread, 0, sizeof spread);
    for (int32_t cell = 0; cell < job->sample->cells; cell++) {
        if (!job->inside[cell]) continue;
        const gpuk_impl_point gap = gpuk_impl_gap(job->scores[cell], centre);
        for (int a = 0; a < GPUK_IMPL_AXES; a++)
            for (int b = 0; b < GPUK_IMPL_AXES; b++) spread.at[a][b] += gap.at[a] * gap.at[b];
    }
    const gpuk_impl_small vectors = gpuk_impl_eigenvectors(spread, GPUK_IMPL_AXES);
    gpuk_impl_point direction;
    memcpy(direction.at, vectors.at[0], sizeof direction.at);
    return direction;
}

/* Whether, within levels of depth, the genes vary along a direction much more together than they
 * do each alone. That takes more than halving a normal variable would gain, and more than the
 * largest direction of pure noise has (Marchenko and Pastur's edge). */
static inline bool gpuk_impl_is_beyond_noise(const gpuk_impl_halving *job,
                                             const gpuk_impl_point *direction) {
    const gpuk_impl_sample *sample = job->sample;
    const gpuk_impl_sparse_rows *rows = &sample->by_cell;
    const gpuk_strata_args by_depth = {sample->cells,  job->inside, NULL,
                                       sample->depths, job->level,  NULL};
    const gpuk_impl_depth_origin given = {0, NULL};
    const int64_t levels = gpuk_impl_make_strata(job->call, &by_depth, given);
    const int64_t genes = sample->genes;
    /* The genes' weights; then for each level its genes' sums, their sum, and its cells. */
    double *weights = GPUK_IMPL_ZEROS(job->call, double, genes + levels * (genes + 2));
    if (!weights) return false;
    for (int32_t gene = 0; gene < genes; gene++)
        weights[gene] = gpuk_impl_dot(job->loadings[gene].at, direction->at) * sample->scales[gene];
    double together = 0, alone = 0;
    for (int32_t cell = 0; cell < sample->cells; cell++) {
        if (!job->inside[cell]) continue;
        double *sums = weights + genes + job->level[cell] * (genes + 2), along = 0;
        for (int32_t i = rows->starts[cell]; i < rows->starts[cell + 1]; i++) {
            const double term = weights[rows->columns[i]] * sample->logs[i];
            sums[rows->columns[i]] += term;
            along += term;
            alone += term * term;
        }
        together += along * along;
        sums[genes] += along;
        sums[genes + 1]++;
    }
    for (int64_t level = 0; level < levels; level++) {
        const double *sums = weights + genes + level * (genes + 2);
        for (int32_t gene = 0; gene < genes; gene++)
            alone -= sums[gene] * sums[gene] / sums[genes + 1];
        together -= sums[genes] * sums[genes] / sums[genes + 1];
    }
    gpuk_impl_release(job->call, weights);
    const double edge = 1 + sqrt((double)genes / sample->cells);
    return alone > 1e-9 &&
           together > GPUK_IMPL_MAX(1 / (1 - 2 / GPUK_IMPL_PI), 1.2 * edge * edge) * alone;
}

/* Gives a group's cells their sides. Returns the sum of squares that this removes, or 0. */
static inline double gpuk_impl_try_halving(const gpuk_impl_halving *job, int32_t group) {
    for (int32_t cell = 0; cell < job->sample->cells; cell++)
        job->inside[cell] = job->group[cell] == group;
    const gpuk_impl_centres whole = gpuk_impl_centres_of(job, NULL, 1);
    if (whole.sizes[0] < GPUK_IMPL_LEAST_HALVED) return 0;
    const gpuk_impl_point direction = gpuk_impl_main_direction(job, &whole.at[0]);
    if (!gpuk_impl_is_beyond_noise(job, &direction)) return 0;
    const double middle = gpuk_impl_dot(whole.at[0].at, direction.at);
    for (int32_t cell = 0; cell < job->sample->cells; cell++)
        if (job->inside[cell])
            job->side[cell] = gpuk_impl_dot(job->scores[cell].at, direction.at) > middle;
    const gpuk_impl_centres halves = gpuk_impl_settle_centres(job, job->side, 2);
    const gpuk_impl_point gap = gpuk_impl_gap(halves.at[0], &halves.at[1]);
    return (double)halves.sizes[0] * halves.sizes[1] / whole.sizes[0] *
           gpuk_impl_dot(gap.at, gap.at);
}

typedef struct gpuk_impl_halves {
    const gpuk_impl_halving *job;
    int32_t groups[2];
    double *gains;
} gpuk_impl_halves;

static inline void gpuk_impl_try_half(void *argument, int64_t half, int worker) {
    (void)worker;
    const gpuk_impl_halves *halves = (const gpuk_impl_halves *)argument;
    gpuk_impl_halving own = *halves->job;
    own.inside += half * own.sample->cells;
    own.level += half * own.sample->cells;
    halves->gains[halves->groups[half]] = gpuk_impl_try_halving(&own, halves->groups[half]);
}

/* Gives each cell of the sample its group. */
static inline bool gpuk_impl_group_sample(gpuk_impl_halving *job, gpuk_impl_centres *centres) {
    const int32_t cells = job->sample->cells;
    job->group = GPUK_IMPL_ZEROS(job->call, int32_t, cells);
    job->side = GPUK_IMPL_ZEROS(job->call, int32_t, cells);
    job->level = GPUK_IMPL_NEW(job->call, int32_t, 2 * cells);
    job->inside = GPUK_IMPL_NEW(job->call, uint8_t, 2 * cells);
    if (!gpuk_impl_running(job->call)) return false;
    double gains[GPUK_IMPL_MOST_GROUPS] = {gpuk_impl_try_halving(job, 0)};
    int32_t count = 1;
    for (; count < GPUK_IMPL_MOST_GROUPS; count++) {
        int32_t best = 0;
        for (int32_t group = 1; group < count; group++)
            if (gains[group] > gains[best]) best = group;
        if (gains[best] == 0) break;
        for (int32_t cell = 0; cell < cells; cell++)
            if (job->group[cell] == best && job->side[cell]) job->group[cell] = count;
        gpuk_impl_halves halves = {job, {best, count}, gains};
        if (!gpuk_impl_parallel(job->call, NULL, gpuk_impl_workers(job->call, cells >> 10), 2,
                                gpuk_impl_try_half, &halves))
            return false;
    }
    memset(job->inside, 1, (size_t)cells);
    *centres = gpuk_impl_settle_centres(job, job->group, count);
    return gpuk_impl_running(job->call);
}

#endif
