/* One process makes one library call. Ranks, or a second back end, make it stage by stage. */
#include "network.h"
#include "ranks.h"

#include <unistd.h>
#ifdef WITH_CUDA
#include <cuda_runtime_api.h>
#endif

typedef struct job {
    network *net;
    const options *chosen;
    gpuk_backend backend;
    int64_t genes, first, own; /* This rank has `own` genes from `first` on. */
    double clock;
} job;

void check_status(const network *net, const options *chosen, gpuk_status status) {
    if (status.code == GPUK_OK) return;
    const dataset *data = net->data;
    const char *place = "", *cause = strstr(status.message, ": ");
    if (status.code == GPUK_BAD_VALUE && status.row >= 0 && cause) {
        place = text(", gene %s", name_at(&data->genes, status.row));
        if (status.column >= 0)
            place = data->cells.count
                        ? text("%s, cell %s", place, name_at(&data->cells, status.column))
                        : text("%s, cell %" PRId64, place, status.column);
    }
    if (status.code == GPUK_NO_DEVICE || status.code == GPUK_DEVICE_ERROR)
        fail("cannot use the GPU: %s; --backend cpu needs none", status.message);
    fail("%s%s: %s%s", chosen->input.path, place, *place ? cause + 2 : status.message,
         status.code == GPUK_NO_MEMORY
             ? "; keep fewer genes with --top-variable, or fewer edges with --top"
             : "");
}

static void check(const job *j, gpuk_status status) {
    check_status(j->net, j->chosen, status);
}

static void lap(job *j, double *seconds) {
    const double then = j->clock;
    j->clock = now();
    *seconds += j->clock - then;
}

/* Gives this rank its GPU, for the calls that use the current one. Returns why not, or NULL. */
static const char *select_gpu(job *j) {
#ifdef WITH_CUDA
    int count = 0, *device = &j->net->context.device;
    cudaError_t error = cudaGetDeviceCount(&count);
    if (error == cudaSuccess && j->chosen->device < count)
        *device = ((int)j->chosen->device + rank.local) % count;
    if (error == cudaSuccess) error = cudaSetDevice(*device);
    if (error == cudaSuccess) error = cudaFree(NULL);
    lap(j, &j->net->report.seconds.start_up);
    return error == cudaSuccess ? NULL : cudaGetErrorString(error);
#else
    (void)j;
    return "built without CUDA";
#endif
}

/* Learns where the library would run: it reports that even for a matrix without values. */
static void choose_backend(job *j) {
    network *net = j->net;
    const char *no_gpu = rank.count > 1 && j->chosen->backend != GPUK_CPU ? select_gpu(j) : NULL;
    const gpuk_network_args sizes = {.matrix = {.genes = j->genes, .cells = net->args.matrix.cells},
                                     .report = &(gpuk_network_report){.set_aside = 0}};
    const gpuk_status status = gpuk_network(&net->context, &sizes);
    if (status.code != GPUK_BAD_ARGUMENT) check(j, status);
    lap(j, &net->report.seconds.start_up);
    gpuk_choice *choice = &net->report.choice;
    *choice = sizes.report->choice;
    if (!true_on_all_ranks(choice->backend == GPUK_CUDA && !no_gpu) && choice->backend == GPUK_CUDA)
        *choice = (gpuk_choice){GPUK_CPU, "another rank chose the CPU"};
    j->backend = choice->backend;
}

static void allocate_results(job *j) {
    const options *chosen = j->chosen;
    gpuk_network_args *args = &j->net->args;
    const int64_t square = j->genes * j->genes, pairs = (square - j->genes) / 2;
    const bool filtered = filters_need_weights(chosen);
    const bool listed = chosen->outfile && chosen->format != FORMAT_NPY;
    const bool weights = filtered || !listed || chosen->truth || rank.count > 1;
    args->gene_flags = NEW(uint8_t, j->genes);
    args->bin_counts = NEW(int32_t, j->genes);
    if (rank.index) return;

    const int64_t wanted = !listed ? SUMMARY_EDGES : chosen->top ? chosen->top : pairs;
    args->top_count = filtered ? 0 : LESSER(wanted, pairs);
    const int squares =
        (weights || j->backend == GPUK_CPU) + !!chosen->dump_mi + !!chosen->dump_puc;
    require_memory(text("%s: a network of %" PRId64 " genes (see --top-variable and --top)",
                        chosen->input.path, j->genes),
                   squares * square + 2 * args->top_count, sizeof(double));
    if (args->top_count) args->top = NEW(gpuk_edge, args->top_count);
    if (weights) args->weights = NEW(double, square);
    if (chosen->dump_mi) args->mi = NEW(double, square);
    if (chosen->dump_puc) args->puc = NEW(double, square);
}

/* This rank's genes. Only rows of a dense matrix can be had without a copy. */
static gpuk_matrix own_genes(const job *j) {
    gpuk_matrix part = j->net->args.matrix;
    if (j->own == j->genes) return part;
    bool *marked = NEW(bool, j->genes);
    memset(marked + j->first, true, (size_t)j->own);
    if (part.layout != GPUK_GENE_MAJOR) return submatrix(&part, marked, NULL);
    if (part.f32) part.f32 += j->first * part.cells;
    if (part.f64) part.f64 += j->first * part.cells;
    part.genes = j->own;
    return part;
}

/* Replaces the matrix among the arguments by bin ids, and returns the genes' flags. */
static const uint8_t *discretize(job *j, gpuk_backend backend) {
    gpuk_network_args *args = &j->net->args;
    const int64_t cells = args->matrix.cells;
    uint16_t *ids = NEW(uint16_t, j->genes * cells);
    int32_t *bin_counts = NEW(int32_t, j->genes);
    uint8_t *flags = NEW(uint8_t, j->genes);
    if (j->own) {
        const gpuk_discretize_args stage = {.matrix = own_genes(j),
                                            .discretizer = args->discretizer,
                                            .bins = args->bins,
                                            .ids = ids + j->first * cells,
                                            .bin_counts = bin_counts + j->first,
                                            .gene_flags = flags + j->first};
        gpuk_status status = ON(backend, gpuk_discretize)(&j->net->context, &stage);
        if (status.row >= 0) status.row += j->first;
        check(j, status);
    }
    share_rows(ids, j->genes, cells * (int64_t)sizeof *ids);
    share_rows(bin_counts, j->genes, sizeof *bin_counts);
    share_rows(flags, j->genes, sizeof *flags);
    args->binned = (gpuk_binned){ids, bin_counts, j->genes, cells};
    args->matrix = (gpuk_matrix){0};
    lap(j, &j->net->report.seconds.discretize);
    return flags;
}

/* Adds each score to its mirror image, tile by tile for the cache's sake. */
static void fold(double *scores, int64_t n, double factor) {
    enum { TILE = 16 };
    for (int64_t band = 0; band < n; band += TILE)
        for (int64_t b = band; b < n; b++)
            for (int64_t a = band; a < band + TILE && a <= b; a++)
                scores[a * n + b] = scores[b * n + a] =
                    factor * (scores[a * n + b] + scores[b * n + a]);
}

/* Each rank scores its targets, and rank 0 gets PUC or MI in `square`. */
static void score(job *j, bool puc, double *square) {
    network *net = j->net;
    const gpuk_network_args *args = &net->args;
    double *rows = rank.index ? NEW(double, j->own * j->genes) : square;
    const gpuk_puc_args unique = {args->binned, j->first, j->own, args->compat, .unique = rows};
    const gpuk_information_args mi = {args->binned, j->first,     j->own,    args->estimator,
                                      args->base,   args->compat, .mi = rows};
    if (j->own)
        check(j, puc ? ON(j->backend, gpuk_puc)(&net->context, &unique)
                     : ON(j->backend, gpuk_information)(&net->context, &mi));
    gather_rows(rows, j->genes, j->genes * (int64_t)sizeof *rows);
    if (rank.index)
        release(rows);
    else
        fold(square, j->genes, puc ? 1 : 0.5);
    lap(j, puc ? &net->report.seconds.puc : &net->report.seconds.information);
}

static void infer_across_ranks(job *j) {
    network *net = j->net;
    const gpuk_network_args *args = &net->args;
    const bool puc = args->method == GPUK_PIDC || args->method == GPUK_PUC;
    score(j, puc, args->weights);
    if (puc ? j->chosen->dump_mi : j->chosen->dump_puc) score(j, !puc, puc ? args->mi : args->puc);
    if (rank.index) return;

    double *dump = puc ? args->puc : args->mi;
    if (dump) memcpy(dump, args->weights, (size_t)(j->genes * j->genes) * sizeof *dump);
    memcpy(args->bin_counts, args->binned.bin_counts, (size_t)j->genes * sizeof(int32_t));
    const gpuk_weigh_args weigh = {args->weights, j->genes,         args->method,
                                   args->compat,  args->gene_flags, args->weights};
    if (args->method == GPUK_PIDC || args->method == GPUK_CLR)
        check(j, ON(j->backend, gpuk_weigh)(&net->context, &weigh));
    lap(j, &net->report.seconds.context);
    const gpuk_top_edges_args top = {args->weights, j->genes, args->top, args->top_count};
    if (args->top) check(j, ON(j->backend, gpuk_top_edges)(&net->context, &top));
    lap(j, &net->report.seconds.top_edges);

    int64_t fitted = j->genes;
    for (int64_t gene = 0; gene < j->genes; gene++) {
        net->report.set_aside += args->gene_flags[gene] & GPUK_GENE_SET_ASIDE;
        fitted -= !!(args->gene_flags[gene] & GPUK_GENE_NO_FIT);
    }
    if (args->compat)
        net->report.clr_pairs = (j->genes * (j->genes - 1) - fitted * (fitted - 1)) / 2;
}

static void infer_in_one_call(job *j) {
    network *net = j->net;
    const gpuk_network_report before = net->report;
    gpuk_context context = net->context;
    if (j->backend == GPUK_CPU) context.backend = GPUK_CPU;
    check(j, gpuk_network(&context, &net->args));
    if (j->backend == GPUK_CPU) net->report.choice = before.choice;
    net->report.seconds.start_up += before.seconds.start_up;
    net->report.seconds.discretize += before.seconds.discretize;
    net->report.seconds.compute += before.seconds.discretize;
}

/* The bins are the same on both back ends, so a missing GPU need not stop the run. */
static gpuk_backend choose_binning_backend(job *j) {
    const gpuk_backend asked = (gpuk_backend)j->chosen->bb_backend;
    if (asked == GPUK_AUTO || asked == j->backend) return j->backend;
    const char *no_gpu = asked == GPUK_CUDA ? select_gpu(j) : NULL;
    if (no_gpu) warn("--bb-backend cuda: %s; the CPU gives the same bins", no_gpu);
    return no_gpu ? GPUK_CPU : asked;
}

void infer(network *net, const dataset *data, const options *chosen) {
    const int64_t genes = data->matrix.genes, first = first_row_of(rank.index, genes);
    const int least = chosen->method == GPUK_PIDC || chosen->method == GPUK_PUC ? 3 : 2;
    if (genes < least)
        fail("%s: too few genes: %s needs %d, and there are %" PRId64, chosen->input.path,
             method_names[chosen->method], least, genes);
    *net = (network){.data = data,
                     .context = {.threads = (int)chosen->threads,
                                 .memory_limit = (uint64_t)chosen->memory_limit,
                                 .backend = (gpuk_backend)chosen->backend,
                                 .device = (int)chosen->device},
                     .args = {.matrix = data->matrix,
                              .method = (gpuk_method)chosen->method,
                              .discretizer = (gpuk_discretizer)chosen->discretizer,
                              .bins = (int32_t)chosen->bins,
                              .estimator = (gpuk_estimator)chosen->estimator,
                              .base = chosen->base,
                              .compat = chosen->compat,
                              .report = &net->report}};
    job j = {net,  chosen, GPUK_CPU, genes, first, first_row_of(rank.index + 1, genes) - first,
             now()};
    choose_backend(&j);
    const gpuk_backend binning = choose_binning_backend(&j);
    if (j.backend == GPUK_CPU && !chosen->memory_limit) net->context.memory_limit = host_memory();
    if (!chosen->quiet && !rank.index && isatty(STDERR_FILENO))
        net->context.progress = show_progress;
    allocate_results(&j);

    const double start = j.clock = now();
    const uint8_t *flags = rank.count > 1 || binning != j.backend ? discretize(&j, binning) : NULL;
    if (rank.count == 1) infer_in_one_call(&j);
    const uint8_t kept = GPUK_GENE_UNIFORM_WIDTH | (chosen->compat ? 0 : GPUK_GENE_SET_ASIDE);
    for (int64_t gene = 0; flags && gene < genes; gene++)
        net->args.gene_flags[gene] |= flags[gene] & kept;
    if (rank.count > 1) {
        infer_across_ranks(&j);
        net->report.seconds.compute = now() - start;
    }
    clear_progress();
}

double *find_bin_edges(const network *net, const options *chosen) {
    gpuk_discretize_args stage = {net->data->matrix, net->args.discretizer, .bins = net->args.bins};
    for (int64_t gene = 0; gene < stage.matrix.genes; gene++)
        stage.bin_edges_capacity += net->args.bin_counts[gene] + 1;
    stage.bin_edges = NEW(double, stage.bin_edges_capacity);
    job j = {.net = &(network){.context = net->context}, .chosen = chosen};
    const bool on_gpu = net->report.choice.backend == GPUK_CUDA && !select_gpu(&j);
    check_status(net, chosen,
                 ON(on_gpu ? GPUK_CUDA : GPUK_CPU, gpuk_discretize)(&net->context, &stage));
    clear_progress();
    return stage.bin_edges;
}
