/* From a chunk's joint counts to information and rank products, with a GPU thread for each pair.
 *
 * Each entry of a pair's table gives one term. Summed *across* the source's slots, the terms give
 * what it tells of a target slot. Summed *down* the target's, they give the mirror. The target's
 * slots go through registers a few at a time, and the sums down wait in the mirror meanwhile. */
#ifndef GPUK_NETWORK_SCORE_INFORMATION_CUH
#define GPUK_NETWORK_SCORE_INFORMATION_CUH

#include "network/score/chunk.cuh"

#include <type_traits>

struct gpuk_impl_thread_table : gpuk_impl_thread_pair {
    int32_t x_last, z_last;
    const int32_t *x_diagonal, *z_diagonal;
    double *across; /* [the target's slots], `sources` apart. */
    double *mirror; /* The target's row of it, if that is to get this pair. */

    __device__ gpuk_impl_thread_table(const gpuk_impl_table &table, const gpuk_impl_chunk &chunk,
                                      const gpuk_impl_thread_pair &pair)
        : gpuk_impl_thread_pair(pair), x_last(table.bins[x] - 1), z_last(table.bins[z] - 1),
          x_diagonal(gpuk_impl_diagonals_of(&table, x)),
          z_diagonal(gpuk_impl_diagonals_of(&table, z)),
          across(chunk.specific + chunk.slot(target) * table.sources + x),
          mirror(gpuk_impl_is_mirrored(&chunk.mirror, x, z)
                     ? chunk.mirror.specific + gpuk_impl_mirror_row(&chunk.mirror, z, x)
                     : nullptr) {}

    __device__ double &down(uint32_t column) const {
        return mirror[column + (x & -GPUK_IMPL_PANEL)];
    }
};

/* Sums again, from exact terms in doubles, those of a pair's target slots that are too rough, or
 * all. */
GPUK_IMPL_ON_DEMAND __device__ __noinline__ void
gpuk_impl_mend_sums(const gpuk_impl_table &table, gpuk_impl_pair pair, double *sums, bool all) {
    for (int32_t v = 0; v < table.bins[pair.z]; v++) {
        double &sum = sums[pair.mirrored ? gpuk_impl_slot_place(&table, pair.z, v)
                                         : (int64_t)v * table.sources];
        if (all || (int64_t)gpuk_impl_bits(sum) < 0)
            sum = gpuk_impl_exact_specific(&table, pair, v);
    }
}

/* Without strata, every term but the corner's is looked up. A sum that is too rough is written as
 * -1, and mended at the end. */
template <class Count>
__global__ void __launch_bounds__(GPUK_IMPL_PANEL, 5)
    gpuk_impl_plain_kernel(const __grid_constant__ gpuk_impl_table table, gpuk_impl_chunk chunk) {
    const gpuk_impl_thread_pair pair(table, chunk);
    if (!pair.has_table(table, chunk)) return;
    const gpuk_impl_thread_table own(table, chunk, pair);
    const gpuk_impl_fixed &fixed = chunk.fixed;
    const int32_t x = own.x, z = own.z, x_last = own.x_last, z_last = own.z_last;
    const uint32_t stride = (uint32_t)table.stride;
    const auto term_of = [&](uint32_t count, int64_t log) {
        return fixed.quick_term<Count>(count, __ldg(fixed.c_log_c + count), log);
    };
    bool rough = false;
    const auto finish = [&](uint64_t sum, uint32_t cells) {
        rough |= fixed.too_rough(sum, cells);
        return fixed.too_rough(sum, cells) ? -1 : fixed.to_double(sum);
    };
    uint32_t corner = table.size[table.columns + x];
    uint64_t across_last = 0, down_last = 0, mi = 0;
    const auto take_rows = [&](auto width, int32_t first, bool is_final) {
        constexpr int group = decltype(width)::value;
        const int32_t rows = is_final ? z_last - first : group;
        /* A gene with one bin has no rows, so it loads and masks something else. */
        const Count *counts = z_last ? (const Count *)own.counts + (uint64_t)first * stride
                                     : (const Count *)table.size;
        int32_t *rests = chunk.rest + (uint64_t)own.target * stride;
        uint64_t sums[group] = {};
        uint32_t taken[group] = {};
        /* Rows past the last repeat it and are masked, since a load with a condition costs far
         * more. */
        int64_t logs[group];
        uint32_t steps[group], masks[group];
#pragma unroll
        for (int v = 0; v < group; v++) {
            logs[v] = v < rows ? fixed.log_size[own.z_diagonal[first + v] + z] : 0;
            steps[v] = v + 1 < rows ? stride : 0;
            masks[v] = v < rows ? ~0U : 0;
        }
        const int64_t last_log = fixed.log_size[table.columns + z];
        const int32_t *rests_before = first ? rests : table.size;
        const bool has_down = first && own.mirror;
        struct loaded {
            uint64_t down;
            int64_t log;
            uint32_t column, size, rest, counts[group];
        };
        const auto load = [&](uint32_t column) {
            loaded made = {has_down ? gpuk_impl_bits(own.down(column)) : 0,
                           fixed.log_size[column],
                           column,
                           (uint32_t)table.size[column],
                           (uint32_t)rests_before[column],
                           {}};
            const Count *count = counts + column;
#pragma unroll
            for (int v = 0; v < group; count += steps[v++]) made.counts[v] = __ldcs(count);
            return made;
        };
        /* Each turn starts the loads of the next, or of itself again. */
        const auto column_at = [&](int32_t u) {
            return own.x_diagonal[GPUK_IMPL_MIN(u, x_last - 1)] + x;
        };
        loaded next = x_last ? load(column_at(0)) : loaded{};
#pragma unroll 1
        for (int32_t u = 0, coming = x_last ? column_at(1) : 0; u < x_last; u++) {
            loaded now = next;
#pragma unroll
            for (int v = 0; v < group; v++) now.counts[v] &= masks[v];
            next = load(coming);
            coming = column_at(u + 2);
#pragma unroll
            for (int v = 0; v < group; v++) now.rest -= now.counts[v];
            const uint64_t last_term = is_final ? term_of(now.rest, now.log + last_log) : 0;
#pragma unroll
            for (int v = 0; v < group; v++) {
                const uint64_t term = term_of(now.counts[v], now.log + logs[v]);
                sums[v] += term;
                now.down += term;
                taken[v] += now.counts[v];
            }
            across_last += last_term;
            if (!is_final) rests[now.column] = now.rest;
            if (own.mirror)
                own.down(now.column) = is_final ? finish(now.down + last_term, now.size)
                                                : gpuk_impl_from_bits(now.down);
        }
        uint32_t sizes[group];
#pragma unroll
        for (int v = 0; v < group; v++)
            sizes[v] = v < rows ? table.size[own.z_diagonal[first + v] + z] : 0;
#pragma unroll
        for (int v = 0; v < group; v++) {
            const uint64_t term =
                term_of(sizes[v] - taken[v], fixed.log_size[table.columns + x] + logs[v]);
            corner -= sizes[v] - taken[v];
            down_last += term;
            mi += sums[v] += term;
        }
#pragma unroll
        for (int v = 0; v < group; v++)
            if (v < rows)
                __stcs(own.across + (int64_t)(first + v) * table.sources,
                       finish(sums[v], sizes[v]));
    };
    int32_t first = 0;
    for (; z_last - first > 8; first += 8)
        take_rows(std::integral_constant<int, 8>(), first, false);
    if (z_last - first > 4)
        take_rows(std::integral_constant<int, 8>(), first, true);
    else
        take_rows(std::integral_constant<int, 4>(), first, true);

    const uint32_t x_fullest = table.size[table.columns + x],
                   z_fullest = table.size[table.columns + z];
    const uint64_t term = fixed.term(corner, fixed.by_chance(x_fullest, z_fullest));
    /* A last slot's look-ups cover the cells that are not in the other gene's last. */
    own.across[(int64_t)z_last * table.sources] =
        finish(across_last + term, table.cells - x_fullest);
    if (own.mirror)
        own.mirror[gpuk_impl_slot_place(&table, x, x_last)] =
            finish(down_last + term, table.cells - z_fullest);
    /* So close to independence, the floats of the corner's term would be most of the sum. */
    const bool tiny = (int64_t)(mi + across_last + term) < (int64_t)fixed.whole(table.cells) >> 26;
    if (!tiny && !rough) return;
    gpuk_impl_mend_sums<>(table, own, own.across, tiny);
    if (own.mirror) gpuk_impl_mend_sums<>(table, {own.counts, z, x, true}, own.mirror, tiny);
}

/* An entry of a pair's table within strata, or what is left of one of its margins. */
struct gpuk_impl_adjusted_entry {
    uint32_t observed;
    uint64_t expected;

    __device__ void take(gpuk_impl_adjusted_entry part) {
        observed -= part.observed;
        expected -= part.expected;
    }
};

/* It also finds T, the sum of rank(u) rank(v) (O - E), in which the last slots have rank 0. With
 * one stratum, or no use for information, it finds only that. */
GPUK_IMPL_ON_DEMAND __global__ void __launch_bounds__(GPUK_IMPL_PANEL, 5)
    gpuk_impl_adjusted_kernel(gpuk_impl_table table, gpuk_impl_chunk chunk, gpuk_impl_scores out) {
    using entry = gpuk_impl_adjusted_entry;
    constexpr int group = 4;
    const gpuk_impl_thread_pair pair(table, chunk);
    if (!pair.has_table(table, chunk)) return;
    const gpuk_impl_thread_table own(table, chunk, pair);
    const gpuk_impl_fixed &fixed = chunk.fixed;
    const int32_t x = own.x, z = own.z, x_last = own.x_last, z_last = own.z_last;
    const bool informs = table.strata > 1 && gpuk_impl_needs_specific(&out);
    const uint32_t stride = (uint32_t)table.stride;
    const uint64_t *expected =
        chunk.expected + (table.strata > 1 ? chunk.row(own.target) * stride : 0);
    /* Counts of either width are loaded as words, which spares a branch. */
    const auto entry_at = [&](uint32_t v, uint32_t column) {
        const uint32_t word = __ldg((const uint32_t *)own.counts + (column >> table.narrow) +
                                    (uint64_t)v * (stride >> table.narrow));
        const uint32_t bytes = !table.narrow ? 0x3210 : column % 2 ? 0x4432 : 0x4410;
        return entry{__byte_perm(word, 0, bytes),
                     table.strata > 1 ? __ldg(expected + column + (uint64_t)v * stride) : 0};
    };
    const auto margin = [&](int32_t slot) {
        return entry{(uint32_t)table.size[slot], fixed.whole(table.size[slot])};
    };
    const auto term_of = [&](entry e) { return fixed.term(e.observed, e.expected); };

    entry corner = margin(table.columns + x);
    uint64_t across_last = 0, down_last = 0;
    __int128 product = 0;
    for (int32_t first = 0; first == 0 || first < z_last; first += group) {
        const int32_t rows = GPUK_IMPL_MIN(group, z_last - first);
        uint64_t sums[group] = {};
        entry lefts[group] = {};
        int32_t ranks[group] = {};
#pragma unroll
        for (int v = 0; v < group; v++) {
            if (v < rows) lefts[v] = margin(own.z_diagonal[first + v] + z);
            if (v < rows) ranks[v] = table.rank[own.z_diagonal[first + v] + z];
        }
        for (int32_t u = 0; u < x_last; u++) {
            const int32_t column = own.x_diagonal[u] + x;
            uint64_t down = own.mirror && first && informs ? gpuk_impl_bits(own.down(column)) : 0;
            entry entries[group] = {}, rest = margin(column);
#pragma unroll
            for (int v = 0; v < group; v++)
                if (v < rows) entries[v] = entry_at(first + v, column);
            __int128 ranked = 0;
#pragma unroll
            for (int v = 0; v < group; v++) {
                if (v >= rows) break;
                if (table.strata == 1)
                    entries[v].expected = fixed.by_chance(table.size[column], lefts[v].observed);
                ranked +=
                    (__int128)(int64_t)(fixed.whole(entries[v].observed) - entries[v].expected) *
                    ranks[v];
                if (!informs) continue;
                const uint64_t term = term_of(entries[v]);
                sums[v] += term;
                down += term;
                lefts[v].take(entries[v]);
                rest.take(entries[v]);
            }
            product += ranked * table.rank[column];
            if (!informs) continue;
            if (first + rows < z_last) {
                if (own.mirror) own.down(column) = gpuk_impl_from_bits(down);
                continue;
            }
#pragma unroll 4
            for (int32_t v = 0; v < first; v++) rest.take(entry_at(v, column));
            const uint64_t term = term_of(rest);
            across_last += term;
            if (own.mirror) own.down(column) = fixed.to_double(down + term);
        }
#pragma unroll
        for (int v = 0; v < group; v++) {
            if (v >= rows || !informs) break;
            const uint64_t term = term_of(lefts[v]);
            corner.take(lefts[v]);
            down_last += term;
            own.across[(int64_t)(first + v) * table.sources] = fixed.to_double(sums[v] + term);
        }
    }
    double *to = out.products ? gpuk_impl_product_of(&table, &out, x, z, own.mirror) : nullptr;
    if (to) *to = (double)product * fixed.to_double(1);
    if (!informs) return;
    const uint64_t term = term_of(corner);
    own.across[(int64_t)z_last * table.sources] = fixed.to_double(across_last + term);
    if (own.mirror)
        own.mirror[gpuk_impl_slot_place(&table, x, x_last)] = fixed.to_double(down_last + term);
}

#endif
