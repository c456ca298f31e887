/* Scores within strata on the GPU: a chunk's expected counts, its information against them, and the
 * products of ranks. */
#ifndef GPUK_NETWORK_SCORE_ADJUSTED_CUH
#define GPUK_NETWORK_SCORE_ADJUSTED_CUH

#include "network/score/counts_dense.cuh"
#include "network/score/information.cuh"

/* A block for each column. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_count_strata_kernel(gpuk_impl_table table) {
    const int32_t *cells = table.members[blockIdx.x];
    for (int32_t i = (int32_t)threadIdx.x; i < table.size[blockIdx.x]; i += (int32_t)blockDim.x)
        atomicAdd(gpuk_impl_in_stratum(&table, blockIdx.x, table.stratum[cells[i]]), 1);
}

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_moments_kernel(gpuk_impl_table table,
                                                             gpuk_impl_scores out) {
    const int64_t x = gpuk_impl_thread_index();
    if (x < table.sources) gpuk_impl_write_moments(&table, &out, (int32_t)x);
}

/* E is a product of two matrices. A thread keeps 8 rows by 4 columns of it in registers, and adds
 * the strata in order, so the bits do not depend on the chunk. */
struct gpuk_impl_expected_tile {
    static constexpr int rows = 64, columns = 128, strata = 16, threads = 256;

    static int64_t count(const gpuk_impl_table &table, const gpuk_impl_count_rows &out) {
        return gpuk_impl_ceil_div(out.rows, rows) * (table.stride / columns);
    }
};

GPUK_IMPL_ON_DEMAND __global__ void __launch_bounds__(gpuk_impl_expected_tile::threads, 2)
    gpuk_impl_expected_kernel(gpuk_impl_table table, gpuk_impl_count_rows out, double *expected) {
    using tile = gpuk_impl_expected_tile;
    __shared__ double weights[tile::strata][tile::rows], cells[tile::strata][tile::columns];
    const int32_t tiles_down = (out.rows + tile::rows - 1) / tile::rows, own = (int32_t)threadIdx.x;
    const int32_t top = (int32_t)(blockIdx.x % tiles_down) * tile::rows;
    const int64_t left = (int64_t)(blockIdx.x / tiles_down) * tile::columns;
    const int32_t row_column = out.column[GPUK_IMPL_MIN(top + own % tile::rows, out.rows - 1)];
    const int lane = gpuk_impl_lane(), first_row = own / 32 * 8;
    double sums[8][4] = {};
    for (int32_t first = 0; first < table.strata; first += tile::strata) {
#pragma unroll
        for (int s = own / tile::rows, turn = 0; turn < 4; turn++, s += 4)
            weights[s][own % tile::rows] =
                first + s < table.strata
                    ? (double)*gpuk_impl_in_stratum(&table, row_column, first + s) /
                          table.stratum_size[first + s]
                    : 0;
#pragma unroll
        for (int s = own / tile::columns, turn = 0; turn < 8; turn++, s += 2)
            cells[s][own % tile::columns] =
                first + s < table.strata
                    ? *gpuk_impl_in_stratum(&table, left + own % tile::columns, first + s)
                    : 0;
        __syncthreads();
#pragma unroll
        for (int s = 0; s < tile::strata; s++)
#pragma unroll
            for (int j = 0; j < 4; j++)
#pragma unroll
                for (int i = 0; i < 8; i++)
                    sums[i][j] =
                        fma(weights[s][first_row + i], cells[s][lane + 32 * j], sums[i][j]);
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < 8; i++)
#pragma unroll
        for (int j = 0; j < 4; j++)
            if (top + first_row + i < out.rows)
                expected[(top + first_row + i) * table.stride + left + lane + 32 * j] = sums[i][j];
}

/* An entry of a pair's table, or what is left of one of its margins. */
struct gpuk_impl_adjusted_entry {
    double observed, expected;

    __device__ double term() const { return gpuk_impl_adjusted_term(observed, expected); }

    __device__ void take(gpuk_impl_adjusted_entry part) {
        observed -= part.observed;
        expected -= part.expected;
    }
};

struct gpuk_impl_adjusted_pair : gpuk_impl_thread_pair {
    using gpuk_impl_thread_pair::gpuk_impl_thread_pair;

    __device__ gpuk_impl_adjusted_entry margin(const gpuk_impl_table &table, int32_t source,
                                               int32_t slot) const {
        const double size = gpuk_impl_slot_size(&table, source, slot);
        return {size, size};
    }

    /* One stratum needs no product: E follows from the margins. */
    __device__ gpuk_impl_adjusted_entry at(const gpuk_impl_table &table,
                                           const gpuk_impl_chunk &chunk, int32_t u,
                                           int32_t v) const {
        const int32_t column = gpuk_impl_column(&table, x, u);
        return {(double)gpuk_impl_stored_count(&table, *this, u, v),
                table.strata > 1
                    ? chunk.expected[(chunk.row(target) + v) * table.stride + column]
                    : (double)gpuk_impl_slot_size(&table, z, v) / table.cells * table.size[column]};
    }
};

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_adjusted_kernel(gpuk_impl_table table,
                                                              gpuk_impl_chunk chunk) {
    const gpuk_impl_adjusted_pair pair(table, chunk);
    if (pair.x >= table.sources) return;
    const int32_t x_last = table.bins[pair.x] - 1, z_last = table.bins[pair.z] - 1;
    double *specific = chunk.specific + chunk.slot(pair.target) * table.sources + pair.x;
    gpuk_impl_adjusted_entry corner = pair.margin(table, pair.x, x_last);
    for (int32_t v = 0; v < z_last; v++, specific += table.sources) {
        gpuk_impl_adjusted_entry left = pair.margin(table, pair.z, v);
        double sum = 0;
        for (int32_t u = 0; u < x_last; u++) {
            const gpuk_impl_adjusted_entry entry = pair.at(table, chunk, u, v);
            sum += entry.term();
            left.take(entry);
        }
        corner.take(left);
        *specific = fmax(sum + left.term(), 0.0);
    }
    double sum = 0;
    for (int32_t u = 0; u < x_last; u++) {
        gpuk_impl_adjusted_entry rest = pair.margin(table, pair.x, u);
        for (int32_t v = 0; v < z_last; v++) rest.take(pair.at(table, chunk, u, v));
        sum += rest.term();
    }
    *specific = fmax(sum + corner.term(), 0.0);
}

/* T is the sum of rank(u) rank(v) (O - E). The last slots have rank 0, and drop out. */
GPUK_IMPL_ON_DEMAND __global__ void
gpuk_impl_products_kernel(gpuk_impl_table table, gpuk_impl_chunk chunk, gpuk_impl_scores out) {
    const gpuk_impl_adjusted_pair pair(table, chunk);
    if (pair.x >= table.sources) return;
    double product = 0;
    for (int32_t v = 0; v < table.bins[pair.z] - 1; v++) {
        double sum = 0;
        for (int32_t u = 0; u < table.bins[pair.x] - 1; u++) {
            const gpuk_impl_adjusted_entry entry = pair.at(table, chunk, u, v);
            sum +=
                table.rank[gpuk_impl_column(&table, pair.x, u)] * (entry.observed - entry.expected);
        }
        product += table.rank[gpuk_impl_column(&table, pair.z, v)] * sum;
    }
    out.products[gpuk_impl_pair_index(&table, &out, pair)] = product;
}

#endif
