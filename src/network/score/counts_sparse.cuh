/* Sparse joint counts on the GPU: a block owns one row and one slab of columns, and adds the lists
 * of that row's cells into a histogram in shared memory. */
#ifndef GPUK_NETWORK_SCORE_COUNTS_SPARSE_CUH
#define GPUK_NETWORK_SCORE_COUNTS_SPARSE_CUH

#include "network/score/counts_heavy.cuh"

#include <cub/device/device_scan.cuh>

/* For each slab and cell, the slab's columns that hold the cell, in packs of eight. If there are
 * heavy columns, a list has two parts: the light ones, and then those. */
struct gpuk_impl_cell_lists {
    int32_t slab;   /* Columns. The 64 entries from this one on pad the packs. */
    int32_t narrow; /* 1 if two counts share a word of the histogram, which doubles the slab. */
    int32_t parts;
    uint32_t *starts; /* [slabs][cells][parts] + 1, in packs. */
    uint4 *packs;
    const int32_t *usual_packs; /* [slabs][2]: in a whole list, and in its light part. */
    gpuk_impl_heavy_square heavy;
};

/* A block for each column from `first` on. It counts the lists' entries, or with `packs` it also
 * writes them. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_list_cells_kernel(gpuk_impl_table table,
                                                                gpuk_impl_cell_lists lists,
                                                                int32_t first, uint32_t *lengths) {
    const int32_t column = first + (int32_t)blockIdx.x, *cells = table.members[column];
    const int64_t first_list = (int64_t)(column / lists.slab) * table.cells;
    const bool heavy = table.size[column] >= lists.heavy.least_size;
    for (int32_t i = (int32_t)threadIdx.x; i < table.size[column]; i += (int32_t)blockDim.x) {
        const int64_t list = (first_list + cells[i]) * lists.parts + heavy;
        if (lists.packs)
            ((uint16_t *)(lists.packs + lists.starts[list]))[atomicSub(&lengths[list], 1) - 1] =
                (uint16_t)(column % lists.slab);
        else
            atomicAdd(&lengths[list], 1);
    }
}

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_count_packs_kernel(const uint32_t *lengths,
                                                                 int64_t lists, uint32_t *packs) {
    const int64_t list = gpuk_impl_thread_index();
    if (list < lists) packs[list] = (lengths[list] + 7) / 8;
}

static __device__ __forceinline__ uint32_t gpuk_impl_pack_entry(const uint4 &pack, int entry) {
    const uint32_t pairs[4] = {pack.x, pack.y, pack.z, pack.w};
    return entry % 2 ? pairs[entry / 2] >> 16 : pairs[entry / 2] & 0xFFFF;
}

/* A warp for each list pads it, and orders each 32 packs by the bank of the histogram that an entry
 * falls in. Lanes that take one pack each then seldom meet in a bank. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_order_lists_kernel(gpuk_impl_cell_lists lists,
                                                                 int64_t count) {
    __shared__ uint4 ordered[8][32];
    __shared__ int bank_sizes[8][32];
    const int64_t list = gpuk_impl_thread_index() / 32;
    const int lane = gpuk_impl_lane(), warp = (int)threadIdx.x / 32;
    if (list >= count) return;
    const uint32_t end = lists.starts[list + 1];
    for (uint32_t first = lists.starts[list]; first < end; first += 32) {
        const bool held = first + lane < end;
        const uint4 pack = held ? lists.packs[first + lane] : uint4{};
        uint32_t columns[8];
        int places[8];
        bank_sizes[warp][lane] = 0;
        __syncwarp();
#pragma unroll
        for (int entry = 0; entry < 8; entry++) {
            columns[entry] = GPUK_IMPL_MIN(gpuk_impl_pack_entry(pack, entry),
                                           (uint32_t)(lists.slab + (list + 9 * entry) % 64));
            places[entry] =
                held ? atomicAdd(&bank_sizes[warp][(columns[entry] >> lists.narrow) % 32], 1) : 0;
        }
        __syncwarp();
        const int size = bank_sizes[warp][lane], before = gpuk_impl_warp_scan(size) - size;
#pragma unroll
        for (int entry = 0; entry < 8; entry++) {
            const int place =
                places[entry] + gpuk_impl_from_lane(before, (columns[entry] >> lists.narrow) % 32);
            if (held) ((uint16_t *)ordered[warp])[place] = (uint16_t)columns[entry];
        }
        __syncwarp();
        if (held) lists.packs[first + lane] = ordered[warp][lane];
    }
}

/* Counts a pack's columns in the histogram at that address of shared memory. Every instruction
 * shows in the time, and one dot product with a constant picks an entry, scales it and adds. */
template <class Count>
__device__ __forceinline__ void gpuk_impl_count_pack(uint4 pack, uint32_t histogram) {
    const auto add = [](uint32_t address, uint32_t value) {
        asm volatile("red.shared.add.u32 [%0], %1;" ::"r"(address), "r"(value));
    };
    const uint32_t pairs[4] = {pack.x, pack.y, pack.z, pack.w}, size = sizeof(Count);
#pragma unroll
    for (const uint32_t pair : pairs) {
        /* A narrow count in an odd column is the upper half of the word before. */
        const uint32_t odd = size == 2 ? pair & 0x10001 : 0, words = pair ^ odd;
        add(__dp2a_lo(words, size, histogram), size == 2 ? __dp2a_lo(0xFFFFU, odd, 1U) : 1);
        add(__dp2a_lo(words, size << 8, histogram), size == 2 ? __dp2a_hi(0xFFFFU, odd, 1U) : 1);
    }
}

/* As many blocks of 1,024 threads as a multiprocessor can hold. */
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
#define GPUK_IMPL_SPARSE_BLOCKS 2
#else
#define GPUK_IMPL_SPARSE_BLOCKS 1
#endif

template <class Count>
__global__ void __launch_bounds__(1024, GPUK_IMPL_SPARSE_BLOCKS)
    gpuk_impl_sparse_counts_kernel(gpuk_impl_table table, gpuk_impl_cell_lists lists,
                                   gpuk_impl_count_rows out) {
    extern __shared__ uint4 gpuk_impl_histogram_words[];
    uint4 *histogram = gpuk_impl_histogram_words;
    constexpr int32_t in_word = sizeof(uint4) / sizeof(Count);
    /* Blocks that run together share a slab, whose lists then stay in the cache. */
    const int32_t row = (int32_t)(blockIdx.x % out.rows),
                  slab = (int32_t)(blockIdx.x / out.rows) + out.first_column / lists.slab;
    const int32_t words =
        GPUK_IMPL_MIN(lists.slab, (int32_t)table.stride - slab * lists.slab) / in_word;
    const int32_t *cells = table.members[out.column[row]], size = table.size[out.column[row]];
    const bool heavy = size >= lists.heavy.least_size;
    const uint32_t first_list = (uint32_t)slab * table.cells * lists.parts,
                   parts = lists.parts - heavy;

    /* About as many lanes share a list as this slab's lists have packs. */
    const uint32_t packs = lists.usual_packs[2 * slab + heavy];
    const int lane_bits = GPUK_IMPL_MIN(32 - __clz((int)(packs | 1)), 5);
    /* The shuffle only stops the compiler from working these out again for every list. */
    const auto kept = [](int32_t value) { return gpuk_impl_from_lane(value, gpuk_impl_lane()); };
    const int32_t lanes = kept(1 << lane_bits), step = kept(1024 >> lane_bits),
                  lane = kept((int32_t)threadIdx.x & (lanes - 1));
    const uint32_t address = kept((int32_t)__cvta_generic_to_shared(histogram));

    /* A list is three dependent loads away, so each turn starts one of each for later turns. */
    const auto cell_at = [&](int32_t i) { return __ldg(cells + GPUK_IMPL_MIN(i, size - 1)); };
    const auto range_of = [&](uint32_t cell) {
        const uint32_t list = first_list + cell * lists.parts;
        return uint2{__ldg(lists.starts + list), __ldg(lists.starts + (list + parts))};
    };
    int32_t i = (int32_t)threadIdx.x >> lane_bits, cell = 0;
    uint2 next = {}, later = {};
    if (i < size) {
        cell = cell_at(i + 2 * step);
        next = range_of(cell_at(i));
        later = range_of(cell_at(i + step));
    }
    for (int32_t word = (int32_t)threadIdx.x; word < words; word += (int32_t)blockDim.x)
        histogram[word] = {};
    __syncthreads();
    if (heavy) lists.heavy.copy_row(row, slab * lists.slab, in_word * words, (Count *)histogram);
    if (heavy && sizeof(Count) == 2) __syncthreads(); /* An addition rewrites the other half too. */
    for (; i < size; i += step) {
        const uint2 range = next;
        next = later;
        later = range_of(cell);
        cell = cell_at(i + 3 * step);
        const uint32_t ahead = next.x + 4 * lane; /* The lanes ask for every fourth pack. */
        if (ahead < next.y) asm volatile("prefetch.global.L2 [%0];" ::"l"(lists.packs + ahead));
#pragma unroll 1
        for (uint32_t at = range.x + lane; at < range.y; at += lanes)
            gpuk_impl_count_pack<Count>(__ldg(lists.packs + at), address);
    }
    __syncthreads();
    uint4 *to = (uint4 *)((Count *)out.counts + row * table.stride + slab * lists.slab);
    for (int32_t word = (int32_t)threadIdx.x; word < words; word += (int32_t)blockDim.x)
        __stcs(to + word, histogram[word]);
}

GPUK_IMPL_ON_DEMAND struct gpuk_impl_sparse_counter {
    gpuk_impl_cell_lists lists = {};
    int64_t slabs, cells, members;

    /* Slabs are of equal size, and small enough for as many blocks to share a multiprocessor as its
     * threads and registers allow. */
    gpuk_impl_sparse_counter(gpuk_impl_cuda_call &call, const gpuk_impl_plan &plan) {
        const int64_t part =
            call.attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor) /
            call.resident_blocks(gpuk_impl_sparse_counts_kernel<uint32_t>, 1024, 0);
        const int64_t bytes = GPUK_IMPL_MIN(part, gpuk_impl_shared_bytes(call)) - 2048;
        lists.narrow = gpuk_impl_is_narrow(&plan);
        const int64_t widest = gpuk_impl_clamp(bytes / 1024 * 256 << lists.narrow, 256, 65280);
        const int64_t columns = GPUK_IMPL_MAX(plan.table.columns, 1);
        lists.slab = (int32_t)gpuk_impl_round_up(
            gpuk_impl_ceil_div(columns, gpuk_impl_ceil_div(columns, widest)), 256);
        slabs = gpuk_impl_ceil_div(columns, lists.slab);
        cells = plan.table.cells;
        members = plan.members;
    }

    int64_t most_packs(int parts) const {
        return members / 8 + GPUK_IMPL_MIN(slabs * parts * cells, members);
    }
    int64_t bytes(int parts) const { return most_packs(parts) * 16 + slabs * parts * cells * 8; }
    bool can_index() const { return GPUK_IMPL_MAX(most_packs(2), 2 * slabs * cells) < 0xFFFFFF00; }

    /* A few thousand columns at a time, so that no launch is long. */
    void list_cells(gpuk_impl_cuda_call &call, const gpuk_impl_table &table,
                    uint32_t *lengths) const {
        for (int32_t first = 0; first < table.columns; first += 8192)
            call.launch(gpuk_impl_list_cells_kernel<>,
                        {GPUK_IMPL_MIN(8192, table.columns - first), 512}, table, lists, first,
                        lengths);
    }

    const int32_t *find_usual_packs(gpuk_impl_cuda_call &call,
                                    const gpuk_impl_table &on_host) const {
        int32_t *packs = GPUK_IMPL_NEW(&call, int32_t, 2 * slabs);
        for (int64_t slab = 0, column = 0; packs && slab < slabs; slab++) {
            int64_t all = 0, light = 0;
            for (; column < GPUK_IMPL_MIN((slab + 1) * lists.slab, on_host.columns); column++) {
                all += on_host.size[column];
                if (on_host.size[column] < lists.heavy.least_size) light += on_host.size[column];
            }
            packs[2 * slab] = (int32_t)((all / cells + 4 * lists.parts) / 8);
            packs[2 * slab + 1] = (int32_t)((light / cells + 4) / 8);
        }
        const int32_t *device = call.upload(packs, 2 * slabs);
        gpuk_impl_release(&call, packs);
        return device;
    }

    bool build(gpuk_impl_cuda_call &call, const gpuk_impl_table &on_host,
               const gpuk_impl_table &table, gpuk_impl_heavy_square heavy) {
        lists.heavy = heavy;
        lists.parts = heavy.before ? 2 : 1;
        lists.usual_packs = find_usual_packs(call, on_host);
        const int64_t count = slabs * lists.parts * cells;
        lists.starts = call.allocate<uint32_t>(count + 1);
        uint32_t *lengths = call.allocate<uint32_t>(count + 1), packs = 0;
        call.fill(lengths, 0, GPUK_IMPL_BYTES(uint32_t, count + 1));
        list_cells(call, table, lengths);
        call.launch(gpuk_impl_count_packs_kernel<>, gpuk_impl_thread_each(count + 1), lengths,
                    count + 1, lists.starts);
        gpuk_impl_run_cub(call, [&](void *spare, size_t &bytes) {
            return cub::DeviceScan::ExclusiveSum(spare, bytes, lists.starts, lists.starts,
                                                 count + 1, call.context.stream);
        });
        if (!call.copy(&packs, lists.starts + count, sizeof packs)) return false;
        lists.packs = call.allocate<uint4>(packs);
        call.fill(lists.packs, 0xFF, GPUK_IMPL_BYTES(uint4, packs));
        list_cells(call, table, lengths);
        call.launch(gpuk_impl_order_lists_kernel<>, gpuk_impl_thread_each(32 * count), lists,
                    count);
        return call.running();
    }

    bool count_rows(gpuk_impl_cuda_call &call, const gpuk_impl_table &table,
                    const gpuk_impl_count_rows &out) const {
        return call.launch(lists.narrow ? gpuk_impl_sparse_counts_kernel<uint16_t>
                                        : gpuk_impl_sparse_counts_kernel<uint32_t>,
                           {(slabs - out.first_column / lists.slab) * out.rows, 1024,
                            (lists.slab + 64) * 4 >> lists.narrow},
                           table, lists, out);
    }
};

#endif
