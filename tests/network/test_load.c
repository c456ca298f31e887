/* The load: what it takes an input for, the defaults that follow, groups, parts and falling back.
 */
#include "oracle/network_adjusted.h"
#include "resident.h"

enum { GENES = 130, CELLS = 400, SQUARE = GENES * GENES };

typedef enum saving {
    COUNTS,
    NORMALISED,
    LOGGED,
    TWO_TOTALS,
    LOG2,
    LOG10,
    HALVES,
    PER_MILLION,
    TPM,
    AMBIENT,
    SAVINGS
} saving;

/* Counts, as users save them. */
static gpuk_matrix saved(gpuk_matrix counts, saving how) {
    double *values = NEW(double, counts.genes *counts.cells);
    for (int64_t cell = 0; cell < counts.cells; cell++) {
        double total = 1e-9, by_length = 1e-9;
        for (int64_t gene = 0; gene < counts.genes; gene++) {
            total += counts.f64[gene * counts.cells + cell];
            by_length += counts.f64[gene * counts.cells + cell] / sqrt(1 + 0.1 * (double)gene);
        }
        for (int64_t gene = 0, at = cell; gene < counts.genes; gene++, at += counts.cells) {
            const double count = counts.f64[at], share = count / total;
            const double ways[SAVINGS] = {count,
                                          log1p(1e4 * share),
                                          log1p(count),
                                          log1p((cell % 2 ? 1000 : 3000) * share),
                                          log2(1 + 1e6 * share),
                                          log10(1 + 1e4 * share),
                                          count + 0.5 * (at % 997 == 0),
                                          1e6 * share,
                                          1e6 * count / sqrt(1 + 0.1 * (double)gene) / by_length,
                                          fmax(count - 0.003 * (double)(gene % 37), 0)};
            values[at] = (float)ways[how];
        }
    }
    return (gpuk_matrix){.f64 = values, .genes = counts.genes, .cells = counts.cells};
}

static gpuk_matrix single_cells(int genes, int cells, double strength) {
    return simulate_counts(genes, cells, 1, -0.7, strength, 1).counts;
}

static gpuk_result result_of(const gpuk_genes *genes, gpuk_infer_args args) {
    gpuk_result *result = NEW(gpuk_result, 1); /* The harness keeps it from the leak checker. */
    EXPECT_OK(gpuk_infer(NULL, genes, &args, result));
    return *result;
}

BACKEND_TEST(load, the_default_is_the_oracles_counts_within_its_levels_slow) {
    const gpuk_matrix counts = single_cells(GENES, CELLS, 0.9);
    for (int gene = 0; gene < GENES; gene++)
        memset((double *)counts.f64 + gene * CELLS, 0, 30 * sizeof(double));
    for (saving how = 0; how < SAVINGS; how++) {
        const gpuk_matrix recovered = saved(counts, how);
        double depths[CELLS];
        int32_t strata[CELLS];
        oracle_recover((double *)recovered.f64, GENES, CELLS, depths);
        if (how <= LOG2 || how == PER_MILLION)
            EXPECT_SAME(recovered.f64, counts.f64, GENES * CELLS);
        oracle_strata(CELLS, (int32_t[CELLS]){0}, depths, strata);
        gpuk_genes *want =
            load(backend, (feed){recovered, .type = GPUK_FLOAT64}, (gpuk_genes_args){0});
        const feed source = {saved(counts, how), how % 4, .rows = 70,
                             .on_device = backend == GPUK_CUDA && how % 3};
        gpuk_genes *got = whole_load(backend, source, (gpuk_load_args){0});
        const gpuk_loaded *loaded = gpuk_genes_describe(got);
        cr_assert(loaded->treatment == GPUK_SINGLE_CELLS && loaded->fdr == 0.05 &&
                  loaded->top == 1000000);
        EXPECT_CLOSE(loaded->depths, depths, CELLS, 1e-10 * depths[CELLS - 1]);
        EXPECT_SAME(weights_of(got, GENES, (gpuk_infer_args){0}),
                    weights_of(want, GENES, (gpuk_infer_args){.strata = strata}), SQUARE);
        gpuk_genes_free(got);
        gpuk_genes_free(want);
    }
}

Test(load, however_cells_are_saved_few_false_pairs_pass_slow) {
    const gpuk_matrix counts = single_cells(300, 600, 0.95);
    for (saving how = 0; how < SAVINGS; how++) {
        gpuk_genes *genes = whole_load(GPUK_CPU, (feed){saved(counts, how), .layout = GPUK_CSC},
                                       (gpuk_load_args){0});
        const gpuk_result result = result_of(genes, (gpuk_infer_args){.method = GPUK_CORRELATION});
        int planted = 0;
        for (int i = 0; i < result.edge_count; i++)
            planted += result.edges[i].a % 4 == 0 && result.edges[i].b == result.edges[i].a + 1;
        cr_assert(planted >= 10 && result.edge_count - planted <= 8 &&
                      result.passed == result.edge_count,
                  "way %d: %d planted of %d", how, planted, (int)result.edge_count);
        gpuk_genes_free(genes);
    }
}

/* With the finer levels that gpuk_strata cuts, a hundred pairs pass, all with a negative rho. */
BACKEND_TEST(load, many_cells_of_few_genes_give_no_false_pairs_slow) {
    const sample data = simulate_counts(104, 24000, 2, -0.7, 0, 2);
    gpuk_genes *genes =
        whole_load(backend, (feed){data.counts, .layout = GPUK_CSC}, (gpuk_load_args){0});
    gpuk_infer_args args = {.groups = data.groups, .method = GPUK_CORRELATION};
    const gpuk_result result = result_of(genes, args);
    gpuk_strata_args fine = {24000, .groups = data.groups,
                             .depths = gpuk_genes_describe(genes)->depths,
                             .strata = NEW(int32_t, 24000)};
    EXPECT_OK(gpuk_strata(NULL, &fine));
    args.strata = fine.strata;
    const int64_t with_fine = result_of(genes, args).passed;
    cr_assert(result.passed <= 5 && with_fine > 50, "%d and %d", (int)result.passed,
              (int)with_fine);
    gpuk_genes_free(genes);
}

BACKEND_TEST(load, many_small_groups_give_no_false_pairs_slow) {
    enum { MANY = 1000 };
    const sample data = simulate_counts(150, MANY, 1, 0, 0, 3);
    gpuk_genes *genes =
        whole_load(backend, (feed){data.counts, .layout = GPUK_CSC}, (gpuk_load_args){0});
    for (int size = 12; size < 100; size *= 2) {
        int32_t groups[MANY];
        for (int cell = 0; cell < MANY; cell++) groups[cell] = cell / size;
        const gpuk_result result = result_of(genes, (gpuk_infer_args){.groups = groups});
        cr_assert(result.passed <= 5, "%d in groups of %d", (int)result.passed, size);
    }
    gpuk_genes_free(genes);
}

static gpuk_treatment treatment_of(gpuk_matrix values, gpuk_load_args args) {
    gpuk_genes *genes = whole_load(GPUK_CPU, (feed){.dense = values}, args);
    const gpuk_treatment treatment = gpuk_genes_describe(genes)->treatment;
    gpuk_genes_free(genes);
    return treatment;
}

static gpuk_cause cause_of(gpuk_matrix values, gpuk_load_args args) {
    gpuk_genes *genes = NULL;
    const gpuk_status status = try_whole_load(NULL, &(feed){.dense = values}, args, &genes);
    cr_assert(status.code != GPUK_OK && !genes);
    return status.cause;
}

Test(load, what_is_taken_for_single_cells) {
    const gpuk_load_args unasked = {0};
    cr_assert(treatment_of(single_cells(101, 50, 0), unasked) == GPUK_SINGLE_CELLS);
    cr_assert(treatment_of(single_cells(100, 50, 0), unasked) == GPUK_PANEL);
    cr_assert(treatment_of(single_cells(101, 49, 0), unasked) == GPUK_AS_THEY_ARE);
    cr_assert(treatment_of(single_cells(9, 20, 0),
                           (gpuk_load_args){.adjust = true, .plain = true}) == GPUK_ADJUSTED);
    const gpuk_matrix cells = single_cells(110, 50, 0);
    double *values = (double *)cells.f64;
    cr_assert(treatment_of(cells, (gpuk_load_args){.kept_genes = random_marks(110, 0.2, 1)}) ==
              GPUK_SINGLE_CELLS);
    cr_assert(treatment_of(cells, (gpuk_load_args){.plain = true}) == GPUK_AS_THEY_ARE);
    cr_assert(treatment_of(cells, (gpuk_load_args){.network = &(gpuk_infer_args){
                                                       .compat = true}}) == GPUK_AS_THEY_ARE);
    for (int at = 0; at < 5500; at++) values[at] = at < 550 ? 0 : 1 + at % 7;
    cr_assert(treatment_of(cells, unasked) == GPUK_SINGLE_CELLS);
    values[0] = 1; /* Under a tenth are zeros. */
    cr_assert(treatment_of(cells, unasked) == GPUK_AS_THEY_ARE);
    values[5499] = -1;
    values[0] = values[600] = 0;
    cr_assert(treatment_of(cells, unasked) == GPUK_AS_THEY_ARE);
    cr_assert(treatment_of(cells, (gpuk_load_args){.adjust = true, .depths = values + 600}) ==
              GPUK_ADJUSTED);
    cr_assert(cause_of(cells, (gpuk_load_args){.adjust = true}) == GPUK_NEGATIVE_VALUES);
    cr_assert(cause_of(cells, (gpuk_load_args){.highly_variable = 5}) == GPUK_NEGATIVE_VALUES);
    cr_assert(cause_of(cells, (gpuk_load_args){.find_groups = true}) == GPUK_NEGATIVE_VALUES);
    cr_assert(cause_of(cells, (gpuk_load_args){.refuse_negative = true}) == GPUK_NEGATIVE_VALUES);
    cr_assert(cause_of(cells, (gpuk_load_args){.depths = values}) == GPUK_EQUAL_DEPTHS);
    cr_assert(cause_of(cells, (gpuk_load_args){.min_cells = 51}) == GPUK_NO_GENE_LEFT);
    cr_assert(cause_of(cells, (gpuk_load_args){.network = &(gpuk_infer_args){
                                                   .host_limit = 9999}}) == GPUK_HOST_FULL);
    cr_assert(cause_of(single_cells(30, 50, 0),
                       (gpuk_load_args){.network = &(gpuk_infer_args){.filter.fdr = 0.1}}) ==
              GPUK_DEPTH_LEFT_IN);
}

Test(load, a_bad_value_is_a_fault_only_where_it_is_chosen) {
    const gpuk_matrix counts = single_cells(GENES, 60, 0);
    uint8_t *kept = random_marks(GENES, 1, 1);
    gpuk_genes *genes = NULL;
    ((double *)counts.f64)[3 * 60 + 7] = NAN;
    const gpuk_status status =
        try_whole_load(NULL, &(feed){.dense = counts}, (gpuk_load_args){0}, &genes);
    cr_assert(status.row == 3 && status.column == 7);
    cr_assert_str_eq(status.message + status.place_length,
                     ": the value is NaN, infinite or beyond 1e300");
    kept[3] = 0;
    cr_assert(treatment_of(counts, (gpuk_load_args){.kept_genes = kept}) == GPUK_SINGLE_CELLS);
}

Test(load, plain_and_compat_turn_the_defaults_off) {
    const gpuk_matrix counts = single_cells(GENES, CELLS, 0.9), logs = saved(counts, NORMALISED);
    gpuk_genes *genes = whole_load(GPUK_CPU, (feed){.dense = counts}, (gpuk_load_args){0});
    const gpuk_result usual = result_of(genes, (gpuk_infer_args){0});
    cr_assert(usual.fdr == 0.05 && usual.strata > 5 && usual.edge_count < 50);
    cr_assert(result_of(genes, (gpuk_infer_args){.filter.fdr = 1}).edge_count == usual.tested);
    const gpuk_result compat = result_of(genes, (gpuk_infer_args){.compat = true});
    cr_assert(compat.fdr == 0 && compat.strata == 1 &&
              compat.edge_count == GENES * (GENES - 1) / 2);
    gpuk_genes_free(genes);

    genes = whole_load(GPUK_CPU, (feed){.dense = logs}, (gpuk_load_args){0});
    cr_assert(
        gpuk_infer(NULL, genes, &(gpuk_infer_args){.compat = true}, &(gpuk_result){0}).cause ==
        GPUK_NEEDS_PLAIN);
    gpuk_genes_free(genes);
    genes = whole_load(GPUK_CPU, (feed){.dense = logs}, (gpuk_load_args){.plain = true});
    EXPECT_SAME(result_of(genes, (gpuk_infer_args){.squares[GPUK_SQUARE_WEIGHTS] = true})
                    .squares[GPUK_SQUARE_WEIGHTS],
                network(GPUK_CPU, NULL, (gpuk_network_args){.matrix = logs}), SQUARE);
    gpuk_genes_free(genes);
    genes = whole_load(GPUK_CPU, (feed){.dense = logs},
                       (gpuk_load_args){.plain = true, .adjust = true});
    const gpuk_result asked = result_of(genes, (gpuk_infer_args){0});
    cr_assert(asked.fdr == 0 && asked.strata == usual.strata &&
              asked.edge_count == compat.edge_count);
    gpuk_genes_free(genes);
}

Test(load, spared_genes_stay_besides_the_most_variable) {
    const feed source = {.dense = saved(single_cells(GENES, CELLS, 0), TPM)};
    uint8_t *spared = random_marks(GENES, 0.3, 2), *allowed = random_marks(GENES, 0.8, 3);
    gpuk_genes *without = whole_load(
        GPUK_CPU, source, (gpuk_load_args){.kept_genes = allowed, .highly_variable = 20});
    gpuk_genes *with = whole_load(
        GPUK_CPU, source,
        (gpuk_load_args){.kept_genes = allowed, .highly_variable = 20, .spared_genes = spared});
    const uint8_t *top = gpuk_genes_describe(without)->kept_genes;
    cr_assert(gpuk_genes_describe(without)->genes == 20);
    for (int gene = 0; gene < GENES; gene++)
        spared[gene] = top[gene] || (spared[gene] && allowed[gene]);
    EXPECT_SAME(gpuk_genes_describe(with)->kept_genes, spared, GENES);
    gpuk_genes_free(with);
    gpuk_genes_free(without);
}

BACKEND_TEST(load, found_groups_are_the_types_whatever_the_layout_and_threads_slow) {
    for (int types = 1; types <= 4; types += 3) {
        const sample data = simulate_counts(200, 700, types, -0.3, 0, 6);
        const int32_t *first = NULL;
        for (int turn = 0; turn < 4; turn++) {
            feed source = {saved(data.counts, turn < 2 ? COUNTS : NORMALISED), turn,
                           .rows = 90 * turn, .on_device = backend == GPUK_CUDA && turn % 2};
            gpuk_genes *genes = NULL;
            EXPECT_OK(try_whole_load(
                &(gpuk_context){.backend = turn ? backend : GPUK_CPU, .threads = 2 * turn + 1},
                &source, (gpuk_load_args){.find_groups = true, .highly_variable = 30}, &genes));
            const gpuk_loaded *loaded = gpuk_genes_describe(genes);
            cr_assert(loaded->group_count == types && (loaded->markers[0] >= 0) == (types > 1));
            if (!first) first = COPY_TO(GPUK_CPU, loaded->groups, 700);
            EXPECT_SAME(loaded->groups, first, 700);
            gpuk_genes_free(genes);
        }
        int shared[4][4] = {{0}}, strays = 0;
        for (int cell = 0; cell < 700; cell++) shared[data.groups[cell]][first[cell]]++;
        for (int at = 0; at < 16; at++)
            strays += shared[at / 4][at % 4] < 100 ? shared[at / 4][at % 4] : 0;
        cr_assert(strays <= 14, "%d cells are in another type's group", strays);
    }
}

/* The first pass samples 10,000 cells before it knows that every third one is empty. */
Test(load, empty_cells_change_no_group_slow) {
    enum { FEW = 40, FILLED = 10600, ALL = FILLED / 2 * 3 };
    const sample data = simulate_counts(FEW, FILLED, 3, 1, 0, 9);
    double *spaced = memset(NEW(double, FEW *ALL), 0, sizeof(double[FEW][ALL]));
    for (int at = 0; at < FEW * FILLED; at++) spaced[at / 2 * 3 + at % 2] = data.counts.f64[at];
    const gpuk_load_args args = {.find_groups = true};
    gpuk_genes *filled = whole_load(GPUK_CPU, (feed){.dense = data.counts}, args);
    const gpuk_loaded *want = gpuk_genes_describe(filled);
    cr_assert(want->group_count > 1);
    for (gpuk_layout layout = GPUK_CSR; layout <= GPUK_CSC; layout++) {
        gpuk_genes *genes = whole_load(
            GPUK_CPU, (feed){{.f64 = spaced, .genes = FEW, .cells = ALL}, layout, .rows = 7}, args);
        const int32_t *groups = gpuk_genes_describe(genes)->groups;
        for (int cell = 0; cell < FILLED; cell++)
            cr_assert(groups[cell / 2 * 3 + cell % 2] == want->groups[cell], "cell %d", cell);
        gpuk_genes_free(genes);
    }
    gpuk_genes_free(filled);
}

Test(load, empty_or_tiny_inputs_have_one_group) {
    double values[3][60] = {{0}};
    for (int filled = 0; filled <= 2; filled++) {
        gpuk_genes *genes =
            whole_load(GPUK_CPU, (feed){.dense = {.f64 = values[0], .genes = 3, .cells = 60}},
                       (gpuk_load_args){.find_groups = true});
        cr_assert(gpuk_genes_describe(genes)->group_count == 1);
        EXPECT_SAME(gpuk_genes_describe(genes)->groups, ((int32_t[60]){0}), 60);
        gpuk_genes_free(genes);
        values[filled][filled] = 2;
    }
}

typedef struct part_check {
    const gpuk_genes *genes;
    gpuk_infer_args args;
    const int32_t *parts;
    int cells, taken, first;
} part_check;

static bool compare_part(void *taker, int32_t part, const gpuk_status *status,
                         gpuk_result *result) {
    part_check *check = taker;
    uint8_t *cells = NEW(uint8_t, check->cells);
    for (int cell = 0; cell < check->cells; cell++) cells[cell] = check->parts[cell] == part;
    check->args.cells = cells;
    const gpuk_result want = result_of(check->genes, check->args);
    cr_assert(status->code == GPUK_OK && result->cells == want.cells &&
              result->strata == want.strata && want.edge_count == 9);
    EXPECT_SAME(result->edges, want.edges, 9);
    if (!check->taken++) check->first = part;
    return true;
}

BACKEND_TEST(load, each_part_gets_the_network_of_its_cells) {
    enum { PARTS = 150, MANY = 60 * PARTS };
    const sample data = simulate_counts(6, MANY, 2, 1, 0.9, 7);
    int32_t *parts = NEW(int32_t, MANY);
    for (int cell = 0; cell < MANY; cell++) {
        const int part = cell % PARTS;
        parts[cell] = part == 4 ? -1 : part == 9 && cell > 3000 ? 77 : part;
    }
    gpuk_genes *genes = whole_load(backend, (feed){.dense = data.counts},
                                   (gpuk_load_args){.adjust = true, .plain = true});
    const gpuk_infer_args args = {
        .groups = data.groups, .filter.top = 9, .binning = {GPUK_UNIFORM_WIDTH, .bins = 3}};
    part_check check = {genes, args, parts, MANY, .taken = 0};
    EXPECT_OK(gpuk_infer_parts(NULL, genes, &args,
                               &(gpuk_parts_args){parts, PARTS, compare_part, &check}));
    cr_assert(check.first == 77 && check.taken == PARTS - 2);
    EXPECT_ERROR(
        GPUK_BAD_ARGUMENT, "past the count",
        gpuk_infer_parts(NULL, genes, &args, &(gpuk_parts_args){parts, 9, compare_part, &check}));
    gpuk_genes_free(genes);
}

static gpuk_status load_and_infer(const gpuk_context *context, const void *source) {
    feed blocks = *(const feed *)source;
    gpuk_genes *genes = NULL;
    gpuk_result result = {0};
    gpuk_status status = try_whole_load(
        context, &blocks,
        (gpuk_load_args){.adjust = true, .find_groups = true, .highly_variable = 8}, &genes);
    if (!status.code)
        status = gpuk_infer(NULL, genes, &(gpuk_infer_args){.modules = true}, &result);
    gpuk_result_free(&result);
    gpuk_genes_free(genes);
    return status;
}

Test(load, survives_every_failure_slow) {
    expect_survives_failures(
        (gpuk_context){.backend = GPUK_CPU}, load_and_infer,
        &(feed){saved(simulate_counts(12, 90, 2, 1, 0.9, 8).counts, NORMALISED),
                .layout = GPUK_CSR});
}

static void count_note(void *notes, const gpuk_note *note) {
    *(int *)notes += note->kind == GPUK_NOTE_FELL_BACK && strstr(note->text, "fell back");
}

/* The GPU fails as the values are added, or once the bins are there to be scored. */
Test(load, the_cpu_takes_over_from_a_gpu_that_fails) {
    const gpuk_matrix dense = simulate(20, 100, 9);
    const double *want = network(GPUK_CPU, NULL, (gpuk_network_args){.matrix = dense});
    break_gpu(true);
    for (int when = 0; when < 2; when++) {
        int notes = 0;
        gpuk_context context = {.notify = count_note, .user = &notes};
        const gpuk_load_args args = {20,
                                     100,
                                     read_feed,
                                     &(feed){dense, .type = GPUK_FLOAT64},
                                     .on_device = true,
                                     .plain = true,
                                     .binning_backend = when ? GPUK_CPU : GPUK_AUTO};
        gpuk_genes *genes = NULL;
        EXPECT_OK(gpuk_genes_load(&context, &args, &genes));
        cr_assert(notes == !when &&
                  gpuk_genes_describe(genes)->choice.backend == (when ? GPUK_CUDA : GPUK_CPU));
        const gpuk_result result =
            result_of(genes, (gpuk_infer_args){.squares[GPUK_SQUARE_WEIGHTS] = true});
        cr_assert(notes == 1 && result.report.choice.backend == GPUK_CPU &&
                  strstr(result.report.choice.reason, "fell back"));
        EXPECT_SAME(result.squares[GPUK_SQUARE_WEIGHTS], want, 400);
        gpuk_genes_free(genes);

        context.backend = GPUK_CUDA;
        gpuk_status status = gpuk_genes_load(&context, &args, &genes);
        if (!status.code)
            status = gpuk_infer(NULL, genes, &(gpuk_infer_args){0}, NEW(gpuk_result, 1));
        /* Without a driver, a call that the harness lets through fails first. */
        cr_assert((status.code == GPUK_DEVICE_ERROR || status.code == GPUK_NO_DEVICE) && notes == 1,
                  "%s", status.message);
        gpuk_genes_free(genes);
    }
}

Test(load, a_gpu_that_is_lost_with_the_values_has_them_read_again_cuda) {
    need_gpu();
    const gpuk_matrix logs = saved(single_cells(GENES, CELLS, 0.9), NORMALISED);
    gpuk_genes *on_cpu = whole_load(GPUK_CPU, (feed){.dense = logs}, (gpuk_load_args){0}),
               *genes = NULL;
    feed source = {logs, .layout = GPUK_CSC};
    EXPECT_OK(gpuk_genes_load(NULL,
                              &(gpuk_load_args){GENES, CELLS, read_feed, &source,
                                                .source_lasts = true, .on_device = true},
                              &genes));
    cr_assert(gpuk_genes_describe(genes)->choice.backend == GPUK_CUDA && source.passes == 2);
    break_gpu(true);
    for (int turn = 0; turn < 2; turn++)
        EXPECT_SAME(weights_of(genes, GENES, (gpuk_infer_args){0}),
                    weights_of(on_cpu, GENES, (gpuk_infer_args){0}), SQUARE);
    cr_assert(source.passes == 3);
    break_gpu(false);
    gpuk_genes_free(genes);
    gpuk_genes_free(on_cpu);
}
