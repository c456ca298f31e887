/* From a chunk's joint counts to its outputs on the GPU, a thread for each source and target. */
#ifndef GPUK_NETWORK_SCORE_INFORMATION_CUH
#define GPUK_NETWORK_SCORE_INFORMATION_CUH

#include "network/run.cuh"
#include "network/score/plan.h"

#include <type_traits>

#define GPUK_IMPL_PANEL_BITS 7 /* A block takes a panel of sources. */

/* The targets that are scored together, and their scratch. */
struct gpuk_impl_chunk {
    const int32_t *source, *first_row; /* From the chunk's first target on. */
    int32_t targets, slots;
    char *counts;     /* [slots - targets][stride] */
    double *expected; /* The same shape; only within strata. */
    int32_t *rest;    /* The cells of a source's slots that are in no target slot so far. */
    double *specific; /* [slots][sources]; PUC turns each into that source's excess. */
    double *mi;       /* [targets][sources] */
    int32_t *owner;   /* [slots]: the target's number as a source. */

    __device__ int64_t row(int32_t target) const { return first_row[target] - first_row[0]; }
    __device__ int64_t slot(int32_t target) const { return row(target) + target; }
};

/* When every source is a target, a pair need be counted only once, with the earlier as the target.
 * What that one tells of the later one's slots then waits here. */
struct gpuk_impl_mirror {
    double *specific;
    const int64_t *origin;    /* [sources]: where its row would have the first of all slots. */
    const int32_t *first_row; /* [sources + 1] */

    __device__ double *of(int32_t source, int32_t target) const {
        return specific + (origin[source] + first_row[target] + target);
    }
};

/* A thread for each of a chunk's targets and each source from the panel of `first` on. */
static inline gpuk_impl_grid gpuk_impl_pair_grid(const gpuk_impl_table &table,
                                                 const gpuk_impl_chunk &chunk, int32_t first = 0) {
    const int64_t panels = gpuk_impl_panels(&table) - (first >> GPUK_IMPL_PANEL_BITS);
    return {panels * chunk.targets, 1 << GPUK_IMPL_PANEL_BITS};
}

struct gpuk_impl_thread_pair : gpuk_impl_pair {
    int32_t target;

    __device__ gpuk_impl_thread_pair(const gpuk_impl_table &table, const gpuk_impl_chunk &chunk,
                                     int32_t first = 0)
        : target((int32_t)(blockIdx.x % chunk.targets)) {
        const int32_t panel =
            (int32_t)(blockIdx.x / chunk.targets) + (first >> GPUK_IMPL_PANEL_BITS);
        counts = chunk.counts + chunk.row(target) * table.stride * (table.narrow ? 2 : 4);
        x = (panel << GPUK_IMPL_PANEL_BITS) + (int32_t)threadIdx.x;
        z = chunk.source[target];
        mirrored = false;
    }
};

/* Each count is read once: the target's slots go through registers a few at a time, and what they
 * leave of a column is the count of its last slot. Mirrored, it does the same sums with the chunk's
 * genes as the sources, and those from `first_source` on as the targets. */
template <class Count, bool mirrored>
__global__ void __launch_bounds__(128, 5)
    gpuk_impl_specific_kernel(gpuk_impl_table table, gpuk_impl_chunk chunk, gpuk_impl_mirror mirror,
                              int32_t first_source) {
    const gpuk_impl_thread_pair own(table, chunk, first_source);
    if (own.x >= table.sources || (mirrored && own.x < first_source)) return;
    const gpuk_impl_pair pair = {own.counts, mirrored ? own.z : own.x, mirrored ? own.x : own.z,
                                 mirrored};
    const int32_t x_last = table.bins[pair.x] - 1, z_last = table.bins[pair.z] - 1;
    const int32_t *x_diagonal = gpuk_impl_diagonals_of(&table, pair.x);
    const int32_t *z_diagonal = gpuk_impl_diagonals_of(&table, pair.z);
    const double fullest = gpuk_impl_slot_size(&table, pair.z, z_last);
    const int64_t step = mirrored ? 1 : table.sources;
    double *specific = mirrored ? mirror.of(pair.x, pair.z)
                                : chunk.specific + chunk.slot(own.target) * step + pair.x;
    int32_t *rest = chunk.rest + (mirrored ? chunk.row(own.target) * table.sources + pair.z
                                           : own.target * table.stride);
    const auto rest_of = [&](int32_t u, int32_t column) {
        return rest + (mirrored ? (int64_t)u * table.sources : column);
    };
    double last_sum = 0;
    int32_t corner = table.size[table.columns + pair.x];
    const auto take_slots = [&](auto width, int32_t first) {
        constexpr int group = decltype(width)::value;
        const int32_t slots = GPUK_IMPL_MIN(group, z_last - first);
        const Count *rows = (const Count *)pair.counts + (mirrored ? pair.z : first * table.stride);
        double sums[group] = {};
        int32_t taken[group] = {}, z_columns[group] = {};
#pragma unroll
        for (int v = 0; v < group; v++)
            if (mirrored && v < slots) z_columns[v] = z_diagonal[first + v];
        struct loaded {
            double log_share;
            int32_t column, left, counts[group];
        };
        const auto load = [&](int32_t u, int32_t column) {
            loaded made = {0, column, 0, {}};
            if (u >= x_last) return made;
            const Count *row = rows + (mirrored ? u * table.stride : column);
#pragma unroll
            for (int v = 0; v < group; v++, row += mirrored ? 0 : table.stride)
                if (v < slots) made.counts[v] = (int32_t)__ldcs(row + z_columns[v]);
            made.log_share = table.log_share[column];
            made.left = *(first ? rest_of(u, column) : table.size + column);
            return made;
        };
        /* Each turn starts the loads of the next. */
        loaded next = load(0, x_diagonal[0] + pair.x);
        for (int32_t u = 0, diagonal = x_diagonal[GPUK_IMPL_MIN(1, x_last)]; u < x_last; u++) {
            loaded now = next;
            next = load(u + 1, diagonal + pair.x);
            diagonal = x_diagonal[GPUK_IMPL_MIN(u + 2, x_last)];
#pragma unroll
            for (int v = 0; v < group; v++) {
                sums[v] += gpuk_impl_quick_term(table.c_log_c, now.counts[v], now.log_share);
                taken[v] += now.counts[v];
                now.left -= now.counts[v];
            }
            if (first + slots < z_last)
                *rest_of(u, now.column) = now.left;
            else
                last_sum +=
                    gpuk_impl_exact_term(now.left, table.size[now.column], fullest, table.cells);
        }
        unsigned rough = 0;
#pragma unroll
        for (int v = 0; v < group; v++) {
            if (v >= slots) break;
            const int32_t size = table.size[z_diagonal[first + v] + pair.z], left = size - taken[v];
            const double sum =
                sums[v] +
                gpuk_impl_quick_term(table.c_log_c, left, table.log_share[table.columns + pair.x]) -
                table.c_log_c[size];
            corner -= left;
            specific[(first + v) * step] = sum;
            rough |= (unsigned)gpuk_impl_too_rough(sum, size) << v;
        }
        for (; rough; rough &= rough - 1) {
            const int32_t v = first + __ffs((int)rough) - 1;
            specific[v * step] = gpuk_impl_exact_specific(&table, pair, v);
        }
    };
    int32_t first = 0;
    for (; z_last - first > 4; first += 8) take_slots(std::integral_constant<int, 8>(), first);
    if (first < z_last) take_slots(std::integral_constant<int, 4>(), first);
    last_sum +=
        gpuk_impl_exact_term(corner, table.size[table.columns + pair.x], fullest, table.cells);
    specific[z_last * step] = z_last ? GPUK_IMPL_MAX(last_sum, 0) : 0;
}

/* Brings in what earlier sources left for a chunk, whose first target is `first_target`. A block of
 * 256 threads turns 32 slots by 32 sources round. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_fetch_mirror_kernel(gpuk_impl_chunk chunk,
                                                                  gpuk_impl_mirror mirror,
                                                                  int32_t first_target,
                                                                  int32_t sources) {
    __shared__ double tile[32][33];
    const int32_t tiles_down = (chunk.slots + 31) / 32, lane = gpuk_impl_lane();
    const int32_t top = (int32_t)(blockIdx.x % tiles_down) * 32;
    const int32_t left = (int32_t)(blockIdx.x / tiles_down) * 32;
    for (int32_t i = (int32_t)threadIdx.x / 32; i < 32 && top + lane < chunk.slots; i += 8)
        tile[i][lane] = __ldcs(mirror.of(left + i, first_target) + top + lane);
    __syncthreads();
    for (int32_t i = (int32_t)threadIdx.x / 32; i < 32 && top + i < chunk.slots; i += 8)
        chunk.specific[(int64_t)(top + i) * sources + left + lane] = tile[lane][i];
}

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_write_information_kernel(gpuk_impl_table table,
                                                                       gpuk_impl_chunk chunk,
                                                                       gpuk_impl_scores out) {
    const gpuk_impl_thread_pair pair(table, chunk);
    if (pair.x >= table.sources) return;
    if (out.counts) return gpuk_impl_write_counts(&table, &out, pair);
    chunk.mi[(int64_t)pair.target * table.sources + pair.x] = gpuk_impl_write_information(
        &table, &out, pair, chunk.specific + chunk.slot(pair.target) * table.sources);
    for (int32_t v = 0; pair.x == 0 && v < table.bins[pair.z]; v++)
        chunk.owner[chunk.slot(pair.target) + v] = pair.z;
}

GPUK_IMPL_ON_DEMAND __global__ void
gpuk_impl_write_unique_kernel(gpuk_impl_table table, gpuk_impl_chunk chunk, gpuk_impl_scores out) {
    const gpuk_impl_thread_pair pair(table, chunk);
    if (pair.x >= table.sources) return;
    double excess = 0;
    for (int32_t v = 0; v < table.bins[pair.z]; v++)
        excess += chunk.specific[(chunk.slot(pair.target) + v) * table.sources + pair.x];
    gpuk_impl_write_unique(&table, &out, pair, excess,
                           chunk.mi[(int64_t)pair.target * table.sources + pair.x]);
}

#endif
