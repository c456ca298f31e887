/* Times the metrics on the CPU and CUDA. bench/peers_metrics.py times the same jobs. */
#include "metrics_data.h"

enum { THRESHOLDS = 100 };

typedef struct results {
    gpuk_regression_state regression;
    gpuk_confusion_state confusion[THRESHOLDS];
    gpuk_ranking_metrics ranking;
    double thresholds[THRESHOLDS];
} results;

#define TIMED(call)                                                                                \
    static gpuk_status timed_##call(const gpuk_context *context, const void *args) {               \
        return gpuk_##call(context, args);                                                         \
    }

TIMED(regression_f32_cpu)
TIMED(confusion_f32_cpu)
TIMED(ranking_f32_cpu)

static results fresh_results(void) {
    results out = {0};
    for (int i = 0; i < THRESHOLDS; i++) out.thresholds[i] = (double)i / THRESHOLDS;
    return out;
}

/* Returns the ranking, which checks the GPU's. */
static gpuk_ranking_metrics bench_cpu(const scored *data) {
    results out = fresh_results();
    const double bytes = 8 * (double)data->count;
    const gpuk_regression_f32_args regression = {data->scores, data->labels, .count = data->count,
                                                 .state = &out.regression};
    const gpuk_confusion_f32_args confusion = {data->scores, data->labels, data->count,
                                               .state = out.confusion};
    const gpuk_ranking_f32_args ranking = {data->scores, data->labels, data->count, &out.ranking};
    for (int threads = 1; threads >= 0; threads--) {
        const gpuk_context context = {.threads = threads};
        const double fitting = time_on_cpu(&context, timed_regression_f32_cpu, &regression, 5);
        const double counting = time_on_cpu(&context, timed_confusion_f32_cpu, &confusion, 5);
        require_mse(data, &out.regression, 1e-12);
        require_counts(data, out.confusion);
        print_timing(threads ? "regression 2^26, one thread" : "regression 2^26", GPUK_CPU, fitting,
                     bytes);
        print_timing(threads ? "confusion 2^26, one thread" : "confusion 2^26", GPUK_CPU, counting,
                     bytes);
    }
    const double seconds = time_on_cpu(NULL, timed_ranking_f32_cpu, &ranking, 1);
    require(fabs(out.ranking.roc_auc - 5.0 / 6) <= 1e-3, "the AUC is far from its expected value");
    print_timing("ranking 2^26", GPUK_CPU, seconds, 0);
    return out.ranking;
}

#ifdef WITH_CUDA
TIMED(regression_f32_cuda)
TIMED(confusion_f32_cuda)
TIMED(ranking_f32_cuda)

/* Ranks the first `ranked` samples. */
static void bench_cuda(const scored *data, int64_t ranked, gpuk_ranking_metrics on_cpu) {
    const size_t bytes = sizeof(float) * (size_t)data->count;
    const float *scores = device_array(data->scores, bytes),
                *labels = device_array(data->labels, bytes);
    results got = fresh_results(), *out = device_array(&got, sizeof got);
    const gpuk_regression_f32_args regression = {scores, labels, .count = data->count,
                                                 .state = &out->regression};
    gpuk_confusion_f32_args confusion = {scores, labels, data->count, .state = out->confusion};
    const gpuk_ranking_f32_args ranking = {scores, labels, ranked, &out->ranking};
    const gpuk_context context = device_context(gpuk_ranking_f32_workspace(&ranking));
    copy_rate(&context);

    const double fitting = time_on_stream(&context, timed_regression_f32_cuda, &regression, 21);
    const double counting = time_on_stream(&context, timed_confusion_f32_cuda, &confusion, 21);
    copy_bytes(&got, out, sizeof got);
    require_mse(data, &got.regression, 1e-12);
    require_counts(data, got.confusion);
    print_timing("regression 2^28", GPUK_CUDA, fitting, 2 * (double)bytes);
    print_timing("confusion 2^28", GPUK_CUDA, counting, 2 * (double)bytes);

    confusion.thresholds = out->thresholds;
    confusion.threshold_count = THRESHOLDS;
    const double binning = time_on_stream(&context, timed_confusion_f32_cuda, &confusion, 11);
    const double sorting = time_on_stream(&context, timed_ranking_f32_cuda, &ranking, 11);
    copy_bytes(&got, out, sizeof got);
    require_counts(data, got.confusion + THRESHOLDS / 2);
    require(fabs(got.ranking.roc_auc - on_cpu.roc_auc) <= 1e-12 &&
                fabs(got.ranking.average_precision - on_cpu.average_precision) <= 1e-12,
            "the ranking differs from the CPU's");
    print_timing("confusion 2^28, 100 thresholds", GPUK_CUDA, binning, 2 * (double)bytes);
    print_timing("ranking 2^26", GPUK_CUDA, sorting, 0);
}
#endif

int main(void) {
    scored data = make_scored(1 << 26);
    const gpuk_ranking_metrics ranking = bench_cpu(&data);
    free(data.scores);
    free(data.labels);
#ifdef WITH_CUDA
    if (!has_gpu()) return 0;
    data = make_scored(1 << 28);
    bench_cuda(&data, 1 << 26, ranking);
    free(data.scores);
    free(data.labels);
#endif
    (void)ranking;
    return 0;
}
