/* gpuk_curves, gpuk_delong and gpuk_concordance. */
#include "metrics/tasks.h"

static gpuk_curves_args run_curves(gpuk_backend backend, gpuk_samples samples, bool points) {
    const int64_t classes = samples.classes ? samples.classes : 1;
    gpuk_curves_args args = {.samples = samples,
                             .of_class = NEW_ON(backend, gpuk_curve_metrics, classes),
                             .macro = NEW_ON(backend, gpuk_curve_areas, 1),
                             .weighted = NEW_ON(backend, gpuk_curve_areas, 1)};
    if (points) {
        args.points = NEW_ON(backend, gpuk_curve_point, classes * samples.count);
        args.point_counts = NEW_ON(backend, int64_t, classes);
    }
    EXPECT_OK(EVALUATE(gpuk_curves, &args));
    args.of_class = FETCH(backend, args.of_class, classes);
    args.macro = FETCH(backend, args.macro, 1);
    args.weighted = FETCH(backend, args.weighted, 1);
    if (points) {
        args.points = FETCH(backend, args.points, classes * samples.count);
        args.point_counts = FETCH(backend, args.point_counts, classes);
    }
    return args;
}

static void check_points(task_column c, int64_t count, const gpuk_curve_point *points,
                         int64_t point_count) {
    int64_t found = 0;
    for (int step = 64; step >= 0; step--) {
        const double score = step / 64.0;
        bool occurs = false;
        for (int64_t i = 0; i < count; i++) occurs |= c.scores[i] == score && c.weights[i] > 0;
        if (!occurs) continue;
        const gpuk_curve_point point = points[found++];
        EXPECT_ABOUT(point.threshold, score, 0);
        EXPECT_ABOUT(point.tp, oracle_weight_from(c.truths, c.scores, c.weights, count, 1, score),
                     0);
        EXPECT_ABOUT(point.fp, oracle_weight_from(c.truths, c.scores, c.weights, count, 0, score),
                     0);
    }
    cr_assert(point_count == found);
}

BACKEND_TEST(curves, match_the_oracle) {
    const task_shape shapes[] = {
        {4200 / thinning(), 1, GPUK_FLOAT32, GPUK_FLOAT32, .weighted = true},
        {500, 1, GPUK_FLOAT32, GPUK_INT64, .weighted = false},
        {500, 1, GPUK_FLOAT64, GPUK_UINT8, .weighted = false},
        {500, 1, GPUK_FLOAT16, GPUK_INT32, .ignore = true},
        {2049 / thinning(), 3, GPUK_BFLOAT16, GPUK_INT64, .weighted = true, .ignore = true},
        {400, 5, GPUK_FLOAT64, GPUK_UINT8, .weighted = true},
        {200, 17, GPUK_FLOAT32, GPUK_INT32, .weighted = false},
        {300, 4, GPUK_FLOAT32, GPUK_FLOAT64, .multilabel = true, .weighted = true}};
    for (int64_t s = 0; s < COUNT(shapes); s++) {
        const task t = random_task(backend, shapes[s]);
        const int64_t count = shapes[s].count, classes = shapes[s].classes;
        const gpuk_curves_args got = run_curves(backend, t.samples, false);
        const gpuk_curves_args drawn = run_curves(backend, t.samples, true);
        double macro = 0, weighted = 0, all = 0;
        for (int64_t k = 0; k < classes; k++) {
            const task_column c = column_of(&t, k);
            const double auc = oracle_weighted_auc(c.truths, c.scores, c.weights, count);
            const double precision =
                oracle_weighted_precision(c.truths, c.scores, c.weights, count);
            const double positives = oracle_weight_from(c.truths, c.scores, c.weights, count, 1, 0);
            EXPECT_ABOUT(got.of_class[k].areas.roc_auc, auc, 0);
            EXPECT_ABOUT(drawn.of_class[k].areas.roc_auc, auc, 0);
            EXPECT_ABOUT(got.of_class[k].areas.average_precision, precision, 0);
            EXPECT_ABOUT(got.of_class[k].positives, positives, 0);
            check_points(c, count, drawn.points + k * count, drawn.point_counts[k]);
            macro += auc / (double)classes;
            weighted += positives * precision;
            all += positives;
        }
        EXPECT_ABOUT(got.macro->roc_auc, macro, 0);
        EXPECT_ABOUT(got.weighted->average_precision, weighted / all, 0);
    }
}

BACKEND_TEST(curves, edge_cases) {
    /* Both zeros tie, infinities rank, and the scale of the weights has no say. */
    const double scores[] = {-INFINITY, -0.0, 0.0, INFINITY}, scales[] = {1e-200, 1, 1e200};
    for (int i = 0; i < 6; i++) {
        const double w = scales[i / 2];
        const gpuk_samples samples = {.scores = array_on(backend, i % 2, scores, 4),
                                      .labels = ARRAY(0, 1, 0, 1),
                                      .weights = ARRAY(w, w, w, w),
                                      .count = 4};
        EXPECT_ABOUT(run_curves(backend, samples, true).macro->roc_auc, 0.875, 0);
    }
    /* Class 2 has no positives, so it spoils the plain mean of the AUCs and not the weighted. */
    gpuk_samples three = {
        .scores = ARRAY(1, 0, 0, 0, 1, 0), .labels = ARRAY(0, 1), .count = 2, .classes = 3};
    gpuk_curves_args got = run_curves(backend, three, false);
    cr_assert(isnan(got.macro->roc_auc) && got.weighted->roc_auc == 1);
    EXPECT_ABOUT(got.macro->average_precision, 2.0 / 3, 0);
    three.scores = ARRAY(1, 0, 0, 0, NAN, 0);
    got = run_curves(backend, three, false);
    cr_assert(got.of_class[0].areas.roc_auc == 1 && got.of_class[1].counts.invalid == 1);
    cr_assert(isnan(got.weighted->roc_auc) && isnan(got.macro->average_precision));
    three.weights = ARRAY(-1, 1);
    cr_assert(run_curves(backend, three, false).of_class[2].counts.invalid == 1);
    got = run_curves(backend, (gpuk_samples){0}, true);
    cr_assert(isnan(got.macro->average_precision) && *got.point_counts == 0);
}

/* Over 2^25 scores, so the GPU takes the columns in two batches. */
Test(curves, huge_table_in_batches_cuda) {
    need_gpu();
    const task_shape shape = {600001, 57, GPUK_FLOAT32, GPUK_INT64, .weighted = true};
    const gpuk_curves_args got =
        run_curves(GPUK_CUDA, random_task(GPUK_CUDA, shape).samples, false);
    const gpuk_curves_args want = run_curves(GPUK_CPU, random_task(GPUK_CPU, shape).samples, false);
    for (int k = 0; k < shape.classes; k++) {
        EXPECT_ABOUT(got.of_class[k].areas.roc_auc, want.of_class[k].areas.roc_auc, 0);
        EXPECT_ABOUT(got.of_class[k].areas.average_precision,
                     want.of_class[k].areas.average_precision, 0);
    }
}

static gpuk_delong_metrics delong_of(gpuk_backend backend, gpuk_delong_args args) {
    args.metrics = NEW_ON(backend, gpuk_delong_metrics, 1);
    EXPECT_OK(EVALUATE(gpuk_delong, &args));
    return *FETCH(backend, args.metrics, 1);
}

BACKEND_TEST(delong, matches_the_oracle) {
    enum { N = 700 };
    const task t = random_task(backend, (task_shape){N, 1, .labels = GPUK_INT64, .ignore = true});
    double *other = NEW(double, N);
    uint64_t seed = 3;
    for (int i = 0; i < N; i++) other[i] = t.scores[i] + 0.1 * random_normal(&seed);
    const gpuk_delong_metrics got = delong_of(
        backend, (gpuk_delong_args){.samples = t.samples,
                                    .other_scores = array_on(backend, GPUK_FLOAT64, other, N)});
    const double aa = oracle_auc_covariance(t.labels, t.scores, t.scores, N);
    const double bb = oracle_auc_covariance(t.labels, other, other, N);
    const double error = sqrt(aa + bb - 2 * oracle_auc_covariance(t.labels, t.scores, other, N));
    const double auc = oracle_weighted_auc(t.labels, t.scores, t.weights, N);
    const double gap = auc - oracle_weighted_auc(t.labels, other, t.weights, N);
    EXPECT_ABOUT(got.auc.standard_error, sqrt(aa), 0);
    EXPECT_ABOUT(got.auc.low, auc - 1.959963984540054 * sqrt(aa), 0);
    EXPECT_ABOUT(got.other_auc.standard_error, sqrt(bb), 0);
    EXPECT_ABOUT(got.difference.high, gap + 1.959963984540054 * error, 1);
    EXPECT_ABOUT(got.p, erfc(fabs(gap) / error / sqrt(2)), 1);

    const gpuk_delong_metrics alone =
        delong_of(backend, (gpuk_delong_args){.samples = t.samples, .confidence = 0.99});
    EXPECT_ABOUT(alone.auc.high, auc + 2.5758293035489004 * sqrt(aa), 0);
    cr_assert(isnan(alone.other_auc.value) && isnan(alone.difference.low) && isnan(alone.p));
}

BACKEND_TEST(delong, edge_cases) {
    gpuk_delong_args args = {
        .samples = {.scores = ARRAY(1, 3, 2, 4), .labels = ARRAY(0, 0, 1, 1), .count = 4},
        .other_scores = ARRAY(1, 3, 2, 4)};
    gpuk_delong_metrics got = delong_of(backend, args);
    EXPECT_ABOUT(got.auc.standard_error, sqrt(0.125), 0);
    cr_assert(got.auc.high == 1 && got.difference.high == 0 && got.p == 1);
    args.samples.count = 3;
    got = delong_of(backend, args);
    cr_assert(got.auc.value == 0.5 && isnan(got.auc.standard_error) && isnan(got.auc.low));
    args.other_scores = ARRAY(1, NAN, 2);
    got = delong_of(backend, args);
    cr_assert(got.counts.invalid == 1 && isnan(got.auc.value));
}

static gpuk_concordance_metrics concordance_of(gpuk_backend backend, gpuk_concordance_args args) {
    args.metrics = NEW_ON(backend, gpuk_concordance_metrics, 1);
    EXPECT_OK(EVALUATE(gpuk_concordance, &args));
    return *FETCH(backend, args.metrics, 1);
}

BACKEND_TEST(concordance, matches_the_oracle) {
    static const int64_t cases[][3] = {
        /* Samples, distinct times, distinct risks. */
        {0, 1, 1},  {1, 1, 1},         {2, 9, 9},    {50, 1, 5},
        {50, 5, 1}, {256, 9, 1 << 20}, {257, 99, 7}, {2100, 1 << 20, 1 << 20}};
    uint64_t seed = 6;
    for (int64_t c = 0; c < COUNT(cases); c++) {
        const int64_t n = cases[c][0];
        double *times = NEW(double, n), *events = NEW(double, n), *risks = NEW(double, n);
        for (int64_t i = 0; i < n; i++) {
            times[i] = i % 17 == 9 ? NAN : (double)random_below(&seed, cases[c][1]) - 2;
            events[i] = i % 19 == 9 ? NAN : (double)random_below(&seed, 2);
            risks[i] = (double)random_below(&seed, cases[c][2]) - 3;
        }
        const gpuk_concordance_metrics got = concordance_of(
            backend, (gpuk_concordance_args){.times = array_on(backend, GPUK_FLOAT64, times, n),
                                             .events = array_on(backend, GPUK_FLOAT32, events, n),
                                             .risks = array_on(backend, GPUK_INT32, risks, n),
                                             .count = n});
        int64_t want[3];
        oracle_concordance(times, events, risks, n, want);
        EXPECT_SAME(((int64_t[]){got.comparable, got.concordant, got.tied}), want, 3);
        EXPECT_ABOUT(got.index, ((double)want[1] + (double)want[2] / 2) / (double)want[0], 0);
    }
    const gpuk_concordance_metrics got =
        concordance_of(backend, (gpuk_concordance_args){.times = ARRAY(1, 2, 3, 4),
                                                        .events = ARRAY(1, 1, 2, 1),
                                                        .risks = ARRAY(2, 1, 0, NAN),
                                                        .count = 4});
    cr_assert(got.counts.invalid == 2 && isnan(got.index));
}
