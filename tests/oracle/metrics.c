#include "oracle/metrics.h"

#include <math.h>
#include <stdlib.h>

static double at(oracle_values values, int64_t i) {
    if (values.f32) return values.f32[i * values.stride];
    return values.f64 ? values.f64[i * values.stride] : 1;
}

static double explained(long double unexplained, long double total) {
    if (total == 0) return unexplained == 0;
    return (double)(1 - unexplained / total);
}

void oracle_regression(oracle_values predictions, oracle_values labels, oracle_values weights,
                       int64_t count, double metrics[6]) {
    /* An error is a difference of doubles, as in scikit-learn. Means are taken about the first
     * sample, so that equal values have no variance at all. */
    long double weight = 0, label_sum = 0, error_sum = 0, first_label = 0, first_error = 0;
    int64_t used = 0;
    for (int64_t i = 0; i < count; i++) {
        const long double y = at(labels, i), error = at(labels, i) - at(predictions, i),
                          w = at(weights, i);
        if (isnan(at(labels, i)) || w == 0) continue;
        if (used++ == 0) first_label = y, first_error = error;
        weight += w;
        label_sum += w * (y - first_label);
        error_sum += w * (error - first_error);
    }
    long double squared = 0, absolute = 0, largest = 0, label_spread = 0, error_spread = 0;
    const long double label_mean = label_sum / weight, error_mean = error_sum / weight;
    for (int64_t i = 0; i < count; i++) {
        const long double y = at(labels, i), error = at(labels, i) - at(predictions, i),
                          w = at(weights, i);
        if (isnan(at(labels, i)) || w == 0) continue;
        const long double dy = y - first_label - label_mean, de = error - first_error - error_mean;
        squared += w * error * error;
        absolute += w * fabsl(error);
        if (fabsl(error) > largest) largest = fabsl(error);
        label_spread += w * dy * dy;
        error_spread += w * de * de;
    }
    metrics[0] = (double)(squared / weight);
    metrics[1] = (double)sqrtl(squared / weight);
    metrics[2] = (double)(absolute / weight);
    metrics[3] = used ? (double)largest : NAN;
    metrics[4] = used > 1 ? explained(squared, label_spread) : NAN;
    metrics[5] = used ? explained(error_spread, label_spread) : NAN;
}

static long double ratio(long double a, long double b) {
    return b == 0 ? 0 : a / b;
}

void oracle_confusion(oracle_values scores, oracle_values labels, int64_t count, double threshold,
                      int64_t counts[4], double metrics[5]) {
    for (int i = 0; i < 4; i++) counts[i] = 0;
    for (int64_t i = 0; i < count; i++)
        if (!isnan(at(labels, i)))
            counts[2 * !(at(scores, i) > threshold) + (at(labels, i) == 0)]++;
    const long double tp = counts[0], fp = counts[1], fn = counts[2], tn = counts[3];
    const long double precision = ratio(tp, tp + fp), recall = ratio(tp, tp + fn),
                      all = tp + fp + fn + tn;
    const long double values[] = {
        precision, recall, ratio(2 * precision * recall, precision + recall), ratio(tp + tn, all),
        ratio(tp * tn - fp * fn, sqrtl((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))};
    for (int i = 0; i < 5; i++) metrics[i] = all > 0 ? (double)values[i] : NAN;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* How many sorted values are below `value`, or with `or_equal` not above it. */
static int64_t below(const double *sorted, int64_t count, double value, int or_equal) {
    int64_t low = 0;
    while (low < count) {
        const int64_t middle = (low + count) / 2;
        if (sorted[middle] < value || (or_equal && sorted[middle] == value))
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* AUC is the share of pairs that a positive wins; average precision is the mean, over the
 * positives, of the precision among the scores that are at least theirs. */
void oracle_ranking(oracle_values scores, oracle_values labels, int64_t count, double metrics[2]) {
    double *of[2] = {malloc(8 * (size_t)count + 8), malloc(8 * (size_t)count + 8)};
    int64_t size[2] = {0, 0};
    if (!of[0] || !of[1]) abort();
    for (int label = 0; label < 2; label++) {
        for (int64_t i = 0; i < count; i++)
            if (at(labels, i) == label) of[label][size[label]++] = at(scores, i);
        qsort(of[label], (size_t)size[label], sizeof(double), ascending);
    }
    long double wins = 0, precisions = 0;
    for (int64_t i = 0; i < size[1]; i++) {
        const int64_t beaten = below(of[0], size[0], of[1][i], 0);
        const long double hits = size[1] - below(of[1], size[1], of[1][i], 0);
        wins += (beaten + below(of[0], size[0], of[1][i], 1)) / 2.0L;
        precisions += hits / (hits + size[0] - beaten);
    }
    metrics[0] = size[0] && size[1] ? (double)(wins / size[0] / size[1]) : NAN;
    metrics[1] = size[0] || size[1] ? (double)ratio(precisions, size[1]) : NAN;
    free(of[0]);
    free(of[1]);
}
