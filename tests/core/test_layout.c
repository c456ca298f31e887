/* The size of every released struct, and the place of each field, on 64-bit targets. Compiled
 * programs and bindings depend on them, so these numbers never change. */
#define GPUK_WITH_METAL
#if __has_include(<CL/cl.h>)
#define GPUK_WITH_OPENCL
#endif
#if __has_include(<vulkan/vulkan_core.h>)
#define GPUK_WITH_VULKAN
#endif
#include "harness.h"

typedef struct place {
    const char *field;
    size_t got, want;
} place;

static void expect_places(const char *type, const place *places, int64_t count) {
    for (const place *p = places; p < places + count; p++)
        cr_assert(p->got == p->want, "%s: %s is %zu, not %zu", type, p->field, p->got, p->want);
}

#define AT(field, offset)                                                                          \
    { #field, offsetof(frozen, field), offset }
#define FROZEN(type, size, ...)                                                                    \
    do {                                                                                           \
        typedef type frozen;                                                                       \
        const place places[] = {{"the size", sizeof(frozen), size}, __VA_ARGS__};                  \
        expect_places(#type, places, COUNT(places));                                               \
    } while (0)

/* The structs that there are for each number type. */
#define FROZEN_BCE(type)                                                                           \
    FROZEN(type, 112, AT(predictions, 0), AT(labels, 8), AT(positions, 16), AT(horizons, 24),      \
           AT(weights, 32), AT(log_sigma, 40), AT(logits, 48), AT(kendall, 49), AT(loss, 56),      \
           AT(means, 64), AT(gradient, 72), AT(log_sigma_gradient, 80), AT(counts, 88),            \
           AT(total_count, 96), AT(invalid_count, 104))
#define FROZEN_REGRESSION(type)                                                                    \
    FROZEN(type, 72, AT(predictions, 0), AT(labels, 8), AT(weights, 16), AT(count, 24),            \
           AT(columns, 32), AT(accumulate, 40), AT(state, 48), AT(metrics, 56), AT(average, 64))
#define FROZEN_CONFUSION(type)                                                                     \
    FROZEN(type, 64, AT(scores, 0), AT(labels, 8), AT(count, 16), AT(thresholds, 24),              \
           AT(threshold_count, 32), AT(accumulate, 40), AT(state, 48), AT(metrics, 56))
#define FROZEN_RANKING(type)                                                                       \
    FROZEN(type, 32, AT(scores, 0), AT(labels, 8), AT(count, 16), AT(metrics, 24))

Test(layout, core) {
    FROZEN(gpuk_status, 512, AT(code, 0), AT(bytes_needed, 8), AT(row, 16), AT(column, 24),
           AT(message, 32));
    FROZEN(gpuk_choice, 256, AT(backend, 0), AT(reason, 4));
    FROZEN(gpuk_context, 80, AT(threads, 0), AT(simd, 4), AT(memory_limit, 8), AT(backend, 16),
           AT(device, 20), AT(stream, 24), AT(workspace, 32), AT(workspace_bytes, 40),
           AT(allocate, 48), AT(release, 56), AT(progress, 64), AT(user, 72));
    FROZEN(gpuk_half, 2, AT(bits, 0));
    FROZEN(gpuk_bfloat16, 2, AT(bits, 0));
}

Test(layout, bce_and_aggregation) {
    FROZEN(gpuk_summary, 36, AT(is_close, 0), AT(is_win, 4), AT(trade_duration, 8),
           AT(action_is_hold, 12), AT(alpha, 16), AT(per_bar_hold_reward, 20), AT(logits_p50, 24),
           AT(logits_std, 28), AT(direction_accuracy, 32));
    FROZEN(gpuk_aggregate_f32_args, 128, AT(closed, 0), AT(returns, 8), AT(hold_times, 16),
           AT(actions, 24), AT(environments, 32), AT(steps, 40), AT(stride, 48),
           AT(step_stride, 56), AT(divisor, 64), AT(hold_id, 68), AT(alpha, 72),
           AT(per_bar_hold_reward, 80), AT(logits_p50, 88), AT(logits_std, 96),
           AT(direction_accuracy, 104), AT(summaries, 112), AT(invalid_counts, 120));
    FROZEN(gpuk_aggregate_f64_args, 128, AT(closed, 0), AT(returns, 8), AT(hold_times, 16),
           AT(actions, 24), AT(environments, 32), AT(steps, 40), AT(stride, 48),
           AT(step_stride, 56), AT(divisor, 64), AT(hold_id, 68), AT(alpha, 72),
           AT(per_bar_hold_reward, 80), AT(logits_p50, 88), AT(logits_std, 96),
           AT(direction_accuracy, 104), AT(summaries, 112), AT(invalid_counts, 120));
    FROZEN(gpuk_average, 32, AT(value, 0), AT(biased, 8), AT(weight, 16), AT(updates, 24));
    FROZEN(gpuk_averages, 288, AT(is_close, 0), AT(is_win, 32), AT(trade_duration, 64),
           AT(action_is_hold, 96), AT(alpha, 128), AT(per_bar_hold_reward, 160),
           AT(logits_p50, 192), AT(logits_std, 224), AT(direction_accuracy, 256));
    FROZEN(gpuk_moving_averages_args, 32, AT(summaries, 0), AT(steps, 8), AT(beta, 16),
           AT(averages, 24));
    FROZEN_BCE(gpuk_bce_f32_args);
    FROZEN_BCE(gpuk_bce_f64_args);
    FROZEN_BCE(gpuk_bce_f16_args);
    FROZEN_BCE(gpuk_bce_bf16_args);
}

Test(layout, network) {
    FROZEN(gpuk_matrix, 64, AT(f32, 0), AT(f64, 8), AT(genes, 16), AT(cells, 24), AT(layout, 32),
           AT(stride, 40), AT(offsets, 48), AT(indices, 56));
    FROZEN(gpuk_binned, 32, AT(ids, 0), AT(bin_counts, 8), AT(genes, 16), AT(cells, 24));
    FROZEN(gpuk_edge, 16, AT(a, 0), AT(b, 4), AT(weight, 8));
    FROZEN(gpuk_network_report, 360, AT(choice, 0), AT(counting, 256), AT(set_aside, 264),
           AT(clr_pairs, 272), AT(peak_bytes, 280), AT(seconds.start_up, 288),
           AT(seconds.discretize, 296), AT(seconds.counts, 304), AT(seconds.information, 312),
           AT(seconds.puc, 320), AT(seconds.context, 328), AT(seconds.top_edges, 336),
           AT(seconds.copy_out, 344), AT(seconds.compute, 352));
    FROZEN(gpuk_network_args, 208, AT(matrix, 0), AT(binned, 64), AT(method, 96),
           AT(discretizer, 100), AT(bins, 104), AT(estimator, 108), AT(base, 112), AT(compat, 120),
           AT(counting, 124), AT(weights, 128), AT(mi, 136), AT(puc, 144), AT(top, 152),
           AT(top_count, 160), AT(gene_flags, 168), AT(bin_counts, 176), AT(bin_edges, 184),
           AT(bin_edges_capacity, 192), AT(report, 200));
    FROZEN(gpuk_discretize_args, 112, AT(matrix, 0), AT(discretizer, 64), AT(bins, 68), AT(ids, 72),
           AT(bin_counts, 80), AT(gene_flags, 88), AT(bin_edges, 96), AT(bin_edges_capacity, 104));
    FROZEN(gpuk_joint_counts_args, 64, AT(binned, 0), AT(first_target, 32), AT(targets, 40),
           AT(counting, 48), AT(counts, 56));
    FROZEN(gpuk_information_args, 88, AT(binned, 0), AT(first_target, 32), AT(targets, 40),
           AT(estimator, 48), AT(base, 56), AT(compat, 64), AT(counting, 68), AT(mi, 72),
           AT(specific, 80));
    FROZEN(gpuk_puc_args, 64, AT(binned, 0), AT(first_target, 32), AT(targets, 40), AT(compat, 48),
           AT(counting, 52), AT(unique, 56));
    FROZEN(gpuk_weigh_args, 40, AT(scores, 0), AT(genes, 8), AT(method, 16), AT(compat, 20),
           AT(gene_flags, 24), AT(weights, 32));
    FROZEN(gpuk_top_edges_args, 32, AT(weights, 0), AT(genes, 8), AT(top, 16), AT(top_count, 24));
}

Test(layout, survival) {
    FROZEN(gpuk_survival_rows, 80, AT(count, 0), AT(q0, 8), AT(q1, 16), AT(qd1, 24), AT(g, 32),
           AT(w, 40), AT(d, 48), AT(z, 56), AT(cov, 64), AT(probit_scale, 72));
    FROZEN(gpuk_survival_direction, 40, AT(shared, 0), AT(per_row, 32));
    FROZEN(gpuk_survival_invalid, 16, AT(count, 0), AT(first_row, 8));
    FROZEN(gpuk_survival_jets_args, 256, AT(rows, 0), AT(direction, 80), AT(u, 120), AT(v, 160),
           AT(value, 200), AT(gradient, 208), AT(hessian, 216), AT(third, 224), AT(fourth, 232),
           AT(invalid, 240), AT(choice, 248));
    FROZEN(gpuk_survival_design, 32, AT(matrix, 0), AT(columns, 8), AT(first, 16), AT(stride, 24));
    FROZEN(gpuk_survival_model_args, 256, AT(rows, 0), AT(q0, 80), AT(q1, 112), AT(qd1, 144),
           AT(g, 176), AT(coefficients, 208), AT(coefficient_count, 216), AT(loss, 224),
           AT(gradient, 232), AT(hessian, 240), AT(invalid, 248));
}

Test(layout, metrics) {
    FROZEN(gpuk_moments, 24, AT(mean, 0), AT(mean_low, 8), AT(spread, 16));
    FROZEN(gpuk_regression_state, 96, AT(count, 0), AT(invalid_count, 8), AT(weight, 16),
           AT(squared_error, 24), AT(absolute_error, 32), AT(max_error, 40), AT(label, 48),
           AT(error, 72));
    FROZEN(gpuk_regression_metrics, 48, AT(mse, 0), AT(rmse, 8), AT(mae, 16), AT(max_error, 24),
           AT(r2, 32), AT(explained_variance, 40));
    FROZEN(gpuk_confusion_state, 40, AT(tp, 0), AT(fp, 8), AT(fn, 16), AT(tn, 24),
           AT(invalid_count, 32));
    FROZEN(gpuk_confusion_metrics, 40, AT(precision, 0), AT(recall, 8), AT(f1, 16),
           AT(accuracy, 24), AT(mcc, 32));
    FROZEN(gpuk_ranking_metrics, 40, AT(roc_auc, 0), AT(average_precision, 8), AT(positives, 16),
           AT(negatives, 24), AT(invalid_count, 32));
    FROZEN_REGRESSION(gpuk_regression_f32_args);
    FROZEN_REGRESSION(gpuk_regression_f64_args);
    FROZEN_REGRESSION(gpuk_regression_f16_args);
    FROZEN_REGRESSION(gpuk_regression_bf16_args);
    FROZEN_CONFUSION(gpuk_confusion_f32_args);
    FROZEN_CONFUSION(gpuk_confusion_f32_i32_args);
    FROZEN_CONFUSION(gpuk_confusion_f32_u8_args);
    FROZEN_CONFUSION(gpuk_confusion_f64_args);
    FROZEN_CONFUSION(gpuk_confusion_f64_i32_args);
    FROZEN_CONFUSION(gpuk_confusion_f64_u8_args);
    FROZEN_CONFUSION(gpuk_confusion_f16_args);
    FROZEN_CONFUSION(gpuk_confusion_f16_i32_args);
    FROZEN_CONFUSION(gpuk_confusion_f16_u8_args);
    FROZEN_CONFUSION(gpuk_confusion_bf16_args);
    FROZEN_CONFUSION(gpuk_confusion_bf16_i32_args);
    FROZEN_CONFUSION(gpuk_confusion_bf16_u8_args);
    FROZEN_RANKING(gpuk_ranking_f32_args);
    FROZEN_RANKING(gpuk_ranking_f32_i32_args);
    FROZEN_RANKING(gpuk_ranking_f32_u8_args);
    FROZEN_RANKING(gpuk_ranking_f64_args);
    FROZEN_RANKING(gpuk_ranking_f64_i32_args);
    FROZEN_RANKING(gpuk_ranking_f64_u8_args);
    FROZEN_RANKING(gpuk_ranking_f16_args);
    FROZEN_RANKING(gpuk_ranking_f16_i32_args);
    FROZEN_RANKING(gpuk_ranking_f16_u8_args);
    FROZEN_RANKING(gpuk_ranking_bf16_args);
    FROZEN_RANKING(gpuk_ranking_bf16_i32_args);
    FROZEN_RANKING(gpuk_ranking_bf16_u8_args);
    FROZEN(gpuk_shader_job, 64, AT(kernel, 0), AT(count, 8), AT(columns, 16), AT(thresholds, 24),
           AT(threshold_count, 32), AT(predictions_offset, 40), AT(labels_offset, 48),
           AT(weights_offset, 56));
    FROZEN(gpuk_shader_limits, 24, AT(threads, 0), AT(groups, 8), AT(range, 16));
    FROZEN(gpuk_shader_plan, 112, AT(job, 0), AT(parts_bytes, 64), AT(launches, 72),
           AT(threads, 80), AT(rows, 88), AT(groups, 96), AT(turns, 104));
    FROZEN(gpuk_shader_launch, 136, AT(groups, 0), AT(offsets, 8), AT(bytes, 40),
           AT(constants.count, 72), AT(constants.stride, 76), AT(constants.turns, 80),
           AT(constants.edge_count, 84), AT(constants.first, 88), AT(constants.edges, 104));
}

Test(layout, opencl) {
#ifdef GPUK_WITH_OPENCL
    FROZEN(gpuk_opencl, 32, AT(program, 0), AT(limits, 8));
    FROZEN(gpuk_opencl_buffers, 32, AT(predictions, 0), AT(labels, 8), AT(weights, 16),
           AT(parts, 24));
#else
    cr_skip_test("its headers are not installed");
#endif
}

Test(layout, vulkan) {
#ifdef GPUK_WITH_VULKAN
    FROZEN(gpuk_vulkan, 72, AT(device, 0), AT(set_layout, 8), AT(layout, 16), AT(pipelines, 24),
           AT(limits, 48));
    FROZEN(gpuk_vulkan_buffers, 32, AT(predictions, 0), AT(labels, 8), AT(weights, 16),
           AT(parts, 24));
#else
    cr_skip_test("its headers are not installed");
#endif
}

Test(layout, the_library_is_of_this_version) {
    cr_assert(strcmp(gpuk_version(), GPUK_VERSION) == 0);
}
