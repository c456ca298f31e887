/* Trains a multi-horizon logistic model by replaying one CUDA graph. A step draws a batch, trades
 * on it, takes the loss, gradient, metrics, summary and moving averages, and updates the model; the
 * host waits only when it wants to print.
 * nvcc -std=c++17 -I. examples/training_graph.cu cuda/gpuk_{bce,metrics,aggregate}.cu */
#include "gpuk.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>

enum { POSITIONS = 512, HORIZONS = 5, FEATURES = 8, STEPS = 400, STEPS_PER_REPORT = 50 };
enum { SHORT, HOLD, LONG };

struct results {
    float loss;
    gpuk_confusion_metrics confusion;
    gpuk_averages averages;
    float model[HORIZONS][FEATURES];
};

/* Each position is also an environment, which trades on the first horizon. */
struct training {
    uint64_t draws[POSITIONS];
    float features[POSITIONS][FEATURES];
    float logits[POSITIONS][HORIZONS], labels[POSITIONS][HORIZONS], gradient[POSITIONS][HORIZONS];
    int32_t closed[POSITIONS], actions[POSITIONS];
    float returns[POSITIONS], hold_times[POSITIONS];
    double threshold; /* A logit of 0. */
    gpuk_summary summary;
    results out;
};

/* What training should find. Later horizons are harder to predict. */
static __host__ __device__ float true_coefficient(int horizon, int feature) {
    return (float)((feature + horizon) % 5 - 2) * 2 / (float)(2 + horizon);
}

/* In [0, 1), by SplitMix64 of a counter for each position. */
static __device__ float uniform(training *t, int position) {
    uint64_t bits = (++t->draws[position] * POSITIONS + position) * 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
    return (float)((bits ^ bits >> 27) * 0x94D049BB133111EB >> 40) / (1 << 24);
}

static __global__ void predict_and_trade(training *t) {
    const int i = (int)threadIdx.x;
    for (float &feature : t->features[i]) feature = 2 * uniform(t, i) - 1;
    for (int h = 0; h < HORIZONS; h++) {
        float truth = 0, logit = 0;
        for (int f = 0; f < FEATURES; f++) {
            truth += true_coefficient(h, f) * t->features[i][f];
            logit += t->out.model[h][f] * t->features[i][f];
        }
        const bool rises = uniform(t, i) < 1 / (1 + expf(-truth)), known = i + 16 * h < POSITIONS;
        t->logits[i][h] = logit;
        t->labels[i][h] = known ? (float)rises : NAN;
    }

    /* A position waits until the model is confident, and then trades. */
    const float first = t->logits[i][0];
    t->actions[i] = first > 1 ? LONG : first < -1 ? SHORT : HOLD;
    t->hold_times[i] = t->closed[i] ? 1 : t->hold_times[i] + 1;
    t->closed[i] = t->actions[i] != HOLD;
    t->returns[i] = (float)(t->actions[i] - HOLD) * (2 * t->labels[i][0] - 1);
}

static __global__ void descend(training *t) {
    const int h = (int)threadIdx.x / FEATURES, f = (int)threadIdx.x % FEATURES;
    if (h >= HORIZONS) return;
    float slope = 0;
    for (int i = 0; i < POSITIONS; i++) slope += t->gradient[i][h] * t->features[i][f];
    t->out.model[h][f] -= 0.5F * slope;
}

static void check(bool ok, const char *message) {
    if (ok) return;
    fprintf(stderr, "%s\n", message);
    exit(1);
}

static void check(cudaError_t error) {
    check(error == cudaSuccess, cudaGetErrorString(error));
}

static void check(const gpuk_status &status) {
    check(status.code == GPUK_OK, status.message);
}

/* `t` is on the device: this only takes the addresses of its arrays. */
static cudaGraph_t capture_step(training *t, gpuk_context *context) {
    gpuk_bce_f32_args loss = {};
    loss.predictions = t->logits[0];
    loss.labels = t->labels[0];
    loss.positions = POSITIONS;
    loss.horizons = HORIZONS;
    loss.logits = true;
    loss.loss = &t->out.loss;
    loss.gradient = t->gradient[0];

    gpuk_confusion_f32_args confusion = {};
    confusion.scores = t->logits[0];
    confusion.labels = t->labels[0];
    confusion.count = POSITIONS * HORIZONS;
    confusion.thresholds = &t->threshold;
    confusion.metrics = &t->out.confusion;

    gpuk_aggregate_f32_args trades = {};
    trades.closed = t->closed;
    trades.returns = t->returns;
    trades.hold_times = t->hold_times;
    trades.actions = t->actions;
    trades.environments = POSITIONS;
    trades.hold_id = HOLD;
    trades.summaries = &t->summary;

    gpuk_moving_averages_args averages = {};
    averages.summaries = &t->summary;
    averages.averages = &t->out.averages;

    /* Calls on one stream can share a workspace. */
    context->workspace_bytes =
        std::max({gpuk_bce_f32_workspace(&loss), gpuk_confusion_f32_workspace(&confusion),
                  gpuk_aggregate_f32_workspace(&trades)});
    check(cudaMalloc(&context->workspace, context->workspace_bytes));

    cudaGraph_t graph;
    check(cudaStreamBeginCapture(context->stream, cudaStreamCaptureModeGlobal));
    predict_and_trade<<<1, POSITIONS, 0, context->stream>>>(t);
    check(gpuk_bce_f32_cuda(context, &loss));
    check(gpuk_confusion_f32_cuda(context, &confusion));
    check(gpuk_aggregate_f32_cuda(context, &trades));
    check(gpuk_moving_averages_cuda(context, &averages));
    descend<<<1, 64, 0, context->stream>>>(t);
    check(cudaStreamEndCapture(context->stream, &graph));
    return graph;
}

int main() {
    gpuk_context context = {};
    training *t;
    check(cudaStreamCreate(&context.stream));
    check(cudaMalloc(&t, sizeof *t));
    check(cudaMemsetAsync(t, 0, sizeof *t, context.stream));
    const cudaGraph_t graph = capture_step(t, &context);
    cudaGraphExec_t step;
    check(cudaGraphInstantiateWithFlags(&step, graph, 0));

    results out = {};
    puts("step    loss  accuracy    mcc  closing  winning  duration  holding");
    for (int done = 1; done <= STEPS; done++) {
        check(cudaGraphLaunch(step, context.stream));
        if (done > 1 && done % STEPS_PER_REPORT != 0) continue;
        check(cudaMemcpyAsync(&out, &t->out, sizeof out, cudaMemcpyDeviceToHost, context.stream));
        check(cudaStreamSynchronize(context.stream));
        printf("%4d %7.4f %9.3f %6.3f %8.3f %8.3f %9.3f %8.3f\n", done, out.loss,
               out.confusion.accuracy, out.confusion.mcc, out.averages.is_close.value,
               out.averages.is_win.value, out.averages.trade_duration.value,
               out.averages.action_is_hold.value);
    }

    int learned = 0;
    for (int h = 0; h < HORIZONS; h++)
        for (int f = 0; f < FEATURES; f++)
            learned += fabsf(out.model[h][f] - true_coefficient(h, f)) < 0.15F;
    printf("%d of %d coefficients are within 0.15 of the truth.\n", learned, HORIZONS * FEATURES);

    check(cudaGraphExecDestroy(step));
    check(cudaGraphDestroy(graph));
    check(cudaFree(context.workspace));
    check(cudaFree(t));
    check(cudaStreamDestroy(context.stream));
    return learned == HORIZONS * FEATURES ? 0 : 1;
}
