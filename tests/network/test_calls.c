/* What every call promises: the same bits, limits that hold, and errors that name their cause. */
#include "support.h"

#ifdef WITH_CUDA
#include <cuda_runtime_api.h>
#endif

BACKEND_TEST(calls, the_bits_depend_on_no_setting_slow) {
    enum { GENES = 300, SQUARE = GENES * GENES };
    gpuk_network_args args = {.matrix = simulate(GENES, 300, 1)};
    const double *want = network(backend, &(gpuk_context){.threads = 1}, args);
    for (int turn = 1; turn <= 3; turn++) {
        args.counting = turn;
        EXPECT_SAME(network(backend, &(gpuk_context){.threads = turn + 1, .simd = turn}, args),
                    want, SQUARE);
    }
}

BACKEND_TEST(calls, a_memory_limit_is_obeyed_or_says_what_is_needed_slow) {
    enum { GENES = 200, SQUARE = GENES * GENES };
    const gpuk_matrix dense = simulate(GENES, 250, 2);
    const double *want = network(backend, NULL, (gpuk_network_args){.matrix = dense});
    int refused = 0, obeyed = 0;
    for (uint64_t limit = 1000, turn = 0; limit < 8000000; limit <<= thinning(), turn++) {
        gpuk_network_report report;
        gpuk_edge top[100];
        const gpuk_network_args args = {.matrix = convert(GPUK_CPU, dense, turn % 4, true),
                                        .weights = NEW(double, SQUARE),
                                        .top = top,
                                        .top_count = COUNT(top),
                                        .report = &report};
        gpuk_context context = {.memory_limit = limit};
        const gpuk_status status = ON(backend, gpuk_network)(&context, &args);
        *(status.code == GPUK_OK ? &obeyed : &refused) += 1;
        if (status.code != GPUK_OK) {
            context.memory_limit = EXPECT_ERROR(GPUK_NO_MEMORY, "are needed", status).bytes_needed;
            EXPECT_OK(ON(backend, gpuk_network)(&context, &args));
        }
        cr_assert(report.peak_bytes > 0 && report.peak_bytes <= context.memory_limit);
        EXPECT_SAME(args.weights, want, SQUARE);
    }
    cr_assert(refused > 0 && obeyed > 0);

    const gpuk_network_args many_bins = {
        .matrix = simulate(20, 100, 2), .discretizer = GPUK_UNIFORM_WIDTH, .bins = 400};
    const gpuk_status status =
        ON(backend, gpuk_network)(&(gpuk_context){.memory_limit = 10000}, &many_bins);
    EXPECT_OK(ON(backend, gpuk_network)(&(gpuk_context){.memory_limit = status.bytes_needed},
                                        &many_bins));
}

/* A dense copy would take 80 MB. */
BACKEND_TEST(calls, a_sparse_matrix_stays_sparse) {
    enum { GENES = 200, CELLS = 50000, STORED = 40 };
    double *values = NEW(double, GENES *STORED);
    int32_t *indices = NEW(int32_t, GENES * STORED);
    int64_t offsets[GENES + 1];
    for (int gene = 0; gene <= GENES; gene++) offsets[gene] = gene * STORED;
    for (int at = 0; at < GENES * STORED; at++) {
        values[at] = 1 + at % 3;
        indices[at] = at % STORED * (1 + at / STORED);
    }
    gpuk_network_report report;
    const gpuk_network_args args = {
        .matrix = {NULL, values, GENES, CELLS, GPUK_CSR, 0, offsets, indices},
        .counting = GPUK_COUNT_SPARSE,
        .report = &report};
    const double *got =
        network(backend, &(gpuk_context){.threads = 1, .memory_limit = UINT64_MAX}, args);
    cr_assert(report.peak_bytes < 20000000);
    EXPECT_CLOSE(got, network(GPUK_CPU, NULL, args), GENES * GENES, 1e-8);
}

BACKEND_TEST(calls, bad_values_are_named) {
    const gpuk_matrix dense = simulate(9, 50, 3);
    const double bad[] = {NAN, INFINITY, -INFINITY, 1e301};
    for (int layout = 0; layout < 4; layout++) {
        ((double *)dense.f64)[4 * 50 + 17] = ((double *)dense.f64)[7 * 50 + 2] = bad[layout];
        const gpuk_network_args args = {.matrix = convert(backend, dense, layout, false)};
        const gpuk_status status =
            EXPECT_ERROR(GPUK_BAD_VALUE, "gene 4, cell 17", ON(backend, gpuk_network)(NULL, &args));
        cr_assert(status.row == 4 && status.column == 17);
    }
    int64_t offsets[] = {0, 2, 3, 4};
    int32_t indices[] = {0, 1, 2, 0};
    for (int layout = GPUK_CSR; layout <= GPUK_CSC; layout++) {
        const gpuk_discretize_args args = {.matrix = {.f32 = (float[]){1, 2, 3, 4},
                                                      .genes = 3,
                                                      .cells = 3,
                                                      .layout = layout,
                                                      .offsets = offsets,
                                                      .indices = indices}};
        for (indices[1] = -1; indices[1] < 4; indices[1] += 4)
            EXPECT_ERROR(GPUK_BAD_VALUE, " 0: a sparse index is outside 0 to 2",
                         ON(backend, gpuk_discretize)(NULL, &args));
        indices[1] = 0;
        EXPECT_ERROR(GPUK_BAD_VALUE, "gene 0, cell 0: the sparse matrix has two",
                     ON(backend, gpuk_discretize)(NULL, &args));
        offsets[2] = 1;
        EXPECT_ERROR(GPUK_BAD_VALUE, "sparse offset 2", ON(backend, gpuk_discretize)(NULL, &args));
        offsets[2] = 3;
    }
    int32_t bins[] = {2, 2, 1};
    const gpuk_network_args given = {.binned = {(uint16_t[]){0, 1, 1, 2, 0, 0}, bins, 3, 2}};
    EXPECT_ERROR(GPUK_BAD_VALUE, "gene 1, cell 1: the bin id",
                 ON(backend, gpuk_network)(NULL, &given));
    bins[1] = 0;
    EXPECT_ERROR(GPUK_BAD_VALUE, "gene 1: its bin count", ON(backend, gpuk_network)(NULL, &given));
    bins[1] = 3;
    EXPECT_ERROR(GPUK_BAD_VALUE, "2 of the 3", ON(backend, gpuk_network)(NULL, &given));

    const double scores[] = {0, 1, 2, 1, 0, NAN, 2, NAN, 0};
    gpuk_edge top[1];
    EXPECT_ERROR(GPUK_BAD_VALUE, "gene 1",
                 ON(backend, gpuk_weigh)(NULL, &(gpuk_weigh_args){.scores = scores, .genes = 3}));
    EXPECT_ERROR(GPUK_BAD_VALUE, "gene 1",
                 ON(backend, gpuk_top_edges)(NULL, &(gpuk_top_edges_args){scores, 3, top, 1}));
}

BACKEND_TEST(calls, bad_arguments_write_nothing) {
    const gpuk_matrix matrix = simulate(5, 80, 4);
    gpuk_network_args args;
    double *weights = NEW(double, 25);
#define EXPECT_REFUSED(words, change)                                                              \
    args = (gpuk_network_args){.matrix = matrix, .weights = weights};                              \
    (change);                                                                                      \
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, words, ON(backend, gpuk_network)(NULL, &args))
    EXPECT_REFUSED("needs 3, and there are 2", args.matrix.genes = 2);
    EXPECT_REFUSED("genes", args.matrix.genes = INT64_MAX);
    EXPECT_REFUSED("cells", args.matrix.cells = GPUK_MAX_CELLS + 1LL);
    EXPECT_REFUSED("f32 and f64", args.matrix.f64 = NULL);
    EXPECT_REFUSED("offsets", args.matrix.layout = GPUK_CSR);
    EXPECT_REFUSED("stride", args.matrix.stride = 79);
    EXPECT_REFUSED("bins", args.bins = -1);
    EXPECT_REFUSED("base", args.base = 1);
    EXPECT_REFUSED("method", args.method = 7);
    EXPECT_REFUSED("one marginal", args.estimator = GPUK_DIRICHLET);
    EXPECT_REFUSED("top edges is 11", args.top_count = 11);
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, "NULL", ON(backend, gpuk_network)(NULL, NULL));
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, "threads",
                 ON(backend, gpuk_network)(&(gpuk_context){.threads = -1}, &args));
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, "targets",
                 ON(backend, gpuk_puc)(
                     NULL, &(gpuk_puc_args){.binned = {(uint16_t[]){0}, (int32_t[]){1}, 1, 1},
                                            .targets = 2}));
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, "context step",
                 ON(backend, gpuk_weigh)(NULL, &(gpuk_weigh_args){.method = GPUK_MI}));
    gpuk_discretize_args cramped = {
        .matrix = matrix, .bin_edges = weights, .bin_edges_capacity = 3};
    cramped.bin_edges_capacity = (int64_t)EXPECT_ERROR(GPUK_NO_MEMORY, "bin_edges",
                                                       ON(backend, gpuk_discretize)(NULL, &cramped))
                                     .bytes_needed /
                                 8;
    EXPECT_SAME(weights, NEW(double, 25), 25);
    cramped.bin_edges = NEW(double, cramped.bin_edges_capacity);
    EXPECT_OK(ON(backend, gpuk_discretize)(NULL, &cramped));
}

static bool count_down(void *turns, const char *stage, double share) {
    if (!*stage || !(share >= 0 && share <= 1))
        cr_assert_fail("progress %g of \"%s\"", share, stage);
    return --*(int *)turns != 0;
}

/* A leak would show under the sanitizers. */
BACKEND_TEST(calls, progress_can_cancel_at_any_point) {
    const gpuk_network_args args = {.matrix = simulate(12, 100, 5)};
    int turns = 0, limit = 0;
    while (turns <= 0) {
        turns = ++limit;
        const gpuk_status status = ON(backend, gpuk_network)(
            &(gpuk_context){.progress = count_down, .user = &turns}, &args);
        EXPECT_ERROR(turns > 0 ? GPUK_OK : GPUK_CANCELLED, "", status);
    }
    cr_assert(limit > 2);
}

/* Runs every public call in turn on a small matrix. */
static gpuk_status every_call(const gpuk_context *context, const void *matrix) {
    enum { GENES = 5, CELLS = 4000 };
    static uint16_t ids[GENES * CELLS];
    static uint32_t counts[GENES * GENES * 9];
    int32_t bins[GENES];
    double square[GENES * GENES], edges[GENES * 4];
    gpuk_edge top[3];
    const gpuk_backend on = context->backend;
    const gpuk_binned binned = {ids, bins, GENES, CELLS};
    gpuk_status status = ON(on, gpuk_discretize)(
        context, &(gpuk_discretize_args){*(const gpuk_matrix *)matrix, GPUK_UNIFORM_COUNT, 3, ids,
                                         bins, NULL, edges, COUNT(edges)});
    if (!status.code)
        status = ON(on, gpuk_joint_counts)(
            context, &(gpuk_joint_counts_args){binned, 0, 0, GPUK_COUNT_DENSE, counts});
    if (!status.code)
        status = ON(on, gpuk_information)(context,
                                          &(gpuk_information_args){.binned = binned, .mi = square});
    if (!status.code)
        status = ON(on, gpuk_puc)(context,
                                  &(gpuk_puc_args){binned, 0, 0, false, GPUK_COUNT_SPARSE, square});
    if (!status.code)
        status = ON(on, gpuk_weigh)(
            context, &(gpuk_weigh_args){.scores = square, .genes = GENES, .weights = square});
    if (!status.code)
        status =
            ON(on, gpuk_top_edges)(context, &(gpuk_top_edges_args){square, GENES, top, COUNT(top)});
    if (!status.code)
        status = gpuk_network(
            context, &(gpuk_network_args){.binned = binned, .top = top, .top_count = COUNT(top)});
    return status;
}

Test(calls, every_failure_is_a_status_slow_cpu) {
    const gpuk_matrix matrix = convert(GPUK_CPU, simulate(5, 4000, 6), GPUK_CSC, true);
    expect_survives_failures((gpuk_context){.backend = GPUK_CPU, .threads = 2}, every_call,
                             &matrix);
}

Test(calls, huge_every_failure_is_a_status_cuda) {
    need_gpu();
    const gpuk_matrix matrix = convert(GPUK_CPU, simulate(5, 4000, 6), GPUK_CSC, true);
    expect_survives_failures((gpuk_context){.backend = GPUK_CUDA}, every_call, &matrix);
}

Test(calls, auto_says_where_it_ran) {
    gpuk_network_report report;
    gpuk_network_args args = {.matrix = simulate(5, 80, 7), .report = &report};
    EXPECT_OK(gpuk_network(NULL, &args));
    cr_assert(report.choice.backend == GPUK_CPU && strlen(report.choice.reason) > 0 &&
              report.seconds.compute > 0);
    EXPECT_ERROR(GPUK_NO_DEVICE, "",
                 gpuk_network(&(gpuk_context){.backend = GPUK_CUDA, .device = 999}, &args));
#ifdef WITH_CUDA
    args =
        (gpuk_network_args){.matrix = simulate(2500, 4, 7), .method = GPUK_MI, .report = &report};
    EXPECT_OK(gpuk_network(&(gpuk_context){.threads = 1, .device = 999}, &args));
    cr_assert(report.choice.backend == GPUK_CPU && strstr(report.choice.reason, "fell back"));
#endif
}

/* Both the input and the result have more than 2^31 elements. The last two genes are equal. */
Test(calls, huge_offsets_cuda) {
    need_gpu_with(40);
#ifdef WITH_CUDA
    const int64_t genes = 46400, cells = 46400, busy = 4, stride = genes / busy;
    float *values = NEW_ON(GPUK_CUDA, float, genes *cells);
    cr_assert(cudaMemset(values, 0, sizeof *values * (size_t)(genes * cells)) == cudaSuccess);
    const gpuk_matrix small = simulate((int)busy + 1, (int)cells, 8);
    memcpy((double *)small.f64 + busy * cells, small.f64 + (busy - 1) * cells,
           sizeof(double) * cells);
    const float *rows = convert(GPUK_CPU, small, GPUK_GENE_MAJOR, true).f32;
    int32_t place[busy + 1];
    for (int64_t i = 0; i <= busy; i++) {
        place[i] = (int32_t)(i < busy - 1 ? i * stride : genes - 1 - busy + i);
        cr_assert(cudaMemcpy(values + place[i] * cells, rows + i * (cells + 3),
                             sizeof *rows * cells, cudaMemcpyDefault) == cudaSuccess);
    }
    gpuk_edge want[10], got[10];
    const gpuk_matrix matrix = {.f32 = values, .genes = genes, .cells = cells};
    EXPECT_OK(gpuk_network_cuda(
        NULL, &(gpuk_network_args){.matrix = small, .top = want, .top_count = 10}));
    EXPECT_OK(gpuk_network_cuda(
        NULL, &(gpuk_network_args){.matrix = matrix, .top = got, .top_count = 10}));
    for (int i = 0; i < 10; i++)
        want[i] = (gpuk_edge){place[want[i].a], place[want[i].b], want[i].weight};
    EXPECT_SAME(got, want, 10);
    uint16_t *ids = NEW_ON(GPUK_CUDA, uint16_t, genes * cells);
    EXPECT_OK(gpuk_discretize_cuda(NULL, &(gpuk_discretize_args){.matrix = matrix, .ids = ids}));
    EXPECT_SAME(FETCH(GPUK_CUDA, ids + (genes - 1) * cells, cells),
                discretize(GPUK_CPU, small, 0, 0).bins.ids + busy * cells, cells);
#endif
}
