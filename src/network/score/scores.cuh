/* Scoring on the GPU: the targets go through counts, information and PUC in chunks that fit. */
#ifndef GPUK_NETWORK_SCORE_SCORES_CUH
#define GPUK_NETWORK_SCORE_SCORES_CUH

#include "network/score/counts_sparse.cuh"
#include "network/score/excess.cuh"
#include "network/score/expected.cuh"
#include "network/score/information.cuh"

GPUK_IMPL_ON_DEMAND struct gpuk_impl_scorer {
    using ranking = gpuk_impl_row_ranking;

    gpuk_impl_run *run;
    const gpuk_impl_plan &plan;
    const gpuk_impl_scores &out;
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    gpuk_impl_table table = plan.table; /* These two point to the device once uploaded. */
    gpuk_impl_targets targets = plan.targets;
    const int32_t *first_row = plan.targets.first_row;
    gpuk_impl_dense_counter<> dense = {call, plan};
    gpuk_impl_sparse_counter<> sparse = {call, plan};
    gpuk_impl_heavy_counter<> heavy = {plan, dense};
    gpuk_impl_strata_bytes strata = gpuk_impl_strata_bytes::of(plan);
    gpuk_impl_chunk chunk = {};
    uint32_t *heavy_counts = nullptr;
    int64_t shared_bytes = gpuk_impl_shared_bytes(call);
    bool rows_are_long = out.unique && table.sources > ranking::capacity(shared_bytes, 1);
    gpuk_impl_long_rows long_rows = {};

    /* Room for what CUB asks for, and for rounding. */
    static constexpr int64_t slack = 1 << 16;

    /* Calls `place` with each array of the table and its length. */
    template <class Place>
    void each_array(Place place) {
        place(table.gene, table.sources);
        place(table.bins, table.sources);
        place(table.fullest, table.sources);
        place(table.first_bin, table.genes + 1);
        place(table.panel, gpuk_impl_panels(&table));
        place(table.diagonal, table.diagonals);
        place(table.size, table.columns + table.sources);
        place(table.members, table.columns);
        place(targets.column, first_row[targets.count]);
        place(targets.source, targets.count);
        place(targets.first_row, targets.count + 1);
        if (!table.strata) return;
        place(table.stratum, table.cells);
        place(table.stratum_size, table.strata);
        place(table.rank, table.columns);
    }

    int64_t table_bytes() {
        gpuk_impl_carver carver = {nullptr, 0};
        each_array(
            [&](auto *array, int64_t count) { gpuk_impl_carve(&carver, count * sizeof *array); });
        return carver.bytes;
    }

    /* In one copy, which a small network notices. */
    bool upload() {
        const int64_t bytes = table_bytes();
        char *device = call.allocate<char>(bytes), *host = GPUK_IMPL_NEW(&call, char, bytes);
        if (!host) return false;
        gpuk_impl_carver carver = {device, 0};
        each_array([&](auto *&array, int64_t count) {
            memcpy(host + carver.bytes, (const void *)array, count * sizeof *array);
            array = (decltype(+array))gpuk_impl_carve(&carver, count * sizeof *array);
        });
        call.copy(device, host, (uint64_t)bytes);
        gpuk_impl_release(&call, host);
        return call.running();
    }

    /* Lays out the chunk of targets from `first` to `end` in `memory`, and returns its size. */
    int64_t lay_out(int32_t first, int32_t end, char *memory) {
        const int64_t count = end - first, rows = first_row[end] - first_row[first];
        const int64_t values = (rows + count) * table.sources, entries = rows * table.stride;
        gpuk_impl_carver carver = {memory, 0};
        table.narrow = gpuk_impl_is_narrow(&plan);
        chunk.source = targets.source + first;
        chunk.first_row = targets.first_row + first;
        chunk.targets = (int32_t)count;
        chunk.slots = (int32_t)(rows + count);
        chunk.counts = GPUK_IMPL_CARVE(&carver, char, entries *(table.narrow ? 2 : 4));
        chunk.expected = GPUK_IMPL_CARVE(&carver, uint64_t, table.strata > 1 ? entries : 0);
        chunk.rest = GPUK_IMPL_CARVE(&carver, int32_t, table.strata > 1 ? 0 : count * table.stride);
        chunk.specific = GPUK_IMPL_CARVE(&carver, double, values);
        chunk.mi = GPUK_IMPL_CARVE(&carver, double, count *table.sources);
        chunk.owner = GPUK_IMPL_CARVE(&carver, int32_t, chunk.slots);
        heavy_counts =
            GPUK_IMPL_CARVE(&carver, uint32_t, heavy.words_of(first_row[first], first_row[end]));
        strata.of_rows = GPUK_IMPL_CARVE(&carver, uint2, strata.row_words(rows));
        long_rows.grouped = GPUK_IMPL_CARVE(&carver, uint64_t, rows_are_long ? values : 0);
        long_rows.places = GPUK_IMPL_CARVE(&carver, int32_t, rows_are_long ? values : 0);
        return carver.bytes;
    }

    /* The first target has the most bins, but any may have the most heavy rows. */
    int64_t least_chunk() {
        const int32_t end = GPUK_IMPL_MIN(targets.count, 1);
        return lay_out(0, end, nullptr) + 4 * heavy.square.stride * first_row[end];
    }

    gpuk_impl_scoring_costs measure() {
        gpuk_impl_scoring_costs costs = {};
        costs.other_bytes = table_bytes() + 8 * gpuk_impl_fixed_words(plan) + least_chunk() + slack;
        if (table.strata)
            costs.other_bytes +=
                4 * table.stride * (table.strata + 1) + 8 * strata.column_words(table.stride);
        costs.dense_bytes = dense.bytes(table.columns);
        costs.sparse_bytes = sparse.can_index() ? sparse.bytes(1) : 1LL << 60;
        costs.dense_seconds = dense.seconds(table.columns);
        costs.sparse_seconds =
            heavy.choose(sparse.slabs, (spare() - costs.other_bytes - sparse.bytes(2)) / 2);
        costs.dense = dense.tensor_cores ? GPUK_COUNT_DENSE : GPUK_COUNT_DENSE_POPCOUNT;
        return costs;
    }

    int64_t spare() const { return gpuk_impl_available(&call.device) - slack; }

    bool stratify() {
        table.by_stratum = call.allocate<int32_t>(table.stride * table.strata);
        call.launch(gpuk_impl_count_strata_kernel<>, {table.columns, 512}, table);
        const int64_t sources = out.moments ? table.sources : 0;
        call.launch(gpuk_impl_moments_kernel<>, {gpuk_impl_ceil_div(sources, 32), 32}, table, out);
        if (table.strata == 1) return call.running();
        strata.of_columns = call.allocate<uint2>(strata.column_words(table.stride));
        strata.planes_used = call.allocate<int32_t>(table.stride / 32);
        call.fill(strata.planes_used, 0, GPUK_IMPL_BYTES(int32_t, table.stride / 32));
        return call.launch(gpuk_impl_split_bytes_kernel<>, {table.stride / 8 * strata.steps, 32},
                           table, strata, gpuk_impl_count_rows{});
    }

    bool build_index() {
        if (plan.counting != GPUK_COUNT_SPARSE)
            return dense.build(call, table, nullptr, table.columns,
                               call.allocate<char>(dense.bytes(table.columns)));
        char *bits = nullptr;
        const int64_t to_come = 8 * gpuk_impl_fixed_words(plan) + least_chunk() + sparse.bytes(2);
        for (int64_t room = (spare() - to_come) / 2; !bits; room /= 2) {
            heavy.choose(sparse.slabs, room);
            if (heavy.columns == 0 || !call.running()) break;
            room = heavy.bytes(heavy.columns);
            bits = call.allocate_spare<char>(dense.bytes(heavy.columns));
        }
        if (bits) heavy.build(call, table, bits);
        return sparse.build(call, plan.table, table, heavy.square);
    }

    /* Takes the largest mirror that the card gives. */
    void make_mirror() {
        const int64_t count = gpuk_impl_mirror_tiles(&table);
        const int32_t lead = 2 + (int32_t)gpuk_impl_panels(&table) / 8; /* About a chunk. */
        gpuk_impl_mirror_tile *tiles = GPUK_IMPL_ZEROS(&call, gpuk_impl_mirror_tile, count);
        for (int64_t bytes = spare() - count * (int64_t)sizeof *tiles; call.running();) {
            gpuk_impl_mirror mirror = gpuk_impl_plan_mirror(&plan, &out, bytes, lead, tiles);
            if (mirror.size == 0) break;
            bytes = 4 * mirror.size;
            mirror.specific = call.allocate_spare<double>(mirror.size);
            if (!mirror.specific) continue;
            mirror.tiles = call.upload(tiles, count);
            chunk.mirror = mirror;
            break;
        }
        gpuk_impl_release(&call, tiles);
    }

    /* `first_source` begins a panel. */
    void count(int32_t first, int32_t first_source) {
        const gpuk_impl_count_rows rows = {
            targets.column + first_row[first], chunk.slots - chunk.targets,
            gpuk_impl_column(&plan.table, first_source, 0), chunk.counts, table.narrow};
        if (plan.counting == GPUK_COUNT_SPARSE) {
            sparse.lists.heavy = heavy.count_rows(call, first_row[first], rows, heavy_counts);
            sparse.count_rows(call, table, rows);
        } else {
            dense.count_rows(call, rows);
        }
        if (table.strata <= 1) return;
        call.launch(gpuk_impl_split_bytes_kernel<>,
                    {gpuk_impl_ceil_div(rows.rows, 8) * strata.steps, 32}, table, strata, rows);
        const int64_t tiles =
            gpuk_impl_ceil_div(rows.rows, 16) * (table.stride / 128 - rows.first_column / 128);
        call.launch(gpuk_impl_expected_kernel<>, {tiles, 256}, strata, rows, table.stride,
                    chunk.fixed.bits, chunk.expected);
    }

    void inform(int32_t first_source) {
        const gpuk_impl_grid pairs = gpuk_impl_pair_grid(table, chunk, first_source);
        if (table.strata > 1 || out.products)
            call.launch(gpuk_impl_adjusted_kernel<>, pairs, table, chunk, out);
        if (table.strata <= 1 && gpuk_impl_needs_specific(&out))
            call.launch(table.narrow ? gpuk_impl_plain_kernel<uint16_t>
                                     : gpuk_impl_plain_kernel<uint32_t>,
                        pairs, table, chunk);
        if (out.counts || out.mi || gpuk_impl_needs_specific(&out))
            call.launch(gpuk_impl_gather_kernel<>, gpuk_impl_gather_grid(table, chunk), table,
                        chunk, out);
    }

    void find_unique() {
        call.launch(gpuk_impl_describe_slots_kernel<>, gpuk_impl_thread_each(chunk.targets), table,
                    chunk);
        /* Two blocks to a multiprocessor, so that one sorts while the other waits for memory. */
        const int64_t half = call.attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor) / 2 - 1024;
        long_rows.capacity =
            (int)GPUK_IMPL_MIN(ranking::capacity(GPUK_IMPL_MIN(shared_bytes, half), 2),
                               ranking::items * ranking::most_threads / 2);
        if (rows_are_long)
            call.launch(gpuk_impl_long_excess_kernel<>,
                        ranking::grid(chunk.slots, long_rows.capacity), chunk, table.sources,
                        long_rows);
        else
            call.launch(gpuk_impl_excess_kernel<>, ranking::grid(chunk.slots, table.sources), chunk,
                        table.sources, call.attribute(cudaDevAttrMultiProcessorCount));
        call.launch(gpuk_impl_write_unique_kernel<>, gpuk_impl_pair_grid(table, chunk), table,
                    chunk, out);
    }

    bool score_chunk(int32_t first) {
        const int32_t first_source = gpuk_impl_first_unmirrored(&chunk.mirror, first);
        auto &seconds = run->report.seconds;
        count(first, first_source);
        gpuk_impl_finish_stage(run, &seconds.counts);
        inform(first_source);
        gpuk_impl_finish_stage(run, &seconds.information);
        if (out.unique) find_unique();
        return gpuk_impl_finish_stage(run, &seconds.puc);
    }

    /* About how long an H100 counts a target and finds its E, at 3 fs for a product of bytes. */
    double seconds_of(int32_t target) const {
        const int32_t members =
            table.cells - plan.table.size[table.columns + plan.targets.source[target]];
        const double rows = first_row[target + 1] - first_row[target];
        const double share = plan.counting == GPUK_COUNT_SPARSE ? members / (plan.members + 1.0)
                                                                : rows / (table.columns + 1.0);
        return plan.counting_seconds * share +
               rows * (double)strata.column_words(table.stride) * 64 * 3e-15;
    }

    bool score() {
        if (!upload() || (table.strata && !stratify()) || !build_index()) return false;
        chunk.fixed = gpuk_impl_make_fixed(call, plan); /* While the card fills the index. */
        /* Each launch ends with the card half idle, so a large job wants large chunks. But
         * allocating takes time, and past 1.5 GB the mirror makes better use of the room. */
        const int64_t all = lay_out(0, targets.count, nullptr), least = least_chunk();
        int64_t bytes = gpuk_impl_clamp(all / 16, GPUK_IMPL_MIN(all, 1LL << 28), 12LL << 30);
        bytes = GPUK_IMPL_MIN(bytes, GPUK_IMPL_MAX(spare() / 6, GPUK_IMPL_MIN(spare(), 3LL << 29)));
        char *memory = nullptr;
        while (bytes > least && !(memory = call.allocate_spare<char>(bytes))) bytes /= 2;
        if (!memory) memory = call.allocate<char>(bytes = least);
        make_mirror();
        for (int32_t first = 0, end = 1; memory && first < targets.count; first = end++) {
            /* A display's watchdog ends a launch after 2 s, and a small card is 30 times slower. */
            for (double seconds = seconds_of(first);
                 end < targets.count && seconds < 0.025 &&
                 gpuk_impl_mirror_allows(&chunk.mirror, first, end + 1) &&
                 lay_out(first, end + 1, nullptr) <= bytes;)
                seconds += seconds_of(end++);
            lay_out(first, end, memory);
            if (!score_chunk(first) || !gpuk_impl_progress(&call, "score", done_after(end))) break;
        }
        gpuk_impl_release(&call, heavy.before);
        return call.running();
    }

    /* By slots, so that the time left comes out about right. */
    double done_after(int32_t end) const {
        const double done =
            (double)(first_row[end] + end) / (first_row[targets.count] + targets.count);
        return chunk.mirror.sources ? 1 - (1 - done) * (1 - done) : done;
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
