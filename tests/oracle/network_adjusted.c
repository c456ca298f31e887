#include "network_adjusted.h"

#include <math.h>
#include <stdlib.h>

static double *zeros(int64_t count) {
    double *array = calloc((size_t)count + 1, sizeof *array);
    if (!array) abort();
    return array;
}

/* The cells of a group that have no stratum yet, and are at most so deep. */
static int count_left(int cells, const int32_t *groups, const double *depths, const int32_t *strata,
                      int group, double deepest) {
    int count = 0;
    for (int cell = 0; cell < cells; cell++)
        count += strata[cell] < 0 && groups[cell] == group && (!depths || depths[cell] <= deepest);
    return count;
}

void oracle_strata(int cells, const int32_t *groups, const double *depths, int32_t *strata) {
    for (int cell = 0; cell < cells; cell++) strata[cell] = -1;
    for (;;) {
        int first = -1;
        for (int cell = 0; cell < cells; cell++)
            if (strata[cell] < 0 && (first < 0 || (depths && depths[cell] < depths[first])))
                first = cell;
        if (first < 0) return;
        const int group = groups[first],
                  left = count_left(cells, groups, depths, strata, group, INFINITY);
        double deepest = depths ? depths[first] * (1 + pow(cells, -0.25)) : 0;
        while (depths &&
               count_left(cells, groups, depths, strata, group, deepest) < fmin(10, left)) {
            double next = INFINITY;
            for (int cell = 0; cell < cells; cell++)
                if (groups[cell] == group && depths[cell] > deepest)
                    next = fmin(next, depths[cell]);
            deepest = next;
        }
        if (left - count_left(cells, groups, depths, strata, group, deepest) < 10)
            deepest = INFINITY;
        for (int cell = 0; cell < cells; cell++)
            if (strata[cell] < 0 && groups[cell] == group && (!depths || depths[cell] <= deepest))
                strata[cell] = first;
    }
}

static double unlogged(double value, int scale) {
    return scale == 0 ? value : scale == 1 ? exp(value) - 1 : pow(2, value) - 1;
}

/* What turns a cell's values into counts on a scale. It is negative for a cell that does not fit,
 * and 0 for an empty one. */
static double factor_of(const double *column, int genes, int cells, int scale) {
    double least = INFINITY;
    for (int gene = 0; gene < genes; gene++)
        if (column[gene * cells] > 0) least = fmin(least, unlogged(column[gene * cells], scale));
    for (int k = 1; k <= 3; k++) {
        bool fits = true;
        for (int gene = 0; gene < genes; gene++) {
            const double t = k * unlogged(column[gene * cells], scale) / least;
            fits &= fabs(t - round(t)) <= 0.05 + 0.005 * t;
        }
        if (fits) return k / least;
    }
    return -1 / least;
}

void oracle_recover(double *values, int genes, int cells, double *depths) {
    for (int scale = 0; scale < 3; scale++) {
        int filled = 0, misfits = 0, with_one = 0;
        for (int cell = 0; cell < cells; cell++) {
            const double factor = factor_of(values + cell, genes, cells, scale);
            bool has_one = false;
            for (int gene = 0; gene < genes; gene++) has_one |= values[gene * cells + cell] == 1;
            filled += factor != 0;
            misfits += factor < 0;
            with_one += has_one;
        }
        if (misfits > 0.01 * filled) continue;
        for (int cell = 0; (scale > 0 || with_one < 0.5 * filled) && cell < cells; cell++) {
            const double factor = fabs(factor_of(values + cell, genes, cells, scale));
            for (int gene = 0; gene < genes; gene++)
                values[gene * cells + cell] =
                    round(factor * unlogged(values[gene * cells + cell], scale));
        }
        break;
    }
    for (int cell = 0; cell < cells; cell++) {
        long double roots = 0;
        for (int gene = 0; gene < genes; gene++) roots += sqrtl(values[gene * cells + cell]);
        depths[cell] = (double)(roots * roots);
    }
}

typedef struct layout {
    const oracle_bins *bins;
    const int32_t *strata;
    int count; /* One more than the largest stratum. */
    double *sizes;
} layout;

/* [bins][strata] */
static double *by_stratum(const layout *in, int gene) {
    double *counts = zeros((int64_t)in->bins->bin_counts[gene] * in->count);
    for (int cell = 0; cell < in->bins->cells; cell++)
        counts[in->bins->ids[gene * in->bins->cells + cell] * in->count + in->strata[cell]]++;
    return counts;
}

static double specific_information(const layout *in, int x, int z, double *specific) {
    const int cells = in->bins->cells, x_bins = in->bins->bin_counts[x];
    const int z_bins = in->bins->bin_counts[z];
    double *observed = zeros((int64_t)x_bins * z_bins), mi = 0;
    double *of_x = by_stratum(in, x), *of_z = by_stratum(in, z);
    for (int cell = 0; cell < cells; cell++)
        observed[in->bins->ids[x * cells + cell] * z_bins + in->bins->ids[z * cells + cell]]++;
    for (int v = 0; v < z_bins; mi += specific[v++]) {
        long double sum = 0;
        for (int u = 0; u < x_bins; u++) {
            const double count = observed[u * z_bins + v];
            long double expected = 0;
            for (int s = 0; count > 0 && s < in->count; s++)
                if (in->sizes[s] > 0)
                    expected += (long double)of_x[u * in->count + s] * of_z[v * in->count + s] /
                                in->sizes[s];
            if (count > 0) sum += count * log2l(count / expected);
        }
        specific[v] = (double)(sum / cells);
    }
    free(observed);
    free(of_x);
    free(of_z);
    return mi;
}

static void score_target(const layout *in, const bool *kept, int z, const oracle_adjusted *out) {
    const int genes = in->bins->genes, bins = in->bins->bin_counts[z];
    double *specific = zeros((int64_t)genes * bins);
    for (int x = 0; x < genes; x++)
        if (kept[x] && x != z)
            out->mi[x * genes + z] = specific_information(in, x, z, &specific[(int64_t)x * bins]);
    for (int x = 0; x < genes; x++) {
        double excess = 0;
        if (out->mi[x * genes + z] <= 1e-12) continue;
        for (int y = 0; y < genes; y++)
            for (int v = 0; kept[y] && y != z && v < bins; v++)
                excess += fmax(specific[x * bins + v] - specific[y * bins + v], 0);
        out->puc[x * genes + z] += excess / out->mi[x * genes + z];
        out->puc[z * genes + x] += excess / out->mi[x * genes + z];
    }
    free(specific);
}

double *oracle_centred_ranks(const oracle_bins *bins, int gene, const int32_t *strata) {
    const int cells = bins->cells;
    int count = 0;
    for (int cell = 0; cell < cells; cell++)
        count = strata[cell] < count ? count : strata[cell] + 1;
    const uint16_t *ids = bins->ids + (int64_t)gene * cells;
    double *ranks = zeros(cells), *sums = zeros(count), *members = zeros(count),
           *sizes = zeros(bins->bin_counts[gene]);
    for (int cell = 0; cell < cells; cell++) sizes[ids[cell]]++;
    for (int cell = 0; cell < cells; cell++) {
        ranks[cell] = (sizes[ids[cell]] + 1) / 2;
        for (int bin = 0; bin < ids[cell]; bin++) ranks[cell] += sizes[bin];
        sums[strata[cell]] += ranks[cell];
        members[strata[cell]]++;
    }
    for (int cell = 0; cell < cells; cell++)
        ranks[cell] -= sums[strata[cell]] / members[strata[cell]];
    free(sums);
    free(members);
    free(sizes);
    return ranks;
}

static void correlate(const layout *in, int x, int z, double *rho, double *p) {
    double *a = oracle_centred_ranks(in->bins, x, in->strata),
           *b = oracle_centred_ranks(in->bins, z, in->strata);
    double(*sums)[4] = (double(*)[4])zeros(4 * (int64_t)in->count);
    double product = 0, aa = 0, bb = 0, variance = 0, third = 0;
    for (int cell = 0; cell < in->bins->cells; cell++) {
        double *own = sums[in->strata[cell]];
        product += a[cell] * b[cell];
        own[0] += pow(a[cell], 2);
        own[1] += pow(b[cell], 2);
        own[2] += pow(a[cell], 3);
        own[3] += pow(b[cell], 3);
    }
    for (int s = 0; s < in->count; s++) {
        const double n = in->sizes[s];
        aa += sums[s][0];
        bb += sums[s][1];
        variance += sums[s][0] * sums[s][1] / (n > 1 ? n - 1 : 1);
        third += sums[s][2] * sums[s][3] * n / (n > 2 ? (n - 1) * (n - 2) : 1);
    }
    if (variance > 0) {
        const double score = fabs(product) / sqrt(variance);
        const double w =
            cbrt(1 + fmax(0, copysign(1, product) * third / pow(variance, 1.5)) * score / 2);
        *rho = product / sqrt(aa * bb);
        *p = erfc(3 * score / (w * w + w + 1) / sqrt(2));
    }
    free(a);
    free(b);
    free(sums);
}

void oracle_adjust(const oracle_bins *bins, const bool *kept, const int32_t *strata,
                   const oracle_adjusted *out) {
    const int genes = bins->genes;
    layout in = {bins, strata, 0, NULL};
    for (int cell = 0; cell < bins->cells; cell++)
        if (strata[cell] >= in.count) in.count = strata[cell] + 1;
    in.sizes = zeros(in.count);
    for (int cell = 0; cell < bins->cells; cell++) in.sizes[strata[cell]]++;
    for (int at = 0; at < genes * genes; at++) {
        out->mi[at] = out->puc[at] = out->rho[at] = 0;
        out->p[at] = 1;
    }
    for (int z = 0; z < genes; z++) {
        if (!kept[z]) continue;
        score_target(&in, kept, z, out);
        for (int x = 0; x < genes; x++)
            if (kept[x] && x != z)
                correlate(&in, x, z, &out->rho[x * genes + z], &out->p[x * genes + z]);
    }
    free(in.sizes);
}

double oracle_largest_passing(const double *p, int count, double rate) {
    double largest = -1, *sorted = oracle_sorted_copy(p, count);
    for (int rank = 1; rank <= count; rank++)
        if (sorted[rank - 1] <= rate * rank / count) largest = sorted[rank - 1];
    free(sorted);
    return largest;
}

void oracle_residual_variances(const double *counts, int genes, int cells, double *variances) {
    double *of_cell = zeros(cells), *of_gene = zeros(genes), *residuals = zeros(cells), total = 0;
    for (int at = 0; at < genes * cells; at++) {
        of_gene[at / cells] += counts[at];
        of_cell[at % cells] += counts[at];
        total += counts[at];
    }
    for (int gene = 0; gene < genes; gene++) {
        double mean = 0;
        for (int cell = 0; cell < cells; cell++) {
            const double mu = of_gene[gene] * of_cell[cell] / total;
            const double raw =
                mu > 0 ? (counts[gene * cells + cell] - mu) / sqrt(mu + mu * mu / 100) : 0;
            residuals[cell] = fmax(-sqrt(cells), fmin(raw, sqrt(cells)));
            mean += residuals[cell] / cells;
        }
        variances[gene] = 0;
        for (int cell = 0; cell < cells; cell++)
            variances[gene] += pow(residuals[cell] - mean, 2) / cells;
    }
    free(of_cell);
    free(of_gene);
    free(residuals);
}
