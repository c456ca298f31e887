/* The row math of discretising: from a gene's sorted values to its bin edges. */
#ifndef GPUK_NETWORK_EDGES_H
#define GPUK_NETWORK_EDGES_H

#include "core/math.h"
#include "network/api.h"

/* Beyond this, a width times a bin count could overflow. */
#define GPUK_IMPL_LARGEST_VALUE 1e300

/* A gene's entries by rising value. Where most cells are zero, one entry stands for all of those,
 * and `hidden` counts the others. */
typedef struct gpuk_impl_sorted {
    const float *f32;
    const double *f64;
    int32_t entries, hidden;
} gpuk_impl_sorted;

GPUK_IMPL_INLINE int32_t gpuk_impl_hidden_zeros(int32_t nonzeros, int32_t cells) {
    return cells - nonzeros > nonzeros ? cells - nonzeros - 1 : 0;
}

GPUK_IMPL_INLINE bool gpuk_impl_zero_has_bin(gpuk_discretizer discretizer) {
    return discretizer == GPUK_BINARIZE || discretizer == GPUK_ZERO_AS_OWN_BIN;
}

/* What a zero is sorted as, so that the entries of every bin end up side by side. */
GPUK_IMPL_INLINE double gpuk_impl_zero_key(gpuk_discretizer discretizer) {
    return gpuk_impl_zero_has_bin(discretizer) ? -gpuk_impl_infinity() : 0;
}

GPUK_IMPL_INLINE double gpuk_impl_entry(gpuk_impl_sorted sorted, int32_t entry) {
    return sorted.f32 ? sorted.f32[entry] : sorted.f64[entry];
}

GPUK_IMPL_INLINE int32_t gpuk_impl_entries_below(gpuk_impl_sorted sorted, double value) {
    int32_t low = 0, high = sorted.entries;
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        if (gpuk_impl_entry(sorted, middle) < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Ranks count cells, hidden ones too. */
GPUK_IMPL_INLINE int32_t gpuk_impl_rank_of(gpuk_impl_sorted sorted, int32_t entry) {
    return entry + (gpuk_impl_entry(sorted, entry) > 0 ? sorted.hidden : 0);
}

GPUK_IMPL_INLINE double gpuk_impl_value_at(gpuk_impl_sorted sorted, int32_t rank) {
    if (rank < sorted.entries && gpuk_impl_entry(sorted, rank) < 0)
        return gpuk_impl_entry(sorted, rank);
    const double value = rank >= sorted.hidden ? gpuk_impl_entry(sorted, rank - sorted.hidden) : 0;
    return value > 0 ? value : 0;
}

GPUK_IMPL_INLINE double gpuk_impl_midpoint(double a, double b) {
    return gpuk_impl_mul(0.5, a + b);
}

GPUK_IMPL_INLINE double gpuk_impl_edge_before(gpuk_impl_sorted sorted, int32_t rank) {
    return gpuk_impl_midpoint(gpuk_impl_value_at(sorted, rank - 1),
                              gpuk_impl_value_at(sorted, rank));
}

/* The functions below write a gene's edges and return its number of bins. */

GPUK_IMPL_INLINE int32_t gpuk_impl_uniform_width(gpuk_impl_sorted sorted, int32_t bins,
                                                 double *edges) {
    const double low = gpuk_impl_entry(sorted, 0),
                 high = gpuk_impl_entry(sorted, sorted.entries - 1);
    if (low == high) bins = 1;
    for (int32_t bin = 0; bin < bins; bin++) edges[bin] = low + (high - low) * bin / bins;
    edges[bins] = high;
    return bins;
}

GPUK_IMPL_INLINE int32_t gpuk_impl_uniform_count(gpuk_impl_sorted sorted, int32_t bins,
                                                 double *edges, uint8_t *flags) {
    const int32_t cells = sorted.entries + sorted.hidden;
    bool distinct = cells >= bins;
    edges[0] = gpuk_impl_entry(sorted, 0);
    for (int32_t bin = 1; bin <= bins && distinct; bin++) {
        const int32_t rank = bin * (cells / bins) + GPUK_IMPL_MIN(bin, cells % bins);
        edges[bin] =
            bin < bins ? gpuk_impl_edge_before(sorted, rank) : gpuk_impl_value_at(sorted, rank - 1);
        distinct = edges[bin] != edges[bin - 1];
    }
    if (distinct) return bins;
    *flags |= GPUK_GENE_UNIFORM_WIDTH;
    return gpuk_impl_uniform_width(sorted, bins, edges);
}

GPUK_IMPL_INLINE int32_t gpuk_impl_zero_and_rest(gpuk_impl_sorted sorted, int32_t bins,
                                                 double *edges, uint8_t *flags) {
    const int32_t zeros = gpuk_impl_entries_below(sorted, -GPUK_IMPL_LARGEST_VALUE);
    const gpuk_impl_sorted rest = {sorted.f32 ? sorted.f32 + zeros : sorted.f32,
                                   sorted.f64 ? sorted.f64 + zeros : sorted.f64,
                                   sorted.entries - zeros, 0};
    edges[0] = edges[1] = edges[2] = 0;
    if (rest.entries == 0) return 2;
    if (bins == 2 || rest.entries < bins - 1)
        return 1 + gpuk_impl_uniform_width(rest, 1, edges + 1);
    return 1 + gpuk_impl_uniform_count(rest, bins - 1, edges + 1, flags);
}

/* The caller's own bin ids go through the same steps as values do, under this discretiser. */
#define GPUK_IMPL_GIVEN_BINS ((gpuk_discretizer)(GPUK_ZERO_AS_OWN_BIN + 1))

/* Every discretiser but Bayesian blocks. */
GPUK_IMPL_INLINE int32_t gpuk_impl_plain_edges(gpuk_discretizer discretizer,
                                               gpuk_impl_sorted sorted, int32_t bins, double *edges,
                                               uint8_t *flags) {
    if (discretizer == GPUK_UNIFORM_WIDTH) return gpuk_impl_uniform_width(sorted, bins, edges);
    if (discretizer == GPUK_UNIFORM_COUNT)
        return gpuk_impl_uniform_count(sorted, bins, edges, flags);
    if (gpuk_impl_zero_has_bin(discretizer))
        return gpuk_impl_zero_and_rest(sorted, discretizer == GPUK_BINARIZE ? 2 : bins, edges,
                                       flags);
    for (int32_t bin = 0; bin <= bins; bin++) edges[bin] = bin;
    return bins;
}

/* Follows the back-pointers of Bayesian blocks. Boundary k > 0 has ends[k - 1] cells to its left,
 * and its best last block starts at boundary last[k - 1]. */
GPUK_IMPL_INLINE int32_t gpuk_impl_block_edges(gpuk_impl_sorted sorted, int32_t values,
                                               const int32_t *ends, const int32_t *last,
                                               double *edges) {
    int32_t bins = 0;
    for (int32_t k = values; k > 0; k = last[k - 1]) bins++;
    edges[0] = gpuk_impl_entry(sorted, 0);
    edges[bins] = gpuk_impl_entry(sorted, sorted.entries - 1);
    for (int32_t k = last[values - 1], bin = bins - 1; k > 0; k = last[k - 1], bin--)
        edges[bin] = gpuk_impl_edge_before(sorted, ends[k - 1]);
    return bins;
}

/* The first entry of a bin, or the end of the entries for bin = bins. */
GPUK_IMPL_INLINE int32_t gpuk_impl_bin_start(gpuk_impl_sorted sorted, const double *edges,
                                             int32_t bins, int32_t bin) {
    if (bin == 0) return 0;
    return bin == bins ? sorted.entries : gpuk_impl_entries_below(sorted, edges[bin]);
}

#endif
