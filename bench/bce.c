/* Times the loss and gradient of five horizons. bench/peers_bce.py times the same jobs. */
#include "timing.h"

#include <math.h>

enum { HORIZONS = 5 };

typedef struct job {
    const char *name;
    int64_t positions;
    bool logits, soft;
} job;

static const job jobs[] = {{"bce 512 x 5", 512, false, false},
                           {"bce 2^22 x 5", 1 << 22, false, false},
                           {"bce 2^22 x 5, logits", 1 << 22, true, false},
                           {"bce 2^22 x 5, soft labels", 1 << 22, false, true},
                           {"bce 2^22 x 5, logits, soft labels", 1 << 22, true, true}};

/* A tenth of the labels are masked. */
static void fill(const job *made, float *predictions, float *labels) {
    for (int64_t i = 0; i < made->positions * HORIZONS; i++) {
        const double p = 0.01 + 0.98 * drand48(), y = drand48();
        predictions[i] = (float)(made->logits ? 10 * p - 5 : p);
        labels[i] = y < 0.1 ? NAN : made->soft ? (float)y : (float)(y > 0.55);
    }
}

/* Checks the loss, and the gradients of a sample of entries, against the formulas. */
static void verify(const gpuk_bce_f32_args *args) {
    const int64_t entries = args->positions * HORIZONS;
    double sums[HORIZONS] = {0}, counts[HORIZONS] = {0}, loss = 0;
    for (int64_t i = 0; i < entries; i++) {
        const double x = args->predictions[i], y = args->labels[i];
        if (isnan(y)) continue;
        sums[i % HORIZONS] +=
            args->logits ? log(1 + exp(x)) - y * x : -y * log(x) - (1 - y) * log(1 - x);
        counts[i % HORIZONS]++;
    }
    for (int h = 0; h < HORIZONS; h++) loss += sums[h] / counts[h];
    require(fabs(*args->loss - loss) <= 1e-6 * loss, "the loss is wrong");
    for (int64_t i = entries - 1; i >= 0; i -= 101) {
        const double x = args->predictions[i], y = args->labels[i];
        const double slope = args->logits ? 1 / (1 + exp(-x)) - y : (x - y) / (x * (1 - x));
        const double want = isnan(y) ? 0 : slope / counts[i % HORIZONS];
        require(fabs(args->gradient[i] - want) <= 1e-6 * fabs(want) + 1e-21, "a gradient is wrong");
    }
}

static gpuk_status on_cpu(const gpuk_context *context, const void *args) {
    return gpuk_bce_f32_cpu(context, args);
}

#ifdef WITH_CUDA
static gpuk_status on_cuda(const gpuk_context *context, const void *args) {
    return gpuk_bce_f32_cuda(context, args);
}

static void time_cuda(const job *timed, const gpuk_bce_f32_args *host, size_t bytes) {
    gpuk_bce_f32_args args = *host;
    args.predictions = device_array(host->predictions, bytes);
    args.labels = device_array(host->labels, bytes);
    args.gradient = device_array(NULL, bytes);
    args.loss = device_array(NULL, sizeof *args.loss);
    const gpuk_context context = device_context(gpuk_bce_f32_workspace(&args));
    const bool small = timed->positions == 512;
    int nodes = 0;
    const double seconds = time_in_graph(&context, on_cuda, &args, small ? 100 : 5, &nodes);
    require(!small || nodes == 1, "a small table took more than one launch");
    copy_bytes(host->gradient, args.gradient, bytes);
    copy_bytes(host->loss, args.loss, sizeof *args.loss);
    verify(host);
    print_timing(timed->name, GPUK_CUDA, seconds, 3.0 * (double)bytes);
}
#endif

int main(void) {
    for (const job *timed = jobs; timed < jobs + sizeof jobs / sizeof *jobs; timed++) {
        const size_t bytes = (size_t)timed->positions * HORIZONS * sizeof(float);
        float *predictions = host_array(bytes), *labels = host_array(bytes), loss = 0;
        const gpuk_bce_f32_args args = {.predictions = predictions,
                                        .labels = labels,
                                        .positions = timed->positions,
                                        .horizons = HORIZONS,
                                        .logits = timed->logits,
                                        .loss = &loss,
                                        .gradient = host_array(bytes)};
        fill(timed, predictions, labels);
        const double seconds = time_on_cpu(NULL, on_cpu, &args, 5);
        verify(&args);
        print_timing(timed->name, GPUK_CPU, seconds, 3.0 * (double)bytes);
        char alone[80];
        snprintf(alone, sizeof alone, "%s, one thread", timed->name);
        print_timing(alone, GPUK_CPU, time_on_cpu(&(gpuk_context){.threads = 1}, on_cpu, &args, 5),
                     0);
#ifdef WITH_CUDA
        if (has_gpu()) time_cuda(timed, &args, bytes);
#endif
        free(predictions);
        free(labels);
        free(args.gradient);
    }
    return 0;
}
