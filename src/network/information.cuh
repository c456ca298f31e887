/* From a chunk's joint counts to its outputs on the GPU, a thread for each source and target. */
#ifndef GPUK_NETWORK_INFORMATION_CUH
#define GPUK_NETWORK_INFORMATION_CUH

#include "network/run.cuh"

/* The targets that are scored together, and their scratch. */
struct gpuk_impl_chunk {
    const int32_t *source, *first_row; /* From the chunk's first target on. */
    int32_t targets, slots;
    char *counts;     /* [slots - targets][stride] */
    int32_t *rest;    /* [targets][stride]: the cells of each column in no counted slot so far. */
    double *specific; /* [slots][sources]; then each source's excess. */
    double *mi;       /* [targets][sources] */
    int32_t *owner;   /* [slots]: the target's number as a source. */

    __device__ int64_t row(int32_t target) const { return first_row[target] - first_row[0]; }
    __device__ int64_t slot(int32_t target) const { return row(target) + target; }
};

/* Blocks take 128 sources of one target. */
static inline gpuk_impl_grid gpuk_impl_pair_grid(const gpuk_impl_table &table,
                                                 const gpuk_impl_chunk &chunk) {
    return {gpuk_impl_ceil_div(table.sources, 128) * chunk.targets, 128};
}

struct gpuk_impl_thread_pair : gpuk_impl_pair {
    int32_t target;

    __device__ gpuk_impl_thread_pair(const gpuk_impl_table &table, const gpuk_impl_chunk &chunk)
        : target((int32_t)(blockIdx.x % chunk.targets)) {
        counts = chunk.counts + chunk.row(target) * table.stride * (table.narrow ? 2 : 4);
        x = (int32_t)(blockIdx.x / chunk.targets * blockDim.x + threadIdx.x);
        z = chunk.source[target];
    }
};

/* Each count is read once: the target's slots go through registers a few at a time, and what they
 * leave of a column is the count of its last slot. */
template <class Count>
__global__ void __launch_bounds__(128, 5)
    gpuk_impl_specific_kernel(gpuk_impl_table table, gpuk_impl_chunk chunk) {
    constexpr int group = 8;
    const gpuk_impl_thread_pair pair(table, chunk);
    if (pair.x >= table.sources) return;
    const int32_t x_last = table.bins[pair.x] - 1, z_last = table.bins[pair.z] - 1;
    const double fullest = gpuk_impl_slot_size(&table, pair.z, z_last);
    double *specific = chunk.specific + chunk.slot(pair.target) * table.sources + pair.x,
           last_sum = 0;
    int32_t *rest = chunk.rest + pair.target * table.stride,
            corner = table.size[table.columns + pair.x];
    for (int32_t first = 0; first < z_last; first += group) {
        const int32_t slots = GPUK_IMPL_MIN(group, z_last - first);
        const Count *rows = (const Count *)pair.counts + first * table.stride;
        double sums[group] = {};
        int32_t taken[group] = {};
        const int32_t *margin = first ? rest : table.size;
        struct loaded {
            double log_share;
            int32_t column, left, counts[group];
        };
        const auto load = [&](int32_t u, int32_t column) {
            loaded made = {0, column, 0, {}};
            if (u >= x_last) return made;
            const Count *row = rows + column;
#pragma unroll
            for (int v = 0; v < group; v++, row += table.stride)
                if (v < slots) made.counts[v] = (int32_t)__ldcs(row);
            made.log_share = table.log_share[column];
            made.left = margin[column];
            return made;
        };
        /* Each turn starts the loads of the next. */
        loaded next = load(0, pair.x);
        for (int32_t u = 0, diagonal = table.diagonal[1]; u < x_last; u++) {
            loaded now = next;
            next = load(u + 1, diagonal + pair.x);
            diagonal = table.diagonal[GPUK_IMPL_MIN(u + 2, x_last)];
#pragma unroll
            for (int v = 0; v < group; v++) {
                sums[v] += gpuk_impl_quick_term(table.c_log_c, now.counts[v], now.log_share);
                taken[v] += now.counts[v];
                now.left -= now.counts[v];
            }
            if (first + slots < z_last)
                rest[now.column] = now.left;
            else
                last_sum +=
                    gpuk_impl_exact_term(now.left, table.size[now.column], fullest, table.cells);
        }
        unsigned rough = 0;
#pragma unroll
        for (int v = 0; v < group; v++) {
            if (v >= slots) break;
            const int32_t size = table.size[table.diagonal[first + v] + pair.z],
                          left = size - taken[v];
            const double sum =
                sums[v] +
                gpuk_impl_quick_term(table.c_log_c, left, table.log_share[table.columns + pair.x]) -
                table.c_log_c[size];
            corner -= left;
            specific[(int64_t)(first + v) * table.sources] = sum;
            rough |= (unsigned)gpuk_impl_too_rough(sum, size) << v;
        }
        for (; rough; rough &= rough - 1) {
            const int32_t v = first + __ffs((int)rough) - 1;
            specific[(int64_t)v * table.sources] = gpuk_impl_exact_specific(&table, pair, v);
        }
    }
    last_sum +=
        gpuk_impl_exact_term(corner, table.size[table.columns + pair.x], fullest, table.cells);
    specific[(int64_t)z_last * table.sources] = z_last ? GPUK_IMPL_MAX(last_sum, 0) : 0;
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
