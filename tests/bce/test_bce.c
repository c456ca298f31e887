#include "run.h"

#ifdef WITH_CUDA
#include <cuda_runtime_api.h>
#endif

#define VALUES(...) ((const double[]){__VA_ARGS__})

static bce_answer one_entry(gpuk_backend backend, double p, double y, bool logits) {
    return check_bce((bce_setup){.backend = backend},
                     (bce_problem){&p, &y, 1, 1, .logits = logits});
}

BACKEND_TEST(bce, known_values) {
    const bce_setup setup = {.backend = backend};
    expect_near("p = 2e-6", one_entry(backend, 2e-6, 0, false).loss, 2.000002e-6, 1e-6, 0);
    expect_near("logit -20", one_entry(backend, -20, 0, true).loss, 2.0611536e-9, 1e-6, 0);
    cr_assert(one_entry(backend, -40, 1, true).gradient[0] == -1);
    const bce_problem certain = {VALUES(INFINITY, 0), VALUES(1, 0), 2, 1, .logits = true};
    expect_near("an infinite logit", check_bce(setup, certain).loss, 0.34657359, 1e-6, 0);

    for (int y = 0; y < 2; y++) { /* The upper clamp mirrors the lower. */
        const bce_answer wrong = one_entry(backend, 1 - y, y, false);
        expect_near("clamped loss", wrong.loss, 13.815510558, 1e-6, 0);
        expect_near("clamped gradient", wrong.gradient[0], y ? -1e6 : 1e6, 1e-6, 0);
        expect_near("clamped loss", one_entry(backend, y, y, false).loss, 1.0000005e-6, 1e-6, 0);
    }

    bce_problem two = {VALUES(0.5, 0.25, 0.5, 0.9), VALUES(1, 1, 0, NAN),          2, 2,
                       .weights = VALUES(1, 3),     .log_sigma = VALUES(0, log(2))};
    const bce_answer plain = check_bce(setup, two);
    expect_near("weighted loss", plain.loss, 7 * log(2), 1e-6, 0);
    EXPECT_CLOSE(plain.gradient, VALUES(-1, -12, 1, 0), 4, 1e-5);
    EXPECT_CLOSE(plain.log_sigma_gradient, VALUES(0, 0), 2, 0);
    cr_assert(plain.counts[0] == 2 && plain.counts[1] == 1 && plain.total_count == 3);
    two.kendall = true;
    expect_near("Kendall loss", check_bce(setup, two).loss, 2.25 * log(2), 1e-6, 0);
}

BACKEND_TEST(bce, matches_oracle_for_any_shape_slow) {
    static const int64_t shapes[][2] = {{1, 1},      {700, 1},  {333, 3},  {512, 5},  {2457, 5},
                                        {2458, 5},   {100, 6},  {7, 1000}, {3, 70},   {20001, 1},
                                        {9001, 3},   {7001, 6}, {901, 19}, {301, 64}, {201, 65},
                                        {150, 1000}, {1, 30000}};
    for (int64_t s = 0; s < COUNT(shapes); s++)
        for (int64_t variant = s / 2 % thinning(); variant < 4; variant += thinning()) {
            bce_problem problem =
                random_problem(shapes[s][0], shapes[s][1], variant % 2, s % 3 ? 0.02 : 0);
            problem.kendall = s % 2;
            if (s % 5 == 0) problem.weights = NULL;
            check_bce((bce_setup){.backend = backend, .type = variant < 2 ? F32 : F64}, problem);
        }
}

/* Enough rows that each of the GPU's threads takes several batches. */
BACKEND_TEST(bce, long_table) {
    skip_if_quick();
    check_bce((bce_setup){.backend = backend}, random_problem(650001, 5, false, 1e-3));
    check_bce((bce_setup){.backend = backend, .in_place = true},
              random_problem(650001, 5, true, 0.1));
}

/* One position, so that each entry's loss is a horizon's mean and is checked alone. */
BACKEND_TEST(bce, tails_and_cancelling_labels) {
    enum { SIZES = 700, LABELS = 6, ENTRIES = SIZES * 2 * LABELS };
    double *p = NEW(double, ENTRIES), *y = NEW(double, ENTRIES);
    for (int logits = 0; logits < 2; logits++) {
        for (int i = 0; i < ENTRIES; i++) {
            const int rank = i / (2 * LABELS), flip = i / LABELS % 2;
            const double size = rank == 0   ? 0
                                : rank == 1 ? INFINITY
                                : rank == 2 ? 1e-6
                                            : exp(7 - rank * 0.04);
            p[i] = logits ? (flip ? -size : size) : flip ? 1 - size : size;
            const double likely = logits ? 1 / (1 + exp(-p[i])) : fmin(fmax(p[i], 1e-6), 1 - 1e-6);
            y[i] = VALUES(0, 1, 0.5, 0.9, (float)likely, likely * 0.55)[i % LABELS];
        }
        const bce_problem problem = {p, y, 1, ENTRIES, .logits = logits};
        check_bce((bce_setup){.backend = backend}, problem);
        for (int i = 4; !logits && i < ENTRIES; i += LABELS) y[i] = 0.25; /* 1e-6 is no double. */
        check_bce((bce_setup){.backend = backend, .type = F64}, problem);
    }
}

BACKEND_TEST(bce, gradients_match_finite_differences) {
    const bce_setup setup = {.backend = backend, .type = F64};
    uint64_t state = 5;
    for (int logits = 0; logits < 2; logits++) {
        bce_problem problem = random_problem(4, 3, logits, 0.5);
        problem.kendall = true;
        double *p = (double *)problem.predictions, *log_sigma = (double *)problem.log_sigma;
        for (int i = 0; i < 12; i++) p[i] = 0.1 + 0.8 * random_uniform(&state) - 0.5 * logits;
        const bce_answer answer = run_bce(setup, problem);
        for (int i = 0; i < 12 + 3; i++) {
            double *x = i < 12 ? &p[i] : &log_sigma[i - 12];
            const double start = *x, step = 1e-6;
            *x = start + step;
            const double above = run_bce(setup, problem).loss;
            *x = start - step;
            const double below = run_bce(setup, problem).loss;
            *x = start;
            expect_near("a gradient",
                        i < 12 ? answer.gradient[i] : answer.log_sigma_gradient[i - 12],
                        (above - below) / (2 * step), 1e-7, 1);
        }
    }
}

BACKEND_TEST(bce, masked_and_empty) {
    for (int64_t positions = 0; positions < 10000; positions = positions * 100 + 50) {
        bce_problem problem = random_problem(positions, 5, false, 0);
        problem.kendall = true;
        for (int64_t i = 0; i < positions * 5; i++) {
            ((double *)problem.labels)[i] = NAN;
            if (i % 100 == 0) ((double *)problem.predictions)[i] = NAN;
        }
        const bce_answer answer = check_bce((bce_setup){.backend = backend}, problem);
        cr_assert(answer.loss == 0 && answer.total_count == 0 && answer.invalid_count == 0);
    }
}

BACKEND_TEST(bce, invalid_entries_spoil_only_their_horizon_slow) {
    for (int variant = 0; variant < 8; variant++) {
        const bce_problem problem = random_problem(variant & 4 ? 6000 : 60, 5, variant & 1, 0);
        double *p = (double *)problem.predictions, *y = (double *)problem.labels;
        p[10] = NAN;
        y[10] = 1;
        y[21] = 1.5;
        y[26] = -0.25;
        y[297] = INFINITY;
        const bce_answer answer =
            check_bce((bce_setup){.backend = backend, .type = variant & 2 ? F64 : F32}, problem);
        cr_assert(answer.invalid_count == 4 && isnan(answer.loss) && isnan(answer.gradient[10]));
        cr_assert(isnan(answer.means[2]) && answer.means[3] > 0 && isfinite(answer.gradient[15]));
    }
}

static void expect_same_bits(const bce_answer *got, const bce_answer *want,
                             const bce_problem *problem) {
    EXPECT_SAME(&got->loss, &want->loss, 1);
    EXPECT_SAME(got->means, want->means, problem->horizons);
    if (got->gradient)
        EXPECT_SAME(got->gradient, want->gradient, problem->positions * problem->horizons);
}

BACKEND_TEST(bce, same_bits_however_it_runs_slow) {
    for (int variant = 0; variant < 4; variant++) {
        const bce_problem problem = random_problem(variant ? 40000 : 400, 5, variant & 1, 0.01);
        const bce_type type = variant & 2 ? F64 : F32;
        const bce_answer first = run_bce((bce_setup){.backend = backend, .type = type}, problem);
        for (int run = 1; run <= 3; run++) {
            const bce_setup setup = {backend,
                                     type,
                                     {.threads = run, .simd = (gpuk_simd)run},
                                     .no_gradient = run == 1,
                                     .in_place = run == 2};
            const bce_answer again = run_bce(setup, problem);
            expect_same_bits(&again, &first, &problem);
        }
    }
}

Test(bce, half_precision_cuda) {
    need_gpu();
    for (int variant = 0; variant < 8; variant++)
        check_bce((bce_setup){.backend = GPUK_CUDA, .type = variant & 2 ? F16 : BF16},
                  random_problem(variant & 4 ? 14000 : 512, 5, variant & 1, 0.02));
}

BACKEND_TEST(bce, defaults_and_bad_arguments) {
    const float *half = COPY_TO(backend, ((float[]){0.5F, 0.5F}), 2);
    float *loss = NEW_ON(backend, float, 1);
    const gpuk_bce_f32_args good = {
        .predictions = half, .labels = half, .positions = 2, .loss = loss};
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, "args", ON(backend, gpuk_bce_f32)(NULL, NULL));
#define EXPECT_REFUSED(field, value)                                                               \
    do {                                                                                           \
        gpuk_bce_f32_args bad = good;                                                              \
        bad.field = (value);                                                                       \
        EXPECT_ERROR(GPUK_BAD_ARGUMENT, #field, ON(backend, gpuk_bce_f32)(NULL, &bad));            \
    } while (0)
    EXPECT_REFUSED(predictions, NULL);
    EXPECT_REFUSED(labels, NULL);
    EXPECT_REFUSED(positions, -1);
    EXPECT_REFUSED(positions, INT64_MAX);
    EXPECT_REFUSED(horizons, -1);
    EXPECT_REFUSED(horizons, GPUK_MAX_HORIZONS + 1);
    EXPECT_REFUSED(kendall, true);
    if (backend == GPUK_CUDA) {
        gpuk_bce_f32_args large = good;
        large.positions = 12289;
        EXPECT_ERROR(GPUK_NO_MEMORY, "workspace", ON(backend, gpuk_bce_f32)(NULL, &large));
    }
    cr_assert(isnan(*FETCH(backend, loss, 1)), "a refused call wrote its loss");
    EXPECT_OK(ON(backend, gpuk_bce_f32)(NULL, &(gpuk_bce_f32_args){0}));
    EXPECT_OK(ON(backend, gpuk_bce_f32)(NULL, &good));
    expect_near("the loss", *FETCH(backend, loss, 1), log(2), 1e-6, 0);
}

static gpuk_status call_f64(const gpuk_context *context, const void *args) {
    return gpuk_bce_f64_cpu(context, args);
}

static gpuk_status call_f32(const gpuk_context *context, const void *args) {
    return gpuk_bce_f32_cpu(context, args);
}

Test(bce, survives_failures_slow) {
    enum { ENTRIES = 1 << 20 };
    const void *masked = NEW(double, ENTRIES);
    expect_survives_failures(
        (gpuk_context){.threads = 3}, call_f32,
        &(gpuk_bce_f32_args){.predictions = masked, .labels = masked, .positions = ENTRIES});
    expect_survives_failures(
        (gpuk_context){.threads = 3}, call_f64,
        &(gpuk_bce_f64_args){.predictions = masked, .labels = masked, .positions = ENTRIES / 4});
}

#ifdef WITH_CUDA
/* Every byte is 0x3F, so each prediction and each label is about 0.747. It takes 17 GB. */
Test(bce, huge_table_cuda) {
    need_gpu_with(20);
    const int64_t positions = (1LL << 31) / 3 + 1000, entries = 3 * positions;
    float *values = NEW_ON(GPUK_CUDA, float, entries);
    cr_assert(cudaMemset(values, 0x3F, entries * sizeof(float)) == cudaSuccess);
    const gpuk_bce_f32_args args = {.predictions = values,
                                    .labels = values,
                                    .positions = positions,
                                    .horizons = 3,
                                    .logits = true,
                                    .loss = NEW_ON(GPUK_CUDA, float, 1),
                                    .gradient = NEW_ON(GPUK_CUDA, float, entries),
                                    .total_count = NEW_ON(GPUK_CUDA, int64_t, 1)};
    const size_t bytes = gpuk_bce_f32_workspace(&args);
    EXPECT_OK(gpuk_bce_f32_cuda(
        &(gpuk_context){.workspace = new_on(GPUK_CUDA, bytes), .workspace_bytes = bytes}, &args));
    const double x = *FETCH(GPUK_CUDA, values, 1);
    cr_assert(*FETCH(GPUK_CUDA, args.total_count, 1) == entries);
    expect_near("the loss", *FETCH(GPUK_CUDA, args.loss, 1), 3 * (log1p(exp(x)) - x * x), 1e-6, 0);
    expect_near("the last gradient", *FETCH(GPUK_CUDA, args.gradient + entries - 1, 1),
                (1 / (1 + exp(-x)) - x) / (double)positions, 1e-6, 0);
}
#endif
