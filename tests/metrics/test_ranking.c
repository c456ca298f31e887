/* ROC AUC and average precision, and every type of score and label. */
#include "metrics/calls.h"

static gpuk_ranking_metrics rank(gpuk_backend backend, const double *scores, const double *labels,
                                 int64_t count) {
    gpuk_ranking_metrics *metrics = NEW_ON(backend, gpuk_ranking_metrics, 1);
    CALL(backend, gpuk_ranking_f64, COPY_TO(backend, scores, count),
         COPY_TO(backend, labels, count), count, metrics);
    return *FETCH(backend, metrics, 1);
}

BACKEND_TEST(ranking, known_values) {
    const struct {
        const char *name;
        double scores[4], labels[4];
        int64_t count;
        gpuk_ranking_metrics want;
    } cases[] = {{"logits", {20, 21, 22, 23}, {0, 0, 1, 1}, 4, {1, 1, 2, 2, 0}},
                 {"one swap", {0.1, 0.4, 0.35, 0.8}, {0, 0, 1, 1}, 4, {0.75, 5.0 / 6, 2, 2, 0}},
                 {"tied zeros", {0, -0.0, 0, -0.0}, {0, 1, 0, 0}, 4, {0.5, 0.25, 1, 3, 0}},
                 {"infinities",
                  {INFINITY, -INFINITY, -INFINITY, NAN},
                  {1, 0, 1, NAN},
                  4,
                  {0.75, 5.0 / 6, 2, 1, 0}},
                 {"one ulp", {1, 1 + 0x1p-52}, {0, 1}, 2, {1, 1, 1, 1, 0}},
                 {"positives only", {1, 2}, {1, 1}, 2, {NAN, 1, 2, 0, 0}},
                 {"negatives only", {1, 2}, {0, 0}, 2, {NAN, 0, 0, 2, 0}},
                 {"all masked", {1, 2}, {NAN, NAN}, 2, {NAN, NAN, 0, 0, 0}},
                 {"no samples", {0}, {0}, 0, {NAN, NAN, 0, 0, 0}},
                 {"invalid", {1, 2, NAN, 4}, {0, 1, 1, 2}, 4, {NAN, NAN, 1, 1, 2}}};
    for (int i = 0; i < COUNT(cases); i++) {
        const gpuk_ranking_metrics got = rank(backend, cases[i].scores, cases[i].labels,
                                              cases[i].count),
                                   want = cases[i].want;
        expect_metrics(cases[i].name, &got, (const double *)&want, 2, 2, 1e-15);
        cr_assert(got.positives == want.positives && got.negatives == want.negatives &&
                      got.invalid_count == want.invalid_count,
                  "%s", cases[i].name);
    }
}

BACKEND_TEST(ranking, random_scores_with_ties) {
    static const int64_t counts[] = {1, 31, 32, 33, 1024, 1025, 9000, 70000, 200001};
    static const double grains[] = {1e-300, 0.001, 1, 1e9}; /* From no ties to one score. */
    double *scores = NEW(double, 200001), *labels = NEW(double, 200001);
    uint64_t seed = 2;
    for (int trial = 0; trial < COUNT(counts) * COUNT(grains); trial++) {
        const int64_t count = counts[trial / COUNT(grains)];
        const double grain = grains[trial % COUNT(grains)], rarity = 2 * random_uniform(&seed);
        for (int64_t i = 0; i < count; i++) {
            const double signal = random_normal(&seed);
            scores[i] = grain * round(signal / grain);
            labels[i] = trial % 3 == 0 && i % 5 == 4
                            ? NAN
                            : (double)(signal + random_normal(&seed) > rarity);
        }
        char what[64];
        snprintf(what, sizeof what, "%ld scores of grain %g", count, grain);
        double want[2];
        oracle_ranking(doubles(scores), doubles(labels), count, want);
        const gpuk_ranking_metrics got = rank(backend, scores, labels, count),
                                   again = rank(backend, scores, labels, count);
        expect_metrics(what, &got, want, 2, 2, 1e-12);
        EXPECT_SAME(&again, &got, 1);
    }
}

/* Samples that every type holds exactly, in all the types. Calls start `skew` samples in. */
enum { TYPED = 70001 };
typedef struct typed {
    struct {
        double f64[TYPED];
        float f32[TYPED];
        gpuk_half f16[TYPED];
        gpuk_bfloat16 bf16[TYPED];
    } scores;
    struct {
        double f64[TYPED];
        float f32[TYPED];
        int32_t i32[TYPED];
        uint8_t u8[TYPED];
    } labels;
} typed;

static typed *typed_samples(void) {
    typed *made = NEW(typed, 1);
    uint64_t seed = 3;
    for (int i = 0; i < TYPED; i++) {
        const float score = (float)(2 * random_below(&seed, 128) - 127) / 128;
        uint32_t bits;
        memcpy(&bits, &score, sizeof bits);
        made->scores.f64[i] = made->scores.f32[i] = score;
        made->scores.bf16[i].bits = (uint16_t)(bits >> 16);
        made->scores.f16[i].bits =
            (uint16_t)((bits >> 16 & 0x8000) | ((bits & 0x7FFFFFFF) - (112U << 23)) >> 13);
        made->labels.u8[i] = score + random_normal(&seed) > 0;
        made->labels.f64[i] = made->labels.f32[i] =
            (float)(made->labels.i32[i] = made->labels.u8[i]);
    }
    return made;
}

typedef struct outputs {
    gpuk_confusion_metrics confusion[3];
    gpuk_ranking_metrics ranking;
} outputs;

static const double thresholds[] = {0.5, 0.25, -0.5};

static void expect_classified(const char *name, const typed *in, int skew, const outputs *got) {
    const oracle_values scores = doubles(in->scores.f64 + skew),
                        labels = doubles(in->labels.f64 + skew);
    int64_t counts[4];
    double want[5];
    for (int i = 0; i < 3; i++) {
        oracle_confusion(scores, labels, TYPED - skew, thresholds[i], counts, want);
        expect_metrics(name, got->confusion + i, want, 5, 4, 1e-14);
    }
    oracle_ranking(scores, labels, TYPED - skew, want);
    expect_metrics(name, &got->ranking, want, 2, 2, 1e-12);
}

#define CLASSIFY(NAME, SCORE, LABEL)                                                               \
    for (int skew = 0; skew < 2; skew++) {                                                         \
        __auto_type scores = COPY_TO(backend, in->scores.SCORE, TYPED) + skew;                     \
        __auto_type labels = COPY_TO(backend, in->labels.LABEL, TYPED) + skew;                     \
        outputs *out = NEW_ON(backend, outputs, 1);                                                \
        CALL(backend, gpuk_confusion_##NAME, scores, labels, TYPED - skew,                         \
             .metrics = out->confusion);                                                           \
        CALL(backend, gpuk_confusion_##NAME, scores, labels, TYPED - skew,                         \
             COPY_TO(backend, thresholds + 1, 2), 2, .metrics = out->confusion + 1);               \
        CALL(backend, gpuk_ranking_##NAME, scores, labels, TYPED - skew, &out->ranking);           \
        expect_classified(#NAME, in, skew, FETCH(backend, out, 1));                                \
    }

BACKEND_TEST(types, floats_and_doubles) {
    const typed *in = typed_samples();
    CLASSIFY(f32, f32, f32)
    CLASSIFY(f32_i32, f32, i32)
    CLASSIFY(f32_u8, f32, u8)
    CLASSIFY(f64, f64, f64)
    CLASSIFY(f64_i32, f64, i32)
    CLASSIFY(f64_u8, f64, u8)
}

#ifdef WITH_CUDA
/* These types have no CPU calls. */
#undef ON
#define ON(backend, call) call##_cuda
#endif

Test(types, sixteen_bits_cuda) {
    need_gpu();
#ifdef WITH_CUDA
    const gpuk_backend backend = GPUK_CUDA;
    typed *in = typed_samples();
    CLASSIFY(f16, f16, f32)
    CLASSIFY(f16_i32, f16, i32)
    CLASSIFY(f16_u8, f16, u8)
    CLASSIFY(bf16, bf16, f32)
    CLASSIFY(bf16_i32, bf16, i32)
    CLASSIFY(bf16_u8, bf16, u8)

    /* 70,000 errors of 1 add up to more than a half holds. */
    for (int i = 0; i < TYPED; i++) in->labels.f32[i] = in->scores.f32[i] + 1;
    const float *labels = COPY_TO(backend, in->labels.f32, TYPED);
    gpuk_regression_metrics *metrics = NEW_ON(backend, gpuk_regression_metrics, 2);
    CALL(backend, gpuk_regression_f16, COPY_TO(backend, in->scores.f16, TYPED), labels,
         .count = 70000, .metrics = metrics);
    CALL(backend, gpuk_regression_bf16, COPY_TO(backend, in->scores.bf16, TYPED), labels,
         .count = 70000, .metrics = metrics + 1);
    for (int i = 0; i < 2; i++)
        expect_metrics("errors of 1", FETCH(backend, metrics + i, 1), (double[]){1, 1, 1, 1}, 4, 4,
                       0);
#endif
}
