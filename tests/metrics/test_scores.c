/* Regression and confusion counts on the CPU and CUDA. */
#include "metrics/calls.h"

#include <sys/mman.h>
#include <unistd.h>

static gpuk_backend tested;

static const float *placed(samples in, const float *array) {
    if (!array) return NULL;
    return (tested == GPUK_CPU ? array : COPY_TO(tested, array, floats_in(in, array))) + in.skew;
}

/* Also checks that the call's own ratios are those of its states. */
static void score(samples in, gpuk_regression_state *regression, gpuk_confusion_state *confusion) {
    const int64_t given = regression ? in.columns : in.threshold_count, outputs = given ? given : 1;
    const float *predictions = placed(in, in.predictions), *labels = placed(in, in.labels);
    if (regression) {
        gpuk_regression_state *states = COPY_TO(tested, regression, outputs);
        gpuk_regression_metrics *metrics = NEW_ON(tested, gpuk_regression_metrics, outputs);
        CALL(tested, gpuk_regression_f32, predictions, labels, placed(in, in.weights), in.count,
             in.columns, true, states, metrics, NULL);
        memcpy(regression, FETCH(tested, states, outputs), sizeof *states * (size_t)outputs);
        metrics = FETCH(tested, metrics, outputs);
        for (int64_t i = 0; i < outputs; i++) {
            const gpuk_regression_metrics want = gpuk_regression_finish(regression + i);
            expect_metrics("ratios", metrics + i, (const double *)&want, 6, 4, 1e-15);
        }
        return;
    }
    gpuk_confusion_state *states = COPY_TO(tested, confusion, outputs);
    gpuk_confusion_metrics *metrics = NEW_ON(tested, gpuk_confusion_metrics, outputs);
    CALL(tested, gpuk_confusion_f32, predictions, labels, in.count,
         in.thresholds ? COPY_TO(tested, in.thresholds, outputs) : NULL, in.threshold_count, true,
         states, metrics);
    memcpy(confusion, FETCH(tested, states, outputs), sizeof *states * (size_t)outputs);
    metrics = FETCH(tested, metrics, outputs);
    for (int64_t i = 0; i < outputs; i++) {
        const gpuk_confusion_metrics want = gpuk_confusion_finish(confusion + i);
        expect_metrics("ratios", metrics + i, (const double *)&want, 5, 4, 1e-15);
    }
}

static scorer on(gpuk_backend backend) {
    tested = backend;
    return (scorer){score, 1e-12};
}

BACKEND_TEST(scores, known_and_bad_values) {
    check_known_values(on(backend));
    check_bad_values(on(backend));
}

BACKEND_TEST(scores, random_regression_slow) {
    check_random_regression(on(backend), 200000 / thinning());
}

BACKEND_TEST(scores, random_confusion_slow) {
    check_random_confusion(on(backend), 300000 / thinning(), 4094);
}

BACKEND_TEST(scores, past_2_to_the_24) {
    skip_if_quick();
    check_large(on(backend), (1 << 24) + 1000);
}

BACKEND_TEST(scores, doubles_and_the_average_of_columns) {
    enum { ROWS = 70001, COLUMNS = 3 };
    double *predictions = NEW(double, ROWS *COLUMNS), *labels = NEW(double, ROWS *COLUMNS),
           *weights = NEW(double, ROWS);
    uint64_t seed = 1;
    for (int i = 0; i < ROWS * COLUMNS; i++) {
        labels[i] = 1e12 + random_normal(&seed);
        predictions[i] = labels[i] + (1 + i % COLUMNS) * random_normal(&seed);
        weights[i % ROWS] = exp(-0.011 * (i % ROWS)); /* Decays through the subnormals to 0. */
    }
    for (int columns = 1; columns <= COLUMNS; columns += 2) {
        double want[6] = {0}, each[6];
        for (int column = 0; column < columns; column++) {
            oracle_regression((oracle_values){NULL, predictions + column, columns},
                              (oracle_values){NULL, labels + column, columns}, doubles(weights),
                              ROWS, each);
            for (int i = 0; i < 6; i++)
                want[i] = i == 3 ? fmax(want[i], each[i]) : want[i] + each[i] / columns;
        }
        gpuk_regression_metrics *average = NEW_ON(backend, gpuk_regression_metrics, 1);
        CALL(backend, gpuk_regression_f64, COPY_TO(backend, predictions, ROWS * COLUMNS),
             COPY_TO(backend, labels, ROWS * COLUMNS), COPY_TO(backend, weights, ROWS), ROWS,
             columns, .average = average);
        expect_metrics("average", FETCH(backend, average, 1), want, 6, 4, 1e-12);
    }
}

BACKEND_TEST(scores, a_call_overwrites_its_state_and_states_merge) {
    const double predictions[] = {0, 1, 0.25, 0.75}, labels[] = {0, 1, 1, 0};
    gpuk_regression_state *regression = NEW_ON(backend, gpuk_regression_state, 2);
    gpuk_confusion_state *confusion = NEW_ON(backend, gpuk_confusion_state, 2);
    for (int64_t i = 0; i < 2; i++) {
        const double *p = COPY_TO(backend, predictions + 2 * i, 2),
                     *y = COPY_TO(backend, labels + 2 * i, 2);
        CALL(backend, gpuk_regression_f64, p, y, .count = 2, .state = regression + i);
        CALL(backend, gpuk_confusion_f64, p, y, .count = 2, .state = confusion + i);
    }
    regression = FETCH(backend, regression, 2);
    confusion = FETCH(backend, confusion, 2);
    gpuk_regression_merge(regression, regression + 1);
    gpuk_confusion_merge(confusion, confusion + 1);
    const gpuk_regression_metrics merged = gpuk_regression_finish(regression);
    expect_metrics("merged", &merged,
                   (double[]){0.28125, sqrt(0.28125), 0.375, 0.75, -0.125, -0.125}, 6, 4, 1e-15);
    EXPECT_SAME(confusion, (&(gpuk_confusion_state){1, 1, 1, 1, 0}), 1);
}

/* 0, 1, 0, 1 and so on, from one small file that is mapped many times. */
static const float *alternating(int64_t count) {
    const size_t tile = 1 << 22, bytes = ((size_t)count * sizeof(float) / tile + 1) * tile;
    const int file = memfd_create("alternating", 0);
    char *all = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    float *values = NEW(float, tile / sizeof(float));
    for (size_t i = 0; i < tile / sizeof(float); i++) values[i] = (float)(i % 2);
    cr_assert(all != MAP_FAILED && write(file, values, tile) == (ssize_t)tile);
    for (size_t at = 0; at < bytes; at += tile)
        if (mmap(all + at, tile, PROT_READ, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED)
            cr_assert_fail("cannot map");
    return (const float *)all;
}

BACKEND_TEST(scores, huge_counts_past_2_to_the_31) {
    if (backend == GPUK_CUDA) need_gpu_with(34); /* The values, and ranking's workspace. */
    const int64_t count = (1LL << 31) + 1000;
    const float *values = alternating(count + 1);
    if (backend == GPUK_CUDA) values = COPY_TO(backend, values, count + 1);
    gpuk_regression_metrics *metrics = NEW_ON(backend, gpuk_regression_metrics, 1);
    CALL(backend, gpuk_regression_f32, values, values + 1, .count = count, .metrics = metrics);
    expect_metrics("errors of 1", FETCH(backend, metrics, 1), (double[]){1, 1, 1, 1, -3, -3}, 6, 4,
                   1e-12);
    gpuk_confusion_state *counts = NEW_ON(backend, gpuk_confusion_state, 1);
    CALL(backend, gpuk_confusion_f32, values, values, .count = count, .state = counts);
    EXPECT_SAME(FETCH(backend, counts, 1), (&(gpuk_confusion_state){count / 2, 0, 0, count / 2, 0}),
                1);
    if (backend == GPUK_CPU) return; /* Ranking would take 30 GB. */
    gpuk_ranking_metrics *ranking = NEW_ON(backend, gpuk_ranking_metrics, 1);
    CALL(backend, gpuk_ranking_f32, values, values + 1, count, ranking);
    expect_metrics("all wrong", FETCH(backend, ranking, 1), (double[]){0, 0.5}, 2, 2, 1e-12);
}
