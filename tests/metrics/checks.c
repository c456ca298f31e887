#include "metrics/checks.h"

#define FLOATS(...) ((const float[]){__VA_ARGS__})

size_t floats_in(samples in, const float *array) {
    return (size_t)(in.skew + in.count * (array == in.weights || !in.columns ? 1 : in.columns));
}

void expect_metrics(const char *what, const void *got, const double *want, int count,
                    int ratios_from, double tolerance) {
    for (int i = 0; i < count; i++) {
        const double value = ((const double *)got)[i];
        const double bound = tolerance * fmax(fabs(want[i]), i >= ratios_from);
        if (!(isnan(want[i]) ? isnan(value) : value == want[i] || fabs(value - want[i]) <= bound))
            cr_assert_fail("%s: metric %d is %.17g, not %.17g", what, i, value, want[i]);
    }
}

static gpuk_regression_state regress(scorer with, samples in) {
    gpuk_regression_state state = {0};
    with.score(in, &state, NULL);
    return state;
}

static gpuk_confusion_state confuse(scorer with, samples in) {
    gpuk_confusion_state state = {0};
    with.score(in, NULL, &state);
    return state;
}

static void expect_regression(scorer with, const char *what, gpuk_regression_state state,
                              const double *want) {
    const gpuk_regression_metrics got = gpuk_regression_finish(&state);
    expect_metrics(what, &got, want, 6, 4, with.tolerance);
}

static void expect_confusion(const char *what, gpuk_confusion_state state, const int64_t *counts,
                             const double *want) {
    if (memcmp(&state, counts, 4 * sizeof *counts) != 0)
        cr_assert_fail("%s: counts are %ld %ld %ld %ld, not %ld %ld %ld %ld", what, state.tp,
                       state.fp, state.fn, state.tn, counts[0], counts[1], counts[2], counts[3]);
    const gpuk_confusion_metrics got = gpuk_confusion_finish(&state);
    expect_metrics(what, &got, want, 5, 4, 1e-14);
}

static const double unknown[] = {NAN, NAN, NAN, NAN, NAN, NAN};

void check_known_values(scorer with) {
    const float big = 1e6F, k = 1.0F / 1024;
    const double tenth = (double)0.2F - 0.1F;
    const struct {
        const char *name;
        samples in;
        double want[6];
    } cases[] = {
        {"large mean",
         {FLOATS(big, big + 1, big + 2, big + 2), FLOATS(big, big + 1, big + 2, big + 3),
          .count = 4},
         {0.25, 0.5, 0.25, 1, 0.8, 0.85}},
        {"reversed",
         {FLOATS(3 * k, 2 * k, k, 0), FLOATS(0, k, 2 * k, 3 * k), .count = 4},
         {5 * k * k, sqrt(5) * k, 2 * k, 3 * k, -3, -3}},
        {"constant",
         {FLOATS(0.1F, 0.1F, 0.2F), FLOATS(0.1F, 0.1F, 0.1F), .count = 3},
         {tenth * tenth / 3, tenth / sqrt(3), tenth / 3, tenth, 0, 0}},
        {"constant and perfect",
         {FLOATS(0.1F, 0.1F), FLOATS(0.1F, 0.1F), FLOATS(0.3F, 0.7F), .count = 2},
         {0, 0, 0, 0, 1, 1}},
        {"constant and shifted", {FLOATS(3, 3), FLOATS(1, 1), .count = 2}, {4, 2, 2, 2, 0, 1}},
        {"one sample", {FLOATS(3, NAN), FLOATS(1, NAN), .count = 2}, {4, 2, 2, 2, NAN, 1}},
        {"weighted",
         {FLOATS(1, 0, NAN), FLOATS(0, 4, 9), FLOATS(3, 1, 0), .count = 3},
         {4.75, sqrt(4.75), 1.75, 4, 1 - 19.0 / 12, 1 - 18.75 / 12}}};
    for (int i = 0; i < COUNT(cases); i++)
        expect_regression(with, cases[i].name, regress(with, cases[i].in), cases[i].want);

    for (int64_t count = 0; count < 2; count++) {
        const samples masked = {FLOATS(1), FLOATS(NAN), .count = count};
        expect_regression(with, "no samples", regress(with, masked), unknown);
        expect_confusion("no samples", confuse(with, masked), (int64_t[4]){0}, unknown);
    }
    expect_confusion(
        "at the threshold",
        confuse(with, (samples){FLOATS(0.5F, -INFINITY), FLOATS(0, -0.0F), .count = 2}),
        (int64_t[]){0, 0, 0, 2}, (double[]){0, 0, 0, 1, 0});

    enum { MANY = 200000 };
    float *scores = NEW(float, MANY), *labels = NEW(float, MANY);
    for (int i = 0; i < MANY; i++) {
        labels[i] = (float)(i % 2);
        scores[i] = i < MANY / 10 ? 1 - labels[i] : labels[i];
    }
    expect_confusion("Matthews", confuse(with, (samples){scores, labels, .count = MANY}),
                     (int64_t[]){90000, 10000, 10000, 90000}, (double[]){0.9, 0.9, 0.9, 0.9, 0.8});
}

void check_bad_values(scorer with) {
    const samples bad = {FLOATS(1, NAN, INFINITY, 1, NAN, 1, 1, 1, 1),
                         FLOATS(1, 1, 1, -INFINITY, NAN, 0.5F, -1, 2, 0), .count = 9};
    gpuk_regression_state state = regress(with, bad);
    cr_assert(state.count == 5 && state.invalid_count == 3, "%ld valid, %ld invalid", state.count,
              state.invalid_count);
    expect_regression(with, "bad values", state, unknown);

    samples weighted = bad;
    weighted.weights = FLOATS(1, 0, -0.0F, 0, -1, -1, NAN, INFINITY, 2);
    state = regress(with, weighted);
    cr_assert(state.count == 2 && state.invalid_count == 3, "%ld valid, %ld invalid", state.count,
              state.invalid_count);

    samples twice = bad;
    twice.thresholds = (double[]){-NAN, 0.5};
    twice.threshold_count = 2;
    gpuk_confusion_state counts[2] = {0};
    with.score(twice, NULL, counts);
    expect_confusion("NaN threshold", counts[0], (int64_t[4]){0}, unknown);
    expect_confusion("bad classes", counts[1], (int64_t[]){2, 1, 0, 0}, unknown);
    cr_assert(counts[0].invalid_count == 8 && counts[1].invalid_count == 5 &&
              confuse(with, bad).invalid_count == 5);
}

static oracle_values column_of(samples in, const float *array, int64_t column) {
    const int64_t stride = array == in.weights || !in.columns ? 1 : in.columns;
    return (oracle_values){.f32 = array ? array + in.skew + column : NULL, .stride = stride};
}

static void expect_oracle_regression(scorer with, const char *what, samples in,
                                     const gpuk_regression_state *states) {
    for (int64_t column = 0; column < (in.columns ? in.columns : 1); column++) {
        double want[6];
        oracle_regression(column_of(in, in.predictions, column), column_of(in, in.labels, column),
                          column_of(in, in.weights, 0), in.count, want);
        expect_regression(with, what, states[column], want);
    }
}

static void expect_oracle_confusion(const char *what, samples in,
                                    const gpuk_confusion_state *states) {
    for (int64_t i = 0; i < (in.thresholds ? in.threshold_count : 1); i++) {
        int64_t counts[4];
        double want[5];
        oracle_confusion(column_of(in, in.predictions, 0), column_of(in, in.labels, 0), in.count,
                         in.thresholds ? in.thresholds[i] : 0.5, counts, want);
        expect_confusion(what, states[i], counts, want);
    }
}

/* The samples from row `first` up to `end`. */
static samples rows_of(samples in, int64_t first, int64_t end) {
    const int64_t skipped = first * (in.columns ? in.columns : 1);
    in.predictions += skipped;
    in.labels += skipped;
    if (in.weights) in.weights += first;
    in.count = end - first;
    return in;
}

enum { PLAIN, LARGE_MEAN, BIASED, TREND, OUTLIER, CONSTANT, TINY, VAST, SHAPES };

static void draw_sample(int shape, int64_t row, uint64_t *seed, float *prediction, float *label) {
    const double scale = shape == TINY ? 1e-27 : shape == VAST ? 1e30 : 1;
    double y = random_normal(seed);
    if (shape == LARGE_MEAN || shape == TREND) y += 1e6;
    if (shape == TREND) y += 1e-3 * (double)row;
    if (shape == OUTLIER && row == 0) y = 1e5;
    if (shape == CONSTANT) y = 0.1;
    *label = (float)(scale * y);
    *prediction = (float)(scale * (y + 0.5 * random_normal(seed) + (shape == BIASED ? 1e6 : 0)));
}

void check_random_regression(scorer with, int64_t most) {
    static const int64_t widths[] = {1, 1, 1, 2, 3, 17, 256, 300};
    float *predictions = NEW(float, most + 303), *labels = NEW(float, most + 303),
          *weights = NEW(float, most + 303);
    uint64_t seed = 5;
    for (int trial = 0; trial < 8 * SHAPES; trial++) {
        const int shape = trial % SHAPES;
        const bool weighted = random_below(&seed, 2), masked = random_below(&seed, 3) == 0;
        samples in = {predictions, labels, weighted ? weights : NULL,
                      .columns = widths[trial / SHAPES],
                      .skew = trial % 3 ? 0 : 1 + random_below(&seed, 3)};
        in.count = 1 + (int64_t)((double)most / (double)in.columns * pow(random_uniform(&seed), 3));
        for (int64_t i = 0; i < in.count * in.columns; i++) {
            draw_sample(shape, i / in.columns, &seed, predictions + in.skew + i,
                        labels + in.skew + i);
            if (masked && random_below(&seed, 3) == 0) labels[in.skew + i] = NAN;
            weights[in.skew + i] = i % 7 == 6 ? 0 : (float)exp(3 * random_normal(&seed));
        }
        if (shape == OUTLIER) weights[in.skew] = 1e-12F;
        char what[100];
        snprintf(what, sizeof what, "trial %d: shape %d, %ld x %ld, weighted %d, masked %d", trial,
                 shape, in.count, in.columns, weighted, masked);

        gpuk_regression_state whole[300] = {0}, again[300] = {0}, batched[300] = {0};
        with.score(in, whole, NULL);
        expect_oracle_regression(with, what, in, whole);
        if (in.columns > 17) continue;
        samples moved = in; /* The same samples, at another alignment. */
        moved.predictions += in.skew, moved.labels += in.skew, moved.skew = 0;
        if (weighted) moved.weights += in.skew;
        with.score(moved, again, NULL);
        EXPECT_SAME(again, whole, in.columns);
        const int64_t cut = random_below(&seed, in.count);
        with.score(rows_of(in, 0, cut), batched, NULL);
        with.score(rows_of(in, cut, in.count), batched, NULL);
        expect_oracle_regression(with, what, in, batched);
    }
}

void check_random_confusion(scorer with, int64_t most, int64_t most_thresholds) {
    static const double odd[] = {0.1,    -0.1,  0,      -0.0,     1e-44,
                                 -1e-60, 1e300, -1e300, INFINITY, -INFINITY};
    const int64_t sizes[] = {1, 1, 2, 8, 9, 40, most_thresholds / 2, most_thresholds};
    float *scores = NEW(float, most + 1), *labels = NEW(float, most + 1);
    double *thresholds = NEW(double, most_thresholds);
    uint64_t seed = 6;
    for (int trial = 0; trial < 2 * COUNT(sizes); trial++) {
        samples in = {scores, labels, .skew = trial % 2, .thresholds = thresholds,
                      .threshold_count = sizes[trial / 2]};
        in.count = 1 + random_below(&seed, in.threshold_count > 40 ? 9000 : most);
        for (int64_t i = 0; i < in.threshold_count; i++)
            thresholds[i] = i % 2 ? odd[random_below(&seed, COUNT(odd))]
                                  : round(100 * random_normal(&seed)) / 100;
        for (int64_t i = 0; i <= in.count; i++) {
            scores[i] = (float)(i % 3 ? random_normal(&seed)
                                      : thresholds[random_below(&seed, in.threshold_count)]);
            labels[i] = i % 11 == 10 ? NAN : (float)(scores[i] + random_normal(&seed) > 0);
        }
        char what[100];
        snprintf(what, sizeof what, "trial %d: %ld samples, %ld thresholds", trial, in.count,
                 in.threshold_count);
        gpuk_confusion_state *states = NEW(gpuk_confusion_state, in.threshold_count);
        memset(states, 0, sizeof *states * (size_t)in.threshold_count);
        with.score(rows_of(in, 0, in.count / 3), NULL, states);
        with.score(rows_of(in, in.count / 3, in.count), NULL, states);
        expect_oracle_confusion(what, in, states);
    }
}

void check_large(scorer with, int64_t count) {
    float *predictions = NEW(float, count), *labels = NEW(float, count);
    const samples in = {predictions, labels, .count = count};
    uint64_t seed = 7;
    for (int64_t i = 0; i < count; i++) {
        const uint64_t bits = random_bits(&seed);
        labels[i] = 1e4F + (float)(bits & 0xFFFF) / 0x1p14F;
        predictions[i] = labels[i] + (float)(bits >> 48) / 0x1p16F;
    }
    const gpuk_regression_state state = regress(with, in);
    cr_assert(state.count == count);
    expect_oracle_regression(with, "large", in, &state);

    const int64_t hits = (1 << 24) + 1;
    for (int64_t i = 0; i < count; i++) predictions[i] = labels[i] = i < hits ? 1 : 0;
    expect_confusion("large", confuse(with, in), (int64_t[]){hits, 0, 0, count - hits},
                     (double[]){1, 1, 1, 1, 1});
}
