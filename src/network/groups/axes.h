/* The sample's first principal components, by subspace iteration: multiplying a few vectors by the
 * matrix and its transpose, again and again, turns them towards its main directions. */
#ifndef GPUK_NETWORK_GROUPS_AXES_H
#define GPUK_NETWORK_GROUPS_AXES_H

#include "network/groups/sample.h"

#define GPUK_IMPL_AXES 10
#define GPUK_IMPL_LANES 16 /* The spare vectors make the others settle sooner. */
#define GPUK_IMPL_TURNS 12 /* A direction 1.3 times the noise then gains 23-fold on it. */

typedef float gpuk_impl_four_floats __attribute__((vector_size(16)));

typedef union gpuk_impl_lanes {
    float at[GPUK_IMPL_LANES];
    gpuk_impl_four_floats fours[GPUK_IMPL_LANES / 4];
} gpuk_impl_lanes;

GPUK_IMPL_INLINE void gpuk_impl_add_lanes(gpuk_impl_lanes *sum, float factor,
                                          const gpuk_impl_lanes *term) {
    GPUK_IMPL_UNROLL
    for (int i = 0; i < GPUK_IMPL_LANES / 4; i++) sum->fours[i] += factor * term->fours[i];
}

typedef struct gpuk_impl_point {
    double at[GPUK_IMPL_AXES];
} gpuk_impl_point;

/* A symmetric matrix of up to GPUK_IMPL_LANES rows. */
typedef struct gpuk_impl_small {
    double at[GPUK_IMPL_LANES][GPUK_IMPL_LANES];
} gpuk_impl_small;

static inline void gpuk_impl_rotate(double *a, double *b, double cosine, double sine) {
    const double first = *a;
    *a = cosine * first - sine * *b;
    *b = sine * first + cosine * *b;
}

/* The eigenvectors as rows, by falling eigenvalue, from Jacobi's rotations. */
static inline gpuk_impl_small gpuk_impl_eigenvectors(gpuk_impl_small matrix, int size) {
    gpuk_impl_small vectors, sorted;
    memset(&vectors, 0, sizeof vectors);
    sorted = vectors;
    for (int i = 0; i < size; i++) vectors.at[i][i] = 1;
    for (int sweep = 0; sweep < 8; sweep++)
        for (int a = 0; a < size; a++)
            for (int b = a + 1; b < size; b++) {
                if (matrix.at[a][b] == 0) continue;
                const double lean = (matrix.at[b][b] - matrix.at[a][a]) / (2 * matrix.at[a][b]);
                const double tangent = (lean < 0 ? -1 : 1) / (fabs(lean) + sqrt(lean * lean + 1));
                const double cosine = 1 / sqrt(tangent * tangent + 1), sine = tangent * cosine;
                for (int i = 0; i < size; i++)
                    gpuk_impl_rotate(&matrix.at[i][a], &matrix.at[i][b], cosine, sine);
                for (int i = 0; i < size; i++) {
                    gpuk_impl_rotate(&matrix.at[a][i], &matrix.at[b][i], cosine, sine);
                    gpuk_impl_rotate(&vectors.at[a][i], &vectors.at[b][i], cosine, sine);
                }
            }
    for (int rank = 0; rank < size; rank++) {
        int best = 0;
        for (int i = 1; i < size; i++)
            if (matrix.at[i][i] > matrix.at[best][best]) best = i;
        memcpy(sorted.at[rank], vectors.at[best], sizeof sorted.at[rank]);
        matrix.at[best][best] = -gpuk_impl_infinity();
    }
    return sorted;
}

typedef struct gpuk_impl_product {
    const gpuk_impl_sparse_rows *matrix;
    const gpuk_impl_lanes *in;
    gpuk_impl_lanes start, *out;
} gpuk_impl_product;

static inline void gpuk_impl_multiply_rows(void *argument, int64_t item, int worker) {
    (void)worker;
    const gpuk_impl_product *job = (const gpuk_impl_product *)argument;
    const gpuk_impl_sparse_rows matrix = *job->matrix;
    const int64_t first = item * GPUK_IMPL_ROWS_AT_ONCE;
    for (int64_t row = first; row < first + GPUK_IMPL_ROWS_AT_ONCE && row < matrix.rows; row++) {
        gpuk_impl_lanes sum = job->start;
        for (int32_t i = matrix.starts[row]; i < matrix.starts[row + 1]; i++)
            gpuk_impl_add_lanes(&sum, matrix.values[i], &job->in[matrix.columns[i]]);
        job->out[row] = sum;
    }
}

static inline bool gpuk_impl_multiply(gpuk_impl_call *call, gpuk_impl_product job) {
    const int workers = gpuk_impl_workers(call, job.matrix->starts[job.matrix->rows] >> 17);
    return gpuk_impl_parallel(call, NULL, workers,
                              gpuk_impl_ceil_div(job.matrix->rows, GPUK_IMPL_ROWS_AT_ONCE),
                              gpuk_impl_multiply_rows, &job);
}

/* Each cell's place along the vectors, about the mean. */
static inline bool gpuk_impl_project_sample(gpuk_impl_call *call, const gpuk_impl_sample *sample,
                                            const gpuk_impl_lanes *vectors,
                                            gpuk_impl_lanes *scores) {
    gpuk_impl_product job = {&sample->by_cell, vectors, {{0}}, scores};
    for (int lane = 0; lane < GPUK_IMPL_LANES; lane++) {
        double mean = 0;
        for (int32_t gene = 0; gene < sample->genes; gene++)
            mean += sample->means[gene] * vectors[gene].at[lane];
        job.start.at[lane] = (float)-mean;
    }
    return gpuk_impl_multiply(call, job);
}

static inline double gpuk_impl_lane_product(const gpuk_impl_lanes *rows, int32_t count, int a,
                                            int b) {
    double sum = 0;
    for (int32_t i = 0; i < count; i++) sum += (double)rows[i].at[a] * rows[i].at[b];
    return sum;
}

/* By Gram and Schmidt. A vector that the earlier ones all but span becomes zero. */
static inline void gpuk_impl_orthonormalise(gpuk_impl_lanes *vectors, int32_t count) {
    for (int lane = 0; lane < GPUK_IMPL_LANES; lane++) {
        const double before = gpuk_impl_lane_product(vectors, count, lane, lane);
        for (int earlier = 0; earlier < lane; earlier++) {
            const float shared = (float)gpuk_impl_lane_product(vectors, count, lane, earlier);
            for (int32_t i = 0; i < count; i++)
                vectors[i].at[lane] -= shared * vectors[i].at[earlier];
        }
        const double after = gpuk_impl_lane_product(vectors, count, lane, lane);
        const float scale = after > 1e-8 * before ? (float)(1 / sqrt(after)) : 0;
        for (int32_t i = 0; i < count; i++) vectors[i].at[lane] *= scale;
    }
}

static inline gpuk_impl_point *gpuk_impl_turn_lanes(gpuk_impl_call *call,
                                                    const gpuk_impl_lanes *rows, int32_t count,
                                                    const gpuk_impl_small *turn) {
    gpuk_impl_point *points = GPUK_IMPL_ZEROS(call, gpuk_impl_point, count);
    for (int32_t i = 0; points && i < count; i++)
        for (int axis = 0; axis < GPUK_IMPL_AXES; axis++)
            for (int lane = 0; lane < GPUK_IMPL_LANES; lane++)
                points[i].at[axis] += turn->at[axis][lane] * rows[i].at[lane];
    return points;
}

/* Gives each gene of the sample its loadings, and each cell its scores. */
static inline bool gpuk_impl_find_axes(gpuk_impl_call *call, const gpuk_impl_sample *sample,
                                       gpuk_impl_point **loadings, gpuk_impl_point **scores) {
    gpuk_impl_lanes *vectors = GPUK_IMPL_NEW(call, gpuk_impl_lanes, sample->genes);
    gpuk_impl_lanes *along = GPUK_IMPL_NEW(call, gpuk_impl_lanes, sample->cells);
    if (!vectors || !along) return false;
    uint64_t state = 1; /* Any start will do, but always the same one. */
    for (int32_t gene = 0; gene < sample->genes; gene++)
        for (int lane = 0; lane < GPUK_IMPL_LANES; lane++) {
            state = state * 6364136223846793005ULL + 1442695040888963407ULL;
            vectors[gene].at[lane] = (float)(state >> 40) - (1 << 23);
        }
    const gpuk_impl_product back = {&sample->by_gene, along, {{0}}, vectors};
    for (int turn = 0; turn <= GPUK_IMPL_TURNS; turn++) {
        if (turn > 0 && !gpuk_impl_multiply(call, back)) return false;
        gpuk_impl_orthonormalise(vectors, sample->genes);
        if (!gpuk_impl_project_sample(call, sample, vectors, along)) return false;
    }
    gpuk_impl_small spread;
    for (int a = 0; a < GPUK_IMPL_LANES; a++)
        for (int b = 0; b <= a; b++)
            spread.at[a][b] = spread.at[b][a] = gpuk_impl_lane_product(along, sample->cells, a, b);
    const gpuk_impl_small turn = gpuk_impl_eigenvectors(spread, GPUK_IMPL_LANES);
    *loadings = gpuk_impl_turn_lanes(call, vectors, sample->genes, &turn);
    *scores = gpuk_impl_turn_lanes(call, along, sample->cells, &turn);
    return gpuk_impl_running(call);
}

#endif
