/* Fits a survival model by damped Newton steps: on the GPU if there is one, where the data stays.
 * With a table of time, status and covariates, it is the log-normal model, reported as R's survreg
 * does. Without one, it is the marginal-slope model on simulated data with delayed entry.
 * cc -O2 -I. examples/survival_fit.c -lm -pthread */
#define GPUK_IMPLEMENTATION
#include "gpuk.h"

#include "table.h"

#ifdef WITH_CUDA
#include <cuda_runtime_api.h>
#endif

enum { MOST = 256 }; /* Coefficients. */

/* Coefficients, with the loss and its derivatives there. */
typedef struct point {
    double beta[MOST], loss, gradient[MOST], hessian[MOST * MOST];
} point;

static bool on_gpu;

static void require(bool holds, const char *message) {
    if (holds) return;
    fprintf(stderr, "survival_fit: %s\n", message);
    exit(1);
}

static double *new_array(int64_t count) {
    double *array = calloc((size_t)count, sizeof *array);
    require(array, "out of memory");
    return array;
}

#ifdef WITH_CUDA
static void check(cudaError_t error) {
    require(error == cudaSuccess, cudaGetErrorString(error));
}

static void *on_device(const void *host, size_t bytes) {
    void *array;
    check(cudaMalloc(&array, bytes));
    check(cudaMemcpy(array, host, bytes, cudaMemcpyDefault));
    return array;
}

/* Only the coefficients go up, and only the results come down. */
static gpuk_status evaluate_on_gpu(gpuk_survival_model_args model, point *at) {
    static gpuk_context context;
    static point *device;
    if (!device) {
        device = on_device(at, sizeof *at);
        context.workspace_bytes = gpuk_survival_model_workspace(&model);
        check(cudaMalloc(&context.workspace, context.workspace_bytes));
    }
    model.coefficients = device->beta;
    model.loss = &device->loss;
    model.gradient = device->gradient;
    model.hessian = device->hessian;
    const size_t p = (size_t)model.coefficient_count;
    const size_t bytes = offsetof(point, hessian) + p * p * sizeof(double);
    check(cudaMemcpy(device, at, offsetof(point, hessian), cudaMemcpyDefault));
    const gpuk_status status = gpuk_survival_model_cuda(&context, &model);
    check(cudaMemcpy(at, device, bytes, cudaMemcpyDefault));
    return status;
}
#endif

/* The array where the fit runs. */
static const double *placed(const double *array, int64_t count) {
#ifdef WITH_CUDA
    if (on_gpu) return on_device(array, (size_t)count * sizeof *array);
#endif
    (void)count;
    return array;
}

static void evaluate(gpuk_survival_model_args model, point *at) {
    model.coefficients = at->beta;
    model.loss = &at->loss;
    model.gradient = at->gradient;
    model.hessian = at->hessian;
#ifdef WITH_CUDA
    const gpuk_status status =
        on_gpu ? evaluate_on_gpu(model, at) : gpuk_survival_model_cpu(NULL, &model);
#else
    const gpuk_status status = gpuk_survival_model_cpu(NULL, &model);
#endif
    require(status.code == GPUK_OK, status.message);
}

static double factor[MOST][MOST];

/* Cholesky's factor of the Hessian with a raised diagonal; false unless that is clearly positive.
 */
static bool factorise(const double *hessian, int p, double damping) {
    for (int i = 0; i < p; i++)
        for (int j = 0; j <= i; j++) {
            double rest = hessian[i * p + j] + (i == j ? damping * fabs(hessian[i * p + i]) : 0);
            for (int k = 0; k < j; k++) rest -= factor[i][k] * factor[j][k];
            if (i == j && !(rest > 1e-12 * fabs(hessian[i * p + i]))) return false;
            factor[i][j] = i == j ? sqrt(rest) : rest / factor[j][j];
        }
    return true;
}

/* Solves factor x = v in place, and returns v' hessian^-1 v. */
static double solve_lower(double *v, int p) {
    double square = 0;
    for (int i = 0; i < p; i++) {
        for (int k = 0; k < i; k++) v[i] -= factor[i][k] * v[k];
        v[i] /= factor[i][i];
        square += v[i] * v[i];
    }
    return square;
}

/* Leaves the minimum in `at`, and the factor of its Hessian. A step to where rows are invalid has a
 * NaN loss, and is refused like any other that does not help. */
static void fit(const gpuk_survival_model_args *model, point *at) {
    static point trial;
    const int p = (int)model->coefficient_count;
    evaluate(*model, at);
    double damping = 0, step[MOST];
    for (int turn = 0; turn < 200; turn++) {
        bool helps = factorise(at->hessian, p, damping);
        if (helps) {
            memcpy(step, at->gradient, sizeof step);
            if (solve_lower(step, p) < 1e-16 && damping == 0) return;
            for (int i = p - 1; i >= 0; i--) {
                for (int k = i + 1; k < p; k++) step[i] -= factor[k][i] * step[k];
                step[i] /= factor[i][i];
                trial.beta[i] = at->beta[i] - step[i];
            }
            evaluate(*model, &trial);
            helps = trial.loss <= at->loss + 1e-13 * (1 + fabs(at->loss));
        }
        if (helps) *at = trial;
        damping = !helps ? fmax(10 * damping, 1e-4) : damping > 1e-6 ? damping / 10 : 0;
    }
    require(false, "no single best fit: is a covariate constant, or a combination of others?");
}

static double uniform(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return ((double)(state >> 12) + 0.5) * 0x1p-52;
}

static double normal(void) {
    const double radius = sqrt(-2 * log(uniform()));
    return radius * cos(6.283185307179586 * uniform());
}

/* q(t) = a log t + b0 + b1 x, and g = g0 + g1 x. Those who fail before entry are never seen. */
static void fit_simulated(point *at) {
    enum { N = 50000, P = 5 };
    static const char *const names[P] = {"log_time", "intercept", "x", "slope", "slope:x"};
    static const double truth[P] = {1.2, -0.5, 0.4, 0.6, -0.3}, scale = 0.8;
    static double entry[N][3], leave[N][3], rate[N], d[N], z[N], cov[N];
    for (int i = 0; i < N;) {
        const double x = normal(), start = uniform(), censoring = start + 4 * uniform();
        z[i] = normal();
        cov[i] = 1;
        const double sg = scale * (truth[3] + truth[4] * x);
        const double q = (normal() - sg * z[i]) / sqrt(1 + sg * sg);
        const double failure = exp((q - truth[1] - truth[2] * x) / truth[0]);
        if (failure <= start) continue;
        const double time = fmin(failure, censoring);
        memcpy(entry[i], (double[]){log(start), 1, x}, sizeof *entry);
        memcpy(leave[i], (double[]){log(time), 1, x}, sizeof *leave);
        rate[i] = 1 / time;
        d[i++] = failure <= censoring;
    }
    const double *at_exit = placed(leave[0], 3 * N);
    const gpuk_survival_model_args model = {
        .rows = {.count = N,
                 .d = placed(d, N),
                 .z = placed(z, N),
                 .cov = placed(cov, N),
                 .probit_scale = scale},
        .q0 = {.matrix = placed(entry[0], 3 * N), .columns = 3},
        .q1 = {.matrix = at_exit, .columns = 3},
        .qd1 = {.matrix = placed(rate, N), .columns = 1},
        .g = {.matrix = at_exit + 1, .columns = 2, .first = 3, .stride = 3},
        .coefficient_count = P};
    at->beta[0] = 1;
    fit(&model, at);
    printf("%-16s %16s %16s %16s\n", "term", "coefficient", "standard_error", "truth");
    for (int j = 0; j < P; j++) {
        double unit[P] = {0};
        unit[j] = 1;
        printf("%-16s %16.10g %16.10g %16.10g\n", names[j], at->beta[j], sqrt(solve_lower(unit, P)),
               truth[j]);
    }
}

static void check_table(const table *t) {
    if (t->columns < 2 || t->columns > MOST)
        table_fail(t, 0, "it needs time, status and up to %d covariates", MOST - 2);
    bool any_event = false;
    for (int64_t i = 0; i < t->rows; i++) {
        const double *row = t->values + i * t->columns;
        for (int j = 0; j < t->columns; j++)
            if (!isfinite(row[j]))
                table_fail(t, t->lines[i], "field %d is missing or infinite", j + 1);
        if (row[0] <= 0) table_fail(t, t->lines[i], "the time is %g, not above 0", row[0]);
        if (row[1] != 0 && row[1] != 1)
            table_fail(t, t->lines[i], "the status is %g, not 0 (censored) or 1 (event)", row[1]);
        any_event |= row[1] == 1;
    }
    if (!any_event) table_fail(t, 0, "every row is censored, so there is nothing to fit");
}

/* q1 = a log t + x'b, so log t = -x'b / a + noise / a. Centred columns keep Newton well posed. */
static void fit_table(const char *path, point *at) {
    table t = table_read(path, 0);
    check_table(&t);
    const int64_t n = t.rows;
    const int p = (int)t.columns;
    double *design = t.values, *rate = new_array(n), *d = new_array(n), mean[MOST] = {0};
    for (int64_t i = 0; i < n; i++) {
        double *row = design + i * p;
        rate[i] = 1 / row[0];
        d[i] = row[1];
        row[0] = log(row[0]);
        row[1] = 1;
        for (int j = 0; j < p; j++) mean[j] += j == 1 ? 0 : row[j] / (double)n;
    }
    for (int64_t i = 0; i < n * p; i++) design[i] -= mean[i % p];
    const gpuk_survival_model_args model = {.rows = {.count = n, .d = placed(d, n)},
                                            .q1 = {.matrix = placed(design, n * p), .columns = p},
                                            .qd1 = {.matrix = placed(rate, n), .columns = 1},
                                            .coefficient_count = p};
    at->beta[0] = 1;
    fit(&model, at);

    /* Each term is v'beta / a, or 1 / a for the scale. Its error follows by the delta method. */
    printf("%-16s %16s %16s\n", "term", "coefficient", "standard_error");
    for (int j = 1; j <= p; j++) {
        double v[MOST] = {0}, value = j == p;
        if (j == 1) memcpy(v, mean, sizeof v);
        if (j < p) v[j] = -1;
        for (int k = 0; k < p; k++) value += v[k] * at->beta[k];
        value /= at->beta[0];
        v[0] -= value;
        char unnamed[16];
        snprintf(unnamed, sizeof unnamed, "x%d", j - 1);
        const char *name = j == 1 ? "intercept" : j == p ? "scale" : t.names ? t.names[j] : unnamed;
        printf("%-16s %16.10g %16.10g\n", name, value, sqrt(solve_lower(v, p)) / at->beta[0]);
    }
    free(rate);
    free(d);
    table_free(&t);
}

int main(int argc, char **argv) {
    static point best;
    require(argc <= 2, "usage: survival_fit [TABLE.tsv]");
#ifdef WITH_CUDA
    on_gpu = cudaFree(NULL) == cudaSuccess;
#endif
    if (argc == 2)
        fit_table(argv[1], &best);
    else
        fit_simulated(&best);
    fprintf(stderr, "Fitted on the %s.\n", on_gpu ? "GPU" : "CPU");
    printf("log-likelihood %.12g\n", -best.loss);
    return 0;
}
