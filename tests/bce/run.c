#include "run.h"

/* Rounds to a half or a bfloat16, to nearest; no test is near the end of their range. */
static uint16_t to_16_bits(double *value, bce_type type) {
    const int fraction = type == F16 ? 10 : 7, bias = type == F16 ? 15 : 127;
    const int sign = signbit(*value) ? 0x8000 : 0;
    if (!isfinite(*value)) return sign | (2 * bias + 1) << fraction | (isnan(*value) ? 1 : 0);
    const int exponent = fabs(*value) < ldexp(1, 1 - bias) ? 1 - bias : ilogb(*value);
    const double steps = rint(ldexp(*value, fraction - exponent));
    *value = ldexp(steps, exponent - fraction);
    return sign | (((exponent + bias - 1) << fraction) + (int)fabs(steps));
}

static size_t size_of(bce_type type) {
    return type == F64 ? 8 : type == F32 ? 4 : 2;
}

void *send_as(gpuk_backend backend, bce_type type, const double **values, int64_t count) {
    if (!*values) return NULL;
    const size_t size = size_of(type);
    double *rounded = copy_to(GPUK_CPU, *values, count * sizeof(double));
    char *typed = NEW(char, (count + 1) * size) + size;
    for (int64_t i = 0; i < count; i++)
        if (type == F64)
            ((double *)typed)[i] = rounded[i];
        else if (type == F32)
            rounded[i] = ((float *)typed)[i] = (float)rounded[i];
        else
            ((uint16_t *)typed)[i] = to_16_bits(&rounded[i], type);
    *values = rounded;
    return (char *)copy_to(backend, typed - size, (count + 1) * size) + size;
}

double *receive(gpuk_backend backend, bce_type type, const void *array, int64_t count) {
    void *typed = fetch(backend, array, count * size_of(type));
    if (type == F64) return typed;
    double *values = NEW(double, count);
    for (int64_t i = 0; i < count; i++) values[i] = ((float *)typed)[i];
    return values;
}

/* The argument structs differ only in what their pointers point to. */
#define AS(name, args) ((const gpuk_bce_##name##_args *)copy_to(GPUK_CPU, args, sizeof *(args)))

static gpuk_status call(bce_setup setup, const gpuk_bce_f32_args *args) {
    gpuk_context *context = &setup.context;
#ifdef WITH_CUDA
    if (setup.backend == GPUK_CUDA) {
        context->workspace_bytes = gpuk_bce_f32_workspace(args);
        context->workspace = new_on(GPUK_CUDA, context->workspace_bytes);
    }
    if (setup.type == F16) return gpuk_bce_f16_cuda(context, AS(f16, args));
    if (setup.type == BF16) return gpuk_bce_bf16_cuda(context, AS(bf16, args));
#endif
    return setup.type == F64 ? ON(setup.backend, gpuk_bce_f64)(context, AS(f64, args))
                             : ON(setup.backend, gpuk_bce_f32)(context, args);
}

static bce_answer round_and_run(bce_setup setup, bce_problem *problem) {
    const gpuk_backend backend = setup.backend;
    const bce_type real = setup.type == F64 ? F64 : F32;
    const int64_t horizons = problem->horizons, entries = problem->positions * horizons;
    const size_t size = size_of(real);
    void *predictions = send_as(backend, setup.type, &problem->predictions, entries);
    void *gradient =
        setup.in_place ? predictions : (char *)new_on(backend, (entries + 1) * size) + size;
    const gpuk_bce_f32_args args = {.predictions = predictions,
                                    .labels = send_as(backend, real, &problem->labels, entries),
                                    .positions = problem->positions,
                                    .horizons = horizons,
                                    .weights = send_as(backend, real, &problem->weights, horizons),
                                    .log_sigma =
                                        send_as(backend, real, &problem->log_sigma, horizons),
                                    .logits = problem->logits,
                                    .kendall = problem->kendall,
                                    .loss = new_on(backend, size),
                                    .means = new_on(backend, horizons * size),
                                    .gradient = setup.no_gradient ? NULL : gradient,
                                    .log_sigma_gradient = new_on(backend, horizons * size),
                                    .counts = NEW_ON(backend, int64_t, horizons),
                                    .total_count = NEW_ON(backend, int64_t, 1),
                                    .invalid_count = NEW_ON(backend, int64_t, 1)};
    EXPECT_OK(call(setup, &args));
    return (bce_answer){*receive(backend, real, args.loss, 1),
                        receive(backend, real, args.means, horizons),
                        args.gradient ? receive(backend, real, args.gradient, entries) : NULL,
                        receive(backend, real, args.log_sigma_gradient, horizons),
                        FETCH(backend, args.counts, horizons),
                        *FETCH(backend, args.total_count, 1),
                        *FETCH(backend, args.invalid_count, 1),
                        NULL};
}

bce_answer run_bce(bce_setup setup, bce_problem problem) {
    return round_and_run(setup, &problem);
}

bce_problem random_problem(int64_t positions, int64_t horizons, bool logits, double soft) {
    uint64_t state = positions * 7919 + horizons;
    double *p = NEW(double, positions *horizons), *y = NEW(double, positions *horizons);
    double *weights = NEW(double, horizons), *log_sigma = NEW(double, horizons);
    for (int64_t i = 0; i < positions * horizons; i++) {
        const double z = random_normal(&state) * (random_below(&state, 4) ? 2 : 12);
        p[i] = logits ? z : 1 / (1 + exp(-z));
        y[i] = random_uniform(&state) < soft ? random_uniform(&state)
                                             : (double)random_below(&state, 2);
        if (random_below(&state, 10) == 0) y[i] = NAN;
    }
    for (int64_t h = 0; h < horizons; h++) {
        weights[h] = 0.5 + random_uniform(&state);
        log_sigma[h] = random_uniform(&state) - 0.3;
    }
    return (bce_problem){p, y, positions, horizons, weights, log_sigma, .logits = logits};
}

static bool is_near(double got, double want, double bound, double least) {
    if (!isfinite(want)) return got == want || (isnan(got) && isnan(want));
    return fabs(got - want) <= bound * fmax(fabs(want), least);
}

void expect_near(const char *what, double got, double want, double bound, double least) {
    if (!is_near(got, want, bound, least))
        cr_assert_fail("%s is %.17g, not %.17g", what, got, want);
}

bce_answer check_bce(bce_setup setup, bce_problem problem) {
    const int64_t horizons = problem.horizons, entries = problem.positions * horizons;
    const bce_answer got = round_and_run(setup, &problem);
    bce_answer want = {.means = NEW(double, horizons),
                       .gradient = NEW(double, entries),
                       .log_sigma_gradient = NEW(double, horizons),
                       .counts = NEW(int64_t, horizons)};
    oracle_bce(&problem, &want);

    char what[100];
    snprintf(what, sizeof what, "type %d, %lld x %lld, logits %d: a result", setup.type,
             (long long)problem.positions, (long long)horizons, problem.logits);
    const double bound = setup.type == F64 ? 1e-12 : 1e-6,
                 least = setup.type == F64 ? 1e-300 : 1e-37;
    for (int64_t h = 0; h < horizons; h++) {
        expect_near(what, (double)got.counts[h], (double)want.counts[h], 0, 0);
        expect_near(what, got.means[h], want.means[h], bound, least);
        expect_near(what, got.log_sigma_gradient[h], want.log_sigma_gradient[h], bound,
                    problem.kendall ? 1 : 0);
    }
    for (int64_t i = 0; got.gradient && i < entries; i++) {
        /* A soft label can cancel the prediction by more digits than a double has to spare. */
        const double y = problem.labels[i];
        const double cancelled =
            y > 0 && y < 1 ? 1e-15 / bound / (double)want.counts[i % horizons] : least;
        if (!is_near(got.gradient[i], want.gradient[i], bound, cancelled))
            cr_assert_fail("%s, gradient %lld of p = %.9g and y = %.9g, is %.17g, not %.17g", what,
                           (long long)i, problem.predictions[i], y, got.gradient[i],
                           want.gradient[i]);
    }
    expect_near(what, got.loss, want.loss, bound, problem.kendall ? 1 : least);
    expect_near(what, (double)got.total_count, (double)want.total_count, 0, 0);
    expect_near(what, (double)got.invalid_count, (double)want.invalid_count, 0, 0);
    return got;
}
