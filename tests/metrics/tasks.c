#include "metrics/tasks.h"

/* For a normal value that the type holds exactly, or 0. */
static uint16_t sixteen_bits(double value, int fraction, int bias) {
    if (value == 0) return 0;
    const int exponent = ilogb(value);
    return ((exponent + bias - 1) << fraction) + (int)ldexp(value, fraction - exponent);
}

gpuk_array array_on(gpuk_backend backend, gpuk_type type, const double *values, int64_t count) {
    static const size_t sizes[] = {4, 8, 2, 2, 1, 1, 2, 2, 4, 4, 8, 8};
    char *typed = NEW(char, count *sizes[type]);
    for (int64_t i = 0; i < count; i++) {
        const double value = values[i];
        const float narrow = (float)value;
        const int64_t whole = type == GPUK_FLOAT16    ? sixteen_bits(value, 10, 15)
                              : type == GPUK_BFLOAT16 ? sixteen_bits(value, 7, 127)
                              : type > GPUK_BFLOAT16  ? (int64_t)value
                                                      : 0;
        const void *sources[] = {&narrow, &value, &whole}; /* The low bytes come first. */
        memcpy(typed + i * sizes[type], sources[type < 2 ? type : 2], sizes[type]);
    }
    return (gpuk_array){copy_to(backend, typed, count * sizes[type]), type};
}

task random_task(gpuk_backend backend, task_shape shape) {
    const int64_t count = shape.count, classes = shape.classes;
    const int64_t each = shape.multilabel ? classes : 1, values = classes / each > 1 ? classes : 2;
    uint64_t seed = count * 31 + classes;
    task t = {.scores = NEW(double, count *classes),
              .labels = NEW(double, count *each),
              .weights = NEW(double, count)};
    double *given = NEW(double, count *each);
    for (int64_t i = 0; i < count * each; i++) {
        const bool masked =
            (shape.ignore || shape.labels <= GPUK_FLOAT64) && random_below(&seed, 9) == 0;
        t.labels[i] = masked ? NAN : (double)random_below(&seed, values);
        given[i] = masked && shape.ignore ? IGNORED : t.labels[i];
    }
    for (int64_t i = 0; i < count * classes; i++) {
        const bool favoured =
            each == classes ? t.labels[i] == 1 : t.labels[i / classes] == (double)(i % classes);
        t.scores[i] = fmin((double)(random_below(&seed, 61) + 30 * favoured) / 64, 1);
    }
    for (int64_t i = 0; i < count; i++)
        t.weights[i] = !shape.weighted ? 1 : i % 13 == 5 ? 0 : exp(3 * random_normal(&seed));
    t.samples = (gpuk_samples){.scores = array_on(backend, shape.scores, t.scores, count * classes),
                               .labels = array_on(backend, shape.labels, given, count * each),
                               .count = count,
                               .classes = classes,
                               .multilabel = shape.multilabel,
                               .ignore = shape.ignore,
                               .ignore_index = IGNORED};
    if (shape.weighted) t.samples.weights = array_on(backend, GPUK_FLOAT64, t.weights, count);
    return t;
}

task_column column_of(const task *t, int64_t column) {
    const int64_t count = t->samples.count, classes = t->samples.classes;
    const bool own_label = t->samples.multilabel || classes == 1;
    const task_column made = {NEW(double, count), NEW(double, count), NEW(double, count)};
    for (int64_t i = 0; i < count; i++) {
        const double label = t->labels[own_label ? i * classes + column : i];
        made.truths[i] = own_label ? label : label == (double)column;
        made.scores[i] = t->scores[i * classes + column];
        made.weights[i] = isnan(label) ? 0 : t->weights[i];
    }
    return made;
}

void expect_about(double got, double want, double least, const char *what, int line) {
    if (!(fabs(got - want) <= 1e-12 * fmax(fabs(want), least)) && !(isnan(got) && isnan(want)))
        cr_assert_fail("line %d: %s is %.17g, not %.17g", line, what, got, want);
}

#ifdef WITH_CUDA
gpuk_context *workspace_of(size_t bytes) {
    gpuk_context *context = NEW(gpuk_context, 1);
    *context = (gpuk_context){.workspace = new_on(GPUK_CUDA, bytes), .workspace_bytes = bytes};
    return context;
}
#endif
