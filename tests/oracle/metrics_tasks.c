#include "oracle/metrics_tasks.h"

#include <math.h>

static double share(long double part, long double whole) {
    return whole == 0 ? 0 : (double)(part / whole);
}

oracle_class oracle_one_class(const double *truths, const double *guesses, const double *weights,
                              int64_t count) {
    long double cell[2][2] = {{0}};
    for (int64_t i = 0; i < count; i++) cell[truths[i] == 1][guesses[i] == 1] += weights[i];
    const double precision = share(cell[1][1], cell[1][1] + cell[0][1]);
    const double recall = share(cell[1][1], cell[1][1] + cell[1][0]);
    return (oracle_class){(double)cell[1][1],
                          (double)cell[0][1],
                          (double)cell[1][0],
                          (double)cell[0][0],
                          precision,
                          recall,
                          share(2.0L * precision * recall, precision + recall)};
}

double oracle_matthews(const double *matrix, int64_t classes) {
    long double all = 0, trace = 0, cross = 0, rows = 0, columns = 0;
    for (int64_t k = 0; k < classes; k++) {
        long double row = 0, column = 0;
        for (int64_t j = 0; j < classes; j++) {
            row += matrix[k * classes + j];
            column += matrix[j * classes + k];
        }
        all += row;
        trace += matrix[k * classes + k];
        cross += row * column;
        rows += row * row;
        columns += column * column;
    }
    return share(trace * all - cross, sqrtl(fabsl((all * all - rows) * (all * all - columns))));
}

int64_t oracle_place(const double *scores, int64_t classes, int64_t class_index) {
    int64_t place = 0;
    for (int64_t k = 0; k < classes; k++)
        place += scores[k] > scores[class_index] ||
                 (scores[k] == scores[class_index] && k < class_index);
    return place;
}

double oracle_weight_from(const double *truths, const double *scores, const double *weights,
                          int64_t count, double truth, double threshold) {
    long double sum = 0;
    for (int64_t i = 0; i < count; i++)
        if (truths[i] == truth && scores[i] >= threshold) sum += weights[i];
    return (double)sum;
}

static double win(double score, double other) {
    return score > other ? 1 : score == other ? 0.5 : 0;
}

double oracle_weighted_auc(const double *truths, const double *scores, const double *weights,
                           int64_t count) {
    long double wins = 0, pairs = 0;
    for (int64_t i = 0; i < count; i++)
        for (int64_t j = 0; truths[i] == 1 && j < count; j++) {
            const long double weight = truths[j] == 0 ? (long double)weights[i] * weights[j] : 0;
            wins += weight * win(scores[i], scores[j]);
            pairs += weight;
        }
    return pairs == 0 ? NAN : (double)(wins / pairs);
}

double oracle_weighted_precision(const double *truths, const double *scores, const double *weights,
                                 int64_t count) {
    long double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        if (truths[i] != 1 || weights[i] == 0) continue;
        const double tp = oracle_weight_from(truths, scores, weights, count, 1, scores[i]);
        const double fp = oracle_weight_from(truths, scores, weights, count, 0, scores[i]);
        sum += weights[i] * (tp / (tp + fp));
    }
    return share(sum, oracle_weight_from(truths, scores, weights, count, 1, -INFINITY));
}

static long double placement(const double *truths, const double *scores, int64_t count, int64_t i) {
    long double wins = 0, others = 0;
    for (int64_t j = 0; j < count; j++) {
        if (truths[j] != 1 - truths[i]) continue;
        wins += truths[i] == 1 ? win(scores[i], scores[j]) : win(scores[j], scores[i]);
        others++;
    }
    return wins / others;
}

double oracle_auc_covariance(const double *truths, const double *a, const double *b,
                             int64_t count) {
    long double covariance = 0;
    for (int truth = 0; truth < 2; truth++) {
        long double n = 0, sum_a = 0, sum_b = 0, products = 0;
        for (int64_t i = 0; i < count; i++) {
            if (truths[i] != truth) continue;
            const long double x = placement(truths, a, count, i),
                              y = placement(truths, b, count, i);
            n++;
            sum_a += x;
            sum_b += y;
            products += x * y;
        }
        covariance += (products - sum_a * sum_b / n) / (n - 1) / n;
    }
    return (double)covariance;
}

double oracle_calibration_error(const double *confidences, const double *hits,
                                const double *weights, int64_t count, int bins) {
    long double error = 0, all = 0;
    for (int bin = 0; bin < bins; bin++) {
        long double gap = 0;
        for (int64_t i = 0; i < count; i++)
            if (confidences[i] >= (double)bin / bins &&
                (confidences[i] < (double)(bin + 1) / bins || bin == bins - 1)) {
                gap += (long double)weights[i] * (hits[i] - confidences[i]);
                all += weights[i];
            }
        error += fabsl(gap);
    }
    return (double)(error / all);
}

void oracle_concordance(const double *times, const double *events, const double *risks,
                        int64_t count, int64_t pairs[3]) {
    pairs[0] = pairs[1] = pairs[2] = 0;
    for (int64_t i = 0; i < count; i++)
        for (int64_t j = 0; events[i] == 1 && j < count; j++) {
            if (isnan(events[j]) || !(times[j] > times[i] || (times[j] == times[i] && !events[j])))
                continue;
            pairs[0]++;
            pairs[1] += risks[i] > risks[j];
            pairs[2] += risks[i] == risks[j];
        }
}
