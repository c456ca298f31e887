/* Times the survival calls on 8 million rows.
 * usage: survival [break-even]       With the argument, the rates that GPUK_AUTO weighs instead. */
#include "timing.h"

#include <math.h>
#include <string.h>

enum { ROWS = 8000000, ONE_THREAD_ROWS = 1000000, CHECKED_ROWS = 4096 };
enum { INPUTS = 8, OUTPUTS = 53, OUTPUTS_TO_HESSIAN = 21, CPU_RUNS = 3, GPU_RUNS = 9 };

static double bytes_of(int64_t doubles) {
    return (double)doubles * sizeof(double);
}

static double *doubles(int64_t count) {
    return host_array((size_t)count * sizeof(double));
}

static void fill_uniform(double *array, int64_t count, double low, double high) {
    static uint64_t seed = 1;
    uint64_t state = seed;
    for (int64_t i = 0; i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        array[i] = low + (high - low) * 0x1p-53 * (double)(state >> 11);
    }
    seed = state;
}

static double *make_inputs(void) {
    static const double ranges[INPUTS][2] = {{-3, 1},  {1, 3}, {0.1, 3}, {-1, 1},
                                             {0.5, 2}, {0, 1}, {-2, 2},  {0.3, 1.5}};
    double *in = doubles(INPUTS * ROWS), *d = in + 5 * ROWS;
    for (int i = 0; i < INPUTS; i++) fill_uniform(in + i * ROWS, ROWS, ranges[i][0], ranges[i][1]);
    for (int row = 0; row < ROWS; row++) d[row] = d[row] < 0.5;
    return in;
}

static void require_close(const double *got, const double *want, int64_t count) {
    double largest = 0;
    for (int64_t i = 0; i < count; i++) largest = fmax(largest, fabs(want[i]));
    for (int64_t i = 0; i < count; i++)
        require(fabs(got[i] - want[i]) <= 1e-9 * largest, "a result is wrong");
}

static gpuk_survival_rows rows_in(const double *in, int64_t count) {
    return (gpuk_survival_rows){count,         in,
                                in + ROWS,     in + 2 * ROWS,
                                in + 3 * ROWS, in + 4 * ROWS,
                                in + 5 * ROWS, in + 6 * ROWS,
                                in + 7 * ROWS, 0.7};
}

/* The outputs are one block, channel after channel, with room for `room` rows in each. */
static gpuk_survival_jets_args jets_in(const double *in, double *out, int64_t room) {
    return (gpuk_survival_jets_args){.rows = rows_in(in, ROWS),
                                     .direction.shared = {0.3, -0.2, 0.1, 0.4},
                                     .u.shared = {0.1, 0.3, -0.4, 0.1},
                                     .v.shared = {-0.2, 0.3, 0.1, 0.2},
                                     .value = out,
                                     .gradient = out + room,
                                     .hessian = out + 5 * room,
                                     .third = out + 21 * room,
                                     .fourth = out + 37 * room};
}

/* `data` holds p coefficients, then the designs of the entry and the exit, which share them. */
static gpuk_survival_model_args model_in(const double *in, int64_t rows, int64_t p,
                                         const double *data, double *out) {
    return (gpuk_survival_model_args){.rows = rows_in(in, rows),
                                      .q0 = {.matrix = data + p, .columns = p},
                                      .q1 = {.matrix = data + p + rows * p, .columns = p},
                                      .coefficients = data,
                                      .coefficient_count = p,
                                      .loss = out,
                                      .gradient = out + 1,
                                      .hessian = out + 1 + p};
}

#define TIMED_CALL(name)                                                                           \
    static gpuk_status name(const gpuk_context *context, const void *args) {                       \
        return gpuk_survival_##name(context, args);                                                \
    }
TIMED_CALL(jets)
TIMED_CALL(jets_cpu)
TIMED_CALL(sums_cpu)
TIMED_CALL(model_cpu)

static void time_one_thread(const char *job, gpuk_survival_jets_args args, gpuk_simd simd) {
    const gpuk_context context = {.threads = 1, .simd = simd};
    args.rows.count = ONE_THREAD_ROWS;
    print_timing(job, GPUK_CPU, time_on_cpu(&context, jets_cpu, &args, CPU_RUNS),
                 bytes_of((INPUTS + OUTPUTS) * ONE_THREAD_ROWS));
}

static void time_rows_on_cpu(const double *in, double *out, double *sums) {
    gpuk_survival_jets_args args = jets_in(in, out, ROWS);
    const gpuk_survival_sums_args summed = jets_in(in, sums, 1);
    const double seconds = time_on_cpu(NULL, jets_cpu, &args, CPU_RUNS);
    const double sum_seconds = time_on_cpu(NULL, sums_cpu, &summed, CPU_RUNS);
    double fourth[16] = {0};
    for (int64_t row = 0; row < ROWS; row++)
        for (int entry = 0; entry < 16; entry++) fourth[entry] += args.fourth[16 * row + entry];
    require_close(fourth, summed.fourth, 16);
    print_timing("survival jets", GPUK_CPU, seconds, bytes_of((INPUTS + OUTPUTS) * ROWS));
    time_one_thread("survival jets, 1M rows, one thread", args, GPUK_SIMD_AVX512);
    args.third = args.fourth = NULL;
    print_timing("survival jets to Hessian", GPUK_CPU, time_on_cpu(NULL, jets_cpu, &args, CPU_RUNS),
                 bytes_of((INPUTS + OUTPUTS_TO_HESSIAN) * ROWS));
    print_timing("survival sums", GPUK_CPU, sum_seconds, bytes_of(INPUTS * ROWS));
}

#ifdef WITH_CUDA
TIMED_CALL(jets_cuda)
TIMED_CALL(sums_cuda)
TIMED_CALL(model_cuda)

static gpuk_status start_cuda(const gpuk_context *context, const void *args) {
    (void)context;
    (void)args;
    cudaFree(NULL); /* has_gpu reports a failure. */
    return (gpuk_status){.code = GPUK_OK};
}

static double *device_doubles(const double *host, int64_t count) {
    return device_array(host, (size_t)count * sizeof *host);
}

static void require_close_on_device(const double *got, const double *want, int64_t count) {
    double *copy = doubles(count);
    copy_bytes(copy, got, (size_t)count * sizeof *copy);
    require_close(copy, want, count);
    free(copy);
}

static void time_rows_on_cuda(const double *in, const double *want, const double *want_sums) {
    double *out = device_doubles(NULL, OUTPUTS * ROWS);
    gpuk_survival_jets_args args = jets_in(in, out, ROWS);
    const gpuk_survival_sums_args summed = jets_in(in, out, 1);
    const gpuk_context context = device_context(gpuk_survival_sums_workspace(&summed));
    copy_rate(&context);

    const double seconds = time_on_stream(&context, jets_cuda, &args, GPU_RUNS);
    for (int64_t at = ROWS - CHECKED_ROWS; at < OUTPUTS * ROWS; at += ROWS)
        require_close_on_device(out + at, want + at, CHECKED_ROWS);
    print_timing("survival jets", GPUK_CUDA, seconds, bytes_of((INPUTS + OUTPUTS) * ROWS));
    args.third = args.fourth = NULL;
    print_timing("survival jets to Hessian", GPUK_CUDA,
                 time_on_stream(&context, jets_cuda, &args, GPU_RUNS),
                 bytes_of((INPUTS + OUTPUTS_TO_HESSIAN) * ROWS));

    const double sum_seconds = time_on_stream(&context, sums_cuda, &summed, GPU_RUNS);
    require_close_on_device(out, want_sums, OUTPUTS);
    print_timing("survival sums", GPUK_CUDA, sum_seconds, bytes_of(INPUTS * ROWS));
    require_cuda(cudaFree(context.workspace));
    require_cuda(cudaFree(out));
}

static double time_model_on_cuda(const double *in, const double *data,
                                 const gpuk_survival_model_args *want) {
    const int64_t p = want->coefficient_count;
    double *out = device_doubles(NULL, 1 + p + p * p);
    const gpuk_survival_model_args args = model_in(in, want->rows.count, p, data, out);
    const gpuk_context context = device_context(gpuk_survival_model_workspace(&args));
    const double seconds = time_on_stream(&context, model_cuda, &args, GPU_RUNS);
    require_close_on_device(args.loss, want->loss, 1);
    require_close_on_device(args.gradient, want->gradient, p);
    require_close_on_device(args.hessian, want->hessian, p * p);
    require_cuda(cudaFree(context.workspace));
    require_cuda(cudaFree(out));
    return seconds;
}
#endif

/* What a Newton step needs: the loss, gradient and Hessian. `device_in` is NULL without a GPU. */
static void time_newton_steps(const double *in, const double *device_in, double *data) {
    enum { MOST_COLUMNS = 128, DATA = MOST_COLUMNS + 32 * ROWS };
    static const int64_t shapes[][2] = {{ROWS, 8}, {ROWS / 2, 32}, {ROWS / 8, MOST_COLUMNS}};
    fill_uniform(data, DATA, -0.2, 0.2);
#ifdef WITH_CUDA
    const double *device_data = device_in ? device_doubles(data, DATA) : NULL;
#else
    (void)device_in;
#endif
    for (size_t k = 0; k < sizeof shapes / sizeof *shapes; k++) {
        const int64_t rows = shapes[k][0], p = shapes[k][1];
        const double bytes = bytes_of((INPUTS + 2 * p) * rows);
        char job[80];
        snprintf(job, sizeof job, "survival Newton step, %dM rows, %d columns",
                 (int)(rows / 1000000), (int)p);
        const gpuk_survival_model_args args = model_in(in, rows, p, data, doubles(1 + p + p * p));
        const double seconds = time_on_cpu(NULL, model_cpu, &args, CPU_RUNS);
        require(isfinite(*args.loss) && isfinite(args.hessian[p * p - 1]), "a result is wrong");
        print_timing(job, GPUK_CPU, seconds, bytes);
#ifdef WITH_CUDA
        if (device_in)
            print_timing(job, GPUK_CUDA, time_model_on_cuda(device_in, device_data, &args), bytes);
#endif
        free(args.loss);
    }
}

static void time_jobs(const double *in, double *out) {
    double sums[OUTPUTS];
    const double *device_in = NULL;
    time_rows_on_cpu(in, out, sums);
#ifdef WITH_CUDA
    if (has_gpu()) {
        device_in = device_doubles(in, INPUTS * ROWS);
        time_rows_on_cuda(device_in, out, sums);
    }
#endif
    time_newton_steps(in, device_in, out);
}

static void time_host_pointers(gpuk_survival_jets_args args, gpuk_backend backend) {
    for (args.rows.count = ROWS / 512; args.rows.count <= ROWS; args.rows.count *= 8)
        for (int threads = 0; threads <= (args.rows.count < ROWS); threads++) {
            const gpuk_context context = {.backend = backend, .threads = threads};
            char job[80];
            snprintf(job, sizeof job, "survival host pointers, %lld rows%s",
                     (long long)args.rows.count, threads ? ", one thread" : "");
            print_timing(job, backend, time_on_cpu(&context, jets, &args, CPU_RUNS), 0);
        }
}

static void time_break_even(gpuk_survival_jets_args args) {
    time_host_pointers(args, GPUK_CPU);
    time_one_thread("survival jets, 1M rows, one thread, baseline", args, GPUK_SIMD_BASELINE);
    time_one_thread("survival jets, 1M rows, one thread, up to AVX2", args, GPUK_SIMD_AVX2);
    time_one_thread("survival jets, 1M rows, one thread", args, GPUK_SIMD_AVX512);
#ifdef WITH_CUDA
    const double start_up = once_on_cpu(NULL, start_cuda, NULL);
    if (!has_gpu()) return;
    print_timing("survival CUDA start-up", GPUK_CUDA, start_up, 0);
    time_host_pointers(args, GPUK_CUDA);
#endif
}

int main(int argc, char **argv) {
    require(argc == 1 || (argc == 2 && strcmp(argv[1], "break-even") == 0),
            "usage: survival [break-even]");
    double *in = make_inputs(), *out = doubles(OUTPUTS * ROWS);
    if (argc == 1)
        time_jobs(in, out);
    else
        time_break_even(jets_in(in, out, ROWS));
    free(in);
    free(out);
    return 0;
}
