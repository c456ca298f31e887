/* A chunk of targets on the GPU: its scratch, and the kernels that move its values in and out. */
#ifndef GPUK_NETWORK_SCORE_CHUNK_CUH
#define GPUK_NETWORK_SCORE_CHUNK_CUH

#include "network/score/fixed.cuh"

/* The targets that are scored together, and their scratch. */
struct gpuk_impl_chunk {
    const int32_t *source, *first_row; /* From the chunk's first target on. */
    int32_t targets, slots;
    gpuk_impl_fixed fixed;
    gpuk_impl_mirror mirror;
    char *counts;       /* [slots - targets][stride] */
    uint64_t *expected; /* The same shape, in fixed point; only within strata. */
    int32_t *rest; /* [targets][stride]: without strata, what the rows so far leave of a column. */
    double *specific; /* [slots][sources]; PUC turns each into that source's excess. */
    double *mi;       /* [targets][sources] */
    int32_t *owner;   /* [slots]: the target's number as a source. */

    __device__ int64_t row(int32_t target) const { return first_row[target] - first_row[0]; }
    __device__ int64_t slot(int32_t target) const { return row(target) + target; }

    __device__ gpuk_impl_pair pair(const gpuk_impl_table &table, int32_t target, int32_t x) const {
        return {counts + row(target) * table.stride * (table.narrow ? 2 : 4), x, source[target],
                false};
    }
};

/* A thread for each of a chunk's targets and each source. The panels before that of `first_source`
 * are left out. A target's blocks run together, so that its row of results, which they write in the
 * order of the genes, fills up in the cache. */
static inline gpuk_impl_grid gpuk_impl_pair_grid(const gpuk_impl_table &table,
                                                 const gpuk_impl_chunk &chunk,
                                                 int32_t first_source = 0) {
    return {(gpuk_impl_panels(&table) - first_source / GPUK_IMPL_PANEL) * chunk.targets,
            GPUK_IMPL_PANEL};
}

struct gpuk_impl_thread_pair : gpuk_impl_pair {
    int32_t target;

    __device__ gpuk_impl_thread_pair(const gpuk_impl_table &table, const gpuk_impl_chunk &chunk) {
        const uint32_t panels = gridDim.x / chunk.targets;
        const int32_t panel =
            (table.sources - 1) / GPUK_IMPL_PANEL - (int32_t)(panels - 1 - blockIdx.x % panels);
        target = (int32_t)(blockIdx.x / panels);
        gpuk_impl_pair::operator=(
            chunk.pair(table, target, panel * GPUK_IMPL_PANEL + (int32_t)threadIdx.x));
    }

    /* Whether this thread has a table to score, and the mirror has not. */
    __device__ bool has_table(const gpuk_impl_table &table, const gpuk_impl_chunk &chunk) const {
        return x < table.sources && !gpuk_impl_is_mirrored(&chunk.mirror, z, x);
    }
};

/* A thread for each target. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_describe_slots_kernel(gpuk_impl_table table,
                                                                    gpuk_impl_chunk chunk) {
    const int32_t target = (int32_t)gpuk_impl_thread_index();
    if (target >= chunk.targets) return;
    const int32_t z = chunk.source[target];
    for (int32_t v = 0; v < table.bins[z]; v++) chunk.owner[chunk.slot(target) + v] = z;
}

/* The mirror is in the order of the targets and the chunk in that of the sources. So a block takes
 * 32 targets by 16 sources, and a warp 4 by 8, which fills whole sectors of both. */
static inline gpuk_impl_grid gpuk_impl_gather_grid(const gpuk_impl_table &table,
                                                   const gpuk_impl_chunk &chunk) {
    return {gpuk_impl_ceil_div(chunk.targets, 32) * gpuk_impl_ceil_div(table.sources, 16), 512};
}

/* Brings in what an earlier source left for a pair, if it did, and writes the pair's outputs. */
GPUK_IMPL_ON_DEMAND __global__ void __launch_bounds__(512, 2)
    gpuk_impl_gather_kernel(gpuk_impl_table table, gpuk_impl_chunk chunk, gpuk_impl_scores out) {
    const uint32_t across = (table.sources + 15) / 16;
    const int32_t target = (int32_t)(blockIdx.x / across * 32 + threadIdx.x / 8 % 32),
                  x = (int32_t)(blockIdx.x % across * 16 + threadIdx.x / 256 * 8 + threadIdx.x % 8);
    if (target >= chunk.targets || x >= table.sources) return;
    const gpuk_impl_pair pair = chunk.pair(table, target, x);
    if (out.counts) return gpuk_impl_write_counts(&table, &out, pair);
    double *specific = chunk.specific + chunk.slot(target) * table.sources;
    if (gpuk_impl_is_mirrored(&chunk.mirror, pair.z, x)) {
        const double *row = chunk.mirror.specific + gpuk_impl_mirror_row(&chunk.mirror, x, pair.z);
        const int32_t last = table.bins[pair.z] - 1;
        for (int32_t first = 0; first <= last; first += 8) {
            double parts[8]; /* All are asked for before the first is stored. */
#pragma unroll
            for (int32_t i = 0; i < 8; i++)
                parts[i] =
                    row[gpuk_impl_slot_place(&table, pair.z, GPUK_IMPL_MIN(first + i, last))];
#pragma unroll
            for (int32_t i = 0; i < 8; i++)
                if (first + i <= last)
                    specific[(int64_t)(first + i) * table.sources + x] = parts[i];
        }
    }
    chunk.mi[(int64_t)target * table.sources + x] =
        gpuk_impl_write_information(&table, &out, pair, specific);
}

GPUK_IMPL_ON_DEMAND __global__ void
gpuk_impl_write_unique_kernel(gpuk_impl_table table, gpuk_impl_chunk chunk, gpuk_impl_scores out) {
    const gpuk_impl_thread_pair pair(table, chunk);
    if (pair.x >= table.sources) return;
    double excess = 0;
    const double *parts = chunk.specific + chunk.slot(pair.target) * table.sources + pair.x;
#pragma unroll 8
    for (int32_t v = 0, slots = table.bins[pair.z]; v < slots; v++)
        excess += __ldcs(parts + (int64_t)v * table.sources);
    gpuk_impl_write_unique(&table, &out, pair, excess,
                           chunk.mi[(int64_t)pair.target * table.sources + pair.x]);
}

#endif
