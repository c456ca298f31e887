/* The row math of discretising: from a gene's sorted values to its cuts, the bounds of its bins. */
#ifndef GPUK_NETWORK_BINS_CUTS_H
#define GPUK_NETWORK_BINS_CUTS_H

#include "core/math.h"
#include "network/genes/lists.h"
#include "network/genes_api.h"

/* A discretised gene. Its cells are kept by bin and not as ids, so a sparse gene stays small. */
typedef struct gpuk_impl_gene {
    int32_t bins, fullest;
    int32_t zeros, zero_bin; /* The cells that are zero are in that bin, but are not listed. */
    uint8_t flags;
    double *cuts;         /* [bins + 1], on the host. */
    int32_t *starts;      /* [bins + 1], on the host: where each bin is in `cells`. */
    const int32_t *cells; /* In work memory. */
} gpuk_impl_gene;

/* The cut of one range of genes. */
typedef struct gpuk_impl_cutting {
    gpuk_impl_lists *lists;
    gpuk_binning binning;
    void *scratch; /* The GPU's, from the start of the cut to its finish. */
} gpuk_impl_cutting;

/* The caller's own bin ids go through the same steps as values do, under this discretiser. */
#define GPUK_IMPL_GIVEN_BINS ((gpuk_discretizer)(GPUK_ZERO_AS_OWN_BIN + 1))

/* Asks for all cells of the bin that holds a gene's zeros: those that no other bin lists. */
typedef struct gpuk_impl_zero_list {
    const int32_t *listed;
    int32_t count, own_first, own_end; /* Of `listed`, and the bin's part of it. */
    int32_t *cells;
} gpuk_impl_zero_list;

/* A gene's nonzero values in rising order. Its zeros stand between the two signs. */
typedef struct gpuk_impl_sorted {
    const void *values;
    bool wide; /* Doubles, and not floats. */
    int32_t nonzeros, negatives, zeros;
} gpuk_impl_sorted;

GPUK_IMPL_INLINE double gpuk_impl_nonzero(gpuk_impl_sorted sorted, int32_t at) {
    return sorted.wide ? ((const double *)sorted.values)[at] : ((const float *)sorted.values)[at];
}

GPUK_IMPL_INLINE int32_t gpuk_impl_nonzeros_below(gpuk_impl_sorted sorted, double value) {
    int32_t low = 0, high = sorted.nonzeros;
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        if (gpuk_impl_nonzero(sorted, middle) < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The `count` entries of sorted lists from `first` on, as one gene of `cells` cells. */
GPUK_IMPL_INLINE gpuk_impl_sorted gpuk_impl_sorted_gene(const gpuk_impl_lists *lists, int32_t first,
                                                        int32_t count, int32_t cells) {
    const char *values = (const char *)lists->values + ((int64_t)first << (2 + lists->wide));
    gpuk_impl_sorted sorted = {values, lists->wide, count, 0, cells - count};
    if (count > 0 && gpuk_impl_nonzero(sorted, 0) < 0)
        sorted.negatives = gpuk_impl_nonzeros_below(sorted, 0);
    return sorted;
}

GPUK_IMPL_INLINE int32_t gpuk_impl_cells_of(gpuk_impl_sorted sorted) {
    return sorted.nonzeros + sorted.zeros;
}

/* The value of the cell that has `rank` cells before it. */
GPUK_IMPL_INLINE double gpuk_impl_value_at(gpuk_impl_sorted sorted, int32_t rank) {
    if (rank < sorted.negatives) return gpuk_impl_nonzero(sorted, rank);
    return rank - sorted.zeros < sorted.negatives ? 0
                                                  : gpuk_impl_nonzero(sorted, rank - sorted.zeros);
}

GPUK_IMPL_INLINE double gpuk_impl_highest(gpuk_impl_sorted sorted) {
    return gpuk_impl_value_at(sorted, gpuk_impl_cells_of(sorted) - 1);
}

/* To visit a gene's values, all its zeros count as one entry. */
GPUK_IMPL_INLINE int32_t gpuk_impl_entries(gpuk_impl_sorted sorted) {
    return sorted.nonzeros + (sorted.zeros > 0);
}

GPUK_IMPL_INLINE int32_t gpuk_impl_rank_of(gpuk_impl_sorted sorted, int32_t entry) {
    return entry + (entry > sorted.negatives && sorted.zeros ? sorted.zeros - 1 : 0);
}

GPUK_IMPL_INLINE double gpuk_impl_midpoint(double a, double b) {
    return gpuk_impl_mul(0.5, a + b);
}

GPUK_IMPL_INLINE double gpuk_impl_cut_before(gpuk_impl_sorted sorted, int32_t rank) {
    return gpuk_impl_midpoint(gpuk_impl_value_at(sorted, rank - 1),
                              gpuk_impl_value_at(sorted, rank));
}

/* The next three write a gene's cuts and return its number of bins. */

GPUK_IMPL_INLINE int32_t gpuk_impl_uniform_width(gpuk_impl_sorted sorted, int32_t bins,
                                                 double *cuts) {
    const double low = gpuk_impl_value_at(sorted, 0), high = gpuk_impl_highest(sorted);
    if (low == high) bins = 1;
    for (int32_t bin = 0; bin < bins; bin++) cuts[bin] = low + (high - low) * bin / bins;
    cuts[bins] = high;
    return bins;
}

GPUK_IMPL_INLINE int32_t gpuk_impl_uniform_count(gpuk_impl_sorted sorted, int32_t bins,
                                                 double *cuts, uint8_t *flags) {
    const int32_t cells = gpuk_impl_cells_of(sorted);
    bool distinct = cells >= bins;
    cuts[0] = gpuk_impl_value_at(sorted, 0);
    for (int32_t bin = 1; bin <= bins && distinct; bin++) {
        const int32_t rank = bin * (cells / bins) + GPUK_IMPL_MIN(bin, cells % bins);
        cuts[bin] = bin < bins ? gpuk_impl_cut_before(sorted, rank) : gpuk_impl_highest(sorted);
        distinct = cuts[bin] != cuts[bin - 1];
    }
    if (distinct) return bins;
    *flags |= GPUK_GENE_UNIFORM_WIDTH;
    return gpuk_impl_uniform_width(sorted, bins, cuts);
}

GPUK_IMPL_INLINE int32_t gpuk_impl_zero_and_rest(gpuk_impl_sorted rest, int32_t bins, double *cuts,
                                                 uint8_t *flags) {
    rest.zeros = 0;
    cuts[0] = cuts[1] = cuts[2] = 0;
    if (rest.nonzeros == 0) return 2;
    if (bins == 2 || rest.nonzeros < bins - 1)
        return 1 + gpuk_impl_uniform_width(rest, 1, cuts + 1);
    return 1 + gpuk_impl_uniform_count(rest, bins - 1, cuts + 1, flags);
}

/* What Bayesian blocks found. Boundary k > 0 has ends[k - 1] cells to its left, and its best last
 * block starts at boundary last[k - 1]. Boundary `values` is the gene's maximum. */
typedef struct gpuk_impl_blocks {
    int32_t values;
    const int32_t *ends, *last;
} gpuk_impl_blocks;

GPUK_IMPL_INLINE int32_t gpuk_impl_count_blocks(gpuk_impl_blocks blocks) {
    int32_t count = 0;
    for (int32_t k = blocks.values; k > 0; k = blocks.last[k - 1]) count++;
    return count;
}

/* Sets the most bins that a gene can get, and so the room for its cuts. It has `blocks` Bayesian
 * blocks, if those were asked for. */
static inline void gpuk_impl_plan_bins(gpuk_impl_gene *gene, gpuk_binning binning, int32_t blocks) {
    if (binning.discretizer == GPUK_BAYESIAN_BLOCKS) {
        const bool capped = binning.max_bins && blocks > binning.max_bins;
        gene->bins = capped ? binning.max_bins : blocks;
        gene->flags = (uint8_t)(capped ? GPUK_GENE_CAPPED : 0);
    } else if (binning.discretizer != GPUK_IMPL_GIVEN_BINS) {
        gene->bins = binning.discretizer == GPUK_BINARIZE ? 2 : binning.bins ? binning.bins : 10;
    }
}

/* Fills in a gene whose bins are planned, all but its fullest bin and its cells. */
GPUK_IMPL_INLINE void gpuk_impl_cut_gene(gpuk_impl_gene *gene, gpuk_discretizer discretizer,
                                         gpuk_impl_sorted sorted, gpuk_impl_blocks blocks) {
    double *cuts = gene->cuts;
    int32_t bins = gene->bins;
    const bool zero_has_bin = discretizer == GPUK_BINARIZE || discretizer == GPUK_ZERO_AS_OWN_BIN ||
                              (gene->flags & GPUK_GENE_CAPPED);
    if (zero_has_bin) {
        bins = gpuk_impl_zero_and_rest(sorted, bins, cuts, &gene->flags);
    } else if (discretizer == GPUK_UNIFORM_WIDTH) {
        bins = gpuk_impl_uniform_width(sorted, bins, cuts);
    } else if (discretizer == GPUK_UNIFORM_COUNT) {
        bins = gpuk_impl_uniform_count(sorted, bins, cuts, &gene->flags);
    } else if (discretizer == GPUK_BAYESIAN_BLOCKS) {
        cuts[0] = gpuk_impl_value_at(sorted, 0);
        cuts[bins] = gpuk_impl_highest(sorted);
        for (int32_t k = blocks.last[blocks.values - 1], bin = bins; k > 0; k = blocks.last[k - 1])
            cuts[--bin] = gpuk_impl_cut_before(sorted, blocks.ends[k - 1]);
    } else {
        for (int32_t bin = 0; bin <= bins; bin++) cuts[bin] = bin;
    }
    gene->bins = bins;
    gene->zeros = sorted.zeros;
    gene->zero_bin = 0;
    while (!zero_has_bin && gene->zero_bin + 1 < bins && cuts[gene->zero_bin + 1] <= 0)
        gene->zero_bin++;
}

/* Where a bin starts among the nonzero values, or their end for bin = bins. */
GPUK_IMPL_INLINE int32_t gpuk_impl_bin_start(const gpuk_impl_gene *gene, gpuk_impl_sorted sorted,
                                             int32_t bin) {
    if (bin == 0) return 0;
    return bin == gene->bins ? sorted.nonzeros : gpuk_impl_nonzeros_below(sorted, gene->cuts[bin]);
}

GPUK_IMPL_INLINE int32_t gpuk_impl_bin_size(const gpuk_impl_gene *gene, int32_t bin) {
    return gene->starts[bin + 1] - gene->starts[bin] + (bin == gene->zero_bin ? gene->zeros : 0);
}

#endif
