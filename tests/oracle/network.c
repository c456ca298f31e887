#include "network.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void *zeros(int64_t count, size_t size) {
    void *array = calloc((size_t)count + 1, size);
    if (!array) abort();
    return array;
}

static int rising(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double *oracle_sorted_copy(const double *row, int cells) {
    double *sorted = memcpy(zeros(cells, sizeof(double)), row, sizeof(double) * (size_t)cells);
    qsort(sorted, (size_t)cells, sizeof *sorted, rising);
    return sorted;
}

void oracle_scan(int values, const double *ends, const double *lengths, double *best, int *last) {
    for (int k = 0; k < values; k++) {
        const double prior = 4 - log(73.53 * 0.05 * pow(k + 1, -0.478));
        best[k] = values == 1 ? 0 : -INFINITY;
        last[k] = 0;
        for (int i = 0; i <= k && values > 1; i++) {
            const double count = ends[k] - (i ? ends[i - 1] : 0);
            const double total = count * (log(count) - log(lengths[i] - lengths[k + 1])) - prior +
                                 (i ? best[i - 1] : 0);
            if (total > best[k]) {
                best[k] = total;
                last[k] = i;
            }
        }
    }
}

int oracle_blocks(const double *row, int cells, double *edges) {
    double *sorted = oracle_sorted_copy(row, cells), *candidates = zeros(cells, sizeof(double));
    double *lengths = zeros(cells, sizeof(double)), *ends = zeros(cells, sizeof(double));
    double *best = zeros(cells, sizeof(double));
    int *last = zeros(cells, sizeof(int)), values = 0, bins = 0;
    const double high = sorted[cells - 1];
    candidates[0] = sorted[0];
    for (int i = 1; i <= cells; i++) {
        const double edge = i < cells ? 0.5 * (sorted[i - 1] + sorted[i]) : high;
        if (i < cells && (sorted[i] == sorted[i - 1] || high - edge == 0 ||
                          high - edge == high - candidates[values]))
            continue;
        ends[values++] = i;
        candidates[values] = edge;
    }
    for (int k = 0; k <= values; k++) lengths[k] = high - candidates[k];
    oracle_scan(values, ends, lengths, best, last);
    for (int k = values; k > 0; k = last[k - 1]) bins++;
    edges[0] = sorted[0];
    for (int k = values, bin = bins; k > 0; k = last[k - 1]) edges[bin--] = candidates[k];
    void *arrays[] = {sorted, candidates, lengths, ends, best, last};
    for (int i = 0; i < 6; i++) free(arrays[i]);
    return bins;
}

int oracle_uniform_width(const double *row, int cells, int bins, double *edges) {
    double *sorted = oracle_sorted_copy(row, cells);
    if (sorted[0] == sorted[cells - 1]) bins = 1;
    for (int bin = 0; bin < bins; bin++)
        edges[bin] = sorted[0] + (sorted[cells - 1] - sorted[0]) * bin / bins;
    edges[bins] = sorted[cells - 1];
    free(sorted);
    return bins;
}

int oracle_uniform_count(const double *row, int cells, int bins, double *edges) {
    if (cells < bins) return oracle_uniform_width(row, cells, bins, edges);
    double *sorted = oracle_sorted_copy(row, cells);
    edges[0] = sorted[0];
    edges[bins] = sorted[cells - 1];
    for (int bin = 1, taken = 0; bin < bins; bin++) {
        taken += cells / bins + (bin <= cells % bins);
        edges[bin] = (sorted[taken - 1] + sorted[taken]) / 2;
    }
    free(sorted);
    for (int bin = 0; bin < bins; bin++)
        if (edges[bin] == edges[bin + 1]) return oracle_uniform_width(row, cells, bins, edges);
    return bins;
}

int oracle_bin(double value, const double *edges, int bins) {
    int bin = 0;
    while (bin + 1 < bins && value >= edges[bin + 1]) bin++;
    return bin;
}

double oracle_specific(const oracle_bins *bins, int x, int z, double *specific) {
    const int us = bins->bin_counts[x], vs = bins->bin_counts[z];
    const int64_t cells = bins->cells;
    int *joint = zeros(us * vs + us + vs, sizeof(int)), *of_u = joint + us * vs, *of_v = of_u + us;
    for (int64_t cell = 0; cell < cells; cell++) {
        const int u = bins->ids[x * cells + cell], v = bins->ids[z * cells + cell];
        joint[u * vs + v]++;
        of_u[u]++;
        of_v[v]++;
    }
    long double mi = 0;
    for (int v = 0; v < vs; v++) {
        long double sum = 0;
        for (int u = 0; u < us; u++) {
            const long double count = joint[u * vs + v];
            if (count > 0)
                sum += count / cells * log2l(count * cells / ((long double)of_u[u] * of_v[v]));
        }
        if (specific) specific[v] = (double)sum;
        mi += sum;
    }
    free(joint);
    return (double)mi;
}

void oracle_unique(const oracle_bins *bins, const bool *kept, int z, double *unique) {
    const int64_t genes = bins->genes, vs = bins->bin_counts[z];
    double *specific = zeros(genes * vs, sizeof(double)), *mi = zeros(genes, sizeof(double));
    for (int x = 0; x < genes; x++) mi[x] = oracle_specific(bins, x, z, specific + x * vs);
    for (int x = 0; x < genes; x++) {
        unique[x] = 0;
        if (x == z || !kept[x] || !kept[z] || mi[x] <= 1e-12) continue;
        for (int y = 0; y < genes; y++)
            for (int v = 0; v < vs && y != x && y != z && kept[y]; v++)
                if (specific[x * vs + v] > specific[y * vs + v])
                    unique[x] += specific[x * vs + v] - specific[y * vs + v];
        unique[x] /= mi[x];
    }
    free(specific);
    free(mi);
}

void oracle_mi(const oracle_bins *bins, const bool *kept, double *mi) {
    for (int x = 0; x < bins->genes; x++)
        for (int z = 0; z < bins->genes; z++)
            mi[x * bins->genes + z] =
                x != z && kept[x] && kept[z] ? oracle_specific(bins, x, z, NULL) : 0;
}

void oracle_puc(const oracle_bins *bins, const bool *kept, double *puc) {
    const int64_t genes = bins->genes;
    for (int z = 0; z < genes; z++) oracle_unique(bins, kept, z, puc + z * genes);
    for (int z = 0; z < genes; z++)
        for (int x = 0; x < z; x++) puc[x * genes + z] = puc[z * genes + x] += puc[x * genes + z];
}

typedef struct sample {
    long double mean, variance, gap; /* gap is ln(mean) - mean(ln). */
    bool varies, positive;
} sample;

static sample describe(const double *row, int genes, const bool *kept, int own, double floor) {
    double *scores = zeros(genes, sizeof(double)), low = INFINITY, high = -INFINITY;
    int count = 0;
    for (int x = 0; x < genes; x++)
        if (x != own && kept[x] && row[x] > floor) scores[count++] = row[x];
    sample s = {0};
    for (int i = 0; i < count; i++) {
        s.mean += (long double)scores[i] / count;
        low = fmin(low, scores[i]);
        high = fmax(high, scores[i]);
    }
    for (int i = 0; i < count; i++) {
        s.variance += (scores[i] - s.mean) * (scores[i] - s.mean) / (count - 1);
        s.gap += (scores[i] / s.mean - 1 - logl(scores[i] / s.mean)) / count;
    }
    s.varies = high - low > 1e-6 * s.mean + 1e-12;
    s.positive = low > 0;
    free(scores);
    return s;
}

static void add_transpose(double *matrix, int genes, const bool *kept) {
    for (int a = 0; a < genes; a++)
        for (int b = 0; b <= a; b++)
            matrix[a * genes + b] = matrix[b * genes + a] =
                a != b && kept[a] && kept[b] ? matrix[a * genes + b] + matrix[b * genes + a] : 0;
}

void oracle_clr(const double *scores, int genes, const bool *kept, double *weights) {
    for (int a = 0; a < genes; a++) {
        const sample s = describe(scores + a * genes, genes, kept, a, -INFINITY);
        for (int b = 0; b < genes; b++)
            weights[a * genes + b] =
                s.varies ? (double)(powl(fmaxl(scores[a * genes + b] - s.mean, 0), 2) / s.variance)
                         : 0;
    }
    add_transpose(weights, genes, kept);
    for (int i = 0; i < genes * genes; i++) weights[i] = sqrt(weights[i]);
}

/* ln a - digamma(a), as the sum over k of 1 / (a + k) - ln(1 + 1 / (a + k)). */
static long double log_minus_digamma(long double a) {
    long double sum = 0;
    while (a < 200) {
        sum += 1 / a - log1pl(1 / a);
        a++;
    }
    return sum + 1 / (2 * a) + 1 / (12 * a * a) - 1 / (120 * a * a * a * a);
}

static long double gamma_shape(long double gap) {
    long double low = 0.4 / gap, high = 1.1 / gap;
    for (int turn = 0; turn < 50; turn++)
        *(log_minus_digamma((low + high) / 2) > gap ? &low : &high) = (low + high) / 2;
    return low;
}

static double gamma_cdf(long double a, long double x) {
    /* Wilson and Hilferty's normal approximation is off by about 0.005 / a. */
    if (a > 1e7) return (double)(erfcl((1 - 1 / (9 * a) - cbrtl(x / a)) * sqrtl(4.5 * a)) / 2);
    if (x > a + 100 * sqrtl(a) + 100) return 1;
    long double term = expl(a * logl(x) - x - lgammal(a + 1)), sum = 0;
    for (int k = 1; term > 1e-20 * sum; k++) {
        sum += term;
        term *= x / (a + k);
    }
    return (double)sum;
}

void oracle_pidc(const double *scores, int genes, const bool *kept, bool compat, double *weights) {
    bool *fitted = zeros(genes, sizeof(bool));
    double *clr = zeros(genes * genes, sizeof(double));
    const double floor = compat ? -INFINITY : 1e-6;
    for (int a = 0; a < genes; a++) {
        const sample s = describe(scores + a * genes, genes, kept, a, floor);
        fitted[a] = s.varies && s.positive;
        const long double shape = fitted[a] ? gamma_shape(s.gap) : 0;
        for (int b = 0; b < genes; b++) {
            const double score = scores[a * genes + b];
            weights[a * genes + b] = score <= floor ? 0
                                     : fitted[a]    ? gamma_cdf(shape, score / s.mean * shape)
                                                    : 0.5;
        }
    }
    add_transpose(weights, genes, kept);
    oracle_clr(scores, genes, kept, clr);
    for (int i = 0; i < genes * genes; i++)
        if (compat && !(fitted[i / genes] && fitted[i % genes])) weights[i] = clr[i];
    free(fitted);
    free(clr);
}
