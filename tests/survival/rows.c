#include "rows.h"

const int channel_start[6] = {0, 1, 5, 21, 37, OUTPUTS};

static double between(uint64_t *seed, double low, double high) {
    return low + (high - low) * random_uniform(seed);
}

row typical_row(uint64_t *seed) {
    row r = {.scale = 0.7, .q0 = between(seed, -3, 1.5)};
    r.q1 = r.q0 + between(seed, 0.01, 2);
    r.qd1 = between(seed, 0.1, 3);
    r.g = between(seed, -1.5, 1.5);
    r.w = between(seed, 0.2, 3);
    r.d = random_below(seed, 5) ? (double)random_below(seed, 2) : random_uniform(seed);
    r.z = random_normal(seed);
    r.cov = between(seed, 0.3, 1.5);
    for (int a = 0; a < 4; a++) {
        r.direction[a] = between(seed, -1, 1);
        r.u[a] = between(seed, -1, 1);
        r.v[a] = between(seed, -1, 1);
    }
    return r;
}

row *typical_rows(int64_t count, uint64_t seed) {
    row *rows = NEW(row, count + 1);
    for (int64_t i = 0; i <= count; i++) rows[i] = typical_row(&seed);
    return rows;
}

static const double *field(gpuk_backend backend, const double *in_first_row, int64_t count,
                           int width) {
    double *array = NEW(double, count *width);
    for (int64_t i = 0; i < count; i++)
        memcpy(array + i * width, (const char *)in_first_row + i * (int64_t)sizeof(row),
               (size_t)width * sizeof *array);
    return COPY_TO(backend, array, count * width);
}

gpuk_survival_jets_args args_of(gpuk_backend backend, const row *rows, int64_t count) {
#define SCALAR(name) .name = field(backend, &rows->name, count, 1)
#define DIRECTION(name) .name = {.per_row = field(backend, rows->name, count, 4) }
    return (gpuk_survival_jets_args){.rows = {count, SCALAR(q0), SCALAR(q1), SCALAR(qd1), SCALAR(g),
                                              SCALAR(w), SCALAR(d), SCALAR(z), SCALAR(cov),
                                              .probit_scale = rows->scale},
                                     DIRECTION(direction),
                                     DIRECTION(u),
                                     DIRECTION(v),
                                     .value = NEW_ON(backend, double, count),
                                     .gradient = NEW_ON(backend, double, 4 * count),
                                     .hessian = NEW_ON(backend, double, 16 * count),
                                     .third = NEW_ON(backend, double, 16 * count),
                                     .fourth = NEW_ON(backend, double, 16 * count),
                                     .invalid = NEW_ON(backend, gpuk_survival_invalid, 1)};
}

jet *outputs_of(gpuk_backend backend, const gpuk_survival_jets_args *args, int64_t count) {
    const double *channels[] = {args->value, args->gradient, args->hessian, args->third,
                                args->fourth};
    jet *jets = memset(NEW(jet, count), 0, (size_t)count * sizeof(jet));
    for (int k = 0; k < 5; k++) {
        if (!channels[k]) continue;
        const int width = channel_start[k + 1] - channel_start[k];
        const double *values = FETCH(backend, channels[k], count * width);
        for (int64_t i = 0; i < count; i++)
            memcpy(jets[i] + channel_start[k], values + i * width, (size_t)width * sizeof *values);
    }
    return jets;
}

jet *run_jets(gpuk_backend backend, const gpuk_survival_jets_args *args) {
    EXPECT_OK(ON(backend, gpuk_survival_jets)(NULL, args));
    return outputs_of(backend, args, args->rows.count);
}

jet *jets_of(gpuk_backend backend, const row *rows, int64_t count) {
    const gpuk_survival_jets_args args = args_of(backend, rows, count);
    return run_jets(backend, &args);
}

gpuk_context context_with(gpuk_backend backend, size_t workspace_bytes) {
    if (backend == GPUK_CPU) return (gpuk_context){0};
    return (gpuk_context){.workspace = new_on(backend, workspace_bytes),
                          .workspace_bytes = workspace_bytes};
}

double jet_error(const double *got, const double *want) {
    double worst = 0;
    for (int k = 0; k < 5; k++) {
        double error = 0, largest = 1e-290;
        for (int i = channel_start[k]; i < channel_start[k + 1]; i++) {
            if (!isfinite(got[i] - want[i])) return INFINITY;
            error = fmax(error, fabs(got[i] - want[i]));
            largest = fmax(largest, fabs(want[i]));
        }
        worst = fmax(worst, error / largest);
    }
    return worst;
}

void expect_invalid(gpuk_backend backend, const gpuk_survival_invalid *invalid, int64_t count,
                    int64_t first_row) {
    invalid = FETCH(backend, invalid, 1);
    cr_assert(invalid->count == count && invalid->first_row == first_row,
              "%lld invalid rows from %lld, not %lld from %lld", (long long)invalid->count,
              (long long)invalid->first_row, (long long)count, (long long)first_row);
}

void read_reference(row *rows, jet *jets) {
    FILE *file = fopen(data_path("survival/row_jets.tsv"), "r");
    cr_assert(file && fscanf(file, "%*[^\n]") == 0);
    for (int i = 0; i < REFERENCE_ROWS; i++) {
        double line[21 + OUTPUTS];
        int read = 0;
        for (int j = 0; j < COUNT(line); j++) read += fscanf(file, "%lf", &line[j]);
        cr_assert(read == COUNT(line));
        memcpy(&rows[i], line, sizeof *rows);
        memcpy(jets[i], line + 21, sizeof *jets);
    }
    fclose(file);
}
