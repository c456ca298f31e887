/* Scoring on the GPU: the targets go through counts, information and PUC in chunks that fit. */
#ifndef GPUK_NETWORK_SCORES_CUH
#define GPUK_NETWORK_SCORES_CUH

#include "network/counts_sparse.cuh"
#include "network/excess_long.cuh"

GPUK_IMPL_ON_DEMAND struct gpuk_impl_scorer {
    gpuk_impl_run *run;
    const gpuk_impl_plan &plan;
    const gpuk_impl_scores &out;
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    gpuk_impl_table table = plan.table; /* These two point to the device once uploaded. */
    gpuk_impl_targets targets = plan.targets;
    gpuk_impl_dense_counter<> dense = {};
    gpuk_impl_sparse_counter<> sparse = {call, plan};
    gpuk_impl_chunk chunk = {};
    gpuk_impl_row_sort sort = {};
    bool long_rows = !gpuk_impl_row_ranking::fits(call, table.sources);

    /* Room for what CUB asks for, and for rounding. */
    static constexpr int64_t slack = 1 << 16;

    bool upload() {
        const int64_t slots = table.columns + table.sources;
        table.gene = call.upload(table.gene, table.sources);
        table.bins = call.upload(table.bins, table.sources);
        table.fullest = call.upload(table.fullest, table.sources);
        table.first_bin = call.upload(table.first_bin, table.genes + 1);
        table.diagonal = call.upload(table.diagonal, table.diagonals + 1);
        table.size = call.upload(table.size, slots);
        table.log_share = call.upload(table.log_share, slots);
        table.c_log_c = call.upload(table.c_log_c, plan.largest_column + 1);
        table.members = call.upload(table.members, table.columns);
        targets.column = call.upload(targets.column, targets.first_row[targets.count]);
        targets.source = call.upload(targets.source, targets.count);
        targets.first_row = call.upload(targets.first_row, targets.count + 1);
        return call.running();
    }

    /* Lays out the chunk of targets from `first` to `end` in `memory`, and returns its size. */
    int64_t lay_out(int32_t first, int32_t end, char *memory) {
        const int64_t count = end - first,
                      rows = plan.targets.first_row[end] - plan.targets.first_row[first];
        const int64_t values = (rows + count) * table.sources;
        gpuk_impl_carver carver = {memory, 0};
        chunk.source = targets.source + first;
        chunk.first_row = targets.first_row + first;
        chunk.targets = (int32_t)count;
        chunk.slots = (int32_t)(rows + count);
        chunk.counts = GPUK_IMPL_CARVE(&carver, char, rows *table.stride *(table.narrow ? 2 : 4));
        chunk.rest = GPUK_IMPL_CARVE(&carver, int32_t, count * table.stride);
        chunk.specific = GPUK_IMPL_CARVE(&carver, double, values);
        chunk.mi = GPUK_IMPL_CARVE(&carver, double, count *table.sources);
        chunk.owner = GPUK_IMPL_CARVE(&carver, int32_t, chunk.slots);
        if (out.unique && long_rows) {
            for (uint32_t *&keys : sort.keys) keys = GPUK_IMPL_CARVE(&carver, uint32_t, values);
            for (int32_t *&order : sort.order) order = GPUK_IMPL_CARVE(&carver, int32_t, values);
            sort.bounds = GPUK_IMPL_CARVE(&carver, int32_t, chunk.slots + 1);
        }
        return carver.bytes;
    }

    /* Chooses the way of counting, and builds its index so as to leave `spare` bytes if it can. */
    bool build_index(int64_t spare) {
        const bool tensor_cores =
            plan.counting != GPUK_COUNT_DENSE_POPCOUNT && dense.has_tensor_cores(call);
        const gpuk_impl_counting_costs costs = {tensor_cores ? 0.33e-15 : 7.7e-15, 0.7e-12, 15e-12,
                                                sparse.lists.slab};
        const int64_t dense_bytes = dense.bytes(table), sparse_bytes = sparse.bytes();
        const bool use_dense =
            !sparse.can_index() ||
            gpuk_impl_counts_densely(run, &plan, costs,
                                     dense.steps(table) * gpuk_impl_bit_rows::step_cells,
                                     dense_bytes, sparse_bytes, spare);
        run->report.counting = !use_dense     ? GPUK_COUNT_SPARSE
                               : tensor_cores ? GPUK_COUNT_DENSE
                                              : GPUK_COUNT_DENSE_POPCOUNT;
        return use_dense ? dense.build(call, table) : sparse.build(call, table);
    }

    bool score_chunk(int32_t first) {
        const gpuk_impl_count_rows rows = {targets.column + plan.targets.first_row[first],
                                           chunk.slots - chunk.targets, chunk.counts, table.narrow};
        const gpuk_impl_grid pairs = gpuk_impl_pair_grid(table, chunk);
        auto &seconds = run->report.seconds;
        if (run->report.counting == GPUK_COUNT_SPARSE)
            sparse.count_rows(call, table, rows);
        else
            dense.count_rows(call, rows, run->report.counting == GPUK_COUNT_DENSE);
        gpuk_impl_finish_stage(run, &seconds.counts);
        if (!out.estimator && !out.counts)
            call.launch(table.narrow ? gpuk_impl_specific_kernel<uint16_t>
                                     : gpuk_impl_specific_kernel<uint32_t>,
                        pairs, table, chunk);
        call.launch(gpuk_impl_write_information_kernel<>, pairs, table, chunk, out);
        if (!gpuk_impl_finish_stage(run, &seconds.information) || !out.unique)
            return call.running();
        if (long_rows)
            gpuk_impl_long_excess(call, chunk, table.sources, sort);
        else
            gpuk_impl_excess(call, chunk, table.sources);
        call.launch(gpuk_impl_write_unique_kernel<>, pairs, table, chunk, out);
        return gpuk_impl_finish_stage(run, &seconds.puc);
    }

    bool score() {
        table.narrow = plan.largest_column <= 0xFFFF;
        int64_t least = 0;
        for (int32_t target = 0; target < targets.count; target++) {
            const int64_t bytes = lay_out(target, target + 1, nullptr);
            least = GPUK_IMPL_MAX(least, bytes);
        }
        if (!upload() || !build_index(least + slack)) return false;
        /* A few gigabytes fill the card and reuse each cell's lists; allocating them takes time
         * too. */
        const int64_t all = lay_out(0, targets.count, nullptr);
        const int64_t wanted = gpuk_impl_clamp(all / 8, GPUK_IMPL_MIN(all, 1LL << 28), 8LL << 30);
        const int64_t bytes =
            GPUK_IMPL_MAX(GPUK_IMPL_MIN(wanted, gpuk_impl_available(&call.device) - slack), least);
        char *memory = call.allocate<char>(bytes);
        for (int32_t first = 0, end = 1; memory && first < targets.count; first = end++) {
            while (end < targets.count && lay_out(first, end + 1, nullptr) <= bytes) end++;
            lay_out(first, end, memory);
            if (!score_chunk(first) ||
                !gpuk_impl_progress(&call, "score", (double)end / targets.count))
                break;
        }
        return call.running();
    }
};

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_score_on_cuda(gpuk_impl_run *run,
                                                        const gpuk_impl_plan *plan,
                                                        const gpuk_impl_scores *out) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    const void *before = call.mark();
    gpuk_impl_scorer<>{run, *plan, *out}.score();
    call.release_since(before);
    return call.running();
}

#endif
