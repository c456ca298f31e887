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
    int32_t *place;   /* [slots]: see gpuk_impl_slot_place. */

    __device__ int64_t row(int32_t target) const { return first_row[target] - first_row[0]; }
    __device__ int64_t slot(int32_t target) const { return row(target) + target; }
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
        counts = chunk.counts + chunk.row(target) * table.stride * (table.narrow ? 2 : 4);
        x = panel * GPUK_IMPL_PANEL + (int32_t)threadIdx.x;
        z = chunk.source[target];
        mirrored = false;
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
    for (int32_t v = 0; v < table.bins[z]; v++) {
        chunk.owner[chunk.slot(target) + v] = z;
        chunk.place[chunk.slot(target) + v] = gpuk_impl_slot_place(&table, z, v);
    }
}

/* Brings in what earlier sources left for a chunk. A block of 256 threads turns 32 slots by 32
 * sources round. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_fetch_mirror_kernel(gpuk_impl_chunk chunk,
                                                                  int32_t sources) {
    __shared__ double tile[32][33];
    const gpuk_impl_mirror &mirror = chunk.mirror;
    const int32_t tiles_down = (chunk.slots + 31) / 32, lane = gpuk_impl_lane();
    const int32_t top = (int32_t)(blockIdx.x % tiles_down) * 32;
    const int32_t left = (int32_t)(blockIdx.x / tiles_down) * 32, warp = (int32_t)threadIdx.x / 32;
    const auto waits = [&](int32_t slot) {
        return slot < chunk.slots && gpuk_impl_is_mirrored(&mirror, chunk.owner[slot], left);
    };
    if (waits(top + lane))
#pragma unroll
        for (int32_t i = 0; i < 32; i += 8)
            tile[warp + i][lane] = mirror.specific[gpuk_impl_mirror_row(&mirror, left + warp + i,
                                                                        chunk.owner[top + lane]) +
                                                   chunk.place[top + lane]];
    __syncthreads();
    for (int32_t i = warp; i < 32; i += 8)
        if (waits(top + i))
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
